"""Every package that the library imports is declared, and no extra replaces a user's package."""

import ast
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
NODES = [
    node
    for path in (ROOT / "src").rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text("utf-8")))
]
DISTRIBUTIONS = {"PIL": "pillow", "sklearn": "scikit-learn"}  # where a module has another name


def installed_by(requirements):
    names = set()
    for requirement in map(Requirement, requirements):
        if requirement.name != "harsanyi":
            names.add(canonicalize_name(requirement.name))
        else:
            names |= installed_by(line for extra in requirement.extras for line in EXTRAS[extra])
    return names


def distribution(module):
    top = module.partition(".")[0]
    return canonicalize_name(DISTRIBUTIONS.get(top, top))


def test_every_import_is_declared():
    modules = {alias.name for node in NODES if isinstance(node, ast.Import) for alias in node.names}
    modules |= {n.module for n in NODES if isinstance(n, ast.ImportFrom) and not n.level}
    ours = {"harsanyi", *sys.stdlib_module_names}
    imported = {distribution(name) for name in modules if name.partition(".")[0] not in ours}
    assert "numpy" in imported
    assert imported - installed_by(PROJECT["dependencies"] + EXTRAS["all"]) == set()


def test_a_missing_package_is_in_the_extra_that_its_error_names():
    calls = [node for node in NODES if isinstance(node, ast.Call)]
    named = [c for c in calls if ast.unparse(c.func) in ("require", "checks.require")]
    assert named
    for module, extra in (map(ast.literal_eval, call.args) for call in named):
        assert distribution(module) in installed_by(EXTRAS[extra])


def test_no_extra_writes_over_a_users_xgboost():
    everything = [line for lines in EXTRAS.values() for line in lines]
    assert "xgboost-cpu" not in installed_by(PROJECT["dependencies"] + everything)


def test_ci_lacks_only_the_large_xgboost():
    assert installed_by(EXTRAS["all"]) - installed_by(EXTRAS["ci"]) == {"xgboost"}
