"""Updates from stored orders: Pivot on the same or on different ones, and YN/NN deletion.

All are from Zhang et al. (2023b). The last two reweigh stored marginals by how likely their
predecessors are among the new players. Each marginal keeps its place in its order: one constant
factor for all, as published, is biased from the second change on.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from apportion.changing.update import Chains, Change, Memory, Updater, summed
from apportion.core.arrays import Floats, Ints
from apportion.core.errors import option
from apportion.core.memory import require_memory
from apportion.core.rules import log_rising
from apportion.estimators import moments
from apportion.estimators.base import Estimate, State, Subproblem, round_size
from apportion.estimators.permutation import Orders, Permutation

_PERMUTATION = Permutation()


class Pivot(Updater):
    """Permutation sampling on given orders, whose first `known` prefixes have their `scores`."""

    name = "pivot"

    def __init__(self, orders: Ints, scores: Floats, known: Ints):
        self.orders, self.scores, self.known = orders, scores, known
        self.done = 0

    @classmethod
    def afresh(cls, players: int, count: int, rng: np.random.Generator) -> Pivot:
        """On so many new orders."""
        orders = random_orders(players, count, rng)
        pivot = cls(orders, np.zeros((count, players + 1)), np.zeros(count, np.int64))
        pivot.name = _PERMUTATION.name
        return pivot

    @classmethod
    def after(cls, change: Change, rng: np.random.Generator) -> Pivot:
        """On the stored orders. New players take uniform places, and deleted ones leave theirs."""
        old, old_scores = change.memory["orders"]
        count, players = len(old), change.players
        if change.added:
            orders = random_orders(players, count, rng)
            changed = orders >= len(change.kept)
            orders[~changed] = old.ravel()
        else:
            changed = ~change.kept[old]
            orders = (np.cumsum(change.kept) - 1)[old[~changed]].reshape(count, players)
        scores = np.pad(old_scores, [(0, 0), (0, change.added)])[:, : players + 1]
        return cls(orders, scores, np.minimum(changed.argmax(axis=1), players - 1))

    @property
    def needed(self) -> int:
        """The evaluations for all the orders."""
        return int(np.sum(self.orders.shape[1] - 1 - self.known))

    def least_budget(self, players: int) -> int:
        return _PERMUTATION.least_budget(players)

    def can_estimate(self, players: int, spent: int) -> bool:
        return self.done > 1

    def start(self, problem: Subproblem) -> State:
        self.scores[:, 0], self.scores[:, -1] = problem.empty, problem.full
        return {}

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Chains | None:
        unknown = self.done + np.flatnonzero(self.known[self.done :] < problem.players - 1)
        if not len(unknown):
            self.done = len(self.orders)
            return None
        rows = range(self.done, unknown[: round_size(self.done, problem.players, 16)][-1] + 1)
        sizes = [range(self.known[row] + 1, problem.players) for row in rows]
        return Chains(list(self.orders[rows]), sizes)

    def fold(self, problem: Subproblem, state: State, draws: Chains, utilities: Floats) -> None:
        for sizes, found in zip(draws.sizes, np.split(utilities, draws.bounds[1:-1]), strict=True):
            self.scores[self.done, sizes.start : sizes.stop] = found
            self.done += 1

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        orders, scores = self.orders[: self.done], self.scores[: self.done]
        state = _PERMUTATION.start(problem)
        _PERMUTATION.fold(
            problem, state, Orders(orders, np.arange(1, problem.players)), scores[:, 1:-1]
        )
        return _PERMUTATION.estimate(problem, state)

    def memory(self) -> Memory:
        return {"orders": (self.orders[: self.done], self.scores[: self.done])}


def random_orders(players: int, count: int, rng: np.random.Generator) -> Ints:
    """Uniform orders, if there is room to keep them and their utilities."""
    require_memory(
        64 * players * count,
        f"Storing {count:,} orders of {players:,} players",
        f"Give a smaller {option('budget')}.",
    )
    return rng.permuted(np.tile(np.arange(players), (count, 1)), axis=1)


class Layer(NamedTuple):
    """The orders drawn at one time. Both arrays are (orders, players)."""

    terms: Floats  #: weighted marginals, whose mean is this layer's part of the values
    before: Ints  #: how many players came earlier; all of them, for one that was not there yet


def stored_layers(memory: Memory) -> list[Layer]:
    """The layers in a memory. The orders of `Pivot` make one."""
    if "orders" in memory:
        return [layer_of(*memory["orders"])]
    return [Layer(*layer) for layer in memory.get("layers", ())]


def layer_of(orders: Ints, scores: Floats, first: Ints | None = None) -> Layer:
    """The marginals along orders, from each one's `first` place on."""
    gains, before = np.diff(scores), np.argsort(orders, axis=1)
    if first is not None:
        gains[np.arange(orders.shape[1]) < first[:, None]] = 0
    return Layer(np.take_along_axis(gains, before, axis=1), before)


def with_added(layer: Layer, added: int) -> Layer:
    """A marginal stays if every new player comes after it."""
    players = layer.terms.shape[1] + added
    terms = layer.terms * _chance_all_later(players, added)[layer.before.clip(max=players - 1)]
    more = [(0, 0), (0, added)]
    return Layer(np.pad(terms, more), np.pad(layer.before, more, constant_values=2**31))


def with_deleted(layer: Layer, change: Change) -> Layer:
    """Only marginals that came before every deleted player count, and so they count for more."""
    players, kept = len(change.kept), change.kept
    before, cut = layer.before[:, kept], layer.before[:, ~kept].min(axis=1, keepdims=True)
    chance = _chance_all_later(players, players - change.players)[before.clip(max=players - 1)]
    terms = np.zeros(before.shape)
    np.divide(layer.terms[:, kept], chance, out=terms, where=(before < cut) & (chance > 0))
    return Layer(terms, before)


def estimate_of(layers: list[Layer]) -> Estimate:
    """The values. Layers are independent, so their variances add up."""
    parts = []
    for layer in layers:
        state = moments.no_observations(layer.terms.shape[1])
        moments.observe(state, layer.terms)
        parts.append(moments.mean_estimate(state))
    return summed(parts)


def memory_of(layers: list[Layer]) -> Memory:
    """What `stored_layers` reads."""
    return {"layers": [tuple(layer) for layer in layers]}


class PivotDifferent(Pivot):
    """Old marginals for those who precede the new players, and new orders for the rest."""

    name = "pivot_different"

    def __init__(self, change: Change, count: int, rng: np.random.Generator):
        self.old = [with_added(layer, change.added) for layer in stored_layers(change.memory)]
        orders = random_orders(change.players, count, rng)
        self.first = (orders >= len(change.kept)).argmax(axis=1)
        super().__init__(orders, np.zeros((count, change.players + 1)), (self.first - 1).clip(0))

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        return estimate_of(self._layers())

    def memory(self) -> Memory:
        return memory_of(self._layers())

    def _layers(self) -> list[Layer]:
        done = slice(self.done)
        return [*self.old, layer_of(self.orders[done], self.scores[done], self.first[done])]


def _chance_all_later(players: int, others: int) -> Floats:
    """For each place in an order, the chance that `others` given players all come after it.

    That is C(players - 1 - place, others) / C(players, others).
    """
    factorials, later = log_rising(1, players), np.arange(players - 1, others - 1, -1)
    logs = factorials[later] - factorials[later - others]
    return np.pad(np.exp(logs - factorials[players] + factorials[players - others]), (0, others))
