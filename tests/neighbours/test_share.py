"""The default utility against brute force."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from knn_oracle import Case, cases, distances, random_case, share, share_at
from scipy import sparse

import apportion as ap
from apportion.data.copies import copied_rows
from apportion.data.prepare import prepare

RULES = [(name, weight) for name, weight in oracle.WEIGHTS.items()]
RULES.append((ap.Beta(4, 1.5), oracle.beta_weight(4, 1.5)))


def value(case, metric="euclidean", **options):
    options = {"tiers": case.tiers, "task": "classification"} | options
    return ap.value_data(*case.data, model=ap.KNN(case.k, metric), **options)


def on_a_line(to, matches, tiers, k=2):
    X = np.array(to, dtype=float)[:, None]
    return Case(X, np.array(matches), np.zeros((1, 1)), np.array([1]), np.array(tiers), k)


@pytest.mark.parametrize(
    ("to", "matches", "tiers", "expected"),
    [
        (range(6), [1, 0, 1, 1, 0, 1], [0] * 6, np.array([13, -17, 13, 13, -2, 10]) / 60),
        (range(6), [1, 0, 1, 1, 0, 1], [1, 1, 0, 1, 0, 0], np.array([1, -2, 2, 1, -1, 2]) / 6),
        ([0, 1, 1, 1, 2], [0, 1, 0, 1, 1], [0] * 5, np.array([-39, 46, -29, 46, 36]) / 180),
        ([0, 0, 0], [1, 0, 0], [0] * 3, np.array([8, -1, -1]) / 18),
        ([0, 1, 1, 1, 2], [0, 1, 0, 1, 1], [0, 0, 1, 1, 0], np.array([-4, 8, -5, 1, 8]) / 24),
    ],
)
def test_worked_examples(to, matches, tiers, expected):
    assert value(on_a_line(to, matches, tiers)).values == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@given(case=cases(ties=True) | cases(ties=False, classes=3))
@settings(max_examples=60)
def test_equals_brute_force_dense_and_sparse(metric, case):
    expected = oracle.semivalue(share(case, metric), len(case.y), case.tiers)
    assert value(case, metric).values == pytest.approx(expected, abs=1e-12)
    thin = case._replace(X=sparse.csr_array(case.X), X_test=sparse.coo_matrix(case.X_test))
    assert value(thin, metric).values == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("rule", "weight"), RULES)
@given(case=cases(ties=True), empty=st.sampled_from([None, 0.3]))
def test_semivalues_equal_brute_force(rule, weight, case, empty):
    def utility(rows, worth=share(case)):  # noqa: B008
        return worth(rows) if len(rows) else empty or 0

    expected = oracle.semivalue(utility, len(case.y), case.tiers, weight)
    assert value(case, rule=rule, empty_score=empty).values == pytest.approx(expected, abs=1e-12)


@given(case=cases(ties=True))
def test_scores_are_the_utility_after_each_tier(case):
    sizes = [np.flatnonzero(case.tiers <= tier) for tier in np.unique(case.tiers)]
    result = value(case)
    assert result.scores == pytest.approx([0, *map(share(case), sizes)], abs=1e-12)
    assert result.by_tier()["value"].to_numpy() == pytest.approx(np.diff(result.scores), abs=1e-12)


def test_test_weights_and_the_error_from_the_test_set():
    rng = np.random.default_rng(0)
    X, y, y_test = rng.normal(size=(12, 2)), np.arange(6) % 2, np.array([0, 0, 0, 0, 1, 1])
    case = Case(X[:6], y, X[6:], y_test, np.arange(6) // 3, 2)
    each = np.array([oracle.semivalue(share(case, weights=w), 6, case.tiers) for w in np.eye(6)])

    plain, balanced = value(case), value(case, test_weights="balanced")
    assert plain.test_stderr == pytest.approx(each.std(axis=0, ddof=1) / np.sqrt(6), abs=1e-9)
    assert balanced.values == pytest.approx((each[:4].mean(axis=0) + each[4:].mean(axis=0)) / 2)
    assert plain.reweighted_values == pytest.approx(balanced.values)
    assert plain.reweighted_stderr == pytest.approx(balanced.test_stderr, abs=1e-9)
    assert balanced.reweighted_values == pytest.approx(plain.values)
    weights = np.array([3, 0, 1, 1, 2.5, 1])
    assert value(case, test_weights=weights).values == pytest.approx(np.average(each, 0, weights))


def test_one_test_row_has_no_known_error():
    assert np.isnan(value(on_a_line(range(3), [1, 0, 1], [0] * 3)).test_stderr).all()


@given(case=cases(ties=True, most=7))
def test_without_a_test_set_rows_are_scored_against_the_others(case):
    X, y = case.X, case.y
    copied = copied_rows(prepare(X, y, first_tier=np.arange(len(y)), task="classification").train)

    def utility(rows):
        scores = []
        for row, (point, label) in enumerate(zip(X, y, strict=True)):
            twins = (X[rows] == point).all(axis=1) & (y[rows] == label)
            seen = rows[~twins if copied[row] else rows != row]
            scores.append(share_at(distances(X[seen], point), y[seen] == label, case.k))
        return np.mean(scores)

    for method in "auto", "permutation":
        result = ap.value_data(X, y, model=ap.KNN(case.k), task="classification", method=method)
        slack = 1e-12 + 5 * result.stderr
        assert (abs(result.values - oracle.semivalue(utility, len(y))) <= slack).all()


def test_order_weights_worked_example():
    result = value(on_a_line(range(4), [1, 0, 1, 1], [0] * 4), order_weights=[1, 2, 3, 1])
    assert result.values == pytest.approx(np.array([281, -250, 108, 281]) / 840, abs=1e-10)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_order_weights_equal_brute_force(seed, ties):
    case = random_case(seed, ties=ties, most=6)
    weights = np.exp(np.random.default_rng(seed).normal(0, seed % 5 + 0.5, len(case.y)))
    result = value(case, order_weights=weights)
    assert result.method == "knn"
    expected = oracle.weighted_shapley(share(case), weights, case.tiers)
    assert result.values == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("rows", "k"), [(3000, 1), (3000, 5), (1000, 60)])
def test_nearly_equal_order_weights_give_shapley_values_at_size(rows, k):
    rng = np.random.default_rng(rows)
    case = on_a_line(rng.integers(0, rows, rows), rng.integers(0, 2, rows), [0] * rows, k)
    weighted = value(case, order_weights=1 + 1e-13 * rng.random(rows))
    assert weighted.method == "knn"
    assert weighted.values == pytest.approx(value(case).values, abs=1e-9)
