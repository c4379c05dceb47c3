"""A problem whose first rows freeze it, so that later rows change no earlier coalition's worth."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from apportion.changing.parts import as_names
from apportion.core.arrays import Array
from apportion.core.errors import InputError, argument, listing, option
from apportion.core.precedence import Precedence
from apportion.data.dataset import Rows
from apportion.data.labels import Labels, spelling_notes
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem


def begun(problem: Problem, y_test: Any) -> Problem:
    """With its own copy of the rows, its score of no data, and its way of training."""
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
    return _frozen(replace(problem.encoded_only(), data=own))


def admitted(problem: Problem, X: Any, y: Any) -> Problem:
    """The problem of these later rows alone, which knows the earlier classes too."""
    coding = problem.coding.including(y)
    data = replace(problem.data, classes=coding.classes, notes=())
    later = holding(replace(problem, data=data, coding=coding), _copied(coding.rows(X, y)))
    _require_same_spelling(later)
    return _frozen(later) if later.options.incremental is None else later


def holding(problem: Problem, rows: Rows, ids: Array | None = None) -> Problem:
    """With these rows as one tier of players. They keep any order of ties that they have."""
    players = Players.among(
        Precedence.parse(len(rows)), np.arange(len(rows)) if ids is None else ids
    )
    return replace(problem, data=replace(problem.data, train=rows), players=players)


def playable(problem: Problem) -> Problem:
    """Rows of one class cannot show whether updates equal refits, and never reach either."""
    if problem.options.incremental is None and _has_one_class(problem):
        return replace(problem, options=replace(problem.options, incremental=False))
    return problem


def for_run(settings: Settings, number: int, **given: Any) -> Settings:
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


def joined_rows(first: Rows, second: Rows) -> Rows:
    """These rows, then those."""
    if isinstance(first.X, np.ndarray):
        X = np.concatenate([first.X, second.X])
    elif hasattr(first.X, "iloc"):
        import pandas as pd

        X = pd.concat([first.X, second.X], ignore_index=True)
    else:
        from scipy.sparse import vstack

        X = vstack([first.X, second.X], format="csr")
    others = ((vars(first)[name], vars(second)[name]) for name in list(vars(first))[1:])
    parts: list[Any] = [None if a is None or b is None else np.append(a, b) for a, b in others]
    return Rows(X, *parts)


def _frozen(problem: Problem) -> Problem:
    game = playable(problem).row_game()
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
