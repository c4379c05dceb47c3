"""Model inputs that take some columns from an explained row and the rest from a background row."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Ints
from apportion.core.columns import package_of
from apportion.core.errors import InputError, listing


class Mixer(ABC):
    """The background rows and then the rows to explain, in the one type that the model reads."""

    table: Any
    background: int  #: how many rows of `table` are background
    shape: tuple[int, ...]  #: of one row
    names: Array  #: of its columns, flattened

    @property
    def rows(self) -> int:
        """How many rows there are to explain."""
        return len(self.table) - self.background

    @abstractmethod
    def mix(self, masks: Bools, rows: Ints, background: Ints) -> Any:
        """One input per row, coalition and background row, nested in that order.

        `masks` is (coalitions, background rows or 1, columns), and true where `rows` supply it.
        """

    def explained(self) -> Any:
        """The rows to explain."""
        return self.table[self.background :]


def mixer(X: Any, background: Any) -> Mixer:
    """The mixer for the user's two tables."""
    X, background = (
        part.to_pandas() if package_of(part) == "pyarrow" and hasattr(part, "schema") else part
        for part in (X, background)
    )
    found = _kind(X, background)(X, background)
    if not (found.rows and found.background and len(found.names)):
        raise InputError(
            f"X has {found.rows:,} rows, background {found.background:,}, and there are "
            f"{len(found.names):,} columns. Give at least one of each."
        )
    return found


def _kind(X: Any, background: Any) -> Callable[[Any, Any], Mixer]:
    libraries = {_library(X), _library(background)}
    if "scipy" in libraries:
        raise InputError("Sparse rows cannot be mixed. Convert them with `.toarray()`.")
    if libraries == {"pandas"}:
        return _Pandas
    if libraries == {"polars"}:
        return _Polars
    if libraries & {"pandas", "polars"}:
        raise InputError(
            f"X is a {_library(X)} {type(X).__name__} and background a {_library(background)} "
            f"{type(background).__name__}. Give both in the form that the model was fitted on."
        )
    return _Arrays


def _library(table: Any) -> str:
    return next(
        (
            name
            for kind in type(table).__mro__
            if (name := kind.__module__.partition(".")[0]) in ("pandas", "polars", "scipy", "numpy")
        ),
        "Python",
    )


class _Arrays(Mixer):
    def __init__(self, X: Any, background: Any):
        X, background = _array(X), _array(background)
        rank = max(X.ndim, background.ndim, 2)
        X, background = (part if part.ndim == rank else part[None] for part in (X, background))
        if X.shape[1:] != background.shape[1:] or X.ndim != rank:
            raise InputError(
                f"A row of X has shape {X.shape[1:]}, and one of background {background.shape[1:]}"
                ". Give both the same features."
            )
        self.shape, self.background = X.shape[1:], len(background)
        self.names = np.arange(math.prod(self.shape))
        self.table = np.concatenate([background, X]).reshape(
            len(X) + len(background), self.names.size
        )

    def mix(self, masks: Bools, rows: Ints, background: Ints) -> Array:
        own, other = self.table[self.background + rows, None, None], self.table[background]
        if own.dtype.kind not in "biuf" or own.itemsize > 8:
            return np.where(masks, own, other).reshape(-1, *self.shape)
        # Selecting on the bits is exact for NaN too, and several times as fast as `np.where`.
        bits = f"u{own.itemsize}"
        mixed = masks * (own.view(bits) ^ other.view(bits))
        mixed ^= other.view(bits)
        return mixed.view(own.dtype).reshape(-1, *self.shape)

    def explained(self) -> Array:
        return self.table[self.background :].reshape(-1, *self.shape)


def _array(rows: Any) -> Array:
    array = np.asarray(rows)
    # NumPy would turn the 1 of [1, "a"] into "1".
    return np.asarray(rows, dtype=object) if array.dtype.kind in "US" else array


class _Frames(Mixer):
    def _match(self, X: Any, background: Any) -> None:
        columns, others = list(X.columns), list(background.columns)
        for name, own, rest in ("X", columns, others), ("background", others, columns):
            if repeated := [column for column, count in Counter(own).items() if count > 1]:
                raise InputError(f"{name} repeats {listing(repeated)}. Name each column once.")
            if missing := set(rest) - set(own):
                raise InputError(
                    f"{name} lacks the column {listing(sorted(missing, key=str))}. "
                    "Give X and background the same columns."
                )
        self.shape, self.background = (len(columns),), len(background)
        self.names = np.fromiter(columns, dtype=object, count=len(columns))

    def _sources(self, masks: Bools, rows: Ints, background: Ints) -> list[Ints]:
        """For each column, the row of `table` that each input takes it from."""
        jump = self.background + rows[:, None, None] - background
        return [(mask * jump + background).ravel() for mask in np.moveaxis(masks, 2, 0)]


class _Pandas(_Frames):
    def __init__(self, X: Any, background: Any):
        import pandas as pd

        X, background = (
            part.to_frame().T.infer_objects() if isinstance(part, pd.Series) else part
            for part in (X, background)
        )
        self._match(X, background)
        self.index = X.index
        self.table = pd.concat([background[X.columns], X], ignore_index=True)
        for name in X.columns:
            kinds = background[name].dtype, X[name].dtype
            if categorical := [kind for kind in kinds if isinstance(kind, pd.CategoricalDtype)]:
                # Some models read the codes, so known categories keep theirs.
                known, found = categorical[0].categories, self.table[name].astype(object)
                new = pd.Index(found[~found.isin(known)].dropna().unique())
                categories = known.append(new) if len(new) else known
                self.table[name] = pd.Categorical(found, categories, categorical[0].ordered)

    def mix(self, masks: Bools, rows: Ints, background: Ints) -> Any:
        import pandas as pd

        sources = self._sources(masks, rows, background)
        columns = {
            name: pd.Series(column.array.take(source), dtype=column.dtype, copy=False)
            for (name, column), source in zip(self.table.items(), sources, strict=True)
        }
        return pd.DataFrame(columns, copy=False)

    def explained(self) -> Any:
        return self.table.iloc[self.background :].set_axis(self.index)


class _Polars(_Frames):
    def __init__(self, X: Any, background: Any):
        import polars as pl

        if not isinstance(X, pl.DataFrame) or not isinstance(background, pl.DataFrame):
            raise InputError("X and background are not both data frames. Collect them first.")
        self._match(X, background)
        self.table = pl.concat([background[X.columns], X], how="vertical_relaxed", rechunk=True)

    def mix(self, masks: Bools, rows: Ints, background: Ints) -> Any:
        pairs = zip(self.table, self._sources(masks, rows, background), strict=True)
        return type(self.table)([column.gather(source) for column, source in pairs])
