"""The nodes of an And-Or graph, as the code that evaluates and draws it sees them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from harsanyi._core import wording
from harsanyi._core.concepts import Concepts
from harsanyi._core.keys import Key, Term
from harsanyi._core.lattice import Floats, Positions
from harsanyi._solve.graph import layout

_LEAVES = 30  # variables past which a drawing bundles those that play the same part,
_BUNDLE = 6  # where there are at least this many


@dataclass(frozen=True, eq=False)
class Nodes:
    summary: Concepts
    description_length: float
    rows: tuple[int, ...]  # of the summary, strongest first
    # The children of every node: the n variables (none), the coalitions, then the concepts.
    children: tuple[Positions, ...]
    ors: frozenset[int]  # the nodes that any one child switches on; the others need all

    @property
    def first_concept(self) -> int:
        return len(self.children) - len(self.rows)

    @property
    def effects(self) -> Floats:
        return self.summary.terms.mean[list(self.rows)]

    @property
    def coalitions(self) -> tuple[Key, ...]:
        names = self.summary.names
        shared = range(len(names), self.first_concept)
        return tuple(self.term(node).key(names) for node in shared)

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
            f"(R² = {wording.r2_text(self.summary.r2)}): "
            f"{wording.counted(len(self.coalitions), 'shared coalition')}, "
            f"{wording.counted(self.count, 'node')}, {wording.counted(self.edges, 'edge')}"
        )

    @cached_property
    def bundles(self) -> dict[int, Positions]:
        """Many variables that lead into the very same nodes, by the one that is drawn for all."""
        parents, groups = defaultdict(list), defaultdict(list)
        for node, own in enumerate(self.children):
            for leaf in (child for child in own if not self.children[child]):
                parents[leaf].append(node)
        for leaf, above in parents.items():
            groups[tuple(above)].append(leaf)
        if len(parents) <= _LEAVES:
            return {}
        return {group[0]: tuple(group) for group in groups.values() if len(group) >= _BUNDLE}

    @cached_property
    def drawn_children(self) -> list[Positions]:
        hidden = {leaf for group in self.bundles.values() for leaf in group[1:]}
        return [tuple(child for child in own if child not in hidden) for own in self.children]

    @cached_property
    def places(self) -> dict[int, layout.Point]:
        return layout.place(self.drawn_children, len(self.summary.names), self.first_concept)

    def leaf_labels(self, letters: int, longest: int, *, baselines: bool) -> dict[int, list[str]]:
        """The lines beside each variable that is drawn, as `captions.label_lines` breaks them."""
        return {
            leaf: [f"{len(self.bundles[leaf]):,} other variables"]
            if leaf in self.bundles
            else wording.label_lines(
                self.summary.names, self.summary.subject, leaf, letters, longest, baselines
            )
            for leaf in self.places
            if not self.children[leaf]
        }

    def below(self, node: int) -> set[int]:
        """The node and all that it depends on."""
        return {node}.union(*map(self.below, self.children[node]))

    def term(self, node: int) -> Term:
        """The variables under a node, and its gate."""
        leaves = sorted(leaf for leaf in self.below(node) if not self.children[leaf])
        return Term(tuple(leaves), node in self.ors)
