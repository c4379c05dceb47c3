"""scikit-learn's common scorers, for many coalitions at once on plain arrays.

Each takes answers with one entry per coalition, the test labels, and weights that sum to 1.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.dataset import balance
from apportion.games.learner import Method

Formula: TypeAlias = Callable[[Array, Array, Floats], Floats]


class Metric(NamedTuple):
    formula: Formula
    methods: tuple[Method, ...] = ("predict",)  #: what it can read, in order of preference


def average(values: Array, weights: Floats) -> Floats:
    """Each row's weighted sum. Unlike a BLAS product, it does not depend on the other rows."""
    return np.einsum("ct,t->c", np.ascontiguousarray(values, dtype=np.float64), weights)


def true_probability(probabilities: Array, y: Ints) -> Array:
    """The probability given to each test row's own label."""
    return probabilities[:, np.arange(len(y)), y]


def _accuracy(predicted: Array, y: Ints, weights: Floats) -> Floats:
    return average(predicted == y, weights)


def _balanced_accuracy(predicted: Array, y: Ints, weights: Floats) -> Floats:
    return _accuracy(predicted, y, balance(weights, y))


def _totals(codes: Array, weights: Array, count: int) -> Array:
    """For each row of codes, the weight that each code has."""
    cells = codes + count * np.arange(len(codes))[:, None]
    flat = np.broadcast_to(weights, codes.shape).ravel()
    return np.bincount(cells.ravel(), flat, count * len(codes)).reshape(-1, count)


def _retrieval(
    predicted: Array, y: Ints, weights: Floats, *, recall_share: float, over: str
) -> Floats:
    """Precision, F1 and recall are hits over a blend of the predicted and the true weight."""
    count = max(2, predicted.max() + 1, y.max() + 1)
    hits = _totals(predicted, (predicted == y) * weights, count)
    true: Array = np.bincount(y, weights, count)
    blend = (1 - recall_share) * _totals(predicted, weights, count) + recall_share * true
    by_class = np.divide(hits, blend, out=np.zeros_like(hits), where=blend > 0)
    if over == "binary":
        return by_class[:, 1]
    if over == "weighted":
        return average(by_class, true)
    seen = _totals(predicted, np.ones(1), count) + np.bincount(y, minlength=count) > 0
    return by_class.sum(axis=1) / seen.sum(axis=1)


def _roc_auc(answers: Array, y: Ints, weights: Floats) -> Floats:
    scores = answers if answers.ndim == 2 else answers[:, :, 1]
    order = np.argsort(scores, axis=1)
    rises = np.diff(np.take_along_axis(scores, order, axis=1), axis=1, prepend=-np.inf) > 0
    levels: Array = np.cumsum(rises, axis=1) - rises[:, :1]
    negative, positive = (_totals(levels, (weights * (y == c))[order], len(y)) for c in (0, 1))
    beaten = np.cumsum(negative, axis=1) - negative / 2
    return (positive * beaten).sum(axis=1) / (weights[y == 0].sum() * weights[y == 1].sum())


def _log_loss(probabilities: Array, y: Ints, weights: Floats) -> Floats:
    tiny = np.finfo(probabilities.dtype).eps
    clipped = np.clip(true_probability(probabilities, y), tiny, 1 - tiny)
    return average(np.log(clipped, dtype=np.float64), weights)


def _brier(probabilities: Array, y: Ints, weights: Floats) -> Floats:
    losses = (probabilities**2).sum(axis=2) - 2 * true_probability(probabilities, y) + 1
    # Halved for two classes. The test rows decide, so that a later tier's new class moves nothing.
    return -average(losses, weights) / (2 if len(np.unique(y)) <= 2 else 1)


def _squared_error(predicted: Array, y: Floats, weights: Floats) -> Floats:
    return -average((predicted - y) ** 2, weights)


def _root_squared_error(predicted: Array, y: Floats, weights: Floats) -> Floats:
    return -np.sqrt(-_squared_error(predicted, y, weights))


def _absolute_error(predicted: Array, y: Floats, weights: Floats) -> Floats:
    return -average(np.abs(predicted - y), weights)


def _r2(predicted: Array, y: Floats, weights: Floats) -> Floats:
    return 1 + _squared_error(predicted, y, weights) / (weights @ (y - weights @ y) ** 2)


_RECALL_SHARES = {"precision": 0.0, "f1": 0.5, "recall": 1.0}

CLASSIFICATION = {
    "accuracy": Metric(_accuracy),
    "balanced_accuracy": Metric(_balanced_accuracy),
    "neg_log_loss": Metric(_log_loss, ("predict_proba",)),
    "neg_brier_score": Metric(_brier, ("predict_proba",)),
} | {
    f"{name}_{over}": Metric(partial(_retrieval, recall_share=share, over=over))
    for name, share in _RECALL_SHARES.items()
    for over in ("macro", "weighted")
}
#: For two classes, both among the test rows.
BINARY = {"roc_auc": Metric(_roc_auc, ("decision_function", "predict_proba"))}
#: For two classes, of which the second is the label 1.
ZERO_ONE = {
    name: Metric(partial(_retrieval, recall_share=share, over="binary"))
    for name, share in _RECALL_SHARES.items()
}
REGRESSION = {
    "neg_mean_squared_error": Metric(_squared_error),
    "neg_root_mean_squared_error": Metric(_root_squared_error),
    "neg_mean_absolute_error": Metric(_absolute_error),
}
#: For test targets that are not all equal.
VARYING = {"r2": Metric(_r2)}
