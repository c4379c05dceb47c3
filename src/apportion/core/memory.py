"""How much memory is free, and the refusal of work that needs more."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from apportion.core.errors import InputError

_NEGLIGIBLE = 10**5  #: bytes, which take less time to fill than to ask about
_UNLIMITED = 2**62  #: version 1 writes more than this for no limit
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
        limit_file, use_file, cache = _MEMORY_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:
            folder = _CGROUPS / controller / group
            with suppress(OSError, ValueError):  # not visible from here, or its limit is "max"
                if (limit := int((folder / limit_file).read_text())) > _UNLIMITED:
                    continue
                used = int((folder / use_file).read_text())
                counts = map(str.split, (folder / "memory.stat").read_text().splitlines())
                yield limit - used + sum(int(size) for kind, size in counts if kind in cache)


def require_memory(needed: float, purpose: str, remedy: str) -> None:
    """Refuse work that needs more bytes than are free, before any are allocated."""
    if needed > _NEGLIGIBLE and needed > (free := free_memory()):
        raise InputError(
            f"{purpose} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"are free. {remedy}"
        )
