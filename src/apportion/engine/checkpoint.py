"""A run's state on disk, with enough about its inputs to refuse another run's."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from apportion.core import storage
from apportion.core.errors import InputError, option
from apportion.core.game import Revised
from apportion.engine.fingerprint import Trail, fingerprints

FORMAT_VERSION = 2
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
