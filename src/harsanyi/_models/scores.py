"""From a model's outputs to the one number that a game explains."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError, listing
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar

# What outputs are, and the units in which they can be explained, the default first. Users name the
# first three. "Separate" outputs are one a label, where labels do not exclude each other.
UNITS = {
    "logits": ("log-odds", "probability", "margin"),
    "probabilities": ("log-odds", "probability"),
    "value": ("value",),
    "separate logits": ("log-odds", "probability", "margin"),
    "separate probabilities": ("log-odds", "probability"),
    "margins": ("decision function", "margin"),
    "linear predictor": ("margin",),  # a regressor's scores before its link
}
QUANTITIES = ("value", "linear predictor")  # outputs that belong to no class
_RAW_SCORES = ("logits", "separate logits", "margins", "linear predictor")


@dataclass(frozen=True)
class Score:
    """Reads outputs of shape (..., m, k). A lone logit, margin or probability is class 1's."""

    output: str
    index: int
    floor: float  # the least probability that can be told from 0
    unit: str

    def __call__(self, outputs: Array) -> Floats:
        if not self.output.endswith("probabilities"):
            number = self._from_raw(outputs)
            return logistic(number) if self.unit == "probability" else number
        own, rest = self._shares(outputs)
        if self.unit == "probability":
            return own
        return np.asarray(np.log(own.clip(self.floor)) - np.log(rest.clip(self.floor)))

    def clips(self, outputs: Array) -> bool:
        """Whether some probability is too near 0 or 1 for its log-odds to be known."""
        if self.unit != "log-odds" or not self.output.endswith("probabilities"):
            return False
        return any((share < self.floor).any() for share in self._shares(outputs))

    def differentiable(self, outputs: Any) -> Any:
        """The same number from a torch tensor, with its gradient."""
        outputs, width = outputs.double(), outputs.shape[-1]
        if (linear := self.linear(width)) is not None:
            weights, constant = linear
            column = self.index if width > 1 else 0
            if np.count_nonzero(weights) == 1:  # other outputs may be infinite
                return outputs[..., column] * weights[column] + constant
        if self.output.endswith("probabilities"):
            pooled = self._pools(width)
            outputs = outputs.clamp_min(self.floor).log() if pooled else outputs.logit(self.floor)
        if width == 1:
            odds = outputs[..., 0] * self._sign
        elif self._pools(width):
            others = [j for j in range(width) if j != self.index]
            odds = outputs[..., self.index] - outputs[..., others].logsumexp(-1)
        else:
            odds = outputs[..., self.index]
        return odds.sigmoid() if self.unit == "probability" else odds

    def leaf_weights(self, forest_output: str, width: int) -> tuple[Floats, float] | None:
        """The w and c for which this score is w @ (a forest's outputs) + c, if there are any."""
        if forest_output == "probabilities":
            reads_the_sum = self.output.endswith("probabilities")
        else:
            reads_the_sum = forest_output == "value" or self.output in _RAW_SCORES
        return self.linear(width) if reads_the_sum else None

    def exact_unit(self, forest_output: str) -> str:
        """The `unit` in which the model of such a forest is a sum over its leaves."""
        sums_shares = forest_output == "value" and self.output.endswith("probabilities")
        return "probability" if sums_shares or forest_output == "probabilities" else "margin"

    def linear(self, width: int) -> tuple[Floats, float] | None:
        """The w and c for which this score is w @ outputs + c, if there are any."""
        of_shares = self.output.endswith("probabilities")
        if of_shares != (self.unit == "probability"):
            return None
        if width == 1:
            return np.array([self._sign], np.float64), float(of_shares and self._sign < 0)
        weights = np.zeros(width)
        weights[self.index] = 1
        if of_shares or not self._pools(width):
            return weights, 0.0
        return (2 * weights - 1, 0.0) if width == 2 else None

    @property
    def _sign(self) -> int:
        """Of a lone output, which counts against class 0."""
        return 1 if self.index or self.output in QUANTITIES else -1

    def _pools(self, width: int) -> bool:
        """Whether the score sets the target's output against those of the other classes."""
        return width > 1 and self.output in ("logits", "probabilities") and self.unit != "margin"

    def _from_raw(self, outputs: Array) -> Floats:
        if outputs.shape[-1] == 1:
            return outputs[..., 0].astype(np.float64) * self._sign
        own = outputs[..., self.index].astype(np.float64)
        return own - self._log_rest(outputs) if self._pools(outputs.shape[-1]) else own

    def _log_rest(self, logits: Array) -> Floats:
        """logsumexp of the other logits. Going through probabilities would saturate."""
        if logits.shape[-1] == 2:
            return logits[..., 1 - self.index].astype(np.float64)
        # NumPy is slow to reduce a short last axis, so a few classes go first in memory.
        rest = np.moveaxis(logits, -1, 0).astype(np.float64, "C" if logits.shape[-1] < 64 else "K")
        rest[self.index] = -np.inf
        top = rest.max(axis=0)
        rest -= top
        return np.asarray(top + np.log(np.exp(rest, out=rest).sum(axis=0)))

    def _shares(self, outputs: Array) -> tuple[Floats, Floats]:
        """The probability of the target, and that of all other classes."""
        shares = outputs.astype(np.float64)
        if shares.min() < -1e-6 or shares.max() > 1 + 1e-6:
            raise OptionError(
                f"Probabilities lie between 0 and 1, but the model returned {shares.min():.4g} to "
                f"{shares.max():.4g}. Pass ",
                *(Option("output", "logits"), " or ", Option("output", "value"), "."),
            )
        if shares.shape[-1] == 1:
            shares = np.concatenate([1 - shares, shares], axis=-1)
        own = shares[..., self.index].copy()
        if self.output == "separate probabilities":
            return own, 1 - own
        shares[..., self.index] = 0
        return own, shares @ np.ones(shares.shape[-1])


