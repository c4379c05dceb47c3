"""The features, each with an input, a call, a command line and its rivals.

Importing this loads no heavy library, so that a process's memory is that of its own case.
"""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

import apportion as ap
from apportion.models.named import named_model
from benchmarks.survey import workloads
from benchmarks.survey.workloads import Workload, arrays, of, table

ALONE = "train.csv --label label"
CSV = f"{ALONE} --test test.csv"
BACKGROUND, COALITIONS = 50, 2048


class Case(NamedTuple):
    feature: str
    workload: Workload
    call: Callable | None
    command: str | None
    rivals: Sequence[tuple[str, dict]] = ()
    remark: Callable = lambda data, result: ""  #: on the call's result, for the terminal
    warm_up: Callable = lambda data: None  #: before the clock starts


def beside(rival, **options):
    """A function of `rivals`, by its name."""
    return [(rival, options)]


def made(module, name, **parameters):
    """What makes an estimator, without loading its library yet."""
    return lambda: getattr(import_module(module), name)(**parameters)


def zoo(name):
    return import_module("benchmarks.model_zoo").MODELS[name]


def values(data, **options):
    return ap.value_data(*data.rows, **options)


def neighbours(**options):
    return lambda data: values(data, model=ap.KNN(**options))


def untested(feature, rows, command, rivals):
    def call(data):
        return ap.value_data(data.X, data.y)

    def remark(data, result):
        ranks = 1 + np.flatnonzero(np.load(data.folder / "flipped.npy")[result.values.argsort()])
        precision = np.mean(np.arange(1, len(ranks) + 1) / ranks)
        return f"Average precision {precision:.3f}, recall of the graph {result.recall}"

    return Case(feature, of(workloads.many_clusters, rows, 0, 128), call, command, rivals, remark)


def fitted_values(data):
    ap.value_data(*map(np.asarray, data.rows), model=data.model)


def oob(data, **options):
    ap.value_data(np.asarray(data.X), data.y, method="oob", **options)


