"""From findings to HTML. Every table and plot has a bounded size, whatever the data's."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from apportion.cleaning.verdicts import HELPFUL, VERDICTS
from apportion.core.printing import counted
from apportion.core.results import IN_RUN
from apportion.models.adapters import SHARE
from apportion.plots.totals import TierRanges
from apportion.report import wording
from apportion.report.findings import Findings
from apportion.report.html import render, script, write_html
from apportion.report.suspects import Suspects

_LISTED = 10  # rows at each end, classes, and half the owners
_MOST_NOTES, _LONGEST_NOTE = 30, 600


def write_page(
    path: Path, findings: Findings, title: str, notes: Sequence[str], *, features: bool
) -> None:
    """Write the whole page, or nothing."""
    result, pruning, problem = findings.valuation, findings.pruning, findings._problem
    own_notes = [notes] if isinstance(notes, str) else notes
    review = findings.review
    parts: list[Any] = [result, pruning, *filter(None, [review]), *findings.slices.values()]
    found = [note for part in parts for note in part.notes]
    all_notes = dict.fromkeys([*own_notes, *findings._notes, *found])
    values = None if problem.players.grouped else result.values
    page = render(
        "report.html",
        **vars(findings),
        title=title,
        metric=problem.model.score_name(problem.data, problem.options.scoring),
        share=SHARE,
        one_fit=problem.model.one_fit,
        in_run=IN_RUN in result.methods,
        headlines=wording.headlines(findings),
        evidence=pruning.evidence,
        suspects=review and Suspects.of(review, values, findings._divisions, features),
        script=script("report.js"),
        unit=pruning.unit,
        id_name=problem.players.id_name or pruning.unit,
        index_name=getattr(getattr(problem.given, "index", None), "name", None) or "row",
        counts={verdict: count for verdict in VERDICTS if (count := pruning.count(verdict))},
        listed=_LISTED,
        tiers=_tiers(findings),
        owners=_owners(findings),
        pay_notes=[
            note for note in getattr(findings.statement, "notes", ()) if note not in all_notes
        ],
        worst=_worst(findings),
        best=_best(findings),
        columns={name: _named(column, name) for name, column in findings.against.items()},
        model=problem.model.name,
        training_rows=len(problem.data.train),
        test_rows=len(problem.hold_out.tests if problem.hold_out else problem.data.test or ()),
        seed=findings._seed,
        notes=[wording.short(note, _LONGEST_NOTE) for note in list(all_notes)[:_MOST_NOTES]],
    )
    write_html(path, page)


def _named(column: Any, name: str) -> pd.Series:
    """Without its index: its order was checked against the rows, not against `ids`."""
    return pd.Series(column.array if hasattr(column, "iloc") else np.asarray(column), name=name)


def _tiers(findings: Findings) -> list[tuple[Any, ...]]:
    """Name, rows, gain, any interval, and score."""
    ranges = TierRanges.of(findings.valuation)
    names = [" to ".join(wording.short(name, 40) for name in ends) for ends in ranges.ends]
    rows = ranges.totals(findings.valuation.rows).astype(int)
    ends = zip(*ranges.gain_interval(findings.pruning.level), strict=True)
    intervals = [None if np.isnan(pair[0]) else pair for pair in ends]
    return list(zip(names, rows, ranges.gains, intervals, ranges.scores, strict=True))


def _owners(findings: Findings) -> list[dict[str, Any]]:
    """The largest owners, and a line for all the others."""
    if findings.statement is None:
        return []
    frame = findings.statement.to_frame().sort_values("share", ascending=False, kind="stable")
    lines = frame[: 2 * _LISTED].reset_index().to_dict("records")
    if len(rest := frame[2 * _LISTED :]):
        sums = {name: rest[name].sum() for name in ("rows", "copies", "share", "amount")}
        others = counted(len(rest), "other")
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
