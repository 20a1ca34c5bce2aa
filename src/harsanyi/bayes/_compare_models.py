"""`compare_models`: measure trained models by order, and judge each pair."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from harsanyi._core import feedback
from harsanyi._core.checks import listing, whole_number
from harsanyi._models.ensembles import Members
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi.bayes._comparison import Comparison, Pair, ratio_text, score_heading
from harsanyi.bayes._evaluate import Performance
from harsanyi.bayes._examples import Examples, Setting, check_weights, examples_of
from harsanyi.bayes._mean_field import MeanField
from harsanyi.bayes._ratios import Interval, Profiles, Ratio
from harsanyi.bayes._sources import without_averaging

_FIRST_DRAWS = 32
_CLOSE_MATCH = 0.02
_MOSTLY_SIGNAL = math.sqrt(0.75)  # where the noise is half of the strength


def compare_models(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    test: tuple[Any, Any] | None = None,
    pairs: Iterable[tuple[str, str]] | None = None,
    inputs: int = 20,
    further: int = 0,
    draws: int | None = None,
    max_draws: int = 400,
    progress: bool = True,
    seed: int = 0,
    **options: Any,
) -> Comparison:
    """Compare how strong trained models' high orders are, relative to their own order 1.

    A model with draws predicts by their mean. Each input is explained for its true class. Past 12
    variables, 12 are sampled for each input and the rest stay masked.

    Args:
        models: Two names, each with a model, or a list of trainings of one recipe with different
            seeds. A model is an `ensemble`, a `MeanField`, the result of `dropout` or
            `from_samples`, or any ordinary model. The verdict is about the first.
        X: The inputs to explain: a table, a list of texts, or images. With `test`, they are taken
            for the training inputs.
        y: Their labels.
        test: Held-out (X, y).
        pairs: The pairs of names to compare, if there are more than two models.
        inputs: How many of X to explain.
        further: On how many more to explain the models without draws, to narrow the intervals.
        draws: How many draws a `MeanField` gets; the paper has 10. By default their Monte Carlo
            noise is estimated and taken out, and draws are added while it leaves a verdict open.
            Other models use all of their own.
        max_draws: The most draws that the default may choose. A model's trainings share them.
        progress: Show bars on standard error for the steps that look long.
        seed: Chooses the inputs, the variables and a `MeanField`'s draws.
        **options: Passed to `tabular`, `text` or `image`, such as `tokenizer=` or `baseline=`. By
            default a table's masked value moves half a standard deviation towards its mean.
            `masking="segments"` masks arrays for torch networks as `compare` does, and takes its
            `grid`, `segments`, `baseline` and `tau`, and `fit`'s `task`.
    """
    recipes, pairs = _recipes(models, pairs)
    check_effort(inputs, draws, max_draws)
    further = whole_number("further", further, 0)
    first = next(iter(recipes.values()))[0]
    with feedback.quiet(unless=progress):
        examples = examples_of(first, X, y, test, options, seed)
        setting = _common_setting(recipes, examples)
        effort = _Effort(examples.rows(inputs + further), inputs, draws, max_draws)
        sides = {label: _Side(label, each, examples, effort) for label, each in recipes.items()}
        matched = [(sides[one], sides[other]) for one, other in pairs]
        while wanting := [side for pair in matched for side in _wanting_draws(*pair)]:
            for side in dict.fromkeys(wanting):
                side.add_draws()
        heading = score_heading(setting.measure, examples.has_test)
        notes = [
            *examples.notes(first, min(inputs, examples.count)),
            *_notes(sides.values(), inputs),
        ]
        return Comparison(
            profiles={label: side.profiles.to_frame(inputs) for label, side in sides.items()},
            scores=pd.DataFrame(
                [side.row() for side in sides.values()], pd.Index(list(sides), name="network")
            ),
            measure=setting.measure,
            pairs=tuple(_judge(*pair, heading, setting.objection) for pair in matched),
            notes=tuple(notes),
            networks=dict(zip(sides, models.values(), strict=True)),
        )


def check_effort(inputs: int, draws: int | None, max_draws: int) -> None:
    """Refuse numbers of inputs and draws with which no interval can be had."""
    whole_number("inputs", inputs, 2)
    whole_number("draws", 1 if draws is None else draws)
    whole_number("max_draws", max_draws, 4)


def _recipes(
    models: Mapping[str, Any], pairs: Iterable[tuple[str, str]] | None
) -> tuple[dict[str, list[Any]], list[tuple[str, str]]]:
    """Check the models, and list each one's trainings and the pairs to compare."""
    if not isinstance(models, Mapping) or len(models) < 2 or (len(models) > 2 and pairs is None):
        raise TypeError(
            'models must name two models, as in {"ensemble": first, "single": second}. For more, '
            "say which to compare with pairs=."
        )
    recipes = {
        str(label): list(given) if type(given) in (list, tuple) else [given]
        for label, given in models.items()
    }
    for label, trainings in recipes.items():
        if not trainings:
            raise ValueError(f"The list for {label!r} is empty; it needs at least one training.")
        if len({isinstance(model, MeanField | Ensemble | Members) for model in trainings}) > 1:
            raise TypeError(
                f"The list for {label!r} mixes models with and without draws. A list is several "
                "trainings of one recipe; to average different models, use harsanyi.ensemble."
            )
    listed = [tuple(recipes)] if pairs is None else [tuple(pair) for pair in pairs]
    if not listed or any(len(pair) != 2 or not set(pair) <= set(recipes) for pair in listed):
        raise ValueError(f"pairs must hold pairs of the names {listing(recipes)}, but is {listed}.")
    return recipes, [(one, other) for one, other in listed]


