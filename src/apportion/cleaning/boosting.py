"""Boosted trees that ask one question on each level (Prokhorenkova et al., 2018).

Each tree picks among a few cuts that were drawn at random, and holds all classes in its leaves.
On doubtful labels that is as accurate as scikit-learn's booster, in a fraction of its time.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import softmax

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import kernel, reordering_kernel

_ROUNDS, _DEPTH, _CUTS = 150, 6, 64
_RATE, _PENALTY = 0.15, np.float32(5)
_SAMPLE, _MOST_ROWS = 0.7, 20_000  # for each tree


def boosted(
    bins: Array, y: Array, classes: int, weights: Floats, uses: Floats, rng: np.random.Generator
) -> Array:
    """Class shares, or targets, for the rows of `bins` that follow those which `y` labels.

    The rows are in a random order. Columns that have more `uses` are offered more cuts.
    """
    count, by_column = len(y), np.ascontiguousarray(bins.T)
    wanted = (np.eye(classes)[y] if classes else y[:, None]).astype(np.float32)
    start, weights = weights @ wanted / weights.sum(), weights.astype(np.float32)
    if classes:
        start = np.log(start + 1 / count)
    if classes == 2:  # the first class keeps a score of 0
        wanted, start = wanted[:, 1:].copy(), np.diff(start)
    scores = np.tile(start.astype(np.float32), (len(bins), 1))
    size, twice = min(math.ceil(_SAMPLE * count), _MOST_ROWS), np.tile(np.arange(count), 2)
    for columns, cuts in zip(*_offers(by_column.max(axis=1), uses, rng), strict=True):
        rows = twice[rng.integers(count) :][:size]
        slopes, bends = _derivatives(scores, wanted, weights, rows, classes)
        best = _questions(_answers(bins, rows, columns, cuts), slopes, bends)
        leaves = _leaves(by_column, columns[best], cuts[best])
        _add_steps(scores, leaves, rows, slopes, bends, 1.0 if classes else np.inf)
    found = scores[count:]
    if classes == 2:
        found = np.hstack([np.zeros_like(found), found])
    return softmax(found, axis=1) if classes else found


def _offers(tops: Array, uses: Floats, rng: np.random.Generator) -> tuple[Array, Array]:
    """(rounds, cuts): the columns and the bins that each tree may cut after."""
    tops = tops.clip(min=1)
    columns, cuts = np.nonzero(np.arange(tops.max()) < tops[:, None])
    waits = rng.exponential(np.sqrt(tops / (uses + 1e-6))[columns], (_ROUNDS, len(cuts)))
    drawn = np.argsort(waits).take(np.arange(_CUTS), axis=1, mode="wrap")
    return columns.astype(np.uint8)[drawn], cuts.astype(np.uint8)[drawn]


@reordering_kernel
def _derivatives(
    scores: Array, wanted: Array, weights: Array, rows: Ints, classes: int
) -> tuple[Array, Array]:
    """The log likelihood's first, and its second with the sign turned."""
    slopes = np.empty((len(rows), scores.shape[1]), np.float32)
    bends = np.empty_like(slopes)
    for i, row in enumerate(rows):
        total = np.float32(classes == 2)
        for c in range(scores.shape[1] if classes else 0):
            slopes[i, c] = math.exp(min(max(scores[row, c], np.float32(-60)), np.float32(60)))
            total += slopes[i, c]
        for c in range(scores.shape[1]):
            said = slopes[i, c] / total if classes else scores[row, c]
            slopes[i, c] = weights[row] * (wanted[row, c] - said)
            bends[i, c] = weights[row] * (said * (1 - said) if classes else 1)
    return slopes, bends


@kernel
def _answers(bins: Array, rows: Ints, columns: Array, cuts: Array) -> Array:
    found = np.empty((len(rows), _CUTS), np.uint8)
    for i, row in enumerate(rows):
        for cut in range(_CUTS):
            found[i, cut] = bins[row, columns[cut]] > cuts[cut]
    return found


@reordering_kernel
def _questions(answers: Array, slopes: Array, bends: Array) -> Ints:
    """For each level, the cut that gains most over all its leaves. Classes share one mass.

    Only the rows that gave the rarer answer are summed again. The others are what remains.
    """
    count, width = slopes.shape
    leaves, chosen = np.zeros(count, np.uint8), np.zeros(_DEPTH, np.int64)
    listed, size, rarer = np.arange(count), count, 0
    #: For each leaf, class and cut, the sum over the rows that say yes; and last, over all rows.
    sums = np.zeros((1, width + 1, _CUTS + 1), np.float32)
    for level in range(_DEPTH):
        parents, sums = sums, np.zeros((1 << level, width + 1, _CUTS + 1), np.float32)
        for i in listed[:size]:
            leaf, mass = leaves[np.uint64(i)], np.float32(0)
            for c in range(width):
                mass += bends[np.uint64(i), c]
            for c in range(width + 1):
                amount = slopes[np.uint64(i), c] if c < width else mass
                sums[leaf, c, _CUTS] += amount
                for cut in range(_CUTS):
                    sums[leaf, c, cut] += amount * np.float32(answers[np.uint64(i), cut])
        for parent in range((1 << level) // 2):
            for c in range(width + 1):
                whole, part = parents[parent, c], sums[2 * parent + rarer, c]
                for cut in range(_CUTS + 1):
                    sums[2 * parent + 1 - rarer, c, cut] = whole[cut] - part[cut]
        chosen[level] = best = _best_cut(sums)
        yeses = 0
        for i in range(count):
            leaves[i], yeses = 2 * leaves[i] + answers[i, best], yeses + answers[i, best]
        size, rarer = 0, int(2 * yeses < count)
        for i in range(count):
            listed[np.uint64(size)], size = i, size + (leaves[i] & 1 == rarer)
    return chosen


@reordering_kernel
def _best_cut(sums: Array) -> int:
    gains, best = np.zeros(_CUTS, np.float32), 0
    for leaf in sums:
        for c in range(len(leaf) - 1):
            for cut in range(_CUTS):
                yes, mass = leaf[c, cut], leaf[-1, cut]
                no, rest = leaf[c, _CUTS] - yes, leaf[-1, _CUTS] - mass
                gains[cut] += yes * yes / (mass + _PENALTY) + no * no / (rest + _PENALTY)
    for cut in range(_CUTS):
        best = cut if gains[cut] > gains[best] else best
    return best


@kernel
def _leaves(by_column: Array, columns: Array, cuts: Array) -> Array:
    leaves = np.zeros(by_column.shape[1], np.uint8)
    for level in range(_DEPTH):
        column, cut = by_column[columns[level]], cuts[level]
        for row in range(len(leaves)):
            leaves[row] = 2 * leaves[row] + (column[row] > cut)
    return leaves


@reordering_kernel
def _add_steps(
    scores: Array, leaves: Array, rows: Ints, slopes: Array, bends: Array, longest: float
) -> None:
    """Move every row by a part of the Newton step that the `rows` in its leaf call for."""
    steps, width = np.zeros((2, 1 << _DEPTH, scores.shape[1]), np.float32), scores.shape[1]
    for i, row in enumerate(rows):
        for c in range(width):
            steps[0, leaves[row], c] += slopes[i, c]
            steps[1, leaves[row], c] += bends[i, c]
    for leaf in range(1 << _DEPTH):
        for c in range(width):
            step = _RATE * steps[0, leaf, c] / (steps[1, leaf, c] + _PENALTY)
            steps[0, leaf, c] = min(max(step, -longest), longest)
    for row, leaf in enumerate(leaves):
        for c in range(width):
            scores[row, c] += steps[0, leaf, c]
