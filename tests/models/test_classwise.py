"""Class-wise Shapley, and what it and Data-OOB are refused for."""

import itertools

import joblib
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

import apportion as ap
from apportion.models import classwise

rng = np.random.default_rng(0)
y, y_test = np.array([2, 0, 1, 0, 2, 0]), np.arange(30) % 3
X, X_test = (labels[:, None] + rng.normal(size=(len(labels), 2)) for labels in (y, y_test))
DATA = X, y, X_test, y_test


def brute_force(model, weights):
    @oracle.remembered
    def right(rows):
        return weights * (clone(model).fit(X[rows], y[rows]).predict(X_test) == y_test)

    values = np.zeros(len(y))
    for label in range(3):
        own, others = np.flatnonzero(y == label), np.flatnonzero(y != label)
        for drawn in itertools.product([False, True], repeat=len(others)):
            beside = others[list(drawn)]

            def utility(some, beside=beside, own=own, inside=y_test == label):
                hits = right([*beside, *own[some]])
                return hits[inside].sum() * np.exp(hits[~inside].sum())

            if len(set(y[beside])) == 2:
                values[own] += oracle.semivalue(utility, len(own))
        values[own] *= right(range(len(y)))[y_test == label].sum() / values[own].sum()
    return values


@pytest.mark.slow
@pytest.mark.parametrize("model", [RidgeClassifier(), KNeighborsClassifier(1)])
def test_values_equal_the_brute_force(model, monkeypatch):
    weights = np.linspace(1, 2, 30) / 45
    true = brute_force(model, weights)
    options = {"model": model, "method": "classwise", "test_weights": weights}
    found = ap.value_data(*DATA, budget=1500, **options)
    assert (abs(found.values - true) <= 3 * found.stderr + 1e-12).all()
    assert found.stderr.max() < 0.02

    # With every order beside every draw in place of a sample of them, they are exact.
    orders = itertools.product(*(itertools.permutations(np.flatnonzero(y == c)) for c in range(3)))
    masks = [m for m in itertools.product([0, 1], repeat=6) if len(set(y[np.flatnonzero(m)])) == 3]
    every = [[order, np.take(m, order)] for order in map(np.concatenate, orders) for m in masks]
    sweeps = classwise.Sweeps(np.array(every), np.arange(1, 7))
    monkeypatch.setattr(classwise.ByClass, "plan", lambda *_: sweeps)
    found = ap.value_data(*DATA, budget=len(sweeps) + 2, **options)
    assert found.values == pytest.approx(true, abs=1e-12)


@given(st.integers(0, 10**6))
@settings(max_examples=5)
def test_a_class_sums_to_its_part_of_the_accuracy(seed):
    labels = np.random.default_rng(seed).permutation(y)
    model = RidgeClassifier()
    found = ap.value_data(X, labels, X_test, y_test, model=model, method="classwise", budget=200)
    right = model.fit(X, labels).predict(X_test) == y_test
    assert np.bincount(labels, found.values) == pytest.approx(np.bincount(y_test, right) / 30)
    assert found.full_score == pytest.approx(right.mean())


@pytest.mark.slow
def test_workers_checkpoints_and_a_class_that_the_test_rows_lack(tmp_path):
    data = X, y, X_test[y_test != 1], y_test[y_test != 1]
    options = {"model": KNeighborsClassifier(1, p=3), "method": "classwise"}
    whole = ap.value_data(*data, budget=50, **options)
    options["checkpoint"] = tmp_path / "run.npz"
    ap.value_data(*data, budget=20, **options)
    with joblib.parallel_config("threading"):
        continued = ap.value_data(*data, budget=50, n_jobs=2, **options)
    assert np.array_equal(continued.values, whole.values)
    assert not whole.values[y == 1].any()
    assert whole.values.sum() == pytest.approx(whole.full_score)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tiers": np.arange(6) // 4}, "with tiers, because"),
        ({"order_weights": np.arange(1, 7)}, "with order_weights, because"),
        ({"rule": "banzhaf"}, "with rule, because"),
        ({"scoring": "f1_macro"}, "with scoring, because"),
        ({"groups": y}, "no one class"),
        ({"task": "regression"}, "needs classes"),
        ({"model": RidgeClassifier()}, "give them as X_test="),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.value_data(X, y, method="classwise", **options)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["oob", "classwise"])
def test_only_rows_are_ranked_by_it(method, tmp_path):
    result = ap.value_data(X, y, method=method, budget=20)
    for call in (
        lambda: ap.payout(result, 100),
        lambda: ap.pay(*DATA, amount=100, method=method),
        lambda: ap.prune(*DATA, method=method),
        lambda: ap.value_cells(*DATA, method=method),
        lambda: ap.write_report(tmp_path / "report.html", *DATA, method=method),
        lambda: ap.shapley(ap.Game(len, 3), method=method),
        lambda: ap.Stream(X_test, y_test, method=method),
    ):
        with pytest.raises(ap.InputError, match=r"only ranks a fixed set .* method='auto'"):
            call()
    with pytest.raises(ap.InputError, match=r"cannot be updated\. Use method='auto'"):
        ap.Dynamic(*DATA, method=method)
