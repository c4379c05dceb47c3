"""Plots as images inside the page. In an image, nothing that a label holds can act as markup."""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.figure import Figure

from apportion.core.threads import warnings_sent_to

_WIDTH = 4.5  # inches: half a page, or all of a phone
_INK = "#3d4852"
_SETTINGS = {
    "svg.fonttype": "none",  # the browser's fonts have every script
    "svg.hashsalt": "apportion",
    "font.sans-serif": ["DejaVu Sans", "Helvetica Neue", "Arial"],
    "axes.edgecolor": "#b8c0c8",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
}


def image(plot: Callable[..., Any], *arguments: Any, height: float = 3.0, **options: Any) -> str:
    """The plot as a data URL."""
    svg = io.BytesIO()
    raised: list[Warning] = []
    with mpl.style.context(["default", _SETTINGS]), warnings_sent_to(raised.append):
        figure = Figure((_WIDTH, height), layout="constrained")
        plot(*arguments, ax=figure.subplots(), **options)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    for warning in raised:
        if not re.match("Glyph .* missing|Matplotlib currently does not support", str(warning)):
            warnings.warn(warning, stacklevel=1)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
