"""How callers name variables and concepts."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import NamedTuple

from harsanyi._core.checks import listing
from harsanyi._core.lattice import Positions


class AnyOf:
    """The key of an OR concept, which counts when any of its variables is present.

    `summary[AnyOf("cheap", "free")]` is its effect, where a tuple would ask for an AND concept.
    Two keys are equal if they hold the same variables, in any order.
    """

    __slots__ = ("_variables",)

    def __init__(self, *variables: str | int) -> None:
        if not variables or not all(isinstance(item, str | Integral) for item in variables):
            raise TypeError(
                f'AnyOf takes names or positions, as in AnyOf("a", "b"), but got {variables!r}.'
            )
        self._variables = tuple(dict.fromkeys(variables))

    def __iter__(self) -> Iterator[str | int]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyOf) and set(self) == set(other)

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def __repr__(self) -> str:
        return f"AnyOf({', '.join(map(repr, self))})"


Concept = tuple[str, ...]  # the names of an AND's variables
Key = Concept | AnyOf


def gate_of(key: Key) -> str:
    return "or" if isinstance(key, AnyOf) else "and"


def unordered(key: Key) -> frozenset[str] | AnyOf:
    """Make a key that is the same for any order of its variables, and differs between the gates."""
    return key if isinstance(key, AnyOf) else frozenset(key)


class Term(NamedTuple):
    """A concept by the positions of its variables, and its gate."""

    members: Positions
    is_or: bool = False

    def key(self, names: tuple[str, ...]) -> Key:
        variables = tuple(names[position] for position in self.members)
        return AnyOf(*variables) if self.is_or else variables


def term_of(key: object, names: tuple[str, ...]) -> Term:
    """Find the concept that a key stands for. One variable alone is an AND under either gate."""
    if isinstance(key, AnyOf):
        members = positions_of(tuple(key), names)
        return Term(members, len(members) > 1)
    return Term(positions_of(key, names))


def positions_of(key: object, names: tuple[str, ...]) -> Positions:
    """Find the sorted positions of a name, a position, or a collection of them."""
    if isinstance(key, AnyOf):
        raise TypeError(
            f"Expected a set of variables, but got the OR concept {key!r}. Use a tuple."
        )
    items = key if isinstance(key, Iterable) and not isinstance(key, str) else [key]
    return tuple(sorted({_position(item, names) for item in items}))


def _position(item: object, names: tuple[str, ...]) -> int:
    if isinstance(item, str):
        if item not in names:
            raise KeyError(f"There is no variable {item!r}. The variables are {listing(names)}.")
        return names.index(item)
    if isinstance(item, bool) or not isinstance(item, Integral):
        raise TypeError(f"A variable is a name or a position, but got {item!r}.")
    if not 0 <= int(item) < len(names):
        raise IndexError(f"There is no position {item}: they run from 0 to {len(names) - 1}.")
    return int(item)
