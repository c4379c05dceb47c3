"""What happens to a model's score as rows are removed or added in order of value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Bools, ColumnLike, Floats, Ints, Seed, TableLike
from apportion.core.errors import InputError, option, require_choice, require_count, require_level
from apportion.core.results import Tabular, Valuation
from apportion.data.encoding import Embed, Names
from apportion.data.players import Players, require_players_order
from apportion.data.prepare import require_same_order, row_ids
from apportion.engine.progress import Progress
from apportion.engine.settings import Settings
from apportion.engine.workers import worker_pool
from apportion.models.adapters import shipped, training_features
from apportion.models.scores import Scoring
from apportion.valuation.problem import Problem
from apportion.valuation.retraining import retrain

ACTIONS = ("remove", "add")
ORDERS = ("lowest", "highest", "random")


class Band(NamedTuple):
    """A curve's mean over repeats, and a confidence interval for that mean."""

    mean: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Curves(Tabular):
    """Test scores as rows are removed or added: lowest value first, highest first, or at random.

    `to_frame` has a line for each metric, action, order and fraction.

    Attributes
    ----------
    fractions, counts : ndarray
        The share of the players that has been removed or added, and how many that is on average.
    scores : dict
        For each metric, an array of shape (actions, orders, repeats, fractions).
    level : float
        The confidence of the bands.
    is_relative : bool
        Whether each curve is divided by its first score.

    Examples
    --------
    >>> import apportion as ap
    >>> rows = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1], [[1], [8]], [0, 1]
    >>> ap.curves(ap.value_data(*rows), *rows, steps=2).band("add", "highest").mean[-1]
    np.float64(1.0)
    """

    fractions: Floats
    counts: Floats
    scores: Mapping[str, Floats]
    level: float = 0.95
    is_relative: bool = False

    def __post_init__(self) -> None:
        require_level(self.level)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the scores. The first is the default."""
        return tuple(self.scores)

    def band(
        self, action: str = "remove", order: str = "lowest", metric: str | None = None
    ) -> Band:
        """One curve, with Student's interval over the repeats. One repeat gives it no width."""
        from scipy.special import stdtrit

        metric = metric or self.metrics[0]
        require_choice("action", action, ACTIONS)
        require_choice("order", order, ORDERS)
        require_choice("metric", metric, self.metrics)
        runs = self.scores[metric][ACTIONS.index(action), ORDERS.index(order)]
        mean, count = runs.mean(axis=0), len(runs)
        if count == 1:
            return Band(mean, mean, mean)
        reach = stdtrit(count - 1, (1 + self.level) / 2) * runs.std(axis=0, ddof=1) / count**0.5
        return Band(mean, mean - reach, mean + reach)

    def relative(self) -> Curves:
        """Each curve divided by its first score, as Zheng et al. (2024) draw them."""
        scores = {name: s / s[..., :1] for name, s in self.scores.items() if (s[..., 0] > 0).all()}
        if not scores:
            raise InputError("These curves start at or below 0, so a ratio has no meaning.")
        return replace(self, scores=scores, is_relative=True)

    @classmethod
    def combine(cls, samples: Iterable[Curves], *, level: float | None = None) -> Curves:
        """The curves of independent samples as one, in which each sample counts as one repeat."""
        samples = list(samples)
        if len({(c.fractions.tobytes(), c.metrics, c.is_relative) for c in samples}) != 1:
            raise InputError(
                "Give one or more curves with the same steps, up_to and scoring, and either all "
                "relative or none."
            )
        first = samples[0]
        return replace(
            first,
            counts=np.mean([sample.counts for sample in samples], axis=0),
            scores={
                name: np.stack([sample.scores[name].mean(axis=2) for sample in samples], axis=2)
                for name in first.metrics
            },
            level=first.level if level is None else level,
        )

    def _columns(self) -> dict[str, Array]:
        curves = list(product(self.metrics, ACTIONS, ORDERS))
        names = np.repeat(curves, len(self.fractions), axis=0).T
        steps = [np.tile(step, len(curves)) for step in (self.fractions, self.counts)]
        bands = np.hstack([self.band(action, order, metric) for metric, action, order in curves])
        headings = "metric", "action", "order", "fraction", "count", *Band._fields
        return dict(zip(headings, [*names, *steps, *bands], strict=True))

    def __repr__(self) -> str:
        shown = np.unique(np.linspace(0, len(self.fractions) - 1, 6).round().astype(int))
        lines = [f"{self.metrics[0]:<26}" + "".join(f"{f:>8.0%}" for f in self.fractions[shown])]
        for action in ACTIONS:
            for order in ORDERS:
                scores = "".join(f"{s:>8.3f}" for s in self.band(action, order).mean[shown])
                lines.append(f"  {f'{action} {order}':<24}{scores}")
        return "\n".join(lines)


