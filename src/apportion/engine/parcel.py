"""Work and its game, pickled once and unpickled once per worker."""

from __future__ import annotations

import pickle
import sys
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from apportion.core.arrays import Array
from apportion.core.errors import InputError, option
from apportion.core.threads import at_fork, one_blas_thread

_lock = threading.Lock()
#: In a worker: by thread, or under None for all threads, the latest parcel's token and contents.
_opened: dict[int | None, tuple[str, Any]] = {}


def _renew_lock() -> None:
    """In a forked child, the thread that held it is gone."""
    global _lock
    _lock = threading.Lock()


at_fork(after_in_child=_renew_lock)


@dataclass(frozen=True, eq=False)
class Parcel:
    """What every task of a run needs."""

    token: str
    pickled: Array
    thread_safe: bool

    @classmethod
    def pack(cls, work: Callable[[Any, Any], Any], shared: Any, thread_safe: bool) -> Parcel:
        """Lambdas and closures travel too, and so do this thread's settings of scikit-learn."""
        import cloudpickle

        if sklearn := sys.modules.get("sklearn"):
            work = partial(_configured, sklearn.get_config(), work)
        try:
            pickled = cloudpickle.dumps((work, shared))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"The game cannot be sent to other processes: {error}. Open files, locks and "
                f"connections inside the utility, or run with {option('n_jobs', 1)}."
            ) from error
        return cls(uuid.uuid4().hex, np.frombuffer(pickled, dtype=np.uint8), thread_safe)

    def run(self, task: Any) -> Any:
        """Do one task, in a worker."""
        owner = None if self.thread_safe else threading.get_ident()
        with _lock:
            if owner not in _opened or _opened[owner][0] != self.token:
                _opened[owner] = self.token, pickle.loads(self.pickled.data)
            work, shared = _opened[owner][1]
        with one_blas_thread():
            return work(shared, task)

    @staticmethod
    def discard(token: str) -> None:
        """Free this process's copies."""
        with _lock:
            for owner in [owner for owner, held in _opened.items() if held[0] == token]:
                del _opened[owner]


def _configured(config: dict[str, Any], work: Callable[..., Any], *arguments: Any) -> Any:
    from sklearn import config_context

    with config_context(**config):
        return work(*arguments)
