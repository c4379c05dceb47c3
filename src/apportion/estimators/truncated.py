"""Truncated Monte Carlo: leave an order once its score is near everybody's (Ghorbani and Zou)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError, require_count
from apportion.core.game import Game
from apportion.core.rules import Rule
from apportion.estimators.base import Estimate, State, Subproblem, require_finite, round_size
from apportion.estimators.permutation import Orders, Permutation, random_orders


@dataclass(frozen=True, eq=False, kw_only=True)
class ShortOrders(Orders):
    """Orders that end after `patience` scores in a row within `tolerance` of `full`."""

    full: float
    tolerance: float
    patience: int
    may_skip = True

    def together(self, game: Game) -> int:
        return len(self.sizes)

    def evaluate(self, game: Game) -> Floats:
        return np.concatenate([self._follow(game, order) for order in self.orders])

    def _follow(self, game: Game, order: Ints) -> Floats:
        scores = np.full(len(self.sizes), np.nan)
        done = streak = 0
        while done < len(scores) and streak < self.patience:
            # A game that works in steps starts over at each call, so it is called less often.
            ahead = max(done, 32) if game.costs.step < game.costs.coalition else 0
            wanted = self.sizes[done : done + max(self.patience - streak, ahead)]
            for score in require_finite(game.prefixes(order, wanted), len(wanted)).tolist():
                scores[done] = score
                done += 1
                streak = streak + 1 if abs(self.full - score) < self.tolerance else 0
                if streak == self.patience:
                    break
        return scores


@dataclass(frozen=True)
class Truncated(Permutation):
    """Permutations cut short, with nothing for the players that remain. This is biased.

    Args:
        tolerance: How near to the utility of everybody is near enough, in the utility's units.
            By default, 1% of what the tier adds.
        patience: How many scores in a row must be that near.
    """

    tolerance: float | None = None
    patience: int = 5
    name = "tmc"
    follows_orders = False

    def __post_init__(self) -> None:
        tolerance = 0 if self.tolerance is None else self.tolerance
        if not isinstance(tolerance, Real) or not 0 <= tolerance < math.inf:
            raise InputError(f"tolerance is {tolerance!r}. Give a finite number from 0 up.")
        require_count("patience", self.patience)

    def supports(self, rule: Rule) -> bool:
        return rule.efficient

    def usual_budget(self, players: int) -> int:
        return max(200 * players, 4_096)

    def start(self, problem: Subproblem) -> State:
        return super().start(problem) | {"steps": 0}

    def _tolerance(self, problem: Subproblem) -> float:
        gain = abs(problem.full - problem.empty)
        return 0.01 * gain if self.tolerance is None else self.tolerance

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> ShortOrders:
        n = problem.players
        return ShortOrders(
            random_orders(problem, round_size(state["steps"] // n, n, least=2), rng),
            np.arange(1, n),
            full=problem.full,
            tolerance=self._tolerance(problem),
            patience=self.patience,
        )

    def fold(self, problem: Subproblem, state: State, draws: Orders, utilities: Floats) -> None:
        scores = utilities.reshape(len(draws.orders), -1)
        gains = np.diff(scores, prepend=problem.empty, append=problem.full)
        last = np.abs(scores[:, -self.patience :] - problem.full)
        if last.shape[1] == self.patience:  # an order may also end just before its last player
            gains[(last < self._tolerance(problem)).all(axis=1), -1] = 0.0
        self._credit(problem, state, draws.orders, np.nan_to_num(gains))
        state["steps"] += int(np.isfinite(utilities).sum())

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        found = super().estimate(problem, state)
        skipped = 1 - state["steps"] / (state["count"] * (problem.players - 1))
        note = (
            f"Truncation skipped {skipped:.0%} of the steps, and the values sum to "
            f"{found.values.sum():.4g} where the tier adds {problem.full - problem.empty:.4g}. "
            "It biases each value by an unknown amount, which the standard errors leave out."
        )
        return replace(found, notes=(note,))
