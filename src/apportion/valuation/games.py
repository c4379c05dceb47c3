"""Values for any cooperative game. Nothing here loads the compiled kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from apportion.core.arrays import ByPlayer, Seed
from apportion.core.errors import InputError
from apportion.core.game import Game
from apportion.core.lineage import After
from apportion.core.precedence import Precedence, by_name
from apportion.core.results import Valuation
from apportion.core.rules import Rule
from apportion.core.storage import PathLike
from apportion.engine.settings import Settings
from apportion.engine.solve import solve
from apportion.estimators.base import Estimator


def shapley(
    game: Game,
    *,
    tiers: ByPlayer | None = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    order_weights: ByPlayer | None = None,
    after: After | None = None,
    rule: str | Rule = "shapley",
    method: str | Estimator = "auto",
    budget: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Valuation:
    """What each player of a game is worth.

    Parameters
    ----------
    game : Game
        A `Game` of your own, or one of `apportion.games`.
    tiers : array-like or mapping, optional
        One value for each player, or a dict or series by name. Earlier tiers arrive first.
    tier_order : sequence, optional
        The tiers, earliest first. Text needs it.
    tier_period : {"day", "week", "month", "year"}, optional
        Makes tiers of dates.
    only_tiers : sequence, optional
        The tiers to value. The others' values are NaN.
    order_weights : array-like or mapping, optional
        Positive numbers, given like `tiers`. A heavier player tends to come later in its tier.
    after : mapping, optional
        A lineage, such as ``{"B": ["A"]}``: the players whom each one derives from. Values are
        then means over the orders in which nobody comes before those.
    rule : {"shapley", "banzhaf", "loo", "least_core"} or Beta, default "shapley"
        How much each coalition counts; or the least core, in which none falls far short.
    method : str or Estimator, default "auto"
        "auto", "exact", "by_size", "permutation", "tmc", "stratified", "cc", "ccn", "ccb", "odd",
        "kernel", "unbiased_kernel", or an object from `apportion.estimators`.
    budget : int, optional
        The most evaluations of the utility, over all tiers. The default is finite.
    tol : float, optional
        Stop sampling a tier once its errors are this share of the spread of its values.
    max_seconds : float, optional
        Stop sampling after this time.
    rng : int, numpy.random.Generator or None, default 0
        The seed; None for fresh draws.
    n_jobs : int, optional
        How many workers, or -1 for all cores. By default a closed form takes all cores, and a
        utility is called in this thread only.
    checkpoint : path, optional
        A file that keeps the work, so that the same call continues it.
    progress : bool, optional
        Whether to report on standard error; by default, for long runs.

    Returns
    -------
    Valuation
        After Ctrl-C it holds the estimates so far, and its `stopped` is "interrupted".

    Notes
    -----
    Tiers share the budget by their players, and each has its own seeds. "auto" goes by the costs
    that a game states and never by a clock, so runs repeat. A plain function states none, and by
    default gets at most 100,000 evaluations. A closed form always runs to its end.

    A lineage needs Shapley's rule, no order weights, and the method "exact" or "permutation".
    Circles are refused, and so is sampling one that both branches and merges over hundreds of
    generations.

    Of several splits in the least core, the most equal is taken. Where its coalitions are sampled,
    the subsidy is a lower bound, `stderr` is NaN, and `max_seconds` does not stop the linear
    program. Payouts, `prune`, cells and dynamic values refuse this rule.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.shapley(ap.games.Voting([2, 1, 1], quota=3)).values.round(2)
    array([0.67, 0.17, 0.17])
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
    ).with_lineage(after, game.ids, "players")
    settings = Settings(
        rule=rule, method=method, budget=budget, tol=tol, max_seconds=max_seconds, rng=rng,
        n_jobs=n_jobs, checkpoint=checkpoint, progress=progress,
    )  # fmt: skip
    return solve(settings.planner(game, precedence), settings).valuation
