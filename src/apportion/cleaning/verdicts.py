"""Whether a row does harm, does good, or cannot be told from noise.

Test-set errors and balanced values for games without a closed form.

The rows are valued again on disjoint folds of the test rows. What the folds' values differ by,
beyond their sampling error, is due to the test rows.
"""

from __future__ import annotations

from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, require_level
from apportion.core.results import Valuation
from apportion.core.rules import LARGE_COALITIONS
from apportion.data.dataset import balance
from apportion.data.splits import folds
from apportion.estimators.base import Estimator
from apportion.estimators.by_size import BySize
from apportion.estimators.methods import parse_method
from apportion.estimators.permutation import Permutation
from apportion.models.scores import plain_scoring
from apportion.valuation.problem import Study

VERDICTS = HARMFUL, UNSURE, HELPFUL, UNVALUED = ("harmful", "unsure", "helpful", "not valued")

_ROUNDING = 1e-12  # of the largest value: what is left of a sum that should be 0
#: Of a tier's mean absolute value. Test rows far from a row all give it a trace of the same sign.
_NEGLIGIBLE = 0.05


def verdicts(result: Valuation, level: float = 0.95) -> Array:
    """The word "harmful", "unsure", "helpful" or "not valued" for each player.

    A player is harmful if its value lies below 0 by more than sampling and the choice of test rows
    can explain, and its `reweighted_values` does too. Without the second condition, most of a rare
    class and the extremes of a continuous target would be harmful. Helpful is the mirror image.
    A value under a twentieth of the usual size in its tier gets no verdict.

    Args:
        result: Exact nearest-neighbour values, or the `valuation` of `apportion.prune`.
        level: The confidence of the two-sided interval that must lie on one side of 0.
    """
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


FOLDS = 4


def with_test_errors(result: Valuation, study: Study) -> Valuation:
    """The study's result with the fields that verdicts need, unless its test rows are too few."""
    data = study.data
    rows, classes = data.scored, data.classes is not None
    fold_of = np.where(data.test_weights > 0, folds(rows, FOLDS, study.generator()), -1)
    parts = [np.flatnonzero(fold_of == fold) for fold in range(FOLDS)]
    if any(len(np.unique(rows.y[part])) < 2 for part in parts):
        return result
    limits = _limits(result, study)
    plain = _values([study.tested_on(part).but(**limits) for part in parts], study.settings.seed())
    found: dict[str, Any] = {"test_stderr": np.sqrt(_test_variance(plain, result.tier_index))}
    if classes or study["method"] != "gradient":
        other = _values(
            [_reweighted(study, part).but(**limits) for part in parts], study.settings.seed()
        )
        variance = _test_variance(other, result.tier_index) + _sampling_variance(other) / FOLDS
        found["reweighted_values"] = np.mean([run.values for run in other], axis=0)
        found["reweighted_stderr"] = np.sqrt(variance)
    return replace(result, **found)


def _values(studies: list[Study], seed: int) -> list[Valuation]:
    return [study.but(rng=seed + number).value() for number, study in enumerate(studies, 1)]


def _reweighted(study: Study, part: Ints) -> Study:
    """The study whose values on these test rows are the `reweighted_values`."""
    data = study.data
    if data.classes is None:
        rule = study["rule"] if study["rule"].name == "loo" else LARGE_COALITIONS
        return study.tested_on(part).but(rule=rule, method="auto", order_weights=None)
    y, equal = data.scored.y, np.ones(len(part))
    if plain_scoring(study["scoring"], data) == "balanced_accuracy":
        return study.tested_on(part, equal).but(scoring="accuracy")
    if data.is_balanced:
        return study.tested_on(part, equal)
    return study.tested_on(part, balance(data.test_weights[part], y[part]))


def _limits(result: Valuation, study: Study) -> dict[str, Any]:
    """Keywords under which all folds together are as precise as the result."""
    if result.stopped == "exact":
        return {}
    samplers: list[Estimator | str] = [BySize(), Permutation()]
    if study["method"] != "gradient":
        samplers.append(parse_method(study["method"]))
    least = 1 + sum(
        1 + max(one.least_budget(players) for one in samplers if isinstance(one, Estimator))
        for players in np.bincount(result.tier_index).tolist()
    )
    return {"budget": max(result.evaluations // FOLDS, least), "tol": None, "max_seconds": None}


def _sampling_variance(runs: list[Valuation]) -> Floats:
    return np.mean([run.stderr**2 for run in runs], axis=0)


def _test_variance(runs: list[Valuation], tier_of: Ints) -> Floats:
    """Of the folds' mean. A few folds can agree by luck, so it is at least the tier's mean."""
    excess = np.var([run.values for run in runs], axis=0, ddof=1) - _sampling_variance(runs)
    typical = np.bincount(tier_of, excess) / np.bincount(tier_of)
    return np.maximum(excess, typical.clip(min=0)[tier_of]) / FOLDS
