"""One change, from the old values to the new: which tiers it reaches, and by which method.

Earlier tiers keep their values. The first tier that changes is updated. Later tiers then stand on
other rows, so none of their utilities is still valid and they are valued afresh.
"""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from apportion.changing.direct import DirectUpdate
from apportion.changing.pivot import Pivot, PivotDifferent, stored_layers
from apportion.changing.players import CurrentPlayers, RowPlayers
from apportion.changing.reuse import Reuse
from apportion.changing.update import (
    BY_ORDERS,
    HEURISTIC,
    Change,
    CoalitionTable,
    Memory,
    UpdatePlan,
    Updater,
    run_assignments,
)
from apportion.core.arrays import Bools
from apportion.core.errors import InputError, option
from apportion.core.game import Game, Given
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation, concatenate_tiers, select_players, select_tier
from apportion.core.threads import cached_property
from apportion.engine.settings import Settings
from apportion.engine.solve import solve
from apportion.estimators.base import Estimate, Estimator
from apportion.estimators.by_size import BySize
from apportion.estimators.exact import Enumeration
from apportion.estimators.permutation import Permutation
from apportion.estimators.planner import Assignment, Planner

#: How each method values a tier afresh, where that is not "auto".
_FRESH: dict[str, Estimator | str] = {"reuse": BySize(), "exact": "exact"}
_FRESH |= dict.fromkeys(BY_ORDERS, Permutation())
_REUSE_SPEEDUP = 3  #: in time, over sampling by size afresh, as measured on common models
_ORDERS = 1_000  #: the most that are stored, unless a budget pays for more
_HEURISTIC_NOTE = (
    "Some values rest on a heuristic: they carry no guarantee, and their error is unknown. "
    "The method 'recompute' replaces them."
)


@dataclass(frozen=True, eq=False)
class ValuedPlayers:
    """The players and their values at one time."""

    players: CurrentPlayers
    precedence: Precedence
    result: Valuation
    memories: list[Memory]  #: one for each tier


@dataclass(frozen=True, eq=False)
class Revaluation:
    """The valuation of these players, from what is known of the `old` ones, if there are any."""

    old: ValuedPlayers | None
    kept: Bools  #: over the old players, who come first
    players: CurrentPlayers
    precedence: Precedence
    plan: UpdatePlan

    def run(self) -> ValuedPlayers:
        """The new players with their values."""
        parts, memories = self._untouched()
        plan = self.plan
        if (found := self._direct()) is not None:
            parts, memories = [*parts, found[0]], [*memories, found[1]]
            plan = plan.less(found[0].evaluations)
        if (first := len(parts)) < len(self.precedence):
            wanted = replace(self.precedence, wanted=np.arange(len(self.precedence)) >= first)
            change = self.change if found is None else None
            rest, later = value_tiers(self.players.game, wanted, change, plan)
            if not parts:
                return self._valued(rest, later)
            tiers = [select_tier(rest, tier) for tier in range(first, len(wanted))]
            parts, memories = [*parts, tiers[0], *map(_spent_before, tiers[1:])], memories + later
        result = select_players(concatenate_tiers(parts), np.argsort(self.precedence.order))
        return self._valued(_marked(result), memories)

    def _valued(self, result: Valuation, memories: list[Memory]) -> ValuedPlayers:
        if isinstance(self.players, RowPlayers):
            result = self.players.problem.annotated(result)
        return ValuedPlayers(self.players, self.precedence, result, memories)

    @cached_property
    def tier(self) -> int:
        """The first tier that changes."""
        if self.old is None:
            return 0
        if self.kept.all():
            return int(self.precedence.rank[len(self.kept) :].min())
        return int(self.old.precedence.rank[~self.kept].min())

    @cached_property
    def change(self) -> Change | None:
        """What happens to that tier, unless it is new or gone."""
        old, tier = self.old, self.tier
        if old is None or tier >= min(len(old.precedence), len(self.precedence)):
            return None
        if old.precedence.names[tier] != self.precedence.names[tier]:
            return None
        members, result = old.precedence.members(tier), old.result
        kept = self.kept[members]
        values = Estimate(result.values[members], result.stderr[members], result.dof[members])
        added = len(self.precedence.members(tier)) - int(kept.sum())
        return Change(kept, added, values, {} if self._reorders_ties() else old.memories[tier])

    def _reorders_ties(self) -> bool:
        """Whether a row's twins took its place in the order of ties, so that utilities changed."""
        old, new = self.old and self.old.players, self.players
        if not (isinstance(old, RowPlayers) and isinstance(new, RowPlayers)):
            return False
        stayed, now = old.problem.data.train.own_keys[self.kept], new.problem.data.train.own_keys
        return getattr(new.game, "breaks_ties", False) and bool(
            (stayed != now[: len(stayed)]).any()
        )

    def _untouched(self) -> tuple[list[Valuation], list[Memory]]:
        if self.old is None:
            return [], []
        parts = [_spent_before(select_tier(self.old.result, tier)) for tier in range(self.tier)]
        return parts, self.old.memories[: self.tier]

    def _direct(self) -> tuple[Valuation, Memory] | None:
        """The changed tier, if its method works from the old values or from memory alone."""
        if self.old is None or self.change is None:
            return None
        tier, old = self.tier, self.old
        larger = self if self.change.added else old
        members = larger.precedence.members(tier)
        share = len(members) / (len(larger.precedence.rank) - larger.precedence.bounds[tier])
        direct = DirectUpdate(
            self.change,
            select_tier(old.result, tier),
            self.players.ids[self.precedence.members(tier)],
            lambda count: _among(larger, tier, count),
            lambda: larger.players.points(members),
            self.plan.share(share),
        )
        return direct.updated()


