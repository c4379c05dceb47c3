"""Streams: each arriving batch is a new tier, so earlier values never move.

Batches so unlike the earlier ones that they were probably exported wrongly.
"""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from apportion.changing import stored
from apportion.changing.history import Entry, History, digests
from apportion.changing.parts import (
    as_names,
    as_rows,
    for_run,
    joined,
    lasting,
    own_ids,
    places,
    restored_rows,
    stored_rows,
)
from apportion.changing.past import Batch, HeldRows, Seats, nothing_before, restored_past
from apportion.changing.setup import Setup
from apportion.core import storage
from apportion.core.arrays import Array, Bools, Ints
from apportion.core.errors import InputError, listing, option
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.core.rules import Rule, parse_rule
from apportion.data.dataset import Rows
from apportion.data.encoding import Encoding, MatrixEncoding
from apportion.data.inputs import BATCH, read
from apportion.data.players import as_players
from apportion.data.prepare import Coding, require_same_order, row_ids
from apportion.engine.settings import Settings
from apportion.estimators.base import Estimator
from apportion.estimators.methods import parse_method
from apportion.valuation.problem import cautious, with_origin, with_overlap

FORMAT_VERSION = 2  #: 1 lacks `filled` and `previous`, and holds valuations of version 1


@dataclass(frozen=True, eq=False)
class _StreamState:
    """All that batches change. It is replaced whole, so a failure leaves it as it was."""

    setup: Setup
    history: History
    past: Seats | HeldRows  #: what the next batch is valued against
    score: float
    # The last batch and what came before it, for `keep`.
    before: Seats | HeldRows
    rows: Rows
    player_of: Ints
    filled: dict[str, int]  #: see `filled_cells`; of all batches
    previous: (
        _StreamState | None
    )  #: for `undo`; without its history's entries or its own `previous`

    def state(self, apart: bool) -> dict[str, Any]:
        """What `core.storage` can save."""
        return vars(self) | {
            "setup": self.setup.state(),
            "history": self.history.state(apart),
            "past": self.past.state(),
            "before": self.before.state(),
            "rows": stored_rows(self.rows),
            "previous": self.previous and self.previous.state(apart),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], path: Path, model: Any, scoring: Any
    ) -> _StreamState:
        """What gave this `state`."""
        setup = Setup.from_state(state["setup"], model, scoring)
        history, previous = History.from_state(state["history"], path), state.get("previous")
        return cls(
            setup,
            history,
            restored_past(state["past"]),
            state["score"],
            restored_past(state["before"]),
            restored_rows(state["rows"]),
            state["player_of"],
            state.get("filled") or assumed_filled(setup.coding.encoding, history.rows),
            previous and cls.from_state(previous, path, model, scoring),
        )


