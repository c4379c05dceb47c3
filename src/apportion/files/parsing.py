"""Numbers and dates as people spell them in files: 1.234,5 and ($12) and Jan 31, 2024, 1:05 PM."""

from __future__ import annotations

import contextlib
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from apportion.core.errors import InputError, option
from apportion.files.spelling import DATE_IN_FIGURES, MISSING, OFFSET, Text, matches

#: Codes of the most used currencies. Any three capitals would make a price of SKU 12.
_CURRENCY_CODE = (
    "AED|ARS|AUD|BDT|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|"
    "MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_CURRENCY = rf"(?-i:(?:[A-Z]{{1,2}}\$|\p{{Sc}}|(?:{_CURRENCY_CODE})\b))"
_NUMBER_PARTS = (
    rf"(?i)^(?P<open>[-+(]?) ?(?P<before>{_CURRENCY}?) ?(?P<sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' \x{2019}]*[\d.,])?(?:e[-+]?\d+)?|inf(?:inity)?)"
    rf"(?P<close>[-)]?) ?(?P<after>{_CURRENCY}|%|(?-i: [\pL°][\pL/]{{0,7}})|)(?P<last>\)?)$"
)
_GAPS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
#: A number's digits under each decimal mark. With a point, they may be grouped as lakhs too.
SPELLINGS = {
    name: rf"(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+{lakhs})(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+)(?:e[-+]?\d+)?|inf(?:inity)?"
    for name, mark, other, lakhs in [
        ("point", ".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"),
        ("comma", ",", ".", ""),
    ]
}
_TWO_WAYS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"

_MOMENT, _SPAN = pa.timestamp("us"), pa.duration("us")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_DATE = "|".join([
    DATE_IN_FIGURES,
    r"\d\d-\d\d-\d\d|\d\d\.\d\d\.\d\d",
    rf"(?:{_DAY}[- /]{_MONTH}|{_MONTH}[- /]{_DAY}),?[- /](?:\d\d){{1,2}}",
    rf"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|(?:\d{{1,2}}/|{_MONTH}[- ])(?:19|20)\d\d",
])  # fmt: skip
_TIME = r"(?P<time>\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?)\pZ?(?P<half>[ap]m)?"
_DATE_PARTS = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE})"
    rf"(?:(?:T|,? +){_TIME}"
    rf" ?(?P<zone>UTC|GMT|{OFFSET})?)?$"
)
_COMPACT = rf"^(\d{{4}})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)((?:\.\d+)?{OFFSET}?)$"
_DURATION = r"(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<hours>\d{1,6})(?P<rest>:\d\d:\d\d(?:\.\d+)?)"
_PLAIN_FORMATS = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"),
    *("%Y %m", "%m %Y", "%b %Y"),
)
_ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}


@dataclass(frozen=True)
class NumberColumn:
    """A column of one file that is mostly numbers, before its decimal mark is settled."""

    text: Text
    mark: str | None  #: the decimal mark that its own cells prove
    doubt: int | None = None  #: without a proof, the position of a cell that reads two ways
    unit: str = ""
    values: pa.Array | None = None  #: where all cells are plain numbers under `plain_mark`
    plain_mark: str | None = None
    digits: Text | None = None  #: otherwise each number without its sign and unit
    negative: pa.Array | None = None

    @classmethod
    def find(cls, text: Text) -> NumberColumn | None:
        """The column's numbers, or None if it is something else."""
        if numbers := cls._from_plain(text):
            return numbers
        if not _may_hold_numbers(text):
            return None
        text = without_missing(text)
        return cls._from_plain(text) or cls._from_spelled(text)

    @classmethod
    def _from_plain(cls, text: Text) -> NumberColumn | None:
        mark, values = "point", _plain(text)
        if values is None and pc.match_substring(text[:1000], ",").true_count:
            mark, values = "comma", _plain(_with_marks_swapped(text))
        if values is None:
            return None
        if pa.types.is_integer(values.type):
            return cls(text, None, values=values, plain_mark=mark)
        if not all_match(text, rf"{_TWO_WAYS}|[-+]?\d+|nan"):
            return cls(text, mark, values=values, plain_mark=mark)
        return cls(text, None, _first(matches(text, _TWO_WAYS)), values=values, plain_mark=mark)

    @classmethod
    def _from_spelled(cls, text: Text) -> NumberColumn | None:
        unit, digits, negative = _split_alike(text) or _split(text)
        fits = {mark: matches(digits, rule).true_count for mark, rule in SPELLINGS.items()}
        if 2 * max(fits.values()) <= len(text) - text.null_count:
            return None
        mark = None if fits["point"] == fits["comma"] else max(fits, key=fits.__getitem__)
        doubt = None if mark else _first(matches(digits, _TWO_WAYS))
        return cls(text, mark, doubt, unit, digits=digits, negative=negative)

    def read(self, mark: str) -> pa.Array | None:
        """The numbers, or None if some cells are something else."""
        if self.values is not None and (mark == self.plain_mark or self.doubt is None):
            return self.values
        return _plain(self.respelled(mark))

    def respelled(self, mark: str) -> Text:
        """The column with its numbers spelled plainly, and its other cells as they are."""
        digits = self.text if self.digits is None else self.digits
        plain, letters = digits, digits.buffers()[2].to_pybytes()
        for separator in _GAPS + ("," if mark == "point" else "."):
            if separator.encode() in letters:
                plain = pc.replace_substring(plain, separator, "")
        if mark == "comma":
            plain = _with_marks_swapped(plain)
        if self.negative is not None:
            plain = pc.if_else(self.negative, _join("-", plain), plain)
        numeric = matches(digits, f"[-+]?(?:{SPELLINGS[mark]})").fill_null(False)
        return pc.if_else(numeric, plain, self.text)


