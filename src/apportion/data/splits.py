"""Rows to test on, drawn from other rows by a seed, whatever order those come in.

They are a stratified part or, for data without a test set, the training rows themselves.
"""

from dataclasses import replace

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints, Keys
from apportion.core.errors import InputError, Message, option, require_count
from apportion.data.copies import copied_rows
from apportion.data.dataset import Dataset, Rows, balance

_STRATUM = 30  # rows with neighbouring targets
_MOST_TWINS = 5
#: By default, all rows are test rows while that makes at most this many pairs.
MOST_PAIRS = 10**9
LEAST_TEST_ROWS = 1000
_BESIDE_GRAPH = 0.5  # of that sample: enough, when it need not reach each row's neighbourhood


def held_out(
    rows: Rows, weights: Floats, share: float, rng: np.random.Generator, copied: Bools | None = None
) -> Bools:
    """About this share of each class. A class of one row stays, as do rows without weight."""
    place, size = _places(rows, rng, copied)
    return (place + 0.5 < share * size) & (weights > 0)


def folds(rows: Rows, count: int, rng: np.random.Generator, copied: Bools | None = None) -> Ints:
    """For each row one of `count` folds, which share each class evenly."""
    return _places(rows, rng, copied)[0] % count


def _places(rows: Rows, rng: np.random.Generator, copied: Bools | None) -> tuple[Ints, Ints]:
    """Each row's place in its shuffled stratum, and the stratum's size."""
    point_of = _points(rows, copied)
    labels = np.full(point_of.max() + 1, np.inf)
    np.minimum.at(labels, point_of, rows.y)
    if rows.y.dtype.kind == "f":
        labels = np.argsort(np.argsort(labels, kind="stable")) // _STRATUM
    _, strata, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    order = np.lexsort((rng.random(len(strata)), strata))
    places = np.argsort(order) - (np.cumsum(sizes) - sizes)[strata]
    return places[point_of], sizes[strata][point_of]


def _points(rows: Rows, copied: Bools | None) -> Ints:
    """A number for each row. A few rows with the same features share one, to stay together.

    Many such rows are a common case that each part needs its share of, unless they are `copied`.
    """
    order = np.lexsort((rows.y, rows.feature_keys))
    _, first, counts = np.unique(rows.feature_keys[order], return_index=True, return_counts=True)
    starts = np.repeat(counts > _MOST_TWINS, counts)
    if copied is not None:
        starts &= ~copied[order]
    starts[first] = True
    return (np.cumsum(starts) - 1)[np.argsort(order)]


def scored_on_itself(
    data: Dataset,
    test_rows: int | None,
    rng: np.random.Generator,
    *,
    balanced: bool,
    graph: bool = False,
) -> Dataset:
    """The data set with its own rows, or a sample of them, as test rows.

    Copies must not vouch for each other, so they make one test row, which sees none of them. Rows
    that repeat by chance are evidence like any other. Where a `graph` can stand beside a sample
    of many rows, the weights of all of them are kept.
    """
    train, graph = data.train, graph and len(data.train) ** 2 > MOST_PAIRS
    share = _BESIDE_GRAPH if graph and test_rows is None else 1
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
        boost = 1 + _rarity(data)[train.y[rows]] if graph and data.classes is not None else 1
        weights = _priority_sample(keys, boost * weights, round(share * test_rows), rng) / boost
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
        all_weights=data.test_weights if graph and len(kept) < counted else None,
        notes=(*data.notes, *notes),
    )


def _rarity(data: Dataset) -> Floats:
    """What balancing multiplies each class's weight by. Verdicts need both weightings."""
    shares = data.test_summary
    return np.divide(1 / np.count_nonzero(shares), shares, out=0 * shares, where=shares > 0)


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
