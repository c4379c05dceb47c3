"""Logistic regression with a ridge penalty, solved from the solution for one row fewer.

Steps are L-BFGS steps that start from the inverse Hessian. A new row changes that by a matrix of
low rank, and it is computed afresh once the steps that it wastes have cost as much. The inverses
take (features, rows) columns that are scaled by the root of each row's weight, with the
intercept's last, and (outputs, rows) predicted probabilities.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import reordering_kernel
from apportion.core.game import Costs
from apportion.data.dataset import Dataset
from apportion.models.algebra import (
    add,
    dense_features,
    dot,
    first_largest,
    linear_scores,
    score_scale,
    with_intercept,
)
from apportion.models.learner import (
    Learner,
    Method,
    UnsupportedError,
    plain_labels,
    require_settings,
    widened,
)

_NARROW = 128  # features, up to which a block is quick to invert


def exact_inverse(columns: Floats, chances: Floats, penalty: Floats) -> Array:
    """The inverse, which takes time cubic in the number of coefficients."""
    outputs, width = len(chances), len(columns)
    hessian = np.zeros((outputs * width, outputs * width))
    if outputs > 1:
        for start in range(0, columns.shape[1], 1024):
            some = slice(start, start + 1024)
            spread = (chances[:, None, some] * columns[:, some]).reshape(len(hessian), -1)
            hessian -= spread @ spread.T
    blocks = hessian.reshape(outputs, width, outputs, width)
    for k, chance in enumerate(chances):
        blocks[k, :, k] = _block(columns, chance * (1 - chance), penalty)
    if outputs > 1 and not penalty[-1]:
        blocks[:, -1, :, -1] += 1  # shifting all intercepts changes nothing
    return np.linalg.inv(hessian)


def rough_inverse(columns: Floats, chances: Floats, penalty: Floats) -> Array:
    """One block to repeat along the diagonal: an output's, or a single number for wide data."""
    curvature = (chances * (1 - chances)).mean(axis=0)
    if len(columns) <= _NARROW:
        return np.linalg.inv(_block(columns, curvature, penalty))
    diagonal = np.einsum("fr,fr,r->f", columns, columns, curvature) + penalty
    return np.full((1, 1), 1 / diagonal.mean())


def _block(columns: Floats, curvature: Floats, penalty: Floats) -> Array:
    block = (columns * curvature) @ columns.T
    # Slightly more keeps it positive, despite rounding and rows that are fitted perfectly.
    block[np.diag_indices_from(block)] += penalty + 1e-12 * block.diagonal() + 1e-10
    return block


_CONVERGED = 1e-10  # the squared Newton decrement: scores are then within about 1e-5
_MEMORY = 24  # steps before the inverse Hessian is computed afresh
_ROUGH_TRIES, _MOST_REFRESHES = 4, 40
_FEW_ROWS = 8  # that are cheaper to add to the inverse than to start it again
_ROWS, _WASTED = range(2)


class LogisticLoss(NamedTuple):
    columns: Floats  #: (features, rows), in order of arrival; the intercept's comes last
    labels: Ints
    class_weights: Floats
    balanced: bool  #: whether class weights follow the class counts instead
    penalty: Floats  #: for each feature


class _Iterate(NamedTuple):
    coefficients: Floats  #: (outputs * features,); two classes have one output
    gradient: Floats
    inverse: Floats  #: of the Hessian, roughly; or a block that repeats along its diagonal
    chances: Floats  #: (outputs, rows): the predicted probabilities
    counts: Floats  #: rows of each class
    weights: Floats  #: of each class
    totals: Ints  #: rows absorbed, and steps wasted


