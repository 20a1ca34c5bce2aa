"""What the readers of trees share: a memory of what was read, and sums of forests."""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from harsanyi._core.lattice import Array, Floats
from harsanyi._trees.forest import Forest, Tree

T = TypeVar("T")

_REMEMBERED = 8  # readings of models
_memory: dict[bytes, Any] = {}
_memory_lock = Lock()


def remembered(content: Iterable[Any], read: Callable[[], T]) -> T:
    """Return what `read` gave when it last saw the same buffers, or else call it."""
    digest = hashlib.sha256()
    for buffer in content:
        digest.update(buffer)
    key = digest.digest()
    found: T = _memory.get(key) or read()
    with _memory_lock:
        _memory.pop(key, None)
        _memory[key] = found
        if len(_memory) > _REMEMBERED:
            del _memory[next(iter(_memory))]
    return found


def one_to_one(width: int) -> tuple[tuple[int, ...], ...]:
    """Make the `sources` of a forest whose features are the input's columns."""
    return tuple((column,) for column in range(width))


def leaf_values(values: Array, output: int, width: int) -> Floats:
    """Spread the values of a tree that adds to one output to shape (nodes, width)."""
    spread = np.zeros((len(values), width))
    spread[:, output] = values
    return spread


def total(trees: Sequence[Tree], features: Floats) -> Floats:
    """Add up the leaves that the first row reaches."""
    return np.asarray(sum(tree.values[tree.leaves(features[:1])[0]] for tree in trees))


def reachable(tree: Tree) -> Tree:
    """Drop the nodes that no path from the root reaches, such as those left over from pruning."""
    is_child = np.zeros(len(tree.left) + 1, dtype=bool)  # the last place takes the leaves' -1
    is_child[tree.left] = is_child[tree.right] = True
    if is_child[1:-1].all():
        return tree
    levels = [np.zeros(1, np.intp)]
    while len(inner := levels[-1][tree.left[levels[-1]] >= 0]):
        levels.append(np.concatenate([tree.left[inner], tree.right[inner]]))
    kept = np.sort(np.concatenate(levels))
    number = np.full(len(tree.left) + 1, -1)
    number[kept] = np.arange(len(kept))
    return Tree(
        left=number[tree.left[kept]],
        right=number[tree.right[kept]],
        feature=tree.feature[kept],
        threshold=tree.threshold[kept],
        missing_left=tree.missing_left[kept],
        values=tree.values[kept],
        categories={int(number[n]): c for n, c in tree.categories.items() if number[n] >= 0},
    )


@dataclass(frozen=True)
class _OnColumns:
    """Encodes the columns of a wider batch that `select` takes from it."""

    encode: Callable[[Any], Floats]
    select: Callable[[Any], Any]

    def __call__(self, batch: Any) -> Floats:
        return self.encode(self.select(batch))


def on_columns(forest: Forest, places: Sequence[int], select: Callable[[Any], Any]) -> Forest:
    """Move a forest to a wider table, where its columns are at `places` and `select` takes them."""
    sources = tuple(tuple(places[column] for column in own) for own in forest.sources)
    return replace(forest, encode=_OnColumns(forest.encode, select), sources=sources)


def added(forests: Sequence[Forest], weights: Sequence[Floats]) -> Forest:
    """Join forests into one, whose outputs are the sum of each one's outputs @ its weights.

    Forests that encode alike share their features, and trees of one shape become one tree. So
    what two models have in common cancels exactly in their difference.
    """
    starts: dict[object, int] = {}  # the first feature of each distinct encoding
    encoders: list[Callable[[Any], Floats]] = []
    sources: list[tuple[int, ...]] = []
    trees: dict[bytes, Tree] = {}
    for forest, weight in zip(forests, weights, strict=True):
        if (key := _encoding_key(forest)) not in starts:
            starts[key] = len(sources)
            encoders.append(forest.encode)
            sources += forest.sources
        seen: dict[bytes, int] = {}
        for tree in forest.trees:
            feature = np.where(tree.left < 0, 0, tree.feature + starts[key])
            moved = replace(tree, feature=feature, values=tree.values @ weight)
            shape = _shape_key(moved)
            seen[shape] = seen.get(shape, 0) + 1
            shape += str(seen[shape]).encode()  # a forest's own trees stay apart
            if shape in trees:
                moved = replace(moved, values=moved.values + trees[shape].values)
            trees[shape] = moved

    def encode(batch: Any) -> Floats:
        return np.hstack([encoder(batch) for encoder in encoders])

    offset = np.sum([one.offset @ w for one, w in zip(forests, weights, strict=True)], axis=0)
    return Forest(tuple(trees.values()), offset, forests[0].output, encode, tuple(sources))


def _encoding_key(forest: Forest) -> object:
    """Make a key that is equal only for forests that turn the same batch into the same features."""
    import cloudpickle

    encode = forest.encode.encode if isinstance(forest.encode, _OnColumns) else forest.encode
    try:
        return cloudpickle.dumps(encode), forest.sources
    except (pickle.PicklingError, TypeError):
        return id(forest)


def _shape_key(tree: Tree) -> bytes:
    splits = (tree.left, tree.right, tree.feature, tree.missing_left)
    parts = [*splits, np.where(tree.left < 0, 0, tree.threshold)]
    parts += [np.array([node, *codes]) for node, codes in tree.categories.items()]
    return hashlib.sha256(pickle.dumps([part.tobytes() for part in parts])).digest()
