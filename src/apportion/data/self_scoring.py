"""Test rows for data that came without any: the training rows themselves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints, Keys
from apportion.core.errors import InputError, Message, option, require_count
from apportion.data.copies import copied_rows
from apportion.data.dataset import Dataset, balance

#: By default, all rows are test rows while that makes at most this many pairs.
MOST_PAIRS = 10**9
LEAST_TEST_ROWS = 1000


def scored_on_itself(
    data: Dataset, test_rows: int | None, rng: np.random.Generator, *, balanced: bool
) -> Dataset:
    """The data set with its own rows, or a sample of them, as test rows.

    Copies must not vouch for each other, so they make one test row, which sees none of them. Rows
    that repeat by chance are evidence like any other.
    """
    train = data.train
    if test_rows is None:
        test_rows = max(LEAST_TEST_ROWS, MOST_PAIRS // len(train))
    require_count("test_rows", test_rows)
    if not np.ptp(train.keys):
        raise InputError(f"No two rows differ, so none can score another. Give {option('X_test')}.")
    copied = copied_rows(train)
    rows, weights, counts = _representatives(data, copied, test_rows)
    counted = np.count_nonzero(weights)
    notes = ["Without a test set, each row was scored against the others."]
    if copies := counts[copied[rows] & (counts > 1)].sum():
        notes.insert(0, f"{copies:,.0f} rows are copies, and were not scored against each other.")
    if counted > test_rows:
        # Renaming a class changes a row's key, and must not change the sample.
        keys = (train.keys if data.classes is None else train.feature_keys)[rows]
        weights = _priority_sample(keys, weights, test_rows, rng)
        if balanced:
            weights = balance(weights, train.y[rows])
    kept = np.flatnonzero(weights)
    if len(kept) < counted:
        notes[-1] = Message(
            f"Without a test set, a seeded sample of {counts[kept].sum():,.0f} of the "
            f"{len(train):,} rows served as test rows, each hidden from its own score. "
            f"{option('test_rows')} sets the size."
        )
    return replace(
        data,
        test=train.take(rows[kept]),
        test_weights=weights[kept] / weights[kept].sum(),
        test_counts=counts[kept],
        copied=copied,
        notes=(*data.notes, *notes),
    )


def _representatives(data: Dataset, copied: Bools, room: int) -> tuple[Ints, Floats, Floats]:
    """The rows that stand for all, with the weight and the number of rows that each stands for.

    One stands for a set of copies. Rows that repeat by chance stand for themselves, or if there is
    no room for that, a few of them for all.
    """
    train = data.train
    _, set_of, sizes = np.unique(train.keys, return_inverse=True, return_counts=True)
    order = np.lexsort((train.own_keys, set_of))
    set_of, most = set_of[order], len(train) if len(train) <= room else max(room // len(sizes), 1)
    taken = np.where(copied[order], 1, np.minimum(sizes[set_of], most))
    stands = np.arange(len(train)) - (np.cumsum(sizes) - sizes)[set_of] < taken
    own, counts = data.test_weights[order], sizes[set_of] / taken
    weights = np.where(counts > 1, np.bincount(set_of, own)[set_of] / taken, own)
    return order[stands], weights[stands], counts[stands]


def _priority_sample(keys: Keys, weights: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Unbiased weights that are 0 for all but `size` keys.

    Draws go to the keys in sorted order, so the rows' order plays no part.
    """
    distinct, key_of = np.unique(keys, return_inverse=True)
    if len(distinct) <= size:
        return weights
    totals = np.bincount(key_of, weights)
    priorities = totals / (1 - rng.random(len(distinct)))
    bar = np.partition(priorities, -size - 1)[-size - 1]
    chosen = priorities > bar
    raised = np.divide(np.maximum(totals, bar), totals, out=np.zeros(len(totals)), where=chosen)
    return weights * raised[key_of]
