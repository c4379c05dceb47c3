"""A training file and a test file, in any format, as tables. Arrays in npz files stay arrays."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from apportion.core.errors import InputError, option
from apportion.core.memory import require_memory
from apportion.files.folders import folder_format
from apportion.files.options import (
    PARQUET,
    FileRows,
    ReadOptions,
    Roles,
    Tables,
    find_name,
    require_name,
)

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".gz", ".data", ".test", ""], "text"),
    **dict.fromkeys(PARQUET, "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm"], "workbook"),
    ".npz": "npz",
}


def read_tables(train: Path, test: Path | None, roles: Roles, options: ReadOptions) -> Tables:
    """Training and test rows, with the same features in the same types."""
    paths = [path for path in (train, test) if path]
    formats = [file_format(path) for path in paths]
    if set(formats) == {"npz"}:
        return _read_npz(train, test, roles)
    if "npz" in formats:
        raise InputError(f"Only one of {train} and {test} is an npz file. Save both the same way.")
    from apportion.files.frames import read_frames  # which loads pandas

    return read_frames(list(zip(paths, formats, strict=True)), roles, options)


def file_format(path: Path) -> str:
    """One of "text", "jsonl", "parquet", "workbook", "npz", "parquet folder" and "images"."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a file with a table.")
    if path.is_dir():
        return folder_format(path)
    if path.name.lower().endswith((".jsonl.gz", ".ndjson.gz")):
        return "jsonl"
    if path.suffix.lower() not in _FORMATS:
        raise InputError(
            f"{path} is a {path.suffix} file. Save it as .csv, .tsv, .csv.gz, .jsonl, .parquet, "
            ".xlsx or .npz."
        )
    return _FORMATS[path.suffix.lower()]


def _read_npz(train: Path, test: Path | None, roles: Roles) -> Tables:
    """Training rows, and test rows from the second file or else from beside them."""
    if given := [keyword for keyword in ("ignore", "categories", "text") if vars(roles)[keyword]]:
        raise InputError(f"Arrays have no named columns. Leave out {option(given[0])}.")
    if test is None and not find_name("X_test", _array_names(train)):
        return Tables(_npz_rows(train, "_train", roles, list(roles.named)), None)
    tested = {"ids" if roles.predicting else "test_weights"} & roles.named.keys()
    return Tables(
        _npz_rows(train, "_train", roles, [key for key in roles.named if key not in tested]),
        _npz_rows(test or train, "_test", roles, list(tested), labelled=not roles.predicting),
    )


def _npz_rows(
    path: Path, suffix: str, roles: Roles, keywords: Sequence[str], *, labelled: bool = True
) -> FileRows:
    """X, y and the arrays of `keywords`. Their names may end in `suffix` if that of X does."""
    labelled = labelled and roles.needs_label
    label = {"y": (roles.label or "y").removesuffix("_train")} if labelled else {}
    wanted = {"X": "X", **label, **{keyword: roles.named[keyword] for keyword in keywords}}
    names = _array_names(path)
    suffix = suffix if find_name(f"X{suffix}", names) else ""
    stored = {
        key: find_name(name + suffix, names) or require_name(name, names, path, "array")
        for key, name in wanted.items()
    }
    with _opened(path) as file:
        members = (m for m in file.zip.infolist() if Path(m.filename).stem in stored.values())
        remedy = "Keep fewer rows, or store them as float32."
        require_memory(sum(member.file_size for member in members), f"Reading {path}", remedy)
        arrays = {key: file[name] for key, name in stored.items()}
    return FileRows(arrays.pop("X"), arrays.pop("y", None), arrays)


def _array_names(path: Path) -> list[str]:
    with _opened(path) as file:
        return list(file)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            yield arrays
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save it with numpy.savez, from arrays of numbers "
            "or of text (`astype(str)`): Python objects need pickle, which is never loaded."
        ) from None
