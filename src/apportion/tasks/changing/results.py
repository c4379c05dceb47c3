"""Results taken apart into tiers, and put together from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array
from apportion.core.results import STOPS
from apportion.core.valuation import Valuation
from apportion.tasks.changing.rows import joined_names

_PER_TIER = ("tier_names", "scores")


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
