"""The nearest rows of many rows at once: exact where they are few, and approximate beyond."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Floats, Ints, Keys
from apportion.core.memory import require_memory
from apportion.core.threads import one_blas_thread
from apportion.data.keys import labelled_keys, matrix_keys
from apportion.data.mapped import is_dense
from apportion.data.ties import occurrences
from apportion.engine.workers import in_threads, streamed
from apportion.neighbours.clusters import (
    DENSE_COLUMNS,
    LISTED,
    Clusters,
    Crowds,
    Groups,
    by_label,
    chunks,
)
from apportion.neighbours.nearness import PRECOMPUTED, FeatureDistances
from apportion.neighbours.precomputed import GivenDistances
from apportion.neighbours.shortlists import Asked, RareFeatures, hide, least

#: The search is exact up to this many pairs, and for few rows or few queries.
EXACT_PAIRS = 4 * 10**8
_PROBES = 192  # queries that are also searched exactly, to measure the recall
_GOOD_RECALL = 0.85  # below it, a second way of grouping the rows is tried
BLOCK_PAIRS = 3 * 2**23  #: distances at once, in an exact search

Found = tuple[Ints, Ints, Floats]  #: some queries, and their rows and distances as in `Neighbours`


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
    positions: Ints | None = None,
    n_jobs: int | None = None,
) -> Neighbours:
    """The `k` nearest rows of `X` for each query, whatever the workers and the order of the rows.

    Args:
        X: Finite features, dense or CSR, as `Rows.X` holds them.
        queries: Rows in the same form. By default those of `X`, none of which sees itself.
        keys: One for each row, to choose among rows with equal features, as `Rows.own_keys`.
        hidden: A key for each query, and one for each row. Equal ones do not meet.
        positions: For precomputed distances, the column of each row of `X`, as `Rows.positions`.
            Without them, rows are near if their distances to all training rows are alike.
    """
    search = Search(
        X, k, queries, metric=metric, keys=keys, hidden=hidden, positions=positions, n_jobs=n_jobs
    )
    shape = len(search.turns), k
    require_memory(16 * math.prod(shape), f"Listing {k:,} neighbours a row", "Use fewer rows.")
    rows, distances = np.empty(shape, np.int64), np.empty(shape)
    for found in streamed(search.found, range(len(search.tasks)), n_jobs):
        for some, *lists in found:
            rows[some], distances[some] = lists
    return Neighbours(rows, distances, search.recall)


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
        positions: Ints | None,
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
            different = np.arange(rows + len(self.turns), dtype=np.uint64)
            hidden = different[0 if queries is None else rows :], different
        self.hidden = hidden[0], hidden[1][order]
        self.recall: float | None = None

        asked = order if queries is None else np.argsort(self.turns)
        self.tasks, tests = self._blocks(asked), X if queries is None else queries
        if metric == PRECOMPUTED and positions is not None:
            self.distances: Any = GivenDistances(tests, positions[order])
            return
        metric = "euclidean" if metric == PRECOMPUTED else metric
        self.distances = FeatureDistances(X, tests, order, metric)
        if rows * len(asked) <= EXACT_PAIRS or min(rows, 4 * len(asked)) <= 2 * LISTED:
            return
        wide = not is_dense(X) and X.shape[1] > DENSE_COLUMNS
        self.rare = RareFeatures(self.distances, max(2 * k, 128)) if wide else None
        listed = max(LISTED, 8 * k) * (1 if queries is None else 2)  # queries are not regrouped
        crowds = Crowds(points[order], numbers[order], 2 * k)
        self.clusters = Clusters(self.distances, crowds.listed, listed, n_jobs)
        self._group(asked, crowds if queries is None else None, n_jobs)

    def _group(self, asked: Ints, crowds: Crowds | None, n_jobs: int | None) -> None:
        """Make a task of each group's queries. Given their `crowds`, those are the rows."""
        probes = np.arange(0, len(asked), math.ceil(len(asked) / _PROBES))
        true = in_threads(self._exactly, self._blocks(asked[probes]), n_jobs)
        reach = np.concatenate([distances[:, -1] for _, _, distances in true]) * (1 + 1e-9)

        def recall(groups: Groups, own: Ints) -> float:
            """Any of the rows that tie with a true neighbour will do."""
            with one_blas_thread():
                found = [self._approximately(groups, own[i], asked[[i]])[0][2] for i in probes]
            return float(np.mean(np.vstack(found) <= reach[:, None]))

        self.groups = crowds.beside(self.clusters.groups) if crowds else self.clusters.groups
        own = self.groups.own if crowds else self.clusters.of_queries(asked)
        self.recall = recall(self.groups, own)
        if crowds and self.recall < _GOOD_RECALL and self.rare is None:
            other = crowds.beside(self.clusters.regrouped())
            if (better := recall(other, other.own)) > self.recall:
                self.groups, own, self.recall = other, other.own, better
        self.tasks = by_label(asked, own)

    def found(self, task: int) -> list[Found]:
        """The neighbours of a task's queries, in batches."""
        if self.recall is None:
            return [self._exactly(self.tasks[task])]
        queries = self.tasks[task]
        return self._approximately(self.groups, task, queries) if len(queries) else []

    def _approximately(self, groups: Groups, group: int, queries: Ints) -> list[Found]:
        batches = [self._ask(some) for some in chunks(queries)]
        # Clusters rank by Euclidean distance, so another order needs rows to spare.
        count = self.k * (3 if self.distances.metric == "manhattan" else 1)
        shortlists = self.clusters.shortlists(groups, group, batches, count)
        if self.rare is not None:
            shortlists = map(self.rare.added_to, shortlists, batches)
        return list(map(self._nearest_first, batches, shortlists))

    def _exactly(self, queries: Ints) -> Found:
        asked, block = self._ask(queries), np.empty((len(queries), len(self.order)))
        self.distances.fill(block, queries)
        hide(block, asked.hidden, asked.row_keys)
        return self._nearest_first(asked, least(block, self.k, asked.turns))

    def _blocks(self, queries: Ints) -> list[Ints]:
        return chunks(queries, min(max(BLOCK_PAIRS // len(self.order), 8), 256))

    def _ask(self, queries: Ints) -> Asked:
        return Asked(queries, self.turns[queries], self.hidden[0][queries], self.hidden[1])

    def _nearest_first(self, asked: Asked, places: Ints) -> Found:
        distances = self.distances.listed(asked.queries, places)
        ranks = np.argsort(distances)[:, : self.k]
        places, distances = (
            np.take_along_axis(places, ranks, 1),
            np.take_along_axis(distances, ranks, 1),
        )
        return asked.queries, np.where(places < 0, -1, self.order[places]), distances