def _among(time: Revaluation | ValuedPlayers, tier: int, count: int) -> Game:
    """The game of a tier's first players."""
    precedence = time.precedence
    return Given(time.players.game, precedence.members(tier)[:count], precedence.before(tier))


def _spent_before(part: Valuation) -> Valuation:
    """A tier whose evaluations and notes another part accounts for."""
    stopped = "budget" if part.stderr.any() else "exact"
    return replace(part, evaluations=0, notes=(), counts={}, stopped=stopped)


def _marked(result: Valuation) -> Valuation:
    if HEURISTIC not in result.method:
        return result
    return replace(result, stopped=HEURISTIC, notes=(_HEURISTIC_NOTE, *result.notes))


def value_tiers(
    game: Game, precedence: Precedence, change: Change | None, plan: UpdatePlan
) -> tuple[Valuation, list[Memory]]:
    """The wanted tiers' values and memories. `change` is that of the first of them."""
    fresh, settings = _FRESH.get(plan.method, "auto"), plan.settings
    planner = Planner(game, precedence, plan.rule, fresh)
    if planner.closed_form is not None:
        return solve(planner, settings).valuation, [{}] * int(precedence.wanted.sum())
    rng = np.random.default_rng([settings.seed(), 1])
    work = _assigned(planner, settings)
    changes = [Change.afresh(item.players) for item in work]
    if change is not None and plan.method != "recompute":
        changes[0] = change
    work = [_with_memory(*both, plan, rng) for both in zip(work, changes, strict=True)]
    result = run_assignments(game, precedence, work, settings)
    if change and isinstance(fresh, Estimator) and work[0].estimator.name == fresh.name:
        note = f"Nothing that {plan.method!r} can use was stored, so it sampled afresh."
        result = replace(result, notes=(note, *result.notes))
    # What a table holds is later taken for exact.
    estimators = (
        None if isinstance(w.estimator, CoalitionTable) and game.is_random() else w.estimator
        for w in work
    )
    return result, [each.memory() if isinstance(each, Updater) else {} for each in estimators]


def _assigned(planner: Planner, settings: Settings) -> list[Assignment]:
    """The usual choices, except that permutations, which `auto` cannot reuse, must win by more."""
    limits = settings.budget, settings.tol, settings.max_seconds
    if planner.method == "auto":
        game = copy.copy(planner.game)
        game.costs = replace(game.costs, step=game.costs.step * _REUSE_SPEEDUP)
        choices = replace(planner, game=game).assign(*limits)
        if not any(isinstance(item.estimator, Permutation) for item in choices):
            planner = replace(planner, sampler=BySize())
    return planner.assign(*limits)


def _with_memory(
    item: Assignment, change: Change, plan: UpdatePlan, rng: np.random.Generator
) -> Assignment:
    """The planner's choice, in the form that starts from a memory and leaves one."""
    if isinstance(item.estimator, Enumeration):
        return replace(item, estimator=CoalitionTable(change))
    if isinstance(item.estimator, BySize):
        return replace(item, estimator=Reuse(change, math.inf if plan.limited else item.budget))
    if plan.method not in BY_ORDERS:
        return item
    # The count is fixed beforehand: to stop at the budget would favour orders that cost little.
    count = item.budget / (item.players - 1)
    pivot = _pivot(change, plan, int(count if plan.settings.budget else min(count, _ORDERS)), rng)
    if plan.limited and plan.settings.budget and pivot.needed > item.budget:
        raise InputError(
            f"{option('budget', plan.settings.budget)} is too small: the stored orders need "
            f"{pivot.needed:,} evaluations. Leave it out, or use {option('method', 'delta')}."
        )
    return replace(item, estimator=pivot, budget=math.inf)


def _pivot(change: Change, plan: UpdatePlan, count: int, rng: np.random.Generator) -> Pivot:
    if plan.method == "pivot" and "orders" in change.memory:
        return Pivot.after(change, rng)
    if plan.method != "pivot" and stored_layers(change.memory):
        return PivotDifferent(change, count, rng)
    return Pivot.afresh(change.players, count, rng)
