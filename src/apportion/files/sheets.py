"""A table as a workbook for people to work in: it sorts, filters and shows pictures."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.drawing.image import Image
from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter as letter
from openpyxl.utils.units import pixels_to_EMU, pixels_to_points
from openpyxl.worksheet.datavalidation import DataValidation

from apportion.core.errors import InputError, option
from apportion.files.options import fold
from apportion.files.resaved import UNWRITABLE, as_text
from apportion.files.workbook import put
from apportion.files.writing import written

#: Gives a picture for each row, no larger than so many pixels; or None if the rows have none.
Pictures = Callable[[int], Sequence[Any] | None]
_PICTURE_SIDE = 96  #: pixels
_MOST_ROWS, _WHOLE_DIGITS = (1 << 20) - 1, 15  #: the limits of Excel
_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")  #: how a workbook begins the code of a character
_NARROWEST, _WIDEST, _ROWS_MEASURED = 8, 60, 200


class Sheet:
    """The one sheet of a new workbook. Text stays text, whatever it looks like."""

    def __init__(
        self, frame: pd.DataFrame, title: str, pictures: Mapping[str, Pictures], after: str
    ) -> None:
        """Any `pictures` get columns of these names, `after` one of the frame's."""
        if len(frame) > _MOST_ROWS:
            raise InputError(
                f"A sheet cannot hold {len(frame):,} rows. Give {option('most')}, or name a .csv."
            )
        frame, shown = frame.copy(), {}
        for name, source in reversed([*pictures.items()]):
            if (found := source(2 * _PICTURE_SIDE)) is not None:
                while name in map(fold, frame.columns):
                    name += "_shown"
                frame.insert(frame.columns.get_loc(after) + 1, name, "")
                shown[name] = found
        self._frame = frame
        self._sheet = Workbook(write_only=True).create_sheet(title)
        # Styling a cell is slow, so one for each column is filled and written again and again.
        self._cells = {name: WriteOnlyCell(self._sheet) for name in frame}
        for name, cells in frame.head(_ROWS_MEASURED).items():
            letters = (
                0 if cells.dtype.kind == "f" else max((len(as_text(c)) for c in cells), default=0)
            )
            width = max(len(name) + 2, letters, _NARROWEST) + 2
            self._sheet.column_dimensions[self._letter(name)].width = min(width, _WIDEST)
            self._cells[name].alignment = Alignment("left", "top", wrap_text=width > _WIDEST)
        self._sheet.freeze_panes = "B2"
        self._sheet.auto_filter.ref = f"A1:{letter(frame.shape[1])}{len(frame) + 1}"
        for name, found in shown.items():
            self._show(name, found)

    def format(self, name: str, code: str) -> None:
        """Give a column a number format."""
        self._cells[name].number_format = code

    def offer(self, name: str, choices: Sequence[str], prompt: str) -> None:
        """Mark a column as the one to fill in, from a list or by typing anything else."""
        self._cells[name].fill = PatternFill("solid", fgColor="FFF8DC")
        cells = "{0}2:{0}{1}".format(self._letter(name), len(self._frame) + 2)
        self._sheet.data_validations.append(
            DataValidation(
                "list", f'"{",".join(choices)}"', sqref=cells, allow_blank=True,
                showInputMessage=True, prompt=prompt,
            )
        )  # fmt: skip

    def save(self, path: Path) -> None:
        """Write it, whole or not at all."""
        header, cells = [WriteOnlyCell(self._sheet) for _ in self._cells], [*self._cells.values()]
        for cell in header:
            cell.font = Font("Calibri", 11, bold=True)
        with written(path) as scratch, scratch.open("wb") as file:
            self._append(header, self._frame.columns)
            for row in self._frame.itertuples(index=False, name=None):
                self._append(cells, row)
            self._sheet.parent.save(file)

    def _append(self, cells: list[Any], values: Iterable[Any]) -> None:
        for cell, value in zip(cells, values, strict=True):
            put(cell, _held(value))
        self._sheet.append(cells)

    def _show(self, name: str, pictures: Sequence[Any]) -> None:
        """Put each picture within its row's cell, so that it is sorted and hidden with the row."""
        self._sheet.column_dimensions[self._letter(name)].width = _PICTURE_SIDE / 6
        column, margin = self._frame.columns.get_loc(name), pixels_to_EMU(2)
        for row, picture in enumerate(pictures, 1):
            picture.save(file := io.BytesIO(), "png")
            scale = pixels_to_EMU(_PICTURE_SIDE) / max(picture.size)
            right, bottom = (margin + round(scale * side) for side in picture.size)
            start, end = (
                AnchorMarker(column, x, row, y) for x, y in [(margin, margin), (right, bottom)]
            )
            self._sheet.add_image(Image(file), TwoCellAnchor("twoCell", start, end))
            self._sheet.row_dimensions[row + 1].height = pixels_to_points(_PICTURE_SIDE + 6)

    def _letter(self, name: str) -> str:
        return letter(self._frame.columns.get_loc(name) + 1)


def _held(value: Any) -> Any:
    """A number or truth value that a workbook holds exactly, else text."""
    text = as_text(value)
    if pd.api.types.is_bool(value):
        return bool(value)
    if pd.api.types.is_number(value) and text and abs(value) < 10**_WHOLE_DIGITS:
        return float(text)
    return _ESCAPE.sub("_x005F_", UNWRITABLE.sub(" ", text)) or None
