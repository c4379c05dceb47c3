"""Files that survive a crash, carry a version and never need pickle.

`to_state` turns an object into plain data, and `save` writes that. The way back is `load`, then
`from_state`. A dataclass is stored by its fields, so their names are part of the format.
"""

from __future__ import annotations

import datetime
import decimal
import io
import json
import os
import sys
import uuid
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, ClassVar, Self, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np

from apportion.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_HEADER = "apportion"
#: Types that are stored as text. `datetime` comes before its base class `date`.
_AS_TEXT: dict[str, tuple[type, Any]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "datetime64": (np.datetime64, np.datetime64),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
}


class Stored:
    """A dataclass that is saved as a file of one kind and version."""

    FORMAT: ClassVar[tuple[str, int]]

    def state(self) -> dict[str, Any]:
        """The fields by name, as plain data."""
        return to_state(self)

    def save(self, path: PathLike) -> None:
        """Store the result, for `apportion.load`."""
        save(path, *self.FORMAT, self.state())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """A stored result."""
        return from_state(cls, load(path, *cls.FORMAT))


def to_state(item: Any, *omitted: str) -> Any:
    """Plain data for `save`, without the `omitted` fields. A `TAG` tells dataclasses apart."""
    if is_dataclass(item):
        names = [one.name for one in fields(item) if one.init and one.name not in omitted]
        state = {name: to_state(getattr(item, name)) for name in names}
        return (item.TAG, state) if hasattr(item, "TAG") else state
    if isinstance(item, list | tuple):
        return (list if isinstance(item, list) else tuple)(map(to_state, item))
    if isinstance(item, Mapping) and any(map(is_dataclass, item.values())):
        return to_state(list(item.items()))
    if isinstance(item, range):
        return len(item)
    if hasattr(item, "indptr"):
        return {"csr": (item.data, item.indices, item.indptr), "shape": item.shape}
    if hasattr(item, "iloc"):
        flat = item.ndim == 1
        frame, names = (item.to_frame(), [item.name]) if flat else (item, list(item.columns))
        parquet = frame.set_axis(map(str, range(len(names))), axis=1).to_parquet(index=False)
        return {"parquet": np.frombuffer(parquet, np.uint8), "columns": names, "flat": flat}
    return item


def from_state(kind: Any, state: Any, /, **given: Any) -> Any:
    """The object of this type that gave `state`. Only classes that the type names are built.

    A dataclass takes the `given` fields as they are, and its defaults for those that an older
    version did not store.
    """
    origin, parts = get_origin(kind), get_args(kind)
    if state is None:
        return None
    if hasattr(kind, "__dataclass_fields__"):
        stored = {name: hint for name, hint in _hints(kind).items() if name in state.keys() - given}
        return kind(**{name: from_state(stored[name], state[name]) for name in stored}, **given)
    if origin is UnionType:
        for option in (part for part in parts if hasattr(part, "__dataclass_fields__")):
            if isinstance(state, tuple) and state[0] == getattr(option, "TAG", None):
                return from_state(option, state[1])
            if isinstance(state, dict) and state.keys() <= _hints(option).keys():
                return from_state(option, state)
    if origin in (tuple, Sequence):
        return tuple(from_state(parts[0], entry) for entry in state)
    if origin is Mapping and isinstance(state, list):
        return {key: from_state(parts[1], entry) for key, entry in state}
    if kind is range:
        return range(state)
    return _table(state) if kind is Any else state


def as_path(path: PathLike) -> Path:
    """A path that a user gave, where ~ is the home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own fails on a name like ~$a.xlsx)


def placed(path: PathLike) -> Path:
    """Where a file would be written, in a folder that must exist."""
    if not (target := as_path(path).resolve()).parent.is_dir():
        raise InputError(f"The folder {str(Path(path).parent)!r} does not exist. Create it first.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path to write to. It becomes `path` whole, or not at all."""
    target = placed(path)
    scratch = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def save(path: PathLike, kind: str, version: int, state: Mapping[str, Any]) -> None:
    """Store nested dicts, lists, tuples, arrays and scalars as one `.npz` file."""
    named: dict[int, tuple[str, Any]] = {}
    header = {"kind": kind, "version": version, "state": _pack(state, named)}
    arrays = dict(named.values())
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def kind_of(path: PathLike) -> str:
    """What a stored file holds."""
    with _opened(path) as (header, _):
        return header["kind"]


