"""Picking each query's likely neighbours: from a row of scores, or from an inverted index.

Rows go by their places in `FeatureDistances.order`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.compiled import kernel, lean_kernel
from apportion.neighbours.nearness import Compressed, FeatureDistances

_POSTINGS = 2**14  # entries of the inverted index that one query may read


class Asked(NamedTuple):
    """Some queries, and what they may see."""

    queries: Ints
    turns: Keys  #: where each starts in a list of rows, which decides among equally near ones
    hidden: Keys  #: a query does not see the rows that have its key
    row_keys: Keys  #: by place


def least(scores: Array, count: int, turns: Keys) -> Ints:
    """The columns of each row's `count` least finite scores, in no order, and then -1."""
    depth = math.isqrt(scores.shape[1] // count)
    if depth < 3:
        kth = min(count, scores.shape[1]) - 1
        bars, found = np.partition(scores, kth)[:, kth].copy(), np.full((len(scores), count), -1)
        _collect(scores, bars, turns, found)
        return found
    # Deal the columns into piles. The least scores all lie in the piles with the least minima.
    minima = np.full((len(scores), math.ceil(scores.shape[1] / depth)), np.inf, scores.dtype)
    _pile_minima(scores, minima)
    piles = least(minima, count, turns)
    kept = np.full((len(scores), count * depth), np.inf, scores.dtype)
    _spread_piles(scores, piles, minima.shape[1], kept)
    found = least(kept, count, turns)
    pile = np.take_along_axis(piles, found % count, 1)
    return np.where(found < 0, -1, pile + found // count * minima.shape[1])


@lean_kernel
def _pile_minima(scores: Array, minima: Array) -> None:
    for t in range(len(scores)):
        lowest = minima[t]
        for start in range(0, scores.shape[1], len(lowest)):
            layer = scores[t, start : start + len(lowest)]
            for pile in range(len(layer)):
                lowest[pile] = layer[pile] if layer[pile] < lowest[pile] else lowest[pile]


@lean_kernel
def _spread_piles(scores: Array, piles: Ints, step: int, kept: Array) -> None:
    for t in range(len(scores)):
        for slot, pile in enumerate(piles[t]):
            for layer, column in enumerate(range(pile, scores.shape[1] if pile >= 0 else -1, step)):
                kept[t, np.uint64(layer * piles.shape[1] + slot)] = scores[t, np.uint64(column)]


@lean_kernel
def _collect(scores: Array, bars: Array, turns: Keys, found: Ints) -> None:
    width = np.uint64(scores.shape[1])
    for t in range(len(scores)):
        row, bar, out, size = scores[t], bars[t], found[t], 0
        start = turns[t] % width
        for first, stop in (start, width), (np.uint64(0), start):
            for column in range(first, stop):
                out[size] = column  # no branch: it stays only if it counts
                size += row[column] < bar
        out[size] = -1
        for first, stop in (start, width), (np.uint64(0), start):
            for column in range(first, stop if bar < np.inf else first):
                if size == len(out):
                    break
                if row[column] == bar:
                    out[size], size = column, size + 1


@lean_kernel
def hide(scores: Array, hidden: Keys, keys: Keys) -> None:
    """Make a score infinite where the key of its row is that of its column."""
    for t in range(len(scores)):
        row, key = scores[t], hidden[t]
        met = 0
        for column in range(len(row)):  # without branches, as most meet none
            met += keys[column] == key
        for column in range(len(row) if met else 0):
            if keys[column] == key:
                row[column], met = np.inf, met - 1
                if not met:
                    break


class RareFeatures:
    """An inverted index of sparse rows, of which a query reads the shortest lists."""

    def __init__(self, distances: FeatureDistances, count: int):
        self.distances, self.count = distances, count
        sizes = distances.X.sizes
        #: Of the rows that share nothing with a query, these are the nearest.
        self.smallest = np.flatnonzero(sizes <= np.sort(sizes)[:count][-1] * (1 + 1e-12))
        self.smallest = self.smallest[np.argsort(sizes[self.smallest], kind="stable")]
        self.tied = int(
            np.searchsorted(sizes[self.smallest], sizes[self.smallest[-1]] * (1 - 1e-12))
        )

    def added_to(self, listed: Ints, asked: Asked) -> Ints:
        """Each query's shortlist, with the rows that are nearest by its rarest features."""
        rows, points = self.distances.X, self.distances.sparse_tests(asked.queries)
        total, turns = len(rows.sizes), (asked.turns >> np.uint64(1)).astype(np.int64)[:, None]
        shape = len(asked.queries), min(_POSTINGS + self.count, total) + 1
        scores, places = np.full(shape, np.inf, np.float32), np.full(shape, -1, np.int32)
        sure, tied = np.split(self.smallest, [self.tied])
        drawn = np.arange(min(self.count - len(sure), len(tied)))
        places[:, : len(sure)] = sure
        places[:, len(sure) + drawn] = tied[(turns % len(tied) + drawn) % len(tied)]
        _look_up(rows.columns, rows.sizes, rows.squared, points, asked, scores, places)
        found = np.take_along_axis(places, least(scores, self.count, asked.turns), 1)
        # Each row once, in an order that starts at the query's turn.
        both, start = np.hstack([listed, found]), turns % total
        both = np.sort(np.where(both < 0, -1, (both - start) % total))
        return np.where(np.diff(both, prepend=-1) > 0, (both + start) % total, -1)


@kernel
def _look_up(
    columns: Compressed,
    sizes: Floats,
    squared: bool,
    points: Compressed,
    asked: Asked,
    scores: Array,
    places: Array,
) -> None:
    """Add the rows that are met. Each scores its size, less what the shared features spare."""
    (column_start, column_rows, column_data), (point_start, features, data) = columns, points
    slots, sums = np.full(len(sizes), -1, np.int32), np.empty(scores.shape[1])
    for t in range(len(scores)):
        own = slice(point_start[t], point_start[t + 1])
        lengths = column_start[features[own] + 1] - column_start[features[own]]
        met, room = 0, _POSTINGS
        while places[t, met] >= 0:
            slots[places[t, met]], sums[met] = met, sizes[places[t, met]]
            met += 1
        for entry in np.argsort(lengths):
            start, z = column_start[features[own][entry]], data[own][entry]
            if lengths[entry] > room:
                break
            room -= lengths[entry]
            for cell in range(start, start + lengths[entry]):
                row, x = column_rows[cell], column_data[cell]
                if slots[row] < 0:
                    slots[row], places[t, met], sums[met] = met, row, sizes[row]
                    met += 1
                sums[slots[row]] += -2 * x * z if squared else abs(x - z) - abs(x) - abs(z)
        for slot, row in enumerate(places[t, :met]):
            slots[row] = -1
            if asked.row_keys[row] != asked.hidden[t]:
                scores[t, slot] = sums[slot]
