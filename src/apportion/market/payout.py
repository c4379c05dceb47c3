"""The plain split of an amount by given values."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, ColumnLike, Ints
from apportion.core.columns import column, factorize
from apportion.core.errors import InputError, listing, option
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation, require_valuation
from apportion.data.copies import MATERIAL
from apportion.data.keys import labelled_keys
from apportion.data.players import require_players_order
from apportion.data.ties import has_repeats
from apportion.estimators.planner import refuse_baselines
from apportion.market.money import Money
from apportion.market.shares import Ledger
from apportion.market.statement import Statement, digest
from apportion.market.tallies import net

_FEW_ROWS = 20  #: an honest owner of fewer often does no better than guessing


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
    """Split an amount among owners, by given Shapley values. For real money, use `pay`.

    Each tier gets a pool in proportion to what it adds to the score, and the pool goes to the
    tier's owners in proportion to their net values. What loses gets nothing, and nobody is billed.
    Values that show copies within a tier, submitted test rows, or an owner in the first tier who
    does no better than guessing are refused.

    Parameters
    ----------
    result : Valuation
        Shapley values, with or without tiers.
    amount : Decimal, float or str
        What there is to pay.
    owners : array-like, optional
        One for each player. By default the players' ids, which after `groups` are the groups.
    pay_copies : bool, default False
        Split the values as they are, as in Zheng et al. (2024): nothing is refused as a cheat,
        and exact copies of an earlier tier's rows earn their value.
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
    require_valuation(result)
    refuse_baselines(result.rule)
    money = Money.parse(amount, decimals)
    require_players_order(owners, "owners", result)
    owner_of, names = factorize(result.ids if owners is None else owner_column(owners, result.rows))
    tiers = result.tier_names
    paid = Precedence.parse(len(tiers), tiers, tier_order=list(tiers), only_tiers=only_tiers).wanted
    ledger = Ledger(result, owner_of, paid, pay_copies)
    shares = ledger.shares()
    if not pay_copies:
        _refuse_cheats(ledger, owner_of, names)
    amounts = money.split(shares, names)
    low, high = money.bounds(amounts, *ledger.bounds(level))
    record = {
        "rule": "plain split of given values",
        "hashes": {"values": digest(result.values, names[owner_of], result.tiers)},
        "method": result.method,
        "settings": {"pay_copies": pay_copies},
    }
    return Statement(
        total=money.total,
        owners=names,
        rows=np.bincount(owner_of, result.rows * ledger.playing).astype(np.int64),
        copies=np.bincount(owner_of, result.copies * ledger.playing).astype(np.int64),
        values=net(owner_of, ledger.values),
        shares=shares,
        amounts=amounts,
        low=low,
        high=high,
        level=level,
        notes=(*ledger.notes(), *result.notes),
        record=record,
        _tiers=ledger.tier_columns(),
        _accounts=ledger.account_columns(names),
    )


def _refuse_cheats(ledger: Ledger, owner_of: Ints, names: Array) -> None:
    """Refuse a result which itself shows that a cheat would be paid."""
    result, found = ledger.result, []
    hashes = labelled_keys(result.row_hashes, result.tier_index.astype(np.uint64))[ledger.playing]
    if (copies := result.counts.get("copies within a tier")) and has_repeats(hashes):
        found.append(f"{copies:,} rows are copies of others in their tier")
    leaked = result.counts.get("test rows in training", 0)
    if leaked > MATERIAL * result.origin.get("test rows", 0):
        found.append(f"{leaked:,} test rows are among the training rows")
    if (idle := _no_better_than_guessing(ledger, owner_of)).any():
        found.append(f"the rows of {listing(names[idle])} do no better than guessing")
    if found:
        raise InputError(
            f"These values would pay for what adds nothing: {'; '.join(found)}. "
            "Give the rows themselves to ap.pay or `apportion pay`, which pay for none of that. "
            f"To split the values as they are, give {option('pay_copies', True)}."
        )


def _no_better_than_guessing(ledger: Ledger, owner_of: Ints) -> Bools:
    """Which owners in the first tier are paid for filling seats, or for a common label."""
    result, first = ledger.result, ledger.result.tier_index == 0
    if "guess" not in result.origin or result.empty_score or not ledger.paid[0]:
        return np.zeros(owner_of.max() + 1, dtype=bool)
    balanced = result.values if result.origin["balanced"] else result.reweighted_values
    above = net(owner_of, np.where(first, balanced - result.origin["guess"] / first.sum(), 0))
    rows, earned = (net(owner_of, first * each) for each in (result.rows, ledger.values))
    return (above <= 0) & (rows >= _FEW_ROWS) & (earned > MATERIAL * ledger.pools.sum())


def owner_column(owners: Any, rows: Ints) -> Array:
    """One owner for each player. `rows` counts each player's rows."""
    if len(rows) < rows.sum() == np.size(owners):
        raise InputError(
            f"{option('owners')} has an entry for each row, and the players are {len(rows):,} "
            "groups of rows. Give one for each group, or leave it out to pay the groups."
        )
    return column(owners, "owners", len(rows))
