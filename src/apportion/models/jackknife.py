"""The test sample's error of each tier's gain, for any model and score.

The model is trained once more for each tier, and scored without each fold of the test rows in turn.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.data.dataset import Dataset
from apportion.data.gains import guess_varies, stderr_from_folds
from apportion.models.learner import guesses
from apportion.models.scores import Score
from apportion.models.template import contained

if TYPE_CHECKING:
    from apportion.models.game import ModelGame

_FOLDS, _SCORER_FOLDS = 100, 20  #: for a score that has a formula, and for a call of a scorer


def gain_stderr(game: ModelGame, tier_of: Ints, scores: Floats) -> Floats:
    """Each tier's standard error. `scores` are those that the valuation found."""
    data = game.data
    fold_of = _folds(data, _FOLDS if game.score.metric else _SCORER_FOLDS)
    if fold_of.max() < 1:
        return np.full(len(scores) - 1, np.nan)
    with contained(Counter()), np.errstate(all="ignore"):
        found = [_scores(game, fold_of, answers) for answers in _answers(game, tier_of)]
        empty = np.full((1, fold_of.max() + 2), scores[0])
        if guess_varies(data, scores[0], _uninformed(game)):
            empty = _scores(game, fold_of, _guessed(game, data.test_summary))
    game.take_events()
    every = np.vstack([empty, *found])
    gains, stderr = np.diff(every, axis=0), np.full(len(every) - 1, np.nan)
    if not game.score.metric and not np.ptp(every, axis=1).any():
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


def _answers(game: ModelGame, tier_of: Ints) -> Iterator[list[Array]]:
    """What the score reads of the model, with each further tier."""
    train = game.data.train
    order, sizes = np.lexsort((train.own_keys, tier_of)), np.cumsum(np.bincount(tier_of))
    y = train.y[order]
    while len(sizes) and not game.trains_on(y[: sizes[0]]):
        yield _guessed(game, game.data.summary(y[: sizes[0]]))
        sizes = sizes[1:]
    if chunks := game.chunks(sizes):
        asked = (game.learner.prefixes(order, chunks, method) for method in game.score.methods)
        yield from map(list, zip(*asked, strict=True))


def _guessed(game: ModelGame, summary: Floats) -> list[Array]:
    tests = len(game.data.scored)
    return [guesses(game.data, summary[None], method, tests) for method in game.score.methods]


def _uninformed(game: ModelGame) -> float:
    try:
        return game.score.uninformed()
    except Exception:  # a scorer that needs a real model, for which `empty_score` was given
        return np.nan


def _scores(game: ModelGame, fold_of: Ints, answers: list[Array]) -> Floats:
    """For each model, its score on all test rows, then without each fold."""
    data, whole = game.data, game.score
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
            score = Score(whole.scoring, part, game.learner.methods)
            score.single_precision = whole.single_precision
            column[:] = score(*some)
        except Exception:  # the user's scorer may work on the whole test set only
            continue
    return found
