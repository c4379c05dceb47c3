"""Rows as a person should see them: their cells, their text and their picture."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Self

from apportion.core.arrays import Array, Ints
from apportion.core.columns import dense
from apportion.data.encoding import Encoding
from apportion.data.inputs import TRAINING, is_table, read
from apportion.data.pairwise import PairwiseEncoding

if TYPE_CHECKING:
    from PIL.Image import Image

    from apportion.data.table import Column


@dataclass(frozen=True, eq=False)
class Previews:
    """The features as the user gave them. Rows are asked for by position."""

    features: Any  #: a `Table`, a matrix, or None if there are only distances
    kinds: Mapping[Any, str]  #: the columns that hold "text", "images" or "vectors"

    @classmethod
    def of(cls, X: Any, encoding: Encoding | None = None) -> Self:
        """With the kinds that the encoding found, or else that the cells show."""
        if X is None or isinstance(encoding, PairwiseEncoding):
            return cls(None, {})
        features = read(X, TRAINING)
        if not is_table(features):
            return cls(features, {})
        from apportion.data.contents import content_kinds_of
        from apportion.data.table import as_table

        if encoding is None or encoding.kinds is None:
            return cls(features, content_kinds_of(features))
        return cls(as_table(features, encoding.columns, TRAINING), encoding.kinds)

    @property
    def width(self) -> int:
        """How many columns `cells` gives."""
        if self.features is None:
            return 0
        return len(self._printable) if is_table(self.features) else self.features.shape[1]

    def named(self, kind: str) -> list[str]:
        """The columns of "text", "images" or "vectors", by their names in `cells`."""
        return [str(column.name) for column in self._holding(kind)]

    def cells(self, rows: Ints, most: int | None = None) -> dict[str, Array]:
        """The columns that can be printed, by name: text first, of images only paths, no vectors.

        Of more than `most`, those with text or paths are taken, and then the leading ones.
        """
        if self.features is None:
            return {}
        if is_table(self.features):
            names, some = self._printable, self.features.frame.iloc[rows]
            taken = set(sorted(names, key=lambda name: name not in self.kinds)[:most])
            names = sorted(names, key=lambda name: self.kinds.get(name) != "text")
            return {str(name): some[name].to_numpy() for name in names if name in taken}
        matrix = dense(self.features[rows][:, :most])
        return {f"x{place}": cells for place, cells in enumerate(matrix.T)}

    def texts(self, rows: Iterable[int]) -> list[str] | None:
        """Each row's text, with a line for each column that holds some."""
        if not (columns := self._holding("text")):
            return None
        return [
            "\n".join(str(column.series.iloc[row]) for column in columns if column.present[row])
            for row in rows
        ]

    def pictures(self, rows: Iterable[int], side: int = 128) -> list[Image] | None:
        """Each row's first image in RGB, no wider or higher than `side`."""
        if not (columns := self._holding("images")):
            return None
        return [columns[0].images.picture(row, side) for row in rows]

    @property
    def _printable(self) -> list[Any]:
        def printable(name: Any, kind: str) -> bool:
            named = kind == "images" and isinstance(
                self.features.frame[name].iloc[0], str | PurePath
            )
            return kind == "text" or named

        return [n for n in self.features.frame if printable(n, self.kinds.get(n, "text"))]

    def _holding(self, kind: str) -> list[Column]:
        return [self.features.columns[name] for name, held in self.kinds.items() if held == kind]
