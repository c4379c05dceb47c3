"""The methods whose values are no shares of a score: Data-OOB and class-wise Shapley."""

from __future__ import annotations

from typing import Any

from apportion.core.errors import InputError, argument, option
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.models.adapters import Adapter, adapt
from apportion.models.classwise import ClasswiseAdapter
from apportion.models.out_of_bag import BagAdapter

#: The keywords that have no meaning for either method, and for each, with the reasons.
_FOR_BOTH = {
    **dict.fromkeys(["tiers", "order_weights"], "its values are no gains over earlier rows"),
    **dict.fromkeys(["scoring", "empty_score"], "it has its own score"),
    "rule": "it is a rule of its own",
}
_MEANINGLESS = {
    "oob": dict.fromkeys(["X_test", "test_weights", "test_rows"], "it scores each row on itself"),
    "classwise": {"groups": "a group has no one class"},
}


def baseline(model: Any, X: Any, players: Players, settings: Settings, **keywords: Any) -> Adapter:
    """The adapter for the method that the settings name. Keywords that are None were left out."""
    method, tiers = str(settings.method), players.tiers
    given = {name: value is not None for name, value in keywords.items()} | {
        "tiers": len(tiers) > 1,
        "order_weights": tiers.weights is not None,
        "groups": players.grouped,
        "rule": settings.rule.name != "shapley",
    }
    for name, reason in (_FOR_BOTH | _MEANINGLESS[method]).items():
        if given[name]:
            raise InputError(
                f"{option('method', method)} cannot be used with {argument(name)}, because "
                f"{reason}. Leave that out, or use {option('method', 'auto')}."
            )
    if len(players) < 2:
        raise InputError(f"{option('method', method)} needs two or more rows or groups to value.")
    if method == "oob":
        return BagAdapter(model, X, players.grouped, settings)
    return ClasswiseAdapter(adapt(model))
