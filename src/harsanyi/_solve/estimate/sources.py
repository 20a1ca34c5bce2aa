"""Choose masks for games in which few variables matter, such as the sources of an answer.

A game's leading variables are settled when they account for every large difference between its
calls. Two masks that agree on them and still differ widely must differ in one more. Halving the
group of variables in which they differ finds it, in at most log2(n) calls.

Several games, such as the sentences of one answer, are all asked about the same masks.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._solve import sampling
from harsanyi._solve.estimate import prior
from harsanyi._solve.estimate.calls import Calls

FEW_CALLS = 256  # the most for a Gaussian process, whose time grows with their cube
_MODELLED = 64  # variables, beyond which it models only the leading ones
_UNIFORM, _FEWEST = 0.43, 24  # the share of a budget, and the masks, on which R² is judged
_SPARSE = 3  # masks with a sixteenth of the variables, which lack evidence that has many backups
_MOST = 8  # leading variables of one game
_TRIES = 2  # differences that may fade into many small ones before a game counts as settled
_LARGE, _LEAST = 0.15, 1.0  # a difference that matters: of the range, and in log-odds
_FADED = 0.75  # of that
_DECISIVE = 2  # times that: a variable with a smaller step is only removed alone
_JOINT = 4  # leading variables that are tried in all their combinations
_STEERED = 12  # calls that follow, without a budget, where the fit is most in doubt


class LeadingVariables:
    """The search for the variables that decide one game."""

    def __init__(self, calls: Calls, known: Iterable[Positions]) -> None:
        self._calls = calls
        self.found = [members[0] for members in known if len(members) == 1]
        self.settled = False
        self._weak: set[int] = set()

    @property
    def hints(self) -> list[Positions]:
        """The sets that a sparse fit should try first."""
        found = sorted(self.found)
        sizes = range(1, len(found) + 1) if len(found) <= _JOINT else (1, len(found))
        return [members for size in sizes for members in combinations(found, size)]

    @property
    def columns(self) -> Array | None:
        """The variables for a Gaussian process to model, or None if the calls are too many."""
        if len(self._calls.masks) > FEW_CALLS:
            return None
        if self._calls.n <= _MODELLED:
            return np.arange(self._calls.n)
        return np.array(sorted(self.found), np.intp)

    def requests(self) -> Iterator[Masks]:
        """Yield masks until the variables are settled. Each must be evaluated before the next."""
        faded: list[int] = []
        while True:
            is_open = len(self.found) < _MOST and len(faded) < 2 * _TRIES
            pair = self._conflict(faded) if is_open else None
            if pair is not None:
                count = len(self.found)
                yield from self._narrow(*pair)
                faded += pair if len(self.found) == count else []
            elif len(corners := _unknown(self._calls, self._corners())):
                yield corners
            else:
                self.settled = len(self.found) < _MOST
                return

    @property
    def _values(self) -> Floats:
        return np.asarray(np.atleast_2d(self._calls.values).mean(axis=0))

    @property
    def _large(self) -> float:
        """The least difference that matters. An answer from no source is often an outlier."""
        return max(_LARGE * float(np.ptp(self._values[1:])), _LEAST)

    def _groups(self) -> Array:
        """Number the calls by which leading variables they keep."""
        return lattice.to_codes(self._calls.masks[:, self.found])

    def _conflict(self, faded: list[int]) -> list[int] | None:
        """Find the two calls that differ most though they agree on the leading variables."""
        values, groups = self._values, self._groups()
        groups[[0, *faded]] = -1
        pairs = []
        for group in np.unique(groups[groups >= 0]):
            rows = np.flatnonzero(groups == group)
            pairs.append([int(rows[values[rows].argmin()]), int(rows[values[rows].argmax()])])
        widest = max(pairs, key=lambda pair: np.ptp(values[pair]))
        return widest if np.ptp(values[widest]) > self._large else None

    def _narrow(self, low: int, high: int) -> Iterator[Masks]:
        """Halve the variables in which two calls differ, and follow the half with the larger rise.

        The halves are of equal suspicion, so a variable that earlier calls point to is tried alone.
        """
        calls = self._calls
        while self._values[high] - self._values[low] > _FADED * self._large:
            differing = np.flatnonzero(calls.masks[low] != calls.masks[high])
            if len(differing) == 1:
                self.found.append(int(differing[0]))
                if self._values[high] - self._values[low] < _DECISIVE * self._large:
                    self._weak.add(self.found[-1])
                return
            suspicion = self._suspicion(calls.masks[high])[differing]
            order = np.argsort(-suspicion, kind="stable")
            half = np.searchsorted(np.cumsum(suspicion[order]), suspicion.sum() / 2) + 1
            between = calls.masks[low].copy()
            between[differing[order[: min(half, len(differing) // 2)]]] ^= True
            yield between[None]
            middle, values = calls.ask(between), self._values
            is_lower = values[middle] - values[low] >= values[high] - values[middle]
            low, high = (low, middle) if is_lower else (middle, high)

    def _suspicion(self, high: Masks) -> Floats:
        """Weigh each variable by how well its state in `high` explains what is still open."""
        groups = np.unique(self._groups()[1:], return_inverse=True)[1]
        members = np.eye(groups.max() + 1)[groups]
        table = np.column_stack([self._values[1:], self._calls.masks[1:] == high])
        table -= members @ np.linalg.lstsq(members, table)[0]
        parts = table[:, :1] * table[:, 1:]
        scores = parts.sum(axis=0) / (np.sqrt(np.sum(parts**2, axis=0)) + 1e-300)
        return np.asarray(np.exp((np.maximum(scores, 0) ** 2 - scores.max() ** 2) / 2))

    def _corners(self) -> Masks:
        """Return the full mask less some leading variables, and those variables alone."""
        found, n = self.found, self._calls.n
        first = [variable for variable in found if variable not in self._weak][:_JOINT]
        removed = [part for k in range(2, len(first) + 1) for part in combinations(first, k)]
        removed += [(variable,) for variable in found] + [tuple(found)]
        masks = cubes.unpack(cubes.pack_sets(removed, n), n)
        return np.vstack([~masks, masks[-1]])


def measure(
    records: Sequence[Calls], leading: Sequence[LeadingVariables], seed: int, *, spend_all: bool
) -> None:
    """Ask all games about the same masks, until their leading variables are settled.

    With `spend_all`, the rest of the budget goes to the masks that teach the most.
    """
    first = records[0]
    rng = np.random.default_rng([seed, 5, first.spent])
    wanted = max(int(_UNIFORM * first.budget), _FEWEST) if spend_all else _FEWEST
    _ask(records, *_opening(first, wanted, seed))

    searches = [variables.requests() for variables in leading]
    while searches and first.left:
        asked = [
            (search, masks) for search in searches if (masks := next(search, None)) is not None
        ]
        if asked:
            _ask(records, np.vstack([masks for _, masks in asked]))
        searches = [search for search, _ in asked]

    extra = first.left if spend_all else min(_STEERED, first.left)
    steered = [pair for pair in zip(records, leading, strict=True) if pair[1].found or spend_all]
    if first.spent + extra <= FEW_CALLS:
        for (calls, variables), share in zip(steered, _shares(extra, len(steered)), strict=True):
            _steer(records, calls, variables, share, rng)
    if spend_all:
        _ask(records, *sampling.new_masks(first.masks, first.left, seed))


def usual_calls(n: int, games: int) -> int:
    """Guess the calls that `measure` will make without a budget, to tell how long it will take."""
    return _FEWEST + _SPARSE + _STEERED + 4 + games * 2 * n.bit_length()


def _opening(calls: Calls, wanted: int, seed: int) -> tuple[Masks, Masks]:
    """Take the seed's masks until `wanted` are uniform, add sparse ones, and mark the uniform."""
    masks, uniform = sampling.new_masks(calls.masks, min(calls.left, 2 * wanted), seed)
    needed = np.cumsum(uniform) - uniform < wanted - calls.uniform.sum()
    sizes = np.full(_SPARSE, max(calls.n // 16, 1))
    sparse = sampling.of_sizes(np.random.default_rng([seed, 7]), sizes, calls.n)
    return np.vstack([masks[needed], sparse]), np.append(uniform[needed], np.zeros(_SPARSE, bool))


def _steer(
    records: Sequence[Calls],
    calls: Calls,
    leading: LeadingVariables,
    count: int,
    rng: np.random.Generator,
) -> None:
    """Spend `count` calls on the masks that would remove most doubt about one game."""
    columns, goal = leading.columns, calls.spent + count
    if not count or columns is None or not len(columns):
        return
    priors = prior.sample(calls.masks, calls.gains, columns, rng)
    posterior = prior.fit(calls.masks, calls.gains, columns, priors)
    while len(masks := prior.telling_masks(posterior, calls.masks, goal - calls.spent, rng)):
        _ask(records, masks)


def _shares(total: int, parts: int) -> list[int]:
    return [(total + part) // parts for part in range(parts)]


def _ask(records: Sequence[Calls], masks: Masks, uniform: Masks | None = None) -> None:
    """Evaluate every game on those masks that are new, as far as the budget goes."""
    rows = _new_rows(records[0], masks)[: records[0].left]
    kinds = np.zeros(len(rows), bool) if uniform is None else uniform[rows]
    for calls in records if rows else ():
        calls.add(masks[rows], kinds)


def _unknown(calls: Calls, masks: Masks) -> Masks:
    return masks[_new_rows(calls, masks)]


def _new_rows(calls: Calls, masks: Masks) -> list[int]:
    """List the first row of each mask that has not been evaluated."""
    known, first = set(map(bytes, calls.masks)), dict[bytes, int]()
    for row, key in enumerate(map(bytes, masks)):
        first.setdefault(key, row)
    return [row for key, row in first.items() if key not in known]
