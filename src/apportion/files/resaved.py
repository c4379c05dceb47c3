"""Whether a cell that went through a spreadsheet may still be the one that went in.

Spreadsheets round numbers to what they show, drop leading zeros, swap decimal marks, translate
truth values and make dates of whatever resembles one. None of that counts as a change.
"""

from __future__ import annotations

import math
import re
import zlib
from collections import Counter, defaultdict
from datetime import date, timedelta
from functools import cache, lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from apportion.core.arrays import Bools, Ints
from apportion.files.options import fold
from apportion.files.parsing import SPELLINGS
from apportion.files.spelling import FALSE, MISSING, NUMBER, TRUE
from apportion.files.writing import without_guard

#: Characters that a workbook cannot hold.
UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COMPARED = 10_000  #: characters. A spreadsheet cuts a cell at 32,767
_NUMBERS_SHOWN = 3  #: of a vector
_LONG = 64  #: letters or bytes, beyond which a cell is no name
_SINGLE, _DOUBLE = 1e-7, 1e-14  #: what is lost of a fraction, and of a long whole number
_PLAIN_NUMBERS = {int, float, np.int64, np.float64}  #: most cells, which need no further test

_TRUTHS = {
    **dict.fromkeys([TRUE, "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], "1"),
    **dict.fromkeys([FALSE, "falsch", "faux", "falso", "onwaar"], "0"),
}
_VECTOR = re.compile(rf"\[\s*(?>{NUMBER})(?:[\s,]+(?>{NUMBER}))*\s*\]", re.IGNORECASE)
_MISSING, _NO_DIGIT = re.compile(MISSING), re.compile(r"\D")
_NUMBER = re.compile(r"[-+(\u2212]?[$€£¥]? ?-?([\d.,' \u2019]*\d)(e[-+]?\d+)?[-)]? ?[%$€£¥]?")
_SPELLINGS = {mark: re.compile(spelling) for mark, spelling in SPELLINGS.items()}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_PART = re.compile(rf"\d+|{'|'.join(_MONTHS)}")
_WORD = r"[^\W\d]{3,9}"  #: a month, in any language
_TIME = r"\d+:\d\d[\d:.,]* ?(?:[ap]m)? ?(?:z|utc|[-+][\d:]+)?"
_DATE = re.compile(
    rf"(?:\d{{1,4}}(?:[-/. ]{{1,2}}(?:\d{{1,4}}|{_WORD})){{1,2}}"
    rf"|(?:{'|'.join(_MONTHS)})[a-z]*(?:[-/., ]{{0,2}}\d{{1,4}}){{1,2}})(?:,?[t ]{_TIME})?"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
#: From which spreadsheets count days. Those of old Macs begin later.
_DAY_ZERO, _MOST_DAYS = (date(1899, 12, 30), date(1904, 1, 1)), 2_900_000
_SPAN = re.compile(rf"(?:-?\d+ days?,? \+?)?{_TIME}")


def as_text(cell: Any) -> str:
    """Any value as a cell shows it. A vector shows its first numbers, and an image a checksum."""
    if type(cell) in _PLAIN_NUMBERS:
        return str(cell).removesuffix(".0") if cell == cell else ""
    if isinstance(cell, str):
        if len(cell) <= _LONG or not _VECTOR.fullmatch(cell):
            return cell
        cell = list(map(float, re.findall(NUMBER, cell, re.IGNORECASE)))
    if isinstance(cell, dict):
        return " ".join(filter(None, map(as_text, cell.values())))
    if hasattr(cell, "getpixel") or getattr(cell, "ndim", 0) > 1:
        cell = np.asarray(cell).tobytes()
    elif getattr(cell, "ndim", 0) or isinstance(cell, list) or _is_long_tuple(cell):
        first = (f"{n:.3g}" if isinstance(n, Real) else as_text(n) for n in _first(cell))
        return f"[{', '.join(first)}{', ...' * (len(cell) > _NUMBERS_SHOWN)}]"
    if isinstance(cell, bytes):
        return cell.hex() if len(cell) <= _LONG else f"bytes {zlib.crc32(cell):08x}"
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, np.datetime64 | np.timedelta64):  # as it reads once it is in a frame
        cell = pd.Series([cell]).iloc[0]
    text = str(cell)
    return text.removesuffix(".0" if isinstance(cell, float | np.floating) else " 00:00:00")


def _is_long_tuple(cell: Any) -> bool:
    """Short ones are the ids of a frame with several levels."""
    return isinstance(cell, tuple) and len(str(cell)) > _LONG and isinstance(cell[0], float)


def _first(vector: Any) -> Any:
    first = vector[:_NUMBERS_SHOWN]
    return first.tolist() if hasattr(first, "tolist") else first


@lru_cache(maxsize=1024)  # a queue repeats its few labels
def readings(text: str) -> dict[str, tuple[float, float]]:
    """Under each decimal mark that fits: the number, and how far rounding may have moved it."""
    return _readings(_plain(text))


def agree(saved: str, own: str) -> bool:
    """Whether a spreadsheet could have made the first of the second."""
    if saved == own or (saved := _plain(saved)) == (own := _plain(own)):
        return True
    ranges, numbers = _ranges(saved), _ranges(own)
    if ranges and numbers:
        return any(abs(one - other) <= reach for one, reach in ranges for other, _ in numbers)
    if _SPAN.fullmatch(own):
        return bool(ranges or _SPAN.fullmatch(saved))
    return same_date(saved, own)


def same_date(saved: str, own: str) -> bool:
    """Whether both may spell one day. Either may be a spreadsheet's count of days."""
    saved, own = (_WEEKDAY.sub("", _plain(text)) for text in (saved, own))
    if not _is_date(own):
        saved, own = own, saved
        if not (_is_date(own) and _ranges(saved)):
            return False
    ours = _date_parts(own)
    if ranges := _ranges(saved):
        # A count that was rounded up hides a time late on the day before.
        counts = {count - back for count, reach in ranges for back in (0, reach * (":" in own))}
        days = (zero + timedelta(n) for n in counts if 0 < n < _MOST_DAYS for zero in _DAY_ZERO)
        return any(ours <= _date_parts(day.isoformat()) for day in days)
    theirs = _date_parts(saved)
    return bool(_DATE.fullmatch(saved)) and (ours <= theirs or theirs <= ours)


class Lookup:
    """Finds the cells of a column that a saved cell agrees with, as text or as a number."""

    def __init__(self, cells: Any) -> None:
        self._by_text, plain, ranges = defaultdict(list), cache(_plain), cache(_ranges)
        decimal, read = _are_decimals(cells), []
        for row in np.flatnonzero(~decimal).tolist():
            self._by_text[text := plain(as_text(cells[row]))].append(row)
            read += [(number, row) for number, _ in ranges(text)]
        rows = np.flatnonzero(decimal)
        own = np.asarray(cells[rows] if len(rows) else (), dtype=np.float64)
        grouped = (abs(own) > 1) & (abs(own) < 1000)  # under a decimal comma, 1.234 is 1234
        grouped &= (own.round(3) == own) & (own.round(2) != own)
        pairs = (own, rows), ((1000 * own[grouped]).round(), rows[grouped])
        numbers, places = np.hstack([*pairs, np.reshape(read, (-1, 2)).T])
        order = np.argsort(numbers)
        self._numbers, self._rows = numbers[order], places[order].astype(np.int64)
        self.rows = cache(self._search)

    def _search(self, saved: str) -> Ints:
        found, place = [self._by_text.get(text := _plain(saved), [])], self._numbers.searchsorted
        for number, reach in _ranges(text):
            found.append(self._rows[place(number - reach) : place(number + reach, "right")])
        return np.unique(np.concatenate(found)).astype(np.int64)


def _are_decimals(cells: Any) -> Bools:
    """Which cells are numbers whose text has no exponent, and reads as that very number."""
    if not isinstance(cells, np.ndarray) or not (cells.dtype.kind in "iu" or cells.dtype == float):
        return np.zeros(len(cells), dtype=bool)
    sizes = abs(cells.astype(np.float64))
    return (sizes == 0) | ((sizes >= 1e-4) & (sizes < 1e16))


def _plain(text: str) -> str:
    text = fold(UNWRITABLE.sub(" ", without_guard(text)))[:_COMPARED]
    return "" if _MISSING.fullmatch(text) else _TRUTHS.get(text, text.removesuffix("."))


def _readings(text: str) -> dict[str, tuple[float, float]]:
    if not (found := _NUMBER.fullmatch(text)):
        return {}
    digits, power = found.groups("")
    sign = -1 if {*text.replace("e-", "")} & {*"-(\u2212"} else 1
    read = {}
    for mark, character in ("point", "."), ("comma", ","):
        if _SPELLINGS[mark].fullmatch(digits):
            whole, fraction = (_NO_DIGIT.sub("", part) for part in digits.partition(character)[::2])
            number = float(f"{whole}.{fraction}{power}")
            reach = float(f"0.{'0' * len(fraction)}5{power}")
            read[mark] = sign * number, reach + number * (_SINGLE if number % 1 else _DOUBLE)
    return {mark: pair for mark, pair in read.items() if all(map(math.isfinite, pair))}


def _ranges(text: str) -> set[tuple[float, float]]:
    found = set(_readings(text).values())
    return found | {(number / 100, reach / 100) for number, reach in found if text.endswith("%")}


def _is_date(text: str) -> bool:
    """Whether it looks like one, with no word for its month that we cannot read."""
    return bool(_DATE.fullmatch(text)) and all(map(_DATE_PART.match, re.findall(_WORD, text)[:1]))


def _date_parts(text: str) -> Counter[int]:
    """The day, month and year without its century, in no order."""
    parts = _DATE_PART.findall(re.sub(rf"(?<!\d){_TIME}$", "", text))
    numbers = (int(part) if part.isdigit() else _MONTHS.index(part) + 1 for part in parts)
    return Counter(number % 100 if 1900 <= number < 2100 else number for number in numbers)
