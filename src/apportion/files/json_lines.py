"""JSON Lines files, plain or gzipped: an object on each line."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.json

from apportion.core.errors import InputError
from apportion.core.memory import require_memory
from apportion.files.cells import Cells, trimmed
from apportion.files.delimited import utf8_text
from apportion.files.spelling import encodable

_BYTES_PER_BYTE = 8  #: that Python's objects take, for a byte of the file


def read_json_lines(path: Path, encoding: str) -> Cells:
    """The objects' fields as columns. Those of a nested object are named as in `meta.source`.

    JSON has no type for dates, and numbers are often quoted. So strings get no type here.
    """
    data = utf8_text(path, encoding)
    sizes = [(number, len(line)) for number, line in _lines(data)]
    if not sizes:
        raise InputError(f"{path} is empty. Name a file with an object on each line.")
    numbers, lengths = zip(*sizes, strict=True)
    columns = _by_arrow(data, max(lengths), len(numbers)) or _by_line(data, path)
    cells = Cells(path, {}, pd.Index(numbers, name="line"))
    for name, column in columns.items():
        is_text = pa.types.is_string(column.type) or pa.types.is_null(column.type)
        cells.columns[name] = trimmed(column.cast(pa.large_string())) if is_text else column
    return cells


def _lines(data: bytes) -> Iterator[tuple[int, bytes]]:
    return ((n, line) for n, line in enumerate(io.BytesIO(data), 1) if not line.isspace())


def _by_arrow(data: bytes, longest: int, rows: int) -> dict[str, pa.Array] | None:
    """The fast way. None unless it reads every line as one row, and every cell as it was typed."""
    options = pyarrow.json.ReadOptions(block_size=max(2**22, 2 * longest))
    try:
        table = pyarrow.json.read_json(pa.BufferReader(data), options)
    except pa.ArrowException:
        return None
    if len(table) != rows or not all(map(_is_faithful, table.columns)):
        return None
    return {name: table[name].combine_chunks() for name in table.column_names}


def _is_faithful(column: pa.ChunkedArray) -> bool:
    """Arrow takes some text for dates, and rounds the longest whole numbers."""
    kind = column.type
    if pa.types.is_floating(kind):
        return not (abs(column.to_numpy()) >= 2**53).any()
    return not (pa.types.is_timestamp(kind) or pa.types.is_struct(kind))


def _by_line(data: bytes, path: Path) -> dict[str, pa.Array]:
    require_memory(_BYTES_PER_BYTE * len(data), f"Reading {path}", "Save it as Parquet.")
    rows = [_object(line, number, path) for number, line in _lines(data)]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _column([row.get(name) for row in rows]) for name in names}
    # An object that is null in some lines is no column beside its fields.
    objects = {name[:at] for name in names for at, sign in enumerate(name) if sign == "."}
    return {n: c for n, c in columns.items() if n not in objects or c.null_count < len(c)}


def _object(line: bytes, number: int, path: Path) -> dict[str, Any]:
    try:
        found = json.loads(line)
        if isinstance(found, dict):
            return _flattened(found)
        fault = "it is no object"
    except (ValueError, RecursionError) as error:
        fault = getattr(error, "msg", "it is nested too deeply")
    raise InputError(
        f"Line {number} of {path} cannot be read ({fault}). Write one whole object, such as "
        '{"text": "...", "label": 1}, on each line.'
    )


def _flattened(fields: dict[str, Any], start: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, cell in fields.items():
        named = encodable(start + name)
        flat |= _flattened(cell, f"{named}.") if isinstance(cell, dict) else {named: cell}
    return flat


def _column(cells: list[Any]) -> pa.Array:
    """Cells of one type as that type. Mixed ones become text, as they would be in a CSV file."""
    kinds = {type(cell) for cell in cells} - {type(None)}
    if kinds <= {int, float} or kinds in ({bool}, {list}):
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    texts = (
        c if c is None else encodable(c) if isinstance(c, str) else json.dumps(c) for c in cells
    )
    return pa.array(texts, pa.string())
