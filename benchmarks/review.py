"""How well `review` finds wrong labels, beside cleanlab, and what acting on its flags wins back."""

import argparse
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import (
    accuracy_score,
    average_precision_score,
    balanced_accuracy_score,
    f1_score,
)

import apportion as ap
from benchmarks.harness import peer, run_sections, table
from benchmarks.trees import LABELS, shuffled_table

TARGETS = {"california_housing": "median_house_value", "concrete": "strength", "diamonds": "price"}
CLEANLAB = ["logistic", "boosting", "forest"]
ROWS, SEEDS, ONE_WAY, SCORED = 4000, range(3), "one way", 7500


class Case(NamedTuple):
    """Rows with spoilt labels, their true ones, and other rows to score on."""

    X: Any
    y: Any
    truth: Any
    X_other: Any
    y_other: Any


class Found(NamedTuple):
    """What one tool makes of a case."""

    suspicion: Any
    flagged: Any

    def scores(self, case: Case) -> list[float]:
        wrong = case.y != case.truth
        return [average_precision_score(wrong, self.suspicion), f1_score(wrong, self.flagged)]


@cache
def spoilt(folder: Path, name: str, seed: int, noise: Any) -> Case:
    """`noise` is the share of labels flipped. One way, 30% of the second class join the first."""
    X, y = shuffled_table(folder, name, seed)
    count, rng = min(ROWS, len(y) * 3 // 4), np.random.default_rng(seed)
    truth, draws = y[:count], rng.permutation(count) / count
    if noise == ONE_WAY:
        first, second = np.argsort(-np.bincount(truth))[:2]
        given = np.where((truth == second) & (draws < 0.3), first, truth)
    else:
        given = (truth + (draws < noise) * rng.integers(1, y.max() + 1, count)) % (y.max() + 1)
    return Case(X[:count], given, truth, X[count:], y[count:])


def numbers(X: pd.DataFrame) -> Any:
    """For cleanlab's models: standardised numbers, and a column for each category."""
    measured = X.select_dtypes("number")
    scaled = ((measured - measured.mean()) / measured.std()).fillna(0)
    return pd.get_dummies(X.assign(**scaled)).to_numpy(float)


def cleanlab(python: Path, X: Any, y: Any, models: list[str]) -> list[Found]:
    answer = peer(python, "cleanlab_labels", {"models": models}, X=numbers(X), y=y)
    return list(map(Found, answer["suspicion"], answer["flagged"]))


@cache
def reviewed(*key: Any) -> ap.Review:
    case = spoilt(*key)
    return ap.review(case.X, case.y, task="classification", holdout=0)


@cache
def all_tools(python: Path, *key: Any) -> list[Found]:
    case, ours = spoilt(*key), reviewed(*key)
    return [Found(ours.chance, ours.flagged), *cleanlab(python, case.X, case.y, CLEANLAB)]


def means(arguments: argparse.Namespace, noise: Any, measure: Callable[..., Any]) -> Iterator[Any]:
    """Each table's name and mean over the seeds, and then the mean of those."""
    found = []
    for name in LABELS:
        keys = [(arguments.data, name, seed, noise) for seed in SEEDS]
        runs = [measure(spoilt(*key), all_tools(arguments.cleanlab, *key), key) for key in keys]
        found.append(np.mean(runs, axis=0))
        yield [name, *found[-1]]
    yield ["Mean", *np.mean(found, axis=0)]


def precision_and_f1(case: Case, tools: list[Found], key: Any) -> Any:
    return np.transpose([tool.scores(case) for tool in tools]).ravel()


HEADER = [f"{score}, {tool}" for score in ("AP", "F1") for tool in ("ours", *CLEANLAB)]


def flips(arguments: argparse.Namespace) -> None:
    """Average precision and F1 with 10% of the labels flipped"""
    table(["Table", *HEADER], means(arguments, 0.1, precision_and_f1))


def untouched(arguments: argparse.Namespace) -> None:
    """The percentage of rows flagged where no label was flipped"""
    lines = means(arguments, 0, lambda case, tools, key: [100 * t.flagged.mean() for t in tools])
    table(["Table", "Ours", *CLEANLAB], lines)


def acting(arguments: argparse.Namespace) -> None:
    """LightGBM on other rows, in percent, after the flagged rows of 10% flips are dealt with"""

    def measure(*key: Any) -> list[list[float]]:
        case, ours = spoilt(*key), reviewed(*key)
        everything = np.ones(len(case.y), dtype=bool)
        mended = np.where(ours.flagged, ours.suggested, case.y)
        fits = [(everything, labels) for labels in (case.truth, case.y, mended)]
        fits += [(~tool.flagged, case.y) for tool in all_tools(arguments.cleanlab, *key)]
        model = LGBMClassifier(verbose=-1, n_jobs=1)
        said = [model.fit(case.X[rows], y[rows]).predict(case.X_other) for rows, y in fits]
        scores = accuracy_score, balanced_accuracy_score
        return [[100 * score(case.y_other, one) for one in said] for score in scores]

    def runs(name: str) -> Any:
        """One seed's accuracy on a few hundred rows is mostly luck, so small tables get more."""
        others = len(spoilt(arguments.data, name, 0, 0.1).y_other)
        seeds = range(max(len(SEEDS), SCORED // others))
        return [measure(arguments.data, name, seed, 0.1) for seed in seeds]

    names = ["True labels", "Kept", "Relabelled", "Dropped", *(f"cleanlab, {m}" for m in CLEANLAB)]
    found = list(map(runs, LABELS))
    for title, most in ("Three seeds", len(SEEDS)), (f"About {SCORED:,} scored rows or more", None):
        plain, balanced = np.mean([np.mean(one[:most], axis=0) for one in found], axis=0)
        won = 100 * (plain - plain[1]) / (plain[0] - plain[1])
        lines = zip(names, *np.char.mod("%.2f", [plain, won, balanced]), strict=True)
        table([title, "Accuracy", "Share won back", "Balanced accuracy"], lines)
        print()


def other_noise(arguments: argparse.Namespace) -> None:
    """Means over the tables under other noise"""
    noises = (0.02, 0.3, ONE_WAY)
    lines = ([str(n), *list(means(arguments, n, precision_and_f1))[-1][1:]] for n in noises)
    table(["Flipped", *HEADER], lines)


def calibration(arguments: argparse.Namespace) -> None:
    """The share that is wrong at each chance, and how often the count's interval holds"""
    middles = [0.2, 0.4, 0.6, 0.8, 0.95]

    def line(noise: Any) -> list[Any]:
        keys = [(arguments.data, name, seed, noise) for name in LABELS for seed in SEEDS]
        wrongs = [spoilt(*key).y != spoilt(*key).truth for key in keys]
        chance, wrong = np.hstack([reviewed(*key).chance for key in keys]), np.hstack(wrongs)
        low, high = np.transpose([reviewed(*key).wrong_interval for key in keys])
        counts = np.array([one.sum() for one in wrongs])
        held = np.mean((low.round() <= counts) & (counts <= high.round()))
        return [str(noise), *(wrong[abs(chance - at) <= 0.05].mean() for at in middles), held]

    table(["Flipped", *map(str, middles), "Interval holds"], map(line, (0.1, 0.02, 0.3, ONE_WAY)))


def regression(arguments: argparse.Namespace) -> None:
    """10% of the targets swapped for another row's"""

    def measure(name: str, seed: int) -> Any:
        rows = pd.read_parquet(arguments.data / "benchmark" / f"{name}.parquet")
        X = rows.sample(min(len(rows), ROWS), random_state=seed, ignore_index=True)
        truth, rng = X.pop(TARGETS[name]).to_numpy(float), np.random.default_rng(seed)
        y = np.where(rng.permutation(len(X)) < len(X) / 10, rng.permutation(truth), truth)
        ours = ap.review(X, y, task="regression", holdout=0)
        theirs = cleanlab(arguments.cleanlab, X, y, ["linear", "boosting"])
        tools = [Found(ours.chance, ours.flagged), *theirs]
        return precision_and_f1(Case(X, y, truth, None, None), tools, None)

    header = [f"{s}, {tool}" for s in ("AP", "F1") for tool in ("ours", "linear", "boosting")]
    lines = ([name, *np.mean([measure(name, seed) for seed in SEEDS], axis=0)] for name in TARGETS)
    table(["Table", *header], lines)


def trusted(arguments: argparse.Namespace) -> None:
    """People's own errors in naming the genre of music"""
    rows = pd.read_parquet(arguments.data / "benchmark" / "noisy_music_majority.parquet")
    X, noisy = rows.drop(columns=["label", "true_label", "split"]), rows["split"] == "train"
    y, truth = pd.factorize(pd.concat([rows["label"], rows["true_label"]]))[0].reshape(2, -1)
    case = Case(X[noisy], y[noisy], truth[noisy], X[~noisy], truth[~noisy])

    def ours(*sure: Any) -> Any:
        found = [ap.review(case.X, case.y, *sure, holdout=0, rng=seed) for seed in SEEDS]
        return np.mean([Found(one.chance, one.flagged).scores(case) for one in found], axis=0)

    theirs = zip(CLEANLAB, cleanlab(arguments.cleanlab, case.X, case.y, CLEANLAB), strict=True)
    lines = [["With trusted rows", *ours(case.X_other, case.y_other)], ["Without", *ours()]]
    table(["", "AP", "F1"], lines + [[f"cleanlab, {m}", *one.scores(case)] for m, one in theirs])


if __name__ == "__main__":
    sections = flips, untouched, acting, other_noise, calibration, regression, trusted
    run_sections(__doc__, *sections)
