"""The arguments of one `value_data` call: checked in one place, and kept so it can be repeated.

Rows that come twice: in training and test, or in two tiers.

Which row of a table is which player of a result.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

import apportion
from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, option
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.core.rules import parse_rule
from apportion.core.threads import cached_property
from apportion.data.copies import copied_tests
from apportion.data.dataset import Dataset, Rows
from apportion.data.players import as_players
from apportion.data.prepare import Coding, require_same_order, row_ids, scoring_weights
from apportion.data.self_scoring import scored_on_itself
from apportion.data.ties import shared_equally, twin_players, with_tie_keys
from apportion.engine.settings import Settings
from apportion.engine.solve import completed, solve
from apportion.models.adapters import data_game, is_nearest, prepare_for
from apportion.neighbours.ranker import KNN
from apportion.valuation.retraining import with_tests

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


def with_overlap(result: Valuation, data: Dataset) -> Valuation:
    """The result, saying how many test rows are also training rows."""
    count = overlap(data)
    counts = {**result.counts, "test rows in training": count}
    return replace(result, notes=(*result.notes, *overlap_notes(count, data)), counts=counts)


def overlap_notes(count: int, data: Dataset) -> tuple[str, ...]:
    """A sentence about the `overlap`, if there is any."""
    note = (
        f"{count:,} of the {len(data.test_weights):,} test rows also appear in training, exactly "
        "or nearly and beyond chance, which flatters those training rows."
    )
    return (note,) if count else ()


def overlap(data: Dataset) -> int:
    """How many test rows are copies of training rows."""
    return 0 if data.test is None else int(copied_tests(data.train, data.test).sum())


def evened(result: Valuation, rows: Rows, players: Precedence, player_of: Ints) -> Valuation:
    """The result of nearest neighbours, with the same value for players of identical rows."""
    if (twins := twin_players(rows, players.rank, player_of, players.weights)) is None:
        return result
    names = "values", "stderr", "test_stderr", "reweighted_values", "reweighted_stderr"
    means: dict[str, Any] = {name: shared_equally(twins, getattr(result, name)) for name in names}
    return replace(result, **means)


def copies_in(data: Dataset, rows: Precedence) -> Bools:
    """Which rows are identical to a row of an earlier tier."""
    copies = np.zeros(len(rows.rank), dtype=bool)
    if len(rows) > 1:
        order = np.argsort(data.train.keys)
        keys, ranks = data.train.keys[order], rows.rank[order]
        new = np.concatenate([[True], keys[1:] != keys[:-1]])
        copies[order] = ranks > np.minimum.reduceat(ranks, np.flatnonzero(new))[np.cumsum(new) - 1]
    return copies


def with_origin(
    result: Valuation,
    rows: Rows,
    coding: Coding,
    order_weights: Any = None,
    tiers: Any = None,
    tier_period: str | None = None,
) -> Valuation:
    """The result, able to recognise its rows if they are its players."""
    if len(result) != len(rows):
        return result
    columns = coding.encoding.columns
    names = (name if isinstance(name, int) else str(name) for name in columns)
    origin = {
        "features": len(columns) if isinstance(columns, range) else list(names),
        "stops": coding.stops,
        "weighted": order_weights is not None,
        "tiers": str(getattr(tiers, "name", None) or ""),
        "tier_period": tier_period,
    }
    return replace(result, row_hashes=rows.keys, origin=origin)


def require_players_order(given: Any, keyword: str, result: Any) -> None:
    """Refuse a pandas argument whose index holds a valuation's ids in another order."""
    if not (isinstance(result, Valuation) and hasattr(given, "iloc") and len(given) == len(result)):
        return
    ids, index = result.to_frame().index, given.index
    if index.tolist() != ids.tolist() and index.isin(ids).all() and ids.isin(index).all():
        raise InputError(
            f"The index of {keyword} holds the result's ids in another order. If its rows are in "
            f"the order that was valued, give {keyword}.set_axis(result.ids). To match them by id, "
            f"give {keyword}.loc[result.ids]."
        )


def cautious(result: Valuation, data: Dataset, player_of: Ints) -> Valuation:
    """The result, in which no verdict falls on a class that no test row has."""
    if data.classes is None:
        return result
    untested = np.bincount(data.scored.y, data.test_weights, len(data.classes)) == 0
    if not untested.any():
        return result
    players = np.bincount(player_of, untested[data.train.y]) > 0
    return replace(result, reweighted_stderr=np.where(players, np.inf, result.reweighted_stderr))
