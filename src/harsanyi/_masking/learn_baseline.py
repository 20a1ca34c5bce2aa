"""`learn_baseline`: the baseline, near a given one, under which a model's concepts are sparsest."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, lattice
from harsanyi._core.feedback import progress
from harsanyi._core.game import Game
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.maskers import ArrayMasker
from harsanyi._masking.model_game import ModelGame, is_network, movable
from harsanyi._solve.exact import affordable

_Trial = tuple[Floats, float]  # a place in the box, and the sum of |dividends| there


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearnedGame(ModelGame):
    """A game with a learned baseline, and the sum of |dividends| `before` and `after`."""

    before: float
    after: float
    source: ModelGame  # the same game, as one of the kind that was given

    @property
    def baseline(self) -> Any:
        return self.source.baseline

    @property
    def numbers(self) -> ArrayMasker | None:
        return self.source.numbers

    def moved(self, *, point: Array | None = None, baseline: Array | None = None) -> Any:
        return self.source.moved(point=point, baseline=baseline)


def learn_baseline(
    game: Game,
    *,
    radius: float = 0.1,
    seed: int = 0,
    steps: int = 50,
    scale: ArrayLike | None = None,
) -> LearnedGame:
    """Find the baseline within a box that minimises the sum of |dividends|, and return its game.

    Torch models use gradients, and other models a search that moves one variable at a time.
    Categorical columns stay as they are. The new game has `.baseline`, and the sum `.before` and
    `.after`, which is never larger.

    Args:
        game: from `tabular`, `image`, `array`, or `text` with a baseline embedding. Under marginal
            masking, the box lies around the background's typical row.
        radius: half the width of the box, in standard deviations. Without a box the baseline
            would slide onto the input, where every effect is zero.
        seed: of the search.
        steps: each costs one complete table, and for gradients a backward pass too.
        scale: the standard deviation of the input's numbers, in place of the background's.
    """
    given, masker = movable(game, "learn_baseline")
    source = given.moved(baseline=masker.baseline) if given.subject.rows else given
    steps = checks.whole_number("steps", steps)
    rng = np.random.default_rng(checks.whole_number("seed", seed, 0))
    if (n := len(game.names)) > affordable(source):
        raise ValueError(
            f"Every step needs all {1 << n:,} masks of {n} variables, and the limit for this "
            f"model is {affordable(source)} variables. Give it a game with fewer: use groups, "
            "spans or a coarser grid."
        )
    box = _Box(source, masker, checks.positive_number("radius", radius) * _scale(masker, scale))
    trials = _descend(box, steps, rng) if is_network(source.model) else _search(box, steps, rng)
    with progress(steps, "Learning the baseline", "steps") as advance:
        best, after = first = next(trials)
        for place, total in trials:
            best, after = (place, total) if total < after else (best, after)
            advance(1)
    text = (
        f"learned near {source.subject.baseline} (the sum of |dividends| went from "
        f"{first[1]:,.4g} to {after:,.4g})"
    )
    learned = box.game_at(best)
    subject = replace(learned.subject, baseline=text).noted(*box.notes)
    learned = learned.replace(subject=subject)
    parts: dict[str, Any] = {part.name: getattr(learned, part.name) for part in fields(ModelGame)}
    parts["read_dividends"] = lambda _: learned.dividends()
    return LearnedGame(**parts, before=first[1], after=after, source=learned)


@dataclass(frozen=True)
class _Box:
    """Baselines as places in [-1, 1], one number an element, with the start at 0."""

    game: ModelGame
    masker: ArrayMasker
    reach: Floats
    notes: dict[str, None] = field(default_factory=dict)  # that the trials have brought up

    def game_at(self, place: Floats) -> ModelGame:
        if not place.any():
            return self.game
        start = self.masker.moved().baseline
        moved = (start + place * self.reach).astype(start.dtype)
        outside = np.abs(moved.astype(np.float64) - start) > self.reach  # by rounding
        return self.game.moved(baseline=np.where(outside, np.nextafter(moved, start), moved))

    def values(self, place: Floats, masks: Masks | None = None) -> Floats:
        game = self.game_at(place)
        found = game.table() if masks is None else game.evaluate(masks)
        self.notes.update(dict.fromkeys(found.notes))
        return found.values if found.values.ndim == 1 else found.values.mean(axis=0)


def _scale(masker: ArrayMasker, scale: ArrayLike | None) -> Floats:
    """Find each element's standard deviation, or 0 where the baseline must stay."""
    if scale is None and masker.scale is None:
        raise ValueError(
            "The box is measured in standard deviations, and this game knows none. Make the "
            "game with background=, or pass scale= (1.0 for standardised inputs)."
        )
    spread = np.asarray(masker.scale if scale is None else scale, dtype=np.float64)
    shapes = zip(spread.shape[::-1], masker.point.shape[::-1], strict=False)
    if spread.ndim > masker.point.ndim or any(a not in (1, b) for a, b in shapes):
        raise ValueError(f"scale has shape {spread.shape}, but the input has {masker.point.shape}.")
    free = (masker.owner >= 0) & masker.movable & np.isfinite(masker.baseline) & (spread > 0)
    if not free.any():
        raise ValueError(
            "No number of the input has a positive scale, so the box is empty. Give the game a "
            "background whose rows differ, or pass scale=."
        )
    return np.where(free, spread, 0.0)


