"""The scores that have exact values, and those values as a mean over test rows with its error."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import kernel, lean_kernel
from apportion.core.game import Exact
from apportion.core.memory import free_memory
from apportion.core.precedence import Precedence
from apportion.core.rules import LARGE_COALITIONS, Rule
from apportion.data.dataset import Dataset
from apportion.data.gains import MeanGains
from apportion.neighbours import regression, swap, votes, weighted
from apportion.neighbours.minority import Minorities, Tabled
from apportion.neighbours.nearness import KNN
from apportion.neighbours.ranker import RankedBatch, Ranker
from apportion.neighbours.ranking import ROW, SEAT


class Utility:
    """What the K seats of a test row are worth, and from that the value of each ranked row."""

    name: str
    strict = True  #: as for `Ranker`
    pair_cost = 2e-9  #: rough seconds for one ranked row

    def __init__(self, data: Dataset, ranker: Ranker, rule: Rule):
        assert data.test is not None
        self.ranker, self.data = ranker, data
        self.truths = data.test.y.astype(np.float64)
        self.odds = swap.odds_for(rule, int(np.diff(ranker.bounds).max()), ranker.k)
        self.empty = self._empty()  #: each test row's score when nobody is seated

    def _empty(self) -> Floats:
        return np.zeros(len(self.truths))

    @property
    def unit(self) -> float:
        """What one row might plausibly change a test row's score by."""
        return 1.0

    def evaluate(self, batch: RankedBatch) -> tuple[Floats, Floats]:
        """The (test rows, rows) values, written over the distances, and each line-up's gain."""
        values = batch.distances
        if batch.lineups.starts[-1] < values.size:
            values.fill(0)
        return values, self.write(batch, values)

    def write(self, batch: RankedBatch, values: Floats) -> Floats:
        """Write the values of the ranked rows only, and return each line-up's gain."""
        raise NotImplementedError


class Share(Utility):
    """The share of the K seats that rows with the right label hold."""

    name = "knn"
    strict = False

    @property
    def unit(self) -> float:
        return 1 / self.ranker.k

    def write(self, batch: RankedBatch, values: Floats) -> Floats:
        swap.share_values(batch.lineups, self.odds, values)
        return swap.share_gains(batch.lineups)


class WeightedShare(Share):
    """The same, under order weights."""

    def weigh(self, weights: Floats) -> bool:
        """Take the rows' order weights. False if the data has too many ties, or is too large."""
        ranker = self.ranker
        weights, starts = weights[ranker.order], ranker.bounds[:-1]
        self.weights = weights / np.repeat(
            np.maximum.reduceat(weights, starts), np.diff(ranker.bounds)
        )
        times, self.widths = weighted.quadrature(self.weights, ranker.k)
        ties = [
            weighted.tie_work(batch.lineups)
            for block in ranker.blocks(np.arange(len(self.truths)))
            for batch in ranker.batches(block)
        ]
        work, largest = sum(work for work, _ in ties), max(size for _, size in ties)
        numbers = len(weights) * (times.size + weighted.LANES * ranker.k) + 2 * largest**2
        if 8 * numbers > free_memory() / 4:
            return False
        per_time = 1e-10 * ranker.k + 2e-9 * work / (len(weights) * len(self.truths))
        self.pair_cost = per_time * times.size
        self.presence = -self.weights[:, None] * times[:, None, :]
        np.exp(self.presence, out=self.presence)
        return True

    def write(self, batch: RankedBatch, values: Floats) -> Floats:
        weighted.weighted_values(
            batch.lineups, self.weights, self.presence, self.widths, batch.room, values
        )
        return swap.share_gains(batch.lineups)


