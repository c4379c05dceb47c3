"""Everything that a report shows, computed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.cleaning.evidence import Trial
from apportion.cleaning.pruning import pruning_of
from apportion.cleaning.result import Pruning
from apportion.core.errors import InputError, option
from apportion.core.results import Displayed, Valuation, summary
from apportion.data.prepare import require_same_order
from apportion.engine.settings import Settings
from apportion.market.payout import Money, Statement, owner_column, payout
from apportion.market.shares import require_shapley
from apportion.valuation.curves import Curves
from apportion.valuation.problem import Problem, Trees

_MOST_COLUMNS = 6  # to plot against, which bounds the size of the page


@dataclass(frozen=True)
class Payment:
    """The arguments for `payout`."""

    amount: Any
    owners: Any
    pay_copies: bool
    decimals: int

    @property
    def trees(self) -> Trees:
        """A report that pays values trees from one fit only on request."""
        return "auto" if self.amount is None and self.owners is None else "named"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings(Displayed):
    """The results behind a report.

    Attributes
    ----------
    valuation : Valuation
        From all test rows, so the same as `value_data` gives.
    ordinary : Valuation or None
        The same players without tiers; None if there are none.
    pruning : Pruning
        The harmful rows, and the evidence.
    curves : Curves or None
        None if no rows were held out.
    statement : Statement or None
        Of 100 unless `is_priced`; None if nobody is paid.
    is_priced : bool
        Whether an amount was given.
    refusal : str or None
        Why nobody can be paid.
    against : dict
        The columns that the values are plotted against.

    Examples
    --------
    >>> import tempfile, numpy as np, apportion as ap
    >>> row = np.arange(40)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ap.write_report(f"{folder}/report.html", row[:, None] ** 1.1, row >= 20)
    Findings of a report...
    """

    valuation: Valuation
    ordinary: Valuation | None
    pruning: Pruning
    curves: Curves | None
    statement: Statement | None
    is_priced: bool
    refusal: str | None
    against: Mapping[str, Any]
    _problem: Problem
    _seed: int | None

    def __repr__(self) -> str:
        parts = filter(None, (self.valuation, self.pruning, self.statement))
        titles = ["  " + repr(part).partition("\n")[0] for part in parts]
        notes = filter(None, (self.pruning.conclusion(), self.refusal))
        return summary(["Findings of a report", *titles], notes)


def investigate(
    problem: Problem,
    settings: Settings,
    payment: Payment,
    against: Any,
    trial: Trial,
) -> Findings:
    """Check all that can be checked, then do the work."""
    columns, pays = _columns(against, problem), _pays(payment, problem, settings.rule.name)
    valuation = problem.value(settings)
    statement, refusal = _statement(valuation, payment, trial.level) if pays else (None, None)
    pruning = pruning_of(problem, settings, trial, valuation)
    ordinary = None
    if len(problem.players.tiers) > 1:
        ordinary = problem.without_order(tiers=True).value(replace(settings, checkpoint=None))
    return Findings(
        valuation=valuation,
        ordinary=ordinary,
        pruning=pruning,
        curves=pruning.curves(steps=10, up_to=0.5) if pruning.evidence else None,
        statement=statement,
        is_priced=payment.amount is not None,
        refusal=refusal,
        against=columns,
        _problem=problem,
        _seed=settings.rng,
    )


def _columns(against: Any, problem: Problem) -> dict[str, Any]:
    if against is None:
        return {}
    if not isinstance(against, Mapping) and not hasattr(against, "columns"):
        raise InputError('against takes columns by name, as in {"angle": angles}, or a frame.')
    names = list(getattr(against, "columns", against))
    if len(names) > _MOST_COLUMNS or (names and problem.players.grouped):
        raise InputError(
            f"{option('against')} takes up to {_MOST_COLUMNS} columns, and values of single rows. "
            f"Name fewer, or leave out {option('groups')}."
        )
    for name in names:
        require_same_order(against[name], f"against[{name!r}]", problem.given)
        if np.shape(against[name]) != (len(problem.data.train),):
            raise InputError(
                f"Give {name!r} one entry for each of the {len(problem.data.train):,} rows."
            )
    return {str(name): against[name] for name in names}


def _pays(payment: Payment, problem: Problem, rule: str) -> bool:
    """Whether the report has payouts."""
    if payment.amount is None and payment.owners is None:
        return problem.players.grouped and rule == "shapley"
    require_shapley(rule)
    Money.parse(100 if payment.amount is None else payment.amount, payment.decimals)
    if payment.owners is not None:
        require_same_order(payment.owners, "owners", problem.given)
        owner_column(payment.owners, np.bincount(problem.players.of_row))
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
