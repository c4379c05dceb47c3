"""The game in which rows are worth the score of the model trained on them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, option
from apportion.core.game import Costs, Game, Revised, differ
from apportion.core.results import Valuation
from apportion.data.dataset import Dataset
from apportion.estimators.base import Estimator
from apportion.models import jackknife
from apportion.models.learner import Learner, Method, OtherRowsError, UnsupportedError
from apportion.models.scores import Score
from apportion.models.template import contained

TOO_SMALL = "coalitions were too small to fit, and predicted their own majority or mean"
ONE_CLASS = "coalitions held one class, and predicted it"

_CHUNK_NUMBERS = 2**16  # answers are scored while they are still in the cache
_REPEATED_SIZES = (8, 32)  # and all rows: chance may show only in few rows, or only in many


class DataGame(Game):
    """A game whose players are training rows."""

    data: Dataset
    empty_score: float
    notes: tuple[str, ...] = ()  #: how the model is trained and scored
    incremental = True  #: whether updates stand in for refits
    breaks_ties = False  #: whether `Rows.tie_keys` play a part
    random: bool | None = None  #: what `is_random` found, or is to say untested
    seats: Array | None = None  #: for a closed form to start from: see `ExactValues`
    estimator: Estimator | None = None  #: the only one that can solve it

    def gain_stderr(self, tier_of: Ints, scores: Floats) -> Floats:
        """The test sample's error of each gain between the `scores`, given each row's tier."""
        return np.full(len(scores) - 1, np.nan)

    def reported(self, result: Valuation) -> Valuation:
        """What the engine found, as users are to read it."""
        return result

    def identity(self) -> dict[str, Any]:
        earlier = {} if self.seats is None else {"earlier batches": self.seats}
        return self.data.identity() | earlier | {"empty_score": self.empty_score}


class ModelGame(DataGame):
    """Training rows as players, worth the test score of what a learner makes of them."""

    def __init__(
        self, data: Dataset, model: Any, learner: Learner, scoring: Any, empty_score: float | None
    ):
        super().__init__(self._worth, len(data.train))
        self.data, self.model, self.learner = data, model, learner
        self.score = Score(scoring, data, learner.methods)
        self.order_matters = learner.order_matters
        self.costs = Costs(
            learner.costs.coalition + self.score.cost, learner.costs.step + self.score.cost
        )
        self.notes = self.score.notes
        self._events: Counter[str] = Counter()
        width = (
            1 if data.classes is None or self.score.methods == ("predict",) else len(data.classes)
        )
        self._chunk = max(1, _CHUNK_NUMBERS // (width * len(self.score.test)))
        if self.score.methods == ("estimator",):
            self._chunk = 1
        self.empty_score = self._empty_score(empty_score)

    def _empty_score(self, given: Any) -> float:
        if given is None or isinstance(self.score.scoring, str):  # a name is tried out either way
            with contained(Counter()):
                uninformed = self.score.uninformed()
        return (
            float(self._finite(np.array([uninformed]))[0]) if given is None else stated_score(given)
        )

    def _worth(self, members: Ints) -> float:
        return float(self.prefixes(members, np.array([len(members)]))[0])

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        order, sizes = np.asarray(order, dtype=np.int64), np.asarray(sizes, dtype=np.int64)
        y = self.data.train.y[order]
        least = max(self.learner.least_rows, self._rows_to_mix(y))
        empty, guessed = np.searchsorted(sizes, [1, least])
        chunks = self._chunks(sizes[guessed:])
        answers = (self.learner.prefixes(order, chunks, method) for method in self.score.methods)
        worths = np.full(len(sizes), self.empty_score)
        with contained(self._events):
            worths[empty:guessed] = self._guessed([y[:size] for size in sizes[empty:guessed]])
            if chunks:
                worths[guessed:] = self._scored(zip(*answers, strict=True))
        return self._finite(worths)

    def coalitions(self, masks: Bools) -> Floats:
        sizes = masks.sum(axis=1)
        trained = (sizes >= self.learner.least_rows) & self._mixed(masks)
        guessed = np.flatnonzero(~trained & (sizes > 0))
        worths = np.full(len(masks), self.empty_score)
        with contained(self._events):
            worths[guessed] = self._guessed([self.data.train.y[masks[at]] for at in guessed])
            worths[trained] = self._scored(
                [self.learner.coalitions(masks[chunk], method) for method in self.score.methods]
                for chunk in self._chunks(np.flatnonzero(trained))
            )
        return self._finite(worths)

    def gain_stderr(self, tier_of: Ints, scores: Floats) -> Floats:
        with contained(Counter()):
            answers = self._answers_by_tier(tier_of)
            found = jackknife.gain_stderr(self.score, self.learner.methods, answers, scores)
        self.take_events()
        return found

    def _answers_by_tier(self, tier_of: Ints) -> Iterator[list[Array]]:
        train = self.data.train
        order, sizes = np.lexsort((train.own_keys, tier_of)), np.cumsum(np.bincount(tier_of))
        y = train.y[order]
        while len(sizes) and not self.trains_on(y[: sizes[0]]):
            yield jackknife.guessed(self.score, self.data.summary(y[: sizes[0]]))
            sizes = sizes[1:]
        if chunks := self._chunks(sizes):
            asked = (self.learner.prefixes(order, chunks, method) for method in self.score.methods)
            yield from map(list, zip(*asked, strict=True))

    def trains_on(self, y: Array) -> bool:
        """Whether rows with these labels reach the learner."""
        return len(y) >= max(self.learner.least_rows, self._rows_to_mix(y))

    @property
    def _needs_mix(self) -> bool:
        return self.data.classes is not None and self.learner.least_classes > 1

    def _rows_to_mix(self, y: Array) -> int:
        """The least size of a prefix with enough classes."""
        if not self._needs_mix:
            return 1
        others = np.flatnonzero(y != y[:1])
        return 1 + int(others[0] if others.size else len(y))

    def _mixed(self, masks: Bools) -> Bools:
        """Which coalitions have enough classes."""
        if not self._needs_mix:
            return np.ones(len(masks), dtype=bool)
        y = self.data.train.y
        return (masks & (y != y[masks.argmax(axis=1), None])).any(axis=1)

    def _chunks(self, items: Any) -> list[Any]:
        return [items[start : start + self._chunk] for start in range(0, len(items), self._chunk)]

    def _scored(self, chunks: Iterable[Iterable[Array]]) -> Floats:
        return np.concatenate([np.empty(0), *(self.score(*answers) for answers in chunks)])

    def _guessed(self, labels: list[Array]) -> Floats:
        """The worth of coalitions that predict their own majority or mean."""
        self._events.update(
            TOO_SMALL if len(y) < self.learner.least_rows else ONE_CLASS for y in labels
        )
        chunks = (np.array([self.data.summary(y) for y in some]) for some in self._chunks(labels))
        return np.concatenate([np.empty(0), *map(self.score.of_guesses, chunks)])

    def _finite(self, worths: Floats) -> Floats:
        if (bad := worths[~np.isfinite(worths)]).size:
            raise InputError(
                f"{option('scoring', self.score.scoring)} gave {bad[0]} for a coalition. Choose a "
                "score and a model that stay finite, also for few rows and constant predictions."
            )
        return worths

    def is_random(self) -> bool:
        if self.random is None:  # only a learner that runs the user's code has models to show
            self.random = "estimator" in self.learner.methods and self._repeats_differ()
        return self.random

    def _repeats_differ(self) -> bool:
        """Answers are compared, as scores often agree by luck."""
        order = np.argsort(self.data.train.keys, kind="stable")
        asked = {"predict", "predict_proba", *self.score.methods} - {"estimator"}
        for size in sorted({self.n, *(size for size in _REPEATED_SIZES if size < self.n)}):
            # The run may never meet these rows alone, so it must not fail on them.
            with contained(Counter()), suppress(Exception):
                models = [self.learner.answer(order[:size], "estimator")[0] for _ in range(2)]
                for method in sorted(asked.intersection(self.learner.methods)):
                    if differ(*(model.answer(method, self.score.test.X) for model in models)):
                        return True
        return False

    def take_events(self) -> Counter[str]:
        events, self._events = self._events + self.learner.take_events(), Counter()
        return events

    def identity(self) -> dict[str, Any]:
        clipped = Revised("the log loss of float32 probabilities is clipped as scikit-learn does")
        return super().identity() | {
            **({"clipping": clipped} if self.score.single_precision else {}),
            **self.learner.identity(),
            "model": self.model,
            "way of training": self.learner.name,
            "scoring": self.score.scoring,
        }


def stated_score(given: Any) -> float:
    """The user's `empty_score`."""
    if not isinstance(given, Real) or not math.isfinite(given):
        raise InputError(f"{option('empty_score', given)} is no finite number. Give one.")
    return float(given)


