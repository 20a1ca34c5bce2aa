"""From a result to the target that suits it, and from chosen concepts back to a result."""

from dataclasses import dataclass, replace

import numpy as np

from harsanyi._core import cubes, lattice, wording
from harsanyi._core.concepts import Concepts, Kind
from harsanyi._core.cubes import Cubes
from harsanyi._core.lattice import Array
from harsanyi._core.terms import Dense, Sparse
from harsanyi._solve import faithfulness, fitting, pruning
from harsanyi._solve.candidates import Allowed, Candidates, burden
from harsanyi._solve.fitting import Choice
from harsanyi._solve.selection import ROUNDING
from harsanyi._solve.sums import target_of
from harsanyi._solve.targets import OwnConcepts, Table, Target

READABLE = 50  # the most concepts that a wanted R² may bring
KINDS: dict[str, Kind] = {"fit": "fitted", "prune": "pruned"}
_SMALL_TABLE, _LARGE_TABLE = 14, 24  # variables up to which sparse terms always or may become one


@dataclass(frozen=True)
class Problem:
    """A result to summarise, the target that stands for it, and the concepts that may be used."""

    source: Concepts
    target: Target
    allowed: Allowed

    @classmethod
    def of(cls, source: Concepts, allowed: Allowed) -> "Problem":
        terms = source.terms
        if source.is_summary and isinstance(terms, Sparse):
            return cls(source, OwnConcepts(terms), allowed)
        if not source.exact:
            return cls(source, target_of(terms), allowed)
        # A narrow AND summary keeps idle variables, so that its storage makes no difference.
        keeps_all = not allowed.ors and (isinstance(terms, Dense) or terms.n <= wording.WIDE)
        positions = np.arange(terms.n) if keeps_all else _in_use(terms)
        if isinstance(terms, Dense) or (terms.lists_all and _fits_table(terms, len(positions))):
            return cls(source, Table(_as_table(terms, positions), positions), allowed)
        return cls(source, target_of(_narrowed(terms, positions), positions), allowed)

    @property
    def rounding_error(self) -> float:
        """The mean squared error that the rounding of the model's outputs can account for."""
        fidelity = self.source.fidelity
        return min((30 * fidelity.rounding) ** 2, 1e-10 * fidelity.variance)

    def solve(self, size: int | None, allowance: float, method: str) -> Concepts:
        """At most `size` concepts, or else the fewest that lose at most `allowance` of R².

        With both gates, an additive model keeps its own terms, and gains no interaction if it
        must be cut short.
        """
        allowed = self.allowed
        if allowed.ors and (own := self._own_terms()):
            if size is None or len(own.concepts) <= size:
                return self.summary(own, method)
            allowed = Allowed(False, 1)
        variance = faithfulness.model_variance(self.source, self.target)
        enough = -np.inf if size else allowance * variance
        return self.summary(self._choose(allowed, size or READABLE, enough, method), method)

    def _choose(self, allowed: Allowed, size: int, enough: float, method: str) -> Choice:
        target = self.target
        whole = self._whole(size)
        if whole is not None and not len(whole.concepts):
            return whole
        size = size if whole is None else len(whole.concepts)
        if method == "prune":
            return pruning.prune(target, allowed.max_order, size, enough)
        found = fitting.fit(target, allowed, size, enough)
        if whole is None or len(found.concepts) < size:
            return found
        is_exact = found.errors[-1] <= ROUNDING * target.energy
        if allowed.ors and is_exact and _burden(found) < _burden(whole):
            return found
        return replace(whole, errors=[*found.errors[:-1], 0.0])

    def _whole(self, size: int) -> Choice | None:
        """The terms that float64 can tell from zero, if they are allowed and at most `size`."""
        terms = self.target.terms
        strength = np.abs(terms.mean)
        is_real = strength[1:] > strength.max() * 2.0 ** (min(terms.n, 26) / 2 - 48)
        if np.count_nonzero(is_real) > size or not terms.lists_all:
            return None
        rows = np.flatnonzero(is_real) + 1
        concepts = Candidates.of_rows(terms, rows)
        if not self.allowed.among(concepts).all():
            return None
        return Choice(concepts, terms.effects[..., rows], [])

    def _own_terms(self) -> Choice | None:
        """The model's own terms of one variable, if they are all that it has.

        They leave an error of at least I² / 4^k for a concept of k variables that is in no larger
        one, so most models are ruled out by a look at their pairs.
        """
        target, terms = self.target, self.target.terms
        if self.source.is_summary or not terms.mean[terms.orders == 1].any():
            return None
        enough = max(self.rounding_error, ROUNDING * target.energy)
        if (terms.mean[terms.orders == 2] ** 2).max(initial=0) > 64 * enough:
            return None
        choice = pruning.prune(target, 1, terms.n, enough)
        if choice.errors[-1] > enough:
            return None
        return choice if abs(target.total - _mean(choice).sum()) ** 2 <= 4 * enough else None

    def summary(self, choice: Choice, method: str) -> Concepts:
        source, n = self.source, len(self.source.names)
        members = np.zeros((len(choice.concepts), n), dtype=bool)
        members[:, self.target.positions] = cubes.unpack(choice.concepts.sets, self.target.n)
        concepts = Candidates(cubes.pack(members), choice.concepts.is_or)
        order = np.lexsort((*concepts.sets.T, -np.abs(_mean(choice))))
        constant = source.terms.effects[..., :1]
        few = concepts[order].with_effects(n, constant, choice.effects[..., order])
        fidelity = faithfulness.fidelity_of(
            source, self.target, few, choice.errors, method == "fit"
        )
        origin = faithfulness.origin_of(source)
        return replace(source, kind=KINDS[method], terms=few, fidelity=fidelity, origin=origin)


