"""From a model's outputs to the one number that a game explains."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError, listing
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar, Subject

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
_AGREEMENT = 1e-4  # the relative gap that rounding may leave between two ways to one number


def logistic(logits: Array) -> Floats:
    """Compute 1 / (1 + exp(-logits)), without overflow."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


def softmax(logits: Array) -> Floats:
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _class_probabilities(logits: Floats) -> Floats:
    return softmax(logits) if logits.shape[-1] > 1 else logistic(logits)


# For each link, the function from a model's raw scores to its predictions.
INVERSE_LINKS: dict[str, Callable[[Floats], Array]] = {
    "identity": np.asarray,
    "log": np.exp,
    "logit": _class_probabilities,
    "separate logits": logistic,
}


@dataclass(frozen=True)
class Score:
    """Reads outputs of shape (..., m, k). A lone logit, margin or probability is class 1's."""

    output: str
    index: int
    floor: float  # the least probability that can be told from 0
    unit: str
    label: Scalar = None  # of the target, unless the model has one quantity only
    model_link: str | None = None  # a key of `INVERSE_LINKS`

    def __call__(self, outputs: Array) -> Floats:
        if not self.output.endswith("probabilities"):
            number = self._from_raw(outputs)
            return logistic(number) if self.unit == "probability" else number
        own, rest = self._shares(outputs)
        if self.unit == "probability":
            return own
        return np.asarray(np.log(own.clip(self.floor)) - np.log(rest.clip(self.floor)))

    @property
    def link(self) -> str | None:
        """What this number is of the prediction: its "log", its "logit", or its "identity"."""
        if self.unit in ("value", "probability"):
            return "identity"
        if self.unit == "log-odds":
            return "logit"
        return self.model_link if self.output == "linear predictor" else None

    def to_prediction(self, values: Floats) -> Floats | None:
        """Turn scores into predictions or probabilities, or give None if no link is known."""
        inverse = logistic if self.link == "logit" else INVERSE_LINKS.get(self.link or "")
        return None if inverse is None else np.asarray(inverse(np.asarray(values, np.float64)))

    def describe(self, subject: Subject) -> Subject:
        """Write the target, the unit and the link into `subject`."""
        noun = "output" if self.output == "linear predictor" else subject.noun
        link = "log" if self.link == "log" else "logit" if self.unit == "log-odds" else ""
        return replace(subject, target=self.label, unit=self.unit, noun=noun, link=link)

    def magnitude(self, outputs: Array) -> float:
        """Find the size at which this score is rounded. Logits are, however near each other."""
        if self.output == "logits" and self.unit != "probability":
            return float(np.sqrt(np.mean(np.square(outputs.max(axis=-1), dtype=np.float64))))
        return float(self._takes_logarithms)

    def rounding(self, outputs: Array, precision: float, magnitude: float) -> Floats:
        """Bound, for each input, what rounding can make of the gap between two ways to its score.

        `magnitude` is the size of the model's outputs on other inputs.
        """
        values, least = self(outputs), float(self.output not in QUANTITIES)
        size = np.maximum(np.abs(outputs).max(axis=-1), max(magnitude, least))
        gap = relative_rounding(precision) * np.maximum(size, np.abs(values))
        if self._takes_logarithms:  # of a probability, whose rounding grows towards 0 and 1
            gap = gap + 16 * precision * np.exp(np.minimum(np.abs(values), 700))
        return np.asarray(gap)

    def clips(self, outputs: Array) -> bool:
        """Tell whether some probability is too near 0 or 1 for its log-odds to be known."""
        shares = self._shares(outputs) if self._takes_logarithms else ()
        return any((share < self.floor).any() for share in shares)

    def differentiable(self, outputs: Any) -> Any:
        """Compute the same number from a torch tensor, with its gradient."""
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
        """Find the w and c, if any, for which this score is w @ (a forest's outputs) + c."""
        if forest_output == "probabilities":
            reads_the_sum = self.output.endswith("probabilities")
        else:
            reads_the_sum = forest_output == "value" or self.output in _RAW_SCORES
        return self.linear(width) if reads_the_sum else None

    def exact_unit(self, forest_output: str) -> str:
        """Name the `unit` in which the model of such a forest is a sum over its leaves."""
        sums_shares = forest_output == "value" and self.output.endswith("probabilities")
        return "probability" if sums_shares or forest_output == "probabilities" else "margin"

    def linear(self, width: int) -> tuple[Floats, float] | None:
        """Find the w and c, if any, for which this score is w @ outputs + c."""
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
    def _takes_logarithms(self) -> bool:
        return self.unit == "log-odds" and self.output.endswith("probabilities")

    @property
    def _sign(self) -> int:
        """Of a lone output, which counts against class 0."""
        return 1 if self.index or self.output in QUANTITIES else -1

    def _pools(self, width: int) -> bool:
        """Tell whether the score sets the target's output against those of the other classes."""
        return width > 1 and self.output in ("logits", "probabilities") and self.unit != "margin"

    def _from_raw(self, outputs: Array) -> Floats:
        if outputs.shape[-1] == 1:
            return outputs[..., 0].astype(np.float64) * self._sign
        own = outputs[..., self.index].astype(np.float64)
        return own - self._log_rest(outputs) if self._pools(outputs.shape[-1]) else own

    def _log_rest(self, logits: Array) -> Floats:
        """Compute logsumexp of the other logits. Going through probabilities would saturate."""
        if logits.shape[-1] == 2:
            return logits[..., 1 - self.index].astype(np.float64)
        # NumPy is slow to reduce a short last axis, so a few classes go first in memory.
        rest = np.moveaxis(logits, -1, 0).astype(np.float64, "C" if logits.shape[-1] < 64 else "K")
        rest[self.index] = -np.inf
        top = rest.max(axis=0)
        rest -= top
        return np.asarray(top + np.log(np.exp(rest, out=rest).sum(axis=0)))

    def _shares(self, outputs: Array) -> tuple[Floats, Floats]:
        """Read the probability of the target, and that of all other classes."""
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


