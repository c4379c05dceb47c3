"""What a model of your own needs, to be updated row by row and never refitted."""

from typing import Any, Protocol

from apportion.core.arrays import Array


class IncrementalModel(Protocol):
    """A model of your own that learns row by row. Pass one that has seen no rows as `model`.

    Each order starts from a deep copy of it. What it predicts must depend on which rows it has
    seen, not on their order. For scores of probabilities, add `predict_proba(X)`, with a column
    for each label seen so far, sorted, or for each entry of its `classes_`.

    Examples
    --------
    >>> import numpy as np
    >>> import apportion as ap
    >>> class Highest:
    ...     top = 0.0
    ...     def add_row(self, x, y):
    ...         self.top = max(self.top, y)
    ...     def predict(self, X):
    ...         return np.full(len(X), self.top)
    >>> ap.value_data([[0], [1]], [1.5, 2.5], [[2]], [2.5], model=Highest(), empty_score=-1).values
    array([0., 1.])
    """

    def add_row(self, x: Array, y: Any) -> None:
        """Learn from one row's features and its label."""

    def predict(self, X: Array) -> Array:
        """A label or a number for each row."""
