"""What all plots share: colours, axes and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from numpy.typing import ArrayLike

#: Vermilion and blue from the Okabe-Ito palette, which colour-blind readers can tell apart.
NEGATIVE, POSITIVE = "#d55e00", "#0072b2"
NEUTRAL = "#8c8c8c"  #: for guide lines, and for whatever has no value
#: Light grey in the middle, so that a zero still shows on white paper.
DIVERGING = LinearSegmentedColormap.from_list(
    "apportion", [NEGATIVE, "#e8e8e8", POSITIVE], N=255
).with_extremes(bad=NEUTRAL)


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The caller's axes, or those of a new figure of this size in inches."""
    if ax is not None:
        return ax
    # Only here, so that drawing on the caller's own figure never starts a window system.
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def diverging(values: ArrayLike) -> dict[str, Any]:
    """Keywords for `scatter` or `imshow`: a colour scale that spans the values, centred on zero."""
    sizes = np.abs(np.asarray(values, dtype=np.float64))
    reach = float(sizes.max(initial=0.0, where=np.isfinite(sizes))) or 1.0
    return {"cmap": DIVERGING, "norm": Normalize(-reach, reach)}


def literal(text: Any) -> str:
    """A user's text as Matplotlib should be given it, so that dollar signs start no formula."""
    return str(text).replace("$", r"\$")


def label(*texts: Any, longest: int = 24) -> str:
    """A user's text, or a range of two, on one short line."""
    room = longest // len(texts)
    lines = ("".join(c if c.isprintable() else " " for c in str(text)) for text in texts)
    return literal(" to ".join(t if len(t) <= room else f"{t[: room - 1]}…" for t in lines))


def named_rows(ax: Axes | None, names: Sequence[str], inches_each: float = 0.3) -> Axes:
    """Axes for horizontal bars, with the first name at the top."""
    ax = axes(ax, (6, 1.2 + inches_each * len(names)))
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.axvline(0, color=NEUTRAL, lw=0.8)
    ax.locator_params(axis="x", nbins=4)
    return ax


def figures_beside(ax: Axes, places: Any, ends: Any, texts: Sequence[str]) -> None:
    """Write a text to the right of each bar, and make room for it."""
    for place, end, text in zip(places, np.fmax(ends, 0), texts, strict=True):
        ax.annotate(text, (end, place), (4, 0), textcoords="offset points", va="center", size=9)
    left, right = ax.dataLim.intervalx.clip([-np.inf, 0], [0, np.inf])
    width = (right - left) or 1.0
    ax.set_xlim(left - 0.02 * width, right + 0.3 * width)


def legend_above(ax: Axes) -> None:
    """A legend of two entries, where it hides no bar."""
    ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def by_sign(values: Any) -> list[str]:
    """A colour for each value."""
    return [NEGATIVE if value < 0 else POSITIVE for value in values]
