"""Where tasks run. Each kind of worker holds one shared object and answers in task order."""

from __future__ import annotations

import pickle
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, TypeAlias

import numpy as np

from apportion.core.arrays import Array
from apportion.core.errors import InputError, option
from apportion.core.threads import at_fork, one_blas_thread, warnings_sent_to

_PATIENCE = 0.5  #: seconds, after which joblib is asked anyway, as a task may have failed

_lock = threading.Lock()
#: In a worker: by thread, or under None for all threads, the latest payload's token and contents.
_opened: dict[int | None, tuple[str, Any]] = {}
Work: TypeAlias = Callable[[Any, Any], Any]  #: called with the shared object and one task
Answers: TypeAlias = Generator[Any, None, None]


@contextmanager
def worker_pool(
    work: Work, shared: Any, n_jobs: int | None, *, thread_safe: bool
) -> Iterator[Workers]:
    """Workers as `n_jobs` and `joblib.parallel_config` say.

    Thread-safe work takes all cores by default. Other work may be any function of the user's, so
    it leaves the calling thread only when asked to, and then each worker has its own copy.
    """
    client, count = _configured(n_jobs, default=-1 if thread_safe else 1)
    with one_blas_thread():
        if client is not None:
            with _on_dask(client, Payload.pack(work, shared, thread_safe)) as submit:
                yield Workers(count, partial(_in_order, submit, 2 * count))
        elif count == 1:
            yield Workers(1, lambda tasks: (work(shared, task) for task in tasks))
        elif thread_safe:
            with ThreadPoolExecutor(count) as pool:
                begin = partial(pool.submit, partial(work, shared))
                yield Workers(count, partial(_in_order, begin, count + 2))
        else:
            with _joblib_pool(count) as parallel:
                payload = Payload.pack(work, shared, thread_safe)
                try:
                    yield Workers(count, partial(_through_joblib, parallel, payload))
                finally:
                    payload.discard()


def in_threads(work: Callable[[Any], Any], tasks: Iterable[Any], n_jobs: int | None) -> list[Any]:
    """The answer of thread-safe work to each task, in order."""
    return list(streamed(work, tasks, n_jobs))


def streamed(work: Callable[[Any], Any], tasks: Iterable[Any], n_jobs: int | None) -> Answers:
    """The same, holding only a few answers at a time."""
    with worker_pool(call, work, n_jobs, thread_safe=True) as workers, workers.map(tasks) as found:
        yield from found


@contextmanager
def meanwhile(fill_cache: Callable[[], object], n_jobs: int | None) -> Iterator[None]:
    """Fill a cache beside this block, given a second thread. Whoever reads it meets any error."""
    with ThreadPoolExecutor(1) as pool:
        if thread_count(n_jobs) > 1:
            pool.submit(fill_cache)
        yield


def thread_count(n_jobs: int | None) -> int:
    """How many workers thread-safe work gets."""
    return _configured(n_jobs, default=-1)[1]


@dataclass(frozen=True)
class Workers:
    """Some workers, and the way to hand them tasks."""

    count: int
    answer: Callable[[Iterable[Any]], Answers]

    def map(self, tasks: Iterable[Any]) -> closing[Answers]:
        """The answers, in order. Leaving the `with` block drops the tasks that remain."""
        return closing(self.answer(tasks))


@dataclass(frozen=True, eq=False)
class Payload:
    """What every task of a run needs."""

    token: str
    pickled: Array
    thread_safe: bool

    @classmethod
    def pack(cls, work: Work, shared: Any, thread_safe: bool) -> Payload:
        """Lambdas and closures travel too, and so do this thread's settings of scikit-learn."""
        import cloudpickle

        if sklearn := sys.modules.get("sklearn"):
            work = partial(_with_sklearn_config, sklearn.get_config(), work)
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

    def discard(self) -> None:
        """Free this process's copies."""
        with _lock:
            for owner in [owner for owner, held in _opened.items() if held[0] == self.token]:
                del _opened[owner]


