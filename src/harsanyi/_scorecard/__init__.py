"""Scorecards: a few concept tables that mimic a whole model, and are a model themselves."""

from harsanyi._scorecard.card import Scorecard
from harsanyi._scorecard.distill import distill

__all__ = ["Scorecard", "distill"]
