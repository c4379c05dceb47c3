"""Tables from pandas, Polars, Arrow or lists with text, and what their cells can be read as."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from apportion.core.arrays import Array, Bools, Floats, Ints, Keys
from apportion.core.columns import require_width, row_name, untensored
from apportion.core.errors import InputError, listing, remedy, shown
from apportion.core.memory import require_memory
from apportion.core.threads import cached_property
from apportion.data.images import Images
from apportion.data.keys import column_keys, number_cells, text_cells
from apportion.files.options import FOLDER
from apportion.files.spelling import (
    DATES,
    DURATIONS,
    LARGEST,
    NUMBERS,
    TEXT,
    Spellings,
    Text,
    encodable,
)

_KINDS = dict.fromkeys("biuf", NUMBERS) | {"M": DATES, "m": DURATIONS}  #: by NumPy's letter
_NUMERIC_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_HEAD_CELLS = 20  #: that show what kind of object a column holds
_MOST_SHOWN = 60  #: characters of a cell, in a refusal
_MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True, eq=False)
class Table:
    """A pandas frame, with its columns ready to be read."""

    frame: Any
    part: str  #: which of the user's tables it is
    flat: bool = False  #: whether it came as a single series, as documents do

    @classmethod
    def of(cls, X: Any, part: str) -> Table:
        """Convert to pandas, and refuse repeated column names."""
        X = _from_hugging_face(X, part)
        if isinstance(X, dict):
            X = {name: _as_cells(cells) for name, cells in X.items()}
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
        folder = Path(self.frame.attrs.get(FOLDER, ""))
        return {
            name: Column.of(name, cells, self.part, folder) for name, cells in self.frame.items()
        }

    def keys(self, known: Mapping[Any, Keys] | None = None) -> Keys:
        """A hash of each row, in which the `known` words stand for their columns' cells.

        The case and padding of the columns' names play no part.
        """
        known = known or {}
        names = [plain_name(name) for name in self.columns]
        if len(set(names)) < len(names):
            names = list(self.columns)
        cells = (known[n] if n in known else column.cells() for n, column in self.columns.items())
        return column_keys(zip(names, cells, strict=True), len(self.frame))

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


@dataclass(frozen=True, eq=False)
class Column:
    """A pandas column. Each reading of it is made once, on first use."""

    name: Any
    series: Any
    part: str  #: which of the user's tables it is from
    folder: Path = Path()  #: where its relative paths start

    @classmethod
    def of(cls, name: Any, series: Any, part: str, folder: Path = Path()) -> Column:
        """A column in the plainest type that holds its cells."""
        dtype = series.dtype
        if isinstance(dtype, pd.SparseDtype):
            series = series.sparse.to_dense()
        elif isinstance(dtype, pd.PeriodDtype):
            series = series.dt.to_timestamp()
        elif "arrow.uuid" in str(dtype):
            series = pd.Series(series.array.__arrow_array__().to_pylist(), series.index)
        elif isinstance(dtype, pd.ArrowDtype):
            cells = series.array.__arrow_array__().to_pandas(date_as_object=False)
            series = cells.set_axis(series.index)
        if series.dtype == object:
            with suppress(UnicodeEncodeError):  # which `spelled` mends
                series = series.infer_objects()
        return cls(name, series, part, folder)

    @cached_property
    def holds(self) -> str:
        """What its type says of it. Categoricals and mixed objects count as text."""
        if self.series.dtype == object:
            return NUMBERS if pd.api.types.infer_dtype(self.series) in _NUMERIC_OBJECTS else TEXT
        return DATES if self._periods else _KINDS.get(self.series.dtype.kind, TEXT)

    @cached_property
    def nested(self) -> Bools:
        """Which cells hold a collection or a complex number."""
        if self.series.dtype != object or self.holds != TEXT:
            return np.full(len(self.series), self.series.dtype.kind == "c")
        kinds = (list, dict, set, np.ndarray)
        return np.array([isinstance(cell, kinds) for cell in self.series.to_numpy()], dtype=bool)

    @cached_property
    def holds_objects(self) -> bool:
        """Whether it holds vectors or pictures, which would be slow to spell out."""
        first = self.series.iloc[0] if self.series.dtype == object else None
        shaped = getattr(first, "ndim", 0) or hasattr(first, "getbands")
        return bool(shaped or isinstance(first, bytes) or self.nested.any())

    @cached_property
    def images(self) -> Images:
        """The cells as images."""
        return Images(self.name, self.series, self.part, self.folder)

    @property
    def codes(self) -> Ints:
        """Each cell's position in `spellings`; -1 where it is missing or blank."""
        return self._factors[0]

    @property
    def spellings(self) -> Spellings:
        """The distinct cells."""
        return self._factors[1]

    @cached_property
    def present(self) -> Bools:
        """Which cells have a value."""
        if self.series.dtype == np.float64:  # pandas takes ten times as long for a short column
            return ~np.isnan(self.numbers)
        spelt = self.holds == TEXT and not self.holds_objects
        return self.codes >= 0 if spelt else self.series.notna().to_numpy()

    @cached_property
    def numbers(self) -> Floats:
        """NaN where a cell is missing or no number."""
        if self.holds != NUMBERS:
            return self.spread(self.spellings.numbers, np.nan)
        return self.series.to_numpy(np.float64, na_value=np.nan)

    @cached_property
    def dates(self) -> Any:
        """A pandas index; NaT where a cell is missing or no date."""
        if self._periods:
            return pd.PeriodIndex(self.series).to_timestamp()
        if self.holds == DATES:
            return pd.DatetimeIndex(self.series)
        return pd.DatetimeIndex(self.spellings.dates.array.take(self.codes, allow_fill=True))

    @cached_property
    def sum_row(self) -> int | None:
        """The row whose number is the sum of at least three others, and larger than any of them."""
        numbers = self.numbers
        with np.errstate(all="ignore"):
            half = numbers.sum() / 2
            if np.isnan(half):
                numbers = np.where(np.isnan(numbers), 0.0, numbers)
                half = numbers.sum() / 2
            row = int(numbers.argmax() if half > 0 else numbers.argmin())
            if not abs(numbers[row] - half) < 1e-6 * abs(half):
                return None
        dense = np.count_nonzero(numbers) >= max(4, len(numbers) / 2)
        return row if dense and (np.abs(numbers) >= abs(numbers[row])).sum() == 1 else None

    @cached_property
    def _all_measurable(self) -> bool:
        return _are_measurable(self.numbers)

    def measured(self, kind: str) -> Floats:
        """The cells as numbers, or as days for dates and durations. Anything else is refused."""
        if kind == NUMBERS:
            values = self.numbers
        elif kind == DATES:
            values = days(self.dates)
        elif self.holds == DURATIONS:
            values = days(pd.TimedeltaIndex(self.series))
        else:
            values = np.full(len(self.series), np.nan)
        if not (self._all_measurable if kind == NUMBERS else _are_measurable(values)):
            self.refuse(np.isinf(values), "is infinite", "Replace it, or leave the cell empty.")
            self.refuse(np.abs(values) >= LARGEST, "is too large to measure by", "Replace it.")
            self.refuse_among(np.isnan(values) & self.present, kind)
        return values

    def cells(self) -> Keys:
        """One word per cell, for `column_keys`. Text that spells a number or date equals it."""
        if self.holds == NUMBERS:
            return number_cells(self.numbers)
        if self.holds != TEXT and not self._periods:
            return number_cells(days(pd.Index(self.series)))
        spellings = self.spellings
        numbers = np.fmax(spellings.numbers, days(spellings.dates))
        words = np.isnan(numbers) | spellings.codes | (np.abs(numbers) >= 2**53)
        cells = number_cells(numbers)
        cells[words] = text_cells(spellings.texts.filter(words).to_pylist())
        return self.spread(cells, number_cells(np.array([np.nan]))[0])

    def spread(self, per_spelling: Array, missing: Any) -> Array:
        """One entry per cell, from one per spelling."""
        return np.append(per_spelling, missing)[self.codes]

    def refuse(self, cells: Bools, fault: str, mend: str) -> None:
        """Refuse the first of some cells, if there is one."""
        if (rows := np.flatnonzero(cells)).size:
            count = f" ({rows.size:,} such cells in all)" if rows.size > 1 else ""
            raise InputError(
                f"Column {shown(self.name)} has {_briefly(self.series.iloc[rows[0]])} in "
                f"{row_name(self.series, rows[0])} of the {self.part}, which {fault}{count}. "
                f"{mend}"
            )

    def refuse_among(self, cells: Bools, kind: str, otherwise: str = "") -> None:
        """Refuse cells that are not of the kind that the column is taken to hold."""
        form = {NUMBERS: "a plain number", DATES: "a date like 2024-01-31", DURATIONS: "a duration"}
        mend = f"Write each as {form[kind]}, or leave it empty if it is unknown{otherwise}."
        self.refuse(cells, f"does not belong in a column of {kind}", mend)

    @property
    def as_categories(self) -> str:
        """How the user declares that it holds categories."""
        return remedy("categories", 'use .astype("category")', str(self.name))

    @property
    def _periods(self) -> bool:
        """Whether it held periods as objects or in Arrow. Stored keys hash those as text."""
        return isinstance(self.series.dtype, pd.PeriodDtype)

    @cached_property
    def _factors(self) -> tuple[Ints, Spellings]:
        series = self.series
        if self.nested.any():
            series = series.map(
                lambda cell: str(cell.tolist() if hasattr(cell, "tolist") else cell)
            )
        codes, distinct = pd.factorize(series)
        spellings = Spellings(spelled(distinct), np.bincount(codes + 1)[1:])
        if (blank := spellings.match("")).any():
            codes = np.where(blank[codes], -1, codes)
        return codes, spellings


