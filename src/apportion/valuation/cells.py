"""The result of valuing cells.

From the user's arguments to the values of cells.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.core import storage
from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, option, require_choice, require_count, shown
from apportion.core.memory import require_memory
from apportion.core.results import Tiered, freeze
from apportion.core.rules import Rule
from apportion.core.storage import PathLike
from apportion.data.inputs import TRAINING, is_table, read
from apportion.data.players import feature_players
from apportion.data.ties import shared_equally, twin_players
from apportion.engine.outcome import noise_notes
from apportion.engine.solve import sample
from apportion.explaining.mixing import Mixer
from apportion.valuation.cell_game import METHODS, Columns, RowGames, column_plan, row_method
from apportion.valuation.problem import Study, overlap, overlap_notes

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


def value_cells(
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    model: Any = None,
    scoring: Any = None,
    tiers: Any = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    order_weights: Any = None,
    test_weights: Any = None,
    test_rows: int | None = None,
    groups: Any = None,
    column_groups: Any = None,
    ids: Any = None,
    scale: bool | None = None,
    task: str | None = None,
    empty_score: float | None = None,
    rule: str | Rule = "shapley",
    method: str = "auto",
    budget: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    rng: Any = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> CellValuation:
    """What each cell of the training table adds to a model's test score.

    A row's cells sum to the value that `apportion.value_data` gives the row.

    Args:
        column_groups: Columns that act as one: a label for each column, or `{name: [columns]}`.
        rule: Values the rows. Columns always share a row's value by Shapley's rule.
        method: "auto", "exact", "permutation", or "gradient" for a model with `partial_fit`.
        budget: The most evaluations of the utility. A closed form for all rows counts as one.

    The other keywords are those of `apportion.value_data`.
    """
    keywords = dict(locals())
    del keywords["column_groups"]
    require_choice("method", method, METHODS)
    study = Study.of(**keywords)
    data, (players, player_of, names) = study.scored, study.players
    coding, settings = study.prepared[1], study.settings
    block_of, blocks = _blocks(coding.encoding.columns, column_groups)
    # A column without any value encodes to nothing. It does not play, and is worth 0.
    playing, column_of = np.unique(block_of[coding.encoding.sources], return_inverse=True)
    _require_shape(len(names), len(playing))

    row_groups = None if groups is None else player_of
    options = study.game_options | {"gradient": method == "gradient"}
    games = RowGames(data, study["model"], row_groups, **options)
    by_rows = row_method(games, players, study["rule"], method, len(playing), settings)
    game = Columns(games, by_rows, column_of, blocks[playing])
    found = sample(*column_plan(game, method, settings), several_outputs=True)
    twins = twin_players(data.train, players.rank, player_of, players.weights)
    if twins is not None and not games.fits:
        twins = np.unique(twins[game.valued], return_inverse=True)[1]
        found |= {name: shared_equally(twins, found[name].T).T for name in ("values", "stderr")}
    return CellValuation(
        **_findings(game, found, playing, len(blocks)),
        ids=names,
        columns=blocks,
        contents=_contents(read(X, TRAINING), block_of)
        if groups is None
        else (None,) * len(blocks),
        notes=(
            *data.notes,
            *games.notes,
            *found["notes"],
            *noise_notes(found["values"], found["stderr"], "cells"),
            *overlap_notes(overlap(study.data), data),
        ),
    )


def _blocks(columns: Sequence[Any], column_groups: Any) -> tuple[Ints, Array]:
    """Each column's block, and the blocks' names."""
    table = Mixer()
    table.names, table.shape = np.fromiter(columns, object, len(columns)), (len(columns),)
    if not isinstance(column_groups, Mapping | None) and np.shape(column_groups) != table.shape:
        raise InputError(
            f"{option('column_groups')} has shape {np.shape(column_groups)}. Give a label for each "
            f"of the {len(columns):,} columns, or {{name: [columns]}}."
        )
    _, block_of, names = feature_players(
        table, groups=column_groups, patch=None, tiers=None, order_weights=None
    )
    return block_of, names


def _require_shape(rows: int, columns: int) -> None:
    if columns < 2:
        raise InputError(
            "There is only one column, or group of columns, so a cell is worth what its row is. "
            "Value the rows, or give more columns."
        )
    require_memory(200 * rows * columns, "Valuing these cells", "Use groups of rows or columns.")


def _findings(game: Columns, found: dict[str, Any], playing: Ints, width: int) -> dict[str, Any]:
    """The fields of the result that the run decides."""
    values, stderr = np.zeros((2, len(game.valued), width))
    values[~game.valued] = stderr[~game.valued] = np.nan
    cells = np.flatnonzero(game.valued)[:, None], playing
    values[cells], stderr[cells] = found["values"].T, found["stderr"].T
    whole = game.whole
    return {
        "values": values,
        "stderr": stderr,
        "dof": float(found["dof"][0]),
        "tier_index": whole.tier_index,
        "tier_names": whole.tier_names,
        "scores": whole.scores,
        "rule": whole.rule,
        "row_method": whole.method,
        "column_method": found["methods"][0],
        "evaluations": (found["evaluations"] - 1) * max(whole.evaluations, 1),
        "stopped": found["stopped"],
    }


def _contents(table: Any, block_of: Ints) -> tuple[Array | None, ...]:
    """What the cells hold, in the blocks that are one column."""
    _, first, sizes = np.unique(block_of, return_index=True, return_counts=True)
    table = table.tocsc() if hasattr(table, "tocsc") else table
    return tuple(
        _column(table, place) if size == 1 else None
        for place, size in zip(first.tolist(), sizes, strict=True)
    )


def _column(table: Any, place: int) -> Array:
    if isinstance(table, np.ndarray):
        return table[:, place]
    if not is_table(table):
        return table[:, [place]].toarray()[:, 0]
    series = table.frame.iloc[:, place]
    if (numbers := series.to_numpy()).dtype.kind in "biuf":
        return numbers
    return np.where(series.isna(), "", series.astype(str).to_numpy(dtype=object))
