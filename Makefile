PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS := .venv-peers
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# Packages are installed uncompiled, so without this every process would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-timm lint docs wheel bench

demo: $(VENV)/.base
	@$(BIN)/harsanyi demo --out out

test: $(VENV)/.dev
	$(PYTEST)

test-fast: $(VENV)/.dev
	$(PYTEST) tests/core tests/methods tests/estimate tests/tabular tests/libraries tests/trees \
		tests/test_kinds.py tests/test_public_interface.py

test-timm: $(VENV)/timm/.installed
	OMP_NUM_THREADS=1 PYTHONPATH=$(VENV)/timm $(BIN)/pytest -q tests/media/with_timm.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict --quiet

wheel: $(VENV)/.dev
	bash .ci/wheel $(BIN)/python

# The newest shapiq needs Python 3.12, so the peers live apart: make bench PYTHON=python3.12
bench: $(PEERS)/.bench
	$(PEERS)/bin/python benchmarks/peers.py
	$(PEERS)/bin/python benchmarks/exact.py
	$(PEERS)/bin/python benchmarks/summaries.py
	$(PEERS)/bin/python benchmarks/trees.py
	$(PEERS)/bin/python benchmarks/review_any_model.py
	$(PEERS)/bin/python benchmarks/review_scaling.py
	$(PEERS)/bin/python benchmarks/scorecard.py

# One stamp for each extra that is installed. The tests import a small part of what they install.
# xgboost-cpu has no wheel for macOS, where xgboost itself is small.
WANTED = --editable ".[$*]"
$(VENV)/.base: WANTED = --editable .
$(VENV)/.dev: WANTED = --no-compile --editable ".[ci]" \
	"xgboost-cpu; sys_platform != 'darwin'" "xgboost; sys_platform == 'darwin'"
$(VENV)/.%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt $(WANTED)
	touch $@

# Apart from the other packages, for the reason given in tests/media/with_timm.py.
$(VENV)/timm/.installed: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --upgrade --target $(@D) \
		--constraint constraints.txt timm torchvision
	touch $@

$(PEERS)/.bench: pyproject.toml benchmarks/peers-requirements.txt
	test -x $(PEERS)/bin/python || $(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet -r benchmarks/peers-requirements.txt captum -e ".[torch]"
	touch $@
