"""Concepts by name: which recur across rows, how two models differ in them, and which mislead.

The rows need not share their variables. In a text, a word is one variable whatever its letter case
and however often it comes, so a concept is a set of words.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from harsanyi._core import cubes
from harsanyi._core.concepts import Concepts
from harsanyi._core.keys import AnyOf, Key, gate_of, unordered
from harsanyi._core.lattice import Array, Floats
from harsanyi._runs.blocks import Block, Dividends
from harsanyi._runs.effects import Effects
from harsanyi._runs.strength import signs

COLUMNS = ["concept", "order", "rows", "share", "strength", "effect", "consistency"]
_PAIRED = 300  # concepts of two models that are compared row by row
_REPEAT = re.compile(r"(?<=.)#\d+$")


def word_of(name: str) -> str:
    """Reduce the name of a text's variable to its word."""
    return _REPEAT.sub("", name).strip().lower() or name


def pooled(effects: Effects) -> Effects:
    """Join the variables of each text that are one word. Other runs stay as they are."""
    if effects.subject.medium != "text":
        return effects
    return replace(effects, blocks=lambda: map(_pooled_block, effects.blocks()))


def key_in(effects: Effects, concept: Iterable[Any]) -> Key:
    """Spell a concept as the run's views do."""
    names = map(word_of, concept) if effects.subject.medium == "text" else concept
    members = tuple(dict.fromkeys(names))
    return AnyOf(*members) if isinstance(concept, AnyOf) and len(members) > 1 else members


def summary_effects(effects: Effects, summary: Concepts) -> dict[Any, tuple[Key, float]]:
    """List a summary's concepts as the views spell them, with their effects, by unordered key."""
    found: dict[Any, tuple[Key, float]] = {}
    for concept, effect in summary:
        key = key_in(effects, concept)
        _, earlier = found.get(unordered(key), (key, 0.0))
        found[unordered(key)] = key, earlier + effect
    return found


def recurring(effects: Effects) -> pd.DataFrame:
    """List one target's concepts, the strongest first, with the columns of `Run.concepts`."""
    effects, tally = pooled(effects), _NamedSums()
    # Where the rows are alike, orders that some of them do not keep are left out for all.
    highest = effects.order if effects.is_alike else None
    has_summaries = effects.store.manifest.settings.keep != "nothing"
    for block in effects.blocks() if has_summaries or not effects.is_alike else ():
        tally.count(block)
        if not effects.is_alike:
            tally.add_dividends(block)
        order = highest or (block.dividends and block.dividends.order) or np.inf
        for summary, weight in zip(block.summaries, block.row_weights, strict=False):
            for concept, effect in summary_effects(effects, summary).values():
                if isinstance(concept, AnyOf) or len(concept) > order:
                    tally.add(concept, np.array([effect]), weight)
    parts = [effects.concepts[COLUMNS]] if effects.is_alike else []
    if tally.sums or not parts:
        parts.append(tally.frame(effects.weights.sum(), effects.subject.medium == "text"))
    found = pd.concat(parts).sort_values("strength", ascending=False, kind="stable")
    return found.reset_index(drop=True)


def with_gates(frame: pd.DataFrame) -> pd.DataFrame:
    """Add a column `gate` after `concept`, if any concept is an OR."""
    gates = [gate_of(concept) for concept in frame["concept"]]
    if "or" in gates:
        frame.insert(list(frame).index("concept") + 1, "gate", gates)
    return frame


def compared(first: Effects, second: Effects) -> pd.DataFrame:
    """Set the concepts of two models side by side for one target, the largest change first."""
    rows = np.intersect1d(first.positions, second.positions)
    sides = [pooled(own.only(rows)) for own in (first, second)]
    # A run of trees has its strengths as totals over all its rows.
    whole = [own if own.store.manifest.trees else own.only(rows) for own in (first, second)]
    frames = [recurring(own) for own in whole]
    frames = [
        own.set_axis(pd.Index(map(unordered, own["concept"]), dtype=object)) for own in frames
    ]
    both = frames[0].join(frames[1].add_suffix("_other"), how="outer", sort=False)
    for column in ("concept", "order"):
        both[column] = both[column].where(both[column].notna(), both[f"{column}_other"])
    sizes = ["share", "share_other", "strength", "strength_other"]
    both = both.fillna(dict.fromkeys(sizes, 0.0)).astype({"order": np.int64}).reset_index(drop=True)
    both["change"], both["agreement"] = (both["strength"] - both["strength_other"]).abs(), np.nan
    largest = both[["strength", "strength_other"]].max(axis=1)
    is_and = np.array([not isinstance(concept, AnyOf) for concept in both["concept"]], bool)
    paired = largest[is_and].nlargest(_PAIRED).index
    both.loc[paired, ["change", "agreement"]] = _paired(sides, both.loc[paired])
    columns = ["concept", "order", "change", *sizes, "effect", "effect_other", "agreement"]
    return both[columns].sort_values("change", ascending=False, kind="stable")


def jaccard(first: dict[Any, tuple[Key, float]], second: dict[Any, tuple[Key, float]]) -> float:
    """Compute `metrics.jaccard` by name, since two models may read different columns."""
    ours, theirs = ({key: abs(own) for key, (_, own) in side.items()} for side in (first, second))
    shared = sum(min(size, theirs.get(key, 0.0)) for key, size in ours.items())
    either = sum(ours.values()) + sum(theirs.values()) - shared
    return shared / either if either else 1.0


