"""A null variable is in no concept, so methods work on the others and widen what they find."""

from dataclasses import dataclass, field, replace

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.concepts import Concepts, Measurements
from harsanyi._core.game import Evaluation, Game
from harsanyi._core.lattice import Floats, Masks, Positions
from harsanyi._core.terms import Sparse


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Narrowed(Game):
    """The game of some variables, with the others present."""

    game: Game
    kept: Positions
    sample_errors: list[float] = field(default_factory=list)  # one an evaluation

    def score(self, masks: Masks) -> Evaluation:
        return self.evaluate(masks)

    def evaluate(self, masks: Masks) -> Evaluation:
        found = self.game.evaluate(lattice.widened(masks, self.kept, len(self.game.names), True))
        self.sample_errors.append(found.sample_error)
        return found


def estimate_live(game: Game, budget: int, seed: int, resume: Concepts | None) -> Concepts:
    """An estimate that spends no call on null variables, and gives them no effect."""
    from harsanyi._solve.estimate import estimate

    earlier = None if resume is None else resume.measured
    kept, earlier = _narrowed(game, earlier)
    if len(kept) == len(game.names) and not (game.subject.rows or game.subject.null):
        return estimate(game, budget, seed, earlier)
    narrow = _Narrowed(
        names=tuple(game.names[j] for j in kept),
        subject=game.subject,
        costly=game.costly,
        draws=game.draws,
        game=game.for_one_job(),
        kept=kept,
        sample_errors=[0.0 if resume is None else resume.fidelity.sample_error],
    )
    result = estimate(narrow, budget, seed, earlier)
    measured, n = result.measured, len(game.names)
    assert measured is not None
    result = replace(
        result, measured=replace(measured, masks=_widened_masks(measured, kept, n, seed))
    )
    result = result.with_fidelity(sample_error=float(np.max(narrow.sample_errors)))
    return _widened(result, kept, game.names)


def _widened(result: Concepts, kept: Positions, names: tuple[str, ...]) -> Concepts:
    """A result about some of the variables, as one about all."""
    terms, origin, n = result.terms, result.origin, len(names)
    assert isinstance(terms, Sparse)
    sets = cubes.pack(lattice.widened(cubes.unpack(terms.sets, len(kept)), kept, n, False))

    def among(values: Floats | None, others: float) -> Floats | None:
        if values is None:
            return None
        wide = np.full(n, others)
        wide[list(kept)] = values
        return wide

    return replace(
        result,
        names=names,
        terms=replace(terms, n=n, sets=sets),
        subject=replace(result.subject, null=tuple(j for j in range(n) if j not in kept)),
    ).with_origin(
        shapley=among(origin.shapley, 0.0),
        without_each=among(origin.without_each, result.prediction),
    )


def _narrowed(game: Game, earlier: Measurements | None) -> tuple[Positions, Measurements | None]:
    """The variables to work on. Masks that differ only in null variables need them all."""
    if earlier is None or earlier.masks is None:
        return game.live, earlier
    masks = np.ascontiguousarray(earlier.masks[:, game.live])
    if len(cubes.distinct(cubes.pack(masks))[0]) < len(masks):
        return tuple(range(len(game.names))), earlier
    return game.live, replace(earlier, masks=masks)


def _widened_masks(measured: Measurements, kept: Positions, n: int, seed: int) -> Masks:
    """Uniform masks stay uniform, and the empty one stays empty."""
    assert measured.masks is not None and measured.uniform is not None
    coins = np.random.default_rng([seed, n]).random((len(measured.masks), n)) < 0.5
    masks = np.where(measured.uniform[:, None], coins, measured.masks.any(axis=1, keepdims=True))
    masks[:, kept] = measured.masks
    return masks
