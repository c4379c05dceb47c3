"""Whether a row does harm, does good, or cannot be told from noise."""

from __future__ import annotations

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.dataset import Dataset
from apportion.core.errors import InputError, require_level
from apportion.core.valuation import Valuation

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


def cautious(result: Valuation, data: Dataset, player_of: Ints) -> Valuation:
    """The result, in which no verdict falls on a class that no test row has."""
    if data.classes is None:
        return result
    untested = np.bincount(data.scored.y, data.test_weights, len(data.classes)) == 0
    if not untested.any():
        return result
    players = np.bincount(player_of, untested[data.train.y]) > 0
    return replace(result, reweighted_stderr=np.where(players, np.inf, result.reweighted_stderr))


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
