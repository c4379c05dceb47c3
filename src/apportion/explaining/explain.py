"""SHAP values: what each feature adds to a prediction."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from apportion.core.arrays import Array, ByPlayer, ColumnLike, Floats, Ints, Seed, TableLike
from apportion.core.errors import InputError, option, require_count
from apportion.core.memory import require_memory
from apportion.core.results import STOPS, Valuation
from apportion.core.rules import SHAPLEY
from apportion.data.column_players import column_players
from apportion.engine.progress import Progress
from apportion.engine.settings import Settings
from apportion.engine.solve import noise_notes, solve
from apportion.estimators.base import Estimator
from apportion.estimators.kernel import Kernel
from apportion.estimators.paired_orders import ROUND_PREDICTIONS, PairedOrders
from apportion.estimators.planner import Assignment, Planner, parse_method
from apportion.explaining.exact import exact_fields
from apportion.explaining.explanation import Explanation
from apportion.explaining.game import FeatureGame
from apportion.explaining.mixing import Mixer, mixer
from apportion.explaining.predictor import Predictor

_METHODS = ("auto", "exact", "paired_orders", "kernel", "unbiased_kernel")
_USUAL_COALITIONS = 2_048
_USUAL_BACKGROUND = 100  #: a larger one needs fewer coalitions for the same error
_SECOND_RUN = 5  #: times the roughest estimate's seconds, for a better one to be worth starting
_BATCH_NUMBERS = 2**19  #: in one input to the model
_LEAST_BATCH = 8
_CHUNK_NUMBERS = 2**20  #: in the predictions of one round, for the rows that run together


def explain(
    model: Any,
    X: TableLike,
    background: TableLike,
    *,
    output: str = "prediction",
    interactions: bool = False,
    groups: ByPlayer | None = None,
    patch: int | None = None,
    tiers: ByPlayer | None = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    order_weights: ByPlayer | None = None,
    ids: ColumnLike | None = None,
    method: str | Estimator = "auto",
    budget: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    batch_size: int | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Explanation:
    """What each feature adds to a model's prediction for each row: SHAP values.

    Parameters
    ----------
    model : fitted model or callable
        A function maps rows to one number, or one row of numbers, each. A classifier's
        probabilities are explained; for anything else pass the method itself.
    X : array or data frame
        The rows to explain, or one row. Rows may have any shape, as images do.
    background : array or data frame
        Rows like them, which stand in for absent features.
    output : {"prediction", "raw"}
        "raw" explains a model's scores before their link, such as log-odds. For a boosted or
        linear classifier those have exact values, and its probabilities have not.
    interactions : bool, default False
        Also split each value among pairs of features. It needs exact values.
    groups : array-like or mapping, optional
        Columns that act as one: a label for each column, or ``{name: [columns]}``.
    patch : int, optional
        For images, the side in pixels of square patches that act as one.
    tiers : array-like or mapping, optional
        One for each column, or ``{column or group: tier}``. Earlier tiers arrive first.
    tier_order, tier_period, only_tiers, order_weights
        The order of the features, as for `shapley`.
    ids : array-like, optional
        Names for the rows; by default a frame's index, or positions.
    method : {"auto", "exact", "paired_orders", "kernel", "unbiased_kernel"} or estimators.Kernel
        "auto" is exact for sums of trees, linear models and few features, and otherwise samples.
    budget : int, optional
        The most coalitions for each row. Each costs one prediction per background row.
    batch_size : int, optional
        The most rows in one call of the model; by default 4 MB of them, or 8 if more.
    tol, max_seconds, rng, n_jobs, progress
        The run, as for `shapley`. All rows share the time.

    Returns
    -------
    Explanation
        After Ctrl-C or `max_seconds` it holds the rows that have estimates, and says so.

    Examples
    --------
    >>> import apportion as ap
    >>> explanation = ap.explain(lambda X: 2 * X[:, 0] + X[:, 1], [[3, 5]], [[0, 0], [2, 2]])
    >>> explanation.base_values, explanation.values
    (array([3.]), array([[4., 4.]]))
    """
    settings = Settings(
        budget=budget, tol=tol, max_seconds=max_seconds, rng=rng, n_jobs=n_jobs, progress=progress
    )
    predict, rows = Predictor(model, output), mixer(X, background)
    names = _ids(rows, ids)
    precedence, player_of, features = column_players(
        rows.names,
        rows.shape,
        groups=groups,
        patch=patch,
        tiers=tiers,
        tier_order=tier_order,
        tier_period=tier_period,
        only_tiers=only_tiers,
        order_weights=order_weights,
    )
    sampler = PairedOrders(rows.background)
    chosen, batch = _method(method, sampler), _batch_size(batch_size, rows)
    first = np.zeros(1, dtype=np.int64)
    shape = predict(rows.mix(np.ones((1, 1, len(player_of)), dtype=bool), first, first)).shape[1:]
    outputs = math.prod(shape)
    game_of = partial(
        FeatureGame, predict, rows, player_of=player_of, outputs=outputs, batch_size=batch
    )
    require_memory(
        48 * rows.rows * len(features) * outputs, "The explanation", "Explain fewer rows at a time."
    )
    fields, notes = exact_fields(
        predict,
        rows,
        precedence,
        player_of,
        game_of=game_of,
        shape=shape,
        interactions=interactions,
        settings=replace(settings, method=method),
    )
    if fields is None:
        planner = _RowPlanner(game_of(first), precedence, SHAPLEY, chosen, sampler)
        fields, notes = _sampled_fields(planner, game_of, rows, shape, settings, notes)
    if (done := len(fields["values"])) < rows.rows:
        notes += (f"Only the first {done:,} of the {rows.rows:,} rows were explained.",)
    return Explanation(
        **fields,
        notes=notes,
        ids=names[:done],
        feature_names=features,
        output_names=predict.output_names(outputs),
        data=np.asarray(rows.explained())[:done],
        feature_of=player_of.reshape(rows.shape),
    )


def _sampled_fields(
    planner: _RowPlanner,
    game_of: Callable[[Ints], FeatureGame],
    rows: Mixer,
    shape: tuple[int, ...],
    settings: Settings,
    notes: tuple[str, ...],
) -> tuple[dict[str, Any], tuple[str, ...]]:
    chunks = _chunks(planner, settings, rows, math.prod(shape))
    parts = _run_chunks(planner, game_of, chunks, settings)
    values, stderr, scores = (
        _by_row([getattr(part, name) for part in parts], shape)
        for name in ("values", "stderr", "scores")
    )
    dofs = [np.broadcast_to(part.dof[:, None, None], part.values.shape) for part in parts]
    notes += max((part.notes for part in parts), key=len) + noise_notes(values, stderr, "features")
    return {
        "values": values,
        "stderr": stderr,
        "dof": _by_row(dofs, shape),
        "base_values": scores[:, 0],
        "predictions": scores[:, -1],
        "method": parts[0].method,
        "evaluations": max(part.evaluations for part in parts),
        "stopped": min((part.stopped for part in parts), key=STOPS.index),
    }, notes


@dataclass(frozen=True, eq=False)
class _RowPlanner(Planner):
    """Its default budget is for one explained row, however many run together."""

    game: FeatureGame

    def _by_default(self, max_seconds: float | None) -> list[Assignment]:
        usual = _USUAL_COALITIONS * min(_USUAL_BACKGROUND / self.game.background, 1)
        least = sum(item.least * (1 if item.estimator.exact else 2) for item in self._samplers())
        return self._within(max(int(usual), least + len(self.precedence) + 1), None)


def _ids(rows: Mixer, ids: Any) -> Array:
    if ids is None:
        return np.asarray(getattr(rows.explained(), "index", np.arange(rows.rows)))
    from apportion.data.prepare import row_ids

    return row_ids(rows.explained(), ids)


def _method(method: Any, sampler: PairedOrders) -> Estimator | str:
    if method not in _METHODS and not isinstance(method, Kernel):
        raise InputError(
            f"{option('method', method)} does not explain predictions. "
            f"Choose from {', '.join(map(repr, _METHODS))}."
        )
    return sampler if method == sampler.name else parse_method(method)


def _batch_size(stated: Any, rows: Mixer) -> int:
    if stated is None:
        return max(_BATCH_NUMBERS // len(rows.names), _LEAST_BATCH)
    require_count("batch_size", stated)
    return int(stated)


def _chunks(planner: Planner, settings: Settings, rows: Mixer, outputs: int) -> list[Ints]:
    """Rows that share their draws and calls of the model, as many as memory allows."""
    held = 1.0
    for item in planner.assign(settings.budget, settings.tol, settings.max_seconds):
        if isinstance(item.estimator, PairedOrders):
            held += max(4 * item.players * rows.background, ROUND_PREDICTIONS)
        else:
            held += min(item.budget, _CHUNK_NUMBERS)
    require_memory(40 * held * outputs, "Explaining one row", "Use a smaller background.")
    step = max(int(_CHUNK_NUMBERS // (held * outputs)), 1)
    return np.array_split(np.arange(rows.rows), math.ceil(rows.rows / step))


def _run_chunks(
    planner: _RowPlanner,
    game_of: Callable[[Ints], FeatureGame],
    chunks: list[Ints],
    settings: Settings,
) -> list[Valuation]:
    """Every chunk has the same seed, so a row's values do not depend on the other rows."""
    if len(chunks) == 1:
        return [_run(replace(planner, game=game_of(chunks[0])), settings)]
    parts: list[Valuation] = []
    quiet = replace(settings, rng=settings.seed(), progress=False)
    with Progress(settings.progress, "rows", settings.max_seconds) as progress:
        try:
            for rows in chunks:
                share = (progress.deadline - time.monotonic()) / (len(chunks) - len(parts))
                if parts and share <= 0:
                    parts[-1] = replace(parts[-1], stopped="time")
                    break
                parts.append(_run_within(share, replace(planner, game=game_of(rows)), quiet))
                progress.update(rows[-1] + 1, chunks[-1][-1] + 1)
                if parts[-1].stopped == "interrupted":
                    break
        except KeyboardInterrupt:
            if not parts:
                raise
            parts[-1] = replace(parts[-1], stopped="interrupted")
    return parts


def _run(planner: Planner, settings: Settings) -> Valuation:
    return solve(planner, settings).valuation


def _run_within(seconds: float, planner: Planner, settings: Settings) -> Valuation:
    """A share of the time may be too short for any estimate, so the roughest one comes first."""
    if settings.max_seconds is None:
        return _run(planner, settings)
    started = time.monotonic()
    work = planner.assign(settings.budget, settings.tol, settings.max_seconds)
    least = sum(item.least for item in work) + len(planner.precedence) + 1
    rough = _run(planner, replace(settings, budget=least, max_seconds=None))
    taken = time.monotonic() - started
    if rough.stopped in ("exact", "interrupted"):
        return rough
    if seconds < _SECOND_RUN * taken:
        return replace(rough, stopped="time")
    return _run(planner, replace(settings, max_seconds=seconds - taken))


def _by_row(chunks: list[Floats], shape: tuple[int, ...]) -> Floats:
    """The chunks' (players, rows, outputs) as (rows, players), with outputs of this shape."""
    joined = np.concatenate([chunk.swapaxes(0, 1) for chunk in chunks])
    return joined.reshape(*joined.shape[:2], *shape)
