"""`load_model`: a model from a file, or from the user's own code."""

import hashlib
import importlib
import importlib.util
import sys
import zipfile
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from operator import attrgetter
from os import PathLike, fspath
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from harsanyi._core.checks import Option, OptionError, listing, require, unique_names
from harsanyi._models.adapt import Labelled, adapt
from harsanyi._models.libraries import catboost, lightgbm, onnx, xgboost

_PICKLES = (".joblib", ".pkl", ".pickle", ".sav", ".pt", ".pth", ".pt2")
_KINDS = (
    "Give file.py:name, module:name, or a file: .onnx, .skops, .txt (LightGBM), .json or .ubj "
    "(XGBoost), .cbm (CatBoost), .npz (harsanyi distill), .safetensors (harsanyi compare), or, "
    "with --trust, .joblib, .pkl, .pt or .pt2."
)
_START = 512  # bytes that tell the kinds of files apart


def load_model(
    source: str | PathLike[str],
    *,
    trust: bool = False,
    classes: Sequence[Any] | None = None,
    missing: float | None = None,
    category_columns: Sequence[str] | None = None,
) -> Any:
    """Load a model that `tabular` takes.

    Args:
        source: `"file.py:name"` or `"module:name"`, which is imported, or a file: ONNX, skops,
            LightGBM's text, XGBoost's JSON or UBJSON, CatBoost's own or JSON, a saved scorecard, or
            a network from `harsanyi compare`.
        trust: also load files that can run any code as they open: joblib, pickle and torch
            files, and skops files with types that skops does not know.
        classes: names for its classes, in the order of its outputs. LightGBM's and XGBoost's
            files store none.
        missing: the `missing=` that an XGBoost model was made with, which its file does not store.
        category_columns: the columns that had the category dtype when a LightGBM model was
            trained. Its file does not store them, but they can nearly always be worked out.
    """
    model = _load(fspath(source), trust)
    if missing is not None:
        if isinstance(missing, bool) or not isinstance(missing, Real):
            raise TypeError(f"missing must be a number, but is {missing!r}.")
        _require_library(model, xgboost, "A number for missing values", "XGBoost")
        model.missing = float(missing)
    if category_columns is not None:
        _require_library(model, lightgbm, "A list of category columns", "LightGBM")
        lightgbm.name_category_columns(model, unique_names(category_columns))
    if classes is None:
        return model
    if isinstance(classes, str) or len(set(classes)) < max(len(classes), 2):
        raise OptionError(Option("classes"), f" takes two or more distinct names, not {classes!r}.")
    return Labelled(model, tuple(classes))


def model_columns(model: Any) -> list[str]:
    """List the names of the columns that a model reads, or none if it stores none."""
    return list(adapt(model).columns or ())


def model_categories(model: Any) -> dict[str, list[Any]]:
    """Map the name of each column whose categories a model stores to those categories."""
    adapted = adapt(model)
    names = adapted.columns or ()
    return {names[j]: list(known) for j, known in adapted.categories.items() if names}


def _require_library(model: Any, library: ModuleType, option: str, name: str) -> None:
    if not library.owns(model):
        raise ValueError(
            f"{option} applies to {name} models only, but this is a {type(model).__name__}. "
            "Leave it out."
        )