def logistic(logits: Array) -> Floats:
    """1 / (1 + exp(-logits)), without overflow."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def softmax(logits: Array) -> Floats:
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def unit_of(output: str, wanted: str | None, name: str) -> str:
    """The unit in which outputs are explained. A value has no link, so it is its own margin."""
    units = UNITS[output]
    if wanted is None or (output, wanted) == ("value", "margin"):
        return units[0]
    if wanted in units:
        return wanted
    asked = (Option("unit", wanted), " does not apply: ")
    if output.endswith("probabilities"):
        raise OptionError(
            *asked,
            f"{name} gives probabilities, and no raw score before a link. Pass ",
            *(Option("unit", "probability"), " or ", Option("unit", "log-odds"), "."),
        )
    raise OptionError(
        *asked,
        f"{name} gives a {'decision function' if output == 'margins' else 'value'}, and no "
        "probability. If that is a logit or a probability, say so with ",
        *(Option("output", "logits"), " or ", Option("output", "probabilities"), "."),
    )


def adds_to_one(outputs: Array, tolerance: float) -> bool:
    """Whether outputs could be the probabilities of classes that exclude each other."""
    gaps = np.abs(outputs.sum(axis=-1, dtype=np.float64) - 1)
    return bool((outputs >= 0).all() and (gaps <= tolerance).all())


def class_count(output: str, width: int) -> int:
    return 2 if width == 1 and output not in QUANTITIES else width


def predicted_index(output: str, outputs: Array) -> int:
    """The class for one input, from outputs of shape (k,) or (draws, k)."""
    draws = np.atleast_2d(outputs).astype(np.float64)
    if draws.shape[1] == 1:
        boundary = 0.5 if output.endswith("probabilities") else 0.0
        return int(output not in QUANTITIES and draws.mean() > boundary)
    if output == "logits":
        draws = softmax(draws)
    return int(draws.mean(axis=0).argmax())


def target_index(target: object, labels: Sequence[Scalar] | None, count: int) -> int:
    """`target` is a label where the model has labels, and otherwise an output index."""
    if hasattr(target, "item") and np.ndim(target) == 0:  # type: ignore[arg-type]
        target = target.item()
    if labels is not None:
        if np.ndim(target) or target not in labels:  # type: ignore[arg-type]
            raise ValueError(f"target is {target!r}, but the classes are {listing(labels)}.")
        return labels.index(target)
    if isinstance(target, Integral) and 0 <= int(target) < count:
        return int(target)
    message = (
        f"target is {target!r}, but the model has no class labels, so it must be an output "
        f"index from 0 to {count - 1}."
    )
    if count > 1:
        raise ValueError(message)
    raise OptionError(
        f"{message} If its one output is the logit of class 1, pass ",
        *(Option("output", "logits"), "."),
    )
