"""From the values of accounts to their claims, and how those would differ on other test rows.

Nobody is billed, so a loss is either forgiven or borne by others. If every loss were forgiven, an
owner could shed its worst rows by splitting into shells. Here splitting buys no more forgiveness,
and the losses of small accounts fall on small accounts first.

Values have the accounts on their last axis, so that many draws are settled at once.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.market.tallies import normalised
from apportion.valuation.sums import SumErrors, membership

CLEAR = 2.0  #: standard errors
_DRAWS, _FEW_DRAWS, _MOST_NUMBERS = 2000, 200, 4 * 10**6
SETTLED = 0.05  #: the part of the total that may still change hands in a settled split
_MOST_GROWTH = 1024
_SMALLER = 4  #: the factor between sizes of accounts that bear their losses apart


@dataclass(frozen=True, eq=False)
class Claims:
    """Accounts, each of one payee in one tier, with what their rows are worth."""

    tier: Ints
    rows: Ints
    values: Floats
    luck: Floats  #: the standard deviation of the value of as many rows, drawn from the tier's

    def harmful(self, values: Floats | None = None) -> Bools:
        """Which accounts are left out."""
        values = self.values if values is None else values
        found = np.zeros(values.shape, dtype=bool)
        for some in self._tiers():
            found[..., some] = _harmful(values[..., some], self.luck[some], self.rows[some])
        return found

    def charges(self, values: Floats) -> Floats:
        """What each account bears, so that the claims of a tier sum to its gain."""
        found = np.zeros(values.shape)
        for some in self._tiers():
            found[..., some] = _charges(values[..., some], self.rows[some])
        return found

    def deflated(self, errors: SumErrors) -> Claims:
        """With values of the size that the true ones likely have: errors add to their squares.

        Shares are ratios, so draws about values that are too large would make them seem too sure.
        """
        counted = ~self.harmful()
        squares, noise = self.values**2 @ counted, (errors.deviations**2).sum(axis=0) @ counted
        scale = np.sqrt(1 - noise / squares) if squares > noise else 0.0
        return replace(self, values=self.values * np.where(counted, scale, 1))

    def drawn_shares(self, errors: SumErrors, payee: Ints, seed: int, growth: int = 1) -> Floats:
        """The (draws, payees) shares on other test samples, `growth` times as large."""
        rng, count = np.random.default_rng(seed), _MOST_NUMBERS // len(payee) // growth
        count = min(max(count, _FEW_DRAWS), _DRAWS)
        widths = np.sqrt(errors.dof / rng.chisquare(errors.dof, (count, 1)) / growth)  # Student's t
        draws = widths * rng.normal(size=(count, len(errors.deviations)))
        shares, payees = [], membership(payee).T
        for some in np.array_split(draws, count * len(payee) // _MOST_NUMBERS + 1):
            values = self.values + some @ errors.deviations
            values[self.harmful(values)] = 0
            shares.append(normalised(np.maximum(values - self.charges(values), 0)) @ payees)
        return np.vstack(shares)

    def growth_to_settle(self, errors: SumErrors, payee: Ints, seed: int) -> int | None:
        """How many times the test rows would leave under `SETTLED` of the total in doubt."""
        growth = 2
        while turnover(self.drawn_shares(errors, payee, seed, growth)) > SETTLED:
            if (growth := 2 * growth) > _MOST_GROWTH:
                return None
        return growth

    def _tiers(self) -> list[Ints]:
        """For each number of accounts, the (tiers, accounts) places of the tiers with it."""
        order, sizes = np.argsort(self.tier, kind="stable"), np.bincount(self.tier)
        size_of = sizes[self.tier[order]]
        return [order[size_of == size].reshape(-1, size) for size in np.unique(size_of)]


def turnover(shares: Floats) -> float:
    """The part of the total that changes hands from one draw to the next, on average."""
    changes = np.diff(shares, axis=0)
    return float((np.abs(changes).sum(axis=1) + np.abs(changes.sum(axis=1))).mean() / 2)


def _charges(values: Floats, rows: Ints) -> Floats:
    """Within each tier. A loss falls in equal parts on accounts of about its size, or smaller.

    Only what those cannot bear goes on to larger ones. Shells are small, so they bear each other's.
    """
    ascending = np.sort(rows)
    middle = (2 * ascending.cumsum(axis=-1) >= rows.sum(axis=-1, keepdims=True)).argmax(axis=-1)
    typical = np.take_along_axis(ascending, middle[:, None], -1)  # the account of the median row
    # Larger accounts stand apart too, or shells that hold most rows would count as typical.
    steps = np.trunc(np.log2(np.maximum(typical, 1) / np.maximum(rows, 1)) / np.log2(_SMALLER))
    charges, left = np.zeros(values.shape), values
    for step in np.unique(steps)[::-1]:
        small = steps >= step
        best = -np.sort(-left * small)
        total = best.sum(axis=-1, keepdims=True)
        above = (best.cumsum(axis=-1) - total) / np.arange(1, rows.shape[1] + 1)
        charge = above.max(axis=-1, keepdims=True) * small
        unborne = np.minimum(total, 0) / np.maximum(small.sum(axis=-1, keepdims=True), 1)
        charges += charge
        left = np.where(small, np.maximum(left - charge, 0) + unborne, left)
    return charges


def _harmful(values: Floats, luck: Floats, rows: Ints) -> Bools:
    """Within each tier, whose accounts lie along the last axis.

    An account does harm if luck explains its loss less often than its part of the tier's rows.
    Those parts add up, so shells are forgiven no more often than their owner would be. Further
    accounts go, the least lucky first, while losses eat over half of what the others add.
    """
    from scipy.special import ndtr

    part, losses = rows / rows.sum(axis=-1, keepdims=True), np.maximum(-values, 0)
    scores = values / np.maximum(luck, 1e-150)
    doubt = np.where(values < 0, ndtr(scores) / part, np.inf)
    order = np.argsort(-doubt, kind="stable")
    borne = np.empty(values.shape)
    np.put_along_axis(borne, order, np.take_along_axis(losses, order, -1).cumsum(axis=-1), -1)
    gains = np.maximum(values, 0).sum(axis=-1, keepdims=True)
    # If the rest clearly lose together and none stands out, those who gain were merely lucky.
    rest = doubt >= 1
    losing = (values * rest).sum(axis=-1) < -CLEAR * np.sqrt((luck**2 * rest).sum(axis=-1))
    outstanding = (ndtr(-scores) / part < ndtr(-CLEAR)).any(axis=-1)
    return ~rest | (borne > gains / 2) | (losing & ~outstanding)[..., None]
