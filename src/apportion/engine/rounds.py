"""Jobs: series of rounds, with their seeds, their tallies, and when they have had enough."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Floats
from apportion.core.precedence import Precedence
from apportion.estimators.base import (
    Coalitions,
    Draws,
    Estimate,
    State,
    Subproblem,
    size_chances,
    uniform_masks,
)
from apportion.estimators.permutation import Orders
from apportion.estimators.planner import Assignment

_REPEATS = 4, 24  #: the least and the most coalitions of a tier to evaluate twice, in a random game


class Job:
    """A series of rounds, whose utilities arrive in order, in pieces of any length."""

    #: The span of `Precedence.order` that plays, all before it being present; None for the game.
    span: tuple[int, int] | None = None
    budget: float
    tally: Tally
    draws: Draws | None = None  #: the current round
    later: Sequence[Draws] = ()  #: the rounds after it that have been planned already

    def plan(self) -> Draws | None:
        """Begin the next round, if there is one."""
        raise NotImplementedError

    def foreseen(self) -> Iterator[Draws]:
        """The rounds that will follow the current one, whatever the utilities are."""
        return iter(())

    def _folded(self, draws: Draws, utilities: Floats) -> State:
        raise NotImplementedError

    @property
    def received(self) -> int:
        """How much of the current round is back."""
        return sum(map(len, self.tally.pieces))

    def receive(self, utilities: Floats, events: Counter[str]) -> None:
        """Take the next piece, and fold the round if that completes it."""
        assert self.draws is not None
        tally, events = self.tally, events + Counter(self.tally.piece_events)
        pieces = (*tally.pieces, utilities)
        if self.received + len(utilities) < len(self.draws):
            self.tally = replace(tally, pieces=pieces, piece_events=events)
            return
        utilities = np.concatenate(pieces)
        spent = tally.spent + count_evaluated(utilities)
        state = self._folded(self.draws, utilities)
        self.tally = Tally(state, tally.rounds + 1, spent, events + Counter(tally.events))
        self.draws, self.later = next(iter(self.later), None), self.later[1:]


class TierJob(Job):
    """One estimator on one problem. Its seeds come from the tier and the round alone."""

    span: tuple[int, int]
    stopped: str | None = None  #: why there is no next round
    chance: ChanceJob | None = None  #: in a random game

    def __init__(
        self,
        work: Assignment,
        span: tuple[int, int],
        problem: Subproblem,
        seed: int,
        tol: float | None,
        stored: dict[str, Any] | None,
    ):
        self.work, self.span, self.problem, self.seed, self.tol = work, span, problem, seed, tol
        self.estimator, self.budget = work.estimator, work.budget
        self.tally = Tally(**stored) if stored else Tally(self.estimator.start(problem))

    def plan(self) -> Draws | None:
        if self._precise_enough():
            self.stopped = "tolerance"
            return None
        draws = self._planned(self.tally.state, self.tally.rounds)
        if draws is None:
            self.stopped = "budget" if self.chance else "exact"
        elif self.tally.spent + len(draws) > self.budget:
            self.stopped = "budget"
        else:
            self.draws = draws
        return self.draws

    def foreseen(self) -> Iterator[Draws]:
        if self.tol is not None or (draws := self.draws) is None:  # any round may be the last
            return
        state, rounds, spent = self.tally.state, self.tally.rounds, self.tally.spent + len(draws)
        while (ahead := self.estimator.foresee(self.problem, state, draws)) is not None:
            state, rounds = ahead, rounds + 1
            draws = self._planned(state, rounds)
            if draws is None or (spent := spent + len(draws)) > self.budget:
                return
            yield draws

    def _planned(self, state: State, rounds: int) -> Draws | None:
        rng = np.random.default_rng([self.work.first, rounds, self.seed])
        return self.estimator.plan(self.problem, state, rng)

    def _folded(self, draws: Draws, utilities: Floats) -> State:
        state = copy.deepcopy(self.tally.state)
        self.estimator.fold(self.problem, state, draws, utilities)
        return state

    def _precise_enough(self) -> bool:
        if self.tol is None or not self.estimator.can_stop(self.work.players, self.tally.spent):
            return False
        return self.estimator.error_ratio(self._estimate()) <= self.tol

    def estimate(self) -> Estimate | None:
        """The values so far, unless the job was stopped before it had any."""
        if not (self.stopped or self.estimator.can_estimate(self.work.players, self.tally.spent)):
            return None
        return self._estimate()

    def _estimate(self) -> Estimate:
        found = self.estimator.estimate(self.problem, self.tally.state)
        return self.chance.added_to(found) if self.chance else found

    @property
    def method(self) -> str:
        """The name of the estimator, unless that would claim too much."""
        return "enumeration" if self.chance and self.estimator.exact else self.estimator.name


class ScoreJob(Job):
    """The scores between the tiers."""

    def __init__(self, precedence: Precedence, stored: dict[str, Any] | None):
        self.orders = Orders(precedence.order[None], precedence.bounds[1:-1])
        self.budget = len(self.orders)
        self.tally = Tally(**stored) if stored else Tally({"scores": np.empty(0)})

    def plan(self) -> Draws | None:
        self.draws = self.orders if self.tally.spent < self.budget else None
        return self.draws

    def _folded(self, draws: Draws, utilities: Floats) -> State:
        return {"scores": utilities}


class ChanceJob(Job):
    """The error that a random game leaves in a tier's values, however large the budget.

    No estimator sees the chance in a coalition that it evaluates once and takes for known. If it
    took all so, a value's variance would be the sum of theirs, each times its squared weight.
    Some coalitions, drawn by those squares and evaluated twice, estimate that sum.
    """

    def __init__(self, tier: TierJob):
        players, rule = tier.problem.players, tier.problem.rule
        squares = size_chances(rule, players) * np.exp(rule.log_weights(players))
        by_size = np.cumsum(np.convolve(squares, [1, 1]))  # with the player, and without
        count = int(np.clip(2 * tier.budget, *_REPEATS))
        sizes = np.searchsorted(by_size, by_size[-1] * (np.arange(count) + 0.5) / count)
        masks = uniform_masks(sizes, players, np.random.default_rng([tier.work.first, tier.seed]))
        self.twice, self.weight = Coalitions(masks.repeat(2, axis=0)), by_size[-1]
        self.span, self.budget, self.tally = tier.span, 2 * count, Tally({})

    def plan(self) -> Draws | None:
        self.draws = None if self.tally.rounds else self.twice
        return self.draws

    def _folded(self, draws: Draws, utilities: Floats) -> State:
        return {"variance": np.mean((utilities[::2] - utilities[1::2]) ** 2, axis=0) / 2}

    def added_to(self, found: Estimate) -> Estimate:
        """The estimate with this error too."""
        stderr = np.sqrt(found.stderr**2 + self.weight * self.tally.state["variance"])
        dof = self.budget / 4  # half the pairs, as some coalitions vary far more than others
        return replace(found, stderr=stderr, dof=np.minimum(found.dof, dof))


@dataclass(frozen=True, eq=False)
class Tally:
    """All that a job has achieved. It is replaced whole, so Ctrl-C cannot leave it half changed."""

    state: State
    rounds: int = 0
    spent: int = 0
    events: dict[str, int] = field(default_factory=dict)
    #: The utilities that have come back from the current round, and its events.
    pieces: tuple[Floats, ...] = ()
    piece_events: dict[str, int] = field(default_factory=dict)

    def stored(self) -> dict[str, Any]:
        """The keywords that make this tally again."""
        return vars(self) | {"pieces": (np.concatenate(self.pieces),) if self.pieces else ()}


def count_evaluated(utilities: Floats) -> int:
    """How many of these evaluations were not skipped."""
    return int(np.isfinite(utilities.reshape(len(utilities), -1)[:, 0]).sum())
