"""Choose a summary's concepts: by least squares with swaps, or by the CVPR paper's removal."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.feedback import progress
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.terms import Dense, Sparse
from harsanyi._solve.summary.candidates import Allowed, Candidates, burden, halves
from harsanyi._solve.summary.targets import SampledTarget, Target, narrowed

ROUNDING = 1e-13  # share of the target's energy below which an error counts as none
_SPANNED = 1e-10  # squared distance from the chosen concepts within which a candidate adds nothing
_MAX_SWAPS = 100
_LOOK_AT = (4, 10)  # sizes at which to seek new candidates; later, at each growth by half
_POLISHED = 50  # the size up to which every addition is followed by swaps
_DETOURS = (4, 8)
_PLAINER = 1.2  # the factor by which the error may grow for the sake of single variables
_WEAKEST = 20  # the concepts among which each removal chooses
_ONE_BY_ONE = 4096  # removals made singly; any weaker concepts go first, all at once
_BLOCK = 256  # concepts


@dataclass(frozen=True, eq=False)
class CandidatePool:
    """Candidates, with all that least squares needs to know of them and of the target."""

    concepts: Candidates
    scales: Floats  # give the indicators unit length
    cosines: Callable[[list[int]], Floats]  # of the candidates at some places, with all
    products: Floats  # of the target with each indicator, at unit length
    energy: float  # the target's squared length
    total: float | None  # the sum that the effects must have


class ForwardSelection:
    """A choice among a pool's candidates, which starts as those at the places `at`.

    It works on inner products alone, and visits no mask. A sum that the effects must have borders
    the Gram matrix with one more row and column.
    """

    def __init__(self, pool: CandidatePool, at: list[int]) -> None:
        self.pool, self.at = pool, at
        # Row 0 is the constraint; row i + 1 holds the cosines of chosen concept i.
        self._rows = np.vstack([pool.scales * (pool.total is not None), pool.cosines(at)])
        self.error = pool.energy
        if at:
            self._refit()

    def __len__(self) -> int:
        return len(self.at)

    @property
    def chosen(self) -> Candidates:
        return self.pool.concepts[self.at]

    @property
    def effects(self) -> Floats:
        return self._solution[1:] * self.pool.scales[self.at] if self.at else np.zeros(0)

    def copy(self) -> Self:
        return copy.deepcopy(self, {id(self.pool): self.pool})

    def add(self) -> bool:
        """Take the candidate that lowers the error most, if any does."""
        pool = self.pool
        if self.at:
            gains = self._correlations**2 / self._lengths
            gains[self._lengths <= _SPANNED] = gains[self.at] = -np.inf
            if gains.max() <= 1e-3 * ROUNDING * pool.energy:
                return False
        else:
            lone = pool.products if pool.total is None else pool.total / pool.scales
            gains = lone * (2 * pool.products - lone)
        self.at.append(int(gains.argmax()))
        self._rows = np.vstack([self._rows, pool.cosines(self.at[-1:])])
        self._refit()
        return True

    def drop(self) -> None:
        """Give up the concept that is missed least."""
        leaving = int(self.losses().argmin())
        del self.at[leaving]
        self._rows = np.delete(self._rows, leaving + 1, axis=0)
        self._refit()

    def drop_idle(self) -> None:
        """Give up the concepts that are not missed at all."""
        while len(self) > 1 and self.losses().min() <= 1e-3 * ROUNDING * self.pool.energy:
            self.drop()

    def exchanges(self) -> Floats:
        """Return (chosen, candidates): how far each exchange would lower the error."""
        # Dropping concept i gives back its share of every correlation and length.
        root = np.sqrt(np.abs(np.diag(self._inverse)[1:, None]))
        shares, lost = self._projections[1:] / root, self._solution[1:, None] / root
        gains = np.square(shares * lost + self._correlations)
        gains /= np.square(shares, out=shares) + self._lengths
        gains -= lost**2
        gains[:, self.at] = -np.inf
        return np.asarray(gains)

    def polish(self) -> None:
        """Make the best exchange of a chosen concept for a candidate, for as long as that helps."""
        for _ in range(_MAX_SWAPS if len(self) > 1 else 0):
            gains = self.exchanges()
            leaving, entering = divmod(int(gains.argmax()), gains.shape[1])
            if gains[leaving, entering] <= 1e-6 * abs(self.error) + ROUNDING * self.pool.energy:
                return
            self._exchange(leaving, entering)

    def detour(self, extra: int) -> Self:
        """Grow by `extra` and shrink back, which leaves optima that no single swap can leave."""
        if len(self) + extra > len(self.pool.concepts):
            return self
        other = self.copy()
        added = sum(other.add() for _ in range(extra))
        other.polish()
        for _ in range(added):
            other.drop()
        other.polish()
        return other if other.error < self.error else self

    def simplify(self) -> None:
        """Say the same with fewer and smaller concepts."""
        for _ in range(_MAX_SWAPS):
            self.drop_idle()
            if (exchange := self._simpler()) is None:
                return
            self._exchange(*exchange)

    def _simpler(self) -> tuple[int, int] | None:
        """Find the exchange that changes no output and leaves the least `burden`, if that falls.

        A candidate c = Σ a_j c_j can stand in for any c_i with a_i ≠ 0. It takes the effect
        e_i / a_i, and each other effect falls by a_j times that.
        """
        chosen, effects, pool = self.chosen, self.effects, self.pool
        least, best = burden(chosen.sizes, chosen.is_or, effects), None
        for entering in np.setdiff1d(np.flatnonzero(self._lengths <= _SPANNED), self.at):
            parts = self._projections[1:, entering] * pool.scales[self.at] / pool.scales[entering]
            sizes = np.append(chosen.sizes, pool.concepts.sizes[entering])
            is_or = np.append(chosen.is_or, pool.concepts.is_or[entering])
            for leaving in np.flatnonzero(np.abs(parts) > 1e-3):
                moved = effects[leaving] / parts[leaving]
                after = np.append(effects - moved * parts, moved)
                kept = np.abs(after) > 1e-9 * np.abs(effects).max()
                if (cost := burden(sizes[kept], is_or[kept], after[kept])) < least:
                    least, best = cost, (int(leaving), int(entering))
        return best

    def losses(self) -> Floats:
        """Return the error that dropping each chosen concept would add."""
        return np.asarray(self._solution[1:] ** 2 / np.abs(np.diag(self._inverse)[1:]))

    def _exchange(self, leaving: int, entering: int) -> None:
        self.at[leaving] = entering
        self._rows[leaving + 1] = self.pool.cosines([entering])
        self._refit()

    def _refit(self) -> None:
        pool, system = self.pool, np.empty((len(self._rows),) * 2)
        system[:, 1:] = self._rows[:, self.at]
        system[1:, 0], system[0, 0] = system[0, 1:], pool.total is None
        right = np.concatenate([[pool.total or 0.0], pool.products[self.at]])
        self._inverse = np.linalg.inv(system)
        self._solution = self._inverse @ right
        self._projections = self._inverse @ self._rows
        self._correlations = pool.products - self._solution @ self._rows
        spanned = np.einsum("ij,ij->j", self._rows, self._projections)
        self._lengths = np.maximum(1 - spanned, _SPANNED)
        self.error = float(pool.energy - self._solution @ right)


@dataclass(frozen=True)
class Choice:
    """A summary's terms among the target's variables, and how it was found."""

    terms: Sparse
    errors: list[float]  # mean squared, over uniform masks, with 1, 2, ... concepts
    selection: ForwardSelection | None = None  # unless the effects are the result's own

    @classmethod
    def of_rows(
        cls, target: Target, terms: Dense | Sparse, rows: Array, errors: list[float]
    ) -> Self:
        """Take some of a result's own concepts, with their effects."""
        concepts = _own(target, terms, rows)
        constant = np.zeros_like(terms.effects[..., :1])
        return cls(concepts.with_effects(target.n, constant, terms.effects[..., rows]), errors)


