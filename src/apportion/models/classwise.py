"""Class-wise Shapley (Schoch et al., 2022): what a row does for its own class.

A class's rows arrive in a random order, beside a random half of each other class. A model scores
``inside * exp(outside)``: the weights of the test rows that it gets right in and outside the class.
The mean marginals are then scaled, so that a class's sum is `inside` with all rows.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, option
from apportion.core.results import Valuation
from apportion.data.dataset import Dataset
from apportion.estimators.base import Estimate, State, Subproblem, round_size
from apportion.estimators.permutation import Orders, Permutation
from apportion.models.adapters import Baseline, GameOptions
from apportion.models.game import DataGame, ModelGame
from apportion.models.scores import CLASSIFICATION, Formula, Metric, average


@dataclass(frozen=True, eq=False)
class Sweeps(Orders):
    """Each of the `orders` has two lines: the rows class by class, and whether each is drawn."""

    def _worths(self, game: Any, order: Ints, sizes: Ints) -> Floats:
        return game.sweep(order[0], order[1] > 0, sizes)


@dataclass(frozen=True)
class ByClass(Permutation):
    """Marginals along an order of each class. `inside` is what each class's values sum to."""

    labels: Ints = field(repr=False, compare=False)
    inside: Floats = field(repr=False, compare=False)

    def usual_budget(self, players: int) -> int:
        return max(200 * players, 4_096)

    def plan(self, problem: Subproblem, state: State, rng: np.random.Generator) -> Sweeps:
        count = round_size(state["count"], 2 * problem.players, least=2)
        sizes = np.unique(self.labels, return_counts=True)[1]
        orders = self.orders(replace(problem, ranks=self.labels), count, rng)
        drawn = np.zeros_like(orders)
        for of_class in np.split(np.arange(problem.players), np.cumsum(sizes)[:-1]):
            # A draw that lacks the class is made again.
            while (lacking := np.flatnonzero(~drawn[:, of_class].any(axis=1))).size:
                drawn[np.ix_(lacking, of_class)] = rng.random((len(lacking), len(of_class))) < 0.5
        return Sweeps(np.stack([orders, drawn], axis=1), np.arange(1, problem.players + 1))

    def fold(self, problem: Subproblem, state: State, draws: Orders, utilities: Floats) -> None:
        scores = utilities.reshape(len(draws.orders), -1)
        is_first = np.diff(np.sort(self.labels), prepend=-1) > 0  # a class without rows scores 0
        gains = np.where(is_first, scores, np.diff(scores, prepend=0))
        self._credit(problem, state, draws.orders[:, 0], gains)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        found = super().estimate(replace(problem, ranks=self.labels), state)
        sums = np.bincount(self.labels, found.values)
        scale = np.divide(self.inside, sums, out=np.zeros(len(sums)), where=sums > 1e-12)
        factors = scale[self.labels]
        return replace(found, values=factors * found.values, stderr=factors * found.stderr)


class ClasswiseGame(DataGame):
    """Rows worth their accuracy, and along a `sweep` their class's own score."""

    def __init__(self, game: ModelGame):
        super().__init__(self._worth, game.n)
        self.game, self.data, self.empty_score = game, game.data, game.empty_score
        self.costs, self.notes = game.costs, game.notes
        assert self.data.classes is not None
        everybody, labels = (np.arange(self.n), np.array([self.n])), range(len(self.data.classes))
        inside = [self._prefixes(partial(_inside, label), *everybody)[0] for label in labels]
        self.estimator = ByClass(self.data.train.y, np.array(inside))

    def _worth(self, members: Ints) -> float:
        return float(self.prefixes(members, np.array([len(members)]))[0])

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        return self._prefixes(CLASSIFICATION["accuracy"].formula, order, sizes)

    def _prefixes(self, formula: Formula, order: Ints, sizes: Ints) -> Floats:
        self.game.score.metric = Metric(formula)
        return self.game.prefixes(order, sizes)

    def sweep(self, order: Ints, drawn: Bools, sizes: Ints) -> Floats:
        """After `order[:size]`, the score of the latest row's class, beside the `drawn` others."""
        labels, scores = self.data.train.y[order], []
        for label in np.unique(labels[sizes - 1]):
            own = np.flatnonzero(labels == label)
            others = np.sort(order[drawn & (labels != label)])
            reached = len(others) + sizes[labels[sizes - 1] == label] - own[0]
            rows = np.concatenate([others, order[own]])
            scores.append(self._prefixes(partial(_classwise, label), rows, reached))
        return np.concatenate(scores)

    def reported(self, result: Valuation) -> Valuation:
        note = (
            "These are class-wise Shapley values. Those of a class sum to its part of the "
            "accuracy, so compare rows within a class."
        )
        return replace(result, rule="classwise", notes=(note, *result.notes))

    def take_events(self) -> Counter[str]:
        return self.game.take_events()

    def identity(self) -> dict[str, Any]:
        return self.game.identity()


def _inside(label: int, predicted: Array, y: Ints, weights: Floats) -> Floats:
    return average(predicted == y, weights * (y == label))


def _classwise(label: int, predicted: Array, y: Ints, weights: Floats) -> Floats:
    right = predicted == y
    return average(right, weights * (y == label)) * np.exp(average(right, weights * (y != label)))


class ClasswiseAdapter(Baseline):
    """Any classifier, trained as it would be for Shapley values."""

    method = "classwise"

    def game(self, data: Dataset, options: GameOptions) -> DataGame:
        if data.classes is None:
            raise InputError(
                f"{option('method', self.method)} needs classes, and the target is continuous. "
                f"Use {option('method', 'auto')}, or {option('task', 'classification')}."
            )
        game = self.inner.game(data, replace(options, scoring="accuracy", empty_score=0))
        assert isinstance(game, ModelGame)
        return ClasswiseGame(game)
