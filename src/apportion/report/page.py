"""From findings to HTML. Every table and plot has a bounded size, whatever the data's.

Plots are images inside the page, where nothing that a label holds can act as markup.
"""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import apportion
from apportion import plots
from apportion.cleaning.verdicts import HELPFUL, VERDICTS
from apportion.core.results import IN_RUN
from apportion.core.storage import replacing
from apportion.core.threads import warnings_sent_to
from apportion.files.writing import naming_failure
from apportion.models.adapters import SHARE
from apportion.plots.totals import TierRanges
from apportion.report import wording
from apportion.report.findings import Findings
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


_LISTED = 10  # rows at each end, classes, and half the owners
_MOST_NOTES, _LONGEST_NOTE = 30, 600


def write_page(path: Path, findings: Findings, title: str, notes: Sequence[str]) -> None:
    """Write the whole page, or nothing."""
    page = _render(findings, title, notes)
    with naming_failure(path), replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def _render(findings: Findings, title: str, notes: Sequence[str]) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("apportion.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for spell in wording.short, wording.score, wording.change, wording.counted:
        pages.filters[spell.__name__] = spell
    pages.filters |= {"like": wording.like, "named": metric_name, "commas": "{:,}".format}
    pages.globals |= {"image": image, "plots": plots}
    result, pruning, problem = findings.valuation, findings.pruning, findings._problem
    own_notes = [notes] if isinstance(notes, str) else notes
    all_notes = dict.fromkeys([*own_notes, *result.notes, *pruning.notes])
    return pages.get_template("report.html").render(
        **vars(findings),
        title=title,
        version=apportion.__version__,
        metric=problem.model.score_name(problem.data, problem.options.scoring),
        share=SHARE,
        one_fit=problem.model.one_fit,
        in_run=IN_RUN in result.methods,
        headlines=wording.headlines(findings),
        evidence=pruning.evidence,
        unit=pruning.unit,
        id_name=problem.players.id_name or pruning.unit,
        counts={verdict: count for verdict in VERDICTS if (count := pruning.count(verdict))},
        listed=_LISTED,
        tiers=_tiers(findings),
        owners=_owners(findings),
        worst=_worst(findings),
        best=_best(findings),
        columns={name: _named(column, name) for name, column in findings.against.items()},
        model=problem.model.name,
        training_rows=len(problem.data.train),
        test_rows=problem.data.test and len(problem.data.test),
        seed=findings._seed,
        notes=[wording.short(note, _LONGEST_NOTE) for note in list(all_notes)[:_MOST_NOTES]],
    )


def _named(column: Any, name: str) -> pd.Series:
    """Without its index: its order was checked against the rows, not against `ids`."""
    return pd.Series(column.array if hasattr(column, "iloc") else np.asarray(column), name=name)


def _tiers(findings: Findings) -> list[tuple[Any, ...]]:
    """Name, rows, gain and score."""
    ranges = TierRanges.of(findings.valuation)
    names = [" to ".join(wording.short(name, 40) for name in ends) for ends in ranges.ends]
    rows = ranges.totals(findings.valuation.rows).astype(int)
    return list(zip(names, rows, ranges.gains, ranges.scores, strict=True))


def _owners(findings: Findings) -> list[dict[str, Any]]:
    """The largest owners, and a line for all the others."""
    if findings.statement is None:
        return []
    frame = findings.statement.to_frame().sort_values("share", ascending=False, kind="stable")
    lines = frame[: 2 * _LISTED].reset_index().to_dict("records")
    if len(rest := frame[2 * _LISTED :]):
        sums = {name: rest[name].sum() for name in ("rows", "copies", "share", "amount")}
        others = wording.counted(len(rest), "other")
        lines.append({"owner": others, "amount_low": None, "amount_high": None, **sums})
    return lines


def _worst(findings: Findings) -> list[dict[str, Any]]:
    """The harmful players; if there are none, those with the lowest values."""
    harmful = findings.pruning.harmful(_LISTED)
    if harmful.empty:
        return _players(findings, np.argsort(findings.valuation.values, kind="stable"))
    lines = _players(findings, harmful["position"].to_numpy())
    why = harmful.filter(["label", "suggested_label", "hurts"]).to_dict("records")
    if why:
        lines = [line | reason for line, reason in zip(lines, why, strict=True)]
    return sorted(lines, key=itemgetter("value"))


def _best(findings: Findings) -> list[dict[str, Any]]:
    """The helpful players first, each by value."""
    doubtful = findings.pruning.verdicts != HELPFUL
    return _players(findings, np.lexsort((-findings.valuation.values, doubtful)))


def _players(findings: Findings, ranked: Any) -> list[dict[str, Any]]:
    result = findings.valuation
    return [
        {
            "id": result.ids[player],
            "tier": result.tier_names[result.tier_index[player]],
            "value": result.values[player],
            "verdict": findings.pruning.verdicts[player],
        }
        for player in ranked[:_LISTED]
        if not np.isnan(result.values[player])
    ]
