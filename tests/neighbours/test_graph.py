"""The search for each row's nearest rows, and the values that rest on it."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import pairwise_distances

import apportion as ap
from apportion.data import splits
from apportion.neighbours import graph, graph_values
from apportion.neighbours.graph import nearest_rows
from apportion.neighbours.shortlists import least

pytestmark = pytest.mark.slow

SLOW = pytest.mark.slow


@pytest.fixture
def large(monkeypatch):
    """Makes a few thousand rows count as too many to meet."""
    monkeypatch.setattr(splits, "MOST_PAIRS", 1)
    monkeypatch.setattr(graph, "EXACT_PAIRS", 0)
    monkeypatch.setattr(graph, "LISTED", 256)
    monkeypatch.setattr(graph_values, "NEAR", 48)


def clustered(rows=2000, features=16, spread=0.7):
    rng = np.random.default_rng(0)
    cluster, flipped = np.arange(rows) // 40, rng.random(rows) < 0.1
    X = rng.normal(size=(rows, features))[cluster] + spread * rng.normal(size=(rows, features))
    return X, (cluster + flipped * rng.integers(1, 4, rows)) % 4, flipped


def words(rows=2000):
    """Each row draws common words, and rare ones of its topic."""
    rng = np.random.default_rng(0)
    rare = 50 + 20 * (np.arange(rows) // 20)[:, None] + rng.integers(0, 20, (rows, 6))
    columns = np.hstack([rng.integers(0, 50, (rows, 3)), rare]).ravel()
    cells = np.arange(rows).repeat(9).astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((rng.random(rows * 9), cells))


def true_distances(X, queries=None, metric="euclidean"):
    found = pairwise_distances(X if queries is None else queries, X, metric=metric)
    if queries is None:
        np.fill_diagonal(found, np.inf)
    return np.sqrt(2 * found) if metric == "cosine" else found


def true_recall(found, true):
    """It also checks that the distances are those of the rows, in order, and no row comes twice."""
    assert np.allclose(found.distances, np.take_along_axis(true, found.rows, 1), atol=1e-6)
    assert (np.diff(found.distances) >= 0).all()
    assert np.diff(np.sort(found.rows)).all()
    return np.mean(found.distances <= np.sort(true)[:, [found.rows.shape[1] - 1]] + 1e-6)


@given(st.integers(0, 10**6))
@settings(max_examples=60)
def test_least_picks_the_least_finite_scores(seed):
    rng = np.random.default_rng(seed)
    width, count = rng.integers(1, 400), rng.integers(1, 12)
    scores = rng.integers(0, rng.integers(2, 500), (3, width)).astype(float)
    scores[rng.random(scores.shape) < rng.choice([0, 0.5, 0.98])] = np.inf
    for row, found in zip(scores, least(scores, count, rng.integers(0, 999, 3, "u8")), strict=True):
        picked, wanted = found[found >= 0], np.sort(row[row < np.inf])[:count]
        assert len(set(picked)) == len(picked)
        assert np.array_equal(np.sort(row[picked]), wanted)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("X", [clustered(200)[0], words(200)], ids=["dense", "sparse"])
def test_few_rows_are_searched_exactly(X, metric):
    found = nearest_rows(X, 7, metric=metric)
    assert found.recall is None
    assert true_recall(found, true_distances(X, metric=metric)) == 1


def test_hidden_rows_are_not_met_and_leave_gaps():
    keys = np.array([1, 1, 2], np.uint64)
    found = nearest_rows(np.array([[0.0], [1], [3]]), 2, hidden=(keys, keys))
    assert found.rows.tolist() == [[2, -1], [2, -1], [1, 0]]
    assert found.distances.tolist() == [[3, np.inf], [2, np.inf], [2, 3]]


@pytest.mark.parametrize(
    ("X", "metric", "least_recall"),
    [
        (clustered()[0], "euclidean", 0.95),
        (words(), "cosine", 0.95),
        pytest.param(
            np.random.default_rng(0).normal(size=(2000, 40)), "euclidean", 0.3, marks=SLOW
        ),
        pytest.param(clustered()[0], "manhattan", 0.95, marks=SLOW),
        pytest.param(words(), "euclidean", 0.95, marks=SLOW),
        pytest.param(clustered()[0].astype("f2"), "cosine", 0.95, marks=SLOW),
    ],
)
def test_the_measured_recall_is_the_true_one(large, X, metric, least_recall):
    found = nearest_rows(X, 10, metric=metric)
    recall = true_recall(found, true_distances(X.astype(float), metric=metric))
    assert recall > least_recall
    assert found.recall == pytest.approx(recall, abs=0.04)


def test_other_queries(large):
    X = clustered()[0]
    found = nearest_rows(X[::2], 5, X[1::2])
    assert found.recall == pytest.approx(true_recall(found, true_distances(X[::2], X[1::2])), 0.03)
    assert found.recall > 0.95


def test_links_gather_neighbours_that_clusters_scatter(large, monkeypatch):
    X = clustered(20_000, 96, spread=1)[0]
    regrouped = nearest_rows(X, 20).recall
    monkeypatch.setattr(graph, "_GOOD_RECALL", 0)
    assert regrouped > nearest_rows(X, 20).recall + 0.05


def test_far_apart_groups_and_outliers_do_not_blur_the_search(large):
    X = clustered()[0]
    X[::2, 0] += 1e6
    X[7] = 1e30
    assert nearest_rows(X, 10).recall > 0.9


def test_a_crowd_at_one_point_hides_nobody(large):
    X = clustered()[0]
    X[:1200] = X[1200]
    found = nearest_rows(X, 10)
    assert true_recall(found, true_distances(X)) > 0.95
    assert np.bincount(found.rows[:1201].ravel()).max() < 40


@pytest.mark.parametrize("scoring", [None, "accuracy", "neg_mean_squared_error"])
def test_near_terms_are_exact(scoring, monkeypatch):
    """Banzhaf's rule gives the far ranks no weight."""
    X, y, _ = clustered(300)
    y = X[:, 0] if scoring == "neg_mean_squared_error" else y % 2
    X[:5], y[:5] = X[5], y[5]  # copies
    exact = ap.value_data(X, y, scoring=scoring, rule="banzhaf")
    monkeypatch.setattr(splits, "MOST_PAIRS", 1)
    found = ap.value_data(X, y, scoring=scoring, rule="banzhaf", test_rows=30)
    assert found.method == f"{exact.method} graph"
    assert found.values == pytest.approx(exact.values, abs=1e-12)


