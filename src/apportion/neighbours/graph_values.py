"""Values of more rows than can all meet, when they have no test set but each other.

The swap formula is a sum over the rank of the row that is pushed out. The terms of the first ranks
need only each test row's nearest rows, so a graph gives them for every test row. The others come
from a sample of test rows. That leaves a single row's far terms noisy, so they are shrunk towards
what its near terms predict, as in small-area estimation (Fay and Herriot, 1979).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from apportion.core.arrays import Floats, Ints
from apportion.core.compiled import lean_kernel
from apportion.core.game import Exact, Wrapper
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.core.rules import Rule
from apportion.core.threads import one_blas_thread
from apportion.data.dataset import Dataset
from apportion.data.ties import has_repeats, shared_equally
from apportion.engine.progress import Progress
from apportion.engine.settings import Settings
from apportion.engine.solve import solve
from apportion.engine.workers import streamed
from apportion.estimators.planner import Planner
from apportion.neighbours.clusters import chunks
from apportion.neighbours.exact import ExactValues, Utility
from apportion.neighbours.graph import BLOCK_PAIRS, Found, Search
from apportion.neighbours.ranker import RankedBatch
from apportion.neighbours.ranking import MATCH, ROW, TIED, TOLERANCE, Lineups, empty_seats

NEAR = 128  #: the ranks that the graph covers; or four for each seat
_MOST_SEATS = 256  # with more, each test row reaches so many rows that a sample serves
_STRATUM = 10  # sampled test rows that a class needs, to be weighed on its own
_SURE = 0.8  # chance of being drawn
#: For each row and view: its near value and that value's variance; the weight of the test rows that
#: list it, and the same times their agreement with it; and its agreement with the rows it lists.
_VALUE, _VARIANCE, _LISTED, _AGREED, _OWN = range(5)


def solve_rows(planner: Planner, settings: Settings) -> Valuation:
    """As `solve`, but with a graph where nearest neighbours have only a sample of test rows."""
    form = planner.closed_form
    if (
        not isinstance(form, ExactValues)
        or form.utility.data.all_weights is None
        or form.ranker.knn.radius is not None
        or form.ranker.k > _MOST_SEATS
    ):
        return solve(planner, settings).valuation
    ranks, whole = max(NEAR, 4 * form.ranker.k), form.utility.data.unsampled
    far_game = _FarGame(planner.game, _FarValues(form, ranks))
    far, gaps = solve(replace(planner, game=far_game, method="exact"), settings)
    assert gaps is not None
    form.ranker.release()
    near, recall = _near_sums(form, ranks, settings)

    keys, strata = whole.train.keys, _strata(form.utility.data)
    twins = np.unique(keys, return_inverse=True)[1] if has_repeats(keys) else None
    sampled = len(form.counts) / np.count_nonzero(whole.test_weights)
    fields: dict[str, Any] = {}
    views = ("values", "test_stderr"), ("reweighted_values", "reweighted_stderr")
    for view, (values, errors) in enumerate(views):
        known = np.column_stack([near[:, view], getattr(far, values), gaps[view]])
        *own, estimates, gap = (known if twins is None else shared_equally(twins, known)).T
        clues = [own[column] for column in (_VALUE, _LISTED, _AGREED, _OWN)]
        clues += _label_clues(whole, view)
        shrunk, variance = _shrunk(estimates, gap, clues, strata, sampled)
        fields[values], fields[errors] = own[_VALUE] + shrunk, np.sqrt(own[_VARIANCE] + variance)
    if planner.rule.efficient:  # the sample's score owes nothing to the graph's recall
        fields["values"] += (far.full_score - far.empty_score) / len(keys) - fields["values"].mean()
    note = (
        "That sample gave the score, and what each row is worth to far rows. Every row was a test "
        f"row for its {ranks} nearest, from a graph with a measured recall of {recall:.1%}. So the "
        "values are approximate."
    )
    return replace(far, **fields, recall=recall, notes=(*far.notes, note))


class _FarValues(ExactValues):
    """The terms from `ranks` on, from a sample that is weighed to have the classes of all rows.

    In place of their errors, it carries the gap between two halves of the sample.
    """

    def __init__(self, form: ExactValues, ranks: int):
        data = form.utility.data
        weightings = [_calibrated(data, weights) for weights in data.unsampled.weightings()]
        data = replace(data, test_weights=weightings[0], prior=data.unsampled.test_summary)
        rule = form.rules[0]
        super().__init__(type(form.utility)(data, form.ranker, rule), rule, form.empty_score, None)
        self.weights = np.column_stack(weightings) / self.counts[:, None]
        self.name += " graph"
        for utility in self.utilities:
            utility.odds.unopposed[:ranks] = 0
        alike = np.lexsort((data.scored.feature_keys, *self.weights.T))
        # A row that stands for little but its own repeats was sure to be drawn, and adds no noise.
        own = data.unsampled.test_weights[_drawn(data)] * self.counts
        sure = (own > _SURE * data.test_weights)[alike]
        halves = {1: alike[~sure][::2], -1: alike[~sure][1::2], 0: alike[sure]}
        size = min(self.ranker.block_size, max(BLOCK_PAIRS // self.rows, 1))
        signed = [(s, b) for s, half in halves.items() if len(half) for b in chunks(half, size)]
        self.signs, self.blocks = map(list, zip(*signed, strict=True))
        self.parts = len(signed)

    def part(self, index: int) -> Floats:
        moments = self._moments(total := super().part(index))
        moments[:, -1] = self.signs[index] * moments[:, 0]
        return total

    def finish(self, total: Floats) -> Exact:
        gaps = self._moments(total)[:, -1, np.argsort(self.ranker.order)]
        return replace(super().finish(total), carried=gaps)


class _FarGame(Wrapper):
    """Hands the engine the far terms, for its workers and checkpoints."""

    def __init__(self, game: Any, form: _FarValues):
        super().__init__(game, game.n)
        self.ids, self.form = game.ids, form

    def closed_form(self, precedence: Precedence, rule: Rule) -> _FarValues:
        return self.form

    def identity(self) -> dict[str, Any]:
        return self.game.identity()


def _strata(data: Dataset) -> Ints:
    """A number for each row: by class, with the small classes as one, or by its target's decile."""
    y = data.train.y
    if data.classes is None:
        labels = np.searchsorted(np.quantile(y, np.linspace(0.1, 0.9, 9)), y)
    else:
        small = np.bincount(data.scored.y, minlength=len(data.classes)) < _STRATUM
        labels = np.where(small[y], -1, y)
    return np.unique(labels, return_inverse=True)[1]


