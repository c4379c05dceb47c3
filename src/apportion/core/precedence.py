"""Who comes before whom: tiers, order weights and lineage, parsed and checked once."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.columns import column, declared_order, factorize, title, weight_column
from apportion.core.errors import InputError, listing, option, require_choice, shown
from apportion.core.lineage import After, Parents, parse_after, restricted
from apportion.core.threads import cached_property

PERIODS = {"day": "D", "week": "D", "month": "M", "year": "Y"}


@dataclass(frozen=True, eq=False)
class Precedence:
    """Players in ordered tiers, none of them empty."""

    rank: Ints  #: each player's tier, 0 for the earliest
    names: Array  #: the tiers' names, earliest first
    wanted: Bools  #: per tier, whether to value it
    weights: Floats | None = None  #: order weights; None when each tier's are equal
    parents: Parents = field(default_factory=dict)  #: who must come first, within a tier

    @classmethod
    def parse(
        cls,
        players: int,
        tiers: Any = None,
        *,
        tier_order: Sequence[Any] | None = None,
        tier_period: str | None = None,
        only_tiers: Sequence[Any] | None = None,
        order_weights: Any = None,
    ) -> Precedence:
        """Check the user's keywords."""
        if tiers is not None:
            rank, names = _rank_tiers(tiers, players, tier_order, tier_period)
        elif tier_order is None and tier_period is None and only_tiers is None:
            rank, names = np.zeros(players, dtype=np.int64), np.array(["all"], dtype=object)
        else:
            raise InputError(f"Options for tiers need the tiers too: give {option('tiers')}.")
        return cls(rank, names, _wanted(names, only_tiers)).weighted(order_weights)

    def weighted(self, order_weights: Any) -> Precedence:
        """The same tiers under the user's order weights."""
        if order_weights is None:
            return self
        weights = weight_column(order_weights, "order_weights", len(self.rank), allow_zero=False)
        first_of_tier = self.order[self.bounds[:-1]]
        uniform = np.array_equal(weights, weights[first_of_tier][self.rank])
        return replace(self, weights=None if uniform else weights)

    def with_lineage(self, after: After | None, ids: Array, noun: str) -> Precedence:
        """The same tiers under the user's `after`. A name may play once in each tier."""
        if not (named := parse_after(after, ids, noun)):
            return self
        tiers = [{ids[i]: i for i in self.members(tier).tolist()} for tier in range(len(self))]
        last = {name: tier for tier, places in enumerate(tiers) for name in places}
        first = {name: tier for tier in reversed(range(len(self))) for name in tiers[tier]}
        for child, direct in named.items():
            parent = max(direct, key=first.__getitem__)
            if last[child] < first[parent]:
                raise InputError(
                    f"{option('after')} puts {shown(child)} after {shown(parent)}, whose tier "
                    f"({shown(self.names[first[parent]])}) is a later one. Correct the lineage "
                    "or the tiers."
                )
        parents = dict(link for places in tiers for link in restricted(named, places).items())
        return replace(self, parents=parents)

    def grouped(self, groups: Any) -> tuple[Precedence, Ints, Array]:
        """One player per group and tier: their precedence, each row's player, and their names."""
        codes, names = factorize(column(groups, "groups", len(self.rank)))
        player_of, pairs = factorize(codes * len(self) + self.rank)
        players = Precedence(pairs % len(self), self.names, self.wanted)
        return players, player_of, names[pairs // len(self)]

    def take(self, players: Ints | Bools) -> Precedence:
        """The tiers of some of the players."""
        left, rank = np.unique(self.rank[players], return_inverse=True)
        some = Precedence(rank, self.names[left], self.wanted[left])
        if self.parents:
            kept = np.arange(len(self.rank))[players].tolist()
            places = {player: place for place, player in enumerate(kept)}
            some = replace(some, parents=restricted(self.parents, places))
        return some.weighted(None if self.weights is None else self.weights[players])

    def __len__(self) -> int:
        return len(self.names)

    @property
    def are_dates(self) -> bool:
        """Whether the tiers are named by dates, times or periods."""
        return self.names.dtype.kind == "M" or all(
            isinstance(name, datetime.date) or hasattr(name, "start_time") for name in self.names
        )

    @cached_property
    def order(self) -> Ints:
        """The players, tier by tier."""
        return np.argsort(self.rank, kind="stable")

    @cached_property
    def bounds(self) -> Ints:
        """Tier t is `order[bounds[t]:bounds[t + 1]]`."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.rank))])

    def members(self, tier: int) -> Ints:
        """The players of one tier, sorted."""
        return self.order[self.bounds[tier] : self.bounds[tier + 1]]

    def before(self, tier: int) -> Ints:
        """The players of all earlier tiers, tier by tier."""
        return self.order[: self.bounds[tier]]


def _rank_tiers(
    tiers: Any, players: int, order: Sequence[Any] | None, period: str | None
) -> tuple[Ints, Array]:
    name = title(tiers, "tiers")
    if period is not None and hasattr(tiers, "to_pandas"):
        tiers = tiers.to_pandas()  # NumPy would get the time in UTC
    values = column(tiers, "tiers", players)
    codes, found = factorize(values if period is None else _periods(values, period, name))
    if order is None and period is None:
        order = declared_order(tiers)
    places = _natural_places(found, name) if order is None else _stated_places(found, order, name)
    earliest_first = np.argsort(places)
    return np.argsort(earliest_first)[codes], found[earliest_first]


def _periods(dates: Array, period: str, name: str) -> Array:
    require_choice("tier_period", period, PERIODS)
    if dates.dtype.kind in "OUT" and all(isinstance(date, str) for date in dates):
        with suppress(ValueError):
            dates = np.array([datetime.datetime.fromisoformat(date) for date in dates])
    if dates.dtype == object and all(hasattr(date, "start_time") for date in dates):
        dates = np.array([span.start_time for span in dates])  # pandas periods
    if dates.dtype == object and all(isinstance(date, datetime.date) for date in dates):
        # The calendar day where the row was recorded, whatever its time zone.
        days = [datetime.date(date.year, date.month, date.day) for date in dates]
        dates = np.array(days, dtype="datetime64[D]")
    if dates.dtype.kind != "M":
        raise InputError(
            f"{name} holds {listing(dates, 2)}, and {option('tier_period', period)} needs dates. "
            "Convert them to dates first."
        )
    starts = dates.astype(f"datetime64[{PERIODS[period]}]")
    if period == "week":
        return np.busday_offset(starts, 0, roll="backward", weekmask="Mon")
    return starts


def _natural_places(found: Array, name: str) -> Array:
    if len(found) > 1 and any(isinstance(value, str | bytes) for value in found):
        example = [*found[:8].tolist(), *(["..."] if len(found) > 8 else [])]
        raise InputError(
            f"{name} holds text ({listing(found)}), so the order of its tiers is unknown.\n"
            f"Give it earliest first, for example {option('tier_order', example)}"
        )
    return found


def _stated_places(found: Array, order: Sequence[Any], name: str) -> Array:
    stated = _like(found, order, "tier_order")
    place = {tier: position for position, tier in enumerate(stated)}
    if len(place) < len(stated):
        twice = [tier for position, tier in enumerate(stated) if place[tier] != position]
        raise InputError(f"The order of the tiers repeats {listing(twice)}. Name each tier once.")
    if absent := [tier for tier in found if tier not in place]:
        raise InputError(
            f"{name} holds {listing(absent)}, which the order of the tiers ({listing(stated)}) "
            f"leaves out. Name every tier in {option('tier_order')}, earliest first."
        )
    return np.array([place[tier] for tier in found])


def _wanted(names: Array, only_tiers: Sequence[Any] | None) -> Bools:
    if only_tiers is None:
        return np.ones(len(names), dtype=bool)
    chosen, known = set(_like(names, only_tiers, "only_tiers")), set(names)
    if not chosen or not chosen <= known:
        raise InputError(
            f"{option('only_tiers')} names {listing(chosen - known) or 'no tier'}. "
            f"Choose from the tiers {listing(names, 10)}."
        )
    return np.array([name in chosen for name in names])


def _like(names: Array, stated: Any, keyword: str) -> list[Any]:
    """Tier names that a user typed, in the type of the tiers they refer to."""
    stated = [stated] if np.ndim(stated) == 0 else list(stated)
    if names.dtype.kind not in "Miuf":  # periods and UUIDs may be typed as text
        typed = {str(name): name for name in names} | {name: name for name in names}
        return [typed.get(name, name) if isinstance(name, str) else name for name in stated]
    try:
        return [names.dtype.type(name) if _needs_cast(name) else name for name in stated]
    except ValueError:
        raise InputError(
            f"{option(keyword, stated)} does not match the tiers. Choose from {listing(names, 10)}."
        ) from None


def _needs_cast(name: Any) -> bool:
    return isinstance(name, str | datetime.date)


def by_name(values: Any, keyword: str, names: Array) -> Any:
    """A dict, or a series whose index holds these names, in their order. Others go by position."""
    if isinstance(values, Mapping):
        if absent := [name for name in names if name not in values]:
            raise InputError(f"{keyword} leaves out {listing(absent)}. Name every player.")
        return [values[name] for name in names]
    if not hasattr(values, "iloc") or not values.index.is_unique:
        return values
    places = values.index.get_indexer(names)
    if (places < 0).any() or np.array_equal(places, np.arange(len(values))):
        return values
    if values.index.dtype.kind in "iu" and len(values) == len(names):
        raise InputError(
            f"{title(values, keyword)} has the players' numbers as its index, in another order. "
            f"Match them by index with {keyword}.to_dict(), or by position with "
            f"{keyword}.to_numpy()."
        )
    return values.iloc[places]
