"""The source's doctests draw on no screen and write into a temporary folder."""

import pytest


@pytest.fixture
def _contained(tmp_path, monkeypatch):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.fixture(autouse=True)
def _contain_doctests(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("_contained")
