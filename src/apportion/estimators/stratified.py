"""Running sums for each coalition size and player, and the values that are their means.

Stratified sampling: each player's marginals, one coalition size at a time.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.estimators.base import (
    Coalitions,
    Estimate,
    Estimator,
    State,
    Subproblem,
    round_size,
    uniform_masks,
)


def with_complements(masks: Bools) -> Bools:
    """The coalitions, then their complements in the same order."""
    return np.concatenate([masks, ~masks])


def empty_strata(players: int) -> State:
    """Tables whose entry [k, i] is about player i with k others."""
    return {name: np.zeros((players, players)) for name in ("counts", "sums", "squares")}


def scatter(state: State) -> Floats:
    """Each stratum's sum of squares about its own mean."""
    return np.maximum(state["squares"] - state["sums"] ** 2 / state["counts"], 0.0)


def mean_of_strata(state: State, variances: Floats, dof: Floats, sampled: slice) -> Estimate:
    """Each player's mean over sizes, with Satterthwaite's degrees of freedom."""
    means = state["sums"] / state["counts"]
    terms = variances[sampled] / state["counts"][sampled] / len(means) ** 2
    variance = terms.sum(axis=0)
    shares = np.divide(terms, variance, out=np.zeros_like(terms), where=variance > 0)
    with np.errstate(divide="ignore"):
        joint_dof = 1 / (shares**2 / dof[sampled]).sum(axis=0)
    return Estimate(means.mean(axis=0), np.sqrt(variance), joint_dof)


@dataclass(frozen=True)
class Stratified(Estimator):
    """The mean of each player's mean marginal at each size (Maleki et al., 2013).

    The strata take turns, so their counts do not depend on what was seen, and there is no bias.
    """

    name = "stratified"
    most_players = 1_000

    def least_budget(self, players: int) -> int:
        # Errors need two marginals in each stratum; the outer two hold only one.
        return 2 * players + 4 * players * (players - 2)

    def start(self, problem: Subproblem) -> State:
        return {"done": 0, **empty_strata(problem.players)}

    def plan(
        self, problem: Subproblem, state: State, rng: np.random.Generator
    ) -> Coalitions | None:
        n = problem.players
        if not state["counts"][0, 0]:
            return Coalitions(with_complements(np.eye(n, dtype=bool)))
        if n == 2:
            return None
        sizes, players = _next_strata(n, state["done"])
        own = np.arange(n) == players[:, None]
        others = np.zeros_like(own)
        others[~own] = uniform_masks(sizes, n - 1, rng).ravel()
        return Coalitions(np.concatenate([others | own, others]))

    def fold(self, problem: Subproblem, state: State, draws: Coalitions, utilities: Floats) -> None:
        first, second = np.split(utilities, 2)
        if not state["counts"][0, 0]:
            state["counts"][[0, -1]] = 1
            state["sums"][[0, -1]] = first - problem.empty, problem.full - second
            return
        where = _next_strata(problem.players, state["done"])
        for power, name in enumerate(("counts", "sums", "squares")):
            np.add.at(state[name], where, (first - second) ** power)
        state["done"] += len(first)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        dof = np.maximum(state["counts"] - 1, 1)
        return mean_of_strata(state, scatter(state) / dof, dof, slice(1, -1))


def _next_strata(players: int, done: int) -> tuple[Ints, Ints]:
    """The size and the player of each draw of the next round."""
    inner = players * (players - 2)
    count = round_size(done, 2 * players, least=players)
    if done < 2 * inner:
        count = min(count, 2 * inner - done)
    sizes, whose = np.divmod(np.arange(done, done + count) % inner, players)
    return sizes + 1, whose
