"""How much sums of values owe to the choice of test rows.

Rows near each other rise and fall with the same test rows, so their errors cannot be added as if
they were independent. Each sum is therefore taken on disjoint folds of the test rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import require_level
from apportion.data.dataset import Dataset
from apportion.data.splits import folds
from apportion.data.ties import shared_equally
from apportion.engine.settings import Settings
from apportion.engine.solve import solve
from apportion.estimators.planner import Planner
from apportion.valuation.problem import Problem

#: Where a score is a mean over test rows and folds cost no more than the whole; and elsewhere.
_FOLDS, _FEW_FOLDS = 32, 8


@dataclass(frozen=True, eq=False)
class SumErrors:
    """The test sample's error of some sums of values."""

    #: (folds, sums). Its product with itself is the sums' covariance, and it is linear in them:
    #: the difference of two columns belongs to the difference of two sums.
    deviations: Floats
    dof: int  #: 0 where the test rows are too few to tell

    @property
    def stderr(self) -> Floats:
        """Each sum's standard error; infinite where it is unknown."""
        found = np.sqrt((self.deviations**2).sum(axis=0))
        return found if self.dof else np.full_like(found, np.inf)

    def reach(self, level: float = 0.95) -> Floats:
        """Half the width of each sum's interval, from Student's t."""
        from scipy.special import stdtrit

        require_level(level)
        return stdtrit(max(self.dof, 1), (1 + level) / 2) * self.stderr


def sum_errors(problem: Problem, settings: Settings, members: Any) -> SumErrors:
    """The errors of ``members @ values``, at about the cost of one valuation.

    `members` is a (sums, players) matrix, dense or sparse, such as `membership` makes. Where values
    are sampled, the errors include the sampling.
    """
    data, game = problem.scored, problem.game()
    settings = replace(settings, method=problem.model.method or settings.method, checkpoint=None)
    planner = settings.planner(game, problem.players.tiers)
    additive = planner.closed_form is not None
    fold_of, stratum = _folds(data, problem.balanced, additive, settings.generator())
    if len(stratum) == stratum[-1] + 1:
        return SumErrors(np.zeros((1, members.shape[0])), 0)
    weights: Array = np.bincount(fold_of, data.test_weights)
    if problem.model.one_fit:
        values = _of_trees(game, fold_of, weights)
    else:
        values = _of_each_fold(problem, _for_each(settings, planner, len(weights)), fold_of)
    twins = problem.twins()
    shared = values if twins is None else (shared_equally(twins, each) for each in values)
    sums = np.array([members @ np.nan_to_num(each) for each in shared])

    within = weights / np.bincount(stratum, weights)[stratum]
    means = (membership(stratum) @ (within[:, None] * sums))[stratum]
    left = 1 - np.bincount(stratum, within**2)[stratum]  # the mean takes up some of the spread
    scale = weights / np.sqrt(np.maximum(left, 1e-12))
    return SumErrors(scale[:, None] * (sums - means), int(len(stratum) - stratum[-1] - 1))


def membership(group_of: Ints, groups: int | None = None) -> Any:
    """The sparse (groups, players) matrix that sums the players of each group."""
    from scipy.sparse import csr_array

    count = len(group_of)
    shape = int(group_of.max()) + 1 if groups is None else groups, count
    return csr_array((np.ones(count), (group_of, np.arange(count))), shape=shape)


def _folds(
    data: Dataset, balanced: bool, additive: bool, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Each test row's fold, and each fold's stratum.

    Balanced weights fix the classes' shares, so that only the spread within a class is error.
    """
    test, counted = data.scored, data.test_weights > 0
    fold_of = np.zeros(len(test), np.int64)
    if not additive:  # a score such as the AUC needs every class in every fold
        sizes = np.unique(test.y[counted], return_counts=True)[1]
        least = int(counted.sum() // 2 if data.classes is None else sizes.min())
        dealt = folds(test.take(np.flatnonzero(counted)), max(min(_FEW_FOLDS, least), 1), rng)
        fold_of[counted] = np.unique(dealt, return_inverse=True)[1]
        return fold_of, np.zeros(fold_of.max() + 1, np.int64)
    strata = np.unique(test.y[counted] * balanced, return_inverse=True)[1]
    sizes = np.bincount(strata)
    counts = np.minimum(sizes, max(_FOLDS // len(sizes), 3))
    by_key = np.argsort(test.own_keys[counted], kind="stable")  # whatever the input order
    shuffled = by_key[rng.permutation(len(by_key))]
    places = np.argsort(shuffled[np.argsort(strata[shuffled], kind="stable")])
    fold_of[counted] = (np.cumsum(counts) - counts)[strata] + places % counts[strata]
    return fold_of, np.repeat(np.arange(len(sizes)), counts)


def _for_each(settings: Settings, planner: Planner, count: int) -> Settings:
    """Settings under which `count` folds together are as precise as the whole."""
    if planner.closed_form is not None:
        return settings
    work = planner.assign(settings.budget, settings.tol, settings.max_seconds)
    if all(one.estimator.exact for one in work):
        return settings
    least = 1 + len(planner.precedence) + sum(one.least for one in work)
    budget = sum(one.budget for one in work) / count
    return replace(
        settings,
        budget=max(int(budget), least) if math.isfinite(budget) else None,
        tol=settings.tol and settings.tol * math.sqrt(count),
        max_seconds=settings.max_seconds and settings.max_seconds / count,
    )


def _of_each_fold(problem: Problem, settings: Settings, fold_of: Ints) -> Iterator[Floats]:
    """The values on each fold alone."""
    data, count, seed = problem.scored, int(fold_of.max()) + 1, settings.seed()
    data = replace(data, prior=data.test_summary)  # a guess is the same on every fold
    for fold in range(count):
        rows = problem.row_game(data.with_tests(np.flatnonzero(fold_of == fold)))
        own = replace(settings, rng=seed + fold + 1, progress=False)
        yield solve(own.planner(problem.game(rows), problem.players.tiers), own).completed().values


def _of_trees(game: Any, fold_of: Ints, weights: Floats) -> Iterator[Array]:
    """The same from one pass over the trees, which keeps a column for each fold."""
    from apportion.models.trees.in_run import Tally  # this loads kernels

    within = game.data.test_weights / weights[fold_of]
    tally = Tally(fold_of[:, None], within[:, None], len(weights))
    with game.threads():
        total = sum(game.part(index, tally) for index in range(game.parts))
    return (np.bincount(game.of_row, column) for column in game.finish(total, tally)[0].T)
