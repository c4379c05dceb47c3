"""The queue as a file that people fill in: CSV, or a workbook."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from apportion.core.columns import row_name
from apportion.core.errors import InputError, listing
from apportion.core.printing import counted
from apportion.core.threads import cached_property
from apportion.files.delimited import read_delimited
from apportion.files.options import find_name, fold, tidy
from apportion.files.resaved import UNWRITABLE, as_text, readings
from apportion.files.spelling import WHOLE, Text
from apportion.files.workbook import read_workbook
from apportion.files.writing import without_guard, write_table

#: The columns between the id and the features.
OWN = LABEL, SUGGESTED, CHANCE, VALUE, DECISION = (
    "label", "suggested_label", "chance", "value", "decision",
)  # fmt: skip
KEEP, DROP = "keep", "drop"
ACTIONS = KEEP, DROP, "relabel"
QUEUES = (".csv", ".xlsx")
_PROMPT = "keep, drop, relabel (to the suggestion), or the right label. Blank changes nothing."
_MARK = "_feature"
_LIST_LETTERS = 255  #: the limit of Excel


def heading(feature: Any, taken: Collection[Any]) -> str:
    """What the queue calls a feature. No two get one heading, whichever others there are."""
    stem = fold(name := tidy(UNWRITABLE.sub(" ", str(feature))))
    while stem.endswith(_MARK):
        stem = stem.removesuffix(_MARK)
    return name + _MARK * (stem in ("", *(fold(str(one)) for one in (*OWN, *taken))))


@dataclass(frozen=True, eq=False)
class Queue:
    """A queue that has come back, with all its cells as text."""

    name: str
    cells: Mapping[str, Sequence[str]]
    index: pd.Index  #: where each of its entries is
    usual_mark: str | None = "point"  #: the decimal mark of its format, if that has one

    @classmethod
    def read(cls, path: Path, encoding: str = "utf-8", sheet: str | None = None) -> Queue:
        """From a file, as a spreadsheet saves it."""
        if not path.is_file():
            raise InputError(f"{path} is no file. Name the queue that the review wrote.")
        match path.suffix.lower():
            case ".xlsx" | ".xlsm":
                cells = read_workbook(path, DECISION, sheet, "queue_sheet", True)
            case ".csv" | ".tsv" | ".txt":
                cells = read_delimited(path, DECISION, encoding, True, "queue_encoding")
            case _:
                raise InputError(f"{path} cannot be read as a queue. Save it as .xlsx or .csv.")
        columns = {_text(name): _texts(column) for name, column in cells.columns.items()}
        is_local = cells.separator and not cells.comma_separated
        return cls(str(path), columns, cells.index, None if is_local else "point")

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Queue:
        """From a frame. An index that has a name is a column like the others."""
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        columns = [*((n, frame.index.get_level_values(n)) for n in levels), *frame.items()]
        cells = {_text(name): list(map(_text, column)) for name, column in columns}
        return cls("the queue", cells, pd.RangeIndex(len(frame), name="position"))

    def __len__(self) -> int:
        return len(self.index)

    def find(self, name: str) -> str | None:
        """Its own spelling of a heading, if it has that column."""
        return find_name(name, self.cells) or find_name(name.replace("_", " "), self.cells)

    def column(self, name: str) -> Sequence[str]:
        """The cells of a column that it must have."""
        if (found := self.find(name)) is None:
            raise InputError(
                f"There is no column {name!r} in {self.name}, which has {listing(self.cells, 10)}. "
                "Give the queue that the review wrote, with that column."
            )
        return self.cells[found]

    def place(self, entry: int) -> str:
        """Where an entry is, to begin a sentence with."""
        return f"{row_name(self, entry).capitalize()} of {self.name}"

    def number(self, text: str) -> float | None:
        """What a cell spells. The queue's other numbers must show what 1,234 means."""
        found = {mark: number for mark, (number, _) in readings(text).items()}
        if len(set(found.values())) < 2:
            return next(iter(found.values()), None)
        if (mark := self._given_mark) is None or text in self._typed:
            marks = ({mark, *self._typed_marks} - {None}) or {self.usual_mark}
            mark = marks.pop() if len(marks) == 1 else None
        if mark is None:
            self._refuse_as_unclear(text, *sorted(found.values(), key=abs))
        return found[mark or "point"]

    def _refuse_as_unclear(self, text: str, small: float, large: float) -> None:
        for cells in map(self._any, [DECISION, SUGGESTED]):
            if text in cells:
                raise InputError(
                    f"{self.place(cells.index(text))} has {text!r}, which could be "
                    f"{as_text(small)} or {as_text(large)}. Write {small:.4f} or {as_text(large)}, "
                    "and give all numbers the same decimal mark."
                )

    def _any(self, name: str) -> Sequence[str]:
        """The cells of a column that may have been deleted."""
        return self.column(name) if self.find(name) else []

    def _marks(self, *names: str) -> Iterator[str]:
        """The decimal mark of each number in these columns that reads one way only."""
        read = (readings(cell) for name in names for cell in self._any(name))
        return (mark for marks in read if len(marks) == 1 for mark in marks)

    @cached_property
    def _given_mark(self) -> str | None:
        return next(self._marks(CHANCE, VALUE, SUGGESTED), None)

    @cached_property
    def _typed_marks(self) -> set[str]:
        return set(self._marks(DECISION))

    @cached_property
    def _typed(self) -> set[str]:
        """The decisions that are spelled in the user's way, and not as the queue spells a label."""
        return {*self._any(DECISION)} - {*self._any(LABEL), *self._any(SUGGESTED)}


