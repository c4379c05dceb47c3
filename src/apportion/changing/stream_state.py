"""All that a stream holds between batches, and how that is stored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from apportion.changing.history import HeldRows, History, NearestRows
from apportion.changing.new_rows import assumed_filled, with_training_rows
from apportion.changing.ownership import Ownership
from apportion.changing.stored import problem_state, restore_problem
from apportion.core import storage
from apportion.core.arrays import Array
from apportion.core.errors import InputError, option
from apportion.core.precedence import Precedence
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem


@dataclass(frozen=True, eq=False)
class StreamState:
    """All that batches change. It is replaced whole, so a failure leaves it as it was."""

    batch: Problem  #: the last one
    history: History
    past: NearestRows | HeldRows  #: what the next batch is valued against
    score: float
    before: NearestRows | HeldRows  #: what the last one was, for `keep`
    filled: dict[str, int]  #: see `filled_cells`; of all batches
    previous: StreamState | None  #: for `undo`; without its history's entries or its `previous`
    whose: Ownership | None = None  #: of the last batch, where rows are held
    grouped: bool = False  #: whether its players were groups
    withdrawn: bool = False  #: whether rows were taken out since it came

    @property
    def has_owners(self) -> bool:
        """Whether the last batch came with `owners`."""
        whose = None if self.grouped else self.whose
        return whose is not None and whose.owners.tolist() != whose.ids.tolist()

    def market(self) -> tuple[Problem, Array | None]:
        """The problem that pays the last batch, and the rows' owners unless they are players."""
        if self.whose is None:
            raise InputError(
                "The last batch was stored without its owners. Give its rows to ap.pay, and "
                f"append the next one with {option('owners')}."
            )
        assert isinstance(self.before, HeldRows)
        held = self.before.plus(self.batch.data.train, self.whose)
        assert held.rows is not None
        whose, names = held.whose, [entry.name for entry in self.history.entries]
        present, rank = np.unique(whose.batch, return_inverse=True)
        labels = np.array([*names, "earlier"], dtype=object)[present]
        tiers = Precedence(rank, labels, present == present[-1])
        players = Players.among(tiers, whose.ids, whose.owners if self.grouped else None)
        options = replace(self.batch.options, empty_score=None)  # a payout has that of guessing
        problem = replace(self.batch, options=options).with_rows(held.rows, players)
        return problem, None if self.grouped else whose.owners

    def without(self, owner: Any, ids: Any, settings: Settings) -> tuple[StreamState, int]:
        """The state after `Stream.withdraw`, and how many rows that took out."""
        assert isinstance(self.past, HeldRows)
        whose, rows = self.past.whose, self.past.rows
        gone = whose.named(owner, ids)
        staying = np.flatnonzero(~gone)
        score, past, left = self.batch.options.empty_score, HeldRows(), whose.take(staying)
        if rows is not None and staying.size:
            rest = with_training_rows(self.batch, rows.take(staying))
            score, past = past.joined_by(rest, left, settings)
        assert score is not None
        history = self.history.holding_only(left, whose.batch[gone])
        after = replace(self, history=history, past=past, score=score, previous=None)
        return replace(after, withdrawn=True), int(gone.sum())

    def state(self, apart: bool) -> dict[str, Any]:
        """What `core.storage` can save."""
        portable = replace(self, history=self.history.portable(apart))
        return storage.to_state(portable, "batch", "previous") | {
            **problem_state(self.batch),
            "player_of": self.batch.players.of_row,
            "previous": self.previous and self.previous.state(apart),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], folder: Path, *code: Any) -> StreamState:
        """What gave this `state`, in a file in this folder. See `restore_problem`."""
        ids = np.arange(state["player_of"].max() + 1)
        players = Players(Precedence.parse(len(ids)), state["player_of"], ids)
        batch = restore_problem(state, players, *code)
        history = storage.from_state(History, state["history"]).located(folder)
        filled = state.get("filled") or assumed_filled(batch.coding.encoding, history.rows)
        previous = state.get("previous") and cls.restore(state["previous"], folder, *code)
        return storage.from_state(
            cls, state, batch=batch, history=history, filled=filled, previous=previous
        )
