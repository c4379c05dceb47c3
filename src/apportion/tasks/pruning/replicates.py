"""Test-set errors and balanced values for games without a closed form.

The rows are valued again on disjoint folds of the test rows. What the folds' values differ by,
beyond their sampling error, is due to the test rows.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.dataset import balance
from apportion.core.rules import LARGE_COALITIONS
from apportion.core.valuation import Valuation
from apportion.estimators.base import Estimator
from apportion.estimators.by_size import BySize
from apportion.estimators.methods import parse_method
from apportion.estimators.permutation import Permutation
from apportion.games.scores import plain_scoring
from apportion.tasks.pruning.splits import folds
from apportion.tasks.study import Study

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