class Solver:
    """The optimal coefficients for ever longer prefixes of a problem's rows."""

    def __init__(self, problem: LogisticLoss):
        self.problem, self.stalled = problem, False
        classes, (width, rows) = len(problem.class_weights), problem.columns.shape
        self.outputs = 1 if classes == 2 else classes
        self.state = _Iterate(
            coefficients=np.zeros(self.outputs * width),
            gradient=np.zeros(self.outputs * width),
            inverse=np.zeros((1, 1)),
            chances=np.zeros((self.outputs, rows)),
            counts=np.zeros(classes),
            weights=problem.class_weights.copy(),
            totals=np.zeros(2, dtype=np.int64),
        )

    def solve(self, sizes: Ints) -> Floats:
        """(sizes, outputs, features) coefficients."""
        found = np.empty((len(sizes), len(self.state.gradient)))
        at = refreshes = 0
        while (reached := _advance(self.problem, self.state, sizes, at, found)) < len(sizes):
            at, refreshes = reached, 1 + (refreshes if reached == at else 0)
            # The exact inverse pays where more sizes follow closely, or the rough one fails.
            close = at + 1 < len(sizes) and sizes[at + 1] - sizes[at] <= _FEW_ROWS
            self._refresh(exact=close or refreshes > _ROUGH_TRIES)
            if refreshes > _MOST_REFRESHES:
                found[at], self.stalled = self.state.coefficients, True
                at, refreshes = at + 1, 0
        return found.reshape(len(sizes), self.outputs, -1)

    def _refresh(self, exact: bool) -> None:
        problem, state, rows = self.problem, self.state, self.state.totals[_ROWS]
        columns = problem.columns[:, :rows] * np.sqrt(state.weights[problem.labels[:rows]])
        invert = exact_inverse if exact else rough_inverse
        self.state = state._replace(
            inverse=invert(columns, state.chances[:, :rows], problem.penalty)
        )
        state.totals[_WASTED] = 0


@reordering_kernel
def _add_gradient(problem: LogisticLoss, state: _Iterate, start: int, stop: int) -> None:
    """Update the chances of some rows, and add their loss's gradient."""
    columns, chances = problem.columns, state.chances
    outputs, width = len(chances), len(columns)
    for k in range(outputs):
        scores = chances[k, start:stop]
        scores[:] = 0.0
        for j in range(width):
            add(scores, state.coefficients[k * width + j], columns[j, start:stop])
    _normalise(chances, start, stop)
    errors = np.empty(stop - start)
    for k in range(outputs):
        for i in range(start, stop):
            label = problem.labels[i]
            errors[i - start] = state.weights[label] * (
                chances[k, i] - (label == k + (outputs == 1))
            )
        for j in range(width):
            state.gradient[k * width + j] += dot(errors, columns[j, start:stop])


@reordering_kernel
def _normalise(scores: Floats, start: int, stop: int) -> None:
    """Turn scores into probabilities."""
    if len(scores) == 1:
        only = scores[0, start:stop]
        for i in range(len(only)):
            only[i] = 1 / (1 + math.exp(-only[i]))
        return
    for i in range(start, stop):
        largest, total = -math.inf, 0.0
        for k in range(len(scores)):
            largest = max(largest, scores[k, i])
        for k in range(len(scores)):
            scores[k, i] = math.exp(scores[k, i] - largest)
            total += scores[k, i]
        for k in range(len(scores)):
            scores[k, i] /= total


@reordering_kernel
def _set_gradient(problem: LogisticLoss, state: _Iterate) -> None:
    width = len(problem.penalty)
    for k in range(len(state.chances)):
        for j in range(width):
            state.gradient[k * width + j] = problem.penalty[j] * state.coefficients[k * width + j]
    _add_gradient(problem, state, 0, state.totals[_ROWS])


@reordering_kernel
def _absorb(problem: LogisticLoss, state: _Iterate, size: int) -> None:
    """Bring the gradient up to `size` rows."""
    start, counts = state.totals[_ROWS], state.counts
    state.totals[_ROWS] = size
    for row in range(start, size):
        counts[problem.labels[row]] += 1
    if not problem.balanced:
        _add_gradient(problem, state, start, size)
        return
    for label in range(len(counts)):
        state.weights[label] = size / (len(counts) * counts[label])
    _set_gradient(problem, state)


