"""Which of a model's outputs is explained, and how the model is asked for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats
from apportion.core.errors import InputError, listing, option, require_choice
from apportion.models.internals import histogram_scores, stated_task
from apportion.models.template import fitted_names, in_order, library
from apportion.models.trees.kinds import features_for, kind_of, last_step
from apportion.models.trees.nodes import has_trees
from apportion.models.trees.saved import native_library, xgboost_objective

OUTPUTS = ("prediction", "raw")
_OTHER_LINEAR = ("LinearSVC", "LinearSVR", "LinearDiscriminantAnalysis")


class Predictor:
    """A model's numeric outputs, checked: a classifier's probabilities, else its predictions.

    With `output="raw"` they are its scores before any link, such as log-odds.
    """

    def __init__(self, model: Any, output: str = "prediction"):
        require_choice("output", output, OUTPUTS)
        self.function = _prediction(model)
        if not callable(self.function):
            kind = type(model).__name__
            raise InputError(f"model is a {kind}. Give a fitted model or a function of rows.")
        self.model = _unwrapped(getattr(model, "__self__", model))  #: also behind a method
        #: What predicts from the output of a pipeline's other steps.
        self.last = _unwrapped(last_step(self.model))
        self.fitted_on, self.raw = fitted_names(model), output == "raw"
        if self.raw:
            self.function = _raw_scores(self.model)

    def ordered(self, inputs: Any) -> Any:
        """Rows with their columns in the model's order."""
        named = self.fitted_on and hasattr(inputs, "columns")
        return in_order(inputs, self.fitted_on) if named else inputs

    def __call__(self, inputs: Any) -> Floats:
        found = self.function(self.ordered(inputs))
        if isinstance(found, list) and any(np.ndim(part) > 1 for part in found[:1]):
            raise InputError(
                "The model returned a list of tables, as one with several targets does. Explain "
                "one of them: lambda rows: model.predict_proba(rows)[0]."
            )
        found = np.asarray(found)
        if found.ndim not in (1, 2) or len(found) != len(inputs):
            raise InputError(
                f"The model returned shape {found.shape} for {len(inputs):,} rows. "
                "Return one number, or one row of numbers, for each."
            )
        if found.dtype.kind not in "biuf":
            raise InputError(
                f"The model returned {listing(found.flat, 2)}. Give a function that returns "
                "numbers, such as probabilities."
            )
        if not np.isfinite(found).all():
            raise InputError(
                f"The model returned {found[~np.isfinite(found)][0]} for a mix of an explained row "
                "and a background row. Return finite numbers for every mix."
            )
        return found.astype(np.float64, copy=False)

    def output_names(self, outputs: int) -> Array:
        """A classifier's labels where it has one output for each, else positions."""
        classes = getattr(self.model, "classes_", None)
        labelled = classes is not None and len(classes) == outputs
        return np.asarray(classes) if labelled else np.arange(outputs)


def is_linear(model: Any) -> bool:
    """Whether it is one of scikit-learn's linear models, and no subclass."""
    home, name = type(model).__module__, type(model).__name__
    known = home.startswith("sklearn.") and ("linear_model" in home or name in _OTHER_LINEAR)
    return known and isinstance(getattr(model, "coef_", None), np.ndarray)


def _unwrapped(model: Any) -> Any:
    """The model within any searches and `FrozenEstimator`."""
    if type(model).__name__ == "FrozenEstimator":
        return _unwrapped(model.estimator)
    return _unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def _prediction(model: Any) -> Any:
    if native_library(model) == "xgboost":
        gives_classes = xgboost_objective(model) == "multi:softmax"
        return partial(_xgboost_softmax if gives_classes else _xgboost_predictions, model)
    methods = ("predict_proba", "decision_function", "predict")
    return next((getattr(model, name) for name in methods if hasattr(model, name)), model)


def _raw_scores(model: Any) -> Callable[[Any], Any]:
    if (last := last_step(model)) is not model:
        return partial(_after_steps, model, _raw_scores(_unwrapped(last)))
    homes = library(model)
    if "lightgbm" in homes:
        return partial(_lightgbm_scores, model)
    if "xgboost" in homes:
        predict = partial(_xgboost_predictions, model) if native_library(model) else model.predict
        return partial(predict, output_margin=True)
    if "catboost" in homes and not type(model).__name__.endswith("Ranker"):  # it has no link
        return partial(model.predict, prediction_type="RawFormulaVal")
    if hasattr(model, "decision_function"):
        return model.decision_function
    if kind_of(model) == "histogram boosting":
        return partial(histogram_scores, model)
    if is_linear(model):
        return partial(_linear_scores, model)
    if has_trees(model) or _has_no_link(model):
        return _prediction(model)
    raise InputError(
        f"{option('output', 'raw')} needs a model with raw scores, and a {type(model).__name__} "
        "shows none. Leave it out, or give a function that returns the scores."
    )


def _has_no_link(model: Any) -> bool:
    linked = hasattr(model, "transformer_") or getattr(model, "out_activation_", None) == "exp"
    return stated_task(model) == "regression" and not linked


def _linear_scores(model: Any, X: Any) -> Array:
    return (X if hasattr(X, "nnz") else np.asarray(X, float)) @ model.coef_.T + model.intercept_


def _after_steps(pipeline: Any, score: Callable[[Any], Any], X: Any) -> Any:
    return score(features_for(pipeline, X))


def _lightgbm_scores(model: Any, X: Any) -> Array:
    """Those of its forests are a sum, where their predictions start from the mean."""
    booster, scores = getattr(model, "booster_", model), model.predict(X, raw_score=True)
    kinds = {booster.params.get(name) for name in ("boosting", "boosting_type", "boost")}
    return scores / booster.current_iteration() if kinds & {"rf", "random_forest"} else scores


def _xgboost_predictions(booster: Any, X: Any, output_margin: bool = False) -> Array:
    from xgboost import DMatrix

    rows = DMatrix(X, enable_categorical=True)
    named = hasattr(X, "columns")
    return booster.predict(rows, output_margin=output_margin, validate_features=named)


def _xgboost_softmax(booster: Any, X: Any) -> Array:
    """Probabilities, where `predict` would give the number of a class."""
    from scipy.special import softmax

    return softmax(_xgboost_predictions(booster, X, output_margin=True), axis=1)
