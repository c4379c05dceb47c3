"""Several refusals as one, so that a table can be mended in one go."""

from collections.abc import Iterator
from contextlib import contextmanager

from apportion.core.errors import InputError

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
