"""Each tier's rows in order of distance, lined up against the seats that earlier tiers hold.

A test row has K seats, empty at first. A row beyond the K-th nearest row of the earlier tiers can
never take one, so it is dropped unsorted: only the first tier pays for a full sort.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.compiled import kernel, lean_kernel
from apportion.neighbours.radix import sort_spans

#: Two distances tie when they differ by at most TOLERANCE times themselves plus ROUNDING times the
#: test row's length, which covers the rounding that shifting or scaling leaves in coordinates.
TOLERANCE = 1e-11
ROUNDING = 4 * np.finfo(np.float64).eps

#: A ranked row is `row << ROW | MATCH | TIED`: it has the test row's label; it ties with the last.
TIED, MATCH, ROW = 1, 2, 2

#: One distance at which earlier rows sit. An empty seat is at infinity; an unused entry counts 0.
_SEAT_FIELDS = [
    ("distance", np.float64),
    ("count", np.int64),  # rows at this distance
    ("total", np.float64),  # how many match; or, under a strict order, the row's target
    ("key", np.uint64),  # breaks ties under a strict order
    ("place", np.int64),  # rows of the tier that are nearer
    ("tied", np.int64),  # rows of the tier that are as near
]
SEAT = np.dtype((np.record, _SEAT_FIELDS))  # records have attributes without Numba too


class Side(NamedTuple):
    """What ranking needs to know of rows, besides their distances."""

    targets: Floats
    keys: Keys


class Lineups(NamedTuple):
    """One line-up for each test row and each tier that can reach its seats."""

    ranked: Array  #: all line-ups' rows, each nearest first
    starts: Ints  #: line-up i is `ranked[starts[i]:starts[i + 1]]`
    tests: Ints
    tiers: Ints
    before: Array  #: (line-ups, K) seats without the tier
    after: Array  #: and with it


def empty_seats(tests: int, k: int) -> Array:
    """The seats of test rows that have seen no training row."""
    seats = np.zeros((tests, k), dtype=SEAT)
    seats["distance"], seats["count"] = np.inf, 1
    return seats


def line_up(
    distances: Floats,
    lengths: Floats,
    train: Side,
    test: Side,
    bounds: Ints,
    seats: Array,
    strict: bool,
    scratch: tuple[Keys, Keys, Array],
) -> Lineups:
    """Rank the rows for some test rows, and seat them in `seats`.

    Args:
        distances: (test rows, rows), with the rows tier by tier. Infinity leaves a row out.
        lengths: The size of each test row's coordinates, for the tolerance.
        bounds: Where each tier starts, and where the last one ends.
        strict: Order tied rows by their key plus the test row's, modulo 2^64. Each tier must come
            in the order of its keys. Else tied rows share seats.
        scratch: A uint64 per distance, a uint64 per row, and a uint32 per distance for the result.
    """
    keys, spare, ranked = scratch
    low_bits = (distances.shape[1] - 1).bit_length() + ROW
    slack = ROUNDING * lengths
    starts, tests, tiers = _pack(
        distances, slack, train.targets, test.targets, bounds, seats, low_bits, keys
    )
    sort_spans(keys, starts, spare)
    _unpack(keys, starts, tests, distances, slack, low_bits, strict, train, test, ranked)
    before, after = np.empty((2, len(tests), seats.shape[1]), dtype=SEAT)
    lineups = Lineups(ranked, starts, tests, tiers, before, after)
    _seat(lineups, distances, slack, train, test, strict, seats)
    return lineups


def rank_listed(to: Floats, matches: int, length: float, keys: Keys, spare: Keys) -> Array:
    """The ranked rows for one test row's distances, where the first `matches` rows match."""
    low_bits = (len(to) - 1).bit_length() + ROW
    ranked = np.empty(_pack_listed(to, matches, low_bits, keys), np.uint32)
    if len(ranked):
        sort_spans(keys, np.array([0, len(ranked)]), spare)
        unbroken = keys[:0], np.uint64(0)
        _unpack_one(keys[: len(ranked)], to, ROUNDING * length, low_bits, *unbroken, ranked)
    return ranked


@kernel
def _reach(distance: float, slack: float) -> float:
    """The farthest distance that ties with this one."""
    return distance + TOLERANCE * distance + slack


