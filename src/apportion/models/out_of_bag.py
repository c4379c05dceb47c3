"""Data-OOB (Kwon and Zou, 2023): how well a row is predicted by models that never saw it.

A bag is a bootstrap sample and the model fitted on it. An ensemble brings its own bags.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.columns import factorize
from apportion.core.errors import InputError, Message, option
from apportion.core.game import Costs, Game
from apportion.core.results import Valuation
from apportion.data.copies import copied_rows
from apportion.data.dataset import Dataset
from apportion.engine.settings import Settings
from apportion.estimators import moments
from apportion.estimators.base import Draws, Estimate, Estimator, State, Subproblem, round_size
from apportion.models.adapters import Adapter, Baseline, GameOptions, TreeAdapter, adapt
from apportion.models.game import DataGame, ModelGame
from apportion.models.internals import is_bagging
from apportion.models.learner import Learner
from apportion.models.named import named_model
from apportion.models.scores import Score
from apportion.models.template import Template, contained
from apportion.models.trees import kinds
from apportion.neighbours.nearness import KNN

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
        self.game = game

    def bag(self, number: int) -> tuple[Ints, Array]:
        units, data = self.unit_of.max() + 1, self.data
        drawn = np.random.default_rng(number).integers(units, size=units)
        counts = np.bincount(drawn, minlength=units)[self.unit_of]
        rows, left = np.repeat(np.arange(len(counts)), counts), np.flatnonzero(counts == 0)
        if len(left) and self.game.trains_on(data.train.y[rows]):
            return left, self.game.learner.predictions(rows, left, number)
        return left, np.full(len(left), data.guessed(data.summary(data.train.y[rows])))

    def take_events(self) -> Counter[str]:
        return super().take_events() + self.game.take_events()


class OwnBags(BagGame):
    """The members of a forest, or of scikit-learn's bagging, that was fitted on these rows."""

    def __init__(self, data: Dataset, given: Any, ensemble: Any, X: Any):
        super().__init__(data, given, 1e-4 + 1e-7 * len(data.train))
        self.ensemble, self.X = ensemble, X
        self.samples = ensemble.estimators_samples_ if is_bagging(ensemble) else None
        self.estimator = Members(len(ensemble.estimators_))

    def bag(self, number: int) -> tuple[Ints, Array]:
        ensemble, member = self.ensemble, self.ensemble.estimators_[number]
        drawn = self.samples[number] if self.samples else kinds.drawn_rows(ensemble, member)
        counts = np.bincount(self.unit_of[drawn], minlength=len(self.unit_of))
        if not len(left := np.flatnonzero(counts[self.unit_of] == 0)):
            return left, np.empty(0)
        if self.samples:
            return left, member.predict(self.X[left][:, ensemble.estimators_features_[number]])
        return left, member.predict(self.X[left], check_input=False)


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

    def game(self, data: Dataset, options: GameOptions) -> DataGame:
        if self.has_bags:
            return self._own_bags(data, options)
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

    def _own_bags(self, data: Dataset, options: GameOptions) -> OwnBags:
        from sklearn.utils import check_array

        if isinstance(self.inner, TreeAdapter):
            forest: Any = self.inner.game(data, options)
            with forest.threads():
                fit = forest.fit(np.arange(forest.n))
            fitted, X, notes = fit.model, kinds.tree_input(fit.X), forest.notes[1:]
        else:
            self.require_task(data)
            fitted = Template(self.model, data, one_thread=False).fitted(data.train)[0]
            seen = kinds.features_for(fitted, data.train.X)
            notes = ("A copy of the model was fitted on these rows.",)
            X = check_array(seen, "csr", dtype=None, ensure_all_finite=False)
        bags = OwnBags(data, getattr(self.inner, "given", self.model), kinds.last_step(fitted), X)
        bags.notes = (*notes, "The errors are those of having only these members.")
        return bags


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
