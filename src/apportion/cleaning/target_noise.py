"""The chance that a target is wrong.

A true target lies about its prediction, with heavy tails and a spread that varies by row. A wrong
one ignores the features: it is like another row's, or lies far out, as a slip of the unit does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from scipy.optimize import minimize, nnls

from apportion.cleaning.noise import Fit, Noise, Profile
from apportion.core.arrays import Array, Floats, Ints

_TAILS = 4  # degrees of freedom of a true target's error
_PEAK = 0.375  # of that error's density
#: Of the peak, for a wrong target. Else a common value, such as 0, would look wrong even where it
#: is predicted, and so would all targets that the features say little about.
_DENSEST = 0.3
_FIT_ROWS = 20_000
_PRIOR_ROWS = 10  # taken as right, or a few dozen unpredictable targets would look half wrong


@dataclass(frozen=True, eq=False, kw_only=True)
class TargetNoise(Noise):
    """Labels that are quantities."""

    #: Each target's density if it is wrong, over that if it is right. NaN where its chance holds
    #: whatever the others' rate is.
    odds: Floats
    BY_ROW = "chance", "suggested", "odds"

    @classmethod
    def of(cls, y: Floats, predicted: Floats, spreads: Floats) -> TargetNoise:
        """`spreads` need only be in proportion to the rows' usual errors."""
        squares, (like, far) = ((y - predicted) / spreads).clip(-1e12, 1e12) ** 2, _densities(y)
        some = uncommon(y)[:_FIT_ROWS]

        def densities(numbers: Floats, rows: Ints | slice) -> tuple[Floats, Floats]:
            """If wrong and if right, for a scale of the spreads and a share that is far out."""
            scale, share = np.exp(numbers[0]), numbers[1]
            right = _PEAK * (1 + squares[rows] / scale**2 / _TAILS) ** (-(_TAILS + 1) / 2) / scale
            wrong = ((1 - share) * like[rows] + share * far[rows]) * spreads[rows]
            return np.minimum(wrong, _DENSEST * _PEAK / scale), right

        def best(rate: float) -> tuple[Floats, float]:
            def loss(numbers: Floats) -> float:
                wrong, right = densities(numbers, some)
                return -float(np.log(rate * wrong + (1 - rate) * right).sum())

            found = minimize(loss, [-0.3, 0.2], bounds=[(-2, 2), (0.02, 0.98)], tol=1e-7)
            return found.x, -found.fun

        def fit(rate: float) -> Fit:
            numbers, height = best(rate)
            share = _chance(np.divide(*densities(numbers, some)), rate).mean()
            return Fit(height + _PRIOR_ROWS * np.log1p(-rate), share)

        rates = Profile.of(fit, 0.5)
        odds = np.divide(*densities(best(rates.rate)[0], slice(None)))
        return cls(_chance(odds, rates.rate), predicted, rates, odds=odds)

    def among(self, rows: Ints) -> TargetNoise:
        some = self.take(rows)

        def chance(rate: float) -> Floats:
            return np.where(np.isnan(some.odds), some.chance, _chance(some.odds, rate))

        rates = Profile.of(
            lambda r: Fit(np.nansum(np.log(1 - r + r * some.odds)), chance(r).mean()), 0.98
        )
        return replace(some, chance=chance(rates.rate), profile=rates)


def _chance(odds: Floats, rate: float) -> Floats:
    return rate * odds / (rate * odds + 1 - rate)


def pooled(predictions: Sequence[Array], y: Floats, weights: Floats) -> Floats:
    """The mix of the members' predictions with about the least absolute error."""
    columns = np.hstack(predictions)
    centre = np.median(y)
    some = np.flatnonzero(weights)[:_FIT_ROWS]
    A, b = columns[some] - centre, y[some] - centre
    mix = np.full(A.shape[1], 1 / A.shape[1])
    for _ in range(5):
        errors = np.abs(A @ mix - b)
        roots = np.sqrt(weights[some] / np.maximum(errors, np.median(errors) + 1e-12))
        mix = nnls(A * roots[:, None], b * roots, maxiter=1000)[0]
    return centre + (columns - centre) @ mix


def uncommon(y: Floats) -> Ints:
    """The rows, without those of a target that a fifth of all have, such as 0.

    That one is often predicted exactly, beside which any other error would look wrong.
    """
    values, counts = np.unique(y, return_counts=True)
    is_common = len(y) / 5 < counts.max() < len(y)
    return np.flatnonzero(y != values[counts.argmax()]) if is_common else np.arange(len(y))


def usual_spread(y: Floats) -> float:
    """A spread that outliers do not move, unless they are all the spread there is."""
    apart = np.abs(y - np.median(y))
    return float(np.median(apart[apart > 0])) if apart.any() else 1.0


def _densities(y: Floats) -> tuple[Floats, Floats]:
    """At each target: that of the others, and that of a target far out."""
    spread = usual_spread(y)
    knots = np.quantile(y, np.linspace(0, 1, 513))
    smooth = stats.t.pdf(knots[:, None], _TAILS, knots[1::2], spread / 4).mean(axis=1)
    outside = (y < knots[1]) | (y > knots[-2])
    like = np.interp(y, knots, smooth)
    like[outside] = stats.t.pdf(y[outside, None], _TAILS, knots[1::2], spread / 4).mean(axis=1)
    return like, stats.cauchy.pdf(y, np.median(y), 3 * spread).clip(min=1e-50)
