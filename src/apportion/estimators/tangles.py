"""Arrival times for families that both branch and merge, by Gibbs sampling.

A sweep redraws each player's time between its latest parent and its earliest child. With the same
random numbers, every start stays between those of all zeros and all ones. Once these two have met,
the start is forgotten: a trial finds how many sweeps that takes, and each draw gets a chain of its
own, so that draws are independent.
"""

from __future__ import annotations

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.compiled import kernel
from apportion.core.errors import InputError, option

_MET = 1e-4  #: of the usual time between two arrivals
_TRIALS = 4
_MOST_STEPS = 2e7  #: for one draw: its sweeps, times the players and links


class Tangle:
    """The families that these (parent, child) links make."""

    def __init__(self, links: Ints):
        self.members, places = np.unique(links.ravel(), return_inverse=True)
        parents, children = places.reshape(-1, 2).T
        self.parents, self.children = self._lists(children, parents), self._lists(parents, children)
        self.sweeps = max(self._sweeps_to_meet(seed, len(links)) for seed in range(_TRIALS))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, members) times."""
        times = np.full((count, 1, len(self.members)), 0.5)
        for chain in times:
            _sweep(chain, self.parents, self.children, self.sweeps, rng)
        return times[:, 0]

    def _lists(self, players: Ints, others: Ints) -> tuple[Ints, Ints]:
        """Where each player's others start, and all of those."""
        counts = np.bincount(players, minlength=len(self.members))
        return np.append(0, np.cumsum(counts)), others[np.argsort(players, kind="stable")]

    def _sweeps_to_meet(self, seed: int, links: int) -> int:
        count, rng, done = len(self.members), np.random.default_rng(seed), 0
        ends = np.repeat([[0.0], [1.0]], count, axis=1)
        while (ends[1] - ends[0]).max() > _MET / count:
            if done * (count + links) > _MOST_STEPS:
                raise InputError(
                    f"{option('after')} ties {count:,} players into lines of descent too long and "
                    "too entangled to draw their orders fairly. Give each player one parent, or "
                    f"make the generations {option('tiers')}."
                )
            _sweep(ends, self.parents, self.children, more := 1 + done // 8, rng)
            done += more
        return done


@kernel
def _sweep(
    chains: Floats,
    parents: tuple[Ints, Ints],
    children: tuple[Ints, Ints],
    sweeps: int,
    rng: np.random.Generator,
) -> None:
    """Move (chains, players) times, all by the same random numbers."""
    for _ in range(sweeps):
        for player in range(chains.shape[1]):
            share = rng.random()
            for c in range(len(chains)):
                low, high = 0.0, 1.0
                for i in range(parents[0][player], parents[0][player + 1]):
                    low = max(low, chains[c, parents[1][i]])
                for i in range(children[0][player], children[0][player + 1]):
                    high = min(high, chains[c, children[1][i]])
                chains[c, player] = low + share * (high - low)
