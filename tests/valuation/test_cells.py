import itertools
import math

import knn_oracle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import apportion as ap

pytestmark = pytest.mark.slow


def subsets(items):
    return [s for size in range(len(items) + 1) for s in itertools.combinations(items, size)]


def brute_force(utility, rows, columns, tiers=None, empty=0.0):
    """The double sum over sets of rows and sets of columns (Liu et al., 2023)."""
    tiers = np.zeros(rows) if tiers is None else np.asarray(tiers)
    worth = {
        (frozenset(S), frozenset(F)): utility(np.array(S), np.array(F)) - empty if S and F else 0.0
        for S in subsets(range(rows))
        for F in subsets(range(columns))
    }
    values = np.zeros((rows, columns))
    for i, j in np.ndindex(rows, columns):
        peers = [r for r in range(rows) if tiers[r] == tiers[i] and r != i]
        for some, others in itertools.product(subsets(peers), subsets({*range(columns)} - {j})):
            S, F = frozenset([*some, *np.flatnonzero(tiers < tiers[i])]), frozenset(others)
            gain = worth[S | {i}, F | {j}] + worth[S, F] - worth[S | {i}, F] - worth[S, F | {j}]
            ways = math.comb(len(peers), len(some)) * math.comb(columns - 1, len(F))
            values[i, j] += gain / ((len(peers) + 1) * columns * ways)
    return values


def table(rows, columns, seed=0, tests=6):
    rng = np.random.default_rng(seed)
    y = np.arange(rows + tests) % 2
    X = rng.normal(size=(rows + tests, columns)) + y[:, None]
    return X[:rows], y[:rows], X[rows:], y[rows:]


def neighbours(oracle, X, y, X_test, y_test, k):
    def utility(S, F):
        return oracle(knn_oracle.Case(X[:, F], y, X_test[:, F], y_test, None, k))(S)

    return utility


class LargestEntry:
    """Predicts the largest entry that it was trained on."""

    def fit(self, X, y):
        self.largest = X.max()
        return self

    def predict(self, X):
        return np.full(X.shape[0], self.largest)


def test_the_worked_example_of_nearest_neighbours():
    found = ap.value_cells([[1, 4], [2, 1], [3, 3]], [1, 0, 1], [[0, 0]], [1], model=ap.KNN(1))
    assert found.values == pytest.approx(np.array([[5, -1], [-1, -7], [2, 2]]) / 12)
    assert found.stopped == "exact"
    assert not found.stderr.any()


def test_the_worked_example_of_the_largest_entry():
    X = csr_array([[1.0, 2.0], [3.0, 4.0]])  # absent columns of a sparse matrix are 0
    found = ap.value_cells(
        X, [0.5, 1.5], X, [0.5, 1.5], model=LargestEntry(), empty_score=0, task="regression",
        scoring=lambda model, X, y: model.predict(X)[0],
    )  # fmt: skip
    assert found.values == pytest.approx(np.array([[1, 3], [5, 7]]) / 4)


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_neighbours_match_brute_force_with_ties_and_tiers(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 3, (7, 3)), np.array([0, 1, *rng.integers(0, 2, 5)])
    data, k, tiers = (X[:5], y[:5], X[5:], y[5:]), int(rng.integers(1, 4)), rng.integers(0, 2, 5)
    found = ap.value_cells(*data, model=ap.KNN(k), tiers=tiers)
    expected = brute_force(neighbours(knn_oracle.share, *data, k), 5, 3, tiers)
    assert found.values == pytest.approx(expected, abs=1e-12)


def test_votes_and_regression_match_brute_force():
    X, _, X_test, _ = data = table(5, 3)
    found = ap.value_cells(*data, model=ap.KNN(3), scoring="accuracy")
    expected = brute_force(neighbours(knn_oracle.vote, *data, 3), 5, 3, empty=0.5)
    assert found.values == pytest.approx(expected, abs=1e-12)
    data = X, X.sum(axis=1), X_test, X_test.sum(axis=1)
    found = ap.value_cells(*data, model=ap.KNN(2))
    utility = neighbours(knn_oracle.squared_error, *data, 2)
    assert found.values == pytest.approx(brute_force(utility, 5, 3, empty=-data[3].var()))


@pytest.fixture(scope="module")
def ridge():
    X, _, X_test, _ = table(5, 3)
    y, y_test = X @ [1.0, -2.0, 0.5], X_test @ [1.0, -2.0, 0.5]

    def utility(S, F):
        return -np.mean((Ridge().fit(X[S][:, F], y[S]).predict(X_test[:, F]) - y_test) ** 2)

    return (X, y, X_test, y_test), brute_force(utility, 5, 3, empty=-y_test.var())


