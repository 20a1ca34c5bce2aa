"""A model that the user's own code defines: `file.py:name` or `module:name`."""

import hashlib
import importlib
import importlib.util
import sys
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from harsanyi._core.checks import listing


def load_named(place: str, name: str) -> Any:
    is_file = place.endswith(".py")
    path = Path(place).expanduser().resolve()
    if is_file and not path.is_file():
        raise FileNotFoundError(f"There is no file {place}.")
    # As Python does for a script, or for `python -m`; but last, so that nothing is shadowed.
    if (folder := str(path.parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        module = _run(path) if is_file else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"Importing {place} failed with {type(error).__name__}: {error}"
        ) from error
    try:
        model = attrgetter(name)(module)
    except AttributeError:
        defined = [
            key
            for key, value in vars(module).items()
            if not key.startswith("_") and (callable(value) or hasattr(value, "predict"))
        ]
        raise ValueError(f"{place} has no {name!r}. It has {listing(defined) or 'none'}.") from None
    if isinstance(model, type):
        raise TypeError(f"{place}:{name} is a class. Name a trained instance, or a function.")
    return model


def _run(path: Path) -> ModuleType:
    name = f"_harsanyi_model_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # From the source: cached bytecode can be stale, and would be written beside the user's file.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    cloudpickle.register_pickle_by_value(module)  # a worker on another machine lacks the file
    return module
