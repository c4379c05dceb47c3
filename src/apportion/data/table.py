"""Named columns, from pandas, Polars, Arrow, or lists and arrays that hold text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from apportion.core.arrays import Floats, Keys
from apportion.core.errors import InputError, listing, remedy
from apportion.core.memory import require_memory
from apportion.core.threads import cached_property
from apportion.data.column import Column
from apportion.data.inputs import is_table, require_width
from apportion.data.keys import column_keys
from apportion.files.spelling import NUMBERS


@dataclass(frozen=True, eq=False)
class Table:
    """A pandas frame, with its columns ready to be read."""

    frame: Any
    part: str  #: which of the user's tables it is
    flat: bool = False  #: whether it came as a single series, as documents do

    @classmethod
    def of(cls, X: Any, part: str) -> Table:
        """Convert to pandas, and refuse repeated column names."""
        if hasattr(X, "collect"):
            X = X.collect()
        if isinstance(X, pa.Table | pa.RecordBatch):  # Arrow before 26 makes bytes of UUIDs
            X = X.to_pandas(types_mapper=lambda t: pd.ArrowDtype(t) if t == pa.uuid() else None)
        if hasattr(X, "to_pandas"):
            X = X.to_pandas()
        flat = getattr(X, "ndim", 2) == 1 and not getattr(X.dtype, "names", None)
        try:
            frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        except ValueError as error:
            raise InputError(
                f"The {part} is no table: {error}. Give each column one value per row."
            ) from None
        if twice := [name for name, count in Counter(frame.columns).items() if count > 1]:
            raise InputError(
                f"The {part} has more than one column named {listing(twice)}. Rename or drop them."
            )
        return cls(frame, part, flat)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.frame.shape

    @cached_property
    def columns(self) -> dict[Any, Column]:
        """The columns by name, in the user's order."""
        return {name: Column.of(name, series, self.part) for name, series in self.frame.items()}

    def keys(self) -> Keys:
        """A hash of each row. The case and padding of the columns' names play no part."""
        names = [plain_name(name) for name in self.columns]
        if len(set(names)) < len(names):
            names = list(self.columns)
        cells = zip(names, (column.cells() for column in self.columns.values()), strict=True)
        return column_keys(cells, len(self.frame))

    def matrix(self) -> Floats:
        """The columns by position. They must hold numbers."""
        self.require_room(8 * self.shape[1])
        return np.column_stack([column.measured(NUMBERS) for column in self.columns.values()])

    def require_room(self, bytes_a_row: float) -> None:
        """Refuse if the columns' readings and an output of this size do not fit in memory."""
        rows, width = self.shape
        require_memory(
            rows * (8 * width + bytes_a_row),
            f"Encoding the {rows:,} rows of the {self.part}",
            "Use fewer rows or columns.",
        )


def plain_name(name: Any) -> Any:
    """A column's name without case and padding."""
    return name.strip().casefold() if isinstance(name, str) else name


def as_table(features: Any, names: Sequence[Any], part: str) -> Table:
    """Features with exactly the training table's columns: by name, or by position if unnamed."""
    if is_table(features) and set(features.frame.columns) == set(names):
        return features
    if is_table(features) and not (features.flat or _unnamed(features.frame.columns, names)):
        raise _mismatch(features, names)
    require_width(features, len(names), part)
    if hasattr(features, "toarray"):
        require_memory(8 * np.prod(features.shape), f"The {part} as a table", "Use fewer rows.")
        features = features.toarray()
    frame = features.frame if is_table(features) else pd.DataFrame(features, copy=False)
    return Table(frame.set_axis(list(names), axis=1), part)


def _unnamed(*headers: Sequence[Any]) -> bool:
    return any(list(names) == list(range(len(names))) for names in headers)


def _mismatch(table: Table, names: Sequence[Any]) -> InputError:
    found = table.frame.columns
    extra = listing(found.difference(list(names), sort=False))
    if missing := [name for name in names if name not in found]:
        instead = f" It has {extra} instead." if extra else ""
        return InputError(
            f"The {table.part} lacks the training data's column {listing(missing)}.{instead} "
            "Give both the same columns."
        )
    drop = remedy("drop extra column", "Drop it.")
    return InputError(
        f"The {table.part} has the column {extra}, which the training data lacks. {drop}"
    )
