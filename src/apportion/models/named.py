"""Models by name, for the command and for stored files. Importing this loads no library."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from apportion.core.errors import InputError, option, require_choice

#: The classifier and regressor of each name: in scikit-learn, or in the library of that name.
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
    "lightgbm": ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor"),
    "xgboost": ("xgboost.XGBClassifier", "xgboost.XGBRegressor"),
    "svm": ("svm.SVC", "svm.SVR"),
    "sgd": ("linear_model.SGDClassifier", "linear_model.SGDRegressor"),
    "mlp": ("neural_network.MLPClassifier", "neural_network.MLPRegressor"),
}
BOOSTERS = ("lightgbm", "xgboost")
_TASKS = ("classification", "regression")
MODEL_NAMES = ("knn", *_ESTIMATORS)
TREE_NAMES = ("tree", "forest", "boosting", *BOOSTERS)


def named_task(name: str) -> str | None:
    """The one task that the model of this name can do, or None if it does both."""
    require_choice("model", name, MODEL_NAMES)
    paths = _ESTIMATORS.get(name, _TASKS)
    return None if all(paths) else _TASKS[paths[0] is None]


def named_model(name: str, task: str, k: int = 5, metric: str = "euclidean") -> Any:
    """A new model for "classification" or "regression". `k` and `metric` are for neighbours."""
    from apportion.neighbours.nearness import KNN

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
    model = getattr(model_library(module if module in BOOSTERS else f"sklearn.{module}"), kind)()
    if name == "lightgbm":
        model.set_params(verbose=-1)
    if name == "knn-vote":
        checked = KNN(k, metric)
        model.set_params(n_neighbors=checked.k, metric=checked.metric)
    if name == "logistic":  # the default solver stops short of the optimum
        model.set_params(solver="newton-cholesky", tol=1e-8)
    return model


def model_library(name: str) -> Any:
    """The module of this name, which may be one that this package does not require."""
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise InputError(f"This model needs {name}. Run: pip install {name}") from None


def name_of(model: Any, task: str) -> str | None:
    """The name that gives a model of the same class, if any does."""
    home, kind = type(model).__module__.partition(".")[0], type(model).__name__
    for name, paths in _ESTIMATORS.items():
        path = paths[_TASKS.index(task)]
        if path and path.endswith(f".{kind}") and home in ("sklearn", name):
            return name
    return None