@dataclass(frozen=True)
class Contrast(Score):
    """The target against one rival: log(p / p_rival), or else the difference of their numbers."""

    rival: int = field(kw_only=True)

    def __call__(self, outputs: Array) -> Floats:
        if self._is_plain(outputs.shape[-1]):
            return super().__call__(outputs)
        own, other = (side(outputs) for side in self._sides)
        if self._is_ratio:
            own, other = np.log(own.clip(self._least)), np.log(other.clip(self._least))
        return own - other

    @property
    def link(self) -> str | None:
        return None

    def describe(self, subject: Subject) -> Subject:
        """Give the contrast a name of its own, so that no view pools it with one of its classes."""
        unit = "probability difference" if self.unit == "probability" else self.unit
        return replace(super().describe(replace(subject, noun="the contrast")), unit=unit)

    def rounding(self, outputs: Array, precision: float, magnitude: float) -> Floats:
        if self._is_plain(outputs.shape[-1]):
            return super().rounding(outputs, precision, magnitude)
        own, other = (replace(side, unit=self.unit) for side in self._sides)
        return np.add(*(side.rounding(outputs, precision, magnitude) for side in (own, other)))

    def clips(self, outputs: Array) -> bool:
        if self._is_plain(outputs.shape[-1]):
            return super().clips(outputs)
        return self._is_ratio and any((side(outputs) < self._least).any() for side in self._sides)

    def differentiable(self, outputs: Any) -> Any:
        if self._is_plain(outputs.shape[-1]):
            return super().differentiable(outputs)
        own, other = (side.differentiable(outputs) for side in self._sides)
        if self._is_ratio:
            own, other = own.clamp_min(self._least).log(), other.clamp_min(self._least).log()
        return own - other

    def linear(self, width: int) -> tuple[Floats, float] | None:
        if self._is_plain(width):
            return super().linear(width)
        own, other = (side.linear(width) for side in self._sides)
        if self._is_ratio or own is None or other is None:
            return None
        return own[0] - other[0], own[1] - other[1]

    def _is_plain(self, width: int) -> bool:
        """Tell whether there is a lone output, which sets one class against the other already."""
        return width == 1 and self.unit != "probability"

    @property
    def _is_ratio(self) -> bool:
        """Whether it takes the logs of probabilities. A softmax's logits give that directly."""
        return self.unit == "log-odds" and self.output != "logits"

    @property
    def _least(self) -> float:
        return self.floor if self.output.endswith("probabilities") else sys.float_info.min

    @property
    def _sides(self) -> list[Score]:
        of_shares = self._is_ratio or self.unit == "probability"
        unit = "probability" if of_shares else "margin"
        return [Score(self.output, index, self.floor, unit) for index in (self.index, self.rival)]


