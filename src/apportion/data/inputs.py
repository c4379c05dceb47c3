"""Whatever holds the user's features, as a dense matrix, a CSR matrix or a `Table`."""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Keys
from apportion.core.columns import dense, package_of, untensored, widened
from apportion.core.errors import InputError, remedy
from apportion.core.memory import require_memory
from apportion.core.results import Displayed
from apportion.data.keys import matrix_keys

TRAINING, TEST, BATCH = "training data", "test data", "new data"
_TABLE_LIBRARIES = ("polars", "pyarrow", "datasets")
_GAP = np.finfo(np.float64).min  #: stands for NaN in a row's key


def read(X: Any, part: str) -> Any:
    """Numbers stay a matrix, uncopied. Anything with column names or text becomes a `Table`."""
    if isinstance(X, Displayed):
        raise InputError(f"The {part} is a {type(X).__name__}. Give an array or a data frame.")
    if is_table(X):
        return X
    X = untensored(X)
    if hasattr(X, "tocsr"):
        features = _canonical(X, part)
    elif hasattr(X, "iloc") or isinstance(X, dict) or package_of(X) in _TABLE_LIBRARIES:
        features = _table(X, part)
    else:
        features = _array(X, part)
    if 0 in features.shape:
        lacking = "rows" if features.shape[0] == 0 else "feature columns"
        raise InputError(f"The {part} has no {lacking}. Give at least one.")
    return features


def is_table(features: Any) -> bool:
    """Whether `read` found a table. Asking does not load pandas."""
    return package_of(features) == "apportion"


def finite_keys(matrix: Any, part: str) -> Keys:
    """The keys of a matrix's rows. The same pass refuses NaN and infinity."""
    keys, broken = matrix_keys(matrix)
    if broken is None:
        return keys
    numbers = dense(matrix[broken : broken + 1])[0].astype(np.float64)
    column = np.flatnonzero(~np.isfinite(numbers))[0]
    mend = "Replace it or drop the row."
    if np.isnan(numbers[column]):
        fill = "Fill it in, or pass a data frame, whose missing values are filled in for you."
        mend = remedy("fill gap", fill)
    raise InputError(f"The {part} has {numbers[column]} in row {broken}, column {column}. {mend}")


def gapped_keys(matrix: Any, part: str) -> Keys:
    """The keys of rows whose missing values a model will fill in."""
    if isinstance(matrix, np.ndarray):
        matrix = np.where(np.isnan(matrix), _GAP, matrix)
    return finite_keys(matrix, part)


def _table(X: Any, part: str) -> Any:
    from apportion.data.table import Table

    return Table.of(X, part)


def _canonical(X: Any, part: str) -> Any:
    from scipy.sparse import csr_array

    _require_real(X, part)
    matrix = csr_array(X.reshape(-1, 1) if X.ndim == 1 else X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _array(X: Any, part: str) -> Any:
    if isinstance(X, list | tuple) and X:
        if isinstance(X[0], dict):
            return _table(X, part)
        # NumPy would pad each text to the longest, and stack images whatever their size.
        if isinstance(X[0], str) or hasattr(X[0], "getbands") or getattr(X[0], "ndim", 0) > 1:
            return _table(np.fromiter(X, object, len(X)), part)
        if hasattr(X[0], "requires_grad"):
            X = list(map(untensored, X))
    try:
        array = widened(np.asarray(X))
    except ValueError:
        raise InputError(
            f"The rows of the {part} differ in length. Give each row the same columns."
        ) from None
    if array.ndim in (3, 4) and array.dtype.kind in "biuf":  # images
        return _table(np.fromiter(array, object, len(array)), part)
    if array.ndim not in (1, 2):
        raise InputError(
            f"The {part} has shape {array.shape}. Give one row of features per example, "
            "for instance X.reshape(len(X), -1)."
            if array.ndim
            else f"The {part} is a {type(X).__name__}. Give an array or a data frame."
        )
    if array.dtype.kind in "OUSTVMm":
        # From a list, NumPy would turn the 1 of [1, "a"] into "1".
        return _table(np.array(X, dtype=object) if isinstance(X, list | tuple) else array, part)
    _require_real(array, part)
    if isinstance(X, np.ma.MaskedArray) and X.mask.any():
        require_memory(8 * array.size, f"Unmasking the {part}", "Use fewer rows or columns.")
        array = np.where(X.mask, np.nan, array)
    return array if array.ndim == 2 else array[:, None]


def _require_real(matrix: Any, part: str) -> None:
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"The {part} holds {matrix.dtype} values. Give real numbers.")
