"""What dropping or relabelling rows does to a model, on rows that had no say in the choice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from apportion.cleaning.verdicts import normal_reach
from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, option
from apportion.core.printing import table
from apportion.core.results import Displayed, Tabular
from apportion.data.copies import copied_rows
from apportion.data.dataset import Dataset
from apportion.data.splits import folds, held_out
from apportion.engine.workers import in_threads
from apportion.models.adapters import shipped
from apportion.models.jackknife import fold_scores
from apportion.models.scores import plain_scoring
from apportion.models.template import contained
from apportion.neighbours.nearness import KNN
from apportion.valuation.problem import Problem
from apportion.valuation.retraining import metric_name, plain_metrics, refit_game, retrain

HOLDOUT = 1 / 3
_FOLDS = 20  #: of the jackknife
_LEAST_HELD = 10
_TRIAL_PAIRS, _TRIAL_ROWS = 2 * 10**8, 1000  # limits on the training rows that are held out


@dataclass(frozen=True)
class Trial:
    """How a choice of rows is put to the test. See `prune`."""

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
    """A model's scores on held-out rows: before and after training rows were changed.

    Attributes
    ----------
    model : str
        The model that was retrained.
    rows, dropped, relabelled : int
        How many rows were held out, and how many training rows were dropped or relabelled.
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
    relabelled: int = 0
    is_trial_run: bool
    before: Mapping[str, float]
    after: Mapping[str, float]
    recalls: Mapping[Any, tuple[float, float]]
    metric: str
    interval: tuple[float, float]

    @property
    def change(self) -> float:
        """What changing the rows adds to `metric`."""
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
        done = (
            f"relabelling {self.relabelled:,}" if self.relabelled else f"dropping {self.dropped:,}"
        )
        title = f"Evidence on {done} rows, from {self.rows:,} held out ({self.model})"
        change = f"  {self.metric} {self.change:+.3f} ({low:+.3f} to {high:+.3f}): {self.finding}"
        return "\n".join([title, change, *table([("", "before", "after"), *rows])])


@dataclass(frozen=True, repr=False)
class Choices(Tabular):
    """Keeping, dropping and relabelling the flagged rows, side by side on held-out rows.

    `to_frame` has a row for each action: its scores, each class's recall, and the `change` in the
    deciding metric with its bounds.

    Attributes
    ----------
    drop, relabel : Evidence
        Each against keeping the rows, whose scores are `before`.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> X = np.random.default_rng(0).normal(size=(900, 2))
    >>> y, wrong = X[:, 0] > 0, np.arange(300) % 4 == 0
    >>> ap.review(X[:300], y[:300] ^ wrong, X[300:], y[300:]).evidence.relabel.finding
    'helps'
    """

    drop: Evidence
    relabel: Evidence

    _INDEX = ("action",)

    @property
    def best(self) -> str:
        """ "drop" or "relabel", whichever helps more; "keep" if neither clearly helps."""
        tried = {"drop": self.drop, "relabel": self.relabel}
        helping = {name: one.change for name, one in tried.items() if one.finding == "helps"}
        return max(helping, key=helping.__getitem__, default="keep")

    def conclusion(self) -> str:
        """What the evidence says, in a sentence."""
        drop, metric = self.drop, self.drop.metric
        if not drop.dropped:
            return "A trial run flagged no row, so there is no evidence."
        verdict = {"keep": "Neither clearly helps", "drop": "Dropping helps most"}
        return (
            f"On {drop.rows:,} held-out rows, {metric_name(metric)} is {drop.before[metric]:.3f} "
            f"with the flagged rows kept, {drop.after[metric]:.3f} with them dropped and "
            f"{self.relabel.after[metric]:.3f} with them relabelled. "
            f"{verdict.get(self.best, 'Relabelling helps most')}. The model is {drop.model}."
        )

    def _scores(self, recalls: Iterable[Any]) -> dict[str, tuple[float, float, float]]:
        drop, relabel = self.drop, self.relabel
        scores = {
            name: (drop.before[name], drop.after[name], relabel.after[name]) for name in drop.before
        }
        return scores | {
            f"recall of {c}": (*drop.recalls[c], relabel.recalls[c][1]) for c in recalls
        }

    def _columns(self) -> dict[str, Array]:
        changes = [(0.0, 0.0, 0.0), *((e.change, *e.interval) for e in (self.drop, self.relabel))]
        columns = dict(
            zip(("change", "change_low", "change_high"), np.transpose(changes), strict=True)
        )
        columns |= {
            name: np.array(three) for name, three in self._scores(self.drop.recalls).items()
        }
        return {"action": np.array(["keep", "drop", "relabel"]), **columns}

    def __repr__(self) -> str:
        drop, both = self.drop, (self.drop, self.relabel)
        scores = self._scores(drop.telling_recalls() | self.relabel.telling_recalls())
        rows = [(name, *(f"{score:.3f}" for score in three)) for name, three in scores.items()]
        rows[1:1] = [
            ("  change", "", *("{:+.3f} to {:+.3f}".format(*one.interval) for one in both)),
            ("", "", *(one.finding for one in both)),
        ]
        title = (
            f"Evidence on {drop.dropped:,} flagged rows, from {drop.rows:,} held out ({drop.model})"
        )
        return "\n".join([title, *table([("", "keep", "drop", "relabel"), *rows])])


