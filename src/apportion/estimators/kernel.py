"""KernelSHAP: Shapley values as a weighted least-squares fit (Covert and Lee, 2021).

With c = s - |s|/n for a coalition's 0/1 vector s, the values are T/n + A^-1 b, where A is the
kernel's mean of c c' and b its mean of c y. Coalitions of sizes 1 and n - 1 weigh most and are
enumerated first, so A is never singular. The other sizes are drawn.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from apportion.core.arrays import Bools, Floats
from apportion.estimators import moments
from apportion.estimators.base import (
    Coalitions,
    Estimate,
    Estimator,
    State,
    Subproblem,
    relative_error,
    round_size,
    uniform_masks,
    with_complements,
)

_BLOCK = 2_048


@dataclass(frozen=True)
class Kernel(Estimator):
    """KernelSHAP for any game, with one output or several: "kernel" and "unbiased_kernel".

    Parameters
    ----------
    unbiased : bool, default False
        Use the exact matrix of the least-squares fit, not that of the draws. It removes a slight
        bias, and costs variance wherever the game is nearly additive.
    paired : bool, default True
        Evaluate each coalition's complement too.

    Examples
    --------
    >>> import apportion as ap
    >>> method = ap.estimators.Kernel(unbiased=True)
    >>> ap.shapley(ap.games.Airport([3, 5, 9]), method=method).values.round()
    array([1., 2., 6.])
    """

    unbiased: bool = False
    paired: bool = True
    most_players = 2_000

    @property
    def name(self) -> str:
        return "unbiased_kernel" if self.unbiased else "kernel"

    def least_budget(self, players: int) -> int:
        return 2 * players + _first_draws(players)

    def start(self, problem: Subproblem) -> State:
        n, outputs = problem.players, np.size(problem.empty)
        if self.unbiased:
            return moments.no_observations((n, outputs))
        # The errors need residuals from the final fit, so the draws are kept, a bit per player.
        masks = np.empty((0, math.ceil(n / 8)), dtype=np.uint8)
        return {"count": 0, "masks": masks, "targets": np.empty((0, outputs))}

    def plan(
        self, problem: Subproblem, state: State, rng: np.random.Generator
    ) -> Coalitions | None:
        n = problem.players
        if "outer" not in state:
            return Coalitions(with_complements(np.eye(n, dtype=bool)))
        if n <= 3:
            return None
        count = round_size(state["count"], n * np.size(problem.empty), least=4)
        if not state["count"]:
            count = _first_draws(n) // (1 + self.paired)
        sizes = np.arange(2, n - 1)
        weights = 1 / (sizes * (n - sizes))
        masks = uniform_masks(rng.choice(sizes, count, p=weights / weights.sum()), n, rng)
        return Coalitions(with_complements(masks) if self.paired else masks)

    def fold(self, problem: Subproblem, state: State, draws: Coalitions, utilities: Floats) -> None:
        gains = (utilities - problem.empty).reshape(len(draws), -1)
        if "outer" not in state:
            contrasts = np.subtract(*np.split(gains, 2)) / 2
            state["outer"] = contrasts - contrasts.mean(axis=0)
            return
        masks, shares = draws.masks, draws.masks.mean(axis=1, keepdims=True)
        if not self.unbiased:
            gains = gains - shares * np.ravel(problem.full - problem.empty)
        if self.paired:
            masks, gains = masks[: len(masks) // 2], np.subtract(*np.split(gains, 2)) / 2
        if self.unbiased:
            moments.observe(state, _centred(masks)[:, :, None] * gains[:, None])
        else:
            state["masks"] = np.concatenate([state["masks"], np.packbits(masks, axis=1)])
            state["targets"] = np.concatenate([state["targets"], gains])
            state["count"] += len(masks)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        n, total = problem.players, problem.full - problem.empty
        if n <= 3:
            shifts = state["outer"]
            stderr = np.zeros_like(shifts)
        else:
            shifts, stderr = (_with_exact_matrix if self.unbiased else _least_squares)(n, state)
        shape, dof = (n, *np.shape(total)), state["count"] - 1 if n > 3 else math.inf
        return Estimate(shifts.reshape(shape) + total / n, stderr.reshape(shape), dof)

    def error_ratio(self, estimate: Estimate) -> float:
        """The largest error over the range of the values."""
        values = estimate.values
        return relative_error(float(estimate.stderr.max()), float(np.ptp(values)), values)


def _first_draws(players: int) -> int:
    """Evaluations beyond the outer sizes, before the residuals say anything about the error."""
    return 0 if players <= 3 else 2 * max(players, 8)


def _centred(masks: Bools) -> Floats:
    return masks - masks.mean(axis=1, keepdims=True)


def _weights(players: int) -> tuple[float, float]:
    """The weight of one outer pair and of all inner sizes, scaled so that the exact A is 1."""
    harmonic = (1 / np.arange(1, players)).sum()
    return 2 / (players - 1), 2 * (harmonic - players / (players - 1))


def _with_exact_matrix(players: int, state: State) -> tuple[Floats, Floats]:
    outer, inner = _weights(players)
    mean = moments.mean_estimate(state)
    return outer * state["outer"] + inner * mean.values, inner * mean.stderr


def _least_squares(players: int, state: State) -> tuple[Floats, Floats]:
    """The fit, and its sandwich errors, each residual corrected for its own pull on the fit."""
    outer, inner = _weights(players)
    count = state["count"]
    weight = inner / count
    matrix, vector = outer * np.eye(players), outer * state["outer"]
    for design, targets in _blocks(players, state):
        matrix += weight * (design.T @ design)
        vector += weight * (design.T @ targets)
    inverse = weight * np.linalg.inv(matrix)
    shifts = inverse @ vector / weight
    sums, squares = np.zeros_like(shifts), np.zeros_like(shifts)
    for design, targets in _blocks(players, state):
        pull = design @ inverse
        leverage = np.einsum("ij,ij->i", pull, design)[:, None]
        residuals = (targets - design @ shifts) / (1 - leverage)
        sums += pull.T @ residuals
        squares += (pull**2).T @ residuals**2
    return shifts, np.sqrt(np.maximum(squares - sums**2 / count, 0.0))


def _blocks(players: int, state: State) -> Iterator[tuple[Floats, Floats]]:
    for start in range(0, state["count"], _BLOCK):
        masks = np.unpackbits(state["masks"][start : start + _BLOCK], axis=1, count=players)
        yield _centred(masks.view(bool)), state["targets"][start : start + _BLOCK]