def misleading(effects: Effects, summary: Concepts, label: Any) -> list[tuple[Key, float]]:
    """List the concepts that favoured a row's wrong class, the most misleading first."""
    subject = summary.subject
    is_toward_error = subject.target != label
    found = summary_effects(effects, summary).values()
    wrong = [(key, own) for key, own in found if own and (own > 0) == is_toward_error]
    return sorted(wrong, key=lambda pair: -abs(pair[1]))


def _paired(sides: list[Effects], concepts: pd.DataFrame) -> Floats:
    """Find each concept's mean |change| in a row, and how often both signs agree."""
    figures: Floats = concepts[["change", "agreement"]].to_numpy(copy=True)
    step = max(1, (1 << 22) // len(sides[0].positions))
    for start in range(0, len(concepts), step):
        some = concepts["concept"].iloc[start : start + step].tolist()
        ours, theirs = (_dividends_or_zero(side, some) for side in sides)
        weights, known = sides[0].weights, ~np.isnan(ours + theirs)
        both = known & (ours != 0) & (theirs != 0)
        with np.errstate(invalid="ignore"):
            change = weights @ np.where(known, np.abs(ours - theirs), 0) / (weights @ known)
            agreement = weights @ (both & ((ours > 0) == (theirs > 0))) / (weights @ both)
        part = figures[start : start + step]
        part[:, 0], part[:, 1] = np.where(np.isnan(change), part[:, 0], change), agreement
    return figures


def _dividends_or_zero(effects: Effects, concepts: list[Key]) -> Floats:
    """Find dividends by row, where a row or a model that lacks one of the variables has none."""
    table = effects.dividends(concepts)  # type: ignore[arg-type]
    for block in effects.blocks():
        names, rows = set(block.names), effects.positions.searchsorted(block.rows)
        table[np.ix_(rows, np.flatnonzero([not names.issuperset(own) for own in concepts]))] = 0
    return table


def _pooled_block(block: Block) -> Block:
    """Add up the dividends of all sets that have the same words, which gives the words' own."""
    spelled = list(map(word_of, block.names))
    words = tuple(dict.fromkeys(spelled))
    if len(words) == len(spelled) or block.dividends is None:
        return replace(block, names=words)
    joining = np.equal.outer(np.array(spelled, object), np.array(words, object)).astype(float)
    held = cubes.unpack(block.dividends.sets, len(spelled)) @ joining > 0
    is_larger, matrix = held.sum(axis=1) > 1, block.dividends.matrix
    sets, where = cubes.distinct(cubes.pack(held[is_larger]))
    adding = csr_array(
        (np.ones(len(where)), (np.flatnonzero(is_larger), where)), (len(held), len(sets))
    )
    return replace(
        block,
        names=words,
        shapley=block.shapley @ joining,
        own=block.own @ joining + matrix @ (held & ~is_larger[:, None]),
        last_steps=np.full((len(block.rows), len(words)), np.nan),
        dividends=Dividends(sets, block.dividends.order, matrix @ adding),
    )


class _NamedSums:
    """For each concept, weighted sums: 1 where it has an effect, if positive, |effect|, effect."""

    def __init__(self) -> None:
        self.sums: dict[Any, Floats] = {}
        self._concepts: dict[Any, Key] = {}
        self._holders: dict[str, set[int]] = defaultdict(set)  # the blocks that have a variable
        self._weights: list[float] = []  # of each block

    def count(self, block: Block) -> None:
        """Note which variables a block's rows hold."""
        for name in block.names:
            self._holders[name].add(len(self._weights))
        self._weights.append(float(block.row_weights.sum()))

    def add(self, concept: Key, effects: Floats, weight: float) -> None:
        self._add(concept, weight * _terms(effects)[:, 0])

    def add_dividends(self, block: Block) -> None:
        for concepts, matrix in _listed(block):
            sums = block.row_weights @ _terms(matrix)
            for concept, own in zip(concepts, sums.T, strict=True):
                self._add(concept, own)

    def frame(self, weight: float, of_texts: bool) -> pd.DataFrame:
        """Tabulate the concepts of rows whose weights add up to `weight`."""
        present, positive, size, effect = np.reshape([*self.sums.values()], (-1, 4)).T
        concepts = [*self._concepts.values()]
        among = np.array([self._holding(concept) for concept in concepts], float)
        columns = {
            "concept": pd.Series(concepts, dtype=object),
            "order": np.array(list(map(len, concepts)), dtype=np.int64),
            "strength": size / weight,
            **signs(present, positive, effect, among),
        }
        frame = pd.DataFrame(columns)[COLUMNS]
        return frame.assign(texts=np.round(among).astype(np.int64)) if of_texts else frame

    def _add(self, concept: Key, sums: Floats) -> None:
        if sums[0]:
            key = unordered(concept)
            self._concepts.setdefault(key, concept)
            self.sums[key] = self.sums.get(key, 0) + sums

    def _holding(self, concept: Key) -> float:
        """Add up the weights of the rows that have all of a concept's variables."""
        holders = sorted((self._holders[str(name)] for name in concept), key=len)
        return sum(self._weights[block] for block in set.intersection(*holders))


def _listed(block: Block) -> Iterator[tuple[list[Key], Floats]]:
    """Yield a block's single variables with their effects by row, and then its larger concepts."""
    yield [(name,) for name in block.names], block.own
    if block.dividends is not None:
        names, masks = (
            np.array(block.names, object),
            cubes.unpack(block.dividends.sets, len(block.names)),
        )
        yield [tuple(names[mask]) for mask in masks], block.dividends.matrix.toarray()


def _terms(effects: Floats) -> Array:
    return np.array([effects != 0, effects > 0, np.abs(effects), effects], dtype=np.float64)
