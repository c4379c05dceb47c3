"""Precomputed distances and kernels give what the features behind them give."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.svm import SVC

import apportion as ap
from apportion.neighbours.graph import nearest_rows

GIVEN = ap.KNN(3, "precomputed")
rng = np.random.default_rng(0)
X, X_test = rng.normal(size=(120, 3)), rng.normal(size=(90, 3))
y, y_test = 1 * ((X[:, 0] > 0) ^ (np.arange(120) % 10 == 0)), 1 * (X_test[:, 0] > 0)
D, D_test = cdist(X, X), cdist(X_test, X)


@pytest.mark.parametrize("square", [D, None], ids=["square", "none"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tiers": np.arange(120) % 3},
        {"groups": np.arange(120) % 4},
        {"scoring": "accuracy"},
        {"scoring": "roc_auc", "groups": np.arange(120) % 4},
    ],
)
def test_distances_give_the_values_of_their_features(square, options):
    given = ap.value_data(square, y, D_test, y_test, model=GIVEN, **options)
    plain = ap.value_data(X, y, X_test, y_test, model=ap.KNN(3), **options)
    assert given.values == pytest.approx(plain.values, abs=1e-14)


@pytest.mark.parametrize("target", [y, X[:, 0]])
def test_without_a_test_set(target):
    given = ap.value_data(D, target, model=GIVEN)
    assert given.values == pytest.approx(ap.value_data(X, target, model=ap.KNN(3)).values)


def test_scikit_learns_neighbours_are_exact():
    model = KNeighborsClassifier(3, metric="precomputed")
    given = ap.value_data(D, y, D_test, y_test, model=model)
    plain = ap.value_data(X, y, X_test, y_test, model=KNeighborsClassifier(3))
    assert given.method == "knn vote"
    assert given.values == pytest.approx(plain.values)


def test_a_sparse_matrix_leaves_out_the_pairs_that_it_does_not_list():
    listed = csr_array(([0.0, 2.0, 1.0], [0, 1, 3], [0, 3]), shape=(1, 5))
    result = ap.value_data(None, [0, 1, 1, 1, 1], listed, [1], model=ap.KNN(1, "precomputed"))
    alone = ap.value_data([[0], [2], [1]], [0, 1, 1], [[0]], [1], model=ap.KNN(1)).values
    assert result.values == pytest.approx([alone[0], alone[1], 0, alone[2], 0])


def test_pruning_finds_the_same_rows_and_reasons():
    given = ap.prune(D, y, model=GIVEN, holdout=0, level=0.8).harmful()
    plain = ap.prune(X, y, model=ap.KNN(3), holdout=0, level=0.8).harmful()
    assert len(given) > 3
    assert given["suggested_label"].equals(plain["suggested_label"])
    unexplained = ap.prune(None, y, D, y, model=GIVEN, holdout=0, level=0.1).harmful()
    assert len(unexplained) > 3
    assert unexplained["suggested_label"].isna().all()


def test_a_trial_run_cuts_both_axes():
    pruning = ap.prune(D, y, model=GIVEN)
    held, rest = pruning.held_out, np.setdiff1d(np.arange(120), pruning.held_out)
    score = KNeighborsClassifier(3).fit(X[rest], y[rest]).score(X[held], y[held])
    assert pruning.evidence.before["accuracy"] == pytest.approx(score)


def test_curves_and_blame():
    result = ap.value_data(X, y, X_test, y_test, model=ap.KNN(3))
    given = ap.curves(result.values, None, y, D_test, y_test, model=GIVEN).to_frame()
    assert given.equals(ap.curves(result.values, X, y, X_test, y_test, model=ap.KNN(3)).to_frame())
    blamed = ap.blame(None, y, D_test[:2], y_test[:2], model=GIVEN, most=3).to_frame()
    assert np.allclose(
        blamed["value"],
        ap.blame(X, y, X_test[:2], y_test[:2], model=ap.KNN(3), most=3).to_frame()["value"],
    )


@pytest.mark.parametrize(
    ("kind", "targets"), [(SVC, (y, y_test)), (KernelRidge, (X[:, 0], X_test[:, 0]))]
)
def test_a_kernel_is_cut_to_each_coalition(kind, targets):
    groups = np.arange(120) % 3
    kernels = rbf_kernel(X, gamma=0.5), rbf_kernel(X_test, X, gamma=0.5)
    given, plain = (
        ap.value_data(rows, targets[0], tests, targets[1], model=model, groups=groups)
        for (rows, tests), model in [
            (kernels, kind(kernel="precomputed")),
            ((X, X_test), kind(kernel="rbf", gamma=0.5)),
        ]
    )
    assert given.values == pytest.approx(plain.values)


def test_nearest_rows_of_a_subset():
    some = np.arange(100, 20, -3)
    found = nearest_rows(D[some], 4, metric="precomputed", positions=some)
    assert (found.rows == nearest_rows(X[some], 4).rows).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ap.value_data(X, y, model=GIVEN), "a column for each of the 120 training rows"),
        (lambda: ap.value_data(D, y, D_test.T, y, model=GIVEN), "test data needs a column"),
        (lambda: ap.value_data(None, y, model=GIVEN), "X is None"),
        (lambda: ap.value_data(None, y, X_test, y_test), "X is None"),
        (lambda: ap.value_data(-D, y, model=GIVEN), "A precomputed distance is -"),
        (lambda: ap.value_data(np.exp(-D), y, model=GIVEN), "farthest from themselves"),
        (lambda: ap.value_data(D, y, model=GIVEN, scale=True), "not scaled"),
        (lambda: ap.value_cells(D, y, model=GIVEN), "Cells are valued by"),
        (lambda: ap.Dynamic(D, y, D_test, y_test, model=GIVEN), "rows are added later"),
        (lambda: ap.Stream(D_test, y_test, model=GIVEN).append(D, y), "rows are added later"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ap.InputError, match=message):
        call()


def test_a_listed_distance_of_0_tells_rows_apart():
    listed = csr_array(([0.0, 0.0], [0, 1], [0, 1, 2]), shape=(2, 3))
    found = ap.value_data(None, [0, 0, 1], listed, [0, 0], model=ap.KNN(1, "precomputed"))
    assert found.values == pytest.approx([0.5, 0.5, 0])


def test_copies_are_found_in_a_graph_without_its_diagonal():
    rows, labels = np.vstack([X[:20], X[:3]]), np.r_[y[:20], y[:3]]
    graph = kneighbors_graph(rows, 22, mode="distance", metric="manhattan")
    expected = ap.value_data(rows, labels, model=ap.KNN(3, "manhattan"))
    assert ap.value_data(graph, labels, model=GIVEN).values == pytest.approx(expected.values)


def test_columns_that_name_the_rows_in_another_order_are_refused():
    names = [f"row {at}" for at in range(len(y))]
    square, tests = pd.DataFrame(D, names, names), pd.DataFrame(D_test, columns=names)
    for given in (square[names[::-1]], y), (square, y, tests[names[::-1]], y_test):
        with pytest.raises(ap.InputError, match="in another order"):
            ap.value_data(*given, model=GIVEN)
    found = ap.value_data(square, y, tests, y_test, model=GIVEN)
    assert found.values == pytest.approx(ap.value_data(D, y, D_test, y_test, model=GIVEN).values)
