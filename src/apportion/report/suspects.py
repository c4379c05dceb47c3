"""The rows whose labels are most in doubt, beside their nearest neighbours, cut to fit a page."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from apportion.cleaning.reviewed import Review
from apportion.cleaning.slices import Division
from apportion.core.arrays import Array, Floats, Ints
from apportion.data.previews import Previews
from apportion.neighbours.graph import nearest_rows
from apportion.report import wording

if TYPE_CHECKING:
    from PIL.Image import Image

MOST, _FEWEST, _NEIGHBOURS = 50, 10, 3
_MOST_COLUMNS = 20
_CELL, _TEXT = 40, 500  #: characters: of a cell, and of all the free text of a row
_SIDE = 96  #: pixels


@dataclass(frozen=True)
class Column:
    """A column beside the labels."""

    name: str
    kind: str  #: "number", "text" for free text, or "name" for all else


@dataclass(frozen=True)
class Row:
    """A training row. A cell is its text, and any number to sort it by."""

    id: Any
    label: Any
    picture: str | None
    cells: list[tuple[str, float | None]]


@dataclass(frozen=True)
class Suspect:
    """A row in doubt."""

    row: Row
    suggested: Any
    chance: float
    value: float | None
    neighbours: list[Row]

    @property
    def change(self) -> str:
        """From the label to the suggestion."""
        return f"{wording.datum(self.row.label)} → {wording.datum(self.suggested)}"


@dataclass(frozen=True)
class Suspects:
    """The leading flagged rows, or if there are few, the most doubtful ones."""

    lines: list[Suspect]
    columns: list[Column]
    holds: list[str]  #: which of "features", "texts" and "pictures" it shows
    left_out: int  #: feature columns for which there is no room

    @classmethod
    def of(
        cls, review: Review, values: Floats | None, sources: Sequence[Division], features: bool
    ) -> Suspects:
        """The `sources` are shown even without the `features`."""
        problem = review._problem
        worst = review.order[: np.clip(review.flagged.sum(), _FEWEST, MOST)]
        train = problem.data.train
        near = nearest_rows(
            train.X, _NEIGHBOURS, train.take(worst).X, metric=problem.model.knn.metric,
            keys=train.own_keys, hidden=(train.own_keys[worst], train.own_keys),
            positions=train.positions,
        ).rows  # fmt: skip
        shown = np.union1d(worst, near[near >= 0])
        cells = {one.name: one.names[one.of_row[shown]] for one in sources}
        previews = Previews.of(problem.given, problem.coding.encoding) if features else None
        given, texts, pictures = _features(previews, shown)
        cells |= {name: column for name, column in given.items() if name not in cells}
        columns = [Column(name, _kind(cells[name], name in texts)) for name in cells]
        room = {"text": max(_CELL, _TEXT // max(len(texts), 1))}
        rows = {
            row: Row(
                review.ids[row],
                review.labels[row],
                pictures and _data_url(pictures[at]),
                [_cell(cells[one.name][at], room.get(one.kind, _CELL)) for one in columns],
            )
            for at, row in enumerate(shown)
        }
        lines = [
            Suspect(
                rows[row],
                review.suggested[row],
                review.chance[row],
                None if values is None or np.isnan(values[row]) else float(values[row]),
                [rows[other] for other in others if other >= 0],
            )
            for row, others in zip(worst, near, strict=True)
        ]
        kinds = {"features": len(given) - len(texts), "texts": texts, "pictures": pictures}
        holds = [kind for kind, held in kinds.items() if held]
        return cls(lines, columns, holds, previews.width - len(given) if previews else 0)


def _features(previews: Previews | None, rows: Ints) -> tuple[dict[str, Array], Sequence[str], Any]:
    """The columns that fit, free text first; the names of that text; and any pictures."""
    if previews is None:
        return {}, (), None
    cells = previews.cells(rows, _MOST_COLUMNS)
    texts = [name for name in previews.named("text") if name in cells]
    return cells, texts, previews.pictures(rows, _SIDE)


def _kind(cells: Array, is_text: bool) -> str:
    return "text" if is_text else "number" if cells.dtype.kind in "iuf" else "name"


def _cell(item: Any, longest: int) -> tuple[str, float | None]:
    if pd.isna(item) is True:
        return "", None
    is_number = isinstance(item, int | float | np.integer | np.floating)
    return wording.datum(item, longest), float(item) if is_number else None


def _data_url(picture: Image) -> str:
    """As the smaller of two files: PNG suits drawings, and JPEG photographs."""
    files = {"png": io.BytesIO(), "jpeg": io.BytesIO()}
    picture.info.clear()  # such as a colour profile, or where a photograph was taken
    for form, file in files.items():
        picture.save(file, form)
    form = min(files, key=lambda one: files[one].tell())
    return f"data:image/{form};base64,{base64.b64encode(files[form].getvalue()).decode()}"
