"""The rounds of a fitted booster, whichever library grew them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats
from apportion.models.internals import histogram_trees
from apportion.models.trees.kinds import kind_of, tree_input
from apportion.models.trees.saved import xgboost_settings, xgboost_trees

_LIGHTGBM_CONSTRAINTS = "lambda_l1", "max_delta_step", "path_smooth", "monotone_constraints"


@dataclass(frozen=True, eq=False, kw_only=True)
class Boosting:
    """A fitted booster. Each round has one tree, or one for each of more than two classes.

    A leaf's value is about `rate` G / (`curvature` H + penalty), for its rows' gradients.
    """

    values: list[Floats]  #: for each tree, round by round, what each leaf adds
    leaves: Callable[[Any, int, int], Array]  #: (rows, trees), for the rounds from one to another
    raw: Callable[[Any], Array]  #: the model's own scores, before they become probabilities
    rate: float
    penalties: tuple[float, ...] = (0.0,)  #: of which each leaf has one
    curvature: float = 1.0
    sampled: float = 1.0  #: the share of the rows that a tree saw
    inexact: bool = False  #: whether a constraint or rounding moved the leaves' values
    weights: Floats | None = None  #: of the training rows


def read_boosting(fitted: Any, X: Any, labels: Array, classes: int) -> Boosting:
    """The rounds of a fitted model or a native booster. `labels` are as it was given them."""
    home = type(fitted).__module__.partition(".")[0]
    reader = _READERS[home if home != "sklearn" else str(kind_of(fitted))]
    return reader(fitted, X, labels, classes)


def _lightgbm(model: Any, X: Any, labels: Array, classes: int) -> Boosting:
    booster = getattr(model, "booster_", model)
    text, weights = booster.model_to_string(), _row_weights(model, labels)
    stated = dict(re.findall(r"^\[(\w+): (.*)\]$", text[text.rindex("\nparameters:") :], re.M))
    values = [np.array(line.split(), float) for line in re.findall("^leaf_value=(.*)", text, re.M)]
    codes = np.unique(labels, return_inverse=True)[1] if classes else labels
    # The starting constant is part of the first trees' leaves.
    start = np.atleast_1d(np.average(codes, weights=weights))
    if classes:
        shares = np.log(np.bincount(codes, weights) / np.sum(np.bincount(codes, weights)))
        start = shares if booster.num_model_per_iteration() > 1 else np.diff(shares)
    for tree, constant in enumerate(start * (stated["boost_from_average"] == "1")):
        values[tree] -= constant
    if len(start) == 1 and classes:
        counts = np.bincount(codes)
        extra = counts.max() / counts if stated["is_unbalance"] == "1" else np.ones(2)
        extra[1] *= float(stated["scale_pos_weight"])
        weights = extra[codes] * (1 if weights is None else weights)
    sampled = float(stated["bagging_fraction"]) if stated["bagging_freq"] != "0" else 1.0
    if "goss" in (stated["boosting"], stated.get("data_sample_strategy")):
        sampled = float(stated["top_rate"]) + float(stated["other_rate"])
    penalty = float(stated["lambda_l2"])
    return Boosting(
        values=values,
        leaves=lambda X, first, stop: booster.predict(X, first, stop - first, pred_leaf=True),
        raw=lambda X: booster.predict(X, raw_score=True),
        rate=float(stated["learning_rate"]),
        penalties=(penalty, penalty + float(stated["cat_l2"])),
        curvature=len(start) / (len(start) - 1) if len(start) > 1 else 1.0,
        sampled=sampled,
        inexact=any(stated[name].strip("0,") for name in _LIGHTGBM_CONSTRAINTS),
        weights=weights,
    )


def _xgboost(model: Any, X: Any, labels: Array, classes: int) -> Boosting:
    from xgboost import DMatrix

    booster = model.get_booster() if hasattr(model, "get_booster") else model
    stated = xgboost_settings(booster)
    rounds = int(booster.attr("best_iteration") or booster.num_boosted_rounds() - 1) + 1
    trees = xgboost_trees(booster[:rounds])

    def predicted(part: Any, X: Any, **kind: Any) -> Array:
        rows = DMatrix(X, missing=getattr(model, "missing", np.nan), enable_categorical=True)
        return part.predict(rows, validate_features=False, **kind)

    several = len(trees) > rounds
    weighted = classes and not several
    return Boosting(
        values=[np.array(tree["split_conditions"], np.float32).astype(float) for tree in trees],
        leaves=lambda X, first, stop: predicted(booster[first:stop], X, pred_leaf=True),
        raw=lambda X: predicted(booster, X, output_margin=True, iteration_range=(0, rounds)),
        rate=stated["learning_rate"],
        penalties=(stated["reg_lambda"],),
        curvature=2.0 if several else 1.0,
        sampled=stated["subsample"],
        inexact=bool(stated["reg_alpha"] or stated["max_delta_step"]),
        weights=np.where(labels, stated.get("scale_pos_weight", 1), 1.0) if weighted else None,
    )


def _catboost(model: Any, X: Any, labels: Array, classes: int) -> Boosting:
    stated, counts = model.get_all_params(), model.get_tree_leaf_counts()
    values = model.get_leaf_values().reshape(counts.sum(), -1) * model.get_scale_and_bias()[0]
    width, weights = values.shape[1], stated.get("class_weights")
    return Boosting(
        values=[column for tree in np.split(values, np.cumsum(counts)[:-1]) for column in tree.T],
        leaves=lambda X, first, stop: model.calc_leaf_indexes(X, first, stop).repeat(width, axis=1),
        raw=lambda X: model.predict(X, prediction_type="RawFormulaVal"),
        rate=stated["learning_rate"],
        penalties=(stated["l2_leaf_reg"],),
        inexact=True,
        weights=weights and np.array(weights)[np.unique(labels, return_inverse=True)[1]],
    )


def _gradient_boosting(model: Any, X: Any, labels: Array, classes: int) -> Boosting:
    def leaves(X: Any, first: int, stop: int) -> Array:
        rows, trees = tree_input(X), model.estimators_[first:stop].ravel()
        return np.array([tree.apply(rows, check_input=False) for tree in trees], np.int32).T

    held = 0 if model.n_iter_no_change is None else model.validation_fraction
    return Boosting(
        values=[model.learning_rate * tree.tree_.value[:, 0, 0] for tree in model.estimators_.flat],
        leaves=leaves,
        raw=model.decision_function if classes else model.predict,
        rate=model.learning_rate,
        curvature=classes / (classes - 1) if classes > 2 else 1.0,
        sampled=model.subsample * (1 - held),
    )


def _histogram_boosting(model: Any, X: Any, labels: Array, classes: int) -> Boosting:
    values, leaves = histogram_trees(model)
    held = (model.validation_fraction or 0) * model.do_early_stopping_
    return Boosting(
        values=values,
        leaves=leaves,
        raw=model.decision_function if classes else model.predict,
        rate=model.learning_rate,
        penalties=(model.l2_regularization,),
        sampled=1 - (held if held < 1 else held / len(labels)),
        weights=_row_weights(model, labels),
    )


def _row_weights(model: Any, labels: Array) -> Floats | None:
    from sklearn.utils.class_weight import compute_sample_weight

    stated = getattr(model, "class_weight", None)
    if isinstance(stated, dict):
        stated = {label: stated.get(label, 1) for label in np.unique(labels).tolist()}
    return None if stated is None else compute_sample_weight(stated, labels)


_READERS = {
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "catboost": _catboost,
    "gradient boosting": _gradient_boosting,
    "histogram boosting": _histogram_boosting,
}
