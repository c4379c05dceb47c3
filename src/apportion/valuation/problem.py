"""The problem: checked and encoded rows, their players, a model and a score."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Literal, TypeAlias

import numpy as np

from apportion.core.arrays import Bools, ColumnLike, Floats, Ints, Keys, TableLike
from apportion.core.columns import factorize
from apportion.core.errors import InputError, option, require_choice
from apportion.core.game import Game
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation, with_absent_players
from apportion.core.threads import cached_property
from apportion.data.copies import copied_tests, copies_within_tiers
from apportion.data.dataset import Dataset, Rows, balance, take_rows
from apportion.data.dated import split_dated
from apportion.data.encoding import ContentOptions, Embed, Encoding, Names
from apportion.data.inputs import TEST, TRAINING
from apportion.data.players import Players
from apportion.data.prepare import Coding, fit_encoding, prepare_with_coding
from apportion.data.splits import scored_on_itself
from apportion.data.ties import shared_equally, twin_players, with_tie_keys
from apportion.engine.settings import Settings
from apportion.engine.solve import completed
from apportion.engine.workers import meanwhile
from apportion.estimators.planner import BASELINES, SAMPLERS, refuse_baselines
from apportion.models.adapters import SHARE, Adapter, GameOptions, TreeAdapter, adapt, has_trees
from apportion.models.game import DataGame, ModelGame
from apportion.neighbours.graph_values import solve_rows
from apportion.valuation.baselines import baseline

#: When a task values trees from one fit: never, if `method` names that, or under "auto" too.
Trees: TypeAlias = Literal["never", "named", "auto"]
_METHODS = "auto", "exact", "trees", "gradient", *BASELINES, *SAMPLERS
_MANY_ROWS = 2**14  #: from which on the search for copied test rows is worth a thread
_ESTIMATES = "values", "stderr", "test_stderr", "reweighted_values", "reweighted_stderr"


@dataclass(frozen=True, eq=False)
class Problem:
    """Whose worth is asked for, and to what. Its parts and variants encode nothing again."""

    data: Dataset
    coding: Coding
    players: Players
    model: Adapter
    options: GameOptions
    balanced: bool = False  #: whether any part of the test rows is to weigh its classes equally
    test_rows: int | None = None  #: without a test set, the most rows that serve as test rows
    seed: int = 0  #: by which those are drawn
    #: The features as the user gave them, and which of those test rows `data` holds.
    given: Any = None
    given_test: Any = None
    tests: Ints | slice = field(default_factory=lambda: slice(None))
    trains: Ints | slice = field(default_factory=lambda: slice(None))  #: likewise, of `given`
    scale: bool | None = None  #: as the user gave it
    contents: ContentOptions | None = None
    complete: bool = True  #: if not, more classes may come, and their codes follow their arrival
    version: int = 2  #: of the stored format that it began under; 1 has its own ties and log loss

    @classmethod
    def of(
        cls,
        X: TableLike,
        y: ColumnLike,
        X_test: TableLike | None,
        y_test: ColumnLike | None,
        players: Players,
        settings: Settings,
        *,
        model: Any = None,
        scoring: Any = None,
        empty_score: float | None = None,
        test_weights: ColumnLike | str | None = None,
        test_rows: int | None = None,
        scale: bool | None = None,
        text: Names = None,
        embed: Embed = None,
        task: str | None = None,
        complete: bool = True,
        trees: Trees = "never",
        baselines: bool = False,
    ) -> Problem:
        """Check and encode the user's arguments. `baselines` admits the methods of that name."""
        if baselines and isinstance(settings.method, str):
            require_choice("method", settings.method, _METHODS)
        if baselines and settings.method in BASELINES:
            adapter = baseline(
                model, X, players, settings, X_test=X_test, scoring=scoring,
                empty_score=empty_score, test_weights=test_weights, test_rows=test_rows,
            )  # fmt: skip
        else:
            adapter = _adapter(model, X, scoring, players, settings, trees)
        contents = ContentOptions(text, embed, settings.progress)
        data, coding = prepare_with_coding(
            X, y, X_test, y_test, first_tier=players.first_rows, test_weights=test_weights,
            scale=adapter.heeds_scale and scale, task=task or adapter.task, takes=adapter.takes,
            complete=complete, contents=None if adapter.reads_columns else contents,
        )  # fmt: skip
        problem = cls(
            data, coding, players, adapter, GameOptions(scoring, empty_score),
            balanced=isinstance(test_weights, str), test_rows=test_rows, seed=settings.seed(),
            given=X, given_test=X_test, scale=scale, contents=contents, complete=complete,
        )  # fmt: skip
        return problem.with_rows(data.train, players)

    def estimate(self, settings: Settings) -> Valuation:
        """The players' values; after Ctrl-C, those so far."""
        if (held := self.hold_out) is not None:
            return held.aligned(held.problem.estimate(settings), self.players)
        named = "trees" if self.model.one_fit else self.model.method
        if named in ("trees", *BASELINES) and self.players.tiers.parents:
            raise InputError(
                f"{option('method', named)} does not work with {option('after')}. "
                f"Use {option('method', 'auto')}."
            )
        rows = self.row_game()
        settings = replace(settings, method=rows.estimator or self.model.method or settings.method)
        is_large = self.model.ranks and len(self.data.train) > _MANY_ROWS
        with meanwhile(lambda: self.copied_tests, settings.n_jobs if is_large else 1):
            found = solve_rows(settings.planner(self.game(rows), self.players.tiers), settings)
        found = self.with_gain_errors(found, rows)
        found = replace(found, notes=(*self.model.notes, *rows.notes, *found.notes))
        return self.annotated(rows.reported(found))

    def value(self, settings: Settings) -> Valuation:
        """The players' values. Ctrl-C is passed on, as nothing may be decided from half a run."""
        return completed(self.estimate(settings))

    def value_without_tiers(self, settings: Settings) -> Valuation:
        """The players' values if none came before another, on the same test rows."""
        plain = self.without_order(tiers=True)
        if (held := self.hold_out) is None:
            return plain.value(settings)
        return held.aligned(held.problem.value_without_tiers(settings), plain.players)

    @cached_property
    def hold_out(self) -> HoldOut | None:
        """Where tiers are dates and have no test set: the rows that serve as one, and the rest."""
        data, tiers = self.data, self.players.tiers
        if data.test is not None or len(tiers) == 1 or not tiers.are_dates:
            return None
        tests, kept, notes = split_dated(data, self.players, self.test_rows, self.seed)
        tested = replace(self._reweighed(data.with_tests(tests)), notes=(*data.notes, *notes))
        problem = replace(
            self, data=tested, test_rows=None, given_test=self.given, tests=tests, trains=kept
        )
        rest = problem.with_rows(
            data.train.take(kept, lazily=self.is_lazy), self.players.take(kept)
        )
        return HoldOut(rest, tests, kept, data.train.keys)

    def with_gain_errors(self, result: Valuation, rows: DataGame) -> Valuation:
        """With the errors of the tiers' gains, which a closed form has brought along already."""
        if not result.evaluations or result.stopped == "interrupted":
            return result
        try:
            errors = rows.gain_stderr(self.players.row_tiers, result.scores)
        except KeyboardInterrupt:
            return replace(result, stopped="interrupted")
        return replace(result, gain_stderr=errors)

    def row_game(self, data: Dataset | None = None) -> DataGame:
        """The game of the single rows: of `scored`, or of the same rows with other features."""
        options = replace(self.options, probe_rows=self.players.first_rows)
        game = self.model.game(self.scored if data is None else data, options)
        if self.version == 1 and isinstance(game, ModelGame):
            game.score.single_precision = False
        return game

    def game(self, rows: DataGame | None = None) -> Game:
        """The game of the players, from that of their rows."""
        players, rows = self.players, rows or self.row_game()
        game = rows.grouped(players.of_row, players.ids) if players.grouped else rows
        game.ids = players.ids
        return game

    @cached_property
    def scored(self) -> Dataset:
        """`data` with the test rows that the values rest on, also where none were given."""
        if self.data.test is not None:
            if self.test_rows is not None:
                raise InputError(
                    f"{option('test_rows')} is for data without a test set. Leave one out."
                )
            return self.data if self.complete else self.data.with_sorted_classes()
        if not self.model.needs_tests:
            return self.data
        if len(self.players.tiers) > 1:
            raise InputError(
                "Tiers need a test set, or an augmented row would be paid for predicting its own "
                f"original. Hold some rows out, and give them as {option('X_test')}."
            )
        if not self.model.ranks and not self.model.one_fit:
            raise InputError(
                "Only nearest neighbours and one fit of trees can score rows against each other. "
                f"For this model, hold some rows out and give them as {option('X_test')}."
            )
        rng, most = np.random.default_rng(self.seed), self.test_rows
        if most is None and self.model.one_fit:  # no pair of rows is met, so all can serve
            most = len(self.data.train)
        single_rows = not self.players.grouped and self.players.tiers.weights is None
        graph = self.model.ranks and single_rows
        return scored_on_itself(self.data, most, rng, balanced=self.balanced, graph=graph)

    def with_rows(self, rows: Rows, players: Players, earlier_tiers: int = 0) -> Problem:
        """With other training rows or players, whose tiers may come after some that are absent."""
        if self.version > 1:
            tiers = players.tiers
            rows = with_tie_keys(rows, earlier_tiers + tiers.rank, players.of_row, tiers.weights)
        return replace(self, data=replace(self.data, train=rows), players=players)

    @property
    def is_lazy(self) -> bool:
        """Whether the model reads features a few rows at a time, so that subsets need no copy."""
        return self.model.ranks and self.model.takes != "pairwise"

    def encoded_only(self) -> Problem:
        """Without the user's own tables, which workers have no use for."""
        return replace(self, given=None, given_test=None)

    def scored_by(self, scoring: Any) -> Problem:
        """With another score."""
        return replace(self, options=replace(self.options, scoring=scoring))

    def with_model(self, model: Adapter) -> Problem:
        """With another model, on features that it can read."""
        return self.encoded_for(model)[0]

    def encoded_for(self, model: Adapter) -> tuple[Problem, Encoding]:
        """As `with_model`, and the encoding that gives those features, which `coding` is not."""
        form = attrgetter("takes", "heeds_scale", "reads_columns")
        if form(model) == form(self.model):
            return replace(self, model=model), self.coding.encoding
        X, X_test, data = self.given, self.given_test, self.data
        first, is_part = self.players.first_rows, not isinstance(self.trains, slice)
        encoding = fit_encoding(
            X, None if is_part else X_test, takes=model.takes,
            contents=None if model.reads_columns else self.contents,
            first_tier=np.r_[self.trains][first] if is_part else first,
            scale=model.heeds_scale and self.scale,
        )  # fmt: skip
        train = replace(data.train, X=take_rows(encoding.transform(X, TRAINING), self.trains))
        test = data.test and replace(
            data.test, X=take_rows(encoding.transform(X_test, TEST), self.tests)
        )
        data = replace(data, train=train, test=test, offset=encoding.offset)
        return replace(self, data=data, model=model), encoding

    def without_order(self, *, tiers: bool = False) -> Problem:
        """Without order weights or lineage, and on request without `tiers` too."""
        order = replace(self.players.tiers, weights=None, parents={})
        players = replace(self.players, tiers=Precedence.parse(len(order.rank)) if tiers else order)
        return self.with_rows(self.data.train, players)

    def trained_on(self, rows: Ints) -> Problem:
        """With only some of the training rows."""
        data = self.data
        if data.test is None:
            scored = self._reweighed(data.with_tests(rows, lazily=True))
            data = replace(data, test_weights=scored.test_weights)
        some = replace(self, data=data, given=None)
        return some.with_rows(data.train.take(rows, lazily=self.is_lazy), self.players.take(rows))

    def tested_on(self, tests: Ints, weights: Floats | None = None) -> Problem:
        """Scored on only some of the rows that it is scored on; by default under their weights."""
        if self.data.test is None:
            spread = np.zeros(len(self.data.train))
            spread[tests] = self.data.test_weights[tests] if weights is None else weights
            data = replace(self.data, test_weights=spread / spread.sum())
            return replace(self, data=data, balanced=False)
        data = self.data.with_tests(tests)
        if weights is not None:
            return replace(self, data=replace(data, test_weights=weights / weights.sum()))
        given = tests if isinstance(self.tests, slice) else self.tests[tests]
        return replace(self, data=self._reweighed(data), tests=given)

    def _reweighed(self, part: Dataset) -> Dataset:
        equal = np.full(len(part.scored), 1 / len(part.scored))
        return replace(part, test_weights=balance(equal, part.scored.y)) if self.balanced else part

    def annotated(self, result: Valuation) -> Valuation:
        """What was solved for the players, with all that their rows add to it."""
        data, players, twins = self.scored, self.players, self.twins()
        fields: dict[str, Any] = {name: getattr(result, name) for name in _ESTIMATES}
        if twins is not None:
            fields = {name: shared_equally(twins, array) for name, array in fields.items()}
        if (untested := self._untested(result)).any():  # so that no verdict falls on them
            fields["reweighted_stderr"] = np.where(untested, np.inf, fields["reweighted_stderr"])
        fields["origin"], counts = self._scoring_facts(), dict(result.counts)
        if len(players) == len(data.train):
            fields["row_hashes"] = data.train.keys
            fields["origin"] |= self._origin()
        if copies := copies_within_tiers(data.train, self.data.test, players.row_tiers):
            counts["copies within a tier"] = copies
        return replace(
            result,
            **fields,
            ids=players.ids,
            rows=np.bincount(players.of_row),
            copies=np.bincount(players.of_row[self._earlier_copies()], minlength=len(players)),
            notes=(*data.notes, *result.notes, *self.overlap_notes),
            counts={**counts, "test rows in training": int(self.copied_tests.sum())},
        )

    def twins(self) -> Ints | None:
        """A number for each player, equal for those whom only the order of ties tells apart."""
        if not self.model.ranks:
            return None
        tiers = self.players.tiers
        related = [*tiers.parents, *(one for some in tiers.parents.values() for one in some)]
        standing = tiers.rank.copy()
        standing[related] = len(tiers) + np.array(related, np.int64)  # a copy is not its original
        return twin_players(self.data.train, standing, self.players.of_row, tiers.weights)

    @cached_property
    def copied_tests(self) -> Bools:
        """Which test rows are copies of training rows."""
        test = self.data.test
        return np.zeros(0, dtype=bool) if test is None else copied_tests(self.data.train, test)

    @property
    def overlap_notes(self) -> tuple[str, ...]:
        """A sentence about the `copied_tests`, if there are any."""
        note = (
            f"{self.copied_tests.sum():,} of the {len(self.copied_tests):,} test rows also appear "
            "in training, exactly or nearly and beyond chance, which flatters those training rows."
        )
        return (note,) if self.copied_tests.any() else ()

    def _untested(self, result: Valuation) -> Bools:
        """Which players have rows of a class that no test row has."""
        data = self.scored if result.recall is None else self.scored.unsampled
        if data.classes is None:
            return np.zeros(len(self.players), dtype=bool)
        return np.bincount(self.players.of_row, (data.test_summary == 0)[data.train.y]) > 0

    def _earlier_copies(self) -> Bools:
        """Which rows are identical to a row of an earlier tier."""
        tiers = self.players.row_tiers
        copies = np.zeros(len(tiers), dtype=bool)
        if len(self.players.tiers) > 1:
            order = np.argsort(self.data.train.keys)
            keys, ranks = self.data.train.keys[order], tiers[order]
            new = np.concatenate([[True], keys[1:] != keys[:-1]])
            earliest = np.minimum.reduceat(ranks, np.flatnonzero(new))
            copies[order] = ranks > earliest[np.cumsum(new) - 1]
        return copies

    def _scoring_facts(self) -> dict[str, Any]:
        """What `payout` needs to tell a cheat: also the share of correct neighbours of a guess."""
        data = self.scored
        facts: dict[str, Any] = {"test rows": len(data.scored)}
        if self.model.score_name(data, self.options.scoring) == SHARE:
            guess = 1 / int(np.count_nonzero(data.test_summary))
            facts |= {"guess": guess, "balanced": bool(data.is_balanced)}
        return facts

    def _origin(self) -> dict[str, Any]:
        """See `Valuation.origin`."""
        columns = self.coding.encoding.columns
        names = (name if isinstance(name, int) else str(name) for name in columns)
        return {
            "features": len(columns) if isinstance(columns, range) else list(names),
            "stops": self.coding.stops,
            "weighted": self.players.tiers.weights is not None,
            "tiers": self.players.tier_name,
            "tier_period": self.players.tier_period,
        }


