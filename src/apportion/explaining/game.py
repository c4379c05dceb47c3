"""The game behind SHAP: features are the players, and absent ones come from background rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, listing
from apportion.core.game import Costs, Game, differ
from apportion.explaining.mixing import Mixer
from apportion.models.template import fitted_names, in_order

_SECONDS_PER_INPUT = 1e-7


class Predictor:
    """A model's numeric outputs, checked: a classifier's probabilities, else its predictions."""

    def __init__(self, model: Any):
        methods = ("predict_proba", "decision_function", "predict")
        self.function = next((getattr(model, m) for m in methods if hasattr(model, m)), model)
        if not callable(self.function):
            raise InputError(f"model is {model!r}. Give a fitted model or a function of rows.")
        self.fitted_on = fitted_names(self.function)

    def __call__(self, inputs: Any) -> Floats:
        if self.fitted_on and hasattr(inputs, "columns"):
            inputs = in_order(inputs, self.fitted_on)
        found = self.function(inputs)
        if isinstance(found, list) and any(np.ndim(part) > 1 for part in found[:1]):
            raise InputError(
                "The model returned a list of tables, as one with several targets does. Explain "
                "one of them: lambda rows: model.predict_proba(rows)[0]."
            )
        found = np.asarray(found)
        if found.ndim not in (1, 2) or len(found) != len(inputs):
            raise InputError(
                f"The model returned shape {found.shape} for {len(inputs):,} rows. "
                "Return one number, or one row of numbers, for each."
            )
        if found.dtype.kind not in "biuf":
            raise InputError(
                f"The model returned {listing(found.flat, 2)}. Give a function that returns "
                "numbers, such as probabilities."
            )
        if not np.isfinite(found).all():
            raise InputError(
                f"The model returned {found[~np.isfinite(found)][0]} for a mix of an explained row "
                "and a background row. Return finite numbers for every mix."
            )
        return found.astype(np.float64, copy=False)

    def output_names(self, outputs: int) -> Array:
        """A classifier's labels where it has one output for each, else positions."""
        classes = getattr(getattr(self.function, "__self__", None), "classes_", ())
        return np.asarray(classes) if len(classes) == outputs else np.arange(outputs)


class FeatureGame(Game):
    """A coalition is worth the mean prediction with its features taken from the explained row.

    Utilities have two trailing axes, the explained rows and the model's outputs.
    """

    several_outputs = True

    def __init__(
        self,
        predict: Callable[[Any], Floats],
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
