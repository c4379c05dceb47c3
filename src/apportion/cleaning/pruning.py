"""Dropping the rows that do harm, and checking on other rows that it helps."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from apportion.cleaning.evidence import evidence
from apportion.cleaning.result import Holdout, Pruning
from apportion.cleaning.verdicts import (
    HARMFUL,
    UNSURE,
    UNVALUED,
    has_verdicts,
    kindest_values,
    normal_reach,
    verdicts,
    with_test_errors,
)
from apportion.core.arrays import Array, Bools
from apportion.core.errors import InputError, listing, option
from apportion.core.results import Valuation
from apportion.core.rules import parse_rule
from apportion.data.copies import copied_rows, copied_tests
from apportion.data.dataset import Dataset
from apportion.data.prepare import row_ids
from apportion.data.splits import held_out
from apportion.models.scores import plain_scoring
from apportion.valuation.problem import Study
from apportion.valuation.retraining import with_tests

HOLDOUT = 1 / 3
_LEAST_HELD = 10
_LEAST_WITNESSES = 3  # test rows of a class, without which none of its rows is called harmful
_TRIAL_PAIRS, _TRIAL_ROWS = 2 * 10**8, 1000  # limits on the training rows that are held out


def prune(
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    holdout: float = HOLDOUT,
    level: float = 0.95,
    **keywords: Any,
) -> Pruning:
    """Find the harmful rows (see `apportion.verdicts`), and test what dropping them does.

    Args:
        holdout: The share of the test rows that takes no part in the valuation, and gives the
            evidence. Without a test set, a trial run holds out that share of the training rows.
        level: The confidence behind each verdict, and of the evidence.
        keywords: Those of `apportion.value_data`.
    """
    return prune_study(Study.of(X, y, X_test, y_test, **keywords), holdout, level)


def prune_study(
    study: Study, holdout: float, level: float, whole: Valuation | None = None
) -> Pruning:
    """As `prune`. `whole` is the study's valuation, where the caller has it already."""
    require_options(holdout, level)
    held, notes = _set_aside(study, holdout)
    rest, valued = np.flatnonzero(~held), study
    if held.any() and study.data.test is not None:
        valued = study.tested_on(rest)
        if whole is None:
            valued = valued.but(checkpoint=study["checkpoint"])
        whole = None
    valuation, found, cautions = _judge(valued, level, whole)
    keep = (found != HARMFUL)[study.player_of]
    trial, proof = None, None
    if held.any():
        data, kept = with_tests(study.data, np.flatnonzero(held)), keep
        trial = Holdout(data, kindest_values(valuation), study.player_of)
        if study.data.test is None:
            trial, kept = _trial_run(
                study.trained_on(rest), replace(data, train=data.train.take(rest)), level
            )
        proof = evidence(study, trial.data, kept, level)
        keep |= proof.finding == "hurts"
    return Pruning(
        valuation=valuation,
        verdicts=found,
        keep=keep,
        held_out=np.flatnonzero(held),
        evidence=proof,
        level=level,
        notes=(*notes, *cautions),
        _study=valued,
        _holdout=trial,
        _test_ids=study.ids if study.data.test is None else row_ids(study["X_test"])[rest],
    )


def require_options(holdout: Any, level: Any) -> None:
    """Refuse them before the work, not after it."""
    normal_reach(level)
    if not isinstance(holdout, Real) or not 0 <= float(holdout) <= 0.5:
        raise InputError(
            f"{option('holdout', holdout)} cannot be used. Give a share from 0 to 0.5."
        )


