"""The loss of scores against labels, under each link."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, xlogy

from harsanyi._core.lattice import Array, Floats

LOSS_NAMES = {
    "identity": "squared error",
    "probability": "Brier score",
    "log": "Poisson deviance",
    "logit": "log-loss",
    "softmax": "log-loss",
}


@dataclass(frozen=True, eq=False)
class Labels:
    """What each row's outcome was, and how a score predicts it.

    Under "logit" and "probability" the values are 0 or 1. Under "softmax" they are rows of such
    values, one a class, as the scores are.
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
        else:
            loss = (y - scores) ** 2
        return np.asarray(loss.reshape(len(loss), -1).sum(axis=1))
