"""A scikit-learn-style model, made repeatable and given the labels that it needs.

It runs on one thread, with its warnings counted.
"""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Ints
from apportion.core.errors import InputError, listing, option, shown
from apportion.core.threads import one_blas_thread, thread_pools, warnings_sent_to
from apportion.data.dataset import Dataset, Rows
from apportion.data.pairwise import columns_at, takes_pairs
from apportion.models.learner import Method, StandIn, objects, plain_labels, responses, widened
from apportion.models.named import BOOSTERS

_WIDE = 2000  #: coefficients, beyond which their Hessian is too large to factorise


@contextmanager
def contained(events: Counter[str]) -> Iterator[None]:
    """Count warnings instead of showing them, and keep numerical libraries to one thread.

    Workers then do not compete for cores, and their number cannot change a sum's rounding.
    """
    openmp = thread_pools().select(user_api="openmp")  # its limit is each thread's own
    counted = warnings_sent_to(lambda warning: events.update([_phrase(warning)]))
    with counted, one_blas_thread(), openmp.limit(limits=1):
        yield


def _phrase(warning: Warning) -> str:
    """A warning's first line without its numbers, so that its repeats count as one."""
    line = str(warning).strip().partition("\n")[0].rstrip(".:")
    text = re.sub(r"\[[-+\d\s.,e]+\]|\b\d+(\.\d+)?(e[-+]?\d+)?\b", "#", line)
    return f'warnings were raised, and the fits still scored: {type(warning).__name__} "{text}"'


#: XGBoost's objectives for many classes, and LightGBM's under all their names.
_MULTICLASS = ("multi", "softmax", "ova", "ovr")


def parts(model: Any) -> Iterator[Any]:
    """The model and all its parameters: a pipeline's steps, inner models and splitters too."""
    yield model
    if hasattr(model, "get_params"):
        yield from model.get_params(deep=True).values()


def library(part: Any) -> set[str]:
    """The packages that a model's class and its bases come from."""
    return {kind.__module__.partition(".")[0] for kind in type(part).__mro__}


def is_booster(part: Any) -> bool:
    """Whether it comes from LightGBM or XGBoost."""
    return not library(part).isdisjoint(BOOSTERS)


def fitted_names(function: Any) -> list[str]:
    """The columns that a model, or the model behind a method, says that it was fitted on."""
    if isinstance(function, partial):
        return fitted_names(function.func)
    model = getattr(function, "__self__", function)
    # As scikit-learn, LightGBM's booster, XGBoost's booster and CatBoost call them.
    for attribute in "feature_names_in_", "feature_name", "feature_names", "feature_names_":
        if (names := getattr(model, attribute, None)) is not None:
            return list(map(str, names() if callable(names) else names))
    return []


def in_order(frame: Any, names: list[str]) -> Any:
    """The frame with the model's columns first, in its order. Some models go by position alone."""
    columns = list(frame.columns)
    place_of = {str(column).replace(" ", "_"): at for at, column in enumerate(columns)}  # LightGBM
    place_of |= {str(column): at for at, column in enumerate(columns)}
    places = [place_of.get(name, at) for at, name in enumerate(names)]
    if places == list(range(len(names))):
        return frame
    if not (missing := [name for name in names if name not in place_of]):
        return frame[[columns[at] for at in dict.fromkeys([*places, *range(len(columns))])]]
    if len(columns) == len(names):
        raise InputError(
            f"X lacks the model's column {listing(missing)}, and has the others in another order. "
            "Give the columns the names that the model was fitted on."
        )
    return frame  # a pipeline may do without columns that it drops


def in_fitted_order(model: Any, X: Any) -> Any:
    """The features, with any named columns in the order in which the model was fitted on them."""
    return in_order(X, fitted_names(model)) if hasattr(X, "columns") else X


def _is_wide(data: Dataset) -> bool:
    X, classes = data.train.X, 0 if data.classes is None else len(data.classes)
    return X.ndim == 2 and X.shape[1] * (classes if classes > 2 else 1) > _WIDE


def repeatable(model: Any, one_thread: bool = True) -> Any:
    """An unfitted copy with its unset seeds fixed, which prints nothing and writes no file."""
    if "catboost" in library(model):  # scikit-learn cannot clone its lists
        model = type(model)(**model.get_params())
    elif hasattr(model, "get_params"):
        from sklearn.base import clone

        model = clone(model)
    model = copy.deepcopy(model)  # frozen steps survive cloning as the user's own objects
    for part in parts(model):
        if getattr(part, "random_state", 0) is None:
            part.random_state = 0
        boosted = is_booster(part)  # where None means every core
        if one_thread and hasattr(part, "n_jobs") and (part.n_jobs is not None or boosted):
            part.n_jobs = 1
        if "lightgbm" in library(part) and not {"verbose", "verbosity"} & set(part.get_params()):
            part.set_params(verbose=-1)
        if "catboost" in library(part) and hasattr(part, "fit"):
            quiet = not {"verbose", "silent", "logging_level"} & set(part.get_params())
            part.set_params(allow_writing_files=False, **{"verbose": False} if quiet else {})
    return model


