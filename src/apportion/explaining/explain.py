"""SHAP values: what each feature adds to a prediction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, ByPlayer, ColumnLike, Seed, TableLike
from apportion.core.errors import InputError, option, require_count
from apportion.core.memory import require_memory
from apportion.data.column_players import column_players
from apportion.engine.settings import Settings
from apportion.estimators.base import Estimator
from apportion.estimators.kernel import Kernel
from apportion.estimators.odd import Odd
from apportion.estimators.paired_orders import PairedOrders
from apportion.estimators.planner import parse_method
from apportion.explaining.exact import Plain, exact_fields
from apportion.explaining.explanation import Explanation
from apportion.explaining.game import FeatureGame
from apportion.explaining.mixing import Mixer, mixer
from apportion.explaining.predictor import Predictor
from apportion.explaining.sampled import sampled_fields

_METHODS = ("auto", "exact", "odd", "paired_orders", "kernel", "unbiased_kernel")
_BATCH_NUMBERS = 2**19  #: in one input to the model
_LEAST_BATCH = 8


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
    method : {"auto", "exact", "odd", "paired_orders", "kernel", "unbiased_kernel"} or Estimator
        "auto" is exact for sums of trees, linear models and few features, and otherwise samples.
    budget : int, optional
        The most coalitions for each row. Each costs one prediction per background row.
    tol : float, optional
        Each row stops once its standard errors are this share of the spread of its values. Without
        `budget` and `max_seconds`, the default is 0.02.
    batch_size : int, optional
        The most rows in one call of the model; by default 4 MB of them, or 8 if more.
    max_seconds, rng, n_jobs, progress
        The run, as for `shapley`. All rows share the time.

    Returns
    -------
    Explanation
        After Ctrl-C or `max_seconds` it holds the rows that have estimates, and says so.

    Notes
    -----
    `X` and `background` are both arrays, both pandas frames or both Polars frames, and the model
    gets that type. Columns are matched to the model's by name, and the result is in the order of
    `X`. Errors cover the sampling of coalitions, not the choice of background.

    Exact values of trees and linear models are checked against the model's own predictions. If they
    miss, the model is treated like any other, and a note says why. So are trees under
    `order_weights`, LightGBM's ``linear_tree``, XGBoost's ``multi_output_tree``, gradient boosting
    with ``init``, and CatBoost with text, or with categories unless its trees are symmetric and
    ``max_ctr_complexity=1``. Other models have interactions for up to 11 features a tier, or 25
    with ``method="exact"``. With tiers, pairs are those within a tier.

    "paired_orders" follows random orders and their reverses, drawn afresh for each background row.
    It is unbiased, and hard to beat with a large background. "odd" needs far fewer predictions with
    a small one, but fits a regression for each row. "auto" takes the quicker. By default, a row
    that is slow to reach `tol` stops with a note after 4,096 to 40,960 coalitions, or fewer past
    100 background rows. A feature that no draw has shown to matter gets 0 with no error.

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
    chosen, batch = _method(method, rows), _batch_size(batch_size, rows)
    plain, first = Plain(predict, rows, len(player_of), batch), np.zeros(1, dtype=np.int64)
    outputs = math.prod(shape := plain.shape)
    game = FeatureGame(predict, rows, first, player_of, outputs=outputs, batch_size=batch)
    require_memory(
        48 * rows.rows * len(features) * outputs, "The explanation", "Explain fewer rows at a time."
    )
    fields, notes = exact_fields(
        plain,
        precedence,
        player_of,
        game_of=game.of_rows,
        interactions=interactions,
        settings=replace(settings, method=method),
    )
    if fields is None:
        fields, remarks = sampled_fields(game, precedence, shape, replace(settings, method=chosen))
        notes += remarks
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


def _ids(rows: Mixer, ids: Any) -> Array:
    if ids is None:
        return np.asarray(getattr(rows.explained(), "index", np.arange(rows.rows)))
    from apportion.data.prepare import row_ids

    return row_ids(rows.explained(), ids)


def _method(method: Any, rows: Mixer) -> Estimator | str:
    if method not in _METHODS and not isinstance(method, Kernel | Odd):
        raise InputError(
            f"{option('method', method)} does not explain predictions. "
            f"Choose from {', '.join(map(repr, _METHODS))}."
        )
    return PairedOrders(rows.background) if method == PairedOrders.name else parse_method(method)


def _batch_size(stated: Any, rows: Mixer) -> int:
    if stated is None:
        return max(_BATCH_NUMBERS // len(rows.names), _LEAST_BATCH)
    require_count("batch_size", stated)
    return int(stated)
