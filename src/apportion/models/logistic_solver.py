"""Logistic regression with a ridge penalty, solved from the solution for one row fewer.

Steps are L-BFGS steps that start from the inverse Hessian. A new row changes that by a matrix of
low rank, and it is computed afresh once the steps that it wastes have cost as much. Wide rows come
turned to their principal axes, where the Hessian's diagonal is start enough for a single fit.
The inverses take rows that are scaled by the root of their weight, and their predicted chances.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import reordering_kernel
from apportion.models.algebra import add, add_rows, dot, row_dots

NARROW = 128  # features, up to which a block is quick to invert
LARGEST_MATRIX = 2_000  # rows of a square matrix that is inverted or diagonalised
_TILE_NUMBERS = 2**13  # rows give their scores and their gradient while they are in the cache


def exact_inverse(rows: Floats, chances: Floats, penalty: Floats) -> Array:
    """The inverse, which takes time cubic in the number of coefficients."""
    outputs, width = chances.shape[1], len(penalty)
    hessian = np.zeros((outputs * width, outputs * width))
    if outputs > 1:
        for start in range(0, len(rows), 1024):
            some = slice(start, start + 1024)
            spread = (chances[some, :, None] * rows[some, None]).reshape(-1, len(hessian))
            hessian -= spread.T @ spread
    blocks = hessian.reshape(outputs, width, outputs, width)
    for k, chance in enumerate(chances.T):
        blocks[k, :, k] = _block(rows, chance * (1 - chance), penalty)
    if outputs > 1 and not penalty[-1]:
        blocks[:, -1, :, -1] += 1  # shifting all intercepts changes nothing
    return np.linalg.inv(hessian)


def rough_inverse(rows: Floats, chances: Floats, penalty: Floats) -> Array:
    """One output's block, to repeat along the diagonal."""
    return np.linalg.inv(_block(rows, (chances * (1 - chances)).mean(axis=1), penalty))


def _block(rows: Floats, curvature: Floats, penalty: Floats) -> Array:
    block = (rows.T * curvature) @ rows
    # Slightly more keeps it positive, despite rounding and rows that are fitted perfectly.
    block[np.diag_indices_from(block)] += penalty + 1e-12 * block.diagonal() + 1e-10
    return block


_CONVERGED = 1e-10  # the squared Newton decrement: scores are then within about 1e-5
_MEMORY = 8  # past steps that shape the next
_STEPS, _DIAGONAL_STEPS = 24, 200  # before the inverse Hessian is computed afresh
_ROUGH_TRIES, _MOST_REFRESHES = 4, 40
_FEW_ROWS = 8  # that are cheaper to add to the inverse than to start it again
_ROWS, _WASTED, _TAKEN = range(3)


class LogisticLoss(NamedTuple):
    rows: Array  #: in order of arrival, the intercept's feature last. Float32 serves until it fails
    labels: Ints
    class_weights: Floats
    balanced: bool  #: whether class weights follow the class counts instead
    penalty: Floats  #: for each feature


class _Iterate(NamedTuple):
    coefficients: Floats  #: (outputs * features,); two classes have one output
    gradient: Floats
    inverse: Floats  #: of the Hessian, roughly; or a block that repeats along its diagonal
    squares: Floats  #: each feature's mean square, which stands in while there is no inverse
    chances: Floats  #: (rows, outputs): the predicted probabilities
    counts: Floats  #: rows of each class
    weights: Floats  #: of each class
    totals: Ints  #: rows absorbed, steps wasted, and steps taken since the last row


