"""From accounts to a statement: shares, their intervals, and the reasons."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import Message, listing, option
from apportion.core.threads import cached_property
from apportion.engine.settings import Settings
from apportion.market.accounts import Accounts, Worth
from apportion.market.claims import CLEAR, SETTLED, Claims, turnover
from apportion.market.money import Money
from apportion.market.statement import Statement, idle_note, only_note
from apportion.market.tallies import normalised
from apportion.market.variants import against_guessing, measurable
from apportion.valuation.problem import Problem
from apportion.valuation.sums import SumErrors

_NOISY = 0.1  #: the part of the total that must be in doubt for the statement to say so


@dataclass(frozen=True, eq=False)
class Settlement:
    """What the accounts of the tiers that take part can claim."""

    problem: Problem
    accounts: Accounts
    settings: Settings
    worth: Worth
    paid: Bools  #: which accounts are in those tiers

    @classmethod
    def of(cls, problem: Problem, accounts: Accounts, settings: Settings) -> Settlement:
        """Value the accounts."""
        players, valued = problem.players, against_guessing(problem)
        if problem.model.ranks:  # at little cost, the harm in earlier tiers can be left out too
            tiers = replace(players.tiers, wanted=np.ones(len(players.tiers), dtype=bool))
            valued = replace(valued, players=replace(players, tiers=tiers))
        worth = Worth.of(valued, accounts, settings)
        return cls(problem, accounts, settings, worth, players.tiers.wanted[accounts.tier])

    @cached_property
    def values(self) -> Floats:
        """Those that count."""
        return np.where(self.paid & ~self.worth.left_out, self.worth.values, 0.0)

    @cached_property
    def charges(self) -> Floats:
        """See `Claims.charges`."""
        return self._of(slice(None)).charges(self.values)

    @cached_property
    def claims(self) -> Floats:
        """What the total is split by."""
        return np.maximum(self.values - self.charges, 0.0)

    @cached_property
    def errors(self) -> SumErrors:
        """Those of the accounts' values."""
        if not self.worth.rounds:
            return SumErrors(np.zeros((1, len(self.accounts))), 1)
        return self.worth.errors(self.settings)

    @cached_property
    def beats_guessing(self) -> bool:
        """Whether all the rows that count clearly do, as far as one can tell."""
        counted = ~self.worth.left_out
        if not (self.errors.dof and (self.problem.model.ranks or self.paid.all())):
            return True
        error = np.linalg.norm(self.errors.deviations @ counted)
        return bool(self.worth.values @ counted > CLEAR * error)

    def statement(
        self, names: Array, money: Money, level: float, record: dict[str, Any]
    ) -> Statement:
        """Who is paid what. Owners without rows in the tiers that take part are not listed."""
        accounts, claims = self.accounts, self.claims * self.beats_guessing
        parts = normalised(claims)
        rivals = (names[list(some)].tolist() for some in accounts.disputes)
        payees = np.fromiter([*names, *(tuple(sorted(some, key=str)) for some in rivals)], object)
        shares = self._by_payee(parts)
        amounts = money.split(shares, payees)
        bounds, doubts = self._bounds(level)
        low, high = money.bounds(amounts, *bounds)
        held = np.full(len(payees), 0 * money.total, dtype=object)
        for some, amount in zip(accounts.disputes, amounts[len(names) :], strict=True):
            held[list(some)] += amount

        owned, copies = accounts.payee < len(names), accounts.count(accounts.copied)
        listed = np.unique(accounts.payee[self.paid & owned])
        labels = self.problem.players.tiers.names
        labels = np.datetime_as_string(labels) if labels.dtype.kind == "M" else labels
        columns = {
            "owner": payees[accounts.payee],
            "tier": labels[accounts.tier],
            "rows": np.where(owned, accounts.count(), accounts.sizes),
            "copies": copies,
            "test_copies": accounts.count(accounts.of_tests),
            "disputed": accounts.count(accounts.disputed),
            "value": self.worth.values,
            "left_out": self.worth.left_out,
            "charge": self.charges,
            "claim": claims,
            "share": parts,
        }
        of_disputes = {"owners": columns["owner"]} | {
            name: columns[name] for name in ("tier", "rows", "value", "charge", "claim", "share")
        }
        notes = self._notes(payees[accounts.payee], owned, amounts[len(names) :].sum())
        last = self.worth.rounds[-1].valuation.notes if self.worth.rounds else ()
        return Statement(
            total=money.total,
            owners=names[listed],
            rows=self._by_payee(accounts.count() * self.paid)[listed].astype(np.int64),
            copies=self._by_payee(copies * self.paid)[listed].astype(np.int64),
            values=self._by_payee(self.worth.values * self.paid)[listed],
            shares=shares[listed],
            amounts=amounts[listed],
            low=low[listed],
            high=high[listed],
            level=level,
            held=held[listed],
            row_shares=self._row_shares()[listed] if self.problem.players.grouped else None,
            notes=(*notes, *doubts, *last),
            record=record,
            _tiers=self._tier_columns(labels, claims),
            _accounts={name: cells[self.paid & owned] for name, cells in columns.items()},
            _disputes={name: cells[self.paid & ~owned] for name, cells in of_disputes.items()},
        )

    def _of(self, some: Ints | slice) -> Claims:
        accounts, worth = self.accounts, self.worth
        return Claims(
            accounts.tier[some], accounts.sizes[some], worth.values[some], worth.luck[some]
        )

    def _by_payee(self, amounts: Array) -> Array:
        return np.bincount(self.accounts.payee, amounts, self.accounts.payees)

    def _tier_columns(self, labels: Array, claims: Floats) -> dict[str, Array]:
        tier = self.accounts.tier
        totals: Array = np.bincount(tier, claims)
        np.minimum.at(least := np.full(len(totals), np.inf), tier, self.charges)
        columns = {
            "tier": labels,
            "gain": np.bincount(tier, self.values),
            "charge": least,
            "claims": totals,
            "share": normalised(totals),
        }
        return {name: cells[self.problem.players.tiers.wanted] for name, cells in columns.items()}

    def _bounds(self, level: float) -> tuple[Floats, list[str]]:
        """The least and the greatest share of each payee, and a note if they lie far apart."""
        bounds, seed = np.zeros((2, self.accounts.payees)), self.settings.seed()
        some = np.flatnonzero(self.paid & (self.accounts.sizes > 0))
        if not some.size:
            return bounds, []
        present, payee = np.unique(self.accounts.payee[some], return_inverse=True)
        if not self.errors.dof:
            bounds[1, present] = 1
            return bounds, ["The test rows are too few to tell how much the split owes to them."]
        claims, errors = self._of(some), SumErrors(self.errors.deviations[:, some], self.errors.dof)
        shares = claims.deflated(errors).drawn_shares(errors, payee, seed)
        bounds[:, present] = np.quantile(shares, [(1 - level) / 2, (1 + level) / 2], axis=0)
        if (moved := turnover(shares)) < _NOISY or not self.beats_guessing:
            return bounds, []
        last = self.worth.rounds[-1]
        tests = len(last.problem.scored.test_weights)
        advice = "No number of test rows is likely to settle it."
        if growth := claims.growth_to_settle(errors, payee, seed):
            budget = f", with {growth:,} times the budget," * (last.valuation.stopped != "exact")
            advice = (
                f"About {growth * tests:,} test rows{budget} would bring that to {SETTLED:.0%}."
            )
        note = (
            f"The split is mostly noise: with another {tests:,} test rows, about {moved:.0%} of "
            f"the total would change hands. {advice}"
        )
        return bounds, [note]

    def _row_shares(self) -> Floats:
        """The payees' shares if rows were the players, under nearest neighbours."""
        problem = measurable(self.problem)
        single = replace(problem.players, grouped=False)
        settings = Settings(rng=self.settings.rng, n_jobs=self.settings.n_jobs, progress=False)
        by_rows = Settlement.of(replace(problem, players=single), self.accounts, settings)
        return self._by_payee(normalised(by_rows.claims))

    def _notes(self, names: Array, owned: Bools, held: Any) -> Iterator[str]:
        """`names` are those of the accounts' payees."""
        accounts, tiers = self.accounts, self.problem.players.tiers

        def whose(counts: Array) -> str:
            order = np.argsort(-counts * self.paid, kind="stable")
            return listing(dict.fromkeys(names[order[(counts * self.paid)[order] > 0]]))

        def rows(which: Bools) -> tuple[int, str]:
            counts = accounts.count(which)
            return int(counts @ self.paid), whose(counts)

        data = self.problem.data
        has_one_class = data.classes is not None and np.count_nonzero(data.test_summary) < 2
        if has_one_class and not self.claims.any():
            yield "Nothing is paid, because nothing beats a guess on test rows of one class."
        elif not self.claims.any():
            yield "Nothing is paid, because the rows add nothing to the score."
        elif not self.beats_guessing:
            yield "Nothing is paid, because these test rows cannot tell the score from a guess's."
        elif (idle := tiers.wanted & (np.bincount(accounts.tier, self.claims) == 0)).any():
            yield idle_note(tiers.names[idle])
        if (found := rows(accounts.copied & ~accounts.of_tests))[0]:
            yield Message(
                "Rows that repeat others, exactly or nearly and beyond chance, earn nothing "
                f"({found[0]:,} found, from {found[1]}); {option('pay_copies', True)} pays them."
            )
        if (found := rows(accounts.of_tests))[0]:
            yield f"Copies of test rows were set aside ({found[0]:,} found, from {found[1]})."
        if (found := rows(accounts.disputed))[0]:
            yield Message(
                f"Owners in one tier submitted the same rows ({found[1]}), and nobody can tell who "
                f"copied. Their pay, {held:,f}, is held back until {option('after')} says whose "
                "they are."
            )
        if (harmful := self.worth.left_out & owned & self.paid).any():
            yield f"Left out of a tier in which their rows do harm: {whose(1 * harmful)}."
        if self.worth.rounds and self.worth.rounds[-1].classes and self.claims.any():
            yield (
                "Where the owners hold different classes, each class got a part of the gain, and "
                "its rows' values split that part."
            )
        if not tiers.wanted.all():
            yield only_note(tiers.names[tiers.wanted])
        if self.problem.players.grouped:
            plain = "" if self.problem.model.ranks else " under nearest neighbours"
            yield (
                "As players, owners gain by splitting into shells. Compare their shares with those "
                f"by rows{plain}, which do not."
            )
        if data.test is None:
            yield Message(
                "The owners' rows scored each other, and only exact copies could be found. "
                f"Unless you trust them all, give rows of your own as {option('X_test')}."
            )
