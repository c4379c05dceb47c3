"""What all pages share: templates, plots as images, and the writing of the file.

Plots are images inside the page, where nothing that a label holds can act as markup.
"""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import matplotlib.style
from matplotlib.figure import Figure

import apportion
from apportion import plots
from apportion.core.printing import counted
from apportion.core.threads import warnings_sent_to
from apportion.files.writing import written
from apportion.report import wording
from apportion.valuation.retraining import metric_name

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


def render(template: str, **names: Any) -> str:
    """A page from a file in `templates`. Every text in it is escaped."""
    return _templates().get_template(template).render(**names)


def script(name: str) -> tuple[str, str]:
    """A script in `templates`, and the hash by which a page's security policy lets it alone run."""
    text = files("apportion.report").joinpath("templates", name).read_text("utf-8")
    return text, f"sha256-{base64.b64encode(sha256(text.encode()).digest()).decode()}"


def write_html(path: Path, page: str) -> None:
    """Write the whole page, or nothing."""
    with written(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


@cache
def _templates() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("apportion.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in "short", "datum", "score", "change", "span", "like":
        pages.filters[name] = getattr(wording, name)
    pages.filters |= {"counted": counted, "named": metric_name}
    pages.filters |= {"commas": "{:,}".format, "percent": "{:.1%}".format}
    pages.globals |= {"image": image, "plots": plots, "version": apportion.__version__}
    return pages
