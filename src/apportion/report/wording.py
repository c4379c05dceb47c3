"""Numbers and findings in plain words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from apportion.cleaning.result import Pruning
from apportion.cleaning.reviewed import Review
from apportion.cleaning.slices import Slices
from apportion.cleaning.verdicts import HARMFUL
from apportion.core.printing import counted
from apportion.models.adapters import SHARE, TRUE_LABEL
from apportion.report.findings import Findings
from apportion.valuation.retraining import metric_name

_PERCENTAGES = ("accuracy", "balanced_accuracy", SHARE, TRUE_LABEL)
_LONGEST_TEXT = 80
_BAD_NAMED = 3


def short(text: Any, most: int = _LONGEST_TEXT) -> str:
    """A user's text, cut to a length that a page can bear."""
    text = str(text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def datum(item: Any, most: int = 40) -> str:
    """A user's label or cell."""
    if isinstance(item, Real) and not isinstance(item, Integral):
        return f"{item:,.0f}" if 1e5 <= abs(float(item)) < 1e15 else f"{item:,.6g}"
    if isinstance(item, np.datetime64):
        return np.datetime_as_string(item, "auto").replace("T", " ")
    return short(item, most)


def number(value: float, sign: bool = False) -> str:
    """Three digits, without an exponent. NaN gives nothing."""
    if np.isnan(value):
        return ""
    if abs(value) >= 1e9:  # as squared errors of prices are
        return f"{number(value / 1e9, sign)} billion"
    if abs(value) >= 1000:
        return f"{value:{'+' * sign},.0f}"
    value = round(float(value), 14) + 0.0
    return np.format_float_positional(
        value, 3, fractional=False, trim="-", sign=sign and value != 0
    )


def like(value: float, largest: float) -> str:
    """A value with as many decimals as give the largest of its column three digits."""
    decimals = max(0, 2 - math.floor(math.log10(largest))) if largest > 0 else 0
    return f"{value:+z,.{decimals}f}"


def score(value: float, metric: str) -> str:
    """A score, as a percentage if it is a share."""
    return f"{value:.1%}" if metric in _PERCENTAGES and not np.isnan(value) else number(value)


def change(value: float, metric: str) -> str:
    """A difference of scores, in percentage points if they are shares."""
    if metric in _PERCENTAGES and not np.isnan(value):
        return f"{100 * value:+z.1f} points"
    return number(value, sign=True)


def span(ends: Sequence[float], metric: str) -> str:
    """An interval of a `change`. NaN gives nothing."""
    low, high = (change(end, metric) for end in ends)
    return low and f"{low.removesuffix(' points')} to {high}"


def headlines(findings: Findings) -> list[str]:
    """What to know: where wrong labels gather, and then the firmest finding first."""
    found, pruning = findings.pruning.evidence, _on_pruning(findings.pruning)
    rest = [_on_tiers(findings), _on_labels(findings.review)]
    rest = [pruning, *rest] if found and found.finding != "unclear" else [*rest, pruning]
    bad = [slices for slices in findings.slices.values() if slices.bad.any()]
    bad.sort(key=lambda slices: -slices.rate_low[slices.bad].max())
    return [*map(_on_slices, bad), *filter(None, rest)]


def _on_slices(slices: Slices) -> str:
    bad = np.flatnonzero(slices.bad)
    bad = bad[np.argsort(-slices.rate[bad], kind="stable")]
    names = [datum(name, 30) for name in slices.names[bad[:_BAD_NAMED]]]
    if slices.period:
        source = f"the {slices.period}{'s' * (len(bad) > 1)}{' of' * (slices.period == 'week')}"
    else:
        source, names = short(slices.column, 30), [f"“{name}”" for name in names]
    names += [f"{len(bad) - _BAD_NAMED:,} more"] * (len(bad) > _BAD_NAMED)
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    rate, usual = np.average(slices.rate[bad], weights=slices.rows[bad]), slices.usual_rate
    elsewhere = "almost none" if usual < min(0.005, rate / 10) else _percent(usual)
    return (
        f"About {_percent(rate)} of the labels from {source} {listed} look wrong, against "
        f"{elsewhere} elsewhere."
    )


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.02 else f"{100 * share:.2g}%"


def _on_labels(review: Review | None) -> str | None:
    if review is None or not (flagged := review.flagged.sum()):
        return None
    return f"A review flags {flagged:,} of the {len(review):,} labels as likely wrong."


def _on_pruning(pruning: Pruning) -> str:
    """It claims no more than the held-out rows show."""
    count, found = pruning.count(HARMFUL), pruning.evidence
    if not count:
        return f"No {pruning.unit} is clearly harmful, so keep them all."
    harmful = counted(count, f"harmful {pruning.unit}")
    if found is None or not found.dropped:
        return f"The data holds {harmful}. Whether pruning helps is untested."
    if found.finding == "unclear":
        return f"The data holds {harmful}, but a gain from pruning is unproven."
    before, after = (score(s[found.metric], found.metric) for s in (found.before, found.after))
    moved = f"{metric_name(found.metric)} from {before} to {after} ({found.model})"
    if found.finding == "hurts":
        return f"Keep all the data: pruning lowers {moved}."
    if found.is_trial_run:
        return f"The data holds {harmful}. In a trial run, pruning raised {moved}."
    return f"Dropping {harmful} raises {moved}."


def _on_tiers(findings: Findings) -> str | None:
    """What the tiers after the first add, and what ordinary values would credit them with."""
    result, ordinary = findings.valuation, findings.ordinary
    gain, total = result.full_score - result.scores[1], result.full_score - result.empty_score
    if ordinary is None or np.isnan(gain) or not total > 0 or result.rule != "shapley":
        return None
    first, second = (f"“{short(name, 30)}”" for name in result.tier_names[:2])
    later = (
        f"The tier {second}" if len(result.tier_names) == 2 else f"The data after the tier {first}"
    )
    share = round(100 * gain / total)
    adds = (
        f"adds {share}% of the value" if share > 0 else "adds nothing" if not share else "does harm"
    )
    if not share and gain > 1e-12 * total:
        adds = "adds under 1% of the value"
    if share < 0 and (result.gain_interval(findings.pruning.level)[1][1:] >= 0).all():
        adds = "adds nothing"
    credit = round(100 * np.nansum(ordinary.values[result.tier_index > 0]) / total)
    return f"{later} {adds}. An ordinary valuation would credit it with {credit}%."
