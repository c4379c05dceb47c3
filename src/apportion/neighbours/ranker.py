"""From a source of nearness to line-ups, a block of test rows at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError
from apportion.core.memory import require_memory
from apportion.data.dataset import Dataset
from apportion.data.ties import turns
from apportion.neighbours.nearness import KNN
from apportion.neighbours.ranking import SEAT, Lineups, Side, empty_seats, line_up

MOST_ROWS = 2**29  # a ranked row and its two flags fit 32 bits

_USUAL_BLOCK_BYTES, _MOST_BLOCK_BYTES = 2**27, 2**28
_BATCH_PAIRS = 2**16  # ranked at once: few enough to stay in the cache, enough to hide Python


class Measured(NamedTuple):
    """The distances of a few test rows, and room to rank them: see `ranking.line_up`."""

    tests: Ints
    distances: Floats
    lengths: Floats
    seats: Array
    scratch: tuple[Array, ...]


class RankedBatch(NamedTuple):
    """The line-ups of a few test rows. It is valid until the next batch is drawn."""

    lineups: Lineups
    tests: Ints  #: the test rows that `lineups.tests` counts through
    distances: Floats  #: (test rows, rows)
    room: Floats  #: for one number per ranked row
    targets: Floats  #: of the rows


class Ranker:
    """Ranks the training rows for test rows. Ranked rows are positions in `order`.

    Args:
        rank: Each row's tier.
        strict: Order tied rows by their keys, which ignore the input order. Else they share seats.
        by_keys: List rows that share seats in the order of their keys, not of the input.
    """

    def __init__(self, data: Dataset, knn: KNN, rank: Ints, *, strict: bool, by_keys: bool = False):
        assert data.test is not None
        train, self.test = data.train, data.test
        if len(train) > MOST_ROWS:
            raise InputError(f"{len(train):,} rows exceed {MOST_ROWS:,}. Value them as a stream.")
        self.knn, self.k, self.strict = knn, knn.k, strict
        keys = train.own_keys
        order = np.argsort(keys) if strict or by_keys else np.arange(len(train))
        self.order = order[np.argsort(rank[order], kind="stable")] if rank.any() else order
        self.bounds = np.concatenate([[0], np.cumsum(np.bincount(rank))])
        self.train = Side(train.y[self.order].astype(np.float64), keys[self.order])
        turned = turns(self.test, data.test_weights) * np.uint64(train.tie_keys is not None)
        self.tests = Side(self.test.y.astype(np.float64), turned)
        self.hidden = None  #: a key for each test and training row; equal ones are hidden
        if data.copied is not None:
            own, others = data.hiding_keys()
            self.hidden = own, others[self.order]
        self.nearness = knn.nearness(data, self.order)
        self._spare: list[tuple[Array, ...]] = []

        rows = len(train)
        most = min(max(_USUAL_BLOCK_BYTES // (8 * rows), 32), 256, _MOST_BLOCK_BYTES // (8 * rows))
        blocks = math.ceil(len(self.test) / max(1, most))
        blocks += blocks > 1 and blocks % 2  # an odd block out would leave a core idle
        self.block_size = math.ceil(len(self.test) / blocks)  #: test rows for one call of `batches`
        self.batch_size = max(1, min(_BATCH_PAIRS // max(rows, knn.k), self.block_size))
        require_memory(
            SEAT.itemsize * knn.k * (self.block_size + 2 * self.batch_size * len(self.bounds)),
            f"Seating {knn.k:,} neighbours",
            "Use fewer neighbours or fewer tiers.",
        )

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_spare": []}

    def release(self) -> None:
        """Free the buffers that are kept for later calls of `batches`."""
        self._spare.clear()

    def blocks(self, tests: Ints) -> list[Ints]:
        """These test rows, cut into blocks."""
        return np.array_split(tests, math.ceil(len(tests) / self.block_size))

    def batches(self, tests: Ints, seats: Array | None = None) -> Iterator[RankedBatch]:
        """Line up one block of test rows. Their `seats`, empty by default, are kept up to date."""
        return map(self.ranked, self.measured(tests, seats))

    def measured(self, tests: Ints, seats: Array | None = None) -> Iterator[Measured]:
        """The `batches` before they are ranked."""
        seats = empty_seats(len(tests), self.k) if seats is None else seats
        scratch = block, *_ = self._scratch()
        lengths = self.nearness.fill(block[: len(tests)], tests)
        for start in range(0, len(tests), self.batch_size):
            some = slice(start, min(start + self.batch_size, len(tests)))
            if self.hidden is not None:
                block[some][self.hidden[0][tests[some], None] == self.hidden[1]] = np.inf
            yield Measured(tests[some], block[some], lengths[some], seats[some], scratch[1:])
        self._spare.append(scratch)

    def ranked(self, measured: Measured) -> RankedBatch:
        """Their line-ups."""
        tests, to, lengths, seats, scratch = measured
        lineups = self.line_up(to, lengths, tests, seats, scratch)
        return RankedBatch(lineups, tests, to, scratch[0].view(np.float64), self.train.targets)

    def line_up(self, to: Floats, lengths: Floats, tests: Ints, seats: Array, room: Any) -> Lineups:
        """See `ranking.line_up`."""
        test = Side(self.tests.targets[tests], self.tests.keys[tests])
        return line_up(to, lengths, self.train, test, self.bounds, seats, self.strict, room)

    def _scratch(self) -> tuple[Array, ...]:
        """Buffers that an earlier call is done with: fresh pages cost as much as the distances."""
        try:
            return self._spare.pop()
        except IndexError:
            rows = len(self.order)
            block, pairs = np.empty((self.block_size, rows)), self.batch_size * rows
            keys, spare = np.empty(pairs, np.uint64), np.empty(rows, np.uint64)
            return block, keys, spare, np.empty(pairs, np.uint32)
