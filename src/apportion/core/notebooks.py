"""A result as a notebook shows it."""

from html import escape
from itertools import islice
from typing import Any

from apportion.core.arrays import Array
from apportion.core.printing import printable, shortened

#: The most that a notebook shows: lines and their characters, then rows and those of a cell.
_LINES, _LINE_WIDTH, _ROWS, _CELL_WIDTH = 40, 400, 10, 40


def as_html(summary: str, columns: dict[str, Array]) -> str:
    """The summary, whose first line is a title, and the first rows of the columns."""
    lines = summary.split("\n")
    if len(lines) > _LINES:
        lines[_LINES:] = ["  ..."]
    title, *rest = (_html(line, _LINE_WIDTH) for line in lines)
    text = "\n".join([f"<strong>{title}</strong>", *rest])
    return f'<div><pre style="white-space: pre-wrap">{text}</pre>{_preview(columns)}</div>'


def _preview(columns: dict[str, Array]) -> str:
    """The first rows, as a table that opens on a click."""
    if not columns:
        return ""
    count = len(next(iter(columns.values())))
    head = "".join(f"<th>{name}</th>" for name in columns)
    rows = islice(zip(*columns.values(), strict=True), _ROWS)
    cells = ("".join(f"<td>{_html(cell, _CELL_WIDTH)}</td>" for cell in row) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return (
        f"<details><summary>{min(count, _ROWS)} of the {count:,} rows of to_frame()</summary>"
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></details>"
    )


def _html(item: Any, width: int) -> str:
    """Short text that is no markup, also to the notebook's MathJax, which pairs dollar signs."""
    text = printable(f"{item:.4g}" if isinstance(item, float) else str(item)[: width + 1])
    return escape(shortened(text, width)).replace("$", "<span>$</span>")
