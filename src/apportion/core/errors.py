"""Refusals, and the words they share.

Several refusals as one, so that a table can be mended in one go.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

#: Set by the command, so that a remedy is spelled as a flag and not as a keyword.
on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)

_FLAGS = {"tiers": "tier", "groups": "group", "ids": "id", "X_test": "test", "rng": "seed"}


class InputError(ValueError):
    """Input that cannot be used. The message says what was found, where, and what to do."""


def option(keyword: str, value: Any = ...) -> str:
    """An option as the user would type it: `tier_order=['a', 'b']` or `--tier-order a,b`."""
    if not on_command_line.get():
        return f"{keyword}=" if value is ... else f"{keyword}={value!r}"
    flag = _FLAGS.get(keyword, keyword).replace("_", "-")
    if value is ... or value is True:
        return f"--{flag}"
    if value is False:
        return f"--no-{flag}"
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"--{flag} {text!r}" if " " in text else f"--{flag} {text}"


def shown(value: Any) -> str:
    """One of the user's values, quoted if it is text."""
    return repr(str(value)) if isinstance(value, str) else str(value)


def listing(values: Iterable[Any], most: int = 5) -> str:
    """The first few values, for a message."""
    first = [shown(value) for value in islice(values, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def require_choice(keyword: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a value that is not one of the named choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{option(keyword, value)} is unknown. Choose from {listing(choices, len(choices))}."
        )


def require_level(level: Any) -> None:
    """Refuse a confidence level that is none."""
    if not isinstance(level, float) or not 0 < level < 1:
        raise InputError(
            f"{option('level', level)} cannot be used. Give a number between 0 and 1, such as 0.95."
        )


def require_count(keyword: str, value: Any) -> None:
    """Refuse anything but a whole number from 1 up."""
    if not hasattr(value, "__index__") or isinstance(value, bool) or value < 1:
        raise InputError(f"{option(keyword, value)} is no count. Give 1 or more.")


_MOST_SHOWN = 12


class Problems:
    """The refusals of checks that do not depend on each other."""

    def __init__(self) -> None:
        self._found: list[InputError] = []

    @contextmanager
    def collected(self) -> Iterator[None]:
        """Run a check, and keep its refusal for `refuse`."""
        try:
            yield
        except InputError as error:
            self._found.append(error)

    def refuse(self, remedy: str = "") -> None:
        """Raise all that was found, a line each. Several are followed by their common remedy."""
        if len(self._found) == 1:
            raise self._found[0]
        if self._found:
            more = len(self._found) - _MOST_SHOWN
            lines = [*map(str, self._found[:_MOST_SHOWN]), f"And {more:,} more." * (more > 0)]
            raise InputError("\n".join(filter(None, [*lines, remedy])))
