"""The game of the columns, in which a coalition is worth one number for each row: its value.

The methods for the rows and the columns, and their budgets, follow from stated costs alone.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, option
from apportion.core.game import Costs, Game
from apportion.core.memory import require_memory
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.core.rules import SHAPLEY, Rule
from apportion.core.threads import cached_property
from apportion.data.dataset import Rows
from apportion.data.inputs import TRAINING, gapped_keys, is_table, read
from apportion.engine.settings import Settings
from apportion.engine.solve import solve
from apportion.estimators.base import Estimator
from apportion.estimators.columns import ColumnKernel, ColumnOrders
from apportion.estimators.exact import Enumeration
from apportion.estimators.planner import QUICK, TOLERANCE_ROOM, Planner
from apportion.valuation.problem import Problem


class RowGames:
    """The game of the rows, or of their groups, on any set of the encoded columns."""

    def __init__(self, problem: Problem):
        rows = problem.row_game()
        self.notes, self.whole, self.data = rows.notes, problem.game(rows), problem.scored
        options = replace(problem.options, incremental=rows.incremental)
        self.problem = replace(problem.encoded_only(), options=options)
        #: One row of stand-ins, for a model that may look its columns up by name or position.
        self.typical = None
        if problem.model.takes == "frames":
            self.typical = _typical(self.data.train.take(problem.players.first_rows).X)
            self.notes += ("The model saw every column, the absent ones held at a typical value.",)

    def on(self, kept: Bools) -> Game:
        """The game in which the model sees only these columns."""
        train, test = self._narrowed(self.data.train, kept), self._narrowed(self.data.scored, kept)
        rows = self.problem.row_game(replace(self.data, train=train, test=test))
        rows.random = False  # the game of the columns measures chance, for all of these
        return self.problem.game(rows)

    def _narrowed(self, rows: Rows, kept: Bools) -> Rows:
        """`Rows.keys` stay, so that ties break alike and the same rows are twins in every game."""
        if self.typical is not None:
            X = _held(rows.X, kept, self.typical)
        elif isinstance(rows.X, np.ndarray):
            X = rows.X.compress(kept, axis=1)
        else:
            X = rows.X[:, np.flatnonzero(kept)]
        if self.problem.model.ranks:
            return replace(rows, X=X)
        seen = read(X, TRAINING)
        keys = seen.keys() if is_table(seen) else gapped_keys(seen, TRAINING)
        return replace(rows, X=X, feature_keys=keys)


def _typical(X: Any) -> Any:
    """Each column's median, or commonest entry if it holds no numbers; zeros in a sparse matrix."""
    if isinstance(X, np.ndarray):
        return np.nanquantile(1 * X, 0.5, axis=0, method="lower").astype(X.dtype)
    if not hasattr(X, "iloc"):
        return 0
    return [_typical_row(column.reset_index(drop=True)) for _, column in X.items()]


