"""The game behind SHAP: features are the players, and absent ones come from background rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.game import Costs, Game, differ
from apportion.explaining.mixing import Mixer
from apportion.explaining.predictor import Predictor

_SECONDS_PER_INPUT = 1e-7


class FeatureGame(Game):
    """A coalition is worth the mean prediction with its features taken from the explained row.

    Utilities have two trailing axes, the explained rows and the model's outputs.
    """

    several_outputs = True

    def __init__(
        self,
        predict: Predictor,
        mixer: Mixer,
        rows: Ints,
        player_of: Ints,
        *,
        outputs: int,
        batch_size: int,
    ):
        super().__init__(self._utility, int(player_of.max()) + 1)
        self.predict, self.mixer, self.rows, self.player_of = predict, mixer, rows, player_of
        self.outputs, self.batch_size = outputs, batch_size
        self.background = mixer.background
        cost = _SECONDS_PER_INPUT * self.background * len(rows)
        self.costs = Costs(cost, cost)

    def of_rows(self, rows: Ints) -> FeatureGame:
        """The same game for other explained rows."""
        sizes = {"outputs": self.outputs, "batch_size": self.batch_size}
        return FeatureGame(self.predict, self.mixer, rows, self.player_of, **sizes)

    def _utility(self, members: Ints) -> Any:
        return self.coalitions(np.isin(np.arange(self.n), members)[None])[0]

    def coalitions(self, masks: Bools) -> Floats:
        totals = np.zeros((len(masks), len(self.rows), self.outputs))
        for (some, _, rows), predictions in self._batches(masks[:, None]):
            totals[some, rows] += predictions.sum(axis=1)
        return totals / self.background

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        arrival = np.full(self.n, self.n)
        arrival[order] = np.arange(len(order))
        return self.coalitions(arrival < sizes[:, None])

    def is_random(self) -> bool:
        masks = np.array([False, True]).repeat(self.n).reshape(2, 1, self.n)
        others = np.arange(min(self.background, max(self.batch_size // 2, 1)))
        inputs = partial(self.mixer.mix, masks[: self.batch_size, :, self.player_of])
        return differ(*(self.predict(inputs(self.rows[:1], others)) for _ in range(2)))

    def by_background(self, masks: Bools) -> Floats:
        """The predictions before they are averaged, each background row with its own coalitions.

        `masks` is (coalitions, background rows, players).
        """
        found = np.empty((len(masks), self.background, len(self.rows), self.outputs))
        for where, predictions in self._batches(masks):
            found[where] = predictions
        return found

    def _batches(self, masks: Bools) -> Iterator[tuple[tuple[slice, slice, slice], Floats]]:
        """Blocks of (coalitions, background rows, explained rows), one call of the model each."""
        lengths = len(masks), self.background, len(self.rows)
        wide = min(self.background, self.batch_size)
        tall = min(len(masks), self.batch_size // wide)
        for some, others in product(_slices(lengths[0], tall), _slices(lengths[1], wide)):
            columns = masks[some, others] if masks.shape[1] > 1 else masks[some]
            if self.n < len(self.player_of):
                columns = columns.take(self.player_of, axis=2)
            background = np.arange(self.background)[others]
            for rows in _slices(lengths[2], self.batch_size // (wide * tall)):
                inputs = self.mixer.mix(columns, self.rows[rows], background)
                found = self.predict(inputs).reshape(
                    -1, len(columns), len(background), self.outputs
                )
                yield (some, others, rows), np.moveaxis(found, 0, 2)


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
