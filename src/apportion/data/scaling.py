"""What standardising subtracts and divides by.

Columns in which a few cells would set the scale, and squeeze all others into one point.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Floats
from apportion.core.errors import listing

#: A column that varies by less than this share of its size holds one number and rounding error.
_ROUNDING = 8 * np.finfo(np.float64).eps


def centres_and_spreads(matrix: Any) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation. A constant column's spread is exactly 0."""
    low, high = (_flat(extreme(axis=0)) for extreme in (matrix.min, matrix.max))
    if isinstance(matrix, np.ndarray):
        centres = matrix.mean(axis=0, dtype=np.float64)
        deviations = matrix - centres
        squares = np.einsum("ij,ij->j", deviations, deviations)
    else:
        rows, width = matrix.shape
        centres = np.bincount(matrix.indices, matrix.data, width) / rows
        zeros = rows - np.bincount(matrix.indices, minlength=width)
        deviations = matrix.data - centres[matrix.indices]
        squares = np.bincount(matrix.indices, deviations**2, width) + zeros * centres**2
    constant = high - low <= _ROUNDING * np.abs(high)
    spreads = np.sqrt(squares / matrix.shape[0])
    return np.where(constant, low, centres), np.where(constant, 0.0, spreads)


def divisors(spreads: Any) -> Floats:
    """The spreads, with constant columns left in their own units."""
    return np.where(spreads > 0, spreads, 1.0)


def offset_of(centres: Floats, spreads: Floats) -> float:
    """`Dataset.offset`. Constant columns become exact zeros, so they add no rounding error."""
    varying = spreads > 0
    return float(np.linalg.norm(centres[varying] / spreads[varying]))


def _flat(row: Any) -> Floats:
    return np.ravel(row.toarray() if hasattr(row, "toarray") else row).astype(np.float64)


#: A cell is far if the gap between it and the ordinary cells is this many times their range.
#: A model that may be linear in a column needs its true extremes, so it gets the wider gap.
_GAP, _WIDE_GAP = 5, 50
#: The cells that it takes to tell what is ordinary, and to tell the shape of a tail.
_FEW_CELLS, _TAIL_CELLS = 10, 20
#: What people write for "unknown": 999, 9999, ..., and 9999-12-31 as days since 1970.
_NINES, _LAST_DAY = (10.0 ** np.arange(3, 19) - 1).astype(np.float32), 2_932_896


@dataclass(frozen=True)
class Taming:
    """Replaces placeholders, caps the rest, then takes asinh about `pivot` if `unit` is not 0."""

    low: float = -np.inf
    high: float = np.inf
    pivot: float = 0.0
    unit: float = 0.0
    unknown: tuple[float, ...] = ()  #: placeholders, which are read as `usual` and not capped
    usual: float = 0.0

    @classmethod
    def fit(cls, values: Floats, *, distances: bool) -> Taming | None:
        """None for an ordinary column. Tails are compressed only for measuring `distances`."""
        cells = _sorted(values)
        ordinary, low, high = _ordinary(cells, _GAP if distances else _WIDE_GAP), -np.inf, np.inf
        if len(ordinary) < len(cells) and cells.std() > 2 * (margin := ordinary.std()):
            low = ordinary[0] - margin if cells[0] < ordinary[0] else low
            high = ordinary[-1] + margin if cells[-1] > ordinary[-1] else high
        pivot, unit = (distances and _long_tail(ordinary)) or (0.0, 0.0)
        taming = cls(float(low), float(high), pivot, unit)
        far = np.unique(cells[(cells < low) | (cells > high)])
        if unknown := tuple(filter(_is_placeholder, far.tolist())):
            return replace(taming, unknown=unknown, usual=float(np.median(ordinary)))
        return None if taming == cls() else taming

    def __call__(self, values: Any) -> Floats:
        known = np.where(np.isin(values, self.unknown), self.usual, values)
        capped = np.clip(known, self.low, self.high)
        return np.arcsinh((capped - self.pivot) / self.unit) if self.unit else capped


def ordinary_range(values: Floats) -> tuple[float, float]:
    """The least and the greatest value that is not far from the others."""
    ordinary = _ordinary(_sorted(values), _WIDE_GAP)
    return ordinary[0], ordinary[-1]


def taming_notes(tamings: Iterable[tuple[Any, Taming]]) -> tuple[str, ...]:
    """Which of these columns were changed, and how."""
    named, notes = dict(tamings), []
    if capped := [name for name, t in named.items() if (t.low, t.high) != (-np.inf, np.inf)]:
        notes.append(
            f"Cells far from all others would set the scale of column {listing(capped, 10)}. "
            "Placeholders such as 9999 were read as the median, and any others were capped."
        )
    if tailed := [name for name, taming in named.items() if taming.unit]:
        notes.append(
            f"Put column {listing(tailed, 10)} on a logarithmic scale (asinh), as a long tail "
            "would hide the differences between most rows."
        )
    return tuple(notes)


def _is_placeholder(value: float) -> bool:
    return _LAST_DAY - 1 <= value <= _LAST_DAY + 2 or (
        abs(value) < 1e19 and np.float32(abs(value)) in _NINES
    )


def _sorted(values: Floats) -> Floats:
    cells = np.sort(values)
    return cells[: np.searchsorted(cells, np.nan)]


def _ordinary(cells: Floats, gap: float) -> Floats:
    """The sorted cells that can be reached from the middle without crossing a wide gap.

    The middle is the median cell and half of the distinct values. So a placeholder stays outside
    however often it recurs, and a column of mostly zeros keeps its other values.
    """
    distinct = np.append(cells[:1], cells[1:][cells[1:] > cells[:-1]])
    if len(cells) < _FEW_CELLS or len(distinct) < 3:
        return cells
    median, quarter = cells[len(cells) // 2], (len(distinct) + 1) // 4
    low, high = min(median, distinct[quarter]), max(median, distinct[-1 - quarter])
    reach = gap * (high - low or np.diff(distinct).min())
    if reach < 1e-12 * abs(median):  # one number and its rounding error
        return cells
    reached = cells[:0]
    while len(reached) < len(wider := _between(cells, low - reach, high + reach)):
        reached, low, high = wider, wider[0], wider[-1]
        reach = gap * (high - low)
    return reached


def _between(cells: Floats, low: float, high: float) -> Floats:
    return cells[np.searchsorted(cells, low) : np.searchsorted(cells, high, side="right")]


def _long_tail(cells: Floats) -> tuple[float, float] | None:
    """The pivot and unit for sorted cells whose deviation is over twice their quartiles' distance.

    Cells that equal the median are not counted, or mostly zeros would pass for a long tail.
    """
    others = cells[cells != cells[len(cells) // 2]]
    if len(others) < _TAIL_CELLS:
        return None
    first, median, third = others[len(others) * np.arange(1, 4) // 4]
    if not 1e-12 * abs(median) < third - first < others.std() / 2:
        return None
    # About the end where the cells crowd, if there is one, asinh acts as a logarithm does.
    end = min(cells[0], cells[-1], key=lambda cell: abs(cell - median))
    pivot, share = (end, 0.1) if abs(end - median) < 2 * (third - first) else (median, 0.5)
    return float(pivot), float(np.quantile(np.abs(cells[cells != pivot] - pivot), share))