def set_aside(
    problem: Problem, share: float, rng: np.random.Generator, units: Ints | None = None
) -> tuple[Bools, list[str]]:
    """The rows that give the evidence, and notes on any that cannot. A unit goes whole."""
    data = problem.data
    rows, notes = data.scored, []
    if data.test is None:
        share = min(share, max(_TRIAL_ROWS, _TRIAL_PAIRS / len(rows)) / len(rows))
        copied = copied_rows(rows) if units is None else np.ones(len(rows), dtype=bool)
        rows = rows if units is None else replace(rows, feature_keys=units.astype(np.uint64))
        held = held_out(rows, data.test_weights, share, rng, copied)
    else:
        fresh = ~problem.copied_tests
        held = held_out(rows, data.test_weights * fresh, share, rng)
        if share and not fresh.all():
            notes.append(f"The {(~fresh).sum():,} copies of training rows give no evidence.")
    if held.sum() >= _LEAST_HELD:
        return held, notes
    note = f"Holding out part of {len(rows):,} rows would prove nothing, so none was held out."
    return np.zeros_like(held), [*notes, note] if share else []


def on_held_rows(problem: Problem, held: Bools) -> Problem:
    """Scored on the rows that were set aside, and trained on none of them."""
    data = problem.data.with_tests(np.flatnonzero(held))
    if problem.data.test is None:
        problem = problem.trained_on(np.flatnonzero(~held))
    return replace(problem, data=replace(data, train=problem.data.train))


def evidence(problem: Problem, keep: Bools, level: float, is_trial_run: bool) -> Evidence:
    """Train with and without the dropped rows, and compare the two test row by test row."""
    after, before = _outcomes(problem, keep)
    return _compared(problem, before, after, level, is_trial_run, dropped=int((~keep).sum()))


def choices(
    problem: Problem,
    keep: Bools,
    labels: Array,
    level: float,
    is_trial_run: bool,
    n_jobs: int | None,
) -> Choices:
    """Train with all rows, without those that are not kept, and with other `labels` for them."""
    data, count = problem.data, int((~keep).sum())
    train = replace(data.train, y=np.where(keep, data.train.y, labels))
    mended = replace(problem, data=replace(data, train=train))
    fits = [(problem, keep), (mended, np.ones_like(keep))][: 1 + bool(count)]
    # A model or a score of the user's stays in the calling thread.
    is_own = isinstance(problem.model.model, KNN) and problem.options.scoring is None
    found = in_threads(lambda fit: _outcomes(*fit), fits, n_jobs if is_own else 1)
    (dropped, before), relabelled = found[0], found[-1][1]
    return Choices(
        _compared(problem, before, dropped, level, is_trial_run, dropped=count),
        _compared(problem, before, relabelled, level, is_trial_run, relabelled=count),
    )


