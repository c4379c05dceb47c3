"""Sorting unsigned keys in a few passes, where a comparison sort takes one for each halving.

Two passes of a radix sort deal the keys into many more cells than there are keys, and insertion
orders the few that share a cell. Where that takes long, as among near ties, NumPy takes over.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Array, Ints, Keys
from apportion.core.compiled import kernel, lean_kernel, prefetch

_SHORT = 24  # keys that insertion sorts in whatever order they come
_MOVES_PER_KEY = 2  # beyond those, before insertion gives up
_CELLS_PER_KEY = 32  # at least
_SAMPLE, _TRIMMED = 16, 2  # the cells' range comes from so many keys, less these at each end
_AHEAD = np.uint64(8)  # keys in a cache line
_ONE = np.uint64(1)


def sort_spans(keys: Keys, starts: Ints, spare: Keys) -> None:
    """Sort each `keys[starts[i]:starts[i + 1]]`. `spare` is room for the longest."""
    for start, stop in _sort_or_list(keys, starts, spare).tolist():
        keys[start:stop].sort()


@kernel
def _sort_or_list(keys: Keys, starts: Ints, spare: Keys) -> Ints:
    """Returns the start and stop of each part that is in its place, but not yet in order."""
    left, count = np.empty((starts[-1] // _SHORT, 2), np.int64), 0
    counts = np.empty((2, 1 << _digit_bits(len(spare))), np.uint32)
    for span in range(len(starts) - 1):
        start, stop = starts[span], starts[span + 1]
        below = above = 0
        if stop - start > _SHORT:
            below, above = _sort_by_cell(keys[start:stop], counts[0], counts[1], spare)
        for end in start + below, stop - above, stop:
            if not _insertion_sort(keys[start:end]):
                left[count, 0], left[count, 1], count = start, end, count + 1
            start = end
    return left[:count]


@lean_kernel
def _digit_bits(keys: int) -> int:
    """The bits in each of the two digits of a cell's number."""
    bits = 0
    while 1 << 2 * bits < _CELLS_PER_KEY * keys:
        bits += 1
    return bits


@lean_kernel
def _usual_range(keys: Keys, sample: Keys) -> tuple[Any, Any]:
    """The least and the most of all but a few keys. Outliers cannot stretch it."""
    for i in range(len(sample)):
        sample[i] = keys[i * len(keys) // len(sample)]
    _insertion_sort(sample)
    least, most = sample[_TRIMMED], sample[-1 - _TRIMMED]
    return least - min(most - least, least), most + min(most - least, ~most)


@lean_kernel
def _sort_by_cell(keys: Keys, low: Array, high: Array, spare: Keys) -> tuple[int, int]:
    """Returns how many keys lie below all cells, and above. `low` and `high` count digits."""
    least, most = _usual_range(keys, spare[:_SAMPLE])
    bits, shift = np.uint64(_digit_bits(len(keys))), np.uint64(0)
    while (most - least) >> shift >> bits >> bits:
        shift += _ONE
    digits, inside, outside, below = _ONE << bits, np.uint64(0), np.uint64(0), 0
    for digit in range(digits):
        low[digit] = high[digit] = 0
    for key in keys:
        if key - least <= most - least:
            cell = (key - least) >> shift
            low[cell & (digits - _ONE)] += 1
            high[cell >> bits] += 1
            keys[inside], inside = key, inside + _ONE
        else:
            spare[outside], outside, below = key, outside + _ONE, below + (key < least)
    dealt = spare[outside : outside + inside]
    _deal(keys[:inside], least, shift, low[:digits], dealt)
    _deal(dealt, least, shift + bits, high[:digits], keys[below:])
    front, back = 0, below + len(dealt)
    for key in spare[:outside]:
        if key < least:
            keys[front], front = key, front + 1
        else:
            keys[back], back = key, back + 1
    return below, len(keys) - len(dealt) - below


@lean_kernel
def _deal(keys: Keys, least: Any, shift: Any, places: Array, out: Keys) -> None:
    """A stable sort by one digit. `places` comes as the count of the keys with each."""
    before, last = 0, np.uint64(len(places) - 1)
    for digit in range(len(places)):
        places[digit], before = before, before + places[digit]
    for key in keys:
        digit = (key - least) >> shift & last
        place = places[digit]
        prefetch(out, place + _AHEAD)  # too many places advance for the processor to foresee
        out[place], places[digit] = key, place + 1


@lean_kernel
def _insertion_sort(keys: Keys) -> bool:
    """False if it gave up."""
    largest, moves = np.uint64(0), 0
    for i in range(np.uint64(len(keys))):
        key = keys[i]
        if key >= largest:
            largest = key
            continue
        if moves > _SHORT**2 // 2 + _MOVES_PER_KEY * np.int64(i):
            return False
        at = np.uint64(i)
        while at and keys[at - _ONE] > key:
            keys[at], at, moves = keys[at - _ONE], at - _ONE, moves + 1
        keys[at] = key
    return True
