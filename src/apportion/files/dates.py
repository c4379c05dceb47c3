"""Dates as people spell them: 2024-01-31, 31/01/2024 and Jan 31, 2024, with or without a time."""

import contextlib
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from apportion.core.errors import InputError, option
from apportion.files.cells import Text, all_match, cast, each
from apportion.files.numbers import without_missing
from apportion.files.spelling import DATE_IN_FIGURES, MISSING, OFFSET

_MOMENT = pa.timestamp("us")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_DATE = "|".join([
    DATE_IN_FIGURES,
    r"\d\d-\d\d-\d\d|\d\d\.\d\d\.\d\d",
    rf"(?:{_DAY}[- /]{_MONTH}|{_MONTH}[- /]{_DAY}),?[- /](?:\d\d){{1,2}}",
    rf"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|(?:\d{{1,2}}/|{_MONTH}[- ])(?:19|20)\d\d",
])  # fmt: skip
_TIME = r"(?P<time>\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?)\pZ?(?P<half>[ap]m)?"
_PARTS = (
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


def read_dates(
    text: Text, order: str | None, describe: Callable[[int], str], *, local: bool = False
) -> tuple[pa.Array, str | None] | None:
    """The column as dates and the order that it took, or None if it is something else.

    Times with a zone become UTC, or stay as the clock showed them if `local`. `describe` says
    what a cell holds and where, for a refusal.
    """
    if pc.match_substring_regex(text.drop_null()[:1000], _COMPACT).true_count:
        text = pc.replace_substring_regex(text, _COMPACT, r"\1-\2-\3T\4:\5:\6\7")
    if (moments := cast(text, _MOMENT)) is not None:
        return moments, None
    distinct = text.unique().drop_null()
    if not pc.match_substring_regex(distinct[:1000], _PARTS).true_count:
        return None
    text = without_missing(text)
    found = pc.extract_regex(text, _PARTS)
    if 2 * found.null_count >= len(text) + text.null_count:
        return None
    dates, times, halves, zones = found.flatten()
    days, order = _days(dates, order, describe)
    moments = pc.add(days, _clock(times, halves))
    if not local:
        moments = pc.subtract(moments, each(zones, _offset, pa.duration("us")))
    if (unread := pc.and_(moments.is_null(), text.is_valid())).true_count:
        raise InputError(
            f"{describe(pc.index(unread, True).as_py())}, which is no date, or not in the order "
            "of the column's other dates. Correct it or empty the cell."
        )
    return moments, order


def read_times(text: Text) -> pa.Array | None:
    """Durations, or times of day as the time since midnight; None for any other column."""
    if all_match(text, f"{_DURATION}|{MISSING}"):
        text = without_missing(text)
        spans = each(text, _duration, pa.duration("us"))
        return spans if spans.null_count == text.null_count else None
    if not all_match(text, f"{_TIME}|{MISSING}"):
        return None
    text = without_missing(text)
    times = _clock(*pc.extract_regex(text, f"(?i)^{_TIME}$").flatten())
    return times if times.null_count == text.null_count else None


def _days(
    dates: Text, order: str | None, describe: Callable[[int], str]
) -> tuple[pa.Array, str | None]:
    """The days under the order of day, month and year that reads the most of them."""
    readings = {
        name: each(dates, partial(_day, own + _PLAIN_FORMATS), _MOMENT)
        for name, own in _ORDERS.items()
    }
    fewest = min(days.null_count for days in readings.values())
    best = [name for name, days in readings.items() if days.null_count == fewest]
    if order in best:
        return readings[order], order
    first = readings[best[0]]
    for name in best[1:]:
        if (differs := pc.not_equal(first, readings[name])).true_count:
            at = pc.index(differs, True).as_py()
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
    return each(pc.binary_join_element_wise(times, halves, space), _time, pa.duration("us"))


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
