"""Plots of what needs cleaning: the sources and periods, and the rows themselves."""

from __future__ import annotations

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from apportion.cleaning.reviewed import Review
from apportion.cleaning.slices import Slices
from apportion.core.arrays import ColumnLike, Ints, TableLike
from apportion.core.columns import column
from apportion.core.errors import InputError, require_choice, require_count
from apportion.core.results import Valuation
from apportion.data.players import require_players_order
from apportion.data.previews import Previews
from apportion.plots import style
from apportion.plots.kinds import require_drawable
from apportion.plots.style import label, named_rows

_MOST_BARS, _MOST_TICKS = 12, 4
_MOST_TILES, _ACROSS, _SIDE = 100, 6, 160
_CAPTION = 0.45  #: of a picture's height
_LINE, _LINES = 80, 2  #: the characters in a line of text, and the lines for a row


def slices(result: Slices, show: str = "rate", *, ax: Axes | None = None) -> Axes:
    """Each period, or each of the 12 most doubtful sources, with its interval. Bad ones are orange.

    Parameters
    ----------
    result : Slices
        What `Review.by` returned.
    show : {"rate", "worth"}, default "rate"
        The share of wrong labels, or the worth of 100 rows.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> X, row = np.random.default_rng(0).normal(size=(300, 1)), np.arange(300)
    >>> ax = ap.plots.slices(ap.review(X, (X[:, 0] > 0) ^ (row % 9 == 0)).by(row % 3))
    """
    require_drawable("slices", result)
    require_choice("show", show, ("rate", "worth"))
    shown = result.leading(len(result) if result.period else _MOST_BARS)
    scale = 1 if show == "rate" else 100 / result.rows[shown]
    middle, low, high = (
        getattr(result, show + end)[shown] * scale for end in ("", "_low", "_high")
    )
    names, places = [label(name) for name in result.names[shown]], np.arange(len(shown))
    colours = [style.NEGATIVE if bad else style.POSITIVE for bad in result.bad[shown]]
    if result.period:
        ax, step = style.axes(ax, (6, 4)), math.ceil(len(shown) / _MOST_TICKS)
        ax.vlines(places, low, high, colours, lw=1.5)
        ax.scatter(places, middle, min(30, 1000 / len(shown)), colours, clip_on=False)
        ax.axhline(0, color=style.NEUTRAL, lw=0.8)
        ax.set_xticks(places[::step], names[::step])
        ax.spines[["top", "right"]].set_visible(False)
    else:
        ax = named_rows(ax, names)
        ax.hlines(places, low, high, colours, lw=1.5)
        ax.scatter(middle, places, 30, colours, zorder=3)
    axis = ax.yaxis if result.period else ax.xaxis
    axis.set_label_text("wrong labels" if show == "rate" else "worth of 100 rows")
    if show == "rate":
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.3g}%"))
    return ax


