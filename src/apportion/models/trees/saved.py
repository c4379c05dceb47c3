"""The native boosters of LightGBM and XGBoost: their files, and the settings that they show."""

from __future__ import annotations

import io
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from apportion.core.errors import InputError, option
from apportion.models.named import model_library
from apportion.models.template import library, repeatable
from apportion.models.trees.kinds import EARLY_STOPS, last_step

FORMATS = {".txt": "lightgbm", ".lgb": "lightgbm", ".json": "xgboost", ".ubj": "xgboost"}
#: LightGBM's settings that shape a model: those that its wrapper calls otherwise, and the others.
_LIGHTGBM_NAMES = {
    "boosting": "boosting_type", "min_data_in_leaf": "min_child_samples", "seed": "random_state",
    "min_sum_hessian_in_leaf": "min_child_weight", "min_gain_to_split": "min_split_gain",
    "bagging_fraction": "subsample", "bagging_freq": "subsample_freq", "lambda_l1": "reg_alpha",
    "feature_fraction": "colsample_bytree", "lambda_l2": "reg_lambda",
}  # fmt: skip
_LIGHTGBM_OTHERS = (
    "objective", "learning_rate", "num_leaves", "max_depth", "max_bin", "max_delta_step",
    "data_sample_strategy", "top_rate", "other_rate", "feature_fraction_bynode", "extra_trees",
    "cat_l2", "cat_smooth", "min_data_per_group", "max_cat_threshold", "max_cat_to_onehot",
    "monotone_constraints", "path_smooth", "is_unbalance", "scale_pos_weight", "sigmoid",
    "boost_from_average", "linear_tree", "reg_sqrt", "zero_as_missing",
)  # fmt: skip
_XGBOOST_NAMES = (
    "learning_rate", "reg_lambda", "reg_alpha", "subsample", "colsample_bytree", "gamma",
    "min_child_weight", "scale_pos_weight", "max_delta_step",
)  # fmt: skip
_UBJSON_NUMBERS = {
    marker.encode(): struct.Struct(f">{code}")
    for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)
}


def load_booster(path: Path) -> Any:
    """A model in the format of its own library. Such files hold no code."""
    home = FORMATS.get(path.suffix.lower())
    if home is None:
        raise InputError(
            f"{option('model', path.name)} is neither LightGBM's .txt nor XGBoost's .json or .ubj. "
            "Write one with the booster's save_model. Pickles are never opened: they can run code."
        )
    module = model_library(home)
    try:
        return module.Booster(model_file=str(path))
    except Exception as error:  # each library has its own kinds
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{home} cannot read {path} ({reason}). Write it with the booster's save_model."
        ) from None


def refittable(model: Any) -> Any:
    """A native booster as an unfitted model with its settings. Any other model stays as it is."""
    if native_width(model) is None:
        return model
    if "xgboost" in library(model):
        import xgboost

        stated = xgboost_settings(model)
        classifies = stated["objective"].startswith(("binary", "multi"))
        kind = xgboost.XGBClassifier if classifies else xgboost.XGBRegressor
        return kind(**stated, enable_categorical="c" in (model.feature_types or ()))
    import lightgbm

    stated = lightgbm.Booster(model_str=model.model_to_string()).params
    settings = {name: stated[key] for key, name in _LIGHTGBM_NAMES.items() if key in stated}
    settings |= {key: stated[key] for key in _LIGHTGBM_OTHERS if key in stated}
    classifies = stated["objective"].startswith(("binary", "multiclass"))
    wrapper = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
    rounds = model.best_iteration if model.best_iteration > 0 else model.current_iteration()
    return wrapper(**settings, n_estimators=rounds)


def as_trained(model: Any) -> Any:
    """A model whose fits repeat what the user's own was told: its rounds, and its categories."""
    last = last_step(model)
    settings: dict[str, Any] = {}
    if hasattr(last, "booster_"):
        rounds = last.best_iteration_
        if columns := last.booster_.params.get("categorical_column"):
            coded = not last.booster_.pandas_categorical  # else the frame's types say so
            settings |= {"categorical_feature": list(columns)} if coded else {}
    else:
        rounds = getattr(last, "best_iteration", -1) + 1
    if rounds:
        stops = last.get_params().keys() & EARLY_STOPS
        settings |= {"n_estimators": rounds, **dict.fromkeys(stops)}
    if not settings:
        return model
    model = repeatable(model, one_thread=False)
    last_step(model).set_params(**settings)
    return model


def until_best(booster: Any) -> Any:
    """A native booster without the rounds that early stopping turned down. LightGBM saves none."""
    best = booster.attr("best_iteration") if native_library(booster) == "xgboost" else None
    return booster[: int(best) + 1] if best else booster


