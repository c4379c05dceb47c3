"""From rows and their groups to players, and from settings by name to settings by position.

From the user's keywords to the players of the feature game, and their tiers.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.columns import row_name, title, weight_column
from apportion.core.errors import InputError, listing, option, shown
from apportion.core.precedence import Precedence
from apportion.explaining.mixing import Mixer


def as_players(
    rows: Precedence, names: Array, groups: Any, order_weights: Any
) -> tuple[Precedence, Ints, Array]:
    """The players that rows make: their precedence, each row's player, and their names."""
    if groups is None:
        weights = by_name(order_weights, "order_weights", names)
        return rows.weighted(weights), np.arange(len(names)), names
    players, player_of, owners = rows.grouped(groups)
    if _one_per_row(order_weights, len(names), owners):
        weights = _per_player(order_weights, player_of)
    else:
        weights = by_name(order_weights, "order_weights", owners)
    return players.weighted(weights), player_of, owners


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


def _one_per_row(values: Any, rows: int, owners: Array) -> bool:
    named = hasattr(values, "iloc") and values.index.dtype.kind not in "iu"
    return np.shape(values)[:1] == (rows,) and not (named and values.index.isin(owners).all())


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


def feature_players(
    mixer: Mixer,
    *,
    groups: Any,
    patch: int | None,
    tiers: Any,
    order_weights: Any,
    **tier_options: Any,
) -> tuple[Precedence, Ints, Array]:
    """The players' precedence, each column's player, and the players' names."""
    owners = _owners(mixer, groups, patch)
    if _by_name(tiers):
        tiers = _looked_up(tiers, "tiers", mixer.names, owners)
    elif tiers is not None:
        tiers = _per_column(tiers, "tiers", mixer.shape)
    columns = Precedence.parse(len(owners), tiers, **tier_options)
    precedence, player_of, names = columns.grouped(owners)
    if _by_name(order_weights):
        order_weights = _looked_up(order_weights, "order_weights", names, names)
    elif order_weights is not None:
        order_weights = _per_column(order_weights, "order_weights", names.shape)
    return precedence.weighted(order_weights), player_of, names


def _owners(mixer: Mixer, groups: Any, patch: int | None) -> Any:
    """The name of each column's group."""
    if patch is not None:
        if groups is not None:
            raise InputError("groups and patch both say which columns act as one. Give one only.")
        return _patches(mixer.shape, patch)
    if groups is None:
        return mixer.names
    if isinstance(groups, Mapping):
        return _named_groups(groups, mixer.names)
    if _by_name(groups):
        return _looked_up(groups, "groups", mixer.names, mixer.names)
    return _per_column(groups, "groups", mixer.shape)


def _patches(shape: tuple[int, ...], patch: int) -> Array:
    if len(shape) not in (2, 3) or not isinstance(patch, int | np.integer) or patch < 1:
        raise InputError(
            f"{option('patch', patch)} does not fit rows of shape {shape}. Give a side in pixels, "
            "and images of shape (height, width) or (height, width, channels)."
        )
    down, across = np.indices(shape)[:2] // patch
    return (down * (across.max() + 1) + across).ravel()


def _named_groups(groups: Mapping[Any, Any], names: Array) -> Array:
    known, group_of = set(names.tolist()), {}
    for group, columns in groups.items():
        for name in (
            [columns] if np.ndim(columns) == 0 and not isinstance(columns, set) else columns
        ):
            if name not in known or name in group_of:
                fault = "is in two groups" if name in known else "is no column"
                raise InputError(
                    f"{shown(name)}, in the group {shown(group)}, {fault}. "
                    f"Put each of the columns ({listing(names)}) in one group at most."
                )
            group_of[name] = group
    if taken := (known - set(group_of)) & set(groups):
        raise InputError(f"The group {listing(taken)} has the name of another column. Rename it.")
    return np.fromiter((group_of.get(name, name) for name in names.tolist()), object, len(names))


def _by_name(values: Any) -> bool:
    """Whether it is a mapping, or a pandas series with labels."""
    labelled = hasattr(values, "iloc") and values.index.dtype.kind not in "iu"
    return isinstance(values, Mapping) or labelled


def _looked_up(values: Any, keyword: str, names: Array, owners: Any) -> Any:
    """Each column's entry, under its own name or else its group's."""
    pairs = list(zip(names.tolist(), list(owners), strict=True))
    known = {name for pair in pairs for name in pair}
    if unknown := [name for name in dict(values) if name not in known]:
        raise InputError(
            f"{option(keyword)} names {listing(unknown)}, which is no feature. "
            f"Choose from {listing(dict.fromkeys(owners), 10)}."
        )
    keys = [name if name in values else owner for name, owner in pairs]
    if missing := [key for key in dict.fromkeys(keys) if key not in values]:
        raise InputError(f"{option(keyword)} leaves out {listing(missing)}. Name every feature.")
    return values.loc[keys] if hasattr(values, "iloc") else [values[key] for key in keys]


def _per_column(values: Any, keyword: str, shape: tuple[int, ...]) -> Any:
    """One entry per column. For images, one per pixel serves all its channels."""
    found = np.shape(values)
    if found == (np.prod(shape),):
        return values
    if len(found) > 1 and found == shape[: len(found)]:
        return np.repeat(np.ravel(values), np.prod(shape[len(found) :], dtype=int))
    if len(found) > 1 and found == shape[-len(found) :]:
        return np.broadcast_to(values, shape).ravel()
    raise InputError(
        f"{option(keyword)} has shape {found}, and the features have {shape}. "
        "Give one entry for each."
    )