def load(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """The state that `save` stored. Another kind, or a version above `version`, is refused."""
    with _opened(path) as (header, arrays):
        if header["kind"] == kind and header["version"] <= version:
            return _unpack(header["state"], arrays)
    if header["kind"] != kind:
        raise InputError(f"{path} holds a {header['kind']}, not a {kind}. Name another file.")
    raise InputError(
        f"{path} has format version {header['version']}, and this release reads up to {version}. "
        "Upgrade apportion to open it."
    )


@cache
def _hints(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {one.name: hints[one.name] for one in fields(kind)}


def _table(state: Any) -> Any:
    """The sparse matrix or the frame that gave `state`. Anything else stays as it is."""
    match state:
        case {"csr": arrays, "shape": shape}:
            from scipy.sparse import csr_array

            return csr_array(arrays, shape=shape)
        case {"parquet": parquet, "columns": names, "flat": flat}:
            import pandas as pd

            frame = pd.read_parquet(io.BytesIO(parquet.tobytes())).set_axis(names, axis=1)
            return frame.iloc[:, 0] if flat else frame
    return state


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[dict[str, Any], Any]]:
    try:
        with as_path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            yield json.loads(arrays[_HEADER].tobytes()), arrays
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is damaged, or was not saved by apportion. Name another file."
        ) from None


def _pack(item: Any, arrays: dict[int, tuple[str, Any]]) -> Any:
    """JSON for an item. Whatever JSON lacks becomes a one-entry object that names its type."""
    if item is None or isinstance(item, str | int | float):
        return item
    if isinstance(item, np.ndarray):
        if item.dtype == object:
            return {"objects": [_pack(entry, arrays) for entry in item]}
        name, _ = arrays.setdefault(id(item), (f"array{len(arrays)}", item))  # each only once
        return {"array": name}
    if isinstance(item, Mapping):
        return {"dict": {key: _pack(entry, arrays) for key, entry in item.items()}}
    if isinstance(item, list):
        return [_pack(entry, arrays) for entry in item]
    if isinstance(item, tuple):
        return {"tuple": [_pack(entry, arrays) for entry in item]}
    for tag, (kind, _) in _AS_TEXT.items():
        if isinstance(item, kind):
            return {tag: str(item)}
    if isinstance(item, np.number | np.bool_):
        return item.item()
    if (pd := sys.modules.get("pandas")) and isinstance(item, pd.Period):
        return {"period": [item.ordinal, item.freqstr]}
    if pd and isinstance(item, pd.Interval):
        # As an array, the ends keep their unit. Those in a time zone are held in UTC.
        ends = pd.Index([item.left, item.right])
        tz = getattr(ends, "tz", None)  # pandas 2 takes its zones from pytz
        zone = tz and (getattr(tz, "key", None) or getattr(tz, "zone", None) or "UTC")
        plain = (ends.tz_convert(None) if zone else ends).to_numpy()
        return {"interval": [_pack(plain, arrays), zone, item.closed]}
    raise InputError(
        f"{item!r}, a {type(item).__name__}, cannot be stored. Use numbers, text or dates."
    )


def _unpack(item: Any, arrays: Any) -> Any:
    if isinstance(item, list):
        return [_unpack(entry, arrays) for entry in item]
    if not isinstance(item, dict):
        return item
    ((tag, content),) = item.items()
    match tag:
        case "array":
            return arrays[content]
        case "objects":
            return np.fromiter(_unpack(content, arrays), dtype=object, count=len(content))
        case "dict":
            return {key: _unpack(entry, arrays) for key, entry in content.items()}
        case "tuple":
            return tuple(_unpack(content, arrays))
        case "period":
            import pandas as pd

            return pd.Period(ordinal=content[0], freq=content[1])
        case "interval":
            import pandas as pd

            values, zone, closed = _unpack(content, arrays)
            ends = pd.to_datetime(values, utc=True).tz_convert(zone) if zone else pd.Index(values)
            return pd.Interval(*ends, closed)
    return _AS_TEXT[tag][1](content)
