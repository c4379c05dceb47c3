"""Small data sets, and games played by refitting scikit-learn with no help from the package."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from apportion.data.prepare import prepare
from apportion.models.adapters import GameOptions, adapt


class Split(NamedTuple):
    X: Any
    y: Any
    X_test: Any
    y_test: Any

    def dataset(self, **options):
        return prepare(*self, first_tier=np.arange(len(self.y)), scale=False, **options)

    def game(self, model, scoring=None, *, test_weights=None, gradient=False, **options):
        model = adapt(model, gradient=gradient)
        data = self.dataset(task=model.task, takes=model.takes, test_weights=test_weights)
        return model.game(data, GameOptions(scoring, **options))

    def fitted(self, model, rows):
        rows = np.sort(rows)
        return clone(model).fit(self.X[rows], self.y[rows])


def blobs(labels=(0, 1), rows=60, features=4, seed=0):
    """Overlapping classes, which take turns in the training and the test rows."""
    rng = np.random.default_rng(seed)
    codes = np.r_[np.arange(rows), np.arange(41)] % len(labels)
    X = rng.normal(size=(len(labels), features))[codes] + rng.normal(size=(len(codes), features))
    y = np.array(labels)[codes]
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def line(rows=40, features=6, seed=0):
    """A noisy linear target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(2, 1, size=(rows + 25, features))
    y = X @ rng.normal(size=features) + rng.normal(size=len(X))
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def shuffled(count, seed=0):
    return np.random.default_rng(seed).permutation(count)


def masks_of(order, sizes):
    return np.argsort(order) < np.asarray(sizes)[:, None]
