"""A copy of the user's file without some rows. Every cell that stays is as it was typed."""

from __future__ import annotations

import gzip
from itertools import chain, compress, repeat
from pathlib import Path
from typing import Any

import numpy as np

from apportion.cli.flags import ValueFlags
from apportion.cli.outputs import TABLES
from apportion.core.arrays import Bools
from apportion.core.storage import replacing
from apportion.tables.files.reading import file_format
from apportion.tables.files.writing import naming_failure, write_table


def suffixes(source: Path) -> tuple[str, ...]:
    """What a copy of this file may end in."""
    match file_format(source):
        case "workbook":
            return TABLES
        case "text":
            own = Path(source.name.lower().removesuffix(".gz")).suffix
            return (own, ".gz") if own in (".csv", ".tsv", ".tab") else (".csv", ".txt", ".gz")
    return (source.suffix.lower(),)


def write_kept(flags: ValueFlags, X: Any, keep: Bools, out: Path) -> None:
    """Copy the training file, from which the features `X` were read."""
    source = flags.table.train
    if file_format(source) == "workbook":
        write_table(_sheet(flags)[keep], out)
        return
    with naming_failure(out), replacing(out) as scratch:
        match file_format(source):
            case "text":
                _copy_lines(source, scratch, flags.files.encoding, np.asarray(X.index), keep)
            case "parquet":
                _copy_parquet(source, scratch, keep)
            case "npz":
                _copy_arrays(source, scratch, keep, flags)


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
    import pyarrow.parquet as pq

    with source.open("rb") as original, out.open("wb") as file:
        pq.write_table(pq.read_table(original).filter(keep), file)


def _copy_arrays(source: Path, out: Path, keep: Bools, flags: ValueFlags) -> None:
    """Arrays with an entry for each training row lose rows, unless they belong to the test rows."""
    with np.load(source) as arrays, out.open("wb") as file:
        tested = any(name.lower() == "x_test" for name in arrays)
        test_weights = (flags.table.test_weights or "").lower() if tested else ""
        copies = dict(arrays)
        for name, array in copies.items():
            is_test = "test" in name.lower().split("_") or name.lower() == test_weights
            if array.shape[:1] == keep.shape and not is_test:
                copies[name] = array[keep]
        np.savez(file, **copies)


def _sheet(flags: ValueFlags) -> Any:
    import pyarrow as pa

    from apportion.tables.files.workbook import read_workbook

    table, files = flags.table, flags.files
    cells = read_workbook(table.train, table.label, files.sheet, "sheet", files.header)
    return pa.table(cells.columns).to_pandas()