@reordering_kernel
def _add_curvature(problem: LogisticLoss, state: _Iterate, row: int) -> None:
    """Sherman-Morrison updates for a row: its class against the others, in proportion."""
    chances, inverse, width = state.chances, state.inverse, len(problem.columns)
    own = problem.labels[row] if len(chances) > 1 else 0
    chance, weight = chances[own, row], state.weights[problem.labels[row]]
    if chance * (1 - chance) < 1e-4 or len(inverse) < len(state.gradient):
        return
    direction, image = np.empty(len(inverse)), np.empty(len(inverse))
    for k in range(len(chances)):
        share = 1.0 if k == own else -chances[k, row] / (1 - chance)
        for j in range(width):
            direction[k * width + j] = share * problem.columns[j, row]
    for i in range(len(inverse)):
        image[i] = dot(inverse[i], direction)
    scale = -1 / (1 / (weight * chance * (1 - chance)) + dot(direction, image))
    for i in range(len(inverse)):
        add(inverse[i], scale * image[i], image)


@reordering_kernel
def _descent(state: _Iterate, steps: Floats, changes: Floats, count: int) -> None:
    """Put the L-BFGS direction in `steps[count]`."""
    rest, out, shares = state.gradient.copy(), steps[count], np.empty(count)
    block = len(state.inverse)
    for past in range(count - 1, -1, -1):
        shares[past] = dot(steps[past], rest) / dot(steps[past], changes[past])
        add(rest, -shares[past], changes[past])
    for i in range(len(out)):
        start = i - i % block
        out[i] = -dot(state.inverse[i - start], rest[start : start + block])
    for past in range(count):
        back = dot(changes[past], out) / dot(steps[past], changes[past])
        add(out, -shares[past] - back, steps[past])


@reordering_kernel
def _step(
    problem: LogisticLoss, state: _Iterate, step: Floats, slope: float, change: Floats
) -> bool:
    """Take `step`, shortened until it hardly passes the minimum. Say if the slope rose."""
    change[:] = 0.0
    add(change, -1.0, state.gradient)
    add(state.coefficients, 1.0, step)
    for _ in range(40):
        _set_gradient(problem, state)
        after = dot(state.gradient, step)
        if after <= -slope * (0.5 if -slope < 0.01 else 0.05):
            break
        cut = min(0.9, after / (after - slope))
        add(state.coefficients, -cut, step)
        add(step, -cut, step)
        slope *= 1 - cut
    add(change, 1.0, state.gradient)
    return dot(step, change) > 0


@reordering_kernel
def _doubt(state: _Iterate) -> float:
    """The scale of the loss, up to 1. Where the classes are separable, it is tiny throughout."""
    total = 0.0
    for row in range(state.totals[_ROWS]):
        for chance in state.chances[:, row]:
            total += 10 * chance * (1 - chance)
        if total >= 1:
            return 1.0
    return total


@reordering_kernel
def _advance(problem: LogisticLoss, state: _Iterate, sizes: Ints, first: int, found: Floats) -> int:
    """Solve for each size from `first` on, and return at one that needs a new inverse Hessian."""
    totals, size = state.totals, len(state.gradient)
    steps, changes = np.empty((_MEMORY + 1, size)), np.empty((_MEMORY, size))
    for at in range(first, len(sizes)):
        before = totals[_ROWS]
        if sizes[at] > before:
            _absorb(problem, state, sizes[at])
            patience = size / 4 + 2e5 / (size * sizes[at] + size**2)
            if sizes[at] > min(1.5 * before, before + _FEW_ROWS) or totals[_WASTED] > patience:
                return at
            for row in range(before, sizes[at]):
                _add_curvature(problem, state, row)
        for count in range(_MEMORY + 1):
            _descent(state, steps, changes, count)
            slope = dot(state.gradient, steps[count])
            if abs(slope) < _CONVERGED and abs(slope) <= _CONVERGED * _doubt(state):
                break
            if count == _MEMORY or not slope < 0:
                return at
            if not _step(problem, state, steps[count], slope, changes[count]):
                return at
            totals[_WASTED] += count >= 3
        for j in range(size):
            found[at, j] = state.coefficients[j] + steps[count, j]
    return len(sizes)


_MOST_COEFFICIENTS = 2_000  # the inverse Hessian holds their square


