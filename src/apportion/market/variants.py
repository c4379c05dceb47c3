"""The forms that a problem takes for a payout: to be scored, and to be searched for copies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints, Keys
from apportion.core.columns import factorize
from apportion.data.dataset import Dataset, Rows, balance
from apportion.data.inputs import TEST, TRAINING
from apportion.data.keys import labelled_keys, matrix_keys
from apportion.data.prepare import fit_encoding
from apportion.data.ties import has_repeats
from apportion.models.adapters import GameOptions, adapt
from apportion.models.scores import takes_weights
from apportion.neighbours.nearness import KNN
from apportion.valuation.problem import Problem

_RANGES = 5  #: into which a continuous target is cut
_MOST_COLUMNS = 128  #: of a table whose cells somebody might edit
_WIDTH, _PLACES = 48, 4  #: the numbers that stand for a row's cells, and those that each cell moves
_MOST_BLANK_COLUMNS, _MOST_PATTERNS, _SAMPLE = 256, 8, 20_000
_LEAST_BLANKS, _BLANK_BEYOND = 20, 3  #: rows; and times as many as the test rows would suggest


def against_guessing(problem: Problem) -> Problem:
    """Scored so that no label or target earns for being usual.

    Classes weigh the same. Under `KNN`'s own score a target is right if it lies in the test row's
    range: by squared error, rows that all give the mean would be paid for damping the others.
    """
    data, options = problem.data, problem.options
    plain = options.scoring is None and options.empty_score is None
    if data.classes is None and plain and isinstance(problem.model.model, KNN):
        edges = np.unique(np.quantile(data.scored.y, np.arange(1, _RANGES) / _RANGES))
        train, test = (replace(r, y=np.searchsorted(edges, r.y)) for r in (data.train, data.scored))
        note = (
            "A neighbour counted as right if its target was in the test row's range. The ranges "
            f"meet at {', '.join(f'{edge:.6g}' for edge in edges)}."
        )
        classes, notes = np.arange(len(edges) + 1), (*data.notes, note)
        data = replace(data, train=train, test=data.test and test, classes=classes, notes=notes)
    if data.classes is None or (callable(options.scoring) and not takes_weights(options.scoring)):
        return problem
    weights = balance(data.test_weights, data.scored.y)
    return replace(problem, data=replace(data, test_weights=weights), balanced=True)


def measurable(problem: Problem) -> Problem:
    """Under nearest neighbours, with features between which they can measure."""
    if problem.model.ranks:
        return problem
    data, coding = problem.data, problem.coding
    X, X_test = data.train.X, data.scored.X
    if hasattr(X, "iloc"):
        first = problem.players.first_rows
        encoding = fit_encoding(X, X_test, first_tier=first, contents=problem.contents)
        X, X_test = encoding.transform(X, TRAINING), encoding.transform(X_test, TEST)
        data, coding = replace(data, offset=encoding.offset), replace(coding, encoding=encoding)
    elif isinstance(X, np.ndarray) and np.isnan(X.min() + X_test.min()):
        X, X_test = np.nan_to_num(X), np.nan_to_num(X_test)
    data = _with_features(data, X, X_test)
    return replace(problem, data=data, coding=coding, model=adapt(None), options=GameOptions())


def by_cells(problem: Problem) -> Problem | None:
    """A `measurable` table whose rows are near if they share cells, however far apart the rest.

    Each cell moves its row in a direction of its own, and the farther, the less often the test
    rows agree in its column. So a copy with an edited cell stays near its original.
    """
    data, (source_of, sources) = problem.data, factorize(problem.coding.encoding.sources)
    if not 2 < len(sources) <= _MOST_COLUMNS:
        return None
    train, test = data.train, data.scored
    points, shared = np.zeros((len(train) + len(test), _WIDTH)), False
    for source in range(len(sources)):
        cells = np.concatenate([_cells(rows, source_of == source) for rows in (train, test)])
        shares = np.unique(cells[len(train) :], return_counts=True)[1] / len(test)
        _move(points, cells, source, np.sqrt(abs(np.log(shares @ shares))))
        shared = shared or has_repeats(cells)
    if not shared:
        return None
    data = _with_features(replace(data, offset=0.0), *np.split(points, [len(train)]))
    return replace(problem, data=data, model=adapt(None))


def blanks(problem: Problem) -> tuple[Bools, Ints]:
    """The sets of columns that many rows leave blank, and each row's set or -1.

    A blank is a number that the training rows hold far more often than the test rows do, as a
    filled gap is. Such rows have fewer ways to differ, and would pass for copies of each other
    unless they are compared `without` those columns, in the test rows too.
    """
    X, X_test = problem.data.train.X, problem.data.scored.X
    of_row = np.full(X.shape[0], -1)
    if not isinstance(X, np.ndarray) or X.shape[1] > _MOST_BLANK_COLUMNS:
        return np.zeros(0, dtype=bool), of_row
    sample = X[np.argsort(problem.data.train.feature_keys)[:_SAMPLE]]
    fills = np.full(X.shape[1], np.nan)
    for column, (cells, tested) in enumerate(zip(sample.T, X_test.T, strict=True)):
        values, counts = np.unique(cells, return_counts=True)
        commonest = values[counts.argmax()]
        usual = len(cells) * (np.count_nonzero(tested == commonest) + 1) / len(tested)
        if counts.max() > max(_LEAST_BLANKS, _BLANK_BEYOND * usual):
            fills[column] = commonest
    blank = fills == X
    some = blank.any(axis=1) & ~blank.all(axis=1)
    patterns, counts = np.unique(blank[some], axis=0, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]
    patterns = patterns[common[counts[common] > _LEAST_BLANKS]]
    for at, pattern in enumerate(patterns):
        of_row[(blank == pattern).all(axis=1)] = at
    return patterns, of_row


def without(problem: Problem, columns: Bools) -> Problem:
    """With these columns 0 throughout."""
    X, X_test = (rows.X * ~columns for rows in (problem.data.train, problem.data.scored))
    return replace(problem, data=_with_features(problem.data, X, X_test))


def _cells(rows: Rows, columns: Array) -> Keys:
    return matrix_keys(rows.X[:, np.flatnonzero(columns)])[0]


def _move(points: Floats, cells: Keys, source: int, step: float) -> None:
    for place in range(_PLACES):
        words = labelled_keys(cells, np.array([source * _PLACES + place], np.uint64))
        axes, signs = np.divmod((words % np.uint64(2 * _WIDTH)).astype(np.int64), 2)
        points[np.arange(len(points)), axes] += step * (2 * signs - 1)


def _with_features(data: Dataset, X: Array, X_test: Array) -> Dataset:
    test = data.test and replace(data.test, X=X_test)
    return replace(data, train=replace(data.train, X=X), test=test)
