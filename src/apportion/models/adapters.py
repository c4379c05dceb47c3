"""From a user's model to its game, by the fastest way of training that gives the same game.

Which game a model and a score make of a data set.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any, Literal

import numpy as np

from apportion.core.arrays import Ints
from apportion.core.errors import InputError, option
from apportion.core.memory import require_memory
from apportion.data.dataset import Dataset
from apportion.data.prepare import Coding, prepare_with_coding
from apportion.models.game import ModelGame, require_agreement, stated_score
from apportion.models.learner import Factory, Learner, UnsupportedError
from apportion.models.nearest import NearestGame, ShareGame, nearest_model
from apportion.models.stepwise import GradientSteps, OwnModel
from apportion.models.template import Template, contained, parts
from apportion.neighbours.ranker import KNN

_NEAREST = "models.nearest.nearest_model"
#: The `Factory` for each class of model. A subclass may behave differently, so it is refitted.
_INCREMENTAL = {
    "apportion.KNN": _NEAREST,
    "sklearn.KNeighborsClassifier": _NEAREST,
    "sklearn.KNeighborsRegressor": _NEAREST,
    "sklearn.LogisticRegression": "models.logistic.Logistic",
    "sklearn.LinearRegression": "models.linear.Linear",
    "sklearn.Ridge": "models.linear.Linear",
    "sklearn.RidgeClassifier": "models.linear.Linear",
    "sklearn.GaussianNB": "models.bayes.NaiveBayes",
}
#: Settings through which boosted trees refer to a frame's columns.
_BY_COLUMN = ("categorical_features", "enable_categorical", "monotonic_cst", "monotone_constraints")
_TRIAL_ROWS = 64


def takes(model: Any) -> Literal["encoded", "distances", "frames", "numbers"]:
    """Whether a model is handed the user's frame as it is, or features encoded as numbers."""
    if isinstance(model, KNN):
        return "encoded"
    _require_model(model)
    if any(map(_may_select_by_name, parts(model))):
        return "frames"
    measures = hasattr(model, "n_neighbors") or getattr(model, "kernel", None) == "rbf"
    return "distances" if measures else "numbers"


def _may_select_by_name(part: Any) -> bool:
    if isinstance(part, type) or hasattr(part, "add_row") or not hasattr(part, "fit"):
        return False
    if part.fit.__module__.partition(".")[0] not in ("sklearn", "lightgbm", "xgboost"):
        return True  # the user's own code expects the user's own table
    if hasattr(part, "categorical_feature"):
        return True  # LightGBM reads codes, which must not be standardised
    by_name = (getattr(part, name, None) for name in _BY_COLUMN)
    return hasattr(part, "steps") or any(map(_names_columns, by_name))


def _names_columns(setting: Any) -> bool:
    named = isinstance(setting, list | tuple | dict) and any(isinstance(s, str) for s in setting)
    return named or setting is True


def task_of(model: Any) -> Literal["classification", "regression"] | None:
    """What a model says that it does, or None if the target must decide."""
    if isinstance(model, KNN):
        return None
    _require_model(model)
    kind = getattr(model, "_estimator_type", None)
    if kind is None and hasattr(model, "__sklearn_tags__"):
        kind = model.__sklearn_tags__().estimator_type
    if kind == "classifier":
        return "classification"
    return "regression" if kind == "regressor" else None


def model_game(
    data: Dataset,
    model: Any,
    scoring: Any = None,
    *,
    empty_score: float | None = None,
    gradient: bool = False,
    probe_rows: Ints | None = None,
    incremental: bool | None = None,
) -> ModelGame:
    """The game in which training rows are worth the test score of the model trained on them.

    Args:
        empty_score: The worth of no rows, in place of the score of a guess from the test labels.
        gradient: Take one `partial_fit` step per row, for Gradient Shapley.
        probe_rows: The rows on which updates are compared with refits: the first tier, so that
            later tiers cannot change the choice. All rows by default.
        incremental: The `incremental` of an earlier game with this model. It is taken on trust,
            so that nothing is fitted here.
    """
    _require_task(model, data)
    data = _readable(data, model)
    game_of = partial(_game, data, model, scoring=scoring, empty_score=empty_score)
    if gradient:
        game = game_of(GradientSteps(model, data))
        game.notes += ("The model took one gradient step per row, so scores depend on the order.",)
        return _tried(game, incremental is None)
    if not hasattr(model, "fit"):
        try:
            game = _updating(game_of(_incremental_learner(model, data)))
            return _tried(game, incremental is None and hasattr(model, "add_row"))
        except UnsupportedError as error:
            raise InputError(f"The model cannot be refitted here, and {error}.") from None

    from apportion.models.refit import refit_learner

    reason = "it was refitted before"
    if incremental is not False:
        try:
            game = game_of(_incremental_learner(model, data))
            if incremental is None:
                require_agreement(game, refit_learner(model, data), probe_rows)
            return _updating(game)
        except UnsupportedError as error:
            reason = str(error)
    refit = refit_learner(model, data)
    game = game_of(refit)
    game.notes += (f"The model was refitted for each coalition, because {reason}.",)
    if incremental is None:
        with contained(Counter()):
            refit.check(game.score.methods[0])
    return game


