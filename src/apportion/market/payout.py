"""Split an amount of money among the owners of valued data, exactly to its smallest unit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, Inexact, InvalidOperation
from typing import Any

import numpy as np

from apportion.core.arrays import Array, ColumnLike, Floats, Ints
from apportion.core.columns import column, factorize
from apportion.core.errors import InputError, option, shown
from apportion.core.precedence import Precedence
from apportion.core.printing import table
from apportion.core.results import Tabular, Valuation, freeze, summary
from apportion.data.players import require_players_order
from apportion.market.shares import Ledger, net

_OWNERS_SHOWN = 20
_MOST_DECIMALS = 18
#: Python's default precision, so that a user's own sum of the amounts is exact too.
_EXACT = Context(prec=28, traps=[Inexact, InvalidOperation])
#: Remainders are compared in these steps of a unit, so that rounding noise settles no tie.
_STEPS = 10**6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Statement(Tabular):
    """Who is paid what. Arrays are read-only and list the owners in order of first appearance.

    Attributes
    ----------
    total : Decimal
        What there was to pay.
    owners : ndarray
        Their names, which index `to_frame`.
    rows, copies : ndarray
        Each owner's rows, and how many of them are identical to a row of an earlier tier.
    values : ndarray
        The sum over the owner's rows in the tiers that take part, copies included.
    shares, amounts : ndarray
        The owner's part of the total before rounding, and as Decimals that sum to `total`.
    low, high : ndarray
        An interval for each amount's sampling error. Both ends are the amount where it is exact.
    level : float
        The confidence of that interval.
    notes : tuple of str
        Why anyone gets less than the values suggest.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.payout(ap.shapley(ap.games.Voting([2, 1, 1], 3)), 600).amounts.tolist()
    [Decimal('400.00'), Decimal('100.00'), Decimal('100.00')]
    """

    _INDEX = ("owner",)

    total: Decimal
    owners: Array
    rows: Ints
    copies: Ints
    values: Floats
    shares: Floats
    amounts: Array
    low: Array
    high: Array
    level: float
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        freeze(self)

    def __len__(self) -> int:
        return len(self.owners)

    def _columns(self) -> dict[str, Array]:
        return {
            "owner": self.owners,
            "rows": self.rows,
            "copies": self.copies,
            "value": self.values,
            "share": self.shares,
            "amount": self.amounts,
            "amount_low": self.low,
            "amount_high": self.high,
        }

    def __repr__(self) -> str:
        largest = np.argsort(-self.shares, kind="stable")[:_OWNERS_SHOWN]
        columns = {
            "owner": list(self.owners[largest]),
            "rows": [f"{count:,}" for count in self.rows[largest]],
            "copies": [f"{count:,}" for count in self.copies[largest]],
            "value": [f"{value:.4g}" for value in self.values[largest]],
            "share": [f"{share:.2%}" for share in self.shares[largest]],
            "amount": [f"{amount:,f}" for amount in self.amounts[largest]],
        }
        if (self.low != self.high).any():
            ends = zip(self.low[largest], self.high[largest], strict=True)
            columns[f"{100 * self.level:g}% interval"] = [f"{a:,f} to {b:,f}" for a, b in ends]
        owners = "1 owner" if len(self) == 1 else f"{len(self):,} owners"
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        lines = [f"Payout of {self.total:,f} to {owners}", *table(rows)]
        if hidden := len(self) - len(largest):
            rest = self.total - self.amounts[largest].sum()
            lines.append(f"  and {hidden:,} more, with {rest:,f} in all")
        return summary(lines, self.notes)


def payout(
    result: Valuation,
    amount: Decimal | float | str,
    *,
    owners: ColumnLike | None = None,
    pay_copies: bool = False,
    only_tiers: Sequence[Any] | None = None,
    decimals: int = 2,
    level: float = 0.95,
) -> Statement:
    """Split an amount among owners, by their Shapley values.

    Each tier gets a pool in proportion to what it adds to the score, and the pool goes to the
    tier's owners in proportion to their net values. What loses gets nothing, and nobody is billed.

    Parameters
    ----------
    result : Valuation
        Shapley values, with or without tiers.
    amount : Decimal, float or str
        What there is to pay.
    owners : array-like, optional
        One for each player. By default the players' ids, which after `groups` are the groups.
    pay_copies : bool, default False
        Whether exact copies of an earlier tier's rows earn their value, as in Zheng et al. (2024).
    only_tiers : sequence, optional
        Split the whole amount among these tiers alone.
    decimals : int, default 2
        Decimal places of the currency: 2 for cents, 0 for yen.
    level : float, default 0.95
        The confidence of the interval around an amount that rests on sampled values.

    Returns
    -------
    Statement
        Its amounts sum exactly to `amount`.

    Examples
    --------
    >>> import apportion as ap
    >>> result = ap.shapley(ap.games.Gloves(left=1, right=2))
    >>> ap.payout(result, 100, owners=["left", "right", "right"]).amounts
    array([Decimal('66.67'), Decimal('33.33')], dtype=object)
    """
    if not isinstance(result, Valuation):
        raise InputError(
            f"result is a {type(result).__name__}. Give what value_data or shapley returned."
        )
    money = Money.parse(amount, decimals)
    require_players_order(owners, "owners", result)
    owner_of, names = factorize(result.ids if owners is None else owner_column(owners, result.rows))
    tiers = result.tier_names
    paid = Precedence.parse(len(tiers), tiers, tier_order=list(tiers), only_tiers=only_tiers).wanted
    ledger = Ledger(result, owner_of, paid, pay_copies)
    shares = ledger.shares()
    amounts = money.split(shares, names)
    lowest, highest = ledger.bounds(level)
    low, high = amounts.copy(), amounts.copy()
    unsure = lowest < highest
    low[unsure] = np.minimum(amounts[unsure], money.portions(lowest[unsure]))
    high[unsure] = np.maximum(amounts[unsure], money.portions(highest[unsure]))
    return Statement(
        total=money.total,
        owners=names,
        rows=np.bincount(owner_of, result.rows).astype(np.int64),
        copies=np.bincount(owner_of, result.copies).astype(np.int64),
        values=net(owner_of, ledger.values),
        shares=shares,
        amounts=amounts,
        low=low,
        high=high,
        level=level,
        notes=tuple(ledger.notes()),
    )


def owner_column(owners: Any, rows: Ints) -> Array:
    """One owner for each player. `rows` counts each player's rows."""
    if len(rows) < rows.sum() == np.size(owners):
        raise InputError(
            f"{option('owners')} has an entry for each row, and the players are {len(rows):,} "
            "groups of rows. Give one for each group, or leave it out to pay the groups."
        )
    return column(owners, "owners", len(rows))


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

    def split(self, shares: Floats, names: Array) -> Array:
        """Decimals in proportion to the shares, that sum to the amount.

        Each is rounded down, and the units left over go to the largest remainders. Between equal
        remainders they go to the name that sorts first, so no amount depends on position.
        """
        earning = np.flatnonzero(shares > 0)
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
