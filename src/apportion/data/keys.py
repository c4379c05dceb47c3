"""64-bit hashes of rows. They break ties and are stored, so they must never change.

A row's key is the scrambled sum of one term per cell. A sum ignores the order of the columns, and
a zero adds nothing, so sparse and dense rows agree.
"""

from collections.abc import Iterable
from hashlib import blake2b
from numbers import Real
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Keys
from apportion.core.compiled import kernel, lean_kernel
from apportion.data.mapped import is_dense

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)
_EXPONENT = np.uint64(0x7FF0000000000000)
_BLOCK_CELLS = 1 << 16


def matrix_keys(X: Any) -> tuple[Keys, int | None]:
    """Keys of a dense or canonical CSR matrix, and the first row that is not finite."""
    salts = _salts(np.arange(X.shape[1], dtype=np.uint64))
    sums = np.zeros(X.shape[0], dtype=np.uint64)
    dense = is_dense(X)
    step = max(1, _BLOCK_CELLS * X.shape[0] // max(1, X.size))
    for start in range(0, X.shape[0], step):
        rows = slice(start, start + step)
        if dense:
            broken = _add_dense(_floats(X[rows]), salts, sums[rows])
        else:
            bounds = X.indptr[start : start + step + 1]
            cells = slice(bounds[0], bounds[-1])
            broken = _add_sparse(
                _floats(X.data[cells]), salts[X.indices[cells]], bounds - bounds[0], sums[rows]
            )
        if broken >= 0:
            return sums, start + broken
    return _scrambled(sums, _GOLDEN), None


def column_keys(columns: Iterable[tuple[Any, Keys]], length: int) -> Keys:
    """Keys of rows given as named columns, whose cells `number_cells` or `text_cells` made."""
    sums = np.zeros(length, dtype=np.uint64)
    for name, cells in columns:
        position = name if isinstance(name, int) and name >= 0 else _digest(str(name))
        _add_column(cells, _salts(np.array([position], dtype=np.uint64))[0], sums)
    return _scrambled(sums, _GOLDEN)


def labelled_keys(feature_keys: Keys, label_cells: Keys) -> Keys:
    """Keys of the same rows with their labels."""
    return _scrambled(feature_keys, _scrambled(label_cells, _GOLDEN))


def number_cells(numbers: Array) -> Keys:
    """One word per number, whatever its type. All NaNs are the same."""
    floats = np.add(numbers, 0.0, dtype=np.float64)  # turns -0.0 into 0.0
    floats[np.isnan(floats)] = np.nan
    return floats.view(np.uint64)


def value_cells(values: Array) -> Keys:
    """One word per value of any kind. Numbers get the words of `number_cells`."""
    numbers = np.array([_is_float(value) for value in values], dtype=bool)
    cells = np.empty(len(values), dtype=np.uint64)
    cells[numbers] = number_cells(values[numbers].astype(np.float64))
    cells[~numbers] = text_cells(map(str, values[~numbers]))
    return cells


def text_cells(texts: Iterable[str]) -> Keys:
    """One word per text."""
    return np.fromiter(map(_digest, texts), dtype=np.uint64)


def bytes_cell(content: bytes) -> int:
    """The word for a file's or an array's content."""
    return int.from_bytes(blake2b(content, digest_size=8).digest(), "little")


def _is_float(value: Any) -> bool:
    if isinstance(value, str | np.timedelta64):
        return False
    if isinstance(value, int | np.integer):
        return abs(int(value)) <= 2**53
    return isinstance(value, Real | np.bool_)


def _digest(text: str) -> int:
    return bytes_cell(text.encode(errors="replace"))


def _floats(block: Array) -> Array:
    return np.ascontiguousarray(block, np.float32 if block.dtype == np.float32 else np.float64)


def _salts(positions: Keys) -> Keys:
    return _scrambled(positions, _GOLDEN) | np.uint64(1)


def _scrambled(words: Keys, added: Any) -> Keys:
    sums = np.asarray(np.add(words, added, order="C"))
    _scramble(sums.reshape(-1))
    return sums


@lean_kernel
def _scramble(words: Keys) -> None:
    """SplitMix64's finaliser, in place."""
    for at in range(len(words)):
        word = (words[at] ^ (words[at] >> np.uint64(30))) * _FIRST
        word = (word ^ (word >> np.uint64(27))) * _SECOND
        words[at] = word ^ (word >> np.uint64(31))


@kernel
def _term(cell: Any, salt: Any) -> Any:
    word = (cell ^ (cell >> np.uint64(32))) * salt
    word = (word ^ (word >> np.uint64(29))) * _FIRST
    return word ^ (word >> np.uint64(32))


@kernel
def _add_dense(block: Array, salts: Keys, sums: Keys) -> int:
    for row in range(block.shape[0]):
        total = broken = np.uint64(0)
        for column in range(block.shape[1]):
            cell = np.float64(np.float64(block[row, column]) + 0.0).view(np.uint64)
            broken |= np.uint64(cell & _EXPONENT == _EXPONENT)
            total += _term(cell, salts[column])
        if broken:
            return row
        sums[row] = total
    return -1


@kernel
def _add_sparse(numbers: Array, salts: Keys, bounds: Array, sums: Keys) -> int:
    for row in range(len(sums)):
        for entry in range(bounds[row], bounds[row + 1]):
            number = np.float64(np.float64(numbers[entry]) + 0.0)
            if not np.isfinite(number):
                return row
            sums[row] += _term(np.float64(number).view(np.uint64), salts[entry])
    return -1


@kernel
def _add_column(cells: Keys, salt: Any, sums: Keys) -> None:
    for row in range(len(sums)):
        sums[row] += _term(cells[row], salt)