def _drawn(data: Dataset) -> Ints:
    """Where each test row stands among the training rows."""
    order = np.argsort(data.train.own_keys)
    return order[np.searchsorted(data.train.own_keys[order], data.scored.own_keys)]


def _calibrated(data: Dataset, wanted: Floats) -> Floats:
    """The sample's weights, such that each stratum weighs what `wanted` gives it in all rows."""
    strata = _strata(data)
    weights, own = data.test_weights, strata[_drawn(data)]
    if data.classes is not None:
        labels = data.scored.y
        weights = weights * data.summary(data.train.y, wanted)[labels]
        weights /= data.unsampled.test_summary[labels]
    weights = weights * np.bincount(strata, wanted)[own] / np.bincount(own, weights)[own]
    return weights / weights.sum()


class _Terms(NamedTuple):
    """What the rows that some test rows list are worth to them."""

    tests: Ints
    starts: Ints  #: of each test row's part of the rest
    rows: Ints
    values: Floats  #: under each rule
    agree: Floats  #: 1 for the same label; or minus the squared gap between the targets


def _near_sums(form: ExactValues, ranks: int, settings: Settings) -> tuple[Floats, float]:
    """The (rows, views, 5) sums over all test rows, and the graph's recall."""
    data = form.utility.data.unsampled
    train, weightings = data.train, data.weightings()
    weights = np.column_stack([weightings[0], weightings[-1]])
    utilities = [type(form.utility)(data, form.ranker, rule) for rule in form.rules]
    for utility in utilities:  # no row takes an empty seat: those lie beyond all ranks
        utility.odds.both[:] = -np.inf
    search = Search(
        train.X, ranks, metric=form.ranker.knn.metric, keys=train.own_keys,
        hidden=data.hiding_keys(), positions=train.positions, n_jobs=settings.n_jobs,
    )  # fmt: skip

    def valued(task: int) -> list[_Terms]:
        return [_near_values(utilities, found) for found in search.found(task)]

    sums, tasks = np.zeros((len(train), 2, 5)), range(len(search.tasks))
    with Progress(settings.progress, "groups of neighbours") as progress:
        for done, batches in enumerate(streamed(valued, tasks, settings.n_jobs), 1):
            for batch in batches:
                _add(batch, weights, sums)
            progress.update(done, len(tasks))
    return sums, 1.0 if search.recall is None else search.recall


