"""The result of valuing cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.core import storage
from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import require_count, shown
from apportion.core.results import Tiered, freeze

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2  #: 1 could not hold intervals or periods
_CELLS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CellValuation(Tiered):
    """What each cell is worth. Arrays are read-only and list rows and columns in input order."""

    values: Floats  #: (rows, columns); NaN in tiers that were not asked for
    stderr: Floats  #: the error from sampling; 0 where exact
    dof: float  #: degrees of freedom of `stderr`
    ids: Array  #: of the rows, or of their groups
    columns: Array  #: the names of the columns, or of their groups
    #: For each column, what its cells hold: numbers, or text. None where cells are blocks.
    contents: tuple[Array | None, ...]
    tier_index: Ints  #: each row's position in `tier_names`
    tier_names: Array  #: earliest first
    scores: Floats  #: on all columns: the utility of no rows, then with each further tier
    rule: str  #: that values the rows
    row_method: str
    column_method: str
    evaluations: int  #: of the utility; a closed form for all rows counts as one
    stopped: str  #: as in `Valuation`
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        freeze(self)

    def to_frame(self) -> pd.DataFrame:
        """One line for each cell, row by row, indexed by the caller's ids and column names."""
        return self._frame(np.arange(self.values.size)).set_index(["id", "column"])

    def suspicious(self, count: int = 10) -> pd.DataFrame:
        """The cells of the lowest value, lowest first, with what they hold."""
        require_count("count", count)
        cells = self._lowest(count)
        frame = self._frame(cells)
        contents = np.fromiter(map(self._content, cells), dtype=object, count=len(cells))
        if any(column is not None for column in self.contents):
            frame.insert(2, "content", contents)
        return frame

    def save(self, path: storage.PathLike) -> None:
        """Store the result, with the cells' contents, for `apportion.load`."""
        storage.save(path, "cell valuation", FORMAT_VERSION, vars(self))

    @classmethod
    def load(cls, path: storage.PathLike) -> CellValuation:
        """A stored result."""
        return cls(**storage.load(path, "cell valuation", FORMAT_VERSION))

    @property
    def method(self) -> str:
        """How the rows and the columns were valued."""
        return f"rows: {self.row_method}, columns: {self.column_method}"

    def _lowest(self, count: int) -> Ints:
        ranked = np.argsort(self.values, axis=None, kind="stable")[:count]
        return ranked[~np.isnan(self.values.flat[ranked])]

    def _content(self, cell: int) -> Any:
        row, column = divmod(cell, len(self.columns))
        held = self.contents[column]
        return None if held is None else held.item(row)

    def _frame(self, cells: Ints) -> pd.DataFrame:
        import pandas as pd

        rows, columns = np.divmod(cells, len(self.columns))
        found = {"id": self.ids[rows], "column": self.columns[columns]}
        if len(self.tier_names) > 1:
            found["tier"] = self.tier_labels[self.tier_index[rows]]
        found |= {"value": self.values.flat[cells], "stderr": self.stderr.flat[cells]}
        return pd.DataFrame(found)

    def __repr__(self) -> str:
        how = f"{self.rule}; {self.method}"
        if self.stopped != "exact":
            how += f"; {self.evaluations:,} evaluations, stopped: {self.stopped}"
        lines = [
            f"Valuation of {len(self):,} x {len(self.columns):,} cells ({how})",
            f"  score    {self.scores[0]:.4g} with none, {self.scores[-1]:.4g} with all",
        ]
        for place, cell in enumerate(self._lowest(_CELLS_SHOWN).tolist()):
            row, column = divmod(cell, len(self.columns))
            content = self._content(cell)
            held = "" if content is None else f" = {shown(content):.40}"
            error = f" ± {self.stderr.flat[cell]:.2g}" * (self.stopped != "exact")
            lines.append(
                f"  {'' if place else 'lowest':7}  {self.values.flat[cell]:+.3g}{error}  "
                f"[{shown(self.ids[row])}, {shown(self.columns[column])}]{held}"
            )
        return "\n".join([*lines, *(f"  - {note}" for note in self.notes)])