def test_a_trained_model_matches_brute_force(ridge):
    data, expected = ridge
    found = ap.value_cells(*data, model=Ridge())
    assert found.values == pytest.approx(expected, abs=1e-8)
    assert found.evaluations == 7 * 32


def test_monte_carlo_lands_within_its_errors(ridge):
    data, expected = ridge
    found = ap.value_cells(*data, model=Ridge(), method="permutation", budget=30_000)
    assert found.evaluations <= 30_000
    assert (np.abs(found.values - expected) < 4 * found.stderr).all()
    assert found.stderr.mean() < 0.3 * expected.std()
    assert found.values.sum() == pytest.approx(found.full_score - found.empty_score)


def test_blocks_match_brute_force():
    data = table(9, 4)
    groups, blocks = np.arange(9) // 3, np.array([0, 1, 0, 2])
    inner = neighbours(knn_oracle.share, *data, 5)

    def utility(S, F):
        return inner(np.flatnonzero(np.isin(groups, S)), np.flatnonzero(np.isin(blocks, F)))

    found = ap.value_cells(*data, groups=groups, column_groups={"pair": [0, 2]})
    assert found.columns.tolist() == ["pair", 1, 3]
    assert found.values == pytest.approx(brute_force(utility, 3, 3), abs=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "permutation"},
        {"tiers": np.arange(30) // 10, "only_tiers": [1, 2]},
        {"order_weights": np.arange(1, 31)},
        {"rule": "banzhaf", "test_weights": np.arange(6)},
        {"rule": "loo", "model": GaussianNB()},
        {"model": KNeighborsClassifier(3)},
        {"model": ap.KNN(3, "cosine"), "empty_score": 0.5, "scale": True},
        {"groups": np.arange(30) % 3},
    ],
)
def test_cells_sum_to_their_rows_value(options):
    data = table(30, 9)
    found = ap.value_cells(*data, **options, column_groups=np.arange(9) % 4)
    rows = ap.value_data(*data, **(options | {"method": "exact"}))
    assert found.values.sum(axis=1) == pytest.approx(rows.values, abs=1e-12, nan_ok=True)
    assert found.scores == pytest.approx(rows.scores)


def test_without_a_test_set_sampled_columns_still_sum_to_the_rows():
    X, y = table(30, 12)[:2]
    found = ap.value_cells(X, y, budget=100)
    assert found.column_method == "kernel"
    assert found.values.sum(axis=1) == pytest.approx(ap.value_data(X, y).values, abs=1e-12)


@pytest.mark.parametrize("method", ["auto", "permutation"])
def test_intervals_cover(method):
    data = table(60, 9, tests=20)
    exact = ap.value_cells(*data, method="exact").values
    low, high = ap.value_cells(*data, method=method, budget=400).interval()
    assert 0.9 < np.mean((low <= exact) & (exact <= high)) < 0.99


def test_a_source_column_is_one_player_whatever_it_encodes_to():
    X, y, *_ = table(16, 1)
    frame = pd.DataFrame({"town": list("abcabbcaacbbacca"), "void": np.nan, "size": X[:, 0]})
    found = ap.value_cells(frame[:12], y[:12], frame[12:], y[12:], scale=False)
    wide = pd.get_dummies(frame.drop(columns="void")).to_numpy(float)
    expected = ap.value_cells(wide[:12], y[:12], wide[12:], y[12:], column_groups=[0, 1, 1, 1])
    assert found.columns.tolist() == ["town", "void", "size"]
    assert found.values[:, [2, 0]] == pytest.approx(expected.values)
    assert not found.values[:, 1].any()


def test_a_pipeline_that_names_columns_gets_the_values_of_dropping_them():
    X, _, *_ = table(8, 1)
    frame = pd.DataFrame({"size": X[:, 0], "town": pd.Categorical(list("abbabaab"))})
    y = X[:, 0] + (frame.town == "a").to_numpy()

    def pipeline(names):
        steps = {"size": StandardScaler(), "town": OneHotEncoder(handle_unknown="ignore")}
        return make_pipeline(make_column_transformer(*((steps[n], [n]) for n in names)), Ridge())

    def utility(S, F):
        model = pipeline(frame.columns[F]).fit(frame.iloc[S], y[S])
        return -np.mean((model.predict(frame[3:]) - y[3:]) ** 2)

    found = ap.value_cells(frame[:3], y[:3], frame[3:], y[3:], model=pipeline(frame.columns))
    assert found.values == pytest.approx(brute_force(utility, 3, 2, empty=-y[3:].var()))


