"""What an estimator is: it plans rounds of draws and folds their utilities into a small state.

    state = estimator.start(problem)
    while (draws := estimator.plan(problem, state, rng_of_this_round)) is not None:
        estimator.fold(problem, state, draws, draws.evaluate(game))
    estimator.estimate(problem, state)

The engine runs that loop once per tier. It begins no round that would overrun the budget, and an
estimator never learns the budget, so that a continued run equals a longer one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.errors import InputError
from apportion.core.game import Game, Wrapper
from apportion.core.rules import SHAPLEY, Rule, log_rising

#: Arrays and plain scalars by name, which a checkpoint stores as they are.
State: TypeAlias = dict[str, Any]
_ROUND_GROWTH = 16
_ROUND_CELLS = 2**23
_LEAST_CAP = 128
_EVIDENCE_FOR_TOL = 4  #: times the least budget, before errors are trusted to stop a run


class Estimator:
    """A method of valuation. Subclasses are frozen dataclasses that hold only its options.

    A subclass has a `name`, and defines `least_budget`, `start`, `plan`, `fold` and `estimate`.
    The engine enumerates a tier of one player itself, so `problem.players` is at least 2.

    Examples
    --------
    Each round draws a coalition, then flips each player in or out of it.

    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> import apportion as ap
    >>> from apportion.estimators import Coalitions, Estimator, moments
    >>> @dataclass(frozen=True)
    ... class Flips(Estimator):
    ...     name = "flips"
    ...     def least_budget(self, players):
    ...         return 2 * (players + 1)
    ...     def start(self, problem):
    ...         return moments.no_observations(problem.players)
    ...     def plan(self, problem, state, rng):
    ...         drawn = rng.random(problem.players) < rng.random()
    ...         return Coalitions(np.vstack([drawn, drawn ^ np.eye(len(drawn), dtype=bool)]))
    ...     def fold(self, problem, state, draws, utilities):
    ...         joined = np.where(draws.masks[0], -1, 1)
    ...         moments.observe(state, (joined * (utilities[1:] - utilities[0]))[None])
    ...     def estimate(self, problem, state):
    ...         return moments.mean_estimate(state)
    >>> ap.shapley(ap.games.Airport([3, 5, 9]), method=Flips()).values.round()
    array([1., 2., 6.])
    """

    exact: ClassVar[bool] = False  #: whether it runs until `plan` has nothing left, with no error
    takes_weights: ClassVar[bool] = False  #: whether it honours `Subproblem.weights`
    follows_orders: ClassVar[bool] = False  #: whether it suits a game whose `order_matters`
    most_players: ClassVar[float] = math.inf  #: in one tier; more are refused

    def __init_subclass__(cls) -> None:
        if "plan" in vars(cls) and "foresee" not in vars(cls):
            cls.foresee = Estimator.foresee  # type: ignore[method-assign]

    @property
    def name(self) -> str:
        """What `method=` calls it."""
        raise NotImplementedError

    def supports(self, rule: Rule) -> bool:
        """Whether it estimates this semivalue."""
        return rule.efficient

    def least_budget(self, players: int) -> int:
        """The evaluations of the first rounds, after which `estimate` works.

        The utilities of nobody and everybody are known already, and do not count.
        """
        raise NotImplementedError

    def can_estimate(self, players: int, spent: int) -> bool:
        """Whether a run that was stopped after whole rounds of so many evaluations has values."""
        return spent >= self.least_budget(players)

    def can_stop(self, players: int, spent: int) -> bool:
        """Whether to hold the errors against `tol` after whole rounds of so many evaluations."""
        return not self.exact and spent >= _EVIDENCE_FOR_TOL * self.least_budget(players)

    def usual_budget(self, players: int) -> int:
        """The evaluations that a tier gets by default, where the game is cheap enough."""
        least = self.least_budget(players)
        return least if self.exact else max(200 * players, 4_096, 2 * least)

    def start(self, problem: Subproblem) -> State:
        """The state before any draw."""
        raise NotImplementedError

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Draws | None:
        """The next round, or None once the values are exact. It leaves `state` as it is."""
        raise NotImplementedError

    def foresee(self, problem: Subproblem, state: State, draws: Any) -> State | None:
        """What `plan` will read of the state after this round, unless the utilities bear on it.

        With it, workers go on to the next round without waiting for each other. It leaves `state`
        as it is. A subclass that has its own `plan` does not inherit it.
        """
        return None

    def fold(self, problem: Subproblem, state: State, draws: Any, utilities: Floats) -> None:
        """Absorb a whole round into `state`. `draws` is the object that `plan` returned."""
        raise NotImplementedError

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        """The values so far. It leaves `state` as it is, and may be called after every round."""
        raise NotImplementedError

    def error_ratio(self, estimate: Estimate) -> float:
        """What `tol` bounds."""
        return noise_ratio(estimate.values, estimate.stderr)


@dataclass(frozen=True, eq=False)
class Subproblem:
    """One tier's game, as far as an estimator knows it.

    Parameters
    ----------
    players : int
        How many there are.
    empty, full : float or ndarray
        The utility of nobody and of everybody; arrays in a game with several outputs.
    rule : Rule
        The semivalue to estimate.
    weights : ndarray, optional
        Order weights, unless they are equal.
    ranks : ndarray, optional
        Each player's tier, only in a game whose `order_matters`. That is one problem for all
        tiers, because each order shuffles the earlier tiers too. `full` varies with the order.

    Examples
    --------
    See `Estimator`.
    """

    players: int
    empty: Any
    full: Any
    rule: Rule = SHAPLEY
    weights: Floats | None = None
    ranks: Ints | None = None


@dataclass(frozen=True, eq=False)
class Estimate:
    """One tier's values so far.

    Parameters
    ----------
    values, stderr : ndarray of shape (players, *outputs)
        The values, and their standard errors, which are NaN while unknown.
    dof : float or ndarray, default inf
        The degrees of freedom of `stderr`.
    notes : tuple of str
        Sentences for the user.

    Examples
    --------
    See `Estimator`.
    """

    values: Floats
    stderr: Floats
    dof: Floats | float = math.inf
    notes: tuple[str, ...] = ()


class Draws:
    """One round's evaluations, which the engine may cut into pieces for its workers.

    `Coalitions` is the usual kind. A subclass defines `__len__`, `cut` and `evaluate`.

    Examples
    --------
    See `Estimator`.
    """

    may_skip: ClassVar[bool] = False  #: whether NaN marks an evaluation that proved needless

    def __len__(self) -> int:
        raise NotImplementedError

    def cut(self, start: int, stop: int) -> Draws:
        """These evaluations only."""
        raise NotImplementedError

    def together(self, game: Game) -> int:
        """Cuts must fall on multiples of this."""
        return 1

    def evaluate(self, game: Game) -> Floats:
        """One utility per evaluation."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Coalitions(Draws):
    """Draws that are coalitions.

    Parameters
    ----------
    masks : ndarray of bool, of shape (coalitions, players)
        The members of each.

    Examples
    --------
    See `Estimator`.
    """

    masks: Bools

    def __len__(self) -> int:
        return len(self.masks)

    def cut(self, start: int, stop: int) -> Coalitions:
        return Coalitions(self.masks[start:stop])

    def evaluate(self, game: Game) -> Floats:
        return game.coalitions(self.masks)


