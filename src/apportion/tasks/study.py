"""The arguments of one `value_data` call: checked in one place, and kept so it can be repeated."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

import apportion
from apportion.core.arrays import Array, Floats, Ints
from apportion.core.dataset import Dataset
from apportion.core.errors import InputError, option
from apportion.core.lazy import cached_property
from apportion.core.precedence import Precedence
from apportion.core.rules import parse_rule
from apportion.core.valuation import Valuation
from apportion.engine.settings import Settings
from apportion.games.models import is_nearest
from apportion.knn.model import KNN
from apportion.knn.no_test_set import scored_on_itself
from apportion.tables.prepare import Coding, require_same_order, row_ids, scoring_weights
from apportion.tables.ties import with_tie_keys
from apportion.tasks.data_game import data_game, prepare_for
from apportion.tasks.matching import with_origin
from apportion.tasks.repeats import copies_in, evened, with_overlap
from apportion.tasks.row_players import as_players
from apportion.tasks.solve import completed, solve
from apportion.tasks.trial import with_tests
from apportion.tasks.verdicts import cautious

_ENCODED = ("X", "X_test", "test_weights", "model", "tiers")
_PER_ROW = ("X", "y", "tiers", "groups", "ids", "test_weights")


@dataclass(frozen=True, eq=False)
class Study:
    """Rows, a model and a way of valuing."""

    keywords: Mapping[str, Any]  #: every keyword of `value_data`
    #: For part of another study's rows: those rows as it encoded them.
    encoded: tuple[Dataset, Coding] | None = None

    @classmethod
    def of(cls, *rows: Any, **keywords: Any) -> Study:
        """From arguments for `value_data`."""
        call = inspect.signature(apportion.value_data).bind(*rows, **keywords)
        call.apply_defaults()
        given = call.arguments
        for keyword in "tiers", "groups", "order_weights":
            require_same_order(given[keyword], keyword, given["X"])
        model = KNN() if given["model"] is None else given["model"]
        study = cls(given | {"model": model, "rule": parse_rule(given["rule"])})
        # The seed is drawn once, so that all runs share it. A checkpoint may hold one already.
        if study.settings.rng is None and study["checkpoint"] is not None:
            return study
        return cls({**study.keywords, "rng": study.settings.seed()})

    def __getitem__(self, keyword: str) -> Any:
        return self.keywords[keyword]

    def but(self, **changes: Any) -> Study:
        """Another study. It has no checkpoint, since a checkpoint belongs to one run."""
        same_rows = changes.keys().isdisjoint(_ENCODED)
        keywords = {**self.keywords, "checkpoint": None, **changes}
        return Study(keywords, self.prepared if same_rows else None)

    def estimate(self) -> Valuation:
        """The values; after Ctrl-C, those so far."""
        data, (players, player_of, names) = self.scored, self.players
        gradient = isinstance(self["method"], str) and self["method"] == "gradient"
        rows = data_game(data, self["model"], **self.game_options, gradient=gradient)
        game = rows if self["groups"] is None else rows.grouped(player_of, names)
        game.ids = names
        method = "permutation" if gradient else self["method"]
        result = solve(game, players, self["rule"], method, self.settings)
        if is_nearest(self["model"], data):
            result = evened(result, data.train, players, player_of)
        result = replace(
            result,
            notes=(*data.notes, *rows.notes, *result.notes),
            rows=np.bincount(player_of),
            copies=np.bincount(player_of[copies_in(data, self.tiers)], minlength=game.n),
        )
        precedence = (self[key] for key in ("order_weights", "tiers", "tier_period"))
        result = with_origin(result, self.data.train, self.prepared[1], *precedence)
        return with_overlap(cautious(result, data, player_of), self.data)

    def value(self) -> Valuation:
        """The values. Ctrl-C is passed on, because nothing should be decided from half a run."""
        return completed(self.estimate())

    def generator(self) -> np.random.Generator:
        """A new generator from the study's seed."""
        return np.random.default_rng(self.settings.seed())

    @property
    def settings(self) -> Settings:
        """When to stop, and how to run."""
        return Settings(**{item.name: self[item.name] for item in fields(Settings)})

    @property
    def game_options(self) -> dict[str, Any]:
        """For `data_game`."""
        scores = {key: self[key] for key in ("scoring", "empty_score")}
        return scores | {"probe_rows": self.tiers.members(0)}

    @cached_property
    def ids(self) -> Array:
        """The name of each training row."""
        if not len(ids := row_ids(self["X"], self["ids"])):
            raise InputError("The training data has no rows. Give at least one.")
        return ids

    @cached_property
    def tiers(self) -> Precedence:
        """The tier of each training row."""
        options = {key: self[key] for key in ("tier_order", "tier_period", "only_tiers")}
        return Precedence.parse(len(self.ids), self["tiers"], **options)

    @cached_property
    def players(self) -> tuple[Precedence, Ints, Array]:
        """The players' precedence, each row's player, and the players' names."""
        return as_players(self.tiers, self.ids, self["groups"], self["order_weights"])

    @property
    def player_of(self) -> Ints:
        """The player that each training row belongs to."""
        return self.players[1]

    @cached_property
    def prepared(self) -> tuple[Dataset, Coding]:
        """The rows, checked, in the form that the model takes; and how they got that form."""
        if self.encoded is not None:
            return self.encoded
        rows = (self[key] for key in ("X", "y", "X_test", "y_test"))
        options = {key: self[key] for key in ("test_weights", "scale", "task")}
        data, coding = prepare_for(
            self["model"], *rows, first_tier=self.tiers.members(0), **options
        )
        players, player_of, _ = self.players
        train = with_tie_keys(data.train, players.rank, player_of, players.weights)
        return replace(data, train=train), coding

    @property
    def data(self) -> Dataset:
        """The rows as they were given."""
        return self.prepared[0]

    @cached_property
    def scored(self) -> Dataset:
        """`data` with the test rows that the values rest on, also where none were given."""
        if self.data.test is not None:
            if self["test_rows"] is not None:
                raise InputError(
                    f"{option('test_rows')} is for data without a test set. Leave one out."
                )
            return self.data
        if len(self.tiers) > 1:
            raise InputError(
                "Tiers need a test set, or an augmented row would be paid for predicting its own "
                f"original. Hold some rows out, and give them as {option('X_test')}."
            )
        if self["method"] == "gradient" or not is_nearest(self["model"], self.data):
            raise InputError(
                "Only nearest neighbours can score rows against each other. For this model, hold "
                f"some rows out and give them as {option('X_test')}."
            )
        balanced = isinstance(self["test_weights"], str)
        return scored_on_itself(self.data, self["test_rows"], self.generator(), balanced=balanced)

    @property
    def task(self) -> str:
        """What the labels turned out to be, which a part of the rows might not show."""
        return self.data.task

    def tested_on(self, tests: Ints, weights: Floats | None = None) -> Study:
        """The same, scored on some of its test rows; by default under their own weights."""
        given = self["test_weights"]
        if self["X_test"] is None:
            spread = np.zeros(len(self.ids))
            spread[tests] = self.data.test_weights[tests] if weights is None else weights
            data = replace(self.data, test_weights=spread / spread.sum())
            return replace(self.but(test_weights=spread), encoded=(data, self.prepared[1]))
        data = with_tests(self.data, tests)
        if weights is not None:
            given, data = weights, replace(data, test_weights=weights / weights.sum())
        elif isinstance(given, str | None):
            data = replace(data, test_weights=scoring_weights(given, data.scored))
        else:
            given = take(given, tests)
        X_test, y_test = take(self["X_test"], tests), take(self["y_test"], tests)
        study = self.but(X_test=X_test, y_test=y_test, test_weights=given, task=self.task)
        return replace(study, encoded=(data, self.prepared[1]))

    def trained_on(self, rows: Ints) -> Study:
        """The same with only some training rows, for a study without a test set."""
        given = {key: self[key] for key in _PER_ROW}
        weights = self.players[0].weights
        given["order_weights"] = None if weights is None else weights[self.player_of]
        some = {k: take(v, rows) for k, v in given.items() if not isinstance(v, str | None)}
        study, train = self.but(**(given | some), task=self.task), self.data.train.take(rows)
        shares = scoring_weights(study["test_weights"], train)
        data = replace(self.data, train=train, test_weights=shares)
        return replace(study, encoded=(data, self.prepared[1]))


def take(table: Any, rows: Ints) -> Any:
    """Some rows of a frame, matrix, column or list, as the same kind of thing."""
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if hasattr(table, "tocsr"):
        return table.tocsr()[rows]
    if isinstance(table, Mapping):
        return {name: take(column, rows) for name, column in table.items()}
    if isinstance(table, list | tuple | range):
        return [table[row] for row in rows.tolist()]
    return table.take(rows) if type(table).__module__.startswith("pyarrow") else table[rows]
