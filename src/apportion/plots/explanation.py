"""Plots of explained predictions."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError, listing, option, require_count, shown
from apportion.core.printing import counted
from apportion.explaining.explanation import Explanation
from apportion.plots import features, style
from apportion.plots.kinds import require_drawable
from apportion.plots.style import label

_LONGEST_LABEL = 48
_SWARM_BINS = 80
_SWARM_KINDS, _AXIS_KINDS = 4, 15  #: the most categories with a colour, and with a place
_STEP_LABEL: dict[str, Any] = {
    "textcoords": "offset points",
    "va": "center",
    "bbox": {"color": "white", "pad": 1},
}
_SMALL_KEY: dict[str, Any] = {
    "fontsize": 7,
    "frameon": False,
    "handletextpad": 0,
    "columnspacing": 0.6,
    "borderaxespad": 0,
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
    require_drawable("waterfall", result)
    one = _for_row(result, row, output)
    values, base, prediction = one.values[row], one.base_values[row], one.predictions[row]
    order = _largest(np.abs(values), most)
    names, held, single = one.feature_names, one[row].feature_data[0], _single(one)
    labels = [
        f"{names[i]} = {features.cell_text(held[i])}" if single[i] else names[i] for i in order
    ]
    steps, reach = values[order], one.interval()[1][row, order] - values[order]
    if rest := len(values) - len(order):
        labels.append(counted(rest, "other feature"))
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
    """The features with the largest mean absolute value, split by class or other output.

    Parameters
    ----------
    result : Explanation
        What `explain` returned.
    output : label, optional
        As in `Explanation.output`. By default the mean is over all outputs, and a bar shows each
        one's part of it. Two classes mirror each other, and are not told apart.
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
    require_drawable("bar", result)
    chosen = result if output is None else result.output(output)
    totals = chosen.importance.to_numpy()
    order = _largest(totals, most)
    ax = _feature_axes(ax, result.feature_names[order])
    parts = np.abs(np.atleast_3d(chosen.values[:, order])).mean(axis=0).T / len(chosen.output_names)
    if len(parts) <= 2 and np.allclose(parts[0], parts[-1], rtol=1e-4, atol=0):
        bars = ax.barh(np.arange(len(order)), totals[order], 0.7, color=style.POSITIVE)
    else:
        bars = _stack(ax, parts, chosen.output_names)
    ax.bar_label(bars, [f"{total:.3g}" for total in totals[order]], padding=4)
    ax.margins(x=0.14)
    ax.set_xlabel(f"mean |value|{_of(result, chosen)}")
    return ax


