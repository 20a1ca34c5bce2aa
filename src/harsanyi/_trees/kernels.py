"""What the compiled loops share: bit tricks, sums of conjunctions, and a pool of threads.

Many rows travel as the bits of 64-bit words. A *condition* is one line of such words, which says
for each row whether it holds. A *literal* is twice a condition's number, plus 1 for its negation.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, mask_range

T = TypeVar("T")
R = TypeVar("R")

ALL, ONE = ~np.uint64(0), np.uint64(1)
BYTE_BITS = mask_range(0, 256, 8).astype(np.float64).ravel()  # byte b's 8 bits start at 8 b
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_DENSE = 4  # rows in a word, from which adding to all 64 is quicker than finding them


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function on its first call, and keep the machine code on disk if possible.

    It cannot allocate, so its caller passes in all room. That spares it the counting of references.
    """
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


def compiled_part(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls, which takes less time."""
    return compiled(function, no_cpython_wrapper=True)


def _instruction(generator: Callable[..., Any]) -> Any:
    """Make a function for compiled code from one that writes its LLVM instructions."""
    return intrinsic(generator)


def in_threads(work: Callable[[T], R], tasks: Sequence[T], threads: int | None) -> Iterator[R]:
    """Yield the tasks' results in order, so that no sum of them depends on the threads.

    By default all cores work, or as many as OMP_NUM_THREADS or NUMBA_NUM_THREADS allows.
    """
    if threads is None:
        allowed = os.environ.get("OMP_NUM_THREADS", "")
        threads = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        threads = min(threads, int(allowed)) if allowed.isdigit() else threads
    if min(threads, len(tasks)) <= 1:
        yield from map(work, tasks)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, tasks)


@_instruction
def count_bits(typing: Any, word: Any) -> Any:
    """Count the bits that are set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), generate


@_instruction
def lowest_bit(typing: Any, word: Any) -> Any:
    """Find the place of the lowest bit that is set, or 64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.uint64), generate


@_instruction
def add_eight(typing: Any, target: Any, at: Any, factor: Any, source: Any, start: Any) -> Any:
    """Do `target.flat[at : at + 8] += factor * source.flat[start : start + 8]` as one vector.

    numba would unroll so short a loop into scalars. Both arrays are contiguous float64.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), 8)

        def address(array: int) -> Any:
            data = context.make_array(signature.args[array])(
                context, builder, arguments[array]
            ).data
            return builder.bitcast(builder.gep(data, [arguments[array + 1]]), vector.as_pointer())

        factors = ir.Constant(vector, ir.Undefined)
        for lane in range(8):
            factors = builder.insert_element(factors, arguments[2], ir.IntType(32)(lane))
        into = address(0)
        step = builder.fmul(factors, builder.load(address(3), align=8), flags=["contract"])
        total = builder.fadd(builder.load(into, align=8), step, flags=["contract"])
        builder.store(total, into, align=8)

    return numba.void(target, numba.int64, numba.float64, source, numba.int64), generate


def aligned_zeros(*shape: int) -> Floats:
    """Make zeros that start on a cache line, so that no vector of eight lies across two."""
    size = int(np.prod(shape))
    room = np.zeros(size + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)


@compiled_part
def negation(literal: int) -> Any:
    """Return the word whose XOR turns a literal's condition into the literal."""
    return np.uint64(-(literal & 1))


@compiled_part
def find_rows(words: Array, rows: Array) -> int:
    """Write the places of all set bits to `rows`, and count them.

    A word's first two are written unasked, which spares most of the mispredicted branches.
    """
    count = np.uint64(0)
    for w in range(len(words)):
        word, at = words[w], count
        count += np.uint64(count_bits(word))
        for _ in range(2):
            rows[at] = 64 * w + lowest_bit(word)
            word, at = word & (word - ONE), at + ONE
        while word:
            rows[at] = 64 * w + lowest_bit(word)
            word, at = word & (word - ONE), at + ONE
    return np.int64(count)  # type: ignore[return-value]


def room_for_rows(words: int) -> Array:
    """Make the array that `find_rows` writes to."""
    return np.empty(64 * words + 2, np.uint32)


@compiled_part
def conjoin(literals: Array, conditions: Bits, first_word: int, holds: Array) -> bool:
    """Write to `holds` where all literals hold, from a word on, and tell if that is anywhere."""
    anywhere = np.uint64(0)
    for w in range(len(holds)):
        holds[w] = ALL
    for i in range(len(literals)):
        words, flip = conditions[literals[i] >> 1, first_word:], negation(literals[i])
        for w in range(len(holds)):
            holds[w] &= words[w] ^ flip
    for w in range(len(holds)):
        anywhere |= holds[w]
    return bool(anywhere)


