"""scikit-learn's decision tree, grown on many bootstrap samples of the same rows.

Each column is ranked once for all trees, so that a node sorts its rows in linear time. No tree is
kept: the rows that a sample leaves out go down as it grows, and nodes without any are not split.
Where splits are equally good the seed decides, as it does in scikit-learn, but in its own way.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import kernel, lean_kernel
from apportion.models.learner import UnsupportedError, require_settings

#: A key holds a row's rank above its position.
_BITS = 31
_ROW = 2**_BITS - 1
_SETTINGS: dict[str, tuple[Any, ...]] = {
    "criterion": ("gini", "squared_error"),
    "splitter": ("best",),
    **dict.fromkeys(["max_leaf_nodes", "monotonic_cst", "class_weight"], (None,)),
    **dict.fromkeys(["min_weight_fraction_leaf", "min_impurity_decrease", "ccp_alpha"], (0,)),
}


class Limits(NamedTuple):
    """When a node is split, and how."""

    depth: int
    split: int  #: the least rows of a node that is split
    leaf: int  #: the least rows of a leaf
    features: int  #: how many are tried at a node


class BaggedTree:
    """A tree with the settings of `model`, which was fitted on such float32 columns.

    `y` holds targets, or positions among so many classes. Several threads may use it at once.
    """

    def __init__(self, model: Any, X: Array, y: Array, classes: int | None):
        require_settings(model, **_SETTINGS)
        counts = model.max_depth or len(y), model.min_samples_split, model.min_samples_leaf
        if any(isinstance(count, float) for count in counts):
            raise UnsupportedError("a share of the rows limits its nodes")
        self.limits = Limits(*map(int, (*counts, model.max_features_)))
        self.X, self.ranks, self.classes = X, np.empty(X.shape[::-1], np.int32), classes
        for ranks, column in zip(self.ranks, X.T, strict=True):
            _, place, repeats = np.unique(column, return_inverse=True, return_counts=True)
            # How many rows lie beyond each value, towards the end at which more of them are tied.
            before = np.cumsum(repeats) - repeats
            ranks[:] = (before if repeats[0] >= repeats[-1] else len(y) - before - repeats)[place]
        # Gini's index is the squared error of targets that are 1 in the slot of a row's class.
        self.slots = np.zeros(len(y), np.int64) if classes is None else y.astype(np.int64)
        self.targets = y.astype(np.float64) if classes is None else np.ones(len(y))

    def predictions(self, counts: Ints, seed: int) -> Array:
        """For the rows whose count is 0, those of a tree that weighs the others by their counts."""
        rows = self.X, self.ranks, self.slots, self.targets, counts
        found = _grow(*rows, self.classes or 0, self.limits, np.random.default_rng([seed, 1]))
        return found[counts == 0]


@kernel
def _grow(
    X: Array,
    ranks: Array,
    slots: Ints,
    targets: Floats,
    counts: Ints,
    classes: int,
    limits: Limits,
    rng: np.random.Generator,
) -> Floats:
    """The target or class that each row of count 0 is predicted, by its position."""
    predicted, amounts = np.zeros(len(X)), np.zeros(len(X))
    totals, right = np.zeros(max(classes, 1)), np.zeros(max(classes, 1))
    keys, spare, starts = [np.empty(len(X) + 1, np.int64) for _ in range(3)]
    features, weighed = np.arange(len(ranks)), (slots, amounts, counts)
    nodes = [(np.nonzero(counts)[0], np.nonzero(counts == 0)[0], 0)]
    while nodes:
        rows, unseen, depth = nodes.pop()
        weight, mean, mixed = 0, 0.0, False
        for row in rows:
            weight += counts[row]
            mean += counts[row] * targets[row]
            mixed |= slots[row] != slots[rows[0]] or targets[row] != targets[rows[0]]
        mean = 0.0 if classes else mean / weight
        totals[:] = 0
        for row in rows:
            amounts[row] = counts[row] * (targets[row] - mean)
            totals[slots[row]] += amounts[row]
        best, feature, below, above = -1.0, 0, 0, 0
        if len(unseen) and mixed and depth < limits.depth and len(rows) >= limits.split:
            varied = False
            for tried in range(len(features)):
                if varied and tried >= limits.features:
                    break
                drawn = tried + int(rng.random() * (len(features) - tried))
                features[tried], features[drawn] = features[drawn], features[tried]
                order = keys[: _sort(rows, ranks[features[tried]], keys, spare, starts)]
                if order[0] >> _BITS < order[-1] >> _BITS:
                    varied, most = True, len(rows) - limits.leaf
                    merit, at = _best_cut(order, weighed, totals, right, weight, limits.leaf, most)
                    if merit > best:
                        best, feature = merit, features[tried]
                        below, above = order[at - 1] & _ROW, order[at] & _ROW
        if best < 0:
            for row in unseen:
                predicted[row] = totals.argmax() if classes else mean
            continue
        column = X[:, feature]
        threshold = (np.float64(column[below]) + column[above]) / 2
        seen, others = _parted(rows, column, threshold), _parted(unseen, column, threshold)
        nodes.append((rows[:seen], unseen[:others], depth + 1))
        nodes.append((rows[seen:], unseen[others:], depth + 1))
    return predicted


@lean_kernel
def _sort(rows: Ints, ranks: Array, keys: Ints, spare: Ints, starts: Ints) -> int:
    """Put the rows' keys in ascending order, and count them. Of rank 0, one stands for all.

    That spares most rows of a one-hot column. Ranks spread evenly, so with a bucket for each row,
    few rows are left to be inserted.
    """
    count, least, most, lowest = 0, len(ranks), 0, -1
    for row in rows:
        rank = int(ranks[row])
        spare[count] = rank << _BITS | row
        count += rank > 0
        lowest = lowest if rank else row
    keys[0], first = lowest, 1 if lowest >= 0 else 0
    for key in spare[:count]:
        least, most = min(least, key >> _BITS), max(most, key >> _BITS)
    if least >= most:
        for at in range(count):
            keys[first + at] = spare[at]
        return first + count
    scale = (count << _BITS) // (most - least + 1)
    starts[: count + 1] = 0
    starts[0] = first
    for key in spare[:count]:
        starts[(((key >> _BITS) - least) * scale >> _BITS) + 1] += 1
    for bucket in range(count):
        starts[bucket + 1] += starts[bucket]
    for key in spare[:count]:
        bucket = ((key >> _BITS) - least) * scale >> _BITS
        keys[starts[bucket]] = key
        starts[bucket] += 1
    for at in range(1, first + count):
        key, place = keys[at], at
        while place and keys[place - 1] >> _BITS > key >> _BITS:
            keys[place] = keys[place - 1]
            place -= 1
        keys[place] = key
    return first + count


@lean_kernel
def _best_cut(
    keys: Ints,
    weighed: tuple[Ints, Floats, Ints],
    totals: Floats,
    right: Floats,
    weight: int,
    fewest: int,
    most: int,
) -> tuple[float, int]:
    """The most that a cut explains of the squared targets, or -1, and the first place above it.

    From `fewest` to `most` rows may lie above.
    """
    slots, amounts, counts = weighed
    right[:] = 0
    best, place, passed, above, below = -1.0, 0, 0, 0.0, 0.0
    for total in totals:
        below += total**2
    for taken in range(1, min(most + 1, len(keys))):
        at = len(keys) - taken
        row = keys[at] & _ROW
        slot, amount = slots[row], amounts[row]
        above += amount * (2 * right[slot] + amount)
        below -= amount * (2 * (totals[slot] - right[slot]) - amount)
        right[slot] += amount
        passed += counts[row]
        if taken >= fewest and keys[at - 1] >> _BITS < keys[at] >> _BITS:
            merit = above / passed + below / (weight - passed)
            if merit > best:
                best, place = merit, at
    return best, place


@lean_kernel
def _parted(rows: Ints, column: Array, threshold: float) -> int:
    """Move the rows up to the threshold to the front, and count them."""
    count = 0
    for at in range(len(rows)):
        rows[count], rows[at] = rows[at], rows[count]
        count += column[rows[count]] <= threshold
    return count
