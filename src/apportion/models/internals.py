"""All that this package reads of scikit-learn's private names."""

from collections.abc import Callable
from typing import Any, NamedTuple


class ScorerParts(NamedTuple):
    """What `make_scorer` was given."""

    metric: Callable[..., Any]
    methods: tuple[str, ...]  #: that it can read, in order of preference
    rest: tuple[Any, ...]  #: whatever else tells it from other scorers


def scorer_parts(scorer: Any) -> ScorerParts | None:
    """None for a function of the user's own."""
    if not hasattr(scorer, "_score_func"):
        return None
    wanted = scorer._response_method
    methods = (wanted,) if isinstance(wanted, str) else tuple(wanted)
    return ScorerParts(
        scorer._score_func, methods, (type(scorer), scorer._sign, repr(scorer._kwargs))
    )


def stated_task(model: Any) -> str | None:
    """ "classification" or "regression", if the model says which it does."""
    kind = getattr(model, "_estimator_type", None)
    if kind is None and hasattr(model, "__sklearn_tags__"):
        kind = model.__sklearn_tags__().estimator_type
    return {"classifier": "classification", "regressor": "regression"}.get(str(kind))


def require_valid_settings(model: Any) -> None:
    """Raise what fitting would, for a model that may never be fitted."""
    model._validate_params()


def is_tree(model: Any) -> bool:
    """Whether it is one of scikit-learn's single trees, and no subclass."""
    return type(model).__module__ == "sklearn.tree._classes"
