"""A few concepts with refitted effects, through v(∅) and v(N)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.feedback import progress
from harsanyi._core.lattice import Floats
from harsanyi._core.terms import Sparse
from harsanyi._solve.candidates import Allowed, Candidates
from harsanyi._solve.selection import ROUNDING, Selection, solve
from harsanyi._solve.targets import Target

_LOOK_AT = (0, 4, 10)  # sizes at which to seek new candidates; later, at each growth by half
_POLISHED = 50  # the size up to which every addition is followed by swaps
_DETOURS = (4, 8)
_PLAINER = 1.2  # the factor by which the error may grow for the sake of single variables


@dataclass(frozen=True)
class Choice:
    """Non-empty concepts, their effects, and the mean squared error with 1, 2, ... of them."""

    concepts: Candidates
    effects: Floats  # (concepts,) or (draws, concepts)
    errors: list[float]


def fit(target: Target, allowed: Allowed, size: int, enough: float) -> Choice:
    """The best `size` concepts, or fewer once the error is `enough`."""
    search, enough = _Search(target, allowed, size), max(enough, ROUNDING * target.energy)
    selection, errors = _both_gates(search, enough) if allowed.ors else search.best(enough)
    if target.is_rough and not allowed.ors:
        selection = search.look(selection)
        selection.drop_idle()
    chosen = selection.chosen
    effects = _effects(target, chosen)
    error = search.error(selection, np.atleast_2d(effects).mean(axis=0))
    return Choice(chosen, effects, [*errors[: len(chosen) - 1], error])


def _both_gates(search: "_Search", enough: float) -> tuple[Selection, list[float]]:
    """The better of two starts. One is the best choice of ANDs, so that ORs never do harm."""
    mixed, errors = search.grow(enough)
    only_ands = replace(search, allowed=replace(search.allowed, ors=False), size=len(mixed))
    ands, and_errors = only_ands.best(enough)
    other = search.look(ands)
    other.polish()
    best = search.look(min(other, mixed, key=lambda found: _rank(search, found, enough)))
    best.simplify()
    error = search.error(best)
    ceiling = min(_PLAINER * error, search.error(ands), enough if error <= enough else np.inf)
    errors[: len(and_errors)] = map(min, errors, and_errors)
    return search.without_twins(best, ceiling), errors


def _rank(search: "_Search", selection: Selection, enough: float) -> tuple[float, int, float]:
    """Of choices that are good enough the shorter is better, and of others the more faithful."""
    error = search.error(selection)
    return max(error, enough), len(selection), error


def _mean_effects(target: Target, chosen: Candidates) -> Floats:
    return np.asarray(solve(chosen, target.products(chosen)[None], np.array([target.total]))[0])


def _effects(target: Target, chosen: Candidates) -> Floats:
    """The fit is linear in the target, so the draws' effects average to the mean's."""
    terms = target.terms
    if terms.draws is None:
        return _mean_effects(target, chosen)
    same_kind: Callable[..., Target] = type(target)
    draws = (same_kind(replace(terms, effects=draw)) for draw in terms.effects)
    products = np.array([draw.products(chosen) for draw in draws])
    return solve(chosen, products, terms.effects[:, 1:].sum(axis=1))


@dataclass(frozen=True)
class _Search:
    target: Target
    allowed: Allowed
    size: int

    def best(self, enough: float) -> tuple[Selection, list[float]]:
        selection, errors = self.grow(enough)
        if len(selection) == self.size and errors[-1] > enough:
            for extra in _DETOURS:
                selection = selection.detour(extra)
        return selection, errors

    def grow(self, enough: float) -> tuple[Selection, list[float]]:
        """Add one concept at a time. Also gives the error at each size."""
        selection, errors, looked = self.look(None), list[float](), 0
        with progress(self.size, "Fitting", "concepts") as advance:
            for count in range(1, self.size + 1):
                if not selection.add() and not (selection := self.look(selection)).add():
                    return selection, errors
                last = count == self.size or self.error(selection) <= enough
                if count in _LOOK_AT or count >= max(1.5 * looked, _LOOK_AT[-1]) or last:
                    selection, looked = self.look(selection), count
                if count <= _POLISHED or looked == count:
                    selection.polish()
                errors.append(self.error(selection))
                advance(1)
                if errors[-1] <= enough:
                    break
        return selection, errors

    def without_twins(self, selection: Selection, ceiling: float) -> Selection:
        """Put a and b for (a and b) and (a or b), wherever the error stays within `ceiling`.

        With equal effects the two pairs are the same game, and the twins look like an interaction.
        """
        chosen, n = selection.chosen, self.target.n
        for pair in chosen.sets[chosen.is_or & (chosen.sizes == 2)]:
            twins = (selection.chosen.sets == pair).all(axis=1)
            if twins.sum() < 2:
                continue
            singles = Candidates.of(
                cubes.pack(np.eye(n, dtype=bool)[cubes.unpack(pair[None], n)[0]])
            )
            other = self._among(selection.chosen[~twins], singles, self._fitted(selection))
            other.add()
            other.add()
            if self.error(other) <= ceiling:
                selection = other
        return selection

    def look(self, selection: Selection | None) -> Selection:
        """The same choice, among the candidates that suit its residual."""
        target = self.target
        chosen = Candidates.none(target.n) if selection is None else selection.chosen
        fitted = self._fitted(selection)
        found = target.candidates(fitted, self.allowed, self.size)
        return self._among(chosen, found[self.allowed.among(found)], fitted)

    def _fitted(self, selection: Selection | None) -> Sparse:
        """The chosen concepts with their best effects."""
        target = self.target
        if selection is None or not len(selection):
            return Sparse.of(target.n, [], np.zeros(1))
        effects = _mean_effects(target, selection.chosen) if target.is_rough else selection.effects
        return selection.chosen.with_effects(target.n, np.zeros(1), effects)

    def _among(self, chosen: Candidates, others: Candidates, fitted: Sparse) -> Selection:
        target = self.target
        pool, places = Candidates.joined([chosen, others]).distinct()
        at, products = places[: len(chosen)].tolist(), target.rough_products(pool, fitted)
        return Selection(pool, products, target.total, target.energy, at)

    def error(self, selection: Selection, effects: Floats | None = None) -> float:
        """The mean squared error of the chosen concepts, with their own effects or with others."""
        if not self.target.is_rough:
            return selection.error
        return self.target.error(
            selection.chosen, selection.effects if effects is None else effects
        )
