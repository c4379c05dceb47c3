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

_FIRST = 8  #: rows that are predicted at the outset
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


class Plain:
    """A model's predictions for rows as they are. The background's rows are those below 0.

    It begins with the first row. Those that a closed form is checked against go along, since one
    more call of a forest takes longer than explaining a row.
    """

    def __init__(self, predict: Predictor, rows: Mixer, columns: int, batch: int):
        self.predict, self.rows, self.columns, self.batch = predict, rows, columns, batch
        closed = is_linear(predict.last) or has_trees(predict.last)
        self.first = range(-rows.background, min(rows.rows, _FIRST)) if closed else range(1)
        self.known = self.by(predict, np.array(self.first))
        self.shape = self.known.shape[1:]  #: of one prediction

    def __call__(self, rows: Ints) -> Floats:
        """(rows, outputs)."""
        known = int(rows.min()) in self.first and int(rows.max()) in self.first
        found = self.known[rows - self.first.start] if known else self.by(self.predict, rows)
        return found.reshape(len(rows), -1)

    def by(self, predict: Predictor, rows: Ints) -> Floats:
        """Those of any predictor, in its own shape."""
        own = np.ones((1, 1, self.columns), bool)
        parts = np.split(rows, range(self.batch, len(rows), self.batch))
        return np.concatenate(
            [predict(self.rows.mix(own, part, np.zeros(1, int))) for part in parts]
        )

    def base(self) -> Floats:
        """The background's mean."""
        return self(np.arange(-self.rows.background, 0)).mean(axis=0)


def exact_fields(
    plain: Plain,
    precedence: Precedence,
    player_of: Ints,
    *,
    game_of: Callable[[Ints], FeatureGame],
    interactions: bool,
    settings: Settings,
) -> tuple[dict[str, Any] | None, tuple[str, ...]]:
    """An `Explanation`'s fields about values; or None, and notes on why, if they need coalitions.

    Interactions are enumerated here, or refused.
    """
    if not isinstance(interactions, bool | np.bool_):
        raise InputError(f"{option('interactions', interactions)} is unknown. Give True or False.")
    question = _Question(
        plain, plain.rows, precedence, player_of, game_of, plain.shape, interactions, settings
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
    plain: Plain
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
        check = partial(_require_sums, form, self.plain)
        found, stopped = self._run(form, form.chunk, check, thread_safe=True)
        return self._fields(found, stopped) | {"method": form.method, "evaluations": 0}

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
        fields = self._fields(found, stopped)
        own = self.plain(np.arange(len(found))).reshape(-1, *self.shape)  # whatever tiers are left
        return fields | {"method": "exact", "evaluations": needed, "predictions": own}

    def _closed_form(self) -> _Sum:
        predict, rows = self.plain.predict, self.rows
        model, last = predict.model, predict.last
        if len(rows.shape) > 1 or not (is_linear(last) or has_trees(last)):
            raise _NoClosedForm
        if (step := mixing_step(model)) is not None:
            raise _NoClosedForm(_unused(f"its step {type(step).__name__} may combine columns"))
        if has_trees(last) and self.precedence.weights is not None:
            raise _NoClosedForm(_unused(f"it has none under {option('order_weights')}"))
        inputs, players = last_inputs(predict, rows, self.player_of)
        try:
            trees = None if is_linear(last) else read_ensemble(last, inputs)
        except UnreadableTrees as reason:
            raise _NoClosedForm(_unused(str(reason))) from None
        if not (predict.raw or self._is_raw()):
            parts = "features" if trees is None else "trees"
            raise _NoClosedForm(_USE_RAW.format(parts=parts, option=option("output", "raw")))
        about = self.precedence, rows.background
        if trees is None:
            return _LinearValues(last.coef_, inputs, players, *about, pairs=self.pairs)
        from apportion.explaining.tree_values import EnsembleValues  # it loads Numba

        return EnsembleValues(trees, players[trees.sources], *about, pairs=self.pairs)

    def _is_raw(self) -> bool:
        """Whether the predictions are the raw scores, with no link between them."""
        scores = Predictor(self.plain.predict.model, "raw")
        if scores.function == self.plain.predict.function:
            return True
        some = np.arange(-min(self.rows.background, _FIRST), min(self.rows.rows, _FIRST))
        own, raw = self.plain(some), self.plain.by(scores, some).reshape(len(some), -1)
        return own.shape == raw.shape and np.allclose(own, raw, 1e-6, 1e-6 * np.abs(own).max())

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

    def _fields(self, found: Floats, stopped: str) -> dict[str, Any]:
        base = self.plain.base()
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


def _require_sums(form: _Sum, plain: Plain, rows: Ints, values: Floats) -> None:
    """A closed form's values sum to the model's own predictions only if it was read rightly."""
    spread = np.arange(0, len(rows), math.ceil(len(rows) / _CHECKED))
    largest = np.abs(values).sum(axis=(1, 2)).argmax()
    some = np.unique(np.r_[spread, form.extremes(rows), largest])
    base, own = plain.base(), plain(rows[some])
    size = form.magnitude + np.abs(own).max() + np.abs(base).max()
    if not np.abs(base + values[some].sum(axis=1) - own).max() <= form.rounding * size:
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
