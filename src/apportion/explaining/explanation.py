"""The result of explaining predictions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.core import storage
from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, listing, option, shown
from apportion.core.printing import counted
from apportion.core.results import Estimated, summary

if TYPE_CHECKING:
    import pandas as pd

_FEATURES_SHOWN = 5
_BY_OUTPUT = ("values", "stderr", "dof", "base_values", "predictions", "interactions")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Estimated):
    """What each feature adds to each prediction. Arrays are read-only.

    For a model with several outputs, the first six arrays end in an axis for them. `to_frame`
    has a line for each row, feature and output. ``result[rows]`` keeps some of the rows, by a
    position, a slice, a list of positions or a mask.

    Attributes
    ----------
    values : ndarray of shape (rows, features)
        With the base value, those of a row sum to its prediction.
    stderr, dof : ndarray
        The error from sampling, which is 0 where exact, and its degrees of freedom.
    base_values, predictions : ndarray of shape (rows,)
        The mean prediction on the background, and each row's own.
    interactions : ndarray of shape (rows, features, features) or None
        If asked for: half of each pair's Shapley interaction, on either side of the diagonal. The
        diagonal holds the rest, so that a feature's line sums to its value.
    ids, feature_names, output_names : ndarray
        Of the rows, of the columns or their groups, and a classifier's labels or else positions.
    data : ndarray
        The explained rows.
    feature_of : ndarray
        Shaped like one row: the feature that each entry belongs to.
    evaluations : int
        The coalitions for each row, each one predicted on the whole background. Trees and linear
        models need none.
    method, stopped, notes
        As in `Valuation`.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> found = ap.explain(lambda rows: rows @ [2, -1], np.array([[3.0, 1.0]]), np.zeros((1, 2)))
    >>> found.values, found.predictions
    (array([[ 6., -1.]]), array([5.]))
    """

    FORMAT = "explanation", 1
    _INDEX = "id", "feature", "output"

    values: Floats
    stderr: Floats
    dof: Floats
    base_values: Floats
    predictions: Floats
    ids: Array
    feature_names: Array
    output_names: Array
    data: Array
    feature_of: Ints
    method: str
    evaluations: int
    stopped: str
    notes: tuple[str, ...] = ()
    interactions: Floats | None = None

    def __getitem__(self, rows: Any) -> Explanation:
        if isinstance(rows, str | tuple):
            raise InputError(
                f"{rows!r} names no rows. Give a position, a slice, a list of positions or a mask."
            )
        kept = np.atleast_1d(np.arange(len(self))[rows])
        if not len(kept):
            raise InputError("No row is selected. Keep at least one.")
        return replace(self, **self._parts(kept, "ids", "data"))

    def _parts(self, index: Any, *more: str) -> dict[str, Any]:
        arrays = {field: getattr(self, field) for field in (*_BY_OUTPUT, *more)}
        return {field: array[index] for field, array in arrays.items() if array is not None}

    def output(self, name: Any = None) -> Explanation:
        """One output alone. Without a name, the only one, or the second of two."""
        names = self.output_names.tolist()
        if name is None and len(names) <= 2:
            name = names[-1]
        if name not in names:
            found = "There are several outputs" if name is None else f"No output is {shown(name)}"
            raise InputError(f"{found}. Give {option('output')} one of {listing(names, 10)}.")
        if self.values.ndim == 2:
            return self
        place = names.index(name)
        return replace(self, output_names=self.output_names[[place]], **self._parts((..., place)))

    @property
    def importance(self) -> pd.Series:
        """Each feature's mean absolute value, over rows and outputs, as a series by name."""
        import pandas as pd

        sizes = np.abs(self.values).mean(axis=(0, *range(2, self.values.ndim)))
        names = pd.Index(self.feature_names, name="feature", tupleize_cols=False)
        return pd.Series(sizes, names, name="importance")

    @property
    def feature_data(self) -> Array:
        """(rows, features): what each row holds in each feature; NaN for a group of columns."""
        columns, owners = self.data.reshape(len(self), -1), self.feature_of.ravel()
        _, first, sizes = np.unique(owners, return_index=True, return_counts=True)
        held = columns[:, first]
        return held if len(first) == len(owners) else np.where(sizes > 1, np.nan, held)

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for shap's own plots. It needs shap installed."""
        import shap

        several = self.values.ndim == 3
        return shap.Explanation(
            self.values.copy(),
            base_values=self.base_values.copy(),
            data=self.feature_data.copy(),
            feature_names=list(map(str, self.feature_names)),
            output_names=list(map(str, self.output_names)) if several else None,
            error_std=self.stderr.copy(),
        )

    def state(self) -> dict[str, Any]:
        """The fields by name. `data` is flat, and what is no number in it becomes text or NaN."""
        data = self.data.ravel()
        if data.dtype == object:
            import pandas as pd

            data = np.where(pd.isna(data), np.nan, data)
            data = np.array([x if isinstance(x, Real) else str(x) for x in data], dtype=object)
        return super().state() | {"data": data}

    @classmethod
    def load(cls, path: storage.PathLike) -> Explanation:
        """A stored result."""
        flat = super().load(path)
        return replace(flat, data=flat.data.reshape(-1, *flat.feature_of.shape))

    def _columns(self) -> dict[str, Array]:
        labels = {"id": self.ids, "feature": self.feature_names, "output": self.output_names}
        places = np.indices(self.values.shape).reshape(self.values.ndim, -1)
        keys = {name: labels[name][place] for name, place in zip(labels, places, strict=False)}
        return keys | {"value": self.values.ravel(), "stderr": self.stderr.ravel()}

    def __repr__(self) -> str:
        counts = zip(self.values.shape, ("row", "feature", "output"), strict=False)
        size = ", ".join(counted(count, noun) for count, noun in counts)
        how = self.method if self.evaluations else f"{self.method}, exact"
        if self.evaluations and self.stopped != "exact":
            how += f"; {self.evaluations:,} coalitions a row, stopped: {self.stopped}"
        return summary([f"Explanation of {size} ({how})", *self._largest()], self.notes)

    def _largest(self) -> list[str]:
        """The largest features of one row, or of all rows on average."""
        if len(self) > 1:
            heading, sizes = "mean |value|", self.importance.to_numpy()
            entries = [f"{size:.3g}" for size in sizes]
        else:
            top = self.output_names[np.argmax(self.predictions)]
            one = self.output(top)
            heading = f"base value {one.base_values[0]:.4g}, prediction {one.predictions[0]:.4g}"
            heading += f" for output {shown(top)}" * (self.values.ndim == 3)
            sizes = np.abs(one.values[0])
            entries = [
                f"{value:+.3g}" + f" ± {error:.2g}" * (self.stopped != "exact")
                for value, error in zip(one.values[0], one.stderr[0], strict=True)
            ]
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(~np.isnan(sizes))]
        names = {i: str(self.feature_names[i]) for i in order[:_FEATURES_SHOWN]}
        width = max(map(len, names.values()))
        lines = [f"    {name:{width}}  {entries[i]}" for i, name in names.items()]
        return [f"  {heading}", *lines, *["    ..."] * (len(order) > _FEATURES_SHOWN)]
