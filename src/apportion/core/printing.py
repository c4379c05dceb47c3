"""Plain text for a terminal. Nothing in it is markup, so users' text prints as it is."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

_WIDEST_CELL, _WIDEST_TEXT = 40, 70


def printable(text: Any) -> str:
    """Text with the characters that a terminal would obey spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def table(rows: Sequence[Sequence[Any]], text_columns: int = 1) -> list[str]:
    """Aligned lines: the first `text_columns` to the left, and the numbers to the right."""
    cells = [[_shortened(printable(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = "<" * text_columns + ">" * (len(widths) - text_columns)
    layout = "".join(f"  {{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return [layout.format(*row).rstrip() for row in cells]


def with_texts(lines: Sequence[str], texts: Iterable[str] | None) -> list[str]:
    """Each line with the start of its row's free text behind it, if rows have any."""
    if texts is None:
        return list(lines)
    starts = (_shortened(printable(" ".join(text.split())), _WIDEST_TEXT) for text in texts)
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


def _shortened(cell: str, width: int = _WIDEST_CELL) -> str:
    return cell if len(cell) <= width else f"{cell[: width - 3]}..."
