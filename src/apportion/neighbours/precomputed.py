"""Distances that the user has worked out already."""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError
from apportion.data.dataset import Dataset
from apportion.data.pairwise import columns_at

_BELOW_ZERO = 1e-6  # of the largest distance: what rounding may leave of 0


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
    some = data.train.take(np.arange(min(len(data.train), 64)))
    if isinstance(some.X, np.ndarray):
        own = columns_at(some.X, some.positions).diagonal()
        if np.mean((own == some.X.max(axis=1)) & (own > some.X.min(axis=1))) > 0.5:
            raise InputError(f"In X, rows are farthest from themselves. {remedy}")