class Vote(Utility):
    """Whether the seated rows' commonest label is the right one."""

    name = "knn vote"

    def __init__(self, data: Dataset, ranker: Ranker, rule: Rule):
        super().__init__(data, ranker, rule)
        assert data.classes is not None
        self.classes = len(data.classes)
        self.pair_cost = 1e-8
        if self.classes > 2:
            # A term per degree and class; the K empty seats of a first tier go one at a time.
            lone = 1 + 10 * ranker.k / len(ranker.order)
            self.pair_cost = 1e-10 * self.classes * (ranker.k + 2) ** 3 * lone

    def _empty(self) -> Floats:
        return 1.0 * (self.data.guessed(self.data.test_summary) == self.truths)

    def write(self, batch: RankedBatch, values: Floats) -> Floats:
        lineups, truths, empty = batch.lineups, self.truths[batch.tests], self.empty[batch.tests]
        chances = batch.room, swap.chances(lineups, self.odds, batch.room)
        if self.classes == 2:
            votes.binary_values(lineups, *chances, truths, empty, self.odds.log_factorial, values)
        else:
            votes.plurality_values(
                lineups,
                *chances,
                batch.targets,
                truths,
                empty,
                self.classes,
                values,
            )
        return votes.vote_gains(lineups, truths, empty)


class SquaredError(Utility):
    """Minus the squared error of the seated rows' mean target."""

    name = "knn regression"

    @property
    def unit(self) -> float:
        return -float(self.empty @ self.data.test_weights) or 1.0

    def _empty(self) -> Floats:
        return -((self.data.guessed(self.data.test_summary) - self.truths) ** 2)

    def write(self, batch: RankedBatch, values: Floats) -> Floats:
        lineups, truths, empty = batch.lineups, self.truths[batch.tests], self.empty[batch.tests]
        chances = batch.room, swap.chances(lineups, self.odds, batch.room)
        return regression.regression_values(lineups, *chances, batch.targets, truths, empty, values)


_VIEWS = 2  # the values, and the reweighted ones
_PIECES = SEAT.itemsize // 4
_MOMENTS = 3  # per weighting w of the test rows: the sums of w v, w^2 v and w^2 v^2


def closed_form(
    kind: type[Utility],
    data: Dataset,
    knn: KNN,
    precedence: Precedence,
    rule: Rule,
    empty_score: float | None,
    seats: Array | None = None,
) -> ExactValues | None:
    """The closed form of a nearest-neighbour game, where it has one."""
    if precedence.weights is not None and (kind is not Share or empty_score):
        return None
    ranker = Ranker(data, knn, precedence.rank, strict=kind.strict)
    if precedence.weights is None:
        return ExactValues(kind(data, ranker, rule), rule, empty_score, seats)
    utility = WeightedShare(data, ranker, rule)
    able = utility.weigh(precedence.weights)
    return ExactValues(utility, rule, empty_score, seats) if able else None


