"""Feature columns that repeat the label."""

from collections.abc import Iterator
from math import lgamma, log
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Ints
from apportion.core.errors import Message, listing, remedy
from apportion.data.inputs import is_table
from apportion.files.spelling import TEXT

_CHANCE = 1e-4  #: of naming a column in a table whose labels were shuffled
_TRIAL_ROWS = 64  #: rule out nearly every column


def leak_notes(features: Any, y: Array) -> tuple[str, ...]:
    """A warning if a column holds the classes under any names, or the target in any unit."""
    if not is_table(features) and not isinstance(features, np.ndarray):
        return ()
    if _log_chance(y) + log(features.shape[1]) > log(_CHANCE):
        return ()
    repeats = _same_quantity if y.dtype.kind == "f" else _same_classes
    spaced = np.linspace(0, len(y) - 1, _TRIAL_ROWS).astype(np.int64)
    trial = np.append(spaced, [y.argmin(), y.argmax()])
    leaks = [
        names[place]
        for names, cells in _blocks(features)
        for place in np.flatnonzero(repeats(cells[trial], y[trial]))
        if repeats(cells[:, [place]], y)[0] and _as_many(cells[:, place], y)
    ]
    if not leaks:
        return ()
    note = (
        f"Column {listing(leaks, 10)} repeats the label, so wrong labels will look right. "
        f"Unless it is known before the label is, {remedy('drop leak', 'drop it')}."
    )
    return (Message(note),)


def _blocks(features: Any) -> Iterator[tuple[Any, Array]]:
    """Names of columns, and a matrix with their cells as numbers."""
    if not is_table(features):
        yield range(features.shape[1]), features
        return
    for name, column in features.columns.items():
        cells = column.codes if column.holds == TEXT else column.cells().view(np.float64)
        yield [name], cells[:, None]


def _same_classes(cells: Array, y: Ints) -> Bools:
    """Which columns have one value for each class, and not the same for all."""
    example = np.zeros(y.max() + 1, dtype=np.int64)
    example[y] = np.arange(len(y))
    expected = cells[example[y]]
    alike = (cells == expected) | ((cells != cells) & (expected != expected))
    return alike.all(axis=0) & (cells != cells[0]).any(axis=0)


def _same_quantity(cells: Array, y: Array) -> Bools:
    """Which columns are a linear function of the target."""
    with np.errstate(all="ignore"):
        cells, y = cells - cells.mean(axis=0, dtype=np.float64), y - y.mean()
        return np.abs(y @ cells) / np.linalg.norm(cells, axis=0) > (1 - 1e-12) * np.linalg.norm(y)


def _as_many(cells: Array, y: Array) -> bool:
    return len(np.unique(cells)) == len(np.unique(y))


def _log_chance(y: Array) -> float:
    """That a shuffled copy of the labels still passes for them."""
    classes = y.dtype.kind != "f"
    counts = np.bincount(y) if classes else np.unique(y, return_counts=True)[1]
    sizes, often = np.unique(counts[counts > 0], return_counts=True)
    ways = sum(
        n * lgamma(size + 1) + classes * lgamma(n + 1) for size, n in zip(sizes, often, strict=True)
    )
    return ways - lgamma(len(y) + 1)
