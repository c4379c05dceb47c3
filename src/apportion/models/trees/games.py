"""The games of rows under one fit of trees: in-run, or with the splits fixed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, option
from apportion.core.game import Exact, Game
from apportion.core.memory import require_memory
from apportion.core.precedence import Precedence
from apportion.core.results import IN_RUN
from apportion.core.rules import Rule
from apportion.core.threads import cached_property, warnings_sent_to
from apportion.data.dataset import Dataset, Rows
from apportion.data.gains import stderr_from_folds
from apportion.data.splits import folds
from apportion.data.ties import has_repeats, with_tie_keys
from apportion.models.game import DataGame, stated_score
from apportion.models.template import Template, contained, in_fitted_order
from apportion.models.trees import kinds
from apportion.models.trees.boosters import read_boosting
from apportion.models.trees.fixed_splits import Scored, add_tree
from apportion.models.trees.in_run import Replay, Tally

FIXED_SPLITS = "trees (fixed splits)"
_BATCHES = 12  #: of test rows, whose spread gives the errors
_FOLDS = 4
_THREADED_ROWS = 10_000
_FOREST_PARTS = 4
_BLAMED_NUMBERS = 2**24
_LEAST_LOG = np.log(np.finfo(np.float64).eps)  #: for a class that a model lacks, as in log_loss


@dataclass(eq=False)
class Fit:
    """A fitted model, and its rows."""

    model: Any
    present: Ints | None  #: the classes that it knows
    X: Any  #: as its last step sees them
    y: Array  #: positions among `present`, or targets
    replay: Replay | None = None  #: once a booster has been read


class TreeGame(DataGame):
    """Rows that have values from a fit, and no worth for each coalition. Owners get their sums.

    `given` is the user's own object, which may be fitted, and `model` one that can be cloned.
    """

    name: str

    def __init__(self, data: Dataset, given: Any, model: Any, empty_score: float | None):
        super().__init__(self._no_coalitions, len(data.train))
        self.data, self.given, self.model = data, given, model
        self.stated_empty = None if empty_score is None else stated_score(empty_score)
        self.of_row = np.arange(self.n)
        self.tiers = np.zeros(self.n, np.int64)  #: of the rows, once `closed_form` knows them

    def _no_coalitions(self, members: Ints) -> float:
        raise NotImplementedError

    def grouped(self, group_of: Ints, names: Array) -> Game:
        self.of_row, self.ids, self.n = group_of, names, len(names)
        return self

    def closed_form(self, precedence: Precedence, rule: Rule) -> TreeValues:
        self.tiers = precedence.rank[self.of_row]
        return TreeValues(self)

    def identity(self) -> dict[str, Any]:
        return self.data.identity() | {
            "model": self.given,
            "empty_score": self.stated_empty,
            "groups": self.of_row,
        }

    @property
    def parts(self) -> int:
        """How many terms the values are the sum of."""
        raise NotImplementedError

    def part(self, index: int, tally: Tally) -> Floats:
        """One term: a line for each row, and below them whatever `finish` needs."""
        raise NotImplementedError

    def finish(self, total: Floats, tally: Tally) -> tuple[Floats, Floats]:
        """The (rows, columns) values, and each column's score of no rows."""
        raise NotImplementedError

    def _is_fit_of(self, fit: Fit) -> bool:
        raise NotImplementedError

    @cached_property
    def as_given(self) -> Fit | None:
        """The user's model, if it was fitted on just these rows."""
        train, classes = self.data.train, self.data.classes
        present = None if classes is None else np.arange(len(classes))
        # An unfitted model fails here, as does one that was fitted on other columns or classes.
        with suppress(Exception), warnings_sent_to(lambda _: None):
            fit = Fit(self.given, present, self.seen(self.given, train), train.y)
            count = 0 if present is None else len(present)
            if len(getattr(self.given, "classes_", range(count))) == count and self._is_fit_of(fit):
                return fit
        return None

    def fit(self, rows: Ints) -> Fit:
        """The model of these rows."""
        train = self.data.train
        return self._of_all if len(rows) == len(train) else self._fitted(train.take(rows))

    @cached_property
    def _of_all(self) -> Fit:
        return self.as_given or self._fitted(self.data.train)

    def _fitted(self, some: Rows) -> Fit:
        if self.data.classes is not None and not np.ptp(some.y) and self.name == IN_RUN:
            raise InputError(
                f"The {len(some):,} rows of a fit have one label, so there is nothing to boost. "
                "Give the first tier two classes, and without a test set each class several rows."
            )
        model, present = Template(self.model, self.data, not self._threaded).fitted(some)
        y = some.y if present is None else np.searchsorted(present, some.y)
        return Fit(model, present, self.seen(model, some), y)

    @property
    def _threaded(self) -> bool:
        """Several fits are the workers' to share, and with few rows threads only wait."""
        alone = self.name == FIXED_SPLITS or self.parts == 1
        return alone and len(self.tiers) >= _THREADED_ROWS

    def threads(self) -> AbstractContextManager[None]:
        """Within this, the model's library runs on as many threads as pay."""
        return nullcontext() if self._threaded else contained(Counter())

    @staticmethod
    def seen(model: Any, rows: Rows) -> Any:
        """These rows as the model's last step sees them."""
        return kinds.features_for(model, in_fitted_order(model, rows.X))

    def _fit_notes(self, many: str) -> tuple[str, ...]:
        if many:
            return (many,)
        if self.as_given is not None:
            return ("The model was fitted on these rows, and was used as it is.",)
        return ("A copy of the model was fitted on these rows.",)


