"""Bayesian networks: train them, explain them with error bars, compare them with ordinary ones."""

from harsanyi._core.checks import require

require("torch", "torch")
require("safetensors", "torch")

# ruff: noqa: E402
from harsanyi.bayes._compare import compare, compare_table
from harsanyi.bayes._compare_models import compare_models
from harsanyi.bayes._comparison import Comparison, Pair
from harsanyi.bayes._evaluate import Attack, accuracy, pgd
from harsanyi.bayes._fit import CollapseWarning, fit
from harsanyi.bayes._mean_field import MeanField, Prediction
from harsanyi.bayes._measures import change_by_order, generalization, variance_curve
from harsanyi.bayes._sources import dropout, from_samples
from harsanyi.bayes._surrogate import Surrogate, fit_surrogate
from harsanyi.bayes._table_network import TableNetwork, load_network
from harsanyi.bayes._track import Track, track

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
