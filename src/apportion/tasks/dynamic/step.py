"""One change, from the old values to the new: which tiers it reaches, and by which method.

Earlier tiers keep their values. The first tier that changes is updated. Later tiers then stand on
other rows, so none of their utilities is still valid and they are valued afresh.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from apportion.core.arrays import Bools
from apportion.core.game import Game, Given
from apportion.core.lazy import cached_property
from apportion.core.precedence import Precedence
from apportion.core.valuation import Valuation
from apportion.estimators.base import Estimate
from apportion.knn.incremental import Nearest
from apportion.tasks.changing.results import joined, one_tier, taken
from apportion.tasks.dynamic.direct import Direct
from apportion.tasks.dynamic.plan import Plan
from apportion.tasks.dynamic.players import Data, Members
from apportion.tasks.dynamic.sampled import value_tiers
from apportion.tasks.dynamic.update import HEURISTIC, Change, Memory
from apportion.tasks.matching import with_origin
from apportion.tasks.repeats import copies_in
from apportion.tasks.verdicts import cautious

_HEURISTIC_NOTE = (
    "Some values rest on a heuristic: they carry no guarantee, and their error is unknown. "
    "The method 'recompute' replaces them."
)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The players and their values at one time."""

    players: Members | Data
    precedence: Precedence
    result: Valuation
    memories: list[Memory]  #: one for each tier


@dataclass(frozen=True, eq=False)
class Step:
    """From the `old` snapshot, if there is one, to these players."""

    old: Snapshot | None
    kept: Bools  #: over the old players, who come first
    players: Members | Data
    precedence: Precedence
    plan: Plan

    def taken(self) -> Snapshot:
        """The new snapshot."""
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
                return self._snapshot(rest, later)
            tiers = [one_tier(rest, tier) for tier in range(first, len(wanted))]
            parts, memories = [*parts, tiers[0], *map(_spent_before, tiers[1:])], memories + later
        result = taken(joined(parts), np.argsort(self.precedence.order))
        return self._snapshot(_marked(result), memories)

    def _snapshot(self, result: Valuation, memories: list[Memory]) -> Snapshot:
        if isinstance(self.players, Data):
            setup, rows = self.players.setup, self.players.rows
            result = setup.evened(result, rows, self.precedence, np.arange(len(rows)))
            copies = copies_in(setup.dataset(rows), self.precedence).astype(np.int64)
            result = replace(
                cautious(result, setup.dataset(rows), np.arange(len(rows))), copies=copies
            )
            result = with_origin(result, rows, setup.coding)
        return Snapshot(self.players, self.precedence, result, memories)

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
        if not (isinstance(old, Data) and isinstance(new, Data)):
            return False
        stayed = old.rows.own_keys[self.kept]
        breaks_ties = isinstance(getattr(new.game, "learner", None), Nearest)
        return breaks_ties and not np.array_equal(stayed, new.rows.own_keys[: len(stayed)])

    def _untouched(self) -> tuple[list[Valuation], list[Memory]]:
        if self.old is None:
            return [], []
        parts = [_spent_before(one_tier(self.old.result, tier)) for tier in range(self.tier)]
        return parts, self.old.memories[: self.tier]

    def _direct(self) -> tuple[Valuation, Memory] | None:
        """The changed tier, if its method works from the old values or from memory alone."""
        if self.old is None or self.change is None:
            return None
        tier, old = self.tier, self.old
        larger = self if self.change.added else old
        members = larger.precedence.members(tier)
        share = len(members) / (len(larger.precedence.rank) - larger.precedence.bounds[tier])
        direct = Direct(
            self.change,
            one_tier(old.result, tier),
            self.players.ids[self.precedence.members(tier)],
            lambda count: _among(larger, tier, count),
            lambda: larger.players.points(members),
            self.plan.share(share),
        )
        return direct.updated()


def _among(time: Step | Snapshot, tier: int, count: int) -> Game:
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
