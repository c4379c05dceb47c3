"""Columns that follow the labels, wrong ones and all, and so hide their errors.

An honest feature may predict the label just as well. The sign of a leak is that it also sides with
the labels that all other columns contradict.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.columns import dense
from apportion.core.errors import Message, listing
from apportion.data.dataset import Rows
from apportion.data.encoding import Encoding
from apportion.data.suspects import leak_remedy

if TYPE_CHECKING:
    from apportion.cleaning.noise import Noise

_MOST_COLUMNS = 256  #: beyond which they are pixels, vectors or words
_LEAST_ROWS = 100
_NEAR = 0.2  #: the most disorder of a suspect. Two equal classes have it if 5% of cells differ
_ALIKE = 0.03  #: more disorder than the nearest column's
#: The share of rows that it must hide: surely, or else by the estimate, which overlap raises.
_SURELY, _LIKELY = 0.02, 0.08
_SURE = 0.9  #: a row's chance


def hiding_notes(
    rows: Rows, encoding: Encoding, seen: Noise, noise_of: Callable[[Rows], Noise]
) -> list[str]:
    """A warning if far more labels look wrong without the columns that nearly repeat them.

    `rows` are a sample in a random order, and `seen` is what all columns make of the whole table.
    """
    if len(rows) < _LEAST_ROWS or not 1 < len(encoding.columns) <= _MOST_COLUMNS:
        return []
    sources = encoding.sources
    disorder = _disorder(_by_source(rows.X, sources, len(encoding.columns)), rows.y)
    # A strong honest feature may be among the suspects, and be the one that shows the errors.
    limits = min(disorder.min() + _ALIKE, _NEAR), _NEAR
    for suspects in dict.fromkeys(tuple(np.flatnonzero(disorder <= one)) for one in limits):
        others = np.flatnonzero(~np.isin(sources, suspects))
        if not suspects or not len(others):
            break
        chance = noise_of(replace(rows, X=rows.X[:, others])).chance
        share, sure = chance.mean(), np.mean(chance > _SURE)
        if max(sure - _SURELY, share - _LIKELY) > 2 * seen.chance.mean():
            names = listing([encoding.columns[int(place)] for place in suspects], 10)
            note = (
                f"Column {names} nearly repeats the label, also where the other columns contradict "
                f"it: without it, about {share:.0%} of the labels look wrong. {leak_remedy()}"
            )
            return [Message(note)]
    return []


def _by_source(X: Array, sources: Ints, count: int) -> Floats:
    """One number for each of the user's cells. Categories stay apart, and dates in order."""
    from scipy.sparse import csr_array

    weights = 1e-6 * np.random.default_rng(0).random(len(sources))
    weights[np.unique(sources, return_index=True)[1]] = 1
    summing = csr_array((weights, (np.arange(len(sources)), sources)), (len(sources), count))
    return dense(X @ summing)


def _disorder(cells: Floats, y: Array) -> Floats:
    """How much labels differ from the next in each column's order: 0 if sorted, 1 if by chance."""
    from scipy.stats import rankdata

    are_classes = y.dtype.kind != "f"
    labels = y if are_classes else rankdata(y)

    def steps(ordered: Array) -> Floats:
        apart = np.abs(np.diff(ordered, axis=0))
        return (apart > 0 if are_classes else apart).mean(axis=0)

    if not (by_chance := steps(labels)):
        return np.ones(cells.shape[1])
    return steps(labels[np.argsort(cells, axis=0, kind="stable")]) / by_chance
