"""Rows that come later: their names, their checks, and their place in a frozen problem.

The first rows freeze the problem, so that later ones change no earlier coalition's worth.
"""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array
from apportion.core.columns import factorize
from apportion.core.errors import InputError, argument, listing, option
from apportion.core.precedence import Precedence
from apportion.data.dataset import Rows
from apportion.data.encoding import Encoding, MatrixEncoding
from apportion.data.inputs import BATCH, read
from apportion.data.labels import Labels, spelling_notes
from apportion.data.players import Players
from apportion.data.prepare import Coding, row_ids
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem

_LEAST_ROWS = 20  #: in a batch, for it to be a surprise
_UNLIKELY = 1e-3


def frozen_problem(problem: Problem, y_test: Any) -> Problem:
    """The problem with its own copy of the rows, its score of no data, and its way of training."""
    data = problem.data
    if data.test is None:
        raise InputError(
            "Data that changes needs test rows, or each new row would change what the old "
            f"ones are worth. Hold some rows out, and give them as {option('X_test')}."
        )
    if data.classes is not None and not np.isin(data.test.y, data.train.y).any():
        Labels.of(y_test, "y_test", len(data.test)).require_among(_labels(problem, data.train))
    _require_same_spelling(problem)
    own = replace(data, train=_copied(data.train), test=_copied(data.test))
    return _with_fixed_options(replace(problem.encoded_only(), data=own))


def batch_problem(problem: Problem, X: Any, y: Any) -> Problem:
    """The problem of these later rows alone, which knows the earlier classes too."""
    coding = problem.coding.including(y)
    data = replace(problem.data, classes=coding.classes, notes=())
    later = with_training_rows(
        replace(problem, data=data, coding=coding), _copied(coding.rows(X, y))
    )
    _require_same_spelling(later)
    return _with_fixed_options(later) if later.options.incremental is None else later


def with_training_rows(problem: Problem, rows: Rows, ids: Array | None = None) -> Problem:
    """With these rows as one tier of players. They keep any order of ties that they have."""
    players = Players.among(
        Precedence.parse(len(rows)), np.arange(len(rows)) if ids is None else ids
    )
    return replace(problem, data=replace(problem.data, train=rows), players=players)


def refitting_if_one_class(problem: Problem) -> Problem:
    """Set to refit for now if its rows have one class, which cannot show that updates are sound."""
    if problem.options.incremental is None and _has_one_class(problem):
        return replace(problem, options=replace(problem.options, incremental=False))
    return problem


def run_settings(settings: Settings, number: int, **given: Any) -> Settings:
    """The settings of one run, with its own draws. Any limit given replaces all the usual ones."""
    given = {name: item for name, item in given.items() if item is not None}
    limits: dict[str, Any] = dict.fromkeys(["budget", "tol", "max_seconds"])
    cleared = limits if given.keys() & limits else {}
    return replace(settings, **cleared | given, rng=settings.rng + (number << 128))


def as_rows(X: Any, y: Any, ids: Any) -> tuple[Any, Any, Any]:
    """The arguments as given; or a single row, known by its single label, as a table of one."""
    if y is None:
        raise InputError("The new rows have no labels. Give them after the features.")
    if np.ndim(y):
        return X, y, ids
    if np.ndim(X) < 2 and hasattr(X, "iloc"):
        X = X.to_frame().T.infer_objects()
    elif np.ndim(X) < 2:
        X = X.reshape(1, -1) if hasattr(X, "reshape") else [X]
    return X, [y], None if ids is None else as_names(ids)


def concatenate_rows(first: Rows, second: Rows) -> Rows:
    """These rows, then those."""
    if isinstance(first.X, np.ndarray):
        X = np.concatenate([first.X, second.X])
    elif hasattr(first.X, "iloc"):
        import pandas as pd

        X = pd.concat([first.X, second.X], ignore_index=True)
    else:
        from scipy.sparse import vstack

        X = vstack([first.X, second.X], format="csr")
    others = ((getattr(first, one.name), getattr(second, one.name)) for one in fields(Rows)[1:])
    parts: list[Any] = [None if a is None or b is None else np.append(a, b) for a, b in others]
    return Rows(X, *parts)


def own_ids(X: Any, ids: Any) -> Array | None:
    """The caller's names for new rows. An index that counts from 0 is none."""
    if ids is False:
        return None
    names = row_ids(X, ids)
    counts = names.dtype.kind == "i" and np.array_equal(names, np.arange(len(names)))
    if ids is None and counts:
        return None
    return require_distinct(names)


def require_distinct(ids: Array) -> Array:
    """The ids, unless one comes twice."""
    codes, distinct = factorize(ids)
    if len(distinct) < len(ids):
        raise InputError(
            f"The ids repeat {listing(distinct[np.bincount(codes) > 1])}. "
            f"Name each row once, with {option('ids')}."
        )
    return ids


