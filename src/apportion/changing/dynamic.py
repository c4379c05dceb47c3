"""Dynamic values: a valuation that follows players as they come and go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.changing.arrivals import begun
from apportion.changing.parts import joined_names, places, require_distinct
from apportion.changing.players import CurrentRows, Members, restored_players
from apportion.changing.step import Snapshot, Step
from apportion.changing.update import UpdatePlan
from apportion.core import storage
from apportion.core.arrays import Array, Bools, Floats
from apportion.core.columns import declared_order
from apportion.core.errors import InputError, listing, option
from apportion.core.precedence import Precedence
from apportion.core.results import Displayed, Valuation
from apportion.core.rules import Rule
from apportion.data.players import Players
from apportion.data.prepare import require_same_order, row_ids
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2  #: 1 holds a valuation of version 1


@dataclass(frozen=True, eq=False)
class _DynamicState:
    """All that updates change. It is replaced whole, so a failure leaves it as it was."""

    now: Snapshot
    tiering: Tiering
    updates: int
    evaluations: int
    # The players before the last update, and which of them stayed.
    old_ids: Array
    old_values: Floats
    kept: Bools


class Dynamic(Displayed):
    """Values that are updated, not recomputed, as players are added and removed.

    Give rows and test rows as for `apportion.value_data`, or just a game. The first rows fix the
    encoding, the scaling and the score of no data.

    Args:
        ids: Names for the rows; or those players of the game who are there at the start.
        method: "auto", "recompute", "reuse", "exact", "pivot", "pivot_different", "yn", "delta",
            or the heuristics "knn" and "knn+".
        neighbours: How many the heuristics consult.
        budget: With `tol` and `max_seconds`, the limits of the first valuation. Updates that have
            no limits of their own aim at the same precision.

    The other keywords are those of `apportion.value_data`.
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        X_test: Any = None,
        y_test: Any = None,
        *,
        model: Any = None,
        scoring: Any = None,
        tiers: Any = None,
        tier_order: Sequence[Any] | None = None,
        tier_period: str | None = None,
        test_weights: Any = None,
        ids: Any = None,
        scale: bool | None = None,
        task: str | None = None,
        empty_score: float | None = None,
        rule: str | Rule = "shapley",
        method: str = "auto",
        neighbours: int = 5,
        budget: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
        rng: Any = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ):
        settings = Settings(
            rule=rule, budget=budget, tol=tol, max_seconds=max_seconds, rng=rng, n_jobs=n_jobs,
            progress=progress,
        ).seeded()  # fmt: skip
        self._plan = UpdatePlan(method, neighbours, settings)
        tiering = Tiering.of(tiers, tier_order, tier_period)
        players: Members | CurrentRows
        if y is None:
            players = Members.of(X, ids)
            _require_unused(
                "a game", model=model, scoring=scoring, test_weights=test_weights, scale=scale,
                task=task, empty_score=empty_score, X_test=X_test, y_test=y_test,
            )  # fmt: skip
            precedence = tiering.parse(len(players.ids), tiers)
        else:
            names = require_distinct(row_ids(X, ids)).copy()
            require_same_order(tiers, "tiers", X)
            precedence = tiering.parse(len(names), tiers)
            problem = Problem.of(
                X, y, X_test, y_test, Players.among(precedence, names), settings, model=model,
                scoring=scoring, test_weights=test_weights, scale=scale, task=task,
                empty_score=empty_score, complete=False,
            )  # fmt: skip
            players = CurrentRows(begun(problem, y_test), len(names))
        nobody = np.zeros(0, dtype=bool)
        now = Step(None, nobody, players, precedence, self._plan).taken()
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
        X: Any,
        y: Any = None,
        *,
        ids: Any = None,
        tiers: Any = None,
        tier_order: Sequence[Any] | None = None,
        game: Any = None,
        method: str | None = None,
        budget: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
    ) -> Valuation:
        """Add one row or several with their labels, or players of the game by their ids.

        Args:
            ids: Names for the rows; by default a frame's index, or running numbers.
            tiers: One for all the new players, or one for each.
            tier_order: All tiers, earliest first, if some are new and are text.
            game: A game with more players, in which the old coalitions are worth the same.
            method: For this update only.
            limits: `budget`, `tol` or `max_seconds`, for this update only.
        """
        now, tiering = self._state.now, self._state.tiering
        players: Members | CurrentRows
        if isinstance(now.players, Members):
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
        ids: Any,
        *,
        method: str | None = None,
        budget: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
    ) -> Valuation:
        """Remove one player or several. The keywords are those of `add`."""
        now = self._state.now
        kept = np.ones(len(now.result), dtype=bool)
        kept[places(ids, now.players.ids, "The valuation")] = False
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
        ids = joined_names([result.ids, state.old_ids[gone]])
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
        now = self._state.now
        content = vars(self._state) | {
            "now": [now.players.state(), now.result.state(), now.memories],
            "tiering": vars(self._state.tiering),
        }
        storage.save(path, "dynamic", FORMAT_VERSION, content | {"plan": self._plan.state()})

    @classmethod
    def load(
        cls, path: storage.PathLike, *, game: Any = None, model: Any = None, scoring: Any = None
    ) -> Dynamic:
        """Stored values. Give the `game`, `model` or `scoring` again where it is your own code."""
        state, dynamic = storage.load(path, "dynamic", FORMAT_VERSION), cls.__new__(cls)
        dynamic._plan = UpdatePlan.from_state(state.pop("plan"))
        players, fields, memories = state["now"]
        result = Valuation(**fields)
        wanted = np.ones(len(result.tier_names), dtype=bool)
        precedence = Precedence(result.tier_index, result.tier_names, wanted)
        now = Snapshot(
            restored_players(players, precedence, game, model, scoring),
            precedence,
            result,
            memories,
        )
        state.update(now=now, tiering=Tiering(**state["tiering"]))
        dynamic._state = _DynamicState(**state)
        return dynamic

    def _update(
        self,
        kept: Bools,
        players: Members | CurrentRows,
        precedence: Precedence,
        tiering: Tiering,
        plan: UpdatePlan,
    ) -> Valuation:
        state = self._state
        if kept.all() and len(players.ids) == len(kept):
            raise InputError("No ids were given, so nothing would change. Name at least one.")
        now = Step(state.now, kept, players.in_tiers(precedence), precedence, plan).taken()
        spent, old = state.evaluations + now.result.evaluations, state.now.result
        self._state = _DynamicState(
            now, tiering, state.updates + 1, spent, old.ids, old.values, kept
        )
        return now.result


def _require_unused(kind: str, **keywords: Any) -> None:
    for keyword, value in keywords.items():
        if value is not None:
            raise InputError(f"{option(keyword)} has no meaning for {kind}. Leave it out.")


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
        names = joined_names([old.names[old.rank], new.names[new.rank]])
        joined = replace(self, period=None).parse(len(names), names)
        if np.any(np.diff(joined.rank[old.order]) < 0):
            raise InputError(
                f"{option('tier_order')} changes the order of the tiers {listing(old.names)}. "
                "Keep it, and put the new tiers among them."
            )
        return joined
