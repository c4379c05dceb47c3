"""What rows hold in a feature, numbers, dates or categories, as colours or as places on an axis."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from pandas.api.types import infer_dtype

from apportion.core.arrays import Array, Floats, Ints
from apportion.plots import style
from apportion.plots.style import label

#: Okabe and Ito's colours, beginning with those least like the scale for numbers, and two more.
PALETTE = (
    style.NEGATIVE, "#56b4e9", "#cc79a7", "#000000", "#e69f00", "#009e73", style.POSITIVE,
    "#f0e442", "#882255", "#999933",
)  # fmt: skip
_SCALE = colormaps["viridis"].with_extremes(bad=style.NEUTRAL)
_MOST_VECTOR_DOTS = 5_000
_GOLDEN = (5**0.5 - 1) / 2  #: its multiples spread evenly


@dataclass(frozen=True, eq=False)
class Paint:
    """A colour for each row, and what the colours stand for."""

    colours: Floats
    numbers: Floats  #: the distinct ones, which are spread evenly over the scale
    key: list[str]  #: the categories, in the order of `PALETTE`
    dated: bool = False  #: whether the numbers are Matplotlib's for dates


def paint(column: Array, values: Floats, most: int) -> Paint:
    """Numbers go by rank, so that outliers take no colours away. `most` categories get one."""
    if (numbers := _numbers(column)) is None:
        codes, names = _categories(column, np.abs(values), most)
        return Paint(to_rgba_array([*PALETTE, style.NEUTRAL])[codes], np.zeros(0), names)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < 2:
        return Paint(_SCALE(np.full(len(column), np.nan)), np.zeros(0), [])
    ranks = np.where(np.isnan(numbers), np.nan, np.searchsorted(distinct, numbers))
    return Paint(_SCALE(ranks / (len(distinct) - 1)), distinct, [], _is_dated(column))


def dots(ax: Axes, x: Floats, y: Floats, colours: Any) -> None:
    """Very many become a picture, also in a vector file."""
    many = len(x) > _MOST_VECTOR_DOTS
    ax.scatter(x, y, s=6 if many else 12, color=colours, linewidths=0, rasterized=many)


def key_entries(paint: Paint, longest: int = 24) -> tuple[list[Line2D], list[str]]:
    """The handles and labels of a legend of categories."""
    colours = PALETTE[: len(paint.key)]
    handles = [Line2D([], [], color=colour, marker="o", ms=4, ls="") for colour in colours]
    return handles, [label(name, longest=longest) for name in paint.key]


def colour_bar(ax: Axes, title: str) -> Colorbar:
    """Of the scale for numbers, from 0 to 1."""
    scale = ScalarMappable(Normalize(0, 1), _SCALE)
    return ax.figure.colorbar(scale, ax=ax, label=title, aspect=40)


def explain_colours(ax: Axes, paint: Paint, title: str) -> None:
    """A legend or a colour bar, to the right of the axes."""
    if paint.key:
        where: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        ax.legend(*key_entries(paint), title=title, frameon=False, fontsize="small", **where)
    elif last := max(len(paint.numbers) - 1, 0):
        ranks = np.unique(np.linspace(0, last, 5).round().astype(int))
        texts = _tick_texts(paint.numbers[ranks], dated=paint.dated)
        colour_bar(ax, title).set_ticks(list(ranks / last), labels=texts)


def along_x(ax: Axes, column: Array, values: Floats, most: int) -> Floats:
    """Each row's place, on an axis that is labelled to match. `most` categories get their own."""
    jitter = np.arange(len(column)) * _GOLDEN % 1 * 2 - 1
    numbers = None if infer_dtype(column) == "boolean" else _numbers(column)
    if numbers is not None:
        gaps, dated = np.isnan(numbers), _is_dated(column)
        if dated:
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=6))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        if not gaps.any():
            return numbers
        known = numbers[np.isfinite(numbers)]
        low, span = (known.min(), np.ptp(known) or 1.0) if len(known) else (0.0, 1.0)
        ax.set_xlim(low - span / 5, low + 1.05 * span)
        ticks = [tick for tick in ax.get_xticks() if len(known) and low <= tick <= low + span]
        ax.set_xticks([low - span / 8, *ticks], ["gap", *_tick_texts(ticks, dated=dated)])
        return np.where(gaps, low - span / 8 + jitter * span / 50, numbers)
    codes, names = _categories(column, np.ones(len(column)), most)
    means = np.bincount(codes[codes >= 0], values[codes >= 0]) / np.bincount(codes[codes >= 0])
    order, gaps = np.argsort(means, kind="stable"), pd.isna(column)
    texts = {place: label(names[at]) for place, at in enumerate(order)}
    places = np.where(gaps, -1, np.append(np.argsort(order), len(order))[codes])
    texts |= {
        place: text for place, text in ((-1, "gap"), (len(order), "others")) if place in places
    }
    ax.set_xticks(list(texts), texts.values(), rotation=35, ha="right", rotation_mode="anchor")
    return places + 0.3 * jitter


def cell_text(cell: Any) -> str:
    """What one row holds, in brief."""
    if np.all(pd.isna(cell)):
        return "gap"
    if not isinstance(cell, float | np.floating):
        return str(cell)
    return f"{cell:,.0f}" if 1e3 <= abs(float(cell)) < 1e12 else f"{cell:.4g}"


def _tick_texts(numbers: Any, *, dated: bool) -> list[str]:
    if not dated:
        return [f"{number:,.{10 if abs(number) >= 1e3 else 6}g}" for number in numbers]
    return [f"{day:%Y-%m-%d %H:%M}".removesuffix(" 00:00") for day in dates.num2date(numbers)]


def _is_dated(column: Array) -> bool:
    return infer_dtype(column[~pd.isna(column)]) in ("datetime64", "datetime", "date")


def _numbers(column: Array) -> Floats | None:
    """Numbers or dates, with NaN for gaps; None if it holds anything else."""
    if _is_dated(column):
        return dates.date2num(pd.to_datetime(column, utc=True).tz_localize(None).to_numpy())
    if column.dtype.kind in "biuf":
        return column.astype(float)
    cells = np.where(pd.isna(column), np.nan, column.astype(object))
    return cells.astype(float) if all(isinstance(x, Real | np.bool_) for x in cells) else None


def _categories(column: Array, weights: Floats, most: int) -> tuple[Ints, list[str]]:
    """Codes and names of the categories with the most weight. Any other row has the code -1."""
    codes, names = pd.factorize(column)
    totals = np.bincount(codes[codes >= 0], weights[codes >= 0])
    kept, code_of = np.argsort(-totals, kind="stable")[:most], np.full(len(names) + 1, -1)
    code_of[kept] = np.arange(len(kept))
    return code_of[codes], [str(names[at]) for at in kept]
