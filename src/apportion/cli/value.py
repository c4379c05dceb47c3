"""`apportion value` and `apportion cells`: from a file to the values of its rows or cells."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from apportion.cli.arguments import after_of, column_groups, load_table, posed
from apportion.cli.flags import MethodFlags, ValueFlags, flag
from apportion.cli.outputs import (
    PLOTS,
    RESULTS,
    check_outputs,
    finish,
    write_plot,
    write_result,
)
from apportion.core.errors import require_count


@dataclass(frozen=True, kw_only=True)
class _RowMethod(MethodFlags):
    method: Annotated[
        str,
        flag("NAME", "auto (default), exact, trees, oob, classwise, or a sampler such as by_size."),
    ] = "auto"


@dataclass(frozen=True, kw_only=True)
class _RowFlags(ValueFlags):
    method: _RowMethod


def run(
    flags: _RowFlags,
    out: Annotated[
        Path | None, flag("FILE", "Write the values: .csv, .parquet, .json, or .npz for ap.load.")
    ] = None,
    after: Annotated[
        list[str] | None,
        flag("B=A", "With --group: B derives from A, and earns only what it adds. Repeatable."),
    ] = None,
) -> None:
    """Value the rows of a table, or their owners.

    \b
    apportion value train.csv --label income --out values.csv
    apportion value train.csv --label income --test test.csv --tier source --tier-order old,new
    """
    from apportion.cli.summary import summary

    check_outputs(flags.inputs, (out, RESULTS))
    lineage, loaded = after_of(after), load_table(flags.table, flags.players, flags.files)
    with posed(flags, loaded, "auto", baselines=True) as (problem, settings):
        players = problem.players.with_lineage(lineage)
        result = replace(problem, players=players).estimate(settings)
    try:
        if out:
            write_result(result, loaded.id_name, out)
    finally:  # After a long run, a full disk should not cost the summary too.
        print(summary(result, loaded.id_name, loaded.notes))
    finish([out], "To keep every value, add --out values.csv.", result.stopped)


@dataclass(frozen=True, kw_only=True)
class _CellMethod(MethodFlags):
    method: Annotated[str, flag("NAME", "auto (default), exact or permutation.")] = "auto"


@dataclass(frozen=True, kw_only=True)
class _CellFlags(ValueFlags):
    method: _CellMethod


def run_cells(
    flags: _CellFlags,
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
    from apportion.cli.summary import cells_summary
    from apportion.valuation.cells import cells_of

    check_outputs(flags.inputs, (out, RESULTS), (plot, PLOTS))
    require_count("show", show)
    loaded = load_table(flags.table, flags.players, flags.files)
    X = loaded.X
    columns = [str(name) for name in getattr(X, "columns", range(X.shape[1]))]
    groups = column_groups(together, columns) if together else None
    with posed(flags, loaded, "never") as (problem, settings):
        result = cells_of(problem, settings, groups)
    try:
        if out:
            write_result(result, loaded.id_name, out)
        if plot:
            from apportion.plots.values import figure_size, heatmap

            write_plot(partial(heatmap, result), figure_size(*result.values.shape), plot)
    finally:
        print(cells_summary(result, loaded.id_name, loaded.notes, show))
    finish([out, plot], "To keep every value, add --out cells.csv.", result.stopped)
