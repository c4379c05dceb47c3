"""How near test rows are to training rows: all that ranking needs to know of their features.

Distances are accurate enough to tell ties from near misses.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import kernel, reordering_kernel
from apportion.core.errors import InputError, require_choice, require_count
from apportion.data.dataset import Dataset
from apportion.data.mapped import is_dense, row_blocks
from apportion.neighbours.precomputed import GivenDistances

#: |x|^2 + |t|^2 - 2 x.t cancels when x is this near to t, relative to |t|^2. Those few are redone.
_CANCELLATION = 1 / 256
_TILE_BYTES = 2**22  # training rows are converted a cache-sized tile at a time, never all at once
_TILE_ROWS = 2**12
_CENTRE_ROWS = 15


PRECOMPUTED = "precomputed"
METRICS = ("euclidean", "cosine", "manhattan", PRECOMPUTED)


class Nearness(Protocol):
    """A source of distances, whether computed from features, given, or listed in a graph."""

    pair_cost: float  #: rough seconds for one distance

    def fill(self, out: Floats, tests: Ints) -> Floats:
        """Write a row of distances for each of these test rows. Infinity leaves a pair out.

        Returns the size of each test row's coordinates, whose rounding error must split no tie.
        Several threads may call it at once.
        """


@dataclass(frozen=True)
class KNN:
    """Nearest neighbours, the default model, whose values are exact.

    Its score is the share of the `k` nearest rows that have the right label. On a continuous
    target it predicts their mean, and is scored by the negative squared error.

    Parameters
    ----------
    k : int, default 5
        The number of neighbours.
    metric : {"euclidean", "cosine", "manhattan", "precomputed"}
        The distance between rows. With "precomputed", `X` holds the distances among the training
        rows, and `X_test` those from each test row to them; given `X_test`, `X` may be None. A
        sparse matrix lists only the pairs that are neighbours.
    weights : {"uniform", "distance"} or callable
        What a neighbour with the right label counts: 1, 1 / (1 + distance), or what a function
        makes of an array of distances. The sum is divided by `k`, not by the weights.
    radius : float, optional
        In place of `k`, all rows within this distance are neighbours. A test row that has none
        scores 1 / classes.

    Notes
    -----
    No value depends on the order of the rows. Rows that tie at the k-th distance share the
    remaining places equally. Under other scores they come in a hashed order, so scores match
    scikit-learn's mean over shuffled rows; there, a tied vote goes to the smallest label. Distances
    tie within 1e-11 of their size plus 9e-16 of the test row's length, so scale features that have
    ties in float64. Under cosine, a row of zeros is orthogonal to every row.

    `weights` and `radius` need classes and take no `scoring`. With either, groups and order weights
    are sampled, and evidence comes from the plain k nearest rows.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.value_data([[0], [1], [5]], ["a", "b", "b"], [[0]], ["a"], model=ap.KNN(k=1)).values
    array([1., 0., 0.])
    """

    k: int = 5
    metric: str = "euclidean"
    weights: str | Callable[[Floats], Any] = "uniform"
    radius: float | None = None

    def __post_init__(self) -> None:
        require_count("k", self.k)
        require_choice("metric", self.metric, METRICS)
        if not callable(self.weights):
            require_choice("weights", self.weights, ("uniform", "distance"))
        if self.radius is None:
            return
        if not (isinstance(self.radius, Real) and 0 <= self.radius < np.inf):
            raise InputError(f"radius={self.radius!r} is no distance. Give a number from 0 up.")
        if self.weights != "uniform":
            raise InputError("Rows within a radius all count alike. Leave out weights or radius.")

    def __getstate__(self) -> dict[str, Any]:
        """Without the options that are unused, by which checkpoints must not tell models apart."""
        unused = {"weights": "uniform", "radius": None}.items()
        return {name: value for name, value in vars(self).items() if (name, value) not in unused}

    def nearness(self, data: Dataset, order: Ints) -> Nearness:
        """The distances from the test rows to the training rows, taken in this order."""
        if self.metric == PRECOMPUTED:
            return GivenDistances(data.scored.X, data.train.positions[order])
        return FeatureDistances(data.train.X, data.scored.X, order, self.metric, data.offset)


class FeatureDistances:
    """The `Nearness` of the rows of `X_test` to the rows `X[order]`.

    Cosine is the Euclidean distance between unit vectors, which ranks rows the same way. A row of
    zeros is orthogonal to everything.
    """

    def __init__(self, X: Any, X_test: Any, order: Ints, metric: str, offset: float = 0.0):
        self.X_test, self.metric, self.order = X_test, metric, order
        self.offset = offset * (metric != "cosine")  #: see `Dataset.offset`
        dense = is_dense(X)
        _refuse_underflow(X if dense else X.data)
        self.scales, squared = self._scales(X)[order], metric != "manhattan"
        self.X: Any = X if dense else SparseRows(X[order], self.scales, squared=squared)
        self.pair_cost = 5e-9 + 3e-11 * X_test.size / X_test.shape[0]

    def fill(self, out: Floats, tests: Ints) -> Floats:
        X = self.X_test[tests]
        scales = self._scales(X)
        if isinstance(self.X, SparseRows):
            lengths = self.X.fill(out, X, scales)
        else:
            points = _dense_points(X, scales)
            if self.metric == "manhattan":
                for start in range(0, len(self.order), _TILE_ROWS):
                    rows = self.order[start : start + _TILE_ROWS]
                    _manhattan(*_for_kernels(self.X, rows), points, out[:, start:])
                lengths = np.abs(points).sum(axis=1)
            else:
                self._euclidean(out, points)
                lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
        if self.metric == "cosine":
            out[:, self.scales == 0] = out[scales == 0] = np.sqrt(2)
        return lengths + self.offset

    def listed(self, tests: Ints, places: Ints) -> Floats:
        """Each test row's distances to its own row of places in `order`. -1 is infinitely far."""
        X, out = self.X_test[tests], np.full(places.shape, np.inf)
        scales = self._scales(X)
        if isinstance(self.X, SparseRows):
            self.X.listed(out, X, scales, places)
        else:
            points, squared = _dense_points(X, scales), self.metric != "manhattan"
            X, rows = _for_kernels(self.X, self.order[places])
            _listed(X, rows, self.scales, points, places, squared, out)
        if self.metric == "cosine":
            out[((self.scales[places] == 0) | (scales == 0)[:, None]) & (places >= 0)] = np.sqrt(2)
        return out

    def rows(self, places: Ints, columns: Ints | None) -> Array:
        """Some rows as the metric sees them. Of sparse ones, only these columns."""
        if isinstance(self.X, SparseRows):
            return self.X.matrix[places][:, columns].toarray()
        rows = self.X[self.order[places]]
        rows = rows if _is_readable(rows) else rows.astype(np.float64)
        return rows * self.scales[places, None] if self.metric == "cosine" else rows

    def tests(self, tests: Ints, columns: Ints | None) -> Floats:
        """The same for test rows."""
        X = self.X_test[tests]
        return _dense_points(X if columns is None else X[:, columns], self._scales(X))

    def sparse_tests(self, tests: Ints) -> Compressed:
        """Some sparse test rows as the metric sees them."""
        X = self.X_test[tests]
        return _parts(self.X._measured(X, self._scales(X))[0])

    def _euclidean(self, out: Floats, points: Floats) -> None:
        # A median keeps whole numbers whole, so that their arithmetic stays exact.
        some = points[:: max(1, len(points) // _CENTRE_ROWS)]
        centre = np.sort(some, axis=0)[len(some) // 2]
        centred = points - centre
        squares = np.einsum("ij,ij->i", centred, centred)
        _refuse_overflow(squares)
        left = np.column_stack([-2 * centred, np.ones(len(points)), squares])
        if len(left) > 32:  # BLAS is slow at a ragged edge
            left = np.pad(left, [(0, -len(left) % 4), (0, 0)])
        most = len(self.order) // 16  # or the buffers' fresh pages would cost more than they save
        step = max(256, min(_TILE_BYTES // (8 * max(left.shape)), most)) // 32 * 32
        step += 16  # rows of products that lie a power of two apart would evict each other
        tile, products = np.empty((step, left.shape[1])), np.empty(len(left) * step)
        for start in range(0, len(self.order), step):
            rows, scales = self.order[start : start + step], self.scales[start : start + step]
            right, (X, rows) = tile[: len(rows)], _for_kernels(self.X, rows)
            _refuse_overflow(_load_tile(X, rows, scales, centre, right))
            product = products[: len(left) * len(rows)].reshape(len(left), len(rows))
            np.matmul(left, right.T, out=product)
            _take_roots(product, X, rows, scales, points, squares, out, start)

    def _scales(self, X: Any) -> Floats:
        if self.metric != "cosine":
            return np.ones(X.shape[0])
        if is_dense(X):
            squares = np.empty(X.shape[0])
            for start in range(0, X.shape[0], _TILE_ROWS):
                rows = np.arange(start, min(start + _TILE_ROWS, X.shape[0]))
                _sum_squares(*_for_kernels(X, rows), squares[start:])
        else:
            with np.errstate(over="ignore"):
                squares = np.asarray(X.astype(np.float64).power(2).sum(axis=1)).ravel()
        _refuse_overflow(squares)
        return np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)


def _refuse_overflow(squares: Floats | float) -> None:
    """Refuse features whose squared distances would not be finite."""
    if not np.max(squares) < 1e300:
        raise InputError(
            "Some features exceed 1e150, so their distances overflow. Rescale them, "
            "or replace any placeholder for missing values."
        )


def _refuse_underflow(numbers: Any) -> None:
    def largest(rows: Ints | slice) -> float:
        some = numbers[rows]
        return max(float(some.max(initial=0)), -float(some.min(initial=0)))

    if largest(slice(64)) >= 1e-140:
        return
    if 0 < max(map(largest, row_blocks(numbers)), default=0) < 1e-140:
        raise InputError("All features are below 1e-140, so their distances vanish. Rescale them.")


def _dense_points(X: Any, scales: Floats) -> Floats:
    points = (X if isinstance(X, np.ndarray) else X.toarray()) * scales[:, None]
    return np.ascontiguousarray(points, dtype=np.float64)


def _is_readable(X: Array) -> bool:
    is_plain = X.dtype != np.float16 and X.dtype.isnative and X.dtype.itemsize <= 8
    return is_plain and isinstance(X, np.ndarray)


def _for_kernels(X: Array, rows: Ints) -> tuple[Array, Ints]:
    """X and the rows; or if Numba cannot read it, a copy of them alone, and their places."""
    if _is_readable(X):
        return X, rows
    distinct, places = np.unique(rows, return_inverse=True)
    some = X[distinct]
    return some if _is_readable(some) else some.astype(np.float64), places.reshape(rows.shape)


@reordering_kernel
def _sum_squares(X: Array, rows: Ints, out: Floats) -> None:
    for i in range(len(rows)):
        row, total = X[rows[i]], 0.0
        for f in range(len(row)):
            total += np.float64(row[f]) ** 2
        out[i] = total


@reordering_kernel
def _load_tile(X: Array, rows: Ints, scales: Floats, centre: Floats, tile: Floats) -> float:
    """Fill each tile row with [x, |x|^2, 1], centred. Returns the largest |x|^2."""
    width, largest = len(centre), 0.0
    for i in range(len(rows)):
        source, target, scale, square = X[rows[i]], tile[i], scales[i], 0.0
        for f in range(width):
            x = source[f] * scale - centre[f]
            target[f] = x
            square += x * x
        target[width], target[width + 1] = square, 1.0
        largest = max(largest, square)
    return largest


@reordering_kernel
def _take_roots(
    products: Floats,
    X: Array,
    rows: Ints,
    scales: Floats,
    points: Floats,
    squares: Floats,
    out: Floats,
    start: int,
) -> None:
    """Turn squared distances into distances, redoing from differences those that cancelled."""
    for t in range(len(points)):
        source, target, point = products[t], out[t, start : start + len(rows)], points[t]
        least, cancelled = _CANCELLATION * squares[t], 0
        for i in range(len(rows)):
            target[i] = np.sqrt(source[i])
            cancelled += source[i] < least
        for i in range(len(rows) if cancelled else 0):
            if source[i] < least:
                row, square = X[rows[i]], 0.0
                for f in range(len(point)):
                    square += (row[f] * scales[i] - point[f]) ** 2
                target[i] = np.sqrt(square)


@reordering_kernel
def _manhattan(X: Array, order: Ints, points: Floats, out: Floats) -> None:
    # Four rows at a time: each stays in cache while the test rows stream past.
    last, tile = len(order) - 1, np.empty((4, X.shape[1]))
    for i in range(0, len(order), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for f in range(X.shape[1]):
            tile[0, f], tile[1, f] = X[order[i], f], X[order[j], f]
            tile[2, f], tile[3, f] = X[order[k], f], X[order[m], f]
        for t in range(len(points)):
            a = b = c = d = 0.0
            for f in range(X.shape[1]):
                x = points[t, f]
                a += abs(tile[0, f] - x)
                b += abs(tile[1, f] - x)
                c += abs(tile[2, f] - x)
                d += abs(tile[3, f] - x)
            out[t, i], out[t, j], out[t, k], out[t, m] = a, b, c, d


@reordering_kernel
def _listed(
    X: Array, rows: Ints, scales: Floats, points: Floats, places: Ints, squared: bool, out: Floats
) -> None:
    for t in range(len(points)):
        for i in range(places.shape[1]):
            place = places[t, i]
            if place >= 0:
                row, scale, total = np.uint64(rows[t, i]), scales[place], 0.0
                for f in range(points.shape[1] if squared else 0):
                    total += (X[row, f] * scale - points[t, f]) ** 2
                for f in range(0 if squared else points.shape[1]):
                    total += abs(X[row, f] - points[t, f])
                out[t, i] = np.sqrt(total) if squared else total


Compressed = tuple[Array, Array, Floats]  #: pointers, indices and data of a CSR or CSC array


class SparseRows:
    """Euclidean (`squared`) or Manhattan distances to the rows of X, each times its scale.

    They take time in proportion to the features that two rows share.
    """

    def __init__(self, X: Any, scales: Floats, *, squared: bool):
        self.squared = squared
        self.matrix, self.sizes = self._measured(X, scales)
        self.rows, self.columns = _parts(self.matrix), _parts(self.matrix.tocsc())

    def fill(self, out: Floats, tests: Any, scales: Floats) -> Floats:
        """Write one row of distances per test row, and return each test row's own length."""
        points, sizes = self._measured(tests, scales)
        _fill(self.rows, self.columns, self.sizes, _parts(points), sizes, self.squared, out)
        return np.sqrt(sizes) if self.squared else sizes

    def listed(self, out: Floats, tests: Any, scales: Floats, places: Ints) -> None:
        """As `FeatureDistances.listed`."""
        points, sizes = self._measured(tests, scales)
        spread = np.zeros(points.shape[1])
        _listed_sparse(self.rows, _parts(points), sizes, places, self.squared, spread, out)

    def _measured(self, X: Any, scales: Floats) -> tuple[Any, Floats]:
        from scipy.sparse import csr_array

        rows = csr_array(X, dtype=np.float64, copy=True)
        rows.sort_indices()
        rows.data *= np.repeat(scales, np.diff(rows.indptr))
        with np.errstate(over="ignore"):
            sizes = (rows.power(2) if self.squared else abs(rows)).sum(axis=1)
        _refuse_overflow(sizes)
        return rows, sizes


def _parts(X: Any) -> Compressed:
    return X.indptr.astype(np.int64), X.indices.astype(np.int32, copy=False).view(np.uint32), X.data


@kernel
def _size(x: float, squared: bool) -> float:
    return x * x if squared else abs(x)


@kernel
def _fill(
    rows: Compressed,
    columns: Compressed,
    row_sizes: Floats,
    points: Compressed,
    point_sizes: Floats,
    squared: bool,
    out: Floats,
) -> None:
    (column_start, column_rows, column_data), (point_start, features, data) = columns, points
    for t in range(len(out)):
        sums = out[t]
        # Start as if no feature were shared, then correct for each one that is.
        for row in range(len(sums)):
            sums[row] = row_sizes[row] + point_sizes[t]
        for entry in range(point_start[t], point_start[t + 1]):
            start, stop = column_start[features[entry]], column_start[features[entry] + 1]
            sharing, values, z = column_rows[start:stop], column_data[start:stop], data[entry]
            for i in range(len(sharing)):
                x = values[i]
                sums[sharing[i]] += -2 * x * z if squared else abs(x - z) - abs(x) - abs(z)
        for row in range(len(sums)):
            if sums[row] < _CANCELLATION * point_sizes[t]:
                sums[row] = _from_differences(rows, row, points, t, squared)
        for row in range(len(sums) if squared else 0):
            sums[row] = np.sqrt(sums[row])


@reordering_kernel
def _listed_sparse(
    rows: Compressed,
    points: Compressed,
    point_sizes: Floats,
    places: Ints,
    squared: bool,
    spread: Floats,
    out: Floats,
) -> None:
    """`spread` is a row of zeros, over which each point is laid in turn."""
    (row_start, row_features, row_data), (point_start, features, data) = rows, points
    for t in range(len(out)):
        for entry in range(point_start[t], point_start[t + 1]):
            spread[features[entry]] = data[entry]
        for i, row in enumerate(places[t]):
            if row >= 0:
                total = point_sizes[t]
                for cell in range(np.uint64(row_start[row]), np.uint64(row_start[row + 1])):
                    x, z = row_data[cell], spread[row_features[cell]]
                    total += x * (x - 2 * z) if squared else abs(x - z) - abs(z)
                if total < _CANCELLATION * point_sizes[t]:
                    total = _from_differences(rows, row, points, t, squared)
                out[t, i] = np.sqrt(total) if squared else total
        for entry in range(point_start[t], point_start[t + 1]):
            spread[features[entry]] = 0.0


@kernel
def _from_differences(
    rows: Compressed, row: int, points: Compressed, t: int, squared: bool
) -> float:
    (row_start, row_features, row_data), (point_start, point_features, point_data) = rows, points
    i, j, total = row_start[row], point_start[t], 0.0
    while i < row_start[row + 1] or j < point_start[t + 1]:
        in_row, in_point = i < row_start[row + 1], j < point_start[t + 1]
        if in_row and in_point:
            in_row = row_features[i] <= point_features[j]
            in_point = row_features[i] >= point_features[j]
        x, z = row_data[i] if in_row else 0.0, point_data[j] if in_point else 0.0
        total += _size(x - z, squared)
        i, j = i + in_row, j + in_point
    return total
