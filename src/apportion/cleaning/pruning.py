"""Dropping the rows that do harm, and checking on other rows that it helps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from apportion.cleaning.evidence import HOLDOUT, Trial, evidence, on_held_rows, set_aside
from apportion.cleaning.result import Pruning
from apportion.cleaning.verdicts import (
    HARMFUL,
    UNSURE,
    UNVALUED,
    has_verdicts,
    kindest_values,
    verdicts,
    with_test_errors,
)
from apportion.core.arrays import Array, Bools, ByPlayer, ColumnLike, Seed, TableLike
from apportion.core.errors import InputError, listing, option
from apportion.core.results import Valuation
from apportion.core.rules import LeastCore, Rule
from apportion.core.storage import PathLike
from apportion.data.encoding import Embed, Names
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.estimators.base import Estimator
from apportion.models.adapters import training_features
from apportion.models.scores import Scoring, plain_scoring
from apportion.valuation.problem import HoldOut, Problem

_LEAST_WITNESSES = 3  # test rows of a class, without which none of its rows is called harmful


def prune(
    X: TableLike | None,
    y: ColumnLike,
    X_test: TableLike | None = None,
    y_test: ColumnLike | None = None,
    *,
    holdout: float = HOLDOUT,
    level: float = 0.95,
    evidence_model: Any = None,
    evidence_scoring: Scoring = None,
    model: Any = None,
    scoring: Scoring = None,
    tiers: ColumnLike | None = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    order_weights: ByPlayer | None = None,
    test_weights: ColumnLike | str | None = None,
    test_rows: int | None = None,
    groups: ColumnLike | None = None,
    ids: ColumnLike | None = None,
    scale: bool | None = None,
    text: Names = None,
    embed: Embed = None,
    task: str | None = None,
    empty_score: float | None = None,
    rule: str | Rule = "shapley",
    method: str | Estimator = "auto",
    budget: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Pruning:
    """Find the harmful rows, and test on other rows whether dropping them helps.

    Parameters
    ----------
    holdout : float, default 1/3
        The share of the test rows that takes no part in the valuation, and gives the evidence.
        Without a test set, a trial run holds out that share of the training rows.
    level : float, default 0.95
        The confidence behind each verdict, and of the evidence.
    evidence_model : estimator, optional
        The model that is retrained for the evidence: the one that you ship. By default `model`.
    evidence_scoring : str, callable or Probability, optional
        The score that decides. By default `scoring`; without one, accuracy or R².
    X, y, X_test, y_test, model, scoring, empty_score, test_weights, test_rows, scale, task
        The rows and the game, as for `value_data`.
    text, embed
        How text and images are read, as for `value_data`.
    tiers, tier_order, tier_period, only_tiers, order_weights, groups, ids
        The players, as for `value_data`.
    rule, method, budget, tol, max_seconds, rng, n_jobs, checkpoint, progress
        The run, as for `shapley`.

    Returns
    -------
    Pruning
        The `verdicts`, the rows to `keep`, and the `evidence`.

    Notes
    -----
    See `verdicts` for the rule. No whole class is dropped, nor any row of a class with fewer than 3
    test rows. Even a bad group beats no data, so each of `groups` is also left out in turn: it is
    not helpful if the score then rises, and harmful if the predictions clearly improve.

    Without a closed form, the rows are also valued on 4 folds of the test rows, under both
    weightings. That makes three times the evaluations of one sampled valuation, or nine times those
    of an enumeration. Noisy values make few rows harmful, so raise the budget to find more.

    Held-out rows are drawn evenly from each class, and are never copies of training rows. With
    fewer than 10 there is no evidence. `KNN` gives its evidence by vote.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> X = np.arange(40.0)[:, None] ** 1.1
    >>> y = np.arange(40) >= 20
    >>> y[7] = True
    >>> pruning = ap.prune(X, y)
    >>> X_clean, y_clean = pruning.apply(X, y)
    >>> pruning.harmful().index.tolist(), len(y_clean)
    ([7], 39)
    """
    settings = Settings(
        rule=rule, method=method, budget=budget, tol=tol, max_seconds=max_seconds, rng=rng,
        n_jobs=n_jobs, checkpoint=checkpoint, progress=progress,
    ).seeded()  # fmt: skip
    X = training_features(X, X_test, model)
    players = Players.of(
        X, tiers=tiers, tier_order=tier_order, tier_period=tier_period, only_tiers=only_tiers,
        order_weights=order_weights, groups=groups, ids=ids,
    )  # fmt: skip
    problem = Problem.of(
        X, y, X_test, y_test, players, settings, model=model, scoring=scoring, task=task,
        empty_score=empty_score, test_weights=test_weights, test_rows=test_rows, scale=scale,
        trees="auto", text=text, embed=embed,
    )  # fmt: skip
    return pruning_of(problem, settings, Trial(holdout, level, evidence_model, evidence_scoring))


def pruning_of(
    problem: Problem,
    settings: Settings,
    trial: Trial,
    whole: Valuation | None = None,
) -> Pruning:
    """As `prune`. `whole` is the problem's valuation, where the caller has it already."""
    if isinstance(settings.rule, LeastCore):
        raise InputError(
            "The least core shares out a gain, and does not say which rows do harm. "
            f"Use {option('rule', 'shapley')}."
        )
    if (split := problem.hold_out) is not None:
        first = settings if whole is None else replace(settings, checkpoint=None)
        return _aligned(pruning_of(split.problem, first, trial), split, problem.players)
    level, judge = trial.level, trial.judge(problem)
    held, notes = set_aside(problem, trial.holdout, settings.generator())
    rest, valued, is_trial_run = np.flatnonzero(~held), problem, problem.data.test is None
    later = replace(settings, checkpoint=None)  # a checkpoint belongs to the first run
    if held.any() and not is_trial_run:
        valued = problem.tested_on(rest)
        whole = valued.value(settings if whole is None else later)
    valuation, found, cautions = _judge(valued, later, level, whole or valued.value(settings))
    keep = (found != HARMFUL)[problem.players.of_row]
    tried, proof = None, None
    if held.any():
        part, values, judged = problem, valuation, found
        if is_trial_run:
            part = problem.trained_on(rest)
            values, judged, _ = _judge(part, later, level, part.value(later))
        tried = on_held_rows(judge, held), kindest_values(values)
        proof = evidence(tried[0], (judged != HARMFUL)[part.players.of_row], level, is_trial_run)
        keep |= proof.finding == "hurts"
    return Pruning(
        valuation=valuation,
        verdicts=found,
        keep=keep,
        held_out=np.flatnonzero(held),
        evidence=proof,
        level=level,
        notes=(*_source(held, is_trial_run), *notes, *cautions),
        _problem=valued,
        _settings=later,
        _trial=tried,
    )


