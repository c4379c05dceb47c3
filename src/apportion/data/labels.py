"""Labels as class codes or regression targets, and the choice between the two."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Number
from typing import Any
from unicodedata import normalize

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints, Keys
from apportion.core.columns import as_array, column, factorize, row_name, title
from apportion.core.errors import InputError, listing, option, require_choice, shown
from apportion.core.threads import cached_property
from apportion.data.keys import number_cells, value_cells
from apportion.files.spelling import FEW_CLASSES, MISSING

CLASSIFICATION, REGRESSION = ("classification", "regression")
_FEW_FRACTIONS = 10  #: up to this many, if they repeat, might be classes


@dataclass(frozen=True, eq=False)
class Labels:
    """One label per row, none of them missing or infinite."""

    values: Array
    given: Any  #: the user's argument, which knows the names of its column and rows
    keyword: str

    @classmethod
    def of(cls, given: Any, keyword: str, length: int) -> Labels:
        """Check the user's argument."""
        if hasattr(given, "iloc") and given.shape[1:] == (1,):
            given = given.iloc[:, 0]
        _refuse_multi_label(given, keyword, length)
        values = column(given, keyword, length)
        if values.dtype == object and all(isinstance(v, Number | np.bool_) for v in values):
            values = np.array(values.tolist())
        labels = cls(values, given, keyword)
        if values.dtype.kind == "f":
            labels._refuse(np.isinf(values), "Replace it or drop the row.")
        elif values.dtype.kind in "OUT":
            codes, distinct = labels._factors
            blank = np.array([isinstance(value, str) and not value.strip() for value in distinct])
            labels._refuse(blank[codes], "Fill in the label or drop the row.")
        return labels

    def respelled(self, stops: dict[str, str]) -> Labels:
        """These labels, with each key of `stops` replaced by its value."""
        if not stops:
            return self
        codes, distinct = self._factors
        plain = np.array([stops.get(label, label) for label in distinct], dtype=object)
        return Labels(plain[codes], self.given, self.keyword)

    @property
    def distinct(self) -> Array:
        """Each label once."""
        return self._factors[1]

    @property
    def numeric(self) -> bool:
        """Whether they are numbers that the user did not declare as categories."""
        declared = "categor" in str(getattr(self.given, "dtype", "")).lower()
        if self.values.dtype == object and not declared:
            return all(isinstance(value, Number) for value in self.distinct)
        return self.values.dtype.kind in "iuf" and not declared

    def coded(self, classes: Array | None) -> tuple[Array, Keys]:
        """Positions in `classes`, or targets if there are none; and a word per label to hash."""
        if classes is None:
            targets = self._targets()
            return targets, number_cells(targets)
        self.require_among(classes)
        codes, distinct = self._factors
        return _positions(distinct, classes)[codes], value_cells(distinct)[codes]

    def require_among(self, classes: Array) -> None:
        """Refuse labels that the training rows never use."""
        codes, distinct = self._factors
        unknown = _positions(distinct, classes) < 0
        if not unknown.any():
            return
        spelled = {str(label).strip().casefold(): label for label in classes}
        pairs = [
            f"{shown(label)} for {shown(spelled[near])}"
            for label in distinct[unknown][:3]
            for near in get_close_matches(str(label).strip().casefold(), spelled, 1, 0.7)
        ]
        raise InputError(
            f"The test labels include {listing(distinct[unknown])} (first in "
            f"{row_name(self.given, int(unknown[codes].argmax()))}), which no training row has. "
            + (
                f"Is that {', and '.join(pairs)}? Write the labels the same way in both."
                if pairs
                else f"Training has {listing(classes)}. Correct the labels or drop those rows."
            )
            + f" If they are counts, give {option('task', REGRESSION)}." * self.numeric
        )

    @cached_property
    def _factors(self) -> tuple[Ints, Array]:
        if self.values.dtype.kind == "i" and 0 <= self.values.min() <= self.values.max() < 2**16:
            used = np.bincount(self.values) > 0
            return (np.cumsum(used) - 1)[self.values], np.flatnonzero(used).astype(
                self.values.dtype
            )
        if self.values.dtype.kind in "biuf":
            distinct = np.unique(self.values)
            return np.searchsorted(distinct, self.values), distinct
        try:
            return factorize(self.values)
        except TypeError:
            raise InputError(
                f"{title(self.given, self.keyword)} holds collections, such as {self.values[0]}. "
                "Give each row a single label."
            ) from None

    def _targets(self) -> Floats:
        if self.values.dtype.kind in "biuf":
            return self.values.astype(np.float64)
        codes, distinct = self._factors
        targets = np.array([_number(value) for value in distinct])[codes]
        self._refuse(~np.isfinite(targets), "Regression needs a finite number in every row.")
        return targets

    def _refuse(self, rows: Bools, remedy: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            raise InputError(
                f"{title(self.given, self.keyword)} has {shown(self.values[row])} in "
                f"{row_name(self.given, row)}. {remedy}"
            )


def decide_task(train: Labels, test: Labels | None, first_tier: Ints, task: str | None) -> str:
    """The stated task, or the one that the labels leave no doubt about."""
    if task is not None:
        require_choice("task", task, (CLASSIFICATION, REGRESSION))
        return task
    if not train.numeric:
        if test is None and len(train.distinct) > max(FEW_CLASSES, 0.9 * len(train.values)):
            raise InputError(
                f"{title(train.given, train.keyword)} differs from row to row "
                f"({listing(train.distinct, 3)}), so nearly every row would be its own class. "
                f"Check that it is the label, and give {option('task')} to say what it holds."
            )
        return CLASSIFICATION
    tested = [test] if test is not None and test.numeric else []
    distinct = np.unique(np.concatenate([part.distinct for part in (train, *tested)]))
    test_rows = sum(len(part.values) for part in tested)
    task = _evident_task(distinct, rows := len(train.values) + test_rows)
    if task == REGRESSION and len(first_tier) < len(train.values):
        # A later tier must not turn the earlier tiers' classes into quantities.
        first = np.concatenate([train.values[first_tier], *(part.distinct for part in tested)])
        earlier = _evident_task(np.unique(first), len(first_tier) + test_rows)
        task = None if earlier == CLASSIFICATION else task
    if task is None:
        raise InputError(
            f"{title(train.given, train.keyword)} holds {len(distinct):,} distinct numbers "
            f"({listing(distinct, 4)}) in {rows:,} rows, which could be classes or "
            f"quantities. Say which: {option('task', CLASSIFICATION)} or "
            f"{option('task', REGRESSION)}."
        )
    return task


def with_classes(known: Array | None, labels: Labels) -> Array:
    """The known classes in their places, then the labels that are new, sorted."""
    fresh = (
        labels.distinct
        if known is None
        else labels.distinct[_positions(labels.distinct, known) < 0]
    )
    try:
        fresh = np.sort(fresh)
    except TypeError:  # text among numbers
        fresh = fresh[np.argsort([repr(label) for label in fresh])]
    if known is None or not len(fresh):
        return fresh if known is None else known
    alike = known.dtype.kind == fresh.dtype.kind
    return np.concatenate([known, fresh], dtype=None if alike else object)


def stray_stops(labels: Array) -> dict[str, str]:
    """The labels that are another label plus a full stop, as where two files were joined."""
    texts = {str(label) for label in labels if isinstance(label, str)}
    return {f"{text}.": text for text in sorted(texts) if f"{text}." in texts and text[-1] != "."}


def stop_notes(stops: dict[str, str]) -> tuple[str, ...]:
    """What `Labels.respelled` did."""
    pairs = [f"{shown(label)} as {shown(plain)}" for label, plain in stops.items()]
    return (f"Read the label {', '.join(pairs[:3])}{', ...' * (len(pairs) > 3)}.",) if pairs else ()


def gap_notes(classes: Array) -> tuple[str, ...]:
    """A warning if a class is named as programs write a missing value."""
    texts = (c for c in classes if isinstance(c, str) and c.lower() not in ("none", "-", "."))
    if not (gaps := listing(text for text in texts if re.fullmatch(MISSING, text, re.I))):
        return ()
    return (f"The label {gaps} counts as a class. If it means unknown, drop its rows.",)


def spelling_notes(classes: Array) -> tuple[str, ...]:
    """A warning if classes look alike."""
    return look_alike_notes(classes, "Labels that look alike count as different classes")


def look_alike_notes(names: Iterable[Any], finding: str) -> tuple[str, ...]:
    """The `finding` with examples, if names differ only in case, width, padding or a full stop."""
    spellings = defaultdict(list)
    for name in names:
        if isinstance(name, str):
            spellings[normalize("NFKC", name).strip().removesuffix(".").casefold()].append(name)
    alike = [" and ".join(map(shown, same)) for same in spellings.values() if len(same) > 1]
    if not alike:
        return ()
    return (
        f"{finding}: {'; '.join(alike[:3])}. "
        "If they mean the same, write them the same way, since the values depend on it.",
    )


def _refuse_multi_label(given: Any, keyword: str, length: int) -> None:
    shape: tuple[int, ...] = getattr(given, "shape", ())
    if len(shape) == 2 and shape[0] == length and shape[1] > 1:
        found = f"has {shape[1]:,} columns"
    elif len(shape) < 2 and _holds_collections(given):
        found = "holds collections of labels"
    else:
        return
    raise InputError(
        f"{title(given, keyword)} {found}, and multi-label or multi-output targets are not "
        "supported. Give each row a single label, and value the data once for each target. "
        "For one-hot rows, give the position of the 1, as y.argmax(axis=1) does."
    )


def _holds_collections(given: Any) -> bool:
    listed = isinstance(given, list | tuple)
    cells = given if listed else as_array(given)
    if not listed and (cells.dtype != object or cells.ndim != 1):
        return cells.ndim == 2 and cells.shape[1] > 1  # a Polars column of arrays
    kinds = set(map(type, cells))
    if any(issubclass(kind, set | frozenset) for kind in kinds):
        return True
    if not any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        return False
    sizes = {np.asarray(cell, dtype=object).size for cell in cells}
    # Nested lists may be one column, and tuples of one length in a column may name classes.
    return sizes != {1} if listed else len(sizes) > 1 or kinds != {tuple}


def _evident_task(distinct: Array, rows: int) -> str | None:
    repeated = rows >= 2 * len(distinct)
    if (distinct % 1).any():
        return None if repeated and len(distinct) <= _FEW_FRACTIONS else REGRESSION
    span = float(distinct[-1]) - float(distinct[0])
    if len(distinct) > FEW_CLASSES:  # prices seldom repeat, and leave gaps that codes do not
        return REGRESSION if not repeated and span > 2 * len(distinct) else None
    return CLASSIFICATION if len(distinct) <= 2 or repeated or span < FEW_CLASSES else None


def _positions(labels: Sequence[Any] | Array, classes: Array) -> Ints:
    place = {label: position for position, label in enumerate(classes)}
    return np.array([place.get(label, -1) for label in labels], dtype=np.int64)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan
