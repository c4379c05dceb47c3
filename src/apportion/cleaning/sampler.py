"""A review as a step of an imbalanced-learn pipeline."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from apportion.cleaning.review import review
from apportion.core.arrays import ColumnLike, Seed, TableLike
from apportion.core.errors import require_choice
from apportion.core.subsets import relabelled, take
from apportion.data.encoding import Embed, Names


class LabelCleaner(BaseEstimator):
    """Drops or relabels the rows that `review` flags, while a pipeline is fitted.

    Rows that are predicted pass untouched, so cross-validation judges the cleaning fairly. The
    fitted step holds none of the rows.

    Parameters
    ----------
    action : {"drop", "relabel"}, default "drop"
        What becomes of the flagged rows.
    model, scale, text, embed, task, rng, n_jobs
        As for `review`.

    Attributes
    ----------
    chance_, flagged_ : ndarray
        Those of the review, for each row that came in.
    sample_indices_ : ndarray
        The positions of the rows that went on.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> row = np.arange(60)
    >>> X, y = (row + 99 * (row >= 30))[:, None], (row >= 30) | (row == 7)
    >>> X_clean, y_clean = ap.LabelCleaner().fit_resample(X, y)
    >>> 7 in X_clean, len(y_clean)
    (False, 59)
    """

    def __init__(
        self,
        action: str = "drop",
        *,
        model: Any = None,
        scale: bool | None = None,
        text: Names = None,
        embed: Embed = None,
        task: str | None = None,
        rng: Seed = 0,
        n_jobs: int | None = None,
    ):
        self.action, self.model, self.scale, self.task = action, model, scale, task
        self.text, self.embed, self.rng, self.n_jobs = text, embed, rng, n_jobs

    def fit(self, X: TableLike, y: ColumnLike, groups: ColumnLike | None = None) -> Self:
        """Review the rows, and keep only the attributes."""
        self.fit_resample(X, y, groups)
        return self

    def fit_resample(
        self, X: TableLike, y: ColumnLike, groups: ColumnLike | None = None
    ) -> tuple[Any, Any]:
        """The cleaned rows and labels, as the same kinds of thing."""
        require_choice("action", self.action, ("drop", "relabel"))
        found = review(
            X, y, model=self.model, groups=groups, holdout=0, scale=self.scale, task=self.task,
            text=self.text, embed=self.embed, rng=self.rng, n_jobs=self.n_jobs,
        )  # fmt: skip
        self.chance_, self.flagged_ = found.chance, found.flagged
        if self.action == "drop":
            self.sample_indices_ = np.flatnonzero(~found.flagged)
            return take(X, self.sample_indices_), take(y, self.sample_indices_)
        self.sample_indices_, rows = np.arange(len(found)), np.flatnonzero(found.flagged)
        return X, relabelled(
            y, dict(zip(rows.tolist(), found.suggested[rows].tolist(), strict=True))
        )
