"""CSV and TSV files, plain or gzipped."""

import contextlib
import csv
import gzip
import io
import re
import zlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from apportion.core.arrays import Ints
from apportion.core.errors import InputError, option
from apportion.core.memory import require_memory
from apportion.files.cells import (
    HEADER_WITHIN,
    Cells,
    by_place,
    find_header,
    from_text,
    names_label,
    require_header,
)

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_CHUNK = 1 << 24
_TOP = 1 << 20  #: bytes below the first line in which to look for the header
_COPIES = 3  #: of the text, at the peak of reading
_BYTES_PER_CELL = 24
_LONG_GAP = 1000  #: bytes of blank lines, which are cut out before they cost a cell each
_ROWS_NOT_PROSE = 8  #: separators without a space behind them, within one cell
_REMEDY = "Keep fewer rows or columns, or save the numbers as Parquet or npz."


@dataclass(frozen=True)
class _Header:
    names: list[str]
    separator: str
    first_line: int  #: 0 if the file has none
    last_line: int  #: later than the first where a name holds a line break
    agreeing: int  #: rows from here on with as many cells


def read_delimited(
    path: Path, label: str | None, encoding: str, headed: bool | None, keyword: str = "encoding"
) -> Cells:
    """The table in a text file, with each row's line number. `keyword` names the encoding."""
    data = utf8_text(path, encoding, keyword)
    header = _header(data, label, headed is not False)
    if not header.names:
        raise InputError(f"{path} is empty. Name a file with a header and rows.")
    count = data.count(header.separator.encode())
    require_memory(2 * len(data) + _BYTES_PER_CELL * count, f"Reading {path}", _REMEDY)
    if header.last_line > header.first_line:
        top = data.split(b"\n", header.last_line)[header.first_line - 1 : -1]
        _refuse_stray_quotes(b"\n".join(top), header.first_line, header, path)
    body, spaced = _body(data, header)
    del data
    columns, lines = _parse(body, header, path)
    del body
    if headed is None:
        require_header(header.names, columns, label, f"Line {header.first_line} of {path}")
    cells = from_text(path, header.names, columns, pd.Index(lines, name="line"))
    cells.separator, cells.spaced = header.separator, spaced
    if header.first_line > 1:
        cells.notes.append(f"Line {header.first_line} of {path} was read as its header.")
    return cells


def utf8_text(path: Path, encoding: str, keyword: str = "encoding") -> bytes:
    """The file's text as UTF-8, with every line ended by a line feed."""
    require_memory(_COPIES * path.stat().st_size, f"Reading {path}", _REMEDY)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    data = io.BytesIO()
    try:
        with opener(path, "rt", encoding=encoding) as file:
            chunk = file.read(1).removeprefix("\ufeff") + file.read(_CHUNK)
            while chunk:
                data.write(chunk.encode())
                # A compressed file's size is known only as it unpacks.
                require_memory((_COPIES - 1) * data.tell(), f"Reading {path}", _REMEDY)
                ended, chunk = chunk.endswith("\n"), file.read(_CHUNK)
                if not chunk and not ended:
                    data.write(b"\n")
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.upper()} text ({error}). Text is read as UTF-8 unless "
            f"{option(keyword)} says otherwise, as in {option(keyword, 'cp1252')} or "
            f"{option(keyword, 'utf-16')}."
        ) from None
    except LookupError:
        raise InputError(
            f"{option(keyword, encoding)} is unknown. Give one such as utf-8, cp1252 or utf-16."
        ) from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is no whole gzip file ({error}). Save it again.") from None
    return data.getvalue()


def _header(data: bytes, label: str | None, headed: bool) -> _Header:
    """The header, under the separator that makes the most sense of the top of the file."""
    end = data.find(b"\n", data.find(b"\n") + _TOP) + 1 or len(data)
    top = data[:end].decode()
    return max(
        (_header_under(separator, top, label, headed) for separator in _SEPARATORS),
        key=lambda h: (len(h.names) > 1, names_label(h.names, label), h.agreeing, len(h.names)),
    )


def _header_under(separator: str, top: str, label: str | None, headed: bool) -> _Header:
    reader = csv.reader(io.StringIO(top), delimiter=separator, skipinitialspace=True)
    rows, ends = [], [0]
    with contextlib.suppress(csv.Error):  # A cell too long for this reader ends the sample.
        for row in islice(reader, HEADER_WITHIN):
            rows.append(row)
            ends.append(reader.line_num)
    if not rows:
        return _Header([], separator, 1, 1, 0)
    at = find_header(rows, label) if headed else next((n for n, r in enumerate(rows) if r), 0)
    agreeing = sum(len(row) == len(rows[at]) for row in rows[at:])
    if not headed:
        return _Header([by_place(n + 1) for n in range(len(rows[at]))], separator, 0, 0, agreeing)
    return _Header(rows[at], separator, ends[at] + 1, ends[at + 1], agreeing)


