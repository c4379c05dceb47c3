"""Small games from the textbooks, with known answers."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from apportion.core.arrays import Bools, ColumnLike, Floats, Ints
from apportion.core.columns import weight_column
from apportion.core.errors import InputError
from apportion.core.game import Costs, Game


class _Classic(Game):
    """A game that is defined on masks, many at a time."""

    def __init__(self, count: int, names: ColumnLike | None):
        super().__init__(self._worth, count if names is None else names)
        if self.n != count:
            raise InputError(f"names has {self.n} entries, for {count} players. Give one each.")
        self.costs = Costs(coalition=1e-7 + 2e-9 * count, step=2e-8)

    def _worth(self, members: Ints) -> float:
        return float(self.prefixes(members, np.array([len(members)]))[0])


class Voting(_Classic):
    """A coalition is worth 1 if its votes reach the quota, and otherwise 0.

    Its Shapley values are the Shapley-Shubik power index.

    Parameters
    ----------
    votes : array-like
        Each player's votes, from 0 up.
    quota : float
        The votes that win.
    names : array-like, optional
        The players' names; by default their positions.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.shapley(ap.games.Voting([49, 49, 2], quota=51)).values.round(2)
    array([0.33, 0.33, 0.33])
    """

    def __init__(self, votes: ColumnLike, quota: float, names: ColumnLike | None = None):
        self.votes = _amounts(votes, "votes")
        super().__init__(len(self.votes), names)
        if not isinstance(quota, Real) or not 0 < quota < math.inf:
            raise InputError(f"quota is {quota!r}. Give a number above 0.")
        self.quota: float = float(quota) * (1 - 1e-12)  # so that 0.1 + 0.7 reaches 0.8

    def coalitions(self, masks: Bools) -> Floats:
        return (masks @ self.votes >= self.quota).astype(np.float64)

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        return (_running(np.add, self.votes[order], sizes) >= self.quota).astype(np.float64)


class Airport(_Classic):
    """A coalition costs as much as the longest runway that a member needs.

    Shapley values share the cost of each stretch equally among those who need it.

    Parameters
    ----------
    needs : array-like
        The cost of each player's runway, from 0 up.
    names : array-like, optional
        The players' names; by default their positions.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.shapley(ap.games.Airport([3, 5, 9])).values.round(2)
    array([1., 2., 6.])
    """

    def __init__(self, needs: ColumnLike, names: ColumnLike | None = None):
        self.needs = _amounts(needs, "needs")
        super().__init__(len(self.needs), names)

    def coalitions(self, masks: Bools) -> Floats:
        return (masks * self.needs).max(axis=1)

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        return _running(np.maximum, self.needs[order], sizes)


class Gloves(_Classic):
    """A coalition is worth its pairs of gloves.

    Parameters
    ----------
    left, right : int
        How many players hold a left glove, who are listed first, and how many a right one.
    names : array-like, optional
        The players' names; by default their positions.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.shapley(ap.games.Gloves(left=1, right=2)).values.round(2)
    array([0.67, 0.17, 0.17])
    """

    def __init__(self, left: int, right: int, names: ColumnLike | None = None):
        if not all(isinstance(count, Integral) and count > 0 for count in (left, right)):
            raise InputError(f"left and right are {left!r} and {right!r}. Give counts above 0.")
        super().__init__(left + right, names)
        self.left = left

    def coalitions(self, masks: Bools) -> Floats:
        hands = masks[:, : self.left].sum(axis=1), masks[:, self.left :].sum(axis=1)
        return np.minimum(*hands).astype(np.float64)

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        left = _running(np.add, order < self.left, sizes)
        return np.minimum(left, sizes - left)


def _amounts(amounts: Any, name: str) -> Floats:
    return weight_column(amounts, name, np.size(amounts), allow_zero=True)


def _running(combine: np.ufunc, amounts: Any, sizes: Ints) -> Floats:
    return combine.accumulate(np.append(0.0, amounts))[sizes]
