"""The game of the columns, in which a coalition is worth one number for each row: its value."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.dataset import Dataset, Rows
from apportion.core.game import Costs, Game
from apportion.core.lazy import cached_property
from apportion.core.precedence import Precedence
from apportion.core.rules import Rule
from apportion.core.valuation import Valuation
from apportion.engine.settings import Settings
from apportion.games.models import is_nearest, takes
from apportion.games.trained import ModelGame
from apportion.tables.inputs import TRAINING, gapped_keys, is_table, read
from apportion.tasks.data_game import data_game
from apportion.tasks.solve import completed, solve


class RowGames:
    """The game of the rows, or of their groups, on any set of the encoded columns."""

    def __init__(self, data: Dataset, model: Any, groups: Ints | None, **options: Any):
        self.data, self.model, self.groups = data, model, groups
        game = data_game(data, model, **options)
        self.notes, self.whole = game.notes, self._grouped(game)
        self.options: dict[str, Any] = options | {"incremental": getattr(game, "incremental", None)}
        self.fits = not is_nearest(model, data)
        #: One row of stand-ins, for a model that may look its columns up by name or position.
        self.typical = None
        if takes(model) == "frames":
            self.typical = _typical(data.train.take(options["probe_rows"]).X)
            self.notes += ("The model saw every column, the absent ones held at a typical value.",)

    def on(self, kept: Bools) -> Game:
        """The game in which the model sees only these columns."""
        assert self.data.test is not None
        train, test = self._narrowed(self.data.train, kept), self._narrowed(self.data.test, kept)
        data = replace(self.data, train=train, test=test)
        game = data_game(data, self.model, **self.options)
        if isinstance(game, ModelGame):
            game.random = False  # the game of the columns measures chance, for all of these
        return self._grouped(game)

    def _grouped(self, game: Game) -> Game:
        if self.groups is None:
            return game
        return game.grouped(self.groups, np.arange(self.groups.max() + 1))

    def _narrowed(self, rows: Rows, kept: Bools) -> Rows:
        """`Rows.keys` stay, so that ties break alike and the same rows are twins in every game."""
        if self.typical is not None:
            X = _held(rows.X, kept, self.typical)
        elif isinstance(rows.X, np.ndarray):
            X = rows.X.compress(kept, axis=1)
        else:
            X = rows.X[:, np.flatnonzero(kept)]
        if not self.fits:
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
        return completed(solve(game, self.players, self.rule, self.method, settings))


class Columns(Game):
    """Utilities have a trailing axis, the rows of the wanted tiers. No columns give them all 0.

    The Shapley value is linear, so a column's share of a row's value is the 2D-Shapley value.
    """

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
