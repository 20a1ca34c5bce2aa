"""Running an experiment, and showing its result."""

import os
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harsanyi import __version__

from ._catalogue import CATALOGUE, SCALES, Entry

__all__ = ["reproduce", "tables"]

PathLike = str | os.PathLike[str]

_NEEDED = ("torch", "safetensors", "pooch", "lightgbm", "xgboost", "transformers")


def reproduce(
    name: str,
    *,
    scale: str = "paper",
    data: Sequence[str] = (),
    out: PathLike = "reproduction",
    cache: PathLike | None = None,
) -> Path:
    """Run an experiment, write `NAME.json` and its pictures to `out`, and return the JSON's path.

    Data is read from the folder in the environment variable HARSANYI_DATA, or else downloaded.
    An interrupted run goes on where it stopped.

    Args:
        name: A key of `EXPERIMENTS`.
        scale: "paper" has the papers' settings; "reduced" shortens the image, text and
            adversarial trainings; "quick" takes about a minute; "tiny" only shows that it runs.
        data: Run on these of the experiment's data sets only, such as `["census"]`.
        out: The folder for the results.
        cache: The folder for downloads, networks and measurements. By default, HARSANYI_CACHE or
            the user's cache folder.
    """
    entry = _entry(name)
    chosen = _chosen(name, entry, [data] if isinstance(data, str) else data)
    if scale not in SCALES:
        raise ValueError(f"scale must be one of {', '.join(SCALES)}; got {scale!r}.")
    if missing := [module for module in _NEEDED if find_spec(module) is None]:
        raise ImportError(
            f"The experiments need {', '.join(missing)}. In the harsanyi checkout, "
            'run: pip install ".[papers]"'
        )
    import pooch

    from . import _pictures, _results
    from ._lab import Lab

    store = Path(cache or os.environ.get("HARSANYI_CACHE") or pooch.os_cache("harsanyi"))
    lab = Lab(scale, store.expanduser(), chosen)
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    outcome = _module(entry).run(lab)
    header = {"format": _results.FORMAT, "experiment": name, "version": __version__}
    numbers = {key: _results.pack(frame) for key, frame in outcome.numbers.items()}
    pictures = {f"{name}{suffix}.png": figure for suffix, figure in outcome.pictures.items()}
    path = folder / f"{name}.json"
    _results.write(path, header | lab.record() | {"pictures": list(pictures), "numbers": numbers})
    for file, figure in pictures.items():
        _pictures.save(figure, folder / file)
    return path


def tables(path: PathLike) -> str:
    """The tables of a result file, with the published values, as Markdown."""
    from . import _results

    result = _results.read(Path(path).expanduser())
    found = _module(_entry(result["experiment"])).tables(result["numbers"])
    parts = [f"{caption}\n\n{_results.markdown(frame)}" for caption, frame in found.items()]
    return "\n\n".join([*parts, _results.provenance(result)])


def _entry(name: str) -> Entry:
    if name not in CATALOGUE:
        close = get_close_matches(str(name), CATALOGUE, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise ValueError(
            f"There is no experiment {name!r}.{hint} The experiments are {', '.join(CATALOGUE)}."
        )
    return CATALOGUE[name]


def _chosen(name: str, entry: Entry, data: Sequence[str]) -> tuple[str, ...]:
    if unknown := [key for key in data if key not in entry.data]:
        own = f"Its data sets are {', '.join(entry.data)}." if entry.data else "It makes its own."
        raise ValueError(f"{name} does not use the data set {unknown[0]!r}. {own}")
    return tuple(key for key in entry.data if not data or key in data)


def _module(entry: Entry) -> Any:
    return import_module(f"{__package__}._experiments.{entry.module}")
