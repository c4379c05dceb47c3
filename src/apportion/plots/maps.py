"""The values of a table's cells, as a heat map.

Points in the plane, coloured by value.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, require_count
from apportion.core.results import Valuation
from apportion.games.hull import coordinates
from apportion.plots import style
from apportion.plots.style import label
from apportion.valuation.cells import CellValuation

_SHOWN = 40
_LONGEST_LABEL = 28


def heatmap(
    result: CellValuation, *, rows: int = _SHOWN, columns: int = _SHOWN, ax: Axes | None = None
) -> Axes:
    """Cells coloured by value. Of a larger table, the rows and columns with the lowest cells.

    Those come lowest first. A table that fits keeps its own order.
    """
    require_count("rows", rows)
    require_count("columns", columns)
    valued = np.flatnonzero(~np.isnan(result.values[:, 0]))
    down = valued[_lowest(result.values[valued].min(axis=1), rows)]
    across = _lowest(result.values[down].min(axis=0), columns)
    values = result.values[np.ix_(down, across)]

    ax = style.axes(ax, figure_size(len(down), len(across)))
    image = ax.imshow(values, aspect="auto", interpolation="nearest", **style.diverging(values))
    ax.figure.colorbar(image, ax=ax, label="value")
    ax.set_yticks(*_ticks(result.ids[down]), fontsize="small")
    ax.set_xticks(*_ticks(result.columns[across]), fontsize="small", rotation=90)
    counts = ("rows", len(down), len(valued)), ("columns", len(across), len(result.columns))
    if cut := [f"{some:,} of {total:,} {noun}" for noun, some, total in counts if some < total]:
        ax.set_title(f"The {' and '.join(cut)} with the lowest cells", fontsize="medium")
    return ax


def figure_size(rows: int, columns: int) -> tuple[float, float]:
    """Inches that leave room for the labels of a table of this shape."""
    return 4.5 + 0.2 * min(columns, _SHOWN), 3 + 0.16 * min(rows, _SHOWN)


def _lowest(minima: Floats, most: int) -> Ints:
    return (
        np.argsort(minima, kind="stable")[:most] if len(minima) > most else np.arange(len(minima))
    )


def _ticks(names: Array) -> tuple[range, list[str]]:
    """Evenly spaced places, and their labels."""
    places = range(0, len(names), -(-len(names) // _SHOWN))
    return places, [label(names[place], longest=_LONGEST_LABEL) for place in places]


def points(result: Valuation, positions: Any, *, ax: Axes | None = None) -> Axes:
    """The players at their (x, y) positions, coloured by value. One without a value is a cross."""
    xy = coordinates(positions)
    if len(xy) != len(result):
        raise InputError(
            f"There are {len(xy):,} points. Give one for each of the {len(result):,} players."
        )
    ax = style.axes(ax)
    size = float(np.clip(12_000 / len(xy), 6, 40))
    unvalued = np.isnan(result.values)
    ax.scatter(xy[unvalued, 0], xy[unvalued, 1], size / 2, style.NEUTRAL, marker="x", lw=0.6)
    largest_on_top = np.argsort(np.abs(result.values))[: np.count_nonzero(~unvalued)]
    (x, y), values = xy[largest_on_top].T, result.values[largest_on_top]
    scale = style.diverging(values)
    # In a crowd, the few points that hold most of the value must not be specks.
    sizes = size + (80 - size) * np.abs(values) / scale["norm"].vmax
    dots = ax.scatter(x, y, sizes, values, edgecolors=style.NEUTRAL, lw=size / 100, **scale)
    bar = ax.figure.colorbar(dots, ax=ax, label="value")
    bar.ax.set_ylim(bottom=min(values.min(), 0.0))
    names = list(getattr(positions, "columns", ["x", "y"]))
    ax.set(xlabel=style.literal(names[0]), ylabel=style.literal(names[1]))
    return ax