@dataclass(frozen=True, eq=False)
class HoldOut:
    """A problem whose test rows were taken from the training rows. Rows are input positions."""

    problem: Problem
    tests: Ints
    kept: Ints  #: its training rows: neither the `tests` nor copies of them
    keys: Keys  #: of all rows

    def places(self, players: Players) -> Ints:
        """Where its players stand among the `players` of all rows."""
        return factorize(players.of_row[self.kept])[1]

    def aligned(self, result: Valuation, players: Players) -> Valuation:
        """Its result, with a place for each of the `players` of all rows."""
        rows = np.bincount(players.of_row)
        held = np.setdiff1d(np.arange(len(players.of_row)), self.kept, assume_unique=True)
        whole = with_absent_players(result, self.places(players), players.ids, players.tiers)
        if len(players) == len(players.of_row):
            whole = replace(whole, row_hashes=self.keys)
        return replace(whole, rows=rows, held_out=held)


def _adapter(
    model: Any, X: Any, scoring: Any, players: Players, settings: Settings, trees: Trees
) -> Adapter:
    """The methods "gradient" and "trees" change the game, so they are chosen before the planner."""
    refuse_baselines(settings.method)
    other_games = {
        "scoring": scoring is not None,
        "order_weights": players.tiers.weights is not None,
        "rule": settings.rule.name != "shapley",
    }
    if settings.method == "trees":
        return _named_trees(model, X, [name for name, given in other_games.items() if given], trees)
    limited = settings.budget or settings.tol or settings.max_seconds
    plain = settings.method == "auto" and not (
        limited or players.grouped or any(other_games.values())
    )
    if not (plain and trees == "auto" and has_trees(model, many=True)):
        return adapt(model, gradient=settings.method == "gradient")
    if (adapter := TreeAdapter(model, X)).obstacle is None:
        return adapter
    refitted = adapt(model)
    refitted.notes = (f"One fit cannot value these rows, because {adapter.obstacle}.",)
    return refitted


def _named_trees(model: Any, X: Any, clashing: list[str], trees: Trees) -> Adapter:
    if trees == "never":
        reason = "it values a fixed set of whole rows"
    elif clashing:
        reason = f"it has its own score and rule, and {option(clashing[0])} was given"
    elif not has_trees(model):
        reason = f"the model ({adapt(model).name}) is no tree, forest or booster of a known class"
    elif (adapter := TreeAdapter(model, X)).obstacle:
        reason = adapter.obstacle
    else:
        return adapter
    raise InputError(
        f"{option('method', 'trees')} cannot be used, because {reason}. "
        f"Use {option('method', 'auto')}."
    )
