"""The nearest-neighbour games that have exact values."""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.dataset import Dataset
from apportion.core.game import ClosedForm, Costs, Game, Revised
from apportion.core.lazy import cached_property
from apportion.core.precedence import Precedence
from apportion.core.rules import Rule
from apportion.games.trained import ModelGame
from apportion.knn.candidates import Candidates, candidates
from apportion.knn.coalitions import as_words, share_of_coalitions
from apportion.knn.exact import closed_form
from apportion.knn.incremental import Nearest
from apportion.knn.model import KNN
from apportion.knn.prefixes import arrivals, share_changes
from apportion.knn.utilities import Share, SquaredError, Utility, Vote
from apportion.tables.ties import has_repeats

_UTILITIES: dict[Any, type[Utility]] = {"accuracy": Vote, "neg_mean_squared_error": SquaredError}


class ShareGame(Game):
    """Rows, or groups of them, worth the share of correct neighbours. Tied rows share seats."""

    notes: tuple[str, ...] = ()

    def __init__(
        self, data: Dataset, knn: KNN, empty_score: float = 0.0, player_of: Ints | None = None
    ):
        self.data, self.knn, self.empty_score = data, knn, empty_score
        self.player_of = np.arange(len(data.train)) if player_of is None else player_of
        super().__init__(self._worth, int(self.player_of.max()) + 1)
        tests, rows_each = len(data.test_weights), min(len(data.train) / self.n, knn.k)
        self.costs = Costs(1e-8 * knn.k * tests, 1e-9 * rows_each * tests)

    @cached_property
    def _near(self) -> Candidates:
        return candidates(self.data, self.knn, self.player_of, strict=False)

    def _worth(self, members: Ints) -> float:
        return float(self.coalitions(np.isin(np.arange(self.n), members)[None])[0])

    def coalitions(self, masks: Bools) -> Floats:
        words, weights = as_words(masks), self.data.test_weights
        shares = share_of_coalitions(self._near, words, weights, self.knn.k)[: len(masks)]
        return np.where(masks.any(axis=1), shares, self.empty_score)

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        arrival, first, last = arrivals(order, self.n), sizes[0], sizes[-1]
        changes = share_changes(
            self._near, arrival, first, last, self.data.test_weights, self.knn.k
        )
        return np.where(sizes > 0, np.cumsum(changes)[sizes - first], self.empty_score)

    def closed_form(self, precedence: Precedence, rule: Rule) -> ClosedForm | None:
        if not np.array_equal(self.player_of, np.arange(len(self.player_of))):
            return None
        return closed_form(Share, self.data, self.knn, precedence, rule, self.empty_score)

    def grouped(self, group_of: Ints, names: Array) -> Game:
        game = ShareGame(self.data, self.knn, self.empty_score, group_of[self.player_of])
        game.ids = names
        return game

    def identity(self) -> dict[str, Any]:
        model = {"model": self.knn, "empty_score": self.empty_score, "groups": self.player_of}
        if self.data.copied is not None and has_repeats(self.data.train.keys[~self.data.copied]):
            model["twins"] = Revised("rows that repeat by chance score each other")
        return self.data.identity() | model


class NearestGame(ModelGame):
    """Rows worth any score of their predictions; exact for accuracy and squared error."""

    learner: Nearest

    @property
    def utility_kind(self) -> type[Utility] | None:
        """The utility with exact values that this game's score is, if any."""
        named = isinstance(self.score.scoring, str) and not self.learner.by_distance
        kind = _UTILITIES.get(self.score.scoring) if named else None
        return kind if (kind is SquaredError) == (self.data.classes is None) else None

    def closed_form(self, precedence: Precedence, rule: Rule) -> ClosedForm | None:
        if (kind := self.utility_kind) is None:
            return None
        return closed_form(kind, self.data, self.learner.knn, precedence, rule, self.empty_score)
