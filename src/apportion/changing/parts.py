"""The names of players who come and go, and their results, taken apart by tier and put together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array
from apportion.core.columns import factorize
from apportion.core.errors import InputError, listing, option
from apportion.core.results import STOPS, Valuation
from apportion.data.prepare import row_ids

_PER_TIER = ("tier_names", "scores")


def own_ids(X: Any, ids: Any) -> Array | None:
    """The caller's names for new rows. An index that counts from 0 is none."""
    if ids is False:
        return None
    names = row_ids(X, ids)
    counts = names.dtype.kind == "i" and np.array_equal(names, np.arange(len(names)))
    if ids is None and counts:
        return None
    return require_distinct(names)


def require_distinct(ids: Array) -> Array:
    """The ids, unless one comes twice."""
    codes, distinct = factorize(ids)
    if len(distinct) < len(ids):
        raise InputError(
            f"The ids repeat {listing(distinct[np.bincount(codes) > 1])}. "
            f"Name each row once, with {option('ids')}."
        )
    return ids


def places(wanted: Any, ids: Array, holder: str) -> Array:
    """Where one id, or each of several, is among `ids`."""
    place = {name: at for at, name in enumerate(ids)}
    several = isinstance(wanted, tuple) and wanted not in place
    names = as_names(list(wanted) if several else wanted)
    if names.dtype == bool:
        raise InputError("These are no ids, but a mask. Give the ids that it picks: ids[mask].")
    if unknown := [name for name in names if name not in place]:
        raise InputError(
            f"{holder} has no id {listing(unknown)}. Choose from its ids, {listing(ids)}."
        )
    return np.array([place[name] for name in require_distinct(names)], dtype=np.int64)


def as_names(names: Any) -> Array:
    """One name or several, as an array. A tuple is one name, as in a MultiIndex."""
    if hasattr(names, "__array__"):
        return np.atleast_1d(np.asarray(names))
    single = isinstance(names, str | bytes | tuple) or not hasattr(names, "__iter__")
    items = [names] if single else list(names)
    if all(isinstance(item, int | np.integer) for item in items):
        return np.array(items, dtype=None if items else np.int64)
    return np.fromiter(items, dtype=object, count=len(items))


def joined_names(parts: Sequence[Array]) -> Array:
    """One array, in which numbers do not turn into text."""
    alike = len({part.dtype.kind for part in parts}) == 1
    return np.concatenate(parts, dtype=None if alike else object)


def taken(result: Valuation, players: Array) -> Valuation:
    """The result for some of its players, in this order."""
    return replace(result, **{name: array[players] for name, array in _per_player(result).items()})


def one_tier(result: Valuation, tier: int) -> Valuation:
    """One tier's part of a result. Its scores are those before and after the tier."""
    part = taken(result, np.flatnonzero(result.tier_index == tier))
    return replace(
        part,
        tier_index=np.zeros_like(part.tier_index),
        tier_names=result.tier_names[tier : tier + 1],
        scores=result.scores[tier : tier + 2],
        methods=result.methods[tier : tier + 1],
    )


def joined(tiers: Sequence[Valuation]) -> Valuation:
    """One result from those of single tiers, earliest first."""
    arrays = {
        name: joined_names([getattr(tier, name) for tier in tiers])
        for name in (*_per_player(tiers[0]), "tier_names")
    }
    arrays["tier_index"] = np.repeat(np.arange(len(tiers)), list(map(len, tiers)))
    counts: Counter[str] = Counter()
    for tier in tiers:
        counts.update(tier.counts)
    return Valuation(
        **arrays,
        scores=np.array([*(tier.empty_score for tier in tiers), tiers[-1].full_score]),
        rule=tiers[0].rule,
        methods=tuple(tier.method for tier in tiers),
        evaluations=sum(tier.evaluations for tier in tiers),
        stopped=min((tier.stopped for tier in tiers), key=STOPS.index),
        notes=tuple(dict.fromkeys(note for tier in tiers for note in tier.notes)),
        counts=dict(counts),
        origin=max((tier.origin for tier in tiers), key=lambda origin: origin.get("weighted", -1)),
    )


def _per_player(result: Valuation) -> dict[str, Any]:
    return {
        name: item
        for name, item in result.state().items()
        if isinstance(item, np.ndarray) and name not in _PER_TIER
    }
