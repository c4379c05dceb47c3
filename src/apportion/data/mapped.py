"""Subsets and transforms of a memory-mapped matrix, which may be too large to copy.

Each function gives a plain array for a matrix that is in memory anyway.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Ints

_BLOCK_CELLS = 2**18


class LazyRows:
    """A dense matrix whose rows are read only when they are indexed, by a slice or by positions."""

    ndim = 2

    def __init__(self, read: Callable[[Ints], Array], count: int):
        first = read(np.arange(min(count, 1)))
        self.read, self.dtype = read, first.dtype
        self.shape, self.size = (count, first.shape[1]), count * first.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Ints | slice | tuple[slice, Ints]) -> Array:
        if isinstance(rows, tuple):
            rows, columns = rows
            return LazyRows(lambda some: self.read(some)[:, columns], len(self))[rows]
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        found = np.empty((len(rows), self.shape[1]), self.dtype)
        for some in row_blocks(self, np.arange(len(rows))):
            found[some] = self.read(rows[some])
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def is_dense(X: Any) -> bool:
    """Whether indexing its rows gives an array."""
    return isinstance(X, np.ndarray | LazyRows)


def is_mapped(X: Any) -> bool:
    """Whether its numbers lie in a file."""
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap | LazyRows)


def row_blocks(X: Any, rows: Ints | None = None) -> Iterator[Ints]:
    """These positions, by default all, in parts whose rows of `X` take little memory."""
    rows = np.arange(X.shape[0]) if rows is None else rows
    step = max(_BLOCK_CELLS * X.shape[0] // max(X.size, 1), 1)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def derived(X: Any, read: Callable[[Ints], Array]) -> Any:
    """The matrix that has a row for each of `X`, which `read` works out from their positions."""
    rows = LazyRows(read, X.shape[0])
    return rows if is_mapped(X) else rows[:]


def selected(X: Any, rows: Ints) -> Any:
    """Some rows of a matrix."""
    return LazyRows(lambda some: X[rows[some]], len(rows)) if is_mapped(X) else X[rows]


def zeroed(X: Any, columns: Bools) -> Any:
    """A dense or sparse matrix with these columns 0 throughout."""
    if is_dense(X):
        return derived(X, lambda rows: np.where(columns, 0, X[rows]))
    X = X.copy()
    X.data[columns[X.indices]] = 0
    X.eliminate_zeros()
    return X


def stacked(first: Any, second: Any) -> Any:
    """One dense matrix below another."""
    if not is_mapped(first):
        return np.vstack([first, second])

    def read(rows: Ints) -> Array:
        found = np.empty((len(rows), first.shape[1]), np.result_type(first.dtype, second.dtype))
        above = rows < len(first)
        found[above], found[~above] = first[rows[above]], second[rows[~above] - len(first)]
        return found

    return LazyRows(read, len(first) + len(second))