def read_dates(
    text: Text, order: str | None, describe: Callable[[int], str], *, local: bool = False
) -> tuple[pa.Array, str | None] | None:
    """The column as dates and the order that it took, or None if it is something else.

    Times with a zone become UTC, or stay as the clock showed them if `local`. `describe` says
    what a cell holds and where, for a refusal.
    """
    if pc.match_substring_regex(text.drop_null()[:1000], _COMPACT).true_count:
        text = pc.replace_substring_regex(text, _COMPACT, r"\1-\2-\3T\4:\5:\6\7")
    if (moments := _cast(text, _MOMENT)) is not None:
        return moments, None
    distinct = text.unique().drop_null()
    if not pc.match_substring_regex(distinct[:1000], _DATE_PARTS).true_count:
        return None
    text = without_missing(text)
    found = pc.extract_regex(text, _DATE_PARTS)
    if 2 * found.null_count >= len(text) + text.null_count:
        return None
    dates, times, halves, zones = found.flatten()
    days, order = _days(dates, order, describe)
    moments = pc.add(days, _clock(times, halves))
    if not local:
        moments = pc.subtract(moments, _each(zones, _offset, _SPAN))
    if (unread := _first(pc.and_(moments.is_null(), text.is_valid()))) is not None:
        raise InputError(
            f"{describe(unread)}, which is no date, or not in the order "
            "of the column's other dates. Correct it or empty the cell."
        )
    return moments, order


def read_times(text: Text) -> pa.Array | None:
    """Durations, or times of day as the time since midnight; None for any other column."""
    if all_match(text, f"{_DURATION}|{MISSING}"):
        text = without_missing(text)
        spans = _each(text, _duration, _SPAN)
        return spans if spans.null_count == text.null_count else None
    if not all_match(text, f"{_TIME}|{MISSING}"):
        return None
    text = without_missing(text)
    times = _clock(*pc.extract_regex(text, f"(?i)^{_TIME}$").flatten())
    return times if times.null_count == text.null_count else None


def without_missing(text: Text) -> Text:
    """The column with words such as NA emptied."""
    return pc.if_else(matches(text, MISSING), None, text)


def all_match(text: Text, pattern: str) -> bool:
    """Whether every filled cell matches. Most columns fail within their first cells."""
    return all(not matches(part, pattern).false_count for part in (text[:64], text))


def normalized(text: Text, form: Literal["NFC", "NFKC"]) -> Text:
    """The cells in a normal form of Unicode. Arrow before 26 decomposes, whatever the form."""
    if not pc.string_is_ascii(text).false_count:
        return text
    return _each(text, partial(unicodedata.normalize, form), text.type)


def _cast(text: Text, kind: pa.DataType) -> pa.Array | None:
    """The cells as `kind`, if Arrow reads them all. It is slow to fail, so a few go first."""
    try:
        text[:64].cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _each(text: Text, read: Callable[[str], object], kind: pa.DataType) -> pa.Array:
    """Apply `read` once to each distinct cell."""
    coded = text.dictionary_encode()
    return pa.array([read(cell) for cell in coded.dictionary.to_pylist()], kind).take(coded.indices)


def _split(text: Text) -> tuple[str, Text, pa.Array]:
    """The column's unit, each number without sign and unit, and which are negative."""
    plain = pc.replace_substring_regex(normalized(text, "NFKC"), "[\u2212\u2013]", "-")
    found = pc.extract_regex(plain, _NUMBER_PARTS)
    part = dict(zip(found.type.names, found.flatten(), strict=True))
    signs = _join(part["open"], part["sign"], part["close"], part["last"])
    units = pc.utf8_trim_whitespace(_join(part["before"], part["after"]))
    unit = _commonest(units)
    # A bare number beside dollars is dollars; beside 5% or 3 kg it could be anything.
    fitting = pc.is_in(units, pa.array([unit, ""] if _is_currency(unit) else [unit], units.type))
    usable = pc.and_(fitting, matches(signs, r"[-+]?|\(\)"))
    return unit, pc.if_else(usable, part["digits"], None), matches(signs, r"-|\(\)")


