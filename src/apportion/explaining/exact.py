"""Explanations without sampling: of sums of trees, of linear models, and with interactions."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError, Message, option
from apportion.core.memory import require_memory
from apportion.core.precedence import Precedence
from apportion.engine.progress import Progress
from apportion.engine.settings import Settings
from apportion.engine.workers import worker_pool
from apportion.estimators.exact import Enumeration
from apportion.explaining.game import FeatureGame
from apportion.explaining.interactions import EnumeratedPairs
from apportion.explaining.mixing import Mixer
from apportion.explaining.pipelines import last_inputs, mixing_step
from apportion.explaining.predictor import Predictor, is_linear
from apportion.models.trees.nodes import UnreadableTrees, has_trees, read_ensemble

_CHECKED = 256  #: rows of each chunk, besides those that hold a column's extremes
_USUAL_ENUMERATED = 11  #: features of a tier, without a budget
_CHUNK_NUMBERS = 2**20
_USE_RAW = (
    "This output is no sum over the model's {parts}. {option} "
    "explains the raw scores, such as log-odds, exactly and far faster."
)


class _Sum(Protocol):
    """A closed form. Called with rows, it gives their values, or with pairs their matrices."""

    method: str
    chunk: int  #: how many rows to give it at a time
    rounding: float  #: the relative error of the model's own predictions
    magnitude: float  #: of their largest term

    def __call__(self, rows: Ints) -> Floats: ...

    def extremes(self, rows: Ints) -> Ints:
        """The places among these rows where a misreading of the model is likeliest to show."""


class _NoClosedForm(Exception):
    """Its message, if it has one, is a note on why."""


def exact_fields(
    predict: Predictor,
    rows: Mixer,
    precedence: Precedence,
    player_of: Ints,
    *,
    game_of: Callable[[Ints], FeatureGame],
    shape: tuple[int, ...],
    interactions: bool,
    settings: Settings,
) -> tuple[dict[str, Any] | None, tuple[str, ...]]:
    """An `Explanation`'s fields about values; or None, and notes on why, if they need coalitions.

    `shape` is that of one prediction. Interactions are enumerated here, or refused.
    """
    if not isinstance(interactions, bool | np.bool_):
        raise InputError(f"{option('interactions', interactions)} is unknown. Give True or False.")
    question = _Question(
        predict, rows, precedence, player_of, game_of, shape, interactions, settings
    )
    if interactions:
        question.require_pairs()
    notes: tuple[str, ...] = ()
    try:
        if settings.method in ("auto", "exact"):
            return question.by_closed_form(), ()
    except _NoClosedForm as reason:
        notes = tuple(map(Message, reason.args))
    return question.by_enumeration(notes) if interactions else None, notes


@dataclass(frozen=True, eq=False)
class _Question:
    predict: Predictor
    rows: Mixer
    precedence: Precedence
    player_of: Ints
    game_of: Callable[[Ints], FeatureGame]
    shape: tuple[int, ...]
    pairs: bool
    settings: Settings

    def require_pairs(self) -> None:
        asked = option("interactions", True)
        if self.settings.method not in ("auto", "exact"):
            method = option("method", self.settings.method)
            raise InputError(f"{asked} needs exact values, and {method} samples. Leave one out.")
        if self.precedence.weights is not None:
            raise InputError(f"{asked} is not defined under {option('order_weights')}. Drop one.")
        cells = self.rows.rows * len(self.precedence.rank) ** 2 * math.prod(self.shape)
        require_memory(24 * cells, "The interactions", "Explain fewer rows, or group the columns.")

    def by_closed_form(self) -> dict[str, Any]:
        form = self._closed_form()
        check = _SumCheck(form, partial(self._predictions, self.predict), self.rows.background)
        found, stopped = self._run(form, form.chunk, check, thread_safe=True)
        return self._fields(found, stopped, check.base) | {"method": form.method, "evaluations": 0}

    def by_enumeration(self, notes: tuple[str, ...]) -> dict[str, Any]:
        sizes = np.diff(self.precedence.bounds)[self.precedence.wanted].tolist()
        needed, budget = sum(2**size for size in sizes), self.settings.budget
        possible = max(sizes) <= Enumeration.most_players
        usual = self.settings.method == "exact" or max(sizes) <= _USUAL_ENUMERATED
        if not (possible and (usual if budget is None else needed <= budget)):
            allow = option("method", "exact") if budget is None else option("budget", needed)
            raise InputError(
                f"{option('interactions', True)} needs a sum of trees, a linear model, or every "
                f"coalition, and {max(sizes):,} features have 2^{max(sizes)}. Make fewer of them "
                f"with {option('groups')}{f', or try them all with {allow}' * possible}."
                + "".join(f" {Message(note).source}" for note in notes)
            )
        if self.game_of(np.arange(1)).is_random():
            raise InputError(
                f"{option('interactions', True)} needs exact values, and the model gave two "
                "predictions for the same rows. Fix its seed."
            )
        per_row = max(needed * self.rows.background, max(sizes) ** 2) * math.prod(self.shape)
        form, chunk = EnumeratedPairs(self.game_of, self.precedence), _CHUNK_NUMBERS // per_row
        found, stopped = self._run(form, max(chunk, 1), lambda *_: None, thread_safe=False)
        base = self._predictions(self.predict, np.arange(-self.rows.background, 0)).mean(axis=0)
        fields = self._fields(found, stopped, base)
        own = self._predictions(self.predict, np.arange(len(found)))  # whatever tiers are left out
        own = own.reshape(-1, *self.shape)
        return fields | {"method": "exact", "evaluations": needed, "predictions": own}

    def _closed_form(self) -> _Sum:
        model, last, rows = self.predict.model, self.predict.last, self.rows
        if len(rows.shape) > 1 or not (is_linear(last) or has_trees(last)):
            raise _NoClosedForm
        if (step := mixing_step(model)) is not None:
            raise _NoClosedForm(_unused(f"its step {type(step).__name__} may combine columns"))
        if has_trees(last) and self.precedence.weights is not None:
            raise _NoClosedForm(_unused(f"it has none under {option('order_weights')}"))
        inputs, players = last_inputs(self.predict, rows, self.player_of)
        try:
            trees = None if is_linear(last) else read_ensemble(last, inputs)
        except UnreadableTrees as reason:
            raise _NoClosedForm(_unused(str(reason))) from None
        if not (self.predict.raw or self._is_raw()):
            parts = "features" if trees is None else "trees"
            raise _NoClosedForm(_USE_RAW.format(parts=parts, option=option("output", "raw")))
        about = self.precedence, rows.background
        if trees is None:
            return _LinearValues(last.coef_, inputs, players, *about, pairs=self.pairs)
        from apportion.explaining.tree_values import EnsembleValues  # it loads Numba

        return EnsembleValues(trees, players[trees.sources], *about, pairs=self.pairs)

    def _is_raw(self) -> bool:
        """Whether the predictions are the raw scores, with no link between them."""
        scores = Predictor(self.predict.model, "raw")
        if scores.function == self.predict.function:
            return True
        some = np.arange(-min(self.rows.background, 8), min(self.rows.rows, 8))
        own, raw = self._predictions(self.predict, some), self._predictions(scores, some)
        return own.shape == raw.shape and np.allclose(own, raw, 1e-6, 1e-6 * np.abs(own).max())

    def _predictions(self, predict: Predictor, rows: Ints) -> Floats:
        """(rows, outputs). The background's rows are those below 0."""
        own = np.ones((1, 1, len(self.player_of)), bool)
        batch = self.game_of(rows).batch_size
        parts = np.split(rows, range(batch, len(rows), batch))
        found = [predict(self.rows.mix(own, part, np.zeros(1, int))) for part in parts]
        return np.concatenate(found).reshape(len(rows), -1)

    def _run(
        self, form: Any, chunk: int, check: Callable[[Ints, Floats], None], *, thread_safe: bool
    ) -> tuple[Floats, str]:
        """The rows that were done in time, and why the run ended."""
        settings, count = self.settings, self.rows.rows
        chunks = np.array_split(np.arange(count), math.ceil(count / chunk))
        n_jobs, parts, stopped = settings.n_jobs if len(chunks) > 1 else 1, [], "exact"
        try:
            with (
                Progress(settings.progress, "rows", settings.max_seconds) as progress,
                worker_pool(type(form).__call__, form, n_jobs, thread_safe=thread_safe) as workers,
                workers.map(chunks) as answers,
            ):
                for rows, found in zip(chunks, answers, strict=True):
                    check(rows, np.einsum("riio->rio", found) if self.pairs else found)
                    parts.append(found)
                    progress.update(rows[-1] + 1, count)
                    if len(parts) < len(chunks) and time.monotonic() > progress.deadline:
                        stopped = "time"
                        break
        except KeyboardInterrupt:
            if not parts:
                raise
            stopped = "interrupted"
        return np.concatenate(parts), stopped

    def _fields(self, found: Floats, stopped: str, base: Floats) -> dict[str, Any]:
        values = np.einsum("riio->rio", found).copy() if self.pairs else found
        predictions = base + values.sum(axis=1)
        unwanted = ~self.precedence.wanted[self.precedence.rank]
        values[:, unwanted] = np.nan
        arrays = {
            "values": values,
            "stderr": np.where(np.isnan(values), np.nan, 0.0),
            "dof": np.full(values.shape, np.inf),
            "base_values": np.tile(base, (len(values), 1)),
            "predictions": predictions,
        }
        if self.pairs:
            np.einsum("riio->rio", found)[:] = 2 * values - found.sum(axis=2)
            found[:, unwanted] = found[:, :, unwanted] = np.nan
            arrays["interactions"] = found
        shaped = {name: a.reshape(*a.shape[:-1], *self.shape) for name, a in arrays.items()}
        return shaped | {"stopped": stopped}


