"""Encodings, which turn features into what a model reads, and the scaling that they share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints, Keys
from apportion.core.columns import dense, require_width
from apportion.core.errors import listing
from apportion.core.memory import require_memory
from apportion.core.threads import cached_property
from apportion.data.embedding import Embedder
from apportion.data.inputs import BATCH, TEST, TRAINING, finite_keys, gapped_keys, is_table, read

#: What a model reads: features that are always encoded, any numbers, numbers between which it
#: measures distances, frames as they are, or precomputed distances or kernels.
Takes: TypeAlias = Literal["encoded", "numbers", "distances", "frames", "pairwise"]

#: A model's name on the Hugging Face hub, its folder, or a function from a list to its vectors.
Embed: TypeAlias = str | PathLike[str] | Callable[[list[Any]], Any] | None
#: The name of a column, or several.
Names: TypeAlias = str | int | Sequence[str | int] | None

#: A column that varies by less than this share of its size holds one number and rounding error.
_ROUNDING = 8 * np.finfo(np.float64).eps
#: A cell is far if the gap between it and the ordinary cells is this many times their range.
#: A model that may be linear in a column needs its true extremes, so it gets the wider gap.
_GAP, _WIDE_GAP = 5, 50
#: The cells that it takes to tell what is ordinary, and to tell the shape of a tail.
_FEW_CELLS, _TAIL_CELLS = 10, 20
#: What people write for "unknown": 999, 9999, ..., and 9999-12-31 as days since 1970.
_NINES, _LAST_DAY = (10.0 ** np.arange(3, 19) - 1).astype(np.float32), 2_932_896


@dataclass(frozen=True, eq=False)
class ContentOptions:
    """The user's keywords about text and images."""

    text: Names = None
    embed: Embed = None
    progress: bool | None = None

    @property
    def named(self) -> list[Any]:
        """The columns that `text` names."""
        if self.text is None:
            return []
        return [self.text] if isinstance(self.text, str | int) else list(self.text)

    @property
    def given(self) -> bool:
        """Whether any of them asks for an encoding."""
        return bool(self.named) or self.embed is not None

    @cached_property
    def embedder(self) -> Embedder | None:
        """One for all encodings of these rows, so that each is embedded once."""
        return None if self.embed is None else Embedder.of(self.embed, self.progress)


class Encoding(ABC):
    """Fitted on the first tier and the test rows only, so that later rows move no earlier value."""

    columns: Sequence[Any]  #: the source columns' names, or their positions
    notes: tuple[str, ...]  #: what it does, as sentences

    def transform(self, X: Any, part: str = BATCH) -> Any:
        """What the model reads. Columns that differ from the fitted ones are refused."""
        return self.keyed(X, part)[0]

    @abstractmethod
    def keyed(self, X: Any, part: str = BATCH) -> tuple[Any, Keys]:
        """What the model reads, and a hash of each row as it was given."""

    def filled(self, X: Any) -> dict[int, Bools]:
        """Which of these encoded rows had a gap, by the position of each column that had any.

        Nothing is kept for this. A gap is known by what it became, so a cell that is exactly its
        column's mean counts too.
        """
        return {}

    @property
    def times(self) -> dict[str, list[int]]:
        """The encoded columns of each date, time of day and time of the week, by its name."""
        return {}

    @property
    def sources(self) -> Ints:
        """For each encoded column, the position in `columns` of the one it came from."""
        return np.arange(len(self.columns))

    @property
    def kinds(self) -> Mapping[Any, str] | None:
        """The columns that hold "text", "images" or "vectors"; None if it did not look."""
        return None

    @property
    @abstractmethod
    def offset(self) -> float:
        """See `Dataset.offset`."""


