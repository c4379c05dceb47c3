"""The record of a stream's batches, and the refusal of one that is unlike them all.

Adding to the record takes no longer as it grows.
"""

from __future__ import annotations

import hashlib
import re
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Keys
from apportion.core.errors import InputError, listing, option, shown
from apportion.core.results import Valuation
from apportion.data.dataset import Rows
from apportion.data.encoding import Encoding, MatrixEncoding
from apportion.data.inputs import BATCH, read
from apportion.data.keys import labelled_keys, number_cells, value_cells
from apportion.data.prepare import Coding

_LEAST_ROWS = 20  #: in a batch, for it to be a surprise
_UNLIKELY = 1e-3
_WHOLE = re.compile("0|-?[1-9][0-9]{0,18}")


@dataclass(frozen=True, eq=False)
class KeySet:
    """Keys in sorted runs, each more than twice as long as the next, so that merges are rare."""

    runs: tuple[Keys, ...] = ()

    def holds(self, keys: Keys) -> Bools:
        """Which of these keys are in the set."""
        order, found = np.argsort(keys), np.zeros(len(keys), dtype=bool)
        keys = keys[order]
        for run in self.runs:
            found[order] |= run[np.searchsorted(run, keys).clip(max=len(run) - 1)] == keys
        return found

    def plus(self, keys: Keys) -> KeySet:
        """The set with these keys too."""
        runs, last = list(self.runs), np.sort(keys)
        while runs and len(runs[-1]) <= 2 * len(last):
            last = np.sort(np.concatenate([runs.pop(), last]), kind="stable")
        return KeySet((*runs, last))


@dataclass(frozen=True, eq=False)
class Entry:
    """One batch."""

    name: str
    content: str  #: see `digests`
    order: str
    result: Valuation | Path  #: or the file that holds it
    players: int
    dropped: Any = ()  #: positions of the players that were not kept

    def valuation(self) -> Valuation:
        """The batch's values."""
        if not isinstance(self.result, Path):
            return self.result
        if not self.result.is_file():
            raise InputError(
                f"The values of batch {shown(self.name)} are in {self.result}, which is missing. "
                "Keep that folder beside the stream's file."
            )
        return Valuation.load(self.result)

    def filed_in(self, folder: Path) -> Entry:
        """The same, with its values in a new file, which nothing ever replaces."""
        if isinstance(self.result, Path) and self.result.parent == folder:
            return self
        folder.mkdir(exist_ok=True)
        path = folder / f"{uuid.uuid4().hex}.npz"
        self.valuation().save(path)
        return replace(self, result=path)


@dataclass(frozen=True, eq=False)
class History:
    """The batches so far, with keys of their ids and of their rows."""

    entries: tuple[Entry, ...] = ()
    rows: int = 0
    id_keys: KeySet = KeySet()
    row_keys: KeySet = KeySet()

    def require_new(self, name: str, ids: Array) -> None:
        """Refuse a name or ids that an earlier batch has."""
        if any(entry.name == name for entry in self.entries):
            raise InputError(
                f"The stream already has a batch named {shown(name)}, with other rows. "
                f"Give this one its own name, with {option('tier')}."
            )
        if (known := self.id_keys.holds(_id_keys(ids))).any():
            raise InputError(
                f"The stream already has rows with the ids {listing(ids[known])}. "
                f"Give each row its own, with {option('ids')}."
            )

    def plus(self, entry: Entry, ids: Array, rows: Rows) -> History:
        """The history with one more batch."""
        return History(
            (*self.entries, entry),
            self.rows + len(rows),
            self.id_keys.plus(_id_keys(ids)),
            self.row_keys.plus(rows.keys),
        )

    def filed_beside(self, path: Path) -> History:
        """The same, with every batch's values in a folder beside the stream's file."""
        folder = path.with_name(f"{path.name}.batches")
        return replace(self, entries=tuple(entry.filed_in(folder) for entry in self.entries))

    def state(self, apart: bool) -> dict[str, Any]:
        """What `core.storage` can save: the values, or if they are `apart` their files' names."""

        def result(entry: Entry) -> Any:
            if apart and isinstance(entry.result, Path):
                return "/".join(entry.result.parts[-2:])
            return entry.valuation().state()

        entries = [vars(entry) | {"result": result(entry)} for entry in self.entries]
        keys = {"id_keys": self.id_keys.runs, "row_keys": self.row_keys.runs}
        return {"entries": entries, "rows": self.rows, **keys}

    @classmethod
    def from_state(cls, state: dict[str, Any], path: Path) -> History:
        """The history that gave this `state`. It opens no file of values."""

        def entry(result: Any, **rest: Any) -> Entry:
            found = path.parent / result if isinstance(result, str) else Valuation(**result)
            return Entry(result=found, **rest)

        entries = tuple(entry(**item) for item in state["entries"])
        return cls(entries, state["rows"], KeySet(state["id_keys"]), KeySet(state["row_keys"]))