def gallery(
    result: Review | Valuation,
    X: TableLike | None = None,
    y: ColumnLike | None = None,
    *,
    most: int = 12,
    best: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The pictures, or else the texts, of the worst rows: the most doubtful, or the least valuable.

    Parameters
    ----------
    result : Review or Valuation
        A review, or the values of single rows.
    X : table or array-like, optional
        The rows' pictures or texts. A review has its own, unless it was given their embeddings.
    y : array-like, optional
        Labels to write beside a valuation's rows.
    most : int, default 12
        How many rows to show, up to 100.
    best : bool, default False
        Show the other end: the surest labels, or the highest values.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> from sklearn.datasets import load_digits
    >>> X, y = (part[:200] for part in load_digits(return_X_y=True))
    >>> ax = ap.plots.gallery(ap.value_data(X, y), X.reshape(-1, 8, 8), y)
    """
    require_drawable("gallery", result)
    require_count("most", most)
    if most > _MOST_TILES:
        raise InputError(f"most is {most:,}, and a gallery holds {_MOST_TILES}. Ask for fewer.")
    previews = _previews(result, X)
    rows, captions = _captioned(result, y, most, best)
    if pictures := previews.pictures(rows, _SIDE):
        return _draw_pictures(pictures, captions, ax)
    if texts := previews.texts(rows):
        return _draw_texts(texts, captions, ax)
    raise InputError(
        "The rows hold no pictures and no free text. Give those as X: a column of texts or of "
        "paths, or an array of shape (rows, height, width)."
    )


def _previews(result: Review | Valuation, X: Any) -> Previews:
    if X is None:
        if not isinstance(result, Review):
            raise InputError("A valuation holds no rows. Give their pictures or texts as X.")
        return Previews.of(result._problem.given, result._problem.coding.encoding)
    require_players_order(X, "X", result)
    previews = Previews.of(X)
    if (rows := previews.features.shape[0]) != len(result.ids):
        raise InputError(f"X has {rows:,} rows. Give one for each of the {len(result.ids):,} ids.")
    return previews


def _captioned(
    result: Review | Valuation, y: Any, most: int, best: bool
) -> tuple[Ints, list[tuple[str, str]]]:
    """The rows to show; for each what it is labelled, and its id with a figure."""
    if isinstance(result, Review):
        rows = result.order[:: -1 if best else 1][:most]
        suggested = [f" → {_name(other)}" * (not best) for other in result.suggested[rows]]
        labels = [
            _name(own) + other for own, other in zip(result.labels[rows], suggested, strict=True)
        ]
        figures = [f"{chance:.0%}" for chance in result.chance[rows]]
    else:
        require_players_order(y, "y", result)
        ranked = np.argsort(-result.values if best else result.values, kind="stable")[:most]
        rows = ranked[~np.isnan(result.values[ranked])]
        labels = [""] * len(rows) if y is None else [*map(_name, column(y, "y", len(result))[rows])]
        figures = [f"{value:+.2g}" for value in result.values[rows]]
    named = map("{}: {}".format, map(_name, result.ids[rows]), figures)
    return rows, list(zip(labels, named, strict=True))


def _name(item: Any) -> str:
    return label(f"{item:.4g}" if isinstance(item, float) else item, longest=12)


def _draw_pictures(pictures: list[Any], captions: list[tuple[str, str]], ax: Axes | None) -> Axes:
    across = min(len(pictures), max(_ACROSS, math.isqrt(len(pictures))))
    height = math.ceil(len(pictures) / across) * (1 + _CAPTION)
    ax = style.axes(ax, (1.5 * across, 1.3 * height))
    for at, (picture, (labelled, named)) in enumerate(zip(pictures, captions, strict=True)):
        x, y = 1.15 * (at % across + 0.5), at // across * (1 + _CAPTION) + 0.5
        wide, high = np.divide(picture.size, 2 * max(picture.size))
        ax.imshow(picture, extent=(x - wide, x + wide, y + high, y - high), interpolation="nearest")
        ax.text(x, y + 0.55, labelled, ha="center", va="top", size=8, weight="bold")
        ax.text(x, y + 0.7, named, ha="center", va="top", size=8)
    ax.set(xlim=(0, 1.15 * across), ylim=(height, 0))
    ax.set_axis_off()
    return ax


def _draw_texts(texts: list[str], captions: list[tuple[str, str]], ax: Axes | None) -> Axes:
    ax = style.axes(ax, (8.5, 0.2 + 0.42 * len(texts)))
    for at, (text, (labelled, named)) in enumerate(zip(texts, captions, strict=True)):
        lines = textwrap.wrap(text[: 4 * _LINE], _LINE, max_lines=_LINES, placeholder="…")
        ax.text(0, at, labelled, va="top", size=9, weight="bold")
        ax.text(0, at + 0.37, named, va="top", size=8)
        ax.text(0.27, at, "\n".join(label(one, longest=_LINE) for one in lines), va="top", size=9)
    ax.set(xlim=(0, 1), ylim=(len(texts), 0))
    ax.set_axis_off()
    return ax
