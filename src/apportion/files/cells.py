"""A file's table before its columns have types, and how its header is found."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from apportion.core.errors import InputError, listing, option
from apportion.files.options import fold, require_distinct, tidy
from apportion.files.spelling import Text

HEADER_WITHIN = 100  #: rows from the top
_TELLING_ROWS = 10_000  #: in which to look for the header's cells
_FRACTION = r"-?\d*[.,]\d+(?:[eE][-+]?\d+)?"


@dataclass(eq=False)
class Cells:
    """Named columns of one file."""

    path: Path
    columns: dict[str, pa.Array]
    index: pd.Index  #: where each row is: its "line" or its "row"
    typed: bool = False  #: whether the file stores types; if not, every column is `Text`
    separator: str = ""  #: between the cells of a text file
    spaced: bool = False  #: whether spaces may stand before the quote that opens such a cell
    sheet: str = ""  #: of a workbook
    places: dict[str, int] = field(default_factory=dict)  #: of columns in a line or sheet, from 0
    #: Columns in which a workbook stored fractions. Their decimal point is ours, not the user's.
    fractions: set[str] = field(default_factory=set)
    unnamed: list[str] = field(default_factory=list)  #: names made up for columns without one
    pandas_index: list[str] = field(default_factory=list)  #: columns that name the rows
    notes: list[str] = field(default_factory=list)

    @property
    def comma_separated(self) -> bool:
        """If so, 1.234 is below 2 unless other numbers say otherwise."""
        return self.separator == ","


def from_text(
    path: Path, header: Sequence[str], columns: Sequence[pa.Array], index: pd.Index
) -> Cells:
    """Cells without padding, blank rows, repeats of the header, or columns that hold nothing."""
    names = [tidy(name) for name in header]
    columns = [trimmed(column) for column in columns]
    unwanted = _all_equal(columns, [""] * len(names)) | _all_equal(columns, names)
    if unwanted.any():
        wanted = pa.array(~unwanted)
        columns, index = [column.filter(wanted) for column in columns], index[~unwanted]
    cells = Cells(path, {}, index, places={n or by_place(at + 1): at for at, n in enumerate(names)})
    require_distinct([name for name in names if name], path)
    for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if name:
            cells.columns[name] = column
        elif column.null_count < len(column):
            cells.unnamed.append(by_place(number))
            cells.columns[cells.unnamed[-1]] = column
    return cells


def find_header(rows: Sequence[Sequence[str]], label: str | None) -> int:
    """The position of the header: the first row that is no title, and names `label` if any does."""
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    full = [position for position, count in enumerate(filled) if 2 * count > max(filled)]
    # A few rows that spill into further cells make the header look sparse.
    least = max(2, median([count for count in filled if count] or [0]))
    usual = [position for position, count in enumerate(filled) if count >= least]
    others = [position for position, count in enumerate(filled) if count > 1]
    named = (position for position in full + others if names_label(rows[position], label))
    return next(named, min(full + usual, default=0))


def by_place(number: int) -> str:
    """What a column without a name is called."""
    return f"column{number}"


def require_header(
    header: Sequence[str], columns: Sequence[pa.Array], label: str | None, where: str
) -> None:
    """Refuse a header that is mostly values: numbers, or cells that recur in their columns."""
    names = [name.strip() for name in header]
    if [name for name in names if name] == [str(n) for n in range(sum(map(bool, names)))]:
        return  # as pandas numbers its columns
    tops = [pc.utf8_trim_whitespace(column[:_TELLING_ROWS]) for column in columns]
    repeats = _all_equal(tops, names).sum()
    alike = 0
    for name, top in zip(names, tops, strict=True):
        recurs = name and pc.equal(top, name).true_count > repeats
        is_value = recurs or re.fullmatch(_FRACTION, name)
        if not is_value and names_label([name], label):
            return
        alike += bool(is_value or re.fullmatch(r"-?\d+", name))
    if 2 * alike > sum(map(bool, names)):
        raise InputError(
            f"{where} holds values ({listing(names)}), so the file seems to have no header. Add "
            f"one, or give {option('header', False)} and call columns by their place, as in "
            f"{option('label', by_place(len(names)))}. If these are names, give "
            f"{option('header', True)}."
        )


def names_label(row: Sequence[str], label: str | None) -> bool:
    """Whether one of the row's cells is the label's name."""
    return label is not None and fold(label) in map(fold, row)


def trimmed(column: pa.Array) -> Text:
    """The cells without padding, and null where nothing is left."""
    text = pc.utf8_trim_whitespace(column)
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if empty.true_count else text


def _all_equal(columns: Sequence[Text], row: Sequence[str]) -> np.ndarray:
    """Which rows hold just these cells."""
    same = np.ones(len(columns[0]), dtype=bool)
    for column, cell in zip(columns, row, strict=True):
        equal = pc.equal(column, cell).fill_null(False) if cell else column.is_null()
        same &= np.asarray(equal)
        if not same.any():
            break
    return same
