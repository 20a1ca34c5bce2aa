"""Exact Shapley values of many rows, and what each variable adds last.

Take a leaf of value w, a row that fails the slots X, and a share s of the background that fails
the slots F. If F and X do not meet, the leaf is reached when F is present and X is absent. With
a = |F| and m = |X|, each variable of F then gains w s B(a, m + 1), and each of X loses
w s B(a + 1, m), where B is Euler's beta function.

A leaf with few slots tabulates the outcome for every X, and rows look theirs up. For any other,
each F finds its few rows by ANDing conditions. Both add to a line of numbers for each row, one a
slot, and a slot's number is moved to its variable only when the next leaf has another there.
"""

from functools import lru_cache
from math import comb
from typing import Any, NamedTuple

import numpy as np

from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats
from harsanyi._trees.background import Background, Patterns, all_entries, share_of, write_slot
from harsanyi._trees.flat import Paths
from harsanyi._trees.kernels import (
    ALL,
    BYTE_BITS,
    ONE,
    add_eight,
    add_where,
    aligned_zeros,
    compiled,
    compiled_part,
    count_bits,
    find_rows,
    in_threads,
    lowest_bit,
    negation,
    room_for_rows,
)

_TABULATED = 16  # the most slots of a leaf with a table
_MOST_PARTS = 32  # of the leaves, for threads; their number goes by the forest alone


class _Entries(NamedTuple):
    """Room for one leaf's background patterns."""

    planes: Bits  # (planes, entries / 8)
    fails: Array  # the same as bytes
    shares: Floats
    places: Array  # by pattern, its entry while duplicates are joined, and else -1

    @classmethod
    def empty(cls, planes: int, count: int, patterns: int) -> "_Entries":
        fails = np.zeros((planes, count), np.uint8)
        return cls(fails.view(np.uint64), fails, np.empty(count), np.full(patterns, -1))