def _with_sklearn_config(config: dict[str, Any], work: Callable[..., Any], *arguments: Any) -> Any:
    from sklearn import config_context

    with config_context(**config):
        return work(*arguments)


def _renew_lock() -> None:
    """In a forked child, the thread that held it is gone."""
    global _lock
    _lock = threading.Lock()


at_fork(after_in_child=_renew_lock)


def _configured(n_jobs: int | None, default: int) -> tuple[Any, int]:
    """The Dask client to use, if any, and how many workers there are."""
    if n_jobs == 1 or (n_jobs is None and default == 1 and "joblib" not in sys.modules):
        return None, 1
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    client = getattr(backend, "client", None)
    wanted = n_jobs or configured or (default if client is None else -1)
    if wanted > 0:
        return client, wanted
    cores = joblib.cpu_count() if client is None else backend.effective_n_jobs(-1)
    return client, max(cores + 1 + wanted, 1)


def _in_order(submit: Callable[[Any], Any], window: int, tasks: Iterable[Any]) -> Answers:
    """At most `window` tasks are running, or waiting with their answers, at any time."""
    futures: deque[Any] = deque()
    try:
        for task in tasks:
            futures.append(submit(task))
            if len(futures) >= window:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


def _joblib_pool(count: int) -> Any:
    import joblib

    class Pool(joblib.Parallel):
        """It can be waited for. joblib itself looks for answers only every 10 ms."""

        progressed = threading.Condition()

        def print_progress(self) -> None:  # called whenever a task succeeds
            with self.progressed:
                self.progressed.notify_all()

        def await_more_than(self, taken: int) -> None:
            with self.progressed:
                self.progressed.wait_for(
                    lambda: self.n_completed_tasks >= min(taken + 1, self.n_dispatched_tasks),
                    _PATIENCE,
                )

    backend, _ = joblib.parallel.get_active_backend()
    return_as = "generator_unordered" if backend.supports_return_generator else "list"
    # joblib writes an array above `max_nbytes` to a file once, and sends workers only its name.
    return Pool(count, return_as=return_as, batch_size=1, max_nbytes="64K")


def _through_joblib(parallel: Any, payload: Payload, tasks: Iterable[Any]) -> Answers:
    """Each answer comes without delay, as the workers may be idle until it is followed up."""
    answers = parallel((_numbered, (payload, *task), {}) for task in enumerate(tasks))
    early, turn = {}, 0
    try:
        parallel.await_more_than(0)
        for number, answer in answers:
            early[number] = answer
            while turn in early:
                yield early.pop(turn)
                turn += 1
            parallel.await_more_than(turn + len(early))
    finally:
        if isinstance(answers, Generator):
            with warnings_sent_to(lambda _: None):  # that tasks were cancelled
                answers.close()


def _numbered(payload: Payload, number: int, task: Any) -> tuple[int, Any]:
    return number, payload.run(task)


@contextmanager
def _on_dask(client: Any, payload: Payload) -> Iterator[Callable[[Any], Any]]:
    """A function from a task to its future.

    joblib's Dask back end scatters large arguments, and what was scattered dies with its worker.
    A plugin stays with the scheduler, which gives it once to each worker, latecomers included.
    """
    from distributed import WorkerPlugin

    class Delivery(WorkerPlugin):
        def __init__(self, payload: Payload):
            self.payload, self.name = payload, f"apportion-{payload.token}"

        def teardown(self, worker: Any) -> None:
            self.payload.discard()

    client.register_plugin(delivery := Delivery(payload))
    try:
        yield partial(client.submit, apportion_task, delivery.name, pure=False)
    finally:
        client.unregister_worker_plugin(delivery.name)


def apportion_task(delivery: str, task: Any) -> Any:
    """Dask's dashboard shows this function's name."""
    from distributed import get_worker

    return get_worker().plugins[delivery].payload.run(task)
