"""The one interface between a data game and a way of training: refits, updates or gradients."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from apportion.core.arrays import Array, Bools, Ints
from apportion.core.dataset import Dataset
from apportion.core.game import Costs

#: What a trained model is asked about the test rows. Answers have one entry per coalition:
#:
#: - predict: (coalitions, tests) targets, or integer positions in `Dataset.classes`
#: - predict_proba: (coalitions, tests, classes), with 0 for a class that the coalition lacks
#: - decision_function: the same shape, or (coalitions, tests) where there are two classes
#: - estimator: (coalitions,) objects, the trained models themselves
Method: TypeAlias = Literal["predict", "predict_proba", "decision_function", "estimator"]


class UnsupportedError(Exception):
    """Updates cannot give the refits' game. The message completes "Refitted, because ..."."""


class Learner:
    """A model bound to a data set, which answers for the test rows after training on some rows.

    It is asked only about coalitions with at least `least_rows` rows and `least_classes`
    classes, and for few enough at a time that the answers fit in memory. It must pickle, and an
    answer must not depend on earlier calls.
    """

    name: str  #: for the notes, such as "logistic regression"
    costs: Costs  #: without the scoring
    methods: tuple[Method, ...] = ("predict",)
    least_rows = 1
    least_classes = 2
    order_matters = False
    #: The mean gap to a refit that still counts as the same game: in probability, or as a share
    #: of the targets' spread.
    tolerance = 1e-6

    def prefixes(self, order: Ints, chunks: Sequence[Ints], method: Method) -> Iterator[Array]:
        """For each chunk of sizes, the answers after training on `order[:size]`.

        Sizes never descend, within or across chunks, and the first may be large.
        """
        raise NotImplementedError

    def coalitions(self, masks: Bools, method: Method) -> Array:
        """The answers after training on each row of a (coalitions, rows) mask."""
        orders = map(np.flatnonzero, masks)
        return np.concatenate([self.answer(rows, method) for rows in orders])

    def answer(self, rows: Ints, method: Method) -> Array:
        """The answer for one coalition, as a batch of one."""
        return next(self.prefixes(rows, [np.array([len(rows)])], method))

    def identity(self) -> dict[str, Any]:
        """Its part of `Game.identity`."""
        return {}

    def take_events(self) -> Counter[str]:
        """As `Game.take_events`."""
        return Counter()


#: Binds the user's model to the data, cheaply, or raises `UnsupportedError`.
Factory: TypeAlias = Callable[[Any, Dataset], Learner]


def require_settings(model: Any, **allowed: Sequence[Any]) -> None:
    """Step aside unless each of these parameters, where the model has it, has an allowed value."""
    for name, values in allowed.items():
        value = getattr(model, name, values[0])
        if not any(np.ndim(value) == 0 and value == choice for choice in values):
            raise UnsupportedError(f"updates cannot follow {name}={value!r}")
