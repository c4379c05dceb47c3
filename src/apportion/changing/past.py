"""What a stream holds of earlier batches, and how it values a new one against that."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from apportion.changing.parts import joined_rows, one_tier, restored_rows, stored_rows
from apportion.changing.setup import Setup
from apportion.core import storage
from apportion.core.arrays import Array, Ints
from apportion.core.errors import InputError, option
from apportion.core.game import Game
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.core.rules import Rule
from apportion.data.dataset import Rows
from apportion.engine.checkpoint import FORMAT_VERSION, Checkpoint
from apportion.engine.outcome import exact_valuation
from apportion.engine.settings import Settings
from apportion.engine.solve import completed, solve, sum_parts
from apportion.estimators.auto import Planner
from apportion.neighbours.exact import ExactValues, Vote
from apportion.neighbours.ranking import empty_seats


@dataclass(frozen=True, eq=False)
class Batch:
    """New rows, and how to value them."""

    setup: Setup
    rows: Rows
    players: Precedence
    player_of: Ints | None  #: None where each row is a player
    rule: Rule
    method: Any
    settings: Settings

    def closed_form(self) -> tuple[Game, ExactValues | None]:
        """The game of these rows alone, and its exact nearest-neighbour values if it has any."""
        game = self.setup.game(self.rows)
        if self.player_of is not None or not isinstance(self.method, str):
            return game, None
        form = game.closed_form(self.players, self.rule)
        return game, form if isinstance(form, ExactValues) else None


@dataclass(frozen=True, eq=False)
class Seats:
    """The nearest rows of each test row. Their size owes nothing to the number of rows so far."""

    seats: Array | None = None  #: None before any row
    score: float = 0.0

    def value(self, batch: Batch) -> tuple[Valuation, Seats]:
        """The batch's values, and the seats after it."""
        import joblib

        game, form = batch.closed_form()
        if form is None:
            raise InputError(
                "This stream holds only each test row's nearest rows, which do not suffice for "
                f"these groups or {option('order_weights')}. Give {option('groups')} from the "
                "first batch on, and the stream holds every row."
            )
        votes = isinstance(form.utility, Vote)  # then a seat holds its row's class
        before = self.seats
        if before is None:
            before = empty_seats(len(form.ranker.test), form.ranker.k)
        seats = _recoded(before, np.argsort(batch.setup.class_order)) if votes else before.copy()
        form.seats = seats
        checkpoint = _SeatsCheckpoint(batch, game, form, seats)
        # Seats change in place, which another process would not see.
        with joblib.parallel_config(backend="threading"):
            exact = sum_parts(form, batch.settings, checkpoint)
        baseline = form.empty_score or 0.0
        if self.seats is None and not math.isclose(exact.scores[0], baseline, rel_tol=1e-13):
            form.seats = None  # only a first tier is paid for a baseline of the user's own
            exact = form.finish(checkpoint.state["total"])
        if self.seats is not None:
            exact = replace(exact, scores=exact.scores - exact.scores[0] + self.score)
        seats = _recoded(seats, batch.setup.class_order) if votes else seats
        result = exact_valuation(game, batch.players, batch.rule, form.name, exact)
        return result, Seats(seats, result.full_score)

    def joined_by(self, batch: Batch) -> tuple[float, Seats]:
        """The score and the seats after a batch whose values are not wanted."""
        seats = self.value(batch)[1]
        return seats.score, seats

    def state(self) -> dict[str, Any]:
        """What `core.storage` can save."""
        return vars(self)


class _SeatsCheckpoint(Checkpoint):
    """Also saves the seats. On opening, it fills in those of the parts that are done."""

    def __init__(self, batch: Batch, game: Game, form: ExactValues, seats: Array):
        path = batch.settings.checkpoint
        if path is not None and Path(path).exists():
            stored = storage.load(path, "checkpoint", FORMAT_VERSION)["state"]
            if stored.get("parts left") == 0:  # an earlier batch's, so one file serves them all
                Path(path).unlink()
        inputs = {
            "earlier batches": [seats[field] for field in seats.dtype.names or ()],
            "order_weights": batch.players.weights,
            "rule": batch.rule,
            "method": (form.name, form.parts),
        }
        super().__init__(path, lambda: game.identity() | inputs)
        self.seats, self.parts = seats, form.parts
        for block in form.blocks[: self.state.get("done", 0)]:
            seats[block] = self.state["seats"][block]

    def save(self, state: Mapping[str, Any]) -> None:
        self.state = {**state, "seats": self.seats, "parts left": self.parts - state["done"]}
        super().save(self.state)


@dataclass(frozen=True, eq=False)
class HeldRows:
    """Every row so far, for a model that has to be trained on them."""

    rows: Rows | None = None

    def value(self, batch: Batch) -> tuple[Valuation, HeldRows]:
        """The batch's values as a tier after the held rows, and all the rows."""
        rows = self._with(batch.rows)
        earlier = len(rows) - len(batch.rows)
        game: Game = batch.setup.game(rows)
        if batch.player_of is not None:  # the held rows act as one player, if there are any
            group_of = np.concatenate([np.zeros(earlier, int), batch.player_of + min(earlier, 1)])
            game, earlier = game.grouped(group_of, np.arange(group_of.max() + 1)), min(earlier, 1)
        players = _after(earlier, batch.players)
        result = completed(solve(game, players, batch.rule, batch.method, batch.settings))
        return one_tier(result, len(players) - 1), HeldRows(rows)

    def joined_by(self, batch: Batch) -> tuple[float, HeldRows]:
        """The score and the rows after a batch whose values are not wanted."""
        rows = self._with(batch.rows)
        return batch.setup.game(rows)(np.arange(len(rows))), HeldRows(rows)

    def state(self) -> dict[str, Any]:
        """What `core.storage` can save."""
        return {"rows": self.rows and stored_rows(self.rows)}

    def _with(self, rows: Rows) -> Rows:
        return rows if self.rows is None else joined_rows(self.rows, rows)


def nothing_before(batch: Batch) -> Seats | HeldRows:
    """The empty past that suits a stream's first batch."""
    game, form = batch.closed_form()
    exact = form is not None and Planner(game, batch.players, batch.rule, batch.method).prefers(
        form
    )
    return Seats() if exact else HeldRows()


def restored_past(state: dict[str, Any]) -> Seats | HeldRows:
    """The past that gave this `state`."""
    if "seats" in state:
        return Seats(**state)
    return HeldRows(state["rows"] and restored_rows(state["rows"]))


def _after(earlier: int, players: Precedence) -> Precedence:
    """The batch's players behind so many earlier ones, who are not valued."""
    if not earlier:
        return players
    rank = np.repeat([0, 1], [earlier, len(players.rank)])
    names = np.array(["earlier", players.names[0]], dtype=object)
    weights = None if players.weights is None else np.append(np.ones(earlier), players.weights)
    return Precedence(rank, names, np.array([False, True]), weights)


def _recoded(seats: Array, codes: Ints) -> Array:
    seats = seats.copy()
    seats["total"] = np.where(np.isinf(seats["distance"]), 0, codes[seats["total"].astype(int)])
    return seats
