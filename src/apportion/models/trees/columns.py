"""A file's columns as a saved booster reads them: in its order, with its codes for categories."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from apportion.core.arrays import Floats
from apportion.core.errors import InputError, listing, option, shown
from apportion.files.options import find_name
from apportion.models.template import fitted_names
from apportion.models.trees.saved import native_library, native_width, xgboost_categories


@dataclass(frozen=True, eq=False)
class BoosterColumns:
    """Which of a table's columns a booster reads, and the categories that it knows."""

    places: list[int]  #: in the table, of each of its features
    categories: dict[int, list[Any]]  #: by the place in the table

    @classmethod
    def of(cls, booster: Any, frame: pd.DataFrame) -> BoosterColumns:
        """Columns are found by name, or by position if the booster or the table has no names."""
        places = _places(booster, list(frame.columns))
        if native_library(booster) == "xgboost":
            known = xgboost_categories(booster)
        else:
            known = _lightgbm_categories(booster, frame.iloc[:, places])
        return cls(places, {places[at]: names for at, names in known.items()})

    def numbers(self, frame: pd.DataFrame) -> Floats:
        """(rows, features). An unknown category is a gap."""
        return np.column_stack([self._numbers(frame.iloc[:, at], at) for at in self.places])

    def notes(self, frame: pd.DataFrame) -> Iterator[str]:
        """On what the booster does not see of these rows."""
        if unread := frame.columns.delete(self.places).tolist():
            yield f"The model does not read {listing(unread)}."
        for at in self.categories:
            column = frame.iloc[:, at]
            if new := column[np.isnan(self._numbers(column, at))].dropna().unique().tolist():
                yield f"The model has no {listing(new)} in {shown(column.name)}, and saw gaps."

    def _numbers(self, column: pd.Series, at: int) -> Floats:
        if at not in self.categories:
            return _plain_numbers(column)
        known, (cells, found) = self.categories[at], pd.factorize(column)
        loosely = {_plain(name): code for code, name in enumerate(known)}
        exactly = {name: code for code, name in enumerate(known)}
        codes = [exactly.get(name, loosely.get(_plain(name), np.nan)) for name in found]
        return np.array([*codes, np.nan], float)[cells]


def _places(booster: Any, columns: list[Any]) -> list[int]:
    names, width = fitted_names(booster), native_width(booster)
    unnamed = all(re.fullmatch(r"(Column_|f)?\d+", name) for name in names)
    # LightGBM writes a blank in a name as an underscore.
    spelled = {str(name).replace(" ", "_"): at for at, name in enumerate(columns)}
    spelled |= {str(name): at for at, name in enumerate(columns)}
    found = [find_name(name, spelled) for name in names]
    if names and None not in found:
        return [spelled[str(name)] for name in found]
    if not unnamed and isinstance(columns[0], str):
        missing = [name for name, match in zip(names, found, strict=True) if match is None]
        raise InputError(
            f"The model reads {listing(missing)}, and the features are {listing(columns, 20)}. "
            "Give it the columns that it was trained on."
        )
    if len(columns) != width:
        raise InputError(
            f"The model reads {width:,} features by position, and there are {len(columns):,}: "
            f"{listing(columns, 20)}. Keep its columns alone, in its order; {option('ignore')} "
            "leaves others out."
        )
    return list(range(len(columns)))


def _lightgbm_categories(booster: Any, frame: pd.DataFrame) -> dict[int, list[Any]]:
    """It keeps each list of categories, but the place only of those that have no order."""
    lists = booster.pandas_categorical or []
    places = set(map(int, booster.params.get("categorical_feature", ()))) if lists else set()
    if len(places) != len(lists):
        places = {at for at, kind in enumerate(frame.dtypes) if kind.kind not in "biuf"}
    if lists and len(places) != len(lists):
        raise InputError(
            f"The model has {len(lists)} columns of categories, which hold {listing(lists, 3)}, "
            f"and does not say which they are. Name them in {option('categories')}."
        )
    return dict(zip(sorted(places), lists, strict=False))


def _plain_numbers(column: pd.Series) -> Floats:
    if column.dtype.kind not in "Mm":
        with suppress(TypeError, ValueError):
            return column.to_numpy(float, na_value=np.nan)
    raise InputError(
        f"Column {shown(column.name)} holds {listing(column.dropna().unique(), 3)}, and the model "
        "reads numbers there. Give the numbers or codes that it was trained on."
    )


def _plain(name: Any) -> Any:
    """A category without what a file may change: blanks around it, and the type of a number."""
    text = str(name).strip()
    with suppress(ValueError):
        return float(text)
    return text.lower() if text.lower() in ("true", "false") else text
