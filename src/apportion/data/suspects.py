"""What can be encoded, but would give values that mean nothing: ids, totals and leaked labels."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from math import lgamma, log
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.columns import row_name
from apportion.core.errors import InputError, Message, listing, option, remedy, shown
from apportion.data.inputs import is_table
from apportion.data.labels import look_alike_notes
from apportion.files.spelling import NUMBERS, TEXT

if TYPE_CHECKING:
    from apportion.data.table import Column, ColumnSample, Table

_TOTAL = r"(?:grand |sub-?)?totals?\b.*|sum:?|all"

_ID_NAME = (
    r"unnamed \d+|index|level 0|idx|id .*|.* (key|idx|no|nr)"
    r"|(.* )?(uu|gu|row|user|customer|patient|order|sample|item|record)?id"
)
_COUNTER_NAME = r"(.* )?(row|record|line|index|number|num|no|nr|serial)|"
_AXIS_NAME = r"(.* )?([txyz]|time|step|age|dose|(second|minute|hour|day|week|month|year)s?)( .*)?"
_MOMENT_NAME = r"(.* )?(timestamp|date|epoch)( .*)?|.* at"

#: Rows from which it is no accident that all values differ, or that they count upwards.
_UNIQUE_ROWS, _COUNTER_ROWS, _NAMED_COUNTER_ROWS = 20, 50, 5
_CHANCE = 1e-4  #: of naming a column in a table whose labels were shuffled
_TRIAL_ROWS = 64  #: rule out nearly every column
HIDES_ERRORS = "so wrong labels will look right"


def refuse_ids(sample: ColumnSample, *, categories: bool) -> None:
    """Refuse a column that names rows. Later tiers may repeat the ids of the rows they copy."""
    column = sample.train
    if sample.declared:
        return
    if categories:
        found = all_differ(replace(sample, rows=slice(None), test=None)) or all_differ(sample)
    else:
        found = column.holds in (NUMBERS, TEXT) and any(
            _are_ids(column, rows) for rows in (slice(None), sample.rows)
        )
    if found:
        drop = "Drop it from the features; pass it as ids= to see it in the result."
        as_text = f"give {option('text', [column.name])}; for categories, {column.as_categories}"
        keep = as_text if categories else "rename it"
        raise InputError(
            f"Column {shown(column.name)} looks like an id: its values "
            f"({listing(column.series.dropna(), 3)}) differ from row to row. "
            f"{remedy('drop id', drop, str(column.name))} If it is a feature, {keep}."
        )


def category_notes(sample: ColumnSample) -> tuple[str, ...]:
    """A warning if most of a column's categories occur only once, or if some look alike."""
    counts, name = sample.spellings.counts, sample.train.name
    if sample.declared or counts.sum() < _UNIQUE_ROWS or 2 * len(counts) <= counts.sum():
        finding = f"In column {shown(name)}, categories that look alike count as different"
        return look_alike_notes(sorted(sample.spellings.texts.to_pylist()), finding)
    note = (
        f"Column {shown(name)} has {len(counts):,} categories in {counts.sum():,} cells, so it "
        f"tells little. If its spelling matters, give {option('text', [name])}."
    )
    return (Message(note),)


def refuse_totals(table: Table) -> None:
    """Refuse a row that holds the sums of the other rows."""
    columns = [column for column in table.columns.values() if column.holds == NUMBERS]
    sums: dict[int, list[Column]] = {}
    for column in columns:
        if (row := column.sum_row) is not None:
            sums.setdefault(row, []).append(column)
    length = table.shape[0]
    for row, summed in sums.items():
        filled = sum(column.present[row] for column in columns)
        several = length >= 5 and len(summed) >= max(2, filled / 2)
        last = length >= 10 and row == length - 1 and any(np.nanmin(c.numbers) >= 0 for c in summed)
        if several or last or _says_total(table, row):
            raise InputError(
                f"In the {table.part}, {row_name(table.frame, row)} looks like a totals row: it "
                f"holds the sum of the other rows in {listing(c.name for c in summed)}. Remove it."
            )


def leak_notes(features: Any, y: Array) -> tuple[str, ...]:
    """A warning if a column holds the classes under any names, or the target in any unit.

    Or if it numbers rows that are sorted by class.
    """
    if not is_table(features) and not isinstance(features, np.ndarray):
        return ()
    if _log_chance(y) + log(features.shape[1]) > log(_CHANCE):
        return ()
    repeats = _same_quantity if y.dtype.kind == "f" else _same_classes
    spaced = np.linspace(0, len(y) - 1, _TRIAL_ROWS).astype(np.int64)
    trial = np.append(spaced, [y.argmin(), y.argmax()])
    leaks = [
        names[place]
        for names, cells in _blocks(features)
        for place in np.flatnonzero(repeats(cells[trial], y[trial]))
        if repeats(cells[:, [place]], y)[0] and len(np.unique(cells[:, place])) == len(np.unique(y))
    ]
    findings = {
        "repeats the label": leaks,
        "counts up through rows that are sorted by label": _counters(features, y),
    }
    return tuple(
        Message(f"Column {listing(names, 10)} {finding}, {HIDES_ERRORS}. {leak_remedy()}")
        for finding, names in findings.items()
        if names
    )