class ExactValues:
    """A `ClosedForm` with one part per block of test rows.

    Given the `seats` that earlier data left, it starts from them, and carries on the new ones.
    """

    def __init__(
        self, utility: Utility, rule: Rule, empty_score: float | None, seats: Array | None
    ):
        self.utility, self.ranker, data = utility, utility.ranker, utility.data
        is_first = seats is None or np.isinf(seats["distance"]).all()
        self.seats, self.empty_score = seats, empty_score if is_first else None
        #: Classes are weighed in two ways, and for a continuous target the coalitions are.
        self.utilities, self.rules = [utility], [rule]
        if data.classes is None:
            self.utilities.append(type(utility)(data, self.ranker, LARGE_COALITIONS))
            self.rules.append(LARGE_COALITIONS)
        tests, self.rows = len(self.ranker.test), len(self.ranker.order)
        self.counts = np.ones(tests) * (1 if data.test_counts is None else data.test_counts)
        #: (test rows, weightings): the weight of each of the rows that a test row stands for
        self.weights = np.column_stack(data.weightings()) / self.counts[:, None]
        # Test rows of equal weight come together, so that their values are summed before weighing.
        self.blocks = self.ranker.blocks(np.lexsort(self.weights.T))
        self.name, self.parts = utility.name, len(self.blocks)
        self.cost = tests * self.rows * (self.ranker.nearness.pair_cost + utility.pair_cost)
        tiers, carried = len(self.ranker.bounds) - 1, 0 if seats is None else seats.size * _PIECES
        self.gains = MeanGains(data, tiers, utility.unit, utility.empty, self.empty_score)
        self.size = _VIEWS * _MOMENTS * self.rows + carried + tiers + self.gains.size
        sifts = type(utility) is Share and seats is None and Minorities.suit(self.ranker)
        self.minorities = Minorities(self.ranker, utility.odds) if sifts else None

    def part(self, index: int) -> Floats:
        """One block's moments for each row, its seats, and its sums for the tiers' gains."""
        block, bounds = self.blocks[index], self.ranker.bounds
        whole = np.zeros(self.size)
        changes: list[tuple[Ints, Any, Any]] = []
        total = whole[: -self.gains.size]
        moments = np.split(self._moments(total), len(self.utilities))
        sums = np.zeros((len(moments), 2, self.rows))
        seats = None if self.seats is None else self.seats[block].view(SEAT)
        pending = np.tile(self.weights[block[0]], (len(moments), 1))
        for batch in self._batches(block, seats):
            if isinstance(batch, Tabled):
                _await(self.weights[batch.tests[0]], pending[0], sums[0], moments[0])
                _add_tabled(batch.table, batch.places, self.counts[batch.tests[0]], sums[0])
                changes.append((batch.tests, [0], [batch.gain]))
                continue
            for utility, *own in zip(self.utilities, pending, sums, moments, strict=True):
                values, gains = utility.evaluate(batch)
                _add(batch, values, bounds, self.counts, self.weights, *own)
            changes.append((batch.tests[batch.lineups.tests], batch.lineups.tiers, gains))
        tests, tiers, gains = map(np.concatenate, zip(*changes, strict=True))
        np.add.at(total[1 - len(bounds) :], tiers, gains * self.utility.data.test_weights[tests])
        whole[len(total) :] = self.gains.moments(tests, tiers, gains)
        for last in zip(sums, pending, moments, strict=True):
            _weigh(*last)
        if seats is not None:
            self._pieces(total)[block] = seats.view(np.uint32)
        return whole

    def finish(self, total: Floats) -> Exact:
        """The values in input order, under each weighting, and the score after each tier."""
        bounds, order = self.ranker.bounds, self.ranker.order
        total, gain_moments = np.split(total, [-self.gains.size])
        empty = float(self.utility.empty @ self.utility.data.test_weights)
        scores = empty + np.concatenate([[0], np.cumsum(total[1 - len(bounds) :])])
        masses = np.resize(self.counts @ self.weights**2, _VIEWS)
        found = _summarise(self._moments(total), masses, order)
        if self.empty_score is not None:
            if empty != self.empty_score:
                alone = np.exp([rule.log_weights(bounds[1])[:1] for rule in self.rules])
                found[::2, order[: bounds[1]]] += (empty - self.empty_score) * alone
            scores[0] = self.empty_score
        seats = None if self.seats is None else self._pieces(total).astype(np.uint32).view(SEAT)
        gain_stderr = self.gains.stderr(gain_moments)
        return Exact(found[0], scores, found[1], found[2], found[3], seats, gain_stderr)

    def by_test_row(self, rows: Ints | None = None) -> Iterator[tuple[Ints, Floats]]:
        """Some test rows at a time, and the (test rows, rows) values for each of them alone."""
        places = np.argsort(self.ranker.order)[slice(None) if rows is None else rows]
        is_whole = np.array_equal(places, np.arange(self.rows))
        for block in self.blocks:
            found, start = np.empty((len(block), len(places))), 0
            for batch in self._batches(block):
                out, start = found[start : start + len(batch.tests)], start + len(batch.tests)
                if isinstance(batch, Tabled):
                    values = batch.table.take(batch.places >> 1)[None]
                else:
                    values = self.utility.evaluate(batch)[0]
                out[:] = values if is_whole else values.take(places, 1)
            yield block, found

    def _batches(self, block: Ints, seats: Array | None = None) -> Iterator[RankedBatch | Tabled]:
        if self.minorities is None:
            return self.ranker.batches(block, seats)
        return self.minorities.batches(block)

    def _pieces(self, total: Floats) -> Floats:
        """The seats in 32-bit pieces, which survive being added to the other parts' zeros."""
        start, stop = _VIEWS * _MOMENTS * self.rows, 1 - len(self.ranker.bounds)
        return total[start:stop].reshape(len(self.counts), -1)

    def _moments(self, total: Floats) -> Floats:
        return total[: _VIEWS * _MOMENTS * self.rows].reshape(_VIEWS, _MOMENTS, self.rows)


