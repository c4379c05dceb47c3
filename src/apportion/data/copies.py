"""Telling copies from rows that repeat by chance, as those of a few categorical columns do."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints, Keys
from apportion.core.compiled import lean_kernel
from apportion.core.threads import one_blas_thread
from apportion.data.dataset import Rows
from apportion.data.encoding import divisors
from apportion.data.inputs import TRAINING, read
from apportion.data.keys import labelled_keys, number_cells
from apportion.data.mapped import is_dense

_FALSE_SHARE = 0.02  #: of the rows that are called copies, how many may be none
_DOUBT = 5  #: times its estimate, the rate at which a row may repeat by chance
FAR_BEYOND = 20  #: times chance, from which on a count of rows at large shows copies
MATERIAL = 0.005  #: a share of the rows, or of a payout, that is worth a refusal
_COMMON = 50  #: equal rows, from which on they may be a common case, such as "no purchase"
_CHUNK_CELLS = 2**22
_NARROW = 64  #: columns, beyond which rows that repeat by chance are mostly zeros
_DIRECTIONS = 8  #: along which rows are compared for near copies
_CENTRED = 100  #: standard deviations from 0, within which single precision will do
_REACH = 0.15  #: of the spread along a direction: rows farther apart say nothing
_PROBES, _TAIL = 1000, 20  #: training rows that show what nearness is usual; and the nearest


def copied_rows(rows: Rows) -> Bools:
    """Which rows share their features with more rows than chance explains."""
    if rows.all_differ:
        return np.zeros(len(rows), dtype=bool)
    _, first, point_of, counts = np.unique(rows.feature_keys, True, True, True)
    rates = _repeat_rates(rows, first, counts, counts > 1)
    return _beyond_chance(rates ** (counts - 1))[point_of]


def identical_rows(train: Rows, test: Rows | None) -> Bools:
    """Which rows equal another beyond chance, unless the test rows equal them about as often."""
    _, set_of, sizes = np.unique(train.keys, return_inverse=True, return_counts=True)
    repeated = sizes[set_of] > 1
    usual = 0 if test is None else FAR_BEYOND * np.isin(test.keys, train.keys).mean()
    return repeated & (repeated.mean() > usual and copied_rows(train))


def copies_within_tiers(train: Rows, test: Rows | None, tier: Ints) -> int:
    """How many rows repeat another of their tier beyond chance, if that is a `MATERIAL` share."""
    if train.all_differ:
        return 0
    keys = labelled_keys(train.keys, tier.astype(np.uint64))
    ascending = np.sort(keys)
    if np.count_nonzero(ascending[1:] == ascending[:-1]) <= MATERIAL * len(keys):
        return 0
    keys = keys[identical_rows(train, test)]
    extra = len(keys) - len(np.unique(keys))
    return extra if extra > MATERIAL * len(train) else 0


def copied_tests(train: Rows, test: Rows) -> Bools:
    """Which test rows are copies of training rows, exact or rounded, beyond chance."""
    known = train.sorted_feature_keys
    exact = known[np.searchsorted(known, test.feature_keys) % len(known)] == test.feature_keys
    chances = np.ones(len(test))
    if exact.any():
        keys, first, counts = np.unique(train.feature_keys, return_index=True, return_counts=True)
        points = np.searchsorted(keys, test.feature_keys[exact])
        asked = np.bincount(points, minlength=len(keys)) > 0
        chances[exact] = _repeat_rates(train, first, counts, asked)[points]
    if not exact.all():
        chances[~exact] = _near_chances(train, test.take(np.flatnonzero(~exact)))
    return _beyond_chance(chances)


def _beyond_chance(chances: Floats) -> Bools:
    """Benjamini and Hochberg's rule."""
    ascending = np.sort(chances)
    passed = ascending <= _FALSE_SHARE * np.arange(1, len(chances) + 1) / len(chances)
    return chances <= ascending[passed].max(initial=-1)


