"""Training from scratch for every coalition, which works for any model."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn import config_context

from apportion.core.arrays import Array, Ints
from apportion.core.game import Costs
from apportion.data.dataset import Dataset, take_rows
from apportion.models.game import TOO_SMALL
from apportion.models.internals import is_tree
from apportion.models.learner import Learner, Method, guesses, widened
from apportion.models.template import Template, library, parts

#: Parameters that count rows, so that a model may need that many.
_COUNTS = ("n_neighbors", "n_components", "n_clusters", "n_splits", "cv", "max_samples")


class Refit(Learner):
    """Fits a fresh copy of the model on each coalition's rows, in input order."""

    name = "refits"

    def __init__(self, model: Any, data: Dataset):
        self.data, self.template = data, Template(model, data)
        self.methods = self.template.methods
        self.parts = list(parts(self.template.model))
        self.least_rows = _largest(self.parts, ["n_neighbors"])
        seconds = _seconds(self.parts, data)
        self.costs = Costs(seconds, seconds)
        self.too_small = 0

    def check(self, method: Method) -> None:
        """Fit all rows with every check on, so that a broken model raises its own error."""
        self.fit(np.arange(len(self.data.train)), method)

    def prefixes(self, order: Ints, chunks: Sequence[Ints], method: Method) -> Iterator[Array]:
        for sizes in chunks:
            yield self._answers([np.sort(order[:size]) for size in sizes], method)

    def _answers(self, coalitions: list[Ints], method: Method) -> Array:
        with config_context(skip_parameter_validation=True):
            return np.concatenate([self._fit_or_guess(rows, method) for rows in coalitions])

    def fit(self, rows: Ints, method: Method) -> Array:
        """The answer of the model fitted on these rows, as a batch of one."""
        model, present = self.template.fitted(self.data.train.take(rows))
        return self.template.answer(model, present, method)

    def predictions(self, rows: Ints, tests: Ints, seed: int) -> Array:
        for part in self.parts:
            if hasattr(part, "random_state"):
                part.random_state = seed
        model = self.answer(rows, "estimator")[0]
        return model.answer("predict", take_rows(self.data.scored.X, tests))

    def _fit_or_guess(self, rows: Ints, method: Method) -> Array:
        try:
            answer = self.fit(rows, method)
            if answer.dtype.kind != "f" or np.isfinite(answer).all() or not self._one_point(rows):
                return answer
        except Exception as error:
            if not (
                isinstance(error, ValueError)
                and (self._one_point(rows) or self._lacks_only_rows(rows, method))
            ):
                error.add_note(self._explanation(rows))
                raise
        self.too_small += 1
        known = self.data.summary(self.data.train.y[rows])
        return guesses(self.data, known[None], method, len(self.data.scored))

    def _one_point(self, rows: Ints) -> bool:
        """Whether all rows have the same features, so that there is nothing to learn from them."""
        return not np.ptp(self.data.train.feature_keys[rows])

    def _lacks_only_rows(self, rows: Ints, method: Method) -> bool:
        """Whether a failed coalition is small, and fits once its own rows are repeated.

        Repeats add nothing but number, so an error that comes from a row's content remains.
        """
        y = np.zeros(len(rows)) if self.data.classes is None else self.data.train.y[rows]
        by_class = [rows[y == label] for label in np.unique(y)]
        fewest, width = min(map(len, by_class)), _width(self.data)
        plenty = max(30, 2 * _largest(self.parts, _COUNTS))
        if fewest >= max(plenty, width + 1):
            return False
        count = max(plenty, width + 2, *map(len, by_class))
        try:
            self.fit(np.concatenate([np.resize(some, count) for some in by_class]), method)
        except np.linalg.LinAlgError:  # a covariance needs more distinct rows than features
            return min(len(set(self.data.train.feature_keys[some])) for some in by_class) <= width
        except ValueError:
            return False
        return True

    def _explanation(self, rows: Ints) -> str:
        where = f"The model raised this on a coalition of {len(rows):,} of the rows."
        if any(getattr(part, "handle_unknown", None) == "error" for part in self.parts):
            return f"{where} Some coalitions lack a category, so set the encoder's handle_unknown."
        return where

    def take_events(self) -> Counter[str]:
        count, self.too_small = self.too_small, 0
        return +Counter({TOO_SMALL: count})


