"""Problems, models, scores and settings in a file that holds no code."""

from __future__ import annotations

from typing import Any

from apportion import estimators
from apportion.core.errors import InputError, listing, require_choice
from apportion.core.rules import Beta
from apportion.core.storage import from_state, to_state
from apportion.data.dataset import Dataset, Rows
from apportion.data.players import Players
from apportion.data.prepare import restore_coding
from apportion.engine.settings import Settings
from apportion.models.adapters import GameOptions, adapt
from apportion.models.internals import stated_task
from apportion.models.named import name_of, named_model
from apportion.models.scores import Probability
from apportion.neighbours.nearness import KNN
from apportion.valuation.problem import Problem

#: The only classes that a file can name as its method.
_ESTIMATORS = {
    name: kind
    for name in dir(estimators)
    if isinstance(kind := getattr(estimators, name), type)
    and issubclass(kind, estimators.Estimator)
}


def problem_state(problem: Problem) -> dict[str, Any]:
    """All of it but its players."""
    setup = {
        "coding": to_state(problem.coding),
        "test": to_state(problem.data.scored),
        "test_weights": problem.data.test_weights,
        "model": _stored_model(problem.model.model),
        "scoring": _stored_scoring(problem.options.scoring),
        "empty_score": problem.options.empty_score,
        "incremental": problem.options.incremental,
        "version": problem.version,
    }
    return {"setup": setup, "rows": to_state(problem.data.train)}


def restore_problem(
    state: dict[str, Any], players: Players, model: Any, scoring: Any, embed: Any
) -> Problem:
    """The stored problem, with any code of the user's handed in again."""
    setup = state["setup"]
    coding = restore_coding(setup["coding"], embed)
    train, test = from_state(Rows, state["rows"]), from_state(Rows, setup["test"])
    data = Dataset(train, test, coding.classes, setup["test_weights"], coding.encoding.offset)
    options = from_state(GameOptions, setup, scoring=_restored_scoring(setup["scoring"], scoring))
    model, version = adapt(_restored_model(setup["model"], model)), setup.get("version", 1)
    return Problem(data, coding, players, model, options, complete=False, version=version)


def settings_state(settings: Settings) -> tuple[Any, Any, dict[str, Any]]:
    """The rule, the method and the rest."""
    rule = (settings.rule.alpha, settings.rule.beta) if isinstance(settings.rule, Beta) else None
    method: Any = settings.method
    if not isinstance(method, str):
        kind = type(method).__name__
        if _ESTIMATORS.get(kind) is not type(method):
            raise InputError(f"The method {kind} is your own code, and cannot be stored. Name one.")
        method = kind, to_state(method)
    return rule or settings.rule.name, method, to_state(settings, "rule", "method")


def restore_settings(rule: Any, method: Any, rest: dict[str, Any]) -> Settings:
    """What `settings_state` took apart."""
    if not isinstance(method, str):
        require_choice("method", method[0], _ESTIMATORS)
        method = _ESTIMATORS[method[0]](**method[1])
    return Settings(rule=rule if isinstance(rule, str) else Beta(*rule), method=method, **rest)


def missing_code(keyword: str, name: str | None = None) -> InputError:
    """The refusal to open a file without the user's own game, model or score."""
    return InputError(
        f"The stored values need your {keyword}, {f'{name}, ' if name else ''}and files hold no "
        f"code. Give it again: apportion.load(path, {keyword}=...)."
    )


def _stored_model(model: Any) -> dict[str, Any]:
    """A model's class and plain settings, and its name if those suffice to build it again."""
    settings = _settings(model)
    plain = {key: item for key, item in settings.items() if _is_plain(item)}
    task = stated_task(model) or "classification"
    name = "knn" if isinstance(model, KNN) else name_of(model, task)
    name = name if len(plain) == len(settings) else None
    return {"class": type(model).__name__, "settings": plain, "name": name, "task": task}


def _restored_model(stored: dict[str, Any], given: Any) -> Any:
    """The stored model, or the given one once it is seen to be the same."""
    settings = stored["settings"]
    if given is None:
        if stored["name"] is None:
            raise missing_code("model", stored["class"])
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
        return to_state(scoring)
    return {"function": getattr(scoring, "__name__", type(scoring).__name__)}


def _restored_scoring(stored: Any, given: Any) -> Any:
    """The stored score, or the given one once it is seen to be the same."""
    if given is not None and _stored_scoring(given) != stored:
        was = listing(stored.values() if isinstance(stored, dict) else [stored])
        raise InputError(f"The stored values were scored by {was}. Give the same scoring.")
    if given is not None or not isinstance(stored, dict):
        return given or stored
    if "function" in stored:
        raise missing_code("scoring", stored["function"])
    return Probability(**stored)


def _settings(model: Any) -> dict[str, Any]:
    if isinstance(model, KNN):
        return vars(model) | {"k": int(model.k), "radius": model.radius and float(model.radius)}
    return model.get_params() if hasattr(model, "get_params") else {}


def _is_plain(setting: Any) -> bool:
    if type(setting) in (list, tuple):
        return all(map(_is_plain, setting))
    return setting is None or type(setting) in (str, int, float, bool)