def relative_rounding(precision: float) -> float:
    """Bound the relative gap between two ways to one number, in floats of this precision."""
    return max(_AGREEMENT, 16 * precision)


def unit_of(output: str, wanted: str | None, name: str) -> str:
    """Choose the unit in which outputs are explained, or refuse one that they cannot give."""
    units = UNITS[output]
    if wanted is None or (output, wanted) == ("value", "prediction"):
        return units[0]
    if wanted in units:
        return wanted
    asked = (Option("unit", wanted), f" does not apply: {name} ")
    others = [piece for unit in units for piece in (" or ", Option("unit", unit))][1:]
    if wanted == "prediction" and output != "margins":
        raise OptionError(*asked, "scores classes, and predicts no amount. Pass ", *others, ".")
    if output.endswith("probabilities"):
        raise OptionError(
            *asked, "gives probabilities, and no raw score before a link. Pass ", *others, "."
        )
    if wanted == "margin":
        raise OptionError(
            *asked,
            "has no known link, so there is no score before one. Leave ",
            Option("unit"),
            " out, or pass a function that returns that score, such as the prediction's logarithm.",
        )
    raise OptionError(
        *asked,
        f"gives a {'decision function' if output == 'margins' else 'value'}, and no "
        f"{'amount' if wanted == 'prediction' else 'probability'}. If that is a logit or a "
        "probability, say so with ",
        *(Option("output", "logits"), " or ", Option("output", "probabilities"), "."),
    )


def adds_to_one(outputs: Array, tolerance: float) -> bool:
    """Tell whether outputs could be the probabilities of classes that exclude each other."""
    gaps = np.abs(outputs.sum(axis=-1, dtype=np.float64) - 1)
    return bool((outputs >= 0).all() and (gaps <= tolerance).all())


def class_count(output: str, width: int) -> int:
    """Count the classes or quantities that `width` outputs stand for."""
    return 2 if width == 1 and output not in QUANTITIES else width


def likeliest(output: str, outputs: Array) -> Array:
    """Find each input's class from shape (m, k) or (draws, m, k). Of quantities, it is 0."""
    draws = outputs.reshape(-1, *outputs.shape[-2:]).astype(np.float64)
    if output in QUANTITIES:
        return np.zeros(draws.shape[1], np.intp)
    if draws.shape[-1] == 1:
        boundary = 0.5 if output.endswith("probabilities") else 0.0
        return np.asarray(draws.mean(axis=0)[:, 0] > boundary, np.intp)
    shares = softmax(draws) if output == "logits" else draws
    return np.asarray(shares.mean(axis=0).argmax(axis=-1))


def classes_in(target: object) -> tuple[object, ...]:
    """List the classes that a target names: none, one, or a class and its rival."""
    if not isinstance(target, tuple):
        return () if target is None else (target,)
    if len(target) != 2 or any(part is None for part in target):
        raise OptionError(
            Option("target"), f" takes one class, or two for one against the other, not {target!r}."
        )
    return target


def target_index(target: object, labels: Sequence[Scalar] | None, count: int) -> int:
    """Find a target's output. It is a label where the model has labels, else an index."""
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
