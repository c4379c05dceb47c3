"""Nearest neighbours with no refits: any scorer of their predictions, or their share of labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.compiled import kernel, lean_kernel
from apportion.core.game import ClosedForm, Costs, Game, Revised
from apportion.core.precedence import Precedence
from apportion.core.rules import Rule
from apportion.core.threads import cached_property
from apportion.data.dataset import Dataset
from apportion.data.gains import MeanGains
from apportion.data.ties import has_repeats
from apportion.models.game import DataGame, ModelGame
from apportion.models.learner import Learner, Method, UnsupportedError, require_settings
from apportion.neighbours.exact import Share, SquaredError, Utility, Vote, closed_form
from apportion.neighbours.nearness import KNN
from apportion.neighbours.owners import owner_values
from apportion.neighbours.ranker import Ranker
from apportion.neighbours.ranking import ROW, TOLERANCE
from apportion.neighbours.swap import share_gains
from apportion.neighbours.walks import (
    NEVER,
    WORD,
    Candidates,
    arrivals,
    as_words,
    candidates,
    ever_seated,
    seated_in,
    share_changes,
    share_of_coalitions,
)

_METRICS = {
    "euclidean": "euclidean", "l2": "euclidean", "cosine": "cosine", "precomputed": "precomputed",
    "manhattan": "manhattan", "l1": "manhattan", "cityblock": "manhattan",
}  # fmt: skip


def neighbour_search(model: Any) -> KNN:
    """The search that stands in for a `KNeighborsClassifier` or `KNeighborsRegressor`."""
    require_settings(model, weights=("uniform", None, "distance"), metric_params=(None,))
    require_settings(model, metric=("minkowski", *_METRICS))
    if model.metric == "minkowski":
        require_settings(model, p=(1, 2))
    if not isinstance(model.n_neighbors, int | np.integer) or model.n_neighbors < 1:
        raise UnsupportedError(f"updates cannot follow n_neighbors={model.n_neighbors!r}")
    metric = _METRICS[f"l{model.p:g}" if model.metric == "minkowski" else model.metric]
    return KNN(int(model.n_neighbors), metric)


class Nearest(Learner):
    """The K nearest rows vote, or average their targets. Ties go by the rows' keys."""

    name = "nearest neighbours"
    least_classes = 1
    _always: Ints | None = None

    def __init__(self, data: Dataset, knn: KNN, by_distance: bool):
        self.data, self.knn, self.by_distance = data, knn, by_distance
        self.methods = ("predict",) if data.classes is None else ("predict", "predict_proba")
        self.targets = data.train.y.astype(np.float64)
        test = data.scored
        self.guess = data.test_summary
        self.costs = Costs(3e-8 * knn.k * len(test) + 1e-9 * len(data.train), 1e-8 * len(test))

    @property
    def tolerance(self) -> float:  # type: ignore[override]
        """Any gap where distances tie, since scikit-learn breaks ties by row order."""
        rows, tests = np.arange(len(self.targets)), np.arange(min(len(self.data.scored), 16))
        distances = np.empty((len(tests), len(rows)))
        self.knn.nearness(self.data, rows).fill(distances, tests)
        distances.sort()
        ties = np.diff(distances) <= TOLERANCE * distances[:, 1:]
        return np.inf if ties.sum() > 1e-3 * ties.size else 0.01

    def rely_on(self, rows: Ints) -> None:
        self._always = rows

    @cached_property
    def _near(self) -> Candidates:
        rows = np.arange(len(self.targets))
        near = candidates(
            self.data, self.knn, rows, strict=True, with_distances=self.by_distance,
            always=self._always,
        )  # fmt: skip
        if self.knn.metric == "cosine":  # ranked by the chord, whose square is 2 (1 - cosine)
            np.square(near.distances, out=near.distances)
        return near

    def prefixes(self, order: Ints, chunks: Sequence[Ints], method: Method) -> Iterator[Array]:
        arrival = arrivals(order, len(self.targets))
        near = ever_seated(self._near, arrival, chunks[0][0], self.knn.k)
        current, stale_at = self._blank(1, method)[0], np.zeros(len(near.starts) - 1, np.int64)
        for sizes in chunks:
            out = self._blank(len(sizes), method)
            _follow(
                near, arrival, sizes, self.knn.k, self.targets, self.guess, stale_at, current, out
            )
            yield self._typed(out, method)

    def coalitions(self, masks: Bools, method: Method) -> Array:
        out = self._blank(len(masks), method)
        for group, word in enumerate(as_words(masks)):
            seated, counts = seated_in(self._near, word, self.knn.k)
            some = out[group * WORD : (group + 1) * WORD]
            _predict_each(self._near, seated, counts, self.targets, self.guess, some)
        return self._typed(out, method)

    def identity(self) -> dict[str, Any]:
        revised = Revised("nearest neighbours order rows at equal distances differently")
        return {} if self.data.train.tie_keys is None else {"ties": revised}

    def _blank(self, count: int, method: Method) -> Floats:
        width = len(self.guess) if method == "predict_proba" else 1
        return np.empty((count, len(self._near.starts) - 1, width))

    def _typed(self, out: Floats, method: Method) -> Array:
        if self.data.classes is None:
            return out[..., 0]
        if len(self.data.classes) == 1:  # the kernels took the label 0 for a target
            return np.ones_like(out) if method == "predict_proba" else np.zeros(out.shape[:2], int)
        return out if method == "predict_proba" else out[..., 0].astype(np.int64)