_SIZES = (8, 32, 128, 512, 2048)
#: Labels come last, because rounding decides a refit's label where classes tie.
_COMPARED: tuple[Method, ...] = ("predict_proba", "decision_function", "predict")
_LEAST_TELLING = 32  # fewer rows say too little about a solver


def require_agreement(game: ModelGame, refit: Learner, rows: Ints | None) -> None:
    """Step aside unless the game's learner answers as refits do, on prefixes of these rows.

    Only if they are too few to tell do all rows take their place.
    """
    learner, train = game.learner, game.data.train
    if rows is None or len(rows) < _LEAST_TELLING or not game.trains_on(train.y[rows]):
        rows = np.arange(game.n)
    order = rows[np.argsort(train.keys[rows], kind="stable")]  # shuffled, whatever the input order
    sizes = np.unique(np.minimum(_SIZES, len(order)))
    if not game.trains_on(train.y[order[: sizes[-1]]]):
        sizes = np.array([len(order)])
    sizes = sizes[[game.trains_on(train.y[order[:size]]) for size in sizes]]
    if not sizes.size:
        raise UnsupportedError("there are too few rows to compare updates with refits")
    method = next(m for m in _COMPARED if m in learner.methods and m in refit.methods)
    chunks, tolerance = list(sizes[:, None]), learner.tolerance
    with contained(Counter()):
        answers = (each.prefixes(order, chunks, method) for each in (learner, refit))
        for size, updated, refitted in zip(sizes, *answers, strict=True):
            if not _gap(game, updated[0], refitted[0]) <= tolerance:
                raise UnsupportedError(f"updates and a refit on {size:,} rows disagreed")
    if game.score.metric is None:
        try:
            game.prefixes(order, sizes[:1])
        except (AttributeError, OtherRowsError):
            raise UnsupportedError("the scorer needs more than the test predictions") from None
    game.take_events()


def _gap(game: ModelGame, updated: Array, refitted: Array) -> float:
    if game.data.classes is None:
        spread = np.std(game.score.test.y) + np.std(refitted) + 1e-6 * np.abs(refitted).mean()
        return float(np.abs(updated - refitted).mean() / (spread or 1.0))
    if updated.dtype.kind != "f":
        return float(np.mean(updated != refitted))
    return float(np.abs(updated - refitted).reshape(len(updated), -1).max(axis=1).mean())
