"""The features that a column of numbers, dates or categories becomes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.columns import declared_order
from apportion.core.errors import InputError, listing, shown
from apportion.data.encoding import (
    OutlierTransform,
    centres_and_spreads,
    ordinary_range,
)
from apportion.data.table import Column, ColumnSample, days, spelled
from apportion.files.spelling import DATES, TEXT

_DAY = 86_400_000_000


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number per cell: the number itself, or days for a date or a duration."""

    TAG = "Measure"
    name: Any
    kind: str
    centre: float  #: the mean, which also fills missing cells
    spread: float  #: the standard deviation; 0 if constant
    taming: OutlierTransform | None = None  #: applied first. The field's name is stored

    def values(self, column: Column) -> Floats:
        """NaN where missing."""
        values = column.measured(self.kind)
        return values if self.taming is None else self.taming(values)


@dataclass(frozen=True, eq=False)
class Ordinal:
    """A cell's place among ordered categories."""

    TAG = "Rank"
    name: Any
    order: list[str]
    centre: float
    spread: float
    kind = "ordinal"

    def values(self, column: Column) -> Floats:
        """NaN where missing."""
        return _ranks(column, self.order)


@dataclass(frozen=True, eq=False)
class Cyclic:
    """One coordinate of a timestamp's place on the circle of a day or a week."""

    TAG = "Cycle"
    name: Any
    zone: str | None  #: whose clock tells the time of day
    period: int  #: in days
    shift: float  #: in turns: 0 for the sine, 1/4 for the cosine
    kind = "cyclic"
    centre = 0.0
    spread = 1.0  # the two coordinates together already vary as much as one standardised column

    def values(self, column: Column) -> Floats:
        """NaN where missing."""
        turns = _clock(column, self.zone) % (self.period * _DAY) / (self.period * _DAY)
        return np.where(column.present, np.sin(2 * np.pi * (turns + self.shift)), np.nan)


@dataclass(frozen=True, eq=False)
class OneHot:
    """A column per known category, and a last one for all others. Missing is the category ''."""

    TAG = "OneHot"
    name: Any
    known: list[str]
    kind = TEXT

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return len(self.known) + 1

    def positions(self, column: Column) -> Ints:
        """Which of its columns is 1 in each row."""
        found = pd.Index(self.known).get_indexer([*column.spellings.texts.to_pylist(), ""])
        return np.where(found < 0, len(self.known), found)[column.codes]


@dataclass(frozen=True, eq=False)
class Zeros:
    """Zeros that hold the place of a column without values."""

    TAG = "Blank"
    name: Any
    kind = "zeros"
    centre = spread = 0.0

    def values(self, column: Column) -> Floats:
        """0 in every row."""
        return np.zeros(len(column.series))


Numeric: TypeAlias = Quantity | Ordinal | Cyclic | Zeros
Feature: TypeAlias = Numeric | OneHot


def fit_features(sample: ColumnSample) -> Sequence[Feature]:
    """How to encode one column. One without any value gets no feature."""
    name = sample.train.name
    for column in sample.columns:
        column.refuse(column.nested, "is no single value", "Join its parts, or give each a column.")
    if (order := declared_order(sample.train.series)) is not None:
        texts = spelled(pd.Index(order)).to_pylist()
        ranks = sample.gather(lambda column: _ranks(column, texts))
        return [Ordinal(name, texts, *centre_and_spread(ranks))] if sample.filled else []
    if not sample.filled:
        return []
    kind = sample.kind()
    if kind == TEXT:
        missing = [] if sample.complete else [""]
        return [OneHot(name, missing + sorted(sample.spellings.texts.to_pylist()))]
    quantity = Quantity(
        name, kind, *centre_and_spread(sample.gather(lambda column: column.measured(kind)))
    )
    return [quantity, *_cycles(sample)] if kind == DATES else [quantity]


def centre_and_spread(values: Floats) -> tuple[float, float]:
    """Those of the values that are not missing."""
    missing = np.isnan(values)
    centres, spreads = centres_and_spreads((values[~missing] if missing.any() else values)[:, None])
    return float(centres[0]), float(spreads[0])


def _ranks(column: Column, order: list[str]) -> Floats:
    found = pd.Index(order).get_indexer(column.spellings.texts.to_pylist())
    column.refuse(
        column.spread(found < 0, False),
        f"is not among its ordered categories ({listing(order)})",
        "Correct it, or add it to the training column's categories.",
    )
    return column.spread(found, np.nan)


def _cycles(sample: ColumnSample) -> list[Cyclic]:
    """Timestamps also tell the time of day and of the week; plain dates do not."""
    dates = sample.filled[0].dates
    zone = pa.array(dates[:0]).type.tz
    times = sample.gather(lambda c: np.where(c.present, _clock(c, zone) % _DAY, np.nan))
    moments = sample.gather(lambda column: days(column.dates))
    first, last = ordinary_range(moments)  # 9999-12-31 23:59:59 tells no time of day
    if not np.ptp(times[(first <= moments) & (moments <= last)]):
        return []
    return [
        Cyclic(sample.train.name, zone, period, shift) for period in (1, 7) for shift in (0, 0.25)
    ]


def _clock(column: Column, zone: str | None) -> Array:
    """Microseconds since 1970 on the clocks of a time zone."""
    dates = column.dates
    if dates.tz is not None and zone is not None:
        dates = dates.tz_convert(zone).tz_localize(None)
    elif (dates.tz is None) != (zone is None) and column.present.any():
        here, there = ("lacks", "has") if zone else ("has", "lacks")
        raise InputError(
            f"Column {shown(column.name)} {here} a time zone in the {column.part}, and {there} "
            "one in the training data. Give it a time zone in both or in neither."
        )
    return dates.as_unit("us").asi8