@lean_kernel
def _add(
    batch: RankedBatch,
    values: Floats,
    bounds: Ints,
    counts: Floats,
    weights: Floats,
    pending: Floats,
    sums: Floats,
    moments: Floats,
) -> None:
    """Add the values and their squares to `sums`, which await the weights `pending`."""
    lineups, plain, squares = batch.lineups, sums[0], sums[1]
    for lineup, tier in enumerate(lineups.tiers):
        t = batch.tests[lineups.tests[lineup]]
        _await(weights[t], pending, sums, moments)
        rows = lineups.ranked[lineups.starts[lineup] : lineups.starts[lineup + 1]]
        found, count = values[lineups.tests[lineup]], counts[t]
        if 8 * len(rows) < bounds[tier + 1] - bounds[tier]:
            for entry in rows:
                plain[entry >> ROW] += count * found[entry >> ROW]
                squares[entry >> ROW] += count * found[entry >> ROW] * found[entry >> ROW]
        else:  # in storage order, zeros and all, which uses SIMD
            for row in range(np.uint64(bounds[tier]), np.uint64(bounds[tier + 1])):
                plain[row] += count * found[row]
                squares[row] += count * found[row] * found[row]


@lean_kernel
def _add_tabled(table: Floats, places: Array, count: float, sums: Floats) -> None:
    plain, squares = sums[0], sums[1]
    for row in range(len(places)):
        value = table[np.uint64(places[row] >> 1)]
        plain[row] += count * value
        squares[row] += count * value * value


@lean_kernel
def _await(weights: Floats, pending: Floats, sums: Floats, moments: Floats) -> None:
    """Make `sums` ready for values under these weights."""
    if weights[0] != pending[0] or weights[-1] != pending[-1]:
        _weigh(sums, pending, moments)
        pending[0], pending[-1] = weights[0], weights[-1]


@lean_kernel
def _weigh(sums: Floats, weights: Floats, moments: Floats) -> None:
    """Move `sums` into the moments."""
    plain, squares = sums[0], sums[1]
    for view, w in enumerate(weights):
        mean, linear, square = moments[view, 0], moments[view, 1], moments[view, 2]
        for row in range(len(mean)):
            mean[row] += w * plain[row]
            linear[row] += w * w * plain[row]
            square[row] += w * w * squares[row]
    for row in range(len(plain)):
        plain[row] = squares[row] = 0.0


@kernel
def _summarise(moments: Floats, masses: Floats, order: Ints) -> Floats:
    """For each weighting, the values in input order and their errors. A mass is a sum of w^2."""
    found = np.empty((2 * len(masses), len(order)))
    for view, mass in enumerate(masses):
        unbiased = 1 / (1 - mass) if mass < 1 - 1e-12 else np.nan
        for i, row in enumerate(order):
            mean, linear, square = moments[view, 0, i], moments[view, 1, i], moments[view, 2, i]
            spread = max(square - mean * (2 * linear - mean * mass), 0.0)
            found[2 * view, row], found[2 * view + 1, row] = mean, np.sqrt(spread * unbiased)
    return found
