"""Seeded, stratified parts of some rows, whatever order the rows come in."""

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.data.dataset import Rows

_STRATUM = 30  # rows with neighbouring targets
_MOST_TWINS = 5


def held_out(
    rows: Rows, weights: Floats, share: float, rng: np.random.Generator, copied: Bools | None = None
) -> Bools:
    """About this share of each class. A class of one row stays, as do rows without weight."""
    place, size = _places(rows, rng, copied)
    return (place + 0.5 < share * size) & (weights > 0)


def folds(rows: Rows, count: int, rng: np.random.Generator) -> Ints:
    """For each row one of `count` folds, which share each class evenly."""
    return _places(rows, rng, None)[0] % count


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