def _body(data: bytes, header: _Header) -> tuple[bytes, bool]:
    """The lines below the header, and whether spaces follow their separators."""
    *top, body = data.split(b"\n", header.last_line)
    separator = header.separator.encode()
    sample = top[-1] if top else body[: body.find(b"\n")]
    spaced = sample.count(separator + b" ") >= len(header.names) - 1
    if spaced and b' "' in body:
        # Arrow takes a quote for one only at the very start of a cell.
        body = re.sub(rb'(?<=[%b]) +(?=")|("[^"]*")' % separator, rb"\1", body)
    return body, spaced


def _parse(body: bytes, header: _Header, path: Path) -> tuple[list[pa.Array], Ints]:
    """The columns as text, and the line on which each row starts."""
    odd: list[pyarrow.csv.InvalidRow] = []
    short, gap_ends, gap_lines = _without_long_gaps(body, header)
    columns = _split(short or b"\n", header, odd)
    # Each record takes one line, and one more for each line break inside its cells.
    spans = np.ones(len(columns[0]) + len(odd), dtype=np.int64)
    regular = np.delete(np.arange(len(spans)), [row.number - 1 for row in odd])
    surplus = short.count(b"\n") - len(spans)
    if surplus > 0:
        _refuse_stray_quotes(body, header.last_line + 1, header, path)
        spans[regular] += sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
    starts = np.cumsum(spans) - spans
    lines = header.last_line + 1 + starts + gap_lines[np.searchsorted(gap_ends, starts, "right")]
    for row in odd:
        if not _is_blank(row.text, header):
            raise InputError(
                f"The header of {path} has {row.expected_columns} cells between "
                f"{_SEPARATORS[header.separator]}, and line {lines[row.number - 1]} has "
                f"{row.actual_columns} ({row.text[:60]!r}). Remove the line or complete it, "
                "and put quotes around any cell that holds the separator."
            )
    if body and spans.sum() > len(spans) + surplus:
        raise InputError(f"Line {lines[-1]} of {path} opens a quote that never closes. Close it.")
    return columns, lines[regular]


def _without_long_gaps(body: bytes, header: _Header) -> tuple[bytes, Ints, Ints]:
    """The text that is left, its lines that follow a gap, and the lines cut out up to each."""
    gap = rb"\n([\s%b]{%d,}\n)" % (header.separator.encode(), _LONG_GAP)
    pieces = re.split(gap, body)
    breaks = [piece.count(b"\n") for piece in pieces]
    gap_ends = np.cumsum([count + 1 for count in breaks[:-1:2]])
    return b"\n".join(pieces[::2]), gap_ends, np.cumsum([0, *breaks[1::2]])


def _refuse_stray_quotes(text: bytes, first_line: int, header: _Header, path: Path) -> None:
    """Refuse a quoted cell of several lines that closes in mid-cell, or whose lines are rows."""
    separator = header.separator.encode()
    quoted = rb'"(?<![^%b\n]")([^"]*(?:""[^"]*)*)"([^%b\n]*)' % (separator, separator)
    for cell in re.finditer(quoted, text):
        if b"\n" in cell[1] and (cell[2].strip() or _holds_rows(cell[1], header)):
            opens, closes = (first_line + text.count(b"\n", 0, at) for at in cell.span())
            raise InputError(
                f"Line {opens} of {path} opens a quote that runs on to line {closes}, which would "
                "make those lines one row. Remove the quote, or put quotes around its cell and "
                "double those inside it. If the lines are one cell, save the table as Parquet."
            )


def _holds_rows(cell: bytes, header: _Header) -> bool:
    """Whether each whole line within a cell has as many cells as the header."""
    separator = header.separator.encode()
    lines = [line.strip(b" ") for line in cell.split(b"\n")[1:-1] if line.strip()]
    tight = sum(line[:-1].count(separator) - line.count(separator + b" ") for line in lines)
    widths = {line.count(separator) + 1 for line in lines}
    return widths == {len(header.names)} and tight >= _ROWS_NOT_PROSE and b'"' not in cell


def _split(body: bytes, header: _Header, odd: list[pyarrow.csv.InvalidRow]) -> list[pa.Array]:
    """The columns of the regular records. Those with another number of cells go to `odd`."""

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd.append(row)
        return "skip"

    names = [str(number) for number in range(len(header.names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        # Arrow numbers the odd records only when it reads on one thread.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_CHUNK),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=b'"' in body,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
        ),
    )
    return [column.combine_chunks() for column in table.columns]


def _is_blank(line: str, header: _Header) -> bool:
    return not line.replace(header.separator, "").strip()
