"""Batches so unlike the earlier ones that they were probably exported wrongly."""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.dataset import Rows
from apportion.core.errors import InputError, listing, option
from apportion.tables.encoding import Encoding, MatrixEncoding
from apportion.tables.inputs import BATCH, read
from apportion.tables.prepare import Coding

_LEAST_ROWS = 20
_UNLIKELY = 1e-3


def filled_cells(encoding: Encoding, X: Any, rows: Rows) -> dict[str, int]:
    """For each column that may have gaps, how many of a batch's cells hold a value."""
    if isinstance(encoding, MatrixEncoding):
        counts = np.sum(~np.isnan(rows.X), axis=0) if encoding.gaps else ()
        return {str(place): int(count) for place, count in enumerate(counts)}
    from apportion.tables.table import as_table

    columns = as_table(read(X, BATCH), encoding.columns, BATCH).columns
    return {str(name): int(column.present.sum()) for name, column in columns.items()}


def assumed_filled(encoding: Encoding, rows: int) -> dict[str, int]:
    """`filled_cells` where nobody counted them: the columns that the model reads count as full."""
    places = () if isinstance(encoding, MatrixEncoding) else encoding.sources
    return {str(encoding.columns[place]): rows for place in places}


def emptied_columns(shares: dict[str, float], filled: dict[str, int], rows: int) -> list[str]:
    """A batch's empty columns, unless chance explains it, given the `shares` filled so far."""
    if rows < _LEAST_ROWS:
        return []
    empty = (name for name, count in filled.items() if not count)
    return [name for name in empty if (1 - shares.get(name, 0)) ** rows < _UNLIKELY]


def refuse_surprises(before: Coding, now: Coding, rows: Rows, emptied: list[str]) -> None:
    """Refuse a batch that has `emptied` columns, or several labels and none that is known."""
    found = [f"has no value in column {listing(emptied)}, unlike earlier ones"] if emptied else []
    if before.classes is not None and now.classes is not None and len(rows) >= _LEAST_ROWS:
        codes = np.unique(rows.y)
        if len(codes) > 1 and codes[0] >= len(before.classes):
            new, known = listing(now.classes[codes]), listing(before.classes)
            found.append(f"has only the new labels {new}, where the stream has {known}")
    if found:
        raise InputError(
            f"This batch {', and '.join(found)}. Correct it or, if that is meant, give "
            f"{option('force', True)}."
        )
