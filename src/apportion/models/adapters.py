"""One adapter for each kind of model. Nothing above this file asks what a model is."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from apportion.core.arrays import Ints
from apportion.core.errors import InputError, option
from apportion.core.memory import require_memory
from apportion.data.dataset import Dataset
from apportion.data.encoding import Takes
from apportion.data.inputs import TEST, TRAINING, read
from apportion.data.pairwise import first_step, takes_pairs
from apportion.models.by_distance import DistanceGame
from apportion.models.game import DataGame, ModelGame, require_agreement, stated_score
from apportion.models.internals import require_valid_settings, stated_task
from apportion.models.learner import Learner, UnsupportedError
from apportion.models.nearest import Nearest, NearestGame, ShareGame, neighbour_search
from apportion.models.scores import plain_scoring
from apportion.models.stepwise import GradientSteps, OwnModel
from apportion.models.template import Template, contained, is_booster, library, parts
from apportion.models.trees import kinds
from apportion.models.trees.saved import as_trained, native_width, refittable
from apportion.neighbours.nearness import KNN, PRECOMPUTED
from apportion.neighbours.precomputed import require_distances

SHARE = "share of correct neighbours"
TRUE_LABEL = "probability of the true label"
#: The learner that updates each of scikit-learn's classes. A subclass may differ, and is refitted.
_UPDATES = {
    "LogisticRegression": "logistic.Logistic",
    "LinearRegression": "linear.Linear",
    "Ridge": "linear.Linear",
    "RidgeClassifier": "linear.Linear",
    "GaussianNB": "bayes.NaiveBayes",
}
#: Settings through which boosted trees refer to a frame's columns.
_BY_COLUMN = ("categorical_features", "enable_categorical", "monotonic_cst", "monotone_constraints")
_TRIAL_ROWS = 64


@dataclass(frozen=True, eq=False)
class GameOptions:
    """What makes a game, besides the model and the data."""

    scoring: Any = None
    empty_score: float | None = None  #: in place of the score of a guess from the test labels
    #: Where updates are compared with refits: the first tier, so that no later one has a say.
    probe_rows: Ints | None = None
    #: That of an earlier game with this model. It is taken on trust, so that nothing is fitted.
    incremental: bool | None = None


def adapt(model: Any, *, gradient: bool = False) -> Adapter:
    """The adapter for a user's `model`. `gradient` asks for one `partial_fit` step a row."""
    if isinstance(model, Adapter):
        return model
    model = KNN() if model is None else refittable(model)
    if not isinstance(model, KNN):
        _require_model(model)
    kind = type(model).__name__ if _is_sklearns(model) else None
    if gradient:
        return GradientAdapter(model)
    if isinstance(model, KNN):
        plain = model.weights == "uniform" and model.radius is None
        return ShareAdapter(model) if plain else DistanceAdapter(model)
    if hasattr(model, "add_row"):
        return OwnAdapter(model)
    if kind in ("KNeighborsClassifier", "KNeighborsRegressor"):
        require_valid_settings(model)
        try:
            return NeighbourAdapter(model, neighbour_search(model))
        except UnsupportedError as error:
            return Adapter(model, str(error))
    return UpdateAdapter(model) if kind in _UPDATES else Adapter(model)


def training_features(X: Any, X_test: Any, model: Any) -> Any:
    """`X`, or where precomputed neighbours can do without it, a matrix that lists no distance."""
    if X is not None:
        return X
    if X_test is None or not (isinstance(model, KNN) and model.metric == PRECOMPUTED):
        raise InputError(
            "X is None. Give the training rows: only ap.KNN(metric='precomputed') with a test set "
            "can do without them."
        )
    from scipy.sparse import csr_array

    return csr_array((read(X_test, TEST).shape[1],) * 2)


def has_trees(model: Any, *, many: bool = False) -> bool:
    """Whether it is trees, or ends in them; on request, more than one."""
    if isinstance(model, type):
        return False
    if native_width(model) is not None:
        return True
    kind = kinds.kind_of(model)
    return kind is not None and not (many and kind == kinds.TREE)


def shipped(model: Any, X: Any) -> Adapter:
    """For a model that is only retrained. Trees get their categories and gaps as they are."""
    return TreeAdapter(model, X) if has_trees(model) else adapt(model)


