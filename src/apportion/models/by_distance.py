"""Shares of correct neighbours that heed the distances themselves: by weights, or by a radius."""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.compiled import lean_kernel
from apportion.core.errors import InputError
from apportion.core.game import ClosedForm, Costs
from apportion.core.precedence import Precedence
from apportion.core.rules import SHAPLEY, Rule
from apportion.core.threads import cached_property
from apportion.data.dataset import Dataset
from apportion.models.game import DataGame
from apportion.neighbours import swap
from apportion.neighbours.exact import ExactValues, Share, Utility
from apportion.neighbours.nearness import KNN
from apportion.neighbours.ranker import RankedBatch, Ranker
from apportion.neighbours.ranking import MATCH, ROUNDING, ROW, SEAT, TIED, TOLERANCE, Lineups
from apportion.neighbours.walks import Candidates, candidates

_PROBES = 32


class DistanceGame(DataGame):
    """Rows worth the share that a `KNN` with `weights` or a `radius` defines."""

    def __init__(self, data: Dataset, knn: KNN, empty_score: float | None):
        super().__init__(self._worth, len(data.train))
        self.data, self.knn, self.stated = data, knn, empty_score
        usual = 0.0 if knn.radius is None else _guess(data)
        self.empty_score = usual if empty_score is None else empty_score
        seconds = 1e-5 + len(data.test_weights) * (2e-8 * knn.k + 2e-10 * self.n)
        self.costs = Costs(seconds, seconds)
        if knn.radius is not None and _mostly_alone(data, knn):
            self.notes = (
                f"Most test rows have no row within radius={knn.radius:g}, and so value none. The "
                "distances are those between encoded rows. Try a larger radius.",
            )

    @cached_property
    def _near(self) -> Candidates:
        """With each row's weight, or whether it is within the radius, in place of its distance."""
        near = candidates(self.data, self.knn, np.arange(self.n), strict=False, with_distances=True)
        if self.knn.radius is None:
            return near._replace(distances=_weights(self.knn, near.distances))
        return near._replace(
            distances=(near.distances <= _reach(self.knn, self.data)).astype(float)
        )

    def _worth(self, members: Ints) -> float:
        return float(self.coalitions(np.isin(np.arange(self.n), members)[None])[0])

    def coalitions(self, masks: Bools) -> Floats:
        scores, masks = np.zeros(len(masks)), np.ascontiguousarray(masks)
        if self.knn.radius is None:
            _weighted_shares(self._near, masks, self.data.test_weights, self.knn.k, scores)
        else:
            _radius_shares(self._near, masks, self.data.test_weights, _guess(self.data), scores)
        return np.where(masks.any(axis=1), scores, self.empty_score)

    def closed_form(self, precedence: Precedence, rule: Rule) -> ClosedForm | None:
        if precedence.weights is not None:
            return None
        kinds: Any = (Ranker, _Weighted) if self.knn.radius is None else (_Within, _Radius)
        ranker = kinds[0](self.data, self.knn, precedence.rank, strict=False)
        return ExactValues(kinds[1](self.data, ranker, rule), rule, self.stated, self.seats)

    def gain_stderr(self, tier_of: Ints, scores: Floats) -> Floats:
        form: Any = self.closed_form(Precedence.parse(self.n, tier_of), SHAPLEY)
        return form.finish(sum(map(form.part, range(form.parts)))).gain_stderr

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"model": self.knn}


def _weights(knn: KNN, distances: Floats) -> Floats:
    """Empty seats, which are infinitely far, weigh nothing."""
    if distances.max(initial=0) == np.inf:
        weights, finite = np.zeros(distances.shape), distances < np.inf
        weights[finite] = _weights(knn, distances[finite])
        return weights
    if not (near := distances.ravel()).size:
        return distances
    near = near**2 / 2 if knn.metric == "cosine" else near  # ranked by the chord
    weigh = knn.weights if callable(knn.weights) else lambda to: 1 / (1 + to)
    found = np.asarray(weigh(near), float)
    if found.shape != near.shape or not np.isfinite(found).all():
        raise InputError(
            "weights must turn an array of distances into as many finite numbers, also for a "
            "distance of 0."
        )
    if not np.allclose(weigh(near[-1:]), found[-1], atol=0):
        raise InputError(
            "weights gave one distance two weights. Make each weight from its own distance alone, "
            "without a sum or a mean of the others."
        )
    return np.ascontiguousarray(found).reshape(distances.shape)


class _Weighted(Share):
    """Each right label counts by its row's weight. Ranked rows bring their distances in `room`."""

    name = "knn weighted"

    def evaluate(self, batch: RankedBatch) -> tuple[Floats, Floats]:
        _in_ranked_order(*batch.lineups[:3], batch.distances, batch.room)
        return super().evaluate(batch)

    def write(self, batch: RankedBatch, values: Floats) -> Floats:
        lineups, knn = batch.lineups, self.ranker.knn
        before, after = (_weighed(knn, seats) for seats in (lineups.before, lineups.after))
        weighed = lineups._replace(before=before, after=after)
        weights = _weights(knn, batch.room[: lineups.starts[-1]])
        swap.share_values(weighed, self.odds, values, weights)
        return swap.share_gains(weighed)


@lean_kernel
def _in_ranked_order(ranked: Ints, starts: Ints, tests: Ints, given: Floats, out: Floats) -> None:
    for at in range(len(tests)):
        row = given[tests[at]]
        for i in range(starts[at], starts[at + 1]):
            out[i] = row[ranked[i] >> ROW]


def _weighed(knn: KNN, seats: Array) -> Array:
    seats = seats.copy()
    seats["total"] *= _weights(knn, seats["distance"])
    return seats


