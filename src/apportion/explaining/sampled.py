"""Explanations from coalitions: which method, how long for each row, and which rows together."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.memory import require_memory
from apportion.core.precedence import Precedence
from apportion.core.results import STOPS, Valuation
from apportion.core.rules import SHAPLEY
from apportion.engine.progress import Progress
from apportion.engine.settings import Settings
from apportion.engine.solve import noise_notes, solve
from apportion.engine.workers import worker_pool
from apportion.estimators.base import Estimator, noise_ratio
from apportion.estimators.kernel import Kernel
from apportion.estimators.odd import FIT_SECONDS, Odd
from apportion.estimators.paired_orders import ROUND_PREDICTIONS, PairedOrders
from apportion.estimators.planner import TOLERANCE_ROOM, Assignment, Planner, tier_weights
from apportion.explaining.by_row import ByRow
from apportion.explaining.game import FeatureGame
from apportion.explaining.predictor import is_linear
from apportion.models.trees.nodes import has_trees

_USUAL_TOL = 0.02
_KERNEL_TOL = 0.005  #: about the same by KernelSHAP's test, which divides by the values' range
_USUAL_COALITIONS = 2_048
_USUAL_BACKGROUND = 100  #: a larger one needs fewer coalitions for the same error
_ROW_SECONDS, _LEAST_ROOM = 1.0, 4
_UNKNOWN_SECONDS = 2e-5  #: for a prediction; too high a guess costs less than too low a one
_ODD_WORTH, _USUAL_WORTH = 0.1, 40  #: as measured: for each coalition of a budget, and at 2%
_SECOND_RUN = 5  #: times the roughest estimate's seconds, for a better one to be worth starting
_CHUNK_NUMBERS = 2**20  #: in the predictions of one round, for the rows that run together
_MANY_CHUNKS = 8  #: from here on workers take whole chunks, and not the pieces of each round


def sampled_fields(
    game: FeatureGame, precedence: Precedence, shape: tuple[int, ...], settings: Settings
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """An `Explanation`'s fields about values, and notes. `game` is that of any one row."""
    unlimited = (settings.budget, settings.tol, settings.max_seconds) == (None, None, None)
    planner = _RowPlanner(game, precedence, SHAPLEY, settings.method, limits=settings)
    work = planner.assign(settings.budget, settings.tol, settings.max_seconds)
    if unlimited:
        own_test = isinstance(settings.method, Kernel)
        settings = replace(settings, tol=_KERNEL_TOL if own_test else _USUAL_TOL)
        work = [_with_room(item, game) for item in work]
    chunks = _chunks(game, work)
    if settings.tol is not None and len(chunks) < game.mixer.rows:
        work = [_stopping_by_row(item, settings.tol) for item in work]
    parts = _run_chunks(replace(planner, work=work), chunks, settings)
    values, stderr, scores = (
        _by_row([getattr(part, name) for part in parts], shape)
        for name in ("values", "stderr", "scores")
    )
    dofs = [np.broadcast_to(part.dof[:, None, None], part.values.shape) for part in parts]
    fields = {
        "values": values,
        "stderr": stderr,
        "dof": _by_row(dofs, shape),
        "base_values": scores[:, 0],
        "predictions": scores[:, -1],
        "method": parts[0].method,
        "evaluations": max(part.evaluations for part in parts),
        "stopped": min((part.stopped for part in parts), key=STOPS.index),
    }
    return fields, max(parts, key=_trouble).notes + noise_notes(values, stderr, "features")


@dataclass(frozen=True, eq=False)
class _RowPlanner(Planner):
    """Its budgets and choices are for one explained row, however many there are."""

    game: FeatureGame
    limits: Settings = field(kw_only=True)

    def _by_default(self, max_seconds: float | None) -> list[Assignment]:
        usual = _USUAL_COALITIONS * min(_USUAL_BACKGROUND / self.game.background, 1)
        least = sum(item.least * (1 if item.estimator.exact else 2) for item in self._samplers())
        return self._within(max(int(usual), least + len(self.precedence) + 1), None)

    def _sampler(self, tier: int, players: int, orders: float) -> Estimator:
        """Regression on the odd part, where the predictions that it saves pay for its fits."""
        background, outputs, odd = self.game.background, self.game.outputs, Odd()
        budget = orders * players if self.limits.budget else _USUAL_COALITIONS
        # The predictions that paired orders need for the error of one coalition in the regression.
        worth = _ODD_WORTH * min(budget, _USUAL_COALITIONS) if self.limits.budget else _USUAL_WORTH
        saved = (worth - 2 * background) * _prediction_seconds(self.game)
        possible = (
            players <= odd.most_players
            and budget >= 2 * odd.least_budget(players)
            and tier_weights(self.precedence, tier, tier) is None
            and self.limits.max_seconds is None  # a fit cannot be cut short
        )
        pays = saved > FIT_SECONDS * (outputs if outputs > 2 else 1)
        return odd if possible and pays else PairedOrders(background)


