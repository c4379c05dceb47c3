"""Rows that are likely to be near a query, found without meeting all rows.

Dense features are cut into k-means clusters, and sparse ones are also looked up in an inverted
index. Rows go by their places in `FeatureDistances.order`, and nothing is drawn at random.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.compiled import kernel, lean_kernel, reordering_kernel
from apportion.engine.workers import worker_pool
from apportion.neighbours.nearness import Compressed, FeatureDistances, SparseRows

CANDIDATES = 6144  #: the most rows that a query is compared with
_CLUSTERS = 2  # times the root of the number of rows
_SAMPLE, _ROUNDS = 32, 4  # k-means: rows for each cluster, and passes over them
_CHUNK = 512  # rows that meet the centres at once
DENSE_COLUMNS = 256  #: of sparse features: the commonest, by which rows are clustered
_POSTINGS = 2**14  # entries of the inverted index that one query may read
_FAR = 1e15  # times the usual spread: squares of this still fit a float32


class Asked(NamedTuple):
    """Some queries, and what they may see."""

    queries: Ints
    turns: Keys  #: where each starts in a list of rows, which decides among equally near ones
    hidden: Keys  #: a query does not see the rows that have its key
    row_keys: Keys  #: by place


def in_threads(work: Callable[[Any], Any], tasks: Iterable[Any], n_jobs: int | None) -> list[Any]:
    """The answer to each task, in order."""
    with worker_pool(_call, work, n_jobs, thread_safe=True) as workers, workers.map(tasks) as found:
        return list(found)


def _call(work: Callable[[Any], Any], task: Any) -> Any:
    return work(task)


def least(scores: Array, count: int, turns: Keys) -> Ints:
    """The columns of each row's `count` least finite scores, in no order, and then -1."""
    kth = min(count, scores.shape[1]) - 1
    bars, found = np.partition(scores, kth)[:, kth].copy(), np.full((len(scores), count), -1)
    _collect(scores, bars, turns, found)
    return found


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
        for column in range(len(row)):
            if keys[column] == key:
                row[column] = np.inf


