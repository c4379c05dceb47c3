"""What the ways of updating share, and the exact one: a table of every coalition's utility.

The YN and NN sums of Zhang et al. (2023b) are that table summed by size. The table is smaller than
they are for several deletions, and serves additions too.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from apportion.changing.new_rows import run_settings
from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.errors import InputError, option, require_choice, require_count
from apportion.core.game import Game
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.core.rules import Rule
from apportion.core.threads import cached_property
from apportion.engine.settings import Settings
from apportion.engine.solve import solve
from apportion.estimators.base import Draws, Estimate, Estimator, State, Subproblem
from apportion.estimators.exact import Codes, Enumeration
from apportion.estimators.planner import BASELINES, Assignment

#: What a method keeps of a tier for the next update: arrays, under the name of their kind.
Memory: TypeAlias = dict[str, Any]

HEURISTIC = "heuristic"  #: in the name of a method that is one, or that inherits from one
_ANY_RULE = ("auto", "recompute", "reuse", "exact")
BY_ORDERS = ("pivot", "pivot_different", "yn")
METHODS = (*_ANY_RULE, *BY_ORDERS, "delta", "knn", "knn+")
_ENUMERATION = Enumeration()


@dataclass(frozen=True, eq=False)
class Change:
    """Some of a tier's players leave, or new ones come after the old ones. Never both."""

    kept: Bools  #: over the old players
    added: int = 0
    old: Estimate = field(default_factory=lambda: Estimate(np.empty(0), np.empty(0)))
    memory: Memory = field(default_factory=dict)

    @classmethod
    def afresh(cls, players: int) -> Change:
        """A tier of which nothing is known."""
        return cls(np.zeros(0, dtype=bool), players)

    @property
    def players(self) -> int:
        """How many there are afterwards."""
        return int(self.kept.sum()) + self.added


class Updater(Estimator):
    """An estimator that starts from a `Change`, and leaves a memory for the next one.

    Each serves one run. It logs its rounds itself, since the engine copies a state in every round.
    """

    def memory(self) -> Memory:
        """What to keep of the rounds so far."""
        return {}


@dataclass(frozen=True, eq=False)
class Chains(Draws):
    """For one order after another, its prefixes with a range of sizes."""

    orders: list[Ints]
    sizes: list[range]

    @cached_property
    def bounds(self) -> Ints:
        """Where each order's utilities start, and where the last end."""
        return np.cumsum([0, *map(len, self.sizes)])

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def cut(self, start: int, stop: int) -> Chains:
        bounds = self.bounds
        touched = range(bounds.searchsorted(start, "right") - 1, bounds.searchsorted(stop))
        sizes = [self.sizes[i][max(start - bounds[i], 0) : stop - bounds[i]] for i in touched]
        return Chains([self.orders[i] for i in touched], sizes)

    def evaluate(self, game: Game) -> Floats:
        chains = zip(self.orders, self.sizes, strict=True)
        return np.concatenate([game.prefixes(o, np.array(sizes)) for o, sizes in chains if sizes])


def summed(parts: list[Estimate]) -> Estimate:
    """The sum of independent estimates, with Welch's degrees of freedom."""
    variance = np.sum([part.stderr**2 for part in parts], axis=0)
    doubt = np.sum([part.stderr**4 / part.dof for part in parts], axis=0)
    dof = np.divide(variance**2, doubt, out=np.full(len(variance), np.inf), where=doubt > 0)
    return Estimate(np.sum([part.values for part in parts], axis=0), np.sqrt(variance), dof)