@pytest.mark.parametrize(
    "options",
    [
        {"model": GaussianNB()},
        {"model": LogisticRegression(), "scoring": ap.Probability()},
        {"model": DecisionTreeClassifier(), "tiers": np.arange(12) // 6},
        {"model": SGDClassifier(), "method": "gradient"},
    ],
)
def test_models_cope_with_a_constant_column(options):
    X, y, X_test, y_test = table(12, 2)
    X[:, 1] = X_test[:, 1] = 1
    found = ap.value_cells(X, y, X_test, y_test, **{"method": "permutation"} | options, tol=10)
    assert np.isfinite(found.values).all()
    if options.get("method") != "gradient":
        assert found.values.sum() == pytest.approx(found.full_score - found.empty_score)


def test_sparse_rows_have_the_values_of_dense_ones():
    X, y, X_test, y_test = table(10, 3)
    X[X < 0] = 0
    sparse = ap.value_cells(csr_array(X), y, csr_array(X_test), y_test)
    assert sparse.values == pytest.approx(ap.value_cells(X, y, X_test, y_test).values)
    assert np.array_equal(np.transpose(sparse.contents), X)


@pytest.mark.parametrize("options", [{}, {"groups": np.arange(30) // 2, "method": "permutation"}])
def test_a_checkpoint_continues_and_knows_its_columns(tmp_path, options):
    data, path = table(30, 9), tmp_path / "work.npz"
    unit = 122 if options else 1
    ap.value_cells(*data, **options, budget=80 * unit, checkpoint=path)
    longer = ap.value_cells(*data, **options, budget=120 * unit, checkpoint=path)
    assert np.array_equal(longer.values, ap.value_cells(*data, **options, budget=120 * unit).values)
    with pytest.raises(ap.InputError, match="columns"):
        ap.value_cells(*data, **options, column_groups={"a": [0, 1]}, checkpoint=path)


def test_workers_change_nothing():
    data = table(30, 9)
    one, two = (ap.value_cells(*data, budget=80, n_jobs=count).values for count in (1, 2))
    assert np.array_equal(one, two)


def test_ctrl_c_inside_a_fit_returns_the_estimates_so_far():
    calls = itertools.count()

    def scoring(model, X, y):
        if next(calls) == 400:
            raise KeyboardInterrupt
        return model.score(X, y)

    found = ap.value_cells(*table(12, 2), scoring=scoring, method="permutation")
    assert found.stopped == "interrupted"
    assert found.values.sum() == pytest.approx(found.full_score - found.empty_score)


def test_planted_outliers_sink():
    X, y = load_breast_cancer(return_X_y=True)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(y))
    X, y = ((X - X.mean(axis=0)) / X.std(axis=0))[order], y[order]
    cells = rng.choice(200 * 30, 120, replace=False)
    X.flat[cells] = rng.choice([-1, 1], 120) * rng.uniform(5, 10, 120)
    values = ap.value_cells(X[:200], y[:200], X[500:], y[500:], budget=600).values
    assert np.mean(values.flat[cells] < np.quantile(values, 0.05)) > 10 * 0.05  # ten times chance


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 10}, "least that works is budget=62"),
        ({"method": "exact"}, "2\\^30 sets of columns"),
        ({"method": "tmc"}, "Choose from 'auto'"),
        ({"column_groups": [0, 1]}, "each of the 30 columns"),
        ({"column_groups": {"a": [77]}}, "77, in the group 'a', is no column"),
        ({"column_groups": [0] * 30}, "only one column"),
        ({"test_rows": 3}, "without a test set"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.value_cells(*table(10, 30), **options)


def test_a_few_groups_are_enumerated_when_that_is_cheaper_than_orders():
    found = ap.value_cells(*table(20, 30), groups=np.arange(20) % 5, budget=2_000)
    assert (found.row_method, found.column_method) == ("exact", "permutation")


def test_a_pipeline_may_fill_the_gaps_of_an_array():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 2)), rng.normal(size=8)
    X[3, 0] = np.nan
    rows, model = (
        (X[:4], y[:4], X[4:], y[4:]),
        make_pipeline(SimpleImputer(keep_empty_features=True), Ridge()),
    )
    sums = ap.value_cells(*rows, model=model, method="exact").values.sum(axis=1)
    assert sums == pytest.approx(ap.value_data(*rows, model=model).values)
