"""The orders of arrival that respect a lineage, all equally likely: counted, or drawn."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints, Keys
from apportion.core.lineage import Parents
from apportion.core.threads import cached_property

if TYPE_CHECKING:
    from apportion.estimators.tangles import Tangle

#: For each node, roots first: the node above it, if any, and the size of its subtree.
Tree: TypeAlias = dict[int, tuple[int | None, int]]
MOST_SETS, MOST_PLAYERS = 2**22, 64  #: that can be counted


class ClosedSets:
    """The coalitions that hold all their members' ancestors. Only these begin an order.

    They are numbered from 0, for nobody, to everybody, and coded by a bit for each player.
    """

    def __init__(self, codes: Keys, bits: Keys, needs: Keys):
        self.codes, self.bits, self.needs = codes, bits, needs

    @classmethod
    def of(cls, players: int, parents: Parents, most: float) -> ClosedSets | None:
        """All of them, unless there are more than `most`."""
        if players > MOST_PLAYERS:
            return None
        codes, (bits, needs) = np.zeros(1, np.uint64), np.zeros((2, players), np.uint64)
        for place, player in enumerate([*sorted(set(range(players)) - parents.keys()), *parents]):
            bits[player], needs[player] = 1 << place, bits[parents.get(player, [])].sum()
            ready = codes[codes & needs[player] == needs[player]]
            codes = np.append(codes, ready | bits[player])  # which keeps them sorted
            if len(codes) > min(most, MOST_SETS):
                return None
        return cls(codes, bits, needs)

    def __len__(self) -> int:
        return len(self.codes)

    def masks(self, start: int, stop: int) -> Bools:
        """Some of them as rows."""
        return self.codes[start:stop, None] & self.bits > 0

    def mean_marginals(self, utilities: Floats) -> Floats:
        """Each player's, over all orders, from the utility of each set."""
        sizes = np.bitwise_count(self.codes)
        levels = np.split(np.argsort(sizes, kind="stable"), np.cumsum(np.bincount(sizes))[:-1])
        into, onward = np.zeros((2, len(self)))  # the orders that reach a set, and go on from it
        into[0] = onward[-1] = 1
        for level in levels:
            for _, before, after in self._arrivals(level):
                into[after] += into[before]
        values = np.zeros(len(self.bits))
        for level in reversed(levels):
            for player, before, after in self._arrivals(level):
                onward[before] += onward[after]
                orders = into[before] * onward[after] / into[-1]
                values[player] += np.sum(orders * (utilities[after] - utilities[before]))
        return values

    def _arrivals(self, sets: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """Each player, those of the sets that it may join, and what they become."""
        codes = self.codes[sets]
        for player, (bit, need) in enumerate(zip(self.bits, self.needs, strict=True)):
            ready = codes & (need | bit) == need
            yield player, sets[ready], np.searchsorted(self.codes, codes[ready] | bit)


class ArrivalTimes:
    """Draws times that are uniform among those in which every player follows its parents.

    Unrelated families are independent. In a tree, a root comes first among its subtree, which
    gives its time directly. Any other family takes a Markov chain.
    """

    def __init__(self, players: int, parents: Parents):
        self.players, self.parents = players, parents

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, players) times between 0 and 1."""
        times = rng.random((self.players, count))
        forwards, backwards, tangle = self._families
        for tree in forwards, backwards:
            for player, (above, size) in tree.items():
                times[player] = times[player] ** (1 / size) * (1 if above is None else times[above])
        times[list(forwards)] = 1 - times[list(forwards)]
        if tangle is not None:
            times[tangle.members] = tangle.draw(count, rng).T
        return times.T

    @cached_property
    def _families(self) -> tuple[Tree, Tree, Tangle | None]:
        """Trees that branch towards later players, trees that merge, and the rest."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        links = np.array(list(_direct_links(self.parents)))
        shape = self.players, self.players
        family = connected_components(coo_array((np.ones(len(links)), links.T), shape))[1]
        forks, merges = (
            np.isin(family[links[:, 0]], family[np.bincount(ends, minlength=self.players) > 1])
            for ends in links.T
        )
        tangle = None
        if (forks & merges).any():
            from apportion.estimators.tangles import Tangle  # this loads a kernel

            tangle = Tangle(links[forks & merges])
        return _tree(links[~merges]), _tree(links[merges & ~forks][::-1, ::-1]), tangle


def _direct_links(parents: Parents) -> Iterator[tuple[int, int]]:
    """Pairs of a parent and its child, earlier children first, less those that others imply."""
    ancestors: dict[int, int] = {}  # a bit for each
    for child, stated in parents.items():
        implied = 0
        for parent in stated:
            implied |= ancestors.get(parent, 0)
        yield from ((parent, child) for parent in stated if not implied >> parent & 1)
        ancestors[child] = implied | sum(1 << parent for parent in stated)


def _tree(links: Ints) -> Tree:
    """From pairs of a node and one below it, in which no node comes before the one above it."""
    above = {below: node for node, below in links.tolist()}
    nodes = [*sorted(set(above.values()) - above.keys()), *above]
    sizes = dict.fromkeys(nodes, 1)
    for below in reversed(above):
        sizes[above[below]] += sizes[below]
    return {node: (above.get(node), sizes[node]) for node in nodes}
