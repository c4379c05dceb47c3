"""Paired orders, drawn afresh for each background row: the sampler behind `explain`.

The feature game is a mean of one game per background row, and their errors are much alike when
they share coalitions. With its own orders for each, the errors are independent and average out,
at no more predictions. An order and its reverse are exact for interactions of two features.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.game import Given
from apportion.estimators import moments
from apportion.estimators.base import Draws, Estimate, Estimator, State, Subproblem

#: Predictions for one explained row, beyond which a round stops growing.
ROUND_PREDICTIONS = 2**14
_GROWTH = 8
_EVIDENCE = 50  #: pairs of orders over all background rows, before their errors may stop a run


@dataclass(frozen=True)
class PairedOrders(Estimator):
    """Unbiased and efficient, and exactly 0 for a feature that makes no difference."""

    background: int  #: how many rows the game has
    name = "paired_orders"
    takes_weights = True

    def least_budget(self, players: int) -> int:
        return 2 + 4 * (players - 1)

    def can_stop(self, players: int, spent: int) -> bool:
        """Each background row has draws of its own, so with many the errors are soon known."""
        pairs = spent // (2 * players - 2)
        return pairs * self.background >= _EVIDENCE or super().can_stop(players, spent)

    def start(self, problem: Subproblem) -> State:
        return moments.no_observations((self.background, problem.players, np.size(problem.empty)))

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Prefixes:
        n = problem.players
        most = max(ROUND_PREDICTIONS // (2 * n * self.background), 2)
        pairs = min(max(state["count"] // _GROWTH, 2), most)
        ranks = _paired_ranks(rng.random((pairs, self.background, n)), problem.weights)
        ranks = ranks.astype(np.min_scalar_type(-n - 1))
        orders, sizes = np.repeat(np.arange(2 * pairs), n - 1), np.tile(np.arange(1, n), 2 * pairs)
        if not state["count"]:  # each background row's own ends, of which `problem` has the mean
            orders, sizes = np.append([0, 0], orders), np.append([0, n], sizes)
        return Prefixes(ranks, orders, sizes.astype(ranks.dtype))

    def fold(self, problem: Subproblem, state: State, draws: Prefixes, utilities: Floats) -> None:
        utilities = utilities.reshape(len(draws), self.background, -1)
        if not state["count"]:
            state["ends"], utilities = utilities[:2].copy(), utilities[2:]
        orders = len(draws.ranks)
        path = np.empty((orders, problem.players + 1, *utilities.shape[1:]))
        path[:, [0, -1]] = state["ends"]
        path[:, 1:-1] = utilities.reshape(orders, -1, *utilities.shape[1:])
        where = np.arange(orders)[:, None, None], draws.ranks, np.arange(self.background)[:, None]
        marginals = np.diff(path, axis=1)[where]
        moments.observe(state, np.add(*np.split(marginals, 2)) / 2)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        each = moments.mean_estimate(state)
        shape = problem.players, *np.shape(problem.empty)
        variances = each.stderr**2
        total = variances.sum(axis=0)
        # Satterthwaite's count of the background rows that matter, pooled over the outputs.
        shares = np.divide(variances, total, out=np.zeros_like(variances), where=total > 0)
        with np.errstate(invalid="ignore"):
            rows = np.fmax((total > 0).sum(axis=1) / (shares**2).sum(axis=(0, 2)), 1)
        # A rare interaction may be unseen yet. So each feature that has made any difference gets
        # one more draw, with the typical variance of such features.
        active = (total > 0) | each.values.any(axis=0)
        typical = total.sum(axis=0) / np.maximum(active.sum(axis=0), 1)
        total = total + active * typical / (state["count"] * self.background)
        stderr = np.sqrt(total).reshape(shape) / self.background
        return Estimate(each.values.mean(axis=0).reshape(shape), stderr, each.dof * rows)


@dataclass(frozen=True, eq=False)
class Prefixes(Draws):
    """Evaluation e is, for each background row, the first `sizes[e]` players of `orders[e]`."""

    ranks: Ints  #: (orders, background rows, players): when each player arrives
    orders: Ints
    sizes: Ints

    def __len__(self) -> int:
        return len(self.sizes)

    def cut(self, start: int, stop: int) -> Prefixes:
        first, last = self.orders[start], self.orders[stop - 1]
        orders = self.orders[start:stop] - first
        return Prefixes(self.ranks[first : last + 1], orders, self.sizes[start:stop])

    def evaluate(self, game: Any) -> Floats:
        ranks = self.ranks
        if isinstance(game, Given):
            ranks = np.full((*ranks.shape[:2], game.game.n), game.n, dtype=ranks.dtype)
            ranks[..., game.present], ranks[..., game.members] = -1, self.ranks
            game = game.game
        step = max(game.batch_size // game.background, 1)
        pieces = (slice(start, start + step) for start in range(0, len(self), step))
        masks = (ranks[self.orders[piece]] < self.sizes[piece, None, None] for piece in pieces)
        return np.concatenate([game.by_background(some) for some in masks])


def _paired_ranks(draws: Floats, weights: Floats | None) -> Ints:
    """The orders that uniform draws u give, then those of 1 - u: unweighted, their reverses."""
    if weights is None:
        ranks = draws.argsort(axis=2)
        return np.concatenate([ranks, ranks.shape[2] - 1 - ranks])
    return (np.log(np.concatenate([draws, 1 - draws])) / weights).argsort(axis=2).argsort(axis=2)
