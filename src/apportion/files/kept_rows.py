"""A copy of the user's file without some rows, and with new labels in others. The rest stays."""

from __future__ import annotations

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import numpy as np

from apportion.core.arrays import Bools
from apportion.core.errors import InputError, option
from apportion.core.storage import replacing
from apportion.core.subsets import relabelled, take
from apportion.core.threads import cached_property
from apportion.files.folders import LABEL, member_files
from apportion.files.kept_lines import copy_lines
from apportion.files.options import (
    FOLDER,
    TABLES,
    FileRows,
    ReadOptions,
    Roles,
    find_name,
    require_name,
)
from apportion.files.reading import file_format, read_tables
from apportion.files.writing import A_FOLDER, naming_failure, new_folder, write_table

if TYPE_CHECKING:
    from apportion.files.cells import Cells

#: New labels by the position of their rows, as the file's own labels are in `Source.rows`.
NewLabels = Mapping[int, Any]


def suffixes(source: Path) -> tuple[str, ...]:
    """What a copy of this file may end in."""
    own = Path(source.name.lower().removesuffix(".gz")).suffix
    match file_format(source):
        case "workbook":
            return (".xlsx", *TABLES)
        case "text":
            return (own, ".gz") if own in (".csv", ".tsv", ".tab") else (".csv", ".txt", ".gz")
        case "jsonl":
            return (own, ".gz")
        case "parquet folder" | "images":
            return (A_FOLDER,)
    return (own,)


def digest(source: Path) -> bytes:
    """What the file holds now. Of a folder's files, their names, sizes and times."""
    if source.is_dir():
        found = [(p, p.stat().st_size, p.stat().st_mtime_ns) for p in member_files(source)]
        return hashlib.sha256(repr(found).encode()).digest()
    if not source.is_file():
        raise InputError(
            f"{option('out')} copies rows from {source}, which is no file that can be read twice. "
            "Save the table to a file, and name that."
        )
    with source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@dataclass(frozen=True, eq=False)
class Source:
    """A file or folder of training rows, with the `digest` that it had before any were read."""

    path: Path
    roles: Roles
    options: ReadOptions
    digest: bytes

    @cached_property
    def format(self) -> str:
        """Its `file_format`."""
        return file_format(self.path)

    @cached_property
    def cells(self) -> Cells:
        """Its table, unless it holds arrays."""
        from apportion.files.frames import read_cells

        return read_cells(self.path, self.format, self.roles, self.options)

    @property
    def label(self) -> str:
        """The name of the label's column."""
        name = self.roles.label or (LABEL if self.format == "images" else None)
        if name is None:
            raise InputError(f"Name the column of {self.path} with the labels: {option('label')}.")
        return require_name(name, self.cells.columns, self.path)

    def rows(self) -> FileRows:
        """All columns as they are stored. In text files and workbooks, that is as text."""
        if self.format == "npz":
            return read_tables(self.path, None, self.roles, self.options).train
        import pyarrow as pa

        X = pa.table(self.cells.columns).to_pandas().set_axis(self.cells.index)
        named = {
            keyword: X[require_name(name, X.columns, self.path)]
            for keyword, name in self.roles.named.items()
        }
        if self.format == "images":
            X.attrs[FOLDER] = str(self.path)
        return FileRows(X.drop(columns=self.label), X[self.label], named)

    def decimal_mark(self) -> str:
        """That of its labels."""
        from apportion.files.column_types import ColumnReader, FileColumn

        if self.format not in ("text", "workbook"):
            return "point"
        parts = {name: FileColumn(self.cells, name, c) for name, c in self.cells.columns.items()}
        label = parts[self.label]
        return (
            ColumnReader(self.options, [*parts.values()]).mark(label) if label.numbers else "point"
        )

    def write(self, out: Path, keep: Bools, labels: NewLabels) -> None:
        """Write the copy, whole or not at all."""
        if not keep.any():
            raise InputError(f"No row of {self.path} would be left, so {out} was not written.")
        if self.format == "workbook" and out.suffix.lower() in TABLES:
            import pyarrow as pa

            with self._unchanged(out):
                table = _changed(pa.table(self.cells.columns), self.label, keep, labels)
            write_table(table.to_pandas(), out)
            return
        place = new_folder if self.path.is_dir() else replacing
        with naming_failure(out), place(out) as scratch, self._unchanged(out):
            _COPIERS[self.format](self, scratch, keep, labels)

    @contextmanager
    def _unchanged(self, out: Path) -> Iterator[None]:
        """Whether the copying worked or failed, a file that has changed is the thing to report."""
        try:
            yield
        finally:
            if not self.path.exists() or digest(self.path) != self.digest:
                raise InputError(
                    f"{self.path} changed while its rows were valued, so {out} was not written. "
                    "Run the command again."
                )


