"""Which sources an answer rests on, which it needs together, and which back each other up.

All of it is read from what deleting a few of the leading sources costs the answer, in log-odds. A
need is a source, or a set whose members cost little alone and much together. Needs are joint where
losing both costs little more than losing one.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from harsanyi._core import lattice, wording
from harsanyi._core.lattice import Floats, Masks, Positions

_LEADING = 10  # sources, of which all subsets are tried
_MOST_NEEDS = 8
# Any context moves a text's surprise, its negative log-probability, by a few per cent. To count,
# one need must take an eighth off the surprise, or the sources together a third.
_NEED_SHARE, _SPREAD_SHARE = 1 / 8, 1 / 3
_LEAST_LOSS, _SURE_LOSS = math.log(2), math.log(100)  # of probability: too small, or enough anyway
_MATTERS = 0.2  # the share of the strongest need's cost, or of the top importance, that counts
_BACKED_UP = 1 / 3  # the most that a part of a set costs, as a share of the whole set's cost
_JOINT = 0.75  # two needs cost 0.5 of their summed costs under an AND, and 1 where they add up


@dataclass(frozen=True)
class Support:
    """What an answer rests on.

    `kind` is "sources" where `needs` say it, "spread" where many help and none is needed, "none"
    where it is not much less likely without any, and "unsettled" where the calls cannot tell.
    Between two models it is "changed" where some sources matter more to one, or "unchanged".
    """

    kind: Literal["sources", "spread", "none", "unsettled", "changed", "unchanged"]
    sources: Positions = ()  # those that matter
    # Parts that add up. Each part's needs are joint, and any one source of a need meets it.
    needs: tuple[tuple[Positions, ...], ...] = ()
    less: Positions = ()  # those of the changed sources that do less for the new model

    @property
    def together(self) -> list[Positions]:
        """The sets of sources that are needed together, of which some may have a stand-in."""
        return [tuple(sorted(set().union(*part))) for part in self.needs if len(part) > 1]

    @property
    def backups(self) -> list[Positions]:
        """The sets of sources that back each other up."""
        return [need for part in self.needs for need in part if len(need) > 1]

    def in_words(self, names: Sequence[str], subject: str = "The answer") -> str:
        """Say it in a sentence or two, as in "The answer needs [3], and [6] or [9]"."""
        labels = source_labels(names)

        def listed(sources: Iterable[int], word: str = "and") -> str:
            return wording.and_list([labels[source] for source in sources], word)

        if self.kind == "none":
            return f"{subject} rests on no source: it is not much less likely without them."
        if self.kind == "unsettled":
            return f"{subject} depends on the sources, but the calls did not settle on which."
        if self.kind == "spread":
            return f"{subject} draws on many sources and needs none. Most: {listed(self.sources)}."
        if self.kind == "unchanged":
            return f"{subject} gets about as much from each source in the new model as in the old."
        if self.kind == "changed":
            ways = {"more": [j for j in self.sources if j not in self.less], "less": self.less}
            moves = ", and ".join(f"{way} from {listed(own)}" for way, own in ways.items() if own)
            return f"In the new model, {subject.lower()} gets {moves}."
        alone = sorted(part[0][0] for part in self.needs if len(part) == len(part[0]) == 1)
        claims = []
        for part in self.needs:
            if all(len(need) == 1 for need in part) and len(part) > 1:
                claims.append(f"needs {listed(need[0] for need in part)} together")
            elif any(len(need) > 1 for need in part):
                claims.append("needs " + ", and ".join(listed(need, "or") for need in part))
        if alone:
            claims.append(f"rests on {listed(alone)}{', each on its own' * (len(alone) > 1)}")
        sentences = [f"{subject} {claims[0]}.", *(f"It also {claim}." for claim in claims[1:])]
        sentences += [f"Sources {listed(need)} back each other up." for need in self.backups]
        return " ".join(sentences)


def source_labels(names: Sequence[str]) -> list[str]:
    """Shorten each source's name to its number, where it has one, as in "[3]"."""
    numbers = (f"[{position}]" for position in range(1, len(names) + 1))
    return [n if name.startswith(n) else name for n, name in zip(numbers, names, strict=True)]


