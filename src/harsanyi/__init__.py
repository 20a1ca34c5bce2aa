"""Which concepts does a model use?

A concept is a set of inputs that moves the output only when all are present, and its effect
is the Harsanyi dividend::

    game = hs.tabular(model, row, background=X)   # or hs.text, hs.image, hs.Game
    concepts = hs.explain(game)
    print(hs.summarize(concepts))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "2.0.0"

# Each name loads on first use, so that importing the package costs next to nothing.
_HOMES = {
    "AndOrGraph": "_solve.graph",
    "AnyOf": "_core.keys",
    "Concepts": "_core.concepts",
    "Game": "_core.game",
    "HarsanyiWarning": "_core.feedback",
    "Run": "_runs.run",
    "and_or_graph": "_solve.graph",
    "answer": "_masking.answers",
    "array": "_masking.arrays.game",
    "by_order": "_solve.orders",
    "cite": "_citations",
    "connect": "_masking.custom",
    "difference": "_models.difference",
    "distill": "_scorecard",
    "ensemble": "_models.ensembles",
    "explain": "_solve.explain",
    "explain_many": "_data_sets",
    "image": "_masking.image",
    "interaction_index": "_solve.indices",
    "learn_baseline": "_masking.learn_baseline",
    "load": "_io.files",
    "perturb": "_masking.perturb",
    "report": "_present",
    "review": "_data_sets",
    "save": "_io.files",
    "served": "_models.served",
    "shapley_values": "_data_sets",
    "summarize": "_solve.summarize",
    "tabular": "_masking.tables.game",
    "text": "_masking.text",
}
_MODULES = ("bayes", "files", "metrics", "plot")

__all__ = [
    "AndOrGraph",
    "AnyOf",
    "Concepts",
    "Game",
    "HarsanyiWarning",
    "Run",
    "and_or_graph",
    "answer",
    "array",
    "by_order",
    "cite",
    "connect",
    "difference",
    "distill",
    "ensemble",
    "explain",
    "explain_many",
    "image",
    "interaction_index",
    "learn_baseline",
    "load",
    "metrics",
    "perturb",
    "plot",
    "report",
    "review",
    "save",
    "served",
    "shapley_values",
    "summarize",
    "tabular",
    "text",
]

if TYPE_CHECKING:
    from harsanyi import metrics, plot
    from harsanyi._citations import cite
    from harsanyi._core.concepts import Concepts
    from harsanyi._core.feedback import HarsanyiWarning
    from harsanyi._core.game import Game
    from harsanyi._core.keys import AnyOf
    from harsanyi._data_sets import explain_many, review, shapley_values
    from harsanyi._io.files import load, save
    from harsanyi._masking.answers import answer
    from harsanyi._masking.arrays.game import array
    from harsanyi._masking.custom import connect
    from harsanyi._masking.image import image
    from harsanyi._masking.learn_baseline import learn_baseline
    from harsanyi._masking.perturb import perturb
    from harsanyi._masking.tables.game import tabular
    from harsanyi._masking.text import text
    from harsanyi._models.difference import difference
    from harsanyi._models.ensembles import ensemble
    from harsanyi._models.served import served
    from harsanyi._present import report
    from harsanyi._runs.run import Run
    from harsanyi._scorecard import distill
    from harsanyi._solve.explain import explain
    from harsanyi._solve.graph import AndOrGraph, and_or_graph
    from harsanyi._solve.indices import interaction_index
    from harsanyi._solve.orders import by_order
    from harsanyi._solve.summarize import summarize


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
