"""Plots as images inside the page. In an image, nothing that a label holds can act as markup.

From findings to HTML. Every table and plot has a bounded size, whatever the data's.
"""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable, Sequence
from operator import itemgetter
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
from apportion.core.threads import warnings_sent_to
from apportion.plots.totals import TierRanges
from apportion.report import wording
from apportion.report.findings import Findings
from apportion.valuation.problem import Study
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


def render(findings: Findings, study: Study, title: str, notes: Sequence[str]) -> str:
    """The whole page."""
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
    result, pruning, metric = findings.valuation, findings.pruning, wording.valued_metric(study)
    own_notes = [notes] if isinstance(notes, str) else notes
    all_notes = dict.fromkeys([*own_notes, *result.notes, *pruning.notes])
    return pages.get_template("report.html").render(
        **vars(findings),
        title=title,
        version=apportion.__version__,
        metric=metric,
        share=wording.SHARE,
        headlines=wording.headlines(findings),
        evidence=pruning.evidence,
        unit=pruning.unit,
        id_name=_id_name(study) or pruning.unit,
        counts={verdict: count for verdict in VERDICTS if (count := pruning.count(verdict))},
        listed=_LISTED,
        tiers=_tiers(findings),
        owners=_owners(findings),
        worst=_worst(findings),
        best=_best(findings),
        columns={name: _named(column, name) for name, column in findings.against.items()},
        model=wording.model_name(study["model"]),
        training_rows=len(study.ids),
        test_rows=None if study.data.test is None else len(study.data.test),
        seed=study["rng"],
        notes=[wording.short(note, _LONGEST_NOTE) for note in list(all_notes)[:_MOST_NOTES]],
    )


def _id_name(study: Study) -> Any:
    """The name of the column or index that names the players, if it has one."""
    namers = study["groups"], study["ids"], getattr(study["X"], "index", ())
    return getattr(next(namer for namer in namers if namer is not None), "name", None)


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
