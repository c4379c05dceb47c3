"""Permutation sampling: credit each player what it adds to those who came before."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.game import Game
from apportion.core.rules import LeaveOneOut, Rule
from apportion.estimators import moments
from apportion.estimators.base import (
    Draws,
    Estimate,
    Estimator,
    State,
    Subproblem,
    one_by_one,
    round_size,
    size_chances,
)


@dataclass(frozen=True, eq=False)
class Orders(Draws):
    """The prefixes of the given sizes, for one row of `orders` after another."""

    orders: Ints
    sizes: Ints
    first: int = 0  #: evaluations of the first order that belong to another piece
    last: int = 0  #: and of the last order

    def __len__(self) -> int:
        return len(self.orders) * len(self.sizes) - self.first - self.last

    def together(self, game: Game) -> int:
        refits = game.costs.step >= game.costs.coalition > Game.costs.coalition
        return 1 if (refits or one_by_one(game)) and not game.order_matters else len(self.sizes)

    def cut(self, start: int, stop: int) -> Orders:
        start, stop, steps = start + self.first, stop + self.first, len(self.sizes)
        orders = self.orders[start // steps : -(-stop // steps)]
        return replace(self, orders=orders, first=start % steps, last=-stop % steps)

    def evaluate(self, game: Game) -> Floats:
        sizes = [self.sizes] * len(self.orders)
        sizes[-1] = sizes[-1][: len(self.sizes) - self.last]
        sizes[0] = sizes[0][self.first :]
        return np.concatenate(list(map(game.prefixes, self.orders, sizes)))


@dataclass(frozen=True)
class Permutation(Estimator):
    """Marginals along random orders: the one sampler for order weights (Zheng et al., 2024)."""

    name = "permutation"
    takes_weights = True
    follows_orders = True

    def supports(self, rule: Rule) -> bool:
        return not isinstance(rule, LeaveOneOut)

    def least_budget(self, players: int) -> int:
        return 2 * players

    def can_estimate(self, players: int, spent: int) -> bool:
        return spent > 0

    def usual_budget(self, players: int) -> int:
        return 1_000 * players

    def start(self, problem: Subproblem) -> State:
        return moments.no_observations(problem.players) | {"fourths": np.zeros(problem.players)}

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Orders:
        count = round_size(state["count"], problem.players, least=2)
        last = problem.players - (problem.ranks is None)
        return Orders(random_orders(problem, count, rng), np.arange(1, last + 1))

    def fold(self, problem: Subproblem, state: State, draws: Orders, utilities: Floats) -> None:
        scores = utilities.reshape(len(draws.orders), -1)
        gains = np.diff(scores, prepend=problem.empty, append=problem.full)[:, : problem.players]
        self._credit(problem, state, draws.orders, gains)

    def _credit(self, problem: Subproblem, state: State, orders: Ints, gains: Floats) -> None:
        if not problem.rule.efficient:
            gains = gains * (problem.players * size_chances(problem.rule, problem.players))
        marginals = np.empty_like(gains)
        np.put_along_axis(marginals, orders, gains, axis=1)
        moments.observe(state, marginals)
        state["fourths"] += np.square(np.square(marginals - state["mean"])).sum(axis=0)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        plain = moments.mean_estimate(state)
        if not state["fourths"].any():
            return plain
        variances = plain.stderr**2
        tiers = np.zeros(problem.players, np.int64) if problem.ranks is None else problem.ranks
        typical = (np.bincount(tiers, variances) / np.bincount(tiers))[tiers]
        evidence = 2 * np.sum(state["squares"] ** 2) / state["fourths"].sum()
        stderr = np.sqrt(moments.moderated(variances, evidence, typical))
        return Estimate(plain.values, stderr, plain.dof + moments.PRIOR_EVIDENCE)


def random_orders(problem: Subproblem, count: int, rng: np.random.Generator) -> Ints:
    """Orders whose last player is, again and again, chosen in proportion to the order weights."""
    # Drawn player by player, so that a later tier leaves the keys of an earlier one as they are.
    keys = -rng.standard_exponential((problem.players, count)).T
    if problem.weights is not None:
        keys /= problem.weights
    if problem.ranks is None:
        return np.argsort(keys, axis=1)
    return np.lexsort((keys, np.broadcast_to(problem.ranks, keys.shape)))
