"""The experiments by name, and running one. This loads nothing heavy, so listing is quick."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from types import MappingProxyType

from harsanyi import __version__
from harsanyi._core.writing import free_name


@dataclass(frozen=True)
class _Listing:
    title: str
    data: tuple[str, ...]


_TWO = ("census", "tv_news")
_FOUR = (*_TWO, "mnist", "cifar10")
_TABLES = (*_TWO, "bike")

_CATALOGUE = {
    "icml-fig1": _Listing("Few concepts are salient", (*_FOUR, "sst2", "cola")),
    "icml-fig2": _Listing("Feature noise mimics weight noise (also Table 1)", _FOUR),
    "icml-fig3": _Listing("Variance and stability by order", _FOUR),
    "icml-fig4": _Listing("Strength by order in BNNs and DNNs", _FOUR),
    "icml-fig5": _Listing("Which orders an attack moves", _FOUR),
    "icml-table2": _Listing("Accuracy under PGD", _TWO),
    "icml-table3": _Listing("Generalisation by order", _TWO),
    "icml-theorem": _Listing("How much of each planted order a noisy network learns", ()),
    "icml-overfitting": _Listing("Complexity during training", ("census", "mnist")),
    "icml-controls": _Listing("Why Tables 1 and 2 hold only in part", _TWO),
    "icml-ensembles": _Listing("Strength by order in ensembles and dropout", _TWO),
    "cvpr-sparsity": _Listing("Sparsity by training and measure", (*_TWO, "mnist", "sst2")),
    "cvpr-tictactoe": _Listing("Sparsity in its authors' own setting", ()),
    "cvpr-table1": _Listing("Recovery of planted concepts", ()),
    "cvpr-table2": _Listing("Unfaithfulness of other explanations", ("census",)),
    "cvpr-conciseness": _Listing("Explained ratio and graph size", _TABLES),
    "cvpr-baselines": _Listing("Mean against learned baselines", _TABLES),
    "cvpr-graphs": _Listing("And-Or graphs of text and digits", ("sst2", "cola", "mnist")),
    "cvpr-adversarial": _Listing("Concepts after adversarial training", _TABLES),
    "cvpr-adversarial-long": _Listing("The same for all 500 epochs", ("census",)),
}
EXPERIMENTS: Mapping[str, str] = MappingProxyType({k: e.title for k, e in _CATALOGUE.items()})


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
    if missing := [module for module in _NEEDED if find_spec(module) is None]:
        raise ImportError(
            f"The experiments need {', '.join(missing)}. In the harsanyi checkout, "
            'run: pip install ".[papers]"'
        )
    import pooch

    from harsanyi.papers import _pictures, _results
    from harsanyi.papers._experiments import PROCEDURES
    from harsanyi.papers._lab import Lab

    store = Path(cache or os.environ.get("HARSANYI_CACHE") or pooch.os_cache("harsanyi"))
    lab = Lab(scale, store.expanduser(), chosen)
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    outcome = PROCEDURES[name].run(lab)
    header = {"format": _results.FORMAT, "experiment": name, "version": __version__}
    numbers = {key: _results.pack(frame) for key, frame in outcome.numbers.items()}
    path = free_name(folder / f"{name}.json", lambda found: _pictures_of(found) is not None)
    earlier = _pictures_of(path) or ()
    pictures = {
        free_name(folder / f"{name}{suffix}.png", lambda found: found.name in earlier).name: figure
        for suffix, figure in outcome.pictures.items()
    }
    _results.write(path, header | lab.record() | {"pictures": list(pictures), "numbers": numbers})
    for file, figure in pictures.items():
        _pictures.save(figure, folder / file)
    return path


def tables(path: PathLike) -> str:
    """Format the tables of a result file, with the published values, as Markdown."""
    from harsanyi.papers import _results
    from harsanyi.papers._experiments import PROCEDURES

    result = _results.read(Path(path).expanduser())
    _entry(result["experiment"])
    found = PROCEDURES[result["experiment"]].tabulate(result["numbers"])
    parts = [f"{caption}\n\n{_results.markdown(frame)}" for caption, frame in found.items()]
    return "\n\n".join([*parts, _results.provenance(result)])


def _pictures_of(path: Path) -> list[str] | None:
    """List the pictures of an earlier result, or give None if the file is no result."""
    try:
        result = json.loads(path.read_text(encoding="utf-8"))
        return list(result["pictures"]) if result["experiment"] in _CATALOGUE else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _entry(name: str) -> _Listing:
    if name not in _CATALOGUE:
        close = get_close_matches(str(name), _CATALOGUE, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise ValueError(
            f"There is no experiment {name!r}.{hint} The experiments are {', '.join(_CATALOGUE)}."
        )
    return _CATALOGUE[name]


def _chosen(name: str, entry: _Listing, data: Sequence[str]) -> tuple[str, ...]:
    if unknown := [key for key in data if key not in entry.data]:
        own = f"Its data sets are {', '.join(entry.data)}." if entry.data else "It makes its own."
        raise ValueError(f"{name} does not use the data set {unknown[0]!r}. {own}")
    return tuple(key for key in entry.data if not data or key in data)
