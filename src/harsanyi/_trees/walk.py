"""One row and its background, followed through trees of any depth.

Where the row and a background row part at a node, the masked input follows the row if that variable
is present, and the background row if it is absent. Each leaf so reached is a cube. Background rows
that have gone the same way travel together, as the bits of one word.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.cubes import Cubes
from harsanyi._core.lattice import Array, Floats
from harsanyi._trees.grove import Grove

MOST_CUBES = 1 << 23
_WORD = 64  # background rows that travel together


@dataclass(frozen=True, eq=False)
class Walk:
    """Field names are keys in stored runs: add fields with defaults, and rename none."""

    grove: Grove
    background: Floats  # (rows, features)

    def cubes(self, row: Floats) -> Cubes:
        """The game of one encoded row."""
        from harsanyi._trees.kernel import walk

        grove, (everyone, lefts) = self.grove, self._words
        turns = grove.splits.turns(row[None])[:, 0]
        width, room = 2 * -(-grove.n // 64), 1 << 17
        while room <= MOST_CUBES:
            keys, weights = np.zeros((room, width), np.uint64), np.zeros(room)
            count = walk(
                self._nodes, grove.value, grove.roots, turns, everyone, lefts, keys, weights
            )
            if count < room:
                present, absent = np.hsplit(keys[:count], 2)
                found = Cubes(grove.n, present, absent, weights[:count] / len(self.background))
                return Cubes.joined([Cubes.constant(grove.n, grove.constant), found])
            room *= 4
        raise ValueError(
            f"These trees and {len(self.background):,} background rows give this row more than "
            f"{MOST_CUBES:,} distinct paths, which is the limit. Use fewer background rows."
        )

    @cached_property
    def _nodes(self) -> Array:
        """All that the walk reads of a node, side by side in memory."""
        grove = self.grove
        return np.column_stack([grove.children, grove.split, grove.variable]).astype(np.int32)

    @cached_property
    def _words(self) -> tuple[Array, Array]:
        """For each 64 background rows, the word of all and, by split, of those that go left."""
        parts = np.split(self.background, range(_WORD, len(self.background), _WORD))
        everyone = np.array([(1 << len(part)) - 1 for part in parts], np.uint64)
        return everyone, np.array([cubes.pack(self.grove.splits.turns(p))[:, 0] for p in parts])
