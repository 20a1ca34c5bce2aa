"""Settles what a model's outputs are, and checks every explained number against the model itself.

The check has two halves. Our reading of the model, on inputs as we prepare them, must give what
the user's untouched object gives on the untouched inputs. That reading's score is the model's
`OwnPrediction`, which a finished result must reach with every variable present.
"""

import copy
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks
from harsanyi._core.feedback import notify
from harsanyi._core.game import not_finite
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Scalar, Subject, scalar
from harsanyi._models import scores
from harsanyi._models.ensembles import Combination
from harsanyi._models.models import Model, batch_length, shaped
from harsanyi._models.scores import Score

BatchOf = Callable[[Array], Any]  # from the positions of some inputs to a fresh batch of them

_FLOAT32 = 2.0**-23  # a function may compute in float32 and return float64
_SMALL_LOGITS = 1e-4  # they keep the rounding of the large sums that they come from
_NOISE_SLACK = 1000  # times the noise, whose size is known from two inputs only


class MismatchError(ValueError):
    """The number that would be explained is not the model's own."""


@dataclass(frozen=True, eq=False)
class OwnPrediction:
    """The model's own score of some inputs, as a mean over any draws."""

    values: Floats
    tolerance: Floats  # what rounding can explain

    def misses(self, found: ArrayLike) -> Masks:
        """Tell for each input whether `found`, of shape (m,) or (draws, m), is another number."""
        return np.asarray(~(np.abs(self._mean(found) - self.values) <= self.tolerance))

    def require(self, found: ArrayLike, source: str = "the result") -> None:
        """Raise a `MismatchError` unless the finished result `found` the model's own scores."""
        if not (missed := self.misses(found)).any():
            return
        raise MismatchError(
            f"With every variable present, {source} gives {self._mean(found)[missed][0]:.6g}, but "
            f"the model itself gives {self.values[missed][0]:.6g}. If the model has changed since "
            "the game was made, make the game again. Otherwise its answer depends on the other "
            "inputs of a batch: pass a function that scores each input alone."
        )

    def _mean(self, found: ArrayLike) -> Floats:
        return np.asarray(np.reshape(found, (-1, len(self.values))).mean(axis=0))


@dataclass(frozen=True, eq=False)
class Settled:
    """What trying a model on one input has settled."""

    model: Model
    score: Score
    subject: Subject
    prediction: OwnPrediction


def probe(
    model: Model,
    masker: Callable[[Masks], Any],
    names: tuple[str, ...],
    subject: Subject,
    target: object,
    raw: Any = None,
) -> Settled:
    """Try a model on the full and the empty mask, to settle its score and its own prediction.

    `raw` is the input as the user gave it, as a batch of one. By default the target is the class
    that the model predicts. A model that is settled already is only checked against `raw`.
    """
    masks = np.array([[True] * len(names), [False] * len(names)])

    def batch_of(positions: Array) -> Any:
        return masker(masks[positions])

    is_new = model.count is None
    model, outputs = _settled(model, batch_of, len(masks), raw)
    own = outputs[..., :1, :]
    predicted = _predicted(model, model.decisions(masker(masks[:1].copy()), own))
    if is_new and model.decide and predicted is None and model.output == "probabilities":
        # It chose several labels, whose probabilities add up to 1 on these two inputs by chance.
        model = replace(model, output="separate probabilities")
    if target is None:
        target = model.likeliest(own)[0] if predicted is None else predicted
    score = model.score(target)
    with np.errstate(invalid="ignore"):
        values = score(outputs)
    if not np.isfinite(values).all():
        raise not_finite(names, values, masks)

    subject = replace(
        score.describe(subject),
        model=model.name,
        predicted=predicted,
        draws=model.drawn if model.draws else "",
        precision=model.precision or 0.0,
        magnitude=score.magnitude(outputs),
    )
    prediction = _prediction(model, score, own, float(np.abs(_finite(outputs)).max()))
    return Settled(model, score, subject.noted(*model.notes), prediction)


