"""What the update methods share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.game import Game
from apportion.core.lazy import cached_property
from apportion.estimators.base import Draws, Estimate, Estimator

#: What a method keeps of a tier for the next update: arrays, under the name of their kind.
Memory: TypeAlias = dict[str, Any]

HEURISTIC = "heuristic"  #: in the name of a method that is one, or that inherits from one


@dataclass(frozen=True, eq=False)
class Change:
    """Some of a tier's players leave, or new ones come after the old ones. Never both."""

    kept: Bools  #: over the old players
    added: int = 0
    old: Estimate = field(default_factory=lambda: Estimate(np.empty(0), np.empty(0)))
    memory: Memory = field(default_factory=dict)

    @classmethod
    def afresh(cls, players: int) -> Change:
        """A tier of which nothing is known."""
        return cls(np.zeros(0, dtype=bool), players)

    @property
    def players(self) -> int:
        """How many there are afterwards."""
        return int(self.kept.sum()) + self.added


class Updater(Estimator):
    """An estimator that starts from a `Change`, and leaves a memory for the next one.

    Each serves one run. It logs its rounds itself, since the engine copies a state in every round.
    """

    def memory(self) -> Memory:
        """What to keep of the rounds so far."""
        return {}


@dataclass(frozen=True, eq=False)
class Chains(Draws):
    """For one order after another, its prefixes with a range of sizes."""

    orders: list[Ints]
    sizes: list[range]

    @cached_property
    def bounds(self) -> Ints:
        """Where each order's utilities start, and where the last end."""
        return np.cumsum([0, *map(len, self.sizes)])

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def cut(self, start: int, stop: int) -> Chains:
        bounds = self.bounds
        touched = range(bounds.searchsorted(start, "right") - 1, bounds.searchsorted(stop))
        sizes = [self.sizes[i][max(start - bounds[i], 0) : stop - bounds[i]] for i in touched]
        return Chains([self.orders[i] for i in touched], sizes)

    def evaluate(self, game: Game) -> Floats:
        chains = zip(self.orders, self.sizes, strict=True)
        return np.concatenate([game.prefixes(o, np.array(sizes)) for o, sizes in chains if sizes])


def summed(parts: list[Estimate]) -> Estimate:
    """The sum of independent estimates, with Welch's degrees of freedom."""
    variance = np.sum([part.stderr**2 for part in parts], axis=0)
    doubt = np.sum([part.stderr**4 / part.dof for part in parts], axis=0)
    dof = np.divide(variance**2, doubt, out=np.full(len(variance), np.inf), where=doubt > 0)
    return Estimate(np.sum([part.values for part in parts], axis=0), np.sqrt(variance), dof)