@dataclass(frozen=True, eq=False)
class MatrixEncoding(Encoding):
    """Arrays and sparse matrices: as given, or standardised on request."""

    columns: range
    sparse: bool
    centres: Floats | None = None  #: None for sparse rows too, since centring would fill them
    spreads: Floats | None = None
    notes: tuple[str, ...] = ()
    gaps: bool = False  #: whether NaN is left for the model to fill
    #: By column, and applied first. The field's name is stored.
    tamings: Mapping[int, OutlierTransform] = field(default_factory=dict)

    @classmethod
    def fit(cls, train: Any, rows: Ints | slice, test: Any, scale: bool, takes: Takes) -> Self:
        """See `prepare.fit_encoding`."""
        plain = cls(range(train.shape[1]), sparse=not isinstance(train, np.ndarray))
        if not scale:
            return replace(plain, gaps=takes == "frames" and not plain.sparse)
        _require_room(3 * train.size, TRAINING)
        parts = [plain.transform(train, TRAINING)[rows]]
        if test is not None:
            parts.append(plain.transform(test, TEST))
        if plain.sparse:
            from scipy.sparse import vstack

            sample, note = vstack(parts, format="csr"), "Scaled each column to unit variance."
        else:
            sample, note = np.concatenate(parts), "Standardised each column."
        transforms = {
            column: transform
            for column, cells in _columns(sample)
            if (transform := OutlierTransform.fit(cells, takes))
        }
        sample = _transformed(sample, transforms) if transforms else sample
        centres, spreads = centres_and_spreads(sample)
        return replace(
            plain,
            centres=None if plain.sparse else centres,
            spreads=spreads,
            notes=(note, *outlier_notes(transforms)),
            tamings=transforms,
        )

    def keyed(self, X: Any, part: str = BATCH) -> tuple[Any, Keys]:
        features = read(X, part)
        require_width(features, len(self.columns), part)
        matrix = self._like_training(features.matrix() if is_table(features) else features, part)
        gaps = self.gaps and np.isnan(matrix.min())
        keys = (gapped_keys if gaps else finite_keys)(matrix, part)
        if self.spreads is None:
            return matrix, keys
        _require_room(matrix.size, part)
        scaled = _transformed(matrix, self.tamings)
        if self.sparse:
            scaled.data /= divisors(self.spreads)[scaled.indices]
        else:
            scaled -= self.centres
            scaled /= divisors(self.spreads)
        return scaled, keys

    @property
    def offset(self) -> float:
        if self.centres is None or self.spreads is None:
            return 0.0
        return offset_of(self.centres, self.spreads)

    def _like_training(self, matrix: Any, part: str) -> Any:
        if self.sparse != isinstance(matrix, np.ndarray):
            return matrix
        _require_room(matrix.shape[0] * len(self.columns), part)
        if not self.sparse:
            return matrix.toarray()
        from scipy.sparse import csr_array

        return csr_array(matrix.astype(np.promote_types(matrix.dtype, np.float32), copy=False))


@dataclass(frozen=True)
class OutlierTransform:
    """Keeps a few cells from setting a column's scale, and squeezing all others into one point.

    It replaces placeholders, caps the rest, then takes asinh about `pivot` if `unit` is not 0.
    """

    low: float = -np.inf
    high: float = np.inf
    pivot: float = 0.0
    unit: float = 0.0
    unknown: tuple[float, ...] = ()  #: placeholders, which are read as `usual` and not capped
    usual: float = 0.0

    @classmethod
    def fit(cls, values: Floats, takes: Takes) -> OutlierTransform | None:
        """None for an ordinary column. Tails are compressed only for measuring distances."""
        cells, distances = _sorted(values), takes in ("encoded", "distances")
        ordinary, low, high = _ordinary(cells, _GAP if distances else _WIDE_GAP), -np.inf, np.inf
        if len(ordinary) < len(cells) and cells.std() > 2 * (margin := ordinary.std()):
            low = ordinary[0] - margin if cells[0] < ordinary[0] else low
            high = ordinary[-1] + margin if cells[-1] > ordinary[-1] else high
        pivot, unit = (distances and _long_tail(ordinary)) or (0.0, 0.0)
        if (transform := cls(float(low), float(high), pivot, unit)) == cls():
            return None
        far = np.unique(cells[(cells < low) | (cells > high)])
        if unknown := tuple(filter(_is_placeholder, far.tolist())):
            return replace(transform, unknown=unknown, usual=float(np.median(ordinary)))
        return transform

    def __call__(self, values: Any) -> Floats:
        known = np.where(np.isin(values, self.unknown), self.usual, values)
        capped = np.clip(known, self.low, self.high)
        return np.arcsinh((capped - self.pivot) / self.unit) if self.unit else capped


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


