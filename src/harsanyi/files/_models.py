"""`load_model`: a model from a file, or from the user's own code."""

import zipfile
from collections.abc import Callable, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from harsanyi._core.checks import Option, OptionError, listing, require
from harsanyi._models.adapt import Labelled, adapt
from harsanyi._models.libraries import catboost, lightgbm, onnx, xgboost
from harsanyi.files._code import load_named

_PICKLES = (".joblib", ".pkl", ".pickle", ".sav", ".pt", ".pth")
_KINDS = (
    "Give file.py:name, module:name, or a file: .onnx, .skops, .txt (LightGBM), .json or .ubj "
    "(XGBoost), .cbm (CatBoost), .safetensors (harsanyi compare), or, with --trust, .joblib, "
    ".pkl or .pt."
)


def load_model(
    source: str | PathLike[str], *, trust: bool = False, classes: Sequence[Any] | None = None
) -> Any:
    """Load a model that `tabular` takes.

    Args:
        source: `"file.py:name"` or `"module:name"`, which is imported, or a file: ONNX, skops,
            LightGBM's text, XGBoost's JSON or UBJSON, CatBoost's own or JSON, or a network from
            `harsanyi compare`.
        trust: also load files that can run any code as they open: joblib, pickle and torch
            files, and skops files with types that skops does not know.
        classes: names for its classes, in the order of its outputs. LightGBM's and XGBoost's
            files store none.
    """
    model = _load(fspath(source), trust)
    if classes is None:
        return model
    if isinstance(classes, str) or len(set(classes)) < max(len(classes), 2):
        raise OptionError(Option("classes"), f" takes two or more distinct names, not {classes!r}.")
    return Labelled(model, tuple(classes))


def model_columns(model: Any) -> list[str]:
    """The names of the columns that a model reads, or none if it stores none."""
    return list(adapt(model).columns or ())


def _load(text: str, trust: bool) -> Any:
    path = Path(text).expanduser()
    place, _, name = text.rpartition(":")
    if not path.is_file() and place and all(part.isidentifier() for part in name.split(".")):
        return load_named(place, name)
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
        start = stream.read(6)
    if suffix == ".py":
        raise ValueError(f"Name the model in that file, as in {path}:model.")
    if suffix == ".safetensors":
        return _network
    if suffix == ".skops":
        return lambda path: _skops(path, trust)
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
    return _torch if suffix in (".pt", ".pth") else _pickle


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
