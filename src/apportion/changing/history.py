"""What a stream keeps of its batches: a record of each, and the rows that the next one follows.

Adding to the record takes no longer as it grows.
"""

from __future__ import annotations

import hashlib
import re
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from apportion.changing.new_rows import concatenate_rows, refitting_if_one_class, with_training_rows
from apportion.changing.ownership import Ownership
from apportion.core.arrays import Array, Bools, Ints, Keys
from apportion.core.errors import InputError, listing, option, shown
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation, select_tier
from apportion.data.dataset import Rows
from apportion.data.keys import labelled_keys, number_cells, value_cells
from apportion.data.players import Players
from apportion.engine.checkpoint import is_finished
from apportion.engine.settings import Settings
from apportion.engine.solve import completed, solve
from apportion.neighbours.ranking import empty_seats
from apportion.valuation.problem import Problem

_WHOLE = re.compile("0|-?[1-9][0-9]{0,18}")
#: A set of keys in sorted runs, each more than twice as long as the next, so that merges are rare.
KeyRuns: TypeAlias = tuple[Keys, ...]


@dataclass(frozen=True, eq=False)
class BatchRecord:
    """One batch."""

    name: str
    content: str  #: see `digests`
    order: str
    result: Valuation | Path | str  #: or the file that holds it
    players: int
    dropped: Any = ()  #: positions of the players that were not kept

    def valuation(self) -> Valuation:
        """The batch's values."""
        if isinstance(self.result, Valuation):
            return self.result
        if not Path(self.result).is_file():
            raise InputError(
                f"The values of batch {shown(self.name)} are in {self.result}, which is missing. "
                "Keep that folder beside the stream's file."
            )
        return Valuation.load(self.result)

    def filed_in(self, folder: Path) -> BatchRecord:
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

    entries: tuple[BatchRecord, ...] = ()
    rows: int = 0
    id_keys: KeyRuns = ()
    row_keys: KeyRuns = ()

    def require_new(self, name: str, ids: Array) -> None:
        """Refuse a name or ids that an earlier batch has."""
        if any(entry.name == name for entry in self.entries):
            raise InputError(
                f"The stream already has a batch named {shown(name)}, with other rows. "
                f"Give this one its own name, with {option('tier')}."
            )
        if (known := is_among(_id_keys(ids), self.id_keys)).any():
            raise InputError(
                f"The stream already has rows with the ids {listing(ids[known])}. "
                f"Give each row its own, with {option('ids')}."
            )

    def plus(self, entry: BatchRecord, ids: Array, rows: Rows) -> History:
        """The history with one more batch."""
        return History(
            (*self.entries, entry),
            self.rows + len(rows),
            _with_keys(self.id_keys, _id_keys(ids)),
            _with_keys(self.row_keys, rows.keys),
        )

    def holding_only(self, whose: Ownership, batches: Ints) -> History:
        """With those players of these batches dropped who have none of these rows."""
        entries = list(self.entries)
        for number in np.unique(batches).tolist():
            entry, left = entries[number], whose.player[whose.batch == number]
            entries[number] = replace(entry, dropped=np.setdiff1d(range(entry.players), left))
        return replace(self, entries=tuple(entries))

    def keys_beyond(self, rows: Rows) -> Keys:
        """The keys of the rows that came, and are not these: withdrawn, or not kept."""
        keys, counts = np.unique(np.concatenate(self.row_keys), return_counts=True)
        held = np.sort(rows.keys)
        return keys[counts > np.searchsorted(held, keys, "right") - np.searchsorted(held, keys)]

    def filed_beside(self, path: Path) -> History:
        """The same, with every batch's values in a folder beside the stream's file."""
        folder = path.with_name(f"{path.name}.batches")
        return replace(self, entries=tuple(entry.filed_in(folder) for entry in self.entries))

    def portable(self, apart: bool) -> History:
        """As it is stored: with the values, or if they are `apart` their files' relative names."""

        def result(entry: BatchRecord) -> Valuation | str:
            if apart and isinstance(entry.result, Path):
                return "/".join(entry.result.parts[-2:])
            return entry.valuation()

        return replace(self, entries=tuple(replace(e, result=result(e)) for e in self.entries))

    def located(self, folder: Path) -> History:
        """With the names that `portable` left as paths from this folder. It opens no file."""
        entries = (
            replace(entry, result=folder / entry.result) if isinstance(entry.result, str) else entry
            for entry in self.entries
        )
        return replace(self, entries=tuple(entries))


@dataclass(frozen=True, eq=False)
class NearestRows:
    """The nearest rows of each test row. Their size owes nothing to the number of rows so far."""

    seats: Array | None = None  #: None before any row
    score: float = 0.0

    def value(
        self, batch: Problem, whose: Ownership, settings: Settings
    ) -> tuple[Valuation, NearestRows]:
        """The batch's values, and the seats after it."""
        game, data = refitting_if_one_class(batch).row_game(), batch.data
        # In a vote a seat holds its row's class, whose code in the game may change between batches.
        order = data.class_order if game.breaks_ties and data.classes is not None else None
        before = (
            empty_seats(len(data.scored), batch.model.knn.k) if self.seats is None else self.seats
        )
        game.seats = before if order is None else _recoded(before, np.argsort(order))
        planner = replace(settings, method="exact").planner(game, batch.players.tiers)
        if batch.players.grouped or planner.closed_form is None:
            raise InputError(
                "This stream holds only each test row's nearest rows, which do not suffice for "
                f"these groups or {option('order_weights')}. Give {option('groups')} from the "
                "first batch on, and the stream holds every row."
            )
        if settings.checkpoint is not None and is_finished(settings.checkpoint):
            Path(settings.checkpoint).unlink()  # an earlier batch's, so one file serves them all
        result, seats = solve(planner, settings)
        if self.seats is not None:
            result = replace(result, scores=result.scores - result.scores[0] + self.score)
        assert seats is not None
        after = seats if order is None else _recoded(seats, order)
        return result, NearestRows(after, result.full_score)

    def joined_by(
        self, batch: Problem, whose: Ownership, settings: Settings
    ) -> tuple[float, NearestRows]:
        """The score and the seats after a batch whose values are not wanted."""
        seats = self.value(batch, whose, settings)[1]
        return seats.score, seats