def leak_remedy() -> str:
    """What to do about a column that gives the label away."""
    return f"Unless it is known before the label is, {remedy('drop leak', 'drop it')}."


def leaving_out(names: list[Any]) -> str:
    """How the user leaves out several columns at once."""
    drop = remedy("drop columns", f"drop them all: X.drop(columns={names!r})", *map(str, names))
    return f"To go on without these columns, {drop}"


def all_differ(sample: ColumnSample) -> bool:
    """Whether its cells do, but for a few duplicated rows."""
    if not sample.filled:
        return False
    cells = sample.spellings.counts.sum()
    return cells >= _UNIQUE_ROWS and len(sample.spellings.counts) >= 0.9 * cells


def _are_ids(column: Column, rows: Ints | slice) -> bool:
    words, numbers = _words(column.name), column.numbers[rows]
    if re.fullmatch(_ID_NAME, words):
        numbers = numbers[~np.isnan(numbers)]
        enough = len(numbers) >= _UNIQUE_ROWS and len(np.unique(numbers)) >= 0.9 * len(numbers)
        return (enough and not (numbers % 1).any()) or _counts_up(numbers, _NAMED_COUNTER_ROWS)
    if re.fullmatch(_COUNTER_NAME, words):
        return _counts_up(np.sort(numbers), _UNIQUE_ROWS)
    if column.series.dtype.kind == "f" or re.fullmatch(_AXIS_NAME, words):
        return False
    return numbers[0] in (0, 1) and _counts_up(numbers, _COUNTER_ROWS)


def _words(name: Any) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", str(name))).lower()


def _counters(features: Any, y: Array) -> list[Any]:
    """The columns of whole numbers that rise from row to row, if each class's rows are together."""
    if not is_table(features) or y.dtype.kind == "f" or len(y) < _COUNTER_ROWS:
        return []
    if np.count_nonzero(np.diff(y)) >= np.count_nonzero(np.bincount(y)):
        return []
    return [
        name
        for name, column in features.columns.items()
        if column.holds == NUMBERS
        and not re.fullmatch(f"{_AXIS_NAME}|{_MOMENT_NAME}", _words(name))
        if (np.diff(column.numbers) > 0).all() and not (column.numbers % 1).any()
    ]


def _counts_up(numbers: Floats, least: int) -> bool:
    spans = len(numbers) >= least and numbers[-1] - numbers[0] == len(numbers) - 1
    return bool(spans and (np.diff(numbers) == 1).all())


def _says_total(table: Table, row: int) -> bool:
    cells = [table.frame.index[row], *table.frame.iloc[row]]
    return any(re.fullmatch(_TOTAL, str(cell).strip(), re.IGNORECASE) for cell in cells)


def _blocks(features: Any) -> Iterator[tuple[Any, Array]]:
    """Names of columns, and a matrix with their cells as numbers."""
    if not is_table(features):
        yield range(features.shape[1]), features
        return
    rows = features.shape[0]
    for name, column in features.columns.items():
        if column.holds_objects or (column.holds == TEXT and np.ptp(column.codes) + 1 == rows):
            continue  # cells that all differ would count upwards, as a sorted target may
        cells = column.codes if column.holds == TEXT else column.cells().view(np.float64)
        yield [name], cells[:, None]


def _same_classes(cells: Array, y: Ints) -> Bools:
    """Which columns have one value for each class, and not the same for all."""
    example = np.zeros(y.max() + 1, dtype=np.int64)
    example[y] = np.arange(len(y))
    expected = cells[example[y]]
    alike = (cells == expected) | ((cells != cells) & (expected != expected))
    return alike.all(axis=0) & (cells != cells[0]).any(axis=0)


def _same_quantity(cells: Array, y: Array) -> Bools:
    """Which columns are a linear function of the target."""
    with np.errstate(all="ignore"):
        cells, y = cells - cells.mean(axis=0, dtype=np.float64), y - y.mean()
        return np.abs(y @ cells) / np.linalg.norm(cells, axis=0) > (1 - 1e-12) * np.linalg.norm(y)


def _log_chance(y: Array) -> float:
    """That a shuffled copy of the labels still passes for them."""
    classes = y.dtype.kind != "f"
    counts = np.bincount(y) if classes else np.unique(y, return_counts=True)[1]
    sizes, often = np.unique(counts[counts > 0], return_counts=True)
    ways = sum(
        n * lgamma(size + 1) + classes * lgamma(n + 1) for size, n in zip(sizes, often, strict=True)
    )
    return ways - lgamma(len(y) + 1)
