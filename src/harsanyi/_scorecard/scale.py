"""What a scorecard's sum means: its link to predictions, its classes, and its points."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, softmax

from harsanyi._additive.losses import Labels
from harsanyi._core.checks import Option, OptionError, listing, positive_number
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar, Subject
from harsanyi._models.scores import target_index


@dataclass(frozen=True)
class Points:
    """Points are `offset` plus `factor` times the score."""

    offset: float
    factor: float


@dataclass(frozen=True, eq=False)
class Scale:
    """The outputs of a scorecard. Of two classes it scores one, and of more it scores each."""

    subject: Subject  # of the main output
    link: str  # a key of `losses.LOSS_NAMES`
    targets: tuple[Scalar, ...]  # one an output
    classes: tuple[Scalar, ...] = ()  # where they exclude each other
    points: Points | None = None

    @property
    def has_factors(self) -> bool:
        """Whether effects are logarithms of factors, on the prediction or on its odds."""
        return self.link in ("log", "logit", "softmax")

    def output(self, target: object = None) -> int:
        """Find the position of a class or output, by default the main one's."""
        if target is None:
            return self.targets.index(self.subject.target)
        if len(self.targets) == 1 and target != self.targets[0]:
            raise ValueError(
                f"target is {target!r}, but this scorecard has one score, {self.subject.output}. "
                "Pass target= to distill to score another."
            )
        return target_index(target, self.targets, len(self.targets))

    def subject_of(self, output: int) -> Subject:
        return replace(self.subject, target=self.targets[output])

    def as_softmax(self) -> "Scale":
        """Give three or more classes the margins of one softmax, in place of their own log-odds."""
        if self.link != "logit" or len(self.classes) < 3:
            return self
        return replace(self, link="softmax", subject=replace(self.subject, unit="margin", link=""))

    def inverse_link(self, scores: Floats) -> Floats:
        """Turn each output's scores into its amounts or probabilities."""
        if self.link == "softmax":
            return np.asarray(softmax(scores, axis=1))
        if self.link == "probability":
            return scores.clip(0, 1)
        return np.asarray({"log": np.exp, "logit": expit}.get(self.link, np.asarray)(scores))

    def probabilities(self, scores: Floats) -> Floats:
        """Return a column for each class. Those of classes that exclude each other add up to 1."""
        if self.link in ("identity", "log", "decision"):
            raise AttributeError(
                f"This scorecard gives {self.subject.output}, and no probabilities. Use predict "
                "or score_rows."
            )
        shares = self.inverse_link(scores)
        if len(self.targets) < len(self.classes):
            both = np.column_stack([1 - shares, shares])
            return both if self.targets[0] == self.classes[1] else both[:, ::-1]
        if not self.classes:
            return shares
        shares = np.maximum(shares, 1e-300)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def by_class(self, scores: Floats) -> Floats:
        """Turn a lone score of the first class into one of the second, as libraries expect."""
        if len(self.targets) > 1 or self.targets != self.classes[:1]:
            return scores
        return 1 - scores if self.link == "probability" else -scores

    def predictions(self, scores: Floats) -> Array:
        """Return each row's likeliest class, or else its amounts."""
        if not self.classes:
            return flat(self.inverse_link(scores))
        if len(self.targets) > 1:
            return np.asarray(np.array(self.classes)[scores.argmax(axis=1)])
        is_second = self.by_class(scores)[:, 0] > (0.5 if self.link == "probability" else 0)
        return np.asarray(np.array(self.classes)[is_second.astype(int)])

    def labels(self, y: Array) -> Labels:
        """Turn the user's outcomes into numbers that `for_loss` can be held against."""
        distinct = list(dict.fromkeys(y.tolist()))
        if self.classes:
            if unknown := [label for label in distinct if label not in self.classes]:
                classes = listing(self.classes)
                raise _unsuited(unknown, f"the model's classes are {classes}")
            flags = np.column_stack([y.astype(object) == target for target in self.targets])
            pooled = self.link == "logit" and len(self.targets) > 1
            return Labels(flags.astype(np.float64), "softmax" if pooled else self.link)
        low = -math.inf if self.link == "identity" else 0.0
        high = math.inf if self.link in ("identity", "log") else 1.0
        numbers = [x for x in distinct if isinstance(x, int | float) and math.isfinite(x)]
        if odd := set(distinct) - {x for x in numbers if low <= x <= high}:
            expected = f"{self.subject.output} needs finite numbers from {low:g} to {high:g}"
            raise _unsuited(sorted(odd, key=str), expected)
        return Labels(y.astype(np.float64)[:, None], self.link)

    def for_loss(self, scores: Floats) -> Floats:
        """Return the scores that `labels` are about: the main output's, or every class's."""
        scores = scores.clip(0, 1) if self.link == "probability" else scores
        if not self.classes:
            return scores[:, [self.output()]]
        return log_expit(scores) if self.link == "logit" and len(self.targets) > 1 else scores

    def with_points(self, points: float, at: Any, double: Any, per_unit: Any) -> "Scale":
        """Check the arguments of `Scorecard.with_points`, and add their scale."""
        name, step = ("double", double) if self.has_factors else ("per_unit", per_unit)
        if step is None or (double is not None and per_unit is not None):
            meaning = "double the odds or the prediction" if self.has_factors else "add 1 to it"
            raise ValueError(
                f"This scorecard gives {self.subject.output}, so pass {name}= alone: the points "
                f"that {meaning}."
            )
        factor = positive_number(name, step) / (math.log(2) if self.has_factors else 1)
        score = math.log(positive_number("at", at)) if self.has_factors else float(at)
        return replace(self, points=Points(float(points) - factor * score, factor))


def _unsuited(labels: list[Any], expected: str) -> OptionError:
    return OptionError(Option("y"), f" holds {listing(labels, 5)}, but {expected}.")


def flat(scores: Floats) -> Floats:
    """Drop the axis of outputs where there is one only."""
    return scores[:, 0] if scores.shape[1] == 1 else scores
