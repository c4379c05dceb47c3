"""The test sample's error of each tier's gain, for any model and score.

The model is trained once more for each tier, and scored without each fold of the test rows in turn.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.data.dataset import Dataset
from apportion.data.gains import guess_varies, stderr_from_folds
from apportion.models.learner import Method, guesses
from apportion.models.scores import Score

_FOLDS, _SCORER_FOLDS = 100, 20  #: for a score that has a formula, and for a call of a scorer


def gain_stderr(
    score: Score, offered: Collection[Method], answers: Iterable[list[Array]], scores: Floats
) -> Floats:
    """Each tier's standard error.

    Args:
        offered: As for `Score`.
        answers: What the score reads of the model with each further tier, a few tiers at a time.
        scores: Those that the valuation found.
    """
    data = score.data
    fold_of = _folds(data, _FOLDS if score.metric else _SCORER_FOLDS)
    if fold_of.max() < 1:
        return np.full(len(scores) - 1, np.nan)
    with np.errstate(all="ignore"):
        found = [fold_scores(score, offered, fold_of, some) for some in answers]
        empty = np.full((1, fold_of.max() + 2), scores[0])
        if guess_varies(data, scores[0], _uninformed(score)):
            empty = fold_scores(score, offered, fold_of, guessed(score, data.test_summary))
    every = np.vstack([empty, *found])
    gains, stderr = np.diff(every, axis=0), np.full(len(every) - 1, np.nan)
    if not score.metric and not np.ptp(every, axis=1).any():
        return stderr  # the scorer has rows of its own, and ignores the test rows
    for tier, each in enumerate(gains[:, 1:]):
        # A score may have no meaning without some fold, as when that holds all of a class.
        if len(each := each[np.isfinite(each)]) > 1:
            deviations = (each - each.mean()) * np.sqrt(1 - 1 / len(each))
            stderr[tier] = stderr_from_folds(deviations[None], scores, data.test_weights)[0]
    # Where chance or the order of the rows plays a part, this second fit shows how much.
    return np.hypot(stderr, (gains[:, 0] - np.diff(scores)) / np.sqrt(2))


def _folds(data: Dataset, most: int) -> Ints:
    """Each test row's fold, whatever order the rows come in; -1 for a row without weight."""
    order = np.lexsort((data.test_weights, data.scored.own_keys))
    order = np.random.default_rng(0).permutation(order[data.test_weights[order] > 0])
    fold_of = np.full(len(data.scored), -1)
    fold_of[order] = np.arange(len(order)) % most
    return fold_of


def guessed(score: Score, summary: Floats) -> list[Array]:
    """What the score reads of a model that knows only class shares, or a mean."""
    return [guesses(score.data, summary[None], method, len(score.test)) for method in score.methods]


def _uninformed(score: Score) -> float:
    try:
        return score.uninformed()
    except Exception:  # a scorer that needs a real model, for which `empty_score` was given
        return np.nan


def fold_scores(
    whole: Score, offered: Collection[Method], fold_of: Ints, answers: list[Array]
) -> Floats:
    """For each model, its score on all test rows, then without each fold; NaN where that fails."""
    data = whole.data
    found = np.full((len(answers[0]), fold_of.max() + 2), np.nan)
    found[:, 0] = whole(*answers)
    for fold, column in enumerate(found.T[1:]):
        if whole.metric:
            weights = data.test_weights * (fold_of != fold)
            part, some = replace(data, test_weights=weights / weights.sum()), answers
        else:
            rest = np.flatnonzero(fold_of != fold)
            part = data.with_tests(rest)
            some = answers if whole.methods == ("estimator",) else [a[:, rest] for a in answers]
        try:
            score = Score(whole.scoring, part, offered)
            score.single_precision = whole.single_precision
            column[:] = score(*some)
        except Exception:  # the user's scorer may work on the whole test set only
            continue
    return found