@kernel
def _follow(
    near: Candidates,
    arrival: Array,
    sizes: Ints,
    k: int,
    targets: Floats,
    guess: Floats,
    stale_at: Ints,
    current: Floats,
    out: Floats,
) -> None:
    """Predict at each size. A test row is looked at again only once a nearer row has arrived."""
    seated, votes, flat = np.empty(k, np.int64), np.zeros(len(guess)), current.ravel()
    for step, size in enumerate(sizes):
        for t in range(len(stale_at)):
            if size >= stale_at[t]:
                count, stale_at[t] = 0, NEVER
                for i in range(near.starts[t], near.starts[t + 1]):
                    time = arrival[near.ranked[i] >> ROW]
                    if time > size:
                        stale_at[t] = min(stale_at[t], time)
                        continue
                    seated[count], count = i, count + 1
                    if count == k:
                        break
                _predict(near, seated, count, targets, guess, votes, current, t)
        target = out[step].ravel()
        for i in range(len(flat)):
            target[i] = flat[i]


@kernel
def _predict_each(
    near: Candidates, seated: Ints, counts: Ints, targets: Floats, guess: Floats, out: Floats
) -> None:
    votes = np.zeros(len(guess))
    for t in range(len(counts)):
        for c in range(len(out)):
            _predict(near, seated[t, c], counts[t, c], targets, guess, votes, out[c], t)


@lean_kernel
def _predict(
    near: Candidates,
    seated: Ints,
    count: int,
    targets: Floats,
    guess: Floats,
    votes: Floats,
    out: Floats,
    t: int,
) -> None:
    """Write the mean target (one `guess`), the winning label (one column) or each label's share."""
    total = 0.0
    for c in range(len(votes)):
        votes[c] = 0.0 if count else guess[c]
    for s in range(count):
        weight, target = 1.0, targets[np.uint64(near.ranked[np.uint64(seated[s])] >> ROW)]
        if len(near.distances):  # rows at no distance outvote all others
            distance = near.distances[seated[s]]
            weight = 1 / distance if near.distances[seated[0]] > 0 else 1.0 * (distance == 0)
        votes[int(target) if len(votes) > 1 else 0] += weight if len(votes) > 1 else weight * target
        total += weight
    if out.shape[1] == len(votes):
        for c in range(len(votes)):
            out[t, c] = votes[c] / total if count else votes[c]
    else:
        winner = 0
        for c in range(1, len(votes)):
            winner = c if votes[c] > votes[winner] * (1 + 1e-12) else winner
        out[t, 0] = winner


_UTILITIES: dict[Any, type[Utility]] = {"accuracy": Vote, "neg_mean_squared_error": SquaredError}


class ShareGame(DataGame):
    """Rows, or groups of them, worth the share of correct neighbours. Tied rows share seats."""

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

    def gain_stderr(self, tier_of: Ints, scores: Floats) -> Floats:
        ranker = Ranker(self.data, self.knn, tier_of, strict=False)
        gains = MeanGains(self.data, len(scores) - 1, 1 / self.knn.k)
        moments = np.zeros(gains.size)
        for block in ranker.blocks(np.arange(len(ranker.test))):
            for lineups, tests, *_ in ranker.batches(block):
                moments += gains.moments(tests[lineups.tests], lineups.tiers, share_gains(lineups))
        return gains.stderr(moments)

    def closed_form(self, precedence: Precedence, rule: Rule) -> ClosedForm | None:
        if not np.array_equal(self.player_of, np.arange(len(self.player_of))):
            return owner_values(
                self.data, self.knn, self.player_of, precedence, rule, self.empty_score
            )
        return closed_form(
            Share, self.data, self.knn, precedence, rule, self.empty_score, self.seats
        )

    def grouped(self, group_of: Ints, names: Array) -> Game:
        game = ShareGame(self.data, self.knn, self.empty_score, group_of[self.player_of])
        game.ids = names
        return game

    def identity(self) -> dict[str, Any]:
        model = {"model": self.knn, "groups": self.player_of}
        if self.data.copied is not None and has_repeats(self.data.train.keys[~self.data.copied]):
            model["twins"] = Revised("rows that repeat by chance score each other")
        return super().identity() | model


class NearestGame(ModelGame):
    """Rows worth any score of their predictions; exact for accuracy and squared error."""

    learner: Nearest
    breaks_ties = True

    @property
    def utility_kind(self) -> type[Utility] | None:
        """The utility with exact values that this game's score is, if any."""
        named = isinstance(self.score.scoring, str) and not self.learner.by_distance
        kind = _UTILITIES.get(self.score.scoring) if named else None
        return kind if (kind is SquaredError) == (self.data.classes is None) else None

    def closed_form(self, precedence: Precedence, rule: Rule) -> ClosedForm | None:
        if (kind := self.utility_kind) is None:
            return None
        return closed_form(
            kind, self.data, self.learner.knn, precedence, rule, self.empty_score, self.seats
        )
