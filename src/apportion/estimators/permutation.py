"""Permutation sampling, whole or truncated: a player gets what it adds to those before it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError, require_count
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
    require_finite,
    round_size,
    size_chances,
)


@dataclass(frozen=True)
class Permutation(Estimator):
    """Marginals along random orders, "permutation".

    It is unbiased, and takes order weights (Zheng et al., 2024).

    Examples
    --------
    >>> import apportion as ap
    >>> method = ap.estimators.Permutation()
    >>> ap.shapley(ap.games.Airport([3, 5, 9]), method=method).values.round()
    array([1., 2., 6.])
    """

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
        return Orders(self.orders(problem, count, rng), np.arange(1, last + 1))

    def foresee(self, problem: Subproblem, state: State, draws: Orders) -> State | None:
        return state | {"count": state["count"] + len(draws.orders)}

    def orders(self, problem: Subproblem, count: int, rng: np.random.Generator) -> Ints:
        """(count, players) random orders."""
        return random_orders(problem, count, rng)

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


@dataclass(frozen=True)
class Truncated(Permutation):
    """Truncated Monte Carlo, "tmc" (Ghorbani and Zou, 2019).

    It leaves an order once the score is near everybody's, and the players that remain get
    nothing. This is biased.

    Parameters
    ----------
    tolerance : float, optional
        How near is near enough, in the utility's units. By default, 1% of what the tier adds.
    patience : int, default 5
        How many scores in a row must be that near.

    Examples
    --------
    >>> import apportion as ap
    >>> method = ap.estimators.Truncated(tolerance=0.5, patience=1)
    >>> ap.shapley(ap.games.Airport([3, 5, 9]), method=method).values.round()
    array([1., 2., 6.])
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
        return np.concatenate(list(map(partial(self._worths, game), self.orders, sizes)))

    def _worths(self, game: Game, order: Ints, sizes: Ints) -> Floats:
        return game.prefixes(order, sizes)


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


def random_orders(problem: Subproblem, count: int, rng: np.random.Generator) -> Ints:
    """Orders whose last player is, again and again, chosen in proportion to the order weights."""
    # Drawn player by player, so that a later tier leaves the keys of an earlier one as they are.
    keys = -rng.standard_exponential((problem.players, count)).T
    if problem.weights is not None:
        keys /= problem.weights
    return orders_by(keys, problem)


def orders_by(keys: Floats, problem: Subproblem) -> Ints:
    """For each row of keys, the players tier by tier, the lowest key first."""
    if problem.ranks is None:
        return np.argsort(keys, axis=1)
    return np.lexsort((keys, np.broadcast_to(problem.ranks, keys.shape)))
