"""The one interface between a data game and a way of training, and the answers that cross it.

A `StandIn` shows such answers to a scorer as a trained model would.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError
from apportion.core.game import Costs
from apportion.data.dataset import Dataset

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

    def predictions(self, rows: Ints, tests: Ints, seed: int) -> Array:
        """Those for some test rows, from rows that may repeat. Any chance follows the seed."""
        return self.answer(rows, "predict")[0, tests]

    def rely_on(self, rows: Ints) -> None:
        """Take note that all later coalitions hold these rows, which may spare work."""

    def identity(self) -> dict[str, Any]:
        """Its part of `Game.identity`."""
        return {}

    def take_events(self) -> Counter[str]:
        """As `Game.take_events`."""
        return Counter()


def require_settings(model: Any, **allowed: Sequence[Any]) -> None:
    """Step aside unless each of these parameters, where the model has it, has an allowed value."""
    for name, values in allowed.items():
        value = getattr(model, name, values[0])
        if not any(np.ndim(value) == 0 and value == choice for choice in values):
            raise UnsupportedError(f"updates cannot follow {name}={value!r}")


RESPONSES: tuple[Method, ...] = ("predict", "predict_proba", "decision_function")


class OtherRowsError(InputError):
    """A scorer asked about rows for which no answers were computed."""


def responses(data: Dataset) -> tuple[Method, ...]:
    """What a model for this task might answer."""
    return RESPONSES[:1] if data.classes is None else RESPONSES


def plain_labels(classes: Array) -> Array:
    """The user's labels in a type that scikit-learn reads, or their positions if it reads none."""
    labels = np.array(classes.tolist())
    whole = labels.dtype.kind == "f" and np.array_equal(labels, labels.round())
    readable = whole or labels.dtype.kind in "biuU"
    if readable and np.array_equal(np.unique(labels), labels):
        return labels
    return np.arange(len(classes))


def guesses(data: Dataset, summaries: Floats, method: Method, tests: int) -> Array:
    """For each summary, the answers of a model that ignores the features."""
    if method == "estimator":
        return objects([_guesser(data, known) for known in summaries])
    if data.classes is None or method == "predict":
        answers = data.guessed(summaries)
    elif method == "decision_function" and len(data.classes) == 2:
        answers = summaries[:, 1] - summaries[:, 0]
    else:
        answers = summaries
    return np.repeat(answers[:, None], tests, axis=1)


def _guesser(data: Dataset, known: Floats) -> StandIn:
    def respond(method: Method, X: Any) -> Array:
        return guesses(data, known[None], method, np.shape(X)[0])[0]

    return StandIn(data, respond, responses(data))


def objects(items: list[Any]) -> Array:
    """The items as an array, whatever they are."""
    return np.fromiter(items, dtype=object, count=len(items))


def widened(answer: Array, present: Ints, count: int, method: Method) -> Array:
    """A batch of probabilities or decisions for the `present` classes, laid out for all."""
    if len(present) == count:
        return answer
    if answer.ndim == 2:
        answer = np.stack([-answer, answer], axis=2)
    wide = np.zeros((*answer.shape[:2], count))
    if method == "decision_function":
        wide += answer.min(axis=(1, 2), keepdims=True) - 1
    wide[:, :, present] = answer
    return wide


class StandIn:
    """What a scorer takes for a trained model. It knows every class, by the user's own labels.

    Args:
        respond: Gives one coalition's answer, as a `Learner` would, for a method and features.
        fitted: The real model, whose other attributes show through.
    """

    def __init__(
        self,
        data: Dataset,
        respond: Callable[[Method, Any], Array],
        methods: Collection[Method],
        fitted: Any = None,
    ):
        self.answer, self._methods, self._fitted = respond, methods, fitted
        self._labels = None if data.classes is None else plain_labels(data.classes)

    def __getattr__(self, name: str) -> Any:
        if name == "classes_" and self._labels is not None:
            return self._labels
        if name in RESPONSES and name in self._methods:
            return self._method(name)
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._real(name), name)

    def _real(self, wanted: str) -> Any:
        if self._fitted is None:
            raise AttributeError(
                f"The scorer reads {wanted}, but coalitions that are empty, too small or of one "
                "class have only predictions. Let the scorer do without it for those."
            )
        return self._fitted

    def __getitem__(self, step: Any) -> Any:
        return self._real("a pipeline's step")[step]

    def _method(self, name: Any) -> Callable[[Any], Array]:
        def method(X: Any) -> Array:
            answer = self.answer(name, X)
            return answer if name != "predict" or self._labels is None else self._labels[answer]

        method.__name__ = name  # scikit-learn reads it
        return method

    def score(self, X: Any, y: Array, sample_weight: Floats | None = None) -> float:
        """Accuracy or R², as for scikit-learn's models."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = r2_score if self._labels is None else accuracy_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        return (DummyRegressor if self._labels is None else DummyClassifier)().__sklearn_tags__()


def replay(data: Dataset, answers: dict[Method, Array]) -> StandIn:
    """A model that can only repeat its answers for the test rows."""

    def respond(method: Method, X: Any) -> Array:
        if X is not data.scored.X:
            raise OtherRowsError(
                "The scorer predicts for rows other than the X that it is given, which needs a "
                "model that can be refitted. Predict for X itself, and select from the result."
            )
        return answers[method]

    return StandIn(data, respond, answers)
