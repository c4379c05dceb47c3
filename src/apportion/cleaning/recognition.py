"""Which rows of the data a queue's rows are. Each must agree with its row in all that it shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from apportion.core.arrays import Ints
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
        return agree(self.saved[entry], as_text(self.own[row]))

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(list(map(as_text, self.own)))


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
    by_id = _by_id(shared[0]) if shared[0].name == id_name else [-1] * len(queue)
    searched: dict[tuple[str, ...], tuple[int, ...]] = {}
    entries: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for entry, row in enumerate(by_id):
        if row >= 0 and all(column.agrees(entry, row) for column in shared):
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


def _by_id(ids: _Column) -> list[int]:
    """For each entry, the one row that has its very id; else -1."""
    rows = pd.Series(np.arange(len(ids.own)), list(map(as_text, ids.own)))
    return rows[~rows.index.duplicated(keep=False)].reindex(ids.saved, fill_value=-1).tolist()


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