class Template:
    """Makes fresh copies of a model, and translates between its labels and class positions."""

    def __init__(self, model: Any, data: Dataset, one_thread: bool = True):
        self.model, self.data = repeatable(model, one_thread), data
        for part in parts(self.model):
            # The same optimum, without a matrix of all pairs of the many terms of a text.
            if getattr(part, "solver", None) == "newton-cholesky" and _is_wide(data):
                part.solver = "newton-cg"
        self.pairwise = takes_pairs(self.model)
        self.labels = None if data.classes is None else plain_labels(data.classes)
        self.boosted = any(is_booster(part) for part in parts(self.model))
        #: XGBoost takes only the labels 0, 1, ... of the classes that it sees.
        self.renumbers = any("xgboost" in library(part) for part in parts(self.model))
        self.responses = tuple(method for method in responses(data) if hasattr(self.model, method))
        self.methods: tuple[Method, ...] = (*self.responses, "estimator")

    def fresh(self, present: Ints | None = None) -> Any:
        """An unfitted copy, whose settings by class name only the `present` classes."""
        model = copy.deepcopy(self.model)
        if present is not None and self.labels is not None and len(present) < len(self.labels):
            for part in parts(model):
                _keep_classes(part, self.labels, present)
        if self.boosted and present is not None and len(present) == 2:
            for part in parts(model):
                _allow_two_classes(part)
        return model

    def fitted(self, rows: Rows) -> tuple[Any, Ints | None]:
        """A fresh copy that was fitted on these rows, and the classes that they have."""
        present = None if self.labels is None else np.flatnonzero(np.bincount(rows.y))
        model = self.fresh(present)
        if self.pairwise:
            model = _OnColumns(model, rows.positions)
        model.fit(rows.X, self.targets(rows.y, present))
        return model, present

    def gives_float32(self) -> bool:
        """Whether its probabilities have single precision, by the first rows that it can fit."""
        for rows in self.data.train, self.data.scored:
            with suppress(Exception):  # the run itself tells too few rows from a broken model
                return self.fitted(rows)[0].predict_proba(rows.head()).dtype == np.float32
        return False

    def labels_of(self, present: Ints) -> Array:
        """What the model calls these classes."""
        assert self.labels is not None
        return np.arange(len(present)) if self.renumbers else self.labels[present]

    def targets(self, y: Array, present: Ints | None) -> Array:
        """`Rows.y` as the model should see it."""
        return y if present is None else self.labels_of(present)[np.searchsorted(present, y)]

    def answer(self, fitted: Any, present: Ints | None, method: Method) -> Array:
        """A fitted model's answer for the test rows, as a batch of one."""
        respond = partial(self._respond, fitted, present)
        if method == "estimator":
            return objects([StandIn(self.data, respond, self.responses, fitted)])
        return respond(method, self.data.scored.X)[None]

    def _respond(self, fitted: Any, present: Ints | None, method: Method, X: Any) -> Array:
        answer = np.asarray(getattr(fitted, method)(X))
        if present is None or self.labels is None:
            return answer.astype(np.float64, copy=False).reshape(-1)
        if method == "predict":
            return self._positions(answer.reshape(-1), present)
        if hasattr(fitted, "classes_"):
            present = self._positions(np.asarray(fitted.classes_), present)
            if answer.ndim == 2:
                answer, present = answer[:, np.argsort(present)], np.sort(present)
        return widened(answer[None].astype(np.float64), present, len(self.labels), method)[0]

    def _positions(self, predicted: Array, present: Ints) -> Ints:
        assert self.labels is not None
        labels = self.labels_of(present) if self.renumbers else self.labels
        found = np.searchsorted(labels, predicted).clip(max=len(labels) - 1)
        if (wrong := predicted[labels[found] != predicted]).size:
            raise InputError(
                f"The model predicted {shown(wrong[0])}, which is none of the labels "
                f"{listing(labels)}. For a regressor, set {option('task', 'regression')}."
            )
        return present[found] if self.renumbers else found


class _OnColumns:
    """A model of a precomputed matrix, which is shown only the columns of its own training rows."""

    def __init__(self, model: Any, positions: Ints):
        self.model, self.positions = model, positions

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "model"), name)
        if not name.startswith(("fit", "predict", "decision_function", "score")):
            return found
        return lambda X, *more: found(columns_at(X, self.positions), *more)


def _allow_two_classes(part: Any) -> None:
    """Boosting libraries work out `num_class` only from three classes up."""
    if is_booster(part) and str(getattr(part, "objective", "")).startswith(_MULTICLASS):
        if not {"num_class", "num_classes"} & set(part.get_params()):
            part.set_params(num_class=2)
        if part.objective == "multi:softprob":  # the same fit, but `predict` would give a table
            part.set_params(objective="multi:softmax")


def _keep_classes(part: Any, labels: Array, present: Ints) -> None:
    if isinstance(weights := getattr(part, "class_weight", None), dict):
        part.class_weight = {label: weights.get(label, 1) for label in labels[present].tolist()}
    for name in ("priors", "class_prior"):
        if np.shape(priors := getattr(part, name, ())) == labels.shape:
            kept = np.asarray(priors)[present]
            setattr(part, name, kept / kept.sum())
