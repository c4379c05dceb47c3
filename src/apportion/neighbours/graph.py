"""The nearest rows of many rows at once: exact where they are few, and approximate beyond."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Floats, Ints, Keys
from apportion.core.memory import require_memory
from apportion.data.keys import labelled_keys, matrix_keys
from apportion.data.ties import occurrences
from apportion.neighbours.nearness import FeatureDistances
from apportion.neighbours.shortlists import (
    CANDIDATES,
    DENSE_COLUMNS,
    Asked,
    Clusters,
    RareFeatures,
    hide,
    in_threads,
    least,
)

#: The search is exact up to this many pairs, and for few rows or few queries.
EXACT_PAIRS = 4 * 10**8
_PROBES = 200  # queries that are also searched exactly, to measure the recall
_BATCH, _BLOCK_PAIRS = 128, 2**23  # queries at once; and distances, in an exact search


class Neighbours(NamedTuple):
    """Each query's nearest rows, nearest first. Where too few exist, -1 at infinity fills up."""

    rows: Ints  #: (queries, k) positions
    distances: Floats  #: true ones, also in an approximate search; for cosine, of unit vectors
    recall: float | None  #: the measured share of the true neighbours that was found; None if exact


def nearest_rows(
    X: Any,
    k: int,
    queries: Any = None,
    *,
    metric: str = "euclidean",
    keys: Keys | None = None,
    hidden: tuple[Keys, Keys] | None = None,
    n_jobs: int | None = None,
) -> Neighbours:
    """The `k` nearest rows of `X` for each query, whatever the workers and the order of the rows.

    Args:
        X: Finite features, dense or CSR, as `Rows.X` holds them.
        queries: Rows in the same form. By default those of `X`, none of which sees itself.
        keys: One for each row, to choose among rows with equal features, as `Rows.own_keys`.
        hidden: A key for each query, and one for each row. Equal ones do not meet.
    """
    search = Search(X, k, queries, metric=metric, keys=keys, hidden=hidden, n_jobs=n_jobs)
    shape = len(search.turns), k
    require_memory(16 * math.prod(shape), f"Listing {k:,} neighbours a row", "Use fewer rows.")
    rows, distances = np.empty(shape, np.int64), np.empty(shape)
    for start in range(0, len(search.tasks), 64):
        tasks = range(len(search.tasks))[start : start + 64]
        for found in in_threads(lambda task: list(search.found(task)), tasks, n_jobs):
            for some, *lists in found:
                rows[some], distances[some] = lists
    probes = search.probes()
    return Neighbours(rows, distances, search.recall(probes, distances[probes]))


class Search:
    """The work of `nearest_rows`, in `tasks` that any thread can take."""

    def __init__(
        self,
        X: Any,
        k: int,
        queries: Any = None,
        *,
        metric: str,
        keys: Keys | None,
        hidden: tuple[Keys, Keys] | None,
        n_jobs: int | None,
    ):
        rows, points = X.shape[0], matrix_keys(X)[0]
        numbers = occurrences(points, keys)
        self.k, self.turns = k, labelled_keys(points, numbers)
        self.order = order = np.argsort(self.turns)  # shuffled, whatever the input order
        if queries is not None:
            own = matrix_keys(queries)[0]
            self.turns = labelled_keys(own, occurrences(own, hidden and hidden[0]))
        if hidden is None:
            positions = np.arange(rows + len(self.turns), dtype=np.uint64)
            hidden = positions[0 if queries is None else rows :], positions
        self.hidden = hidden[0], hidden[1][order]
        self.distances = FeatureDistances(X, X if queries is None else queries, order, metric)

        self._asked = asked = np.argsort(self.turns)
        self.clusters = self.rare = None
        if rows * len(asked) <= EXACT_PAIRS or min(rows, 4 * len(asked)) <= CANDIDATES:
            self.tasks = self._blocks(asked)
            return
        # More rows at one point than anyone asks for would only crowd others off the lists.
        self.clusters = Clusters(self.distances, np.flatnonzero(numbers[order] <= 2 * k), n_jobs)
        if not isinstance(X, np.ndarray) and X.shape[1] > DENSE_COLUMNS:
            self.rare = RareFeatures(self.distances, max(2 * k, 128))
        own = np.full(len(asked), -1) if queries is not None else self.clusters.own
        if (unknown := own < 0).any():
            own[unknown] = self.clusters.of_queries(asked[unknown])
        ends = np.cumsum(np.bincount(own))
        self.tasks = np.split(asked[np.argsort(own, kind="stable")], ends[:-1])

    def found(self, task: int) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Some queries at a time, with their rows and distances as in `Neighbours`."""
        queries = self.tasks[task]
        if self.clusters is None:
            yield queries, *self.exactly(queries)
        elif len(queries):
            parts = np.array_split(queries, math.ceil(len(queries) / _BATCH))
            batches = [self._ask(some) for some in parts]
            # Clusters rank by Euclidean distance, so other orders need rows to spare.
            count = self.k * (1 + 2 * (self.distances.metric == "manhattan"))
            shortlists = self.clusters.shortlists(task, batches, count)
            for asked, places in zip(batches, shortlists, strict=True):
                if self.rare is not None:
                    places = np.sort(np.hstack([places, self.rare.shortlists(asked)]))
                    places[:, 1:][places[:, 1:] == places[:, :-1]] = -1
                distances = self.distances.listed(asked.queries, places)
                yield asked.queries, *self._nearest_first(places, distances)

    def exactly(self, queries: Ints) -> tuple[Ints, Floats]:
        """The true neighbours of a few queries."""
        asked, block = self._ask(queries), np.empty((len(queries), len(self.order)))
        self.distances.fill(block, queries)
        hide(block, asked.hidden, asked.row_keys)
        places = least(block, self.k, asked.turns)
        return self._nearest_first(places, self.distances.listed(queries, places))

    def probes(self) -> Ints:
        """The queries on which to measure the recall."""
        return self._asked[:: math.ceil(len(self._asked) / _PROBES)]

    def recall(self, probes: Ints, distances: Floats) -> float | None:
        """The share of their true neighbours that these queries found. Any of tied rows will do."""
        if self.clusters is None:
            return None
        true = np.vstack([self.exactly(some)[1] for some in self._blocks(probes)])
        return float(np.mean(distances <= true[:, -1:] * (1 + 1e-9)))

    def _blocks(self, queries: Ints) -> list[Ints]:
        size = min(max(_BLOCK_PAIRS // len(self.order), 8), 2 * _BATCH)
        return np.array_split(queries, math.ceil(len(queries) / size))

    def _ask(self, queries: Ints) -> Asked:
        return Asked(queries, self.turns[queries], self.hidden[0][queries], self.hidden[1])

    def _nearest_first(self, places: Ints, distances: Floats) -> tuple[Ints, Floats]:
        ranks = np.argsort(distances, kind="stable")[:, : self.k]
        places, distances = (np.take_along_axis(each, ranks, 1) for each in (places, distances))
        return np.where(places < 0, -1, self.order[places]), distances
