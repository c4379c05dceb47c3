"""Tell the user, on standard error, how far a run is and how long it will take."""

from __future__ import annotations

import math
import time
from typing import Any

from apportion.core.notices import is_interactive, say

_QUIET_SECONDS = 1.0  #: a run that ends within these shows nothing unasked
_FORECAST_AFTER = 3.0
_LONG_SECONDS = 60.0  #: a longer run is announced even in a log
_LOG_EVERY = 30.0


class Progress:
    """A bar on a terminal or in a notebook, and plain lines elsewhere.

    With `show=None` a log gets only the forecast of a long run; with False, nothing.
    """

    def __init__(self, show: bool | None, unit: str, max_seconds: float | None = None):
        self.show, self.unit = show, unit
        self.started = self.logged = time.monotonic()
        self.deadline = self.started + (max_seconds or math.inf)
        self.first: tuple[float, float] | None = None  #: when the first work came, and how much
        self.done = self.total = 0.0
        self.forecast_due = True
        self.bar: Any = None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *error: object) -> None:
        if self.bar is not None:
            self.bar.n = self.bar.total  # or a notebook would keep it, as a failure
            self.bar.close()
        if self.show:
            say(f"{self.done:,.0f} {self.unit} in {duration(time.monotonic() - self.started)}.")

    def update(self, done: float, total: float) -> None:
        """`total` is an upper bound, and may be infinite under a time limit."""
        now = time.monotonic()
        self.done, self.total = done, total
        self.first = self.first or (now, done)  # what came before includes starting up
        if self.show is False or now - self.started < _QUIET_SECONDS or done <= self.first[1]:
            return
        pace = (now - self.first[0]) / (done - self.first[1])
        left = max(min(pace * (total - done), self.deadline - now), 0)
        if now - self.first[0] >= _FORECAST_AFTER and self.forecast_due and left > _LONG_SECONDS:
            self.forecast_due = False
            say(f"{self._status(left)}.")
        if self.bar is not None or is_interactive():
            self._draw(now - self.started, left)
        elif self.show and now - self.logged >= _LOG_EVERY:
            self.logged = now
            say(self._status(left))

    def _status(self, left: float) -> str:
        total = f" of {self.total:,.0f}" if self.total < math.inf else ""
        return f"{self.done:,.0f}{total} {self.unit}, about {duration(left)} left"

    def _draw(self, elapsed: float, left: float) -> None:
        if self.bar is None:
            from tqdm.auto import tqdm

            self.bar = tqdm(total=100, bar_format="{bar} {desc}", leave=False)
        self.bar.n = 100 * elapsed / (elapsed + left)
        self.bar.set_description_str(self._status(left))


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    for unit, length in ("days", 86_400), ("hours", 3_600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