def categories():
    rng = np.random.default_rng(0)
    X = np.minimum(rng.geometric(0.7, (2000, 8)), 4)
    return X, (X[:, :3].sum(axis=1) + (rng.random(2000) < 0.1)) % 3


@pytest.mark.parametrize(
    "data",
    [
        clustered()[:2],
        pytest.param(categories(), marks=SLOW),
        pytest.param((words(), np.arange(2000) // 20 % 3), marks=SLOW),
        pytest.param((clustered()[0], clustered()[0][:, 0]), marks=SLOW),
    ],
    ids=["clusters", "ties", "words", "regression"],
)
def test_values_come_close_to_the_exact_ones(large, data):
    model = ap.KNN(metric="cosine" if sparse.issparse(data[0]) else "euclidean")
    exact = ap.value_data(*data, model=model, test_rows=2000)
    found = ap.value_data(*data, model=model, test_rows=200)
    assert exact.recall is None
    assert f"measured recall of {found.recall:.1%}" in found.notes[-1]
    assert np.corrcoef(found.values, exact.values)[0, 1] > 0.95
    assert found.values.sum() == pytest.approx(found.full_score - found.empty_score)
    assert np.mean(abs(found.values - exact.values) < 2 * found.test_stderr) > 0.9


def test_neither_workers_nor_the_order_of_rows_count(large, tmp_path):
    X, y, _ = clustered(1000)
    X[:300] = X[300]
    one = ap.value_data(X, y, test_rows=100, n_jobs=1)
    assert np.array_equal(ap.value_data(X, y, test_rows=100, n_jobs=3).values, one.values)
    backwards = ap.value_data(X[::-1], y[::-1], test_rows=100).values[::-1]
    assert backwards == pytest.approx(one.values, abs=1e-14)
    one.save(tmp_path / "run.npz")
    assert ap.load(tmp_path / "run.npz").recall == one.recall


def test_classes_that_the_sample_lacks_are_still_pruned(large):
    X, y, flipped = clustered()
    y = np.arange(2000) // 40 ^ flipped
    pruning = ap.prune(X, y, test_rows=100, task="classification")
    exact = ap.verdicts(ap.value_data(X, y, test_rows=2000, task="classification")) == "harmful"
    assert flipped[~pruning.keep].mean() > flipped[exact].mean() - 0.03
    assert (~pruning.keep)[flipped].mean() > 0.85 * exact[flipped].mean() > 0.5


@pytest.mark.parametrize("kind", [np.float32, np.float16])
def test_a_mapped_file_is_not_copied(kind, tmp_path):
    X, y, _ = clustered(20_000, 8)
    np.save(tmp_path / "X.npy", np.tile(X.astype(kind), 64))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    exact = ap.value_data(X[:99].astype(float), y[:99]).values
    assert ap.value_data(X[:99], y[:99]).values == pytest.approx(exact)
    ap.value_data(X[:99], y[:99], test_rows=8)  # compiles
    nearest_rows(X[:99], 3, X[:8])
    tracemalloc.start()
    ap.value_data(X, y, test_rows=8)
    nearest_rows(X, 3, X[:8])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
