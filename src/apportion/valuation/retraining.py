"""Training a model on chosen rows, to see what it then predicts for the test rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.data.dataset import Dataset
from apportion.models.adapters import Adapter, GameOptions
from apportion.models.game import ModelGame
from apportion.models.learner import RESPONSES, Method, guesses
from apportion.models.scores import Score, plain_scoring
from apportion.models.template import contained
from apportion.valuation.problem import Problem

_RANKED_PAIRS = 2**25  # of training and test rows, held in memory at once
_METRICS = {
    "r2": "R²",
    "neg_log_loss": "negative log loss",
    "roc_auc": "ROC AUC",
    "neg_mean_absolute_error": "negative absolute error",
    "neg_mean_squared_error": "negative squared error",
}


def plain_metrics(data: Dataset) -> tuple[str, str]:
    """Two scores that between them show whether predictions got better."""
    if data.classes is not None:
        return "accuracy", "balanced_accuracy"
    varies = np.ptp(data.scored.y[data.test_weights > 0]) > 0
    return "r2" if varies else "neg_mean_squared_error", "neg_mean_absolute_error"


def retrain(
    problem: Problem, orders: Sequence[Ints], sizes: Sequence[Ints]
) -> tuple[dict[str, Floats], Array]:
    """The plain metrics, after the problem's score if it names one, and the predictions.

    Each has an axis for the orders, and one for the sizes of their prefixes.
    """
    data, model = problem.data, problem.model.as_shipped
    predicted = np.array(predictions(data, model, orders, sizes))
    scores = {
        name: np.array(list(map(Score(name, data, RESPONSES[:1]), predicted)))
        for name in plain_metrics(data)
    }
    if (scoring := problem.options.scoring) is None:
        return scores, predicted
    if (name := model.score_name(data, scoring)) not in scores:
        scores[name] = np.array(list(map(refit_game(data, model, scoring).prefixes, orders, sizes)))
    return {name: scores[name]} | scores, predicted


def metric_name(metric: str) -> str:
    """A scorer's name in plain words."""
    return _METRICS.get(metric, metric.replace("_", " "))


def predictions(
    data: Dataset, model: Adapter, orders: Sequence[Ints], sizes: Sequence[Ints]
) -> list[Array]:
    """For each order, what its prefixes of these ascending sizes predict: (sizes, test rows)."""
    known, blocks = data.test_summary, []
    always = reduce(np.intersect1d, (o[: s[0]] for o, s in zip(orders, sizes, strict=True)))
    for block in _test_blocks(data, model):
        game = refit_game(block, model, plain_scoring(None, data))
        game.learner.rely_on(always)
        blocks.append([_predict(game, *walk, known) for walk in zip(orders, sizes, strict=True)])
        del game  # before the next block's rankings are made
    return [np.hstack(parts) for parts in zip(*blocks, strict=True)]


def shares(data: Dataset, model: Adapter) -> Array:
    """What all training rows predict for each test row: each class's share, or one target."""
    rows, size = np.arange(len(data.train)), np.array([len(data.train)])
    if data.classes is None or not hasattr(model.model, "predict_proba"):
        predicted = predictions(data, model, [rows], [size])[0][0][:, None]
        return predicted if data.classes is None else predicted == np.arange(len(data.classes))
    games = (refit_game(block, model, "accuracy", False) for block in _test_blocks(data, model))
    known = data.test_summary
    return np.vstack([_predict(game, rows, size, known, "predict_proba")[0] for game in games])


def refit_game(
    data: Dataset, model: Adapter, scoring: Any, incremental: bool | None = None
) -> ModelGame:
    """The game that retrains the model."""
    game = model.game(data, GameOptions(scoring, incremental=incremental))
    assert isinstance(game, ModelGame)  # as every game with a stated score is
    return game


def _test_blocks(data: Dataset, model: Adapter) -> list[Dataset]:
    """Nearest neighbours rank all rows for each test row, so they take a few at a time."""
    tests = len(data.test_weights)
    count = min(tests, math.ceil(tests * len(data.train) / _RANKED_PAIRS))
    if count == 1 or not model.ranks:
        return [data]
    unweighted = replace(data, test_weights=np.ones(tests))
    return [unweighted.with_tests(some) for some in np.array_split(np.arange(tests), count)]


def _predict(
    game: ModelGame, order: Ints, sizes: Ints, uninformed: Floats, method: Method = "predict"
) -> Array:
    data, y = game.data, game.data.train.y[order]
    too_few = next((i for i, size in enumerate(sizes) if game.trains_on(y[:size])), len(sizes))
    known = [data.summary(y[:size]) if size else uninformed for size in sizes[:too_few]]
    parts = [guesses(data, np.array(known), method, len(data.test_weights))] if known else []
    if too_few < len(sizes):
        with contained(Counter()):
            parts += game.learner.prefixes(order, [sizes[too_few:]], method)
    return np.vstack(parts)
