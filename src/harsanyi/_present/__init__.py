"""Self-contained HTML pages."""

from os import PathLike
from pathlib import Path
from typing import Any

from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.writing import write_text
from harsanyi._models.models import is_instance
from harsanyi._solve.graph import AndOrGraph

__all__ = ["report"]


def report(result: Any, path: str | PathLike[str], *, other: Any = None) -> Path:
    """Write one HTML page that needs no network, and return its path.

    Args:
        result: `Concepts` (summarized first if they are many), an `AndOrGraph`, a `Run`, or a
            `bayes.Comparison`.
        path: the file to write.
        other: with a `Run`, a second model's run over the same inputs, to compare.
    """
    if Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise ValueError(f"report writes HTML, but the path is {path}. End it in .html.")
    write_text(path, _page(result, other))
    return Path(path)


def _page(result: Any, other: Any) -> str:
    if other is not None and not (_is_run(result) and _is_run(other)):
        raise TypeError(
            f"Only two runs can be compared on a page, but these are a {type(result).__name__} "
            f"and a {type(other).__name__}."
        )
    if isinstance(result, Concepts | AndOrGraph):
        from harsanyi._present.concepts_page import concepts_page

        return concepts_page(check_concepts(getattr(result, "summary", result)))
    if _is_run(result):
        from harsanyi._present.review import review_page
        from harsanyi._present.run_page import run_page
        from harsanyi._runs import store_of

        if other is None and result.finished and store_of(result).is_review:
            return review_page(store_of(result))
        return run_page(result, other)
    if is_instance(result, "harsanyi._citations", "Citations"):
        from harsanyi._present.citations_page import citations_page

        return citations_page(result)
    if is_instance(result, "harsanyi.bayes", "Track"):
        from harsanyi._present.comparison_page import track_page

        return track_page(result)
    if is_instance(result, "harsanyi.bayes", "Comparison"):
        from harsanyi._present.comparison_page import comparison_page

        return comparison_page(result)
    raise TypeError(
        f"report takes Concepts, an AndOrGraph, a Run or a Comparison, but got a "
        f"{type(result).__name__}. For a game, call explain first."
    )


def _is_run(result: object) -> bool:
    return is_instance(result, "harsanyi._runs", "Run")
