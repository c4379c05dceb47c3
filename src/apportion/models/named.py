"""Models and scores by name, for the command. Importing this loads no library."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from apportion.core.errors import InputError, option, require_choice

#: The scikit-learn classifier and regressor of each name.
_ESTIMATORS = {
    "knn-vote": ("neighbors.KNeighborsClassifier", "neighbors.KNeighborsRegressor"),
    "logistic": ("linear_model.LogisticRegression", None),
    "ridge": ("linear_model.RidgeClassifier", "linear_model.Ridge"),
    "linear": (None, "linear_model.LinearRegression"),
    "naive-bayes": ("naive_bayes.GaussianNB", None),
    "tree": ("tree.DecisionTreeClassifier", "tree.DecisionTreeRegressor"),
    "forest": ("ensemble.RandomForestClassifier", "ensemble.RandomForestRegressor"),
    "boosting": (
        "ensemble.HistGradientBoostingClassifier",
        "ensemble.HistGradientBoostingRegressor",
    ),
    "svm": ("svm.SVC", "svm.SVR"),
    "sgd": ("linear_model.SGDClassifier", "linear_model.SGDRegressor"),
    "mlp": ("neural_network.MLPClassifier", "neural_network.MLPRegressor"),
}
_TASKS = ("classification", "regression")
_CALIBRATIONS = {
    "probability": "identity",
    "probability-square": "square",
    "probability-mish": "mish",
    "probability-swish": "swish",
}
_ON_MEAN = "-of-mean"

MODEL_NAMES = ("knn", *_ESTIMATORS)
#: The P-Shapley scores. With the suffix, the calibration applies to the mean probability.
PROBABILITY_NAMES = (*_CALIBRATIONS, *(name + _ON_MEAN for name in list(_CALIBRATIONS)[1:]))


def named_task(name: str) -> str | None:
    """The one task that the model of this name can do, or None if it does both."""
    require_choice("model", name, MODEL_NAMES)
    paths = _ESTIMATORS.get(name, _TASKS)
    return None if all(paths) else _TASKS[paths[0] is None]


def named_model(name: str, task: str, k: int = 5, metric: str = "euclidean") -> Any:
    """A new model for "classification" or "regression". `k` and `metric` are for neighbours."""
    from apportion.neighbours.ranker import KNN

    require_choice("model", name, MODEL_NAMES)
    if name == "knn":
        return KNN(k, metric)
    require_choice("task", task, _TASKS)
    path = _ESTIMATORS[name][_TASKS.index(task)]
    if path is None:
        instead = "linear" if task == "regression" else "logistic"
        raise InputError(
            f"{option('model', name)} cannot do {task}. Use {option('model', instead)}, "
            f"or {option('task', named_task(name))} if that is what the labels mean."
        )
    module, kind = path.split(".")
    model = getattr(import_module(f"sklearn.{module}"), kind)()
    if name == "knn-vote":
        checked = KNN(k, metric)
        model.set_params(n_neighbors=checked.k, metric=checked.metric)
    if name == "logistic":  # the default solver stops short of the optimum
        model.set_params(solver="newton-cholesky", tol=1e-8)
    return model


def named_scoring(name: str) -> Any:
    """What to pass as `scoring`: a `Probability`, or scikit-learn's name once it is checked."""
    if name in PROBABILITY_NAMES:
        from apportion.models.scores import Probability

        on = "mean" if name.endswith(_ON_MEAN) else "point"
        return Probability(_CALIBRATIONS[name.removesuffix(_ON_MEAN)], on)

    from difflib import get_close_matches

    from sklearn.metrics import get_scorer_names

    known = [*get_scorer_names(), *PROBABILITY_NAMES]
    if name not in known:
        close = get_close_matches(name, known) or ["accuracy", "roc_auc", "r2", "probability"]
        raise InputError(
            f"{option('scoring', name)} is unknown. Give the name of a scikit-learn scorer or a "
            f"probability score, such as {' or '.join(map(repr, close))}."
        )
    return name