def settle(model: Model, batch_of: BatchOf, count: int, *, raw: Any = None) -> Model:
    """Try a model on `count` inputs, and return the reading of it that gives its own outputs.

    `raw` holds the first inputs, or all, as the user gave them. The readings are tried in turn: raw
    scores, the model's own method on inputs that we prepare, and that method on inputs as they are.

    Raises:
        MismatchError: if none agrees with the untouched model.
    """
    return _settled(model, batch_of, count, raw)[0]


def prediction_of(model: Model, score: Score, batch: Any, raw: Any = None) -> OwnPrediction:
    """Score a batch with a settled model, after checking it against the same inputs as `raw`."""
    count = batch_length(batch)
    if raw is None:
        return _prediction(model, score, model.outputs(batch), model.magnitude)
    outputs = model.outputs(copy.deepcopy(batch))
    if isinstance(model, Combination):
        for member in model.members.values():
            part, raw_part = (member.own_columns(copy.deepcopy(each)) for each in (batch, raw))
            prediction_of(member, member.score(), part, raw_part)
    elif mismatch := _mismatch(model, outputs, lambda _: copy.deepcopy(batch), raw, count):
        raise mismatch
    return _prediction(model, score, outputs, model.magnitude)


def default_unit(model: Model, batches: Iterable[Any]) -> str | None:
    """Choose the unit that suits averages over real rows, or None if the model's default does.

    That is the scale on which a model's trees add up. Otherwise it is the probability, where some
    of the real rows in `batches` have no log-odds.
    """
    score, forest = model.score(), model.forest and model.forest()
    if forest and score.leaf_weights(forest.output, len(forest.offset)) is None:
        unit = score.exact_unit(forest.output)
        notify(f"The trees of {model.name} add up on the {unit} scale, which is explained.")
        return unit
    has_shares = any(str(one.output).endswith("probabilities") for one in model.sides or [model])
    if not has_shares or not any(_is_certain_of_some(model, batch) for batch in batches):
        return None
    notify(
        f"{model.name} gives some rows a probability of 0 or 1, which has no log-odds. So the "
        "probability is explained."
    )
    return "probability"


def agree(ours: ArrayLike, theirs: ArrayLike, precision: float, magnitude: float = 1.0) -> bool:
    """Tell whether two ways to the same outputs differ by rounding only.

    `magnitude` is the least size of the numbers that they are computed from.
    """
    ours, theirs = (checks.as_array(each).astype(np.float64) for each in (ours, theirs))
    if ours.shape != theirs.shape:
        return False
    size = max(magnitude, np.abs(_finite(theirs)).max(initial=0.0))
    gap = scores.relative_rounding(precision) * size
    return np.allclose(ours, theirs, rtol=0, atol=gap, equal_nan=True)


def _settled(model: Model, batch_of: BatchOf, count: int, raw: Any) -> tuple[Model, Array]:
    """Settle a model, and return it with its outputs for the inputs."""
    if isinstance(model, Combination):
        return _settled_members(model, batch_of, count, raw)
    returned = model.run(batch_of(np.arange(count)))
    outputs = shaped(returned, count, model.draws).copy()
    is_new = model.count is None
    if is_new:
        precision = max(checks.precision_of(returned), model.precision or 0.0)
        model = replace(model, precision=precision, magnitude=float(np.abs(_finite(outputs)).max()))
    elif raw is None:
        return model, outputs
    mismatch = _mismatch(model, outputs, batch_of, raw, count)
    # A library's own model that has just repeated its answer needs no further test for noise.
    has_repeated = raw is not None and bool(model.link or model.forest)
    if mismatch or (is_new and not has_repeated):
        model = replace(model, noise=_noise(model, outputs, batch_of))
    if mismatch and model.noise:
        mismatch = _mismatch(model, outputs, batch_of, raw, count)
    if mismatch is None:
        return (_with_kind(model, outputs, batch_of) if is_new else model), outputs
    if model.fallback is None:
        raise mismatch
    if model.forest is not None:
        notify(f"{model.name} does not predict as its trees are read, so it is called.")
    plainer = replace(model.fallback, batch=model.batch, labels=model.labels)
    return _settled(plainer, batch_of, count, raw)