def _split_alike(text: Text) -> tuple[str, Text, pa.Array] | None:
    """The same without capturing, which is slow, if all cells are dressed as the first are."""
    unit = _split(text.drop_null()[:64])[0]
    dress, digits = rf"(?-i:\Q{unit}\E)", rf"\d(?:[\d.,{_GAPS}]*\d)?"
    before, after = rf"(?:-{dress}|{dress} ?-?){digits}", rf"-?{digits}[ \xa0]?{dress}"
    if not all_match(text, f"{before}|{after}" if _is_currency(unit) else after):
        return None
    return unit, pc.utf8_trim(text, f"- \xa0{unit}"), pc.match_substring(text, "-")


def _plain(text: Text) -> pa.Array | None:
    values = _cast(text, pa.float64())
    if values is None or not pc.all(pc.equal(values, pc.floor(values)), min_count=0).as_py():
        return values
    whole = _cast(text, pa.int64())
    return values if whole is None else whole


def _with_marks_swapped(text: Text) -> Text:
    """Commas as points and points as commas, straight on the bytes."""
    valid, offsets, letters = text.buffers()
    swapped = pa.py_buffer(letters.to_pybytes().translate(bytes.maketrans(b",.", b".,")))
    return pa.Array.from_buffers(text.type, len(text), [valid, offsets, swapped], -1, text.offset)


def _may_hold_numbers(text: Text) -> bool:
    """A quick look at cells from all over the column, which spares most text the slow reading."""
    filled = text.drop_null()
    sample = filled[:: len(filled) // 500 + 1]
    return 4 * matches(
        sample, rf"{MISSING}|[-(]?{_CURRENCY}?[^<>a-z]*\p{{Nd}}.*"
    ).true_count >= len(sample)


def _join(*parts: Text | str) -> Text:
    typed = [pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in (*parts, "")]
    return pc.binary_join_element_wise(*typed)


def _commonest(units: Text) -> str:
    counts = {row["values"]: row["counts"] for row in units.drop_null().value_counts().to_pylist()}
    return max(counts, key=lambda unit: (_is_currency(unit), counts[unit]), default="")


def _is_currency(unit: str) -> bool:
    return bool(matches(pa.array([unit]), _CURRENCY).true_count)


def _first(mask: pa.Array) -> int | None:
    return pc.index(mask, True).as_py() if mask.true_count else None


def _days(
    dates: Text, order: str | None, describe: Callable[[int], str]
) -> tuple[pa.Array, str | None]:
    """The days under the order of day, month and year that reads the most of them."""
    readings = {
        name: _each(dates, partial(_day, own + _PLAIN_FORMATS), _MOMENT)
        for name, own in _ORDERS.items()
    }
    fewest = min(days.null_count for days in readings.values())
    best = [name for name, days in readings.items() if days.null_count == fewest]
    if order in best:
        return readings[order], order
    first = readings[best[0]]
    for name in best[1:]:
        if (at := _first(pc.not_equal(first, readings[name]))) is not None:
            meant = {choice: readings[choice][at].as_py() for choice in best}
            choices = (
                f"{option('date_order', choice)} for {day:%d %B %Y}"
                for choice, day in meant.items()
                if day
            )
            raise InputError(
                f"{describe(at)}, and no date in the column shows which part is the day. "
                f"Give {' or '.join(choices)}."
            )
    return first, best[0] if len(best) == 1 else None


def _day(formats: Sequence[str], date: str) -> datetime | None:
    parts = re.findall(r"\d+|(?<![a-z\d])[a-z]{3}", date.lower())
    for spelling in formats:
        if spelling.count("%") == len(parts):
            with contextlib.suppress(ValueError):
                return datetime.strptime(" ".join(parts), spelling)
    return None


def _clock(times: Text, halves: Text) -> pa.Array:
    space = pa.scalar(" ", times.type)
    return _each(pc.binary_join_element_wise(times, halves, space), _time, _SPAN)


def _time(text: str) -> timedelta | None:
    clock, _, half = text.lower().replace(",", ".").partition(" ")
    hours, minutes, seconds = map(float, [*(clock or "0:0").split(":"), "0"][:3])
    if half:
        hours = hours % 12 + 12 * (half == "pm")
    valid = hours <= 24 and minutes < 60 and seconds < 61
    return timedelta(hours=hours, minutes=minutes, seconds=seconds) if valid else None


def _duration(text: str) -> timedelta | None:
    days, hours, rest = re.findall(_DURATION, text.lower())[0]
    within = _time(f"0{rest}")
    return None if within is None else within + timedelta(int(days or 0), hours=int(hours))


def _offset(zone: str) -> timedelta:
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
    return -offset if zone.startswith("-") else offset
