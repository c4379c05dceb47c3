"""Amounts of money, split exactly to their smallest unit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Context, Decimal, Inexact, InvalidOperation
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats
from apportion.core.errors import InputError, option, shown

_MOST_DECIMALS = 18
#: Python's default precision, so that a user's own sum of the amounts is exact too.
_EXACT = Context(prec=28, traps=[Inexact, InvalidOperation])
#: Remainders are compared in these steps of a unit, so that rounding noise settles no tie.
_STEPS = 10**6


@dataclass(frozen=True)
class Money:
    """An amount to pay."""

    units: int
    decimals: int

    @classmethod
    def parse(cls, amount: Any, decimals: int) -> Money:
        """Check the user's amount. It is never rounded by more than a float's own error."""
        if not isinstance(decimals, int | np.integer) or not 0 <= decimals <= _MOST_DECIMALS:
            raise InputError(
                f"{option('decimals', decimals)} is no count of decimal places. "
                f"Give a whole number from 0 to {_MOST_DECIMALS}."
            )
        decimals = int(decimals)
        if isinstance(amount, float):  # 0.1 + 0.2 means 0.30
            rounded = round(amount, decimals)
            amount = rounded if abs(amount - rounded) <= 4 * math.ulp(amount) else amount
        try:
            number = Decimal(str(amount), _EXACT)
            if 0 <= number < 10 ** (_EXACT.prec - decimals):
                whole = number.scaleb(decimals, _EXACT).quantize(Decimal(1), context=_EXACT)
                return cls(int(whole), decimals)
        except Inexact:
            raise InputError(
                f"The amount {amount} cannot be paid with {decimals} decimal places. "
                f"Round it, or set {option('decimals')} for your currency."
            ) from None
        except InvalidOperation:
            pass
        raise InputError(
            f"The amount is {shown(amount)}. Give a plain number of at least 0 and at most "
            f"{_EXACT.prec} digits, such as 10000 or 2500.50."
        )

    @property
    def total(self) -> Decimal:
        """The whole amount."""
        return self._decimals([self.units])[0]

    def portions(self, shares: Floats) -> Array:
        """Each share of the amount, to the nearest unit."""
        return self._decimals(
            [min(round(share * self.units), self.units) for share in shares.tolist()]
        )

    def bounds(self, amounts: Array, lowest: Floats, highest: Floats) -> tuple[Array, Array]:
        """The amounts at these shares. They hold `amounts`, and equal them where shares agree."""
        low, high, unsure = amounts.copy(), amounts.copy(), lowest < highest
        low[unsure] = np.minimum(amounts[unsure], self.portions(lowest[unsure]))
        high[unsure] = np.maximum(amounts[unsure], self.portions(highest[unsure]))
        return low, high

    def split(self, shares: Floats, names: Array) -> Array:
        """Decimals in proportion to the shares, that sum to the amount; zeros if all shares are.

        Each is rounded down, and the units left over go to the largest remainders. Between equal
        remainders they go to the name that sorts first, so no amount depends on position.
        """
        if not (earning := np.flatnonzero(shares > 0)).size:
            return self._decimals([0] * len(shares))
        weights = np.ceil(shares[earning] * 2.0**62).astype(np.int64).astype(object)
        quotas, whole = weights * self.units, weights.sum()
        units = np.zeros(len(shares), dtype=object)
        units[earning] = quotas // whole
        if left := self.units - units.sum():
            remainders = np.rint((quotas % whole / whole).astype(np.float64) * _STEPS)
            least = np.sort(remainders)[-left]
            above, tied = earning[remainders > least], earning[remainders == least]
            by_name = sorted(tied, key=lambda owner: (str(names[owner]), repr(names[owner])))
            units[[*above, *by_name][:left]] += 1
        return self._decimals(units)

    def _decimals(self, units: Any) -> Array:
        amounts = (Decimal(count).scaleb(-self.decimals, _EXACT) for count in units)
        return np.fromiter(amounts, dtype=object, count=len(units))
