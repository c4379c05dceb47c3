"""The flagged rows of a review, as a table for people to decide on."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from apportion.core.arrays import Ints
from apportion.core.columns import dense
from apportion.core.errors import require_count
from apportion.core.subsets import take
from apportion.data.inputs import is_table
from apportion.data.previews import Previews
from apportion.files.folders import as_queued
from apportion.files.options import FileRows
from apportion.files.queue_file import (
    CHANCE,
    DECISION,
    LABEL,
    QUEUES,
    SUGGESTED,
    VALUE,
    heading,
    require_no_decisions,
    save_queue,
)
from apportion.files.resaved import agree, as_text
from apportion.files.writing import check_output

Review: TypeAlias = Any  #: of `reviewed.py`, whose methods call this module
#: A table or a matrix with more columns than these shows only some.
_WIDEST_TABLE, _WIDEST_MATRIX, _SOME = 200, 100, 20


def queued(review: Review, most: int | None) -> Ints:
    """The positions of the flagged rows, worst first."""
    if most is not None:
        require_count("most", most)
    return review.order[review.flagged[review.order]][:most]


def queue_of(
    review: Review, most: int | None, id_name: str = "id", stored: FileRows | None = None
) -> pd.DataFrame:
    """See `Review.queue`. Rows from a file show their cells as they are `stored` there."""
    rows, problem = queued(review, most), review._problem
    features = _features(previews_of(review), rows)
    labels, suggested = pd.Series(review.labels[rows]), review.suggested[rows]
    if stored is not None and hasattr(stored.X, "iloc"):
        labels = _as_stored(labels, stored.y.iloc[rows])
        features = {
            name: _as_stored(cells, stored.X[name].iloc[rows]) for name, cells in features.items()
        }
    images, id_name = as_queued(problem.given, review.ids, id_name, rows)
    ids = pd.Index(review.ids[rows], name=heading(id_name, ()), tupleize_cols=False)
    taken = [ids.name, getattr(getattr(problem.given, "index", None), "name", None)]
    columns = {
        LABEL: labels,
        SUGGESTED: suggested,
        CHANCE: review.chance[rows],
        VALUE: review.values[rows] if len(rows) else np.zeros(0),
        DECISION: pd.Series([""] * len(rows), dtype=object),
        **{heading(name, taken): cells for name, cells in (features | images).items()},
    }
    return pd.DataFrame({name: pd.Series(cells).set_axis(ids) for name, cells in columns.items()})


def check_queue(path: Path) -> None:
    """Refuse a place that a queue cannot be written to, or not without loss."""
    check_output(path, QUEUES, ())
    require_no_decisions(path)


def write_queue(review: Review, queue: pd.DataFrame, path: Path) -> None:
    """Write what `queue_of` gave."""
    check_queue(path)
    classes, rows = review._problem.data.classes, queued(review, None)[: len(queue)]
    save_queue(
        queue.reset_index(),
        path,
        [] if classes is None else list(map(as_text, classes)),
        partial(previews_of(review).pictures, rows),
    )


def previews_of(review: Review) -> Previews:
    """Its rows as people should see them."""
    return Previews.of(review._problem.given, review._problem.coding.encoding)


def _features(previews: Previews, rows: Ints) -> dict[Any, pd.Series]:
    """Of very many columns, those that tell the rows apart best."""
    if previews.features is None:
        return {}
    if not is_table(previews.features):
        matrix, places = previews.features[rows], np.arange(previews.width)
        if len(places) > _WIDEST_MATRIX:
            is_dense = isinstance(matrix, np.ndarray)
            spread = pd.DataFrame(matrix).nunique() if is_dense else (matrix != 0).sum(axis=0)
            places = _highest(spread)
        some = dense(matrix[:, places])
        return {f"x{place}": pd.Series(cells) for place, cells in zip(places, some.T, strict=True)}
    frame = take(previews.features.frame, rows)
    columns = {
        name: cells.map(as_text) if previews.kinds.get(name, "text") != "text" else cells
        for name, cells in frame.items()
    }
    if len(columns) <= _WIDEST_TABLE:
        return columns
    spread = [c.nunique() if c.dtype.kind in "biuf" else np.inf for c in columns.values()]
    return {name: columns[name] for name in frame.columns[_highest(spread)]}


def _highest(scores: Any) -> Ints:
    return np.sort(np.argsort(-np.ravel(scores), kind="stable")[:_SOME])


def _as_stored(read: pd.Series, stored: pd.Series) -> pd.Series:
    """Numbers stay numbers, so that they sort, unless more than their spelling was lost."""
    texts = stored.map(as_text).astype(object).fillna("")
    same = read.dtype.kind in "biuf" and all(map(agree, map(as_text, read), texts))
    return read if same and not any("%" in text for text in texts) else texts
