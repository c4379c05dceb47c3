"""Types for columns that files hold as text, the same in the training and the test file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from apportion.core.arrays import Bools
from apportion.core.columns import row_name
from apportion.core.errors import InputError, listing, option
from apportion.core.threads import cached_property
from apportion.files import spelling
from apportion.files.cells import Cells, trimmed
from apportion.files.options import IMAGE_FORMATS, ReadOptions, Schema, find_name
from apportion.files.parsing import (
    NumberColumn,
    all_match,
    normalized,
    read_dates,
    read_times,
    without_missing,
)
from apportion.files.spelling import CODE, MISSING, NUMBER, WHOLE, Spellings, Text, matches

#: Paths stay as typed, since a file's name may hold any kind of space or accent.
_IMAGE_PATH = rf".*\.(?:{'|'.join(ending[1:] for ending in IMAGE_FORMATS)})"


@dataclass(frozen=True, eq=False)
class FileColumn:
    """The part of a column that one file holds."""

    file: Cells
    name: str
    cells: pa.Array  #: `Text`, unless the file stores types

    @property
    def typed(self) -> bool:
        """Whether the file says what its cells are. JSON Lines does for all but strings."""
        return self.file.typed or self.cells.type != pa.large_string()

    @cached_property
    def numbers(self) -> NumberColumn | None:
        """The numbers that its text mostly spells, if it does."""
        return NumberColumn.find(self.cells)

    @property
    def proven_mark(self) -> str | None:
        """The decimal mark that it shows its file to use."""
        return self.numbers.mark if self.numbers and self.name not in self.file.fractions else None

    def describe(self, position: int) -> str:
        """What a cell holds and where, for a refusal."""
        cell, row = self.cells[position].as_py(), row_name(self.file, position)
        return f"Column {self.name!r} holds {cell!r} in {row} of {self.file.path}"


#: One column, in each file that holds it.
Parts: TypeAlias = Sequence[FileColumn]


class ColumnReader:
    """Types one column of text at a time, as its role demands, and learns the files' schema."""

    def __init__(self, options: ReadOptions, features: Parts) -> None:
        self.notes: list[str] = []
        self.schema: Schema = {name: dict(known) for name, known in options.schema.items()}
        self._options = options
        self._features = features  # They show which decimal mark a file uses.

    def known(self, name: str) -> dict[str, str]:
        """The column's entry in the schema, to read and to add to."""
        return self.schema.setdefault(find_name(name, self._options.schema) or name, {})

    def feature(self, parts: Parts) -> list[pa.Array]:
        """Numbers, dates, times, truth values or text. Postcodes such as 02139 are text."""
        known = self.known(parts[0].name)
        if known.get("kind") != "text" and not any(map(_holds_codes, parts)):
            read = self._numbers(parts) or self._dates(parts) or _times(parts) or _truths(parts)
            if read:
                known["kind"] = "quantity"
                return read
        if known.setdefault("kind", "text") == "text":
            are_paths = all(all_match(part.cells, _IMAGE_PATH) for part in parts)
            return [part.cells for part in parts] if are_paths else as_text(parts)
        return [without_missing(part.cells) for part in parts]  # a later file may hold only NA

    def label(self, parts: Parts) -> list[pa.Array]:
        """Truth values, or text in which any numbers are spelled plainly. NA is a label."""
        if not all(part.numbers for part in parts):
            return _truths(parts) or as_text(parts)
        plain = [pc.coalesce(self._respelled(part), part.cells) for part in parts]
        return as_text(parts) if _are_levels(plain) else plain

    def id(self, parts: Parts) -> list[pa.Array]:
        """Names with their very characters, so that they join back to the file."""
        names = self.name(parts)
        as_typed = self._options.as_stored and names[0].type == parts[0].cells.type
        return [part.cells for part in parts] if as_typed else names

    def name(self, parts: Parts) -> list[pa.Array]:
        """Owners and the like, as they look."""
        if all(all_match(part.cells, WHOLE) for part in parts):
            return [part.cells.cast(pa.int64()) for part in parts]
        return as_text(parts)

    def tier(self, parts: Parts) -> list[pa.Array]:
        """Names as typed, which keep the order of their numbers; or dates."""
        (part,) = parts
        if all_match(part.cells, WHOLE) or not (numbers := self._numbers(parts)):
            return self._dates(parts) or self.name(parts)
        return [_in_order_of(numbers[0], part.cells)]

    def calendar(self, parts: Parts) -> list[pa.Array]:
        """Dates whose day is the one where they were recorded."""
        return self._dates(parts, local=True) or self.name(parts)

    def _numbers(self, parts: Parts) -> list[pa.Array] | None:
        """Numbers. Where words are mixed in, text that a refusal can tell them apart in."""
        telling = (p for p in parts if p.numbers is None or _any_filled(p.numbers.text))
        if (first := next(telling, None)) is None or first.numbers is None:
            return None
        values = [p.numbers.read(self.mark(p)) if p.numbers else None for p in parts]
        if any(part is None for part in values):
            values = [self._respelled(part) for part in parts]
            if _are_levels(values) and "kind" not in self.known(first.name):
                return None
        self._learn_spelling(parts)
        return values

    def _respelled(self, part: FileColumn) -> Text:
        if part.numbers is None:
            return without_missing(part.cells)
        return part.numbers.respelled(self.mark(part))

    def mark(self, part: FileColumn) -> str:
        """The decimal mark: from the column, the user, the file, or the other file."""
        assert part.numbers
        if part.numbers.doubt is None:
            return part.numbers.mark or "point"
        if part.name in part.file.fractions and part.numbers.plain_mark == "point":
            return "point"
        usual = part.file.comma_separated and part.numbers.plain_mark == "point"
        for marks in (
            {self._options.decimal} if self._options.decimal else set(),
            self._proven_marks[part.file],
            {known["decimal"]} if "decimal" in (known := self.known(part.name)) else set(),
            {"point"} if usual else set(),
            set().union(*self._proven_marks.values()),
        ):
            if len(marks) == 1:
                return next(iter(marks))
        raise InputError(
            f"{part.describe(part.numbers.doubt)}, and nothing shows whether that mark sets off "
            f"thousands or decimals. Give the decimal mark: {option('decimal', 'point')} or "
            f"{option('decimal', 'comma')}."
        )

    @cached_property
    def _proven_marks(self) -> dict[Cells, set[str]]:
        marks = defaultdict(set)
        for part in self._features:
            if part.proven_mark:
                marks[part.file].add(part.proven_mark)
        return marks

    def _learn_spelling(self, parts: Parts) -> None:
        known, first = self.known(parts[0].name), parts[0]
        units = {p.numbers.unit for p in parts if p.numbers} | {known.get("unit", "")}
        if len(stated := sorted(units - {""})) > 1:
            raise InputError(
                f"Column {first.name!r} has other units in each file ({listing(stated)}). "
                "Convert them to one."
            )
        if stated:
            known["unit"] = stated[0]
            self.notes.append(f"Column {first.name!r} was read as numbers, in {stated[0]!r}.")
        if first.proven_mark:
            known["decimal"] = first.proven_mark

    def _dates(self, parts: Parts, *, local: bool = False) -> list[pa.Array] | None:
        starts = np.cumsum([0, *(len(part.cells) for part in parts)])

        def describe(position: int) -> str:
            at = int(np.searchsorted(starts, position, side="right")) - 1
            return parts[at].describe(position - starts[at])

        text = pa.concat_arrays([part.cells for part in parts])
        known = self.known(parts[0].name)
        order = self._options.date_order or known.get("date_order")
        dates, order = read_dates(text, order, describe, local=local) or (None, None)
        if dates is None or not _any_filled(dates):
            return None
        if order:
            known["date_order"] = order
        return [dates[start:end] for start, end in pairwise(starts)]