def find_support(
    values: Callable[[Masks], Floats],
    importances: Floats,
    *,
    measured: Floats | None = None,
    reliable: bool = True,
) -> Support:
    """Find what an answer rests on.

    Args:
        values: the answer's log-odds under each mask, as concepts give them.
        importances: each source's Shapley value.
        measured: for an estimate, the log-odds that the model itself gave, on any masks.
        reliable: whether the concepts predict masks that they were not fitted to.
    """
    n, order = len(importances), np.argsort(-importances, kind="stable")[:_LEADING]
    leading = tuple(sorted(order[importances[order] > 0].tolist()))
    deleted = lattice.mask_range(0, 1 << len(leading), len(leading))
    masks = np.ones((len(deleted) + 1, n), dtype=bool)
    masks[:-1, leading], masks[-1] = ~deleted, False
    found = values(masks)
    full, costs = found[0], found[0] - found[:-1]  # by the bits of the deleted sources
    if measured is not None and not _is_needed(full, measured.min()):
        return Support("none")
    if not reliable:
        return Support("unsettled")
    needs = _needs(costs, len(leading))
    is_met = bool(needs) and (_is_needed(full, found[needs[0]]) or _is_spread(full, found[-2]))
    if not is_met and not (leading and _is_spread(full, found.min())):
        return Support("none")
    if not is_met or len(needs) > _MOST_NEEDS:
        strong = order[importances[order] >= _MATTERS * importances.max()]
        return Support("spread", tuple(sorted(strong[:_MOST_NEEDS].tolist())))

    def members(bits: int) -> Positions:
        return tuple(leading[place] for place in lattice.to_positions(bits))

    parts = [sorted(map(members, part), key=_by_size) for part in _joined(needs, costs)]
    return Support("sources", members(np.bitwise_or.reduce(needs)), tuple(map(tuple, parts)))


def find_change(
    values: Callable[[Masks], Floats],
    importances: Floats,
    *,
    measured: Floats | None = None,
    reliable: bool = True,
) -> Support:
    """Find the sources that do more or less for a new model, given its log-odds less the old one's.

    Two sources that were both needed, and now back each other up, keep their importance. So where
    no importance moves, what deleting a source costs decides.
    """
    if measured is not None and np.ptp(measured) < _LEAST_LOSS:
        return Support("unchanged")
    if not reliable:
        return Support("unsettled")
    changes, n = importances, len(importances)
    if np.abs(changes).max() < _LEAST_LOSS:
        found = values(~np.eye(n + 1, n, dtype=bool))
        changes = found[-1] - found[:-1]
    sizes = np.abs(changes)
    order = np.argsort(-sizes, kind="stable")[:_MOST_NEEDS]
    sources = tuple(
        sorted(order[sizes[order] >= max(_MATTERS * sizes.max(), _LEAST_LOSS)].tolist())
    )
    less = tuple(source for source in sources if changes[source] < 0)
    return Support("changed" if sources else "unchanged", sources, less=less)


def _by_size(need: Positions) -> tuple[int, Positions]:
    return len(need), need


def _is_needed(odds: float, without: float) -> bool:
    """Compare probabilities, since the log-odds of a certain answer move without changing it."""
    surprise, worse = np.logaddexp(0, [-odds, -without])
    return bool(worse - surprise >= np.clip(_NEED_SHARE * worse, _LEAST_LOSS, _SURE_LOSS))


def _is_spread(odds: float, without: float) -> bool:
    surprise, worse = np.logaddexp(0, [-odds, -without])
    return bool(worse - surprise >= max(_SPREAD_SHARE * worse, _LEAST_LOSS))


def _needs(costs: Floats, count: int) -> list[int]:
    """List the sets, as bits, that cost much more than any of their parts, costliest first."""
    sets = np.arange(len(costs))
    part_costs = np.zeros(len(costs))  # the most that any proper subset costs
    for size in range(2, count + 1):
        for bit in 1 << np.arange(count):
            chosen = sets[(np.bitwise_count(sets) == size) & (sets & bit > 0)]
            smaller = np.maximum(costs[chosen ^ bit], part_costs[chosen ^ bit])
            part_costs[chosen] = np.maximum(part_costs[chosen], smaller)
    found = sets[(costs > 0) & (part_costs <= _BACKED_UP * costs)]
    found = found[costs[found] >= _MATTERS * costs[found].max(initial=0)]
    found = found[np.argsort(-costs[found], kind="stable")].tolist()
    return [one for one in found if not any(one != set_ and one & set_ == one for set_ in found)]


def _joined(needs: list[int], costs: Floats) -> list[list[int]]:
    """Group the needs into parts, within which they are joint."""
    parts = [[need] for need in needs]
    for one, other in combinations(needs, 2):
        first, second = (next(part for part in parts if need in part) for need in (one, other))
        if first is not second and costs[one | other] <= _JOINT * (costs[one] + costs[other]):
            first += second
            parts.remove(second)
    return parts