class _Outcome(NamedTuple):
    """How one fit of the model did on the test rows."""

    scores: dict[str, float]  #: the first one decides
    credits: Floats  #: what each test row adds to the plain metric, up to a constant
    without_folds: Floats | None  #: where another score decides, that without each fold


def _outcomes(problem: Problem, keep: Bools) -> tuple[_Outcome, _Outcome]:
    """Of the kept rows, and of all."""
    data, scoring = problem.data, problem.options.scoring
    order, sizes = np.argsort(~keep, kind="stable"), np.unique([keep.sum(), len(keep)])
    scores, predicted = retrain(problem.scored_by(None), [order], [sizes])
    metric, partial = plain_metrics(data)[0], None
    if scoring is not None and (name := problem.model.score_name(data, scoring)) != metric:
        whole, partial = _jackknife(problem, order, sizes)
        scores.pop(name, None)
        scores = {name: whole[None]} | scores

    def outcome(at: int) -> _Outcome:
        named = {name: float(score[0, at]) for name, score in scores.items()}
        credits = _credits(data, predicted[0, at], metric)
        return _Outcome(named, credits, None if partial is None else partial[:, at])

    return outcome(0), outcome(-1)


def _compared(
    problem: Problem,
    before: _Outcome,
    after: _Outcome,
    level: float,
    is_trial_run: bool,
    *,
    dropped: int = 0,
    relabelled: int = 0,
) -> Evidence:
    from scipy.special import stdtrit

    data, metric = problem.data, next(iter(before.scores))
    credits = np.array([after.credits, before.credits])
    if before.without_folds is None or after.without_folds is None:
        change, reach = _paired(data, credits, level, changed=bool(dropped or relabelled))
    else:
        changes = after.without_folds - before.without_folds
        changes = changes[np.isfinite(changes)]
        change, dof = after.scores[metric] - before.scores[metric], len(changes) - 1
        reach = stdtrit(dof, (1 + level) / 2) * np.sqrt(dof * changes.var()) if dof > 0 else np.inf
    return Evidence(
        model=problem.model.name,
        rows=len(data.test_weights),
        dropped=dropped,
        relabelled=relabelled,
        is_trial_run=is_trial_run,
        before=before.scores,
        after=after.scores,
        recalls=_recalls(data, credits),
        metric=metric,
        interval=(float(change - reach), float(change + reach)),
    )


def _paired(data: Dataset, credits: Floats, level: float, *, changed: bool) -> tuple[float, float]:
    """The change in a mean over the test rows, and how far it is in doubt."""
    weights, gains = data.test_weights, credits[0] - credits[1]
    change, mass = weights @ gains, weights @ weights
    variance = weights**2 @ (gains - change) ** 2 / max(1 - mass, 1e-12)
    if data.classes is not None and changed:
        variance += 2 * mass**2  # one more row each way, so that a few lucky rows prove nothing
    return float(change), float(normal_reach(level) * np.sqrt(variance))


def _jackknife(problem: Problem, order: Ints, sizes: Ints) -> tuple[Floats, Floats]:
    """Any score at these sizes: on all test rows, and without each fold of them."""
    data, scoring = problem.data, problem.options.scoring
    game = refit_game(data, problem.model.as_shipped, scoring)
    game.learner.rely_on(order[: sizes[0]])
    fold_of = folds(data.scored, _FOLDS, np.random.default_rng(0))
    # A class's only test row stays in, as many scores have no meaning without it.
    if data.classes is not None:
        fold_of[np.bincount(data.scored.y)[data.scored.y] == 1] = -1
    with contained(Counter()):
        asked = game.score.methods
        answers = [next(iter(game.learner.prefixes(order, [sizes], method))) for method in asked]
        found = fold_scores(game.score, game.learner.methods, fold_of, answers).T
    return found[0], found[1:]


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
