"""Results as CSV, Parquet or JSON."""

from __future__ import annotations

import codecs
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from apportion.core.errors import InputError
from apportion.core.storage import placed, replacing
from apportion.files.options import PARQUET, is_image_name

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

A_FOLDER = "/"  #: stands among the endings of an output that is a folder
_FORMULA = "^(?:\\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r\n])"
_FILES = (".csv", ".json", ".jsonl", ".npz", ".xlsx")
_NUMBER = r"^-(?:[\d.,]+(?:[eE][-+]?\d+)?)?$"  #: or a lone dash, which stands for none


def check_output(path: Path, suffixes: Collection[str], others: Iterable[Path | None]) -> None:
    """Refuse, before the work starts, a file that cannot be written or is one of `others`."""
    for other in others:
        if other is not None and _same_file(path, other):
            raise InputError(f"Writing {path} would replace {other}. Name another file to write.")
        is_rows = A_FOLDER in suffixes or path.suffix in PARQUET or is_image_name(path.name)
        if other is not None and is_rows and other.resolve() in path.resolve().parents:
            raise InputError(f"Writing {path} would change {other}. Name a place outside it.")
    if A_FOLDER in suffixes:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} exists. Name a new folder.")
        if path.suffix.lower() in _FILES:
            raise InputError(f"The copy of a folder is a folder. Name one without {path.suffix}.")
    elif path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path} cannot be written. Name a file ending in {', '.join(suffixes)}.")
    folder = placed(path).parent
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"There is no permission to write {path}. Name another file.")


def write_table(frame: pd.DataFrame, path: Path, *, marked: bool = False) -> None:
    """Write the frame's columns, whole or not at all, in the format of the file's ending.

    Excel reads CSV as UTF-8 only if it is `marked` with a byte-order mark.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pandas(frame, preserve_index=False)
    write = {".csv": _csv, ".parquet": pq.write_table, ".json": _json}[path.suffix.lower()]
    with written(path) as scratch, scratch.open("wb") as file:
        file.write(codecs.BOM_UTF8 * marked)
        write(table, file)


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """`replacing`, where a failure names the file."""
    with naming_failure(path), replacing(path) as scratch:
        yield scratch


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A scratch folder to fill. It becomes `path`, absent or empty now, whole or not at all."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as holder:
        (scratch := Path(holder, target.name)).mkdir()
        yield scratch
        if target.exists():
            target.rmdir()
        scratch.rename(target)


def without_guard(text: str) -> str:
    """A CSV file's cell without the apostrophe that kept a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and re.match(_FORMULA, text[1:]) else text


@contextmanager
def naming_failure(path: Path) -> Iterator[None]:
    """Blame `path` for a failed write, of which the system names no file, or the scratch one."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{path} could not be written ({reason}). Name another place.") from None


def _same_file(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def _csv(table: pa.Table, file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.csv

    names = _inert(pa.array(table.column_names)).to_pylist()
    pyarrow.csv.write_csv(pa.table([_inert(column) for column in table.columns], names), file)


def _inert(column: pa.Array) -> pa.Array:
    """The column with an apostrophe before any text that a spreadsheet would run."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_primitive(column.type):
        return column
    text = column.cast(pa.large_string())
    formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _json(table: pa.Table, file: BinaryIO) -> None:
    """A list of objects, one a line."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode
    rows = (row for batch in table.to_batches(1 << 16) for row in batch.to_pylist())
    file.write(b"[")
    for number, row in enumerate(rows):
        file.write(f"{',' if number else ''}\n{encode(row)}".encode())
    file.write(b"\n]\n")
