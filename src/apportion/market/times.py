"""Dates among the features, which must earn their place in a payout.

Where the test rows are from another time than the owners' rows, a date hands the neighbours' seats
to whoever lies nearest in time, whether or not it says anything about the label.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from apportion.core.arrays import Floats
from apportion.core.columns import dense
from apportion.data.mapped import zeroed
from apportion.market.claims import CLEAR
from apportion.market.variants import against_guessing, seated, with_features
from apportion.neighbours.nearness import KNN
from apportion.valuation.problem import Problem

_BY_CHANCE = 0.01  #: how often test rows from the owners' time are taken to be from another


def shifted_times(problem: Problem) -> list[str]:
    """Those of `Encoding.times` in which the test rows differ. A user's own model keeps them."""
    data, times = problem.data, problem.coding.encoding.times
    if not (times and data.test is not None and isinstance(problem.model.model, KNN)):
        return []
    from scipy.stats import ks_2samp

    def differs(column: int) -> bool:
        cells = (dense(rows.X[:, [column]]).ravel() for rows in (data.train, data.scored))
        return bool(ks_2samp(*cells, method="asymp").pvalue < _BY_CHANCE)

    return [name for name, columns in times.items() if any(map(differs, columns))]


def without_times(problem: Problem, names: Collection[str]) -> Problem:
    """With these of `Encoding.times` 0 throughout, and a note that says so."""
    if not names:
        return problem
    data, encoding = problem.data, problem.coding.encoding
    columns = np.zeros(len(encoding.sources), dtype=bool)
    columns[[column for name in names for column in encoding.times[name]]] = True
    note = (
        f"Ignored {' and '.join(names)}, which would favour the rows nearest in time to the test "
        "rows without clearly improving the predictions. A date counts if given as a number."
    )
    data = with_features(data, zeroed(data.train.X, columns), zeroed(data.scored.X, columns))
    return replace(problem, data=replace(data, notes=(*data.notes, note)))


def idle_times(problem: Problem, names: list[str], n_jobs: int | None) -> list[str]:
    """Those of these times with which the neighbours predict no clearly better."""
    problem = against_guessing(problem)
    weights, plain = problem.data.test_weights, _merits(without_times(problem, names), n_jobs)

    def helps(name: str) -> bool:
        others = [other for other in names if other != name]
        changes = _merits(without_times(problem, others), n_jobs) - plain
        gain = weights @ changes
        return bool(gain > CLEAR * np.linalg.norm(weights * (changes - gain)))

    return [name for name in names if not helps(name)]


def _merits(problem: Problem, n_jobs: int | None) -> Floats:
    """For each test row, whether its neighbours' vote is right, or minus their squared error.

    By the share of correct neighbours, a date would help just by keeping a noisy owner away.
    """
    data, test = problem.data, problem.data.scored
    labels = data.train.y[seated(problem, data.train, test, n_jobs)]
    if data.classes is None:
        return -((labels.mean(axis=1) - test.y) ** 2)
    votes = np.array([(labels == label[:, None]).sum(axis=1) for label in labels.T]).T
    leading = votes == votes.max(axis=1, keepdims=True)
    return (leading & (labels == test.y[:, None])).sum(axis=1) / leading.sum(axis=1)
