"""Two samplers that keep a mean for each player and coalition size, and average over the sizes.

`Stratified` draws marginals, each of which informs one player. `Complementary` draws
U(S) - U(N - S), which informs them all.
"""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass, replace

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.errors import require_choice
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

_MOMENTS = "counts", "sums", "squares"
_NAMES = {"uniform": "cc", "neyman": "ccn", "bernstein": "ccb"}
_PILOT_ROUNDS = 2
#: Of Neyman's draws. Without it a size whose pilot saw no variance would never converge.
_EVEN_SHARE = 0.1
_LOG_CONFIDENCE = math.log(3 / 0.05)


@dataclass(frozen=True)
class Stratified(Estimator):
    """The mean of each player's mean marginal at each size, "stratified" (Maleki et al., 2013).

    The strata take turns, so their counts do not depend on what was seen, and there is no bias.

    Examples
    --------
    >>> import apportion as ap
    >>> method = ap.estimators.Stratified()
    >>> ap.shapley(ap.games.Airport([3, 5, 9]), method=method).values.round()
    array([1., 2., 6.])
    """

    name = "stratified"
    most_players = 1_000

    def least_budget(self, players: int) -> int:
        # Errors need two marginals in each stratum; the outer two hold only one.
        return 2 * players + 4 * players * (players - 2)

    def start(self, problem: Subproblem) -> State:
        return {"done": 0, **_empty_strata(problem.players)}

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
        for power, name in enumerate(_MOMENTS):
            np.add.at(state[name], where, (first - second) ** power)
        state["done"] += len(first)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        dof = np.maximum(state["counts"] - 1, 1)
        return _mean_of_strata(state, _scatter(state) / dof, dof, slice(1, -1))


