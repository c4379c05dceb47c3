"""Problems, models, scores and settings in a file that holds no code."""

from __future__ import annotations

import io
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from apportion import estimators
from apportion.core.errors import InputError, listing
from apportion.core.rules import Beta
from apportion.core.storage import to_state
from apportion.data.dataset import Dataset, Rows
from apportion.data.players import Players
from apportion.data.prepare import restore_coding
from apportion.engine.settings import Settings
from apportion.models.adapters import GameOptions, adapt
from apportion.models.internals import stated_task
from apportion.models.named import MODEL_NAMES, named_model, named_task
from apportion.models.scores import Probability
from apportion.neighbours.nearness import KNN
from apportion.valuation.problem import Problem


def stored_problem(problem: Problem) -> dict[str, Any]:
    """All of it but the training rows and their players."""
    return {
        "coding": to_state(problem.coding),
        "test": stored_rows(problem.data.scored),
        "test_weights": problem.data.test_weights,
        "model": _stored_model(problem.model.model),
        "scoring": _stored_scoring(problem.options.scoring),
        "empty_score": problem.options.empty_score,
        "incremental": problem.options.incremental,
        "version": problem.version,
    }


def restored_problem(
    state: dict[str, Any], rows: dict[str, Any], players: Players, model: Any, scoring: Any
) -> Problem:
    """The stored problem of these rows, with any code of the user's handed in again."""
    coding, train, test = (
        restore_coding(state["coding"]),
        restored_rows(rows),
        restored_rows(state["test"]),
    )
    data = Dataset(train, test, coding.classes, state["test_weights"], coding.encoding.offset)
    scoring = _restored_scoring(state["scoring"], scoring)
    options = GameOptions(scoring, state["empty_score"], incremental=state["incremental"])
    model, version = adapt(_restored_model(state["model"], model)), state.get("version", 1)
    return Problem(data, coding, players, model, options, complete=False, version=version)


def _stored_model(model: Any) -> dict[str, Any]:
    """A model's class and plain settings, and its name if those suffice to build it again."""
    settings = _settings(model)
    plain = {key: item for key, item in settings.items() if _is_plain(item)}
    task = stated_task(model) or "classification"
    name = _name_of(model, task) if len(plain) == len(settings) else None
    return {"class": type(model).__name__, "settings": plain, "name": name, "task": task}


def _restored_model(stored: dict[str, Any], given: Any) -> Any:
    """The stored model, or the given one once it is seen to be the same."""
    settings = stored["settings"]
    if given is None:
        if stored["name"] is None:
            raise _needed("model", stored["class"])
        if stored["name"] == "knn":
            return KNN(**settings)
        model = named_model(stored["name"], stored["task"])
        return model.set_params(
            **{key: settings[key] for key in settings.keys() & _settings(model)}
        )
    now = _settings(given)
    changed = [key for key in settings if key in now and repr(now[key]) != repr(settings[key])]
    if type(given).__name__ != stored["class"] or changed:
        was = ", ".join(f"{key}={settings[key]!r}" for key in changed)
        raise InputError(
            f"The stored values come from {stored['class']}({was}), and model is {given!r}. "
            "Give the same model, since another would change every value."
        )
    return given


def _stored_scoring(scoring: Any) -> Any:
    """A score's name or settings; for a function, only what it is called."""
    if scoring is None or isinstance(scoring, str):
        return scoring
    if isinstance(scoring, Probability):
        return asdict(scoring)
    return {"function": getattr(scoring, "__name__", type(scoring).__name__)}


def _restored_scoring(stored: Any, given: Any) -> Any:
    """The stored score, or the given one once it is seen to be the same."""
    if given is not None and _stored_scoring(given) != stored:
        was = listing(stored.values() if isinstance(stored, dict) else [stored])
        raise InputError(f"The stored values were scored by {was}. Give the same scoring.")
    if given is not None or not isinstance(stored, dict):
        return given or stored
    if "function" in stored:
        raise _needed("scoring", stored["function"])
    return Probability(**stored)


def stored_settings(settings: Settings) -> tuple[Any, Any, dict[str, Any]]:
    """The rule, the method and the rest."""
    rule = settings.rule
    method: Any = settings.method
    rest = {name: item for name, item in vars(settings).items() if name not in ("rule", "method")}
    if not isinstance(method, str):
        kind = type(method).__name__
        if getattr(estimators, kind, None) is not type(method):
            raise InputError(f"The method {kind} is your own code, and cannot be stored. Name one.")
        method = (
            kind,
            {item.name: getattr(method, item.name) for item in fields(method) if item.init},
        )
    return (rule.alpha, rule.beta) if isinstance(rule, Beta) else rule.name, method, rest


def restored_settings(rule: Any, method: Any, rest: dict[str, Any]) -> Settings:
    """What `stored_settings` took apart."""
    return Settings(
        rule=rule if isinstance(rule, str) else Beta(*rule),
        method=method if isinstance(method, str) else getattr(estimators, method[0])(**method[1]),
        **rest,
    )


def stored_rows(rows: Rows) -> dict[str, Any]:
    """What `core.storage` can save."""
    X = rows.X
    if hasattr(X, "iloc"):
        frame = X.to_frame() if X.ndim == 1 else X
        plain = frame.set_axis(map(str, range(frame.shape[1])), axis=1).to_parquet(index=False)
        names = [X.name] if X.ndim == 1 else list(X.columns)
        X = {"parquet": np.frombuffer(plain, np.uint8), "columns": names, "flat": X.ndim == 1}
    elif not isinstance(X, np.ndarray):
        X = {"csr": (X.data, X.indices, X.indptr), "shape": X.shape}
    return vars(rows) | {"X": X}


def restored_rows(state: dict[str, Any]) -> Rows:
    """The rows that gave this `state`."""
    X = state["X"]
    if isinstance(X, dict) and "csr" in X:
        from scipy.sparse import csr_array

        X = csr_array(X["csr"], shape=X["shape"])
    elif isinstance(X, dict):
        import pandas as pd

        frame = pd.read_parquet(io.BytesIO(X["parquet"].tobytes())).set_axis(X["columns"], axis=1)
        X = frame.iloc[:, 0] if X["flat"] else frame
    return Rows(**state | {"X": X})


def _settings(model: Any) -> dict[str, Any]:
    if isinstance(model, KNN):
        return {"k": int(model.k), "metric": model.metric}
    return model.get_params() if hasattr(model, "get_params") else {}


def _is_plain(setting: Any) -> bool:
    if type(setting) in (list, tuple):
        return all(map(_is_plain, setting))
    return setting is None or type(setting) in (str, int, float, bool)


def _name_of(model: Any, task: str) -> str | None:
    if isinstance(model, KNN):
        return "knn"
    if not type(model).__module__.startswith("sklearn."):
        return None
    able = (name for name in MODEL_NAMES if named_task(name) in (None, task))
    return next((name for name in able if type(named_model(name, task)) is type(model)), None)


def _needed(keyword: str, name: str) -> InputError:
    return InputError(
        f"The stored values need your {keyword}, {name}, and files hold no code. "
        f"Give it again: apportion.load(path, {keyword}=...)."
    )