def native_library(model: Any) -> str | None:
    """Whose native booster it is; None for any other model."""
    home = type(model).__module__.partition(".")[0]
    return home if type(model).__name__ == "Booster" and home in FORMATS.values() else None


def native_width(model: Any) -> int | None:
    """How many features a native booster reads; None for any other model."""
    if native_library(model) is None:
        return None
    return int(model.num_features() if "xgboost" in library(model) else model.num_feature())


def xgboost_objective(booster: Any) -> str:
    """Such as "binary:logistic"."""
    return json.loads(booster.save_config())["learner"]["objective"]["name"]


def xgboost_settings(booster: Any) -> dict[str, Any]:
    """How a booster was trained. A file keeps no settings, so defaults are checked by its trees."""
    learner = json.loads(booster.save_config())["learner"]
    grower, objective = learner["gradient_booster"], learner["objective"]
    stated = grower.get("tree_train_param", {}) | objective.get("reg_loss_param", {})
    found: dict[str, Any] = {name: float(stated[name]) for name in _XGBOOST_NAMES if name in stated}
    found |= {
        "objective": objective["name"],
        "booster": grower["name"],
        "n_estimators": booster.num_boosted_rounds(),
        "num_parallel_tree": int(grower.get("gbtree_model_param", {}).get("num_parallel_tree", 1)),
        "max_depth": int(stated.get("max_depth", 6)),
    }
    if [round(found.get(name, 0), 6) for name in _XGBOOST_NAMES[:4]] == [0.3, 1, 0, 1]:
        found |= _shown_by(xgboost_trees(booster[: min(found["n_estimators"], 20)]))
    return found


def xgboost_trees(booster: Any) -> list[dict[str, Any]]:
    """As its JSON format has them."""
    return xgboost_model(booster)["gradient_booster"].get("model", {}).get("trees", [])


def xgboost_model(booster: Any) -> dict[str, Any]:
    """All that a booster saves. Its binary JSON is several times as quick to write and to read."""
    return _ubjson(io.BytesIO(booster.save_raw("ubj")))["learner"]


def _ubjson(file: io.BytesIO, marker: bytes = b"") -> Any:
    """The next item of Universal Binary JSON as XGBoost writes it: each list states its length."""
    marker = marker or file.read(1)
    if number := _UBJSON_NUMBERS.get(marker):
        return number.unpack(file.read(number.size))[0]
    if marker == b"S":
        return file.read(_ubjson(file)).decode()
    if marker == b"{":
        found = {}
        while (marker := file.read(1)) != b"}":
            key = file.read(_ubjson(file, marker)).decode()
            found[key] = _ubjson(file)
        return found
    if marker != b"[":
        return {b"T": True, b"F": False, b"Z": None}[marker]
    if file.read(1) == b"#":
        return [_ubjson(file) for _ in range(_ubjson(file))]
    number = _UBJSON_NUMBERS[file.read(2)[:1]]
    return np.frombuffer(file.read(number.size * _ubjson(file)), number.format)


def xgboost_categories(booster: Any) -> dict[int, list[Any]]:
    """By the place of its column, the categories that a booster remembers from a frame."""
    if "c" not in (booster.feature_types or ()) or not hasattr(booster, "get_categories"):
        return {}
    columns = booster.get_categories(export_to_arrow=True).to_arrow()
    return {at: names.to_pylist() for at, (_, names) in enumerate(columns) if names is not None}


def _shown_by(trees: list[dict[str, Any]]) -> dict[str, Any]:
    """A node's weight, times its hessian plus the penalty, is the sum of that of its children."""
    equations, depth = [np.zeros((1, 4))], 0
    for tree in trees:
        weight, hessian = tree["base_weights"].astype(float), tree["sum_hessian"].astype(float)
        left, right = tree["left_children"], tree["right_children"]
        inner = left >= 0
        leaf = np.where(inner, 0, tree["split_conditions"])  # these alone hold the rate
        terms = np.array([weight * hessian * inner, weight * inner, leaf * hessian, leaf])
        equations.append((terms[:, left[inner]] + terms[:, right[inner]] - terms[:, inner]).T)
        depths = np.zeros(len(left), int)
        for node, parent in list(enumerate(tree["parents"]))[1:]:
            depths[node] = depths[parent] + 1
        depth = max(depth, int(depths.max()))
    terms = np.concatenate(equations)
    _, steps, penalty = np.linalg.lstsq(terms[:, 1:], -terms[:, 0])[0]
    if not steps > 0:
        return {}
    return {
        "learning_rate": float(f"{1 / steps:.4g}"),
        "reg_lambda": max(round(float(penalty / steps), 3), 0.0),
        "max_depth": depth,
    }
