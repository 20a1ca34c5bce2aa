"""Bayesian networks: train them, explain them with error bars, compare them with ordinary ones."""

from ._evaluate import accuracy
from ._fit import CollapseWarning, fit
from ._mean_field import MeanField, Prediction
from ._pgd import Attack, pgd

__all__ = ["Attack", "CollapseWarning", "MeanField", "Prediction", "accuracy", "fit", "pgd"]
