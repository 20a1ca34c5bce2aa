import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    np.random.seed(0)  # noqa: NPY002  # scikit-learn's estimators draw from it by default
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("torch finds no CUDA device")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of the papers' data sets."""
    folder = os.environ.get("HARSANYI_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HARSANYI_DATA names no folder")
    return Path(folder)
