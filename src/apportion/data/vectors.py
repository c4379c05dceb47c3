"""Columns whose cells are vectors: lists, arrays, tensors, or their text as a CSV file holds it."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from apportion.core.arrays import Array
from apportion.core.columns import untensored, widened
from apportion.core.memory import require_memory
from apportion.data.table import Column, ColumnSample
from apportion.files.spelling import LARGEST


def vector_width(sample: ColumnSample) -> int | None:
    """The length of the vectors that it holds, if it holds any."""
    widths = [len(_vector(cell)) for cell in sample.head]
    width = max(widths, key=widths.count)
    # "[0, 10]" may name a range, and (1, 2) a category.
    if width and isinstance(sample.head[widths.index(width)], str | tuple):
        varied = 2 * len(set(map(str, sample.head))) > len(widths)
        return width if varied and width > 2 else None
    return width or None


def read_vectors(column: Column, width: int) -> Array:
    """The cells as the rows of a matrix, in their own type."""
    column.refuse(column.series.isna(), "is missing", "Give every row a vector, or drop the row.")
    vectors = [_vector(cell) for cell in column.series.to_numpy()]
    column.refuse(
        np.fromiter(map(len, vectors), np.int64) != width,
        f"is no vector of {width:,} numbers, as the others are",
        "Give every row a vector of that length.",
    )
    require_memory(
        len(vectors) * vectors[0].nbytes,
        f"Reading the vectors of the {column.part}",
        "Use fewer rows, or store them as float32.",
    )
    matrix = np.concatenate(vectors).reshape(len(vectors), width)
    sizes = np.maximum(matrix.max(axis=1).astype(float), -matrix.min(axis=1).astype(float))
    column.refuse(
        ~(sizes < LARGEST), "holds a gap or an infinite number", "Replace it, or drop the row."
    )
    return matrix


def _vector(cell: Any) -> Array:
    """The cell's numbers; none if it holds anything else."""
    if type(cell) is np.ndarray and cell.ndim == 1 and cell.dtype.char in "fd":
        return cell
    try:
        if isinstance(cell, str) and (spelt := re.fullmatch(r"\s*\[([^][]*)]\s*", cell)):
            cell = np.array(spelt[1].replace(",", " ").split(), np.float64)
        vector = widened(np.asarray(untensored(cell)))
    except ValueError:
        return np.zeros(0)
    straight = vector.size in vector.shape  # as a model's batch of one is
    return vector.ravel() if straight and vector.dtype.kind in "biuf" else np.zeros(0)
