"""A valuation of rows or cells, or a pruning, in one screen."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.cleaning.verdicts import HARMFUL, VERDICTS, has_verdicts, verdicts, worst_first
from apportion.cli.remedies import screen
from apportion.core.arrays import Array
from apportion.core.errors import listing
from apportion.core.printing import label_text, printable, table
from apportion.core.results import Valuation
from apportion.estimators.planner import BASELINES

if TYPE_CHECKING:
    from apportion.cleaning.evidence import Evidence
    from apportion.cleaning.result import Pruning
    from apportion.valuation.cells import CellValuation

_PLAYERS_AT_EACH_END = 5
_TIERS_AT_EACH_END = 6
_STOPS = {
    "budget": "stopped at the budget",
    "tolerance": "reached the tolerance",
    "time": "stopped at the time limit",
    "interrupted": "interrupted",
}


def summary(
    result: Valuation, id_name: str, notes: Sequence[str] = (), *, is_batch: bool = False
) -> str:
    """What was valued, each tier's gain, the lowest and highest players, and the notes."""
    found = verdicts(result) if has_verdicts(result) else None
    return screen(
        [_headline(result), _scores(result, is_batch)],
        _tiers(result) if len(result.tier_names) > 1 else [],
        _players(result, id_name, found),
        [] if result.rule in BASELINES else _advice(found),
        notes=[*notes, *result.notes],
    )


def pruning_summary(pruning: Pruning, id_name: str, notes: Sequence[str] = ()) -> str:
    """The verdicts, the evidence, the worst players with reasons, and the notes."""
    return screen(
        [_headline(pruning.valuation), _tally(pruning.verdicts)],
        [textwrap.fill(pruning.conclusion(), 100), *_evidence(pruning.evidence)],
        _harmful(pruning, id_name),
        notes=[*notes, *pruning.notes, *pruning.valuation.notes],
    )


def cells_summary(result: CellValuation, id_name: str, notes: Sequence[str], most: int) -> str:
    """What was valued, the most suspicious cells, and the notes."""
    how = f"{result.rule}; {result.method}"
    if result.stopped != "exact":
        how += f"; {result.evaluations:,} evaluations, stopped: {result.stopped}"
    cells = result.suspicious(most)
    cells["value"] = cells["value"].map("{:+.3g}".format)
    errors = cells.pop("stderr")
    text_columns = cells.shape[1] - 1
    if result.stopped != "exact":
        cells["stderr"] = errors.map("{:.2g}".format)
    header = [id_name, *cells.columns[1:]]
    lines = [["" if item is None else item for item in row] for row in cells.itertuples(False)]
    empty, full = result.scores[[0, -1]]
    return screen(
        [
            f"Valued {len(result):,} x {len(result.columns):,} cells ({how}).",
            f"The score is {empty:.4g} with no data and {full:.4g} with all.",
        ],
        ["Most suspicious cells", *table([header, *lines], text_columns)],
        notes=[*notes, *result.notes],
    )


def _headline(result: Valuation) -> str:
    valued = ~np.isnan(result.values)
    rows = result.rows[valued].sum()
    if valued.all():  # groups count the rows that were held out of them
        rows -= len(result.held_out)
    what = f"{rows:,} rows"
    if (result.rows > 1).any():
        what = f"{valued.sum():,} groups of {what}"
    how = f"{result.rule}, {result.method}"
    if result.stopped in _STOPS and result.evaluations:
        how += f"; {_STOPS[result.stopped]} after {result.evaluations:,} evaluations"
    return f"Valued {what} ({how})."


def _scores(result: Valuation, is_batch: bool) -> str:
    before, after = f"{result.empty_score:.4g}", f"{result.full_score:.4g}"
    said = f"The score is {before} with no data and {after} with all."
    if is_batch:
        said = f"Batch {printable(result.tier_names[0])} takes the score from {before} to {after}."
    if len(result.tier_names) == 1 and (interval := _gain_intervals(result)[0]):
        gain = result.full_score - result.empty_score
        said += f"\nThat is a gain of {gain:+.4g} (95% interval: {interval})."
    if not np.isnan(result.subsidy).all():
        subsidies = listing(result.subsidy.round(6), 2 * _TIERS_AT_EACH_END)
        said += f"\nThe subsidy, the most that any coalition of a tier falls short, is {subsidies}."
    return said


def _gain_intervals(result: Valuation) -> list[str]:
    bounds = zip(*result.gain_interval(), strict=True)
    return ["" if np.isnan(low) else f"{low:+.3g} to {high:+.3g}" for low, high in bounds]


