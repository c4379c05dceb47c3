"""From a model's answers for the test rows to one number per coalition."""

from __future__ import annotations

import inspect
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.dataset import Dataset
from apportion.core.errors import InputError, listing, option, require_choice, shown
from apportion.games import metrics
from apportion.games.learner import Method
from apportion.games.named import named_scoring
from apportion.games.standins import guesses, plain_labels, replay, summary

_CALIBRATIONS = {
    "identity": lambda p, beta: p,
    "square": lambda p, beta: p * p,
    "mish": lambda p, beta: p * np.tanh(np.log1p(np.exp(p))),
    "swish": lambda p, beta: p / (1 + np.exp(-beta * p)),
}
_OF_ONE_LABEL = ("f1", "precision", "recall", "jaccard", "average_precision")


@dataclass(frozen=True)
class Probability:
    """The score of P-Shapley (Xia et al., 2024): the probability given to the true label.

    Args:
        calibration: "identity", "square", "mish" or "swish".
        on: Calibrate each test row's probability ("point"), or their mean ("mean").
        beta: The slope inside Swish.
    """

    calibration: str = "identity"
    on: str = "point"
    beta: float = 1

    def __post_init__(self) -> None:
        require_choice("calibration", self.calibration, _CALIBRATIONS)
        require_choice("on", self.on, ("point", "mean"))
        if not isinstance(self.beta, Real) or not 0 <= float(self.beta) < math.inf:
            raise InputError(f"beta is {self.beta!r}. Give a finite number of at least 0.")

    def of(self, probabilities: Array, y: Ints, weights: Floats) -> Floats:
        """The score of each coalition's (tests, classes) probabilities."""
        calibrate, true = (
            _CALIBRATIONS[self.calibration],
            metrics.true_probability(probabilities, y),
        )
        if self.on == "mean":
            return calibrate(metrics.average(true, weights), self.beta)
        return metrics.average(calibrate(true, self.beta), weights)


def plain_scoring(scoring: Any, data: Dataset) -> Any:
    """One spelling for each score: its name if it has one, a `Probability`, or the callable."""
    if scoring is None:
        return "neg_mean_squared_error" if data.classes is None else "accuracy"
    if isinstance(scoring, str):
        common = scoring in metrics.CLASSIFICATION or scoring in metrics.REGRESSION
        return scoring if common else named_scoring(scoring)
    if isinstance(scoring, Probability):
        return scoring
    if not callable(scoring) or isinstance(scoring, type):
        raise InputError(
            f"scoring is {scoring!r}. Give a scorer's name, a function of (model, X, y), "
            "or ap.Probability()."
        )
    if getattr(scoring, "__module__", "").startswith("sklearn.") and inspect.isfunction(scoring):
        raise InputError(
            f"scoring is the metric {scoring.__name__}, not a scorer. "
            f"Give sklearn.metrics.make_scorer({scoring.__name__}), or the scorer's name."
        )
    _require_three_arguments(scoring)
    return _name_of(scoring) or scoring


def _require_three_arguments(scorer: Any) -> None:
    try:
        inspect.signature(scorer).bind_partial("model", "X", "y")
    except TypeError:
        raise InputError(
            "scoring does not take (model, X, y). If it compares true labels with predictions, "
            "wrap it in sklearn.metrics.make_scorer."
        ) from None
    except ValueError:  # compiled, with no signature to read
        pass


def _name_of(scorer: Any) -> str | None:
    if not hasattr(scorer, "_score_func"):
        return None
    from sklearn.metrics import get_scorer, get_scorer_names

    def parts(of: Any) -> tuple[Any, ...]:
        return type(of), of._score_func, of._sign, of._response_method, repr(of._kwargs)

    return next((n for n in get_scorer_names() if parts(get_scorer(n)) == parts(scorer)), None)


