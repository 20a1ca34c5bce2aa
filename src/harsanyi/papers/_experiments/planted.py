"""CVPR Table 1: do an explanation's strongest terms match the concepts planted in a function?

A function of 10 binary variables is a sum of products, or an OR of ANDs. Its concepts on an input,
with the baseline 0, are the products or ANDs whose variables are all 1.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import harsanyi as hs

from .. import _pictures
from .._data import Dataset, Split
from .._lab import Lab, Numbers, Outcome, stack
from .._measures import all_masks, strongest
from .._results import summary
from .._training import Trained

Members = tuple[int, ...]

_NAMES = tuple(f"x{i}" for i in range(10))
_PRODUCTS, _CLAUSES = 6, 4
_INDICES = {
    "Shapley interaction": ("SII", len(_NAMES)),
    "Shapley-Taylor 2": ("STII", 2),
    "Shapley-Taylor 3": ("STII", 3),
}
_ALONE = "dividends, where one concept is active"
_PUBLISHED = {"sum": "1.00", "weighted sum": "1.00", "MLP-5": "0.97", "ResMLP-5": "0.98"}


@dataclass(frozen=True)
class _Function:
    """A weighted sum of products. With `is_or`, whether any of the products is 1."""

    products: dict[Members, float]
    is_or: bool = False

    def __call__(self, X: NDArray[Any]) -> NDArray[np.float64]:
        total = np.zeros(len(X))
        for members, weight in self.products.items():
            total += weight * X[:, list(members)].prod(axis=1)
        return total.clip(max=1) if self.is_or else total

    def concepts(self, x: NDArray[Any]) -> set[tuple[str, ...]]:
        active = [members for members in self.products if x[list(members)].all()]
        return {tuple(_NAMES[i] for i in members) for members in active}


def _members(rng: np.random.Generator, fewest: int) -> Members:
    """From `fewest` to 4 variables."""
    chosen = rng.choice(len(_NAMES), rng.integers(fewest, 5), replace=False)
    return tuple(sorted(chosen.tolist()))


def _sum_of_products(seed: int, *, weighted: bool) -> _Function:
    """Distinct products, with weights of 1 or of ±0.5 to ±2."""
    rng = np.random.default_rng(seed)
    products: dict[Members, float] = {}
    while len(products) < _PRODUCTS:
        members = _members(rng, 1)
        weight = rng.choice([-1, 1]) * rng.uniform(0.5, 2)
        products[members] = float(weight) if weighted else 1.0
    return _Function(products)


def _and_or(seed: int) -> _Function:
    """An OR of ANDs. None lies inside another, which would leave that other without effect."""
    rng = np.random.default_rng(seed)
    while True:
        clauses = [_members(rng, 2) for _ in range(_CLAUSES)]
        if not any(set(inner) <= set(outer) for inner, outer in permutations(clauses, 2)):
            return _Function(dict.fromkeys(clauses, 1.0), is_or=True)


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs of each function", (50, 20, 10, 2))
    parts = []
    for seed in range(lab.setting("functions", (10, 5, 4, 1))):
        and_or = _and_or(seed)
        data = _dataset(and_or, seed)
        functions = {
            "sum": _sum_of_products(seed, weighted=False),
            "weighted sum": _sum_of_products(seed, weighted=True),
            "And-Or": and_or,
        }
        for name, function in functions.items():
            found = _overlaps(function, function, data.test, inputs)
            parts.append(found.assign(model=name, seed=seed))
        for model in ("MLP-5", "ResMLP-5"):
            trained = lab.train(data, model, "planted", seed)
            for unit, label in (("log-odds", model), ("probability", f"{model}, probability")):
                found = lab.cached(_learned, trained, and_or, inputs, unit)
                parts.append(found.drop(columns="data").assign(model=label))
    overlaps = stack(parts)
    figure, grid = _pictures.panels(1, 1, width=7, height=4)
    shown = overlaps[overlaps["method"] != _ALONE]
    _pictures.bars(grid[0, 0], shown, "model", "overlap", "method")
    return Outcome({"overlaps": overlaps}, {"": _pictures.legend(figure)})


def _dataset(function: _Function, seed: int) -> Dataset:
    """All binary inputs with their classes. A fifth is held out."""
    X = all_masks(len(_NAMES)).astype(np.float32)
    rows = Split(X, function(X).astype(np.int64)).sample(None, seed)
    cut = len(rows) * 4 // 5
    return Dataset(rows[:cut], rows[cut:], _NAMES, "And-Or")


def _learned(trained: Trained, function: _Function, inputs: int, unit: str) -> pd.DataFrame:
    return _overlaps(trained.model, function, trained.data.test, inputs, target=1, unit=unit)


def _overlaps(
    model: Any, function: _Function, rows: Split, inputs: int, **options: Any
) -> pd.DataFrame:
    """Intersection over union of the m planted concepts and the m strongest terms."""
    found = []
    with_concepts = [x for x in rows.X if function.concepts(x)]
    for x in with_concepts[:inputs]:
        truth = function.concepts(x)
        concepts = hs.explain(hs.tabular(model, x, baseline=0.0, names=_NAMES, **options))
        methods: dict[str, Any] = {"dividends": concepts}
        for name, (index, order) in _INDICES.items():
            methods[name] = hs.interaction_index(concepts, index, order=order).items()
        if len(truth) == 1:
            methods[_ALONE] = concepts
        tops = {name: set(strongest(terms, len(truth))) for name, terms in methods.items()}
        found.append({name: len(top & truth) / len(top | truth) for name, top in tops.items()})
    return pd.DataFrame(found).mean().rename_axis("method").reset_index(name="overlap")


def tables(numbers: Numbers) -> Numbers:
    wide = numbers["overlaps"].pivot_table("overlap", ["model", "seed"], "method", sort=False)
    table = summary(wide.reset_index(), ["model"], dict.fromkeys(wide.columns, "{:.2f}"))
    table.insert(2, "published", table["model"].map(_PUBLISHED))
    caption = (
        "Intersection over union with the planted concepts, ± over functions (published: 0.61 to "
        "0.99 for Shapley interaction, 0.27 to 0.69 for Shapley-Taylor)."
    )
    return {caption: table}
