"""Sorting only the rows near the minority gives what brute force and the full sort give."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from knn_oracle import cases, share
from scipy import sparse

import apportion as ap
from apportion.neighbours import minority, ranker

FIELDS = "values", "test_stderr", "reweighted_values", "reweighted_stderr", "scores", "gain_stderr"


def sifted(function, *data, **options):
    """With small data taking the way of large data."""
    served, values = [], minority.Minorities._values

    def recorded(*arguments):
        served.append(values(*arguments))
        return served[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranker, "_BATCH_PAIRS", 1)
        patch.setattr(minority, "_LEAST_ROWS", 0)
        patch.setattr(minority, "_MOST_MINORITY", 0.5)
        patch.setattr(minority, "_MOST_SORTED", 1)
        patch.setattr(minority.Minorities, "_values", recorded)
        found = function(*data, **options)
    assert any(served)
    return found


def assert_same(found, expected):
    for field in FIELDS:
        tolerance = 1e-9 if "stderr" in field else 1e-15
        np.testing.assert_allclose(getattr(found, field), getattr(expected, field), 1e-9, tolerance)


def drawn(kind, shares, rows=1500, tests=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + tests, 3))
    X = {
        "smooth": X,
        "rounded": X.round(1) / 3 + 100,
        "heavy tails": X / rng.normal(size=X.shape),
        "chains of ties": X[:, :1] * 1e-9 + (np.arange(len(X)) < rows)[:, None],
        "all alike": 0 * X,
    }[kind]
    y = rng.choice(len(shares), len(X), p=shares)
    return X[:rows], y[:rows], X[rows:], np.arange(tests) % len(shares)


@given(case=cases(ties=True) | cases(ties=False, classes=3))
@settings(max_examples=30)
def test_equals_brute_force(case):
    found = sifted(ap.value_data, *case.data, model=ap.KNN(case.k), task="classification")
    assert found.values == pytest.approx(oracle.semivalue(share(case), len(case.y)), abs=1e-12)
    assert found.scores[-1] == pytest.approx(share(case)(np.arange(len(case.y))))


@pytest.mark.parametrize("shares", [[0.1] * 10, [0.95, 0.05]])
@pytest.mark.parametrize("rule", ["shapley", "banzhaf"])
@pytest.mark.parametrize(
    "kind", ["smooth", "rounded", "heavy tails", "chains of ties", "all alike"]
)
def test_equals_the_full_sort(kind, rule, shares):
    data, options = drawn(kind, shares), {"rule": rule, "test_weights": np.arange(8) % 3}
    assert_same(sifted(ap.value_data, *data, **options), ap.value_data(*data, **options))


def test_rows_at_infinity_are_left_out():
    X, y, X_test, y_test = drawn("smooth", [0.8, 0.2], rows=60)
    assert_same(sifted(ap.value_data, X, y), ap.value_data(X, y))
    near = abs(X_test[:, :1] - X[:, 0]) * (X[:, 1] > np.linspace(-1, 9, 8)[:, None])
    data, model = (None, y, sparse.csr_array(near), y_test), ap.KNN(metric="precomputed")
    assert_same(sifted(ap.value_data, *data, model=model), ap.value_data(*data, model=model))


def test_many_ties_end_the_sifting(monkeypatch):
    data = drawn("all alike", [0.1] * 10)
    expected = ap.value_data(*data).values
    monkeypatch.setattr(ranker, "_BATCH_PAIRS", 1)
    monkeypatch.setattr(minority, "_LEAST_ROWS", 0)
    monkeypatch.setattr(minority, "rank_listed", None)
    assert (ap.value_data(*data).values == expected).all()


def test_blame_names_the_same_rows():
    data = drawn("smooth", [0.7, 0.2, 0.1])
    found, expected = sifted(ap.blame, *data), ap.blame(*data)
    assert found.values == pytest.approx(expected.values, abs=1e-15)
    assert (found.labels == expected.labels).all()


@pytest.mark.slow
def test_large_data_equals_a_stream_in_any_order_and_on_any_threads():
    X, y, *test = drawn("smooth", [0.7, 0.2, 0.1], rows=40_000, tests=300)
    X[:100] = X[100:200]
    found, order = (
        ap.value_data(X, y, *test, n_jobs=1),
        np.random.default_rng(1).permutation(len(y)),
    )
    assert (ap.value_data(X[order], y[order], *test, n_jobs=2).values == found.values[order]).all()
    assert ap.Stream(*test).append(X, y).values == pytest.approx(found.values, abs=1e-15)