def _aligned(pruning: Pruning, split: HoldOut, players: Players) -> Pruning:
    """With a place for every row. Those that were held out have no verdict, and are kept."""
    found, keep = np.full(len(players), UNVALUED, object), np.ones(len(players.of_row), bool)
    found[split.places(players)], keep[split.kept] = pruning.verdicts, pruning.keep
    valuation, held = split.aligned(pruning.valuation, players), split.tests[pruning.held_out]
    return replace(pruning, valuation=valuation, verdicts=found, keep=keep, held_out=held)


def _source(held: Bools, is_trial_run: bool) -> list[str]:
    """A note on where the evidence comes from."""
    if not (count := int(held.sum())):
        return []
    if is_trial_run:
        return [
            f"The evidence comes from a trial run, which set {count:,} rows aside, pruned the rest "
            "in the same way, and was scored on the rows set aside, wrong labels and all."
        ]
    return [
        f"The verdicts rest on {len(held) - count:,} test rows. The other {count:,} had no part in "
        "them, and give the evidence."
    ]


def _judge(
    problem: Problem, settings: Settings, level: float, result: Valuation
) -> tuple[Valuation, Array, list[str]]:
    """The values with their errors, the verdicts, and why any verdict was withheld."""
    if not has_verdicts(result) and not problem.model.one_fit:
        result = with_test_errors(result, problem, settings)
    if not has_verdicts(result):
        found = np.where(np.isnan(result.values), UNVALUED, UNSURE).astype(object)
        return result, found, ["The test rows are too few, or too alike, for any verdict."]
    found, data = verdicts(result, level), problem.data
    notes: list[str] = []
    if len(found) < len(data.train) and problem.model.method is None:
        found, notes = _beside_the_others(problem, settings, found, level)
    harmful = (found == HARMFUL)[problem.players.of_row]
    if data.classes is None:
        return result, np.where(found == HARMFUL, UNSURE, found) if harmful.all() else found, notes
    untested = np.isinf(result.reweighted_stderr) & (result.values < 0)
    spared = (harmful | untested[problem.players.of_row]) & _endangered(problem, harmful)[
        data.train.y
    ]
    if not spared.any():
        return result, found, notes
    found[problem.players.of_row[spared]] = UNSURE
    note = (
        f"{spared.sum():,} rows labelled {listing(data.classes[np.unique(data.train.y[spared])])} "
        "look harmful, and were kept: their class has too few test rows, or would vanish."
    )
    return result, found, [*notes, note]


def _beside_the_others(
    problem: Problem, settings: Settings, found: Array, level: float
) -> tuple[Array, list[str]]:
    """The verdicts on groups, after leaving out each in turn.

    Among few groups, much of a value is the gain over no data at all, which even a bad group has.
    """
    problem = problem.without_order()
    settings = replace(settings, rule="loo", method="auto", budget=None, tol=None, max_seconds=None)
    omitted = problem.value(settings)
    needless = (omitted.values < 0) & (found != HARMFUL)
    if not needless.any():
        return found, []
    found = np.where(needless, UNSURE, found)
    if problem.options.scoring is None:  # as the evidence scores it
        problem = problem.scored_by(plain_scoring(None, problem.data))
        omitted = problem.value(settings)
    if has_verdicts(omitted := with_test_errors(omitted, problem, settings)):
        found[needless & (verdicts(omitted, level) == HARMFUL)] = HARMFUL
    return found, [
        f"With all other groups present, {listing(omitted.ids[needless])} lowers the score."
    ]


def _endangered(problem: Problem, harmful: Bools) -> Bools:
    """The classes that the test rows cannot speak for, or that would lose every row."""
    data = problem.scored.unsampled
    assert data.classes is not None
    witnesses = np.bincount(data.scored.y[data.test_weights > 0], minlength=len(data.classes))
    survivors = np.bincount(data.train.y[~harmful], minlength=len(data.classes))
    return (witnesses < _LEAST_WITNESSES) | (survivors == 0)
