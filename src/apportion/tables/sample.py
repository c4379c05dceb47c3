"""The cells of a column that decide its encoding: the first tier's and the test rows'."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from apportion.core.arrays import Array, Ints
from apportion.core.lazy import cached_property
from apportion.tables.column import Column, Spellings


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of a training column, and all of the test column."""

    train: Column
    rows: Ints | slice
    test: Column | None = None

    @property
    def columns(self) -> list[Column]:
        """The training column, and the test column if there is one."""
        return [self.train] if self.test is None else [self.train, self.test]

    def gather(self, reading: Callable[[Column], Array]) -> Array:
        """The sample's part of something that has one entry per cell."""
        parts = [self._part(column, reading(column)) for column in self.columns]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    @cached_property
    def filled(self) -> list[Column]:
        """The columns that have any value in the sample."""
        return [column for column in self.columns if self._part(column, column.present).any()]

    @property
    def complete(self) -> bool:
        """Whether no cell is missing."""
        return bool(self.gather(lambda column: column.present).all())

    @property
    def declared(self) -> bool:
        """Whether the user made it a categorical."""
        return isinstance(self.train.series.dtype, pd.CategoricalDtype)

    @cached_property
    def spellings(self) -> Spellings:
        """The distinct cells as text."""
        return Spellings(pd.Series(self.counts.index))

    @cached_property
    def counts(self) -> Any:
        """How often each of the spellings occurs, as a pandas Series."""
        tallies = []
        for column in self.filled:
            texts = column.spellings.texts
            counts = np.bincount(self._part(column, column.codes) + 1, minlength=len(texts) + 1)[1:]
            tallies.append(pd.Series(counts, index=texts)[counts > 0])
        return pd.concat(tallies).groupby(level=0, sort=False).sum()

    def _part(self, column: Column, cells: Array) -> Array:
        return cells[self.rows] if column is self.train else cells
