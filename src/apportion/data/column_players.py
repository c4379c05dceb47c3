"""From the keywords about columns to the players that they make, and their tiers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Ints
from apportion.core.columns import has_labels
from apportion.core.errors import InputError, listing, option, shown
from apportion.core.precedence import Precedence


def column_players(
    names: Array,
    shape: tuple[int, ...],
    *,
    groups: Any,
    patch: int | None = None,
    tiers: Any = None,
    order_weights: Any = None,
    **tier_options: Any,
) -> tuple[Precedence, Ints, Array]:
    """The players' precedence, each column's player, and the players' names."""
    owners = _owners(names, shape, groups, patch)
    if _by_name(tiers):
        tiers = _looked_up(tiers, "tiers", names, owners)
    elif tiers is not None:
        tiers = _per_column(tiers, "tiers", shape)
    columns = Precedence.parse(len(owners), tiers, **tier_options)
    precedence, player_of, players = columns.grouped(owners)
    if _by_name(order_weights):
        order_weights = _looked_up(order_weights, "order_weights", players, players)
    elif order_weights is not None:
        order_weights = _per_column(order_weights, "order_weights", players.shape)
    return precedence.weighted(order_weights), player_of, players


def _owners(names: Array, shape: tuple[int, ...], groups: Any, patch: int | None) -> Any:
    """The name of each column's group."""
    if patch is not None:
        if groups is not None:
            raise InputError("groups and patch both say which columns act as one. Give one only.")
        return _patches(shape, patch)
    if groups is None:
        return names
    if isinstance(groups, Mapping):
        return _named_groups(groups, names)
    if _by_name(groups):
        return _looked_up(groups, "groups", names, names)
    return _per_column(groups, "groups", shape)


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
    return isinstance(values, Mapping) or has_labels(values)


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
