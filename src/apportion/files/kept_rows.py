"""A copy of the user's file without some rows. Every cell that stays is as it was typed."""

from __future__ import annotations

import gzip
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, compress, repeat
from pathlib import Path
from typing import Any

import numpy as np

from apportion.core.arrays import Bools
from apportion.core.errors import InputError, option
from apportion.core.storage import replacing
from apportion.files.options import TABLES, ReadOptions, Roles
from apportion.files.reading import file_format
from apportion.files.writing import naming_failure, write_table


def suffixes(source: Path) -> tuple[str, ...]:
    """What a copy of this file may end in."""
    match file_format(source):
        case "workbook":
            return TABLES
        case "text":
            own = Path(source.name.lower().removesuffix(".gz")).suffix
            return (own, ".gz") if own in (".csv", ".tsv", ".tab") else (".csv", ".txt", ".gz")
    return (source.suffix.lower(),)


def digest(source: Path) -> bytes:
    """What the file holds now."""
    if not source.is_file():
        raise InputError(
            f"{option('out')} copies rows from {source}, which is no file that can be read twice. "
            "Save the table to a file, and name that."
        )
    with source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def write_kept(
    source: Path, roles: Roles, options: ReadOptions, valued: bytes, X: Any, keep: Bools, out: Path
) -> None:
    """Copy the file, if it still has the `digest` that it had before `X` was read from it."""
    if file_format(source) == "workbook":
        with _unchanged(source, valued, out):
            kept = _sheet(source, roles, options)[keep]
        write_table(kept, out)
        return
    with naming_failure(out), replacing(out) as scratch, _unchanged(source, valued, out):
        match file_format(source):
            case "text":
                _copy_lines(source, scratch, options.encoding, np.asarray(X.index), keep)
            case "parquet":
                _copy_parquet(source, scratch, keep)
            case "npz":
                _copy_arrays(source, scratch, keep, roles)


@contextmanager
def _unchanged(source: Path, valued: bytes, out: Path) -> Iterator[None]:
    """Whether the copying worked or failed, a file that has changed is the thing to report."""
    try:
        yield
    finally:
        if not source.is_file() or digest(source) != valued:
            raise InputError(
                f"{source} changed while its rows were valued, so {out} was not written. "
                "Run the command again."
            )


def _copy_lines(source: Path, out: Path, encoding: str, starts: Any, keep: Bools) -> None:
    """A row runs from the line where it starts up to the next row's."""
    spans = np.diff(starts, prepend=1)
    wanted = chain(*map(repeat, [True, *keep[:-1]], spans), repeat(keep[-1]))
    with _text(source, "rt", encoding) as lines, _text(out, "wt", encoding) as file:
        file.writelines(compress(lines, wanted))


def _text(path: Path, mode: str, encoding: str) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding, newline="")


def _copy_parquet(source: Path, out: Path, keep: Bools) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from apportion.files.parquet import stored_table

    table = stored_table(source)
    # Arrow cannot filter views.
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    fields = [
        f.with_type(next((plain[v] for v in plain if v == f.type), f.type)) for f in table.schema
    ]
    with out.open("wb") as file:
        pq.write_table(table.cast(pa.schema(fields)).filter(keep).cast(table.schema), file)


def _copy_arrays(source: Path, out: Path, keep: Bools, roles: Roles) -> None:
    """Arrays with an entry for each training row lose rows, unless they belong to the test rows."""
    with np.load(source) as arrays, out.open("wb") as file:
        tested = any(name.lower() == "x_test" for name in arrays)
        test_weights = roles.named.get("test_weights", "").lower() if tested else ""
        copies = dict(arrays)
        for name, array in copies.items():
            is_test = "test" in name.lower().split("_") or name.lower() == test_weights
            if array.shape[:1] == keep.shape and not is_test:
                copies[name] = array[keep]
        np.savez(file, **copies)


def _sheet(source: Path, roles: Roles, options: ReadOptions) -> Any:
    import pyarrow as pa

    from apportion.files.workbook import read_workbook

    cells = read_workbook(source, roles.label, options.sheet, "sheet", options.header)
    return pa.table(cells.columns).to_pandas()