def _own(target: Target, terms: Dense | Sparse, rows: Array) -> Candidates:
    concepts = Candidates.of_rows(terms, rows)
    return replace(concepts, sets=narrowed(concepts.sets, terms.n, target.positions))


def fit(target: Target, allowed: Allowed, size: int, enough: float) -> Choice:
    """Choose the best `size` concepts, or fewer once the error is `enough`, and fit their mean."""
    search, enough = _ConceptSearch(target, allowed, size), max(enough, ROUNDING * target.energy)
    selection, errors = _both_gates(search, enough) if allowed.ors else search.best(enough)
    if isinstance(target, SampledTarget) and not allowed.ors:
        selection = search.look(selection)
        selection.drop_idle()
    selection = search.shortened(selection, enough)
    errors = [*errors[: len(selection) - 1], search.error(selection)]
    return Choice(target.fit(selection.chosen), errors, selection)


def _both_gates(search: "_ConceptSearch", enough: float) -> tuple[ForwardSelection, list[float]]:
    """Take the better of two starts. One is the best choice of ANDs, so that ORs never do harm."""
    mixed, errors = search.grow(enough)
    if search.allowed.only is not None:
        return mixed, errors
    only_ands = replace(search, allowed=replace(search.allowed, ors=False), size=len(mixed))
    ands, and_errors = only_ands.best(enough)
    other = search.look(ands)
    other.polish()

    def rank(selection: ForwardSelection) -> tuple[float, int, float]:
        """Prefer the shorter of choices that are good enough, and else the more faithful."""
        error = search.error(selection)
        return max(error, enough), len(selection), error

    best = search.look(min(other, mixed, key=rank))
    best.simplify()
    error = search.error(best)
    ceiling = min(_PLAINER * error, search.error(ands), enough if error <= enough else np.inf)
    errors[: len(and_errors)] = map(min, errors, and_errors)
    return search.without_twins(best, ceiling), errors


