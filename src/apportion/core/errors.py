"""Refusals, and the words they share."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import Any

#: Set by the command, so that a remedy is spelled as a flag and not as a keyword.
on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)

_FLAGS = {"tiers": "tier", "groups": "group", "ids": "id", "X_test": "test", "rng": "seed"}
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: By controller (version 2 names none): the files of the limit and the use, and the page cache.
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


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


def free_memory() -> int:
    """The bytes that can still be allocated, on this machine and within this process's limits."""
    import psutil

    rooms = [psutil.virtual_memory().available]
    if psutil.LINUX:
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            rooms.append(limit - process.memory_info().vms)
        with suppress(OSError):  # a kernel without control groups
            rooms.extend(_room_in_cgroups())
    return max(min(rooms), 0)


def _room_in_cgroups() -> Iterator[int]:
    """What the limit of each control group around this process leaves, as a container's does."""
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _MEMORY_FILES:
            continue
        *files, cache = _MEMORY_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:
            folder = _CGROUPS / controller / group
            with suppress(OSError, ValueError):  # not visible from here, or its limit is "max"
                limit, used = (int((folder / name).read_text()) for name in files)
                counts = map(str.split, (folder / "memory.stat").read_text().splitlines())
                yield limit - used + sum(int(size) for kind, size in counts if kind in cache)


def require_memory(needed: float, purpose: str, remedy: str) -> None:
    """Refuse work that needs more bytes than are free, before any are allocated."""
    free = free_memory()
    if needed > free:
        raise InputError(
            f"{purpose} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"are free. {remedy}"
        )
