"""What each feature is timed beside. Each gives its seconds for the whole job, by its name.

One that would take long does a part, and its time is scaled.
"""

from functools import partial

import numpy as np
import pandas as pd
from PIL import Image
from scipy.sparse import issparse
from scipy.spatial import ConvexHull
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.baselines import numpy_knn_shapley
from benchmarks.harness import peer, seconds
from benchmarks.survey.cases import BACKGROUND, COALITIONS, weights_of
from benchmarks.survey.clock import shortest

_PAIRS = 30_000_000  #: of a training and a test row, past which NumPy takes a part of the test rows


def _encoded(data):
    """The rows as scikit-learn would prepare them, and the seconds that it takes."""
    made = []
    taken = shortest(lambda: made.append(_features(data.X, data.X_test)), most=2)
    X, X_test = made[0]
    return (X, data.y, X_test, data.y_test), taken


def _features(X, X_test):
    if not hasattr(X, "columns"):
        return X, X_test
    if "vector" in X:
        return [np.stack(part["vector"]) for part in (X, X_test)]
    if "image" in X:
        return [np.array([np.ravel(Image.open(p)) for p in part["image"]], np.float32) / 255
                for part in (X, X_test)]  # fmt: skip
    if "text" in X:  # of words and of their pieces, like ours
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_features=2**16)
        pieces = clone(words).set_params(analyzer="char_wb", ngram_range=(3, 5))
        encoder = make_column_transformer((words, "text"), (pieces, "text"), sparse_threshold=1)
    else:
        categories = OneHotEncoder(handle_unknown="ignore"), list(X.filter(like="c"))
        encoder = make_column_transformer(categories, remainder=StandardScaler())
    return encoder.fit_transform(X), encoder.transform(X_test) if len(X_test) else None


def _named(rows):
    return dict(zip(("X", "y", "X_test", "y_test"), rows, strict=True))


def _recursion(X, y, X_test, y_test, **options):
    some = min(len(y_test), max(125, _PAIRS // len(y)))
    work = partial(numpy_knn_shapley, X, y, X_test[:some], y_test[:some], **options)
    return shortest(work) * len(y_test) / some


def numpy_values(data, _, times=1, **options):
    rows, encoding = _encoded(data)
    return {"NumPy": times * (encoding + _recursion(*rows, **options))}


def numpy_precomputed(data, _):
    rows = np.zeros((len(data.y), 1)), *data.rows[1:]
    return {"NumPy": _recursion(*rows, metric="precomputed")}


def numpy_all_pairs(data, _):
    return {"NumPy": _recursion(data.X, data.y, data.X, data.y)}


def numpy_after_each_batch(data, _, batches):
    half = len(data.y) // 2
    return {"NumPy": batches * _recursion(data.X[:half], data.y[:half], data.X_test, data.y_test)}


def numpy_on_column_sets(data, _, sets):
    (X, y, X_test, y_test), _ = _encoded(data)
    half = X.shape[1] // 2
    return {"NumPy": sets * _recursion(X[:, :half], y, X_test[:, :half], y_test)}


def numpy_and_search(data, _, valuations):
    """The valuations of a payout, and one search for each row's nearest, which shows copies."""
    rows, encoding = _encoded(data)
    X, search = rows[0], NearestNeighbors(n_neighbors=2).fit(rows[0])
    searching = shortest(partial(search.kneighbors, X[:5000])) * len(X) / len(X[:5000])
    return {"NumPy": encoding + valuations * _recursion(*rows) + searching}


def numpy_and_refits(data, _, refits):
    (X, y, *test), encoding = _encoded(data)
    kept = len(y) * 3 // 4
    refit = shortest(lambda: KNeighborsClassifier().fit(X[:kept], y[:kept]).score(*test), most=3)
    return {"NumPy": encoding + _recursion(X, y, *test) + refits * refit}


def fit(data, _):
    return {"Fitting": shortest(partial(clone(data.model).fit, np.asarray(data.X), data.y))}


def one_worker(data, _, call):
    call(data, n_jobs=1, budget=100)
    return {"One worker": shortest(partial(call, data, n_jobs=1), loads=True, most=2)}


def pandas_merge(data, _):
    def work():
        queue = pd.read_csv(data.folder / "queue.csv")
        rows = data.X.assign(label=data.y).merge(queue, "left")
        rows["label"] = rows["label"].mask(rows["decision"] == "relabel", rows["suggested_label"])
        return rows[rows["decision"] != "drop"]

    return {"pandas": shortest(work)}


def scipy_hulls(data, _, permutations):
    sizes = np.linspace(3, len(data.X), 100).astype(int)
    taken = shortest(lambda: [ConvexHull(data.X[:size]) for size in sizes], most=3)
    return {"SciPy": taken / len(sizes) * permutations * len(data.X)}


def pydvl_neighbours(data, peers, tests=100):
    rows = _named((data.X, data.y, data.X_test[:tests], data.y_test[:tests]))
    taken = peer(peers.pydvl, "pydvl_knn", {"k": 5}, **rows)["seconds"]
    return {"pyDVL": taken * len(data.y_test) / len(rows["y_test"])}


def pydvl_refits(data, peers, model, evaluations):
    """pyDVL's utility on prefixes of a permutation, without its sampler's time."""
    rows, count = _named(_encoded(data)[0]), len(data.y)
    scoring = "neg_mean_squared_error" if data.y.dtype.kind == "f" else "accuracy"
    settings, sizes = {"model": model, "scoring": scoring}, np.linspace(30, count, 12).astype(int)
    each = peer(peers.pydvl, "pydvl_models", settings, **rows, sizes=sizes)["seconds"]
    return {"pyDVL": each * evaluations}


def pydvl_oob(data, peers, bags, fitted=False):
    """With a forest of so many trees, which grows on all cores unless it is `fitted` already."""
    settings = {"model": "forest", "bags": min(bags, 100), "all_cores": True}
    found = peer(peers.pydvl, "pydvl_oob", settings, X=np.asarray(data.X), y=data.y)
    return {"pyDVL": (found["seconds"] + found["fit"] * (not fitted)) * bags / settings["bags"]}


def pydvl_classwise(data, peers, orders):
    settings, rows = {"model": "naive Bayes", "orders": 2}, _named(_encoded(data)[0])
    return {"pyDVL": peer(peers.pydvl, "pydvl_classwise", settings, **rows)["seconds"] * orders / 2}


def pydvl_least_core(data, peers, players):
    weights = weights_of(data)[:players]
    worths = np.sqrt((np.arange(2**players)[:, None] >> np.arange(players) & 1) @ weights)
    return {
        "pyDVL": peer(peers.pydvl, "pydvl_core", {"players": players}, worths=worths)["seconds"]
    }


def cleanlab_values(data, peers):
    found = peer(peers.cleanlab, "cleanlab_values", {}, X=data.X, y=data.y)
    return {f"cleanlab ({1000 * found['peak']:,.0f} MB)": found["seconds"]}


def cleanlab_labels(data, peers, model="boosting"):
    (X, y, *_), encoding = _encoded(data)
    parts = ("data", "indices", "indptr")
    features = {part: getattr(X, part) for part in parts} if issparse(X) else {"X": X}
    settings = {"models": [model], "threads": -1}
    found = peer(peers.cleanlab, "cleanlab_labels", settings, y=y, **features)
    return {"cleanlab": encoding + found["seconds"][0]}


def cleanlab_and_refits(data, peers, refits):
    both = cleanlab_labels(data, peers) | numpy_and_refits(data, peers, refits)
    return {"cleanlab+NumPy": sum(both.values())}


def tree_explainers(data, peers, compared, **settings):
    """The faster of shap's two explainers, and on request woodelf's."""
    X, rows = np.asarray(data.X), np.asarray(data.X_test)
    if hasattr(data.model, "booster_"):
        kind, given = "lightgbm", {"saved": np.fromfile(data.folder / "model.txt", np.uint8)}
    else:
        kind, given = "forest", {"X": X, "y": data.y}
    settings |= {"kind": kind, "compared": compared}
    given |= {"rows": rows, "background": X[:BACKGROUND]}
    found = peer(peers.shap, "tree_explainers", settings, **given)
    by_shap = min(taken for name, taken in found.items() if name.startswith("shap"))
    return {"shap": by_shap} | {name: found[name] for name in found.keys() & {"woodelf"}}


def shap_kernel(data, peers):
    X, rows = np.asarray(data.X), np.asarray(data.X_test)
    given = {"rows": rows[:10], "background": X[:BACKGROUND], "X": X, "y": data.y}
    found = peer(peers.shap, "shap_explain", {"job": "linear", "budget": COALITIONS}, **given)
    return {"shap": found["seconds"] * len(rows) / len(rows[:10])}


def oddshap(data, peers):
    """One row's regression, and the predictions that it asks for."""
    background, rows = np.asarray(data.X)[:BACKGROUND], np.asarray(data.X_test)
    runs = {"runs": dict.fromkeys(["first", "again"], (rows.shape[1], COALITIONS, 0))}
    masks = peer(peers.shap, "oddshap", runs)["first"]

    def utilities():
        mixed = np.where(masks[:, None], rows[0], background).reshape(-1, rows.shape[1])
        return data.model.predict(mixed).reshape(len(masks), -1).mean(axis=1)

    found = peer(peers.shap, "oddshap", runs, **dict.fromkeys(runs["runs"], utilities()))
    return {"shapiq": (found["again seconds"] + seconds(utilities)) * len(rows)}


def shapiq_game(data, peers, budget):
    found = peer(peers.shap, "shapiq_function", {"budget": budget}, weights=weights_of(data))
    return {"shapiq": found["seconds"]}