class Adapter:
    """Any model with `fit`, which is refitted for each coalition unless `_updater` spares that."""

    ranks = False  #: whether it ranks rows by nearness, and fits nothing
    one_fit = False  #: whether its values come from a fit, and coalitions have no worth
    needs_tests = True  #: whether it is scored on test rows, be they the training rows
    heeds_scale = True
    method: str | None = None  #: the only one that can solve its game
    notes: tuple[str, ...] = ()  #: on why this adapter was taken
    knn = KNN()  #: the neighbours that speak for it, where a row needs a reason
    order_matters = False

    def __init__(self, model: Any, obstacle: str | None = None):
        self.model, self.task, self.name = model, stated_task(model), type(model).__name__
        self._obstacle = obstacle or f"{self.name} has no incremental form"

    @property
    def takes(self) -> Takes:
        """The form in which it gets a table."""
        if takes_pairs(self.model):
            return "pairwise"
        if any(map(_may_select_by_name, parts(self.model))):
            return "frames"
        measures = (
            hasattr(self.model, "n_neighbors") or getattr(self.model, "kernel", None) == "rbf"
        )
        return "distances" if measures else "numbers"

    @property
    def reads_columns(self) -> bool:
        """Whether it names columns or counts words itself, so that none may be encoded for it."""
        return any(_is_vectorizer(part) or _selects_by_name(part) for part in parts(self.model))

    @property
    def as_shipped(self) -> Adapter:
        """The model as it is trained for use, which is what evidence and curves are about."""
        return self

    def score_name(self, data: Dataset, scoring: Any) -> str:
        """What the values are parts of."""
        scoring = plain_scoring(scoring, data)
        return scoring if isinstance(scoring, str) else "score"

    def game(self, data: Dataset, options: GameOptions) -> DataGame:
        """The game of the training rows, by the fastest way of training that plays it."""
        data, can_refit = self._readable(data), hasattr(self.model, "fit")
        reason = "it was refitted before"
        if options.incremental is not False or not can_refit:
            try:
                game = self._game(data, self._updater(data), options)
                if options.incremental is None and can_refit:
                    require_agreement(game, _refitter(self.model, data), options.probe_rows)
                elif options.incremental is None:
                    _try_out(game)
                game.notes += (
                    f"The model ({game.learner.name}) was updated row by row, with no refits.",
                )
                return game
            except UnsupportedError as error:
                reason = str(error)
        if not can_refit:
            raise InputError(f"The model cannot be refitted here, and {reason}.")
        refit = _refitter(self.model, data)
        game = self._game(data, refit, options)
        game.incremental = False
        game.notes += (f"The model was refitted for each coalition, because {reason}.",)
        if options.incremental is None:
            with contained(Counter()):
                refit.check(game.score.methods[0])
        return game

    def _updater(self, data: Dataset) -> Learner:
        raise UnsupportedError(self._obstacle)

    def _game(self, data: Dataset, learner: Learner, options: GameOptions) -> ModelGame:
        """Guesses and updates are clipped as the model's own probabilities would be."""
        game = ModelGame(data, self.model, learner, options.scoring, options.empty_score)
        if game.score.clips and (
            "estimator" in learner.methods or data.train.X.dtype == np.float32
        ):
            with contained(Counter()):
                game.score.single_precision = Template(self.model, data).gives_float32()
        return game

    def require_task(self, data: Dataset) -> None:
        """Refuse a classifier for quantities, and a regressor for classes."""
        if self.task not in (None, data.task):
            raise InputError(
                f"{self.name} does {self.task}, and the task is {data.task}. "
                f"Choose another model, or set {option('task', self.task)}."
            )

    def _readable(self, data: Dataset) -> Dataset:
        """The data as the model's library needs it: with plain frames, or dense."""
        self.require_task(data)
        if is_booster(self.model) and hasattr(data.train.X, "columns"):
            X, X_test = kinds.for_boosters(data.train.X, data.scored.X)
            test = data.test and replace(data.test, X=X_test)
            return replace(data, train=replace(data.train, X=X), test=test)
        first = first_step(self.model)
        if _is_vectorizer(first) and hasattr(data.train.X, "columns"):
            return _only_column(data)
        if not hasattr(data.train.X, "toarray") or not _is_sklearns(first):
            return data
        by_name = any(map(_may_select_by_name, parts(first)))
        if by_name or first.__sklearn_tags__().input_tags.sparse:
            return data
        rows, columns = len(data.train) + len(data.scored), data.train.X.shape[1]
        require_memory(
            24 * rows * columns,  # the table, a coalition's rows, and the model's copy of them
            f"{self.name} takes no sparse features, and a table of {columns:,} columns",
            "Leave out columns with many categories, or choose a linear model or a forest.",
        )
        train, test = (replace(some, X=some.X.toarray()) for some in (data.train, data.scored))
        return replace(data, train=train, test=data.test and test)


