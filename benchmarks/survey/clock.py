"""How often work is repeated."""

import os
import time
from collections.abc import Callable
from typing import Any

ONCE = "SURVEY_ONCE"  #: an environment variable, which reaches every process
_ENOUGH = 1  #: seconds of repeats, after the first run
_LONG = 8  #: seconds, beside which loading libraries matters little


def shortest(work: Callable[[], Any], *, loads: bool = False, most: int = 20) -> float:
    """The quickest run's seconds. Work that `loads` libraries runs twice, unless it is long."""
    times: list[float] = []
    while len(times) < most:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        if ONCE in os.environ or times[0] > _LONG or sum(times[loads:]) > _ENOUGH:
            break
    return min(times)
