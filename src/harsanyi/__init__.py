"""Which concepts does a model use?

A concept is a set of inputs that moves the output only when all are present, and its effect
is the Harsanyi dividend::

    game = hs.tabular(model, row, background=X)   # or hs.text, hs.image, hs.Game
    concepts = hs.explain(game)
    print(hs.summarize(concepts))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "1.0.0"

# Each name loads on first use, so that importing the package costs next to nothing.
_HOMES = {
    "AndOrGraph": "_methods.graph",
    "AnyOf": "_core.keys",
    "Concepts": "_core.concepts",
    "Game": "_core.game",
    "HarsanyiWarning": "_core.feedback",
    "Run": "_workflows.runs",
    "and_or_graph": "_methods.graph",
    "answer": "_inputs.answers",
    "array": "_inputs.arrays.game",
    "by_order": "_methods.orders",
    "connect": "_inputs.custom",
    "ensemble": "_inputs.ensembles",
    "explain": "_workflows.explain",
    "explain_many": "_workflows.runs",
    "image": "_inputs.image",
    "interaction_index": "_methods.indices",
    "learn_baseline": "_workflows.learn_baseline",
    "load": "_workflows.load",
    "perturb": "_inputs.perturb",
    "report": "_report",
    "review": "_workflows.runs",
    "save": "_methods.storage",
    "shapley_values": "_workflows.shapley",
    "summarize": "_methods.summarize",
    "tabular": "_inputs.tabular",
    "text": "_inputs.text",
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
    "connect",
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
    "shapley_values",
    "summarize",
    "tabular",
    "text",
]

if TYPE_CHECKING:
    from harsanyi import metrics, plot
    from harsanyi._core.concepts import Concepts
    from harsanyi._core.feedback import HarsanyiWarning
    from harsanyi._core.game import Game
    from harsanyi._core.keys import AnyOf
    from harsanyi._inputs.answers import answer
    from harsanyi._inputs.arrays.game import array
    from harsanyi._inputs.custom import connect
    from harsanyi._inputs.ensembles import ensemble
    from harsanyi._inputs.image import image
    from harsanyi._inputs.perturb import perturb
    from harsanyi._inputs.tabular import tabular
    from harsanyi._inputs.text import text
    from harsanyi._methods.graph import AndOrGraph, and_or_graph
    from harsanyi._methods.indices import interaction_index
    from harsanyi._methods.orders import by_order
    from harsanyi._methods.storage import save
    from harsanyi._methods.summarize import summarize
    from harsanyi._report import report
    from harsanyi._workflows.explain import explain
    from harsanyi._workflows.learn_baseline import learn_baseline
    from harsanyi._workflows.load import load
    from harsanyi._workflows.runs import Run, explain_many, review
    from harsanyi._workflows.shapley import shapley_values


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
