"""Arguments that hold one value per row, from lists, arrays, pandas or Polars."""

from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, argument, shown
from apportion.core.printing import counted


def title(values: Any, keyword: str) -> str:
    """What a message calls this argument: its column name where it has one."""
    name = getattr(values, "name", None)
    return f"Column {name!r}" if isinstance(name, str) and name else argument(keyword)


def row_name(values: Any, position: int) -> str:
    """What a message calls a row: its pandas label ("line 7" for an index named so) or position."""
    index = getattr(values, "index", None)
    if index is None or callable(index):
        return f"row {position}"
    return f"{index.name or 'row'} {shown(index[position])}"


def has_labels(values: Any) -> bool:
    """Whether it is a pandas column whose index holds names, and no mere numbers."""
    return hasattr(values, "iloc") and values.index.dtype.kind not in "iu"


def as_array(values: Any) -> Array:
    """Any column as NumPy holds it. Text and mixed values stay as given."""
    values = untensored(values)
    kind = str(values.dtype if hasattr(values, "dtype") else getattr(values, "type", "")).lower()
    if kind.startswith(("extension", "string_view")):  # NumPy would get Arrow's raw storage
        values = _from_arrow(values)
    return widened(np.asarray(values, dtype=object if _holds_text(values) else None))


def dense(matrix: Any) -> Any:
    """A sparse matrix as an array; anything else as it is."""
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def package_of(item: Any) -> str:
    """The library that defines its type, which need not be imported to ask."""
    return type(item).__module__.partition(".")[0]


def untensored(values: Any) -> Any:
    """A PyTorch tensor as an array or a CSR array, from any device; anything else as it is."""
    if not hasattr(values, "requires_grad"):
        return values
    tensor = values.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy lacks most of these
        tensor = tensor.float()
    if "sparse" not in str(tensor.layout):
        return tensor.numpy()
    from scipy.sparse import coo_array

    tensor = tensor.to_sparse_coo().coalesce()
    return coo_array(
        (tensor.values().numpy(), tuple(tensor.indices().numpy())), tensor.shape
    ).tocsr()


def widened(array: Array) -> Array:
    """Number types that NumPy lacks, such as bfloat16, as float32, which holds them exactly."""
    foreign = array.dtype.isbuiltin == 2 and np.can_cast(array.dtype, np.float32)
    return array.astype(np.float32) if foreign else array


def column(values: Any, keyword: str, length: int) -> Array:
    """One value per row as an array, with none missing. Text and mixed values stay as given."""
    array = as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.shape != (length,):
        found = f"shape {array.shape}" if array.ndim else f"the single value {values!r}"
        raise InputError(
            f"{title(values, keyword)} has {found}. Give one value for each of the {length:,} rows."
        )
    if (missing := np.flatnonzero(_missing(values, array))).size:
        last = " If it is a totals row, remove it." if missing[0] == length - 1 else ""
        raise InputError(
            f"{title(values, keyword)} has no value in {row_name(values, missing[0])} "
            f"({missing.size:,} missing in all). Fill them in or drop those rows.{last}"
        )
    return array


def weight_column(values: Any, keyword: str, length: int, *, allow_zero: bool) -> Floats:
    """One finite weight per row."""
    array = column(values, keyword, length)
    wanted = "a finite number of at least 0" if allow_zero else "a finite number above 0"
    try:
        weights = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{title(values, keyword)}: {error}. Give each row {wanted}.") from None
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0 if allow_zero else weights <= 0))
    if bad.size:
        raise InputError(
            f"{title(values, keyword)} is {array[bad[0]]} in {row_name(values, bad[0])}. "
            f"Give each row {wanted}."
        )
    return weights


def factorize(array: Array) -> tuple[Ints, Array]:
    """Each entry's code, and the distinct values in order of first appearance."""
    if array.dtype == object:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in array], dtype=np.int64)
        return codes, np.fromiter(seen, dtype=object, count=len(seen))
    distinct, first, codes = np.unique(array, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return np.argsort(order)[codes], distinct[order]


def declared_order(values: Any) -> list[Any] | None:
    """The categories of an ordered pandas categorical or a Polars enum, earliest first."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        return list(getattr(dtype, "categories", ()))
    return None


def require_width(features: Any, width: int, part: str) -> None:
    """Refuse features whose columns cannot be matched by position."""
    if features.shape[1] != width:
        raise InputError(
            f"The {part} has {counted(features.shape[1], 'column')}, and the training data has "
            f"{width:,}. Give both the same columns, in the same order."
        )


def _from_arrow(values: Any) -> Any:
    import pyarrow as pa

    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    cells = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    return cells.to_pylist() if "uuid" in str(cells.type) else cells.to_pandas()


def _holds_text(values: Any) -> bool:
    # NumPy would turn the 1 of [1, "a"] into "1".
    return isinstance(values, list | tuple) and any(isinstance(value, str) for value in values)


def _missing(values: Any, array: Array) -> Array:
    if hasattr(values, "isna"):
        return np.asarray(values.isna())
    if array.dtype == object:
        # pandas.NA is the one value whose comparison with itself is not a truth value.
        same = (value is not None and value == value for value in array)
        return np.fromiter((s is not True and s is not np.True_ for s in same), bool, len(array))
    return array != array