def _prediction_seconds(game: FeatureGame) -> float:
    """Roughly, for one row, from the kind and size of the model."""
    model, columns = game.predict.last, len(game.player_of)
    if is_linear(model):
        return 1e-7 + 2e-9 * columns
    if has_trees(model):
        return 3e-8 * (getattr(model, "n_estimators", None) or 100)
    if hasattr(model, "hidden_layer_sizes") and hasattr(model, "coefs_"):
        return 3e-7 + 2e-10 * sum(layer.size for layer in model.coefs_)
    if remembered := getattr(model, "n_samples_fit_", 0) or len(getattr(model, "support_", ())):
        return 1e-6 + remembered * (1e-8 + 3e-10 * columns)
    return _UNKNOWN_SECONDS * max(columns / 100, 1)


def _with_room(item: Assignment, game: FeatureGame) -> Assignment:
    """The default limit, for a row that is slow to reach the tolerance: more for a quick model."""
    if item.estimator.exact:
        return item
    if isinstance(item.estimator, Odd):
        return replace(item, budget=item.estimator.usual_budget(item.players))
    seconds = item.budget * game.background * _prediction_seconds(game)
    room = min(max(_ROW_SECONDS / seconds, _LEAST_ROOM), TOLERANCE_ROOM)
    return replace(item, budget=int(room * item.budget))


def _stopping_by_row(item: Assignment, tol: float) -> Assignment:
    return item if item.estimator.exact else replace(item, estimator=ByRow(item.estimator, tol))


def _chunks(game: FeatureGame, work: list[Assignment]) -> list[Ints]:
    """Rows that share their draws and calls of the model, as many as memory allows."""
    held = 1.0
    for item in work:
        if isinstance(item.estimator, PairedOrders):
            held += max(4 * item.players * game.background, ROUND_PREDICTIONS)
        else:
            held += min(item.budget, _CHUNK_NUMBERS)
    require_memory(40 * held * game.outputs, "Explaining one row", "Use a smaller background.")
    step = max(int(_CHUNK_NUMBERS // (held * game.outputs)), 1)
    if any(isinstance(item.estimator, Odd) for item in work):
        step = 1  # each row has a fit of its own, which takes longer than calling the model
    return np.array_split(np.arange(game.mixer.rows), math.ceil(game.mixer.rows / step))


def _run_chunks(planner: _RowPlanner, chunks: list[Ints], settings: Settings) -> list[Valuation]:
    """Every chunk has the same seed, so a row's values do not depend on the other rows."""
    if len(chunks) == 1:
        return [solve(replace(planner, game=planner.game.of_rows(chunks[0])), settings).valuation]
    outer, inner = (settings.n_jobs, 1) if len(chunks) >= _MANY_CHUNKS else (1, settings.n_jobs)
    quiet = replace(settings, rng=settings.seed(), progress=False, n_jobs=inner)
    parts: list[Valuation] = []
    with (
        Progress(settings.progress, "rows", settings.max_seconds) as progress,
        worker_pool(_run_chunk, (planner, quiet), outer, thread_safe=False) as workers,
    ):
        try:
            with workers.map(_with_shares(chunks, progress.deadline, workers.count)) as answers:
                for part in answers:
                    parts.append(part)
                    progress.update(chunks[len(parts) - 1][-1] + 1, chunks[-1][-1] + 1)
                    if part.stopped == "interrupted":
                        return parts
            if len(parts) < len(chunks):
                parts[-1] = replace(parts[-1], stopped="time")
        except KeyboardInterrupt:
            if not parts:
                raise
            parts[-1] = replace(parts[-1], stopped="interrupted")
    return parts


def _with_shares(chunks: list[Ints], deadline: float, workers: int) -> Iterator[tuple[Ints, float]]:
    """The first chunk and as many more as there is time for, each with its seconds."""
    for done, rows in enumerate(chunks):
        share = (deadline - time.monotonic()) / math.ceil((len(chunks) - done) / workers)
        if done and share <= 0:
            return
        yield rows, share


def _run_chunk(shared: tuple[_RowPlanner, Settings], task: tuple[Ints, float]) -> Valuation:
    """A share of the time may be too short for any estimate, so the roughest one comes first."""
    (planner, settings), (rows, seconds) = shared, task
    planner = replace(planner, game=planner.game.of_rows(rows))
    if settings.max_seconds is None:
        return solve(planner, settings).valuation
    started = time.monotonic()
    least = [replace(item, budget=item.least) for item in planner.work or ()]
    rough = solve(replace(planner, work=least), replace(settings, max_seconds=None)).valuation
    taken = time.monotonic() - started
    if rough.stopped in ("exact", "tolerance", "interrupted"):
        return rough
    if seconds < _SECOND_RUN * taken:
        return replace(rough, stopped="time")
    return solve(planner, replace(settings, max_seconds=seconds - taken)).valuation


def _trouble(part: Valuation) -> tuple[int, float]:
    """Greatest for the chunk whose notes speak for all."""
    valued = ~np.isnan(part.values)
    return len(part.notes), noise_ratio(part.values[valued], part.stderr[valued])


def _by_row(chunks: list[Floats], shape: tuple[int, ...]) -> Floats:
    """The chunks' (players, rows, outputs) as (rows, players), with outputs of this shape."""
    joined = np.concatenate([chunk.swapaxes(0, 1) for chunk in chunks])
    return joined.reshape(*joined.shape[:2], *shape)
