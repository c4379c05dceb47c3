"""How often labels are wrong, and so the chance that each one is, whatever their kind."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.interpolate import Akima1DInterpolator

from apportion.core.arrays import Array, Bools, Floats, Ints

_STEP = 0.03  # between the roots of the rates that are tried
LEAST_CHANCE = 0.1  # of a flagged row


class Fit(NamedTuple):
    """How well one rate of wrong labels does."""

    height: float  #: the log likelihood
    share: float  #: the mean chance that it gives


@dataclass(frozen=True, eq=False)
class Profile:
    """For each rate of wrong labels, the best log likelihood and the mean chance that it gives."""

    rates: Floats
    heights: Floats
    shares: Floats
    flat: float = 0.0  #: the log likelihood that the estimate gives up for a higher rate
    misfit: float = 0.0  #: and that the upper bound gives up besides, as no model is exact

    @classmethod
    def of(
        cls, fit: Callable[[float], Fit], highest: float, flat: float = 0.0, misfit: float = 0.0
    ) -> Profile:
        """Climb from almost 0 until the likelihood has clearly fallen."""
        top, fits = np.sqrt(highest), list[Fit]()
        roots = np.linspace(top / 200, top, max(int(top / _STEP), 8))
        for root in roots:
            fits.append(fit(root**2))
            if len(fits) > 3 and max(fits[-2:]).height < max(fits).height - 5 - misfit:
                break
        curves = Akima1DInterpolator(roots[: len(fits)], np.array(fits), method="makima")
        fine = np.linspace(roots[0], roots[len(fits) - 1], 2000)
        heights, shares = curves(fine).T
        return cls(fine**2, heights, shares, flat, misfit)

    @property
    def rate(self) -> float:
        """The estimate."""
        return float(self.rates[self.within(self.flat)][-1])

    @property
    def likeliest(self) -> float:
        """The rate at the peak."""
        return float(self.rates[self.heights.argmax()])

    def within(self, drop: float) -> Bools:
        """The rates that are at most this much less likely than the best."""
        return self.heights >= self.heights.max() - drop

    def doubt(self, reach: float) -> tuple[float, float]:
        """How far the share may be from the estimate's, at this many standard errors."""
        drop = self.flat + reach**2 / 2
        apart = self.shares - self.shares[self.within(self.flat)][-1]
        return apart[self.within(drop)].min(), apart[self.within(drop + self.misfit)].max()


@dataclass(frozen=True, eq=False)
class Noise:
    """What is believed about a set of labels."""

    chance: Floats
    suggested: Array  #: the likeliest other class, or a target
    profile: Profile | None = None
    trusted: int = 0  #: the rows that the belief was checked on
    #: The classes that are too little recognised to be judged.
    protected: Bools = field(default_factory=lambda: np.zeros(0, dtype=bool))
    BY_ROW: ClassVar[tuple[str, ...]]

    def share(self, reach: float) -> tuple[float, float, float]:
        """The share of wrong labels, and its bounds at this many standard errors."""
        share = float(self.chance.mean())
        variance = self.chance @ (1 - self.chance) / len(self.chance) ** 2
        if self.trusted:
            variance += share * (1 - share) / self.trusted
        below, above = self.profile.doubt(reach) if self.profile else (0.0, 0.0)
        luck = reach * math.sqrt(variance)
        low, high = share + below - luck, share + max(above, self._hidden(reach)) + luck
        return share, max(float(low), 0.0), min(float(high), 1.0)

    def flagged(self) -> Bools:
        """The most urgent rows, as many as make the expected F1 highest."""
        urgency = self.chance / (1 - self.chance + 1e-12) * self._harmlessness()
        urgency[self.chance < LEAST_CHANCE] = 0
        order = np.argsort(-urgency)
        found = np.cumsum(self.chance[order])
        last = order[np.argmax(found / (np.arange(1, len(order) + 1) + found[-1]))]
        return (urgency >= urgency[last]) & (urgency > 0)

    def _hidden(self, reach: float) -> float:
        """The share that could be wrong besides, and pass for doubt."""
        return 0.0

    def _harmlessness(self) -> Floats | float:
        """How little is lost if each row is flagged by mistake, in proportion."""
        return 1.0

    def take(self, rows: Ints) -> Self:
        """For some of the rows, as it stands."""
        return replace(self, **{name: getattr(self, name)[rows] for name in self.BY_ROW})

    def among(self, rows: Ints) -> Noise:
        """For some of the rows, under a rate of their own."""
        raise NotImplementedError
