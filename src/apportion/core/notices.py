"""Lines for someone who waits, on standard error."""

import sys
from dataclasses import dataclass


def is_interactive() -> bool:
    """Whether standard error is a terminal or a notebook, and no log."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def say(line: str) -> None:
    """Show a line at once."""
    print(f"apportion: {line}", file=sys.stderr, flush=True)


@dataclass
class _CompileNotice:
    """Kernels compile wherever they are first called, far from the settings of the call."""

    wanted: bool = True  #: by the latest call
    given: bool = False

    def give(self, kept: bool) -> None:
        """Say once why nothing seems to happen. Workers leave that to the process they serve."""
        from multiprocessing import parent_process

        if self.wanted and not self.given and is_interactive() and parent_process() is None:
            self.given = True
            later = "Later runs reuse it" if kept else "Set NUMBA_CACHE_DIR to a folder to keep it"
            say(f"Compiling code for this machine, which takes some seconds. {later}.")


COMPILE_NOTICE = _CompileNotice()
