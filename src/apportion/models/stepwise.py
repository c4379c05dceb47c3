"""Learners that carry a state along an order: users' own models, and gradient steps."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Ints
from apportion.core.errors import InputError, option
from apportion.core.game import Costs
from apportion.data.dataset import Dataset
from apportion.games.incremental import IncrementalModel
from apportion.models.learner import Learner, Method
from apportion.models.template import Template

_NO_ROWS = np.empty(0, dtype=np.int64)
_WORTH_SAVING = 16  # rows


class Stepwise(Learner):
    """A learner whose state absorbs rows.

    It saves the state after the rows that successive orders begin with, so that earlier tiers
    are absorbed once. A saved state is the one that a fresh start would reach.
    """

    _last_start = _NO_ROWS
    _saved: tuple[Ints, Any] = (_NO_ROWS, None)

    def start(self) -> Any:
        """The state before any row."""
        raise NotImplementedError

    def absorb(self, state: Any, rows: Ints) -> None:
        """Add rows to the state."""
        raise NotImplementedError

    def advance(self, state: Any, rows: Ints, stops: Ints, method: Method) -> Array:
        """Add rows to the state, and answer after each count of them in `stops`."""
        raise NotImplementedError

    def prefixes(self, order: Ints, chunks: Sequence[Ints], method: Method) -> Iterator[Array]:
        state, done = self._resume(order[: chunks[0][0]])
        for sizes in chunks:
            yield self.advance(state, order[done : sizes[-1]], sizes - done, method)
            done = sizes[-1]

    def coalitions(self, masks: Bools, method: Method) -> Array:
        each = self.resume_each(masks)
        return np.concatenate(
            [self.advance(s, rest, np.array([len(rest)]), method) for s, rest in each]
        )

    def resume_each(self, masks: Bools) -> Iterator[tuple[Any, Ints]]:
        """For each coalition, a state that holds the rows that all share, and its other rows."""
        always = masks.all(axis=0)
        if always.sum() < _WORTH_SAVING:
            return ((self.start(), mask.nonzero()[0]) for mask in masks)
        shared = np.flatnonzero(always)
        state, done = self._resume(shared)
        self.absorb(state, shared[done:])
        return ((copy.deepcopy(state), rest.nonzero()[0]) for rest in masks & ~always)

    def _resume(self, start: Ints) -> tuple[Any, int]:
        """A state that has absorbed some of the first rows, and how many."""
        rows, saved = self._saved
        usable = 0 < len(rows) == _shared(rows, start)
        state, done = (copy.deepcopy(saved), len(rows)) if usable else (self.start(), 0)
        shared, self._last_start = _shared(self._last_start, start), start.copy()
        if shared >= done + _WORTH_SAVING:
            self.absorb(state, start[done:shared])
            self._saved, done = (start[:shared].copy(), copy.deepcopy(state)), shared
        return state, done


def _shared(first: Ints, second: Ints) -> int:
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())


class _Steps(Stepwise):
    """Steps taken by a Python model. The state is the model, and which classes it knows."""

    def __init__(self, model: Any, data: Dataset):
        self.data, self.template = data, Template(model, data)
        self.methods = self.template.methods
        self.classes = None if data.classes is None else np.arange(len(data.classes))

    def advance(self, state: Any, rows: Ints, stops: Ints, method: Method) -> Array:
        model, known = state
        answers = []
        for some in np.split(rows, stops)[:-1]:
            self.absorb(state, some)
            present = None if self.classes is None else self.classes[known]
            answers.append(self.template.answer(model, present, method))
        return np.concatenate(answers)


class OwnModel(_Steps):
    """An `IncrementalModel`."""

    def __init__(self, model: IncrementalModel, data: Dataset):
        super().__init__(model, data)
        self.name = type(model).__name__
        self.costs = Costs(5e-5 + 5e-6 * len(data.train), 5e-5)

    def start(self) -> Any:
        known = None if self.classes is None else np.zeros(len(self.classes), dtype=bool)
        return self.template.fresh(), known

    def absorb(self, state: Any, rows: Ints) -> None:
        (model, known), some = state, self.data.train.take(rows)
        X = some.X.toarray() if hasattr(some.X, "toarray") else np.asarray(some.X)
        for x, y in zip(X, self.template.targets(some.y, self.classes), strict=True):
            model.add_row(x, y)
        if known is not None:
            known[some.y] = True


class GradientSteps(_Steps):
    """One `partial_fit` per row, for Gradient Shapley (Ghorbani and Zou, 2019)."""

    name = "gradient steps"
    least_classes = 1
    order_matters = True

    def __init__(self, model: Any, data: Dataset):
        if not hasattr(model, "partial_fit"):
            raise InputError(
                f"Gradient Shapley needs a model with partial_fit, which {type(model).__name__} "
                f"lacks. Use one such as SGDClassifier, or another {option('method')}."
            )
        super().__init__(model, data)
        self.costs = Costs(2.5e-4 * len(data.train), 5e-4)
        self.keywords = {}
        if (
            self.classes is not None
            and "classes" in inspect.signature(model.partial_fit).parameters
        ):
            self.keywords["classes"] = self.template.labels_of(self.classes)

    def start(self) -> Any:
        return self.template.fresh(), slice(None)

    def absorb(self, state: Any, rows: Ints) -> None:
        for row in rows[:, None]:
            one = self.data.train.take(row)
            state[0].partial_fit(one.X, self.template.targets(one.y, self.classes), **self.keywords)