@kernel
def _pack(
    distances: Floats,
    slack: Floats,
    targets: Floats,
    test_targets: Floats,
    bounds: Ints,
    seats: Array,
    low_bits: int,
    keys: Keys,
) -> tuple[Ints, Ints, Ints]:
    """Write sort keys, a distance's high bits above the ranked row, for rows within reach."""
    most = len(distances) * (len(bounds) - 1)
    starts, tests, tiers = (
        np.empty(most + 1, np.int64),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
    )
    nearest = np.empty(seats.shape[1])
    size = lineups = 0
    for t in range(len(distances)):
        to, target, k = distances[t], test_targets[t], 0
        for seat in seats[t]:
            for _ in range(min(seat.count, len(nearest) - k)):
                nearest[k] = seat.distance
                k += 1
        for tier in range(len(bounds) - 1):
            first, stop, kth = np.uint64(bounds[tier]), np.uint64(bounds[tier + 1]), nearest[-1]
            start, reach = size, _reach(kth, slack[t])
            if kth == np.inf:
                size += _pack_all(to, targets, target, first, stop, low_bits, keys[size:])
                if stop == len(to):
                    stop = first  # no tier follows that would need the nearest distances
            for row in range(first, stop):
                if to[row] <= reach:
                    if reach < np.inf:
                        keys[size] = _key(to[row], row, targets[row] == target, low_bits)
                        size += 1
                    if to[row] < kth:
                        kth = _admit(nearest, to[row])
            if size > start:
                starts[lineups], tests[lineups], tiers[lineups] = start, t, tier
                lineups += 1
    starts[lineups] = size
    return starts[: lineups + 1], tests[:lineups], tiers[:lineups]


@kernel
def _key(distance: float, row: Any, match: bool, low_bits: int) -> np.int64:
    # Rounding to nearest keeps whole numbers, give or take an error, under the same high bits.
    bits = (np.float64(distance).view(np.int64) << 1) + (1 << (low_bits - 1))
    return bits & -(1 << low_bits) | np.int64(row) << ROW | MATCH * match


@lean_kernel
def _pack_all(
    to: Floats, targets: Floats, target: float, first: Any, stop: Any, low_bits: int, keys: Keys
) -> int:
    """Write a key for each row at a finite distance, in a loop without branches, and count them."""
    hidden = 0
    for row in range(first, stop):
        keys[row - first] = _key(to[row], row, targets[row] == target, low_bits)
        hidden += to[row] == np.inf
    size, row = len(to[first:stop]), stop
    while hidden:
        row -= np.uint64(1)
        if to[row] == np.inf:
            size, hidden = size - 1, hidden - 1
            keys[row - first] = keys[size]
    return size


@lean_kernel
def _pack_listed(to: Floats, matches: int, low_bits: int, keys: Keys) -> int:
    size = 0
    for row in range(len(to)):
        keys[np.uint64(size)] = _key(to[row], row, row < matches, low_bits)
        size += int(to[row] < np.inf)
    return size


@lean_kernel
def _admit(nearest: Floats, distance: float) -> float:
    """Put a distance among the sorted nearest ones, and return the farthest that is left."""
    i = len(nearest) - 1
    while i > 0 and nearest[i - 1] > distance:
        nearest[i] = nearest[i - 1]
        i -= 1
    nearest[i] = distance
    return nearest[-1]


@lean_kernel
def _unpack(
    keys: Keys,
    starts: Ints,
    tests: Ints,
    distances: Floats,
    slack: Floats,
    low_bits: int,
    strict: bool,
    train: Side,
    test: Side,
    ranked: Array,
) -> None:
    for lineup, t in enumerate(tests):
        some = slice(starts[lineup], starts[lineup + 1])
        by = train.keys if strict else train.keys[:0]
        _unpack_one(keys[some], distances[t], slack[t], low_bits, by, test.keys[t], ranked[some])


@lean_kernel
def _unpack_one(
    keys: Keys, to: Floats, slack: float, low_bits: int, tie_keys: Keys, turn: Any, rows: Array
) -> None:
    """Read ranked rows from sorted keys. Keys too close to trust are settled on true distances."""
    low, one = np.uint64((1 << low_bits) - 1), np.uint64(1)
    blur = 2.0 ** (low_bits - 52)  # more than two keys can be off, relative to their distance
    nearer, farther, later_rows = keys[:-1], keys[1:], rows[1:]
    rows[0], doubts = keys[0] & low, 0
    for i in range(len(farther)):
        last = np.uint64((nearer[i] & ~low) >> one).view(np.float64)
        this = np.uint64((farther[i] & ~low) >> one).view(np.float64)
        close = this <= _reach(last, slack) + blur * last
        later_rows[i] = farther[i] & low | np.uint64(close)
        doubts += int(close)
    i = 1
    while doubts:
        while not rows[np.uint64(i)] & TIED:
            i += 1
        start, i = i - 1, _block_end(rows, i)
        _settle(rows[start:i], to, slack)
        if len(tie_keys):
            _break_ties(rows[start:i], to, tie_keys, turn)
        doubts -= i - start - 1


