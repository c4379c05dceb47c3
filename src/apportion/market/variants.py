"""The forms that a problem takes for a payout: to be scored, and to be searched for copies."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from apportion.core.arrays import Ints
from apportion.data.dataset import Dataset, Rows, balance
from apportion.data.inputs import TEST, TRAINING
from apportion.data.prepare import fit_encoding
from apportion.models.adapters import GameOptions, adapt
from apportion.models.scores import takes_weights
from apportion.neighbours.graph import nearest_rows
from apportion.neighbours.nearness import KNN
from apportion.valuation.problem import Problem

_RANGES = 5  #: into which a continuous target is cut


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
    data = with_features(data, X, X_test)
    return replace(problem, data=data, coding=coding, model=adapt(None), options=GameOptions())


def with_features(data: Dataset, X: Any, X_test: Any) -> Dataset:
    """The same rows, with these features."""
    test = data.test and replace(data.test, X=X_test)
    return replace(data, train=replace(data.train, X=X), test=test)


def seated(problem: Problem, rows: Rows, queries: Rows | None, n_jobs: int | None) -> Ints:
    """Each query's neighbours among the rows, in a `measurable` problem. None means the rows."""
    knn = problem.model.knn
    count = max(min(knn.k, len(rows) - 1), 1)
    return nearest_rows(
        rows.X, count, queries and queries.X, metric=knn.metric, keys=rows.own_keys, n_jobs=n_jobs
    ).rows
