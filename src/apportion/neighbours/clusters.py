"""Groups of rows that lie together, each with the rows among which its neighbours are sought.

Rows go by their places in `FeatureDistances.order`, which is shuffled. Nothing is drawn at random.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.compiled import kernel, lean_kernel, reordering_kernel
from apportion.core.threads import one_blas_thread
from apportion.engine.workers import in_threads
from apportion.neighbours.nearness import FeatureDistances, SparseRows
from apportion.neighbours.shortlists import Asked, hide, least

LISTED = 3072  #: about so many rows are on a cluster's list
DENSE_COLUMNS = 256  #: of sparse features: the commonest, by which rows are clustered
_CLUSTERS = 2  # times the root of the number of rows
_SAMPLE, _ROUNDS = 32, 4  # k-means: rows for each cluster, and passes over them
_OWN_SHARE = 0.6  # of a row's squared distance to its own centre: what other lists forgive it
_BAR = 64
_LINKS, _GROUP = 6, 256  # in regrouping: each row's links, and the size of a group
_CHUNK = 256  # rows in one product of matrices
_FAR = 1e15  # times the usual spread: squares of this still fit a float32

Reader = Callable[[Ints], Array]  #: gives [x, 1] for some rows


class Groups(NamedTuple):
    """Rows that are near each other, and for each group the further rows that its queries meet."""

    own: Ints  #: by place, the group; or -1
    members: list[Ints]
    lists: list[Array]

    def candidates(self, group: int, most: int | None = None) -> Ints:
        """The places that a query of the group meets."""
        places = np.concatenate([self.members[group][:most], self.lists[group][:most]])
        places.sort()
        return places[np.diff(places, prepend=-1) > 0]


class Clusters:
    """Each cluster lists the rows around its centre, and a query reads its own cluster's list.

    So the queries of a cluster meet the same rows, in one product of matrices.

    Args:
        places: The rows that may be listed, ascending.
        listed: About how many rows a list holds.
    """

    def __init__(self, distances: FeatureDistances, places: Ints, listed: int, n_jobs: int | None):
        self.distances, self.places, self.listed, self.n_jobs = distances, places, listed, n_jobs
        self.columns = None  #: of sparse features, those that are used
        if isinstance(distances.X, SparseRows):
            counts = np.diff(distances.X.columns[0])
            self.columns = np.sort(np.argsort(-counts, kind="stable")[:DENSE_COLUMNS])
        some = distances.rows(_spaced(places, 1000), self.columns).astype(np.float64)
        self.origin = np.median(some, axis=0)
        self.dtype: Any = np.float32
        spreads = np.abs(some - self.origin).max(axis=1)
        self.unit = float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0
        self._find_centres(math.ceil(_CLUSTERS * math.sqrt(len(places))))
        self.groups = self._listed_by_centre()

    def regrouped(self) -> Groups:
        """Groups of rows that link to each other. Each lists the rows that a few links reach.

        In many dimensions, noise can scatter neighbours over all clusters. Each row still meets
        a few of its own, and those links are enough to bring them together.
        """
        old = self.groups

        def link(members: Ints) -> tuple[Array, Array]:
            places, rows, centre = self._candidates(old, old.own[members[0]])
            links, gaps = [], []
            for some in chunks(members):
                scores = (points := self._rows(some, centre)) @ rows.T
                found = least(scores, _LINKS + 1, some.view(np.uint64))
                links.append(places[found].astype(np.int32))
                gaps.append(np.take_along_axis(scores, found, 1) + _halves(points)[:, None])
            return np.vstack(links), np.vstack(gaps)

        used = [members for members in old.members if len(members)]
        sources = np.concatenate(used)
        links, gaps = map(np.vstack, zip(*in_threads(link, used, self.n_jobs), strict=True))
        roots = _join(sources, links, np.argsort(gaps.ravel()), len(old.own))
        # A few rows that link only to each other, as near copies do, stay with their cluster.
        roots = np.where(np.bincount(roots)[roots] < _GROUP // 8, -1 - old.own, roots)
        own, link_row = np.full((2, len(old.own)), -1)
        own[self.places] = np.unique(roots[self.places], return_inverse=True)[1]
        link_row[sources] = np.arange(len(sources))
        groups, seen = by_label(self.places, own[self.places]), np.full(len(own), -1, np.int32)
        size = 2 * self.listed // 3
        lists = [
            _reached(members, links, link_row, old.lists[old.own[members[0]]], size, seen)
            for members in groups
        ]
        return Groups(own, groups, lists)

    def of_queries(self, queries: Ints) -> Ints:
        """The cluster of each query."""
        return self._nearest_centres(self._queries, queries)

    def shortlists(
        self, groups: Groups, group: int, batches: list[Asked], count: int
    ) -> Iterable[Ints]:
        """For each batch of the group's queries, the places of about the nearest rows."""
        places, rows, centre = self._candidates(groups, group)
        keys, places = batches[0].row_keys[places], np.append(places, -1)
        for asked in batches:
            scores = self._queries(asked.queries, centre) @ rows.T
            hide(scores, asked.hidden, keys)
            yield places[least(scores, count, asked.turns)]

    def _find_centres(self, count: int) -> None:
        """Lloyd's algorithm, on a sample."""
        from scipy.sparse import csr_array

        sample = _spaced(self.places, _SAMPLE * count)
        points = np.vstack([self._rows(some)[:, :-1] for some in chunks(sample)])
        self.centres = _spaced(points, count).astype(np.float64)
        for _ in range(_ROUNDS):
            own, ones = self._nearest_centres(self._rows, sample), np.ones(len(sample), self.dtype)
            members = csr_array((ones, (own, np.arange(len(own)))), (len(self.centres), len(own)))
            sizes = members.sum(axis=1)[:, None]
            np.divide(members @ points, sizes, out=self.centres, where=sizes > 0)
            some = points[:1000]
            if np.median(_halves(some - self.centres[own[:1000]]) < 1e-4 * _halves(some)):
                self.dtype = np.float64  # the clusters are tiny beside their spread

    def _nearest_centres(self, read: Reader, rows: Ints) -> Ints:
        centres = _as_rows(self._extended(self.centres))
        found = in_threads(
            lambda some: (read(some) @ centres.T).argmin(axis=1), chunks(rows), self.n_jobs
        )
        return np.concatenate(found)

    def _listed_by_centre(self) -> Groups:
        """Give each row its `own` cluster, and put it on the lists whose bars it clears."""
        centres = _as_rows(self._extended(self.centres))

        def margins(some: Ints) -> tuple[Ints, Array]:
            scores = (points := self._rows(some)) @ centres.T
            own, halves = scores.argmin(axis=1), _halves(points[:, :-1])
            scores += (halves - _OWN_SHARE * (scores[np.arange(len(own)), own] + halves))[:, None]
            return own, scores

        def cleared(some: Ints) -> tuple[Ints, Array, Array]:
            own, scores = margins(some)
            rows, clusters = np.divmod(np.flatnonzero(scores < bars), len(bars))
            return own, some[rows].astype(np.int32), clusters.astype(np.min_scalar_type(len(bars)))

        # A list's bar is the `_BAR`-th least margin in a sample whose size sets its length.
        sample = _spaced(self.places, _BAR * len(self.places) // self.listed)
        lowest: list[Array] = []
        for some in chunks(sample, 4096):
            with one_blas_thread():
                scores = np.hstack([*lowest, margins(some)[1].T])
            lowest = [np.sort(np.partition(scores, min(_BAR, scores.shape[1]) - 1)[:, :_BAR])]
        bars = lowest[0][:, -1].copy()
        found = in_threads(cleared, chunks(self.places), self.n_jobs)
        own, rows, clusters = map(np.concatenate, zip(*found, strict=True))
        by_place = np.full(len(self.distances.order), -1)
        by_place[self.places] = own
        members = by_label(self.places, own, len(bars))
        return Groups(by_place, members, by_label(rows, clusters, len(bars)))

    def _candidates(self, groups: Groups, group: int) -> tuple[Ints, Array, Floats]:
        """The places that a group meets, those rows `_as_rows` about a centre, and the centre."""
        places = groups.candidates(group, 2 * self.listed)
        if len(places) < self.listed // 8:  # nearly all rows tie at the bar
            places = np.union1d(places, self.places[: self.listed // 4])
        members = groups.members[group]
        centre = self._rows(members[:1] if len(members) else places[:1])[0, :-1].astype(np.float64)
        return places, _as_rows(self._rows(places, centre)), centre

    def _rows(self, places: Ints, centre: Any = 0.0) -> Array:
        return self._centred(self.distances.rows(places, self.columns), centre)

    def _queries(self, queries: Ints, centre: Any = 0.0) -> Array:
        return self._centred(self.distances.tests(queries, self.columns), centre)

    def _centred(self, points: Array, centre: Any) -> Array:
        """[x, 1] for each point x, in the units of the centres."""
        out = np.empty((len(points), points.shape[1] + 1), self.dtype)
        _centre(points, self.origin + self.unit * centre, 1 / self.unit, out)
        return out

    def _extended(self, centres: Floats) -> Array:
        return np.column_stack([centres, np.ones(len(centres))]).astype(self.dtype)


class Crowds:
    """Rows at a point that holds far more than a query asks for. They would fill every list.

    Others see only some of them. They themselves meet in random groups, so that all are seen.

    Args:
        numbers: Each row's number among those at its point.
        size: Of such a group, at the least.
    """

    def __init__(self, points: Keys, numbers: Keys, size: int):
        self.size, self.points = size, points
        crowded = np.isin(points, points[numbers == 2 * size])
        self.listed = np.flatnonzero(~crowded | (numbers < size))
        places = np.flatnonzero(crowded)
        places = places[np.lexsort((numbers[places], points[places]))]
        self.crowds = np.split(places, np.flatnonzero(numbers[places] == 0))[1:]

    def beside(self, groups: Groups) -> Groups:
        """The groups of the `listed` rows, and those of the crowds."""
        own, members, lists = groups.own.copy(), groups.members.copy(), groups.lists.copy()
        for crowd in self.crowds:
            around = groups.candidates(own[crowd[0]])
            around = around[self.points[around] != self.points[crowd[0]]]
            for some in np.array_split(crowd, len(crowd) // self.size):
                own[some] = len(members)
                members.append(some)
                lists.append(around)
        return Groups(own, members, lists)


@kernel
def _join(sources: Ints, links: Array, shortest_first: Ints, rows: int) -> Ints:
    """Kruskal's algorithm with a cap on a group's size. Leftovers then join in spite of it."""
    parents, sizes = np.arange(rows), np.ones(rows, np.int32)
    for few in 0, _GROUP // 8:
        for link in shortest_first:
            row, column = divmod(link, links.shape[1])
            a, b = _root(parents, sources[row]), _root(parents, links[row, column])
            if sizes[a] < sizes[b]:
                a, b = b, a
            if a != b and (sizes[a] + sizes[b] <= _GROUP or sizes[b] < few):
                parents[b], sizes[a] = a, sizes[a] + sizes[b]
    for row in range(rows):
        parents[row] = _root(parents, row)
    return parents


@lean_kernel
def _root(parents: Ints, row: int) -> int:
    while parents[row] != row:
        row = parents[row]
    return row


@kernel
def _reached(
    members: Ints, links: Array, link_row: Ints, spare: Array, size: int, seen: Array
) -> Array:
    """Up to `size` rows, breadth first from the members. Where links run out, `spare` rows."""
    found, count, mark = np.empty(size + links.shape[1], np.int32), 0, members[0]
    for row in members[:size]:
        found[count], seen[row], count = row, mark, count + 1
    at = 0
    while at < count < size:
        for row in links[link_row[found[at]]]:
            if seen[row] != mark:
                found[count], seen[row], count = row, mark, count + 1
        at += 1
    for row in spare:
        if count < size and seen[row] != mark:
            found[count], count = row, count + 1
    return found[:count]


@reordering_kernel
def _centre(points: Array, origin: Floats, scale: float, out: Array) -> None:
    for i in range(len(points)):
        for f in range(len(origin)):
            x = (points[i, f] - origin[f]) * scale
            out[i, f] = _FAR if x > _FAR else -_FAR if x < -_FAR else x
        out[i, len(origin)] = 1


def _as_rows(points: Array) -> Array:
    """From [x, 1] to [-x, |x|^2 / 2], whose product with [q, 1] ranks x by its distance to q."""
    points[:, -1] = -_halves(points[:, :-1])
    return np.negative(points, out=points)


def _halves(points: Array) -> Array:
    return np.einsum("ij,ij->i", points, points) / 2


def _spaced(rows: Array, most: int) -> Array:
    return rows[np.linspace(0, len(rows) - 1, min(max(most, 1), len(rows))).astype(np.int64)]


def chunks(rows: Ints, most: int = _CHUNK) -> list[Ints]:
    """The rows in equal parts."""
    return np.array_split(rows, math.ceil(len(rows) / most))


def by_label(rows: Array, labels: Array, count: int = 0) -> list[Array]:
    """The rows with label 0, those with 1, and so on, for at least `count` labels."""
    ends = np.cumsum(np.bincount(labels, minlength=count))
    return np.split(rows[np.argsort(labels, kind="stable")], ends[:-1])
