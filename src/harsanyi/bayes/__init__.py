"""Bayesian networks: train them, explain them with error bars, compare them with ordinary ones."""

from harsanyi._core.checks import require

require("torch", "torch")
require("safetensors", "torch")

# ruff: noqa: E402
from ._compare import compare, compare_table
from ._compare_models import Comparison, Pair, compare_models
from ._evaluate import Attack, accuracy, pgd
from ._fit import CollapseWarning, fit
from ._mean_field import MeanField, Prediction
from ._measures import change_by_order, generalization, variance_curve
from ._sources import dropout, from_samples
from ._surrogate import Surrogate, fit_surrogate
from ._table_network import TableNetwork, load_network
from ._track import Track, track

__all__ = [
    "Attack",
    "CollapseWarning",
    "Comparison",
    "MeanField",
    "Pair",
    "Prediction",
    "Surrogate",
    "TableNetwork",
    "Track",
    "accuracy",
    "change_by_order",
    "compare",
    "compare_models",
    "compare_table",
    "dropout",
    "fit",
    "fit_surrogate",
    "from_samples",
    "generalization",
    "load_network",
    "pgd",
    "track",
    "variance_curve",
]
