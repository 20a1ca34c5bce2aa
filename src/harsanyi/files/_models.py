"""`load_model`: a model from a file, or from the user's own code."""

import tempfile
import zipfile
from collections.abc import Callable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from harsanyi._core.checks import listing, require
from harsanyi.files._code import load_named
from harsanyi.files._onnx import load_onnx

_PICKLES = (".joblib", ".pkl", ".pickle", ".sav", ".pt", ".pth")
_KINDS = (
    "Give file.py:name, module:name, or a file: .onnx, .skops, .txt (LightGBM), .json or .ubj "
    "(XGBoost), .safetensors (harsanyi compare), or, with --trust, .joblib, .pkl or .pt."
)


def load_model(source: str | PathLike[str], *, trust: bool = False) -> Any:
    """Load a model that `tabular` takes.

    Args:
        source: `"file.py:name"` or `"module:name"`, which is imported, or a file: ONNX, skops,
            LightGBM's text, XGBoost's JSON or UBJSON, or a network from `harsanyi compare`.
        trust: also load files that can run any code as they open: joblib, pickle and torch
            files, and skops files with types that skops does not know.
    """
    text = fspath(source)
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
    if suffix == ".onnx":
        return load_onnx
    if suffix == ".safetensors":
        return _network
    if suffix == ".skops":
        return lambda path: _skops(path, trust)
    if start.startswith((b"tree\n", b"tree\r\n")):
        return _lightgbm
    if suffix in (".json", ".ubj") or (suffix in (".model", ".xgb", ".bin") and start[:1] == b"{"):
        return _xgboost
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


def _lightgbm(path: Path) -> Any:
    text = path.read_text(encoding="utf-8")
    if "\nend of trees" not in text:  # LightGBM would abort the whole process
        raise ValueError("the LightGBM model is cut short.")
    # Without the sizes it reads tree by tree, and reports damage as an error instead.
    lines = (line for line in text.split("\n") if not line.startswith("tree_sizes="))
    with tempfile.TemporaryDirectory() as folder:  # before 4.7, a string loses its objective
        copy = Path(folder, "model.txt")
        copy.write_bytes("\n".join(lines).encode())
        return require("lightgbm", "papers").Booster(model_file=copy)


def _xgboost(path: Path) -> Any:
    content = bytearray(path.read_bytes())
    if not content:
        raise ValueError("the file is empty.")
    booster = require("xgboost", "papers").Booster(model_file=content)
    best = booster.attr("best_iteration")
    # After early stopping, XGBClassifier and XGBRegressor predict with the best round.
    return booster[: int(best) + 1] if best and booster.attr("scikit_learn") else booster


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
