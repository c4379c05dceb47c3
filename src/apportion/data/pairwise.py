"""Precomputed distances and kernels: a row for each row, and a column for each training row.

Subsets keep all columns, and remember their `Rows.positions`, by which a model picks its own.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from apportion.core.arrays import Ints, Keys
from apportion.core.errors import InputError, option
from apportion.data.encoding import Encoding
from apportion.data.inputs import BATCH, TEST, TRAINING, finite_keys, is_table, read
from apportion.data.keys import labelled_keys


@dataclass(frozen=True, eq=False)
class PairwiseEncoding(Encoding):
    """The matrices as they are."""

    columns: range
    #: A hash of each training row's column among the rows that score it. Rows are the same only
    #: if these agree too.
    column_keys: Keys
    notes: tuple[str, ...] = ()

    @classmethod
    def fit(cls, train: Any, test: Any, scale: bool | None) -> Self:
        """See `prepare.fit_encoding`."""
        if scale:
            raise InputError(f"A precomputed matrix is not scaled. Leave out {option('scale')}.")
        _require_row_order(train, test)
        rows = train.shape[0]
        scoring = _matrix(train, rows, TRAINING)
        if test is not None:
            scoring = _matrix(test, rows, TEST)
        finite_keys(scoring, TRAINING if test is None else TEST)  # to name a gap by its own row
        columns = read(scoring.T, TEST)
        keys = _keys(columns, TRAINING if test is None else TEST)
        if not isinstance(columns, np.ndarray):  # of rows that nobody lists, nothing is known
            unknown = np.flatnonzero(np.diff(columns.indptr) == 0)
            keys[unknown] = labelled_keys(keys[unknown], unknown.astype(np.uint64))
        return cls(range(rows), keys)

    def keyed(self, X: Any, part: str = BATCH) -> tuple[Any, Keys]:
        matrix = _matrix(read(X, part), len(self.columns), part)
        keys = _keys(matrix, part)
        return matrix, labelled_keys(keys, self.column_keys) if part == TRAINING else keys

    @property
    def offset(self) -> float:
        return 0.0


def _keys(matrix: Any, part: str) -> Keys:
    """A stored 0 is the nearest of neighbours, and must not hash as a pair that is left out.

    Copies list each other at 0, and hash alike only if each also lists itself.
    """
    if isinstance(matrix, np.ndarray) or matrix.data.all():
        return finite_keys(matrix, part)
    from scipy.sparse import diags_array

    zeros = matrix.astype(np.float64)
    zeros.data = np.finfo(np.float64).tiny * (matrix.data == 0)
    if part == TRAINING:
        zeros = zeros.maximum(diags_array(zeros.max(axis=1).toarray().ravel()))
    return finite_keys(matrix + zeros, part)


def _require_row_order(train: Any, test: Any) -> None:
    """Refuse a frame whose columns name the training rows, but in another order."""
    if not is_table(train):
        return
    import pandas as pd

    frames = [(table.part, table.frame) for table in (train, test) if is_table(table)]
    for (part, frame), rows in product(frames, train.frame.axes):
        named = not any(isinstance(names, pd.RangeIndex) for names in (frame.columns, rows))
        if named and set(frame.columns) == set(rows) and not frame.columns.equals(rows):
            raise InputError(
                f"The columns of the {part} name the training rows in another order. Match them "
                "by name with frame[X.index], or by position with frame.to_numpy()."
            )


def _matrix(features: Any, columns: int, part: str) -> Any:
    if features.shape[1] != columns:
        raise InputError(
            f"The model takes precomputed distances or a kernel, so the {part} needs a column for "
            f"each of the {columns:,} training rows. It has {features.shape[1]:,}. Give matrices "
            "of the shapes (training rows, training rows) and (test rows, training rows)."
        )
    return features.matrix() if is_table(features) else features


def first_step(model: Any) -> Any:
    """The part of a pipeline that gets the features; or the model, if it is no pipeline."""
    if steps := getattr(model, "steps", None):
        return first_step(next((s for _, s in steps if s not in (None, "passthrough")), None))
    return model


def takes_pairs(model: Any) -> bool:
    """Whether it reads a precomputed kernel or distances, with a column for each training row."""
    model = first_step(model)
    settings = (getattr(model, name, None) for name in ("kernel", "metric"))
    if any(isinstance(one, str) and one == "precomputed" for one in settings):
        return True
    inner = getattr(model, "estimator", None)
    return type(model).__name__ == "KernelCenterer" or (inner is not None and takes_pairs(inner))


def columns_at(X: Any, positions: Ints) -> Any:
    """What some rows of a pairwise matrix hold for the training rows at these positions."""
    if positions.max(initial=0) >= X.shape[1]:
        raise InputError(
            "This would train on test rows, and a precomputed matrix has no columns for those. "
            "Give features, or leave out the test set."
        )
    return X.take(positions, axis=1) if isinstance(X, np.ndarray) else X[:, positions]


def refuse_pairwise(takes: str, task: str) -> None:
    """For tasks that need features."""
    if takes == "pairwise":
        raise InputError(
            f"{task}, which precomputed distances and kernels do not allow. "
            "Give the features, with a model that reads them."
        )