def _readable(data: Dataset, model: Any) -> Dataset:
    """The data made dense, for a model of scikit-learn's that says it reads nothing sparse."""
    if not hasattr(data.train.X, "toarray") or not type(model).__module__.startswith("sklearn."):
        return data
    if takes(model) == "frames" or model.__sklearn_tags__().input_tags.sparse:
        return data
    rows, columns = len(data.train) + len(data.scored), data.train.X.shape[1]
    require_memory(
        24 * rows * columns,  # the table, a coalition's rows, and the model's copy of them
        f"{type(model).__name__} takes no sparse features, and a table of {columns:,} columns",
        "Leave out columns with many categories, or choose a linear model or a forest.",
    )
    train, test = (replace(some, X=some.X.toarray()) for some in (data.train, data.scored))
    return replace(data, train=train, test=data.test and test)


def _game(data: Dataset, model: Any, learner: Learner, **scores: Any) -> ModelGame:
    """Guesses and updates are clipped as the model's own probabilities would be."""
    game = ModelGame(data, model, learner, **scores)
    if game.score.clips and ("estimator" in learner.methods or data.train.X.dtype == np.float32):
        with contained(Counter()):
            game.score.single_precision = Template(model, data).gives_float32()
    return game


def _require_task(model: Any, data: Dataset) -> None:
    if (own := task_of(model)) not in (None, data.task):
        raise InputError(
            f"{type(model).__name__} does {own}, and the task is {data.task}. "
            f"Choose another model, or set {option('task', own)}."
        )


def _tried(game: ModelGame, wanted: bool) -> ModelGame:
    """The game, after a few rows have shown whether its model works at all."""
    if wanted:
        game(np.arange(min(game.n, _TRIAL_ROWS)))
        game.take_events()
    return game


def _updating(game: ModelGame) -> ModelGame:
    game.incremental = True
    game.notes += (f"The model ({game.learner.name}) was updated row by row, with no refits.",)
    return game


def is_nearest(model: Any, data: Dataset) -> bool:
    """Whether the package's own neighbour search stands in for this model."""
    if _factory_path(model) != _NEAREST:
        return False
    try:
        _incremental_learner(model, data)
    except UnsupportedError:
        return False
    return True


def _factory_path(model: Any) -> str | None:
    kind = type(model)
    return _INCREMENTAL.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}")


def _incremental_learner(model: Any, data: Dataset) -> Learner:
    if hasattr(model, "add_row"):
        return OwnModel(model, data)
    if (path := _factory_path(model)) is None:
        raise UnsupportedError(f"{type(model).__name__} has no incremental form")
    if hasattr(model, "_validate_params"):
        model._validate_params()
    module, _, name = path.rpartition(".")
    factory: Factory = getattr(import_module(f"apportion.{module}"), name)
    return factory(model, data)


def _require_model(model: Any) -> None:
    if isinstance(model, type):
        raise InputError(f"model is the class {model.__name__}. Give one: {model.__name__}().")
    trains = any(hasattr(model, method) for method in ("fit", "partial_fit", "add_row"))
    if not trains or not hasattr(model, "predict"):
        raise InputError(
            f"model is {model!r}. Give ap.KNN(), or a model with fit and predict such as "
            "scikit-learn's."
        )


def prepare_for(model: Any, *rows: Any, task: str | None, **options: Any) -> tuple[Dataset, Coding]:
    """The user's rows in the form that this model takes. The arguments are those of `prepare`."""
    return prepare_with_coding(*rows, task=task or task_of(model), takes=takes(model), **options)


def data_game(
    data: Dataset,
    model: Any,
    scoring: Any = None,
    *,
    empty_score: float | None = None,
    gradient: bool = False,
    probe_rows: Ints | None = None,
    incremental: bool | None = None,
) -> ShareGame | ModelGame:
    """The game of the training rows, with a closed form where it has one. See `model_game`."""
    if not gradient and isinstance(model, KNN) and scoring is None and data.classes is not None:
        return ShareGame(data, model, 0.0 if empty_score is None else stated_score(empty_score))
    if not gradient and is_nearest(model, data):
        game = NearestGame(data, model, nearest_model(model, data), scoring, empty_score)
        if game.utility_kind or isinstance(model, KNN) or data.test_counts is not None:
            game.incremental = True
            return game
    return model_game(
        data,
        model,
        scoring,
        empty_score=empty_score,
        gradient=gradient,
        probe_rows=probe_rows,
        incremental=incremental,
    )
