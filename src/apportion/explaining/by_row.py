"""Rows that share their draws and their calls of the model, and yet stop one by one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.core.arrays import Bools, Floats
from apportion.core.game import Given
from apportion.estimators.base import Draws, Estimate, Estimator, State, Subproblem


@dataclass(frozen=True)
class ByRow(Estimator):
    """Keeps a row's first estimate that meets `tol`, and asks the model no more about that row.

    The draws of `sampler` must not depend on utilities, for those of such a row are 0 from then on.
    """

    sampler: Estimator
    tol: float

    @property
    def name(self) -> str:
        return self.sampler.name

    def least_budget(self, players: int) -> int:
        return self.sampler.least_budget(players)

    def can_stop(self, players: int, spent: int) -> bool:
        return self.sampler.can_stop(players, spent)

    def start(self, problem: Subproblem) -> State:
        return {
            "sampler": self.sampler.start(problem),
            "spent": 0,
            "open": np.ones(len(problem.empty), dtype=bool),
            "kept": np.zeros((3, problem.players, *problem.empty.shape)),
        }

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Draws | None:
        draws = self.sampler.plan(problem, state["sampler"], rng) if state["open"].any() else None
        return None if draws is None else _ForRows(draws, state["open"])

    def fold(self, problem: Subproblem, state: State, draws: _ForRows, utilities: Floats) -> None:
        self.sampler.fold(problem, state["sampler"], draws.shared, utilities)
        state["spent"] += len(draws)
        if self.can_stop(problem.players, state["spent"]):
            state["kept"] = kept = self._latest(problem, state)
            for row in np.flatnonzero(state["open"]):
                state["open"][row] = self.sampler.error_ratio(Estimate(*kept[:, :, row])) > self.tol

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        values, stderr, dof = self._latest(problem, state)
        return Estimate(values, stderr, dof.min(axis=(1, 2)))

    def error_ratio(self, estimate: Estimate) -> float:
        """That of the worst row."""
        rows = zip(estimate.values.swapaxes(0, 1), estimate.stderr.swapaxes(0, 1), strict=True)
        return max(self.sampler.error_ratio(Estimate(*row)) for row in rows)

    def _latest(self, problem: Subproblem, state: State) -> Floats:
        """The values, errors and degrees of freedom, each (players, rows, outputs)."""
        found = self.sampler.estimate(problem, state["sampler"])
        latest = np.broadcast_arrays(found.values, found.stderr, np.reshape(found.dof, (-1, 1, 1)))
        return np.where(state["open"][:, None], latest, state["kept"])


@dataclass(frozen=True, eq=False)
class _ForRows(Draws):
    shared: Draws
    open: Bools

    def __len__(self) -> int:
        return len(self.shared)

    def cut(self, start: int, stop: int) -> _ForRows:
        return _ForRows(self.shared.cut(start, stop), self.open)

    def evaluate(self, game: Any) -> Floats:
        if isinstance(game, Given):
            features: Any = game.game
            game = Given(features.of_rows(features.rows[self.open]), game.members, game.present)
        else:
            game = game.of_rows(game.rows[self.open])
        found = self.shared.evaluate(game)
        utilities = np.zeros((*found.shape[:-2], len(self.open), found.shape[-1]))
        utilities[..., self.open, :] = found
        return utilities
