"""A copy of a text file in which only dropped rows and new labels differ, down to the byte."""

from __future__ import annotations

import gzip
import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.core.arrays import Bools
from apportion.core.errors import InputError

if TYPE_CHECKING:
    from apportion.files.cells import Cells

_JSON = json.JSONDecoder()
_BARE = r"true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?"  #: in a column of mixed types, which is text


def copy_lines(
    cells: Cells, label: str, encoding: str, out: Path, keep: Bools, labels: Mapping[int, Any]
) -> None:
    """Copy delimited text or JSON Lines. Titles, blank lines and repeated headers all stay."""
    starts, passed = cells.index.tolist(), 0
    cell, record = _patterns(cells)
    with _opened(cells.path, "rt", encoding) as lines, _opened(out, "wt", encoding) as file:
        for row in sorted({*np.flatnonzero(~keep).tolist(), *labels}):
            file.writelines(islice(lines, starts[row] - 1 - passed))
            passed = starts[row + 1] - 1 if row + 1 < len(starts) else 2**62
            text = "".join(islice(lines, passed - starts[row] + 1))
            if starts[row] == 1 and text.startswith("\ufeff"):
                file.write(text[0])
                text = text[1:]
            if not keep[row]:
                text = record.sub("", text, count=1)
            elif cells.separator:
                text = _with_cell(text, cell, cells.places[label], labels[row], cells)
            else:
                text = _with_field(text, label, labels[row])
            try:
                file.write(text)
            except UnicodeEncodeError:
                raise InputError(
                    f"{cells.path} is {encoding} text, which cannot hold the label "
                    f"{labels[row]!r}. Choose another, or save the file as UTF-8."
                ) from None
        file.writelines(lines)


def _opened(path: Path, mode: str, encoding: str) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding, newline="")


def _patterns(cells: Cells) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For a cell with the separator behind it, and for a whole row."""
    separator = re.escape(cells.separator)
    spaces = rf"(?:(?<={separator}) +)?" * cells.spaced
    quoted = rf'(?:{spaces}"[^"]*(?:""[^"]*)*")?' if separator else ""
    cell = rf"{quoted}[^{separator}\r\n]*"
    more = rf"(?:{separator}{cell})*" if separator else ""
    return re.compile(rf"({cell}){separator}?"), re.compile(rf"{cell}{more}(?:\r\n?|\n)?")


def _with_cell(text: str, cell: re.Pattern[str], place: int, new: str, cells: Cells) -> str:
    """The cell keeps its padding and quotes."""
    old = next(islice(cell.finditer(text), place, None))
    start = old.start() + len(old[1]) - len(old[1].lstrip())
    end = max(start, old.start() + len(old[1].rstrip()))
    if text.startswith('"', start) or {*new} & {cells.separator, *'"\r\n'}:
        new = '"' + new.replace('"', '""') + '"'
        start = start if cells.spaced and place else old.start()
    return text[:start] + new + text[end:]


def _with_field(text: str, label: str, new: Any) -> str:
    *_, (start, end) = (span for name, span in _fields(text, text.index("{")) if name == label)
    if isinstance(new, str) and text[start] != '"' and re.fullmatch(_BARE, new):
        return text[:start] + new + text[end:]
    return text[:start] + json.dumps(new, ensure_ascii=text.isascii()) + text[end:]


def _fields(text: str, at: int, prefix: str = "") -> Iterator[tuple[str, tuple[int, int]]]:
    """Where each value is, in the object that starts here. Nested ones are named as columns are."""
    at += 1
    while text[at := _past(text, at)] != "}":
        name, at = _JSON.raw_decode(text, at)
        value, end = _JSON.raw_decode(text, start := _past(text, at))
        if isinstance(value, dict):
            yield from _fields(text, start, f"{prefix}{name}.")
        else:
            yield prefix + name, (start, end)
        at = end


def _past(text: str, at: int) -> int:
    while text[at] in " \t,:":
        at += 1
    return at