@dataclass(frozen=True)
class Complementary(Estimator):
    """Complementary contributions, "cc", "ccn" and "ccb" (Zhang et al., 2023).

    Parameters
    ----------
    allocation : {"uniform", "neyman", "bernstein"}, default "uniform"
        How the draws are shared among the sizes: evenly; by the variances of a pilot that is then
        set aside; or wherever the empirical Bernstein bounds are widest, which can be biased.

    Examples
    --------
    >>> import apportion as ap
    >>> method = ap.estimators.Complementary("neyman")
    >>> ap.shapley(ap.games.Airport([3, 5, 9]), method=method).values.round()
    array([1., 2., 6.])
    """

    allocation: str = "uniform"
    most_players = 1_000

    def __post_init__(self) -> None:
        require_choice("allocation", self.allocation, _NAMES)

    @property
    def name(self) -> str:
        return _NAMES[self.allocation]

    def least_budget(self, players: int) -> int:
        blocks = sum(_blocks(players, size) for size in range(1, players // 2 + 1))
        return 2 * blocks * self._covers(players)

    def _covers(self, players: int) -> int:
        return 1 + _PILOT_ROUNDS if self.allocation == "neyman" and players > 3 else 1

    def start(self, problem: Subproblem) -> State:
        state = {"done": 0, "reach": 0.0, **_empty_strata(problem.players)}
        state["counts"][-1], state["sums"][-1] = 1, problem.full - problem.empty
        return state | {"shares": np.ones(problem.players // 2 - 1)}

    def plan(
        self, problem: Subproblem, state: State, rng: np.random.Generator
    ) -> Coalitions | None:
        n = problem.players
        if not state["done"]:
            masks = np.concatenate([_cover(n, rng) for _ in range(self._covers(n))])
        elif n <= 3:
            return None
        else:
            count = round_size(state["done"], 2 * n, least=2)
            if self.allocation == "bernstein":
                sizes = _widest_sizes(state, count)
            else:
                sizes = _proportional_sizes(state["shares"], count, rng)
            masks = uniform_masks(sizes, n, rng)
        return Coalitions(with_complements(masks))

    def fold(self, problem: Subproblem, state: State, draws: Coalitions, utilities: Floats) -> None:
        contributions = np.subtract(*np.split(utilities, 2))
        masks = draws.masks[: len(contributions)]
        if not state["done"] and self._covers(problem.players) > 1:
            # Draws that choose the allocation would bias the estimate if they entered it.
            pilot, end = self.start(problem), len(masks) // (1 + _PILOT_ROUNDS) * _PILOT_ROUNDS
            _record(pilot, masks[:end], contributions[:end])
            state["shares"] = _neyman_shares(pilot)
            masks, contributions = masks[end:], contributions[end:]
        _record(state, masks, contributions)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        # Sizes 1, n - 1 and n are known exactly.
        found = _mean_of_strata(state, _variances(state), state["counts"], slice(1, -2))
        gap = problem.full - problem.empty - found.values.sum()
        return replace(found, values=found.values + gap / problem.players)


def _empty_strata(players: int) -> State:
    """Tables whose entry [k, i] is about player i with k others."""
    return {name: np.zeros((players, players)) for name in _MOMENTS}


def _scatter(state: State) -> Floats:
    """Each stratum's sum of squares about its own mean."""
    return np.maximum(state["squares"] - state["sums"] ** 2 / state["counts"], 0.0)


def _mean_of_strata(state: State, variances: Floats, dof: Floats, sampled: slice) -> Estimate:
    """Each player's mean over sizes, with Satterthwaite's degrees of freedom."""
    means = state["sums"] / state["counts"]
    terms = variances[sampled] / state["counts"][sampled] / len(means) ** 2
    variance = terms.sum(axis=0)
    shares = np.divide(terms, variance, out=np.zeros_like(terms), where=variance > 0)
    with np.errstate(divide="ignore"):
        joint_dof = 1 / (shares**2 / dof[sampled]).sum(axis=0)
    return Estimate(means.mean(axis=0), np.sqrt(variance), joint_dof)


def _next_strata(players: int, done: int) -> tuple[Ints, Ints]:
    """The size and the player of each draw of the next round."""
    inner = players * (players - 2)
    count = round_size(done, 2 * players, least=players)
    if done < 2 * inner:
        count = min(count, 2 * inner - done)
    sizes, whose = np.divmod(np.arange(done, done + count) % inner, players)
    return sizes + 1, whose


def _blocks(players: int, size: int) -> int:
    return 1 if 2 * size == players else -(-players // size)


def _cover(players: int, rng: np.random.Generator) -> Bools:
    """Coalitions that, with their complements, leave no stratum empty."""
    masks = []
    for size in range(1, players // 2 + 1):
        starts = size * np.arange(_blocks(players, size))
        masks.append((rng.permutation(players) - starts[:, None]) % players < size)
    return np.concatenate(masks)


def _record(state: State, masks: Bools, contributions: Floats) -> None:
    """Members record a contribution at their size, and the others its negative at theirs."""
    state["done"] += len(masks)
    state["reach"] = max(state["reach"], float(np.abs(contributions).max()))
    sizes = masks.sum(axis=1)
    for size in np.unique(sizes):
        drawn, seen = masks[sizes == size], contributions[sizes == size]
        for members, others, signed in (drawn, size - 1, seen), (~drawn, -size - 1, -seen):
            for power, name in enumerate(_MOMENTS):
                state[name][others] += signed**power @ members


def _variances(state: State) -> Floats:
    """Each stratum's variance, with that of its whole size counted as one more observation."""
    whole = {name: state[name].sum(axis=1, keepdims=True) for name in _MOMENTS}
    return (_scatter(state) + _scatter(whole) / whole["counts"]) / state["counts"]


def _both_sides(by_size: Floats) -> Floats:
    """For each sampled size j, the entry for j plus the entry for n - j."""
    sizes = np.arange(2, len(by_size) // 2 + 1)
    return by_size[sizes - 1] + by_size[-sizes - 1]


def _neyman_shares(pilot: State) -> Floats:
    n = len(pilot["counts"])
    weights = _both_sides(_variances(pilot).sum(axis=1) / np.arange(1, n + 1))
    if n % 2 == 0:
        weights[-1] /= 4  # a draw of size n / 2 fills one stratum, twice as fast
    if not weights.any():
        return np.ones(len(weights))
    return (1 - _EVEN_SHARE) * np.sqrt(weights) / np.sqrt(weights).mean() + _EVEN_SHARE


def _proportional_sizes(shares: Floats, count: int, rng: np.random.Generator) -> Ints:
    marks = (np.arange(count) + rng.random()) / count * shares.sum()
    return 2 + np.searchsorted(np.cumsum(shares)[:-1], marks)


def _widest_sizes(state: State, count: int) -> Ints:
    """Pick the size whose bounds are widest, again and again, narrowing them as a draw would."""
    counts = state["counts"]
    n, size = len(counts), np.arange(1, len(counts) + 1)
    spread = np.sqrt(2 * _scatter(state) * _LOG_CONFIDENCE) / counts
    spread = _both_sides(size * spread.sum(axis=1))
    reach = _both_sides(size * (6 * state["reach"] * _LOG_CONFIDENCE / counts).sum(axis=1))
    drawn = (counts.sum(axis=1) / size)[1 : n // 2]

    def entry(index: int, extra: int) -> tuple[float, int, int]:
        growth = 1 + extra / drawn[index]
        width = spread[index] / math.sqrt(growth) + reach[index] / growth
        return -width, drawn[index] + extra, index

    extras = [0] * len(drawn)
    heap = sorted(entry(index, 0) for index in range(len(drawn)))
    for _ in range(count):
        index = heap[0][-1]
        extras[index] += 1
        heapq.heapreplace(heap, entry(index, extras[index]))
    return np.repeat(size[1 : n // 2], extras)