class UpdateAdapter(Adapter):
    """A model of scikit-learn's that compiled updates can follow."""

    def _updater(self, data: Dataset) -> Learner:
        require_valid_settings(self.model)
        module, name = _UPDATES[self.name].split(".")
        return getattr(import_module(f"apportion.models.{module}"), name)(self.model, data)


class OwnAdapter(Adapter):
    """An `IncrementalModel`."""

    def _updater(self, data: Dataset) -> Learner:
        return OwnModel(self.model, data)


class GradientAdapter(Adapter):
    """A model that takes one `partial_fit` step for each row."""

    order_matters = True
    method = "permutation"

    @property
    def as_shipped(self) -> Adapter:
        return adapt(self.model) if hasattr(self.model, "fit") else self

    def game(self, data: Dataset, options: GameOptions) -> DataGame:
        data = self._readable(data)
        game = self._game(data, GradientSteps(self.model, data), options)
        game.notes += ("The model took one gradient step per row, so scores depend on the order.",)
        if options.incremental is None:
            _try_out(game)
        return game


class NeighbourAdapter(Adapter):
    """scikit-learn's nearest neighbours, for which this package's own search stands in."""

    ranks = True

    def __init__(self, model: Any, knn: KNN):
        super().__init__(model)
        self.knn = knn

    def game(self, data: Dataset, options: GameOptions) -> DataGame:
        self._check(data)
        game = NearestGame(
            data,
            self.model,
            self._updater(self._readable(data)),
            options.scoring,
            options.empty_score,
        )
        if game.utility_kind or data.copied is not None or self.model is self.knn:
            return game
        return super().game(data, options)

    def _check(self, data: Dataset) -> None:
        if self.knn.metric == PRECOMPUTED:
            require_distances(data)

    def _updater(self, data: Dataset) -> Nearest:
        learner = Nearest(data, self.knn, getattr(self.model, "weights", None) == "distance")
        if data.copied is None and self.model is not self.knn:
            learner.least_rows = self.knn.k  # scikit-learn refuses fewer
        return learner


class ShareAdapter(NeighbourAdapter):
    """`KNN`. Unless a score is named, classes are scored by the share of correct neighbours."""

    def __init__(self, model: KNN):
        super().__init__(model, model)
        self.name = (
            f"{model.k:,} nearest neighbour{'s' * (model.k > 1)}, by {model.metric} distance"
        )

    @property
    def takes(self) -> Takes:
        return "pairwise" if self.knn.metric == PRECOMPUTED else "encoded"

    def score_name(self, data: Dataset, scoring: Any) -> str:
        plain = scoring is None and data.classes is not None
        return SHARE if plain else super().score_name(data, scoring)

    def game(self, data: Dataset, options: GameOptions) -> DataGame:
        if options.scoring is not None or data.classes is None:
            return super().game(data, options)
        self._check(data)
        empty = options.empty_score
        return ShareGame(data, self.knn, 0.0 if empty is None else stated_score(empty))


class DistanceAdapter(ShareAdapter):
    """`KNN` with weights or a radius. Where predictions are needed, plain neighbours make them."""

    def __init__(self, model: KNN):
        super().__init__(KNN(model.k, model.metric))
        self.model = model
        if model.radius is None:
            self.name += ", weighted"
        else:
            self.name = f"neighbours within {model.radius:g}, by {model.metric} distance"

    @property
    def as_shipped(self) -> Adapter:
        return ShareAdapter(self.knn)

    def score_name(self, data: Dataset, scoring: Any) -> str:
        if scoring is not None:
            return super().score_name(data, scoring)
        return f"weighted {SHARE}" if self.model.radius is None else f"{SHARE} within the radius"

    def game(self, data: Dataset, options: GameOptions) -> DataGame:
        if options.scoring is not None or data.classes is None:
            raise InputError(
                "KNN's weights and radius apply to its own score, the share of correct labels. For "
                "another score or a continuous target, use scikit-learn's neighbours."
            )
        self._check(data)
        empty = options.empty_score
        return DistanceGame(data, self.model, None if empty is None else stated_score(empty))


