"""The updates of one tier that start from its old values, or need its memory alone.

Delta samples only how far each value moves. The k-NN and KNN+ heuristics guess it, and carry no
guarantee. All three are from Zhang et al. (2023b).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from apportion.changing import pivot
from apportion.changing.update import (
    HEURISTIC,
    Chains,
    Change,
    CoalitionTable,
    Memory,
    UpdatePlan,
    Updater,
    run_assignments,
    summed,
)
from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, option
from apportion.core.game import Game
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation, select_players
from apportion.data.dataset import Rows
from apportion.estimators import moments
from apportion.estimators.base import Estimate, State, Subproblem, round_size
from apportion.estimators.by_size import BySize
from apportion.estimators.planner import Assignment, Planner
from apportion.neighbours.nearness import FeatureDistances

_DELTA_SHARE = 0.2  #: of what valuing afresh would spend
_LEAST_PROBES = 4
#: For each pair of labels, a quadratic's three factors and the range of similarity that it saw.
Quadratics = dict[str, Floats]
_SUMMED_SCORE = "Nothing was evaluated for the changed tier, so its gain is the sum of its values."
_RARE_ORDERS = (
    "Few stored orders have all the deleted players late, so large coalitions count on scant "
    "evidence and the standard errors may be too small."
)


@dataclass(frozen=True, eq=False)
class DirectUpdate:
    """One tier's change, and what its methods may draw on."""

    change: Change
    old: Valuation
    ids: Array  #: afterwards
    #: The game of the tier's first so many players, before a deletion or after an addition.
    game_of: Callable[[int], Game]
    points: Callable[[], TierRows]
    plan: UpdatePlan

    def updated(self) -> tuple[Valuation, Memory] | None:
        """The tier's new values and memory, or None if this method has to sample the new game."""
        change, method = self.change, self.plan.method
        if method == "delta":
            return self._delta(), {}
        if method in ("knn", "knn+"):
            return self._heuristic(method)
        if change.added:
            return None
        if method in ("auto", "exact") and "table" in change.memory:
            table = CoalitionTable(change)
            return self._result(
                table.values(self.plan.rule), "exact", table.table[-1]
            ), table.memory()
        if method in ("yn", "pivot_different") and (stored := pivot.stored_layers(change.memory)):
            stored = [pivot.with_deleted(layer, change) for layer in stored]
            result = self._result(pivot.estimate_of(stored), "yn")
            if len(change.kept) - change.players > 1:
                result = replace(result, notes=(*result.notes, _RARE_ORDERS))
            return result, pivot.memory_of(stored)
        return None

    def _delta(self) -> Valuation:
        change = self.change
        game = self.game_of(len(change.kept) + change.added)
        result = self._moved(game, change)
        if not change.added:
            result = select_players(result, np.flatnonzero(change.kept))
            score = game(np.flatnonzero(change.kept))
            scores = np.array([result.empty_score, score])
            result = replace(result, scores=scores, evaluations=result.evaluations + 1)
        name = f"delta after a {HEURISTIC}" if HEURISTIC in self.old.method else "delta"
        return replace(result, tier_names=self.old.tier_names, methods=(name,))

    def _budget(self, game: Game) -> float:
        """The evaluations for a run of Delta, without those for the scores."""
        settings = self.plan.settings
        if settings.budget is not None:
            budget: float = settings.budget
        else:
            planner = Planner(game, Precedence.parse(game.n), self.plan.rule, BySize())
            budget = planner.assign(None, settings.tol, settings.max_seconds)[0].budget
        return budget - 3 if self.plan.limited else budget * _DELTA_SHARE

    def _moved(self, game: Game, change: Change, run_number: int = 0) -> Valuation:
        delta, budget = Delta(change), self._budget(game)
        if budget < (least := delta.least_budget(game.n)) and self.plan.limited:
            raise InputError(
                f"{option('budget')} is too small: each run of Delta needs {least + 3:,} "
                f"evaluations here, and would get {int(budget) + 3:,}. Raise it, or leave it out."
            )
        work = [Assignment(0, 0, game.n, delta, max(budget, least))]
        settings = replace(
            self.plan.settings, rng=self.plan.settings.seed() + ((1 + run_number) << 96)
        )
        return run_assignments(game, Precedence.parse(game.n), work, settings)

    def _heuristic(self, method: str) -> tuple[Valuation, Memory]:
        points, curves, spent = self.points(), self.change.memory.get("curves"), 0
        if method == "knn+" and curves is None and len(self.change.kept) > 1:
            curves, spent = self._probed(points)
        used = curves if method == "knn+" else None
        values = by_neighbours(self.change, points, self.plan.neighbours, used)
        result = self._result(
            Estimate(values, np.full(len(values), np.nan)), f"{method} {HEURISTIC}"
        )
        return replace(result, evaluations=spent), {} if curves is None else {"curves": curves}

    def _probed(self, points: TierRows) -> tuple[Quadratics, int]:
        """The curves of KNN+, from Delta on a few of the old rows, and the evaluations spent."""
        players = len(self.change.kept)
        game, rng = self.game_of(players), np.random.default_rng(self.plan.settings.seed())
        probes = choose_probes(points.labels[:players], rng)
        each = replace(self, plan=self.plan.share(1 / len(probes))) if self.plan.limited else self
        spent: list[int] = []

        def moves_of(kept: Bools) -> Floats:
            nothing = Estimate(np.zeros(players), np.zeros(players))
            without = each._moved(game, Change(kept, 0, nothing), len(spent))
            spent.append(without.evaluations)
            return -without.values[kept]

        return fit_curves(points, players, probes, moves_of), sum(spent)

    def _result(self, found: Estimate, name: str, score: float | None = None) -> Valuation:
        before, players = self.old.empty_score, len(self.ids)
        return Valuation(
            values=found.values,
            stderr=found.stderr,
            dof=np.broadcast_to(found.dof, players),
            ids=self.ids,
            tier_index=np.zeros(players, np.int64),
            tier_names=self.old.tier_names,
            scores=np.array([before, before + found.values.sum() if score is None else score]),
            rule=self.plan.rule.name,
            methods=(name,),
            stopped="budget" if score is None else "exact",
            notes=(_SUMMED_SCORE,) if score is None else (),
        )


