"""The user's own predictions for the training rows, from a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from apportion.core.errors import InputError, listing
from apportion.files.column_types import ColumnReader, FileColumn
from apportion.files.frames import read_cells
from apportion.files.options import ReadOptions, Roles, find_name
from apportion.files.reading import file_format
from apportion.files.resaved import as_text


def read_predictions(path: Path, ids: Any, options: ReadOptions) -> Any:
    """An array, or a frame of numbers. A column named as `ids` is must list those in order."""
    if path.suffix.lower() == ".npy":
        try:
            return np.load(path, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise InputError(f"{path} is no array of numbers ({error}). Save it again.") from None
    if (form := file_format(path)) in ("npz", "images"):
        raise InputError(f"{path} holds no table of predictions. Save them as .csv or .npy.")
    options = replace(options, header=True, sheet=None, schema={})
    cells = read_cells(path, form, Roles(None), options)
    id_name = find_name(getattr(ids, "name", ""), cells.columns)
    if id_name:
        own, theirs = map(as_text, ids), map(as_text, cells.columns[id_name].to_pylist())
        if odd := next((p for p in zip(theirs, own, strict=False) if p[0] != p[1]), None):
            raise InputError(
                f"{path} has the {id_name} {listing(odd[:1])} in the place of {listing(odd[1:])}. "
                "Put its rows in the order of the training rows."
            )
    others = {id_name, *cells.unnamed, *cells.pandas_index}
    parts = [FileColumn(cells, n, c) for n, c in cells.columns.items() if n not in others]
    reader = ColumnReader(options, [part for part in parts if not part.typed])
    columns = {p.name: p.cells if p.typed else reader.feature([p])[0] for p in parts}
    return pa.table(columns).to_pandas() if columns else pd.DataFrame()
