"""Plots of single values: their spread, and where they lie in a column, a plane or a table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator

from apportion.cleaning.verdicts import normal_reach
from apportion.core.arrays import Array, ColumnLike, Floats, Ints, TableLike
from apportion.core.columns import title
from apportion.core.errors import InputError, require_count
from apportion.core.results import Valuation
from apportion.data.players import require_players_order
from apportion.games.hull import coordinates
from apportion.plots import style
from apportion.plots.kinds import require_drawable
from apportion.plots.style import by_sign, label, legend_above, named_rows
from apportion.valuation.cells import CellValuation

_HISTOGRAM_BARS = 50
_BINS = 12  #: along a column
_MOST_CATEGORIES = 12
_MOST_DOTS = 1500
_SHOWN = 40  #: rows or columns of a heat map
_LONGEST_LABEL = 28


def distribution(result: Valuation | ColumnLike, *, ax: Axes | None = None) -> Axes:
    """A histogram of the values, with an edge at 0. The outermost bars hold the far outliers.

    Parameters
    ----------
    result : Valuation or array-like
        A valuation, or one value per row. Rows without a value are left out.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> ax = ap.plots.distribution([-0.1, 0.2, 0.3, 0.3])
    """
    require_drawable("distribution", result, or_numbers=True)
    values = _values(result)
    values = values[~np.isnan(values)]
    low, high = _bulk(values)
    width = (max(high, 0) - min(low, 0)) / min(_HISTOGRAM_BARS, 4 + len(values)) or 1.0
    steps, counts = np.unique(np.floor(values.clip(low, high) / width), return_counts=True)
    ax = style.axes(ax, (6, 4))
    ax.bar(steps * width, counts, 0.9 * width, align="edge", color=by_sign(steps))
    ax.axvline(0, color=style.NEUTRAL, lw=0.8)
    ax.set(xlabel="value", ylabel="count")
    ax.locator_params(axis="x", nbins=4)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def against(
    result: Valuation | ColumnLike,
    column: ColumnLike,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The mean value along a column of numbers or dates, or for each of its categories.

    Parameters
    ----------
    result : Valuation or array-like
        A valuation, or one value per row. Rows without a value are left out.
    column : array-like
        One number, date or category per row.
    level : float, default 0.95
        The confidence of each mean's interval, with the rows taken as independent.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> ax = ap.plots.against([-0.1, 0.2, 0.3, 0.3], ["web", "web", "shop", "shop"])
    """
    require_drawable("against", result, or_numbers=True)
    values, entries = _paired(result, column)
    errors, name = normal_reach(level), _name(column)
    if (x := _positions(entries)) is None:
        codes, names = _categories(entries)
        mean, error = _means(codes, values)
        ax = named_rows(ax, names)
        ax.barh(range(len(names)), mean, 0.65, xerr=errors * error, color=by_sign(mean))
        ax.set(xlabel="mean value", ylabel=name)
        return ax
    x, values = x[np.isfinite(x)], values[np.isfinite(x)]
    edges = np.quantile(x, np.linspace(0, 1, min(_BINS, max(2, len(x) // 10)) + 1)[1:-1])
    few = len(np.unique(x)) <= _BINS
    codes = np.unique(x if few else np.searchsorted(edges, x), return_inverse=True)[1]
    middle, (mean, error) = _means(codes, x)[0], _means(codes, values)
    ax, some = style.axes(ax, (6, 4)), np.random.default_rng(0).permutation(len(x))[:_MOST_DOTS]
    least, most = _bulk(values)
    some = some[(least <= values[some]) & (values[some] <= most)]
    ax.plot(x[some], values[some], ".", ms=5, color=style.NEUTRAL, alpha=0.35, mec="none")
    ax.axhline(0, color=style.NEUTRAL, lw=0.8)
    low, high = mean - errors * error, mean + errors * error
    ax.fill_between(middle, low, high, color=style.POSITIVE, alpha=0.25, lw=0)
    ax.plot(middle, mean, "o-", ms=4, color=style.POSITIVE, label="mean")
    return _finish(ax, entries, name, "value")


def extremes(
    result: Valuation | ColumnLike,
    column: ColumnLike,
    share: float = 0.2,
    *,
    ax: Axes | None = None,
) -> Axes:
    """How a column is spread among the rows with the lowest and the highest values.

    Parameters
    ----------
    result : Valuation or array-like
        A valuation, or one value per row. Rows without a value are left out.
    column : array-like
        One number, date or category per row.
    share : float, default 0.2
        The share of the rows at each end, up to 0.5.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> ax = ap.plots.extremes([-0.1, 0.2, 0.3, 0.3], [71, 35, 28, 40], share=0.5)
    """
    require_drawable("extremes", result, or_numbers=True)
    if not 0 < share <= 0.5:
        raise InputError(f"share is {share!r}. Give a number above 0, up to 0.5.")
    values, entries = _paired(result, column)
    shuffled = np.random.default_rng(0).permutation(len(values))  # so that ties favour no rows
    rising, count = shuffled[np.argsort(values[shuffled])], max(1, round(share * len(values)))
    ends = (
        (f"lowest {share:.0%}", rising[:count], style.NEGATIVE),
        (f"highest {share:.0%}", rising[-count:], style.POSITIVE),
    )
    if (x := _positions(entries)) is None:
        codes, names = _categories(entries)
        ax = named_rows(ax, names, 0.45)
        for shift, (name, rows, colour) in zip((-0.2, 0.2), ends, strict=True):
            counts = np.bincount(codes[rows], minlength=len(names))
            ax.barh(np.arange(len(names)) + shift, counts, 0.38, color=colour, label=name)
        ax.set(xlabel="rows", ylabel=_name(column))
        legend_above(ax)
        return ax
    ax, edges = style.axes(ax, (6, 4)), np.histogram_bin_edges(x[np.isfinite(x)], _BINS)
    for name, rows, colour in ends:
        counts = np.histogram(x[rows], edges)[0]
        ax.stairs(counts, edges, fill=True, color=colour, alpha=0.2)
        ax.stairs(counts, edges, color=colour, lw=1.8, label=name)
    ax.margins(y=0.25)
    ax.locator_params(axis="y", integer=True)
    return _finish(ax, entries, _name(column), "rows")


def points(result: Valuation, positions: TableLike, *, ax: Axes | None = None) -> Axes:
    """The players in the plane, coloured by value. One without a value is a cross.

    Parameters
    ----------
    result : Valuation
        The players' values.
    positions : array-like of shape (players, 2)
        Each player's x and y. A frame's columns name the axes.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> result = ap.shapley(ap.games.Airport([1, 2, 4]))
    >>> ax = ap.plots.points(result, [[0, 0], [1, 0], [0, 1]])
    """
    require_drawable("points", result)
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


def heatmap(
    result: CellValuation, *, rows: int = _SHOWN, columns: int = _SHOWN, ax: Axes | None = None
) -> Axes:
    """The cells of a table, coloured by value.

    Parameters
    ----------
    result : CellValuation
        What `value_cells` returned.
    rows, columns : int, default 40
        The most to draw. A table that fits keeps its order. Of a larger one, those with the lowest
        cells are drawn, lowest first.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> X, y = [[0, 1], [1, 1], [4, 0], [5, 1]], [0, 0, 1, 1]
    >>> ax = ap.plots.heatmap(ap.value_cells(X, y, [[0, 0], [5, 0]], [0, 1]))
    """
    require_drawable("heatmap", result)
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


def _values(result: Valuation | ColumnLike) -> Floats:
    """The values of a result, or the given numbers, of which at least one is not NaN."""
    try:
        values = np.asarray(result.values if isinstance(result, Valuation) else result, np.float64)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.ndim != 1 or np.isnan(values).all():
        raise InputError("There are no values to draw. Give a valuation, or one number per row.")
    return values


def _bulk(values: Floats) -> tuple[float, float]:
    """The range of the values without far outliers, which would squeeze the rest into a line."""
    low, high = np.quantile(values, [0.01, 0.99])
    spread = high - low or np.inf
    return max(values.min(), low - spread / 2), min(values.max(), high + spread / 2)


def _paired(result: Any, column: Any) -> tuple[Floats, pd.Series]:
    values = _values(result)
    require_players_order(column, "column", result)
    if np.shape(column) != values.shape:
        raise InputError(
            f"{title(column, 'column')} has shape {np.shape(column)}. Give one entry for each of "
            f"the {len(values):,} values."
        )
    entries = pd.Series(column if hasattr(column, "iloc") else np.asarray(column)).infer_objects()
    return values[~np.isnan(values)], entries[~np.isnan(values)]


def _name(column: Any) -> str:
    return label(getattr(column, "name", None) or "")


def _positions(entries: pd.Series) -> Floats | None:
    """Where numbers or dates lie along an axis; None for anything else."""
    if entries.dtype.kind == "M":
        x = date2num(entries.dt.tz_localize(None).to_numpy())
    elif entries.dtype.kind in "iuf":
        x = entries.to_numpy(np.float64, na_value=np.nan)
    else:
        return None
    return x if np.isfinite(x).any() else None


def _categories(entries: pd.Series) -> tuple[Ints, list[str]]:
    """Codes and names: the commonest first, and all beyond a dozen as one."""
    codes, distinct = pd.factorize(entries, use_na_sentinel=False)
    commonest = np.argsort(-np.bincount(codes), kind="stable")
    names = [
        "(missing)" if pd.isna(n) else label(n) for n in distinct[commonest[:_MOST_CATEGORIES]]
    ]
    if len(distinct) > _MOST_CATEGORIES:
        names[-1] = f"({len(distinct) - len(names) + 1:,} others)"
    return np.argsort(commonest)[codes].clip(max=len(names) - 1), names


def _means(codes: Ints, values: Floats) -> tuple[Array, Array]:
    """Each group's mean, and its standard error."""
    groups = pd.Series(values).groupby(codes)
    return groups.mean().to_numpy(), groups.sem().fillna(0).to_numpy()


def _finish(ax: Axes, entries: pd.Series, xlabel: str, ylabel: str) -> Axes:
    if entries.dtype.kind == "M":
        ax.xaxis.set_major_locator(days := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(days))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.legend(frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _lowest(minima: Floats, most: int) -> Ints:
    return (
        np.argsort(minima, kind="stable")[:most] if len(minima) > most else np.arange(len(minima))
    )


def _ticks(names: Array) -> tuple[range, list[str]]:
    """Evenly spaced places, and their labels."""
    places = range(0, len(names), -(-len(names) // _SHOWN))
    return places, [label(names[place], longest=_LONGEST_LABEL) for place in places]
