"""Names for the array types in signatures."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = NDArray[np.uint64]


class Shaped(Protocol):
    """An array, a sparse matrix, or a frame or column of pandas, Polars or Arrow."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class Convertible(Protocol):
    """Whatever NumPy can read, such as an Arrow array."""

    def __array__(self) -> Any: ...


class Collectable(Protocol):
    """A lazy frame."""

    def collect(self) -> Any: ...


#: Rows of features.
TableLike: TypeAlias = Shaped | Collectable | Sequence[Any] | Mapping[Any, Any]
#: One value for each row or player.
ColumnLike: TypeAlias = Shaped | Convertible | Sequence[Any]
#: The same, or values by the players' names.
ByPlayer: TypeAlias = ColumnLike | Mapping[Any, Any]
Seed: TypeAlias = (
    "int | np.random.Generator | np.random.BitGenerator | np.random.SeedSequence"
    " | np.random.RandomState | None"
)