def as_text(parts: Parts) -> list[pa.Array]:
    """Text as typed, but for differences that cannot be seen."""
    return [_as_it_looks(part.cells) for part in parts]


def numeric_labels(parts: Parts, task: str | None) -> list[pa.Array] | None:
    """Labels as numbers, if all spell one: 1 and 1.0 then agree, while 007 stays as typed."""
    texts = [trimmed(stored_text(p.cells)) for p in parts]
    spellings = Spellings.of(pa.concat_arrays(texts))
    positions = [pc.index_in(text, spellings.texts) for text in texts]

    def refuse(strays: Bools, fault: str) -> None:
        for part, position in zip(parts, positions, strict=True):
            if len(rows := pc.indices_nonzero(pa.array(strays).take(position))):
                raise InputError(
                    f"{part.describe(rows[0].as_py())}, which {fault} ({len(rows):,} in all). "
                    "Correct the label or drop the row. If it is a class, give "
                    f"{option('task', 'classification')}."
                )

    if task != "regression" and (words := ~spellings.match(NUMBER)).any():
        gaps = spellings.match(MISSING) & ~spellings.match("NA")  # NA may be a name
        doubtful = task is None and (len(words) > spelling.FEW_CLASSES or gaps[words].all())
        if doubtful and (found := spellings.strays()):
            refuse(found[1], f"does not belong in a column of {found[0]}")
        return None
    if task != "regression" and spellings.match(rf"{CODE}|\d{{16,}}").any():
        return None
    refuse(np.isnan(spellings.numbers), "does not belong in a column of numbers")
    refuse(np.abs(spellings.numbers) >= spelling.LARGEST, "is too large to measure by")
    return [_narrowed(pa.array(spellings.numbers).take(position)) for position in positions]


