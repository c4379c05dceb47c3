"""Values under a lineage: mean marginals over the orders in which nobody precedes a parent."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError, option
from apportion.core.lineage import Parents, restricted
from apportion.estimators.base import Coalitions, Estimate, Estimator, State, Subproblem
from apportion.estimators.exact import Enumeration
from apportion.estimators.linear_extensions import MOST_PLAYERS, MOST_SETS, ArrivalTimes, ClosedSets
from apportion.estimators.permutation import Permutation, orders_by
from apportion.estimators.planner import Assignment, Planner

_ROUND = 2**15


@dataclass(frozen=True)
class LineageEnumeration(Estimator):
    """Exact values, from the only coalitions that can form."""

    sets: ClosedSets
    name = "exact"
    exact = True

    def least_budget(self, players: int) -> int:
        return len(self.sets) - 2

    def start(self, problem: Subproblem) -> State:
        return {"utilities": np.array([problem.empty])}

    def plan(
        self, problem: Subproblem, state: State, rng: np.random.Generator
    ) -> Coalitions | None:
        done = len(state["utilities"])
        masks = self.sets.masks(done, min(done + _ROUND, len(self.sets) - 1))
        return Coalitions(masks) if len(masks) else None

    def fold(self, problem: Subproblem, state: State, draws: Coalitions, utilities: Floats) -> None:
        state["utilities"] = np.append(state["utilities"], utilities)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        values = self.sets.mean_marginals(np.append(state["utilities"], problem.full))
        return Estimate(values, np.zeros_like(values))


@dataclass(frozen=True)
class LineagePermutation(Permutation):
    """Marginals along random orders that respect the lineage."""

    times: ArrivalTimes

    def orders(self, problem: Subproblem, count: int, rng: np.random.Generator) -> Ints:
        return orders_by(self.times.draw(count, rng), problem)


@dataclass(frozen=True, eq=False)
class LineagePlanner(Planner):
    """Gives the tiers that have a lineage the estimators that honour it."""

    closed_form = None  # none knows of lineages

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.rule.efficient:
            raise InputError(
                f"{option('after')} restricts the orders of arrival, and the rule {self.rule.name} "
                f"has none. Leave it out, or use {option('rule', 'shapley')}."
            )
        if self.precedence.weights is not None:
            raise InputError(
                f"{option('after')} makes all orders that it allows equally likely, and "
                f"{option('order_weights')} does not. Leave one of them out."
            )
        if isinstance(self.method, Estimator) and self.method not in (Enumeration(), Permutation()):
            raise InputError(
                f"{option('method', self.method.name)} does not work with {option('after')}. "
                f"Use {option('method', 'auto')}."
            )

    def _samplers(self, budget: float = np.inf) -> list[Assignment]:
        return list(map(self._honouring, super()._samplers(budget)))

    def _honouring(self, item: Assignment) -> Assignment:
        if not (parents := self._parents(item)):
            return item
        if self.method in ("exact", Enumeration()):
            if (exact := self._enumeration(item, np.inf)) is None:
                raise InputError(
                    f"With {option('after')}, {option('method', 'exact')} takes at most "
                    f"{MOST_PLAYERS} players in a tier, who can form {MOST_SETS:,} coalitions. "
                    f"These {item.players:,} exceed that. Use {option('method', 'auto')}."
                )
            return replace(item, estimator=exact)
        sampled = replace(item, estimator=LineagePermutation(ArrivalTimes(item.players, parents)))
        return self._enumerated(sampled, sampled.least, None) or sampled

    def _enumeration(self, item: Assignment, budget: float) -> Estimator | None:
        if not (parents := self._parents(item)):
            return super()._enumeration(item, budget)
        sets = ClosedSets.of(item.players, parents, budget + 2)
        return None if sets is None else LineageEnumeration(sets)

    def _parents(self, item: Assignment) -> Parents:
        """The lineage among the players of an assignment, as its estimator numbers them."""
        start, stop = self.precedence.bounds[[item.first, item.last + 1]]
        places = {player: i for i, player in enumerate(self.precedence.order[start:stop].tolist())}
        return restricted(self.precedence.parents, places)
