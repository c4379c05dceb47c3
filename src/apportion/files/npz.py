"""NumPy's npz files, whose arrays stay arrays."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from apportion.core.arrays import Array
from apportion.core.errors import InputError, option
from apportion.core.memory import require_memory
from apportion.files.options import Contents, Roles, Split, find_name, require_name


def read_npz(train: Path, test: Path | None, roles: Roles) -> Contents:
    """Training rows, and test rows from the second file or else from beside them."""
    if roles.ignore or roles.categories:
        given = option("ignore" if roles.ignore else "categories")
        raise InputError(f"Arrays have no named columns. Leave out {given}.")
    names = _names(train)
    suffix = "_train" if find_name("X_train", names) else ""
    tested = test is not None or find_name("X_test", names) is not None
    test_keys = ["ids" if roles.predicting else "test_weights"] if tested else []
    train_rows = _table(train, suffix, roles, [key for key in roles.named if key not in test_keys])
    if not tested:
        return Contents(train_rows, None)
    test = test or train
    suffix = "_test" if find_name("X_test", _names(test)) else ""
    keywords = [key for key in test_keys if key in roles.named]
    return Contents(train_rows, _table(test, suffix, roles, keywords, not roles.predicting))


def _table(
    path: Path, suffix: str, roles: Roles, keywords: Sequence[str], labelled: bool = True
) -> Split:
    label = {"y": (roles.label or "y").removesuffix("_train")} if labelled else {}
    wanted = {"X": "X", **label, **{keyword: roles.named[keyword] for keyword in keywords}}
    names = _names(path)
    stored = [
        find_name(name + suffix, names) or require_name(name, names, path, "array")
        for name in wanted.values()
    ]
    arrays = dict(zip(wanted, _arrays(path, stored), strict=True))
    return Split(arrays.pop("X"), arrays.pop("y", None), arrays)


def _names(path: Path) -> list[str]:
    with _opened(path) as arrays:
        return list(arrays)


def _arrays(path: Path, names: Sequence[str]) -> list[Array]:
    with _opened(path) as arrays:
        size = sum(m.file_size for m in arrays.zip.infolist() if Path(m.filename).stem in names)
        require_memory(size, f"Reading {path}", "Keep fewer rows, or store them as float32.")
        return [arrays[name] for name in names]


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
