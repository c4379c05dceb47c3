"""Data-OOB (Kwon and Zou, 2023): how well a row is predicted by models that never saw it.

A bag is a bootstrap sample and the model fitted on it. An ensemble brings its own bags.
"""

from __future__ import annotations

import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.columns import factorize
from apportion.core.errors import InputError, Message, option
from apportion.core.game import Costs, Game, differ
from apportion.core.results import Valuation
from apportion.data.copies import copied_rows
from apportion.data.dataset import Dataset
from apportion.engine.settings import Settings
from apportion.engine.workers import thread_count
from apportion.estimators import moments
from apportion.estimators.base import Draws, Estimate, Estimator, State, Subproblem, round_size
from apportion.models.adapters import Adapter, Baseline, GameOptions, TreeAdapter, adapt
from apportion.models.game import DataGame, ModelGame
from apportion.models.internals import bagged_rows, is_bagging, is_tree
from apportion.models.learner import Learner, UnsupportedError
from apportion.models.named import named_model
from apportion.models.scores import Score
from apportion.models.template import Template, contained, in_fitted_order
from apportion.models.trees import kinds
from apportion.neighbours.nearness import KNN

if TYPE_CHECKING:
    from apportion.models.trees.bagged import BaggedTree

_LEAST_ROUND, _ROUND_NUMBERS = 8, 2**23


@dataclass(frozen=True, eq=False)
class Bags(Draws):
    """Bags by number. Each gives every player's count of rows left out, and their summed score."""

    numbers: Ints

    def __len__(self) -> int:
        return len(self.numbers)

    def cut(self, start: int, stop: int) -> Bags:
        return Bags(self.numbers[start:stop])

    def evaluate(self, game: Any) -> Floats:
        return game.bags(self.numbers.tolist())


