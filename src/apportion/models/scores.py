"""From a model's answers for the test rows to one number per coalition.

scikit-learn's common scorers have formulas here, for many coalitions at once. Each takes answers
with one entry per coalition, the test labels, and weights that sum to 1.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, listing, option, require_choice, shown
from apportion.data.dataset import Dataset, balance
from apportion.models.internals import scorer_parts
from apportion.models.learner import Method, guesses, plain_labels, replay

Formula: TypeAlias = Callable[[Array, Array, Floats], Floats]


class Metric(NamedTuple):
    formula: Formula
    methods: tuple[Method, ...] = ("predict",)  #: what it can read, in order of preference


def average(values: Array, weights: Floats) -> Floats:
    """Each row's weighted sum. Unlike a BLAS product, it does not depend on the other rows."""
    return np.einsum("ct,t->c", np.ascontiguousarray(values, dtype=np.float64), weights)


def true_probability(probabilities: Array, y: Ints) -> Array:
    """The probability given to each test row's own label."""
    return probabilities[:, np.arange(len(y)), y]


def _accuracy(predicted: Array, y: Ints, weights: Floats) -> Floats:
    return average(predicted == y, weights)


def _balanced_accuracy(predicted: Array, y: Ints, weights: Floats) -> Floats:
    return _accuracy(predicted, y, balance(weights, y))


def _totals(codes: Array, weights: Array, count: int) -> Array:
    """For each row of codes, the weight that each code has."""
    cells = codes + count * np.arange(len(codes))[:, None]
    flat = np.broadcast_to(weights, codes.shape).ravel()
    return np.bincount(cells.ravel(), flat, count * len(codes)).reshape(-1, count)


def _retrieval(
    predicted: Array, y: Ints, weights: Floats, *, recall_share: float, over: str
) -> Floats:
    """Precision, F1 and recall are hits over a blend of the predicted and the true weight."""
    count = max(2, predicted.max() + 1, y.max() + 1)
    hits = _totals(predicted, (predicted == y) * weights, count)
    true: Array = np.bincount(y, weights, count)
    blend = (1 - recall_share) * _totals(predicted, weights, count) + recall_share * true
    by_class = np.divide(hits, blend, out=np.zeros_like(hits), where=blend > 0)
    if over == "binary":
        return by_class[:, 1]
    if over == "weighted":
        return average(by_class, true)
    seen = _totals(predicted, np.ones(1), count) + np.bincount(y, minlength=count) > 0
    return by_class.sum(axis=1) / seen.sum(axis=1)


def _roc_auc(answers: Array, y: Ints, weights: Floats) -> Floats:
    scores = answers if answers.ndim == 2 else answers[:, :, 1]
    order = np.argsort(scores, axis=1)
    rises = np.diff(np.take_along_axis(scores, order, axis=1), axis=1, prepend=-np.inf) > 0
    levels: Array = np.cumsum(rises, axis=1) - rises[:, :1]
    negative, positive = (_totals(levels, (weights * (y == c))[order], len(y)) for c in (0, 1))
    beaten = np.cumsum(negative, axis=1) - negative / 2
    return (positive * beaten).sum(axis=1) / (weights[y == 0].sum() * weights[y == 1].sum())


def _log_loss(probabilities: Array, y: Ints, weights: Floats) -> Floats:
    tiny = np.finfo(probabilities.dtype).eps
    clipped = np.clip(true_probability(probabilities, y), tiny, 1 - tiny)
    return average(np.log(clipped, dtype=np.float64), weights)


def _brier(probabilities: Array, y: Ints, weights: Floats) -> Floats:
    losses = (probabilities**2).sum(axis=2) - 2 * true_probability(probabilities, y) + 1
    # Halved for two classes. The test rows decide, so that a later tier's new class moves nothing.
    return -average(losses, weights) / (2 if len(np.unique(y)) <= 2 else 1)


def _squared_error(predicted: Array, y: Floats, weights: Floats) -> Floats:
    return -average((predicted - y) ** 2, weights)


def _root_squared_error(predicted: Array, y: Floats, weights: Floats) -> Floats:
    return -np.sqrt(-_squared_error(predicted, y, weights))


def _absolute_error(predicted: Array, y: Floats, weights: Floats) -> Floats:
    return -average(np.abs(predicted - y), weights)


def _r2(predicted: Array, y: Floats, weights: Floats) -> Floats:
    return 1 + _squared_error(predicted, y, weights) / (weights @ (y - weights @ y) ** 2)


_RECALL_SHARES = {"precision": 0.0, "f1": 0.5, "recall": 1.0}

