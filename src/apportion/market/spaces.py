"""The ways of measuring between rows, by which copies are looked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Floats, Ints, Keys
from apportion.core.columns import factorize
from apportion.core.threads import cached_property
from apportion.data.dataset import Dataset, Rows
from apportion.data.keys import labelled_keys, matrix_keys
from apportion.data.mapped import selected
from apportion.data.ties import has_repeats
from apportion.market.blanks import Blanks
from apportion.neighbours.graph import nearest_rows
from apportion.valuation.problem import Problem

_LISTED = 32  #: neighbours of each row. The farther half shows whose rows lie around it
YARDSTICK = 3  #: the distance to this many test rows is the spacing that the buyer can resolve
_MOST_COLUMNS = 128  #: of a table whose cells somebody might edit
_WIDTH, _PLACES = 48, 4  #: the numbers that stand for a row's cells, and those that each cell moves


def spaces(problem: Problem, blanks: Blanks, n_jobs: int | None) -> list[Space]:
    """Those of a `measurable` problem: its own distances, and for a table also shared cells."""
    found = [Space(problem.data, lambda X: X, problem.model.knn.metric, blanks, n_jobs)]
    if placed := _by_cells(problem):
        found.append(Space(problem.data, placed, "euclidean", None, n_jobs))
    return found


@dataclass(frozen=True, eq=False)
class Space:
    """One way of measuring. In a search, `queries` are by default the rows themselves."""

    data: Dataset
    points: Callable[[Any], Any]  #: for encoded features
    metric: str
    blanks: Blanks | None  #: given where a search is to `skip` each query's gaps
    n_jobs: int | None

    @cached_property
    def train(self) -> Rows:
        """The training rows, `placed`."""
        return self.placed(self.data.train)

    @cached_property
    def test(self) -> Rows:
        """The test rows, `placed`."""
        return self.placed(self.data.scored)

    def placed(self, rows: Rows) -> Rows:
        """With the features between which it measures."""
        return replace(rows, X=self.points(rows.X))

    def labels(self, rows: Rows) -> Ints:
        """Their classes. In a regression all have the same."""
        return np.zeros(len(rows), np.int64) if self.data.classes is None else rows.y

    def yardstick(
        self, rows: Rows, queries: Rows | None, skip: Ints, own: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """The queries' few nearest rows, and how far. None sees the row that is its `own`."""
        return self._nearest(rows, max(min(YARDSTICK, len(rows) - 1), 1), queries, skip, own)

    def of_same_label(self, rows: Rows, queries: Rows | None, skip: Ints) -> tuple[Ints, Floats]:
        """The nearest rows of each query's class. Rows with other labels are no copies."""
        labels, asked = self.labels(rows), self.labels(rows if queries is None else queries)
        listed = np.full((len(asked), _LISTED), -1)
        distances = np.full(listed.shape, np.inf)
        for label in np.intersect1d(labels, asked):
            among, some = np.flatnonzero(labels == label), np.flatnonzero(asked == label)
            at, distances[some] = self._nearest(
                rows.take(among, lazily=True), _LISTED, queries and queries.take(some), skip[some]
            )
            listed[some] = np.where(at < 0, -1, among[at])
        return listed, distances

    def _nearest(
        self, rows: Rows, count: int, queries: Rows | None, skip: Ints, own: Ints | None = None
    ) -> tuple[Ints, Floats]:
        def search(X: Any, asked: Any, own: Ints | None) -> tuple[Ints, Floats]:
            places = np.arange(len(rows), dtype=np.uint64)
            return nearest_rows(
                X, count, asked, metric=self.metric, keys=rows.own_keys,
                hidden=None if own is None else (places[own], places), n_jobs=self.n_jobs,
            )[:2]  # fmt: skip

        if self.blanks is None or (skip < 0).all():
            return search(rows.X, queries and queries.X, own)
        if queries is None:
            queries, own = rows, np.arange(len(rows))
        listed, distances = np.empty((len(skip), count), np.int64), np.empty((len(skip), count))
        for pattern in np.unique(skip).tolist():
            some = np.flatnonzero(skip == pattern)
            X = self.blanks.without(rows.X, pattern)
            asked = self.blanks.without(selected(queries.X, some), pattern)
            listed[some], distances[some] = search(X, asked, None if own is None else own[some])
        return listed, distances


def _by_cells(problem: Problem) -> Callable[[Any], Floats] | None:
    """What puts rows near if they share cells, however far apart the rest.

    Each cell moves its row in a direction of its own, and the farther, the less often the test
    rows agree in its column. So a copy with an edited cell stays near its original.
    """
    data, (source_of, sources) = problem.data, factorize(problem.coding.encoding.sources)
    if not 2 < len(sources) <= _MOST_COLUMNS:
        return None

    def cells(X: Any, source: int) -> Keys:
        return matrix_keys(X[:, np.flatnonzero(source_of == source)])[0]

    steps, shared = [], False
    for source in range(len(sources)):
        tested = cells(data.scored.X, source)
        shares = np.unique(tested, return_counts=True)[1] / len(tested)
        steps.append(np.sqrt(abs(np.log(shares @ shares))))
        shared = shared or has_repeats(np.append(cells(data.train.X, source), tested))

    def placed(X: Any) -> Floats:
        points = np.zeros((X.shape[0], _WIDTH))
        for source, step in enumerate(steps):
            _move(points, cells(X, source), source, step)
        return points

    return placed if shared else None


def _move(points: Floats, cells: Keys, source: int, step: float) -> None:
    for place in range(_PLACES):
        words = labelled_keys(cells, np.array([source * _PLACES + place], np.uint64))
        axes, signs = np.divmod((words % np.uint64(2 * _WIDTH)).astype(np.int64), 2)
        points[np.arange(len(points)), axes] += step * (2 * signs - 1)
