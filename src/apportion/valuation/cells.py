"""2D-Shapley values (Liu et al., 2023): each row's value, shared out among its columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.core.arrays import Array, ByPlayer, ColumnLike, Floats, Ints, Seed, TableLike
from apportion.core.errors import InputError, option, require_choice, require_count, shown
from apportion.core.memory import require_memory
from apportion.core.results import Tiered, summary
from apportion.core.rules import Rule
from apportion.core.storage import PathLike
from apportion.data.column_players import column_players
from apportion.data.encoding import Embed, Names
from apportion.data.inputs import TRAINING, is_table, read
from apportion.data.pairwise import refuse_pairwise
from apportion.data.players import Players
from apportion.data.ties import shared_equally
from apportion.engine.settings import Settings
from apportion.engine.solve import noise_notes, solve
from apportion.models.scores import Scoring
from apportion.valuation.cell_game import METHODS, Columns, RowGames, column_plan, row_method
from apportion.valuation.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

_CELLS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CellValuation(Tiered):
    """What each cell is worth. Arrays are read-only and list rows and columns in input order.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        NaN in tiers that were not asked for. `to_frame` has a line for each.
    stderr, dof
        The error from sampling, which is 0 where exact, and its degrees of freedom.
    ids, columns : ndarray
        The names of the rows and of the columns, or of their groups.
    contents : tuple
        For each column, its cells' numbers or text, which `save` keeps; None for blocks.
    scores : ndarray
        On all columns: the utility of no rows, then with each further tier.
    row_method, column_method : str
        How the rows were valued, and how their values were shared out.
    evaluations : int
        Of the utility. A closed form for all rows counts as one.
    tier_index, tier_names, rule, stopped, notes
        Those of the rows, as in `Valuation`.

    Examples
    --------
    >>> import apportion as ap
    >>> X, y = [[0, 1], [1, 0], [8, 9], [9, 8]], [0, 0, 1, 1]
    >>> ap.value_cells(X, y, [[0, 0], [9, 9]], [0, 1]).values.shape
    (4, 2)
    """

    FORMAT = "cell valuation", 2  # 1 could not hold intervals or periods
    _INDEX = "id", "column"

    values: Floats
    stderr: Floats
    dof: float
    ids: Array
    columns: Array
    contents: tuple[Array | None, ...]
    tier_index: Ints
    tier_names: Array
    scores: Floats
    rule: str
    row_method: str
    column_method: str
    evaluations: int
    stopped: str
    notes: tuple[str, ...] = ()

    def suspicious(self, count: int = 10) -> pd.DataFrame:
        """The cells of the lowest value, lowest first, with what they hold."""
        import pandas as pd

        require_count("count", count)
        cells = self._lowest(count)
        frame = pd.DataFrame(self._columns(cells))
        contents = np.fromiter(map(self._content, cells), dtype=object, count=len(cells))
        if any(column is not None for column in self.contents):
            frame.insert(2, "content", contents)
        return frame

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

    def _columns(self, cells: Ints | None = None) -> dict[str, Array]:
        cells = np.arange(self.values.size) if cells is None else cells
        rows, columns = np.divmod(cells, len(self.columns))
        found = {"id": self.ids[rows], "column": self.columns[columns]}
        if len(self.tier_names) > 1:
            found["tier"] = self.tier_labels[self.tier_index[rows]]
        return found | {"value": self.values.flat[cells], "stderr": self.stderr.flat[cells]}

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
        return summary(lines, self.notes)


def value_cells(
    X: TableLike,
    y: ColumnLike,
    X_test: TableLike | None = None,
    y_test: ColumnLike | None = None,
    *,
    model: Any = None,
    scoring: Scoring = None,
    tiers: ColumnLike | None = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    order_weights: ByPlayer | None = None,
    test_weights: ColumnLike | str | None = None,
    test_rows: int | None = None,
    groups: ColumnLike | None = None,
    column_groups: ByPlayer | None = None,
    ids: ColumnLike | None = None,
    scale: bool | None = None,
    text: Names = None,
    embed: Embed = None,
    task: str | None = None,
    empty_score: float | None = None,
    rule: str | Rule = "shapley",
    method: str = "auto",
    budget: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> CellValuation:
    """What each cell of the training table adds to a model's test score.

    Parameters
    ----------
    X, y, X_test, y_test, model, scoring, empty_score, test_weights, test_rows, scale, task
        The rows and the game, as for `value_data`.
    text, embed
        How text and images are read, as for `value_data`.
    tiers, tier_order, tier_period, only_tiers, order_weights, groups, ids
        The players, as for `value_data`.
    column_groups : array-like or mapping, optional
        Columns that act as one: a label for each column, or ``{name: [columns]}``.
    rule : str or Beta, default "shapley"
        Values the rows. Columns always share a row's value by Shapley's rule.
    method : {"auto", "exact", "permutation", "gradient"}
        "gradient" is for a model with ``partial_fit``.
    budget : int, optional
        The most evaluations of the utility. A closed form for all rows counts as one.
    tol, max_seconds, rng, n_jobs, checkpoint, progress
        The run, as for `shapley`.

    Returns
    -------
    CellValuation
        A row's cells sum to the value that `value_data` gives the row.

    Notes
    -----
    The rows are valued once for each set of columns that is tried: by default 64 sets a column, or
    fewer if they would take over a minute. Where the rows' values are exact, so are their cells'
    sums. A column is one player, however many numbers it is encoded as. A pipeline, or a model of
    your own, gets every column, with the absent ones held at their median or commonest entry.

    Examples
    --------
    >>> import apportion as ap
    >>> X, y = [[0, 0], [1, 9], [5, 5]], ["a", "a", "b"]
    >>> ap.value_cells(X, y, [[1, 1]], ["a"], model=ap.KNN(k=1)).values.shape
    (3, 2)
    """
    settings = Settings(
        rule=rule, method=method, budget=budget, tol=tol, max_seconds=max_seconds, rng=rng,
        n_jobs=n_jobs, checkpoint=checkpoint, progress=progress,
    ).seeded()  # fmt: skip
    players = Players.of(
        X, tiers=tiers, tier_order=tier_order, tier_period=tier_period, only_tiers=only_tiers,
        order_weights=order_weights, groups=groups, ids=ids,
    )  # fmt: skip
    problem = Problem.of(
        X, y, X_test, y_test, players, settings, model=model, scoring=scoring, task=task,
        empty_score=empty_score, test_weights=test_weights, test_rows=test_rows, scale=scale,
        text=text, embed=embed,
    )  # fmt: skip
    return cells_of(problem, settings, column_groups)


def cells_of(problem: Problem, settings: Settings, column_groups: Any = None) -> CellValuation:
    """As `value_cells`."""
    require_choice("method", settings.method, METHODS)
    refuse_pairwise(problem.model.takes, "Cells are valued by leaving out columns")
    players, encoding = problem.players, problem.coding.encoding
    block_of, blocks = _blocks(encoding.columns, column_groups)
    # A column without any value encodes to nothing. It does not play, and is worth 0.
    playing, column_of = np.unique(block_of[encoding.sources], return_inverse=True)
    _require_shape(len(players), len(playing))

    games = RowGames(problem)
    game = Columns(games, row_method(games, len(playing), settings), column_of, blocks[playing])
    found, whole = solve(*column_plan(game, settings)).valuation, game.whole
    values, stderr = np.zeros((2, len(players), len(blocks)))
    values[~game.valued] = stderr[~game.valued] = np.nan
    cells = np.flatnonzero(game.valued)[:, None], playing
    values[cells], stderr[cells] = found.values.T, found.stderr.T
    if (twins := problem.twins()) is not None:
        values, stderr = shared_equally(twins, values), shared_equally(twins, stderr)
    noise = noise_notes(values[cells], stderr[cells], "cells")
    contents = (None,) * len(blocks) if players.grouped else _contents(problem.given, block_of)
    return CellValuation(
        values=values,
        stderr=stderr,
        dof=float(found.dof[0]),
        ids=players.ids,
        columns=blocks,
        contents=contents,
        tier_index=whole.tier_index,
        tier_names=whole.tier_names,
        scores=whole.scores,
        rule=whole.rule,
        row_method=whole.method,
        column_method=found.method,
        evaluations=(found.evaluations - 1) * max(whole.evaluations, 1),
        stopped=found.stopped,
        notes=(*problem.scored.notes, *games.notes, *found.notes, *noise, *problem.overlap_notes),
    )


def _blocks(columns: Sequence[Any], column_groups: Any) -> tuple[Ints, Array]:
    """Each column's block, and the blocks' names."""
    names = np.fromiter(columns, object, len(columns))
    if not isinstance(column_groups, Mapping | None) and np.shape(column_groups) != names.shape:
        raise InputError(
            f"{option('column_groups')} has shape {np.shape(column_groups)}. Give a label for each "
            f"of the {len(columns):,} columns, or {{name: [columns]}}."
        )
    return column_players(names, names.shape, groups=column_groups)[1:]


def _require_shape(rows: int, columns: int) -> None:
    if columns < 2:
        raise InputError(
            "There is only one column, or group of columns, so a cell is worth what its row is. "
            "Value the rows, or give more columns."
        )
    require_memory(200 * rows * columns, "Valuing these cells", "Use groups of rows or columns.")


def _contents(X: TableLike, block_of: Ints) -> tuple[Array | None, ...]:
    """What the cells hold, in the blocks that are one column."""
    _, first, sizes = np.unique(block_of, return_index=True, return_counts=True)
    table = read(X, TRAINING)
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
