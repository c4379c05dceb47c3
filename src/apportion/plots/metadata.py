"""Values against anything else that is known about the rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from apportion.cleaning.verdicts import normal_reach
from apportion.core.arrays import Array, Floats, Ints
from apportion.core.columns import title
from apportion.core.errors import InputError
from apportion.core.results import Valuation
from apportion.plots import style
from apportion.plots.style import bulk, by_sign, label, legend_above, named_rows, valued
from apportion.valuation.problem import require_players_order

_MOST_CATEGORIES = 12
_BINS = 12
_MOST_DOTS = 1500


def against(
    result: Valuation | Any, column: Any, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The mean value along a column of numbers or dates, or for each of its categories.

    Args:
        result: A valuation, or one value per row. Rows without a value are left out.
        column: One entry per row.
        level: The confidence of each mean's interval, with the rows taken as independent.
    """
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
    least, most = bulk(values)
    some = some[(least <= values[some]) & (values[some] <= most)]
    ax.plot(x[some], values[some], ".", ms=5, color=style.NEUTRAL, alpha=0.35, mec="none")
    ax.axhline(0, color=style.NEUTRAL, lw=0.8)
    low, high = mean - errors * error, mean + errors * error
    ax.fill_between(middle, low, high, color=style.POSITIVE, alpha=0.25, lw=0)
    ax.plot(middle, mean, "o-", ms=4, color=style.POSITIVE, label="mean")
    return _finish(ax, entries, name, "value")


def extremes(
    result: Valuation | Any, column: Any, share: float = 0.2, *, ax: Axes | None = None
) -> Axes:
    """How a column is spread among this share of the rows with the lowest and highest values."""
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


def _paired(result: Any, column: Any) -> tuple[Floats, pd.Series]:
    values = valued(result)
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