class Stream:
    """Values each arriving batch of rows for what it adds to the earlier ones.

    The keywords are those of `apportion.value_data`, and the limits hold for each batch. The first
    batch and the test rows fix the encoding, the scaling and the score of no data.
    """

    def __init__(
        self,
        X_test: Any,
        y_test: Any,
        *,
        model: Any = None,
        scoring: Any = None,
        test_weights: Any = None,
        scale: bool | None = None,
        task: str | None = None,
        empty_score: float | None = None,
        rule: str | Rule = "shapley",
        method: str | Estimator = "auto",
        budget: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
        rng: Any = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ):
        self._rule, self._method = parse_rule(rule), parse_method(method)
        limits: dict[str, Any] = {"budget": budget, "tol": tol, "max_seconds": max_seconds}
        self._settings = lasting(**limits, rng=rng, n_jobs=n_jobs, progress=progress)
        self._opening: dict[str, Any] = {
            "X_test": deepcopy(X_test),
            "y_test": deepcopy(y_test),
            "model": model,
            "scoring": scoring,
            "test_weights": deepcopy(test_weights),
            "scale": scale,
            "task": task,
            "empty_score": empty_score,
        }
        self._state: _StreamState | None = None
        self.memo: dict[str, Any] = {}  #: plain data of your own, saved with the stream

    def append(
        self,
        X: Any,
        y: Any,
        *,
        tier: Any = None,
        ids: Any = None,
        groups: Any = None,
        order_weights: Any = None,
        force: bool = False,
        budget: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
        n_jobs: int | None = None,
        checkpoint: storage.PathLike | None = None,
        progress: bool | None = None,
    ) -> Valuation:
        """Value one more batch. Its `empty_score` is the score before it.

        Args:
            tier: The batch's name; by default its number, from 0.
            ids: Names that no earlier row has; by default a frame's index, or running numbers.
                False gives running numbers whatever the index.
            force: Take a batch whose labels are all new, or that leaves a filled column empty.

        The other keywords are those of `apportion.value_data`, for this batch only.
        """
        X, y, ids = as_rows(X, y, ids)
        history = self._state.history if self._state else History()
        limits = {"budget": budget, "tol": tol, "max_seconds": max_seconds}
        manner = {"n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
        settings = for_run(self._settings, len(self), **limits, **manner)
        named, (setup, rows) = own_ids(X, ids), self._admit(X, y)
        row_names = history.rows + np.arange(len(rows)) if named is None else named
        alone = _one_tier(len(rows), len(self) if tier is None else tier)
        history.require_new(str(alone.names[0]), row_names)
        for keyword, values in ("groups", groups), ("order_weights", order_weights):
            require_same_order(values, keyword, X)
        players, player_of, names = as_players(alone, row_names, groups, order_weights)
        rows = setup.tied(rows, len(self), player_of, players.weights)
        filled = self._screen(X, setup, rows, force)

        grouping = None if groups is None else player_of
        batch = Batch(setup, rows, players, grouping, self._rule, self._method, settings)
        before = self._state.past if self._state else nothing_before(batch)
        result, past = before.value(batch)
        result = setup.evened(result, rows, players, player_of)
        result = replace(
            with_overlap(cautious(result, setup.dataset(rows), player_of), setup.dataset(rows)),
            ids=names,
            tier_names=alone.names,
            rows=np.bincount(player_of),
            copies=np.bincount(player_of[history.row_keys.holds(rows.keys)], minlength=len(names)),
        )
        result = with_origin(result, rows, setup.coding, order_weights)
        if not self._state:
            result = replace(result, notes=(*setup.notes, *result.notes))
        entry = Entry(str(alone.names[0]), *digests(rows, named), result, len(result))
        history = history.plus(entry, row_names, rows)
        previous = self._state and replace(
            self._state, history=replace(self._state.history, entries=()), previous=None
        )
        self._state = _StreamState(
            setup, history, past, result.full_score, before, rows, player_of, filled, previous
        )
        return result

    def undo(self) -> None:
        """Take the last batch back, as if it had never come. The one before it then stays."""
        state = self._begun()
        if state.previous is not None:
            history = replace(state.previous.history, entries=state.history.entries[:-1])
            self._state = replace(state.previous, history=history)
        elif len(self) == 1 and self._opening:
            self._state = None
        else:
            why = (
                "is the first, which fixed how the test rows are stored"
                if len(self) == 1
                else "came before one that was undone, or was stored in format version 1"
            )
            raise InputError(
                f"Batch {state.history.entries[-1].name!r} cannot be undone: it {why}. "
                "Start another stream without it."
            )

    def keep(self, which: Any) -> None:
        """Keep only part of the last batch: later batches are valued without the rest.

        Args:
            which: Ids of the batch's result, or a mask over it. A second call chooses afresh.
        """
        state = self._begun()
        *earlier, entry = state.history.entries
        result = entry.valuation()
        kept = _chosen(as_names(which), result.ids)
        score, past = result.empty_score, state.before
        if kept.any():
            rows = state.rows.take(np.flatnonzero(kept[state.player_of]))
            players = _one_tier(len(rows), entry.name)
            score, past = past.joined_by(
                Batch(state.setup, rows, players, None, self._rule, self._method, self._settings)
            )
        entries = (*earlier, replace(entry, dropped=np.flatnonzero(~kept)))
        history = replace(state.history, entries=entries)
        self._state = replace(state, history=history, past=past, score=score)

    def find(self, X: Any, y: Any, *, ids: Any = None) -> Valuation | None:
        """The values that exactly this batch was given, if it has been appended."""
        if self._state is None:
            return None
        X, y, ids = as_rows(X, y, ids)
        content, order = digests(self._admit(X, y)[1], own_ids(X, ids))
        entry = next((e for e in self._state.history.entries if e.content == content), None)
        if entry is None:
            return None
        result = entry.valuation()
        note = "These rows first came in another order, and their values are listed in that one."
        return result if entry.order == order else replace(result, notes=(note, *result.notes))

    def history(self) -> Valuation:
        """Every batch as a tier, with the values it got. The scores are those of the kept rows."""
        state = self._begun()
        result = joined([entry.valuation() for entry in state.history.entries])
        notes = result.notes
        if dropped := np.count_nonzero(~self.kept):
            notes += (
                f"{dropped:,} of these were valued and not kept, so their tiers' values need "
                "not add up to the gains.",
            )
        return replace(result, scores=np.append(result.scores[:-1], state.score), notes=notes)

    @property
    def kept(self) -> Bools:
        """Which players of `history()` later batches are valued against."""
        entries = self._begun().history.entries
        return np.concatenate([np.isin(range(e.players), e.dropped, invert=True) for e in entries])

    @property
    def score(self) -> float:
        """The score of all the rows that were kept."""
        return self._begun().score

    @property
    def setup(self) -> Setup:
        """What the first batch froze."""
        return self._begun().setup

    def __len__(self) -> int:
        return len(self._state.history.entries) if self._state else 0

    def __repr__(self) -> str:
        if self._state is None:
            return "Stream with no batches yet"
        batches = f"{len(self):,} batch{'es' * (len(self) > 1)}"
        return f"Stream of {self._state.history.rows:,} rows in {batches}, score {self.score:.4g}"

    def save(self, path: storage.PathLike, *, apart: bool = False) -> None:
        """Store the stream, for `apportion.load`.

        Args:
            apart: Write each batch's values once, into the folder `<path>.batches`, so that saving
                and loading stay quick however long the history. By default one file holds all.
        """
        state = self._begun()
        path = Path(path).resolve()
        if apart:
            state = replace(state, history=state.history.filed_beside(path))
        content = state.state(apart) | {
            "rule": stored.stored_rule(self._rule),
            "method": stored.stored_method(self._method),
            "settings": vars(self._settings),
            "memo": self.memo,
        }
        storage.save(path, "stream", FORMAT_VERSION, content)
        self._state = state

    @classmethod
    def load(cls, path: storage.PathLike, *, model: Any = None, scoring: Any = None) -> Stream:
        """A stored stream. Give `model` or `scoring` again where it is code of your own."""
        content = storage.load(path, "stream", FORMAT_VERSION)
        stream = cls.__new__(cls)
        stream._rule = stored.restored_rule(content["rule"])
        stream._method = stored.restored_method(content["method"])
        stream._settings, stream.memo = Settings(**content["settings"]), content["memo"]
        stream._opening = {}
        stream._state = _StreamState.from_state(content, Path(path).resolve(), model, scoring)
        return stream

    def _admit(self, X: Any, y: Any) -> tuple[Setup, Rows]:
        if self._state is None:
            return Setup.begin(X, y, first_tier=np.arange(len(row_ids(X))), **self._opening)
        return self._state.setup.admit(X, y)

    def _screen(self, X: Any, setup: Setup, rows: Rows, force: bool) -> dict[str, int]:
        """Refuse a surprising batch, or count its filled cells with the earlier ones."""
        state, filled = self._state, filled_cells(setup.coding.encoding, X, rows)
        if state is None:
            return filled
        shares = {name: count / state.history.rows for name, count in state.filled.items()}
        emptied = emptied_columns(shares, filled, len(rows))
        if not force:
            refuse_surprises(state.setup.coding, setup.coding, rows, emptied)
        # A column that was emptied on purpose may stay so.
        return {n: 0 if n in emptied else c + state.filled.get(n, 0) for n, c in filled.items()}

    def _begun(self) -> _StreamState:
        if self._state is None:
            raise InputError("The stream has no batch yet. Append one first.")
        return self._state


def _one_tier(rows: int, name: Any) -> Precedence:
    if np.ndim(name):
        raise InputError("tier holds several values, and a batch is one tier. Give one name.")
    names = Precedence.parse(1, [name]).names
    return Precedence(np.zeros(rows, np.int64), names, np.ones(1, bool))


def _chosen(which: Array, ids: Array) -> Bools:
    if which.dtype != bool:
        return np.isin(np.arange(len(ids)), places(which, ids, "The last batch"))
    if which.shape != ids.shape:
        raise InputError(
            f"The mask has {which.size:,} entries. Give one for each of the last batch's "
            f"{len(ids):,} values."
        )
    return which


_LEAST_ROWS = 20
_UNLIKELY = 1e-3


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
