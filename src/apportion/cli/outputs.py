"""The files that subcommands write, and how they end."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import typer

from apportion.core.printing import printable
from apportion.files.options import TABLES

INTERRUPTED = 130  #: the shell's status for Ctrl-C
RESULTS = (*TABLES, ".npz")
PLOTS = (".png", ".svg", ".pdf")


def check_outputs(
    inputs: Iterable[Path | None], *outputs: tuple[Path | None, Collection[str]]
) -> None:
    """Refuse, before the work, a file with the wrong ending or one that would replace another."""
    from apportion.files.writing import check_output

    taken = list(inputs)
    for path, suffixes in outputs:
        if path is not None:
            check_output(path, suffixes, taken)
            taken.append(path)


def write_result(result: Any, id_name: str, path: Path) -> None:
    """Write a result's frame, with its ids under the user's name for them, or store it whole."""
    from apportion.files.writing import naming_failure, write_table

    if path.suffix.lower() == ".npz":
        with naming_failure(path):
            result.save(path)
    else:
        write_table(with_ids(result.to_frame(), id_name), path)


def with_ids(frame: Any, id_name: str) -> Any:
    """The frame with its index as columns."""
    frame = frame.reset_index()
    return frame if id_name in frame else frame.rename(columns={"id": id_name})


def write_plot(draw: Callable[..., Any], inches: tuple[float, float], path: Path) -> None:
    """Write what `draw(ax=...)` draws."""
    from matplotlib.figure import Figure

    from apportion.files.writing import written

    figure = Figure(inches, dpi=150, layout="constrained")
    draw(ax=figure.subplots())
    with written(path) as scratch:
        figure.savefig(scratch)


def finish(paths: Iterable[Path | None], otherwise: str, stopped: str = "exact") -> None:
    """Name the files that were written, or say how to get one. Ctrl-C shows in the status."""
    names = " and ".join(printable(path) for path in paths if path)
    print(f"\nWrote {names}." if names else f"\n{otherwise}")
    if stopped == "interrupted":
        raise typer.Exit(INTERRUPTED)
