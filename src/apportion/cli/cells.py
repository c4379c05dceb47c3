"""`apportion cells`: from a file to the values of its cells."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import apportion as ap
from apportion.cli.arguments import Loaded, column_groups, load_table, valuing
from apportion.cli.commands import INTERRUPTED
from apportion.cli.flags import MethodFlags, ValueFlags, flag
from apportion.cli.outputs import (
    PLOTS,
    RESULTS,
    check_outputs,
    say_written,
    write_plot,
    write_result,
)
from apportion.cli.remedies import note_lines
from apportion.core.errors import require_count
from apportion.core.printing import table

if TYPE_CHECKING:
    from apportion.valuation.cells import CellValuation


@dataclass(frozen=True, kw_only=True)
class _Method(MethodFlags):
    method: Annotated[str, flag("NAME", "auto (default), exact or permutation.")] = "auto"


@dataclass(frozen=True, kw_only=True)
class _Flags(ValueFlags):
    method: _Method


def run(
    flags: _Flags,
    together: Annotated[
        list[str] | None, flag("A,B", "Columns that act as one. Repeat for more groups.")
    ] = None,
    show: Annotated[int, flag("N", "How many suspicious cells to list. Default: 10.")] = 10,
    out: Annotated[
        Path | None,
        flag("FILE", "Write a line for each cell: .csv, .parquet, .json, or .npz for ap.load."),
    ] = None,
    plot: Annotated[Path | None, flag("FILE", "Draw a heat map: .png, .svg or .pdf.")] = None,
) -> None:
    """Value the cells of a table, and list the most suspicious.

    \b
    apportion cells train.csv --label income --out cells.csv
    apportion cells train.csv --label income --test test.csv --together city,zip --plot cells.png
    """
    check_outputs(flags.inputs, (out, RESULTS), (plot, PLOTS))
    require_count("show", show)
    loaded = load_table(flags.table, flags.players, flags.files)
    X = loaded.keywords["X"]
    columns = [str(name) for name in getattr(X, "columns", range(X.shape[1]))]
    groups = column_groups(together, columns) if together else None
    with valuing(flags, loaded) as keywords:
        result = ap.value_cells(**keywords, column_groups=groups)
    try:
        if out:
            write_result(result, loaded.id_name, out)
        if plot:
            _draw(result, plot)
    finally:
        print(_summary(result, loaded, show))
    say_written([out, plot], "To keep every value, add --out cells.csv.")
    if result.stopped == "interrupted":
        raise typer.Exit(INTERRUPTED)


def _summary(result: "CellValuation", loaded: Loaded, show: int) -> str:
    how = f"{result.rule}; {result.method}"
    if result.stopped != "exact":
        how += f"; {result.evaluations:,} evaluations, stopped: {result.stopped}"
    cells = result.suspicious(show)
    cells["value"] = cells["value"].map("{:+.3g}".format)
    errors = cells.pop("stderr")
    text_columns = cells.shape[1] - 1
    if result.stopped != "exact":
        cells["stderr"] = errors.map("{:.2g}".format)
    header = [loaded.id_name, *cells.columns[1:]]
    lines = [["" if item is None else item for item in row] for row in cells.itertuples(False)]
    scores, notes = result.scores, note_lines([*loaded.notes, *result.notes])
    return "\n".join(
        [
            f"Valued {len(result):,} x {len(result.columns):,} cells ({how}).",
            f"The score is {scores[0]:.4g} with no data and {scores[-1]:.4g} with all.",
            "\nMost suspicious cells",
            *table([header, *lines], text_columns),
            *(["\nNotes", *notes] if notes else []),
        ]
    )


def _draw(result: "CellValuation", path: Path) -> None:
    from apportion.plots.values import figure_size, heatmap

    write_plot(partial(heatmap, result), figure_size(*result.values.shape), path)
