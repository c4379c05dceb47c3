"""Ridge and least squares, by rotating each row into a triangular factor.

The coefficients of least norm lie in the span of the centred rows. The factor is kept in an
orthonormal basis of that span, so it is never singular and never larger than the data.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.linear_model import LinearRegression

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.compiled import reordering_kernel
from apportion.core.game import Costs
from apportion.data.dataset import Dataset
from apportion.models.algebra import (
    MOST_NUMBERS,
    add,
    dense_features,
    dot,
    first_largest,
    linear_scores,
    score_scale,
    with_intercept,
)
from apportion.models.learner import Method, UnsupportedError, require_settings
from apportion.models.stepwise import Stepwise

ROWS, RANK, SQUARES, INVERSE_SQUARES = range(4)
ROUNDING = 1e-12  # a row this close to the span, relative to all rows, lies in it


class Factorisation(NamedTuple):
    x_mean: Floats
    y_mean: Floats
    basis: Floats  #: (rank, features)
    factor: Floats  #: (rank, rank), upper triangular
    rotated: Floats  #: (outputs, rank): the targets after the same rotations
    #: Rows, rank, the factor's squared norm, and an upper bound on that of its inverse.
    totals: Floats


@reordering_kernel
def _solve(factor: Floats, values: Floats, rank: int, out: Floats) -> None:
    for i in range(rank - 1, -1, -1):
        out[i] = (values[i] - dot(factor[i, i + 1 : rank], out[i + 1 : rank])) / factor[i, i]


@reordering_kernel
def _centre(mean: Floats, row: Floats, count: float, centred: bool, out: Floats) -> None:
    """What a row adds to the centred sums of products (Welford's update)."""
    scale, share = (math.sqrt(1 - 1 / count), 1 / count) if centred else (1.0, 0.0)
    for j in range(len(row)):
        gap = row[j] - mean[j]
        out[j] = scale * gap
        mean[j] += share * gap


@reordering_kernel
def _express(state: Factorisation, x: Floats, alpha: float, coordinates: Floats) -> None:
    """Find a row's coordinates in the basis, which grows if the row leaves its span."""
    basis, totals, rank = state.basis, state.totals, int(state.totals[RANK])
    totals[SQUARES] += dot(x, x)
    coordinates[:] = 0.0
    for _ in range(2):  # the second pass removes the rounding error of the first
        for i in range(rank):
            along = dot(basis[i], x)
            coordinates[i] += along
            add(x, -along, basis[i])
        if rank == len(basis) or dot(x, x) <= ROUNDING**2 * totals[SQUARES]:
            return
    coordinates[rank] = math.sqrt(dot(x, x))
    add(basis[rank], 1 / coordinates[rank], x)
    state.factor[rank, rank] = math.sqrt(alpha)
    totals[RANK] += 1


@reordering_kernel
def _rotate(state: Factorisation, coordinates: Floats, y: Floats) -> None:
    """Givens rotations that take one more row into the factor."""
    factor, rotated, rank = state.factor, state.rotated, int(state.totals[RANK])
    for i in range(rank):
        length = math.sqrt(factor[i, i] ** 2 + coordinates[i] ** 2)
        cos, sin = factor[i, i] / length, coordinates[i] / length
        old, new = factor[i, i:rank], coordinates[i:rank]
        for j in range(len(old)):
            old[j], new[j] = cos * old[j] + sin * new[j], cos * new[j] - sin * old[j]
        for k in range(len(y)):
            rotated[k, i], y[k] = cos * rotated[k, i] + sin * y[k], cos * y[k] - sin * rotated[k, i]


@reordering_kernel
def absorb(
    state: Factorisation, X: Floats, targets: Floats, rows: Ints, alpha: float, centred: bool
) -> None:
    """Add rows to the state."""
    totals = state.totals
    x, y, work = np.empty(X.shape[1]), np.empty(targets.shape[1]), np.empty(len(state.basis))
    for row in rows:
        totals[ROWS] += 1
        _centre(state.x_mean, X[row], totals[ROWS], centred, x)
        _centre(state.y_mean, targets[row], totals[ROWS], centred, y)
        rank = int(totals[RANK])
        _express(state, x, alpha, work)
        _rotate(state, work, y)
        # More rows only shrink the inverse. A new direction adds its last column.
        if totals[RANK] > rank:
            work[:] = 0.0
            work[rank] = 1.0
            _solve(state.factor, work, rank + 1, work)
            totals[INVERSE_SQUARES] += dot(work, work)


@reordering_kernel
def advance(
    state: Factorisation,
    X: Floats,
    targets: Floats,
    rows: Ints,
    stops: Ints,
    alpha: float,
    centred: bool,
    cutoff: float,
    first: int,
    coefficients: Floats,
) -> int:
    """Solve at each stop from `first` on, and return at one where the cutoff might matter."""
    totals, solved = state.totals, np.empty(len(state.basis))
    for at in range(first, len(stops)):
        absorb(state, X, targets, rows[stops[at - 1] if at else 0 : stops[at]], alpha, centred)
        if cutoff**2 * totals[SQUARES] * totals[INVERSE_SQUARES] >= 1:
            return at
        for k in range(targets.shape[1]):
            out = coefficients[at, k]
            _solve(state.factor, state.rotated[k], int(totals[RANK]), solved)
            for i in range(int(totals[RANK])):
                add(out, solved[i], state.basis[i])
            out[-1] = state.y_mean[k] - dot(state.x_mean, out)
    return len(stops)


class Linear(Stepwise):
    """`Ridge`, `RidgeClassifier` and `LinearRegression`."""

    tolerance = 1e-4

    def __init__(self, model: Any, data: Dataset):
        require_settings(
            model, positive=[False], class_weight=[None], solver=["auto", "cholesky", "svd"]
        )
        if hasattr(data.train.X, "toarray"):
            raise UnsupportedError("it solves sparse problems only approximately")
        self.alpha, self.cutoff = _regularisation(model)
        self.name = "ridge" if self.alpha else "least squares"
        self.centred = bool(model.fit_intercept)
        self.X, test = dense_features(data)
        self.test_columns = with_intercept(test, 1.0)
        self.classifies = data.classes is not None
        self.targets = _targets(data)
        if self.classifies:
            self.methods = ("predict", "decision_function")
            self.slack = 1e-12 * score_scale(test, self.alpha)
        size = min(self.X.shape) * self.X.shape[1]
        if size > MOST_NUMBERS:
            raise UnsupportedError("there are too many features for updates")
        self.row_seconds = 1e-7 + 5e-10 * size
        step = 2 * self.row_seconds + 3e-11 * test.size * self.targets.shape[1]
        rows = len(self.X) / 8  # sampling by size draws mostly small coalitions
        self.costs = Costs(8e-6 + step + min(rows * self.row_seconds, self._solving(rows)), step)

    def _solving(self, rows: float) -> float:
        """Rough seconds to solve for this many rows at once."""
        width = self.X.shape[1]
        return 4e-5 + rows * width * (2e-9 + min(rows, width) * (5e-11 if self.alpha else 4e-10))

    def start(self) -> Factorisation:
        rank, width, outputs = min(self.X.shape), self.X.shape[1], self.targets.shape[1]
        shapes = width, outputs, (rank, width), (rank, rank), (outputs, rank), 4
        return Factorisation(*map(np.zeros, shapes))

    def absorb(self, state: Factorisation, rows: Ints) -> None:
        absorb(state, self.X, self.targets, rows, self.alpha, self.centred)

    def advance(self, state: Factorisation, rows: Ints, stops: Ints, method: Method) -> Array:
        coefficients = np.zeros((len(stops), self.targets.shape[1], len(self.test_columns)))
        self._fit(state, rows, stops, coefficients)
        return self._answers(coefficients, method)

    def coalitions(self, masks: Bools, method: Method) -> Array:
        coefficients = np.zeros((len(masks), 1, self.targets.shape[1], len(self.test_columns)))
        rows = np.count_nonzero(masks) / len(masks)
        if self._solving(rows) < self.row_seconds * (rows - masks.all(axis=0).sum()):
            coefficients[:, 0] = [self._solved(self.X[mask], self.targets[mask]) for mask in masks]
        else:
            for out, (state, rest) in zip(coefficients, self.resume_each(masks), strict=True):
                self._fit(state, rest, np.array([len(rest)]), out)
        return self._answers(coefficients[:, 0], method)

    def _solved(self, X: Floats, y: Floats) -> Floats:
        """The coefficients for these rows alone, with no updates."""
        x_mean, y_mean = self.centred * X.mean(axis=0), self.centred * y.mean(axis=0)
        X, y, ridge = X - x_mean, y - y_mean, self.alpha * np.eye(min(X.shape))
        if not self.alpha:
            slopes = np.linalg.lstsq(X, y, rcond=self.cutoff)[0]
        elif len(X) < X.shape[1]:
            slopes = X.T @ _solve_positive(X @ X.T + ridge, y)
        else:
            slopes = _solve_positive(X.T @ X + ridge, X.T @ y)
        return np.column_stack([slopes.T, y_mean - x_mean @ slopes])

    def _fit(self, state: Factorisation, rows: Ints, stops: Ints, out: Floats) -> None:
        problem = self.X, self.targets, rows, stops, self.alpha, self.centred, self.cutoff
        at = 0
        while (at := advance(state, *problem, at, out)) < len(stops):
            out[at] = self._truncated(state)
            at += 1

    def _answers(self, coefficients: Floats, method: Method) -> Array:
        scores = linear_scores(coefficients, self.test_columns)
        if not self.classifies:
            return scores[:, 0]
        if scores.shape[1] == 1:
            return first_largest(scores, self.slack) if method == "predict" else scores[:, 0]
        # A class without rows has only targets of -1, and must never win.
        absent = ~coefficients[:, :, :-1].any(axis=2) & (coefficients[:, :, -1] == -1)
        if absent.any():
            lowest = np.where(absent, np.inf, scores.min(axis=2)).min(axis=1)
            scores = np.where(absent[:, :, None], lowest[:, None, None] - 1, scores)
        if method == "predict":
            return first_largest(scores, self.slack)
        return scores.transpose(0, 2, 1)

    def _truncated(self, state: Factorisation) -> Floats:
        """The coefficients without the directions that scikit-learn takes for noise."""
        rank = int(state.totals[RANK])
        solved, _, _, singular = np.linalg.lstsq(
            state.factor[:rank, :rank], state.rotated[:, :rank].T, rcond=self.cutoff
        )
        state.totals[INVERSE_SQUARES] = singular[-1] ** -2.0
        slopes = solved.T @ state.basis[:rank]
        return np.column_stack([slopes, state.y_mean - slopes @ state.x_mean])


def _solve_positive(matrix: Floats, values: Floats) -> Array:
    try:
        return cho_solve(cho_factor(matrix, check_finite=False), values, check_finite=False)
    except np.linalg.LinAlgError:  # the penalty was lost in rounding
        return np.linalg.lstsq(matrix, values)[0]


def _regularisation(model: Any) -> tuple[float, float]:
    """The ridge penalty, and the share of the largest singular value below which others are 0."""
    if isinstance(model, LinearRegression):
        return 0.0, float(model.tol) if _tol_is_cutoff() else ROUNDING
    if np.ndim(model.alpha) or not model.alpha > 0:
        raise UnsupportedError(f"updates cannot follow alpha={model.alpha!r}")
    if hasattr(model, "class_weight"):
        require_settings(model, fit_intercept=[True])
    return float(model.alpha), 0.0


@cache
def _tol_is_cutoff() -> bool:
    """Whether this release of scikit-learn cuts singular values at `tol`."""
    return LinearRegression(fit_intercept=False).fit(np.diag([1, 1e-9]), [0, 0]).rank_ == 1


def _targets(data: Dataset) -> Floats:
    """A column for each output: the target, or 1 for a class and -1 for the rest."""
    y = data.train.y[:, None]
    if data.classes is None:
        return np.array(y, dtype=np.float64, order="C")
    count = len(data.classes)
    return np.where(y == (np.arange(count) if count > 2 else 1), 1.0, -1.0)