def _typical_row(column: Any) -> Any:
    """A series of one entry, which keeps the column's type."""
    known = column.dropna()
    if known.empty:
        return column.iloc[:1]
    if column.dtype.kind in "iuf":
        return known.sort_values().iloc[[(len(known) - 1) // 2]]
    return known.mode().iloc[:1]


def _held(X: Any, kept: Bools, typical: Any) -> Any:
    if isinstance(X, np.ndarray):
        return np.where(kept, X, typical)
    held = X.copy()
    if hasattr(X, "iloc"):
        for place in np.flatnonzero(~kept).tolist():
            held.isetitem(place, typical[place].repeat(len(X)).set_axis(X.index))
    else:
        held.data[~kept[held.indices]] = 0
        held.eliminate_zeros()
    return held


@dataclass(frozen=True, eq=False)
class RowMethod:
    """How the rows are valued on each set of columns."""

    players: Precedence
    rule: Rule
    method: str  #: "exact" or "permutation"
    evaluations: int  #: of the utility; a closed form counts as one
    seconds: float  #: in the manner of `Costs`
    n_jobs: int | None = 1

    @property
    def exact(self) -> bool:
        """Whether no seed plays a part."""
        return self.method == "exact"

    def __call__(self, game: Game, seed: int) -> Valuation:
        budget = None if self.exact else self.evaluations
        settings = Settings(budget=budget, rng=seed, n_jobs=self.n_jobs, progress=False)
        planner = Planner(game, self.players, self.rule, self.method)
        if self.exact and self.evaluations > 1:
            planner = replace(planner, work=planner.assign(None, None, None))
        return solve(planner, settings).completed()


class Columns(Game):
    """Utilities have a trailing axis, the rows of the wanted tiers. No columns give them all 0.

    The Shapley value is linear, so a column's share of a row's value is the 2D-Shapley value.
    """

    several_outputs = True

    def __init__(self, games: RowGames, rows: RowMethod, player_of: Ints, names: Array):
        super().__init__(self._utility, len(names))
        self.games, self.rows, self.player_of, self.ids = games, rows, player_of, names
        self.costs = Costs(rows.seconds, rows.seconds)
        self.valued = rows.players.wanted[rows.players.rank]
        self._events: Counter[str] = Counter()

    @cached_property
    def whole(self) -> Valuation:
        """The rows on all columns."""
        return self.rows(self.games.whole, 0)

    def row_values(self, mask: Bools, seed: int | None = None) -> Floats:
        """The rows' values on these columns. Sampled orders of rows come from `seed`."""
        if not mask.any():
            return np.zeros(np.count_nonzero(self.valued))
        if mask.all() and (self.rows.exact or seed is None) and not self.is_random():
            found = self.whole
        else:
            found = self.rows(self.games.on(mask[self.player_of]), seed or 0)
        self._events.update(found.counts)
        return found.values[self.valued]

    def _utility(self, members: Ints) -> Any:
        return self.row_values(np.isin(np.arange(self.n), members))

    def coalitions(self, masks: Bools) -> Floats:
        return np.array([self.row_values(mask) for mask in masks])

    def prefixes(self, order: Ints, sizes: Ints) -> Floats:
        return np.array([self._utility(order[:size]) for size in sizes])

    def is_random(self) -> bool:
        return self.games.whole.is_random()

    def take_events(self) -> Counter[str]:
        events, self._events = self._events, Counter()
        return events

    def identity(self) -> dict[str, Any]:
        rows, players = self.rows, self.rows.players
        return self.games.whole.identity() | {
            "columns": (self.ids, self.player_of),
            "tiers": (players.rank, players.wanted, players.weights),
            "way of valuing rows": (rows.rule, rows.method, rows.evaluations),
        }


METHODS = ("auto", "exact", "permutation", "gradient")

_PATIENCE = 60.0  #: seconds that the default budget may take
_USUAL_ORDERS = 64  #: the default budget, in sets of columns for each column
_KERNEL_ORDERS = 8  #: from here on, a least-squares fit beats orders of columns
_FAIR_ORDERS = 16  #: that must remain affordable, if rows are to be enumerated
_USUAL_NUMBERS = 2**25  #: rows' values that the default budget may hold in memory
_MOST_ROW_ORDERS = 8  #: on one set of columns
_ROW_ORDER_SECONDS = 0.01  #: that they should take together, so that building their game pays
_MOST_EXACT_EVALUATIONS = 2**30


def row_method(games: RowGames, columns: int, settings: Settings) -> RowMethod:
    """A closed form if there is one, else enumeration if it is affordable, else orders."""
    game, players = games.whole, games.problem.players.tiers
    rule, method = settings.rule, settings.method
    planner = Planner(game, players, rule, "exact" if method == "exact" else "auto")
    setup = 1e-3 + len(games.data.train) * (2e-7 + 5e-9 * len(games.data.test_weights))
    # On few columns many rows tie, and the closed form for groups is then not exact.
    if not games.problem.players.grouped and (form := planner.closed_form) is not None:
        threads = None if settings.n_jobs is None else 1
        return RowMethod(players, rule, "exact", 1, max(setup, form.cost), threads)
    sampled = _by_orders(game, players, rule, setup)
    sizes = np.diff(players.bounds)[players.wanted]
    forced = method == "exact" or rule.name == "loo"
    possible = not game.order_matters and sizes.max() <= Enumeration.most_players
    if not forced and not (method == "auto" and possible):
        return sampled
    work = replace(planner, method="exact").assign(None, None, None)
    count = len(players) + 1 + sum(item.least for item in work)
    exact = RowMethod(players, rule, "exact", count, setup + count * game.costs.coalition)
    sets = min(2**columns, _FAIR_ORDERS * columns)
    seconds = settings.max_seconds or (math.inf if settings.budget else 2 * _PATIENCE)
    affordable = (
        sets * count <= (settings.budget or math.inf) and sets * exact.seconds <= seconds / 2
    )
    return exact if forced or affordable or count <= sampled.evaluations else sampled


def _by_orders(game: Game, players: Precedence, rule: Rule, setup: float) -> RowMethod:
    wanted = players.wanted[players.rank]
    if game.order_matters:  # each order shuffles the earlier tiers too
        wanted = players.rank <= players.rank[wanted].max()
    steps = int(np.count_nonzero(wanted))
    orders = int(np.clip(_ROW_ORDER_SECONDS / (steps * game.costs.step), 2, _MOST_ROW_ORDERS))
    count = len(players) + 1 + orders * steps
    return RowMethod(players, rule, "permutation", count, setup + count * game.costs.step)


def column_plan(game: Columns, settings: Settings) -> tuple[Planner, Settings]:
    """The planner for the columns, and settings whose budget counts sets of columns."""
    method = settings.method
    sampler: Estimator = ColumnOrders()
    if method == "exact":
        _require_small(game)
    least = 2**game.n if method == "exact" else 2 + sampler.least_budget(game.n)
    if method == "auto" and game.rows.exact:
        least = min(least, 2**game.n)
    sets = _sets(game, least, settings)
    chosen: Estimator | str = "exact" if method == "exact" else sampler
    if method == "auto" and game.rows.exact:
        chosen = "auto"
        expected = min(sets, (settings.max_seconds or math.inf) / game.rows.seconds)
        if expected >= _KERNEL_ORDERS * max(game.n, 8) and game.n <= ColumnKernel.most_players:
            sampler = ColumnKernel()
    planner = Planner(game, Precedence.parse(game.n), SHAPLEY, chosen, sampler)
    settings = replace(settings, budget=sets)
    _require_room(game, planner, settings)
    return planner, settings


def _sets(game: Columns, least: int, settings: Settings) -> int:
    """How many sets of columns to value the rows on."""
    each = game.rows.evaluations
    if settings.budget is not None:
        if settings.budget < least * each:
            raise InputError(
                f"{option('budget', settings.budget)} is too small for these cells. The least that "
                f"works is {option('budget', least * each)}; groups of rows or columns need less."
            )
        return settings.budget // each
    if settings.max_seconds:
        return 2**62
    if game.rows.exact and 2**game.n <= QUICK / game.rows.seconds:
        return max(2**game.n, least)
    usual = min(_USUAL_ORDERS * max(game.n, 8), int(_PATIENCE / game.rows.seconds))
    room = TOLERANCE_ROOM if settings.tol else 1
    return max(min(max(usual, least) * room, _USUAL_NUMBERS // len(game.valued)), least)


def _require_small(game: Columns) -> None:
    if (
        game.n > Enumeration.most_players
        or 2**game.n * game.rows.evaluations > _MOST_EXACT_EVALUATIONS
    ):
        raise InputError(
            f"{option('method', 'exact')} would take 2^{game.n} sets of columns, with "
            f"{game.rows.evaluations:,} evaluations each. Use {option('method', 'auto')}, or let "
            f"columns act as one with {option('column_groups')}."
        )


def _require_room(game: Columns, planner: Planner, settings: Settings) -> None:
    """Enumeration holds a round of rows' values, and a least-squares fit all of them."""
    (work,) = planner.assign(settings.budget, settings.tol, settings.max_seconds)
    sets = min(work.budget, (settings.max_seconds or math.inf) / game.rows.seconds)
    if work.estimator.exact:
        sets = min(sets, 2**15)
    elif isinstance(work.estimator, ColumnOrders):
        sets = 4 * game.n
    require_memory(
        32 * sets * np.count_nonzero(game.valued),
        "Valuing these cells",
        f"Use {option('method', 'permutation')}, or groups of rows or columns.",
    )