def _text(cell: Any) -> str:
    return without_guard(as_text(cell)).strip()


def _texts(column: Text) -> list[str]:
    """The `_text` of a file's cells, which differs only for guarded text and for vectors."""
    cells = column.fill_null("").to_numpy(zero_copy_only=False).tolist()
    differs = any(pc.starts_with(column, sign).true_count for sign in "'[")
    return list(map(_text, cells)) if differs else cells


def require_no_decisions(path: Path) -> None:
    """Refuse to replace a file that holds someone's work, or may."""
    if not path.exists() or not path.stat().st_size:
        return
    remedy = "Name another file, or delete that one."
    try:
        queue = Queue.read(path)
        is_queue = queue.find(DECISION) or queue.find(SUGGESTED)
        count = sum(map(bool, queue.column(DECISION))) if is_queue else 0
    except InputError:
        raise InputError(f"{path} exists, and may hold decisions. {remedy}") from None
    if count:
        raise InputError(
            f"{path} holds {counted(count, 'decision')}, which a new queue would replace. {remedy}"
        )


def save_queue(
    queue: pd.DataFrame, path: Path, classes: Sequence[str], pictures: Callable[[int], Any]
) -> None:
    """Write the frame's columns. A workbook offers a list of decisions, and shows any pictures."""
    if path.suffix.lower() == ".csv":
        _save_csv(queue.copy(), path)
        return
    from apportion.files.sheets import Sheet

    sheet = Sheet(queue, "queue", {"picture": pictures}, after=DECISION)
    sheet.format(CHANCE, "0.00")
    sheet.format(VALUE, "0.00E+00")
    codes = any(re.search(r"\d", label) and not re.fullmatch(WHOLE, label) for label in classes)
    if codes or any("%" in as_text(label) for label in queue[LABEL]):
        sheet.format(DECISION, "@")  # so that 007, 1-2 and 5% stay as they are typed
    sheet.offer(DECISION, _choices(classes), _PROMPT)
    sheet.save(path)


def _save_csv(queue: pd.DataFrame, path: Path) -> None:
    is_ascii = "".join(queue.columns).isascii()
    for name, column in queue.items():
        if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
            texts = [as_text(cell).encode(errors="replace").decode() for cell in column]
            queue[name] = pd.array([text or None for text in texts], "string")
            is_ascii &= all(map(str.isascii, texts))
    write_table(queue, path, marked=not is_ascii)


def _choices(classes: Sequence[str]) -> list[str]:
    """The actions; and the classes, if a spreadsheet's list can hold them."""
    words = set(map(fold, classes))
    actions = [f"{action} row" if action in words else action for action in ACTIONS]
    every = [*actions, *(f"label: {one}" if fold(one) in ACTIONS else one for one in classes)]
    plain = all(re.fullmatch(r'(?![-+=@])[^,"]+', one) and one.isprintable() for one in classes)
    return every if plain and len(",".join(every)) <= _LIST_LETTERS else actions
