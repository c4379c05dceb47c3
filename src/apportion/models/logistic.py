"""scikit-learn's logistic regression as a `Learner`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.game import Costs
from apportion.core.threads import one_blas_thread
from apportion.data.dataset import Dataset
from apportion.models.algebra import (
    dense_features,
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
from apportion.models.logistic_solver import LARGEST_MATRIX, NARROW, LogisticLoss, Solver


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
        if X.shape[1] >= LARGEST_MATRIX:
            raise UnsupportedError(f"updates handle fewer than {LARGEST_MATRIX:,} features")
        # liblinear penalises the intercept, as the coefficient of one more feature.
        free = model.fit_intercept and model.solver != "liblinear"
        constant = 1.0 if free else model.fit_intercept * _stated(model, "intercept_scaling", 1.0)
        is_wide = X.shape[1] >= NARROW
        # Centring moves no prediction, and saves steps.
        centre = (X if is_wide else test).mean(axis=0) if free else 0.0
        self.slack = 1e-5 * score_scale(test, alpha)  # the precision of the solver
        X, test = X - centre, test - centre
        if is_wide:
            X, test = _on_principal_axes(X, test)
        # Rounding moves scores by far less than the slack, and halves the time of a step.
        self.rows = np.full((len(X), X.shape[1] + 1), constant, np.float32 if is_wide else float)
        self.rows[:, :-1] = X
        self.test_columns = with_intercept(test, constant)
        self.penalty = np.append(np.full(X.shape[1], alpha), 0.0 if free else alpha)
        self.y = data.train.y
        self.balanced = model.class_weight == "balanced"
        given = model.class_weight if isinstance(model.class_weight, dict) else {}
        labels = plain_labels(data.classes).tolist()
        self.class_weights = np.array([given.get(label, 1) for label in labels], dtype=np.float64)
        if not np.all(self.class_weights > 0):
            raise UnsupportedError("updates need class weights above 0")
        gradient = 1e-6 + 2e-10 * size * len(X)
        step = 3 * gradient + 1.5e-9 * size**2 if size <= LARGEST_MATRIX else 30 * gradient
        self.costs = Costs(5e-5 + 30 * gradient, step)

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
        weights = self.class_weights[present]
        return LogisticLoss(self.rows[rows], labels, weights, self.balanced, self.penalty)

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


def _on_principal_axes(X: Floats, test: Floats) -> tuple[Floats, Floats]:
    """The penalty is the same in every direction, and no coefficient leaves the span of X."""
    with one_blas_thread():
        if len(X) < X.shape[1]:
            axes = np.linalg.svd(X, full_matrices=False).Vh.T
        else:
            axes = np.linalg.eigh(X.T @ X).eigenvectors
        return X @ axes, test @ axes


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
