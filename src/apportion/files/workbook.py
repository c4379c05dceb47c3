"""Sheets of Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from apportion.core.arrays import Bools
from apportion.core.errors import InputError, listing, option
from apportion.core.memory import require_memory
from apportion.core.printing import counted
from apportion.files.cells import (
    HEADER_WITHIN,
    Cells,
    by_place,
    find_header,
    from_text,
    names_label,
    require_header,
)
from apportion.files.options import require_name, tidy
from apportion.files.spelling import CODE, NUMBER

_BYTES_PER_CELL = 150
_BYTES_PER_COPIED_CELL = 500
_ROWS_AT_ONCE = 1000  #: between looks at the free memory
_REMEDY = "Keep fewer rows or columns, or save the sheet as CSV."


def read_workbook(
    path: Path, label: str | None, sheet: str | None, keyword: str, headed: bool | None
) -> Cells:
    """The table on one sheet, with the sheet's row numbers. `keyword` is the option for `sheet`."""
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Name a file with a header and rows.")
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        require_memory(2 * unpacked, f"Reading {path}", _REMEDY)
        with CalamineWorkbook.from_path(path) as book:
            if sheet is None:
                chosen = _only_table(book, label, path, keyword)
            else:
                chosen = _sheet(book, require_name(sheet, book.sheet_names, path, "sheet"))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it as xlsx, without a password "
            "or stray cells far from the table."
        ) from None
    return _cells(chosen, label, path, headed)


def copy_workbook(
    cells: Cells, label: str, out: Path, keep: Bools, labels: Mapping[int, str]
) -> None:
    """Cells keep their types and looks. Formulas give way to their results, as rows move up."""
    from openpyxl import load_workbook
    from openpyxl.worksheet.cell_range import CellRange

    size = len(cells.index) * len(cells.columns)
    require_memory(_BYTES_PER_COPIED_CELL * size, f"Copying {cells.path}", "Name a CSV file.")
    book = load_workbook(cells.path, data_only=True)
    sheet, rows, place = book[cells.sheet], cells.index.tolist(), cells.places[label] + 1
    for merged in [one for one in sheet.merged_cells.ranges if one.max_row >= rows[0]]:
        sheet.unmerge_cells(merged.coord)
        for row, column in merged.left:
            put(sheet.cell(row, column), merged.start_cell.value)

    texts = zip(cells.columns[label].to_pylist(), rows, strict=True)
    stored = {text: sheet.cell(row, place).value for text, row in texts}
    for position, text in labels.items():
        cell = sheet.cell(rows[position], place)
        is_number = cell.data_type == "n" and re.fullmatch(rf"(?!{CODE}$)(?:{NUMBER})", text)
        put(cell, stored.get(text, float(text) if is_number else text))

    last, width, gone = sheet.max_row, sheet.max_column, cells.index[~keep].tolist()
    for above, (row, below) in enumerate(pairwise([*gone, last + 1]), 1):
        if row + 1 < below:
            sheet.move_range(CellRange(None, 1, row + 1, width, below - 1), rows=-above)
    if gone:
        sheet.delete_rows(last - len(gone) + 1, len(gone))
        for row in sheet.iter_rows(gone[0]):
            sheet.row_dimensions.pop(row[0].row, None)  # which would hide the wrong rows
            for cell in row:
                if cell.hyperlink:
                    cell.hyperlink.ref = cell.coordinate
    book.save(out)
    if count := _formulas(cells.path):
        warnings.warn(
            f"{cells.path} has {counted(count, 'formula')}, of which its copy keeps only results.",
            stacklevel=2,
        )


def _formulas(path: Path) -> int:
    """How many cells hold one, on all sheets."""
    with zipfile.ZipFile(path) as archive:
        sheets = (name for name in archive.namelist() if "/worksheets/" in name)
        return sum(len(re.findall(rb"<(?:\w+:)?f[ />]", archive.read(name))) for name in sheets)


