"""Whether a row does harm, does good, or cannot be told from noise.

A game without a closed form is valued again on disjoint folds of the test rows. What the folds'
values differ by, beyond their sampling error, is due to the test rows.
"""

from __future__ import annotations

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, require_level
from apportion.core.results import Valuation, require_valuation
from apportion.core.rules import LARGE_COALITIONS
from apportion.data.dataset import balance
from apportion.data.splits import folds
from apportion.engine.settings import Settings
from apportion.estimators.base import Estimator
from apportion.estimators.by_size import BySize
from apportion.estimators.permutation import Permutation
from apportion.estimators.planner import parse_method
from apportion.valuation.problem import Problem

VERDICTS = HARMFUL, UNSURE, HELPFUL, UNVALUED = ("harmful", "unsure", "helpful", "not valued")

FOLDS = 4
_ROUNDING = 1e-12  # of the largest value: what is left of a sum that should be 0
#: Of a tier's mean absolute value. Test rows far from a row all give it a trace of the same sign.
_NEGLIGIBLE = 0.05


def verdicts(result: Valuation, level: float = 0.95) -> Array:
    """The word "harmful", "unsure", "helpful" or "not valued" for each player.

    A player is harmful if its value lies below 0 by more than sampling and the choice of test rows
    can explain, and its `reweighted_values` does too. Without the second condition, most of a rare
    class and the extremes of a continuous target would be harmful. Helpful is the mirror image.
    A value under a twentieth of the usual size in its tier gets no verdict.

    Parameters
    ----------
    result : Valuation
        Exact nearest-neighbour values, or the `valuation` of `prune`.
    level : float, default 0.95
        The confidence of the two-sided interval that must lie on one side of 0.

    Returns
    -------
    numpy.ndarray of str

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> X = np.arange(40.0)[:, None] ** 1.1
    >>> y = np.arange(40) >= 20
    >>> y[7] = True
    >>> np.flatnonzero(ap.verdicts(ap.value_data(X, y)) == "harmful")
    array([7])
    """
    require_valuation(result)
    if not has_verdicts(result):
        raise InputError(
            "These values do not say how much they depend on the test rows, so they allow no "
            "verdict. Use ap.prune, which measures that for any model."
        )
    errors = normal_reach(level)
    sampling = result.interval(level)[1] - result.values if (result.stderr > 0).any() else 0.0
    signs = _signs(result.values, np.hypot(sampling, errors * result.test_stderr), result)
    if not np.isnan(result.reweighted_values).all():
        signs *= signs == _signs(
            result.reweighted_values, errors * result.reweighted_stderr, result
        )
    return np.array(VERDICTS, dtype=object)[np.where(np.isnan(result.values), 3, signs + 1)]


def has_verdicts(result: Valuation) -> bool:
    """Whether the result knows its test-set error."""
    return bool(np.isfinite(result.test_stderr).any())


def kindest_values(result: Valuation) -> Floats:
    """Each player's value under the weighting of the classes that favours it."""
    return np.fmax(result.values, result.reweighted_values)


def worst_first(result: Valuation, found: Array) -> Array:
    """The valued players: the harmful ones, then the others, each by their kindest value."""
    valued = np.flatnonzero(~np.isnan(result.values))
    return valued[np.lexsort((kindest_values(result)[valued], found[valued] != HARMFUL))]


def normal_reach(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    require_level(level)
    return NormalDist().inv_cdf((1 + level) / 2)


def _signs(values: Floats, reach: Floats, result: Valuation) -> Ints:
    """The sign of each value that is clear of 0 and not negligible in its tier; else 0."""
    sizes, tiers = np.nan_to_num(np.abs(values)), result.tier_index
    usual = (np.bincount(tiers, sizes) / np.bincount(tiers))[tiers]
    clear = (sizes - reach > _ROUNDING * sizes.max()) & (sizes > _NEGLIGIBLE * usual)
    return np.where(clear, np.sign(values), 0).astype(np.int64)


def with_test_errors(result: Valuation, problem: Problem, settings: Settings) -> Valuation:
    """The result with the fields that verdicts need, unless the test rows are too few."""
    data, seed = problem.data, settings.seed()
    fold_of = np.where(data.test_weights > 0, folds(data.scored, FOLDS, settings.generator()), -1)
    parts = [np.flatnonzero(fold_of == fold) for fold in range(FOLDS)]
    if any(len(np.unique(data.scored.y[part])) < 2 for part in parts):
        return result
    settings = _for_each_fold(result, problem, settings)

    def valued(problems: list[Problem], settings: Settings) -> list[Valuation]:
        return [one.value(replace(settings, rng=seed + n)) for n, one in enumerate(problems, 1)]

    plain = [problem.tested_on(part) for part in parts]
    errors = np.sqrt(_test_variance(valued(plain, settings), result.tier_index))
    if data.classes is not None:
        other = valued([_rebalanced(problem, part) for part in parts], settings)
    elif problem.model.order_matters or settings.rule.name == "loo":
        return replace(result, test_stderr=errors)
    else:
        by_size = replace(settings, rule=LARGE_COALITIONS, method="auto")
        other = valued([one.without_order() for one in plain], by_size)
    variance = _test_variance(other, result.tier_index) + _sampling_variance(other) / FOLDS
    return replace(
        result,
        test_stderr=errors,
        reweighted_values=np.mean([run.values for run in other], axis=0),
        reweighted_stderr=np.sqrt(variance),
    )


def _rebalanced(problem: Problem, part: Ints) -> Problem:
    """On these test rows with balanced classes, or with plain ones if its own are balanced."""
    data, equal = problem.data, np.ones(len(part))
    if problem.model.score_name(data, problem.options.scoring) == "balanced_accuracy":
        return problem.tested_on(part, equal).scored_by("accuracy")
    if data.is_balanced:
        return problem.tested_on(part, equal)
    return problem.tested_on(part, balance(data.test_weights[part], data.scored.y[part]))


def _for_each_fold(result: Valuation, problem: Problem, settings: Settings) -> Settings:
    """Limits under which all folds together are as precise as the result."""
    settings = replace(settings, checkpoint=None)
    if result.stopped == "exact":
        return settings
    named = [] if problem.model.order_matters else [parse_method(settings.method)]
    samplers = [one for one in (BySize(), Permutation(), *named) if isinstance(one, Estimator)]
    least = 1 + sum(
        1 + max(one.least_budget(players) for one in samplers)
        for players in np.bincount(result.tier_index).tolist()
    )
    budget = max(result.evaluations // FOLDS, least)
    return replace(settings, budget=budget, tol=None, max_seconds=None)


def _sampling_variance(runs: list[Valuation]) -> Floats:
    return np.mean([run.stderr**2 for run in runs], axis=0)


def _test_variance(runs: list[Valuation], tier_of: Ints) -> Floats:
    """Of the folds' mean. A few folds can agree by luck, so it is at least the tier's mean."""
    excess = np.var([run.values for run in runs], axis=0, ddof=1) - _sampling_variance(runs)
    typical = np.bincount(tier_of, excess) / np.bincount(tier_of)
    return np.maximum(excess, typical.clip(min=0)[tier_of]) / FOLDS