def _settled_members(
    model: Combination, batch_of: BatchOf, count: int, raw: Any
) -> tuple[Model, Array]:
    def alone(member: Model) -> tuple[Model, Array]:
        return _settled(member, lambda some: member.own_columns(batch_of(some)), count, raw)

    found = model.for_each(alone)
    model = model.joining({name: member for name, (member, _) in found.items()})
    return model, model.combined([outputs for _, outputs in found.values()])


def _noise(model: Model, outputs: Array, batch_of: BatchOf) -> float:
    """Measure how far two inputs' outputs move in another order and company, beyond rounding."""
    count = outputs.shape[-2]
    positions = np.array([count - 1, 0, 0])
    again = model.outputs(batch_of(positions))
    if again.shape[-1] != outputs.shape[-1]:
        raise ValueError(
            f"The model returned {outputs.shape[-1]} numbers for each of {count} inputs, but "
            f"{again.shape[-1]} for each of 3. It must return the same number for every input."
        )
    with np.errstate(invalid="ignore"):
        gaps = np.abs(outputs[..., positions[:2], :].astype(np.float64) - again[..., :2, :])
    gap = float(_finite(gaps).max())
    may_be_logits = model.output == "logits" or (model.output is None and outputs.shape[-1] > 1)
    least = _SMALL_LOGITS if may_be_logits else 1e-12
    rounding = 16 * max(model.precision or 0.0, _FLOAT32) * model.magnitude + least
    return gap if gap > rounding else 0.0


def _mismatch(
    model: Model, outputs: Array, batch_of: BatchOf, raw: Any, count: int
) -> MismatchError | None:
    """Compare a reading's outputs with the untouched model's, and describe any difference."""
    own = None if raw is None else _untouched_outputs(model, raw)
    if own is None and model.inverse_link and model.fallback:
        # Without inputs that the library takes as they are, the link alone can be checked.
        own = model.fallback.outputs(batch_of(np.arange(count)))
    if own is None:
        return None
    rows = own.shape[-2]
    if _gives(model, outputs[..., :rows, :], own):
        return None
    ours = model.outputs(batch_of(np.arange(rows)))  # a batch of the same shape rounds alike
    if _gives(model, ours, own):
        return None
    linked = ours if model.inverse_link is None else model.inverse_link(ours.astype(np.float64))
    return _mismatch_error(model.name, linked, own)


def _untouched_outputs(model: Model, raw: Any) -> Array | None:
    """Call the user's own object on a copy of `raw`. None if its library takes no such input."""
    try:
        raw = model.own_columns(copy.deepcopy(raw))
        dtypes = [str(dtype).lower() for dtype in getattr(raw, "dtypes", ())]
        if dtypes and not all(dtypes[j].startswith(("cat", "enum")) for j in model.category_dtype):
            return None  # a booster would take the values for codes
        count = batch_length(raw)
        with warnings.catch_warnings(action="ignore"):
            return shaped(model.run_untouched(raw), count, model.draws)
    except MemoryError:
        raise
    except Exception:  # each library has errors of its own
        return None


def _gives(model: Model, outputs: Array, own: Array) -> bool:
    """Tell whether a reading's outputs, through its inverse link, are the model's own."""
    precision = max(model.precision or 0.0, checks.precision_of(own))
    ours = outputs.astype(np.float64)
    if model.inverse_link is not None:
        with np.errstate(all="ignore"):
            ours = model.inverse_link(ours)
    slack = _NOISE_SLACK * model.noise
    if slack and ours.shape == own.shape and np.allclose(ours, own, 0, slack):
        return True
    kind = model.fallback.output if model.inverse_link and model.fallback else model.output
    if not str(kind).endswith("probabilities"):
        least = 0.0 if model.inverse_link else model.magnitude
        return agree(ours, own, precision, least)
    ours, own = _of_both_classes(ours), _of_both_classes(own)
    relative = scores.relative_rounding(precision)  # so that small probabilities count too
    return ours.shape == own.shape and np.allclose(ours, own, relative, 8 * precision, True)