def _near_values(utilities: list[Utility], found: Found) -> _Terms:
    """Line up the listed rows alone, for the same kernels that value all rows."""
    (tests, rows, distances), utility = found, utilities[0]
    counts = (present := rows >= 0).sum(axis=1)
    starts, rows, distances = np.append(0, np.cumsum(counts)), rows[present], distances[present]
    targets, truths = utility.truths[rows], np.repeat(utility.truths[tests], counts)
    agree = -((targets - truths) ** 2) if utility.data.classes is None else targets == truths
    ranked = np.arange(len(rows), dtype=np.uint32) << ROW | np.uint32(MATCH) * (targets == truths)
    if not utility.strict:
        tied = np.diff(distances, prepend=0) <= TOLERANCE * distances
        tied[starts[:-1][counts > 0]] = False
        ranked |= np.uint32(TIED) * tied
    seats, each = empty_seats(len(tests), utility.ranker.k), np.arange(len(tests))
    seats["place"] = counts[:, None]
    lineups = Lineups(ranked, starts, each, 0 * each, seats, seats)
    batch = RankedBatch(lineups, tests, distances, distances.copy(), targets)
    values = np.empty((len(utilities), len(rows)))
    for utility, out in zip(utilities, values, strict=True):
        # No two line-ups have a ranked row in common, so they can write to the same array.
        utility.write(batch, as_strided(out, (len(tests), len(out)), (0, out.itemsize)))
    return _Terms(tests, starts, rows, values, agree.astype(np.float64))


@lean_kernel
def _add(terms: _Terms, weights: Floats, sums: Floats) -> None:
    tests, starts, rows, values, agree = terms
    for view in range(2):
        found = values[min(view, len(values) - 1)]
        for i, test in enumerate(tests):
            weight, agreed = weights[test, view], 0.0
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                row, value = np.uint64(rows[entry]), weight * found[entry]
                sums[row, view, _VALUE] += value
                sums[row, view, _VARIANCE] += value * value
                sums[row, view, _LISTED] += weight
                sums[row, view, _AGREED] += weight * agree[entry]
                agreed += agree[entry]
            sums[test, view, _OWN] = agreed / max(starts[i + 1] - starts[i], 1)


def _label_clues(data: Dataset, view: int) -> list[Floats]:
    """What a row's label alone says of its value to far rows."""
    y = data.train.y
    if data.classes is None:
        centred = y - y.mean()
        return [centred, centred**2]
    return [data.summary(y, data.weightings()[view])[y]]


def _shrunk(
    estimates: Floats, gaps: Floats, clues: list[Floats], strata: Ints, sampled: float
) -> tuple[Floats, Floats]:
    """The best linear predictions of the far values, and the variance of their errors.

    Args:
        gaps: One half of the sample's part in the `estimates`, less the other's: pure noise.
        sampled: The share of the test rows that the sample holds.
    """
    varying = [clue for clue in clues if clue.std() > 1e-9 * np.abs(clue).max()]
    design = np.array([np.ones(len(gaps)), *((c - c.mean()) / c.std() for c in varying)])
    with one_blas_thread():
        products = design @ design.T, design @ np.column_stack([estimates, gaps])
        fitted, fitted_gaps = np.linalg.lstsq(*products, rcond=1e-9)[0].T @ design
    spread, noise, misfit = (
        shared_equally(strata, each**2)
        for each in (estimates - fitted, gaps - fitted_gaps, fitted_gaps)
    )
    lost = noise * (1 - sampled)  # the rest would be there with all test rows too
    trust = np.divide(spread - lost, spread, out=np.zeros(len(gaps)), where=spread > lost)
    return fitted + trust * (estimates - fitted), trust * lost + sampled * noise + misfit
