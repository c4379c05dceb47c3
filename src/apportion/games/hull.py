"""The area and the perimeter of the convex hull as games, with exact values as a sum over edges.

The edge from q to r is on the hull when q and r are present and its blockers, the points to its
right, are absent. With P from `Rule`, b players among q and r, and a blockers, each of those ends
gains P(b - 1, a) of the edge's measure, and each blocker loses P(b, a - 1) of it.

Collinear and duplicate points need no case of their own. Values are continuous in the points, so
they are the limit of those of points in general position: move copies apart upwards, bend every
line slightly into a parabola, and equal slopes about a point fall in the order of their numbers.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.core.arrays import Bools, ColumnLike, Floats, Ints, TableLike
from apportion.core.columns import row_name
from apportion.core.errors import InputError
from apportion.core.game import Costs, Exact, Game
from apportion.core.precedence import Precedence
from apportion.core.rules import Rule
from apportion.games import geometry

_SECONDS_PER_EDGE = 1e-8
_SECONDS_PER_PART = 0.05
_KEYS_PER_SORT = 2**15  # what the processor's cache holds
_LARGEST = 1e150  # beyond it, an area overflows


class Hull(Game):
    """A coalition is worth some measure of its convex hull."""

    by_length: bool

    def __init__(self, points: TableLike, *, ids: ColumnLike | None = None):
        self.points = coordinates(points)
        super().__init__(self._utility, len(self.points) if ids is None else ids)
        if self.n != len(self.points):
            raise InputError(
                f"ids has {self.n:,} names. Give one for each of the {len(self.points):,} points."
            )
        self._sorted = Points.sort(self.points, self.by_length)
        self._numbers = np.argsort(self._sorted.players)
        self.costs = Costs(coalition=3e-7 + 3e-8 * self.n, step=5e-8)

    def _utility(self, members: Ints) -> float:
        return float(self._sorted.measures(np.sort(self._numbers[members]))[-1])

    def coalitions(self, masks: Bools) -> Floats:
        return self._sorted.measure_each(masks.take(self._sorted.players, axis=1))

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        return self._sorted.measures(self._numbers[order[: sizes.max(initial=0)]])[sizes]

    def closed_form(self, precedence: Precedence, rule: Rule) -> EdgeSum | None:
        if precedence.weights is not None or self.n > 2**geometry.NUMBER_BITS:
            return None
        return EdgeSum(self._sorted, self._numbers, precedence, rule)

    def identity(self) -> dict[str, Any]:
        return {"game": type(self).__name__, "points": self.points, "ids": self.ids}


class HullArea(Hull):
    """Points in the plane, which are worth the area of their convex hull.

    Parameters
    ----------
    points : array-like of shape (players, 2)
        They may coincide or be collinear.
    ids : array-like, optional
        The players' names; by default their positions.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.shapley(ap.games.HullArea([[0, 0], [3, 0], [0, 4]])).values.round(2)
    array([2., 2., 2.])
    """

    by_length = False


class HullPerimeter(Hull):
    """Points in the plane, which are worth the perimeter of their convex hull.

    Parameters
    ----------
    points : array-like of shape (players, 2)
        They may coincide or be collinear.
    ids : array-like, optional
        The players' names; by default their positions.

    Examples
    --------
    The way round a segment is twice its length.

    >>> import apportion as ap
    >>> ap.shapley(ap.games.HullPerimeter([[0, 0], [3, 4]])).values.round(2)
    array([5., 5.])
    """

    by_length = True


def coordinates(points: Any) -> Floats:
    """The user's points as a new (points, 2) array."""
    try:
        array = np.array(points, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"points: {error}. Give two numbers, x and y, for each point.") from None
    if array.shape[1:] != (2,):
        raise InputError(f"points has shape {array.shape}. Give one row of (x, y) for each point.")
    if (bad := np.flatnonzero(~(np.abs(array) <= _LARGEST).all(axis=1))).size:
        raise InputError(
            f"points has {tuple(array[bad[0]].tolist())} in {row_name(points, bad[0])}. "
            f"Give finite coordinates, of size at most {_LARGEST:g}."
        )
    return array


