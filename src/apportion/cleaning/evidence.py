"""What dropping rows does to a model, on rows that had no say in the choice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from apportion.cleaning.verdicts import normal_reach
from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, option
from apportion.core.printing import table
from apportion.core.results import Displayed
from apportion.data.dataset import Dataset
from apportion.data.splits import folds
from apportion.models.adapters import shipped
from apportion.models.scores import Score, plain_scoring
from apportion.models.template import contained
from apportion.valuation.problem import Problem
from apportion.valuation.retraining import plain_metrics, refit_game, retrain

HOLDOUT = 1 / 3
_FOLDS = 20  #: of the jackknife


@dataclass(frozen=True)
class Trial:
    """How pruning is put to the test. See `prune`."""

    holdout: float = HOLDOUT
    level: float = 0.95
    model: Any = None
    scoring: Any = None

    def __post_init__(self) -> None:
        normal_reach(self.level)
        if not isinstance(self.holdout, Real) or not 0 <= float(self.holdout) <= 0.5:
            raise InputError(
                f"{option('holdout', self.holdout)} cannot be used. Give a share from 0 to 0.5."
            )

    def judge(self, problem: Problem) -> Problem:
        """The problem under the model and the score that give the evidence."""
        if self.model is not None:
            problem = problem.with_model(shipped(self.model, problem.given))
            problem.model.require_task(problem.data)
        if self.scoring is None:
            return problem
        return problem.scored_by(plain_scoring(self.scoring, problem.data))


@dataclass(frozen=True, repr=False, kw_only=True)
class Evidence(Displayed):
    """A model's scores on held-out rows: with all training rows, and without the harmful ones.

    Attributes
    ----------
    model : str
        The model that was retrained.
    rows, dropped : int
        How many rows were held out, and how many training rows were dropped.
    is_trial_run : bool
        Whether the held-out rows are training rows, for want of a test set.
    before, after : dict
        The scores by metric.
    recalls : dict
        Each class's recall before and after, rarest first.
    metric : str
        The one that decides: the score that was named, else accuracy or R².
    interval : tuple of float
        For the change in that metric, from the number of held-out rows.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> X = np.random.default_rng(0).normal(size=(900, 2))
    >>> y, wrong = X[:, 0] > 0, np.arange(300) % 4 == 0
    >>> ap.prune(X[:300], y[:300] ^ wrong, X[300:], y[300:]).evidence.finding
    'helps'
    """

    model: str
    rows: int
    dropped: int
    is_trial_run: bool
    before: Mapping[str, float]
    after: Mapping[str, float]
    recalls: Mapping[Any, tuple[float, float]]
    metric: str
    interval: tuple[float, float]

    @property
    def change(self) -> float:
        """What dropping the rows adds to `metric`."""
        return self.after[self.metric] - self.before[self.metric]

    @property
    def finding(self) -> str:
        """One of "helps", "hurts" and, if the interval holds 0, "unclear"."""
        low, high = self.interval
        return "helps" if low > 0 else "hurts" if high < 0 else "unclear"

    def telling_recalls(self) -> dict[Any, tuple[float, float]]:
        """Those of the rarest class, and of the classes that lose and gain the most."""
        by_change = sorted(self.recalls, key=lambda c: self.recalls[c][1] - self.recalls[c][0])
        chosen = [*list(self.recalls)[:1], *by_change[:1], *by_change[-1:]]
        return {label: self.recalls[label] for label in chosen}

    def __repr__(self) -> str:
        scores = {name: (score, self.after[name]) for name, score in self.before.items()}
        scores |= {f"recall of {label}": both for label, both in self.telling_recalls().items()}
        rows = [(name, f"{before:.3f}", f"{after:.3f}") for name, (before, after) in scores.items()]
        low, high = self.interval
        title = f"Evidence on dropping {self.dropped:,} rows, from {self.rows:,} held out"
        title += f" ({self.model})"
        change = f"  {self.metric} {self.change:+.3f} ({low:+.3f} to {high:+.3f}): {self.finding}"
        return "\n".join([title, change, *table([("", "before", "after"), *rows])])


def evidence(problem: Problem, keep: Bools, level: float, is_trial_run: bool) -> Evidence:
    """Train with and without the dropped rows, and compare the two test row by test row."""
    data = problem.data
    order, sizes = np.argsort(~keep, kind="stable"), np.array([keep.sum(), len(keep)])
    scores, predicted = retrain(problem.scored_by(None), [order], [sizes])
    metric, scoring = plain_metrics(data)[0], problem.options.scoring
    credits = _credits(data, predicted[0], metric)
    if scoring is None or (name := problem.model.score_name(data, scoring)) == metric:
        change, reach = _paired(data, credits, level, dropped=not keep.all())
    else:
        both, reach = _jackknife(problem, order, sizes, level)
        scores.pop(name, None)
        metric, change, scores = name, both[0] - both[1], {name: both[None]} | scores
    return Evidence(
        model=problem.model.name,
        rows=len(data.test_weights),
        dropped=int(np.count_nonzero(~keep)),
        is_trial_run=is_trial_run,
        before={name: float(score[0, 1]) for name, score in scores.items()},
        after={name: float(score[0, 0]) for name, score in scores.items()},
        recalls=_recalls(data, credits),
        metric=metric,
        interval=(float(change - reach), float(change + reach)),
    )


def _paired(data: Dataset, credits: Floats, level: float, *, dropped: bool) -> tuple[float, float]:
    """The change in a mean over the test rows, and how far it is in doubt."""
    weights, gains = data.test_weights, credits[0] - credits[1]
    change, mass = weights @ gains, weights @ weights
    variance = weights**2 @ (gains - change) ** 2 / max(1 - mass, 1e-12)
    if data.classes is not None and dropped:
        variance += 2 * mass**2  # one more row each way, so that a few lucky rows prove nothing
    return float(change), float(normal_reach(level) * np.sqrt(variance))


def _jackknife(problem: Problem, order: Ints, sizes: Ints, level: float) -> tuple[Floats, float]:
    """Any score at two sizes, and how far their difference is in doubt from the test rows."""
    from scipy.special import stdtrit

    data, scoring = problem.data, problem.options.scoring
    game = refit_game(data, problem.model.as_shipped, scoring)
    fold_of = folds(data.scored, _FOLDS, np.random.default_rng(0))
    # A class's only test row stays in, as many scores have no meaning without it.
    if data.classes is not None:
        fold_of[np.bincount(data.scored.y)[data.scored.y] == 1] = -1
    with contained(Counter()):
        asked = game.score.methods
        answers = [next(iter(game.learner.prefixes(order, [sizes], method))) for method in asked]
        changes = []
        for fold in np.unique(fold_of[fold_of >= 0]):
            rest = np.flatnonzero(fold_of != fold)
            score = Score(scoring, data.with_tests(rest), game.learner.methods)
            some = answers if asked == ("estimator",) else [answer[:, rest] for answer in answers]
            changes.append(np.diff(score(*some))[0])
        both, dof = game.score(*answers), len(changes) - 1
    if dof < 1:
        return both, np.inf
    return both, float(stdtrit(dof, (1 + level) / 2) * np.sqrt(dof * np.var(changes)))


def _credits(data: Dataset, predicted: Array, metric: str) -> Floats:
    """What each test row adds to the metric, up to a constant."""
    y, weights = data.scored.y, data.test_weights
    if data.classes is not None:
        return 1.0 * (predicted == y)
    return -((predicted - y) ** 2) / (weights @ (y - weights @ y) ** 2 if metric == "r2" else 1)


def _recalls(data: Dataset, correct: Floats) -> dict[Any, tuple[float, float]]:
    if data.classes is None:
        return {}
    y, weights, labels = data.scored.y, data.test_weights, data.classes.tolist()
    totals, counts = np.bincount(y, weights), np.bincount(y)
    after, before = (np.bincount(y, weights * hits) for hits in correct)
    return {
        labels[c]: (float(before[c] / totals[c]), float(after[c] / totals[c]))
        for c in np.argsort(counts, kind="stable")
        if counts[c]
    }