class Solver:
    """The optimal coefficients for ever longer prefixes of a problem's rows."""

    def __init__(self, problem: LogisticLoss):
        self.problem, self.stalled = problem, False
        classes, (rows, width) = len(problem.class_weights), problem.rows.shape
        self.outputs = 1 if classes == 2 else classes
        self.state = _Iterate(
            coefficients=np.zeros(self.outputs * width),
            gradient=np.zeros(self.outputs * width),
            inverse=np.zeros((0, 0)),
            squares=np.einsum("rf,rf->f", problem.rows, problem.rows) / rows,
            chances=np.zeros((rows, self.outputs)),
            counts=np.zeros(classes),
            weights=problem.class_weights.copy(),
            totals=np.zeros(3, dtype=np.int64),
        )

    def solve(self, sizes: Ints) -> Floats:
        """(sizes, outputs, features) coefficients."""
        found = np.empty((len(sizes), len(self.state.gradient)))
        at = refreshes = 0
        while (reached := _advance(self.problem, self.state, sizes, at, found)) < len(sizes):
            at, refreshes = reached, 1 + (refreshes if reached == at else 0)
            # The exact inverse pays where more sizes follow closely, or the rough one fails.
            close = at + 1 < len(sizes) and sizes[at + 1] - sizes[at] <= _FEW_ROWS
            exact = (close or refreshes > _ROUGH_TRIES) and found.shape[1] <= LARGEST_MATRIX
            if (exact or refreshes > 1) and self.problem.rows.dtype == np.float32:
                self.problem = self.problem._replace(rows=self.problem.rows.astype(np.float64))
                _set_gradient(self.problem, self.state)  # rounding may be what failed
            self._refresh(exact)
            if refreshes > _MOST_REFRESHES:
                found[at], self.stalled = self.state.coefficients, True
                at, refreshes = at + 1, 0
        return found.reshape(len(sizes), self.outputs, -1)

    def _refresh(self, exact: bool) -> None:
        problem, state, count = self.problem, self.state, self.state.totals[_ROWS]
        inverse = np.zeros((0, 0))
        if exact or len(problem.penalty) <= NARROW:
            rows = problem.rows[:count] * np.sqrt(state.weights[problem.labels[:count], None])
            invert = exact_inverse if exact else rough_inverse
            inverse = invert(rows, state.chances[:count], problem.penalty)
        self.state = state._replace(inverse=inverse)
        state.totals[_WASTED] = 0