def _mean(choice: Choice) -> lattice.Floats:
    return np.asarray(np.atleast_2d(choice.effects).mean(axis=0))


def _burden(choice: Choice) -> tuple[int, int, float, int]:
    return burden(choice.concepts.sizes, choice.concepts.is_or, _mean(choice))


def _in_use(terms: Dense | Sparse) -> Array:
    """The variables on which the output depends, and at least one."""
    if isinstance(terms, Sparse) and terms.whole is not None:
        sets = terms.whole.present | terms.whole.absent
    else:
        rows = np.flatnonzero(np.atleast_2d(terms.effects).any(axis=0))
        sets = Candidates.of_rows(terms, rows).sets
    used = cubes.unpack(np.bitwise_or.reduce(sets, axis=0, keepdims=True), terms.n)
    return np.flatnonzero(used) if used.any() else np.arange(1)


def _fits_table(terms: Sparse, variables: int) -> bool:
    """Whether a table of so many variables is the cheaper target."""
    is_filled = variables <= _LARGE_TABLE and 1 << variables <= 64 * len(terms)
    return terms.n <= wording.WIDE or variables <= _SMALL_TABLE or is_filled


def _narrowed(terms: Sparse, positions: Array) -> Sparse:
    """The same terms, among the variables at `positions` alone."""
    if (n := len(positions)) == terms.n:
        return terms

    def narrow(sets: cubes.Bits) -> cubes.Bits:
        return cubes.pack(cubes.unpack(sets, terms.n)[:, positions])

    whole = terms.whole
    if whole is not None:
        whole = Cubes(n, narrow(whole.present), narrow(whole.absent), whole.weights)
    return replace(terms, n=n, sets=narrow(terms.sets), whole=whole)


def _as_table(terms: Dense | Sparse, positions: Array) -> Dense:
    if isinstance(terms, Dense) and len(positions) == terms.n:
        return terms
    rows = np.flatnonzero(np.atleast_2d(terms.effects).any(axis=0))
    sets, codes = Candidates.of_rows(terms, rows).sets, np.zeros(len(rows), np.uint64)
    for place, position in enumerate(positions.tolist()):
        word, bit = divmod(position, 64)
        codes |= (sets[:, word] >> bit & 1) << place
    effects = np.zeros((*terms.effects.shape[:-1], 1 << len(positions)))
    effects[..., codes] = terms.effects[..., rows]
    return Dense(len(positions), effects)
