"""The rules of column types: what is a number, a code, a date, a truth value, a gap or a level.

Frames and files share them. `parsing` brings a file's local spellings into these plain ones.
Patterns suit both `re` and Arrow, which is loaded on first use, since arrays need none of it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.threads import cached_property

#: A column of Arrow strings, in which an empty cell is null.
Text: TypeAlias = Any

NUMBERS, DATES, DURATIONS, TEXT = "numbers", "dates", "durations", "text"
LARGEST = 1e150  #: of numbers; its square is still a float
FEW_CLASSES = 20  #: up to this many whole numbers among labels are classes

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|[+-]?inf(?:inity)?"
WHOLE = r"0|-?[1-9]\d{0,14}"  #: numbers that print as they were typed, even from a spreadsheet
CODE = r"0\d+"  #: such as 007, which is no quantity
TRUE, FALSE = "true", "false"
OFFSET = r"(?:Z|[+-]\d\d(?::?\d\d)?)"
DATE_IN_FIGURES = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
_ISO_DATE = rf"\d{{4}}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?{OFFSET}?)?"

_MARK = "[-?.\N{EN DASH}\N{EM DASH}]"
#: What programs write for "no value" among numbers or dates. Among other text it is a word.
MISSING = rf"n/?a|#n/a|<na>|nan|nat|null|none|\\n|{_MARK}"
#: Those, and what people or failed formulas leave where a number should be.
_PLACEHOLDER = rf"{MISSING}|(?:{_MARK}|[*_])+|n\.?/?a\.?|nil|missing|unknown|tbd|#[\w/]+[!?]?"

_DIGITS = r"\d(?:[\d,.' ]*\d)?"
#: What is meant as a number, though it has separators, a sign of currency or comparison, or a unit.
_NUMBER_LIKE = rf"[-+(<>~≤≥= ]*[$€£¥₹]? ?-?{_DIGITS} ?(?:[%$€£)+]|[a-zµ°][a-z/²³]{{0,7}}\.?)?"
_ORDINAL = r"\d+(?:st|nd|rd|th)"
_FEW_UNITS, _FEW_LEVELS = 5, 12


@dataclass(frozen=True, eq=False)
class Spellings:
    """The distinct cells of a column, how often each occurs, and what each spells.

    Stored hashes of rows depend on `numbers`, `codes` and `dates`, which must never change.
    """

    texts: Text
    counts: Ints

    @classmethod
    def of(cls, cells: Text, counts: Ints | None = None) -> Spellings:
        """Tally the filled cells. Each occurs once, unless `counts` says otherwise."""
        coded = cells.drop_null().dictionary_encode()
        return cls(coded.dictionary, np.bincount(coded.indices, counts).astype(np.int64))

    def match(self, pattern: str) -> Bools:
        """Which texts are this pattern, whatever their case and padding."""
        return np.asarray(matches(self._trimmed, pattern))

    @cached_property
    def numbers(self) -> Floats:
        """NaN for a text that is no plain number. Truth values are 1 and 0."""
        numbers = np.full(len(self.texts), np.nan)
        plain = self.match(NUMBER)
        numbers[plain] = self._trimmed.filter(plain).cast("float64")
        numbers[self.match(TRUE)], numbers[self.match(FALSE)] = 1, 0
        return numbers

    @cached_property
    def codes(self) -> Bools:
        """Which texts are codes such as 007."""
        return self.match(CODE)

    @cached_property
    def dates(self) -> Any:
        """A pandas index; NaT for a text that is no ISO date. In UTC if any names an offset."""
        import pandas as pd

        texts = pd.Series(self._trimmed, dtype="string[pyarrow]").where(self.match(_ISO_DATE))
        dates = pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))
        return dates if self.match(rf".*:\d\d[.\d]*{OFFSET}").any() else dates.tz_localize(None)

    def kind(self, *, allow_codes: bool) -> str:
        """NUMBERS or DATES if every text plainly spells one, and otherwise TEXT."""
        if np.isnan(self.numbers).any():
            return TEXT if self.dates.hasnans else DATES
        return NUMBERS if allow_codes or not self.codes.any() else TEXT

    def strays(self) -> tuple[str, Bools] | None:
        """If most cells are meant as NUMBERS or DATES: which, and the texts that are not plain."""
        import pyarrow.compute as pc

        half = self.counts[~self.match(_PLACEHOLDER)].sum() / 2
        if self.counts[self.match(rf"(?:{DATE_IN_FIGURES})(?:[T ].*)?")].sum() > half:
            return DATES, self.dates.isna()
        plain = self.match(NUMBER)
        dressed = self.match(_NUMBER_LIKE) & ~self.match(_ORDINAL) & ~plain
        units = pc.replace_substring_regex(self.texts.filter(dressed), _DIGITS, "").unique()
        numeric = plain if len(units) > _FEW_UNITS else plain | dressed  # 12A and 14F are codes
        if self.counts[numeric].sum() <= half or self.codes.any() or self.are_levels():
            return None
        return NUMBERS, ~plain

    def are_levels(self) -> bool:
        """Whether words recur among a few numbers, as in 2, 3, 4, 5more. A slip would be rare."""
        if len(self.texts) > _FEW_LEVELS:
            return False
        words = ~self.match(f"{NUMBER}|{_PLACEHOLDER}")
        return self.counts[words].sum() >= max(3 * words.sum(), self.counts.sum() / 50)

    @cached_property
    def _trimmed(self) -> Text:
        import pyarrow.compute as pc

        return pc.utf8_trim_whitespace(self.texts)


def encodable(text: str) -> str:
    """The text without halves of emoji, which JSON and Python can spell and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def matches(text: Text, pattern: str) -> Any:
    """Whether each whole cell matches, whatever its case; null for an empty one."""
    import pyarrow.compute as pc

    return pc.match_substring_regex(text, f"(?i)^(?:{pattern})$")
