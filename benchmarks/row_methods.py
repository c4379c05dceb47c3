"""Every way of valuing rows on the eleven tables, and the newer ways against their peers.

python -m benchmarks.row_methods [compare] [review] --data FOLDER
python -m benchmarks.row_methods peers --pydvl PYTHON --shap PYTHON
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import average_precision_score, pairwise_distances
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import apportion as ap
from benchmarks.harness import peer, run_sections, table
from benchmarks.model_zoo import MODELS
from benchmarks.trees import BOOSTER, FOREST, HALVES, LABELS, TRAIN, flipped_rows

FEW, RIDGE = 200, RidgeClassifier()  # the least core takes no more than a few hundred players
HEADER = ["Method", "Rows", "Wrong labels", "Booster's refits", "Ridge's refits", "CPU seconds"]
value = partial(ap.value_data, task="classification", n_jobs=1, progress=False)


class Data(NamedTuple):
    X: Any
    y: Any
    X_test: Any
    y_test: Any

    def as_numbers(self) -> "Data":
        """With standardised numbers and one-hot categories."""
        both = pd.concat([self.X, self.X_test])
        numbers = both.select_dtypes("number").columns
        both = pd.get_dummies(both).astype(float)
        if len(numbers):
            both[numbers] = StandardScaler().fit_transform(both[numbers])
        X, X_test = np.split(both.fillna(0).to_numpy(), [len(self.y)])
        return Data(X, self.y, X_test, self.y_test)


def tested(**options: Any) -> Callable[[Data], Any]:
    return lambda data: value(*data, **options).values


def untested(**options: Any) -> Callable[[Data], Any]:
    return lambda data: value(data.X, data.y, **options).values


def within_radius(data: Data) -> Any:
    """The radius is the median distance from a test row to its 20th nearest row."""
    data = data.as_numbers()
    radius = np.median(np.sort(pairwise_distances(data.X_test[:100], data.X))[:, 19])
    return value(*data, model=ap.KNN(radius=radius)).values


def reviewed(data: Data) -> Any:
    return -ap.review(data.X, data.y, task="classification", n_jobs=1, progress=False).chance


#: By name and number of training rows.
METHODS = {
    ("Neighbours", TRAIN): tested(),
    ("Neighbours, weighted", TRAIN): tested(model=ap.KNN(weights="distance")),
    ("Neighbours in a radius", TRAIN): within_radius,
    ("Neighbours, Beta(16, 1)", TRAIN): tested(rule=ap.Beta(16, 1)),
    ("Neighbours, Banzhaf", TRAIN): tested(rule="banzhaf"),
    ("Neighbours, leave-one-out", TRAIN): tested(rule="loo"),
    ("Neighbours, class-wise", TRAIN): tested(method="classwise", budget=100 * TRAIN),
    ("Trees, booster", TRAIN): tested(model=BOOSTER),
    ("Trees, forest", TRAIN): tested(model=FOREST),
    ("Ridge, Shapley by orders", TRAIN): tested(
        model=RIDGE, method="permutation", budget=100 * TRAIN
    ),
    ("Ridge, class-wise", TRAIN): tested(model=RIDGE, method="classwise", budget=100 * TRAIN),
    ("Ridge, Banzhaf", TRAIN): tested(model=RIDGE, rule="banzhaf", budget=3 * TRAIN),
    ("Ridge, leave-one-out", TRAIN): tested(model=RIDGE, rule="loo"),
    ("Neighbours", FEW): tested(),
    ("Neighbours, least core", FEW): tested(rule="least_core", budget=25 * FEW),
    ("Neighbours, no test set", TRAIN): untested(),
    ("Forest, no test set", TRAIN): untested(model=FOREST),
    ("Data-OOB, the same forest", TRAIN): untested(model=FOREST, method="oob"),
    ("Data-OOB, default", TRAIN): untested(method="oob"),
    ("Review, no test set", TRAIN): reviewed,
}


@joblib.Memory(Path(tempfile.gettempdir(), "row_methods"), verbose=0).cache
def refits(data: Data) -> tuple[Any, list[list[float]]]:
    """Random halves of the rows; with each the booster's log likelihood, and ridge's accuracy."""
    rng, numbers = np.random.default_rng(0), data.as_numbers()
    halves = np.array([rng.permutation(len(data.y)) % 2 == 0 for _ in range(HALVES)])

    def scores(half: Any) -> list[float]:
        booster = clone(BOOSTER).fit(data.X[half], data.y[half])
        true = booster.predict_proba(data.X_test) * (booster.classes_ == data.y_test[:, None])
        ridge = clone(RIDGE).fit(numbers.X[half], data.y[half])
        return [np.log(true.sum(axis=1).clip(1e-6)).mean(), ridge.score(*numbers[2:])]

    return halves, list(map(scores, halves))


def cpu_seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    """What the work returns, and its time on one thread."""
    with threadpool_limits(1):
        start = time.process_time()
        return work(), time.process_time() - start


def measured(folder: Path, name: str, method: tuple[str, int]) -> list[float]:
    """A method's figures on one table."""
    X, y, X_test, y_test, wrong = flipped_rows(folder, name, seed=0)
    data = Data(X[: method[1]], y[: method[1]], X_test, y_test)
    values, seconds = cpu_seconds(partial(METHODS[method], data))
    halves, scores = refits(data)
    sums = halves @ values
    agreement = [spearmanr(sums, some)[0] if np.ptp(sums) else 0 for some in np.transpose(scores)]
    return [average_precision_score(wrong[: method[1]], -values), *agreement, seconds]