def _common_setting(recipes: Mapping[str, Sequence[Any]], examples: Examples) -> Setting:
    """Find the variables, unit and classes, and refuse any model that does not share them."""
    settings = {}
    for label, trainings in recipes.items():
        for number, model in enumerate(trainings, start=1):
            named = label if len(trainings) == 1 else f"training {number} of the {label}"
            check_weights(named, model)
            settings[named] = examples.setting(model)
    first_label, first = next(iter(settings.items()))
    for label, other in settings.items():
        first.check_alike(first_label, other, label)
    return first


@dataclass(frozen=True)
class _Effort:
    """On which rows, and with how many draws, models are explained."""

    rows: Sequence[int]  # for models without draws
    inputs: int  # the first so many, for all
    draws: int | None
    max_draws: int


class _Side:
    """The trainings of one recipe, with their scores and profiles."""

    profiles: Profiles

    def __init__(
        self, label: str, trainings: Sequence[Any], examples: Examples, effort: _Effort
    ) -> None:
        self.label, self.trainings, self._examples = label, trainings, examples
        self._rows, self._all_rows = effort.rows[: effort.inputs], effort.rows
        self._stages: deque[tuple[int, float]] = deque()
        self.scores = [examples.score(model) for model in trainings]
        self._plain = [without_averaging(model) for model in trainings]
        self.averages = self._plain[0][0] is not trainings[0]
        if not self.averages:
            self.profiles = self.unaveraged
        elif isinstance(trainings[0], MeanField) and effort.draws is None:
            self._stages.extend(_stages(effort.max_draws // len(trainings)))
            self.add_draws()
        else:
            self.profiles = self._with_fixed_draws(effort.draws or 0)

    def _with_fixed_draws(self, draws: int) -> Profiles:
        seed = self._examples.seed
        models = [
            model.predictive(draws, seed + index) if isinstance(model, MeanField) else model
            for index, model in enumerate(self.trainings)
        ]
        found, first = self._examples.profiles(models, self._rows, self.label), models[0]
        if isinstance(first, Ensemble):
            return replace(found, kind="sample", draws=len(first.members))
        return replace(found, draws=len(first.models) if isinstance(first, Members) else 0)

    @cached_property
    def unaveraged(self) -> Profiles:
        """The profiles of each training's mean network, or the mean of those of its members."""
        label = f"{self.label} without averaging" if self.averages else self.label
        each = [self._examples.profiles(own, self._all_rows, label) for own in self._plain]
        return Profiles(np.array([found.strength.mean(0) for found in each]))

    @cached_property
    def needs_averaging(self) -> bool:
        """Whether some training is no better than a constant without it."""
        fallen = (all(self._examples.score(one).collapsed for one in own) for own in self._plain)
        return self.averages and any(fallen)

    @property
    def varies(self) -> bool:
        """Whether there are several trainings that differ, and so show the seed's effect."""
        return bool(len(self.trainings) > 1 and np.ptp(self.unaveraged.first, axis=0).any())

    @property
    def score(self) -> float:
        return float(np.mean([each.value for each in self.scores]))

    @property
    def collapsed(self) -> bool:
        return any(each.collapsed for each in self.scores)

    @property
    def can_add_draws(self) -> bool:
        return bool(self._stages)

    def add_draws(self) -> None:
        """Measure the profiles again, with the draws of the next stage."""
        draws, share = self._stages.popleft()
        found = self._examples.profiles(self.trainings, self._rows, self.label, draws)
        self.profiles = replace(found, kind="limit", draws=draws, error_share=share)

    def row(self) -> dict[str, Any]:
        """Make this recipe's row of `Comparison.scores`."""
        tested: list[Performance] = []
        if self._examples.has_test:
            tested = [self._examples.score(model, held_out=True) for model in self.trainings]
        return {
            "train": self.score,
            "test": np.mean([each.value for each in tested] or math.nan),
            "test_se": np.mean([each.se for each in tested] or math.nan),
            "collapsed": self.collapsed,
            "trainings": len(self.trainings),
            "draws": self.profiles.draws,
        }


def _stages(limit: int) -> Iterator[tuple[int, float]]:
    """Plan the draws of each stage, and its share of the chance of a miss. The shares add to 1."""
    limit = max(limit - limit % 4, 4)  # draws come in four equal groups
    draws, left = _FIRST_DRAWS, 1.0
    while 2 * draws <= limit:
        left /= 2
        yield draws, left
        draws *= 4
    yield limit, left


def _wanting_draws(top: _Side, bottom: _Side) -> list[_Side]:
    """List the sides whose noise leaves a pair's verdict open, and that may have more draws."""
    if _collapse(top, bottom) or not Ratio(top.profiles, bottom.profiles).wants_draws:
        return []
    return [side for side in (top, bottom) if side.can_add_draws]


def _collapse(top: _Side, bottom: _Side) -> tuple[_Side, Performance] | None:
    """Find a training that has collapsed, if there is one.

    One that keeps under a tenth of the best one's gain over a constant counts too, even if its
    probabilities still hold a little signal.
    """
    trainings = [(side, score) for side in (top, bottom) for score in side.scores]
    best = max(score.value for _, score in trainings)
    for side, score in trainings:
        little = score.value < min(
            best - _CLOSE_MATCH, score.constant + (best - score.constant) / 10
        )
        if score.collapsed or little:
            return side, score
    return None


def _judge(top: _Side, bottom: _Side, heading: str, objection: str) -> Pair:
    """Give the verdict on one pair, and put it into words."""
    ratio, unaveraged = Ratio(top.profiles, bottom.profiles), math.nan
    verdict: str | None = ratio.direction
    if (fallen := _collapse(top, bottom)) is not None:
        side, score = fallen
        which = "the" if len(side.trainings) == 1 else "a training of the"
        verdict = None
        text = (
            f"No verdict: {which} {side.label} is hardly better than a constant, or worse "
            f"({heading} {score.value:.3f} against {score.constant:.3f}), so its concepts mean "
            "nothing."
        )
    elif objection or not ratio.is_defined:
        verdict, text = "unclear", f"Unclear: {objection or _why_undefined(top, bottom)}."
    else:
        control = Ratio(top.unaveraged, bottom.unaveraged)
        unaveraged = control.relative.value
        unconfirmed = control.direction != verdict or top.needs_averaging or bottom.needs_averaging
        verdict = "averaging" if verdict != "unclear" and unconfirmed else verdict
        text = " ".join(_finding(str(verdict), top, bottom, ratio, control, heading))
    return Pair(
        "models",
        f"The {top.label} against the {bottom.label}",
        top.label,
        bottom.label,
        *ratio.relative,
        absolute=ratio.absolute.value,
        unaveraged=unaveraged,
        verdict=verdict,
        covers_seed=verdict is not None and top.varies and bottom.varies,
        text=text,
    )


def _why_undefined(top: _Side, bottom: _Side) -> str:
    if top.profiles.strength.shape[-1] == 1:
        return "with one variable there are no high orders to compare"
    for side in (top, bottom):
        if side.profiles.lacks_first_order:
            return f"the {side.label} has no concepts of order 1 to set its high orders against"
    return f"neither model has concepts worth comparing at {_orders(top.profiles)}"


def _finding(
    verdict: str, top: _Side, bottom: _Side, ratio: Ratio, control: Ratio, heading: str
) -> Iterator[str]:
    """Yield the sentences of a finding."""
    yield (
        f"{verdict.capitalize()}: at {_orders(top.profiles)}, relative to order 1, the {top.label} "
        f"has {_with_interval(ratio.relative, f' the strength of the {bottom.label}')}."
    )
    yield (
        f"The absolute ratio is {ratio_text(ratio.absolute.value)} there, and "
        f"{ratio_text(ratio.first.value)} at order 1."
    )
    if top.averages or bottom.averages:
        yield _without_averaging(verdict, top, bottom, control)
    for side in (top, bottom):
        if side.profiles.kind == "sample" and side.profiles.noise is None:
            yield f"The {side.label} has too few draws for an estimate of Monte Carlo noise."
        elif side.profiles.kind == "sample" and side.profiles.signal_share().value < _MOSTLY_SIGNAL:
            yield f"The {side.label}'s high orders are largely Monte Carlo noise, and overstated."
    if ratio.wants_draws:
        yield "More draws may tell."
    yield _scope(top, bottom)
    if abs(top.score - bottom.score) > _CLOSE_MATCH:
        yield f"They are a poor match: {heading} {top.score:.3f} against {bottom.score:.3f}."


def _without_averaging(verdict: str, top: _Side, bottom: _Side, control: Ratio) -> str:
    for side in (top, bottom):
        if side.needs_averaging:
            return f"Without averaging, the {side.label} is no better than a constant."
    if math.isclose(control.relative.value, 1):
        return "Without averaging the two are the same, so this shows nothing about learning."
    said = f"Without averaging it has {_with_interval(control.relative)}"
    return said + (", so averaging alone may account for it." if verdict == "averaging" else ".")


def _scope(top: _Side, bottom: _Side) -> str:
    """Say whether the interval covers the seed."""
    single = [side for side in (top, bottom) if not side.varies]
    if not single:
        counts = " and ".join(dict.fromkeys(str(len(side.trainings)) for side in (top, bottom)))
        return f"With {counts} trainings a side, the interval covers the seed."
    if len(single) == 1:
        return (
            f"This is about this one {single[0].label} only, since no other seed was tried for it."
        )
    networks = all(isinstance(side.trainings[0], nn.Module) for side in single)
    return (
        f"This is about these two {'networks' if networks else 'models'} only: another seed may "
        "reverse it. A claim about a recipe needs several trainings a side."
    )


def _notes(sides: Iterable[_Side], inputs: int) -> Iterator[str]:
    listed = list(sides)
    if (further := max(side.profiles.strength.shape[1] for side in listed) - inputs) > 0:
        yield (
            f"Models without draws were explained on {further:,} more inputs, which count in the "
            "verdicts and are in no table or plot."
        )
    if any(side.profiles.kind == "limit" for side in listed):
        yield (
            "A mean over few draws adds noise, and so strength. Noise and strength add in squares; "
            "the corrected strength and the verdicts are without the noise."
        )


def _orders(profiles: Profiles) -> str:
    n = profiles.strength.shape[-1]
    if np.isnan(profiles.strength).any():
        return "the upper half of each input's orders"
    return f"order {n}" if n < 3 else f"orders {n // 2 + 1} to {n}"


def _with_interval(ratio: Interval, what: str = "") -> str:
    value, low, high = map(ratio_text, ratio)
    return f"{value} times{what} (95% interval {low} to {high})"
