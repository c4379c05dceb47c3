"""How much a tier's gain owes to the choice of test rows.

A small tier changes the score of few test rows, or of none, and their spread then understates the
error. So each variance counts two more changes of the size that was seen, one up and one down.
Where all test rows change, that widens an interval about as Student's t would.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.data.dataset import Dataset

_MOMENTS = 4  #: per tier, for test weights w and changes d: the sums of wd, w²d, w²d² and w⁴d⁴
_ROUNDING = 1e-9  #: of a change


class MeanGains:
    """Gains in a score that is a weighted mean over the test rows.

    Args:
        unit: A plausible change in one test row's score, for a tier that changed none.
        empty: Each test row's score with no rows, from which the first tier's changes count.
        empty_score: What the first tier's gain counts from, if that is another score.
    """

    def __init__(
        self,
        data: Dataset,
        tiers: int,
        unit: float,
        empty: Floats | None = None,
        empty_score: float | None = None,
    ):
        self.tiers, self.unit, self.size = tiers, unit, _MOMENTS * tiers
        self.weights = data.test_weights
        #: The weight of each of the rows that a test row stands for.
        self.each = self.weights / (1 if data.test_counts is None else data.test_counts)
        self.mass = float(self.weights @ self.each)
        self.shift = np.zeros(len(self.weights))
        if empty is not None and empty_score is not None:
            guess = float(empty @ self.weights)
            self.shift = self.shift if guess_varies(data, empty_score, guess) else empty - guess

    def moments(self, tests: Ints, tier_of: Ints, changes: Floats) -> Floats:
        """The terms that these changes, each of one test row by one tier, add to the sums."""
        changes = (changes + self.shift[tests] * (tier_of == 0)) / self.unit
        total, one = self.weights[tests] * changes, self.each[tests] * changes
        terms = total, total * self.each[tests], total * one, total * one * one * one
        return np.concatenate([np.bincount(tier_of, term, self.tiers) for term in terms])

    def stderr(self, moments: Floats) -> Floats:
        """Each tier's standard error, from the `moments` of all test rows."""
        mean, linear, square, fourth = moments.reshape(_MOMENTS, -1)
        variance = variance_of_mean(mean, linear, square, self.mass)
        return self.unit * _widened(variance, square, fourth, self.mass)


def guess_varies(data: Dataset, empty_score: float, guess: float) -> bool:
    """Whether another test sample would move `empty_score`, given the score of a guess."""
    is_guess = np.isclose(empty_score, guess, rtol=1e-9, atol=1e-15)
    return bool(is_guess) and (data.classes is None or not data.is_balanced)


def variance_of_mean(mean: Floats, linear: Floats, square: Floats, mass: Any) -> Floats:
    """That of a weighted mean of x, from the sums of wx, w²x, w²x² and w². NaN for one x."""
    spread = np.maximum(square - mean * (2 * linear - mean * mass), 0)
    return spread / np.where(mass < 1 - 1e-12, 1 - mass, np.nan)


def stderr_from_folds(deviations: Floats, scores: Floats, weights: Floats) -> Floats:
    """Each tier's standard error, from (tiers, folds) terms whose squares sum to its variance."""
    unit = float(np.abs(scores[:2]).max()) or 1.0
    squares = (deviations / unit) ** 2
    square = squares.sum(axis=1)
    return unit * _widened(square, square, (squares**2).sum(axis=1), float(weights @ weights))


def _widened(variance: Floats, square: Floats, fourth: Floats, mass: float) -> Floats:
    seen = square > (_ROUNDING * mass) ** 2
    change = np.divide(fourth, square, out=np.full(len(square), mass**2), where=seen)
    return np.sqrt(variance + 2 * change)