def _of_both_classes(shares: Array) -> Array:
    return np.concatenate([1 - shares, shares], axis=-1) if shares.shape[-1] == 1 else shares


def _mismatch_error(name: str, ours: Array, own: Array) -> MismatchError:
    if ours.shape == own.shape:
        place = np.argmax(np.nan_to_num(np.abs(ours - own.astype(np.float64)), nan=np.inf))
        theirs, mine = f"{own.flat[place]:.6g}", f"{ours.flat[place]:.6g}"
    else:
        theirs, mine = f"outputs of shape {own.shape}", f"shape {ours.shape}"
    return MismatchError(
        f"{name} gives {theirs} for the input as you passed it, but {mine} for the same input as "
        "it is rebuilt for masking. So the model reads something that rebuilding loses, such as "
        "a dtype, an index or a further argument, or it depends on the other inputs of a batch. "
        "Pass a function that prepares each input as the model needs it, and then calls the model."
    )


def _with_kind(model: Model, outputs: Array, batch_of: BatchOf) -> Model:
    """Record what the outputs are: as declared or as they appear, unless the model shows more."""
    count, few = outputs.shape[-1], np.arange(outputs.shape[-2])[:2]  # a batch norm refuses one row
    output = model.output or model.apparent_output(outputs, lambda: batch_of(few))
    known = outputs[np.isfinite(outputs).all(axis=-1)]
    if count > 1 and output == "probabilities" and not scores.adds_to_one(known, 0.02):
        output = "separate probabilities"
    classes = scores.class_count(output, count)
    if model.labels is not None and len(model.labels) != classes:
        raise ValueError(
            f"There are {len(model.labels)} class labels, but the model scores {classes}. If it "
            "predicts several labels at once, pass a function that returns the score of one."
        )
    scores.unit_of(output, model.unit, model.name)
    floor = model.floor or (model.precision or 0.0) / 2
    return replace(model, output=output, count=count, floor=floor)


def _predicted(model: Model, decisions: Array | None) -> Scalar:
    if decisions is None:
        return None
    if (decided := scalar(decisions[:1].tolist()[0])) not in model.targets:
        raise ValueError(
            f"{model.name} predicts {decided!r}, which is none of the classes that it scores: "
            f"{checks.listing(model.targets)}. Pass a function that returns the scores to explain."
        )
    return model.targets[model.targets.index(decided)]


def _prediction(model: Model, score: Score, outputs: Array, magnitude: float) -> OwnPrediction:
    precision, count = max(model.precision or 0.0, _FLOAT32), outputs.shape[-2]
    with np.errstate(invalid="ignore"):
        values = score(outputs).reshape(-1, count).mean(axis=0)
        rounding = score.rounding(_finite(outputs), precision, max(magnitude, model.magnitude))
    tolerance = np.full(count, np.inf) if model.noise else rounding.reshape(-1, count).max(axis=0)
    return OwnPrediction(values, tolerance)


def _is_certain_of_some(model: Model, batch: Any) -> bool:
    """Tell whether the model gives an input of the batch a probability of exactly 0 or 1."""
    if model.sides is not None:
        parts = ((side, side.own_columns(copy.deepcopy(batch))) for side in model.sides)
        return any(_is_certain_of_some(side, part) for side, part in parts)
    if not str(model.output).endswith("probabilities"):
        return False
    try:
        outputs = model.outputs(batch)
    except Exception:  # a row that the model rejects is reported where it is used
        return False
    # Floats crowd around 0, so a class that rounds to 1 beside a tiny other keeps its log-odds.
    is_lone = outputs.shape[-1] == 1 or model.output == "separate probabilities"
    return bool((outputs <= 0).any() or (is_lone and (outputs >= 1).any()))


def _finite(numbers: Array) -> Floats:
    return np.where(np.isfinite(numbers), numbers, 0).astype(np.float64)
