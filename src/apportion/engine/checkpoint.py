"""A run's state on disk, with fingerprints of its inputs by which to refuse another run's.

Those of data, models and functions are the same in every process.
"""

from __future__ import annotations

import dis
import hashlib
import inspect
import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from apportion.core import storage
from apportion.core.errors import InputError, option
from apportion.core.game import Revised

Trail: TypeAlias = tuple[str, ...]  #: names that lead to a part, such as ("utility", "X")
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype, Path)
_MOST_NAMED = 100
_DEEPEST = 30
FORMAT_VERSION = 3
_LEAST_PAUSE = 1.0
_WORK_PER_SAVE = 50  #: so that saving takes 2% of the time at most


class Checkpoint:
    """Opens the file at `path`, if there is one. With no path, it does nothing."""

    def __init__(self, path: storage.PathLike | None, inputs: Callable[[], Mapping[str, Any]]):
        self.path, self.inputs = path, inputs
        self.state: dict[str, Any] = {}  #: what an earlier run saved
        self.prints = {} if path is None else self._fingerprints()
        self.scratch: set[Trail] = set()  #: parts that the utility itself changes
        self.due = 0.0
        if path is not None and Path(path).exists():
            stored = storage.load(path, "checkpoint", FORMAT_VERSION)
            self.state, self.scratch = stored["state"], set(stored["scratch"])
            if stored.get("version", 1) == 1:
                self._refuse_revisions(dict(stored["prints"]))
            self._refuse_changes(dict(stored["prints"]))

    def note_scratch(self) -> None:
        """Call after evaluations: what they changed is a counter, a cache or a fit, not input."""
        if self.path is not None:
            self.scratch.update(self._changes(self._fingerprints()))

    def save(self, state: Mapping[str, Any]) -> None:
        """Replace the file."""
        if self.path is None:
            return
        started = time.monotonic()
        content = {"prints": list(self.prints.items()), "scratch": list(self.scratch)}
        begun = {"version": FORMAT_VERSION, "state": state}
        storage.save(self.path, "checkpoint", FORMAT_VERSION, content | begun)
        ended = time.monotonic()
        self.due = ended + max(_LEAST_PAUSE, _WORK_PER_SAVE * (ended - started))

    def is_due(self) -> bool:
        """Whether it is time to save again."""
        return self.path is not None and time.monotonic() >= self.due

    def _fingerprints(self) -> dict[Trail, str]:
        inputs = self.inputs().items()
        return fingerprints({name: part for name, part in inputs if not isinstance(part, Revised)})

    def _changes(self, other: Mapping[Trail, str]) -> list[Trail]:
        """The outermost parts that differ."""
        differing = {trail for trail, _ in self.prints.items() ^ other.items()} - self.scratch
        covered = differing | self.scratch
        return sorted(
            trail
            for trail in differing
            if not any(trail[:length] in covered for length in range(1, len(trail)))
        )

    def _changed(self, stored: Mapping[Trail, str]) -> str:
        changes = self._changes(stored)[:5]
        return ", ".join(t[0] if len(t) == 1 else f"{t[0]} ({'.'.join(t[1:])})" for t in changes)

    def _refuse_revisions(self, stored: Mapping[Trail, str]) -> None:
        """What differs from an earlier release's run need not be the user's doing."""
        reasons = [part.reason for part in self.inputs().values() if isinstance(part, Revised)]
        if not reasons and (changed := self._changed(stored)):
            reasons = [f"either the call or the way that this release reads it changed: {changed}"]
        if reasons:
            raise InputError(
                f"{self.path} was begun by an earlier release of apportion. Since then, "
                f"{'; and '.join(reasons)}. Finish the run with that release, or start afresh "
                f"with another file in {option('checkpoint')}."
            )

    def _refuse_changes(self, stored: Mapping[Trail, str]) -> None:
        if changed := self._changed(stored):
            raise InputError(
                f"{self.path} belongs to another run. Changed since then: {changed}. "
                f"Undo that, or start afresh with another file in {option('checkpoint')}."
            )


def is_finished(path: storage.PathLike) -> bool:
    """Whether the file holds a closed form of which no part is left."""
    state = _stored_state(path)
    return "layout" in state and state["done"] == state["layout"][1]


def holds_sampling(path: storage.PathLike | None) -> bool:
    """Whether the file holds a run of estimators."""
    return path is not None and "tiers" in _stored_state(path)


def _stored_state(path: storage.PathLike) -> dict[str, Any]:
    return storage.load(path, "checkpoint", FORMAT_VERSION)["state"] if Path(path).exists() else {}


def fingerprints(things: Mapping[str, Any]) -> dict[Trail, str]:
    """A digest of each thing and each named part of it.

    A function's parts are the variables that it reads; an object's are its attributes.
    """
    return {
        trail: digest
        for name, thing in things.items()
        for trail, digest in _walk((name,), thing, {})
    }


