"""How the user's features become what a model reads: decided once, then frozen."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from apportion.core.arrays import Floats, Ints, Keys
from apportion.core.errors import InputError, option
from apportion.core.memory import require_memory
from apportion.data.inputs import (
    BATCH,
    TEST,
    TRAINING,
    as_matrix,
    finite_keys,
    gapped_keys,
    is_table,
    read,
)
from apportion.data.scaling import Taming, centres_and_spreads, divisors, offset_of, taming_notes

#: What a model reads: features that are always encoded, any numbers, numbers between which it
#: measures distances, or frames as they are.
Takes: TypeAlias = Literal["encoded", "numbers", "distances", "frames"]
MEASURES_DISTANCES = ("encoded", "distances")


class Encoding(ABC):
    """Fitted on the first tier and the test rows only, so that later rows move no earlier value."""

    columns: Sequence[Any]  #: the source columns' names, or their positions
    notes: tuple[str, ...]  #: what it does, as sentences

    @staticmethod
    def fit(
        X: Any,
        X_test: Any = None,
        *,
        first_tier: Ints | None = None,
        scale: bool | None = None,
        takes: Takes = "encoded",
    ) -> Encoding:
        """Learn from the rows `first_tier` of `X` (all by default), and from `X_test`."""
        if not isinstance(scale, bool | np.bool_ | None):
            raise InputError(f"{option('scale', scale)} is unknown. Give True, False or None.")
        train = read(X, TRAINING)
        test = None if X_test is None else read(X_test, TEST)
        rows = (
            slice(None) if first_tier is None or len(first_tier) == train.shape[0] else first_tier
        )
        if is_table(train):
            from apportion.data.table_encoding import fit_table

            return fit_table(train, rows, test, scale, takes)
        if takes == "frames" and not scale and isinstance(train, np.ndarray):
            return MatrixEncoding(range(train.shape[1]), sparse=False, gaps=True)
        return MatrixEncoding.fit_matrix(train, rows, test, bool(scale), takes)

    @staticmethod
    def from_state(state: dict[str, Any]) -> Encoding:
        """The encoding that gave this `state`."""
        if "features" not in state:
            tamings = {column: Taming(**fields) for column, fields in state.get("tamings", ())}
            return MatrixEncoding(
                **{**state, "columns": range(state["columns"]), "tamings": tamings}
            )
        from apportion.data.table_encoding import restore_table

        return restore_table(state)

    def transform(self, X: Any, part: str = BATCH) -> Any:
        """What the model reads. Columns that differ from the fitted ones are refused."""
        return self.keyed(X, part)[0]

    @abstractmethod
    def keyed(self, X: Any, part: str = BATCH) -> tuple[Any, Keys]:
        """What the model reads, and a hash of each row as it was given."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What `core.storage` can save."""

    @property
    def sources(self) -> Ints:
        """For each encoded column, the position in `columns` of the one it came from."""
        return np.arange(len(self.columns))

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
    tamings: Mapping[int, Taming] = field(default_factory=dict)  #: by column; they come first

    @classmethod
    def fit_matrix(
        cls, train: Any, rows: Ints | slice, test: Any, scale: bool, takes: Takes
    ) -> MatrixEncoding:
        """See `Encoding.fit`."""
        plain = cls(range(train.shape[1]), sparse=not isinstance(train, np.ndarray))
        if not scale:
            return plain
        _require_room(3 * train.size, TRAINING)
        parts = [plain.transform(train, TRAINING)[rows]]
        if test is not None:
            parts.append(plain.transform(test, TEST))
        if plain.sparse:
            from scipy.sparse import vstack

            sample, note = vstack(parts, format="csr"), "Scaled each column to unit variance."
        else:
            sample, note = np.concatenate(parts), "Standardised each column."
        tamings = {
            column: taming
            for column, cells in _columns(sample)
            if (taming := Taming.fit(cells, distances=takes in MEASURES_DISTANCES))
        }
        centres, spreads = centres_and_spreads(_tamed(sample, tamings) if tamings else sample)
        return replace(
            plain,
            centres=None if plain.sparse else centres,
            spreads=spreads,
            notes=(note, *taming_notes(tamings.items())),
            tamings=tamings,
        )

    def keyed(self, X: Any, part: str = BATCH) -> tuple[Any, Keys]:
        matrix = self._like_training(as_matrix(read(X, part), len(self.columns), part), part)
        gaps = self.gaps and np.isnan(matrix.min())
        keys = (gapped_keys if gaps else finite_keys)(matrix, part)
        if self.spreads is None:
            return matrix, keys
        _require_room(matrix.size, part)
        scaled = _tamed(matrix, self.tamings)
        if self.sparse:
            scaled.data /= divisors(self.spreads)[scaled.indices]
        else:
            scaled -= self.centres
            scaled /= divisors(self.spreads)
        return scaled, keys

    def state(self) -> dict[str, Any]:
        tamings = [(column, vars(taming)) for column, taming in self.tamings.items()]
        return {**vars(self), "columns": len(self.columns), "tamings": tamings}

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


def _columns(matrix: Any) -> Iterator[tuple[int, Floats]]:
    """The positions and cells of the columns that may need taming."""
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


def _tamed(matrix: Any, tamings: Mapping[int, Taming]) -> Any:
    """A float64 copy. The zeros of a sparse matrix stay zeros."""
    matrix = matrix.astype(np.float64)
    if isinstance(matrix, np.ndarray) or not tamings:
        for column, taming in tamings.items():
            matrix[:, column] = taming(matrix[:, column])
        return matrix
    matrix = matrix.tocsc()
    for column, taming in tamings.items():
        stored = matrix.data[matrix.indptr[column] : matrix.indptr[column + 1]]
        stored[:] = taming(stored) - taming(0.0)
    return matrix.tocsr()


def _require_room(numbers: int, part: str) -> None:
    require_memory(8 * numbers, f"Converting the {part}", "Use fewer rows or columns.")
