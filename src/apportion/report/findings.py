"""Everything that a report shows, computed."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.cleaning.evidence import Trial
from apportion.cleaning.pruning import pruning_of
from apportion.cleaning.result import Pruning
from apportion.cleaning.review import heeding_counts, review_of
from apportion.cleaning.reviewed import Review
from apportion.cleaning.slices import Division, Slices
from apportion.core.errors import InputError, Message, option
from apportion.core.results import Displayed, Valuation, summary
from apportion.data.players import Players
from apportion.data.prepare import require_same_order
from apportion.engine.settings import Settings
from apportion.market.pay import Terms, statement_of
from apportion.market.payout import owner_column
from apportion.market.shares import require_shapley
from apportion.market.statement import Statement
from apportion.valuation.curves import Curves
from apportion.valuation.problem import Problem, Trees

_MOST_COLUMNS = 6  # to plot against, which bounds the size of the page
_MOST_UNASKED = 120  # owners, groups or tiers, to look for a bad one among


@dataclass(frozen=True)
class Payment:
    """The arguments for `pay`."""

    amount: Any
    owners: Any
    pay_copies: bool
    decimals: int
    after: Any

    @property
    def trees(self) -> Trees:
        """A report that pays values trees from one fit only on request."""
        return "auto" if self.amount is None and self.owners is None else "named"

    def checked(self, problem: Problem, rule: str, level: float) -> tuple[Problem, Terms] | None:
        """What `pay` works on; None if nobody is paid. Without an amount, the shares are of 100."""
        players = problem.players
        if self.amount is not None or self.owners is not None:
            require_shapley(rule)
        elif not players.grouped or rule != "shapley" or problem.hold_out:
            return None
        options = vars(replace(self, amount=100, decimals=2) if self.amount is None else self)
        if self.owners is not None and players.grouped:  # each owner's groups play as one
            owners = owner_column(self.owners, np.bincount(players.of_row))[players.of_row]
            players = Players.among(players.tiers.take(players.of_row), owners, owners)
            problem = problem.with_rows(problem.data.train, players)
            options = options | {"owners": None}
        return problem, Terms.of(problem, **options, level=level)


@dataclass(frozen=True)
class Columns:
    """The user's columns that are no features: to plot the values against, and to sum up by."""

    against: Any
    by: Any
    period: str | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings(Displayed):
    """The results behind a report.

    Attributes
    ----------
    valuation : Valuation
        From all test rows, so the same as `value_data` gives.
    ordinary : Valuation or None
        The same players without tiers; None if there are none.
    review : Review or None
        The wrong labels. None if they were not reviewed.
    slices : dict
        The review's `Slices` by the name of their column: those of `by`, and any owners, groups and
        tiers.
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
    review: Review | None
    slices: Mapping[str, Slices]
    pruning: Pruning
    curves: Curves | None
    statement: Statement | None
    is_priced: bool
    refusal: str | None
    against: Mapping[str, Any]
    _problem: Problem
    _seed: int | None
    _divisions: tuple[Division, ...]
    _notes: tuple[str, ...]

    def __repr__(self) -> str:
        parts = filter(None, (self.valuation, self.review, self.pruning, self.statement))
        titles = ["  " + repr(part).partition("\n")[0] for part in parts]
        notes = filter(None, (self.pruning.conclusion(), self.refusal))
        return summary(["Findings of a report", *titles], notes)


def investigate(
    problem: Problem,
    settings: Settings,
    payment: Payment,
    columns: Columns,
    trial: Trial,
    reviews: bool,
    y: Any,
) -> Findings:
    """Check all that can be checked, then do the work. `y` is None if the task was stated."""
    against = _against(columns.against, problem)
    paid = payment.checked(problem, settings.rule.name, trial.level)
    divisions = _divisions(problem, columns, payment.owners)
    if columns.by is not None and not reviews:
        raise InputError(
            f"{option('by')} sums up the review of the labels. Leave out {option('review', False)}."
        )
    valuation, later = problem.value(settings), replace(settings, checkpoint=None)
    pruning = pruning_of(problem, settings, trial, valuation)
    review, statement, refusal, notes = None, None, None, []
    stated = problem.model.task, problem.options.scoring, trial.model, trial.scoring
    may_be_counts = reviews and y is not None and all(one is None for one in stated)
    try:
        reviewed = heeding_counts(problem, y, later) if may_be_counts else problem
        review = review_of(reviewed, later, trial) if reviews else None
    except InputError as error:
        notes.append(Message(f"The labels were not reviewed. {error.message.source}"))
    try:
        statement = paid and statement_of(paid[0], later, paid[1])
    except InputError as error:
        refusal = error.message
    return Findings(
        valuation=valuation,
        ordinary=problem.value_without_tiers(later) if len(problem.players.tiers) > 1 else None,
        review=review,
        slices={one.name: review._sliced(one) for one in divisions} if review else {},
        pruning=pruning,
        curves=pruning.curves(steps=10, up_to=0.5) if pruning.evidence else None,
        statement=statement,
        is_priced=payment.amount is not None,
        refusal=refusal,
        against=against,
        _problem=problem,
        _seed=settings.rng,
        _divisions=divisions,
        _notes=tuple(notes),
    )


def _are_named(columns: Any) -> bool:
    return isinstance(columns, Mapping) or hasattr(columns, "columns")


def _by_name(columns: Any, keyword: str) -> dict[Any, Any]:
    if columns is None:
        return {}
    if not _are_named(columns):
        raise InputError(f'{keyword} takes columns by name, as in {{"day": days}}, or a frame.')
    if len(names := list(getattr(columns, "columns", columns))) > _MOST_COLUMNS:
        raise InputError(f"{option(keyword)} takes up to {_MOST_COLUMNS} columns. Name fewer.")
    return {name: columns[name] for name in names}


def _against(against: Any, problem: Problem) -> dict[str, Any]:
    columns, rows = _by_name(against, "against"), len(problem.data.train)
    if columns and problem.players.grouped:
        raise InputError(
            f"{option('against')} takes values of single rows. Leave out {option('groups')}."
        )
    for name, column in columns.items():
        require_same_order(column, f"against[{name!r}]", problem.given)
        if np.shape(column) != (rows,):
            raise InputError(f"Give {name!r} one entry for each of the {rows:,} rows.")
    return {str(name): column for name, column in columns.items()}


def _divisions(problem: Problem, columns: Columns, owners: Any) -> tuple[Division, ...]:
    """Those that were asked for; then by owners, groups and tiers, where those are new and few."""
    by, players = columns.by, problem.players
    named = _by_name(by, "by") if by is None or _are_named(by) else {None: by}
    found = [Division.of(problem, cells, columns.period, name) for name, cells in named.items()]
    groups = players.ids[players.of_row] if players.grouped else None
    unasked = [
        (owners, None, getattr(owners, "name", None) or "owner"),
        (groups, None, players.id_name or "group"),
        (players.tiers.names[players.row_tiers], players.tier_period, players.tier_name or "tier"),
    ]
    for cells, period, name in unasked:
        if cells is not None:
            with suppress(InputError):  # they are too many, or are the owners of groups
                division = Division.of(problem, cells, period, name)
                if 1 < len(division.names) <= _MOST_UNASKED and not any(
                    map(division.repeats, found)
                ):
                    found.append(division)
    return tuple(found)
