"""The default estimator again, on the coalitions that it evaluated before.

The stored coalitions of one size that lack the deleted players are still uniform, and stand in
for fresh draws. After an addition they stand in for the draws that hold no new player. Either way
the run has the distribution of a fresh one, so its error is the same and does not build up.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from apportion.changing.update import Change, Memory, Updater
from apportion.core.arrays import Array, Floats
from apportion.core.errors import option
from apportion.core.memory import require_memory
from apportion.core.rules import Rule
from apportion.estimators.base import Coalitions, Estimate, State, Subproblem
from apportion.estimators.by_size import BySize, Sampled, sizes_of

_BY_SIZE = BySize()
_LEAST_UPKEEP = 0.05
_CHUNK_CELLS = 2**24


@dataclass(frozen=True, eq=False)
class MissingCoalitions(Coalitions):
    """The coalitions of a round whose utilities are not stored."""

    round: Coalitions
    utilities: Floats  #: of the whole round; NaN for these


class Reuse(Updater):
    """Sampling by size, which evaluates only what its memory lacks.

    Args:
        sample: How many coalitions to rest on, stored or new.
    """

    name = "reuse"

    def __init__(self, change: Change, sample: float):
        self.change, self.sample = change, sample
        if "drawn" not in change.memory:
            self.name = _BY_SIZE.name
        self.drawn: list[tuple[Array, Floats]] = []
        self.counted: list[tuple[Array, Floats]] = []  # sizes of which every coalition is taken
        self.masks, self.utilities = _still_valid(change, "drawn")
        self.sizes = np.bitwise_count(self.masks).sum(axis=1, dtype=np.int64)
        self.by_size = np.argsort(self.sizes, kind="stable")
        self.bounds = np.searchsorted(self.sizes[self.by_size], np.arange(change.players + 2))
        self.used = np.zeros(change.players + 1, np.int64)  # of each size
        masks, utilities = _still_valid(change, "counted")
        self.known = dict(zip(map(bytes, masks), utilities, strict=True))

    def supports(self, rule: Rule) -> bool:
        return _BY_SIZE.supports(rule)

    def least_budget(self, players: int) -> int:
        return _BY_SIZE.least_budget(players)

    def start(self, problem: Subproblem) -> State:
        return _BY_SIZE.start(problem)

    def plan(
        self, problem: Subproblem, state: State, rng: np.random.Generator
    ) -> MissingCoalitions | None:
        draws = _BY_SIZE.plan(problem, _thrifty(problem, state), rng)
        if draws is None or state["spent"] + len(draws) > self.sample:
            return None
        require_memory(
            (state["spent"] + len(draws)) * problem.players / 4,
            "Storing the coalitions",
            f"Give a smaller {option('budget')}, or {option('method', 'delta')}.",
        )
        if isinstance(draws, Sampled):
            draws, utilities = self._from_stock(draws)
        else:
            packed = np.packbits(draws.masks, axis=1)
            utilities = np.array([self.known.get(bytes(mask), np.nan) for mask in packed])
            utilities[-1] = np.nan  # see `_from_stock`
        return MissingCoalitions(draws.masks[np.isnan(utilities)], draws, utilities)

    def _from_stock(self, draws: Sampled) -> tuple[Sampled, Floats]:
        """Swap each draw without a new player for the next stored coalition of its size."""
        masks, utilities = draws.masks.copy(), np.full(len(draws), np.nan)
        # The last draw stays, as the engine takes no round without an evaluation.
        rows = np.flatnonzero(~masks[:-1, masks.shape[1] - self.change.added :].any(axis=1))
        sizes = draws.sizes[rows]
        places = self.bounds[sizes] + self.used[sizes] + np.arange(len(rows))
        places -= np.searchsorted(sizes, sizes)
        stocked = places < self.bounds[sizes + 1]
        rows, stored = rows[stocked], self.by_size[places[stocked]]
        masks[rows] = np.unpackbits(self.masks[stored], axis=1, count=masks.shape[1])
        utilities[rows] = self.utilities[stored]
        return replace(draws, masks=masks), utilities

    def fold(
        self, problem: Subproblem, state: State, draws: MissingCoalitions, utilities: Floats
    ) -> None:
        whole, stored = draws.utilities.copy(), ~np.isnan(draws.utilities)
        whole[~stored] = utilities
        _BY_SIZE.fold(problem, state, draws.round, whole)
        packed = np.packbits(draws.round.masks, axis=1)
        if isinstance(draws.round, Sampled):
            self.used += np.bincount(draws.round.sizes[stored], minlength=len(self.used))
            self.drawn.append((packed, whole))
        else:
            self.counted.append((packed, whole))

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        return _BY_SIZE.estimate(problem, state)

    def memory(self) -> Memory:
        drawn = self.drawn
        if not self.change.added:  # what was not needed is still uniform
            sizes = self.sizes[self.by_size]
            spare = self.by_size[np.arange(len(sizes)) >= (self.bounds[:-1] + self.used)[sizes]]
            drawn = [*drawn, (self.masks[spare], self.utilities[spare])]
        logs = {"drawn": drawn, "counted": self.counted}
        return {
            k: tuple(map(np.concatenate, zip(*log, strict=True))) for k, log in logs.items() if log
        }


def _thrifty(problem: Subproblem, state: State) -> State:
    """The state from which Neyman's allocation also counts what a size costs to keep up.

    A change spoils a coalition with a chance equal to its share of the players. Drawing fewer
    large ones saves a quarter of each update, for a twentieth more variance.
    """
    edges = sizes_of(problem.players, problem.rule).edges
    upkeep = (edges[:-1] + edges[1:] - 1) / (2 * problem.players) + _LEAST_UPKEEP
    return state | {"misfits": state["misfits"] / upkeep}


def _still_valid(change: Change, kind: str) -> tuple[Array, Floats]:
    """The stored coalitions without a deleted player, packed over the new players."""
    masks, utilities = change.memory.get(kind, (np.empty((0, 0), np.uint8), np.empty(0)))
    valid = np.zeros(len(masks), dtype=bool)
    packed = np.zeros((len(masks), (change.players + 7) // 8), np.uint8)
    step = max(_CHUNK_CELLS // change.players, 1)
    for rows in (slice(start, start + step) for start in range(0, len(masks), step)):
        bits = np.unpackbits(masks[rows], axis=1, count=len(change.kept))
        valid[rows] = ~bits[:, ~change.kept].any(axis=1)
        narrow = np.packbits(bits[:, change.kept], axis=1)
        packed[rows, : narrow.shape[1]] = narrow
    return packed[valid], utilities[valid]