class ForestGame(TreeGame):
    """A coalition predicts from its own rows in the deepest node that holds any, in each tree."""

    name = FIXED_SPLITS

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        score = "squared error" if self.data.classes is None else "probability of the true label"
        tiered = "Tiers need a fit of their own: the splits were grown on the first tier alone."
        return (
            "These are exact Shapley values with the trees' splits kept fixed: rows predict from "
            f"the deepest node that holds any of them, and each tree is scored by its {score}.",
            *self._fit_notes(tiered * bool(self.tiers.any())),
        )

    @cached_property
    def grown(self) -> tuple[list[Any], Any, Any]:
        """The trees, and the training and test rows as they read them."""
        fit, data = self.fit(np.flatnonzero(self.tiers == 0)), self.data
        X = self.seen(fit.model, data.train) if self.tiers.any() else fit.X
        X, X_test = map(kinds.tree_input, (X, self.seen(fit.model, data.scored)))
        return kinds.single_trees(kinds.last_step(fit.model)), X, X_test

    @property
    def parts(self) -> int:
        return min(len(self.grown[0]), _FOREST_PARTS)

    def part(self, index: int, tally: Tally) -> Floats:
        (trees, X, X_test), data = self.grown, self.data
        order = np.argsort(self.tiers, kind="stable")
        classes = 0 if data.classes is None else len(data.classes)
        centre, unit = (0, 1) if classes else (data.test_summary[0], data.scored.y.std() or 1.0)
        y, tiers = (data.train.y[order] - centre) / unit, self.tiers[order]
        test_of = data.own_tests()[order]
        hidden = np.bincount(test_of + 1, minlength=len(data.scored) + 1)[1:]
        counts, which = np.unique(hidden, return_inverse=True)
        tests = Scored(
            (data.scored.y - centre) / unit, self._empty() / unit**2, which, counts, *tally[:2]
        )
        # A continuous target has no classes to balance: its second view favours large coalitions.
        views = [(False, tests)]
        if not classes and tally.columns.shape[1] == 2:
            sides = [(tally.columns[:, [j]], tally.weights[:, [j]]) for j in (0, 1)]
            views = [(bool(j), Scored(*tests[:4], *sides[j])) for j in (0, 1)]
        values, own = np.zeros((len(y), tally.width)), np.zeros((len(views), len(data.scored)))
        for tree in trees[index :: self.parts]:
            leaves = tree.apply(X, check_input=False)[order]
            reached = tree.apply(X_test, check_input=False)
            left, right = np.array([tree.tree_.children_left, tree.tree_.children_right])
            for (by_size, some), mine in zip(views, own, strict=True):
                if not add_tree(
                    left, right, leaves, y, tiers, reached, some, classes, by_size, values, mine
                ):
                    raise InputError(
                        "The pipeline transforms the first tier's rows otherwise than to fit "
                        f"them, so some leaves are empty. Use {option('method', 'by_size')}."
                    )
        rows = np.flatnonzero(test_of >= 0)
        for (_, some), mine in zip(views, own, strict=True):
            for columns, weights in zip(some.columns.T, some.weights.T, strict=True):
                values[rows, columns[test_of[rows]]] -= (weights * mine)[test_of[rows]]
        values *= unit**2 / len(trees)
        return values[np.argsort(order)] if tiers[-1] else values

    def finish(self, total: Floats, tally: Tally) -> tuple[Floats, Floats]:
        return total, tally.total(self._empty())

    def _empty(self) -> Floats:
        y, guess = self.data.scored.y, self.data.test_summary
        if self.stated_empty is not None:
            return np.full(len(y), self.stated_empty)
        return -((y - guess[0]) ** 2) if self.data.classes is None else guess[y]

    def _is_fit_of(self, fit: Fit) -> bool:
        last = kinds.last_step(fit.model)
        return kinds.forest_saw(last, kinds.tree_input(fit.X), fit.y)