@dataclass(frozen=True, eq=False)
class Points:
    """Points numbered from left to right, and upwards where x is equal."""

    players: Ints  #: each point's position in the user's input
    grid: Floats
    centred: Floats  #: about the median, so that a far origin costs an area no digits
    by_length: bool  #: whether a hull is measured by its perimeter, or else by its area

    @classmethod
    def sort(cls, points: Floats, by_length: bool) -> Points:
        """Number the rows of (x, y)."""
        grid, centred = geometry.exact_grid(points), (points - np.median(points, axis=0)).T
        return cls(np.arange(len(points)), grid, centred, by_length).take(np.lexsort(grid[::-1]))

    def __len__(self) -> int:
        return len(self.players)

    def take(self, numbers: Ints) -> Points:
        """Some of the points."""
        grid, centred = self.grid.take(numbers, axis=1), self.centred.take(numbers, axis=1)
        return Points(self.players[numbers], grid, centred, self.by_length)

    def measures(self, arrivals: Ints) -> Floats:
        """The measure of the hull of `arrivals[:size]`, for every size from 0."""
        (lower, _), (upper, _) = self._chains(arrivals)
        return lower + upper

    def measure_each(self, masks: Bools) -> Floats:
        """The measure of the hull of each row of a (coalitions, points) mask."""
        return geometry.measure_coalitions(self.grid, self.centred, self.by_length, masks)

    def corners(self, numbers: Ints) -> Ints:
        """Those of the points that span their hull."""
        (_, lower), (_, upper) = self._chains(numbers)
        return np.union1d(lower, upper)

    def _chains(self, arrivals: Ints) -> list[tuple[Floats, Ints]]:
        return [
            geometry.grow_chain(self.grid, self.centred, self.by_length, arrivals, side)
            for side in (1.0, -1.0)
        ]


class EdgeSum:
    """The closed form. Each part takes the edges that start at some of the points."""

    name = "exact"

    def __init__(self, points: Points, numbers: Ints, precedence: Precedence, rule: Rule):
        self.scores = points.measures(numbers[precedence.order])[precedence.bounds]
        self.valued = precedence.wanted[precedence.rank]
        self.tiers = []
        earlier = np.empty(0, dtype=np.int64)  # of the earlier tiers, only the corners matter
        for tier, wanted in enumerate(precedence.wanted):
            members = numbers[precedence.members(tier)]
            present = np.union1d(earlier, members)
            if wanted:
                self.tiers.append(_Tier(points.take(present), np.isin(present, members), rule))
            earlier = points.corners(present)
        sizes = [len(tier.points) for tier in self.tiers]
        self.cost = _SECONDS_PER_EDGE * sum(size**2 for size in sizes)
        self.parts = min(math.ceil(self.cost / _SECONDS_PER_PART), max(sizes))

    def part(self, index: int) -> Floats:
        values = np.zeros(len(self.valued))
        for tier in self.tiers:
            pivots = np.arange(index, len(tier.points), self.parts)
            values[tier.points.players[tier.playing]] = tier.values_from(pivots)[tier.playing]
        return values

    def finish(self, total: Floats) -> Exact:
        return Exact(np.where(self.valued, total, np.nan), self.scores)


class _Tier:
    """The points of one tier, which are playing, among points that are always present."""

    def __init__(self, points: Points, playing: Bools, rule: Rule):
        self.points, self.playing = points, playing
        self.chances = _chances(rule, int(playing.sum()))
        # A point that is always present counts as so many blockers that the edge has no chance.
        self.counts = np.where(playing, 1, self.chances.shape[1])

    def values_from(self, pivots: Ints) -> Floats:
        """What each point gets from the edges that start at these."""
        points, values = self.points, np.zeros(len(self.points))
        rows = math.ceil(_KEYS_PER_SORT / len(points))
        for start in range(0, len(pivots), rows):
            batch = pivots[start : start + rows]
            keys = geometry.slope_keys(points.grid, batch)
            keys.sort()  # NumPy's vectorised sort is several times faster than a compiled one
            geometry.settle_close_slopes(points.grid, batch, keys)
            for pivot, order in zip(batch, keys, strict=True):
                values += geometry.sweep(
                    points.centred, points.by_length, self.counts, self.chances, pivot, order
                )
        return values


def _chances(rule: Rule, players: int) -> Floats:
    """P(b - 1, a) and P(b, a - 1), by ends b and blockers a; 0 past the possible blockers."""
    present, absent, both = rule.log_factors(players + 2)
    chances = np.zeros((3, players + 2, 2))
    for ends in range(3):
        weights = np.exp(present[ends] + absent[: players + 1] + both[ends : ends + players + 1])
        chances[ends, 1:-1, 1] = weights[:-1]
        if ends < 2:
            chances[ends + 1, :-1, 0] = weights
    return chances