class Logistic(Learner):
    """`LogisticRegression` at its optimum: binary for two classes present, else multinomial."""

    name = "logistic regression"
    methods = ("predict", "predict_proba", "decision_function")
    tolerance = 3e-3  # a refit at the default `tol` stops this far from the optimum

    def __init__(self, model: Any, data: Dataset):
        assert data.classes is not None
        self.count = len(data.classes)
        alpha = _ridge_penalty(model, self.count)
        X, test = dense_features(data)
        size = (X.shape[1] + 1) * (self.count if self.count > 2 else 1)
        if size > _MOST_COEFFICIENTS:
            raise UnsupportedError(f"updates handle at most {_MOST_COEFFICIENTS:,} coefficients")
        # liblinear penalises the intercept, as the coefficient of one more feature.
        free = model.fit_intercept and model.solver != "liblinear"
        constant = 1.0 if free else model.fit_intercept * _stated(model, "intercept_scaling", 1.0)
        centre = test.mean(axis=0) if free else 0.0  # moves no prediction, and saves steps
        self.columns, self.test_columns = (
            with_intercept(rows - centre, constant) for rows in (X, test)
        )
        self.penalty = np.append(np.full(X.shape[1], alpha), 0.0 if free else alpha)
        self.slack = 1e-5 * score_scale(test, alpha)  # the precision of the solver
        self.y = data.train.y
        self.balanced = model.class_weight == "balanced"
        given = model.class_weight if isinstance(model.class_weight, dict) else {}
        labels = plain_labels(data.classes).tolist()
        self.class_weights = np.array([given.get(label, 1) for label in labels], dtype=np.float64)
        if not np.all(self.class_weights > 0):
            raise UnsupportedError("updates need class weights above 0")
        gradient = 1e-6 + 2e-10 * size * len(X)
        self.costs = Costs(5e-5 + 30 * gradient, 3 * gradient + 1.5e-9 * size**2)

    def prefixes(self, order: Ints, chunks: Sequence[Ints], method: Method) -> Iterator[Array]:
        order = order[: chunks[-1][-1]]
        labels, arrivals = np.unique(self.y[order], return_index=True)
        present, solver = labels[:0], None
        for sizes in chunks:
            answers = []
            counts = (arrivals < sizes[:, None]).sum(axis=1)
            for same_classes in np.split(sizes, np.flatnonzero(np.diff(counts)) + 1):
                now = labels[arrivals < same_classes[0]]
                if solver is None or len(now) > len(present):
                    end = arrivals[arrivals >= same_classes[0]].min(initial=len(order))
                    present, solver = now, Solver(self._problem(order[:end], now))
                coefficients = solver.solve(same_classes)
                answers.append(self._answers(coefficients, present, method))
            if solver is not None and solver.stalled:
                warnings.warn(
                    "Logistic updates did not converge. Scale the features.", stacklevel=1
                )
            yield np.concatenate(answers)

    def _problem(self, rows: Ints, present: Ints) -> LogisticLoss:
        labels = np.searchsorted(present, self.y[rows])
        columns = self.columns.take(rows, axis=1)
        return LogisticLoss(
            columns, labels, self.class_weights[present], self.balanced, self.penalty
        )

    def _answers(self, coefficients: Floats, present: Ints, method: Method) -> Array:
        scores = linear_scores(coefficients, self.test_columns)
        binary = len(present) == 2
        if method == "predict":
            winners = first_largest(scores, self.slack)
            return winners if len(present) == self.count else present[winners]
        if method == "decision_function" and self.count == 2:
            return scores[:, 0]
        if binary:
            scores = np.concatenate([-scores, scores], axis=1)
        if method == "predict_proba":
            scores = expit(scores) if binary else softmax(scores, axis=1)
        return widened(scores.transpose(0, 2, 1), present, self.count, method)


def _stated(model: Any, name: str, otherwise: float) -> float:
    """A number that some releases of scikit-learn lack, or leave at "deprecated"."""
    value = getattr(model, name, otherwise)
    return otherwise if isinstance(value, str) else float(value)


def _ridge_penalty(model: Any, classes: int) -> float:
    """Its strength: `alpha`, which is 1 / `C`."""
    require_settings(model, penalty=["deprecated", "l2"], l1_ratio=[0, None])
    require_settings(model, multi_class=["deprecated", "auto"])
    alpha = _stated(model, "alpha", 1.0) / _stated(model, "C", 1.0)
    if alpha == 0:
        raise UnsupportedError("without a penalty, few rows have no optimum")
    if classes > 2 and model.solver == "liblinear":
        raise UnsupportedError("liblinear fits no multinomial model")
    return alpha
