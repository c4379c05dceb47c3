"""A training file and a test file, in any format, as tables."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from apportion.core.errors import InputError
from apportion.files.npz import read_npz
from apportion.files.options import Contents, ReadOptions, Roles

if TYPE_CHECKING:
    from apportion.files.cells import Cells

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".gz", ".data", ".test", ""], "text"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "workbook"),
    ".npz": "npz",
}


def read_tables(train: Path, test: Path | None, roles: Roles, options: ReadOptions) -> Contents:
    """Training and test rows, with the same features in the same types."""
    formats = [file_format(path) for path in (train, test) if path]
    if set(formats) == {"npz"}:
        return read_npz(train, test, roles)
    if "npz" in formats:
        raise InputError(f"Only one of {train} and {test} is an npz file. Save both the same way.")

    from apportion.files.frames import to_frames

    files = [_cells(train, roles.label, options, options.sheet, "sheet")]
    if test is not None:
        sheet = options.test_sheet or options.sheet
        if roles.predicting and options.header is None:  # No label shows that its names are names.
            options = replace(options, header=True)
        files.append(_cells(test, roles.label, options, sheet, "test_sheet"))
    return to_frames(files, roles, options)


def file_format(path: Path) -> str:
    """One of "text", "parquet", "workbook" and "npz"."""
    if not path.exists() or path.is_dir():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {found}. Name a file with a table.")
    if path.suffix.lower() not in _FORMATS:
        raise InputError(
            f"{path} is a {path.suffix} file. Save it as .csv, .tsv, .csv.gz, .parquet, .xlsx "
            "or .npz."
        )
    return _FORMATS[path.suffix.lower()]


def _cells(
    path: Path, label: str | None, options: ReadOptions, sheet: str | None, key: str
) -> "Cells":
    if file_format(path) == "parquet":
        from apportion.files.parquet import read_parquet

        return read_parquet(path, options.as_stored)
    if file_format(path) == "workbook":
        from apportion.files.workbook import read_workbook

        return read_workbook(path, label, sheet, key, options.header)
    from apportion.files.delimited import read_delimited

    return read_delimited(path, label, options.encoding, options.header)