def beeswarm(
    result: Explanation, *, output: Hashable = None, most: int = 10, ax: Axes | None = None
) -> Axes:
    """A dot for each row and feature, coloured by the row's number or category there.

    Of a feature's categories, the four with the most value get colours. The rest, gaps and groups
    of columns are grey.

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
    require_drawable("beeswarm", result)
    one = result.output(output)
    order = _largest(one.importance.to_numpy(), most)
    values, data = one.values[:, order].T, one.feature_data[:, order].T
    painted = [features.paint(*line, _SWARM_KINDS) for line in zip(data, values, strict=True)]
    keyed = np.array([bool(paint.key) for paint in painted])
    ax = _feature_axes(ax, one.feature_names[order], 0.5 if keyed.any() else 0.36)
    span = float(np.ptp(values)) or 1.0
    offsets = np.array([_swarm(line / span) for line in values])
    offsets[keyed] = 0.65 * offsets[keyed] - 0.1  # the key goes below
    heights = np.arange(len(order))[:, None] + offsets
    features.dots(ax, values.ravel(), heights.ravel(), np.vstack([p.colours for p in painted]))
    for place in np.flatnonzero(keyed):
        entries = features.key_entries(painted[place], longest=18)
        key = Legend(ax, *entries, loc="center left", ncols=_SWARM_KINDS, **_SMALL_KEY)
        key.set_bbox_to_anchor((0, place + 0.36), ax.get_yaxis_transform())
        ax.add_artist(key).set_in_layout(False)
    ax.axvline(0, color=style.NEUTRAL, linewidth=1, zorder=0)
    if any(len(paint.numbers) for paint in painted):
        features.colour_bar(ax, "the feature itself").set_ticks([0, 1], labels=["low", "high"])
    ax.set_xlabel(f"value{_of(result, one)}")
    return ax


def dependence(
    result: Explanation,
    feature: Hashable = None,
    *,
    colour: Hashable = None,
    output: Hashable = None,
    ax: Axes | None = None,
) -> Axes:
    """One feature's value in each row, against what the row holds there.

    Categories stand in the order of their mean values, and gaps to the left.

    Parameters
    ----------
    result : Explanation
        What `explain` returned.
    feature : label, optional
        One of `result.feature_names`; by default the most important single column.
    colour : label, optional
        Another feature, to colour the dots by. If the result has interactions, the default is the
        column that interacts most with `feature`.
    output : label, optional
        As in `Explanation.output`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> result = ap.explain(lambda X: X[:, 0] * X[:, 1], [[2, 3], [1, 5]], [[0, 1]])
    >>> ax = ap.plots.dependence(result, 0, colour=1)
    """
    require_drawable("dependence", result)
    one = result.output(output)
    at = _column(one, "feature", feature, one.importance.to_numpy())
    values, data, other = one.values[:, at], one.feature_data, None
    if colour is not None:
        other = _column(one, "colour", colour, np.zeros(data.shape[1]))
    elif one.interactions is not None:
        strengths = np.nan_to_num(np.abs(one.interactions[:, at]).mean(axis=0)) * _single(one)
        strengths[at] = 0
        other = int(strengths.argmax()) if strengths.any() else None
    ax = style.axes(ax, (7, 4.5))
    places = features.along_x(ax, data[:, at], values, _AXIS_KINDS)
    if other is None:
        features.dots(ax, places, values, style.POSITIVE)
    else:
        paint = features.paint(data[:, other], values, len(features.PALETTE))
        features.dots(ax, places, values, paint.colours)
        features.explain_colours(ax, paint, label(one.feature_names[other]))
    ax.axhline(0, color=style.NEUTRAL, linewidth=1, zorder=0)
    ax.spines[["top", "right"]].set_visible(False)
    name = label(one.feature_names[at], longest=_LONGEST_LABEL)
    ax.set(xlabel=name, ylabel=f"value{_of(result, one)}")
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
    require_drawable("overlay", result)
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


def _single(result: Explanation) -> Any:
    """Which features are one column, and so hold one thing in each row."""
    return np.bincount(result.feature_of.ravel()) == 1


def _column(result: Explanation, keyword: str, name: Any, sizes: Floats) -> int:
    """The place of the single column with this name; without one, of the largest."""
    names = result.feature_names.tolist()
    order = _largest(sizes, len(sizes))
    usable = order[_single(result)[order]]
    for at in usable:
        if name is None or names[at] == name:
            return int(at)
    found = "Every feature is a group" if name is None else f"{shown(name)} is no single column"
    choices = listing((names[at] for at in usable), 10) or "an explanation without groups"
    raise InputError(f"{found} with values. Give {option(keyword)} one of {choices}.")


def _stack(ax: Axes, parts: Floats, names: Any) -> Any:
    """Bars of (outputs, features) end to end, with the smallest outputs as one. Gives the last."""
    own = np.sort(_largest(parts.sum(axis=1), len(features.PALETTE)))
    layers = [(label(names[at]), parts[at], features.PALETTE[k]) for k, at in enumerate(own)]
    if rest := len(parts) - len(own):
        layers.append((f"{rest:,} more", np.delete(parts, own, axis=0).sum(axis=0), style.NEUTRAL))
    left, places, bars = np.zeros(parts.shape[1]), np.arange(parts.shape[1]), []
    for _, widths, colour in layers:
        bars.append(ax.barh(places, widths, 0.7, left, color=colour))
        left = left + widths
    names = [name for name, *_ in layers]
    ax.legend(bars, names, title="output", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return bars[-1]


def _feature_axes(ax: Axes | None, labels: Any, inches_each: float = 0.36) -> Axes:
    ax = style.axes(ax, (7.5, 1.2 + inches_each * len(labels)))
    ax.set_yticks(range(len(labels)), [label(text, longest=_LONGEST_LABEL) for text in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _swarm(positions: Floats) -> Floats:
    """Vertical offsets that stack close dots alternately above and below their line."""
    bins = np.round(positions * _SWARM_BINS)
    order = np.argsort(bins, kind="stable")
    depth = np.empty(len(bins))
    depth[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(depth / 2) * (-1) ** depth
    return 0.4 * offsets / max(np.abs(offsets).max(), 5)
