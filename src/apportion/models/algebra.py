"""Arrays and arithmetic for the compiled updates.

Cached kernels in other files miss a change to those here: delete `__pycache__` after one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats
from apportion.core.compiled import reordering_kernel
from apportion.data.dataset import Dataset
from apportion.models.learner import UnsupportedError

MOST_NUMBERS = 2**26  #: in any one array that updates need and refits do not


def dense_features(data: Dataset) -> tuple[Floats, Floats]:
    """The training and test features as contiguous float64."""
    return _dense(data.train.X), _dense(data.scored.X)


def _dense(X: Any) -> Floats:
    if hasattr(X, "toarray"):
        if X.shape[0] * X.shape[1] > MOST_NUMBERS:
            raise UnsupportedError("the sparse features are too many to hold densely")
        X = X.toarray()
    return np.require(X, np.float64, ["C", "W"])


def first_largest(scores: Floats, slack: float | Floats) -> Array:
    """The winning class of (coalitions, classes, tests) scores; one score means two classes.

    Scores within `slack` tie. Categorical features often tie exactly, and rounding would then let
    the order of the rows pick the winner.
    """
    if scores.shape[1] <= 2:  # argmax is slow over a short axis
        lead = scores if scores.shape[1] == 1 else scores[:, 1:] - scores[:, :1]
        return (lead > slack)[:, 0].view(np.int8)
    return (scores >= scores.max(axis=1, keepdims=True) - slack).argmax(axis=1)


def score_scale(test: Floats, penalty: float) -> float:
    """Roughly how far one row moves a penalised linear score, up to 1."""
    return min(1.0, float(np.vdot(test, test)) / len(test) / penalty) or 1.0


def linear_scores(coefficients: Floats, columns: Floats) -> Floats:
    """(coalitions, outputs, features) coefficients applied to (features, tests) columns."""
    flat = coefficients.reshape(-1, len(columns)) @ columns
    return flat.reshape(*coefficients.shape[:2], -1)


def with_intercept(X: Floats, value: float) -> Floats:
    """The features as contiguous columns, and a constant one after them."""
    return np.ascontiguousarray(np.vstack([X.T, np.full(len(X), value)]))


@reordering_kernel
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@reordering_kernel
def add(target: Floats, scale: float, source: Floats) -> None:
    for j in range(len(source)):
        target[j] += scale * source[j]


@reordering_kernel
def row_dots(rows: Array, vector: Array, out: Floats) -> None:
    """`out = rows @ vector`. Four rows at a time share each load of the vector."""
    one, last = np.uint64(1), np.uint64(len(rows) - 1)
    for i in range(np.uint64(0), last + one, np.uint64(4)):
        j = min(i + one, last)
        k = min(j + one, last)
        m = min(k + one, last)
        a = b = c = d = rows.dtype.type(0)
        for f in range(len(vector)):
            a += rows[i, f] * vector[f]
            b += rows[j, f] * vector[f]
            c += rows[k, f] * vector[f]
            d += rows[m, f] * vector[f]
        out[i], out[j], out[k], out[m] = a, b, c, d


@reordering_kernel
def add_rows(target: Array, scales: Array, rows: Array) -> None:
    """`target += scales @ rows`, likewise."""
    whole = len(rows) // 4 * 4
    for i in range(0, whole, 4):
        a, b, c, d = scales[i], scales[i + 1], scales[i + 2], scales[i + 3]
        for f in range(len(target)):
            target[f] += (a * rows[i, f] + b * rows[i + 1, f]) + (
                c * rows[i + 2, f] + d * rows[i + 3, f]
            )
    for i in range(whole, len(rows)):
        add(target, scales[i], rows[i])