def _load(text: str, trust: bool) -> Any:
    path = Path(text).expanduser()
    place, _, name = text.rpartition(":")
    if not path.is_file() and place and all(part.isidentifier() for part in name.split(".")):
        return _named(place, name)
    if not path.is_file():
        raise FileNotFoundError(f"There is no model file {text}. {_KINDS}")
    load = _loader(path, trust)
    try:
        return load(path)
    except (_Refusal, ImportError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
        raise ValueError(
            f"Cannot load {text}: {cause}\nIt may be damaged, of another kind than its name "
            "says, or saved by another version of its library."
        ) from error


class _Refusal(ValueError):
    """A file that was understood, and is not loaded."""


def _loader(path: Path, trust: bool) -> Callable[[Path], Any]:
    suffix = path.suffix.lower()
    with path.open("rb") as stream:
        start = stream.read(_START)
    if suffix == ".py":
        raise ValueError(f"Name the model in that file, as in {path}:model.")
    if suffix == ".safetensors":
        return _network
    if suffix == ".npz" or (start.startswith(b"PK") and b"header.npy" in start):
        return _scorecard
    if suffix == ".skops":
        return lambda path: _skops(path, trust)
    if remedy := _conversion(start):
        raise _Refusal(f"{path} is {remedy}")
    for library in (onnx, lightgbm, catboost, xgboost):
        if library.holds(path, start):
            return library.load  # type: ignore[no-any-return]
    if suffix not in _PICKLES and not start.startswith(b"\x80"):
        raise ValueError(f"{path} is no kind of model file that can be read. {_KINDS}")
    if not trust:
        raise _Refusal(
            f"{path} is a pickle, which can run any code on this computer as it loads. If you "
            "trust whoever made it, pass --trust. ONNX and skops files run no code."
        )
    return {".pt": _torch, ".pth": _torch, ".pt2": _exported}.get(suffix, _pickle)


def _conversion(start: bytes) -> str | None:
    """Name a kind of model file that no library can load, and say how to convert it."""
    if start.lstrip().startswith(b"{") and b'"num_tree_per_iteration"' in start:
        return (
            "the JSON of LightGBM's dump_model, which LightGBM itself cannot load. Save the model "
            'with booster.save_model("model.txt").'
        )
    is_json_dump = start.lstrip().startswith(b"[") and b"nodeid" in start
    if is_json_dump or start.startswith(b"booster[0]:"):
        return (
            "a dump of XGBoost's trees, which XGBoost itself cannot load. Save the model with "
            'booster.save_model("model.json").'
        )
    # After a header of 136 bytes come the names of the objective and of the booster.
    names_a_booster = any(name in start[136:256] for name in (b"gbtree", b"gblinear", b"dart"))
    if start.startswith(b"binf") or (names_a_booster and b"\0" * 64 in start[:140]):
        return (
            "in XGBoost's old binary format, which XGBoost 3.1 and later cannot load. Convert it "
            'with an earlier XGBoost: xgboost.Booster(model_file=path).save_model("model.json").'
        )
    return None


def _scorecard(path: Path) -> Any:
    from harsanyi._io.files import load
    from harsanyi._io.scorecards import holds_scorecard

    if not holds_scorecard(path):
        raise _Refusal(f"{path} holds no scorecard, and so no model. {_KINDS}")
    return load(path)


def _network(path: Path) -> Any:
    require("torch", "torch")
    from harsanyi.bayes import load_network

    return load_network(path)


def _skops(path: Path, trust: bool) -> Any:
    skops = require("skops.io", "skops")
    unknown = skops.get_untrusted_types(file=path)
    if unknown and not trust:
        raise _Refusal(
            f"{path} holds {listing(unknown)}, which skops does not know to be safe, so loading "
            "it may run code. If you trust whoever made it, pass --trust."
        )
    return skops.load(path, trusted=unknown)


def _pickle(path: Path) -> Any:
    import joblib

    return joblib.load(path)


def _exported(path: Path) -> Any:
    return require("torch", "torch").export.load(path).module()


def _torch(path: Path) -> Any:
    torch = require("torch", "torch")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                return torch.jit.load(path, map_location="cpu")
    model = torch.load(path, map_location="cpu", weights_only=False)
    if isinstance(model, Mapping):
        raise _Refusal(
            f"{path} holds weights, but no network. Build the network in a Python file, load the "
            "weights there, and give file.py:name."
        )
    return model


def _named(place: str, name: str) -> Any:
    """Import the model that `file.py:name` or `module:name` defines."""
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