def positions_of(wanted: Any, ids: Array, holder: str) -> Array:
    """Where one id, or each of several, is among `ids`."""
    place = {name: at for at, name in enumerate(ids)}
    several = isinstance(wanted, tuple) and wanted not in place
    names = as_names(list(wanted) if several else wanted)
    if names.dtype == bool:
        raise InputError("These are no ids, but a mask. Give the ids that it picks: ids[mask].")
    if unknown := [name for name in names if name not in place]:
        raise InputError(
            f"{holder} has no id {listing(unknown)}. Choose from its ids, {listing(ids)}."
        )
    return np.array([place[name] for name in require_distinct(names)], dtype=np.int64)


def as_names(names: Any) -> Array:
    """One name or several, as an array. A tuple is one name, as in a MultiIndex."""
    if hasattr(names, "__array__"):
        return np.atleast_1d(np.asarray(names))
    single = isinstance(names, str | bytes | tuple) or not hasattr(names, "__iter__")
    items = [names] if single else list(names)
    if all(isinstance(item, int | np.integer) for item in items):
        return np.array(items, dtype=None if items else np.int64)
    return np.fromiter(items, dtype=object, count=len(items))


def filled_cells(encoding: Encoding, X: Any, rows: Rows) -> dict[str, int]:
    """For each column that may have gaps, how many of a batch's cells hold a value."""
    if isinstance(encoding, MatrixEncoding):
        counts = np.sum(~np.isnan(rows.X), axis=0) if encoding.gaps else ()
        return {str(place): int(count) for place, count in enumerate(counts)}
    from apportion.data.table import as_table

    columns = as_table(read(X, BATCH), encoding.columns, BATCH).columns
    return {str(name): int(column.present.sum()) for name, column in columns.items()}


def assumed_filled(encoding: Encoding, rows: int) -> dict[str, int]:
    """`filled_cells` where nobody counted them: the columns that the model reads count as full."""
    places = () if isinstance(encoding, MatrixEncoding) else encoding.sources
    return {str(encoding.columns[place]): rows for place in places}


def emptied_columns(shares: dict[str, float], filled: dict[str, int], rows: int) -> list[str]:
    """A batch's empty columns, unless chance explains it, given the `shares` filled so far."""
    if rows < _LEAST_ROWS:
        return []
    empty = (name for name, count in filled.items() if not count)
    return [name for name in empty if (1 - shares.get(name, 0)) ** rows < _UNLIKELY]


def refuse_surprises(before: Coding, now: Coding, rows: Rows, emptied: list[str]) -> None:
    """Refuse a batch that has `emptied` columns, or several labels and none that is known."""
    found = [f"has no value in column {listing(emptied)}, unlike earlier ones"] if emptied else []
    if before.classes is not None and now.classes is not None and len(rows) >= _LEAST_ROWS:
        codes = np.unique(rows.y)
        if len(codes) > 1 and codes[0] >= len(before.classes):
            new, known = listing(now.classes[codes]), listing(before.classes)
            found.append(f"has only the new labels {new}, where the stream has {known}")
    if found:
        raise InputError(
            f"This batch {', and '.join(found)}. Correct it or, if that is meant, give "
            f"{option('force', True)}."
        )


def _with_fixed_options(problem: Problem) -> Problem:
    game = refitting_if_one_class(problem).row_game()
    options = replace(problem.options, empty_score=game.empty_score)
    if _has_one_class(problem):
        return replace(problem, options=options)
    data = replace(problem.data, notes=(*problem.data.notes, *game.notes))
    return replace(problem, data=data, options=replace(options, incremental=game.incremental))


def _has_one_class(problem: Problem) -> bool:
    return problem.data.classes is not None and not np.ptp(problem.data.train.y)


def _require_same_spelling(problem: Problem) -> None:
    """Refuse a label that misses a test label by a hair, since no later batch can mend that."""
    if problem.data.classes is None:
        return
    tested = _labels(problem, problem.data.scored).tolist()
    for label in _labels(problem, problem.data.train).tolist():
        if label in tested:
            continue
        if alike := [t for t in tested if spelling_notes(np.array([str(t), str(label)]))]:
            raise InputError(
                f"The label {label!r} is in no test row, and those have {listing(alike)}. "
                f"Write it as the labels of {argument('X_test')} do."
            )


def _labels(problem: Problem, rows: Rows) -> Array:
    assert problem.data.classes is not None
    return problem.data.classes[np.unique(rows.y)]


def _copied(rows: Rows) -> Rows:
    """Rows that stay as they are when the caller reuses its buffer."""
    return replace(rows, X=rows.X.copy())
