"""Tasks on a Dask cluster.

joblib's Dask back end scatters large arguments, and what was scattered to a worker dies with it.
A plugin stays with the scheduler, which gives it once to each worker, latecomers included.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from distributed import WorkerPlugin, get_worker


class Delivery(WorkerPlugin):
    """Keeps a `workers.Payload` on a worker."""

    def __init__(self, payload: Any):
        self.payload = payload
        self.name = f"apportion-{payload.token}"

    def teardown(self, worker: Any) -> None:
        self.payload.discard()


@contextmanager
def submitting(client: Any, payload: Any) -> Iterator[Callable[[Any], Any]]:
    """A function from a task to its future."""
    delivery = Delivery(payload)
    client.register_plugin(delivery)
    try:
        yield partial(client.submit, apportion_task, delivery.name, pure=False)
    finally:
        client.unregister_worker_plugin(delivery.name)


def apportion_task(delivery: str, task: Any) -> Any:
    """Dask's dashboard shows this function's name."""
    return get_worker().plugins[delivery].payload.run(task)
