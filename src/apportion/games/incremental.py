"""What a model of your own needs, to be updated row by row and never refitted."""

from typing import Any, Protocol

from apportion.core.arrays import Array


class IncrementalModel(Protocol):
    """A model of your own that learns row by row. Pass one that has seen no rows as `model`.

    Each order starts from a deep copy of it. What it predicts must depend on which rows it has
    seen, not on their order. For scores of probabilities, add `predict_proba(X)`, with a column
    for each label seen so far, sorted, or for each entry of its `classes_`.
    """

    def add_row(self, x: Array, y: Any) -> None:
        """Learn from one row's features and its label."""

    def predict(self, X: Array) -> Array:
        """A label or a number for each row."""