def _repeat_rates(rows: Rows, first: Ints, counts: Ints, asked: Bools) -> Floats:
    """For the `asked` points, how many rows chance would put there, up to 1."""
    rates = np.ones(len(first))
    asked = asked & (counts < max(_COMMON, 2 * math.sqrt(len(rows))))
    # A value that no other point has is as likely as points usually are to repeat. Copying all
    # rows alike raises the least count with the median.
    unseen = (np.median(counts) - counts.min()) / len(rows)
    X = _filled(_matrix(rows.X))
    chunks = math.ceil(len(first) * X.size / X.shape[0] / _CHUNK_CELLS) or 1
    for points in np.array_split(np.arange(len(first)), min(chunks, len(first))):
        if asked[points].any():
            spellings = _spellings(X[first[points]])
            found = np.max([_chances(*cells, asked[points], unseen) for cells in spellings], axis=0)
            rates[points[asked[points]]] = np.minimum(_DOUBT * len(rows) * found, 1)
    return rates


def _spellings(X: Any) -> Iterator[tuple[Keys, Array]]:
    """The rows' cells and bounds: without zeros, so that a one-hot block is one cell; and with."""
    from scipy.sparse import csr_array

    X = csr_array(X.astype(np.float64))
    X.eliminate_zeros()
    yield labelled_keys(number_cells(X.data), X.indices.astype(np.uint64)), X.indptr
    if X.shape[1] <= _NARROW:
        yield number_cells(X.toarray().ravel()), X.shape[1] * np.arange(X.shape[0] + 1)


def _chances(cells: Keys, bounds: Array, asked: Bools, unseen: float) -> Floats:
    """The chance of each asked row, by the chain rule over its cells, from the other rows.

    A cell is as likely as it is among the rows that begin alike, among those with the same cell
    before it, or among all, whichever is most.
    """
    starts, lengths, others = bounds[:-1], np.diff(bounds), len(asked) - 1
    chances, (prefixes, last) = np.ones(asked.sum()), np.zeros((2, len(lengths)), np.uint64)
    like_prefix = like_last = np.full(len(chances), others)
    for place in range(lengths[asked].max() + 1):
        here = np.zeros_like(last)
        here[place < lengths] = cells[starts[place < lengths] + place]
        prefixes, pairs, last = labelled_keys(prefixes, here), labelled_keys(last, here), here
        given = np.maximum([like_prefix, like_last, np.full(len(chances), others)], 1)
        like_prefix, _, like_last = found = [_equals(k, asked) for k in (prefixes, pairs, here)]
        chances *= np.where(like_last, np.max(found / given, axis=0), unseen)
        if chances.max() < 1e-20:
            break
    return chances


def _equals(keys: Keys, asked: Bools) -> Ints:
    """For each asked key, how many others equal it."""
    _, key_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[key_of[asked]] - 1


def _near_chances(train: Rows, test: Rows) -> Floats:
    """How unusual it is for each test row to be so much nearer to one training row than to others.

    Training rows, among themselves, show what is usual. Their smallest ratios follow a power law,
    whose exponent is the data's dimension.
    """
    X, probes = _matrix(train.X), _probes(train.feature_keys)
    directions = np.random.default_rng(0).normal(size=(X.shape[1], _DIRECTIONS))
    if is_dense(X):
        sample = _filled(X[probes])
        spreads = divisors(sample.std(axis=0, dtype=np.float64))
        directions /= spreads[:, None]
        # Converting embeddings takes longer than projecting them, and near 0 it gains nothing.
        is_centred = (np.abs(sample, dtype=float) < _CENTRED * spreads).all()
        if X.dtype == np.float32 and is_centred and spreads.min() > 1e-30:
            directions = directions.astype(np.float32)
    with one_blas_thread():  # a second gains nothing here, and spins on when the work is done
        points, tests = _projected(X, directions), _projected(_matrix(test.X), directions)
    reach = _REACH * points[probes].std(axis=0).mean()
    ratios = _gap_ratios(points, train.feature_keys, tests, test.feature_keys, reach)
    if ratios.min() >= 0.5 or len(probes) < _TAIL:
        return np.ones(len(test))
    keys = train.feature_keys
    usual = _gap_ratios(points, keys, points[probes], keys[probes], reach)
    tail = np.sort(usual)[:_TAIL].clip(min=1e-12)
    dimension = np.clip((_TAIL - 1) / max(np.log(tail[-1] / tail).sum(), 1), 1, X.shape[1])
    chances = _DOUBT * _TAIL / len(usual) * (ratios / tail[-1]).clip(max=1) ** dimension
    return np.where(ratios < min(0.5, tail[-1]), chances, 1.0)


