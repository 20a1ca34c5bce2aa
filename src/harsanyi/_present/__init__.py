"""Self-contained HTML pages."""

from os import PathLike
from pathlib import Path
from typing import Any

from harsanyi._citations import Citations
from harsanyi._core.concepts import Concepts
from harsanyi._core.writing import write_text
from harsanyi._models.models import is_instance
from harsanyi._present.citations_page import citations_page
from harsanyi._present.concepts_page import concepts_page
from harsanyi._present.run_page import run_page
from harsanyi._present.scorecard_page import scorecard_page
from harsanyi._runs.run import Run
from harsanyi._scorecard import Scorecard
from harsanyi._solve.graph import AndOrGraph

__all__ = ["report"]


def report(result: Any, path: str | PathLike[str], *, other: Any = None) -> Path:
    """Write one HTML page that needs no network, and return its path.

    Args:
        result: `Concepts` (summarized first if they are many), an `AndOrGraph`, a `Run`, a
            scorecard, citations, a `bayes.Comparison` or a `bayes.Track`.
        path: the file to write.
        other: with a `Run`, a second model's run over the same inputs, to compare.
    """
    if Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise ValueError(f"report writes HTML, but the path is {path}. End it in .html.")
    if other is not None and not (isinstance(result, Run) and isinstance(other, Run)):
        raise TypeError(
            f"Only two runs can be compared on a page, but these are a {type(result).__name__} "
            f"and a {type(other).__name__}."
        )
    write_text(path, run_page(result, other) if isinstance(result, Run) else _page(result))
    return Path(path)


def _page(result: Any) -> str:
    if isinstance(result, Concepts | AndOrGraph):
        return concepts_page(result if isinstance(result, Concepts) else result.summary)
    if isinstance(result, Scorecard):
        return scorecard_page(result)
    if isinstance(result, Citations):
        return citations_page(result)
    # These need torch, which is then loaded already.
    if is_instance(result, "harsanyi.bayes", "Comparison"):
        from harsanyi._present.comparison_page import comparison_page

        return comparison_page(result)
    if is_instance(result, "harsanyi.bayes", "Track"):
        from harsanyi._present.comparison_page import track_page

        return track_page(result)
    raise TypeError(
        "report takes concepts, a graph, a run, a scorecard, citations, a comparison or a track, "
        f"but got a {type(result).__name__}. For a game, call explain first."
    )