CLASSIFICATION = {
    "accuracy": Metric(_accuracy),
    "balanced_accuracy": Metric(_balanced_accuracy),
    "neg_log_loss": Metric(_log_loss, ("predict_proba",)),
    "neg_brier_score": Metric(_brier, ("predict_proba",)),
} | {
    f"{name}_{over}": Metric(partial(_retrieval, recall_share=share, over=over))
    for name, share in _RECALL_SHARES.items()
    for over in ("macro", "weighted")
}
#: For two classes, both among the test rows.
BINARY = {"roc_auc": Metric(_roc_auc, ("decision_function", "predict_proba"))}
#: For two classes, of which the second is the label 1.
ZERO_ONE = {
    name: Metric(partial(_retrieval, recall_share=share, over="binary"))
    for name, share in _RECALL_SHARES.items()
}
REGRESSION = {
    "neg_mean_squared_error": Metric(_squared_error),
    "neg_root_mean_squared_error": Metric(_root_squared_error),
    "neg_mean_absolute_error": Metric(_absolute_error),
}
#: For test targets that are not all equal.
VARYING = {"r2": Metric(_r2)}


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

    Parameters
    ----------
    calibration : {"identity", "square", "mish", "swish"}, default "identity"
        The function that is applied to the probability.
    on : {"point", "mean"}, default "point"
        Calibrate each test row's probability, or their mean.
    beta : float, default 1
        The slope inside Swish.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> import apportion as ap
    >>> X, y, scoring = [[0], [1], [2], [3]], ["a", "a", "a", "b"], ap.Probability("square")
    >>> ap.value_data(X, y, [[0]], ["a"], model=DummyClassifier(), scoring=scoring).scores[-1]
    np.float64(0.5625)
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
            true_probability(probabilities, y),
        )
        if self.on == "mean":
            return calibrate(average(true, weights), self.beta)
        return average(calibrate(true, self.beta), weights)


#: A scorer of (model, X, y), its name, or a `Probability`; None for the model's usual score.
Scoring: TypeAlias = str | Callable[..., float] | Probability | None


def plain_scoring(scoring: Any, data: Dataset) -> Any:
    """One spelling for each score: its name if it has one, a `Probability`, or the callable."""
    if scoring is None:
        return "neg_mean_squared_error" if data.classes is None else "accuracy"
    if isinstance(scoring, str):
        common = scoring in CLASSIFICATION or scoring in REGRESSION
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


def named_scoring(name: str) -> Any:
    """A `Probability`, or scikit-learn's name for a score once it is checked."""
    ours = {"probability": Probability()} | {
        f"probability-{calibration}{suffix}": Probability(calibration, on)
        for calibration in list(_CALIBRATIONS)[1:]
        for suffix, on in (("", "point"), ("-of-mean", "mean"))
    }
    if name in ours:
        return ours[name]
    from sklearn.metrics import get_scorer_names

    if name not in (known := [*get_scorer_names(), *ours]):
        close = get_close_matches(name, known) or ["accuracy", "roc_auc", "r2", "probability"]
        raise InputError(
            f"{option('scoring', name)} is unknown. Give the name of a scikit-learn scorer or a "
            f"probability score, such as {' or '.join(map(repr, close))}."
        )
    return name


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
    if (parts := scorer_parts(scorer)) is None:
        return None
    from sklearn.metrics import get_scorer, get_scorer_names

    return next((n for n in get_scorer_names() if scorer_parts(get_scorer(n)) == parts), None)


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
        if parts := scorer_parts(self.scorer):
            self.methods = self._first_of(parts.methods, offered)
        else:
            self.methods = ("estimator",) if "estimator" in offered else tuple(offered)

    @property
    def clips(self) -> bool:
        """Whether it is the log loss, which clips probabilities by the precision of their type."""
        parts = scorer_parts(self.scoring)
        metric = parts and getattr(parts.metric, "__name__", None)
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
        known = self.data.test_summary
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


def _metric(scoring: Any, data: Dataset) -> Metric | None:
    """The vectorised form of a score, where it has one that suits these labels."""
    if isinstance(scoring, Probability):
        return Metric(scoring.of, ("predict_proba",))
    if not isinstance(scoring, str):
        return None
    varies = np.ptp(data.scored.y[data.test_weights > 0]) > 0
    if data.classes is None:
        return (REGRESSION | (VARYING if varies else {})).get(scoring)
    known = dict(CLASSIFICATION)
    if len(data.classes) == 2:
        known |= BINARY if varies else {}
        known |= ZERO_ONE if plain_labels(data.classes)[1] == 1 else {}
    return known.get(scoring)


def _scorer(scoring: Any, data: Dataset) -> Any:
    if not isinstance(scoring, str):
        return scoring
    if data.classes is None and scoring in CLASSIFICATION | ZERO_ONE:
        raise InputError(
            f"{option('scoring', scoring)} scores classes, and the target is continuous. "
            f"Use {option('scoring', 'r2')}, or {option('task', 'classification')}."
        )
    from sklearn.metrics import get_scorer

    return get_scorer(scoring)


def takes_weights(scorer: Any) -> bool:
    """Whether a scorer can be given `sample_weight`."""
    parts = scorer_parts(scorer)
    parameters = inspect.signature(parts.metric if parts else scorer).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def _weight_keywords(scorer: Any, weights: Floats) -> dict[str, Floats]:
    if np.ptp(weights) == 0:
        return {}
    if not takes_weights(scorer):
        raise InputError(
            f"The scorer takes no sample_weight, so it cannot honour {option('test_weights')}. "
            "Add that parameter to it, or leave the weights out."
        )
    # Whole numbers come back whole, which a weighted median needs to land on the same row.
    return {"sample_weight": (weights / weights[weights > 0].min()).round(10)}