@dataclass(frozen=True, eq=False)
class HeldRows:
    """Every row so far, for a model that has to be trained on them, or for their owners."""

    rows: Rows | None = None
    ownership: Ownership | None = None  #: None before any row, and in format version 2

    @property
    def whose(self) -> Ownership:
        """The `ownership`, with a place for every row."""
        return self.ownership or Ownership.unknown(0 if self.rows is None else len(self.rows))

    def plus(self, rows: Rows, whose: Ownership) -> HeldRows:
        """With more rows."""
        if self.rows is None:
            return HeldRows(rows, whose)
        return HeldRows(concatenate_rows(self.rows, rows), self.whose.followed_by(whose))

    def value(
        self, batch: Problem, whose: Ownership, settings: Settings
    ) -> tuple[Valuation, HeldRows]:
        """The batch's values as a tier after the held rows, and all the rows."""
        whole = refitting_if_one_class(self._followed_by(batch))
        tiers = whole.players.tiers
        rows = whole.row_game()
        result = solve(settings.planner(whole.game(rows), tiers), settings).valuation
        result = completed(whole.with_gain_errors(result, rows))
        return select_tier(result, len(tiers) - 1), self.plus(batch.data.train, whose)

    def joined_by(
        self, batch: Problem, whose: Ownership, settings: Settings
    ) -> tuple[float, HeldRows]:
        """The score and the rows after a batch whose values are not wanted."""
        whole = refitting_if_one_class(self._followed_by(batch))
        return whole.game()(np.arange(len(whole.players))), self.plus(batch.data.train, whose)

    def _followed_by(self, batch: Problem) -> Problem:
        """The held rows, which are not valued, then the batch. Beside groups they act as one."""
        players, held = batch.players, 0 if self.rows is None else len(self.rows)
        if self.rows is None:
            return replace(batch, players=replace(players, ids=np.arange(len(players))))
        earlier = 1 if players.grouped else held
        rank, weights = np.repeat([0, 1], [earlier, len(players)]), players.tiers.weights
        names = np.array(["earlier", players.tiers.names[0]], dtype=object)
        weights = None if weights is None else np.append(np.ones(earlier), weights)
        tiers = Precedence(rank, names, np.array([False, True]), weights)
        of_row = np.append(np.arange(held) % earlier, earlier + players.of_row)
        whole = with_training_rows(batch, concatenate_rows(self.rows, batch.data.train))
        return replace(whole, players=Players(tiers, of_row, np.arange(len(rank)), players.grouped))


def nothing_before(batch: Problem, settings: Settings, owned: bool) -> NearestRows | HeldRows:
    """The empty past that suits a stream's first batch."""
    if owned or batch.players.grouped or not batch.model.ranks:
        return HeldRows()
    planner = settings.planner(refitting_if_one_class(batch).row_game(), batch.players.tiers)
    return HeldRows() if planner.closed_form is None else NearestRows()


def digests(rows: Rows, ids: Array | None) -> tuple[str, str]:
    """What tells a batch from all others: its rows with the caller's ids, sorted and as given."""
    keys = rows.keys if ids is None else labelled_keys(rows.keys, _id_keys(ids))
    content, order = (hashlib.sha256(k.astype("<u8").tobytes()) for k in (np.sort(keys), keys))
    return content.hexdigest()[:32], order.hexdigest()[:16]


def is_among(keys: Keys, runs: KeyRuns) -> Bools:
    """Which of these keys are in the set."""
    order, found = np.argsort(keys), np.zeros(len(keys), dtype=bool)
    keys = keys[order]
    for run in runs:
        found[order] |= run[np.searchsorted(run, keys).clip(max=len(run) - 1)] == keys
    return found


def _with_keys(runs: KeyRuns, keys: Keys) -> KeyRuns:
    last = np.sort(keys)
    while runs and len(runs[-1]) <= 2 * len(last):
        runs, last = runs[:-1], np.sort(np.concatenate([runs[-1], last]), kind="stable")
    return (*runs, last)


def _id_keys(ids: Array) -> Keys:
    """Equal for 7 and "7", since a file's ids are numbers only if all of them are."""
    if ids.dtype.kind in "iu" and ids.min() > -(2**53) and ids.max() < 2**53:
        return number_cells(ids)
    plain = (int(i) if isinstance(i, str) and _WHOLE.fullmatch(i) else i for i in ids)
    return value_cells(np.fromiter(plain, dtype=object, count=len(ids)))


def _recoded(seats: Array, codes: Ints) -> Array:
    seats = seats.copy()
    seats["total"] = np.where(np.isinf(seats["distance"]), 0, codes[seats["total"].astype(int)])
    return seats
