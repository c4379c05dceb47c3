"""Whose each submitted row is, and what each owner's rows in each tier are worth."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.results import Valuation
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.market.claims import Claims
from apportion.market.classes import ClassShares
from apportion.market.copies import Copies
from apportion.market.shares import rounding_error
from apportion.market.tallies import net, paired
from apportion.models.adapters import SHARE
from apportion.valuation.problem import Problem
from apportion.valuation.sums import SumErrors, membership, sum_errors


@dataclass(frozen=True, eq=False)
class Accounts:
    """One account for each payee in each tier.

    The payees are the owners, then the `disputes`: sets of owners who submitted the same rows.
    """

    payees: int
    payee: Ints
    tier: Ints
    disputes: list[tuple[int, ...]]
    submitted: Ints  #: for each row, the account of its owner
    credited: Ints  #: and the account that it earns for, or -1 if another stands for it
    copied: Bools  #: which rows their owner gets nothing for, as they are copies
    disputed: Bools  #: which rows a rival in their tier submitted too
    of_tests: Bools  #: which are copies of test rows

    @classmethod
    def of(
        cls, owner: Ints, tier: Ints, copies: Copies, ancestors: Mapping[int, set[int]], owners: int
    ) -> Accounts:
        """Credit each set of copies to its owner in the earliest tier, if there is just one."""
        original = copies.original
        earliest = (original >= 0) & (tier == tier[original])
        shared = np.isin(original, original[earliest & (owner != owner[original])]) & earliest
        rivals: dict[int, set[int]] = {}
        for row, one in zip(original[shared].tolist(), owner[shared].tolist(), strict=True):
            rivals.setdefault(row, set()).add(one)
        payee, disputes = owner.copy(), dict[tuple[int, ...], int]()
        for row, some in rivals.items():
            first = tuple(sorted(one for one in some if not some & ancestors.get(one, set())))
            rivals[row] = set(first) if len(first) > 1 else set()
            unused = owners + len(disputes)
            payee[row] = disputes.setdefault(first, unused) if rivals[row] else first[0]
        disputed = np.zeros(len(owner), dtype=bool)
        disputed[shared] = [owner[row] in rivals[original[row]] for row in np.flatnonzero(shared)]

        payees, tiers, (submitted, credited) = paired(np.array([owner, payee]), tier)
        stands = original == np.arange(len(owner))
        # Of each set, one row of whoever it is credited to is no copy.
        entitled = np.flatnonzero(earliest & (owner == payee[original]))
        copied = ~disputed
        copied[entitled[np.unique(original[entitled], return_index=True)[1]]] = False
        return cls(
            owners + len(disputes), payees, tiers, list(disputes), submitted,
            np.where(stands, credited, -1), copied, disputed, copies.of_tests,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.payee)

    def count(self, rows: Bools | None = None) -> Ints:
        """How many of these rows, by default all, were submitted under each account."""
        return np.bincount(self.submitted, rows, len(self)).astype(np.int64)

    def earning(self, left_out: Bools) -> Ints:
        """The rows that earn for an account which is not left out."""
        return np.flatnonzero((self.credited >= 0) & ~left_out[self.credited])

    @property
    def sizes(self) -> Ints:
        """How many rows earn for each account."""
        return np.bincount(self.credited + 1, minlength=len(self) + 1)[1:]


@dataclass(frozen=True, eq=False)
class Round:
    """One valuation of the accounts that are still in."""

    problem: Problem
    valuation: Valuation
    account_of: Ints  #: for each player
    classes: ClassShares | None

    def errors(self, settings: Settings, accounts: int) -> SumErrors:
        """Those of the accounts' values."""
        from scipy.sparse import vstack

        members = membership(self.account_of, accounts)
        if self.classes is None:
            return sum_errors(self.problem, settings, members)
        cells = membership(self.classes.cell, self.classes.parts.size)
        errors = sum_errors(self.problem, settings, vstack([members, cells]))
        own, of_cells = np.hsplit(errors.deviations, [accounts])
        return replace(errors, deviations=own + self.classes.shifts(of_cells) @ (cells @ members.T))


