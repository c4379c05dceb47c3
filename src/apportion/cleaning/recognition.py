"""Which rows of the data a queue's rows are. Each must agree with its row in all that it shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from apportion.core.arrays import Floats, Ints
from apportion.core.columns import row_name
from apportion.core.errors import InputError, option
from apportion.core.threads import cached_property
from apportion.files.queue_file import LABEL, Queue
from apportion.files.resaved import Lookup, agree, as_text

_FEW = 8  #: candidates, which are compared cell by cell
_SHOWN = 40  #: letters of a cell, in a message


@dataclass(frozen=True, eq=False)
class _Column:
    """A column that both the queue and the data have."""

    name: str
    saved: Sequence[str]  #: in the queue
    own: Any  #: a pandas or NumPy array

    def agrees(self, entry: int, row: int) -> bool:
        own = self.own[row]
        if self.numbers is not None and self.numbers[entry] == own:
            return True
        return agree(self.saved[entry], as_text(own))

    def agreeing(self, entries: Ints, rows: Ints) -> Ints:
        """Those of the entries that agree with their row. There is a row for every entry."""
        rows, found = rows[entries], np.zeros(len(entries), dtype=bool)
        if self.numbers is not None:
            found = self.numbers[entries] == self.own[rows]
        found[~found] = list(map(self.agrees, entries[~found].tolist(), rows[~found].tolist()))
        return entries[found]

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.own)

    @cached_property
    def numbers(self) -> Floats | None:
        """The saved cells, if they and the data's are plain numbers. Most are then just equal."""
        if isinstance(self.own, np.ndarray):
            with suppress(ValueError):
                return np.array([cell or "nan" for cell in self.saved], dtype=np.float64)
        return None


def recognised(
    queue: Queue, columns: Mapping[str, pd.Series], id_name: str, data: str
) -> dict[tuple[int, ...], list[int]]:
    """The queue's entries, by the rows of the data that they could be: one, unless ids are lacking.

    `columns` are by their headings in the queue, with the ids first. `data` is for messages.
    """
    shared = [
        _Column(name, queue.cells[found], _cells(column))
        for name, column in columns.items()
        if (found := queue.find(name))
    ]
    by_id = _by_id(shared[0]) if shared[0].name == id_name else np.full(len(queue), -1)
    agreeing = np.flatnonzero(by_id >= 0)
    for column in shared:
        agreeing = column.agreeing(agreeing, by_id)
    known = set(agreeing.tolist())
    searched: dict[tuple[str, ...], tuple[int, ...]] = {}
    entries: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for entry, row in enumerate(by_id.tolist()):
        if entry in known:
            entries[row,].append(entry)
            continue
        if (cells := tuple(column.saved[entry] for column in shared)) not in searched:
            searched[cells] = _search(shared, entry)
        if not searched[cells]:
            raise InputError(_unknown(queue, entry, row, shared, columns[LABEL], id_name, data))
        entries[searched[cells]].append(entry)
    return entries


def _cells(column: pd.Series) -> Any:
    """NumPy hands out the same numbers as pandas does, several times as fast."""
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
    return column.to_numpy() if plain else column.array


def _by_id(ids: _Column) -> Ints:
    """For each entry, the one row that has its very id; else -1."""
    some: Sequence[int] = range(len(ids.own))
    if ids.numbers is not None and ids.own.dtype.kind in "iu":  # spare spelling out all the others
        some = np.flatnonzero(np.isin(ids.own, ids.numbers)).tolist()
    wanted, rows = set(ids.saved), dict[str, int]()
    for row in some:
        if (text := as_text(ids.own[row])) in wanted:
            rows[text] = -1 if text in rows else row
    return np.array([rows.get(text, -1) for text in ids.saved], dtype=np.int64)


def _search(shared: Sequence[_Column], entry: int) -> tuple[int, ...]:
    """All rows that agree with an entry whose id is repeated, mangled or missing."""
    rows: Ints | None = None
    for column in shared:
        # No cell is found for one that has become a date, though it may agree.
        if len(some := column.lookup.rows(column.saved[entry])):
            rows = some if rows is None else _common(*sorted([rows, some], key=len))
            if len(rows) <= _FEW:
                break
    candidates = range(len(shared[0].own)) if rows is None else rows.tolist()
    return tuple(row for row in candidates if all(column.agrees(entry, row) for column in shared))


def _common(few: Ints, many: Ints) -> Ints:
    return few[many.take(np.searchsorted(many, few), mode="clip") == few]


def _where_apart(saved: str, own: str) -> list[str]:
    """The part of each that shows their first difference."""
    shared = next((at for at, sign in enumerate(saved) if sign != own[at : at + 1]), len(saved))
    start = shared - _SHOWN // 2 if shared >= _SHOWN else 0
    return ["..." * bool(start) + cell[start : start + _SHOWN] for cell in (saved, own)]


def _unknown(
    queue: Queue, entry: int, row: int, shared: Sequence[_Column], y: Any, id_name: str, data: str
) -> str:
    first, found = shared[0], f"{queue.place(entry)} matches no row of {data}"
    if row >= 0:
        odd = next(column for column in shared if not column.agrees(entry, row))
        saved, own = _where_apart(odd.saved[entry], as_text(odd.own[row]))
        found = (
            f"{queue.place(entry)} does not match {row_name(y, row)} of {data}: its {odd.name} is "
            f"{saved!r}, and there it is {own!r}"
        )
    elif first.name == id_name:
        found += f" (its {id_name} is {first.saved[entry]!r})"
    return (
        f"{found}.\nA queue fits only the data that it was made from, before anything was applied, "
        f"and with the same {option('ids')}. Only its decisions may be edited: undo any other "
        "change, or delete that row or column from it."
    )