def _walk(trail: Trail, thing: Any, seen: dict[int, Any]) -> Iterator[tuple[Trail, str]]:
    if not isinstance(thing, (*_PLAIN, tuple, np.ndarray)):
        if id(thing) in seen or len(trail) > _DEEPEST:
            return
        seen[id(thing)] = thing  # kept alive, so that its id is not reused
    own, parts = _describe(thing, partial(_digest, seen=seen))
    yield trail, hashlib.sha256(repr(own).encode()).hexdigest()
    for name, part in parts.items():
        yield from _walk((*trail, name), part, seen)


def _digest(thing: Any, seen: dict[int, Any]) -> str:
    return repr(thing if isinstance(thing, _PLAIN) else list(_walk((), thing, dict(seen))))


def _describe(thing: Any, digest: Any) -> tuple[Any, Mapping[str, Any]]:
    """What a thing is in itself, and its named parts."""
    match thing:
        case _ if isinstance(thing, _PLAIN):
            return thing, {}
        case ModuleType() | logging.Logger():
            return getattr(thing, "__name__", "logger"), {}
        case np.ndarray() if thing.dtype.kind in "OT":
            return (thing.shape, [digest(entry) for entry in thing.flat]), {}
        case np.ndarray():
            octets = np.ascontiguousarray(thing).reshape(-1).view(np.uint8)
            return (thing.shape, thing.dtype.str, hashlib.sha256(octets.data).hexdigest()), {}
        case list() | tuple():
            return [digest(entry) for entry in thing], {}
        case set() | frozenset():
            return sorted(map(digest, thing)), {}
        case Mapping() if len(thing) <= _MOST_NAMED and all(isinstance(key, str) for key in thing):
            return sorted(thing), thing
        case Mapping():
            return sorted((digest(key), digest(entry)) for key, entry in thing.items()), {}
        case CodeType():
            return (thing.co_code, thing.co_names, digest(thing.co_consts)), {}
        case FunctionType():
            code = thing.__qualname__ if _installed(thing) else digest(thing.__code__)
            return code, _variables(thing)
        case MethodType():
            return "method", {"function": thing.__func__, "self": thing.__self__}
        case partial():
            return digest(thing.args), {"function": thing.func, "keywords": thing.keywords}
        case type():
            return thing.__qualname__, _methods(thing)
    return type(thing).__qualname__, _attributes(thing)


def _attributes(thing: Any) -> Mapping[str, Any]:
    if hasattr(thing, "__wrapped__"):  # cached or compiled
        return {"function": thing.__wrapped__}
    if hasattr(thing, "get_params"):  # a model, which the utility may or may not refit
        settings = thing.get_params(deep=False)
        state = {name: part for name, part in vars(thing).items() if name not in settings}
        return {"class": type(thing), **settings, "fit": state}
    if hasattr(thing, "tocoo"):
        sparse = thing.tocoo()
        return {"entries": (sparse.shape, sparse.row, sparse.col, sparse.data)}
    if hasattr(thing, "detach") and hasattr(thing, "cpu"):  # a tensor
        return {"entries": thing.detach().cpu().numpy()}
    if hasattr(thing, "__array__"):
        return {"entries": np.asarray(thing), "columns": list(getattr(thing, "columns", ()))}
    try:
        if isinstance(state := thing.__getstate__(), dict) and state:
            return {"class": type(thing), **{str(name): part for name, part in state.items()}}
        recipe = thing.__reduce_ex__(4)
    except (TypeError, ValueError, RuntimeError, PicklingError):  # a lock, a file, a connection
        return {}
    if isinstance(recipe, str):
        return {"name": recipe}
    pickled = [list(part) if isinstance(part, Iterator) else part for part in recipe[1:]]
    return {"class": type(thing), "state": pickled}


def _variables(function: FunctionType) -> dict[str, Any]:
    """What a function reads besides its arguments."""
    found: dict[str, Any] = {"defaults": (function.__defaults__, function.__kwdefaults__)}
    if not _installed(function):
        names = sorted(_names(function.__code__) & function.__globals__.keys())
        found |= {name: function.__globals__[name] for name in names}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    return found


def _names(code: CodeType) -> set[str]:
    read = {op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"}
    return read.union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _methods(kind: type) -> dict[str, Any]:
    return {
        name: member
        for base in reversed(kind.__mro__)
        if not _installed(base)
        for name, member in vars(base).items()
        if inspect.isfunction(member) or (isinstance(member, _PLAIN) and not name.startswith("_"))
    }


def _installed(definition: Any) -> bool:
    """Whether it belongs to a library, whose name says enough, and not to the user's own code."""
    module = definition.__module__ or ""
    if module.partition(".")[0] in {"apportion", *sys.stdlib_module_names}:
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module != "__main__" and not {"site-packages", "dist-packages"}.isdisjoint(
        Path(file).parts
    )
