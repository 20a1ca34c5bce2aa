"""Which concepts recur across rows, and how strong they are."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import cubes
from harsanyi._core.concepts import Concepts
from harsanyi._core.keys import AnyOf, gate_of, unordered
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Scalar
from harsanyi._runs.sheets import Sheet
from harsanyi._runs.totals import signed_sums

Key = tuple[Scalar, frozenset[str] | AnyOf]  # a target, and a concept in any order


class Recurrence:
    """For each target and concept, the `signed_sums` of its effects over the rows."""

    def __init__(self) -> None:
        self._rows: Counter[Scalar] = Counter()
        self._kept: Counter[Key] = Counter()  # the summaries that have it
        self._concepts: dict[Key, Any] = {}
        self._sums: dict[Key, Floats] = {}

    def add(self, summary: Concepts) -> None:
        target = summary.subject.target
        self._rows[target] += 1
        for concept, effect in summary:
            key = (target, unordered(concept))
            self._kept[key] += 1
            self._include(key, concept)
            self._sums[key] += (1, effect > 0, abs(effect), effect)

    def include(self, other: "Recurrence") -> None:
        """Also list the concepts of another model's summaries."""
        for key, concept in other._concepts.items():  # noqa: SLF001
            self._include(key, concept)

    def use_dividends(self, sheets: Iterable[Sheet]) -> None:
        """Take the sums from the same rows' true dividends, and list every variable too.

        An OR is no dividend, and keeps its sums. So does an order that some sheet lacks.
        """
        sums: dict[Key, Floats] = {}
        order = np.inf
        for sheet in sheets:
            order = min(order, sheet.order or np.inf)
            keys = self._keys(sheet)
            earlier = np.reshape([sums.get(key, np.zeros(4)) for key in keys.values()], (-1, 4))
            added = _added(sheet, list(keys), earlier.T)
            sums.update(zip(keys.values(), added.T, strict=True))
        for key in self._concepts:
            if not isinstance(key[1], AnyOf) and len(key[1]) <= order:
                self._sums[key] = sums.get(key, np.zeros(4))

    def frame(self) -> pd.DataFrame:
        """The commonest target first, and within a target the strongest concept."""
        rank = {target: i for i, (target, _) in enumerate(self._rows.most_common())}
        keys = sorted(self._sums, key=lambda key: (rank[key[0]], -self._sums[key][2]))
        present, positive, size, total = np.reshape([self._sums[key] for key in keys], (-1, 4)).T
        among = np.array([self._rows[target] for target, _ in keys])
        kept = np.array([self._kept[key] for key in keys], dtype=np.int64)
        columns = {
            "target": pd.Series([target for target, _ in keys], dtype=object),
            "concept": pd.Series([self._concepts[key] for key in keys], dtype=object),
            "order": np.array([len(concept) for _, concept in keys], dtype=np.int64),
            "rows": kept,
            "share": kept / among,
            "strength": size / among,
            "effect": total / np.maximum(present, 1),
            "consistency": np.maximum(positive, present - positive) / np.maximum(present, 1),
            "mean": total / among,
        }
        return with_gates(pd.DataFrame(columns))

    def _keys(self, sheet: Sheet) -> dict[int, Key]:
        """By their columns, a sheet's single variables and its concepts that are listed here."""
        names = np.array(sheet.names, object)
        keys: dict[int, Key] = {}
        for column, mask in enumerate(cubes.unpack(sheet.sets, len(names))):
            concept = tuple(names[mask])
            key = (sheet.subject.target, frozenset(concept))
            if len(concept) == 1:
                self._include(key, concept)
            if key in self._concepts:
                keys[column] = key
        return keys

    def _include(self, key: Key, concept: Any) -> None:
        if key not in self._concepts:
            self._concepts[key], self._sums[key] = concept, np.zeros(4)


def with_gates(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with a column `gate` after `concept`, if any concept is an OR."""
    gates = [gate_of(concept) for concept in frame["concept"]]
    if "or" in gates:
        frame.insert(list(frame).index("concept") + 1, "gate", gates)
    return frame


def _added(sheet: Sheet, columns: list[int], earlier: Floats) -> Floats:
    if (totals := sheet.totals) is None:
        return signed_sums(sheet.matrix[:, columns], earlier)
    sums = np.array([totals.present, totals.positive, totals.size, totals.effect])
    return np.asarray(earlier + sums[:, columns])
