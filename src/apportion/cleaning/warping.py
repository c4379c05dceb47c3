"""The scale on which targets are judged.

Amounts such as sales or claims err in proportion to their size. On their own scale, the large ones
would all look wrong.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from apportion.cleaning.target_noise import uncommon, usual_spread
from apportion.core.arrays import Array, Floats

_ROWS = 20_000
_PLAINNESS = 0.05  # the log likelihood for each row that a bent scale must gain
_SLIPS = 0.005  # their share, for each factor of e
_WILDEST = 1e12  # usual spreads from the median, so that squares fit single precision


@dataclass(frozen=True)
class Warp:
    """Straight within about `width` of `origin` and logarithmic beyond, then in usual spreads."""

    origin: float = 0.0
    width: float | None = None  #: None is straight throughout
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, y: Floats, predicted: Floats) -> Warp:
        """The one under which the errors of these predictions are most alike."""
        rows, warps = uncommon(y)[:_ROWS], [cls()]
        for origin in 0.0, *np.quantile(y, [0.01, 0.5, 0.99], method="nearest"):
            if len(apart := np.abs(y[y != origin] - origin)):
                warps += [cls(origin, width) for width in np.quantile(apart, [0.05, 0.2, 0.5])]
        some, said = y[rows], predicted[rows]
        slips = np.log(_SLIPS) - np.log(np.hypot(usual_spread(some), some - np.median(some)))
        best = max(warps, key=lambda warp: warp._height(some, said, slips))
        bent = best._bent(y)
        return replace(best, centre=np.median(bent), unit=usual_spread(bent))

    def __call__(self, y: Array) -> Floats:
        limit = _WILDEST * self.unit
        return (self._bent(y) - self.centre).clip(-limit, limit) / self.unit

    def undone(self, warped: Floats) -> Floats:
        """On the targets' own scale."""
        bent = self.centre + self.unit * warped
        return bent if self.width is None else self.origin + self.width * np.sinh(bent)

    def _bent(self, y: Array) -> Floats:
        return y if self.width is None else np.arcsinh((y - self.origin) / self.width)

    def _height(self, y: Floats, predicted: Floats, slips: Floats) -> float:
        """The targets' mean log density, if their errors are of one Cauchy distribution.

        A few may be of any order of magnitude instead, with the log density `slips`, so that those
        do not bend the scale.
        """
        errors = np.abs(self._bent(y) - self._bent(predicted))
        scale = np.median(errors[errors > 0]) if errors.any() else 1.0
        heights = np.log(scale / np.pi) - 2 * np.log(np.hypot(scale, errors))
        if self.width is not None:
            heights -= np.log(np.hypot(self.width, y - self.origin))
        return np.logaddexp(heights, slips).mean() + _PLAINNESS * (self.width is None)
