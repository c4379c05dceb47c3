"""The samplers behind `value_cells`: columns are the players, and rows' values the outputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.estimators import moments
from apportion.estimators.base import Draws, Estimate, Estimator, State, Subproblem
from apportion.estimators.kernel import Kernel
from apportion.estimators.permutation import random_orders

_GROWTH = 8
_SHRINK = 2  #: orders' worth of doubt in a control variate
_ROUND_NUMBERS = 2**22


@dataclass(frozen=True)
class ColumnOrders(Estimator):
    """The newest column is credited with the change in every row's value (Liu et al., 2023)."""

    name = "permutation"

    def least_budget(self, players: int) -> int:
        return 2 * players

    def start(self, problem: Subproblem) -> State:
        shape = problem.players, len(problem.empty)
        return moments.no_observations(shape) | {"by_place": np.zeros(shape)}

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> SeededCoalitions:
        n = problem.players
        count = max(min(state["count"] // _GROWTH, _ROUND_NUMBERS // state["mean"].size), 2)
        arrivals = random_orders(problem, count, rng)
        masks = arrivals[:, None, :] <= np.arange(n)[:, None]
        return SeededCoalitions(masks.reshape(-1, n), np.repeat(rng.integers(2**63, size=count), n))

    def fold(
        self, problem: Subproblem, state: State, draws: SeededCoalitions, utilities: Floats
    ) -> None:
        n = problem.players
        arrivals = draws.masks.reshape(-1, n, n).argmax(axis=1)
        gains = np.diff(utilities.reshape(len(arrivals), n, -1), axis=1, prepend=0.0)
        # Any column gains most by coming early. What earlier rounds saw at each place is a control
        # variate for that luck: it sums to 0 over the places, so it adds no bias.
        luck = (state["by_place"] - state["by_place"].mean(axis=0)) / (state["count"] + _SHRINK)
        state["by_place"] += gains.sum(axis=0)
        moments.observe(state, np.take_along_axis(gains - luck, arrivals[:, :, None], axis=1))

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        plain = moments.mean_estimate(state)
        variances = plain.stderr**2
        # Only the orders in which a column came early say much about its variance.
        evidence = 2 * state["count"] / problem.players
        pooled = moments.moderated(variances, evidence, variances.mean(axis=0))
        return Estimate(plain.values, np.sqrt(pooled), plain.dof + moments.PRIOR_EVIDENCE)


@dataclass(frozen=True)
class ColumnKernel(Kernel):
    """Paired KernelSHAP, with the meaning that `tol` has for rows. Rows' values must be exact."""

    error_ratio = Estimator.error_ratio


@dataclass(frozen=True, eq=False)
class SeededCoalitions(Draws):
    """Sets of columns. Those with one seed see the same orders of rows."""

    masks: Bools
    seeds: Ints

    def __len__(self) -> int:
        return len(self.masks)

    def cut(self, start: int, stop: int) -> SeededCoalitions:
        return SeededCoalitions(self.masks[start:stop], self.seeds[start:stop])

    def evaluate(self, game: Any) -> Floats:
        return np.array(list(map(game.row_values, self.masks, self.seeds.tolist())))
