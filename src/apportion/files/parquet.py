"""Parquet files, and folders of them."""

import json
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.core.arrays.arrow.extension_types import ArrowPeriodType  # which Arrow learns thereby

from apportion.core.errors import InputError, listing
from apportion.core.memory import require_memory
from apportion.files.cells import Cells
from apportion.files.folders import member_files
from apportion.files.options import require_distinct
from apportion.files.parsing import all_match
from apportion.files.spelling import WHOLE

_UNNAMED_INDEX = "__index_level_"  #: how pandas stores row labels that have no name
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"  #: how a subfolder's name spells a missing value


def read_parquet(path: Path, as_stored: bool) -> Cells:
    """The file's columns, in their stored types. See `ReadOptions.as_stored`."""
    table = stored_table(path, as_stored)
    require_distinct(table.column_names, path)
    columns = {
        name: _plain(column, as_stored)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith(_UNNAMED_INDEX)
    }
    cells = Cells(path, columns, pd.RangeIndex(len(table), name="row"), typed=True)
    if as_stored:
        levels = (table.schema.pandas_metadata or {}).get("index_columns", ())
        cells.pandas_index = [name for name in columns if name in levels]
    return cells


def stored_table(path: Path, with_range: bool = True) -> pa.Table:
    """The file's table. A named index that pandas noted as a mere range becomes a column."""
    if path.is_dir():
        return _folder_table(path, with_range)
    try:
        with path.open("rb") as source, pq.ParquetFile(source) as file:
            remedy = "Keep fewer rows or columns."
            require_memory(2 * _unpacked_size(file.metadata), f"Reading {path}", remedy)
            table = file.read()
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Save it again.") from None
    noted = table.schema.pandas_metadata or {}
    match noted.get("index_columns"):
        case [{"name": str(name), "start": start, "stop": stop, "step": step}] if with_range:
            index = pd.RangeIndex(start, stop, step, name=name)
            if len(index) == len(table) and name not in table.column_names:
                level = pa.Table.from_pandas(pd.DataFrame(index=index), preserve_index=True)
                noted["columns"] += level.schema.pandas_metadata["columns"]
                noted["index_columns"] = [name]
                metadata = table.schema.metadata | {b"pandas": json.dumps(noted)}
                return table.append_column(name, level[name]).replace_schema_metadata(metadata)
    return table


def is_period(column: pa.Array) -> bool:
    """Whether it holds periods of pandas, such as months."""
    return isinstance(column.type, ArrowPeriodType)


def _folder_table(folder: Path, with_range: bool) -> pa.Table:
    """The rows of all its files. Subfolders with names such as year=2024 give columns."""
    paths = member_files(folder)
    names = [path.relative_to(folder) for path in paths]
    if all(any(str(name).startswith(split) for name in names) for split in ("train", "test")):
        raise InputError(
            f"{folder} holds both training and test files ({listing(map(str, names))}). Name each "
            "by itself, or put them in two folders."
        )
    parts = [stored_table(path, with_range) for path in paths]
    for path, part in zip(paths, parts, strict=True):
        odd = set(part.column_names) ^ set(parts[0].column_names)
        if odd := {name for name in odd if not name.startswith(_UNNAMED_INDEX)}:
            raise InputError(
                f"Only one of {paths[0]} and {path} has the column {listing(sorted(odd))}. Keep "
                "only the parts of one table in the folder."
            )
    try:
        table = pa.concat_tables(parts, promote_options="permissive").unify_dictionaries()
    except pa.ArrowException as error:
        raise InputError(
            f"The files of {folder} differ in their types ({error}). Save them the same way."
        ) from None
    partitions = [dict(s.split("=", 1) for s in name.parts[:-1] if "=" in s) for name in names]
    part_of = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        if unquote(key) not in table.column_names:
            spelt = (unquote(partition.get(key, _NO_PARTITION)) for partition in partitions)
            cells = pa.array(
                [None if cell == _NO_PARTITION else cell for cell in spelt], pa.string()
            )
            cells = cells.cast(pa.int64()) if all_match(cells, WHOLE) else cells
            table = table.append_column(unquote(key), cells.take(part_of))
    return table


def _plain(column: pa.ChunkedArray, as_stored: bool) -> pa.ChunkedArray:
    """The column in a type that Arrow can compute with. Periods wait until their role is known."""
    if column.type == pa.string_view():
        return column.cast(pa.large_string())
    if getattr(column.type, "extension_name", None) == "arrow.uuid":
        return pa.chunked_array([[cell and str(cell) for cell in column.to_pylist()]], pa.string())
    return column.cast(pa.int64()) if is_period(column) and not as_stored else column


def _unpacked_size(metadata: pq.FileMetaData) -> int:
    groups = (metadata.row_group(number) for number in range(metadata.num_row_groups))
    # A stored size counts a repeated value once, so allow for a number in each cell too.
    return sum(group.total_byte_size + 4 * group.num_rows * group.num_columns for group in groups)