class BoostingGame(TreeGame):
    """A row earns what its gradients did for the test rows, round by round."""

    name = IN_RUN

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        score = "squared error" if self.data.classes is None else "log loss"
        many = f"Tiers need fits of their own: these {self.parts:,} each saw the tiers so far."
        many *= self.parts > 1
        data, first = self.data, self.data.train.y[self.tiers == 0]
        if many and data.classes is not None and not np.isin(data.scored.y, first).all():
            many += " The first lacks a class, and the tier that brings it earns most for that."
        if self._folds is not None:
            score = (
                "squared error" if self.data.classes is None else "probability of the true label"
            )
            many = f"That took {_FOLDS} fits, each scored on the rows that it had not seen."
        return (
            f"These are in-run values: what each row's gradients did for the test rows' {score} "
            "during the fit. They are not the Shapley values of refitting.",
            *self._fit_notes(many),
        )

    @cached_property
    def _folds(self) -> Ints | None:
        """Without a test set, each training row's."""
        copied = self.data.copied
        return (
            None
            if copied is None
            else folds(self.data.train, _FOLDS, np.random.default_rng(0), copied)
        )

    @property
    def parts(self) -> int:
        return int(self.tiers.max()) + 1 if self._folds is None else _FOLDS

    def part(self, index: int, tally: Tally) -> Floats:
        data, count = self.data, len(self.tiers)
        rows, tests, tier = np.flatnonzero(self.tiers <= index), np.arange(len(data.scored)), index
        if self._folds is not None:
            rows, tier = np.flatnonzero(self._folds != index), 0
            tests = np.unique(data.own_tests()[self._folds == index])
            tests = tests[tests >= 0]
        fit, lacking = self.fit(rows), np.zeros(len(data.scored))
        y_test = data.scored.y[tests]
        if fit.present is not None:
            known = np.isin(y_test, fit.present)
            lacking[tests[~known]] = _LEAST_LOG * (self._folds is None)
            tests, y_test = tests[known], np.searchsorted(fit.present, y_test[known])
        # Below the rows: the score of no rows, then with each further tier.
        total = np.zeros((count + self.tiers.max() + 2, tally.width))
        ends = np.tile(tally.total(lacking), (2, 1))
        if len(tests):
            replay = self._replay(fit)
            X_test = self.seen(fit.model, data.scored.take(tests))
            if not (replay.is_faithful(fit.X) and replay.is_faithful(X_test)):
                raise InputError(
                    "The model's leaves do not add up to its own predictions, so its rounds cannot "
                    f"be replayed. Use {option('method', 'by_size')}."
                )
            values, *scores = replay.credits(X_test, y_test, tally.take(tests))
            if replay.strayed and fit.model is self.given:  # it went on to train on other rows
                self.as_given, self._of_all = None, self._fitted(data.train)
                return self.part(index, tally)
            if len(rows) == count and not tier:
                total[:count] = values
            else:
                total[rows[self.tiers[rows] == tier]] = values[self.tiers[rows] == tier]
            ends += scores
        total[count + 1 + tier], total[count] = ends[1], ends[0] * (not tier)
        return total

    def finish(self, total: Floats, tally: Tally) -> tuple[Floats, Floats]:
        """Each tier is shifted by one constant, so that it sums to its measured gain."""
        values, scores = np.split(total, [len(self.tiers)])
        if self.stated_empty is not None:
            scores[0] = tally.total(np.full(len(tally.columns), self.stated_empty))
        for tier, gain in enumerate(np.diff(scores, axis=0)):
            if tier or self.stated_empty is not None:
                rows = self.tiers == tier
                values[rows] += (gain - values[rows].sum(axis=0)) / rows.sum()
        return values, scores[0]

    def _replay(self, fit: Fit) -> Replay:
        if fit.replay is not None:
            return fit.replay
        last, labels, classes = kinds.last_step(fit.model), fit.y, 0
        if fit.present is not None:
            labels = np.asarray(getattr(last, "classes_", np.arange(len(fit.present))))[fit.y]
            classes = len(fit.present)
        with warnings_sent_to(lambda _: None):
            boosting = read_boosting(last, fit.X, labels, classes)
            fit.replay = Replay(boosting, fit.X, fit.y, doubtful=self._folds is not None)
        return fit.replay

    def _is_fit_of(self, fit: Fit) -> bool:
        return self._replay(fit).saw_these_rows()


