"""In-run values: what each row did for the test rows while a booster was fitted.

A leaf's value v comes from its n rows' gradients, as v = k G. What adding it gains on the test
rows is the slope of their score times v, and a row with gradient g earns the slope times
k g + (v - k G) / n. The second term is 0 unless sampling or a constraint moved v.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import lean_kernel, reordering_kernel
from apportion.data.dataset import take_rows
from apportion.models.trees.boosters import Boosting

_HELD_PAIRS = 2**25  #: of a row and a tree, at any time
_ASKED_PAIRS = 2**21  #: in one call of the library
_CACHED_ROWS = 128
_STRAY = 0.05  #: of the noise, which is far more than rounding adds up to
_SURE = 700.0  #: the most log odds that do not overflow
_CHECKED_ROWS, _CHECKED_ROUNDS = 256, 10


class Tally(NamedTuple):
    """How test rows add up: test row t counts `weights[t, j]` in the column `columns[t, j]`."""

    columns: Ints
    weights: Floats
    width: int

    def take(self, tests: Ints) -> Tally:
        """For some of the test rows."""
        return Tally(self.columns[tests], self.weights[tests], self.width)

    def total(self, each: Floats) -> Floats:
        """Each column's sum of one number for each test row."""
        terms = (self.weights * each[:, None]).ravel()
        return np.bincount(self.columns.ravel(), terms, self.width).astype(float)


class _Rule(NamedTuple):
    """How a leaf's value comes from its rows: see `Boosting`."""

    rate: float
    curvature: float
    penalties: Floats
    classifies: bool
    weights: Floats  #: empty if they are equal


