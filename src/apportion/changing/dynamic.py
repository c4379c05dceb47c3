"""Dynamic values: a valuation that follows players as they come and go."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from apportion.changing.new_rows import frozen_problem, positions_of, require_distinct
from apportion.changing.players import CurrentPlayers, GamePlayers, RowPlayers, restore_players
from apportion.changing.revaluation import Revaluation, ValuedPlayers
from apportion.changing.stored import restore_settings, settings_state
from apportion.changing.update import UpdatePlan
from apportion.core import storage
from apportion.core.arrays import Array, Bools, ColumnLike, Floats, Seed, TableLike
from apportion.core.columns import declared_order
from apportion.core.errors import InputError, listing, option
from apportion.core.game import Game
from apportion.core.precedence import Precedence
from apportion.core.results import Displayed, Valuation, concatenate_names
from apportion.core.rules import Rule
from apportion.data.encoding import Embed, Names
from apportion.data.players import Players
from apportion.data.prepare import require_same_order, row_ids
from apportion.engine.settings import Settings
from apportion.models.scores import Scoring
from apportion.valuation.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

_FORMAT = "dynamic", 3  # 2 knows no text, vectors or images; 1 holds a valuation of version 1
#: One name, label or tier, or several.
OneOrMore: TypeAlias = ColumnLike | Iterable[Hashable] | Hashable


class Dynamic(Displayed):
    """Values that are updated, not recomputed, as players are added and removed.

    The first rows fix the encoding, the scaling and the score of no data.

    Parameters
    ----------
    X, y, X_test, y_test
        Rows and test rows as for `value_data`, or just a `Game`.
    ids : array-like, optional
        Names for the rows; or those players of the game who are there at the start.
    method : str, default "auto"
        Or "recompute", "reuse", "exact", "pivot", "pivot_different", "yn", "delta", or the
        heuristics "knn" and "knn+".
    neighbours : int, default 5
        How many the heuristics consult.
    budget, tol, max_seconds : optional
        The limits of the first valuation. Updates without their own aim at the same precision.
    model, scoring, tiers, tier_order, tier_period, test_weights, scale, task, empty_score
        The game, as for `value_data`.
    text, embed
        How text and images are read, as for `value_data`.
    rule, rng, n_jobs, progress
        The run, as for `value_data`.

    Notes
    -----
    "auto" recomputes where that is cheap, takes "exact" for a small tier, and otherwise "reuse".

    - "reuse" evaluates only the sampled coalitions that a change touches. Its error is that of a
      fresh run.
    - "exact" keeps every coalition's worth, for up to about 16 players. Removing evaluates nothing.
    - "delta" samples how far each value moves. Its errors add up over changes.
    - "pivot" inserts a row into stored orders, or takes it out.
    - "pivot_different" and "yn" reweigh stored marginals, so removing evaluates nothing. Large
      removals are noisy.
    - "knn" gives a new row the mean value of its nearest rows, and "knn+" also moves the old values
      along fitted curves. Neither has a guarantee or a `stderr`.

    The last four items are from Zhang et al. (2023), "Dynamic Shapley Value Computation", and are
    for Shapley values only. Their samplers are corrected here to stay unbiased over many changes.

    With tiers, those before a change keep their values, and those after it are valued afresh. An
    update that fails leaves everything as it was.

    Examples
    --------
    >>> import apportion as ap
    >>> dynamic = ap.Dynamic(ap.games.Voting([2, 1, 1], 3), ids=[0, 1])
    >>> dynamic.add(2).values.round(2)
    array([0.67, 0.17, 0.17])
    >>> dynamic.remove(1).values
    array([0.5, 0.5])
    """

    def __init__(
        self,
        X: TableLike | Game,
        y: ColumnLike | None = None,
        X_test: TableLike | None = None,
        y_test: ColumnLike | None = None,
        *,
        model: Any = None,
        scoring: Scoring = None,
        tiers: OneOrMore = None,
        tier_order: Sequence[Any] | None = None,
        tier_period: str | None = None,
        test_weights: ColumnLike | str | None = None,
        ids: OneOrMore = None,
        scale: bool | None = None,
        text: Names = None,
        embed: Embed = None,
        task: str | None = None,
        empty_score: float | None = None,
        rule: str | Rule = "shapley",
        method: str = "auto",
        neighbours: int = 5,
        budget: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
        rng: Seed = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ):
        settings = Settings(
            rule=rule, budget=budget, tol=tol, max_seconds=max_seconds, rng=rng, n_jobs=n_jobs,
            progress=progress,
        ).seeded()  # fmt: skip
        self._plan = UpdatePlan(method, neighbours, settings)
        tiering = Tiering.of(tiers, tier_order, tier_period)
        players: CurrentPlayers
        if y is None or isinstance(X, Game):
            players = GamePlayers.of(X, ids)
            _require_unused(
                "a game", model=model, scoring=scoring, test_weights=test_weights, scale=scale,
                task=task, empty_score=empty_score, y=y, X_test=X_test, y_test=y_test, text=text,
                embed=embed,
            )  # fmt: skip
            precedence = tiering.parse(len(players.ids), tiers)
        else:
            names = require_distinct(row_ids(X, ids)).copy()
            require_same_order(tiers, "tiers", X)
            precedence = tiering.parse(len(names), tiers)
            problem = Problem.of(
                X, y, X_test, y_test, Players.among(precedence, names), settings, model=model,
                scoring=scoring, test_weights=test_weights, scale=scale, task=task,
                empty_score=empty_score, complete=False, text=text, embed=embed,
            )  # fmt: skip
            players = RowPlayers(frozen_problem(problem, y_test), len(names))
        nobody = np.zeros(0, dtype=bool)
        now = Revaluation(None, nobody, players, precedence, self._plan).run()
        spent = now.result.evaluations
        self._state = _DynamicState(now, tiering, 0, spent, players.ids[:0], np.empty(0), nobody)

    @property
    def result(self) -> Valuation:
        """The values now. Its `evaluations` are those of the last update."""
        return self._state.now.result

    @property
    def evaluations(self) -> int:
        """Those of the first valuation and of every update since."""
        return self._state.evaluations

    def add(
        self,
        X: TableLike | OneOrMore,
        y: OneOrMore = None,
        *,
        ids: OneOrMore = None,
        tiers: OneOrMore = None,
        tier_order: Sequence[Any] | None = None,
        game: Game | None = None,
        method: str | None = None,
        budget: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
    ) -> Valuation:
        """Add one player or several.

        Parameters
        ----------
        X, y
            One row or several with their labels, or the ids of players of the game.
        ids : array-like, optional
            Names for the rows; by default a frame's index, or running numbers.
        tiers : optional
            One for all the new players, or one for each.
        tier_order : sequence, optional
            All tiers, earliest first, if some are new and are text.
        game : Game, optional
            A game with more players, in which the old coalitions are worth the same.
        method, budget, tol, max_seconds
            For this update only.

        Returns
        -------
        Valuation
            Of all players, the new ones last.
        """
        now, tiering = self._state.now, self._state.tiering
        players: CurrentPlayers
        if isinstance(now.players, GamePlayers):
            _require_unused("a game", y=y, ids=ids)
            players = now.players.plus(X, game)
        else:
            _require_unused("rows of data", game=game)
            require_same_order(tiers, "tiers", X)
            players = now.players.plus(X, y, ids)
        if tier_order is not None:
            tiering = replace(tiering, order=list(tier_order))
        kept = np.ones(len(now.result), dtype=bool)
        precedence = tiering.plus(now.precedence, len(players.ids) - len(kept), tiers)
        plan = self._plan.for_update(self._state.updates + 1, method, budget, tol, max_seconds)
        return self._update(kept, players, precedence, tiering, plan)

    def remove(
        self,
        ids: OneOrMore,
        *,
        method: str | None = None,
        budget: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
    ) -> Valuation:
        """Remove one player or several. The keywords are those of `add`."""
        now = self._state.now
        kept = np.ones(len(now.result), dtype=bool)
        kept[positions_of(ids, now.players.ids, "The valuation")] = False
        if not kept.any():
            raise InputError("That would remove every player. Keep at least one.")
        players, precedence = now.players.only(kept), now.precedence.take(kept)
        plan = self._plan.for_update(self._state.updates + 1, method, budget, tol, max_seconds)
        return self._update(kept, players, precedence, self._state.tiering, plan)

    def moved(self) -> pd.DataFrame:
        """Each value `before` and `after` the last update, and its `change`, largest first.

        A player who is absent at one of those times has NaN there, which counts as 0.
        """
        import pandas as pd

        state, result = self._state, self.result
        gone, added = ~state.kept, len(result) - state.kept.sum()
        old = state.old_values
        before = np.concatenate([old[state.kept], np.full(added, np.nan), old[gone]])
        after = np.append(result.values, np.full(gone.sum(), np.nan))
        change = np.nan_to_num(after) - np.nan_to_num(before)
        ids = concatenate_names([result.ids, state.old_ids[gone]])
        frame = pd.DataFrame(
            {"before": before, "after": after, "change": change},
            index=pd.Index(ids, name="id", tupleize_cols=False),
        )
        return frame.iloc[np.argsort(-np.abs(change), kind="stable")]

    def __len__(self) -> int:
        return len(self.result)

    def __repr__(self) -> str:
        return (
            f"Dynamic values after {self._state.updates:,} updates and {self.evaluations:,} "
            f"evaluations in all\n{self.result!r}"
        )

    def save(self, path: storage.PathLike) -> None:
        """Store the values and all that updates need, for `apportion.load`."""
        now, plan = self._state.now, self._plan
        rule, _, settings = settings_state(plan.settings)
        state = storage.to_state(self._state, "now") | {
            "now": [now.players.state(), now.result.state(), now.memories],
            "plan": [rule, plan.method, plan.neighbours, settings],
        }
        storage.save(path, *_FORMAT, state)

    @classmethod
    def load(
        cls,
        path: storage.PathLike,
        *,
        game: Game | None = None,
        model: Any = None,
        scoring: Scoring = None,
        embed: Embed = None,
    ) -> Dynamic:
        """Stored values. Give `game`, `model`, `scoring` or `embed` again if it is your code."""
        state, dynamic = storage.load(path, *_FORMAT), cls.__new__(cls)
        rule, method, neighbours, settings = state["plan"]
        dynamic._plan = UpdatePlan(method, neighbours, restore_settings(rule, "auto", settings))
        players, fields, memories = state["now"]
        result = storage.from_state(Valuation, fields)
        wanted = np.ones(len(result.tier_names), dtype=bool)
        precedence = Precedence(result.tier_index, result.tier_names, wanted)
        players = restore_players(players, precedence, game, model, scoring, embed)
        now = ValuedPlayers(players, precedence, result, memories)
        dynamic._state = storage.from_state(_DynamicState, state, now=now)
        return dynamic

    def _update(
        self,
        kept: Bools,
        players: CurrentPlayers,
        precedence: Precedence,
        tiering: Tiering,
        plan: UpdatePlan,
    ) -> Valuation:
        state = self._state
        if kept.all() and len(players.ids) == len(kept):
            raise InputError("No ids were given, so nothing would change. Name at least one.")
        now = Revaluation(state.now, kept, players.in_tiers(precedence), precedence, plan).run()
        spent, old = state.evaluations + now.result.evaluations, state.now.result
        self._state = _DynamicState(
            now, tiering, state.updates + 1, spent, old.ids, old.values, kept
        )
        return now.result


@dataclass(frozen=True, eq=False)
class _DynamicState:
    """All that updates change. It is replaced whole, so a failure leaves it as it was."""

    now: ValuedPlayers
    tiering: Tiering
    updates: int
    evaluations: int
    # The players before the last update, and which of them stayed.
    old_ids: Array
    old_values: Floats
    kept: Bools


@dataclass(frozen=True)
class Tiering:
    """How the user's tiers are read."""

    given: bool
    order: list[Any] | None
    period: str | None

    @classmethod
    def of(cls, tiers: Any, order: Sequence[Any] | None, period: str | None) -> Tiering:
        """From the user's keywords."""
        order = declared_order(tiers) if order is None and period is None else order
        return cls(tiers is not None, None if order is None else list(order), period)

    def parse(self, players: int, tiers: Any) -> Precedence:
        """These players' tiers. One name stands for all of them."""
        if tiers is not None and np.ndim(tiers) == 0:
            tiers = [tiers] * players
        return Precedence.parse(players, tiers, tier_order=self.order, tier_period=self.period)

    def plus(self, old: Precedence, added: int, tiers: Any) -> Precedence:
        """The old players' tiers, and the new players'."""
        if not self.given:
            if tiers is not None:
                raise InputError(
                    f"These values have no tiers. Give {option('tiers')} at the start."
                )
            return Precedence.parse(len(old.rank) + added)
        if tiers is None:
            raise InputError(
                f"These values have tiers ({listing(old.names)}). Say which each new player "
                f"belongs to, with {option('tiers')}."
            )
        new = self.parse(added, tiers)
        names = concatenate_names([old.names[old.rank], new.names[new.rank]])
        joined = replace(self, period=None).parse(len(names), names)
        if np.any(np.diff(joined.rank[old.order]) < 0):
            raise InputError(
                f"{option('tier_order')} changes the order of the tiers {listing(old.names)}. "
                "Keep it, and put the new tiers among them."
            )
        return joined


def _require_unused(kind: str, **keywords: Any) -> None:
    for keyword, value in keywords.items():
        if value is not None:
            raise InputError(f"{option(keyword)} has no meaning for {kind}. Leave it out.")
