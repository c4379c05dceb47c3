"""The features, each with an input, a call, a command line and a rival."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

import apportion as ap
from benchmarks.survey.workloads import arrays, csv, of, text

CSV = "train.csv --label label --test test.csv"
NPZ = "data.npz"


class Case(NamedTuple):
    feature: str
    input: str
    write: Callable
    call: Callable
    command: str | None
    rival: str
    rival_call: Callable


def rival(name, **options):
    """Imported only by the process that runs it, so that ours does not pay for its libraries."""
    return lambda *given: getattr(import_module("benchmarks.survey.rivals"), name)(
        *given, **options
    )


def model(name):
    return import_module("benchmarks.model_zoo").MODELS[name]


def values(data, **options):
    return ap.value_data(*data.rows, **options)


def exact(name, write, command, rival_options=None, **options):
    call, numpy = partial(values, **options), rival("numpy_values", **rival_options or {})
    return Case("Row values", name, write, call, command and f"value {command}", "NumPy", numpy)


def refitted(feature, name, write, zoo_name, flags, budget, **options):
    def call(data):
        return values(data, model=model(zoo_name), budget=budget, scale=True, **options)

    command = f"value {CSV} {flags} --budget {budget}"
    pydvl = rival("pydvl_refits", model=zoo_name, evaluations=budget)
    return Case(feature, f"{name}, {budget:,} evaluations", write, call, command, "pyDVL", pydvl)


def stream(data, batches=20):
    flow = ap.Stream(data.X_test, data.y_test)
    for X, y in zip(np.array_split(data.X, batches), np.array_split(data.y, batches), strict=True):
        flow.append(X, y)


def dynamic(data, name="naive Bayes"):
    rows = data.X[:-5], data.y[:-5], data.X_test, data.y_test
    flow = ap.Dynamic(*rows, model=name and model(name), budget=20_000)
    for row in range(len(data.y) - 5, len(data.y)):
        flow.add(data.X[row : row + 1], data.y[row : row + 1])


def explain(data, rows):
    fitted = model("least squares").fit(data.X.to_numpy(), data.y)
    ap.explain(fitted, data.X_test.to_numpy()[:rows], data.X.to_numpy()[:50], budget=2048)


def any_game(data, budget):
    weights = abs(data.X[:, 0])
    ap.shapley(
        ap.Game(lambda members: np.sqrt(weights[members].sum()), len(weights)), budget=budget
    )


def curves(data):
    ap.curves(values(data), *data.rows, steps=10, up_to=0.5, repeats=3)


COSINE = {"metric": "cosine"}
MEDIUM = of(csv, 50_000, 600, 20)

# fmt: off
CASES = [
    exact("1,000 x 200 x 10", of(csv, 1000, 200, 10), CSV),
    exact("50,000 x 600 x 20", MEDIUM, CSV),
    exact("1,000,000 x 1,000 x 64", of(arrays, 10**6, 1000, 64), NPZ),
    exact("500,000 x 1 x 32", of(arrays, 500_000, 1, 32), NPZ),
    exact("50,000 x 600 x 1,024 float32, cosine", of(arrays, 50_000, 600, 1024, dtype=np.float32),
          f"{NPZ} --metric cosine", COSINE, model=ap.KNN(**COSINE)),
    exact("50,000 x 600 sparse documents, cosine", of(text, 50_000, 600), None, COSINE,
          model=ap.KNN(**COSINE)),
    exact("50,000 x 600, 12 categories", of(csv, 50_000, 600, 1, [3, 5, 8, 12] * 3), CSV),
    exact("50,000 x 600, up to 5,000 levels", of(csv, 50_000, 600, 4, [5, 50, 500, 5000]), CSV),
    exact("50,000 x 1,000 x 32, 1,000 classes", of(arrays, 50_000, 1000, 32, 1000),
          f"{NPZ} --task classification", task="classification"),
    exact("50,000 x 600 x 20, K = 100", MEDIUM, f"{CSV} --k 100", {"k": 100}, model=ap.KNN(100)),
    exact("50,000 x 600 x 20, Manhattan", MEDIUM, f"{CSV} --metric manhattan",
          {"metric": "manhattan"}, model=ap.KNN(metric="manhattan")),
    Case("Row values", "50,000 x 600 x 20, 5,000 tiers", of(csv, 50_000, 600, 20, tier=5000),
         lambda data: values(data, tiers=data.tier), f"value {CSV} --tier tier",
         "NumPy", rival("numpy_values")),
    Case("Row values", "20,000 x 20, no test set", of(csv, 20_000, 1, 20),
         lambda data: ap.value_data(data.X, data.y), "value train.csv --label label",
         "NumPy", rival("numpy_all_pairs")),
    Case("Regression", "50,000 x 600 x 20", of(csv, 50_000, 600, 20, classes=None), values,
         f"value {CSV}", "NumPy", rival("numpy_values")),
    Case("Votes", "5,000 x 600 x 20, 3 classes", of(csv, 5000, 600, 20),
         lambda data: values(data, model=model("5-NN"), scale=True),
         f"value {CSV} --model knn-vote",
         "pyDVL, one permutation", rival("pydvl_refits", model="5-NN", evaluations=5000)),
    Case("Order weights", "5,000 x 600 x 20", of(csv, 5000, 600, 20),
         lambda data: values(data, order_weights=1 + data.y), None,
         "pyDVL, one permutation", rival("pydvl_refits", model="5-NN", evaluations=5000)),
    Case("Owners", "50,000 x 600 x 20, 1,000 owners",
         of(csv, 50_000, 600, 20, owner=1000),
         lambda data: values(data, groups=data.owner),
         f"value {CSV} --group owner",
         "pyDVL, 20 permutations", rival("pydvl_refits", model="5-NN", evaluations=20_000)),
    refitted("Tree", "500 x 300 x 20", of(csv, 500, 300, 20), "tree", "--model tree", 2000),
    refitted("Logistic", "2,000 x 500 x 20", of(csv, 2000, 500, 20, classes=2),
             "logistic regression", "--model logistic", 40_000),
    refitted("Ridge", "5,000 x 500 x 20", of(csv, 5000, 500, 20, classes=None), "ridge",
             "--model ridge", 20_000),
    Case("Any game", "500 players, 100,000 evaluations", of(arrays, 500, 1, 1),
         partial(any_game, budget=100_000), None, "shapiq", rival("shapiq_game", budget=100_000)),
    Case("Stream", "20 batches of 5,000 x 600 x 20", of(arrays, 100_000, 600, 20), stream, None,
         "NumPy after each batch", rival("numpy_after_each_batch", batches=20)),
    Case("Stream", "First batch, 5,000 x 600 x 20", of(csv, 5000, 600, 20),
         lambda data: ap.Stream(data.X_test, data.y_test).append(data.X, data.y),
         f"stream stream.npz {CSV}", "NumPy", rival("numpy_values")),
    Case("Dynamic", "300 x 300 x 20, naive Bayes, 5 additions", of(csv, 300, 300, 20),
         dynamic, None,
         "pyDVL, 6 times", rival("pydvl_refits", model="naive Bayes", evaluations=120_000)),
    Case("Explain", "200 rows x 40, linear", of(csv, 2000, 200, 40, classes=None),
         partial(explain, rows=200), f"explain {CSV} --model linear --rows 200",
         "shap", rival("shap_kernel", rows=200, background=50)),
    Case("Cells", "2,000 x 300 x 20, 400 column sets", of(csv, 2000, 300, 20),
         lambda data: ap.value_cells(*data.rows, budget=400), f"cells {CSV} --budget 400",
         "NumPy on each set", rival("numpy_on_column_sets", sets=400)),
    Case("Hull", "5,000 points", of(arrays, 5000, 1, 2),
         lambda data: ap.shapley(ap.games.HullArea(data.X)), None,
         "SciPy, 100 permutations", rival("scipy_hulls", permutations=100)),
    Case("Value and payout", "200,000 x 300 x 10, 20,000 owners",
         of(csv, 200_000, 300, 10, owner=20_000),
         lambda data: ap.payout(values(data), 10**6, owners=data.owner),
         None, "NumPy", rival("numpy_values")),
    Case("Prune", "50,000 x 600 x 20", MEDIUM, lambda data: ap.prune(*data.rows), f"prune {CSV}",
         "NumPy, 2 refits", rival("numpy_and_refits", refits=2)),
    Case("Value and curves", "50,000 x 600 x 20", MEDIUM, curves, None,
         "NumPy, 100 refits", rival("numpy_and_refits", refits=100)),
    Case("Report", "50,000 x 600 x 20", MEDIUM,
         lambda data: ap.write_report(data.folder / "page.html", *data.rows, review=False),
         f"report {CSV} --no-review",
         "NumPy, 100 refits", rival("numpy_and_refits", refits=100)),
    # The same features at other sizes.
    Case("Votes", "50,000 x 600 x 20, 10 classes", of(csv, 50_000, 600, 20, classes=10),
         lambda data: values(data, model=model("5-NN"), scale=True),
         f"value {CSV} --model knn-vote",
         "pyDVL, one permutation", rival("pydvl_refits", model="5-NN", evaluations=50_000)),
    refitted("5-NN by F1", "20,000 x 600 x 20", of(csv, 20_000, 600, 20), "5-NN",
             "--model knn-vote --scoring f1_macro", 10_000, scoring="f1_macro"),
    refitted("Logistic", "1,000 x 300 x 768", of(csv, 1000, 300, 768, classes=2),
             "logistic regression", "--model logistic", 1000),
    Case("Dynamic", "50,000 x 600 x 20, nearest neighbours, 5 additions", MEDIUM,
         partial(dynamic, name=None), None, "NumPy, 6 times", rival("numpy_repeatedly", times=6)),
    Case("Explain", "1 row x 40, linear", of(csv, 2000, 200, 40, classes=None),
         partial(explain, rows=1), f"explain {CSV} --model linear --rows 1",
         "shap", rival("shap_kernel", rows=1, background=50)),
    Case("Cells", "20,000 x 300 x 20, 100 column sets", of(csv, 20_000, 300, 20),
         lambda data: ap.value_cells(*data.rows, budget=100), f"cells {CSV} --budget 100",
         "NumPy on each set", rival("numpy_on_column_sets", sets=100)),
    Case("Hull", "200 points", of(arrays, 200, 1, 2),
         lambda data: ap.shapley(ap.games.HullArea(data.X)), None,
         "SciPy, 100 permutations", rival("scipy_hulls", permutations=100)),
    Case("Prune", "500,000 x 600 x 20", of(csv, 500_000, 600, 20),
         lambda data: ap.prune(*data.rows), f"prune {CSV}",
         "NumPy, 2 refits", rival("numpy_and_refits", refits=2)),
    Case("Report", "500,000 x 600 x 20", of(csv, 500_000, 600, 20),
         lambda data: ap.write_report(data.folder / "page.html", *data.rows, review=False),
         f"report {CSV} --no-review",
         "NumPy, 100 refits", rival("numpy_and_refits", refits=100)),
]
# fmt: on
