"""From a model's outputs to the one number that a game explains."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from harsanyi._core.checks import listing
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar

# What outputs are, and the unit in which they are explained. Users name the first three.
UNITS = {
    "logits": "log-odds",
    "probabilities": "log-odds",
    "value": "value",
    "margins": "decision function",
    "probability": "probability",
    "separate probabilities": "log-odds",  # one a label, as in multi-label classification
}


@dataclass(frozen=True)
class Score:
    """Reads outputs of shape (..., m, k). A lone logit, margin or probability is class 1's."""

    output: str
    index: int
    floor: float  # the least probability that can be told from 0

    def __call__(self, outputs: Array) -> Floats:
        if self.output == "value":
            return outputs[..., self.index].astype(np.float64)
        if self.output.endswith("probabilities"):
            own, rest = (np.maximum(share, self.floor) for share in self._shares(outputs))
            return np.asarray(np.log(own) - np.log(rest))
        if self.output == "probability":
            return self._shares(outputs)[0]
        if outputs.shape[-1] == 1:
            return outputs[..., 0].astype(np.float64) * (1 if self.index else -1)
        own = outputs[..., self.index].astype(np.float64)
        return own if self.output == "margins" else own - self._log_rest(outputs)

    def clips(self, outputs: Array) -> bool:
        """Whether some probability is too near 0 or 1 for its log-odds to be known."""
        shares = self._shares(outputs) if self.output.endswith("probabilities") else ()
        return any((share < self.floor).any() for share in shares)

    def differentiable(self, outputs: Any) -> Any:
        """The same number from a torch tensor, with its gradient."""
        outputs, i = outputs.double(), self.index
        if self.output == "value":
            return outputs[..., i]
        if self.output == "separate probabilities":
            return outputs[..., i].logit(self.floor)
        if outputs.shape[-1] == 1:
            lone = outputs[..., 0]
            return (lone if self.output == "logits" else lone.logit(self.floor)) * (1 if i else -1)
        logits = outputs if self.output == "logits" else outputs.clamp_min(self.floor).log()
        others = [j for j in range(logits.shape[-1]) if j != i]
        return logits[..., i] - logits[..., others].logsumexp(-1)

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
            raise ValueError(
                f"Probabilities lie between 0 and 1, but the model returned {shares.min():.4g} to "
                f'{shares.max():.4g}. Pass output="logits" or output="value".'
            )
        if shares.shape[-1] == 1:
            shares = np.concatenate([1 - shares, shares], axis=-1)
        own = shares[..., self.index].copy()
        if self.output == "separate probabilities":
            return own, 1 - own
        shares[..., self.index] = 0
        return own, shares @ np.ones(shares.shape[-1])


def adds_to_one(outputs: Array, tolerance: float) -> bool:
    """Whether outputs could be the probabilities of classes that exclude each other."""
    gaps = np.abs(outputs.sum(axis=-1, dtype=np.float64) - 1)
    return bool((outputs >= 0).all() and (gaps <= tolerance).all())


def class_count(output: str, width: int) -> int:
    return 2 if width == 1 and output != "value" else width


def predicted_index(output: str, outputs: Array) -> int:
    """The class for one input, from outputs of shape (k,) or (draws, k)."""
    draws = np.atleast_2d(outputs).astype(np.float64)
    if draws.shape[1] == 1:
        boundary = 0.5 if output in ("probabilities", "probability") else 0.0
        return int(output != "value" and draws.mean() > boundary)
    if output == "logits":
        draws = np.exp(draws - draws.max(axis=1, keepdims=True))
        draws /= draws.sum(axis=1, keepdims=True)
    return int(draws.mean(axis=0).argmax())


def target_index(target: object, labels: Sequence[Scalar] | None, count: int) -> int:
    """`target` is a label where the model has labels, and otherwise an output index."""
    if hasattr(target, "item") and np.ndim(target) == 0:  # type: ignore[arg-type]
        target = target.item()
    if labels is not None:
        if np.ndim(target) or target not in labels:  # type: ignore[arg-type]
            raise ValueError(f"target is {target!r}, but the classes are {listing(labels)}.")
        return labels.index(target)
    if not isinstance(target, Integral) or not 0 <= int(target) < count:
        raise ValueError(
            f"target is {target!r}, but the model has no class labels, so it must be an output "
            f"index from 0 to {count - 1}."
            + ' If its one output is the logit of class 1, pass output="logits".'
            * (count == 1)
        )
    return int(target)