@dataclass(frozen=True)
class _ConceptSearch:
    target: Target
    allowed: Allowed
    size: int

    def best(self, enough: float) -> tuple[ForwardSelection, list[float]]:
        selection, errors = self.grow(enough)
        if len(selection) == self.size and errors[-1] > enough:
            for extra in _DETOURS:
                selection = selection.detour(extra)
        return selection, errors

    def grow(self, enough: float) -> tuple[ForwardSelection, list[float]]:
        """Add one concept at a time. Also return the error at each size."""
        selection, errors, looked = self.look(None), list[float](), 0
        with progress(self.size, "Fitting", "concepts") as advance:
            for count in range(1, self.size + 1):
                if not selection.add() and not (selection := self.look(selection)).add():
                    return selection, errors
                due = count in (*_LOOK_AT, self.size) or count >= max(1.5 * looked, _LOOK_AT[-1])
                if count <= _POLISHED and not due:
                    selection.polish()
                if due or (error := self._rough_error(selection)) <= enough:
                    selection, looked = self.look(selection), count
                    selection.polish()
                    error = self.error(selection)
                errors.append(error)
                advance(1)
                if error <= enough:
                    break
        return selection, errors

    def shortened(self, selection: ForwardSelection, enough: float) -> ForwardSelection:
        """Drop concepts for as long as the error stays `enough`, which later swaps may allow."""
        while len(selection) > 1 and enough > ROUNDING * self.target.energy:
            shorter = selection.copy()
            shorter.drop()
            shorter.polish()
            if self.error(shorter) > enough:
                break
            selection = shorter
        return selection

    def without_twins(self, selection: ForwardSelection, ceiling: float) -> ForwardSelection:
        """Put a and b for (a and b) and (a or b), wherever the error stays within `ceiling`.

        With equal effects the two pairs are the same game, and the twins look like an interaction.
        """
        chosen, n = selection.chosen, self.target.n
        for pair in chosen.sets[chosen.is_or & (chosen.sizes == 2)]:
            twins = (selection.chosen.sets == pair).all(axis=1)
            if twins.sum() < 2:
                continue
            singles = Candidates.of(cubes.singles(n)[cubes.unpack(pair[None], n)[0]])
            fitted = self.target.fit(selection.chosen)
            other = self._among(selection.chosen[~twins], singles, fitted)
            other.add()
            other.add()
            if self.error(other) <= ceiling:
                selection = self.look(other)
        return selection

    def look(self, selection: ForwardSelection | None) -> ForwardSelection:
        """Return the same choice, among the candidates that suit its residual."""
        target, found = self.target, self.allowed.only
        chosen = Candidates.none(target.n) if selection is None else selection.chosen
        fitted = target.fit(chosen)
        if found is None:
            found = target.candidates(fitted, self.allowed, self.size)
        return self._among(chosen, found[self.allowed.among(found)], fitted)

    def error(self, selection: ForwardSelection) -> float:
        """Return the mean squared error of the chosen concepts over uniform masks."""
        if isinstance(self.target, SampledTarget):
            return self.target.error(self.target.fit(selection.chosen))
        return selection.error

    def _rough_error(self, selection: ForwardSelection) -> float:
        if isinstance(self.target, SampledTarget):
            return self.target.rough_error(selection.chosen, selection.effects)
        return selection.error

    def _among(self, chosen: Candidates, others: Candidates, fitted: Sparse) -> ForwardSelection:
        target = self.target
        concepts, places = Candidates.joined([chosen, others]).distinct()
        scales, (products, energy) = target.scales(concepts), target.products(concepts, fitted)

        def cosines(rows: list[int]) -> Floats:
            return target.cosines(concepts[rows], concepts)

        pool = CandidatePool(concepts, scales, cosines, products * scales, energy, target.total)
        return ForwardSelection(pool, places[: len(chosen)].tolist())


