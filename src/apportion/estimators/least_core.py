"""The least core: the split that leaves the most discontented coalition least discontented.

A linear program finds the least subsidy with which every coalition gets what it is worth. Of the
splits that need no more, the most equal is taken (Yan and Procaccia, 2021).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from apportion.core.arrays import Bools, Floats
from apportion.core.errors import InputError, option
from apportion.estimators.base import (
    Coalitions,
    Estimate,
    Estimator,
    State,
    Subproblem,
    round_size,
    uniform_masks,
    with_complements,
)
from apportion.estimators.exact import Codes, Enumeration
from apportion.estimators.planner import Assignment, Planner

_ROUND = 2**15
_SLACK = 1e-10  #: of the largest worth: a constraint is met if it is missed by less


@dataclass(frozen=True, eq=False, kw_only=True)
class CoreEstimate(Estimate):
    """A split, and the subsidy that it needs."""

    subsidy: float


@dataclass(frozen=True)
class ExactCore(Estimator):
    """The least core, from every coalition."""

    name = "exact"
    exact = True
    most_players = 22

    def least_budget(self, players: int) -> int:
        return 2**players - 2

    def start(self, problem: Subproblem) -> State:
        return {"utilities": np.empty(0)}

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Codes | None:
        start, end = 1 + len(state["utilities"]), 2**problem.players - 1
        return Codes(start, min(start + _ROUND, end)) if start < end else None

    def fold(self, problem: Subproblem, state: State, draws: Codes, utilities: Floats) -> None:
        state["utilities"] = np.append(state["utilities"], utilities)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        masks = Codes(1, 2**problem.players - 1).masks(problem.players)
        values, subsidy = least_core(masks, state["utilities"], problem.empty, problem.full)
        return CoreEstimate(values, np.zeros_like(values), subsidy=subsidy)


@dataclass(frozen=True)
class SampledCore(Estimator):
    """The least core of each player alone, of coalitions of random sizes, and of their rests."""

    name = "sampled coalitions"
    most_players = 300  # beyond which the linear programs take minutes

    def least_budget(self, players: int) -> int:
        return 2 * players

    def start(self, problem: Subproblem) -> State:
        return {
            "masks": np.empty((0, -(-problem.players // 8)), np.uint8),
            "utilities": np.empty(0),
        }

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Coalitions:
        n, done = problem.players, len(state["utilities"])
        if not done:
            return Coalitions(with_complements(np.eye(n, dtype=bool)))
        sizes = rng.integers(1, n, round_size(done // 2, n))
        return Coalitions(with_complements(uniform_masks(sizes, n, rng)))

    def fold(self, problem: Subproblem, state: State, draws: Coalitions, utilities: Floats) -> None:
        state["masks"] = np.vstack([state["masks"], np.packbits(draws.masks, axis=1)])
        state["utilities"] = np.append(state["utilities"], utilities)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        n = problem.players
        masks = np.unpackbits(state["masks"], axis=1, count=n).view(bool)
        values, subsidy = least_core(masks, state["utilities"], problem.empty, problem.full)
        # At most n of the drawn pairs decide the split, and a fresh one is as likely to as any.
        unmet = min(n / (len(masks) // 2 - n + 1), 1)
        note = (
            f"This is the least core of {len(masks):,} coalitions, so the true subsidy may be "
            f"larger, and the values have no standard errors. Of other such coalitions, up to "
            f"{100 * unmet:.2g}% can be expected to need more."
        )
        return CoreEstimate(values, np.full(n, np.nan), notes=(note,), subsidy=subsidy)


def least_core(masks: Bools, utilities: Floats, empty: float, full: float) -> tuple[Floats, float]:
    """The most equal split of the least core of these coalitions, and its subsidy.

    The coalitions must include each player alone, unless there is only one.
    """
    n, gain = masks.shape[1], full - empty
    # In terms of what each player gets beyond an equal share, which sums to 0.
    sizes = masks.sum(axis=1)
    claims = utilities - empty - sizes * gain / n
    if not (unit := np.abs(claims).max(initial=0)):
        return np.full(n, gain / n), 0.0
    claims, heeded = claims / unit, (sizes == 1) | (sizes == n - 1)

    # Solve for the heeded coalitions, and heed the most discontented others until none is. They
    # are asked about the most equal split, as the program's own leaps from corner to corner.
    while True:
        subsidy = _least_subsidy(masks[heeded], claims[heeded])
        beyond = _most_equal(masks[heeded], claims[heeded] - subsidy - _SLACK)
        unmet = claims - np.einsum("cp,p->c", masks, beyond) - subsidy
        worst = np.flatnonzero((unmet > 2 * _SLACK) & ~heeded)
        if not worst.size:
            return gain / n + unit * (beyond - beyond.mean()), unit * subsidy
        heeded[worst[np.argsort(-unmet[worst], kind="stable")[: 2 * n]]] = True


def _least_subsidy(masks: Bools, claims: Floats) -> float:
    from scipy.optimize import linprog

    n, rows = masks.shape[1], np.column_stack([masks, np.ones(len(masks))])
    found = linprog([0] * n + [1], -rows, -claims, [[1] * n + [0]], [0], bounds=(None, None))
    return float((claims - masks @ found.x[:n]).max())


def _most_equal(masks: Bools, claims: Floats) -> Floats:
    """Least distance programming (Lawson and Hanson), on rows that are centred."""
    from scipy.optimize import nnls

    system = np.vstack([masks.T - masks.mean(axis=1), claims])
    target = np.append(np.zeros(masks.shape[1]), 1)
    residual = system @ nnls(system, target, maxiter=50 * len(masks))[0] - target
    return -residual[:-1] / residual[-1]


@dataclass(frozen=True, eq=False)
class CorePlanner(Planner):
    """Gives every tier an estimator of the least core."""

    closed_form = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.method, Estimator) and self.method != Enumeration():
            raise InputError(
                f"{option('method', self.method.name)} does not work with the rule least_core. "
                f"Use {option('method', 'auto')}."
            )

    def assign(
        self, budget: int | None, tol: float | None, max_seconds: float | None
    ) -> list[Assignment]:
        if tol is not None:
            raise InputError(
                f"The least core has no standard errors for {option('tol')} to bound. "
                f"Give a {option('budget')}."
            )
        most = int(np.diff(self.precedence.bounds)[self.precedence.wanted].max())
        if most > SampledCore.most_players:
            raise InputError(
                f"The least core takes at most {SampledCore.most_players} players in a tier, and "
                f"there are {most:,}. Value {option('groups')} of them."
            )
        if self.game.is_random():
            raise InputError(
                "The least core would follow the luckiest fits of a model with randomness of its "
                "own. Seed the model, or give it a random_state."
            )
        return super().assign(budget, tol, max_seconds)

    def _choose(self, tier: int, players: int, orders: float) -> Estimator:
        return SampledCore() if self.method == "auto" and players > 3 else ExactCore()

    def _enumeration(self, item: Assignment, budget: float) -> Estimator | None:
        fits = item.players <= ExactCore.most_players and super()._enumeration(item, budget)
        return ExactCore() if fits else None
