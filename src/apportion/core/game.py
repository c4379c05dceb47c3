"""What a coalition is worth, and the wrappers that work around any game."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, Protocol

import numpy as np

from apportion.core.arrays import Array, Bools, ColumnLike, Floats, Ints
from apportion.core.columns import column, factorize
from apportion.core.errors import InputError, listing
from apportion.core.precedence import Precedence
from apportion.core.rules import Rule


@dataclass(frozen=True)
class Costs:
    """Rough seconds, from a game's kind and size and never from a clock, so that runs repeat.

    Parameters
    ----------
    coalition, step : float
        One evaluation in `Game.coalitions`, and one in `Game.prefixes`.

    Examples
    --------
    >>> import apportion as ap
    >>> game = ap.Game(len, 50)
    >>> game.costs = ap.Costs(coalition=0.5, step=0.001)
    >>> ap.shapley(game, budget=500).method
    'permutation'
    """

    coalition: float = 1e-5
    step: float = 1e-5


@dataclass(frozen=True, eq=False)
class Exact:
    """What a closed form found.

    Parameters
    ----------
    values : ndarray
        One for each player.
    scores : ndarray
        The utility of nobody, then with each further tier.
    test_stderr, reweighted_values, reweighted_stderr : ndarray, optional
        As in `Valuation`.
    carried : ndarray, optional
        What a later tier needs to know of these, if it was asked for.
    gain_stderr : ndarray, optional
        As in `Valuation`.
    stderr : ndarray, optional
        Only where ties had to be put in random orders: the error that this left.

    Examples
    --------
    See `ClosedForm`.
    """

    values: Floats
    scores: Floats
    test_stderr: Floats | None = None
    reweighted_values: Floats | None = None
    reweighted_stderr: Floats | None = None
    carried: Array | None = None
    gain_stderr: Floats | None = None
    stderr: Floats | None = None


@dataclass(frozen=True)
class Revised:
    """An entry of `Game.identity`: checkpoints of format version 1 hold another game than this."""

    reason: str  #: completes "Since then, ..."


class ClosedForm(Protocol):
    """Exact values for all tiers at once, as a sum of parts that workers can share out.

    Attributes
    ----------
    name : str
        The method, as the result names it.
    parts : int
        How many terms the sum has.
    cost : float
        Rough seconds for all parts, in the manner of `Costs`.

    Examples
    --------
    In an additive game, each player gets its own amount under any rule.

    >>> import numpy as np
    >>> import apportion as ap
    >>> amounts = np.array([1.0, 2.0, 4.0])
    >>> class OwnAmounts:
    ...     name, parts, cost = "exact", 1, 0.0
    ...     def part(self, index):
    ...         return amounts.copy()
    ...     def finish(self, total):
    ...         return ap.Exact(total, scores=np.array([0, total.sum()]))
    >>> class Additive(ap.Game):
    ...     def closed_form(self, precedence, rule):
    ...         return OwnAmounts() if len(precedence) == 1 else None
    >>> result = ap.shapley(Additive(lambda members: amounts[members].sum(), 3))
    >>> result.values, result.evaluations
    (array([1., 2., 4.]), 0)
    """

    name: str
    parts: int
    cost: float

    def part(self, index: int) -> Floats:
        """One term of the sum, in a new array. Several threads may call it at once."""

    def finish(self, total: Floats) -> Exact:
        """The values, from the sum of the parts."""


class Game:
    """A cooperative game: what each coalition of players is worth.

    A subclass passes one of its own methods as `utility`, and overrides whichever other methods
    it has a faster way to answer. Its `costs` say which of them is cheap.

    Parameters
    ----------
    utility : callable
        Maps a sorted integer array of player positions, which may be empty, to a finite number.
    players : int or array-like
        How many players there are, or their names.

    Examples
    --------
    >>> import apportion as ap
    >>> game = ap.Game(lambda members: len(members) ** 2, ["a", "b", "c"])
    >>> game([0, 2])
    4.0
    >>> ap.shapley(game).values.round(2)
    array([3., 3., 3.])
    """

    costs = Costs()
    several_outputs = False  #: whether a utility is an array, whose entries are valued together
    order_matters = False  #: whether only `prefixes` has a meaning, as with gradient steps
    thread_safe = False  #: whether threads can share it, in which case all cores do by default

    def __init__(self, utility: Callable[[Ints], float], players: int | ColumnLike):
        if not callable(utility):
            raise InputError(f"utility is {utility!r}. Give a function of the players' positions.")
        # A game that held its own bound method would keep its arrays until the collector came.
        self._is_own = getattr(utility, "__self__", None) is self
        self._function: Any = utility
        if isinstance(utility, MethodType) and self._is_own:
            self._function = utility.__func__
        self.ids = _player_ids(players)
        self.n = len(self.ids)

    @property
    def utility(self) -> Callable[[Ints], float]:
        """The function that the game was made from."""
        return MethodType(self._function, self) if self._is_own else self._function

    def __call__(self, members: Sequence[int] | Array) -> float:
        """What these players, in any order, are worth."""
        members = np.asarray(members)
        if members.size and members.dtype.kind not in "iu":
            raise InputError(f"A coalition holds {listing(members)}. Give the players' positions.")
        return self._checked(np.sort(members.astype(np.int64, copy=False)))

    def _checked(self, members: Ints) -> float:
        try:
            worth = self.utility(members)
        except Exception as error:
            if not self._is_own:
                error.add_note(f"The coalition was [{listing(self.ids[members])}].")
            raise
        try:
            if not isinstance(worth, np.complexfloating) and math.isfinite(worth):
                return float(worth)
        except (TypeError, OverflowError):
            pass
        raise InputError(
            f"The utility of the coalition [{listing(self.ids[members])}] is {worth!r}. "
            "Return a finite number for every coalition, the empty one included."
        )

    def coalitions(self, masks: Bools) -> Floats:
        """The utility of each row of a (coalitions, players) mask."""
        return np.array([self._checked(mask.nonzero()[0]) for mask in masks], dtype=np.float64)

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        """The utility of `order[:size]` for each of the ascending sizes. Others stay absent."""
        return np.array([self(order[:size]) for size in sizes], dtype=np.float64)

    def closed_form(self, precedence: Precedence, rule: Rule) -> ClosedForm | None:
        """A way to exact values without enumeration, where there is one."""
        return None

    def grouped(self, group_of: Ints, names: Array) -> Game:
        """The game in which the players of a group come and go together."""
        return Grouped(self, group_of, names)

    def is_random(self) -> bool:
        """Whether a coalition's worth varies by chance, so that no value can be exact."""
        return False

    def take_events(self) -> Counter[str]:
        """What happened since the last call that the result should count, such as warnings."""
        return Counter()

    def identity(self) -> dict[str, Any]:
        """What defines this game, by the names a user knows, so a checkpoint can tell a change."""
        return {"players": self.ids, "utility": self.utility}