class Replay:
    """A booster's rounds, gone through again. Scores are (trees of a round, rows).

    `y` holds positions among the classes that it knows, or targets. Test rows are scored by their
    log loss or squared error; or, if their labels are `doubtful`, by their label's probability,
    since the log loss would reward whatever fits the wrong ones.
    """

    def __init__(self, model: Boosting, X: Any, y: Array, *, doubtful: bool = False):
        self.model, self.X, self.y, self.doubtful = model, X, y, doubtful
        self.classifies = y.dtype.kind != "f"
        own, added = self._sums(X)
        self.width, self.rounds = len(own), len(model.values) // len(own)
        self.start = np.median(own - added, axis=1, keepdims=True)
        self.strayed = False  #: whether `credits` met leaves that these rows cannot have given

    def is_faithful(self, X: Any) -> bool:
        """Whether a constant and the leaves' values give the model's own scores."""
        own, added = self._sums(X)
        return np.allclose(self.start + added, own, 0, 1e-4 * (np.abs(own) + np.abs(added)).max())

    def _sums(self, X: Any) -> tuple[Floats, Floats]:
        """For the first rows, the model's own scores and the sums of their leaves' values."""
        model, some = self.model, take_rows(X, slice(_CHECKED_ROWS))
        own = np.asarray(model.raw(some), dtype=np.float64).reshape(some.shape[0], -1).T
        reached = model.leaves(some, 0, len(model.values) // len(own)).reshape(some.shape[0], -1)
        steps = [
            values[leaves]
            for values, leaves in zip(model.values, reached.T.astype(int), strict=True)
        ]
        return own, np.reshape(steps, (-1, *own.shape)).sum(axis=0)

    def credits(self, X_test: Any, y_test: Array, tally: Tally) -> tuple[Floats, Floats, Floats]:
        """The (rows, columns) values, and each column's score at the start and at the end."""
        values = np.zeros((len(self.y), tally.width))
        raw = self.start.repeat(len(y_test), axis=1)
        first = score = self._score(raw, y_test)
        for begin, leaves, shares, (misfit, noise, _) in self._groups(self.rounds, len(y_test)):
            steps = self.model.values[begin * self.width :][: len(leaves)]
            starts = np.cumsum([0, *map(len, steps)])
            slopes = np.zeros((starts[-1], tally.width))
            reached = self._leaves(X_test, begin, begin + len(leaves) // self.width)
            for trees in np.arange(len(leaves)).reshape(-1, self.width):
                step = np.array([steps[tree][reached[tree]] for tree in trees])
                before, score = score, self._score(raw + step, y_test)
                for tree, slope in zip(
                    trees, self._slopes(raw, step, score - before, y_test), strict=True
                ):
                    _add_slopes(slopes[starts[tree] :], reached[tree], slope, *tally[:2])
                raw += step
            _add_credits(values, leaves, shares, slopes, starts)
            is_exact = self.model.sampled == 1 and not self.model.inexact
            self.strayed |= is_exact and misfit > _STRAY * noise
        return values, tally.total(first), tally.total(score)

    def saw_these_rows(self) -> bool:
        """Whether the first leaves' values are what these rows give, up to the luck of sampling."""
        misfit, noise, size = np.sum([sums for *_, sums in self._groups(_CHECKED_ROUNDS, 0)], 0)
        sampled = self.model.sampled
        # Over the noise, other rows miss by 1 + 1 / sampled, and these by 1 / sampled - 1.
        slack = min(3 * (1 - sampled) + 0.3 * self.model.inexact, 0.9) / sampled
        return misfit <= slack * noise + 1e-8 * size

    def _groups(self, rounds: int, tests: int) -> Iterator[tuple[int, Array, Floats, Floats]]:
        """Some rounds at a time: the first, each row's leaves and shares, and `_share`'s sums."""
        model, rounds = self.model, min(rounds, self.rounds)
        step = max(_HELD_PAIRS // ((len(self.y) + tests) * self.width), 1)
        raw, penalties = self.start.repeat(len(self.y), axis=1), np.array(model.penalties, float)
        room = np.empty((min(step, rounds) * self.width, len(self.y)))
        hits, weights = self._hits(self.y), np.ones(0) if model.weights is None else model.weights
        rule = _Rule(
            float(model.rate), model.curvature, penalties, self.classifies, weights.astype(float)
        )
        for begin in range(0, rounds, step):
            leaves, sums = self._leaves(self.X, begin, min(begin + step, rounds)), np.zeros(3)
            for tree in range(len(leaves)):
                if not (k := tree % self.width):
                    predicted = self._chances(raw) if self.classifies else raw
                values = model.values[begin * self.width + tree]
                _share(leaves[tree], predicted[k], hits[k], values, rule, raw[k], room[tree], sums)
            yield begin, leaves, room[: len(leaves)], sums

    def _leaves(self, X: Any, begin: int, stop: int) -> Array:
        """(trees, rows)."""
        leaves = np.empty(((stop - begin) * self.width, X.shape[0]), np.uint32)
        step = max(_ASKED_PAIRS // len(leaves), 1)
        for rows in (slice(at, at + step) for at in range(0, X.shape[0], step)):
            leaves[:, rows] = (
                self.model.leaves(take_rows(X, rows), begin, stop).reshape(-1, len(leaves)).T
            )
        return leaves

    def _hits(self, y: Array) -> Array:
        """What each output aims at."""
        return y == np.arange(self.width)[:, None] if self.width > 1 else y[None]

    def _chances(self, raw: Floats) -> Floats:
        if self.width == 1:
            odds = np.exp(np.minimum(raw, _SURE))
            return np.divide(odds, 1 + odds, out=odds)
        odds = np.exp(raw - raw.max(axis=0))
        return odds / odds.sum(axis=0)

    def _score(self, raw: Floats, y: Array) -> Floats:
        if not self.classifies:
            return -((raw[0] - y) ** 2)
        if self.width == 1:
            against = raw[0] * (1 - 2 * y)
            logs = -np.maximum(against, 0) - np.log1p(np.exp(-np.abs(against)))
        else:
            raw = raw - raw.max(axis=0)
            logs = raw[y, np.arange(len(y))] - np.log(np.exp(raw).sum(axis=0))
        return np.exp(logs) if self.doubtful else logs

    def _slopes(self, raw: Floats, step: Floats, gain: Floats, y: Array) -> Floats:
        """The gradient halfway, corrected so that its product with the step is exactly the gain."""
        middle, hits = raw + step / 2, self._hits(y)
        if not self.classifies:
            return 2 * (hits - middle)
        slopes = hits - self._chances(middle)
        if self.doubtful:
            slopes *= self._score(middle, y)
        squares = (step * step).sum(axis=0)
        missed = gain - (slopes * step).sum(axis=0)
        return slopes + step * np.where(squares > 1e-12, missed / np.maximum(squares, 1e-12), 0)


@reordering_kernel
def _share(
    leaves: Array,
    predicted: Floats,
    hits: Array,
    values: Floats,
    rule: _Rule,
    raw: Floats,
    shares: Floats,
    sums: Floats,
) -> None:
    """Write each row's share of its leaf's value, and add that value to its score.

    To `sums` go the squares by which leaves miss their rows' gradients, the gradients' variance
    within leaves, and the squares of their sums.
    """
    G, H, counts, squares = np.zeros((4, len(values)))
    for row, leaf in enumerate(leaves):
        weight, p = rule.weights[row] if len(rule.weights) else 1.0, predicted[row]
        shares[row] = gradient = weight * (hits[row] - p)
        G[leaf] += gradient
        H[leaf] += weight * p * (1 - p) if rule.classifies else weight
        counts[leaf] += 1
        squares[leaf] += gradient**2
    factors, rests = np.zeros((2, len(values)))
    for leaf in np.flatnonzero(counts):
        misfit = np.inf
        for penalty in rule.penalties:
            factor = rule.rate / max(rule.curvature * H[leaf] + penalty, 1e-12)
            if abs(values[leaf] / factor - G[leaf]) < misfit:
                factors[leaf], misfit = factor, abs(values[leaf] / factor - G[leaf])
        rests[leaf] = (values[leaf] - factors[leaf] * G[leaf]) / counts[leaf]
        sums[0] += misfit**2
        sums[1] += squares[leaf] - G[leaf] ** 2 / counts[leaf]
        sums[2] += G[leaf] ** 2
    for row, leaf in enumerate(leaves):
        shares[row] = factors[leaf] * shares[row] + rests[leaf]
        raw[row] += values[leaf]


@lean_kernel
def _add_slopes(
    table: Floats, leaves: Array, slopes: Floats, columns: Ints, weights: Floats
) -> None:
    for t, leaf in enumerate(leaves):
        for j in range(columns.shape[1]):
            table[leaf, columns[t, j]] += weights[t, j] * slopes[t]


@lean_kernel
def _add_credits(
    values: Floats, leaves: Array, shares: Floats, slopes: Floats, starts: Ints
) -> None:
    for first in range(0, len(values), _CACHED_ROWS):
        for tree in range(len(leaves)):
            table = slopes[starts[tree] :]
            for row in range(np.uint64(first), np.uint64(min(first + _CACHED_ROWS, len(values)))):
                out, slope, share = values[row], table[leaves[tree, row]], shares[tree, row]
                for column in range(len(out)):
                    out[column] += share * slope[column]