@compiled_part
def add_where(sums: Floats, holds: Array, weight: float, rows: Array) -> None:
    """Add a weight to the sums of the rows whose bits are set."""
    count = 0
    for w in range(len(holds)):
        count += count_bits(holds[w])
    if count >= _DENSE * len(holds):
        for w in range(len(holds)):
            word = np.int64(holds[w])
            for byte in range(8):
                add_eight(sums, 64 * w + 8 * byte, weight, BYTE_BITS, 8 * (word >> 8 * byte & 255))
    elif count:
        for i in range(find_rows(holds, rows)):
            sums[rows[i]] += weight


class Conjunctions(NamedTuple):
    """Some sums of terms. A term adds its weight in the rows where all its literals hold."""

    bounds: Array  # int64: each sum's first term, and then the number of terms
    starts: Array  # int64: each term's first literal, likewise
    literals: Array  # int32
    weights: Floats

    @classmethod
    def joined(cls, parts: Sequence["Conjunctions"]) -> "Conjunctions":
        """List the sums of all parts, one after another."""

        def offsets(ends: list[Array]) -> Array:
            return np.cumsum(np.concatenate([[0], *map(np.diff, ends)]))

        return cls(
            offsets([part.bounds for part in parts]),
            offsets([part.starts for part in parts]),
            np.concatenate([np.zeros(0, np.int32), *(part.literals for part in parts)]),
            np.concatenate([np.zeros(0), *(part.weights for part in parts)]),
        )

    def values(self, conditions: Bits) -> Floats:
        """Compute the sums, in an array of shape (sums, 64 times the words of a condition)."""
        values = aligned_zeros(len(self.bounds) - 1, 64 * conditions.shape[1])
        self.add_to(values, conditions, 0)
        return values

    def add_to(self, values: Floats, conditions: Bits, first_word: int) -> None:
        """Add each sum to its line of `values`, for the rows from a word on."""
        holds = np.empty(values.shape[1] // 64, np.uint64)
        _add_conjunctions(*self, conditions, first_word, values, holds, room_for_rows(len(holds)))


@compiled
def _add_conjunctions(
    bounds: Array,
    starts: Array,
    literals: Array,
    weights: Floats,
    conditions: Bits,
    first_word: int,
    values: Floats,
    holds: Array,
    rows: Array,
) -> None:
    for line in range(len(bounds) - 1):
        sums = values[line]
        for term in range(bounds[line], bounds[line + 1]):
            if conjoin(literals[starts[term] : starts[term + 1]], conditions, first_word, holds):
                add_where(sums, holds, weights[term], rows)


def merged(keys: Bits, weights: Floats) -> tuple[Bits, Floats]:
    """Add up the weights of equal rows of `keys`, in place, and return the distinct ones."""
    table = np.full(1 << len(keys).bit_length() + 1, -1, np.int32)
    count = _merge(keys, weights, table)
    return keys[:count], weights[:count]


@compiled
def _merge(keys: Bits, weights: Floats, table: Array) -> int:
    count, width = 0, keys.shape[1]
    for row in range(len(keys)):
        code = np.uint64(0)
        for i in range(width):
            code = (code ^ code >> np.uint64(29) ^ keys[row, i]) * _MIXER
        slot = np.int64(code >> np.uint64(32))
        while True:
            slot = (slot + 1) & (len(table) - 1)
            place = table[slot]
            if place < 0:
                for i in range(width):
                    keys[count, i] = keys[row, i]
                table[slot], weights[count] = count, weights[row]
                count += 1
                break
            same = True
            for i in range(width):
                same &= keys[place, i] == keys[row, i]
            if same:
                weights[place] += weights[row]
                break
    return count


class Collector:
    """Runs kernels that write keys and weights while they fit, and return how many they have."""

    def __init__(self, width: int, guess: int) -> None:
        self._keys, self._weights = np.empty((guess, width), np.uint64), np.empty(guess)

    def __call__(self, emit: Callable[..., int], *arguments: Any) -> tuple[Bits, Floats]:
        """Return the distinct keys that a kernel writes, and the sums of their weights."""
        while (count := emit(*arguments, self._keys, self._weights)) > len(self._keys):
            self._keys = np.empty((2 * count, self._keys.shape[1]), np.uint64)
            self._weights = np.empty(2 * count)
        keys, weights = merged(self._keys[:count], self._weights[:count])
        return keys.copy(), weights.copy()
