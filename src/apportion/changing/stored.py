"""Models, scores and options in a file that holds no code."""

from __future__ import annotations

from dataclasses import asdict, fields
from typing import Any

from apportion import estimators
from apportion.core.errors import InputError, listing
from apportion.core.rules import Beta, Rule, parse_rule
from apportion.models.adapters import task_of
from apportion.models.named import MODEL_NAMES, named_model, named_task
from apportion.models.scores import Probability
from apportion.neighbours.ranker import KNN


def stored_model(model: Any) -> dict[str, Any]:
    """A model's class and plain settings, and its name if those suffice to build it again."""
    settings = _settings(model)
    plain = {key: item for key, item in settings.items() if _is_plain(item)}
    task = task_of(model) or "classification"
    name = _name_of(model, task) if len(plain) == len(settings) else None
    return {"class": type(model).__name__, "settings": plain, "name": name, "task": task}


def restored_model(stored: dict[str, Any], given: Any) -> Any:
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


def stored_scoring(scoring: Any) -> Any:
    """A score's name or settings; for a function, only what it is called."""
    if scoring is None or isinstance(scoring, str):
        return scoring
    if isinstance(scoring, Probability):
        return asdict(scoring)
    return {"function": getattr(scoring, "__name__", type(scoring).__name__)}


def restored_scoring(stored: Any, given: Any) -> Any:
    """The stored score, or the given one once it is seen to be the same."""
    if given is not None and stored_scoring(given) != stored:
        was = listing(stored.values() if isinstance(stored, dict) else [stored])
        raise InputError(f"The stored values were scored by {was}. Give the same scoring.")
    if given is not None or not isinstance(stored, dict):
        return given or stored
    if "function" in stored:
        raise _needed("scoring", stored["function"])
    return Probability(**stored)


def stored_rule(rule: Rule) -> Any:
    """A rule's name, or its two numbers."""
    return (rule.alpha, rule.beta) if isinstance(rule, Beta) else rule.name


def restored_rule(stored: Any) -> Rule:
    """The rule that `stored_rule` stored."""
    return parse_rule(stored) if isinstance(stored, str) else Beta(*stored)


def stored_method(method: Any) -> Any:
    """A method's name, or its class in `apportion.estimators` and its options."""
    if isinstance(method, str):
        return method
    kind = type(method).__name__
    if getattr(estimators, kind, None) is not type(method):
        raise InputError(f"The method {kind} is your own code, and cannot be stored. Name one.")
    return kind, {item.name: getattr(method, item.name) for item in fields(method) if item.init}


def restored_method(stored: Any) -> Any:
    """The method that `stored_method` stored."""
    return stored if isinstance(stored, str) else getattr(estimators, stored[0])(**stored[1])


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
