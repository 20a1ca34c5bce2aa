"""Bayesian networks: train them, explain them with error bars, compare them with ordinary ones."""

from harsanyi._core.checks import require

require("torch", "torch")
require("safetensors", "torch")

# ruff: noqa: E402
from ._compare import compare
from ._compare_models import compare_models
from ._compare_table import compare_table
from ._comparison import Comparison, Pair
from ._evaluate import accuracy
from ._fit import CollapseWarning, fit
from ._mean_field import MeanField, Prediction
from ._measures import change_by_order, generalization, variance_curve
from ._pgd import Attack, pgd
from ._sources import dropout, from_samples
from ._surrogate import Surrogate, fit_surrogate
from ._table_network import TableNetwork, load_network

__all__ = [
    "Attack",
    "CollapseWarning",
    "Comparison",
    "MeanField",
    "Pair",
    "Prediction",
    "Surrogate",
    "TableNetwork",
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
    "variance_curve",
]
