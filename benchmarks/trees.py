"""One fit of trees: how well it finds flipped labels, and foretells refits."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, log_loss

import apportion as ap
from benchmarks.harness import peer, run_sections, seconds, table

LABELS = {
    "adult": "income", "magic": "target", "satimage": "target", "pol": "target", "fried": "target",
    "phoneme": "class", "german_credit": "default", "bank_marketing": "deposit",
    "telco_churn": "Churn", "mushroom": "type", "letter": "letter",
}  # fmt: skip
TRAIN, TEST, FLIPPED, SEEDS, HALVES = 2000, 1000, 0.1, 3, 100
BOOSTER = LGBMClassifier(n_estimators=60, num_leaves=15, verbose=-1, n_jobs=1)
SAMPLED = clone(BOOSTER).set_params(subsample=0.7, subsample_freq=1)
FOREST = RandomForestClassifier(60, max_features=0.4, random_state=0)
value = partial(ap.value_data, task="classification")


def shuffled_table(folder: Path, name: str, seed: int, most: int = 10**6) -> tuple[Any, Any]:
    """The features and class numbers of one of `LABELS`."""
    if name == "adult":
        rows = pd.read_csv(folder / "adult.csv.gz").drop(columns="split")
    else:
        rows = pd.read_parquet(folder / "benchmark" / f"{name}.parquet")
    rows = rows.sample(min(len(rows), most), random_state=seed, ignore_index=True)
    y = pd.factorize(rows.pop(LABELS[name]).astype(str).str.rstrip("."), sort=True)[0]
    return rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category")), y


def flipped_rows(folder: Path, name: str, seed: int) -> tuple[Any, ...]:
    """Training and test rows, and which training labels are wrong. A small table is split 2:1."""
    X, y = shuffled_table(folder, name, seed, TRAIN + TEST)
    rng, count = np.random.default_rng(seed), len(y) * TRAIN // (TRAIN + TEST)
    wrong = rng.permutation(count) < FLIPPED * count
    noisy = (y[:count] + wrong * rng.integers(1, y.max() + 1, count)) % (y.max() + 1)
    return X[:count], noisy, X[count:], y[count:], wrong


def by_table(header: list[str], measure: Any, folder: Path, seeds: int) -> None:
    """Each table's means over the seeds, and the means of those."""

    def lines() -> Iterator[list[Any]]:
        means = []
        for name in LABELS:
            runs = [measure(*flipped_rows(folder, name, seed)) for seed in range(seeds)]
            means.append(np.mean(runs, axis=0))
            yield [name, *means[-1]]
        yield ["Mean", *np.mean(means, axis=0)]

    table(["Table", *header], lines())


def labels(arguments: argparse.Namespace) -> None:
    """Average precision for flipped labels, with a test set and without"""

    def measure(X: Any, y: Any, X_test: Any, y_test: Any, wrong: Any) -> list[float]:
        found = [value(X, y, X_test, y_test, model=m) for m in (None, BOOSTER, SAMPLED, FOREST)]
        found += [value(X, y, model=model) for model in (None, BOOSTER, FOREST)]
        return [average_precision_score(wrong, -result.values) for result in found]

    tested = ["Neighbours", "Booster", "Row sampling", "Forest"]
    by_table(
        [*tested, "Neighbours alone", "Booster alone", "Forest alone"],
        measure,
        arguments.data,
        SEEDS,
    )


def refits(arguments: argparse.Namespace) -> None:
    """Rank correlation of a random half's summed values with its refitted log loss"""

    def measure(X: Any, y: Any, X_test: Any, y_test: Any, wrong: Any) -> list[float]:
        rng = np.random.default_rng(0)
        halves = np.array([rng.permutation(len(y)) % 2 == 0 for _ in range(HALVES)])
        fits = (clone(BOOSTER).fit(X[half], y[half]) for half in halves)
        scores = [-log_loss(y_test, fit.predict_proba(X_test)) for fit in fits]
        found = [value(X, y, X_test, y_test, model=model) for model in (None, BOOSTER)]
        return [spearmanr(halves @ result.values, scores)[0] for result in found]

    by_table(["Neighbours", "Booster"], measure, arguments.data, SEEDS)


def boostin(arguments: argparse.Namespace) -> None:
    """Against tree-influence's BoostIn, on one-hot columns: average precision, and seconds"""

    def measure(X: Any, y: Any, X_test: Any, y_test: Any, wrong: Any) -> list[float]:
        X, X_test = (pd.get_dummies(rows).fillna(0).to_numpy(np.float32) for rows in (X, X_test))
        rows = {"X": X, "y": y, "X_test": X_test, "y_test": y_test}
        settings = {"n_estimators": BOOSTER.n_estimators, "num_leaves": BOOSTER.num_leaves}
        theirs = peer(arguments.tree_influence, "boostin", settings, **rows)
        ours = partial(value, **rows, model=clone(BOOSTER).fit(X, y))
        precisions = (average_precision_score(wrong, -v) for v in (ours().values, theirs["values"]))
        return [*precisions, seconds(ours), theirs["seconds"]]

    by_table(["Ours", "BoostIn", "Our seconds", "Its seconds"], measure, arguments.data, 1)


if __name__ == "__main__":
    run_sections(__doc__, labels, refits, boostin)
