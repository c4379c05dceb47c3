"""Types for columns that files hold as text, the same in the training and the test file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from apportion.core.errors import InputError, listing, option
from apportion.core.threads import cached_property
from apportion.files.cells import Cells, Text, all_match, matches, normalized
from apportion.files.dates import read_dates, read_times
from apportion.files.numbers import Numbers, without_missing
from apportion.files.options import Habits, ReadOptions, find_name
from apportion.files.spelling import CODE, NUMBER, PLACEHOLDER, are_levels

_WHOLE = r"0|-?[1-9]\d{0,14}"  #: numbers that print as they were typed, even from a spreadsheet


@dataclass(frozen=True, eq=False)
class Part:
    """The share of a column that one file holds."""

    file: Cells
    name: str
    text: Text

    @cached_property
    def numbers(self) -> Numbers | None:
        return Numbers.find(self.text)

    def describe(self, position: int) -> str:
        cell = self.text[position].as_py()
        return f"Column {self.name!r} holds {cell!r} in {self.file.where(position)}"


class Typist:
    """Reads the parts of one column at a time, as its role demands, and keeps notes."""

    def __init__(self, options: ReadOptions, features: Sequence[Part]) -> None:
        self.notes: list[str] = []
        self.habits: Habits = {name: dict(habit) for name, habit in options.habits.items()}
        self._options = options
        self._features = features  # They show which decimal mark a file uses.

    def habit(self, name: str) -> dict[str, str]:
        """What is known about a column, to read and to add to."""
        return self.habits.setdefault(find_name(name, self._options.habits) or name, {})

    def feature(self, parts: Sequence[Part]) -> list[pa.Array]:
        """Numbers, dates, times, truth values or text. Postcodes such as 02139 are text."""
        habit = self.habit(parts[0].name)
        if habit.get("kind") != "text" and not any(map(_holds_codes, parts)):
            read = self._numbers(parts) or self._dates(parts) or _times(parts) or _truths(parts)
            if read:
                habit["kind"] = "quantity"
                return read
        if habit.setdefault("kind", "text") == "text":
            return _words(parts)
        return [without_missing(part.text) for part in parts]  # a later file may hold only NA

    def text(self, parts: Sequence[Part]) -> list[pa.Array]:
        """Text as typed."""
        return _words(parts)

    def label(self, parts: Sequence[Part]) -> list[pa.Array]:
        """Truth values, or text in which any numbers are spelled plainly. NA is a label."""
        if not all(part.numbers for part in parts):
            return _truths(parts) or _words(parts)
        plain = [pc.coalesce(self._respelled(part), part.text) for part in parts]
        return _words(parts) if _are_levels(plain) else plain

    def id(self, parts: Sequence[Part]) -> list[pa.Array]:
        """Names with their very characters, so that they join back to the file."""
        names = self.name(parts)
        as_typed = self._options.as_stored and names[0].type == parts[0].text.type
        return [part.text for part in parts] if as_typed else names

    def name(self, parts: Sequence[Part]) -> list[pa.Array]:
        """Owners and the like, as they look."""
        if all(all_match(part.text, _WHOLE) for part in parts):
            return [part.text.cast(pa.int64()) for part in parts]
        return _words(parts)

    def tier(self, parts: Sequence[Part]) -> list[pa.Array]:
        """Names as typed, which keep the order of their numbers; or dates."""
        (part,) = parts
        if all_match(part.text, _WHOLE) or not (numbers := self._numbers(parts)):
            return self._dates(parts) or self.name(parts)
        return [_in_order_of(numbers[0], part.text)]

    def calendar(self, parts: Sequence[Part]) -> list[pa.Array]:
        """Dates whose day is the one where they were recorded."""
        return self._dates(parts, local=True) or self.name(parts)

    def _numbers(self, parts: Sequence[Part]) -> list[pa.Array] | None:
        """Numbers. Where words are mixed in, text that a refusal can tell them apart in."""
        telling = (p for p in parts if p.numbers is None or _any_filled(p.numbers.text))
        if (first := next(telling, None)) is None or first.numbers is None:
            return None
        values = [p.numbers.read(self._mark(p)) if p.numbers else None for p in parts]
        if any(part is None for part in values):
            values = [self._respelled(part) for part in parts]
            if _are_levels(values) and "kind" not in self.habit(first.name):
                return None
        self._learn_spelling(parts)
        return values

    def _respelled(self, part: Part) -> Text:
        if part.numbers is None:
            return without_missing(part.text)
        return part.numbers.respelled(self._mark(part))

    def _mark(self, part: Part) -> str:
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
            {habit["decimal"]} if "decimal" in (habit := self.habit(part.name)) else set(),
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
            if part.numbers and part.numbers.mark and part.name not in part.file.fractions:
                marks[part.file].add(part.numbers.mark)
        return marks

    def _learn_spelling(self, parts: Sequence[Part]) -> None:
        habit, first = self.habit(parts[0].name), parts[0]
        units = {p.numbers.unit for p in parts if p.numbers} | {habit.get("unit", "")}
        if len(stated := sorted(units - {""})) > 1:
            raise InputError(
                f"Column {first.name!r} has other units in each file ({listing(stated)}). "
                "Convert them to one."
            )
        if stated:
            habit["unit"] = stated[0]
            self.notes.append(f"Column {first.name!r} was read as numbers, in {stated[0]!r}.")
        if first.numbers and first.numbers.mark and first.name not in first.file.fractions:
            habit["decimal"] = first.numbers.mark

    def _dates(self, parts: Sequence[Part], *, local: bool = False) -> list[pa.Array] | None:
        starts = np.cumsum([0, *(len(part.text) for part in parts)])

        def describe(position: int) -> str:
            at = int(np.searchsorted(starts, position, side="right")) - 1
            return parts[at].describe(position - starts[at])

        text = pa.concat_arrays([part.text for part in parts])
        habit = self.habit(parts[0].name)
        known = self._options.date_order or habit.get("date_order")
        dates, order = read_dates(text, known, describe, local=local) or (None, None)
        if dates is None or not _any_filled(dates):
            return None
        if order:
            habit["date_order"] = order
        return [dates[start:end] for start, end in pairwise(starts)]


def _holds_codes(part: Part) -> bool:
    whole = part.numbers and part.numbers.values is not None and part.numbers.mark is None
    return bool(whole and matches(part.text.unique(), CODE).true_count)


def _are_levels(columns: Sequence[Text]) -> bool:
    """Whether respelled numbers turn out to be categories, such as 1 bed, 2 bed and studio."""
    texts, counts = pa.concat_arrays(columns).drop_null().value_counts().flatten()
    return are_levels(np.asarray(counts), ~np.asarray(matches(texts, f"{NUMBER}|{PLACEHOLDER}")))


def _times(parts: Sequence[Part]) -> list[pa.Array] | None:
    times = [read_times(part.text) for part in parts]
    return times if all(t is not None for t in times) and any(map(_any_filled, times)) else None


def _in_order_of(numbers: pa.Array, text: Text) -> pa.Array:
    """The text as an ordered category, if each name is a different number."""
    if numbers.type == text.type or len(numbers.unique()) != len(text.unique()):
        return text
    if numbers.null_count > text.null_count:
        return text
    names = text.take(pc.sort_indices(numbers)).unique().drop_null()
    return pa.DictionaryArray.from_arrays(pc.index_in(text, names), names, ordered=True)


def _truths(parts: Sequence[Part]) -> list[pa.Array] | None:
    if not all(_any_filled(p.text) and all_match(p.text, "true|false") for p in parts):
        return None
    return [part.text.cast(pa.bool_()) for part in parts]


def _words(parts: Sequence[Part]) -> list[pa.Array]:
    return [_as_it_looks(part.text) for part in parts]


def _as_it_looks(text: Text) -> Text:
    """Text with one way to store each accented letter, and one kind of space."""
    if not pc.string_is_ascii(text).false_count:
        return text
    return pc.replace_substring_regex(normalized(text, "NFC"), r"\p{Zs}", " ")


def _any_filled(column: pa.Array) -> bool:
    return column.null_count < len(column)
