"""Values for rows of data, or for their owners.

Values for any cooperative game.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from apportion.core.errors import InputError
from apportion.core.game import Game
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.core.rules import Rule, parse_rule
from apportion.core.storage import PathLike
from apportion.data.players import by_name
from apportion.engine.settings import Settings
from apportion.engine.solve import solve
from apportion.estimators.base import Estimator
from apportion.valuation.problem import Study


def value_data(
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    model: Any = None,
    scoring: Any = None,
    tiers: Any = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    order_weights: Any = None,
    test_weights: Any = None,
    test_rows: int | None = None,
    groups: Any = None,
    ids: Any = None,
    scale: bool | None = None,
    task: str | None = None,
    empty_score: float | None = None,
    rule: str | Rule = "shapley",
    method: str | Estimator = "auto",
    budget: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    rng: Any = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Valuation:
    """What each training row, or each group of rows, adds to a model's test score.

    Args:
        X: An array, a sparse matrix, or a pandas or Polars frame.
        y: Labels, or a continuous target.
        X_test: The rows to score on, with `y_test`. Without them, nearest neighbours score each
            training row against the others.
        model: `apportion.KNN()` by default, or any scikit-learn-style estimator.
        scoring: A scikit-learn scorer or its name, or `apportion.Probability()`.
        test_weights: One per test row, or "balanced".
        test_rows: Without a test set, the most distinct rows that serve as test rows.
        groups: One value per row. Rows of one group and tier act as one player.
        ids: Names for the rows; by default a frame's index, or positions.
        scale: Whether to standardise numbers; by default, in tables that have to be encoded.
        task: "classification" or "regression", where the target could be either.
        empty_score: The worth of no rows; by default that of a guess that ignores the features.
        method: As for `apportion.shapley`, or "gradient" for a model with `partial_fit`.

    The other keywords are those of `apportion.shapley`.
    """
    return Study.of(**locals()).estimate()


def shapley(
    game: Game,
    *,
    tiers: Any = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    order_weights: Any = None,
    rule: str | Rule = "shapley",
    method: str | Estimator = "auto",
    budget: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    rng: Any = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Valuation:
    """What each player of a game is worth.

    Args:
        game: An `apportion.Game`, or one of `apportion.games`.
        tiers: One value per player, or a dict or series by name. Earlier tiers come first.
        tier_order: The tiers, earliest first. Text needs it.
        tier_period: "day", "week", "month" or "year", to make tiers of dates.
        only_tiers: The tiers to value; the others' values are NaN.
        order_weights: Positive numbers, given like `tiers`. A heavier player tends to come later.
        rule: "shapley", "banzhaf", "loo" or `apportion.Beta(alpha, beta)`.
        method: "auto", "exact", "by_size", "permutation", "tmc", "stratified", "cc", "ccn", "ccb",
            "kernel", "unbiased_kernel", or an object from `apportion.estimators`.
        budget: The most evaluations of the utility, over all tiers.
        tol: Stop sampling a tier once its errors are this share of the spread of its values.
        max_seconds: Stop sampling after this time.
        rng: A seed or a generator; None for fresh draws.
        n_jobs: How many workers, or -1 for all cores. By default a closed form takes all cores,
            and the utility is called in this thread only.
        checkpoint: A file that keeps the work, so that the same call continues it.
        progress: Whether to report on standard error; by default, for long runs.

    Ctrl-C returns the estimates so far, with `stopped == "interrupted"`.
    """
    if not isinstance(game, Game):
        raise InputError(
            f"game is a {type(game).__name__}. Wrap a function as apportion.Game(utility, players)."
        )
    precedence = Precedence.parse(
        game.n,
        by_name(tiers, "tiers", game.ids),
        tier_order=tier_order,
        tier_period=tier_period,
        only_tiers=only_tiers,
        order_weights=by_name(order_weights, "order_weights", game.ids),
    )
    settings = Settings(
        budget=budget,
        tol=tol,
        max_seconds=max_seconds,
        rng=rng,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        progress=progress,
    )
    return solve(game, precedence, parse_rule(rule), method, settings)
