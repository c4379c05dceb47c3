"""Memory-mapped features give the results of an array, and are never copied whole."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import apportion as ap
from apportion.data.mapped import LazyRows, derived, is_mapped, selected, stacked


def mapped(folder, X):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def noisy_rows(rows, width):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(rows, 4))
    return hidden @ rng.normal(size=(4, width)), (hidden[:, 0] > 0) ^ (rng.random(rows) < 0.1)


@given(st.lists(st.integers(0, 11), max_size=30))
def test_lazy_rows_equal_the_array(tmp_path_factory, rows):
    X, rows = np.arange(24, dtype=np.float32).reshape(8, 3), np.array(rows, dtype=int)
    both = stacked(np.asarray(mapped(tmp_path_factory.mktemp("rows"), X)), X[:4] / 7)
    some = selected(both, rows)
    doubled = derived(some, lambda at: 2 * some[at])
    assert is_mapped(doubled)
    np.testing.assert_array_equal(some[:, np.array([2])], np.asarray(some)[:, [2]])
    assert not is_mapped(X)
    np.testing.assert_array_equal(np.asarray(doubled), 2 * np.vstack([X, X[:4] / 7])[rows])


def pruned(X, y, test):
    return ap.prune(X, y, test_rows=30, holdout=0.01, n_jobs=1).evidence


def reviewed(X, y, test):
    review = ap.review(X, y, holdout=0.01, n_jobs=1)
    return review.chance.tolist(), review.evidence.drop


def reviewed_by_trusted(X, y, test):
    return ap.review(X, y, *test, holdout=0, n_jobs=1).chance.tolist()


def paid(X, y, test):
    return ap.pay(X, y, *test, owners=np.arange(len(y)) % 3, amount=1000, n_jobs=1).amounts.tolist()


@pytest.fixture
def small_samples(monkeypatch):
    """Samples and blocks have fixed sizes, which a file that is quick to test does not exceed."""
    for name, size in {
        "cleaning.members._KERNEL_ROWS": 100,
        "cleaning.members._TRIAL_ROWS": 50,
        "cleaning.members._TREE_ROWS": 100,
        "cleaning.members._TREES": 6,
        "cleaning.network._MOST_STEPS": 10,
        "cleaning.members._LINEAR_CELLS": 10**3,
        "cleaning.members._BLOCK": 128,
        "cleaning.members._NEIGHBOURS": 2,
        "market.spaces._LISTED": 2,
        "data.copies._PROBES": 100,
        "neighbours.graph.BLOCK_PAIRS": 3 * 10**5,
    }.items():
        monkeypatch.setattr(f"apportion.{name}", size)


@pytest.mark.slow
@pytest.mark.parametrize("task", [pruned, reviewed, paid])
def test_a_wide_file_is_not_copied(task, tmp_path, small_samples):
    X, y = noisy_rows(3030, 1024)
    X, y, test = mapped(tmp_path, X[30:]), y[30:], (X[:30], y[:30])
    task(X[:1000, :3], y[:1000], (test[0][:, :3], test[1]))  # loads what it needs
    tracemalloc.start()
    task(X, y, test)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.slow
@pytest.mark.parametrize("task", [pruned, reviewed_by_trusted, paid])
def test_a_mapped_table_gives_the_arrays_result(task, tmp_path, small_samples, monkeypatch):
    X, y = noisy_rows(1030, 6)
    X, y, test = X[30:], y[30:], (X[:30], y[:30])
    monkeypatch.setattr("apportion.data.mapped._BLOCK_CELLS", 2000)
    expected = task(X, y, test)
    monkeypatch.setattr(LazyRows, "__array__", lambda *_, **__: pytest.fail("read whole"))
    assert task(mapped(tmp_path, X), y, test) == expected
