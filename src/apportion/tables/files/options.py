"""What files cannot say about themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

#: What files showed about each column: its "kind", and any "decimal", "unit" or "date_order".
Habits: TypeAlias = dict[str, dict[str, str]]
#: Among habits, under no column's name. Streams that were begun without it go on as they began:
#: with a Parquet index as a feature, periods as numbers, and ids in one normal form.
AS_STORED: Habits = {"": {"names": "as stored"}}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read the training and test files."""

    encoding: str = "utf-8"
    header: bool | None = None  #: whether a row names the columns; unless stated, one must seem to
    sheet: str | None = None
    test_sheet: str | None = None
    decimal: str | None = None  #: "point" or "comma", for numbers that read both ways
    date_order: str | None = None  #: "dmy", "mdy" or "ymd", for dates that read several ways
    habits: Habits = field(default_factory=dict)  #: of earlier files with the same columns

    @property
    def as_stored(self) -> bool:
        """Whether `AS_STORED` holds for these files."""
        return not self.habits or AS_STORED.keys() <= self.habits.keys()


@dataclass(frozen=True)
class Roles:
    """What columns are for, as the user typed their names."""

    label: str | None
    #: By the keyword they fill: "ids", "groups", "tiers", "order_weights" or "test_weights".
    named: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()  #: features to take as typed, whatever they look like
    tiers_by_period: bool = False
    task: str | None = None  #: if the user stated it
    predicting: bool = False  #: whether the test rows need no label, and are those that ids name
