"""Exact values from evaluations alone: of every coalition, or of all players but one."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.game import Game
from apportion.core.rules import LeaveOneOut, Rule
from apportion.estimators.base import (
    Coalitions,
    Draws,
    Estimate,
    Estimator,
    State,
    Subproblem,
    most_draws,
)

_ROUND = 2**15
_tables: WeakKeyDictionary[Subproblem, Floats] = WeakKeyDictionary()  #: too large for the state


@dataclass(frozen=True)
class Enumeration(Estimator):
    """Exact values under any rule or order weights, from 2^n evaluations.

    Unlike ``method="exact"``, it never takes a game's closed form.

    Examples
    --------
    >>> import apportion as ap
    >>> method = ap.estimators.Enumeration()
    >>> ap.shapley(ap.games.Airport([3, 5, 9]), method=method).values.round()
    array([1., 2., 6.])
    """

    name = "exact"
    exact = True
    takes_weights = True
    most_players = 25

    def supports(self, rule: Rule) -> bool:
        return True

    def least_budget(self, players: int) -> int:
        return 2**players - 2

    def start(self, problem: Subproblem) -> State:
        return {"next": 1, "values": np.zeros((problem.players, *np.shape(problem.empty)))}

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Codes | None:
        stop = min(state["next"] + _ROUND, 2**problem.players - 1)
        return Codes(state["next"], stop) if state["next"] < stop else None

    def fold(self, problem: Subproblem, state: State, draws: Codes, utilities: Floats) -> None:
        state["values"] += np.tensordot(_shares(problem, draws), utilities - problem.empty, (0, 0))
        state["next"] = draws.stop

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        everybody = _shares(problem, Codes(2**problem.players - 1, 2**problem.players))[0]
        values = state["values"] + np.multiply.outer(everybody, problem.full - problem.empty)
        return Estimate(values, np.zeros_like(values))


@dataclass(frozen=True)
class Omissions(Estimator):
    """Exact leave-one-out values, from one evaluation a player."""

    name = "exact"
    exact = True

    def supports(self, rule: Rule) -> bool:
        return isinstance(rule, LeaveOneOut)

    def least_budget(self, players: int) -> int:
        return players

    def start(self, problem: Subproblem) -> State:
        return {"next": 0, "values": np.zeros(problem.players)}

    def plan(
        self, problem: Subproblem, state: State, rng: np.random.Generator
    ) -> Coalitions | None:
        everybody = np.arange(problem.players)
        omitted = everybody[state["next"] :][: most_draws(problem.players)]
        return Coalitions(omitted[:, None] != everybody) if len(omitted) else None

    def fold(self, problem: Subproblem, state: State, draws: Coalitions, utilities: Floats) -> None:
        state["values"][state["next"] :][: len(draws)] = problem.full - utilities
        state["next"] += len(draws)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        return Estimate(state["values"].copy(), np.zeros(problem.players))


@dataclass(frozen=True)
class Codes(Draws):
    """The coalitions whose members are the set bits of start, start + 1, ..., stop - 1."""

    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def cut(self, start: int, stop: int) -> Codes:
        return Codes(self.start + start, self.start + stop)

    def masks(self, players: int) -> Bools:
        """The coalitions as rows."""
        octets = np.arange(self.start, self.stop, dtype="<u4").view(np.uint8).reshape(-1, 4)
        return np.unpackbits(octets, axis=1, count=players, bitorder="little").view(bool)

    def evaluate(self, game: Game) -> Floats:
        return game.coalitions(self.masks(game.n))


def _shares(problem: Subproblem, codes: Codes) -> Floats:
    """The factor of each coalition's utility in each player's value."""
    masks = codes.masks(problem.players)
    if problem.weights is not None:
        return _weighted_shares(problem, np.arange(codes.start, codes.stop), masks)
    weight = np.append(np.exp(problem.rule.log_weights(problem.players)), 0.0)
    sizes = masks.sum(axis=1, keepdims=True)
    return np.where(masks, weight[sizes - 1], -weight[sizes])


def _weighted_shares(problem: Subproblem, codes: Ints, masks: Bools) -> Floats:
    """A player gains a coalition that it completes, and loses one that it follows."""
    joined = codes[:, None] | 1 << np.arange(problem.players)
    if problem not in _tables:
        _tables[problem] = _chance_per_weight(problem)
    chance = _tables[problem][joined] * problem.weights
    return np.where(masks, chance, -chance)


def _chance_per_weight(problem: Subproblem) -> Floats:
    """The chance that an order begins with each coalition, over that coalition's total weight.

    The last player of a coalition is each member with a chance in proportion to its weight.
    """
    assert problem.weights is not None
    total = np.zeros(1)
    for weight in problem.weights:
        total = np.concatenate([total, total + weight])
    sizes = np.bitwise_count(np.arange(len(total), dtype=np.uint32))
    table = np.zeros(len(total))
    table[-1] = 1 / total[-1]
    for size in range(problem.players - 1, 0, -1):
        codes = np.flatnonzero(sizes == size)
        # A member leads back to this same coalition, whose entry is still 0.
        reached = sum(w * table[codes | 1 << i] for i, w in enumerate(problem.weights))
        table[codes] = reached / total[codes]
    return table
