"""The loss of scores against labels, under each link."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, softmax, xlogy

from harsanyi._core.lattice import Array, Floats

LOSS_NAMES = {
    "identity": "squared error",
    "probability": "Brier score",
    "log": "Poisson deviance",
    "logit": "log-loss",
    "softmax": "log-loss",
    "decision": "hinge loss",
}


@dataclass(frozen=True, eq=False)
class Labels:
    """What each row's outcome was, and how a score predicts it.

    For a class the values are 0 or 1. Under "softmax" they are rows of such values, one a class, as
    the scores are.
    """

    values: Floats
    link: str  # a key of LOSS_NAMES
    offset: Floats | float = 0.0  # added to each row's score

    def take(self, rows: Array) -> "Labels":
        offset = self.offset[rows] if isinstance(self.offset, np.ndarray) else self.offset
        return Labels(self.values[rows], self.link, offset)

    def loss(self, scores: Floats) -> Floats:
        """Return each row's loss. Several outputs of a row are added up."""
        y, scores = self.values, scores + self.offset
        if self.link == "softmax":
            return np.asarray(logsumexp(scores, axis=1) - (y * scores).sum(axis=1))
        if self.link == "logit":
            loss = np.logaddexp(0, scores) - y * scores
        elif self.link == "log":
            loss = 2 * (xlogy(y, y) - y * scores - y + np.exp(scores))
        elif self.link == "decision":
            loss = np.maximum(1 - (2 * y - 1) * scores, 0)
        else:
            loss = (y - scores) ** 2
        return np.asarray(loss.reshape(len(loss), -1).sum(axis=1))

    def newton_step(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the change of scores (rows, outputs) that each row asks for, and its weight."""
        y, scores = self.values, scores + self.offset
        if self.link == "log":
            mean = curvature = np.exp(scores)
        elif self.link in ("logit", "softmax"):
            mean = expit(scores) if self.link == "logit" else softmax(scores, axis=1)
            curvature = mean * (1 - mean)
        else:
            mean = (scores.clip(-1, 1) + 1) / 2 if self.link == "decision" else scores
            curvature = np.ones_like(scores)
        weights = curvature.mean(axis=1)
        weights = np.maximum(weights, max(weights.max() / 100, 1e-12))  # of rows that seem certain
        return (y - mean) / weights[:, None], weights
