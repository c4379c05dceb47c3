"""The share's values for a test row whose label few rows have, or few lack, without a full sort.

A swap gains nothing between two rows that both have the label, or both lack it. So rows of the
majority have the same value unless a row of the minority lies between them, and need only be
counted. Distances are cut into fine cells, and only the cells that hold the minority are sorted.
From the far end, runs of such cells are the odd stretches, and the even ones lie between.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.compiled import kernel, lean_kernel
from apportion.core.threads import cached_property
from apportion.neighbours.ranker import Measured, RankedBatch, Ranker
from apportion.neighbours.ranking import MATCH, ROUNDING, ROW, TIED, TOLERANCE, rank_listed
from apportion.neighbours.swap import Odds, empty_seats_chance

_LEAST_ROWS = 2**15
#: Shares of the rows. Beyond them it is quicker to sort all.
_MOST_MINORITY, _MOST_SORTED = 0.2, 0.3
_PROBES = 256  # rows whose distances give the cells' range
_WORDS_PER_ROW, _LEAST_WORDS, _MOST_WORDS = 2, 2**8, 2**19  # per row of the minority
_TIES_PER_STEP = 16  # at least, so that a row's ties, and theirs, lie within a step of it

#: A position counts steps of distance: 128 to a cell, and 32 cells to a word.
_CELL, _WORD, _CELLS, _LAST_CELL, _ONE = np.array([7, 12, 32, 31, 1], np.uint64)


class Tabled(NamedTuple):
    """One test row's values, which are `table[places >> 1]`. Valid until the next are drawn."""

    tests: Ints
    table: Floats
    places: Array
    gain: float