def ordinary_range(values: Floats) -> tuple[float, float]:
    """The least and the greatest value that is not far from the others."""
    ordinary = _ordinary(_sorted(values), _WIDE_GAP)
    return ordinary[0], ordinary[-1]


def outlier_notes(transforms: Mapping[Any, OutlierTransform]) -> tuple[str, ...]:
    """Which of these columns were changed, and how."""
    notes = []
    if capped := [name for name, t in transforms.items() if (t.low, t.high) != (-np.inf, np.inf)]:
        notes.append(
            f"Cells far from all others would set the scale of column {listing(capped, 10)}. "
            "Placeholders such as 9999 were read as the median, and any others were capped."
        )
    if tailed := [name for name, transform in transforms.items() if transform.unit]:
        notes.append(
            f"Put column {listing(tailed, 10)} on a logarithmic scale (asinh), as a long tail "
            "would hide the differences between most rows."
        )
    return tuple(notes)


def _columns(matrix: Any) -> Iterator[tuple[int, Floats]]:
    """The positions and cells of the columns that may hold outliers."""
    if isinstance(matrix, np.ndarray):
        yield from enumerate(column.astype(np.float64) for column in matrix.T)
        return
    # Sparse columns are many and long: only those that span magnitudes, with just enough zeros.
    matrix = matrix.tocsc().astype(np.float64, copy=False)
    matrix.eliminate_zeros()
    sizes, used = np.abs(matrix.data), np.flatnonzero(np.diff(matrix.indptr))
    least, most = (end.reduceat(sizes, matrix.indptr[used]) for end in (np.minimum, np.maximum))
    for column in used[most > 100 * least].tolist():
        stored = matrix.data[matrix.indptr[column] : matrix.indptr[column + 1]]
        yield column, np.pad(stored, (0, min(matrix.shape[0] - len(stored), 10 * len(stored))))


def _transformed(matrix: Any, transforms: Mapping[int, OutlierTransform]) -> Any:
    """A float64 copy. The zeros of a sparse matrix stay zeros."""
    matrix = matrix.astype(np.float64)
    if isinstance(matrix, np.ndarray) or not transforms:
        for column, transform in transforms.items():
            matrix[:, column] = transform(matrix[:, column])
        return matrix
    matrix = matrix.tocsc()
    for column, transform in transforms.items():
        stored = matrix.data[matrix.indptr[column] : matrix.indptr[column + 1]]
        stored[:] = transform(stored) - transform(0.0)
    return matrix.tocsr()


def _require_room(numbers: int, part: str) -> None:
    require_memory(8 * numbers, f"Converting the {part}", "Use fewer rows or columns.")


def _flat(row: Any) -> Floats:
    return np.ravel(dense(row)).astype(np.float64)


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
    if len(cells) < _FEW_CELLS:
        return cells
    if len(distinct := cells.compress(np.append(True, cells[1:] > cells[:-1]))) < 3:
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
    middle = cells[len(cells) // 2]
    others = np.append(
        cells[: cells.searchsorted(middle)], cells[cells.searchsorted(middle, "right") :]
    )
    if len(others) < _TAIL_CELLS:
        return None
    first, median, third = others[len(others) * np.arange(1, 4) // 4]
    if not 1e-12 * abs(median) < third - first < others.std() / 2:
        return None
    # About the end where the cells crowd, if there is one, asinh acts as a logarithm does.
    end = min(cells[0], cells[-1], key=lambda cell: abs(cell - median))
    pivot, share = (end, 0.1) if abs(end - median) < 2 * (third - first) else (median, 0.5)
    return float(pivot), float(np.quantile(np.abs(cells[cells != pivot] - pivot), share))