def noise_ratio(values: Floats, stderr: Floats) -> float:
    """The typical standard error over the spread of the values. Pure noise gives about 1."""
    return relative_error(math.sqrt(np.mean(stderr**2)), float(values.std()), values)


def relative_error(error: float, spread: float, values: Floats) -> float:
    """The error over the spread; 0 if it is only the rounding of these values."""
    if error <= 1e-12 * np.abs(values).max():
        return 0.0
    return error / spread if spread else math.inf


def require_finite(utilities: Any, count: int) -> Floats:
    """Refuse what a game's own `coalitions` or `prefixes` must not return."""
    utilities = np.asarray(utilities, dtype=np.float64)
    if utilities.shape[:1] != (count,):
        found = f"an array of shape {utilities.shape} for {count} coalitions"
    elif not np.isfinite(utilities).all():
        found = f"{utilities[~np.isfinite(utilities)][0]} for a coalition"
    else:
        return utilities
    raise InputError(f"The game returned {found}. Return one finite number for each coalition.")


def one_by_one(game: Game) -> bool:
    """Whether the game only ever calls its utility, so that batches make no difference to it."""
    while isinstance(game, Wrapper):
        game = game.game
    return type(game).coalitions is Game.coalitions and type(game).prefixes is Game.prefixes


def round_size(done: int, cells: int, least: int = 1) -> int:
    """How many draws of `cells` array entries each to plan, when `done` are behind.

    Rounds grow slowly, so that they are few and yet little of any budget goes unused.
    """
    return max(least, min(done // _ROUND_GROWTH, most_draws(cells)))


def most_draws(cells: int) -> int:
    """How many draws of `cells` array entries each to hold at a time."""
    return max(_ROUND_CELLS // cells, _LEAST_CAP)


def size_chances(rule: Rule, players: int) -> Floats:
    """The rule's weight on all coalitions of k others together, for k = 0..players-1."""
    if rule.efficient:
        return np.full(players, 1 / players)
    factorials = log_rising(1, players - 1)
    return np.exp(rule.log_weights(players) + factorials[-1] - factorials - factorials[::-1])


def uniform_masks(sizes: Ints, players: int, rng: np.random.Generator) -> Bools:
    """One uniformly drawn coalition of each given size."""
    if players > 500:  # a shuffle of all the players would cost more than a call per coalition
        masks = np.zeros((len(sizes), players), dtype=bool)
        for mask, size in zip(masks, sizes.tolist(), strict=True):
            mask[rng.choice(players, min(size, players - size), replace=False, shuffle=False)] = 1
            if 2 * size > players:
                np.logical_not(mask, out=mask)
        return masks
    words = (np.arange(players) < sizes[:, None]).astype(np.intp)  # NumPy swaps these fastest
    return rng.permuted(words, axis=1, out=words).astype(bool)


def with_complements(masks: Bools) -> Bools:
    """The coalitions, then their complements in the same order."""
    return np.concatenate([masks, ~masks])
