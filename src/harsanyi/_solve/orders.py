"""Average the strength, variance and relative stability of concepts, by order."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harsanyi._core import checks, lattice
from harsanyi._core.concepts import Concepts, Profile, check_concepts
from harsanyi._core.feedback import progress, warn
from harsanyi._core.game import Game
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.terms import Sparse
from harsanyi._solve.exact import affordable, exact, rounding_floor

if TYPE_CHECKING:
    import pandas as pd

_STREAMED = 1 << 24  # values held at once when a game has many draws


def by_order(concepts_or_many: Concepts | Game | Iterable[Concepts | Game]) -> "pd.DataFrame":
    """Average over the concepts of each order, for one input or many.

    Takes results, or games, whose draws it then streams through bounded memory. The columns:

    - `strength`: the mean of |I(S)|, over draws too.
    - `variance` and `stability`, with draws: the means of Var I(S) and of |E I(S)| / Var I(S).
      Concepts that do not vary have no stability and are left out of that mean.
    - `strength_se` and so on, with several inputs: the standard error across inputs.
    - `floor`: the strength that rounding the model's outputs would give alone.
    - `noise`, for a Bayesian predictive: the strength that its Monte Carlo error would give.
    """
    single = isinstance(concepts_or_many, Concepts | Game)
    items = [concepts_or_many] if single else concepts_or_many
    pool, units, unlisted = Pool(), set(), False
    for item in checks.instance(items, Iterable, "Pass results."):  # type: ignore[type-abstract]
        result, found = streamed(item) if isinstance(item, Game) else _profiled(item)
        pool.add(result, found)
        units.add(result.subject.unit)
        unlisted |= bool(np.isnan(found.strength).any())
    if not pool.inputs:
        raise ValueError("by_order got no results; it needs at least one.")
    if len(units) > 1:
        raise ValueError(f"Effects in different units cannot be pooled: {checks.listing(units)}.")
    if unlisted:
        warn(
            "Trees with too many dividends to list give no strength above order 2: they count for "
            "none of those orders. Group the variables, or explain shallower trees."
        )
    return pool.frame(errors=pool.inputs > 1).drop(columns="rows")


class Pool:
    """Profiles of many inputs, in constant memory. An input counts for the orders that it has."""

    def __init__(self) -> None:
        self.inputs = 0
        self._columns: dict[str, _Moments] = defaultdict(_Moments)

    def add(self, result: Concepts, found: Profile) -> None:
        self.inputs += 1
        columns = vars(found) | {"floor": rounding_floor(result), "noise": result.fidelity.noise}
        for name, values in columns.items():
            if values is not None:
                self._columns[name].add(values)

    def frame(self, *, errors: bool = True) -> "pd.DataFrame":
        """Return the means, their standard errors across inputs, and each order's `rows`."""
        import pandas as pd

        table = {}
        for name, moments in self._columns.items():
            table[name] = pd.Series(moments.mean)
            if errors and name not in ("floor", "noise"):
                table[f"{name}_se"] = pd.Series(moments.error)
        frame = pd.DataFrame(table | {"rows": pd.Series(self._columns["strength"].count)})
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="order"))


class _Moments:
    """Welford's mean and standard error, of vectors that may differ in length or hold NaN."""

    def __init__(self) -> None:
        self._state = np.zeros((3, 0))

    def add(self, values: Floats) -> None:
        if (extra := len(values) - self._state.shape[1]) > 0:
            self._state = np.pad(self._state, ((0, 0), (0, extra)))
        count, mean, squares = self._state[:, : len(values)]
        known = ~np.isnan(values)
        step = np.where(known, values - mean, 0.0)
        count += known
        mean += step / np.maximum(count, 1)
        squares += step**2 * (1 - 1 / np.maximum(count, 1))

    @property
    def count(self) -> lattice.Array:
        return np.asarray(self._state[0], dtype=np.int64)

    @property
    def mean(self) -> Floats:
        return np.where(self.count > 0, self._state[1], np.nan)

    @property
    def error(self) -> Floats:
        pairs = np.where(self.count > 1, self.count * (self.count - 1), np.nan)
        return np.asarray(np.sqrt(self._state[2] / pairs))


def profile(result: Concepts) -> Profile:
    """Compute the profile of an exact result, or return the one that a summary carries."""
    terms = result.terms
    if result.exact and isinstance(terms, Sparse):
        return _accumulate(np.atleast_2d(terms.effects), partial(_sparse_means, terms))
    if result.exact:
        return _accumulate(np.atleast_2d(terms.effects), lattice.mean_by_order)
    if result.origin.profile is None:
        raise ValueError(
            f"Strength by order needs a complete table, and these concepts are {result.kind}: "
            "a few concepts keep almost none of the strength of high orders. Explain fewer "
            "variables (use groups), or give a budget of 2**n."
        )
    return result.origin.profile


def _profiled(item: object) -> tuple[Concepts, Profile]:
    result = check_concepts(item)
    return result, profile(result)


def streamed(game: Game, held: int = _STREAMED) -> tuple[Concepts, Profile]:
    """Return the concepts of a game's first draws and the profile of all, `held` values at once."""
    n = len(game.names)
    if read := game.dividends():
        return read, profile(read)
    if n > affordable(game):
        raise ValueError(
            f"Strength by order needs all {1 << n:,} masks of {n} variables, and by_order "
            f"evaluates at most {affordable(game)} variables of this model. Use groups, or pass "
            "the result of explain(game, budget=2**n)."
        )
    draws = game.draws or 1
    if not game.probed:
        draws = len(np.atleast_2d(game.evaluate(np.ones((1, n), dtype=bool)).values))
    step = max(1, held >> n)
    first = exact(game if draws <= step else game.draw_range(0, step))

    def tables() -> Iterator[Floats]:
        yield from np.atleast_2d(first.terms.effects)
        with progress(draws - step, "Evaluating the model", "draws") as advance:
            for start in range(step, draws, step):
                yield from exact(game.draw_range(start, start + step)).terms.effects
                advance(min(step, draws - start))

    return first, _accumulate(tables(), lattice.mean_by_order)


def _sparse_means(terms: Sparse, values: Floats, where: Masks | None = None) -> Floats:
    """Average over all C(n, k) sets of each order k, of which those not listed are zero.

    With `where`, it is the mean over those rows. Orders that a forest does not list are NaN.
    """
    n, rows = terms.n, slice(None) if where is None else where
    sums = np.bincount(terms.orders[rows], values[rows], n + 1)[1:]
    if where is None:
        means = sums * [1 / math.comb(n, order) for order in range(1, n + 1)]
    else:
        means = sums / np.bincount(terms.orders[rows], minlength=n + 1)[1:]
    if terms.whole is not None:
        means[terms.orders.max() :] = np.nan
    return np.asarray(means)


def _accumulate(draws: Iterable[Floats], mean_by_order: Callable[..., Floats]) -> Profile:
    """Compute a profile in one pass over the draws, with Welford's update."""
    tables = iter(draws)
    mean = next(tables)
    size, squares, count = np.abs(mean), np.zeros(1), 1
    for count, table in enumerate(tables, start=2):
        step = table - mean
        mean = mean + step / count
        squares = squares + step * (table - mean)
        size += np.abs(table)
    strength = mean_by_order(size) / count
    if count == 1:
        return Profile(strength)
    variance = squares / (count - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        stability = mean_by_order(np.abs(mean) / variance, where=variance > 0)
    return Profile(strength, mean_by_order(variance), stability)