def line(folder: Path, method: tuple[str, int]) -> list[Any]:
    """Means over the tables. The median time leaves out what a first call loads."""
    found = np.array([measured(folder, name, method) for name in LABELS])
    means = map("{:.2f}".format, found[:, :3].mean(axis=0))
    return [method[0], f"{method[1]:,}", *means, f"{np.median(found[:, 3]):.2g}"]


def compare(arguments: argparse.Namespace) -> None:
    """Average precision for flipped labels, rank correlation with refits of halves, and time"""
    table(HEADER, (line(arguments.data, method) for method in METHODS))


def review(arguments: argparse.Namespace) -> None:
    """The last line of that table alone"""
    table(HEADER, [line(arguments.data, [*METHODS][-1])])


def peers(arguments: argparse.Namespace) -> None:
    """The same work here and by a peer: CPU seconds, and how far the values differ"""
    X, y = make_classification(5500, n_informative=10, flip_y=0.1, random_state=0)

    def rows(count: int) -> dict[str, Any]:
        return {"X": X[:count], "y": y[:count], "X_test": X[5000:], "y_test": y[5000:]}

    def against(work: Callable[[], Any], theirs: dict[str, Any], fit: float = 0) -> list[Any]:
        work()
        ours, seconds = cpu_seconds(work)
        gaps, total = abs(ours.values - theirs["values"]), theirs["seconds"] + fit
        # Two independent samples differ by 1.41 of the standard errors of either.
        errors = np.sqrt(np.mean(gaps**2) / np.mean(ours.stderr**2)) if gaps.max() > 1e-9 else None
        return [seconds, total, total / seconds, gaps.max(), errors]

    def lines() -> Iterator[list[Any]]:
        bagged = partial(peer, arguments.pydvl, "pydvl_oob", X=X[:5000], y=y[:5000])
        oob = partial(value, X[:5000], y[:5000], method="oob")
        forest = RandomForestClassifier(random_state=0)
        theirs = bagged({"model": "forest", "bags": 100})
        work = partial(oob, model=clone(forest).fit(X[:5000], y[:5000]))
        yield ["Data-OOB, a fitted forest", *against(work, theirs)]
        yield ["The same with its fit", *against(partial(oob, model=forest), theirs, theirs["fit"])]
        theirs, work = bagged({"model": "forest", "bags": 96}), partial(oob, budget=98)
        yield ["Data-OOB, 96 of the default tree", *against(work, theirs, theirs["fit"])]
        for model, bags in ("logistic regression", 96), ("naive Bayes", 96), ("tree", 24):
            theirs = bagged({"model": model, "bags": bags})
            work = partial(oob, model=MODELS[model], budget=bags + 2)
            yield [f"Data-OOB, {bags} of {model}", *against(work, theirs, theirs["fit"])]
            bagging = BaggingClassifier(MODELS[model], bags, random_state=0).fit(X[:5000], y[:5000])
            yield ["The same, fitted already", *against(partial(oob, model=bagging), theirs)]
        cases = [(model, 100, 4) for model in ("logistic regression", "5-NN", "tree", "SVM")]
        for model, count, orders in ("ridge classifier", 6, None), *cases:
            settings = {"model": model, "orders": orders}
            theirs = peer(arguments.pydvl, "pydvl_classwise", settings, **rows(count))
            options = {"model": MODELS[model], "budget": (orders or 2000) * count + 2}
            found = against(partial(value, **rows(count), method="classwise", **options), theirs)
            if orders:
                yield [f"Class-wise, {orders} orders, {model}", *found]
            else:
                yield ["Class-wise, against pyDVL's exact values", None, None, None, *found[3:]]
        # With more rows, a binomial coefficient overflows in shapiq 1.8, and its values go wrong.
        few = rows(1000) | {"X_test": X[5000:5050], "y_test": y[5000:5050]}
        theirs = peer(arguments.shap, "shapiq_neighbours", {"radius": 7}, **few)
        yield ["Radius, shapiq", *against(partial(value, **few, model=ap.KNN(radius=7)), theirs)]
        weights = abs(X[:100, 0]) / 60
        game = ap.Game(lambda members: np.tanh(weights[members].sum()), 100)
        ours = cpu_seconds(partial(ap.shapley, game, rule="least_core", budget=5000))[1]
        theirs = peer(arguments.pydvl, "pydvl_sampled_core", {"budget": 5000}, weights=weights)
        yield ["Least core, 5,000 coalitions", ours, theirs["seconds"], theirs["seconds"] / ours]

    table(["Work", "Ours", "Peer", "Ratio", "Largest gap", "Gaps in standard errors"], lines())


if __name__ == "__main__":
    run_sections(__doc__, compare, review, peers)
