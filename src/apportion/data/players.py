"""From the keywords about rows to the players that they make, and their tiers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, ByPlayer, ColumnLike, Floats, Ints, TableLike
from apportion.core.columns import factorize, has_labels, row_name, title, weight_column
from apportion.core.errors import InputError, option
from apportion.core.lineage import After
from apportion.core.precedence import Precedence, by_name
from apportion.core.results import Valuation
from apportion.data.prepare import require_same_order, row_ids


@dataclass(frozen=True, eq=False)
class Players:
    """The players that training rows make: each row, or each group once in each of its tiers."""

    tiers: Precedence
    of_row: Ints  #: each row's player
    ids: Array
    grouped: bool = False
    #: The names of the user's columns for the ids and the tiers, and any `tier_period`.
    id_name: Any = None
    tier_name: str = ""
    tier_period: str | None = None

    @classmethod
    def of(
        cls,
        X: TableLike,
        *,
        tiers: ColumnLike | None = None,
        tier_order: Sequence[Any] | None = None,
        tier_period: str | None = None,
        only_tiers: Sequence[Any] | None = None,
        order_weights: ByPlayer | None = None,
        groups: ColumnLike | None = None,
        ids: ColumnLike | None = None,
    ) -> Players:
        """Check the user's keywords for the rows of `X`."""
        for keyword, given in (
            ("tiers", tiers),
            ("groups", groups),
            ("order_weights", order_weights),
        ):
            require_same_order(given, keyword, X)
        if not len(names := row_ids(X, ids)):
            raise InputError("The training data has no rows. Give at least one.")
        rows = Precedence.parse(
            len(names), tiers, tier_order=tier_order, tier_period=tier_period, only_tiers=only_tiers
        )
        namer = next(one for one in (groups, ids, getattr(X, "index", ())) if one is not None)
        return replace(
            cls.among(rows, names, groups, order_weights),
            id_name=getattr(namer, "name", None),
            tier_name=str(getattr(tiers, "name", None) or ""),
            tier_period=tier_period,
        )

    @classmethod
    def among(
        cls, rows: Precedence, names: Array, groups: Any = None, weights: Any = None
    ) -> Players:
        """The players among rows that have these tiers and names."""
        if groups is None:
            weights = by_name(weights, "order_weights", names)
            return cls(rows.weighted(weights), np.arange(len(names)), names)
        players, player_of, owners = rows.grouped(groups)
        if _one_per_row(weights, len(names), owners):
            weights = _per_player(weights, player_of)
        else:
            weights = by_name(weights, "order_weights", owners)
        return cls(players.weighted(weights), player_of, owners, grouped=True)

    def with_lineage(self, after: After | None) -> Players:
        """The same groups, of which some come after others."""
        if after is not None and not self.grouped:
            raise InputError(
                f"{option('after')} orders groups of rows. Give {option('groups')} too, or order "
                f"single rows with {option('tiers')}."
            )
        return replace(self, tiers=self.tiers.with_lineage(after, self.ids, "groups"))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def row_tiers(self) -> Ints:
        """The position of each row's tier."""
        return self.tiers.rank[self.of_row]

    @property
    def first_rows(self) -> Ints:
        """The rows of the first tier."""
        return np.flatnonzero(self.row_tiers == 0)

    def take(self, rows: Ints) -> Players:
        """The players that some of the rows make."""
        of_row, kept = factorize(self.of_row[rows])
        return replace(self, tiers=self.tiers.take(kept), of_row=of_row, ids=self.ids[kept])


def _one_per_row(values: Any, rows: int, owners: Array) -> bool:
    by_owner = has_labels(values) and values.index.isin(owners).all()
    return np.shape(values)[:1] == (rows,) and not by_owner


def _per_player(order_weights: Any, player_of: Ints) -> Floats:
    """Each group's order weight, from those of its rows."""
    weights = weight_column(order_weights, "order_weights", len(player_of), allow_zero=False)
    first_row = np.unique(player_of, return_index=True)[1]
    if (odd := np.flatnonzero(weights != weights[first_row][player_of])).size:
        raise InputError(
            f"{title(order_weights, 'order_weights')} changes within a group, in "
            f"{row_name(order_weights, odd[0])}. Give all rows of a group the same weight."
        )
    return weights[first_row]


def require_players_order(given: Any, keyword: str, result: Any) -> None:
    """Refuse a pandas argument whose index holds a valuation's ids in another order."""
    if not (isinstance(result, Valuation) and hasattr(given, "iloc") and len(given) == len(result)):
        return
    ids, index = result.to_frame().index, given.index
    if index.tolist() != ids.tolist() and index.isin(ids).all() and ids.isin(index).all():
        raise InputError(
            f"The index of {keyword} holds the result's ids in another order. If its rows are in "
            f"the order that was valued, give {keyword}.set_axis(result.ids). To match them by id, "
            f"give {keyword}.loc[result.ids]."
        )
