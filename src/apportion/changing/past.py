"""What a stream holds of earlier batches, and how it values a new one against that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from apportion.changing.arrivals import holding, joined_rows, playable
from apportion.changing.parts import one_tier
from apportion.changing.stored import restored_rows, stored_rows
from apportion.core.arrays import Array, Ints
from apportion.core.errors import InputError, option
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.data.dataset import Rows
from apportion.data.players import Players
from apportion.engine.checkpoint import is_finished
from apportion.engine.settings import Settings
from apportion.engine.solve import solve
from apportion.neighbours.ranking import empty_seats
from apportion.valuation.problem import Problem


@dataclass(frozen=True, eq=False)
class Seats:
    """The nearest rows of each test row. Their size owes nothing to the number of rows so far."""

    seats: Array | None = None  #: None before any row
    score: float = 0.0

    def value(self, batch: Problem, settings: Settings) -> tuple[Valuation, Seats]:
        """The batch's values, and the seats after it."""
        game, data = playable(batch).row_game(), batch.data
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
        return result, Seats(seats if order is None else _recoded(seats, order), result.full_score)

    def joined_by(self, batch: Problem, settings: Settings) -> tuple[float, Seats]:
        """The score and the seats after a batch whose values are not wanted."""
        seats = self.value(batch, settings)[1]
        return seats.score, seats

    def state(self) -> dict[str, Any]:
        """What `core.storage` can save."""
        return vars(self)


@dataclass(frozen=True, eq=False)
class HeldRows:
    """Every row so far, for a model that has to be trained on them."""

    rows: Rows | None = None

    def value(self, batch: Problem, settings: Settings) -> tuple[Valuation, HeldRows]:
        """The batch's values as a tier after the held rows, and all the rows."""
        whole = self._with(batch)
        tiers = whole.players.tiers
        result = solve(settings.planner(whole.game(), tiers), settings).completed()
        return one_tier(result, len(tiers) - 1), HeldRows(whole.data.train)

    def joined_by(self, batch: Problem, settings: Settings) -> tuple[float, HeldRows]:
        """The score and the rows after a batch whose values are not wanted."""
        whole = self._with(batch)
        return whole.game()(np.arange(len(whole.players))), HeldRows(whole.data.train)

    def state(self) -> dict[str, Any]:
        """What `core.storage` can save."""
        return {"rows": self.rows and stored_rows(self.rows)}

    def _with(self, batch: Problem) -> Problem:
        """The held rows, which are not valued, then the batch. Beside groups they act as one."""
        players, held = batch.players, 0 if self.rows is None else len(self.rows)
        if self.rows is None:
            return playable(replace(batch, players=replace(players, ids=np.arange(len(players)))))
        earlier = 1 if players.grouped else held
        rank, weights = np.repeat([0, 1], [earlier, len(players)]), players.tiers.weights
        names = np.array(["earlier", players.tiers.names[0]], dtype=object)
        weights = None if weights is None else np.append(np.ones(earlier), weights)
        tiers = Precedence(rank, names, np.array([False, True]), weights)
        of_row = np.append(np.arange(held) % earlier, earlier + players.of_row)
        whole = holding(batch, joined_rows(self.rows, batch.data.train))
        return playable(
            replace(whole, players=Players(tiers, of_row, np.arange(len(rank)), players.grouped))
        )


def nothing_before(batch: Problem, settings: Settings) -> Seats | HeldRows:
    """The empty past that suits a stream's first batch."""
    if batch.players.grouped or not batch.model.ranks:
        return HeldRows()
    planner = settings.planner(playable(batch).row_game(), batch.players.tiers)
    return HeldRows() if planner.closed_form is None else Seats()


def restored_past(state: dict[str, Any]) -> Seats | HeldRows:
    """The past that gave this `state`."""
    if "seats" in state:
        return Seats(**state)
    return HeldRows(state["rows"] and restored_rows(state["rows"]))


def _recoded(seats: Array, codes: Ints) -> Array:
    seats = seats.copy()
    seats["total"] = np.where(np.isinf(seats["distance"]), 0, codes[seats["total"].astype(int)])
    return seats