@dataclass(eq=False)
class _SumCheck:
    """A closed form's values sum to the model's own predictions only if it was read rightly."""

    form: _Sum
    predictions: Callable[[Ints], Floats]
    background: int
    #: The background's mean prediction. It comes with the first rows', since one more call of a
    #: forest takes longer than explaining a row.
    base: Any = None

    def __call__(self, rows: Ints, values: Floats) -> None:
        spread = np.arange(0, len(rows), math.ceil(len(rows) / _CHECKED))
        largest = np.abs(values).sum(axis=(1, 2)).argmax()
        some = np.unique(np.r_[spread, self.form.extremes(rows), largest])
        if self.base is None:
            both = self.predictions(np.r_[-self.background : 0, rows[some]])
            self.base, own = both[: self.background].mean(axis=0), both[self.background :]
        else:
            own = self.predictions(rows[some])
        size = self.form.magnitude + np.abs(own).max() + np.abs(self.base).max()
        misses = np.abs(self.base + values[some].sum(axis=1) - own)
        if not misses.max() <= self.form.rounding * size:
            raise _NoClosedForm(_unused("what was read of it misses its own predictions"))


def _unused(reason: str) -> str:
    return f"The model's closed form was not used, because {reason}."


class _LinearValues:
    """A column is worth its coefficient times its distance from the background's mean.

    No feature's part depends on another's, so tiers and order weights change nothing.
    """

    method = "linear"
    rounding = 1e-5  # such a model may work in single precision

    def __init__(
        self,
        weights: Floats,
        inputs: Any,
        player_of: Ints,
        precedence: Precedence,
        background: int,
        *,
        pairs: bool,
    ):
        from scipy.sparse import csr_array

        self.inputs = csr_array(inputs) if hasattr(inputs, "nnz") else np.asarray(inputs, float)
        self.weights, self.background, self.pairs = np.atleast_2d(weights).T, background, pairs
        self.players, columns = len(precedence.rank), np.arange(len(player_of))
        self.owns = csr_array(
            (np.ones(len(columns)), (player_of, columns)), (self.players, len(columns))
        )
        self.mean = self.inputs[:background].mean(axis=0, dtype=float)
        self.magnitude = float((np.abs(self.mean) @ np.abs(self.weights)).max())
        self.chunk = max(_CHUNK_NUMBERS // self.weights.size, 1)

    def extremes(self, rows: Ints) -> Ints:
        return np.zeros(0, int)

    def __call__(self, rows: Ints) -> Floats:
        shifts = (self.inputs[self.background + rows] - self.mean).T
        parts = (shifts[:, :, None] * self.weights[:, None]).reshape(len(shifts), -1)
        values = (self.owns @ parts).reshape(self.players, len(rows), -1).swapaxes(0, 1)
        return values[:, :, None] * np.eye(self.players)[..., None] if self.pairs else values