def _tiers(result: Valuation) -> list[str]:
    counts = np.bincount(result.tier_index, result.rows).astype(int)
    gains, scores = np.diff(result.scores), result.scores[1:]
    intervals = _gain_intervals(result)

    def line(tier: int) -> list[str]:
        gain, score = _number(gains[tier], "+.4g"), _number(scores[tier], ".4g")
        return [str(result.tier_names[tier]), f"{counts[tier]:,}", gain, score, intervals[tier]]

    first, hidden, last = _ends(np.arange(len(gains)), _TIERS_AT_EACH_END)
    gap = [
        f"({len(hidden):,} more)",
        f"{counts[hidden].sum():,}",
        _number(gains[hidden].sum(), "+.4g"),
        "",
        "",
    ]
    rows = [*map(line, first), *([gap] if len(hidden) else []), *map(line, last)]
    header = ["tier", "rows", "gain", "score", "95% interval of the gain" * any(intervals)]
    return ["Tiers, earliest first", *table([header, *rows])]


def _players(result: Valuation, id_name: str, found: Array | None) -> list[str]:
    valued = np.flatnonzero(~np.isnan(result.values))
    if not valued.size:
        return []
    ranked = valued[np.argsort(result.values[valued], kind="stable")]
    lowest, hidden, highest = _ends(ranked, _PLAYERS_AT_EACH_END)
    if found is not None and hidden.size:  # by value alone, the lowest would be a rare class
        worst = worst_first(result, found)
        lowest = worst[~np.isin(worst, highest)][: len(lowest)]
    players = np.concatenate([lowest, highest])
    columns: list[list[Any]] = [[id_name, *result.ids[players]]]
    if len(result.tier_names) > 1:
        columns.append(["tier", *result.tiers[players]])
    if found is not None:
        columns.append(["verdict", *found[players]])
    text_columns = len(columns)
    columns.append(["value", *(f"{value:+.4g}" for value in result.values[players])])
    if not np.isnan(others := result.reweighted_values[players]).any():
        columns.append(["reweighted", *(f"{value:+.4g}" for value in others)])
    for name, errors in ("stderr", result.stderr), ("test_stderr", result.test_stderr):
        if (errors[players] > 0).any():
            columns.append([name, *(_number(error, ".2g") for error in errors[players])])
    lines = table(list(zip(*columns, strict=True)), text_columns)
    if not hidden.size:
        return ["Values, lowest first", *lines]
    lines.insert(1 + len(lowest), f"  ({len(hidden):,} more)")
    return ["Lowest and highest values", *lines]


def _tally(found: Array) -> str:
    counts = {verdict: np.count_nonzero(found == verdict) for verdict in VERDICTS[:3]}
    return f"Verdicts: {', '.join(f'{count:,} {name}' for name, count in counts.items())}."


def _advice(found: Array | None) -> list[str]:
    if found is None:
        return ["A negative value may be noise, or mark a rare class. `apportion prune` can tell."]
    lines = [
        _tally(found),
        "Harmful means below 0 beyond the errors, and also with any classes reweighted.",
    ]
    if (found == HARMFUL).any():
        lines.append("`apportion prune` drops what is harmful, and tests whether that helps.")
    return lines


def _evidence(found: Evidence | None) -> list[str]:
    from apportion.valuation.retraining import metric_name

    if found is None or not found.dropped:
        return []
    pairs = {metric_name(name): (found.before[name], found.after[name]) for name in found.before}
    pairs |= {f"recall of {label}": pair for label, pair in found.telling_recalls().items()}
    rows = [[name, f"{a:.3f}", f"{b:.3f}", f"{b - a:+.3f}"] for name, (a, b) in pairs.items()]
    return table([["held out", "all rows", "pruned", "change"], *rows])


def _harmful(pruning: Pruning, id_name: str) -> list[str]:
    worst = pruning.harmful(2 * _PLAYERS_AT_EACH_END)
    if worst.empty:
        return []
    columns: list[list[Any]] = [[id_name, *worst.index]]
    if len(pruning.valuation.tier_names) > 1:
        columns.append(["tier", *worst["tier"]])
    if "label" in worst:
        for heading, name in ("label", "label"), ("suggested", "suggested_label"):
            columns.append([heading, *map(label_text, worst[name].fillna(""))])
        columns.append(["hurts test rows", *(", ".join(map(str, ids)) for ids in worst["hurts"])])
    values = ["value", *(f"{value:+.4g}" for value in worst["value"])]
    return ["Most harmful", *table(list(zip(*columns, values, strict=True)), len(columns))]


def _ends(items: Array, count: int) -> list[Array]:
    """The first few, the middle and the last few; a short list has only a first part."""
    cuts = [count, len(items) - count] if len(items) > 2 * count + 1 else [len(items)] * 2
    return np.split(items, cuts)


def _number(number: float, spec: str) -> str:
    return "" if np.isnan(number) else format(number, spec)