@dataclass(frozen=True)
class UpdatePlan:
    """The user's options, checked."""

    method: str
    neighbours: int
    settings: Settings
    #: Whether the limits are one update's own, to be spent. The usual ones set a precision.
    limited: bool = False

    def __post_init__(self) -> None:
        if self.method in BASELINES:
            raise InputError(
                f"Values by {option('method', self.method)} cannot be updated. Use "
                f"{option('method', 'auto')}, or call ap.value_data again after each change."
            )
        require_choice("method", self.method, METHODS)
        if not self.rule.efficient and self.method not in _ANY_RULE:
            raise InputError(
                f"{option('method', self.method)} is for Shapley values, not {self.rule.name}. "
                f"Use {option('method', 'auto')}."
            )
        require_count("neighbours", self.neighbours)

    @property
    def rule(self) -> Rule:
        """That of the settings."""
        return self.settings.rule

    def for_update(
        self,
        number: int,
        method: str | None,
        budget: int | None,
        tol: float | None,
        seconds: float | None,
    ) -> UpdatePlan:
        """The plan of one update, with draws of its own."""
        settings = run_settings(self.settings, number, budget=budget, tol=tol, max_seconds=seconds)
        limited = any(limit is not None for limit in (budget, tol, seconds))
        return UpdatePlan(
            self.method if method is None else method, self.neighbours, settings, limited
        )

    def share(self, share: float) -> UpdatePlan:
        """With this share of the evaluations and of the time."""
        budget, seconds = self.settings.budget, self.settings.max_seconds
        budget, seconds = budget and max(int(budget * share), 1), seconds and seconds * share
        return replace(self, settings=replace(self.settings, budget=budget, max_seconds=seconds))

    def less(self, spent: int) -> UpdatePlan:
        """With what these evaluations leave of an update's own budget."""
        if not self.limited or self.settings.budget is None:
            return self
        left = max(self.settings.budget - spent, 1)
        return replace(self, settings=replace(self.settings, budget=left))


class CoalitionTable(Updater):
    """Enumeration, which evaluates only the coalitions that hold a new player."""

    name = "exact"
    exact = True

    def __init__(self, change: Change):
        #: BatchRecord c is for the coalition whose members are the set bits of c.
        self.table = np.empty(2**change.players)
        self.known = 1
        if "table" in change.memory:
            # The last axis is the lowest bit, and so the first player.
            cube = change.memory["table"].reshape((2,) * len(change.kept))
            old = cube[tuple(slice(None) if kept else 0 for kept in change.kept[::-1])].ravel()
            self.table[: len(old)], self.known = old, len(old)

    def supports(self, rule: Rule) -> bool:
        return True

    def least_budget(self, players: int) -> int:
        return max(2**players - 1 - self.known, 0)

    def start(self, problem: Subproblem) -> State:
        self.table[[0, -1]] = problem.empty, problem.full
        return {"next": self.known}

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Codes | None:
        return _ENUMERATION.plan(problem, state, rng)

    def fold(self, problem: Subproblem, state: State, draws: Codes, utilities: Floats) -> None:
        self.table[draws.start : draws.stop], state["next"] = utilities, draws.stop

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        return self.values(problem.rule)

    def values(self, rule: Rule) -> Estimate:
        """The values of the finished table."""
        problem = Subproblem(len(self.table).bit_length() - 1, self.table[0], self.table[-1], rule)
        state, rng = _ENUMERATION.start(problem), np.random.default_rng(0)
        while codes := _ENUMERATION.plan(problem, state, rng):
            _ENUMERATION.fold(problem, state, codes, self.table[codes.start : codes.stop])
        return _ENUMERATION.estimate(problem, state)

    def memory(self) -> Memory:
        return {"table": self.table}


def run_assignments(
    game: Game, precedence: Precedence, work: list[Assignment], settings: Settings
) -> Valuation:
    """Do this work on the engine."""
    result = solve(replace(settings.planner(game, precedence), work=work), settings).completed()
    if np.isnan(result.values[precedence.wanted[precedence.rank]]).any():
        raise InputError(
            f"{option('max_seconds', settings.max_seconds)} ran out before every tier had values. "
            "Allow more time."
        )
    ran_out = result.stopped == "exact" and not all(item.estimator.exact for item in work)
    return replace(result, stopped="budget") if ran_out else result