def curves(
    result: Valuation | ColumnLike,
    X: TableLike | None,
    y: ColumnLike,
    X_test: TableLike,
    y_test: ColumnLike,
    *,
    model: Any = None,
    scoring: Scoring = None,
    tiers: ColumnLike | None = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    groups: ColumnLike | None = None,
    test_weights: ColumnLike | str | None = None,
    scale: bool | None = None,
    text: Names = None,
    embed: Embed = None,
    task: str | None = None,
    steps: int = 20,
    up_to: float = 1.0,
    repeats: int = 5,
    level: float = 0.95,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Curves:
    """Retrain as rows are removed, or added, in order of value, and score on the given rows.

    Parameters
    ----------
    result : Valuation or array-like
        A valuation of the rows of `X`, or just one value for each player.
    X, y
        The training rows.
    X_test, y_test
        The rows to score on. Those that the values came from flatter the curves, so give others.
    model : estimator, default ``KNN()``
        `KNN` here predicts by vote.
    scoring : str, callable or Probability, optional
        A score to follow besides accuracy and balanced accuracy, or R² and the absolute error.
    tiers : array-like, optional
        By default those of `result`, unless its players are groups.
    only_tiers : sequence, optional
        Move the rows of these tiers alone. All others stay present, as do those valued NaN.
    steps : int, default 20
        How many times more rows are removed or added.
    up_to : float, default 1
        The share of the rows that is removed or added in the end.
    repeats : int, default 5
        Random orders to draw. Each also breaks ties among the values anew.
    level : float, default 0.95
        The confidence of the bands over repeats.
    tier_order, tier_period, groups, test_weights, scale, task, rng, n_jobs, progress
        As for `value_data`.
    text, embed
        How text and images are read, as for `value_data`.

    Returns
    -------
    Curves

    Examples
    --------
    >>> import apportion as ap
    >>> X, y = [[0], [2], [1], [8]], ["low", "low", "high", "high"]
    >>> test = [[1], [9]], ["low", "high"]
    >>> found = ap.curves([2, 1, -1, 3], X, y, *test, model=ap.KNN(1), steps=4)
    >>> found.band("remove", "lowest").mean[:2]
    array([0.5, 1. ])
    """
    if X_test is None:
        raise InputError("Curves need rows to score on. Hold some out, as X_test and y_test.")
    require_same_order(result, "result", X)
    require_players_order(X, "X", result)
    if tiers is None and isinstance(result, Valuation) and len(result) == len(row_ids(X)):
        tiers, tier_order, tier_period = result.tiers, list(result.tier_names), None
    settings = Settings(rng=rng, n_jobs=n_jobs, progress=progress).seeded()
    X = training_features(X, X_test, model)
    players = Players.of(
        X, tiers=tiers, tier_order=tier_order, tier_period=tier_period, only_tiers=only_tiers,
        groups=groups,
    )  # fmt: skip
    problem = Problem.of(
        X, y, X_test, y_test, players, settings, model=shipped(model, X), scoring=scoring,
        test_weights=test_weights, scale=scale, task=task, text=text, embed=embed,
    )  # fmt: skip
    values = _values(result, len(players))
    values[~players.tiers.wanted[players.tiers.rank]] = np.nan
    return curves_of(problem, settings, values, steps, up_to, repeats, level)


def curves_of(
    problem: Problem,
    settings: Settings,
    values: Floats,
    steps: int,
    up_to: float,
    repeats: int,
    level: float,
) -> Curves:
    """As `curves`. To remove in one order is to add in the reverse order."""
    _require_sizes(steps, up_to, repeats)
    fractions, moves = np.linspace(0, up_to, steps + 1), ~np.isnan(values)
    if not moves.any():
        raise InputError(
            f"No chosen row has a value. Name a valued tier in {option('only_tiers')}."
        )
    counts = np.round(fractions * moves.sum()).astype(np.int64)
    present, step_of = np.unique([moves.sum() - counts, counts], return_inverse=True)
    orders, which = _orders(values, present, repeats, settings.generator())
    walks = [_rows(order, present, moves, problem.players.of_row) for order in orders]
    scores = _scores(problem.encoded_only(), settings, walks)
    removed, added = step_of.reshape(2, -1)
    by_metric = {
        name: np.array([found[which[[1, 0, 2]]][..., removed], found[which][..., added]])
        for name, found in scores.items()
    }
    return Curves(fractions=fractions, counts=1.0 * counts, scores=by_metric, level=level)


def _scores(
    problem: Problem, settings: Settings, walks: list[tuple[Ints, Ints]]
) -> dict[str, Floats]:
    """Each metric along each walk. Nearest neighbours rank once for all, so they are one task."""
    tasks = [walks] if problem.model.ranks else [[walk] for walk in walks]
    parts: list[dict[str, Floats]] = []
    with (
        Progress(settings.progress, "curves") as progress,
        worker_pool(
            _walk, problem, settings.n_jobs if len(tasks) > 1 else 1, thread_safe=False
        ) as workers,
        workers.map(tasks) as answers,
    ):
        for part in answers:
            parts.append(part)
            progress.update(len(parts) * len(tasks[0]), len(walks))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _walk(problem: Problem, walks: list[tuple[Ints, Ints]]) -> dict[str, Floats]:
    orders, sizes = zip(*walks, strict=True)
    return retrain(problem, orders, sizes)[0]


def _orders(
    values: Floats, cuts: Ints, repeats: int, rng: np.random.Generator
) -> tuple[list[Ints], Ints]:
    """The distinct orders, and which is each repeat's lowest first, highest first and random."""
    players = np.flatnonzero(~np.isnan(values))
    # Values that differ by rounding error alone are tied.
    values = (values / float(np.abs(values[players]).max() or 1)).round(10)
    shuffled = [rng.permutation(players) for _ in range(repeats)]
    ascending, cuts = np.sort(values[players]), cuts[(cuts > 0) & (cuts < len(players))]
    tied = (ascending[cuts - 1] == ascending[cuts]).any()  # elsewhere a tie changes no score
    rising = [
        one[np.argsort(values[one], kind="stable")] for one in shuffled[: repeats if tied else 1]
    ]
    own = np.arange(repeats) % len(rising)
    which = np.array([own, len(rising) + own, 2 * len(rising) + np.arange(repeats)])
    return [*rising, *(one[::-1] for one in rising), *shuffled], which


def _rows(order: Ints, present: Ints, moves: Bools, player_of: Ints) -> tuple[Ints, Ints]:
    """The rows in order of arrival, and how many are there with each count of moving players."""
    arrival = np.zeros(len(moves), dtype=np.int64)
    arrival[order] = np.arange(1, len(order) + 1)
    times = arrival[player_of]
    return np.argsort(times, kind="stable"), np.cumsum(np.bincount(times))[present]


def _values(result: Any, players: int) -> Floats:
    given = result.values if isinstance(result, Valuation) else result
    try:
        values = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("result is no valuation. Give one, or one number per row.") from None
    if values.shape != (players,):
        raise InputError(
            f"There are {values.size:,} values for {players:,} players. Give the rows that were "
            f"valued, with the same {option('groups')} and {option('tiers')}."
        )
    return values


def _require_sizes(steps: Any, up_to: Any, repeats: Any) -> None:
    require_count("steps", steps)
    require_count("repeats", repeats)
    if not isinstance(up_to, Real) or not 0 < float(up_to) <= 1:
        raise InputError(f"{option('up_to', up_to)} is no share. Give a number above 0, up to 1.")