@dataclass(frozen=True, eq=False)
class Worth:
    """What accounts are worth once those that do harm are left out."""

    values: Floats  #: of an account that is left out, as it was then
    luck: Floats  #: see `Claims`
    left_out: Bools
    rounds: list[Round]  #: the first, and the last

    @classmethod
    def of(cls, problem: Problem, accounts: Accounts, settings: Settings) -> Worth:
        """Value the accounts, and again without any that do harm, which distort the others."""
        values, luck = np.zeros((2, len(accounts)))
        left_out = np.zeros(len(accounts), dtype=bool)
        rounds: list[Round] = []
        sizes, wanted = accounts.sizes, problem.players.tiers.wanted[accounts.tier]
        while (playing := np.flatnonzero((sizes > 0) & wanted & ~left_out)).size:
            rows = accounts.earning(left_out)
            some, account_of = _played_by(problem, rows, accounts.credited[rows])
            result = some.value(settings)
            settings = replace(settings, checkpoint=None)  # it holds the first round
            each = _above_guessing(some, result)
            if classes := ClassShares.of(some, account_of, each, settings.n_jobs):
                each = classes.applied(each)
            rounds[1:] = [Round(some, result, account_of, classes)]
            sums = net(account_of, each)[playing]
            noise = rounding_error(result.values, result.scores)
            values[playing] = np.where(np.abs(sums) > noise, sums, 0)
            if not problem.players.grouped:
                spreads = np.zeros(len(accounts))
                spreads[account_of] = _spreads(each, some.players.tiers.rank)
                luck[playing] = (spreads * np.sqrt(sizes))[playing]
            claims = Claims(accounts.tier[playing], sizes[playing], values[playing], luck[playing])
            if not (harmful := claims.harmful()).any():
                break
            left_out[playing[harmful]] = True
        return cls(values, luck, left_out, rounds)

    def errors(self, settings: Settings) -> SumErrors:
        """Those of `values`: from the last round, and for accounts left out from the first."""
        last = self.rounds[-1].errors(settings, len(self.values))
        if len(self.rounds) == 1:
            return last
        first = self.rounds[0].errors(settings, len(self.values))
        deviations = np.zeros((max(len(first.deviations), len(last.deviations)), len(self.values)))
        for errors, some in (first, self.left_out), (last, ~self.left_out):
            deviations[: len(errors.deviations), some] = errors.deviations[:, some]
        return SumErrors(deviations, min(first.dof, last.dof))


def _played_by(problem: Problem, rows: Ints, account: Ints) -> tuple[Problem, Ints]:
    """The problem whose players are these rows or their accounts, and each player's account."""
    before, grouped = problem.players, problem.players.grouped
    _, first, of_row = np.unique(account if grouped else rows, True, True)
    tiers = before.tiers.take(before.of_row[rows[first]])
    some = problem.trained_on(rows)
    players = Players(tiers, of_row, np.arange(len(first)), grouped)
    return some.with_rows(some.data.train, players), account[first]


def _above_guessing(problem: Problem, result: Valuation) -> Floats:
    """The values if an empty seat were right as often as a guess, so that filling it earns nothing.

    Every other score starts from that of a guess already.
    """
    values, data, options = np.nan_to_num(result.values), problem.scored, problem.options
    if options.empty_score is not None or problem.model.score_name(data, options.scoring) != SHARE:
        return values
    seats, tiers = problem.model.knn.k, problem.players.tiers
    filled = np.minimum(np.cumsum(np.bincount(problem.players.row_tiers)), seats) / seats
    guessed = np.diff(filled, prepend=0) / np.count_nonzero(data.test_summary)
    return values - (guessed * tiers.wanted / np.bincount(tiers.rank))[tiers.rank]


def _spreads(values: Floats, tier: Ints) -> Floats:
    """For each value, the standard deviation in its tier."""
    sizes = np.bincount(tier)
    means = net(tier, values) / sizes
    return np.sqrt(net(tier, (values - means[tier]) ** 2) / sizes)[tier]