class TreeValues:
    """A `ClosedForm` whose columns are batches of test rows, under each of two weightings."""

    cost = 0.0

    def __init__(self, game: TreeGame):
        self.game, self.name, data = game, game.name, game.data
        require_memory(
            64 * _BATCHES * len(data.train), "Valuing these rows", "Use fewer training rows."
        )
        weights = np.column_stack(data.weightings())
        self.views = weights.shape[1]
        if self.views == 1 and game.name == FIXED_SPLITS:
            weights, self.views = weights.repeat(2, axis=1), 2
        keys = data.scored.own_keys  # equal rows, dealt out in turn, would hide the spread
        keys = with_tie_keys(data.scored).own_keys if has_repeats(keys) else keys
        order = np.lexsort((data.test_weights, keys))
        self.batches = min(_BATCHES, int(np.count_nonzero(data.test_weights)))
        batch = np.zeros(len(order), np.int64)
        batch[order] = np.cumsum(data.test_weights[order] > 0) % self.batches
        columns = batch[:, None] + self.batches * np.arange(self.views)
        self.tally = Tally(columns, weights, self.views * self.batches)
        with game.threads():
            self.parts = game.parts

    def part(self, index: int) -> Floats:
        with self.game.threads():
            return self.game.part(index, self.tally)

    def by_test_row(self) -> Iterator[tuple[Ints, Floats]]:
        """Some test rows at a time, and the (test rows, rows) values for each of them alone."""
        game, tests = self.game, len(self.game.data.scored)
        step = max(_BLAMED_NUMBERS // len(game.tiers), 1)
        for some in np.split(np.arange(tests), range(step, tests, step)):
            columns, weights = np.zeros((tests, 1), np.int64), np.zeros((tests, 1))
            columns[some, 0], weights[some] = np.arange(len(some)), 1
            tally = Tally(columns, weights, len(some))
            with game.threads():
                total = sum(game.part(index, tally) for index in range(self.parts))
            yield some, game.finish(np.asarray(total), tally)[0].T

    def finish(self, total: Floats) -> Exact:
        game, batches = self.game, self.batches
        values, empty = game.finish(total, self.tally)
        gains = np.bincount(game.tiers, values[:, :batches].sum(axis=1))
        by_batch = np.column_stack([np.bincount(game.tiers, each) for each in values.T[:batches]])
        if game.n < len(values):
            values = np.array([np.bincount(game.of_row, each) for each in values.T], float).T
        shares, found = self.tally.total(np.ones(len(self.tally.columns))), []
        for view in (slice(at, at + batches) for at in range(0, self.tally.width, batches)):
            mean, each, share = values[:, view].sum(axis=1), values[:, view], shares[view]
            spread = np.einsum("rb,rb->r", each, each) - mean * (
                2 * (each @ share) - mean * (share @ share)
            )
            unbiased = 1 / (1 - share @ share) if batches > 1 else np.nan
            found += [mean, np.sqrt(np.maximum(spread, 0) * unbiased)]
        scores = empty[:batches].sum() + np.append(0, np.cumsum(gains))
        share, weights = shares[:batches], game.data.test_weights
        unbiased = 1 / (1 - share @ share) if batches > 1 else np.nan
        deviations = (by_batch - np.outer(gains, share)) * np.sqrt(unbiased)
        errors = stderr_from_folds(deviations, scores, weights)
        return replace(Exact(found[0], scores, *found[1:]), gain_stderr=errors)