@lean_kernel
def _weighted_shares(near: Candidates, masks: Bools, weights: Floats, k: int, out: Floats) -> None:
    for c in range(len(masks)):
        for t in range(len(weights)):
            free, rows, total, stop = k, 0, 0.0, near.starts[t + 1]
            for i in range(near.starts[t], stop):
                if masks[c, near.ranked[i] >> ROW]:
                    rows, total = rows + 1, total + near.distances[i] * (near.ranked[i] & MATCH > 0)
                if rows and (i + 1 == stop or not near.ranked[i + 1] & TIED):
                    out[c] += weights[t] * total * min(free / rows, 1) / k
                    free, rows, total = free - rows, 0, 0.0
                    if free <= 0:
                        break


def _guess(data: Dataset) -> float:
    """What a test row without neighbours scores. No training row can move it."""
    return 1 / np.count_nonzero(data.test_summary)


def _reach(knn: KNN, data: Dataset) -> float:
    """The radius as distances are ranked, with room for their rounding."""
    assert knn.radius is not None
    radius = np.sqrt(2 * knn.radius) if knn.metric == "cosine" else knn.radius
    return radius * (1 + TOLERANCE) + ROUNDING * data.offset


def _mostly_alone(data: Dataset, knn: KNN) -> bool:
    """Judged by a few of the test rows."""
    ranker = _Within(data, knn, np.zeros(len(data.train), np.int64), strict=False)
    some = np.argsort(data.scored.keys)[:_PROBES]
    batches = (batch for block in ranker.blocks(some) for batch in ranker.batches(block))
    return 2 * sum(len(batch.lineups.tests) for batch in batches) < len(some)


class _Within(Ranker):
    """Lines up the rows within the radius, unsorted. The first seat counts all earlier ones."""

    def __init__(self, data: Dataset, knn: KNN, rank: Ints, *, strict: bool):
        super().__init__(data, knn, rank, strict=strict)
        self.reach, self.tier_of = _reach(knn, data), rank[self.order]

    def line_up(self, to: Floats, lengths: Floats, tests: Ints, seats: Array, _: Any) -> Lineups:
        own, rows = np.nonzero(to <= self.reach)
        matches = self.train.targets[rows] == self.tests.targets[tests[own]]
        keys = own * len(self.bounds) + self.tier_of[rows]
        starts = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
        before, after = np.zeros((2, max(len(starts) - 1, 0), 1), SEAT)
        lineups = Lineups(
            (rows << ROW | MATCH * matches).astype(np.uint32), np.append(starts[:-1], len(rows)),
            own[starts[:-1]], self.tier_of[rows[starts[:-1]]], before, after,
        )  # fmt: skip
        _count(lineups, seats)
        return lineups


@lean_kernel
def _count(lineups: Lineups, seats: Array) -> None:
    for lineup, t in enumerate(lineups.tests):
        seat = seats[t, 0]
        if seat.distance == np.inf:
            seat.distance, seat.count = 0.0, 0
        lineups.before[lineup, 0] = seat
        for entry in lineups.ranked[lineups.starts[lineup] : lineups.starts[lineup + 1]]:
            seat.count += 1
            seat.total += (entry & MATCH) // MATCH
        lineups.after[lineup, 0] = seat


class _Radius(Utility):
    """The share of right labels among the rows within the radius (Wang et al., 2023)."""

    name = "knn radius"
    strict = False

    def _empty(self) -> Floats:
        return np.full(len(self.truths), _guess(self.data))

    def write(self, batch: RankedBatch, values: Floats) -> Floats:
        lineups, guess = batch.lineups, self.empty[0]
        _radius_values(lineups, self.odds, guess, values)
        before, after = lineups.before[:, 0], lineups.after[:, 0]
        was = np.where(before["count"], before["total"] / np.maximum(before["count"], 1), guess)
        return after["total"] / after["count"] - was


@lean_kernel
def _radius_values(lineups: Lineups, odds: swap.Odds, guess: float, values: Floats) -> None:
    """A row's gain is linear in the matches of those that came first, so their mean will do."""
    for lineup, t in enumerate(lineups.tests):
        rows = lineups.ranked[lineups.starts[lineup] : lineups.starts[lineup + 1]]
        earlier, others = lineups.before[lineup, 0], len(rows) - 1
        matches, right, wrong = lineups.after[lineup, 0].total - earlier.total, 0.0, 0.0
        for first in range(others + 1):
            ways = odds.log_factorial[others] - odds.log_factorial[first]
            weight = odds.present[first] + odds.absent[others - first] + odds.both[others]
            chance = np.exp(ways - odds.log_factorial[others - first] + weight)
            for match in range(2):
                count = earlier.count + first
                total = earlier.total + first * (matches - match) / max(others, 1)
                gain = (total + match) / (count + 1) - (total / count if count else guess)
                right, wrong = right + chance * gain * match, wrong + chance * gain * (1 - match)
        for entry in rows:
            values[t, entry >> ROW] = right if entry & MATCH else wrong


@lean_kernel
def _radius_shares(
    near: Candidates, masks: Bools, weights: Floats, guess: float, out: Floats
) -> None:
    for c in range(len(masks)):
        for t in range(len(weights)):
            rows = matches = 0
            for i in range(near.starts[t], near.starts[t + 1]):
                if not near.distances[i]:
                    break
                if masks[c, near.ranked[i] >> ROW]:
                    rows, matches = rows + 1, matches + (near.ranked[i] & MATCH > 0)
            out[c] += weights[t] * (matches / rows if rows else guess)