@reordering_kernel
def _add_gradient(problem: LogisticLoss, state: _Iterate, start: int, stop: int) -> None:
    """Update the chances of some rows, and add their loss's gradient."""
    outputs, width = state.chances.shape[1], len(problem.penalty)
    kind, step = problem.rows.dtype, 4 * max(_TILE_NUMBERS // width, 1)
    coefficients, errors = state.coefficients.astype(kind), np.empty(step, kind)
    gradient = np.zeros(outputs * width, kind)
    for first in range(start, stop, step):
        some = slice(first, min(first + step, stop))
        rows, chances, labels = problem.rows[some], state.chances[some], problem.labels[some]
        for k in range(outputs):
            row_dots(rows, coefficients[k * width : (k + 1) * width], chances[:, k])
        _normalise(chances)
        for k in range(outputs):
            for i, label in enumerate(labels):
                errors[i] = state.weights[label] * (chances[i, k] - (label == k + (outputs == 1)))
            add_rows(gradient[k * width : (k + 1) * width], errors, rows)
    for j in range(len(gradient)):
        state.gradient[j] += gradient[j]


@reordering_kernel
def _normalise(scores: Floats) -> None:
    """Turn scores into probabilities."""
    rows, outputs = scores.shape
    for i in range(rows):
        if outputs == 1:
            scores[i, 0] = 1 / (1 + math.exp(-scores[i, 0]))
            continue
        largest, total = -math.inf, 0.0
        for k in range(outputs):
            largest = max(largest, scores[i, k])
        for k in range(outputs):
            scores[i, k] = math.exp(scores[i, k] - largest)
            total += scores[i, k]
        for k in range(outputs):
            scores[i, k] /= total


@reordering_kernel
def _set_gradient(problem: LogisticLoss, state: _Iterate) -> None:
    width = len(problem.penalty)
    for k in range(state.chances.shape[1]):
        for j in range(width):
            state.gradient[k * width + j] = problem.penalty[j] * state.coefficients[k * width + j]
    _add_gradient(problem, state, 0, state.totals[_ROWS])


@reordering_kernel
def _absorb(problem: LogisticLoss, state: _Iterate, size: int) -> None:
    """Bring the gradient up to `size` rows."""
    start, counts = state.totals[_ROWS], state.counts
    state.totals[_ROWS], state.totals[_TAKEN] = size, 0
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
    chances, inverse, width = state.chances[row], state.inverse, len(problem.penalty)
    own = problem.labels[row] if len(chances) > 1 else 0
    chance, weight = chances[own], state.weights[problem.labels[row]]
    if chance * (1 - chance) < 1e-4 or len(inverse) < len(state.gradient):
        return
    direction, image = np.empty(len(inverse)), np.empty(len(inverse))
    for k in range(len(chances)):
        share = 1.0 if k == own else -chances[k] / (1 - chance)
        for j in range(width):
            direction[k * width + j] = share * problem.rows[row, j]
    for i in range(len(inverse)):
        image[i] = dot(inverse[i], direction)
    scale = -1 / (1 / (weight * chance * (1 - chance)) + dot(direction, image))
    for i in range(len(inverse)):
        add(inverse[i], scale * image[i], image)


@reordering_kernel
def _descent(
    problem: LogisticLoss, state: _Iterate, steps: Floats, changes: Floats, count: int
) -> Floats:
    """The L-BFGS direction. It takes the place of the oldest of the `steps`, which form a ring."""
    slots, block = len(steps), len(state.inverse)
    rest, out, shares = state.gradient.copy(), steps[count % slots], np.empty(slots)
    oldest = max(count - _MEMORY, 0)
    for past in range(count - 1, oldest - 1, -1):
        step, change = steps[past % slots], changes[past % slots]
        shares[past % slots] = share = dot(step, rest) / dot(step, change)
        add(rest, -share, change)
    if block:
        for i in range(len(out)):
            start = i - i % block
            out[i] = -dot(state.inverse[i - start], rest[start : start + block])
    else:
        _inverse_diagonal(problem, state, out)
        step, change, expected = steps[(count - 1) % slots], changes[(count - 1) % slots], 0.0
        for i in range(len(out) if count else 0):
            expected += out[i] * change[i] ** 2
        scale = dot(step, change) / expected if count else 1.0  # to the last step's curvature
        for i in range(len(out)):
            out[i] *= -scale * rest[i]
    for past in range(oldest, count):
        step, change = steps[past % slots], changes[past % slots]
        add(out, -shares[past % slots] - dot(change, out) / dot(step, change), step)
    return out


@reordering_kernel
def _inverse_diagonal(problem: LogisticLoss, state: _Iterate, out: Floats) -> None:
    """Of the Hessian, if all rows had the same curvature."""
    outputs, width, curvature = state.chances.shape[1], len(problem.penalty), 1e-10
    for row in range(state.totals[_ROWS]):
        for k in range(outputs):
            chance = state.chances[row, k]
            curvature += state.weights[problem.labels[row]] * chance * (1 - chance) / outputs
    for k in range(outputs):
        for j in range(width):
            out[k * width + j] = 1 / (problem.penalty[j] + curvature * state.squares[j])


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
        for chance in state.chances[row]:
            total += 10 * chance * (1 - chance)
        if total >= 1:
            return 1.0
    return total


@reordering_kernel
def _advance(problem: LogisticLoss, state: _Iterate, sizes: Ints, first: int, found: Floats) -> int:
    """Solve for each size from `first` on, and return at one that needs a new inverse Hessian."""
    totals, size = state.totals, len(state.gradient)
    steps, changes = np.empty((_MEMORY + 1, size)), np.empty((_MEMORY + 1, size))
    most = _STEPS if len(state.inverse) else _DIAGONAL_STEPS
    for at in range(first, len(sizes)):
        before = totals[_ROWS]
        if sizes[at] > before:
            _absorb(problem, state, sizes[at])
            patience = size / 4 + 2e5 / (size * sizes[at] + size**2)
            if sizes[at] > min(1.5 * before, before + _FEW_ROWS) or totals[_WASTED] > patience:
                return at
            for row in range(before, sizes[at]):
                _add_curvature(problem, state, row)
        for count in range(most + 1):
            step = _descent(problem, state, steps, changes, count)
            slope = dot(state.gradient, step)
            # The more steps the diagonal needs, the more it understates the way that is left.
            bar = _CONVERGED / (1 if len(state.inverse) else 1 + min(totals[_TAKEN] / 100, 8) ** 4)
            if abs(slope) < bar and abs(slope) <= bar * _doubt(state):
                break
            if count == most or not slope < 0:
                return at
            if not _step(problem, state, step, slope, changes[count % len(changes)]):
                return at
            totals[_WASTED] += count >= 3
            totals[_TAKEN] += 1
        for j in range(size):
            found[at, j] = state.coefficients[j] + step[j]
    return len(sizes)