class TreeAdapter(Adapter):
    """Boosted trees and forests, valued from one fit. The user's own serves if it saw the rows."""

    one_fit = True
    method = "exact"

    def __init__(self, model: Any, X: Any):
        super().__init__(as_trained(refittable(model)))
        self.given, self.name = model, type(kinds.last_step(self.model)).__name__
        self.heeds_scale = hasattr(model, "steps")
        #: Why it has no such values, in words that follow "because".
        self.obstacle = kinds.obstacle(self.model)
        self.is_boosted = kinds.kind_of(self.model) not in (kinds.FOREST, kinds.TREE)
        if (width := native_width(model)) not in (None, given := read(X, TRAINING).shape[1]):
            raise InputError(
                f"The booster reads {width:,} features, and the training rows have {given:,}. "
                "Give it the columns that it was trained on."
            )
        self._as_given = width is not None or kinds.reads_as_given(model, X)

    @property
    def takes(self) -> Takes:
        if "catboost" in library(self.model) and not self._as_given:
            return "frames" if self.model.get_params().get("cat_features") else "numbers"
        return "frames" if self._as_given else super().takes

    @property
    def as_shipped(self) -> Adapter:
        return Adapter(self.model)

    def score_name(self, data: Dataset, scoring: Any) -> str:
        if data.classes is None or scoring is not None:
            return super().score_name(data, scoring)
        return "neg_log_loss" if self.is_boosted and data.test is not None else TRUE_LABEL

    def game(self, data: Dataset, options: GameOptions) -> DataGame:
        from apportion.models.trees.games import BoostingGame, ForestGame  # these load kernels

        kind = BoostingGame if self.is_boosted else ForestGame
        return kind(self._readable(data), self.given, self.model, options.empty_score)


class Baseline(Adapter):
    """The model of another adapter, under a method whose game brings its own estimator."""

    def __init__(self, inner: Adapter):
        self.inner, self.model, self.task, self.name = inner, inner.model, inner.task, inner.name
        self.ranks, self.heeds_scale = inner.ranks, inner.heeds_scale

    @property
    def takes(self) -> Takes:
        return self.inner.takes


def _refitter(model: Any, data: Dataset) -> Any:
    from apportion.models.refit import refit_learner  # here, because it loads scikit-learn

    return refit_learner(model, data)


def _try_out(game: ModelGame) -> None:
    """Let a few rows show whether the model works at all."""
    game(np.arange(min(game.n, _TRIAL_ROWS)))
    game.take_events()


def _is_sklearns(model: Any) -> bool:
    return type(model).__module__.startswith("sklearn.")


def _is_vectorizer(part: Any) -> bool:
    return hasattr(part, "build_analyzer")


def _only_column(data: Dataset) -> Dataset:
    """For a vectorizer, which would take a frame's column names for its texts."""
    if (width := data.train.X.shape[1]) > 1:
        raise InputError(
            f"The model begins with a vectorizer, which reads one column, and X has {width:,}. "
            "Give that column alone, or name it in a ColumnTransformer."
        )
    train, test = (replace(some, X=some.X.iloc[:, 0]) for some in (data.train, data.scored))
    return replace(data, train=train, test=data.test and test)


def _selects_by_name(part: Any) -> bool:
    chosen = (columns for *_, columns in getattr(part, "transformers", ()))
    return any(isinstance(one, str) or callable(one) or _names_columns(one) for one in chosen)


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


def _require_model(model: Any) -> None:
    if isinstance(model, type):
        raise InputError(f"model is the class {model.__name__}. Give one: {model.__name__}().")
    trains = any(hasattr(model, method) for method in ("fit", "partial_fit", "add_row"))
    if not trains or not hasattr(model, "predict"):
        raise InputError(
            f"model is {model!r}. Give ap.KNN(), or a model with fit and predict such as "
            "scikit-learn's."
        )
