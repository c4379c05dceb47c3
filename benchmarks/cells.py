"""Cell values: outliers found, and errors of the samplers."""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.naive_bayes import GaussianNB

import apportion as ap
from benchmarks.harness import run_sections, table

TRAINING = 400
SEEDS = range(3)


def cancer(seed: int) -> tuple[Any, ...]:
    """The breast-cancer data, standardised and split at random."""
    X, y = load_breast_cancer(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(y))
    X, y = ((X - X.mean(axis=0)) / X.std(axis=0))[order], y[order]
    return X[:TRAINING], y[:TRAINING], X[TRAINING:], y[TRAINING:]


def planted(X: Any, y: Any, kind: str, seed: int) -> tuple[Any, Any]:
    """The table with outliers in 2% of its cells, and the flat positions of those."""
    rng, X = np.random.default_rng(seed), X.copy()
    cells = rng.choice(X.size, X.size // 50, replace=False)
    rows, columns = np.unravel_index(cells, X.shape)
    if kind == "other class":
        means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
        towards = np.sign(means[1 - y[rows], columns] - means[y[rows], columns])
        low, high = np.quantile(X, [0.01, 0.99], axis=0)[:, columns]
        X.flat[cells] = np.where(towards > 0, high, low)
    else:
        least, most = map(float, kind.removesuffix(" sd").split(" to "))
        X.flat[cells] = rng.choice([-1, 1], len(cells)) * rng.uniform(least, most, len(cells))
    return X, cells


def outliers(_: argparse.Namespace) -> None:
    """Outliers in 2% of 400 x 30 breast-cancer cells: the share among the lowest values"""

    def lines() -> Iterator[list[Any]]:
        for kind in "3 to 5 sd", "5 to 10 sd", "other class":
            found = []
            for seed in SEEDS:
                X, y, *test = cancer(seed)
                X, cells = planted(X, y, kind, seed)
                scores = ap.value_cells(X, y, *test, progress=False).values, -np.abs(X)
                values, sizes = (s.ravel().argsort().argsort()[cells] / X.size for s in scores)
                found.append([(values < 0.05).mean(), (values < 0.1).mean(), (sizes < 0.05).mean()])
            yield [kind, *(f"{share:.0%}" for share in np.mean(found, axis=0))]

    table(["outliers", "lowest 5%", "lowest 10%", "largest 5% by distance from the mean"], lines())


def errors(_: argparse.Namespace) -> None:
    """Samplers against exact values, on 400 x 14 breast-cancer cells"""
    X, y, X_test, y_test = cancer(0)
    data = X[:, :14], y, X_test[:50, :14], y_test[:50]
    exact = ap.value_cells(*data, method="exact", progress=False).values

    def lines() -> Iterator[list[Any]]:
        for budget in 120, 896:
            for method in "auto", "permutation":
                runs = [
                    ap.value_cells(*data, method=method, budget=budget, rng=s) for s in range(6)
                ]
                yield [budget, runs[0].column_method, *_accuracy(runs, exact)]

    table(["budget", "columns by", "error / spread", "95% intervals cover"], lines())


def any_model(_: argparse.Namespace) -> None:
    """Orders of rows and columns against exact values: naive Bayes on 10 x 5 cells"""
    X, y, X_test, y_test = cancer(0)
    data = X[:10, :5], y[:10], X_test[:50, :5], y_test[:50]
    value = partial(ap.value_cells, *data, model=GaussianNB(), progress=False)
    exact = value(method="exact").values
    lines = (
        [
            budget,
            *_accuracy(
                [value(method="permutation", budget=budget, rng=s) for s in range(10)], exact
            ),
        ]
        for budget in (20_000, 100_000)
    )
    table(["budget", "error / spread", "95% intervals cover"], lines)


def _accuracy(runs: list[Any], exact: Any) -> tuple[float, str]:
    error = np.sqrt(np.mean([(run.values - exact) ** 2 for run in runs])) / exact.std()
    bounds = np.array([run.interval() for run in runs])
    return float(error), f"{np.mean((bounds[:, 0] <= exact) & (exact <= bounds[:, 1])):.1%}"


if __name__ == "__main__":
    run_sections(__doc__, outliers, errors, any_model)