def _strength(dividends: Floats) -> float:
    return float(np.abs(dividends[1:]).sum())


def _descend(box: _Box, steps: int, rng: np.random.Generator) -> Iterator[_Trial]:
    """Take projected steps of a falling length, along a running mean of normalised gradients.

    The gradient of Σ|I(S)| is Σ_T c(T) ∇v(T), where c is the transposed transform of sign I.
    """
    from harsanyi._masking.networks import baseline_gradient

    place, direction = np.zeros(box.reach.shape), np.zeros(box.reach.shape)
    for step in range(steps + 1):
        dividends = lattice.moebius(box.values(place))
        yield place, _strength(dividends)
        if step == steps:
            return
        signs = np.sign(dividends)
        signs[0] = 0
        weights = lattice.moebius_transposed(signs)
        game: Any = box.game_at(place)
        gradient = baseline_gradient(
            game.model, game.scorer, game.numbers, weights, costly=game.costly
        )
        if gradient is None:  # the module cuts its gradient, as a rounding step would
            yield from _search(box, steps, rng)
            return
        gradient = np.nan_to_num(gradient) * box.reach
        direction = 0.7 * direction + 0.3 * gradient / (np.abs(gradient).max() or 1.0)
        place = (place - 0.5 * 0.1 ** (step / steps) * np.sign(direction)).clip(-1, 1)


def _search(box: _Box, steps: int, rng: np.random.Generator) -> Iterator[_Trial]:
    """Try moves of one variable, and keep those that help. Each changes half of the table."""
    n = len(box.game.names)
    place, masks = np.zeros(box.reach.shape), lattice.mask_range(0, 1 << n, n)
    values = box.values(place)
    total = _strength(lattice.moebius(values.copy()))
    yield place, total
    for variable, move in islice(_moves(box, rng), steps):
        changed = ~masks[:, variable]
        for trial in [(place + sign * move).clip(-1, 1) for sign in (1, -1)]:
            if (trial != place).any():
                table = values.copy()
                table[changed] = box.values(trial, masks[changed])
                if (strength := _strength(lattice.moebius(table.copy()))) < total:
                    place, values, total = trial, table, strength
        yield place, total


def _moves(box: _Box, rng: np.random.Generator) -> Iterator[tuple[int, Array]]:
    """Go round the variables: to the walls of the box twice, then by random shorter moves."""
    owner = np.where(box.reach > 0, box.masker.owner, -1)
    for lap in count():
        for variable in rng.permutation(np.unique(owner[owner >= 0])):
            move = (lap + 1.0) if lap < 2 else rng.uniform(-1, 1, owner.shape)
            yield int(variable), move * (owner == variable)