def stored_text(column: pa.Array | pa.ChunkedArray) -> Text:
    """A column of any type, also one that Parquet stored in chunks, as text."""
    text = column.cast(pa.large_string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def _narrowed(numbers: pa.Array) -> pa.Array:
    """Floats as integers, if all are whole and exact."""
    values = np.asarray(numbers)
    return (
        numbers.cast(pa.int64()) if ((values % 1 == 0) & (abs(values) < 2**53)).all() else numbers
    )


def _holds_codes(part: FileColumn) -> bool:
    whole = part.numbers and part.numbers.values is not None and part.numbers.mark is None
    return bool(whole and matches(part.cells.unique(), CODE).true_count)


def _are_levels(columns: Sequence[Text]) -> bool:
    return Spellings.of(pa.concat_arrays(columns)).are_levels()


def _times(parts: Parts) -> list[pa.Array] | None:
    times = [read_times(part.cells) for part in parts]
    return times if all(t is not None for t in times) and any(map(_any_filled, times)) else None


def _in_order_of(numbers: pa.Array, text: Text) -> pa.Array:
    """The text as an ordered category, if each name is a different number."""
    if numbers.type == text.type or len(numbers.unique()) != len(text.unique()):
        return text
    if numbers.null_count > text.null_count:
        return text
    names = text.take(pc.sort_indices(numbers)).unique().drop_null()
    return pa.DictionaryArray.from_arrays(pc.index_in(text, names), names, ordered=True)


def _truths(parts: Parts) -> list[pa.Array] | None:
    truth = f"{spelling.TRUE}|{spelling.FALSE}"
    if not all(_any_filled(p.cells) and all_match(p.cells, truth) for p in parts):
        return None
    return [part.cells.cast(pa.bool_()) for part in parts]


def _as_it_looks(text: Text) -> Text:
    """Text with one way to store each accented letter, and one kind of space."""
    if not pc.string_is_ascii(text).false_count:
        return text
    return pc.replace_substring_regex(normalized(text, "NFC"), r"\p{Zs}", " ")


def _any_filled(column: pa.Array) -> bool:
    return column.null_count < len(column)
