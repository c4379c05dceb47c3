"""Distances that the user has worked out already."""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError
from apportion.data.dataset import Dataset, Rows
from apportion.data.pairwise import columns_at

_BELOW_ZERO = 1e-6  # of the largest distance: what rounding may leave of 0
#: Similarities are told from so many rows and columns, and so many at each end of a ranking.
_PROBES, _COLUMNS, _ENDS = 256, 1024, 5
_PROOF = 5.0  # standard errors
_CROWDED = 2.0  # how many times as often rows share a far row as a near one, under distances


class GivenDistances:
    """The `Nearness` that some columns of a matrix state. A sparse one leaves other pairs out."""

    pair_cost = 3e-9

    def __init__(self, matrix: Any, columns: Ints):
        if not matrix.size:
            raise InputError(
                "This needs distances that were not given. Give X, the square matrix of the "
                "distances among the training rows."
            )
        self.matrix, self.columns = matrix, columns

    def fill(self, out: Floats, tests: Ints) -> Floats:
        given = columns_at(self.matrix[tests], self.columns)
        if isinstance(given, np.ndarray):
            out[:] = given
        else:
            out.fill(np.inf)
            out[np.repeat(np.arange(len(out)), np.diff(given.indptr)), given.indices] = given.data
        np.maximum(out, 0, out=out)
        return np.zeros(len(tests))

    def listed(self, tests: Ints, places: Ints) -> Floats:
        """As `FeatureDistances.listed`."""
        self.fill(block := np.empty((len(tests), len(self.columns))), tests)
        return np.where(places < 0, np.inf, np.take_along_axis(block, places, 1))


def require_distances(data: Dataset) -> None:
    """Refuse precomputed matrices that hold no distances, as one of similarities does."""
    remedy = "Give distances, which are 0 between equal rows and grow as rows differ."
    for rows in data.train, data.scored:
        cells = rows.X if isinstance(rows.X, np.ndarray) else rows.X.data
        if (least := float(cells.min(initial=0))) < 0 and -least > _BELOW_ZERO * cells.max():
            raise InputError(f"A precomputed distance is {least:g}. {remedy}")
    if _farthest_from_themselves(data.train):
        raise InputError(f"In X, rows are among the farthest from themselves. {remedy}")
    if isinstance(data.scored.X, np.ndarray) and _ranks_backwards(data):
        raise InputError(
            "In the precomputed matrix, rows share their labels with their farthest rows, and not "
            f"with their nearest, as if it held similarities. {remedy} If it holds those, check "
            "that the training and test labels mean the same."
        )


def _farthest_from_themselves(rows: Rows) -> bool:
    some = rows.take(np.arange(min(len(rows), _PROBES)))
    own = columns_at(some.X, some.positions).diagonal()
    listed = some.X.shape[1] if isinstance(some.X, np.ndarray) else np.diff(some.X.indptr)
    return bool(np.mean(own * 1.0 * listed > 1.01 * some.X.sum(axis=1, dtype=float)) > 0.5)


def _ranks_backwards(data: Dataset) -> bool:
    """Whether far rows tell a label better than near ones, beyond what shuffling would give.

    Inverted labels do that to true distances too. But under those, the same few outliers are
    usually the farthest from all rows, while each row has nearest ones of its own.
    """
    test, train = data.scored, data.train
    rows, columns = (
        np.argsort(some.keys)[:: len(some) // most + 1]
        for some, most in ((test, _PROBES), (train, _COLUMNS))
    )
    if len(rows) <= _PROOF**2:  # too few to reach it
        return False
    ranked = np.argsort(test.X[np.ix_(rows, train.positions[columns])])
    near, far = ranked[:, :_ENDS], ranked[:, -_ENDS:]
    if _sharing(far) > _CROWDED * _sharing(near):
        return False

    def misses(places: Ints) -> Floats:
        """Of each row's label, by the rows at each row's places."""
        gaps = np.abs(test.y[rows, None, None] - train.y[columns[places]])
        return (gaps if data.classes is None else gaps > 0).mean(axis=2)

    gains = misses(near) - misses(far)
    gains -= gains.mean(axis=0) + gains.mean(axis=1, keepdims=True) - gains.mean()
    spread = np.sqrt((gains**2).sum() / (len(rows) - 1))
    return bool(spread > 1e-9 * np.ptp(train.y) and np.trace(gains) > _PROOF * spread)


def _sharing(places: Ints) -> int:
    """How many pairs of these places are the same."""
    return int((np.bincount(places.ravel()) ** 2).sum())
