"""What must stay right when several threads run at once, and after a fork."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

at_fork = getattr(os, "register_at_fork", lambda **handlers: None)  # Windows does not fork


class cached_property(Generic[Value]):
    """`functools.cached_property` without the lock that it has on Python 3.11.

    That lock belongs to the class, so a process forked while another thread holds it would hang.
    """

    def __init__(self, compute: Callable[[Any], Value]):
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


class SharedContext:
    """A context that the first thread to arrive enters, and the last to leave exits."""

    def __init__(self, make: Callable[[], AbstractContextManager[Any]]):
        self._make, self._lock, self._entered = make, threading.Lock(), ExitStack()
        self._holders: dict[object, int] = {}  #: the thread of each block that is running
        at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._forget_other_threads,
        )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the context entered for as long as this block runs."""
        with self._lock:
            if not self._holders:
                self._entered.enter_context(self._make())
            self._holders[block := object()] = threading.get_ident()
        try:
            yield
        finally:
            with self._lock:
                self._holders.pop(block, None)
                if not self._holders:
                    self._entered.close()

    def _forget_other_threads(self) -> None:
        """They do not live on in a forked child, so they would never leave."""
        self._lock.release()
        self._holders = {b: t for b, t in self._holders.items() if t == threading.get_ident()}
        if not self._holders:
            self._entered.close()


_BLAS_LIMIT = SharedContext(lambda: thread_pools().limit(limits=1, user_api="blas"))


def one_blas_thread() -> AbstractContextManager[None]:
    """One BLAS thread per worker: no core is shared, and sums round alike wherever they run."""
    return _BLAS_LIMIT.held()


def thread_pools() -> Any:
    """The controller of the thread pools of all loaded libraries."""
    return _libraries(len(sys.modules))


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """The search takes milliseconds, and only an import can change what it finds."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_receiver: ContextVar[Callable[[Warning], object] | None] = ContextVar("receiver", default=None)


@contextmanager
def warnings_sent_to(receive: Callable[[Warning], object]) -> Iterator[None]:
    """Divert every warning of this thread. Other threads keep their filters, and may add more."""
    outer = _receiver.set(receive)
    try:
        with _DIVERSION.held():
            yield
    finally:
        _receiver.reset(outer)


class _WhileReceiving(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _receiver.get() is not None


class _DivertedWarning(Warning, metaclass=_WhileReceiving):
    """In a filter, it matches all warnings of a thread that diverts them, and no others."""


@contextmanager
def _diverting() -> Iterator[None]:
    """`catch_warnings` would end by dropping the filters that other threads added meanwhile."""
    show = warnings.showwarning

    def divert(message: Any, *details: Any, **named: Any) -> None:
        if (receive := _receiver.get()) is None:
            show(message, *details, **named)
        else:
            receive(message)

    warnings.simplefilter("always", _DivertedWarning)
    filters: Any = warnings.filters
    added, warnings.showwarning = ("always", None, _DivertedWarning, None, 0), divert
    try:
        yield
    finally:
        with suppress(ValueError):  # the filters were reset
            filters.remove(added)
        if warnings.showwarning is divert:
            warnings.showwarning = show


_DIVERSION = SharedContext(_diverting)
