"""Which models are trees, whether they can be valued, and what they get to see."""

from __future__ import annotations

import copy
import re
from contextlib import suppress
from typing import Any

import numpy as np

from apportion.core.arrays import Array
from apportion.core.threads import warnings_sent_to
from apportion.data.inputs import TRAINING, is_table, read
from apportion.models.internals import is_tree
from apportion.models.template import in_fitted_order, library

FOREST, TREE = "forest", "tree"
_ODD_NAME = re.compile(r'[][<{}",:]')
_SKLEARN = {
    "RandomForest": FOREST,
    "ExtraTrees": FOREST,
    "GradientBoosting": "gradient boosting",
    "HistGradientBoosting": "histogram boosting",
}
EARLY_STOPS = "early_stopping_rounds", "early_stopping_round"
#: For each kind of booster, the values of its settings under which its rounds can be replayed.
_REPLAYABLE: dict[str, dict[str, tuple[Any, ...]]] = {
    "gradient boosting": {"loss": ("log_loss", "squared_error"), "init": (None, "zero")},
    "histogram boosting": {"loss": ("log_loss", "squared_error")},
    "lightgbm": {
        "objective": (
            None, "binary", "multiclass", "softmax", "regression", "regression_l2", "l2", "mse",
            "mean_squared_error", "rmse", "l2_root", "root_mean_squared_error",
        ),
        **dict.fromkeys(["boosting_type", "boosting"], ("gbdt", "goss")),
        **dict.fromkeys(["linear_tree", "linear_trees", "reg_sqrt"], (False,)),
        "sigmoid": (1,),
    },
    "xgboost": {
        "objective": (
            None, "binary:logistic", "multi:softprob", "multi:softmax", "reg:squarederror",
        ),
        "booster": (None, "gbtree"),
        "num_parallel_tree": (None, 1),
        "multi_strategy": (None, "one_output_per_tree"),
    },
    "catboost": dict.fromkeys(
        ["loss_function", "objective"], (None, "Logloss", "MultiClass", "RMSE")
    ),
}  # fmt: skip


def last_step(model: Any) -> Any:
    """A pipeline's final model, or the model itself."""
    return last_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def kind_of(model: Any) -> str | None:
    """FOREST, TREE, or the kind of booster that the model is or ends in; None for any other."""
    last = last_step(model)
    if is_tree(last):
        return TREE
    home, name = type(last).__module__.partition(".")[0], type(last).__name__
    if home == "sklearn":
        return _SKLEARN.get(re.sub("Classifier|Regressor", "", name))
    return home if home in _REPLAYABLE and re.search("Classifier|Regressor", name) else None


def obstacle(model: Any) -> str | None:
    """Why the model's trees cannot be read, in words that follow "because"."""
    last, kind = last_step(model), kind_of(model)
    assert kind is not None
    if "imblearn" in library(model):
        return "its pipeline may resample the rows"
    settings = last.get_params()
    if type(last).__name__.startswith("XGBRF"):
        return "XGBoost's forests cannot be replayed"
    if any(settings.get(name) for name in EARLY_STOPS):
        return "it is to stop early, by rows that only its own fit is given"
    for name, allowed in _REPLAYABLE.get(kind, {}).items():
        if settings.get(name, allowed[0]) not in allowed:
            return f"rounds under {name}={settings[name]!r} cannot be replayed"
    return None


def reads_as_given(model: Any, X: Any) -> bool:
    """Whether the trees should get these features unencoded.

    They do if they were fitted on the like, or deal with all its categories and gaps themselves.
    """
    features, kind = read(X, TRAINING), kind_of(model)
    if not is_table(features):
        return kind != "gradient boosting"
    with suppress(Exception), warnings_sent_to(lambda _: None):
        model.predict(in_fitted_order(model, features.frame.head()))
        return True
    frame, most = features.frame, getattr(model, "max_bins", np.inf)
    others = [column for _, column in frame.items() if column.dtype.kind not in "biuf"]
    if not others:
        return kind != "gradient boosting" and bool(frame.isna().any(axis=None))
    native = kind == "lightgbm" or getattr(model, "categorical_features", None) == "from_dtype"
    return native and all(c.dtype == "category" and c.nunique() <= most for c in others)


def for_boosters(X: Any, X_test: Any) -> tuple[Any, Any]:
    """Frames as LightGBM and XGBoost need them: plain names, and the same categories in both.

    Text becomes categories, and one that only the test rows have becomes a gap.
    """
    X, X_test = X.copy(deep=False), X_test.copy(deep=False)
    for name, column in X.items():
        if column.dtype.kind == "O":
            X[name] = known = column.astype("category")
            cells = X_test[name].astype(object)
            X_test[name] = cells.where(cells.isin(known.cat.categories)).astype(known.dtype)
    odd = {name: f"column {at}" for at, name in enumerate(X) if _ODD_NAME.search(str(name))}
    return X.rename(columns=odd), X_test.rename(columns=odd)


def features_for(model: Any, X: Any) -> Any:
    """What the last step of a fitted model gets to see."""
    if not hasattr(model, "steps"):
        return X
    return features_for(model.steps[-1][1], model[:-1].transform(X) if len(model) > 1 else X)


def single_trees(fitted: Any) -> list[Any]:
    """The trees of one of scikit-learn's forests, or the one tree."""
    return list(getattr(fitted, "estimators_", [fitted]))


def tree_input(X: Any) -> Any:
    """Features in the form in which scikit-learn's trees take them unchecked."""
    from sklearn.utils import check_array

    return check_array(X, "csr", dtype=np.float32, order="C", ensure_all_finite=False)


def drawn_rows(forest: Any, tree: Any) -> Array:
    """The bootstrap sample of one of a forest's trees."""
    alone = copy.copy(forest)
    alone.estimators_ = [tree]
    return alone.estimators_samples_[0]


def forest_saw(fitted: Any, X: Any, y: Array) -> bool:
    """Whether the first and last trees grew on these rows. `y` holds class positions or targets."""
    for member in single_trees(fitted)[0], single_trees(fitted)[-1]:
        drawn = np.arange(len(y)) if member is fitted else drawn_rows(fitted, member)
        if getattr(fitted, "max_samples", None) is None and len(drawn) != len(y):
            return False
        if drawn.max() >= len(y) or not tree_saw(member, X, y, drawn):
            return False
    return True


def tree_saw(member: Any, X: Any, y: Array, drawn: Array) -> bool:
    """Whether a tree grew on the drawn ones of these rows."""
    drawn = np.flatnonzero(np.bincount(drawn))
    tree, leaves, y = member.tree_, member.apply(X, check_input=False)[drawn], y[drawn]
    sizes = np.where(tree.children_left < 0, tree.n_node_samples, 0)
    if not np.array_equal(np.bincount(leaves, minlength=len(sizes)), sizes):
        return False
    if y.dtype.kind != "f":
        seen = np.zeros(tree.value[:, 0].shape, dtype=bool)
        seen[leaves, y] = True
        return np.array_equal(seen[leaves], tree.value[leaves, 0] > 0)
    gaps, slack = y - tree.value[leaves, 0, 0], 1e-9 * np.abs(y).max()
    return all(np.bincount(leaves, side * gaps <= slack)[leaves].all() for side in (1, -1))