class Score:
    """A scoring rule bound to the test rows.

    Args:
        offered: What the model can be asked. `methods` holds those that this score reads.
    """

    single_precision = False  #: whether to read probabilities as float32

    def __init__(self, scoring: Any, data: Dataset, offered: Collection[Method]):
        self.scoring, self.data = plain_scoring(scoring, data), data
        self.test = data.scored
        self.metric = _metric(self.scoring, data)
        if self.metric:
            self.methods = self._first_of(self.metric.methods, offered)
            self.cost = 1e-9 * len(self.test) * (20 if self.scoring == "roc_auc" else 1)
            return
        self.scorer = _scorer(self.scoring, data)
        self.keywords = _weight_keywords(self.scorer, data.test_weights)
        self.y = self.test.y if data.classes is None else plain_labels(data.classes)[self.test.y]
        self.cost = 1e-3 + 1e-7 * len(self.test)
        if wanted := getattr(self.scorer, "_response_method", None):
            self.methods = self._first_of([wanted] if isinstance(wanted, str) else wanted, offered)
        else:
            self.methods = ("estimator",) if "estimator" in offered else tuple(offered)

    @property
    def clips(self) -> bool:
        """Whether it is the log loss, which clips probabilities by the precision of their type."""
        metric = getattr(getattr(self.scoring, "_score_func", None), "__name__", None)
        return self.scoring == "neg_log_loss" or metric == "log_loss"

    @property
    def notes(self) -> tuple[str, ...]:
        """Which label is the positive one, where that matters."""
        classes = self.data.classes
        if self.scoring not in _OF_ONE_LABEL or classes is None or len(classes) > 2:
            return ()
        return tuple(
            f"The score {self.scoring} takes the label {shown(label)} as positive."
            for label, plain in zip(classes, plain_labels(classes).tolist(), strict=True)
            if plain == 1
        )

    def _first_of(self, wanted: Any, offered: Collection[Method]) -> tuple[Method, ...]:
        for method in wanted:
            if method in offered:
                return (method,)
        raise InputError(
            f"{option('scoring', self.scoring)} needs a classifier with {' or '.join(wanted)}. "
            "Choose a model that has it, or a score of plain predictions."
        )

    def __call__(self, *answers: Array) -> Floats:
        """Each coalition's score, from its answers to `methods`."""
        if self.single_precision:
            answers = tuple(answer.astype(np.float32) for answer in answers)
        if self.metric:
            return self.metric.formula(answers[0], self.test.y, self.data.test_weights)
        if self.methods == ("estimator",):
            return self._of_models(answers[0])
        each = (dict(zip(self.methods, one, strict=True)) for one in zip(*answers, strict=True))
        return self._of_models(replay(self.data, one) for one in each)

    def _of_models(self, models: Iterable[Any]) -> Floats:
        scores = (self.scorer(model, self.test.X, self.y, **self.keywords) for model in models)
        return np.array([_number(score) for score in scores])

    def of_guesses(self, summaries: Floats) -> Floats:
        """The scores of models that know only class shares, or a mean."""
        if self.metric or self.single_precision:
            return self(guesses(self.data, summaries, self.methods[0], len(self.test)))
        return self._of_models(guesses(self.data, summaries, "estimator", len(self.test)))

    def uninformed(self) -> float:
        """The score of a guess from the test labels alone, which no training row can move."""
        known = summary(self.data, self.test.y, self.data.test_weights)
        try:
            return float(self.of_guesses(known[None])[0])
        except ValueError as error:
            if not isinstance(self.scoring, str):
                raise
            labels = "" if self.data.classes is None else f" ({listing(self.data.classes)})"
            raise InputError(
                f"{option('scoring', self.scoring)} does not suit the test labels{labels}: "
                f"{str(error).rstrip('.')}. Choose another score."
            ) from None


def _number(score: Any) -> float:
    try:
        return float(score)
    except (TypeError, ValueError):
        raise InputError(f"The scorer returned {score!r}. Return one number.") from None


def _metric(scoring: Any, data: Dataset) -> metrics.Metric | None:
    """The vectorised form of a score, where it has one that suits these labels."""
    if isinstance(scoring, Probability):
        return metrics.Metric(scoring.of, ("predict_proba",))
    if not isinstance(scoring, str):
        return None
    varies = np.ptp(data.scored.y[data.test_weights > 0]) > 0
    if data.classes is None:
        return (metrics.REGRESSION | (metrics.VARYING if varies else {})).get(scoring)
    known = dict(metrics.CLASSIFICATION)
    if len(data.classes) == 2:
        known |= metrics.BINARY if varies else {}
        known |= metrics.ZERO_ONE if plain_labels(data.classes)[1] == 1 else {}
    return known.get(scoring)


def _scorer(scoring: Any, data: Dataset) -> Any:
    if not isinstance(scoring, str):
        return scoring
    if data.classes is None and scoring in metrics.CLASSIFICATION | metrics.ZERO_ONE:
        raise InputError(
            f"{option('scoring', scoring)} scores classes, and the target is continuous. "
            f"Use {option('scoring', 'r2')}, or {option('task', 'classification')}."
        )
    from sklearn.metrics import get_scorer

    return get_scorer(scoring)


def _weight_keywords(scorer: Any, weights: Floats) -> dict[str, Floats]:
    if np.ptp(weights) == 0:
        return {}
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        raise InputError(
            f"The scorer takes no sample_weight, so it cannot honour {option('test_weights')}. "
            "Add that parameter to it, or leave the weights out."
        )
    # Whole numbers come back whole, which a weighted median needs to land on the same row.
    return {"sample_weight": (weights / weights[weights > 0].min()).round(10)}