@lean_kernel
def _block_end(rows: Array, start: int) -> int:
    """Where the rows that tie with `rows[start]` end."""
    stop = start + 1
    while stop < len(rows) and rows[np.uint64(stop)] & TIED:
        stop += 1
    return stop


@lean_kernel
def _settle(rows: Array, to: Floats, slack: float) -> None:
    """Order a run of rows whose keys were close, and leave only true ties marked."""
    least, most = np.inf, 0.0
    for entry in rows:
        distance = to[np.uint64(entry >> ROW)]
        least, most = min(least, distance), max(most, distance)
    if most > _reach(least, slack):
        _sort_by(rows, to)
        for i in range(len(rows)):
            tied = i > 0 and to[rows[i] >> ROW] <= _reach(to[rows[i - 1] >> ROW], slack)
            rows[i] = rows[i] & ~np.uint32(TIED) | tied


@lean_kernel
def _break_ties(rows: Array, to: Floats, keys: Keys, turn: Any) -> None:
    """Put each block of tied rows in the order of their keys plus `turn`."""
    start = 0
    while start < len(rows):
        block, ascending = rows[start : _block_end(rows, start)], True
        for i in range(len(block)):
            block[i] &= ~np.uint32(TIED)
            ascending &= i == 0 or block[i] > block[i - 1]
        if not ascending:
            _sort_by(block, to[:0])
        cut, wrapped = 0, len(block)  # the keys above ~turn wrap around, and so come first
        while cut < wrapped:
            middle = (cut + wrapped) // 2
            cut, wrapped = (
                (cut, middle) if keys[block[middle] >> ROW] > ~turn else (middle + 1, wrapped)
            )
        if 0 < cut < len(block):
            _reverse(block[:cut])
            _reverse(block[cut:])
            _reverse(block)
        start += len(block)


@lean_kernel
def _reverse(rows: Array) -> None:
    last = np.uint64(len(rows) - 1)
    for i in range(np.uint64(len(rows) // 2)):
        rows[i], rows[last - i] = rows[last - i], rows[i]


@lean_kernel
def _sort_by(rows: Array, to: Floats) -> None:
    """Shell sort by distance, or by row given no distances. It compiles far faster than argsort."""
    gap = len(rows)
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for i in range(gap, len(rows)):
            while i >= gap:
                a, b = rows[i - gap], rows[i]
                if (to[a >> ROW] <= to[b >> ROW]) if len(to) else a <= b:
                    break
                rows[i - gap], rows[i] = b, a
                i -= gap


@lean_kernel
def _seat(
    lineups: Lineups,
    distances: Floats,
    slack: Floats,
    train: Side,
    test: Side,
    strict: bool,
    seats: Array,
) -> None:
    """Find where the seats stand in each line-up, and who holds them afterwards."""
    for lineup in range(len(lineups.tests)):
        rows = lineups.ranked[lineups.starts[lineup] : lineups.starts[lineup + 1]]
        t, before, after = lineups.tests[lineup], lineups.before[lineup], lineups.after[lineup]
        _place(seats[t], rows, distances[t], slack[t], train.keys, test.keys[t], strict)
        for s in range(len(before)):
            before[s] = seats[t, s]
        _merge(before, rows, distances[t], train, strict, after)
        for s in range(len(after)):
            seats[t, s] = after[s]


@lean_kernel
def _place(
    seats: Array, rows: Array, to: Floats, slack: float, keys: Keys, turn: Any, strict: bool
) -> None:
    i = 0
    for seat in seats:
        seat.tied = 0
        if seat.distance == np.inf:
            i = len(rows)
        while i < len(rows) and to[rows[i] >> ROW] <= _reach(seat.distance, slack):
            row = rows[i] >> ROW
            ties = seat.distance <= _reach(to[row], slack)
            if ties and not (strict and keys[row] + turn < seat.key + turn):
                seat.tied = 0 if strict else _block_end(rows, i) - i
                break
            i = _block_end(rows, i)
        seat.place = i
        i += seat.tied


@lean_kernel
def _merge(before: Array, rows: Array, to: Floats, train: Side, strict: bool, after: Array) -> None:
    i = taken = filled = 0
    for s in range(len(after)):
        seat = after[s]
        seat.distance, seat.count, seat.total, seat.key = np.inf, 0, 0.0, 0
        seat.place = seat.tied = 0
        if filled >= len(after):
            continue
        if before[taken].place == i:
            after[s] = before[taken]
            stop = i + seat.tied
            taken += 1
        else:
            seat.distance, seat.key = to[rows[i] >> ROW], train.keys[rows[i] >> ROW]
            stop = _block_end(rows, i)
        for entry in rows[i:stop]:
            seat.count += 1
            seat.total += train.targets[entry >> ROW] if strict else (entry & MATCH) // MATCH
        i, filled = stop, filled + seat.count
