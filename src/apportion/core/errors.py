"""Refusals and notes, and the words they share.

A message is worded for Python. Its remedies keep their facts, so that a caller with another
interface can word them anew and leave the rest, which may quote the user's data, alone.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any, Self, TypeVar

#: A remedy on its way through an f-string. No path holds a NUL, and `repr` spells one out.
_REMEDY = re.compile(r'\0(\["[^\0]*\])\0')
_MOST_SHOWN = 12
_Key = TypeVar("_Key")
_Result = TypeVar("_Result")


class InputError(ValueError):
    """Input that cannot be used. The message says what was found, where, and what to do.

    Parameters
    ----------
    message : str
        The cause, the place and the remedy.

    Examples
    --------
    >>> import apportion as ap
    >>> try:
    ...     ap.value_data([[0.0], [1.0]], [0, 1], task="ranking")
    ... except ap.InputError as error:
    ...     print(error)
    task='ranking' is unknown. Choose from 'classification', 'regression'.
    """

    def __init__(self, message: str = "") -> None:
        self.message = Message(message)
        super().__init__(self.message)

    def __str__(self) -> str:
        return self.message


class Message(str):
    """Plain text that remembers the facts of its remedies. A note with a remedy must be one."""

    source: str  #: the text with its remedies unworded, to build longer messages from

    def __new__(cls, source: str) -> Self:
        source = getattr(source, "source", source)
        message = super().__new__(cls, _worded(source, {}))
        message.source = source
        return message

    def reworded(self, wordings: Mapping[str, Callable[..., str]]) -> str:
        """The text, with each remedy of a kind in `wordings` worded from its facts."""
        return _worded(self.source, wordings)


def remedy(kind: str, text: str, *facts: Any) -> str:
    """A part of an `InputError` or a `Message`: it reads as `text`, and keeps its facts."""
    return f"\0{json.dumps([kind, text, *facts])}\0"


def option(keyword: str, value: Any = ...) -> str:
    """The `remedy` that names a keyword: `tier_order=` or `tier_order=['a', 'b']`."""
    if value is ...:
        return remedy("option", f"{keyword}=", keyword)
    fact = [*map(str, value)] if isinstance(value, list | tuple) else str(value)
    text = f"{keyword}={value!r}"
    return remedy("option", text, keyword, value if isinstance(value, bool) else fact)


def argument(keyword: str) -> str:
    """The `remedy` that names what was given for a keyword: `X_test`."""
    return remedy("option", keyword, keyword)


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


class Refusals:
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

    def each(self, keys: Iterable[_Key], check: Callable[[_Key], _Result]) -> dict[_Key, _Result]:
        """What `check` returns for each key that it does not refuse."""
        results = {}
        for key in keys:
            with self.collected():
                results[key] = check(key)
        return results

    def refuse(self, common_remedy: str = "") -> None:
        """Raise all that was found, a line each. Several are followed by their common remedy."""
        if len(self._found) == 1:
            raise self._found[0]
        if self._found:
            more = len(self._found) - _MOST_SHOWN
            lines = [error.message.source for error in self._found[:_MOST_SHOWN]]
            lines += [f"And {more:,} more." * (more > 0), common_remedy]
            raise InputError("\n".join(filter(None, lines)))


def _worded(source: str, wordings: Mapping[str, Callable[..., str]]) -> str:
    def word(found: re.Match[str]) -> str:
        kind, text, *facts = json.loads(found[1])
        return wordings[kind](*facts) if kind in wordings else str(text)

    return _REMEDY.sub(word, source)
