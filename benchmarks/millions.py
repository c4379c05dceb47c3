"""Values without a test set, for more rows than can all meet."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import apportion as ap
from benchmarks.harness import run_sections, table

FEATURES, CLASSES = 128, 20


def flip(X: Any, y: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
    """The rows with a tenth of their labels changed, and which those are."""
    rng, classes = np.random.default_rng(1), y.max() + 1
    flipped = rng.random(len(y)) < 0.1
    return X, (y + flipped * rng.integers(1, classes, len(y))) % classes, flipped


def clusters(rows: int) -> tuple[Any, ...]:
    """Clusters of about 100 rows, each as wide as their centres are spread."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((rows // 100, FEATURES), np.float32)
    own, X = (
        rng.integers(len(centres), size=rows),
        rng.standard_normal((rows, FEATURES), np.float32),
    )
    for start in range(0, rows, 10_000):
        X[start : start + 10_000] += centres[own[start : start + 10_000]]
    return flip(X, rng.integers(CLASSES, size=len(centres))[own])


def data_sets(folder: Any) -> Any:
    yield "Clusters", clusters(100_000)
    noise = np.random.default_rng(0).standard_normal((40_000, FEATURES), np.float32)
    yield "Noise", flip(noise, noise[:, :4].argmax(axis=1))
    if folder:
        adult = pd.read_csv(folder / "adult.csv.gz").drop(columns="split")
        yield "Adult", flip(adult, 1 * adult.pop("income").str.startswith(">").to_numpy())
        with np.load(folder / "mnist_test10k.npz") as digits:
            images, y = digits["X"].reshape(-1, 28, 28), digits["y"]
        moved = [np.roll(images, shift, (1, 2)) for shift in [(0, 0), (0, 2), (2, 0), (2, 2)]]
        yield "MNIST in four positions", flip(np.vstack(moved).reshape(-1, 784), np.tile(y, 4))


def exact(X: Any, y: np.ndarray) -> ap.Valuation:
    return ap.value_data(X, y, test_rows=len(y), progress=False)


def accuracy(arguments: argparse.Namespace) -> None:
    """The default against the exact values, with 10% flipped labels"""

    def rows() -> Any:
        for name, (X, y, flipped) in data_sets(arguments.data):
            both = found, true = ap.value_data(X, y, progress=False), exact(X, y)
            harmful = [ap.verdicts(one) == "harmful" for one in both]
            yield (
                name, f"{len(y):,}", found.recall, np.corrcoef(found.values, true.values)[0, 1],
                *(average_precision_score(flipped, -one.values) for one in both),
                *(f"{(one & flipped).sum():,} of {one.sum():,}" for one in harmful),
            )  # fmt: skip

    scores = ["Average precision", "If exact", "Flipped among the harmful", "If exact"]
    table(["Data", "Rows", "Recall", "Correlation", *scores], rows())


if __name__ == "__main__":
    run_sections(__doc__, accuracy)