class Minorities:
    """Values the rows of a single tier that finds all seats empty."""

    def __init__(self, ranker: Ranker, odds: Odds):
        self.ranker, self.odds = ranker, odds
        keys = ranker.train.keys  # so that the order of the rows decides nothing
        self.probes = np.flatnonzero(keys <= min(2**64 * _PROBES // len(keys), 2**64 - 1))
        self._found: dict[float, tuple[Ints, bool] | None] = {}

    @staticmethod
    def suit(ranker: Ranker) -> bool:
        """Whether there is one tier, so large that it is ranked for one test row at a time."""
        is_large = len(ranker.order) > _LEAST_ROWS and ranker.batch_size == 1
        return is_large and len(ranker.bounds) == 2

    def batches(self, tests: Ints) -> Iterator[RankedBatch | Tabled]:
        """As `Ranker.batches`, with values in place of a line-up where they come quicker."""
        is_worthwhile = True
        for measured in self.ranker.measured(tests):
            label, tabled = self.ranker.tests.targets[measured.tests[0]], None
            if is_worthwhile and (minority := self._minority(label)):
                tabled = self._values(measured, *minority)
                is_worthwhile = tabled is not None
            yield tabled or self.ranker.ranked(measured)

    def _values(self, measured: Measured, rows: Ints, has_label: bool) -> Tabled | None:
        """None if the minority shares its cells with too many rows, as where most distances tie."""
        keys, spare, places = measured.scratch
        to, length, k = measured.distances[0], measured.lengths[0], self.ranker.k
        slack, room = ROUNDING * length, spare.view(np.uint32)
        listed, counts = _sift(rows, to, self.probes, slack, places, room)
        if len(listed) > _MOST_SORTED * len(to):
            return None
        ranked = rank_listed(listed, len(rows), length, keys, spare)
        ranks = len(to) - len(listed) + len(ranked)  # the rows that are not at infinity
        empty = empty_seats_chance(self.odds, ranks, k)
        table, held = _tabulate(ranked, counts, self._tails[: ranks + 1], empty, k, len(listed))
        if not has_label:  # swapping the labels mirrors the values
            table[1:], held = empty / k - table[1:], min(k, ranks) - held
        return Tabled(measured.tests, table, places, held / k)

    @cached_property
    def _tails(self) -> Floats:
        """The sum of the swap chances from each rank on."""
        tails = np.zeros(len(self.odds.unopposed) + 1)
        np.cumsum(self.odds.unopposed[::-1], out=tails[-2::-1])
        return tails

    def _minority(self, label: float) -> tuple[Ints, bool] | None:
        """The rows that have the label or those that lack it, and whether they have it."""
        if label not in self._found:
            matches = self.ranker.train.targets == label
            has_label = bool(2 * np.count_nonzero(matches) < len(matches))
            rows = np.flatnonzero(matches == has_label)
            is_small = len(rows) <= _MOST_MINORITY * len(matches)
            self._found[label] = (rows, has_label) if is_small else None
        return self._found[label]


@lean_kernel
def _position(to: Floats, probes: Ints, slack: float, words: int, positions: Array) -> None:
    """Rows beyond the probes' range get the first or the last cell."""
    least, most = 1e300, 0.0
    for row in probes:
        if to[row] < np.inf:
            least, most = min(least, to[row]), max(most, to[row])
    last = np.float64((words << np.int64(_WORD)) - 2)
    per_step = 1 / max((most - least) / last, _TIES_PER_STEP * (TOLERANCE * most + slack), 1e-300)
    for row in range(len(to)):
        positions[row] = np.int32(min(max((to[row] - least) * per_step, 1.0), last))


@lean_kernel
def _stretch(minority: Ints, words: Keys, places: Array) -> int:
    """Turn each position into the number of its stretch, and return how many stretches are odd.

    A word first gets a bit for each cell to sort, also where a row is but a step from it. Then it
    gets one for each cell that begins a stretch, and above them their count in all farther words.
    """
    words[-1] = _ONE << _LAST_CELL  # the cell of the rows at infinity
    for row in minority:
        position = np.uint64(places[np.uint64(row)])
        for near in position - _ONE, position + _ONE:
            words[near >> _WORD] |= _ONE << (near >> _CELL & _LAST_CELL)
    count = farther = np.uint64(0)
    for back in range(len(words)):
        at = np.uint64(len(words) - 1 - back)
        cells = words[at]
        starts = cells ^ (cells >> _ONE | farther << _LAST_CELL)
        words[at], count, farther = count << _CELLS | starts, count + _ones(starts), cells & _ONE
    for four in range(len(places) // 4):  # a tenth quicker than one by one
        for row in range(4):
            places[4 * four + row] = _stretch_at(words, places[4 * four + row])
    for row in range(len(places) // 4 * 4, len(places)):
        places[row] = _stretch_at(words, places[row])
    return int(np.int64(count) + 1) // 2


@lean_kernel
def _stretch_at(words: Keys, position: int) -> np.uint64:
    word, cell = words[np.uint64(position) >> _WORD], np.uint64(position) >> _CELL & _LAST_CELL
    return (word >> _CELLS) + _ones(np.uint64(np.uint32(word)) >> cell)


@kernel
def _sift(
    minority: Ints, to: Floats, probes: Ints, slack: float, places: Array, room: Array
) -> tuple[Floats, Array]:
    """The distances of the odd stretches' rows, the minority's first; and each stretch's count.

    Those rows get places of their own, after the stretches'.
    """
    words = np.zeros(min(_LEAST_WORDS + _WORDS_PER_ROW * len(minority), _MOST_WORDS), np.uint64)
    _position(to, probes, slack, len(words), places)
    odd = _stretch(minority, words, places)  # in one loop with the counting, it is twice as slow
    counts, size = np.zeros(2 * (odd + 1 + len(minority)), np.uint32), np.uint64(len(minority))
    for at, row in enumerate(minority):
        counts[places[np.uint64(row)]] += 1
        room[at], places[np.uint64(row)] = row, 2 * (odd + 1 + at)
    for row in range(len(places)):
        stretch = places[row]
        counts[stretch] += 1
        room[size], size = row, size + (stretch & _ONE)
    listed = np.empty(size)
    for at in range(len(listed)):
        listed[at] = to[room[at]]
        if at >= len(minority) or listed[at] == np.inf:
            places[room[at]] = 2 * (odd + 1 + at) * (listed[at] < np.inf)
    return listed, counts[: 2 * odd + 1]


@lean_kernel
def _ones(word: np.uint64) -> np.uint64:
    """How many bits are set. The compiler makes one instruction of it."""
    count = np.uint64(0)
    while word:
        word, count = word & (word - _ONE), count + _ONE
    return count


@kernel
def _tabulate(
    ranked: Array, counts: Array, tails: Floats, empty: float, k: int, listed: int
) -> tuple[Floats, float]:
    """The sweep of `swap.share_values`, as if the minority had the label, past the counted rows.

    Returns a value for each even stretch, then for each listed row; and the minority's seats.
    """
    gaps, rank, stop = len(counts) // 2, len(tails) - 1, len(ranked)
    nearer, skipped = np.empty(gaps + 1, np.uint32), np.zeros(stop + 1, np.uint32)
    before = np.uint64(0)
    for gap in range(gaps, 0, -1):
        nearer[gap] = before
        skipped[before] += counts[2 * gap]
        before += counts[2 * gap - 1]
    table, losses = np.zeros(gaps + 1 + listed), np.empty(stop + 1)
    values, beyond, per_seat = table[gaps + 1 :], empty - tails[rank], 1 / k
    losses[stop] = wrong = held = 0.0
    while stop:
        rank -= int(skipped[np.uint64(stop)])
        tail, start = tails[np.uint64(rank)], stop - 1
        if rank > k and not ranked[np.uint64(start)] & TIED:  # the usual case of what follows
            at, rank, stop = np.uint64(start), rank - 1, start
            match = np.float64((ranked[at] & MATCH) >> 1)
            values[np.uint64(ranked[at] >> ROW)] = (wrong + match * (tail + beyond)) * per_seat
            losses[at] = wrong = wrong - match * (tails[np.uint64(rank)] - tail)
            continue
        while ranked[start] & TIED:
            start -= 1
        size, mean_match, within = stop - start, 0.0, 0.0
        rank -= size
        for p in range(size):
            mean_match += (ranked[start + p] & MATCH) // MATCH
            within += tails[rank + p + 1] - tail
        mean_match, within = mean_match / size, within / max(size - 1, 1)
        for entry in ranked[start:stop]:
            gained = tail + beyond + within if entry & MATCH else 0.0
            values[entry >> ROW] = (wrong - within * mean_match + gained) * per_seat
        losses[start:stop] = wrong = wrong - mean_match * (tails[rank] - tail)
        stop, held = start, held + mean_match * max(min(k - rank, size), 0)
    for gap in range(1, gaps + 1):
        table[gap] = losses[nearer[gap]] * per_seat
    return table, held