def put(cell: Any, value: Any) -> None:
    """Fill a cell of openpyxl, which would take some text for a formula or an error."""
    cell.value = value
    if isinstance(value, str):
        cell.data_type = "s"


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=True)


def _only_table(book: CalamineWorkbook, label: str | None, path: Path, key: str) -> CalamineSheet:
    """The one sheet with anything on it, or else the one whose header names the label."""
    sheets = [_sheet(book, name) for name in book.sheet_names]
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    tops = {sheet: _texts(sheet.to_python(nrows=HEADER_WITHIN)) for sheet in filled}
    named = [sheet for sheet, top in tops.items() if any(names_label(row, label) for row in top)]
    # Notes that list the columns name the label too, but further down, and are shorter.
    longest = max(named or filled, key=lambda sheet: sheet.height)
    first = {sheet: tops[sheet][find_header(tops[sheet], None)] for sheet in named}
    headed = [sheet for sheet in named if sheet is longest or names_label(first[sheet], label)]
    if len(candidates := headed or filled) > 1:
        raise InputError(
            f"{path} has several sheets that could be meant "
            f"({listing((sheet.name for sheet in candidates), 10)}). "
            f"Choose one, as in {option(key, longest.name)}."
        )
    return candidates[0]


def _cells(sheet: CalamineSheet, label: str | None, path: Path, headed: bool | None) -> Cells:
    if sheet.start is None or not (filled := _filled_rows(sheet, sheet.start[1], path)):
        raise InputError(f"Sheet {sheet.name!r} of {path} is empty. Name one with a table.")
    numbers, rows = list(filled), list(filled.values())
    if headed is False:
        numbers.insert(0, 0)
        used = (any(map(_is_filled, column)) for column in zip(*rows, strict=True))
        rows.insert(0, [by_place(n) if is_used else "" for n, is_used in enumerate(used, 1)])
    at = 0 if headed is False else find_header(_texts(rows[:HEADER_WITHIN]), label)
    columns = list(zip(*rows[at:], strict=True))
    header = [_text(column[0]) for column in columns]
    texts = [pa.array(map(_text, column[1:]), pa.large_string()) for column in columns]
    if headed is None:
        require_header(header, texts, label, f"Row {numbers[at]} of {path}")
    cells = from_text(path, header, texts, pd.Index(numbers[at + 1 :], name="row"))
    cells.fractions = {tidy(_text(c[0])) for c in columns if any(map(_is_fraction, c))}
    cells.sheet = sheet.name
    cells.places = {name: sheet.start[1] + place for name, place in cells.places.items()}
    if at:
        cells.notes.append(f"Row {numbers[at]} of {path} was read as its header.")
    return cells


def _filled_rows(sheet: CalamineSheet, first_column: int, path: Path) -> dict[int, list[Any]]:
    """The rows that show anything, by their numbers. One stray cell can add a million others."""
    blank = [""] * sheet.width
    rows: dict[int, list[Any]] = {}
    every: Iterable[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for number, row in enumerate(every, 1):
        if row != blank and any(map(_is_filled, row)):
            if len(rows) % _ROWS_AT_ONCE == 0:
                cells = sheet.width * (len(rows) + min(_ROWS_AT_ONCE, sheet.height))
                require_memory(_BYTES_PER_CELL * cells, f"Reading {path}", _REMEDY)
            rows[number] = row
    # A merged cell shows its value in all its rows, and stores it in the first.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top + 1 in rows and 0 <= (column := left - first_column) < sheet.width:
            for number in rows.keys() & range(top + 2, bottom + 2):
                rows[number][column] = rows[top + 1][column]
    return rows


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _texts(rows: list[list[Any]]) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in rows]


def _is_fraction(cell: Any) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _text(cell: Any) -> str:
    """A cell as a CSV file would hold it, since people type numbers and dates as text too."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, CellError) else str(cell)