@dataclass(frozen=True, eq=False)
class ColumnSample:
    """The cells that decide a column's encoding: some training rows, and all test rows."""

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

    @cached_property
    def head(self) -> list[Any]:
        """The first few filled cells."""
        column = self.filled[0]
        rows = self._part(column, np.arange(len(column.series)))
        return list(column.series.iloc[rows[column.present[rows]][:_HEAD_CELLS]])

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
        texts = pa.concat_arrays([column.spellings.texts for column in self.filled])
        counts = np.concatenate([self._counts(column) for column in self.filled])
        return Spellings.of(texts.filter(counts > 0), counts[counts > 0])

    def kind(self) -> str:
        """What its filled cells are read as. Other text among numbers or dates is refused."""
        typed = [column.holds for column in self.filled if column.holds != TEXT]
        if self.declared:
            return TEXT
        if len(typed) == len(self.filled) or set(typed) - {NUMBERS}:
            return typed[0]
        kind = self.spellings.kind(allow_codes=bool(typed))
        if kind == TEXT and (found := self.spellings.strays()):
            meant, texts = found[0], self.spellings.texts.filter(found[1])
            for column in self.filled:
                strays = column.spread(np.asarray(pc.is_in(column.spellings.texts, texts)), False)
                column.refuse_among(strays, meant, f"; for categories, {self.train.as_categories}")
        return kind

    def _counts(self, column: Column) -> Ints:
        codes = self._part(column, column.codes)
        return np.bincount(codes + 1, minlength=len(column.spellings.texts) + 1)[1:]

    def _part(self, column: Column, cells: Array) -> Array:
        return cells[self.rows] if column is self.train else cells


