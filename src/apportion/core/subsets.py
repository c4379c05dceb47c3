"""The user's frames, arrays and lists with fewer rows or other labels, in the same types."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Ints
from apportion.core.columns import package_of, untensored


def take(table: Any, rows: Ints) -> Any:
    """Some rows of a frame, matrix, column or list."""
    if hasattr(table, "iloc") or package_of(table) == "pandas":
        return _take_pandas(table, rows)
    if hasattr(table, "tocsr"):
        return table.tocsr()[rows]
    if isinstance(table, Mapping):
        return {name: take(column, rows) for name, column in table.items()}
    if isinstance(table, list | tuple | range):
        return [table[row] for row in rows.tolist()]
    if hasattr(table, "collect"):
        return table.collect()[rows].lazy()
    match package_of(table):
        case "pyarrow":
            return _take_arrow(table, rows)
        case "datasets":
            return table.select(rows) if hasattr(table, "select") else take(table[:], rows)
    return table[rows]


def relabelled(y: Any, labels: Mapping[int, Any]) -> Any:
    """A copy of a column with new labels at some positions. Its type widens only if it must."""
    if not labels:
        return y
    rows, new = np.array(list(labels)), list(labels.values())
    if hasattr(y, "columns"):  # a frame of one column
        name = y.schema.names[0] if package_of(y) == "pyarrow" else y.columns[0]
        column = relabelled(y[name], labels)
        return column.to_frame() if hasattr(column, "to_frame") else y.set_column(0, name, column)
    match package_of(y):
        case "pandas":
            return _relabel_pandas(y, labels)
        case "pyarrow":
            return _relabel_arrow(y, rows, new)
        case "polars":
            changed = type(y)(y.name, _relabel_arrow(y.to_arrow(), rows, new))
            known = set(new) <= set(getattr(y.dtype, "categories", ()))
            return changed.cast(y.dtype) if known else changed
        case "torch":
            changed = relabelled(untensored(y), labels)
            widens = changed.dtype.kind == "f" and not y.is_floating_point()
            return (y.float() if widens else y).new_tensor(changed)
        case "datasets":
            return relabelled(y[:], labels)
    if isinstance(y, list | tuple | range):
        return [labels.get(row, label) for row, label in enumerate(y)]
    return _relabel_array(np.asarray(y), rows, new)


def _take_pandas(table: Any, rows: Ints) -> Any:
    import pandas as pd

    kinds = [table.index.dtype] if hasattr(table, "iloc") else []
    kinds += list(table.dtypes) if table.ndim == 2 else [table.dtype]
    if not any(isinstance(kind, pd.ArrowDtype) and "_view" in str(kind) for kind in kinds):
        return table.take(rows)
    if table.ndim == 2:
        columns = {at: take(column.array, rows) for at, (_, column) in enumerate(table.items())}
        return pd.DataFrame(columns, take(table.index, rows)).set_axis(table.columns, axis=1)
    if isinstance(table, pd.Series):
        return pd.Series(take(table.array, rows), take(table.index, rows), name=table.name)
    if isinstance(table, pd.Index):
        return pd.Index(take(table.array, rows), name=table.name)
    return type(table)(_take_arrow(table.__arrow_array__(), rows))


def _take_arrow(table: Any, rows: Ints) -> Any:
    import pyarrow as pa

    if not hasattr(table, "schema"):
        return table.cast(_without_view(table.type)).take(rows).cast(table.type)
    plain = pa.schema([field.with_type(_without_view(field.type)) for field in table.schema])
    return table.cast(plain).take(rows).cast(table.schema)


def _without_view(kind: Any) -> Any:
    """Arrow cannot take rows of views."""
    import pyarrow as pa

    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_without_view(kind.value_type))
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def _relabel_array(y: Array, rows: Ints, new: list[Any]) -> Array:
    kind, values = y.dtype, np.array(new, dtype=object)
    if kind.kind in "SU":
        kind = np.result_type(kind, np.array(new))
    elif kind.kind in "iu":
        limits = np.iinfo(kind)
        if any(value % 1 or not limits.min <= value <= limits.max for value in new):
            kind = np.array(new).dtype
    changed = y.astype(kind)
    changed.flat[rows] = values.astype(kind)
    return changed


def _relabel_pandas(y: Any, labels: Mapping[int, Any]) -> Any:
    import pandas as pd

    new = list(labels.values())
    if isinstance(y, pd.Series):
        values = y.to_numpy() if isinstance(y.dtype, np.dtype) else y.array
        changed = relabelled(values, labels)
        return pd.Series(changed, y.index, changed.dtype, y.name)
    if isinstance(y, pd.Index):
        return pd.Index(relabelled(y.to_series(), labels))
    if isinstance(y.dtype, pd.ArrowDtype):
        return type(y)(relabelled(y.__arrow_array__(), labels))
    if isinstance(y, pd.Categorical):
        y = y.add_categories([label for label in dict.fromkeys(new) if label not in y.categories])
        return pd.Categorical(relabelled(list(y), labels), dtype=y.dtype)
    changed = relabelled(y.to_numpy(), labels)
    return pd.array(changed, y.dtype if changed.dtype == y.to_numpy().dtype else None)


def _relabel_arrow(y: Any, rows: Ints, new: list[Any]) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(y, pa.ChunkedArray):
        return pa.chunked_array([_relabel_arrow(y.combine_chunks(), rows, new)])
    if pa.types.is_dictionary(y.type):
        values = _relabel_arrow(
            y.dictionary.cast(_without_view(y.type.value_type)).take(y.indices), rows, new
        )
        classes = pa.concat_arrays([y.dictionary.cast(values.type), values]).unique()
        codes = pc.index_in(values, classes).cast(y.type.index_type)
        return pa.DictionaryArray.from_arrays(codes, classes, ordered=y.type.ordered)
    values = pa.array(new)
    try:
        values = values.cast(y.type)
    except pa.ArrowInvalid:
        y = y.cast(values.type)
    order = np.arange(len(y))
    order[rows] = len(y) + np.arange(len(rows))
    return _take_arrow(pa.concat_arrays([y, values]), order)
