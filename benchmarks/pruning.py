"""Pruning: what it does to accuracy and to a minority class."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import apportion as ap
from benchmarks.harness import run_sections, table

TRAIN, TEST, FLIPPED, SEEDS = 4000, 2000, 0.1, 10


def adult_rows(folder: Path, minority: float | None, seed: int) -> tuple[Any, ...]:
    """Shuffled features and labels, and which of the first `TRAIN` labels were flipped."""
    rng = np.random.default_rng(seed)
    rows = pd.read_csv(folder / "adult.csv.gz").drop(columns="split")
    rows = rows.sample(frac=1, random_state=seed, ignore_index=True)
    y = rows.pop(rows.columns[-1]).str.startswith(">").to_numpy(dtype=int, copy=True)
    if minority:
        chance = minority / (1 - minority) * (y == 0).sum() / y.sum()
        kept = (y == 0) | (rng.random(len(y)) < chance)
        rows, y = rows[kept], y[kept]
    flipped = rng.permutation(TRAIN) < FLIPPED * TRAIN
    y[:TRAIN] ^= flipped
    return rows, y, flipped


def adult_outcomes(folder: Path, minority: float | None, seed: int) -> dict[str, list[float]]:
    """Rows dropped, the wrong labels among them, and scikit-learn's 5-NN on all the other rows."""
    X, y, flipped = adult_rows(folder, minority, seed)
    test, unseen = slice(TRAIN, TRAIN + TEST), slice(TRAIN + TEST, None)
    pruning = ap.prune(X[:TRAIN], y[:TRAIN], X[test], y[test], rng=seed)
    numbers = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(sparse_output=False),
    ).fit_transform(X)
    choices = {
        "none": np.ones(TRAIN, dtype=bool),
        "negative value": pruning.valuation.values >= 0,
        "harmful": pruning.keep,
    }
    outcomes = {}
    for name, keep in choices.items():
        model = KNeighborsClassifier().fit(numbers[:TRAIN][keep], y[:TRAIN][keep])
        right = model.predict(numbers[unseen]) == y[unseen]
        recall = right[y[unseen] == 1].mean()
        outcomes[name] = [(~keep).sum(), flipped[~keep].sum(), right.mean(), recall]
    return outcomes


def adult(arguments: argparse.Namespace) -> None:
    """Adult with 10% flipped labels: means over seeds, and the worst seed's change"""

    def lines() -> Iterator[list[str]]:
        for minority in None, 0.05:
            runs = [adult_outcomes(arguments.data, minority, seed) for seed in range(SEEDS)]
            for name in runs[0]:
                found = np.array([run[name] for run in runs])
                count, wrong, accuracy, recall = found.mean(axis=0)
                worst = (found - [run["none"] for run in runs]).min(axis=0)[2:]
                yield [
                    f"{minority or 0.24:.0%}", name, f"{count:.0f}", f"{wrong:.0f}",
                    f"{accuracy:.3f}", f"{worst[0]:+.3f}", f"{recall:.3f}", f"{worst[1]:+.3f}",
                ]  # fmt: skip

    header = "Minority, Dropped, Rows, Flipped, Accuracy, Worst change, Recall, Worst change"
    table(header.split(", "), lines())


def sampled(arguments: argparse.Namespace) -> None:
    """Logistic regression on 500 rows of Adult with 10% flipped labels, on rows never valued"""

    def line(minority: float | None, seed: int) -> list[float]:
        frame, y, flipped = adult_rows(arguments.data, minority, seed)
        X = StandardScaler().fit_transform(frame.select_dtypes("number"))
        test, unseen = slice(TRAIN, TRAIN + 1000), slice(TRAIN + TEST, None)
        model, rows = LogisticRegression(solver="newton-cholesky", tol=1e-8), (X[:500], y[:500])
        pruning = ap.prune(*rows, X[test], y[test], model=model, budget=10_000, rng=seed)
        found = [(~pruning.keep).sum(), flipped[:500][~pruning.keep].sum()]
        for kept in rows, pruning.apply(*rows):
            right = model.fit(*kept).predict(X[unseen]) == y[unseen]
            found += [right.mean(), right[y[unseen] == 1].mean()]
        return found

    header = "Minority, Dropped, Flipped, Accuracy, Recall, Accuracy after, Recall after"
    means = {m: np.mean([line(m, seed) for seed in range(3)], axis=0) for m in (None, 0.05)}
    table(header.split(", "), ([f"{m or 0.24:.0%}", *found] for m, found in means.items()))


if __name__ == "__main__":
    run_sections(__doc__, adult, sampled)