class _Rows(NamedTuple):
    """Room for what is known of each row at one leaf."""

    lines: Floats  # (planes, rows, 8): what its slots have gathered
    planes: Bits  # the slots whose condition is false,
    false: Array  # the same as bytes,
    failed: Array  # and the slots that it fails, which differ by the negations
    losses: Floats
    words: Bits  # three lines of bits
    found: Array  # two lists of rows

    @classmethod
    def empty(cls, planes: int, count: int) -> "_Rows":
        false, failed = np.zeros((2, planes, count), np.uint8)
        lines, words = aligned_zeros(planes, count, 8), np.zeros((3, count // 64), np.uint64)
        found = np.stack([room_for_rows(count // 64)] * 2)
        return cls(lines, false.view(np.uint64), false, failed, np.zeros(count), words, found)


def shapley_values(
    background: Background, conditions: Bits, planned_rows: int, threads: int | None
) -> tuple[Floats, Floats]:
    """Compute Shapley values and v(N) - v(N without j), both of shape (variables, padded rows).

    `planned_rows` stands for the size of a block where a leaf's method is chosen, so that a row's
    digits do not depend on the rows that come with it.
    """
    forest, patterns = background.forest, background.patterns
    paths, rows, leaves = forest.paths, 64 * conditions.shape[1], len(forest.paths.values)
    planes, tabulated = max(2, -(-forest.longest // 8)), 1 << min(forest.longest, _TABULATED)
    entries, beta = 64 * -(-int(patterns.sizes.max(initial=0)) // 64), _beta(forest.longest + 1)
    parts = int(np.clip(leaves // max(500, 8 * forest.n), 1, _MOST_PARTS))

    def work(part: int) -> Floats:
        first, last = part * leaves // parts, (part + 1) * leaves // parts
        values = np.zeros((2, forest.n, rows))
        room, own = _Entries.empty(planes, entries, tabulated), _Rows.empty(planes, rows)
        table = aligned_zeros(2, tabulated, 8), np.zeros((tabulated, 2))
        span, state = (paths, patterns, conditions, first, last), np.full((3, 8 * planes), -1)
        _add_values(*span, planned_rows, beta, values[0], room, own, *table, state)
        _add_last_steps(*span, values[1], own.words, own.found)
        return values

    results = in_threads(work, range(parts), threads)
    total = next(results)
    for values in results:
        total += values
    return forest.rounded(total[0]), forest.rounded(total[1])


@lru_cache(maxsize=8)
def _beta(most: int) -> Floats:
    """Tabulate B(a, b) up to `most`, with 0 where a or b is."""
    table = np.zeros((most + 1, most + 1))
    for a in range(1, most + 1):
        table[a, 1 : most + 2 - a] = [1 / (a * comb(a + b, a)) for b in range(most + 1 - a)]
    return table


@compiled
def _add_values(
    paths: Paths,
    patterns: Patterns,
    conditions: Bits,
    first: int,
    last: int,
    planned_rows: int,
    beta: Floats,
    values: Floats,
    entries: _Entries,
    rows: _Rows,
    table: Floats,  # (2, patterns, 8): what the rows are still to look up
    potentials: Floats,
    state: Array,
) -> None:
    """Add the Shapley values from the leaves `first` to `last`."""
    variables, current, negated = state[0], state[1], state[2]  # by slot, slot and plane
    length: Any = np.int64(0)  # the slots of the last leaf; a literal 0 would compile parts twice
    waiting = length  # those of the table
    for leaf in range(first, last + 1):
        start, before = paths.starts[leaf], length
        length = paths.starts[leaf + 1] - start if leaf < last else 0
        # Two leaves that differ only in a negation, as most siblings do, share one look-up.
        same = length == before
        for slot in range(length):
            same &= paths.literals[start + slot] >> 1 == current[slot]
        if waiting and not same:
            _look_up(table, waiting, rows.false, rows.lines)
            waiting = 0
        for slot in range(max(length, before)):
            variable = paths.variables[start + slot] if slot < length else -1
            if variable != variables[slot] and variables[slot] >= 0:
                _move(rows.lines[slot >> 3], slot & 7, values[variables[slot]])
            variables[slot] = variable
        if leaf == last:
            break
        for plane in range(len(rows.planes)):
            negated[plane] = 0
        for slot in range(length):
            literal = paths.literals[start + slot]
            negated[slot >> 3] |= (literal & 1) << (slot & 7)
            if literal >> 1 != current[slot]:
                current[slot] = literal >> 1
                write_slot(rows.planes[slot >> 3], slot, conditions[literal >> 1], ALL)
        count = _read_entries(paths, patterns, leaf, entries)
        if _table_pays(entries, count, length, planned_rows):
            flips = negated[0] | negated[1] << 8
            _tabulate(entries, count, length, flips, beta, potentials, table)
            waiting = length
        else:
            literals = paths.literals[start : start + length]
            _add_matches(entries, count, literals, negated, conditions, beta, rows)


@compiled_part
def _move(lines: Floats, lane: int, values: Floats) -> None:
    at = np.uint64(lane)
    for row in range(len(values)):
        values[row] += lines[row, at]
        lines[row, at] = 0


@compiled_part
def _read_entries(paths: Paths, patterns: Patterns, leaf: int, entries: _Entries) -> int:
    """Write a leaf's patterns with their shares of its value, and count them."""
    start, size = paths.starts[leaf], patterns.sizes[leaf]
    length, words = paths.starts[leaf + 1] - start, (size + 63) >> 6
    planes, fails, shares, places = entries
    for plane in range(len(planes)):
        for i in range(8 * words):
            planes[plane, i] = 0
    for slot in range(length):
        at = patterns.slot_words[start + slot]
        write_slot(planes[slot >> 3], slot, patterns.fails[at : at + words], ~ALL)
    given, value = patterns.shares[patterns.share_starts[leaf] :], paths.values[leaf]
    for entry in range(size):
        shares[entry] = value * given[entry]
    if length > _TABULATED:
        return int(size)
    count = 0
    for entry in range(size):
        low, high, share = fails[0, entry], fails[1, entry], shares[entry]
        place = places[low | high << 8]
        if place < 0:
            places[low | high << 8] = count
            fails[0, count], fails[1, count], shares[count] = low, high, share
            count += 1
        else:
            shares[place] += share
    for entry in range(count):
        places[fails[0, entry] | fails[1, entry] << 8] = -1
    return count


@compiled_part
def _table_pays(entries: _Entries, count: int, length: int, rows: int) -> bool:
    """Compare the two methods' costs, in nanoseconds as measured."""
    if length > _TABULATED:
        return False
    fails, matches = entries.fails, 0
    for entry in range(count):
        matches += 1 << (length - count_bits(fails[0, entry] | fails[1, entry] << 8))
    table = 1.5 * matches + (length << length) + rows * (1 + (length > 8))
    return bool(table < count * (20 + rows / 16) + 4 * rows * matches / (1 << length))


@compiled_part
def _tabulate(
    entries: _Entries,
    count: int,
    length: int,
    flips: int,
    beta: Floats,
    potentials: Floats,
    table: Floats,
) -> None:
    """Add a leaf's values for every X to the table, at X XOR `flips`.

    Let P[X] and Q[X] be the sums of w s B(a, m) and w s B(a, m + 1) over the non-empty F that do
    not meet X. Slot i gets Q[X] - P[X with i] and, if it is in X, loses 1 / m of the empty F's.
    """
    fails, everything, passing = entries.fails, (1 << length) - 1, 0.0
    for entry in range(count):
        pattern, share = fails[0, entry] | fails[1, entry] << 8, entries.shares[entry]
        if not pattern:
            passing = share
            continue
        weights = beta[count_bits(pattern)]
        free = failed = np.uint64(everything ^ pattern)
        for _ in range(1 << count_bits(free)):
            m = np.uint64(count_bits(failed))
            potentials[failed, 0] += share * weights[m]
            potentials[failed, 1] += share * weights[m + ONE]
            failed = (failed - ONE) & free
    for x in range(everything + 1):
        own, at = potentials[x, 1], np.uint64(x ^ flips)
        loss = passing * beta[1, count_bits(x)]
        for slot in range(length):
            gain = own - potentials[np.uint64(x | 1 << slot), 0] - loss * (x >> slot & 1)
            table[np.uint64(slot >> 3), at, slot & 7] += gain
        potentials[x, 0] = potentials[x, 1] = 0  # only smaller patterns read them


@compiled_part
def _look_up(table: Floats, length: int, rows: Array, lines: Floats) -> None:
    """Add each row's entry of the table to its line, and empty the table."""
    low, high, kept = rows[0], rows[1], (1 << length) - 1
    for plane in range((length + 7) >> 3):
        own, target = table[plane], lines[plane]
        if length <= 8:
            for row in range(len(low)):
                add_eight(target, 8 * row, 1.0, own, 8 * (low[row] & kept))
        else:
            for row in range(len(low)):
                add_eight(target, 8 * row, 1.0, own, 8 * ((low[row] | high[row] << 8) & kept))
        for pattern in range(kept + 1):
            add_eight(own, 8 * pattern, -1.0, own, 8 * pattern)


@compiled_part
def _add_matches(
    entries: _Entries,
    count: int,
    literals: Array,
    negated: Array,
    conditions: Bits,
    beta: Floats,
    rows: _Rows,
) -> None:
    """For each of a leaf's patterns F, find the rows that pass all of F, and add their shares."""
    fails, planes, size = entries.fails, (len(literals) + 7) >> 3, len(rows.losses)
    lines, failed, losses, found = rows.lines, rows.failed, rows.losses, rows.found[0]
    holds, matched = rows.words[0], rows.words[1]
    for plane in range(planes):
        kept, flips = (1 << min(len(literals) - 8 * plane, 8)) - 1, negated[plane]
        own, false = failed[plane], rows.false[plane]
        for row in range(size):
            own[row] = (false[row] ^ flips) & kept
    for w in range(len(holds)):
        holds[w], matched[w] = ALL, 0
    for entry in range(count):
        a, share = 0, entries.shares[entry]
        for plane in range(planes):
            pattern = np.uint64(fails[plane, entry])
            while pattern:
                literal = literals[8 * plane + lowest_bit(pattern)]
                words, flip = conditions[literal >> 1], negation(literal)
                for w in range(len(holds)):
                    holds[w] &= words[w] ^ flip
                pattern, a = pattern & (pattern - ONE), a + 1
        gain, loss = beta[a], beta[a + 1]
        for i in range(find_rows(holds, found)):
            at, m = found[i], np.uint64(0)
            for plane in range(planes):
                m += np.uint64(count_bits(failed[plane, at]))
            losses[at] -= share * loss[m]
            for plane in range(planes):
                bits = 8 * fails[plane, entry]
                add_eight(lines, 8 * (plane * size + at), share * gain[m + ONE], BYTE_BITS, bits)
        for w in range(len(holds)):
            holds[w], matched[w] = ALL, matched[w] | holds[w]
    for i in range(find_rows(matched, found)):
        at = found[i]
        for plane in range(planes):
            add_eight(lines, 8 * (plane * size + at), losses[at], BYTE_BITS, 8 * failed[plane, at])
        losses[at] = 0


@compiled
def _add_last_steps(
    paths: Paths,
    patterns: Patterns,
    conditions: Bits,
    first: int,
    last: int,
    steps: Floats,
    words: Bits,
    found: Array,
) -> None:
    """Add v(N) - v(N without j), which concerns only rows that fail no slot of a leaf but j's."""
    never, twice, holds = words[0], words[1], words[2]
    for leaf in range(first, last):
        for w in range(len(holds)):
            never[w], twice[w] = ALL, 0
        for slot in range(paths.starts[leaf], paths.starts[leaf + 1]):
            passes, flip = conditions[paths.literals[slot] >> 1], negation(paths.literals[slot])
            for w in range(len(holds)):
                twice[w] |= ~(never[w] | passes[w] ^ flip)
                never[w] &= passes[w] ^ flip
        count, value = find_rows(never, found[0]), paths.values[leaf]
        for slot in range(paths.starts[leaf], paths.starts[leaf + 1]):
            passes, flip = conditions[paths.literals[slot] >> 1], negation(paths.literals[slot])
            anywhere = np.uint64(count)
            for w in range(len(holds)):
                holds[w] = ~(twice[w] | passes[w] ^ flip)
                anywhere |= holds[w]
            failing, own = 0.0, steps[paths.variables[slot]]
            for w in range((patterns.sizes[leaf] + 63) >> 6 if anywhere else 0):
                entries = patterns.fails[patterns.slot_words[slot] + w]
                entries &= all_entries(patterns.sizes[leaf], w)
                failing += share_of(entries, patterns.shares, patterns.share_starts[leaf] + 64 * w)
            for i in range(count):
                own[found[0, i]] += value * failing
            if anywhere:
                add_where(own, holds, value * (failing - 1), found[1])