class TreeRefit(Refit):
    """A scikit-learn tree on finite arrays, where checks and seeding would take half the time."""

    def __init__(self, model: Any, data: Dataset):
        super().__init__(model, data)
        self.X, self.test = (
            np.ascontiguousarray(rows.X, dtype=np.float32) for rows in (data.train, data.scored)
        )
        self.seeded = np.random.RandomState()

    @staticmethod
    def suits(model: Any, data: Dataset) -> bool:
        """Whether the skipped checks have nothing to do."""
        arrays = data.train.X, data.scored.X
        return (
            is_tree(model)
            and model.criterion != "poisson"
            and getattr(model, "class_weight", None) is None
            and isinstance(model.random_state, int | None)
            and all(isinstance(X, np.ndarray) and np.abs(X).max() < 1e38 for X in arrays)
        )

    def check(self, method: Method) -> None:
        super().fit(np.arange(len(self.X)), method)

    def fit(self, rows: Ints, method: Method) -> Array:
        if method == "estimator":
            return super().fit(rows, method)
        tree = self._grown(rows, None, self.template.model.random_state)
        answer = getattr(tree, method)(self.test, check_input=False)[None]
        if method == "predict" or self.data.classes is None:
            return answer
        return widened(answer, tree.classes_, len(self.data.classes), method)

    def predictions(self, rows: Ints, tests: Ints, seed: int) -> Array:
        """Repeats count as weights, as in a forest."""
        counts = np.bincount(rows)
        rows = np.flatnonzero(counts)
        with config_context(skip_parameter_validation=True):
            return self._grown(rows, counts[rows], seed).predict(self.test[tests], False)

    def _grown(self, rows: Ints, weights: Ints | None, seed: int) -> Any:
        tree = copy.copy(self.template.model)
        self.seeded.seed(seed)
        tree.random_state = self.seeded
        return tree.fit(self.X[rows], self.data.train.y[rows], weights, check_input=False)


def refit_learner(model: Any, data: Dataset) -> Refit:
    """The fastest way to refit this model."""
    return (TreeRefit if TreeRefit.suits(model, data) else Refit)(model, data)


def _largest(model_parts: list[Any], names: Sequence[str]) -> int:
    values = (getattr(part, name, None) for part in model_parts for name in names)
    return max([1, *(int(value) for value in values if isinstance(value, int | np.integer))])


def _width(data: Dataset) -> int:
    return int(np.prod(np.shape(data.train.X)[1:]))


def _seconds(model_parts: list[Any], data: Dataset) -> float:
    """A rough time for one fit on half the rows."""
    fits = sum(hasattr(part, "fit") for part in model_parts)
    rounds = max(_rounds(part, data) for part in model_parts) * math.prod(map(_trials, model_parts))
    units = sum(np.sum(getattr(part, "hidden_layer_sizes", 0)) for part in model_parts)
    return float(fits * rounds * (1e-3 + 2e-8 * len(data.train) * (_width(data) + units / 2)))


def _rounds(part: Any, data: Dataset) -> int:
    """Its trees or epochs. Other solvers end long before their `max_iter`."""
    if hasattr(part, "hidden_layer_sizes"):
        return _largest([part], ["max_iter"])
    rounds = _largest([part], ["n_estimators"])
    if "xgboost" in library(part) and getattr(part, "n_estimators", 0) is None:
        rounds = 100
    if hasattr(part, "learning_rate") and hasattr(part, "max_depth"):  # boosted trees
        classes = 0 if data.classes is None else len(data.classes)
        return max(rounds, _largest([part], ["max_iter"])) * (classes if classes > 2 else 1)
    return rounds


def _trials(part: Any) -> int:
    """How often a search fits its model."""
    if not (hasattr(part, "cv") and hasattr(part, "refit") and hasattr(part, "estimator")):
        return 1
    from sklearn.model_selection import ParameterGrid

    grid = getattr(part, "param_grid", None)
    settings = len(ParameterGrid(grid)) if grid else _largest([part], ["n_iter"])
    return settings * (5 if part.cv is None else _largest([part, part.cv], ["cv", "n_splits"]))
