"""Rows with gaps, and the independent rows by which they are judged.

Such rows have fewer ways to differ, so beside whole test rows they would pass for copies. They are
held against test rows that were given the same gaps. And a row is measured by the cells that it
has, or blanking some would move a copy away from its original.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Bools, Ints
from apportion.core.threads import cached_property
from apportion.data.dataset import Dataset, Rows
from apportion.data.keys import labelled_keys
from apportion.data.mapped import is_dense, zeroed
from apportion.valuation.problem import Problem

_MOST_GUESSED, _SAMPLE = 256, 20_000  #: the columns and rows in which fills are looked for
_MANY, _BEYOND = 20, 3  #: rows; and times as many as the test rows would suggest
#: Each costs searches: patterns whose gaps distances skip, and those that are a kind of their own.
_MOST_SKIPPED, _MOST_KINDS = 32, 8
_STEP = 1.25  #: rows of other patterns are alike if their numbers of cells are within this factor
_MOST_PROBES = 2000


class Probes(NamedTuple):
    """Test rows with the gaps of one kind of training rows."""

    like: Ints  #: those training rows
    tests: Ints  #: which test rows they are
    rows: Rows
    skip: Ints  #: see `Blanks.skip`
    blanked: bool = True  #: if not, they are all the test rows as given


@dataclass(frozen=True, eq=False)
class Blanks:
    """The gaps in the training rows."""

    patterns: Bools  #: (patterns, columns as given), the commonest first
    pattern: Ints  #: each row's
    sources: Ints  #: see `Encoding.sources`

    @classmethod
    def of(cls, problem: Problem) -> Blanks:
        """Those that the encoding filled, and those that the user seems to have."""
        data, encoding = problem.data, problem.coding.encoding
        found, sources = encoding.filled(data.train.X), encoding.sources
        for column, rows in encoding.filled(data.scored.X).items():
            if rows.all() and np.all(found.get(column, False)):  # as a date that is ignored
                del found[column]
        for column, rows in _prefilled(data, np.bincount(sources)[sources] == 1):
            found[sources[column]] = found.get(sources[column], False) | rows
        keys = np.zeros(len(data.train), np.uint64)
        for column in sorted(found):
            keys = labelled_keys(keys, found[column].astype(np.uint64))
        _, first, pattern, counts = np.unique(keys, True, True, True)
        order = np.argsort(-counts, kind="stable")
        patterns = np.zeros((len(first), sources.max() + 1), dtype=bool)
        for column, rows in found.items():
            patterns[:, column] = rows[first[order]]
        return cls(patterns, np.argsort(order)[pattern], sources)

    @cached_property
    def counts(self) -> Ints:
        """How many gaps each row has."""
        return self.patterns.sum(axis=1)[self.pattern]

    @cached_property
    def skip(self) -> Ints:
        """For each row, the pattern that it is measured `without`, or -1."""
        skipped = (self.pattern < _MOST_SKIPPED) & (np.bincount(self.pattern) > 1)[self.pattern]
        return np.where(skipped & (self.counts > 0), self.pattern, -1)

    def without(self, X: Any, pattern: int) -> Any:
        """With the columns of this pattern 0 throughout."""
        return X if pattern < 0 else zeroed(X, self.patterns[pattern, self.sources])

    def probes(self, data: Dataset) -> Iterator[Probes]:
        """For the whole rows the test rows as they are, and others for each kind of gaps."""
        train, test, kind = data.train, data.scored, self._kinds()
        if (whole := np.flatnonzero(kind < 0)).size:
            yield Probes(whole, np.arange(len(test)), test, np.full(len(test), -1), False)
        tests = np.argsort(test.own_keys)[:_MOST_PROBES]
        for one in np.unique(kind[kind >= 0]):
            like, rows = np.flatnonzero(kind == one), test.take(tests)
            donors = np.resize(like[np.argsort(train.own_keys[like])], len(tests))
            X = self._blanked(rows.X, train.X[donors], self.patterns[self.pattern[donors]])
            yield Probes(like, tests, replace(rows, X=X), self.skip[donors])

    def _kinds(self) -> Ints:
        """-1 for a whole row. Each common pattern is a kind, and the rest go by count of cells."""
        columns = len(np.unique(self.sources))
        steps = np.log(columns / np.maximum(columns - self.counts, 0.5)) // np.log(_STEP)
        common = (self.pattern < _MOST_KINDS) & (np.bincount(self.pattern) > _MANY)[self.pattern]
        kind = np.where(common, self.pattern, _MOST_KINDS + steps.astype(np.int64))
        return np.where(self.counts > 0, kind, -1)

    def _blanked(self, X: Any, donors: Any, cells: Bools) -> Any:
        """With these cells filled as they are in the donors."""
        if is_dense(X):
            return np.where(cells[:, self.sources], donors, X)
        from scipy.sparse import csr_array

        blank = csr_array(cells)[:, self.sources]
        return (X - X * blank + donors * blank).sorted_indices()


def _prefilled(data: Dataset, asked: Bools) -> Iterator[tuple[int, Bools]]:
    """Columns whose commonest number is far rarer in the test rows, and the rows that hold it."""
    train, test = data.train, data.scored
    if not is_dense(train.X) or len(asked) > _MOST_GUESSED:
        return
    # Equal rows count once, or a row that is copied often enough would seem to be all gaps.
    different = np.unique(train.feature_keys, return_index=True)[1]
    sample, tested = train.X[different[:_SAMPLE]], test.X[:]
    size = len(sample) * len(train) / len(different)
    for column in np.flatnonzero(asked).tolist():
        values, counts = np.unique(sample[:, column], return_counts=True)
        fill = values[counts.argmax()]
        usual = size * (np.count_nonzero(tested[:, column] == fill) + 1) / len(test)
        if counts.max() > max(_MANY, _BEYOND * usual):
            yield column, train.X[:, np.array([column])].ravel() == fill
