"""The conditions under which a user's model runs: on one thread, with its warnings counted."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from apportion.core.threads import one_blas_thread, thread_pools, warnings_sent_to


@contextmanager
def contained(events: Counter[str]) -> Iterator[None]:
    """Count warnings instead of showing them, and keep numerical libraries to one thread.

    Workers then do not compete for cores, and their number cannot change a sum's rounding.
    """
    openmp = thread_pools().select(user_api="openmp")  # its limit is each thread's own
    counted = warnings_sent_to(lambda warning: events.update([_phrase(warning)]))
    with counted, one_blas_thread(), openmp.limit(limits=1):
        yield


def _phrase(warning: Warning) -> str:
    """A warning's first line without its numbers, so that its repeats count as one."""
    line = str(warning).strip().partition("\n")[0].rstrip(".:")
    text = re.sub(r"\[[-+\d\s.,e]+\]|\b\d+(\.\d+)?(e[-+]?\d+)?\b", "#", line)
    return f'warnings were raised, and the fits still scored: {type(warning).__name__} "{text}"'
