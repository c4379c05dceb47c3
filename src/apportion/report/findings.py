"""Everything that a report shows, computed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.cleaning.pruning import prune_study, require_options
from apportion.cleaning.result import Pruning
from apportion.core.errors import InputError, option
from apportion.core.results import Valuation
from apportion.data.prepare import require_same_order
from apportion.market.money import Money
from apportion.market.payout import Statement, owner_column, payout
from apportion.market.shares import require_shapley
from apportion.valuation.curves import Curves
from apportion.valuation.problem import Study

_MOST_COLUMNS = 6  # to plot against, which bounds the size of the page


@dataclass(frozen=True)
class Payment:
    """The arguments for `payout`."""

    amount: Any
    owners: Any
    pay_copies: bool
    decimals: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """The results behind a report."""

    valuation: Valuation  #: from all test rows, so the same as `value_data` gives
    ordinary: Valuation | None  #: the same players without tiers; None if there are none
    pruning: Pruning
    curves: Curves | None  #: None if no rows were held out
    statement: Statement | None  #: of 100 if no amount was given; None if nobody is paid
    is_priced: bool  #: whether an amount was given
    refusal: str | None  #: why nobody can be paid
    against: Mapping[str, Any]


def investigate(
    study: Study, payment: Payment, against: Any, holdout: float, level: float
) -> Findings:
    """Check all that can be checked, then do the work."""
    require_options(holdout, level)
    columns, pays = _columns(against, study), _pays(payment, study)
    valuation = study.value()
    statement, refusal = _statement(valuation, payment, level) if pays else (None, None)
    pruning = prune_study(study, holdout, level, valuation)
    return Findings(
        valuation=valuation,
        ordinary=_ordinary(study) if len(study.tiers) > 1 else None,
        pruning=pruning,
        curves=pruning.curves(steps=10, up_to=0.5) if pruning.evidence else None,
        statement=statement,
        is_priced=payment.amount is not None,
        refusal=refusal,
        against=columns,
    )


def _columns(against: Any, study: Study) -> dict[str, Any]:
    if against is None:
        return {}
    if not isinstance(against, Mapping) and not hasattr(against, "columns"):
        raise InputError('against takes columns by name, as in {"angle": angles}, or a frame.')
    names = list(getattr(against, "columns", against))
    if len(names) > _MOST_COLUMNS or (names and study["groups"] is not None):
        raise InputError(
            f"{option('against')} takes up to {_MOST_COLUMNS} columns, and values of single rows. "
            f"Name fewer, or leave out {option('groups')}."
        )
    for name in names:
        require_same_order(against[name], f"against[{name!r}]", study["X"])
        if np.shape(against[name]) != study.ids.shape:
            raise InputError(f"Give {name!r} one entry for each of the {len(study.ids):,} rows.")
    return {str(name): against[name] for name in names}


def _pays(payment: Payment, study: Study) -> bool:
    """Whether the report has payouts."""
    rule = study["rule"].name
    if payment.amount is None and payment.owners is None:
        return study["groups"] is not None and rule == "shapley"
    require_shapley(rule)
    Money.parse(100 if payment.amount is None else payment.amount, payment.decimals)
    if payment.owners is not None:
        require_same_order(payment.owners, "owners", study["X"])
        owner_column(payment.owners, np.bincount(study.player_of))
    return True


def _statement(
    valuation: Valuation, payment: Payment, level: float
) -> tuple[Statement | None, str | None]:
    options = vars(replace(payment, amount=100, decimals=2) if payment.amount is None else payment)
    if payment.owners is not None:  # their order was checked against the rows, not against `ids`
        options = options | {"owners": owner_column(payment.owners, valuation.rows)}
    valued = np.unique(valuation.tier_index[~np.isnan(valuation.values)])
    try:
        only_tiers = list(valuation.tier_names[valued])
        return payout(valuation, **options, only_tiers=only_tiers, level=level), None
    except InputError as error:  # data that adds nothing is a finding, and the report says so
        return None, str(error)


def _ordinary(study: Study) -> Valuation:
    """The values that the same players would have if none came before another."""
    unordered = dict.fromkeys(["tiers", "tier_order", "tier_period", "only_tiers", "order_weights"])
    groups = None if study["groups"] is None else study.player_of
    return study.but(**unordered, groups=groups, task=study.task).value()
