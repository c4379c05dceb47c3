"""Gaussian naive Bayes from running counts, means and sums of squares."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from scipy.special import softmax

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import reordering_kernel
from apportion.core.game import Costs
from apportion.data.dataset import Dataset
from apportion.models.algebra import dense_features, first_largest
from apportion.models.learner import Method, UnsupportedError
from apportion.models.stepwise import Stepwise

_Moments: TypeAlias = tuple[Floats, Floats, Floats]


class NaiveBayes(Stepwise):
    """`GaussianNB`. The state has a row for each class, and a last one for all rows together."""

    name = "Gaussian naive Bayes"
    methods = ("predict", "predict_proba")
    tolerance = 1e-4

    def __init__(self, model: Any, data: Dataset):
        assert data.classes is not None
        if not model.var_smoothing > 0:
            raise UnsupportedError("updates need var_smoothing above 0")
        self.X, test = dense_features(data)
        self.y, self.test_columns = data.train.y, np.ascontiguousarray(test.T)
        self.count, self.smoothing = len(data.classes), float(model.var_smoothing)
        self.priors = np.array([] if model.priors is None else model.priors, dtype=np.float64)
        if len(self.priors) not in (0, self.count):
            raise UnsupportedError("priors does not cover the test labels")
        step = 5e-7 + 1.2e-10 * self.count * test.size
        self.costs = Costs(1e-5 + step + 2e-10 * self.X.size, step)

    def start(self) -> _Moments:
        shape = self.count + 1, self.X.shape[1]
        return np.zeros(self.count + 1), np.zeros(shape), np.zeros(shape)

    def absorb(self, state: _Moments, rows: Ints) -> None:
        _absorb(*state, self.X, self.y, rows)

    def advance(self, state: _Moments, rows: Ints, stops: Ints, method: Method) -> Array:
        joint = np.empty((len(stops), self.count, self.test_columns.shape[1]))
        model = self.test_columns, self.priors, self.smoothing
        _advance(*state, self.X, self.y, rows, stops, *model, joint)
        if method == "predict":
            return first_largest(joint, 1e-12 + 1e-14 * np.abs(joint.max(axis=1, keepdims=True)))
        return softmax(joint, axis=1).transpose(0, 2, 1)


@reordering_kernel
def _absorb(counts: Floats, means: Floats, squares: Floats, X: Floats, y: Ints, rows: Ints) -> None:
    for row in rows:
        for group in (y[row], len(counts) - 1):
            counts[group] += 1
            for j in range(X.shape[1]):
                gap = X[row, j] - means[group, j]
                means[group, j] += gap / counts[group]
                squares[group, j] += gap * gap * (1 - 1 / counts[group])


@reordering_kernel
def _advance(
    counts: Floats,
    means: Floats,
    squares: Floats,
    X: Floats,
    y: Ints,
    rows: Ints,
    stops: Ints,
    test_columns: Floats,
    priors: Floats,
    smoothing: float,
    joint: Floats,
) -> None:
    """Fill `joint` with log likelihoods by stop, class and test row, up to a constant."""
    for at in range(len(stops)):
        _absorb(counts, means, squares, X, y, rows[stops[at - 1] if at else 0 : stops[at]])
        floor = 0.0
        for j in range(X.shape[1]):
            floor = max(floor, smoothing * squares[-1, j] / counts[-1])
        for label in range(len(counts) - 1):
            out, count = joint[at, label], counts[label]
            out[:] = math.log(priors[label] if len(priors) and count else count)
            if not count or not floor:  # rows with identical features give only the prior
                continue
            for j in range(X.shape[1]):
                variance = squares[label, j] / count + floor
                mean, scale, shift = means[label, j], 0.5 / variance, 0.5 * math.log(variance)
                for test in range(len(out)):
                    gap = test_columns[j, test] - mean
                    out[test] -= gap * gap * scale + shift
