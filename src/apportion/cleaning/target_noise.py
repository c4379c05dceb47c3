"""The chance that a target is wrong.

A true target lies about its prediction, with heavy tails and a spread that varies by row. A wrong
one ignores the features: it is like another row's, or lies far out, as a slip of the unit does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar, nnls

from apportion.cleaning.noise import Noise, Profile
from apportion.core.arrays import Array, Floats, Ints

_TAILS = 4  # degrees of freedom of a true target's error
_FAR_OUT = 0.2  # the share of wrong targets that are like no other
_FIT_ROWS = 20_000


@dataclass(frozen=True, eq=False, kw_only=True)
class TargetNoise(Noise):
    """Labels that are quantities."""

    odds: Floats  #: each target's density if it is wrong, over that if it is right
    BY_ROW = "chance", "suggested", "odds"

    @classmethod
    def of(cls, y: Floats, predicted: Floats, spreads: Floats) -> TargetNoise:
        """`spreads` need only be in proportion to the rows' usual errors."""
        errors, wrong = (y - predicted) / spreads, _density(y) * spreads

        def odds(scale: float, rows: slice) -> Floats:
            squares = (errors[rows].clip(-1e12, 1e12) / np.exp(scale)) ** 2
            right = stats.t.pdf(0, _TAILS) * (1 + squares / _TAILS) ** (-(_TAILS + 1) / 2)
            return wrong[rows] * np.exp(scale) / right

        def best(rate: float) -> tuple[float, float]:
            def loss(scale: float) -> float:
                return -float(np.log(rate + (1 - rate) / odds(scale, slice(_FIT_ROWS))).sum())

            found = minimize_scalar(loss, bounds=(-2, 2), options={"xatol": 0.003})
            return -found.fun, found.x

        rates = Profile.of(lambda rate: best(rate)[0], 0.5)
        return cls._given(odds(best(rates.ends(0)[0])[1], slice(None)), predicted, rates)

    @classmethod
    def _given(cls, odds: Floats, predicted: Floats, rates: Profile) -> TargetNoise:
        rate = rates.ends(0)[0]
        return cls(rate * odds / (rate * odds + 1 - rate), predicted, rate, rates, odds=odds)

    def among(self, rows: Ints) -> TargetNoise:
        odds = self.odds[rows]
        rates = Profile.of(lambda rate: np.log(1 - rate + rate * odds).sum(), 0.98)
        return self._given(odds, self.suggested[rows], rates)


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


def usual_spread(y: Floats) -> float:
    """A spread that outliers do not move, unless they are all the spread there is."""
    apart = np.abs(y - np.median(y))
    return float(np.median(apart[apart > 0])) if apart.any() else 1.0


def _density(y: Floats) -> Floats:
    """That of a wrong target, at each given one."""
    spread = usual_spread(y)
    knots = np.quantile(y, np.linspace(0, 1, 513))
    smooth = stats.t.pdf(knots[:, None], _TAILS, knots[1::2], spread / 4).mean(axis=1)
    outside = (y < knots[1]) | (y > knots[-2])
    like = np.interp(y, knots, smooth)
    like[outside] = stats.t.pdf(y[outside, None], _TAILS, knots[1::2], spread / 4).mean(axis=1)
    far = stats.cauchy.pdf(y, np.median(y), 3 * spread)
    return ((1 - _FAR_OUT) * like + _FAR_OUT * far).clip(min=1e-100)
