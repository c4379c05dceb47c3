"""Plain text for a terminal. Nothing in it is markup, so users' text prints as it is."""

import shutil
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import starmap
from numbers import Integral, Real
from typing import Any

_WIDEST_CELL, _WIDEST_TEXT = 40, 70


def printable(text: Any) -> str:
    """Text with the characters that a terminal would obey spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def counted(count: int, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def table(rows: Sequence[Sequence[Any]], text_columns: int = 1) -> list[str]:
    """Aligned lines: the first `text_columns` to the left, and the numbers to the right."""
    cells = [[shortened(printable(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        spaces = " " * (widths[place] - _width(cell))
        return f"  {cell}{spaces}" if place < text_columns else f"  {spaces}{cell}"

    return ["".join(starmap(padded, enumerate(row))).rstrip() for row in cells]


def with_texts(lines: Sequence[str], texts: Iterable[str] | None) -> list[str]:
    """Each line with the start of its row's free text behind it, if rows have any."""
    if texts is None:
        return list(lines)
    starts = (shortened(printable(" ".join(text.split())), _WIDEST_TEXT) for text in texts)
    return [f"{line}  {start}" for line, start in zip(lines, starts, strict=True)]


def label_text(label: Any) -> Any:
    """A label or a cell, with no more digits than a screen needs."""
    return f"{label:.6g}" if isinstance(label, Real) and not isinstance(label, Integral) else label


def bullets(notes: Iterable[str]) -> list[str]:
    """One wrapped item for each note."""
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    wrapper = textwrap.TextWrapper(
        width, "  - ", "    ", break_long_words=False, break_on_hyphens=False
    )
    return [wrapper.fill(printable(note)) for note in notes]


def _width(text: str) -> int:
    """On a terminal, where an ideograph takes two places and a separate accent none."""
    spacing = (c for c in text if unicodedata.category(c) != "Mn")
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def shortened(cell: str, width: int = _WIDEST_CELL) -> str:
    """No longer than `width`."""
    return cell if len(cell) <= width else f"{cell[: width - 3]}..."
