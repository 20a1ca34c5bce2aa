"""CVPR Table 1: do an explanation's strongest terms match the concepts planted in a function?

A function is a sum of products of 10 binary variables. Its concepts on an input, with the
baseline 0, are the products whose variables are all 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import harsanyi as hs

from .. import _pictures
from .._data import Dataset, Split
from .._games import all_masks
from .._lab import Lab, Numbers, Outcome, stack
from .._tables import summary
from .._terms import strongest
from .._training import Trained

_NAMES = tuple(f"x{i}" for i in range(10))
_PRODUCTS = 6
_INDICES = {
    "Shapley interaction": ("SII", len(_NAMES)),
    "Shapley-Taylor 2": ("STII", 2),
    "Shapley-Taylor 3": ("STII", 3),
}
_PUBLISHED = {"sum": "1.00", "weighted sum": "1.00", "MLP-5": "0.97", "ResMLP-5": "0.98"}


@dataclass(frozen=True)
class _Function:
    products: dict[tuple[int, ...], float]

    @classmethod
    def random(cls, seed: int, *, weighted: bool) -> "_Function":
        """Distinct products of 1 to 4 variables, with weights of 1 or of ±0.5 to ±2."""
        rng, products = np.random.default_rng(seed), dict[tuple[int, ...], float]()
        while len(products) < _PRODUCTS:
            members = np.sort(rng.choice(len(_NAMES), rng.integers(1, 5), replace=False))
            weight = rng.choice([-1, 1]) * rng.uniform(0.5, 2)
            products[tuple(members.tolist())] = float(weight) if weighted else 1.0
        return cls(products)

    def __call__(self, X: NDArray[Any]) -> NDArray[Any]:
        parts = [w * X[:, list(members)].prod(axis=1) for members, w in self.products.items()]
        return np.asarray(np.sum(parts, axis=0, dtype=np.float64))

    def concepts(self, x: NDArray[Any]) -> set[tuple[str, ...]]:
        active = [members for members in self.products if x[list(members)].all()]
        return {tuple(_NAMES[i] for i in members) for members in active}


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs of each function", (50, 20, 10, 2))
    parts = []
    for seed in range(lab.setting("functions", (10, 10, 4, 1))):
        plain, weighted = (_Function.random(seed, weighted=w) for w in (False, True))
        for name, function in (("sum", plain), ("weighted sum", weighted)):
            rows = _dataset(function, seed).test
            parts.append(_overlaps(function, function, rows, inputs).assign(model=name, seed=seed))
        for model in ("MLP-5", "ResMLP-5"):
            trained = lab.train(_dataset(plain, seed), model, "planted", seed)
            parts.append(lab.cached(_network_overlaps, trained, plain, inputs).drop(columns="data"))
    overlaps = stack(parts)
    figure, grid = _pictures.panels(1, 1, width=7, height=2.8)
    _pictures.bars(grid[0, 0], overlaps, "model", "overlap", "method")
    return Outcome({"overlaps": overlaps}, {"": _pictures.legend(figure)})


def _dataset(function: _Function, seed: int) -> Dataset:
    """All binary inputs, with a fifth held out."""
    X = all_masks(len(_NAMES)).astype(np.float32)
    rows, cut = Split(X, function(X).astype(np.float32)).sample(None, seed), len(X) * 4 // 5
    return Dataset(rows[:cut], rows[cut:], _NAMES, "planted")


def _network_overlaps(trained: Trained, function: _Function, inputs: int) -> pd.DataFrame:
    return _overlaps(trained.model, function, trained.data.test, inputs)


def _overlaps(model: Any, function: _Function, rows: Split, inputs: int) -> pd.DataFrame:
    """Intersection over union of the m planted concepts and the m strongest terms."""
    found = []
    for x in [x for x in rows.X if function.concepts(x)][:inputs]:
        truth = function.concepts(x)
        concepts = hs.explain(hs.tabular(model, x, baseline=0.0, names=_NAMES))
        methods: dict[str, Any] = {"dividends": concepts}
        for name, (index, order) in _INDICES.items():
            methods[name] = hs.interaction_index(concepts, index, order=order).items()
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
