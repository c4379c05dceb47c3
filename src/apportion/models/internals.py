"""All that this package reads of scikit-learn's private names."""

import copy
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats


class ScorerParts(NamedTuple):
    """What `make_scorer` was given."""

    metric: Callable[..., Any]
    methods: tuple[str, ...]  #: that it can read, in order of preference
    rest: tuple[Any, ...]  #: whatever else tells it from other scorers


def scorer_parts(scorer: Any) -> ScorerParts | None:
    """None for a function of the user's own."""
    if not hasattr(scorer, "_score_func"):
        return None
    wanted = scorer._response_method
    methods = (wanted,) if isinstance(wanted, str) else tuple(wanted)
    return ScorerParts(
        scorer._score_func, methods, (type(scorer), scorer._sign, repr(scorer._kwargs))
    )


def stated_task(model: Any) -> str | None:
    """ "classification" or "regression", if the model says which it does."""
    kind = getattr(model, "_estimator_type", None)
    if kind is None and hasattr(model, "__sklearn_tags__"):
        kind = model.__sklearn_tags__().estimator_type
    return {"classifier": "classification", "regressor": "regression"}.get(str(kind))


def require_valid_settings(model: Any) -> None:
    """Raise what fitting would, for a model that may never be fitted."""
    model._validate_params()


def is_tree(model: Any) -> bool:
    """Whether it is one of scikit-learn's single trees, and no subclass."""
    return type(model).__module__ == "sklearn.tree._classes"


def is_bagging(model: Any) -> bool:
    """Whether it is scikit-learn's `BaggingClassifier` or `BaggingRegressor`, and no subclass."""
    return type(model).__module__ == "sklearn.ensemble._bagging"


def bagged_rows(model: Any) -> int:
    """How many rows such a model was fitted on."""
    return model._n_samples


def histogram_trees(model: Any) -> tuple[list[Floats], Callable[[Any, int, int], Array]]:
    """The node values of histogram boosting, and the (rows, trees) leaves in a span of rounds."""
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    known, features = model._bin_mapper.make_known_categories_bitsets()

    def numbered(tree: Any) -> Any:
        tree = copy.copy(tree)
        tree.nodes = tree.nodes.copy()
        tree.nodes["value"] = np.arange(len(tree.nodes))
        return tree

    rounds = [list(map(numbered, trees)) for trees in model._predictors]

    def leaves(X: Any, first: int, stop: int) -> Array:
        rows, threads = model._preprocess_X(X, reset=False), _openmp_effective_n_threads()
        trees = chain.from_iterable(rounds[first:stop])
        return np.array([t.predict(rows, known, features, threads) for t in trees], np.int32).T

    return [tree.nodes["value"].copy() for tree in chain.from_iterable(model._predictors)], leaves


def histogram_nodes(model: Any) -> tuple[list[Array], list[Array]]:
    """For each tree of histogram boosting, its nodes, and the sets of categories that go left."""
    trees = list(chain.from_iterable(model._predictors))
    return [tree.nodes for tree in trees], [tree.raw_left_cat_bitsets for tree in trees]


def histogram_input(model: Any, X: Any) -> tuple[Floats, Array]:
    """Features as those nodes read them, with categories first, and each column's place in `X`."""
    features, categorical = model._preprocess_X(X, reset=False), model.is_categorical_
    numeric = np.zeros(features.shape[1]) if categorical is None else ~categorical
    return features, np.argsort(numeric, kind="stable")


def histogram_scores(model: Any, X: Any) -> Floats:
    """A histogram regressor's predictions before their link."""
    return model._raw_predict(X)[:, 0]
