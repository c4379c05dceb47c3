"""Plots of explained predictions."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, require_count
from apportion.explaining.explanation import Explanation
from apportion.plots import style
from apportion.plots.style import label

_LONGEST_LABEL = 48
_SWARM_BINS = 80
_STEP_LABEL: dict[str, Any] = {
    "textcoords": "offset points",
    "va": "center",
    "bbox": {"color": "white", "pad": 1},
}


def waterfall(
    result: Explanation,
    row: int = 0,
    *,
    output: Hashable = None,
    most: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """The steps from the base value to one row's prediction, with their 95% intervals.

    Parameters
    ----------
    result : Explanation
        What `explain` returned.
    row : int, default 0
        The position of the explained row.
    output : label, optional
        As in `Explanation.output`. Among more than two, the default is the row's largest.
    most : int, default 10
        How many features to draw, largest first.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> result = ap.explain(lambda X: X[:, 0] * X[:, 1], [[2, 3], [1, 5]], [[0, 1]])
    >>> ax = ap.plots.waterfall(result, row=1)
    """
    one = _for_row(result, row, output)
    values, base, prediction = one.values[row], one.base_values[row], one.predictions[row]
    order = _largest(np.abs(values), most)
    labels = [_with_data(one.feature_names[i], one.feature_data[row, i]) for i in order]
    steps, reach = values[order], one.interval()[1][row, order] - values[order]
    if rest := len(values) - len(order):
        labels.append(f"{rest:,} other feature{'s' * (rest > 1)}")
        steps, reach = np.append(steps, prediction - base - steps.sum()), np.append(reach, 0.0)
    ax = _feature_axes(ax, labels)
    places, ends = np.arange(len(steps)), base + np.cumsum(steps[::-1])[::-1]
    colours = np.where(steps < 0, style.NEGATIVE, style.POSITIVE)
    ax.barh(places, steps, left=ends - steps, height=0.7, color=colours)
    ax.hlines(places, ends - reach, ends + reach, color="black", linewidth=1)
    for place, step, edge in zip(
        places, steps, np.maximum(ends - steps, ends + reach), strict=True
    ):
        ax.annotate(f"{step:+.3g}", (edge, place), (4, 0), **_STEP_LABEL)
    ax.axvline(base, color=style.NEUTRAL, linestyle="--", linewidth=1, zorder=0)
    ax.axvline(prediction, color=style.NEUTRAL, linewidth=1, zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.22)
    ax.set_xlabel(f"from base value {base:.4g} to prediction {prediction:.4g}{_of(result, one)}")
    return ax


def bar(
    result: Explanation, *, output: Hashable = None, most: int = 10, ax: Axes | None = None
) -> Axes:
    """The features with the largest mean absolute value.

    Parameters
    ----------
    result : Explanation
        What `explain` returned.
    output : label, optional
        As in `Explanation.output`. By default the mean is over all outputs.
    most : int, default 10
        How many features to draw, largest first.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> result = ap.explain(lambda X: X[:, 0] * X[:, 1], [[2, 3], [1, 5]], [[0, 1]])
    >>> ax = ap.plots.bar(result)
    """
    chosen = result if output is None else result.output(output)
    order = _largest(chosen.importance.to_numpy(), most)
    ax = _feature_axes(ax, result.feature_names[order])
    bars = ax.barh(
        np.arange(len(order)), chosen.importance.to_numpy()[order], 0.7, color=style.POSITIVE
    )
    ax.bar_label(bars, fmt="%.3g", padding=4)
    ax.margins(x=0.14)
    ax.set_xlabel(f"mean |value|{_of(result, chosen)}")
    return ax


def beeswarm(
    result: Explanation, *, output: Hashable = None, most: int = 10, ax: Axes | None = None
) -> Axes:
    """A dot for each row and feature, coloured by the row's number there. Text is grey.

    Parameters
    ----------
    result : Explanation
        What `explain` returned.
    output : label, optional
        As in `Explanation.output`.
    most : int, default 10
        How many features to draw, largest first.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> result = ap.explain(lambda X: X[:, 0] * X[:, 1], [[2, 3], [1, 5]], [[0, 1]])
    >>> ax = ap.plots.beeswarm(result)
    """
    one = result.output(output)
    order = _largest(one.importance.to_numpy(), most)
    ax = _feature_axes(ax, one.feature_names[order])
    values, data = one.values[:, order].T, one.feature_data[:, order].T
    span = float(np.ptp(values)) or 1.0
    dots = ax.scatter(
        values.ravel(),
        np.concatenate([place + _swarm(line / span) for place, line in enumerate(values)]),
        c=np.concatenate([_levels(column) for column in data]),
        s=12,
        linewidths=0,
        cmap=colormaps["viridis"].with_extremes(bad=style.NEUTRAL),
        vmin=0,
        vmax=1,
        plotnonfinite=True,
    )
    ax.axvline(0, color=style.NEUTRAL, linewidth=1, zorder=0)
    key = ax.figure.colorbar(dots, ax=ax, label="the feature itself", aspect=40)
    key.set_ticks([0, 1], labels=["low", "high"])
    ax.set_xlabel(f"value{_of(result, one)}")
    return ax


def overlay(
    result: Explanation, row: int = 0, *, output: Hashable = None, ax: Axes | None = None
) -> Axes:
    """One image in grey, under the value of each pixel's feature.

    Parameters
    ----------
    result : Explanation
        Of images, with any channels last.
    row : int, default 0
        The position of the explained row.
    output : label, optional
        As in `Explanation.output`. Among more than two, the default is the row's largest.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> import numpy as np
    >>> images = np.eye(4)[None]
    >>> result = ap.explain(lambda X: X.sum(axis=(1, 2)), images, 0 * images, patch=2)
    >>> ax = ap.plots.overlay(result)
    """
    if result.feature_of.ndim not in (2, 3):
        raise InputError(
            f"The explained rows have shape {result.feature_of.shape}. An overlay needs images: "
            "(height, width) or (height, width, channels)."
        )
    one = _for_row(result, row, output)
    owners = np.sort(np.atleast_3d(one.feature_of), axis=2)
    # A feature that spans a pixel's channels counts once.
    heat = (one.values[row][owners] * (np.diff(owners, axis=2, prepend=-1) > 0)).sum(axis=2)
    ax = style.axes(ax, (5.5, 4.5))
    ax.imshow(np.atleast_3d(one.data[row]).mean(axis=2), cmap="gray_r", interpolation="nearest")
    layer = ax.imshow(heat, alpha=0.7, interpolation="nearest", **style.diverging(heat))
    ax.figure.colorbar(layer, ax=ax, label=f"value{_of(result, one)}")
    ax.set(xticks=[], yticks=[])
    return ax


def _for_row(result: Explanation, row: int, output: Any) -> Explanation:
    if not isinstance(row, int | np.integer) or not -len(result) <= row < len(result):
        raise InputError(f"row is {row!r}. Give a position from 0 to {len(result) - 1:,}.")
    if output is None and len(result.output_names) > 2:
        output = result.output_names[np.argmax(result.predictions[row])]
    return result.output(output)


def _of(result: Explanation, chosen: Explanation) -> str:
    """Which output is shown, where there was a choice."""
    return "" if chosen is result else f", for output {style.literal(chosen.output_names[0])}"


def _largest(sizes: Floats, most: int) -> Ints:
    require_count("most", most)
    return np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(~np.isnan(sizes)))]


def _feature_axes(ax: Axes | None, labels: Any) -> Axes:
    ax = style.axes(ax, (7.5, 1.2 + 0.36 * len(labels)))
    ax.set_yticks(range(len(labels)), [label(text, longest=_LONGEST_LABEL) for text in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _with_data(name: Any, held: Any) -> str:
    if not isinstance(held, float | np.floating):
        return f"{name} = {held}"
    if np.isnan(held):
        return str(name)
    return f"{name} = {held:,.0f}" if 1e3 <= abs(float(held)) < 1e12 else f"{name} = {held:.4g}"


def _swarm(positions: Floats) -> Floats:
    """Vertical offsets that stack close dots alternately above and below their line."""
    bins = np.round(positions * _SWARM_BINS)
    order = np.argsort(bins, kind="stable")
    depth = np.empty(len(bins))
    depth[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(depth / 2) * (-1) ** depth
    return 0.4 * offsets / max(np.abs(offsets).max(), 5)


def _levels(column: Array) -> Floats:
    """Each number's rank from 0 to 1, so that outliers take no colours away; else NaN."""
    numbers = np.array([x if isinstance(x, Real | np.bool_) else np.nan for x in column], float)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < 2:
        return np.full(len(column), np.nan)
    return np.interp(numbers, distinct, np.linspace(0, 1, len(distinct)))