def prune(
    target: Target, terms: Dense | Sparse, max_order: int, size: int, enough: float
) -> Choice:
    """Remove concepts until `size` are left, or the fewest that leave an error of `enough`."""
    strength = np.where(terms.orders[1:] <= max_order, np.abs(terms.mean[1:]), 0)
    rows = lattice.largest(strength, size + _ONE_BY_ONE)
    rows = rows[strength[rows] > 0][::-1] + 1
    if not len(rows):
        error = target.without(Candidates.none(target.n), np.zeros(0))[1]
        return Choice.of_rows(target, terms, rows, [error] if error else [])
    order, errors = _removal_order(target, _own(target, terms, rows), terms.mean[rows])
    rows = rows[order][:size]
    if isinstance(target, SampledTarget):
        errors = _sampled_errors(target, _own(target, terms, rows), terms.mean[rows])
    good = [count for count, error in enumerate(errors[:size], start=1) if error <= enough]
    count = good[0] if good else len(rows)
    return Choice.of_rows(target, terms, rows[:count], errors[:count])


def _removal_order(
    target: Target, concepts: Candidates, effects: Floats
) -> tuple[Array, list[float]]:
    """Order concepts, which come weakest first, from last removed to first. Also give the errors.

    With residual e, removing T adds 2 I(T) mean(e 1[⊇T]) + I(T)² 2^-|T| to the mean squared error,
    and I(T) 2^-|S ∪ T| to the mean of e 1[⊇S].
    """
    overlap, error = target.without(concepts, effects)
    own, sets = effects * halves(concepts.sizes), concepts.sets.copy()
    order, errors = np.arange(len(concepts)), []
    for i in range(len(concepts)):
        errors.append(error)
        weakest = slice(i, i + _WEAKEST)
        costs = effects[weakest] * (2 * overlap[weakest] + own[weakest])
        j = i + int(costs.argmin())
        error += float(costs[j - i])
        for column in (order, effects, own, overlap):  # the removed one leaves the window
            column[i], column[j] = column[j], column[i]
        removed, sets[j] = sets[j].copy(), sets[i]
        overlap[i + 1 :] += effects[i] * halves(cubes.sizes(sets[i + 1 :] | removed))
    return order[::-1], errors[::-1]


def _sampled_errors(target: SampledTarget, concepts: Candidates, effects: Floats) -> list[float]:
    """Measure the mean squared error with the first 1, 2, ... concepts."""
    residual, errors = target.check.values.copy(), []
    for start in range(0, len(concepts), _BLOCK):
        block = slice(start, start + _BLOCK)
        for on, effect in zip(target.check.on(concepts[block]), effects[block], strict=True):
            residual -= effect * on
            errors.append(float(np.mean(residual**2)))
    return errors