def lineage(data):
    values(data, groups=data.owner, after={child: [child // 2] for child in range(2, 12)})


def refitted(feature, workload, name, flags, budget, rivals=None, **options):
    def call(data):
        values(data, model=zoo(name), budget=budget, scale=True, **options)

    rivals = rivals or beside("pydvl_refits", model=name, evaluations=budget)
    command = flags and f"value {CSV} {flags} --budget {budget}"
    return Case(f"{feature}, {budget:,} evaluations", workload, call, command, rivals)


def on_two_workers(workload, budget):
    """Refits of a tree. The workers have been started, as by an earlier call."""

    def call(data, n_jobs=2, budget=budget):
        values(data, model=zoo("tree"), budget=budget, scale=True, n_jobs=n_jobs)

    feature, rivals = f"Tree, two workers, {budget:,} evaluations", beside("one_worker", call=call)
    return Case(feature, workload, call, None, rivals, warm_up=partial(call, budget=500))


def review(data, *trusted):
    return ap.review(data.X, data.y, *trusted, holdout=0)


def reviewed(feature, workload, file=ALONE, **options):
    command = f"review {file} --holdout 0 --out queue.xlsx"
    return Case(feature, workload, review, command, beside("cleanlab_labels", **options))


def report(data):
    ap.write_report(data.folder / "page.html", *data.rows)


def paid(workload):
    def call(data):
        ap.pay(*data.rows, owners=data.owner, amount=10_000)

    command = f"pay {CSV} --owner owner --amount 10000"
    return Case("Pay", workload, call, command, beside("numpy_and_search", valuations=6))


def stream(data, batches):
    flow = ap.Stream(data.X_test, data.y_test)
    for rows in np.array_split(np.arange(len(data.y)), batches):
        flow.append(data.X[rows[0] : rows[-1] + 1], data.y[rows])


def dynamic(data):
    rows = data.X[:-5], data.y[:-5], data.X_test, data.y_test
    flow = ap.Dynamic(*rows, model=zoo("naive Bayes"), budget=20_000)
    for row in range(len(data.y) - 5, len(data.y)):
        flow.add(data.X[row : row + 1], data.y[row : row + 1])


def explained(feature, workload, flags, rivals, **options):
    def call(data):
        ap.explain(data.model, np.asarray(data.X_test), np.asarray(data.X)[:BACKGROUND], **options)

    command = flags and f"explain {CSV} --rows {workload.tests} {flags}"
    return Case(feature, workload, call, command, rivals)


def sampled(feature, workload, model, method, rival):
    flags = f"--model {model} --method {method} --budget {COALITIONS}"
    return explained(feature, workload, flags, beside(rival), method=method, budget=COALITIONS)


def weights_of(data):
    return abs(data.X[:, 0])


def any_game(data, **options):
    weights = weights_of(data)
    ap.shapley(ap.Game(lambda members: np.sqrt(weights[members].sum()), len(weights)), **options)


NUMPY, ALL_PAIRS = beside("numpy_values"), beside("numpy_all_pairs")
PERMUTATIONS = partial(beside, "pydvl_refits", model="5-NN")
SMALL, MEDIUM = of(table, 1000, 200, 10), of(table, 50_000, 600, 20)
MIXED = (3, 5, 8, 12, 50, 500)
LIGHTGBM = made("lightgbm", "LGBMClassifier", verbose=-1)
BOOSTER = made("lightgbm", "LGBMClassifier", n_estimators=300, verbose=-1)
FOREST = made("sklearn.ensemble", "RandomForestClassifier", random_state=0)
LINEAR = made("sklearn.linear_model", "LinearRegression")
NETWORK = made("sklearn.neural_network", "MLPRegressor", early_stopping=True, random_state=0)
SAVED = "--model model.txt --output raw"

# fmt: off
CASES = {
    "values-small": Case("Values", SMALL, values, f"value {CSV}", NUMPY),
    "values-main": Case("Values", of(arrays, 100_000, 1000, 64), values, "value data.npz",
                        NUMPY + beside("pydvl_neighbours")),
    "values-million": Case("Values", of(arrays, 10**6, 1000, 64), values, "value data.npz", NUMPY),
    "values-one": Case("Values", of(arrays, 500_000, 1, 32), values, "value data.npz", NUMPY),
    "float32": Case("float32, cosine", of(arrays, 50_000, 600, 1024, dtype=np.float32),
                    neighbours(metric="cosine"), "value data.npz --metric cosine",
                    beside("numpy_values", metric="cosine")),
    "tiers": Case("Categories, tiers", of(table, 50_000, 600, 12, levels=MIXED, tier=100),
                  lambda data: values(data, tiers=data.tier), f"value {CSV} --tier tier", NUMPY),
    "regression": Case("Regression", of(table, 50_000, 600, 20, classes=None), values,
                       f"value {CSV}", NUMPY),
    "weighted": Case("Weighted neighbours", MEDIUM, neighbours(weights="distance"),
                     f"value {CSV} --weights distance", NUMPY),
    "radius": Case("Radius", MEDIUM, neighbours(radius=4), f"value {CSV} --radius 4", NUMPY),
    "precomputed": Case("Precomputed", of(workloads.distances, 50_000, 600, 0),
                        neighbours(metric="precomputed"), None, beside("numpy_precomputed")),
    "votes": Case("Votes", of(table, 20_000, 600, 20, classes=10),
                  lambda data: values(data, model=zoo("5-NN"), scale=True),
                  f"value {CSV} --model knn-vote", PERMUTATIONS(evaluations=20_000)),
    "text": Case("Text", of(workloads.text, 10_000, 600, 30), values, f"value {CSV}",
                 beside("numpy_values", metric="cosine")),
    "vectors": Case("Vectors", of(workloads.vectors, 50_000, 600, 384), values,
                    "value train.parquet --label label --test test.parquet",
                    beside("numpy_values", metric="cosine")),
    "images": Case("Images", of(workloads.images, 10_000, 600, 784), values,
                   "value train --test test", NUMPY),
    "untested": untested("No test rows", 30_000, None, ALL_PAIRS + beside("cleanlab_values")),
    "graph": untested("No test rows, graph", 100_000, "value data.npz", ALL_PAIRS),
    "graph-million": untested("No test rows, graph", 1_000_000, None, ALL_PAIRS),
    "owners": Case("1,000 owners", of(table, 50_000, 600, 20, owner=1000),
                   lambda data: values(data, groups=data.owner), f"value {CSV} --group owner",
                   PERMUTATIONS(evaluations=20_000)),
    "lineage": Case("Lineage", of(table, 5000, 600, 20, owner=14), lineage,
                    f"value {CSV} --group owner "
                    + " ".join(f"--after {child}={child // 2}" for child in range(2, 12)),
                    PERMUTATIONS(evaluations=20 * 14)),
    "core-owners": Case(
        "Least core, 50 owners", of(table, 5000, 600, 20, owner=50),
        lambda data: values(data, groups=data.owner, rule="least_core", budget=5000),
        f"value {CSV} --group owner --rule least_core --budget 5000",
        PERMUTATIONS(evaluations=5000)),
    "trees-small": Case("LightGBM values", of(table, 2000, 500, 20, LIGHTGBM), fitted_values,
                        f"value {CSV} --model lightgbm", beside("fit")),
    "trees": Case("LightGBM values", of(table, 200_000, 2000, 20, LIGHTGBM, classes=2),
                  fitted_values, f"value {CSV} --model lightgbm", beside("fit")),
    "trees-forest": Case("Forest values", of(table, 10_000, 1000, 20, FOREST), fitted_values,
                         f"value {CSV} --model forest", beside("fit")),
    "blame": Case("Blame", of(table, 200_000, 20, 20), lambda data: ap.blame(*data.rows),
                  f"blame {CSV}", NUMPY),
    "blame-trees": Case("LightGBM blame", of(table, 30_000, 20, 20, LIGHTGBM),
                        lambda data: ap.blame(*map(np.asarray, data.rows), model=data.model),
                        f"blame {CSV} --model lightgbm", beside("fit")),
    "oob": Case("Data-OOB, 144 trees", of(table, 10_000, 0, 20), partial(oob, budget=146),
                f"value {ALONE} --method oob --budget 146", beside("pydvl_oob", bags=144)),
    "oob-fitted": Case("Data-OOB, a fitted forest", of(table, 10_000, 0, 20, FOREST),
                       lambda data: oob(data, model=data.model), None,
                       beside("pydvl_oob", bags=100, fitted=True)),
    "oob-forest": Case("Data-OOB, with a forest's fit", of(table, 10_000, 0, 20),
                       lambda data: oob(data, model=FOREST()),
                       f"value {ALONE} --model forest --method oob", beside("pydvl_oob", bags=100)),
    "classwise": refitted("Class-wise", of(table, 200, 300, 20), "naive Bayes",
                          "--model naive-bayes --method classwise", 10_000,
                          beside("pydvl_classwise", orders=50), method="classwise"),
    "refits": refitted("Tree", of(table, 500, 300, 20), "tree", "--model tree --n-jobs 1", 2000,
                       n_jobs=1),
    "workers": on_two_workers(of(table, 500, 300, 20), 2000),
    "workers-long": on_two_workers(of(table, 200, 200, 20), 20_000),
    "logistic": refitted("Logistic", of(table, 2000, 500, 20, classes=2), "logistic regression",
                         "--model logistic", 20_000),
    "logistic-wide": refitted("Logistic", of(table, 1000, 300, 768, classes=2),
                              "logistic regression", None, 1000),
    "logistic-named": Case(
        "`--model logistic`, 3,000 evaluations", of(table, 1000, 300, 768, classes=2),
        lambda data: values(data, model=named_model("logistic", "classification"), budget=3000,
                            scale=True),
        f"value {CSV} --model logistic --budget 3000",
        beside("pydvl_refits", model="logistic regression", evaluations=3000)),
    "ridge": refitted("Ridge", of(table, 5000, 500, 20, classes=None), "ridge", "--model ridge",
                      20_000),
    "review-small": reviewed("Review", of(table, 1000, 0, 10)),
    "review": reviewed("Review", of(table, 30_000, 0, 14, levels=MIXED[:5])),
    "review-evidence": Case(
        "Review, with evidence", of(table, 30_000, 0, 14, levels=MIXED[:5]),
        lambda data: ap.review(data.X, data.y), f"review {ALONE}", beside("cleanlab_labels")),
    "review-large": reviewed("Review", of(table, 200_000, 0, 20, classes=2)),
    "review-targets": reviewed("Review, targets", of(table, 5000, 0, 20, classes=None)),
    "review-text": reviewed("Review, text", of(workloads.text, 5000, 0, 30), model="logistic"),
    "review-trusted": Case(
        "Review, trusted, slices", of(table, 5000, 600, 20, owner=50),
        lambda data: review(data, data.X_test, data.y_test).by(data.owner),
        f"review {CSV} --holdout 0 --by owner", beside("cleanlab_and_refits", refits=0)),
    "apply": Case("Apply", of(workloads.decided, 200_000, 0, 20),
                  lambda data: ap.apply(data.X, data.y, data.folder / "queue.csv"),
                  "apply train.csv queue.csv --label label --out clean.csv",
                  beside("pandas_merge")),
    "prune": Case("Prune", MEDIUM, lambda data: ap.prune(*data.rows), f"prune {CSV}",
                  beside("numpy_and_refits", refits=2)),
    "report": Case("Report", of(table, 20_000, 600, 20), report, f"report {CSV}",
                   beside("cleanlab_and_refits", refits=100)),
    "pay-small": paid(of(table, 2000, 600, 20, owner=10)),
    "pay": paid(of(table, 50_000, 600, 20, owner=50)),
    "stream-first": Case("Stream, first batch", of(table, 5000, 600, 20),
                         partial(stream, batches=1), f"stream stream.npz {CSV}", NUMPY),
    "stream": Case("Stream, 20 batches", of(arrays, 100_000, 600, 20),
                   partial(stream, batches=20), None, beside("numpy_after_each_batch", batches=20)),
    "dynamic": Case("Dynamic, 5 additions", of(table, 300, 300, 20), dynamic, None,
                    beside("pydvl_refits", model="naive Bayes", evaluations=6 * 20_000)),
    "cells": Case("Cells", of(table, 2000, 300, 20),
                  lambda data: ap.value_cells(*data.rows, budget=400), f"cells {CSV} --budget 400",
                  beside("numpy_on_column_sets", sets=400)),
    "explain-one": explained("Explain LightGBM", of(table, 10_000, 1, 14, BOOSTER, classes=2),
                             SAVED, beside("tree_explainers", compared=1), output="raw"),
    "explain": explained("Explain LightGBM", of(table, 10_000, 20_000, 14, BOOSTER, classes=2),
                         SAVED, beside("tree_explainers", compared=100, woodelf=True),
                         output="raw"),
    "explain-pairs": explained(
        "Interactions", of(table, 10_000, 1000, 14, BOOSTER, classes=2), f"{SAVED} --interactions",
        beside("tree_explainers", compared=20, woodelf=True, interactions=True), output="raw",
        interactions=True),
    "explain-forest-one": explained("Explain forest", of(table, 5000, 1, 14, FOREST, classes=2),
                                    None, beside("tree_explainers", compared=1)),
    "explain-forest": explained("Explain forest", of(table, 5000, 500, 14, FOREST, classes=2),
                                "--model forest", beside("tree_explainers", compared=20)),
    "explain-paired": sampled("Explain, paired orders",
                              of(table, 2000, 1, 30, LINEAR, classes=None), "linear",
                              "paired_orders", "shap_kernel"),
    "explain-odd": sampled("Explain, odd", of(table, 1000, 3, 30, NETWORK, classes=None),
                           "mlp", "odd", "oddshap"),
    "game": Case("Any game", of(arrays, 500, 0, 1), partial(any_game, budget=100_000), None,
                 beside("shapiq_game", budget=100_000)),
    "least-core": Case("Least core, exact", of(arrays, 14, 0, 1),
                       partial(any_game, rule="least_core", method="exact"), None,
                       beside("pydvl_least_core", players=14)),
    "hull": Case("Hull", of(arrays, 5000, 0, 2), lambda data: ap.shapley(ap.games.HullArea(data.X)),
                 None, beside("scipy_hulls", permutations=100)),
    "demo": Case("Demo", of(workloads.nothing, 0, 0, 0), None, "demo"),
    "help": Case("`--help`", of(workloads.nothing, 0, 0, 0), None, "--help"),
}
# fmt: on
