"""Who is playing now: some of a game's players, or rows of data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from apportion.changing.direct import TierRows
from apportion.changing.new_rows import (
    as_rows,
    batch_problem,
    concatenate_rows,
    own_ids,
    positions_of,
    refitting_if_one_class,
    with_training_rows,
)
from apportion.changing.stored import missing_code, problem_state, restore_problem
from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, listing, option
from apportion.core.game import ClosedForm, Exact, Game, Given
from apportion.core.precedence import Precedence
from apportion.core.results import concatenate_names
from apportion.core.rules import Rule
from apportion.core.threads import cached_property
from apportion.data.players import Players
from apportion.valuation.problem import Problem


@dataclass(frozen=True, eq=False)
class GamePlayers:
    """Players of a game that may have more."""

    whole: Game
    ids: Array

    @classmethod
    def of(cls, game: Any, ids: Any) -> GamePlayers:
        """These players of the game, or all of them."""
        if not isinstance(game, Game):
            raise InputError(
                f"game is a {type(game).__name__}. Give an apportion.Game, or rows with their "
                "labels and test rows."
            )
        if game.order_matters:
            raise InputError("This game's score depends on the order, so nothing can be updated.")
        wanted = slice(None) if ids is None else positions_of(ids, game.ids, "The game")
        if not len(names := game.ids[wanted]):
            raise InputError("No ids were given. Name at least one player.")
        return cls(game, names)

    @cached_property
    def game(self) -> Game:
        """The game among these players alone."""
        members = positions_of(self.ids, self.whole.ids, "The game")
        everybody = np.array_equal(members, np.arange(self.whole.n))
        return self.whole if everybody else Subgame(self.whole, members, members[:0])

    def plus(self, ids: Any, game: Game | None) -> GamePlayers:
        """With more players, who may belong to a larger game."""
        try:
            new = GamePlayers.of(game or self.whole, ids)
        except InputError as error:
            raise InputError(f"{error} For new players, give a larger game=.") from None
        if game is not None:
            GamePlayers(game, self.ids).require_agreement(self.witness())
        return GamePlayers(new.whole, _with_new(self.ids, new.ids))

    def only(self, kept: Bools) -> GamePlayers:
        """With fewer players."""
        return GamePlayers(self.whole, self.ids[kept])

    def in_tiers(self, precedence: Precedence) -> GamePlayers:
        """A game knows no tiers."""
        return self

    def points(self, players: Ints) -> TierRows:
        """A game has none."""
        raise InputError(
            f"The heuristics need rows of data to find neighbours. Use {option('method', 'auto')}."
        )

    def witness(self) -> Floats:
        """A few utilities, by which to recognise the game."""
        return self.game.prefixes(
            np.arange(self.game.n), np.unique(np.linspace(0, self.game.n, 4, dtype=int))
        )

    def require_agreement(self, witness: Floats) -> None:
        """Refuse a game in which old coalitions have other utilities."""
        if not np.allclose(found := self.witness(), witness, rtol=1e-9, atol=1e-12):
            raise InputError(
                f"This game gives old coalitions the utilities {listing(found)}, and they had "
                f"{listing(witness)}. Give a game in which they stay the same."
            )

    def state(self) -> dict[str, Any]:
        """What `core.storage` can save."""
        return {"ids": self.ids, "witness": self.witness()}


@dataclass(frozen=True, eq=False)
class RowPlayers:
    """Training rows."""

    problem: Problem
    seen: int  #: rows so far, the deleted ones included, so that no running number comes twice

    @property
    def ids(self) -> Array:
        """The rows' names."""
        return self.problem.players.ids

    @cached_property
    def game(self) -> Game:
        """The game of these rows."""
        return refitting_if_one_class(self.problem).game()

    def plus(self, X: Any, y: Any, ids: Any) -> RowPlayers:
        """With one more row, or several."""
        X, y, ids = as_rows(X, y, ids)
        named, later = own_ids(X, ids), batch_problem(self.problem, X, y)
        added = len(later.data.train)
        if named is None:
            start = max(self.seen, self.ids.max() + 1 if self.ids.dtype.kind in "iu" else 0)
            named = int(start) + np.arange(added)
        rows = concatenate_rows(self.problem.data.train, later.data.train)
        return RowPlayers(
            with_training_rows(later, rows, _with_new(self.ids, named)), self.seen + added
        )

    def only(self, kept: Bools) -> RowPlayers:
        """With fewer rows."""
        data = replace(self.problem.data, notes=())
        rows = data.train.take(np.flatnonzero(kept))
        return replace(
            self, problem=with_training_rows(replace(self.problem, data=data), rows, self.ids[kept])
        )

    def in_tiers(self, precedence: Precedence) -> RowPlayers:
        """With the order of ties that these rows would have if they had all come at once."""
        players = Players.among(precedence, self.ids)
        return replace(self, problem=self.problem.with_rows(self.problem.data.train, players))

    def points(self, players: Ints) -> TierRows:
        """Some of the rows, for the heuristics."""
        return TierRows(self.problem.data.train.take(players), self.problem.model.knn.metric)

    def state(self) -> dict[str, Any]:
        """What `core.storage` can save."""
        return problem_state(self.problem) | {"ids": self.ids, "seen": self.seen}


CurrentPlayers: TypeAlias = GamePlayers | RowPlayers


def restore_players(
    state: dict[str, Any], precedence: Precedence, game: Any, *code: Any
) -> CurrentPlayers:
    """The players that gave this `state`, with any code of the user's handed in again."""
    if "setup" in state:
        players = Players.among(precedence, state["ids"])
        return RowPlayers(restore_problem(state, players, *code), state["seen"])
    if game is None:
        raise missing_code("game")
    members = GamePlayers.of(game, state["ids"])
    members.require_agreement(state["witness"])
    return members


class Subgame(Given):
    """Some of a game's players. It keeps the closed form, in which the others come last."""

    def closed_form(self, precedence: Precedence, rule: Rule) -> ClosedForm | None:
        rank = np.full(self.game.n, len(precedence))
        rank[self.members] = precedence.rank
        tiers = int(rank.max()) + 1
        form = self.game.closed_form(Precedence(rank, np.arange(tiers), np.ones(tiers, bool)), rule)
        return form and _Narrowed(form, self.members, len(precedence))


class _Narrowed:
    def __init__(self, form: ClosedForm, members: Ints, tiers: int):
        self.form, self.members, self.tiers = form, members, tiers
        self.name, self.parts, self.cost = form.name, form.parts, form.cost

    def part(self, index: int) -> Floats:
        return self.form.part(index)

    def finish(self, total: Floats) -> Exact:
        exact = self.form.finish(total)
        return Exact(exact.values[self.members], exact.scores[: self.tiers + 1])


def _with_new(ids: Array, new: Array) -> Array:
    present = set(ids)
    if repeated := [name for name in new if name in present]:
        raise InputError(
            f"The ids {listing(repeated)} are present already. Remove them first, or give others."
        )
    return concatenate_names([ids, new])