class Clusters:
    """Each row is listed in the clusters nearest to it, and a query reads its own cluster's list.

    So the queries of a cluster meet the same rows, in one product of single-precision matrices.

    Args:
        places: The rows that may be listed, ascending.
    """

    def __init__(self, distances: FeatureDistances, places: Ints, n_jobs: int | None):
        self.distances, self.n_jobs = distances, n_jobs
        self.columns = None  #: of sparse features, those that are used
        if isinstance(distances.X, SparseRows):
            counts = np.diff(distances.X.columns[0])
            self.columns = np.sort(np.argsort(-counts, kind="stable")[:DENSE_COLUMNS])
        count = math.ceil(_CLUSTERS * math.sqrt(len(places)))
        some = self._rows(places[:: math.ceil(len(places) / 1000)])
        self.origin = np.median(some, axis=0).astype(np.float64)
        spreads = np.abs(some - self.origin).max(axis=1)
        self.unit = float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0
        self._find_centres(places[:: max(1, len(places) // (_SAMPLE * count))], count)

        listings = min(max(CANDIDATES * count // len(places), 4), count)
        nearest = self._assigned(self._rows, places, listings)
        self.own = np.full(len(distances.order), -1)  #: by place, the nearest cluster
        self.own[places] = nearest[:, 0]
        # A list starts with the cluster's own rows. Those to which it is second nearest follow.
        ranked = places.astype(np.int32)[np.argsort(nearest.T.ravel(), kind="stable") % len(places)]
        self.lists = np.split(ranked, np.cumsum(np.bincount(nearest.ravel(), minlength=count))[:-1])
        self.sizes = np.bincount(nearest[:, 0], minlength=count)

    def of_queries(self, queries: Ints) -> Ints:
        """The cluster of each query."""
        return self._assigned(self._queries, queries, 1)[:, 0]

    def shortlists(self, cluster: int, batches: list[Asked], count: int) -> Iterable[Ints]:
        """For each batch of the cluster's queries, the places of about the nearest rows."""
        places, centre = self._candidates(cluster, 4 * count), self.centres[cluster]
        rows = _as_rows(self._centred(self._rows(places), centre))
        keys = batches[0].row_keys[places]
        for asked in batches:
            scores = self._centred(self._queries(asked.queries), centre) @ rows.T
            hide(scores, asked.hidden, keys)
            yield np.append(places, -1)[least(scores, count, asked.turns)]

    def _candidates(self, cluster: int, fewest: int) -> Ints:
        """A list that is short, as an outlier's is, is filled from the nearest clusters."""
        listed, fewest = (
            self.lists[cluster][: max(CANDIDATES, fewest)],
            max(CANDIDATES // 2, fewest),
        )
        if len(listed) < fewest:
            near = np.argsort(((self.centres - self.centres[cluster]) ** 2).sum(axis=1))
            near = near[: np.searchsorted(np.cumsum(self.sizes[near]), fewest) + 1]
            more = np.concatenate([self.lists[other][: self.sizes[other]] for other in near])
            return np.union1d(listed, more[:fewest]).astype(np.int64)
        return np.sort(listed).astype(np.int64)

    def _find_centres(self, sample: Ints, count: int) -> None:
        """Lloyd's algorithm."""
        from scipy.sparse import csr_array

        points = np.vstack([self._centred(self._rows(some)) for some in _chunks(sample)])[:, :-1]
        self.centres = points[np.linspace(0, len(points) - 1, count).astype(np.int64)]
        for _ in range(_ROUNDS):
            own = self._assigned(self._rows, sample, 1)[:, 0]
            members = csr_array(
                (np.ones(len(own), np.float32), (own, np.arange(len(own)))), (count, len(own))
            )
            sizes = np.bincount(own, minlength=count)[:, None]
            np.divide(members @ points, sizes, out=self.centres, where=sizes > 0)

    def _assigned(self, read: Callable[[Ints], Array], rows: Ints, count: int) -> Array:
        """The `count` nearest clusters of each of these rows, the nearest first."""
        centres = _as_rows(np.column_stack([self.centres, np.ones(len(self.centres), np.float32)]))

        def nearest(some: Ints) -> Array:
            scores = self._centred(read(some)) @ centres.T
            found = np.empty((len(some), count), np.min_scalar_type(len(centres)))
            if count == 1:
                found[:, 0] = scores.argmin(axis=1)
            else:
                near = least(scores, count, np.zeros(len(some), np.uint64))
                order = np.take_along_axis(scores, near, 1).argsort(kind="stable")
                found[:] = np.take_along_axis(near, order, 1)
            return found

        return np.vstack(in_threads(nearest, _chunks(rows), self.n_jobs))

    def _rows(self, places: Ints) -> Array:
        return self.distances.rows(places, self.columns)

    def _queries(self, queries: Ints) -> Array:
        return self.distances.tests(queries, self.columns)

    def _centred(self, points: Array, centre: Any = 0.0) -> Array:
        """[x, 1] for each point x. About a centre nearby, single precision is enough."""
        out = np.ones((len(points), points.shape[1] + 1), np.float32)
        _centre(points, self.origin + self.unit * np.float64(centre), 1 / self.unit, out)
        return out


@reordering_kernel
def _centre(points: Array, origin: Floats, scale: float, out: Array) -> None:
    for i in range(len(points)):
        for f in range(len(origin)):
            out[i, f] = min(max((points[i, f] - origin[f]) * scale, -_FAR), _FAR)


def _as_rows(points: Array) -> Array:
    """From [x, 1] to [x, -|x|^2 / 2], negated: its product with [q, 1] ranks x by distance."""
    points[:, -1] = np.einsum("ij,ij->i", points[:, :-1], points[:, :-1]) / -2
    return np.negative(points, out=points)


def _chunks(rows: Ints) -> list[Ints]:
    return np.array_split(rows, math.ceil(len(rows) / _CHUNK))


class RareFeatures:
    """An inverted index of sparse rows, of which a query reads the shortest lists."""

    def __init__(self, distances: FeatureDistances, count: int):
        self.distances, self.count = distances, count
        #: Of the rows that share nothing with a query, these are the nearest.
        self.smallest = np.argsort(distances.X.sizes, kind="stable")[:count]

    def shortlists(self, asked: Asked) -> Ints:
        """For each query, the places of the rows that are nearest by its rarest features."""
        rows, points = self.distances.X, self.distances.sparse_tests(asked.queries)
        shape = len(asked.queries), min(_POSTINGS + self.count, len(rows.sizes)) + 1
        scores, places = np.full(shape, np.inf, np.float32), np.full(shape, -1, np.int32)
        places[:, : len(self.smallest)] = self.smallest
        _look_up(rows.columns, rows.sizes, rows.squared, points, asked, scores, places)
        return np.take_along_axis(places, least(scores, self.count, asked.turns), 1)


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