class Wrapper(Game):
    """A game whose players stand for players of another game."""

    def __init__(self, game: Game, players: int):
        super().__init__(self._utility, players)
        self.game = game
        self.costs, self.order_matters = game.costs, game.order_matters

    def _utility(self, members: Ints) -> float:
        return self.game(self.expand(members))

    def expand(self, order: Ints) -> Ints:
        """The inner game's players that are present with these, in order of arrival."""
        raise NotImplementedError

    def is_random(self) -> bool:
        return self.game.is_random()

    def take_events(self) -> Counter[str]:
        return self.game.take_events()


class Given(Wrapper):
    """The game among `members` when `present` are always there and all others never are.

    A tier's values are this game's ordinary values (Zheng et al., 2024, Theorem 4.2).
    """

    def __init__(self, game: Game, members: Ints, present: Ints):
        super().__init__(game, len(members))
        self.ids = game.ids[members]
        self.members, self.present = members, present

    def expand(self, order: Ints) -> Ints:
        return np.concatenate([self.present, self.members[order]])

    def coalitions(self, masks: Bools) -> Floats:
        earlier = np.zeros(self.game.n, dtype=bool)
        earlier[self.present] = True
        wide = np.tile(earlier, (len(masks), 1))
        wide[:, self.members] = masks
        return self.game.coalitions(wide)

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        return self.game.prefixes(self.expand(order), sizes + len(self.present))

    def identity(self) -> dict[str, Any]:
        return self.game.identity() | {"tiers": (self.members, self.present)}


class Grouped(Wrapper):
    """Groups as players, around any game."""

    def __init__(self, game: Game, group_of: Ints, names: Array):
        super().__init__(game, len(names))
        self.ids = names  # an owner with rows in several tiers is named once in each
        self.group_of = group_of
        self.sizes = np.bincount(group_of)
        step = min(game.costs.step * float(self.sizes.mean()), game.costs.coalition)
        self.costs = Costs(game.costs.coalition, step)

    def expand(self, order: Ints) -> Ints:
        arrival = np.full(self.n, self.n)
        arrival[order] = np.arange(len(order))
        return np.argsort(arrival[self.group_of], kind="stable")[: self.sizes[order].sum()]

    def coalitions(self, masks: Bools) -> Floats:
        return self.game.coalitions(masks[:, self.group_of])

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        reached = np.concatenate([[0], np.cumsum(self.sizes[order])])
        return self.game.prefixes(self.expand(order), reached[sizes])

    def identity(self) -> dict[str, Any]:
        return self.game.identity() | {"groups": (self.group_of, self.ids)}


def differ(first: Array, second: Array) -> bool:
    """Whether two answers to the same question differ by more than rounding."""
    size = np.abs(first[np.isfinite(first)]).max(initial=0)
    return not np.allclose(first, second, rtol=0, atol=1e-6 * size, equal_nan=True)


def _player_ids(players: Any) -> Array:
    if isinstance(players, int | np.integer):
        ids = np.arange(players)
    elif isinstance(players, str) or not hasattr(players, "__len__"):
        raise InputError(f"players is {players!r}. Give a count or a list of names.")
    else:
        ids = column(players, "players", len(players))
        codes, distinct = factorize(ids)
        if len(distinct) < len(ids):
            repeated = distinct[np.bincount(codes) > 1]
            raise InputError(f"players repeats {listing(repeated)}. Give each its own name.")
    if not len(ids):
        raise InputError("The game has no players. Give at least one.")
    return ids