def _gap_ratios(
    points: Floats, keys: Keys, asked: Floats, asked_keys: Keys, reach: float
) -> Floats:
    """Each asked point's gap to the nearest other point over its gap to the next, within reach."""
    order = np.argsort(asked[:, 0])
    gaps, nearest = np.full((2, len(asked)), reach), np.zeros(len(asked), np.uint64)
    columns = np.ascontiguousarray(asked[order].T)
    _two_nearest(points, keys, columns, asked_keys[order], reach, gaps, nearest)
    return np.divide(gaps[0], gaps[1], out=np.ones(len(asked)), where=gaps[1] > 0)[
        np.argsort(order)
    ]


@lean_kernel
def _two_nearest(
    points: Floats,
    keys: Keys,
    columns: Floats,
    own: Keys,
    reach: float,
    gaps: Floats,
    nearest: Keys,
) -> None:
    """A gap is the largest difference in any direction. `columns` ascend in the first."""
    for row in range(len(points)):
        point, key = points[row], keys[row]
        (start, stop), near = _span(columns[0], point[0] - reach, point[0] + reach), 0
        for t in range(start, stop):  # without branches, as nearly always none is near
            gap = abs(columns[1, t] - point[1])
            for d in range(2, 5):
                gap = max(gap, abs(columns[d, t] - point[d]))
            near += gap < gaps[1, t]
        for t in range(start, stop if near else start):
            gap = 0.0
            for d in range(_DIRECTIONS):
                gap = max(gap, abs(columns[d, t] - point[d]))
            if gap < gaps[1, t] and key != own[t] and key != nearest[t]:
                if gap < gaps[0, t]:
                    gap, gaps[0, t], nearest[t] = gaps[0, t], gap, key
                gaps[1, t] = gap


@lean_kernel
def _span(ascending: Floats, low: float, high: float) -> tuple[Any, Any]:
    """Where the numbers from `low` to `high` lie, and at most two more. It never branches."""
    start = stop = np.uint64(0)
    width = np.uint64(len(ascending))
    while width > 1:
        half = width >> np.uint64(1)
        start += half * np.uint64(ascending[start + half] < low)
        stop += half * np.uint64(ascending[stop + half] < high)
        width -= half
    return start, stop + width


def _probes(keys: Keys) -> Ints:
    """Some rows with different features, whatever order the rows come in."""
    some = np.flatnonzero(keys <= np.uint64(min(2**64 * _PROBES // len(keys), 2**64 - 1)))
    return some[np.unique(keys[some], return_index=True)[1]]


def _projected(X: Any, directions: Floats) -> Floats:
    step = max(_CHUNK_CELLS // 32 * X.shape[0] // max(X.size, 1), 1)
    points = np.empty((X.shape[0], _DIRECTIONS))
    for at in range(0, X.shape[0], step):
        some, found = X[at : at + step], points[at : at + step]
        with np.errstate(over="ignore", invalid="ignore"):
            found[:] = some @ directions
        if not np.isfinite(found).all():
            found[:] = _filled(some) @ directions.astype(float)
    return points


def _filled(X: Any) -> Any:
    return np.nan_to_num(X) if isinstance(X, np.ndarray) and np.isnan(X.min()) else X


def _matrix(X: Any) -> Array:
    """Features as a matrix. In a frame, what is no number becomes an arbitrary one."""
    if not hasattr(X, "iloc"):
        return X
    columns = read(X, TRAINING).columns.values()
    numbers = [c.numbers if c.holds == "numbers" else c.cells() % 1009 / 1009 for c in columns]
    return np.nan_to_num(np.column_stack(numbers), posinf=0, neginf=0)