class Delta(Updater):
    """Runs on the larger of the two games, in which the changing players join one at a time."""

    name = "delta"

    def __init__(self, change: Change):
        self.change = change
        stays = np.append(change.kept, np.zeros(change.added, dtype=bool))
        self.staying, self.changing = np.flatnonzero(stays), np.flatnonzero(~stays)
        #: The evaluations of one observation: both prefixes of each size, for each changing player.
        self.cost = sum(2 * others + 1 for others in range(len(self.staying), len(stays)))

    def least_budget(self, players: int) -> int:
        return 2 * self.cost

    def start(self, problem: Subproblem) -> State:
        return moments.no_observations(problem.players)

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Chains:
        orders, sizes = [], []
        for _ in range(round_size(state["count"], self.cost, least=2)):
            for joined, player in enumerate(self.changing):
                order = rng.permutation(np.append(self.staying, self.changing[:joined]))
                orders += [order, np.append(player, order)]
                sizes += [range(1, len(order) + 1), range(1, len(order) + 2)]
        return Chains(orders, sizes)

    def fold(self, problem: Subproblem, state: State, draws: Chains, utilities: Floats) -> None:
        scores = np.split(utilities, draws.bounds[1:-1])
        moves = np.zeros((len(utilities) // self.cost, problem.players))
        for pair, order in enumerate(draws.orders[1::2]):
            gains = scores[2 * pair + 1] - np.append(problem.empty, scores[2 * pair])
            add_moves(moves[pair // len(self.changing)], order, gains)
        moments.observe(state, moves)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        """The new values. Those of deleted players are left as they were."""
        moves, old = moments.mean_estimate(state), self.change.old
        if not self.change.added:
            kept = self.change.kept
            return summed([old, Estimate(-moves.values * kept, moves.stderr * kept, moves.dof)])
        more = (0, self.change.added)
        dof = np.pad(np.broadcast_to(old.dof, old.values.shape), more, constant_values=np.inf)
        return summed([Estimate(np.pad(old.values, more), np.pad(old.stderr, more), dof), moves])


def add_moves(moves: Floats, order: Ints, gains: Floats) -> None:
    """Add what the joining of `order[0]` does, from its gain on each prefix of the others."""
    moves[order[0]] += gains.mean()
    moves[order[1:]] += np.arange(1, len(order)) / len(order) * np.diff(gains)


@dataclass(frozen=True, eq=False)
class TierRows:
    """A tier's rows before a deletion, or after an addition."""

    rows: Rows
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        if hasattr(self.rows.X, "iloc"):
            raise InputError(
                "The heuristics measure distances, and this model reads the frame unencoded. "
                f"Give it an array of numbers, or use {option('method', 'auto')}."
            )

    @property
    def labels(self) -> Ints:
        """All targets of a regression count as one label."""
        return self.rows.y if self.rows.y.dtype.kind == "i" else np.zeros(len(self.rows), np.int64)

    def distances(self, row: int, others: Ints) -> Floats:
        """From one row to some others."""
        found = np.empty((1, len(others)))
        FeatureDistances(self.rows.X, self.rows.X, others, self.metric).fill(found, np.array([row]))
        return found[0]


def by_neighbours(
    change: Change, points: TierRows, k: int, curves: Quadratics | None = None
) -> Floats:
    """A new row takes its neighbours' mean value, and a deleted one leaves its value to them.

    With `curves` (KNN+), they say instead how each old row's value moves.
    """
    values = np.append(change.old.values, np.zeros(change.added))
    stays = np.append(change.kept, np.zeros(change.added, dtype=bool))
    staying = np.flatnonzero(stays)
    for row in np.flatnonzero(~stays).tolist():
        distances = points.distances(row, staying)
        nearest = staying[np.argsort(distances, kind="stable")[:k]]
        if change.added:
            values[row] = change.old.values[nearest].mean()
        elif curves is None:
            values[nearest] += values[row] / len(nearest)
        if curves is not None:
            moves = _moves(curves, points.labels[row], points.labels[staying], distances)
            values[staying] += moves if change.added else -moves
    return values if change.added else values[staying]


def choose_probes(labels: Ints, rng: np.random.Generator) -> Ints:
    """A few rows of every label."""
    found = np.unique(labels)
    each = max(2, -(-_LEAST_PROBES // len(found)))
    return np.concatenate([rng.permutation(np.flatnonzero(labels == c))[:each] for c in found])


def fit_curves(
    points: TierRows, players: int, probes: Ints, moves_of: Callable[[Bools], Floats]
) -> Quadratics:
    """Fit how a row's presence moves the values of the other `players`, by their similarity."""
    seen: dict[str, list[Floats]] = {}
    for probe in probes.tolist():
        kept = np.arange(players) != probe
        labels = points.labels[:players][kept]
        pairs = np.stack(
            [_similarity(points.distances(probe, np.flatnonzero(kept))), moves_of(kept)]
        )
        for label in np.unique(labels):
            usable = (labels == label) & np.isfinite(pairs[0])
            seen.setdefault(f"{points.labels[probe]} {label}", []).append(pairs[:, usable])
    pooled = {pair: np.hstack(parts) for pair, parts in seen.items()}
    return {pair: quadratic(*found) for pair, found in pooled.items() if found.size}


def quadratic(similarity: Floats, moves: Floats) -> Floats:
    """One entry of `Quadratics`, by least squares."""
    top = similarity.max()
    factors = np.linalg.lstsq(np.vander(similarity / top, 3), moves)[0] / top ** np.arange(
        2, -1, -1
    )
    return np.array([*factors, similarity.min(), top])


def _moves(curves: Quadratics, label: int, labels: Ints, distances: Floats) -> Floats:
    moves = np.zeros(len(labels))
    for other in np.unique(labels):
        if (curve := curves.get(f"{label} {other}")) is not None:
            rows = labels == other
            moves[rows] = np.polyval(curve[:3], _similarity(distances[rows]).clip(*curve[3:]))
    return moves


def _similarity(distances: Floats) -> Floats:
    return np.divide(1, distances, out=np.full(len(distances), np.inf), where=distances > 0)