def _copy_text(source: Source, out: Path, keep: Bools, labels: NewLabels) -> None:
    copy_lines(source.cells, source.label, source.options.encoding, out, keep, labels)


def _copy_sheet(source: Source, out: Path, keep: Bools, labels: NewLabels) -> None:
    from apportion.files.workbook import copy_workbook

    copy_workbook(source.cells, source.label, out, keep, labels)


def _copy_arrays(source: Source, out: Path, keep: Bools, labels: NewLabels) -> None:
    """Arrays with an entry for each training row lose rows, unless they belong to the test rows."""
    roles = source.roles
    with np.load(source.path) as arrays, out.open("wb") as file:
        tested = any(name.lower() == "x_test" for name in arrays)
        test_weights = roles.named.get("test_weights", "").lower() if tested else ""
        copies = dict(arrays)
        label = (roles.label or "y").removesuffix("_train")
        suffix = "_train" if find_name("X_train", copies) else ""
        y = find_name(label + suffix, copies) or require_name(label, copies, source.path)
        copies[y] = relabelled(copies[y], labels)
        for name, array in copies.items():
            is_test = "test" in name.lower().split("_") or name.lower() == test_weights
            if array.shape[:1] == keep.shape and not is_test:
                copies[name] = array[keep]
        np.savez(file, **copies)


def _copy_parquet(source: Source, out: Path, keep: Bools, labels: NewLabels) -> None:
    from apportion.files.parquet import stored_table

    label = source.label if labels else ""
    _write_parquet(_changed(stored_table(source.path), label, keep, labels), out)


def _copy_parts(source: Source, out: Path, keep: Bools, labels: NewLabels) -> None:
    """Each part keeps its name. Where a subfolder's name is the label, rows move to another."""
    from apportion.files.parquet import stored_table

    start, label = 0, source.label if labels else ""
    for path in member_files(source.path):
        part, name = stored_table(path), path.relative_to(source.path)
        rows = np.flatnonzero(keep[start : start + len(part)]).tolist()
        new = {row: labels[start + row] for row in rows if start + row in labels}
        start += len(part)
        if label in part.column_names:
            part, new = _with_labels(part, label, new), {}
        moves = defaultdict(list)
        for row in rows:
            moves[_partition(name, label, new[row]) if row in new else name].append(row)
        for moved, some in moves.items():
            _write_parquet(take(part, np.array(some)), _place(moved, name, source.path, out))


def _partition(name: Path, key: str, value: Any) -> Path:
    steps = (
        f"{step.partition('=')[0]}={quote(str(value), safe='')}"
        if unquote(step).startswith(f"{key}=")
        else step
        for step in name.parent.parts
    )
    return Path(*steps, name.name)


def _copy_images(source: Source, out: Path, keep: Bools, labels: NewLabels) -> None:
    for label in set(labels.values()):
        if label.startswith(".") or {*label} & {*"/\\\0"}:
            raise InputError(f"The label {label!r} cannot name a subfolder. Choose another.")
    for row in np.flatnonzero(keep).tolist():
        name = Path(source.cells.index[row])
        moved = Path(labels[row], *name.parts[1:]) if row in labels else name
        shutil.copy2(source.path / name, _place(moved, name, source.path, out))


def _place(moved: Path, name: Path, folder: Path, out: Path) -> Path:
    """Where a file goes in the copy of a folder. One that moves takes no other's name."""
    if moved != name:
        names = (moved.with_stem(f"{moved.stem}-{n}") if n > 1 else moved for n in count(1))
        moved = next(one for one in names if not ((folder / one).exists() or (out / one).exists()))
    (out / moved).parent.mkdir(parents=True, exist_ok=True)
    return out / moved


def _changed(table: Any, label: str, keep: Bools, labels: NewLabels) -> Any:
    return take(_with_labels(table, label, labels), np.flatnonzero(keep))


def _with_labels(table: Any, label: str, labels: NewLabels) -> Any:
    if not labels:
        return table
    column = relabelled(table[label], labels)
    field = table.field(label).with_type(column.type)
    return table.set_column(table.column_names.index(label), field, column)


def _write_parquet(table: Any, out: Path) -> None:
    import pyarrow.parquet as pq

    with out.open("wb") as file:
        pq.write_table(table, file)


_COPIERS = {
    "text": _copy_text,
    "jsonl": _copy_text,
    "workbook": _copy_sheet,
    "npz": _copy_arrays,
    "parquet": _copy_parquet,
    "parquet folder": _copy_parts,
    "images": _copy_images,
}
