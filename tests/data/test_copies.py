"""Copies, told from rows that repeat by chance."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import apportion as ap
from apportion.data.copies import copied_rows
from apportion.data.prepare import prepare

rng = np.random.default_rng(0)
SMOOTH = rng.normal(size=(1500, 5))
LEVELS = pd.DataFrame(rng.integers(0, [3, 4, 5, 6], (1500, 4)).astype(str)).map("level {}".format)
BY_CHANCE = {
    "categories": LEVELS,
    "one-hot": pd.get_dummies(LEVELS).to_numpy(),
    "sparse": sparse.csr_array(pd.get_dummies(LEVELS).to_numpy()),
    "bits": rng.integers(0, 2, (1500, 9)),
    "ages": rng.integers(18, 80, (1500, 1)),
    "dependent": rng.integers(0, 6, (1500, 2))[:, [0, 0, 1, 1, 1]] // [1, 2, 1, 2, 3],
    "a common case": SMOOTH * (np.arange(1500) % 2)[:, None],
}
Y = np.arange(1500) // 2 % 2


def copied(X):
    rows = np.arange(X.shape[0])
    return copied_rows(prepare(X, rows % 2, first_tier=rows).train)


def count(X, X_test, **options):
    result = ap.value_data(X, Y[:1000], X_test, Y[1000:], **options)
    return result.counts["test rows in training"]


@pytest.mark.parametrize("name", BY_CHANCE)
def test_repeats_by_chance_are_no_copies(name):
    X = BY_CHANCE[name]
    assert not copied(X).any()
    assert count(X[:1000], X[1000:]) == 0


@pytest.mark.parametrize("X", [SMOOTH, SMOOTH[:, :1], rng.integers(0, 3, (1500, 25))])
@pytest.mark.parametrize("again", [[7], [7] * 6, list(range(1500))])
def test_copies_are_found(X, again):
    rows = np.r_[:1500, again]
    assert copied(X[rows]).tolist() == np.isin(rows, again).tolist()


@pytest.mark.parametrize(
    "alter",
    [
        np.copy,
        lambda X: X.round(2),
        lambda X: X.astype(np.float32),
        lambda X: X + 1e-4 * SMOOTH[-40:],
    ],
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_copies_among_the_test_rows_are_counted(alter, container):
    X_test = np.vstack([alter(SMOOTH[:40]), SMOOTH[1040:]])
    assert count(container(SMOOTH[:1000]), container(X_test)) == 40


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (3e7, 1), (0, 1e-40), (0, 1e30)])
def test_single_precision_hides_no_copies_and_makes_none(offset, unit):
    X = np.c_[unit * SMOOTH, np.full(1500, offset)]
    X_test = np.vstack([X[:40] + np.c_[1e-4 * unit * SMOOTH[-40:], np.zeros(40)], X[1040:]])
    assert count(X[:1000].astype(np.float32), X_test.astype(np.float32)) == 40


@pytest.mark.filterwarnings("error")
def test_one_huge_cell_in_single_precision_hides_no_copies():
    X = np.random.default_rng(2).normal(size=(9000, 5)).astype(np.float32)
    X[77], y = 3e38, np.arange(9000) % 2
    found = ap.value_data(X[:8800], y[:8800], X[8760:].round(3), y[8760:])
    assert found.counts["test rows in training"] == 40


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_copies_are_counted_while_many_rows_are_valued(n_jobs):
    X, y = np.random.default_rng(1).normal(size=(20_200, 5)), np.arange(20_200) % 2
    tests = np.r_[:40, 20_000:20_200]
    found = ap.value_data(X[:20_000], y[:20_000], X[tests].round(3), y[tests], n_jobs=n_jobs)
    assert found.counts["test rows in training"] == 40


def test_a_pipelines_frames_are_searched_too():
    X, X_test = pd.DataFrame(SMOOTH[:1000]), pd.DataFrame(SMOOTH[np.r_[:40, 1040:1500]].round(3))
    assert count(X, X_test, model=make_pipeline(LogisticRegression()), groups=Y[:1000]) == 40


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", ["line", "plane", "clusters", "mixed"])
def test_independent_rows_that_lie_close_are_no_copies(shape, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(1500, 8))
    X = {
        "line": noise[:, :1] @ noise[:1],
        "plane": noise[:, :2] @ noise[:2],
        "clusters": noise[rng.integers(0, 200, 1500)] + 0.02 * rng.normal(size=(1500, 8)),
        "mixed": np.c_[noise[:, 0], noise[:, 1:] > 0],
    }[shape]
    assert count(X[:1000], X[1000:]) <= 1
