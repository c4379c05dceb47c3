"""Numbers as people spell them: 1,234.5 and 1.234,5 and (12) and $3."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from apportion.files.cells import Text, all_match, cast, matches, normalized
from apportion.files.spelling import CURRENCY_CODE, MISSING

_CURRENCY = rf"(?-i:(?:[A-Z]{{1,2}}\$|\p{{Sc}}|(?:{CURRENCY_CODE})\b))"
_PARTS = (
    rf"(?i)^(?P<open>[-+(]?) ?(?P<before>{_CURRENCY}?) ?(?P<sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' \x{2019}]*[\d.,])?(?:e[-+]?\d+)?|inf(?:inity)?)"
    rf"(?P<close>[-)]?) ?(?P<after>{_CURRENCY}|%|(?-i: [\pL°][\pL/]{{0,7}})|)(?P<last>\)?)$"
)
_GAPS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


def _spelling(mark: str, other: str) -> str:
    thousands = rf"[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+"
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}"
    whole = rf"\d+|{thousands}" + (f"|{lakhs}" if other == "," else "")
    return rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf(?:inity)?"


_SPELLINGS = {"point": _spelling(".", ","), "comma": _spelling(",", ".")}
_TWO_WAYS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


@dataclass(frozen=True)
class Numbers:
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
    def find(cls, text: Text) -> Numbers | None:
        """The column's numbers, or None if it is something else."""
        if numbers := cls._from_plain(text):
            return numbers
        if not _may_hold_numbers(text):
            return None
        text = without_missing(text)
        return cls._from_plain(text) or cls._from_spelled(text)

    @classmethod
    def _from_plain(cls, text: Text) -> Numbers | None:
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
    def _from_spelled(cls, text: Text) -> Numbers | None:
        unit, digits, negative = _split_alike(text) or _split(text)
        fits = {mark: matches(digits, rule).true_count for mark, rule in _SPELLINGS.items()}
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
        for separator in _GAPS + _other(mark):
            if separator.encode() in letters:
                plain = pc.replace_substring(plain, separator, "")
        if mark == "comma":
            plain = _with_marks_swapped(plain)
        if self.negative is not None:
            plain = pc.if_else(self.negative, _join("-", plain), plain)
        numeric = matches(digits, f"[-+]?(?:{_SPELLINGS[mark]})").fill_null(False)
        return pc.if_else(numeric, plain, self.text)


def without_missing(text: Text) -> Text:
    """The column with words such as NA emptied."""
    return pc.if_else(matches(text, MISSING), None, text)


def _split(text: Text) -> tuple[str, Text, pa.Array]:
    """The column's unit, each number without sign and unit, and which are negative."""
    plain = pc.replace_substring_regex(normalized(text, "NFKC"), "[\u2212\u2013]", "-")
    found = pc.extract_regex(plain, _PARTS)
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
    values = cast(text, pa.float64())
    if values is None or not pc.all(pc.equal(values, pc.floor(values)), min_count=0).as_py():
        return values
    whole = cast(text, pa.int64())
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


def _other(mark: str) -> str:
    return "," if mark == "point" else "."


def _first(mask: pa.Array) -> int | None:
    return pc.index(mask, True).as_py() if mask.true_count else None