def as_table(features: Any, names: Sequence[Any], part: str) -> Table:
    """Features with exactly the training table's columns: by name, or by position if unnamed."""
    if isinstance(features, Table):
        if set(features.frame.columns) == set(names):
            return features
        numbered = (list(h) == list(range(len(h))) for h in (features.frame.columns, names))
        if not (features.flat or any(numbered)):
            raise _mismatch(features, names)
    require_width(features, len(names), part)
    if hasattr(features, "toarray"):
        require_memory(8 * np.prod(features.shape), f"The {part} as a table", "Use fewer rows.")
        features = features.toarray()
    frame = features.frame if isinstance(features, Table) else pd.DataFrame(features, copy=False)
    return Table(frame.set_axis(list(names), axis=1), part)


def _are_measurable(values: Floats) -> bool:
    return bool(values.min() > -LARGEST and values.max() < LARGEST)


def plain_name(name: Any) -> Any:
    """A column's name without case and padding."""
    return name.strip().casefold() if isinstance(name, str) else name


def spelled(values: Any) -> Text:
    """A pandas index as text, in which 1 and 1.0 read the same."""
    if not isinstance(values.dtype, pd.StringDtype):
        plain = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
        values = [encodable(str(value)) for value in plain]
    return pa.chunked_array(pd.array(values, "string[pyarrow]").__arrow_array__()).combine_chunks()


def days(times: Any) -> Floats:
    """Dates as days since 1970 (UTC), or durations as days; NaN where missing."""
    return np.where(times.isna(), np.nan, times.as_unit("us").asi8 / _MICROSECONDS_A_DAY)


def _from_hugging_face(X: Any, part: str) -> Any:
    """A data set as an Arrow table, and one of its columns as an array; anything else as it is."""
    if not type(X).__module__.startswith("datasets."):
        return X
    if isinstance(X, dict) or not hasattr(X, "__len__"):
        raise InputError(
            f"The {part} is a {type(X).__name__}. Give one split that is not streamed, such as "
            'data["train"].'
        )
    if hasattr(X, "with_format"):
        return X.with_format("arrow", columns=X.format["columns"])[:]
    return np.fromiter(map(untensored, X[:]), object, len(X))


def _as_cells(cells: Any) -> Any:
    """A column for pandas. A matrix becomes a column of vectors."""
    cells = untensored(cells)
    stacked = isinstance(cells, np.ndarray) and cells.ndim > 1
    return np.fromiter(cells, object, len(cells)) if stacked else cells


def _briefly(cell: Any) -> str:
    text = shown(cell) if isinstance(cell, str) else " ".join(str(cell).split())
    return text if len(text) <= _MOST_SHOWN else f"{text[: _MOST_SHOWN // 2]}...{text[-20:]}"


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
