"""What the tests and the source's doctests share."""

import gc
import os

import pytest

# Threads that spin while another worker has their core make a small fit 100 times as slow.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# Searching the libraries and the compiler's objects for garbage would take a tenth of the time.
gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def _contained(tmp_path, monkeypatch):
    """Doctests draw on no screen, and write into a temporary folder."""
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.fixture(autouse=True)
def _contain_doctests(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("_contained")
