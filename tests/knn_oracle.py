"""Nearest-neighbour utilities straight from their definitions, and small games to try them on."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    tiers: np.ndarray
    k: int

    @property
    def data(self):
        return self[:4]


def random_case(seed, *, ties, classes=2, most=8):
    """Few rows, in tiers that are often smaller than K. No `classes` means regression."""
    rng = np.random.default_rng(seed)
    rows, tests = rng.integers(max(2, classes or 0), most + 1), rng.integers(1, 4)
    points = rng.integers(0, 3, (rows + tests, 2)) if ties else rng.normal(size=(rows + tests, 2))
    if classes is None:
        y = rng.integers(0, 4, rows + tests) * 0.7 + 0.1
    else:
        y = rng.integers(0, classes, rows + tests)
        y[rng.permutation(rows)[:classes]] = np.arange(classes)
    tiers = rng.integers(0, rng.integers(1, 4), rows)
    return Case(points[:rows], y[:rows], points[rows:], y[rows:], tiers, int(rng.integers(1, 6)))


def cases(**options):
    return st.integers(0, 10**6).map(lambda seed: random_case(seed, **options))


def distances(X, point, metric="euclidean"):
    """Rounded, so that distances that are equal on paper compare equal."""
    X, point = np.asarray(X, dtype=float), np.asarray(point, dtype=float)
    if metric == "cosine":
        lengths = np.linalg.norm(X, axis=1) * np.linalg.norm(point)
        return (1 - X @ point / np.where(lengths > 0, lengths, 1)).round(12)
    return np.linalg.norm(X - point, ord=1 if metric == "manhattan" else 2, axis=1).round(12)


def share_at(to, matches, k):
    """Nearer rows hold a seat each, and those at the K-th distance share the rest."""
    if len(to) <= k:
        return matches.sum() / k
    edge = np.sort(to)[k - 1]
    return (matches[to < edge].sum() + (k - (to < edge).sum()) * matches[to == edge].mean()) / k


def share(case, metric="euclidean", weights=None):
    to = [distances(case.X, point, metric) for point in case.X_test]

    def utility(rows):
        pairs = zip(to, case.y_test, strict=True)
        scores = [share_at(d[rows], case.y[rows] == label, case.k) for d, label in pairs]
        return np.average(scores, weights=weights)

    return utility


def predicted(case, score, empty, tie_order=None):
    """The mean of `score(the K nearest targets, the truth)`, with ties broken by `tie_order`."""
    tie_order = np.zeros((len(case.y_test), len(case.y))) if tie_order is None else tie_order
    pairs = zip(tie_order, case.X_test, strict=True)
    ranks = [np.argsort(np.lexsort((ties, distances(case.X, p)))) for ties, p in pairs]

    def utility(rows):
        if not len(rows):
            return empty
        nearest = [rows[np.argsort(rank[rows])[: case.k]] for rank in ranks]
        return np.mean([score(case.y[n], t) for n, t in zip(nearest, case.y_test, strict=True)])

    return utility


def among_twins(case, values):
    """Each value replaced by the mean over the identical rows of its tier."""
    rows = np.column_stack([case.X, case.y, case.tiers])
    return np.array([values[(rows == row).all(axis=1)].mean() for row in rows])


def vote(case, tie_order=None):
    guess = np.bincount(case.y_test).max() / len(case.y_test)
    return predicted(case, lambda y, truth: np.bincount(y).argmax() == truth, guess, tie_order)


def squared_error(case, tie_order=None):
    guess = -np.var(case.y_test)
    return predicted(case, lambda y, truth: -((y.mean() - truth) ** 2), guess, tie_order)
