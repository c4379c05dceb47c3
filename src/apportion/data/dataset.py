"""Training and test rows after every check: what the data games are built from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints, Keys
from apportion.core.threads import cached_property
from apportion.data.mapped import is_mapped, selected


@dataclass(frozen=True, eq=False)
class Rows:
    """Labelled rows."""

    #: A finite array of any real type (never copied needlessly), a canonical CSR array, or the
    #: user's pandas frame where the model reads frames itself. For neighbours, also `LazyRows`.
    X: Any
    y: Array  #: positions in `Dataset.classes` (int64), or regression targets (float64)
    #: A hash of each row's features as the user gave them. It ignores the other rows, the order
    #: of named columns and the type that holds a number.
    feature_keys: Keys
    keys: Keys  #: the same with the label as the user gave it: equal for identical rows
    #: A different key for each row, which orders rows at equal distances. Without them `keys` do,
    #: alike for every test row, as in streams and dynamic values of format version 1.
    tie_keys: Keys | None = None
    taken: Ints | None = None  #: the `positions`, once these are a subset

    def __len__(self) -> int:
        return len(self.y)

    @property
    def own_keys(self) -> Keys:
        """The `tie_keys`, or what stands in for them."""
        return self.keys if self.tie_keys is None else self.tie_keys

    @cached_property
    def sorted_feature_keys(self) -> Keys:
        """The `feature_keys`, ascending."""
        return np.sort(self.feature_keys)

    @property
    def all_differ(self) -> bool:
        """Whether no two rows have the same features."""
        return bool((self.sorted_feature_keys[1:] != self.sorted_feature_keys[:-1]).all())

    @property
    def positions(self) -> Ints:
        """Where the rows stand among those that the user gave."""
        return np.arange(len(self)) if self.taken is None else self.taken

    def take(self, rows: Ints, *, lazily: bool = False) -> Rows:
        """Some of the rows. Taken `lazily`, those of a memory-mapped file stay in it."""
        X = selected(self.X, rows) if lazily and is_mapped(self.X) else take_rows(self.X, rows)
        ties = None if self.tie_keys is None else self.tie_keys[rows]
        taken = self.positions[rows]
        return Rows(X, self.y[rows], self.feature_keys[rows], self.keys[rows], ties, taken)

    def head(self) -> Any:
        """The features of the first few rows."""
        return self.take(np.arange(min(len(self), 64))).X


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to value, and rows to score them on."""

    train: Rows
    test: Rows | None  #: None when each training row is scored against the others
    classes: Array | None  #: the labels, sorted before any game is built; None for regression
    #: One per test row (per training row without a test set), summing to 1.
    test_weights: Floats
    #: Length of the vector that standardising subtracted. Features carry the rounding error of
    #: their original size, which decides when two distances count as equal.
    offset: float = 0.0
    notes: tuple[str, ...] = ()  #: what was done to the input, as sentences
    #: Set where `test` was drawn from `train`: how many identical rows each test row stands for.
    test_counts: Floats | None = None
    #: And which training rows are copies. A test row sees neither itself nor its copies.
    copied: Bools | None = None
    prior: Floats | None = None  #: in place of `test_summary`, where the test rows are no sample
    #: Where `test` is a sample of more rows than can all meet: the test weight of each of those.
    all_weights: Floats | None = None

    @property
    def scored(self) -> Rows:
        """The rows that `test_weights` refers to."""
        return self.train if self.test is None else self.test

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return "regression" if self.classes is None else "classification"

    @property
    def is_balanced(self) -> bool:
        """Whether the test weights give each class the same share already."""
        balanced = balance(self.test_weights, self.scored.y)
        return np.allclose(balanced, self.test_weights, rtol=1e-9, atol=0)

    @property
    def unsampled(self) -> Dataset:
        """With all the test rows that a sample of them stands for."""
        if self.all_weights is None:
            return self
        whole = replace(self, test=self.train, test_counts=None, all_weights=None)
        return replace(whole, test_weights=self.all_weights)

    def labels(self, y: Array) -> Array:
        """Coded labels as the user gave them."""
        return y if self.classes is None else self.classes[y]

    def drawn_from(self) -> Ints:
        """Without a test set, the training row that each test row is."""
        keys, first = np.unique(self.train.own_keys, return_index=True)
        return first[np.searchsorted(keys, self.scored.own_keys)]

    def summary(self, y: Array, weights: Floats | None = None) -> Floats:
        """All that a guess knows of some labels: each class's share, or their mean."""
        if self.classes is None:
            return np.array([np.average(y, weights=weights)])
        totals = np.bincount(y, weights, len(self.classes))
        return totals / totals.sum()

    @property
    def test_summary(self) -> Floats:
        """The `summary` of the test labels, from which a model without data guesses."""
        return self.summary(self.scored.y, self.test_weights) if self.prior is None else self.prior

    def weightings(self) -> list[Floats]:
        """The user's test weights; for classes also balanced ones, or equal ones if theirs are."""
        if self.classes is None:
            return [self.test_weights]
        if self.is_balanced:
            counts = 1.0 if self.test_counts is None else self.test_counts
            counted = counts * (self.test_weights > 0)
            return [self.test_weights, counted / counted.sum()]
        return [self.test_weights, balance(self.test_weights, self.scored.y)]

    def hiding_keys(self) -> tuple[Keys, Keys]:
        """Without a test set, a key for each test and training row. Equal ones must not meet."""
        train, test = self.train, self.scored
        assert self.copied is not None
        copies = np.isin(test.keys, train.keys[self.copied])
        own = np.where(copies, test.keys, test.own_keys)
        return own, np.where(self.copied, train.keys, train.own_keys)

    def own_tests(self) -> Ints:
        """For each training row, the test row that it is hidden from, or -1."""
        if self.copied is None:
            return np.full(len(self.train), -1)
        tests, rows = self.hiding_keys()
        order = np.argsort(tests)
        found = order[np.searchsorted(tests[order], rows).clip(max=len(tests) - 1)]
        return np.where(tests[found] == rows, found, -1)

    def guessed(self, summaries: Floats) -> Array:
        """The label or target that each summary predicts. No rounding error breaks a tie."""
        return summaries[..., 0] if self.classes is None else summaries.round(12).argmax(axis=-1)

    def with_tests(self, tests: Ints, *, lazily: bool = False) -> Dataset:
        """With only these of the scored rows as test rows. They must have some weight."""
        weights = self.test_weights[tests] / self.test_weights[tests].max()
        counts = None if self.test_counts is None else self.test_counts[tests]
        test = self.scored.take(tests, lazily=lazily)
        some = replace(self, test=test, test_counts=counts, all_weights=None)
        return replace(some, test_weights=weights / weights.sum())

    @property
    def class_order(self) -> Ints:
        """The classes' codes in the order of their labels."""
        assert self.classes is not None
        return np.argsort(np.array(self.classes.tolist()), kind="stable")

    def with_sorted_classes(self) -> Dataset:
        """Coded as if all classes had come at once."""
        if self.classes is None:
            return self
        codes = np.argsort(order := self.class_order)
        train, test = (replace(rows, y=codes[rows.y]) for rows in (self.train, self.scored))
        return replace(self, train=train, test=test, classes=self.classes[order])

    def identity(self) -> dict[str, Any]:
        """The data's part of `Game.identity`."""
        return {
            "training rows": self.train.keys,
            "test rows": self.scored.keys,
            "test_weights": self.test_weights,
            "scale or layout of the features": (self.offset, self.train.head(), self.scored.head()),
            "task": self.task,
        }


def take_rows(X: Any, rows: Ints | slice) -> Any:
    """Some rows of a matrix, or of a pandas frame."""
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def balance(weights: Floats, labels: Ints) -> Floats:
    """The weights rescaled so that every class that has any weight has the same."""
    totals = np.bincount(labels, weights)
    shares = np.divide(weights, totals[labels], out=np.zeros(len(labels)), where=weights > 0)
    return shares / shares.sum()