def digests(rows: Rows, ids: Array | None) -> tuple[str, str]:
    """What tells a batch from all others: its rows with the caller's ids, sorted and as given."""
    keys = rows.keys if ids is None else labelled_keys(rows.keys, _id_keys(ids))
    content, order = (hashlib.sha256(k.astype("<u8").tobytes()) for k in (np.sort(keys), keys))
    return content.hexdigest()[:32], order.hexdigest()[:16]


def _id_keys(ids: Array) -> Keys:
    """Equal for 7 and "7", since a file's ids are numbers only if all of them are."""
    if ids.dtype.kind in "iu" and ids.min() > -(2**53) and ids.max() < 2**53:
        return number_cells(ids)
    plain = (int(i) if isinstance(i, str) and _WHOLE.fullmatch(i) else i for i in ids)
    return value_cells(np.fromiter(plain, dtype=object, count=len(ids)))


def filled_cells(encoding: Encoding, X: Any, rows: Rows) -> dict[str, int]:
    """For each column that may have gaps, how many of a batch's cells hold a value."""
    if isinstance(encoding, MatrixEncoding):
        counts = np.sum(~np.isnan(rows.X), axis=0) if encoding.gaps else ()
        return {str(place): int(count) for place, count in enumerate(counts)}
    from apportion.data.table import as_table

    columns = as_table(read(X, BATCH), encoding.columns, BATCH).columns
    return {str(name): int(column.present.sum()) for name, column in columns.items()}


def assumed_filled(encoding: Encoding, rows: int) -> dict[str, int]:
    """`filled_cells` where nobody counted them: the columns that the model reads count as full."""
    places = () if isinstance(encoding, MatrixEncoding) else encoding.sources
    return {str(encoding.columns[place]): rows for place in places}


def emptied_columns(shares: dict[str, float], filled: dict[str, int], rows: int) -> list[str]:
    """A batch's empty columns, unless chance explains it, given the `shares` filled so far."""
    if rows < _LEAST_ROWS:
        return []
    empty = (name for name, count in filled.items() if not count)
    return [name for name in empty if (1 - shares.get(name, 0)) ** rows < _UNLIKELY]


def refuse_surprises(before: Coding, now: Coding, rows: Rows, emptied: list[str]) -> None:
    """Refuse a batch that has `emptied` columns, or several labels and none that is known."""
    found = [f"has no value in column {listing(emptied)}, unlike earlier ones"] if emptied else []
    if before.classes is not None and now.classes is not None and len(rows) >= _LEAST_ROWS:
        codes = np.unique(rows.y)
        if len(codes) > 1 and codes[0] >= len(before.classes):
            new, known = listing(now.classes[codes]), listing(before.classes)
            found.append(f"has only the new labels {new}, where the stream has {known}")
    if found:
        raise InputError(
            f"This batch {', and '.join(found)}. Correct it or, if that is meant, give "
            f"{option('force', True)}."
        )
