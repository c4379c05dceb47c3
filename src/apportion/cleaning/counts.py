"""Whether small whole numbers are counts, or the codes of classes.

Counts scatter about what the features predict, as a Poisson variable does. Reviewed as classes, all
that scatter would pass for wrong labels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, pdtr, pdtrc

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import Message, option
from apportion.core.threads import one_blas_thread
from apportion.data.dataset import Rows
from apportion.data.keys import labelled_keys, number_cells
from apportion.data.labels import CLASSIFICATION
from apportion.valuation.problem import Problem

_LEAST_VALUES = 4
_WIDEST_STEP, _STRAYS = 3, 0.2  #: between counts, and the share of rows beyond, such as 999
_TAIL = 2 / 3  #: the most rows of the highest count, for each of the commonest
_HEAPED = 5  #: the least count that people round to
_SCATTER = 0.6  #: the least variance about the prediction, over the mean. Poisson's is 1
_GROSS = 0.01  #: the chance of so high or low a count, below which it is taken for an error
#: The log likelihood that the numbers' order must gain: at least, and of what classes gain.
_LEAST_GAIN, _ORDERED = 5.0, 0.9


def possible_counts(labels: Array) -> Bools:
    """The rows whose labels form a run of whole numbers that thins out. None, unless most do."""
    none = np.zeros(len(labels), dtype=bool)
    if labels.dtype.kind not in "iuf" or (labels % 1).any():
        return none
    values, value_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    runs = np.append(0, np.cumsum(np.diff(values.astype(float)) > _WIDEST_STEP))
    run = runs == runs[sizes.argmax()]
    is_long = run.sum() >= _LEAST_VALUES and sizes[~run].sum() <= _STRAYS * len(labels)
    thins_out = sizes[run][-1] <= _TAIL * sizes.max() and not _has_hump(values[run], sizes[run])
    return run[value_of] if is_long and thins_out and labels[run[value_of]].mean() > 0 else none


def _has_hump(values: Array, sizes: Ints) -> bool:
    """Whether a low number is clearly commoner, beside its neighbours, than counts allow.

    In any mixture of Poisson variables, the logarithm of k! times the chance of k is convex.
    """
    k, before, own, after = values[1:-1], sizes[:-2], sizes[1:-1], sizes[2:]
    asked = (values[2:] - values[:-2] == 2) & (k > 0) & (k < _HEAPED)
    hump = np.log(own**2 / before / after / (1 + 1 / k.clip(min=1)))
    luck = 2 * np.sqrt(1 / before + 4 / own + 1 / after)
    return bool((hump > np.log(2) + luck)[asked].any())


def are_counts(X: Array, labels: Array, units: Ints, n_jobs: int | None) -> bool:
    """Whether they scatter widely, and the features tell no more than how high they are."""
    from apportion.cleaning.members import Members  # which loads scikit-learn

    values, y = np.unique(labels.astype(float), return_inverse=True)
    members = Members(X, y, len(values), units, np.ones(len(y)), 0, n_jobs)
    with one_blas_thread():
        shares = members.linear(y, members.weights)
        if members.table is not None:
            shares.append(members.forest(members.table, y, members.weights, leaf=5))
        logs = [np.log(one + 0.015 / len(values), dtype=float) for one in shares]
        # Gross errors would add scatter to ratings, and patterns to counts.
        usual = _within_reach(labels, _fitted(y, logs)[1] @ values)
        if usual.mean() < 1 - _STRAYS:
            usual[:] = True  # they scatter far more than Poisson's
        labels, (kept, y) = labels[usual], np.unique(y[usual], return_inverse=True)
        if len(values := values[kept]) < 2:
            return False
        gain, belief = _fitted(y, [one[usual][:, kept] for one in logs])
        expected = belief @ values
        if np.mean((labels - expected) ** 2) < _SCATTER * labels.mean():
            return False
        heights = expected, np.log(expected - values[0] + 0.1)
        tilts = [np.outer(one - one.mean(), values - labels.mean()) for one in heights]
        return _fitted(y, tilts)[0] >= max(_LEAST_GAIN, _ORDERED * gain)


def _within_reach(labels: Array, expected: Floats) -> Bools:
    """Which labels a Poisson variable of this mean could well give."""
    labels, expected = labels.astype(float).clip(min=0), expected.clip(min=1e-9)
    return (pdtr(labels, expected) > _GROSS) & (
        (labels == 0) | (pdtrc(labels - 1, expected) > _GROSS)
    )


def _fitted(y: Ints, terms: Sequence[Floats]) -> tuple[float, Floats]:
    """The best softmax of these (rows, classes) terms: its gain over a guess, and its shares."""
    stack, prior, rows = np.array(terms), np.log(np.bincount(y) / len(y)), np.arange(len(y))
    stack /= stack.std(axis=1).max(axis=1).clip(min=1e-9)[:, None, None]

    def logs(numbers: Floats) -> Floats:
        weights, biases = np.split(numbers, [len(stack)])
        return log_softmax(np.tensordot(weights, stack, 1) + biases, axis=1)

    def loss(numbers: Floats) -> tuple[float, Floats]:
        slopes = np.exp(found := logs(numbers))
        slopes[rows, y] -= 1
        return -found[rows, y].sum(), np.append(np.tensordot(stack, slopes, 2), slopes.sum(axis=0))

    bounds = [(0, None)] * len(stack) + [(None, None)] * len(prior)
    best = minimize(loss, np.append(np.zeros(len(stack)), prior), jac=True, bounds=bounds)
    return float(-best.fun - prior[y].sum()), np.exp(logs(best.x)).clip(min=1e-12)


def as_targets(problem: Problem) -> Problem:
    """The problem as it would be, had its task been given as regression."""
    data = problem.data

    def recoded(rows: Rows) -> Rows:
        y = data.labels(rows.y).astype(float)
        return replace(rows, y=y, keys=labelled_keys(rows.feature_keys, number_cells(y)))

    note = Message(
        "The labels scatter as counts do, so they were reviewed as quantities. If they are "
        f"classes, give {option('task', CLASSIFICATION)}."
    )
    test = data.test and recoded(data.test)
    targets = replace(data, test=test, classes=None, notes=(*data.notes, note))
    problem = replace(problem, data=targets, coding=replace(problem.coding, classes=None))
    return problem.with_rows(recoded(data.train), problem.players)
