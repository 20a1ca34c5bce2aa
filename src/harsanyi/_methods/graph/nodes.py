"""The nodes of an And-Or graph, as the code that evaluates and draws it sees them."""

from dataclasses import dataclass
from functools import cached_property

from harsanyi._core import wording
from harsanyi._core.lattice import Floats, Positions
from harsanyi._core.result import Result
from harsanyi._methods.graph import layout


@dataclass(frozen=True, eq=False)
class Nodes:
    summary: Result
    description_length: float
    rows: tuple[int, ...]  # of the summary, strongest first
    # The children of every node: the n variables (none), the coalitions, then the concepts.
    children: tuple[Positions, ...]

    @property
    def first_concept(self) -> int:
        return len(self.children) - len(self.rows)

    @property
    def effects(self) -> Floats:
        return self.summary.terms.mean[list(self.rows)]

    @property
    def coalitions(self) -> tuple[tuple[str, ...], ...]:
        names = self.summary.names
        shared = range(len(names), self.first_concept)
        return tuple(tuple(names[leaf] for leaf in self.leaves(node)) for node in shared)

    @property
    def count(self) -> int:
        return len({child for own in self.children for child in own}) + len(self.rows) + 1

    @property
    def edges(self) -> int:
        return sum(map(len, self.children)) + len(self.rows)

    @property
    def description(self) -> str:
        return (
            f"And-Or graph of {wording.counted(len(self.rows), 'concept')} "
            f"(R² = {wording.r2_text(self.summary.evidence.r2)}): "
            f"{wording.counted(len(self.coalitions), 'shared coalition')}, "
            f"{wording.counted(self.count, 'node')}, {wording.counted(self.edges, 'edge')}"
        )

    @cached_property
    def places(self) -> dict[int, layout.Point]:
        return layout.place(self.children, len(self.summary.names), self.first_concept)

    def below(self, node: int) -> set[int]:
        """The node and all that it depends on."""
        return {node}.union(*map(self.below, self.children[node]))

    def leaves(self, node: int) -> list[int]:
        return sorted(leaf for leaf in self.below(node) if not self.children[leaf])