@dataclass(frozen=True)
class Bootstrap(Estimator):
    """A player's mean score over the bags that leave it out. A bag's number is its seed."""

    name = "bootstrap"

    def least_budget(self, players: int) -> int:
        return 2 * _LEAST_ROUND

    def usual_budget(self, players: int) -> int:
        return 800

    def start(self, problem: Subproblem) -> State:
        return {"bags": 0, "sums": np.zeros((3, problem.players))}  # of 1, the score and its square

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Bags | None:
        return Bags(rng.integers(2**31, size=self._round(problem, state)))

    def _round(self, problem: Subproblem, state: State) -> int:
        wanted = round_size(state["bags"], problem.players)
        return max(min(wanted, _ROUND_NUMBERS // problem.players), _LEAST_ROUND)

    def fold(self, problem: Subproblem, state: State, draws: Bags, utilities: Floats) -> None:
        left, scores = utilities[:, 0], utilities[:, 1]
        state["sums"] += [left.sum(axis=0), scores.sum(axis=0), (scores**2).sum(axis=0)]
        state["bags"] += len(draws)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        counts, sums, squares = state["sums"]
        dof = np.maximum(counts - 1, 0)
        counts = np.where(counts, counts, np.nan)
        spread = np.nan_to_num(squares - sums**2 / counts).clip(min=0)
        typical = spread.sum() / dof.sum() if dof.any() else np.nan
        variances = moments.moderated(spread / np.maximum(dof, 1), dof, typical)
        return Estimate(sums / counts, np.sqrt(variances / counts), dof + moments.PRIOR_EVIDENCE)


@dataclass(frozen=True)
class Members(Bootstrap):
    """The same over an ensemble's own bags, which go by their position."""

    count: int
    name = "own members"
    exact = True

    def least_budget(self, players: int) -> int:
        return self.count

    usual_budget = least_budget

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Bags | None:
        start = state["bags"]
        stop = min(start + self._round(problem, state), self.count)
        return Bags(np.arange(start, stop)) if start < stop else None


class BagGame(DataGame):
    """Rows that have a score in each bag, and no worth for each coalition.

    The rows of a unit, which is a group or a set of copies, are left out only all together.
    """

    def __init__(self, data: Dataset, model: Any, seconds: float):
        super().__init__(self._worth, len(data.train))
        self.data, self.model, self.costs = data, model, Costs(seconds, seconds)
        self.empty_score = Score(None, data, Learner.methods).uninformed()
        self.of_row, train, copied = np.arange(self.n), data.train, copied_rows(data.train)
        self.unit_of = factorize(np.where(copied, train.keys, train.own_keys))[0]
        self.events: Counter[str] = Counter()

    def _worth(self, members: Ints) -> float:
        return self.empty_score

    def grouped(self, group_of: Ints, names: Array) -> Game:
        self.of_row = self.unit_of = group_of
        self.ids, self.n = names, len(names)
        return self

    def bag(self, number: int) -> tuple[Ints, Array]:
        """The rows that a bag leaves out, and what it predicts for them."""
        raise NotImplementedError

    def bags(self, numbers: list[int]) -> Floats:
        """(bags, 2, players): whether each player is left out, and its rows' mean score if so."""
        found, sizes = np.zeros((len(numbers), 2, self.n)), np.bincount(self.of_row)
        with contained(self.events):
            for out, (rows, predicted) in zip(found, map(self.bag, numbers), strict=True):
                y = self.data.train.y[rows]
                scores = -((predicted - y) ** 2) if self.data.classes is None else predicted == y
                out[0, self.of_row[rows]] = 1
                out[1] = np.bincount(self.of_row[rows], scores, self.n) / sizes
        return found

    def reported(self, result: Valuation) -> Valuation:
        score = "negative squared error" if self.data.classes is None else "accuracy"
        notes = [
            f"These are Data-OOB values: the {score} on each row of the models that were fitted "
            "without it. They are no shares of a score, and the score with all is their mean.",
            *result.notes,
        ]
        if (hidden := np.bincount(self.unit_of)[self.unit_of] > 1).any() and self.n == len(hidden):
            notes.append(f"{hidden.sum():,} rows are copies, and did not predict each other.")
        if (never := np.isnan(result.values)).any():
            notes.append(
                Message(
                    f"{never.sum():,} rows or groups have no value, as no bag left them out. Raise "
                    f"{option('budget')} or an ensemble's n_estimators. An ensemble seldom leaves "
                    "out all of a row's many copies: for those, give a single tree."
                )
            )
        mean = np.ma.average(np.ma.masked_invalid(result.values), weights=np.bincount(self.of_row))
        return replace(
            result,
            rule="oob",
            scores=np.array([self.empty_score, np.ma.filled(mean, np.nan)]),
            evaluations=result.evaluations - 2,  # nobody and everybody are no bags
            stopped="budget" if result.stopped == "exact" else result.stopped,
            notes=tuple(notes),
        )

    def take_events(self) -> Counter[str]:
        events, self.events = self.events, Counter()
        return events

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"model": self.model, "groups": self.of_row}


class DrawnBags(BagGame):
    """Bags that are drawn here, for any model, each with a seed of its own."""

    estimator = Bootstrap()

    def __init__(self, game: ModelGame):
        super().__init__(game.data, game.model, 2 * game.learner.costs.coalition)
        self.game, self.tree = game, _bagged_tree(game)
        self.thread_safe = self.tree is not None

    def bag(self, number: int) -> tuple[Ints, Array]:
        units, data = self.unit_of.max() + 1, self.data
        drawn = np.random.default_rng(number).integers(units, size=units)
        counts = np.bincount(drawn, minlength=units)[self.unit_of]
        left = np.flatnonzero(counts == 0)
        if self.tree is not None:
            return left, self.tree.predictions(counts, number)
        rows = np.repeat(np.arange(len(counts)), counts)
        if len(left) and self.game.trains_on(data.train.y[rows]):
            return left, self.game.learner.predictions(rows, left, number)
        return left, np.full(len(left), data.guessed(data.summary(data.train.y[rows])))

    def take_events(self) -> Counter[str]:
        return super().take_events() + self.game.take_events()


def _bagged_tree(game: ModelGame) -> BaggedTree | None:
    """What stands in for refits of a plain decision tree."""
    from apportion.models.refit import TreeRefit  # these load scikit-learn and Numba
    from apportion.models.trees.bagged import BaggedTree

    learner, data = game.learner, game.data
    with suppress(UnsupportedError):
        if isinstance(learner, TreeRefit):
            model = learner.template.fitted(data.train.take(np.arange(2)))[0]
            classes = None if data.classes is None else len(data.classes)
            return BaggedTree(model, learner.X, data.train.y, classes)
    return None


class OwnBags(BagGame):
    """The members of a forest, or of scikit-learn's bagging, that was fitted on these rows."""

    def __init__(self, data: Dataset, given: Any, fitted: Any):
        from sklearn.utils import check_array

        super().__init__(data, given, 1e-4 + 1e-7 * len(data.train))
        self.ensemble = ensemble = kinds.last_step(fitted)
        self.samples = ensemble.estimators_samples_ if is_bagging(ensemble) else None
        self.estimator = Members(len(ensemble.estimators_))
        self.thread_safe = is_tree(ensemble.estimator_)
        X = kinds.features_for(fitted, in_fitted_order(fitted, data.train.X))
        X = check_array(X, "csr", dtype=None, ensure_all_finite=False)
        self.X = kinds.tree_input(X) if is_tree(ensemble.estimator_) else X

    def bag(self, number: int) -> tuple[Ints, Array]:
        ensemble, member = self.ensemble, self.ensemble.estimators_[number]
        drawn = self.samples[number] if self.samples else kinds.drawn_rows(ensemble, member)
        counts = np.bincount(self.unit_of[drawn], minlength=len(self.unit_of))
        if not len(left := np.flatnonzero(counts[self.unit_of] == 0)):
            return left, np.empty(0)
        X = self._read_by(number, self.X[left])
        return left, member.predict(X, check_input=False) if is_tree(member) else member.predict(X)

    def _read_by(self, number: int, X: Any) -> Any:
        """The columns that one member was given."""
        if not self.samples:
            return X
        columns = self.ensemble.estimators_features_[number]
        return X if np.array_equal(columns, np.arange(X.shape[1])) else X[:, columns]

    def saw_the_rows(self) -> bool:
        """Whether the ensemble was fitted on just these rows, by its first and last members."""
        ensemble, y, classes = self.ensemble, self.data.train.y, self.data.classes
        if len(getattr(ensemble, "classes_", ())) != (0 if classes is None else len(classes)):
            return False
        if ensemble.n_features_in_ != self.X.shape[1]:
            return False
        if not self.samples:
            return kinds.forest_saw(ensemble, self.X, y)
        return bagged_rows(ensemble) == len(y) and self._member_saw(0) and self._member_saw(-1)

    def _member_saw(self, number: int) -> bool:
        """A tree shows it in its leaves. Any other model must answer the same when refitted."""
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        assert self.samples
        member, drawn = self.ensemble.estimators_[number], self.samples[number]
        X, y = self._read_by(number, self.X), self.data.train.y
        if is_tree(member):
            return kinds.tree_saw(member, X, y, drawn)
        if has_fit_parameter(member, "sample_weight"):
            again = clone(member).fit(X, y, sample_weight=np.bincount(drawn, minlength=len(y)))
        else:
            again = clone(member).fit(X[drawn], y[drawn])
        asked = ("predict_proba", "decision_function", "predict")
        method = next(name for name in asked if hasattr(member, name))
        return not differ(getattr(again, method)(X), getattr(member, method)(X))


class BagAdapter(Baseline):
    """Any model that can be fitted; in place of the default, the trees of a random forest."""

    method = "oob"
    needs_tests = False

    def __init__(self, model: Any, X: Any, grouped: bool, settings: Settings):
        self.is_default = model is None or (isinstance(model, KNN) and model == KNN())
        if self.is_default:
            model = named_model("tree", "classification")
        elif isinstance(model, KNN):
            raise InputError(
                f"{option('method', self.method)} fits a model on each bag, and ap.KNN fits none. "
                "Give scikit-learn's neighbours, which the command calls knn-vote."
            )
        inner = adapt(model)
        is_forest, last = kinds.kind_of(model) == kinds.FOREST, kinds.last_step(model)
        self.has_bags = not grouped and (is_forest or is_bagging(last))
        if self.has_bags:
            _require_own_bags(last, settings)
        if self.has_bags and is_forest:
            inner = TreeAdapter(model, X)
        super().__init__(Adapter(model) if inner.ranks else inner)
        self.task = None if self.is_default else self.task
        self.given, self.n_jobs = model, settings.n_jobs

    def game(self, data: Dataset, options: GameOptions) -> DataGame:
        if self.has_bags:
            return self._own_bags(self._readable(data))
        inner, name = self.inner, self.name
        if self.is_default:
            tree, name = named_model("tree", data.task), "a random forest's tree"
            inner = adapt(tree.set_params(max_features=None if data.classes is None else "sqrt"))
        game = inner.game(data, options)
        assert isinstance(game, ModelGame)
        bags = DrawnBags(game)
        bags.notes = (
            f"The model ({name}) was fitted on one bootstrap sample for each evaluation.",
        )
        return bags

    def _own_bags(self, data: Dataset) -> OwnBags:
        errors = "The errors are those of having only these members."
        # An unfitted model fails here, as does one that was fitted on other columns.
        with suppress(Exception), contained(Counter()):
            if (bags := OwnBags(data, self.given, self.given)).saw_the_rows():
                bags.notes = ("The model was fitted on these rows, and was used as it is.", errors)
                return bags
        bags = OwnBags(data, self.given, self._fitted(data))
        bags.notes = ("A copy of the model was fitted on these rows.", errors)
        return bags

    def _fitted(self, data: Dataset) -> Any:
        """A copy. Trees grow on all cores unless `n_jobs` is set, and are the same either way."""
        import joblib

        template = Template(self.model, data, one_thread=False)
        ensemble = kinds.last_step(template.model)
        if not (ensemble.estimator is None or is_tree(ensemble.estimator)):
            return template.fitted(data.train)[0]
        ensemble.n_jobs = thread_count(self.n_jobs or ensemble.n_jobs)
        # scikit-learn's threads swap the warning filters, and may leave the wrong ones behind.
        with joblib.parallel_config("threading"), warnings.catch_warnings():
            return template.fitted(data.train)[0]


def _require_own_bags(ensemble: Any, settings: Settings) -> None:
    name, share = type(ensemble).__name__, ensemble.max_samples
    if not ensemble.bootstrap and (share is None or share == 1):
        raise InputError(f"This {name} leaves no row out of any bag. Give it bootstrap=True.")
    for limit in "budget", "tol", "max_seconds":
        if getattr(settings, limit) is not None:
            raise InputError(
                f"The bags are the members of the {name}, so {option(limit)} cannot set their "
                "number. Set its n_estimators, or leave the model out to draw as many as it takes."
            )