def _set_aside(study: Study, share: float) -> tuple[Bools, list[str]]:
    data = study.data
    rows, notes = data.scored, []
    if data.test is None:
        share = min(share, max(_TRIAL_ROWS, _TRIAL_PAIRS / len(rows)) / len(rows))
        held = held_out(rows, data.test_weights, share, study.generator(), copied_rows(rows))
    else:
        fresh = ~copied_tests(data.train, rows)
        held = held_out(rows, data.test_weights * fresh, share, study.generator())
        if share and not fresh.all():
            notes.append(f"The {(~fresh).sum():,} copies of training rows give no evidence.")
    count = int(held.sum())
    if count < _LEAST_HELD:
        note = f"Holding out part of {len(rows):,} rows would prove nothing, so none was held out."
        return np.zeros_like(held), [*notes, note] if share else []
    if data.test is None:
        return held, [
            f"The evidence comes from a trial run, which set {count:,} rows aside, pruned the rest "
            "in the same way, and was scored on the rows set aside, wrong labels and all."
        ]
    return held, [
        f"The verdicts rest on {len(rows) - count:,} test rows. The other {count:,} had no part in "
        "them, and give the evidence.",
        *notes,
    ]


def _trial_run(study: Study, data: Dataset, level: float) -> tuple[Holdout, Bools]:
    valuation, found, _ = _judge(study, level)
    keep = (found != HARMFUL)[study.player_of]
    return Holdout(data, kindest_values(valuation), study.player_of), keep


def _judge(
    study: Study, level: float, result: Valuation | None = None
) -> tuple[Valuation, Array, list[str]]:
    """The values, the verdicts, and why any verdict was withheld."""
    result = study.value() if result is None else result
    if not has_verdicts(result):
        result = with_test_errors(result, study)
    if not has_verdicts(result):
        found = np.where(np.isnan(result.values), UNVALUED, UNSURE).astype(object)
        return result, found, ["The test rows are too few, or too alike, for any verdict."]
    found, data = verdicts(result, level), study.data
    notes: list[str] = []
    if len(found) < len(data.train) and study["method"] != "gradient":
        found, notes = _beside_the_others(study, found, result.ids, level)
    harmful = (found == HARMFUL)[study.player_of]
    if data.classes is None:
        return result, np.where(found == HARMFUL, UNSURE, found) if harmful.all() else found, notes
    untested = np.isinf(result.reweighted_stderr) & (result.values < 0)
    spared = (harmful | untested[study.player_of]) & _endangered(study, harmful)[data.train.y]
    if not spared.any():
        return result, found, notes
    found[study.player_of[spared]] = UNSURE
    note = (
        f"{spared.sum():,} rows labelled {listing(data.classes[np.unique(data.train.y[spared])])} "
        "look harmful, and were kept: their class has too few test rows, or would vanish."
    )
    return result, found, [*notes, note]


def _beside_the_others(
    study: Study, found: Array, names: Array, level: float
) -> tuple[Array, list[str]]:
    """The verdicts on groups, after leaving out each in turn.

    Among few groups, much of a value is the gain over no data at all, which even a bad group has.
    """
    unlimited = dict.fromkeys(["order_weights", "budget", "tol", "max_seconds"])
    study = study.but(rule=parse_rule("loo"), method="auto", **unlimited)
    omitted = study.value()
    needless = (omitted.values < 0) & (found != HARMFUL)
    if not needless.any():
        return found, []
    found = np.where(needless, UNSURE, found)
    if study["scoring"] is None:  # as the evidence scores it
        study = study.but(scoring=plain_scoring(None, study.data))
        omitted = study.value()
    if has_verdicts(omitted := with_test_errors(omitted, study)):
        found[needless & (verdicts(omitted, level) == HARMFUL)] = HARMFUL
    return found, [f"With all other groups present, {listing(names[needless])} lowers the score."]


def _endangered(study: Study, harmful: Bools) -> Bools:
    """The classes that the test rows cannot speak for, or that would lose every row."""
    data = study.scored
    assert data.classes is not None
    witnesses = np.bincount(data.scored.y[data.test_weights > 0], minlength=len(data.classes))
    survivors = np.bincount(data.train.y[~harmful], minlength=len(data.classes))
    return (witnesses < _LEAST_WITNESSES) | (survivors == 0)
