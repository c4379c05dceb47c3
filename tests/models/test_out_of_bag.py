"""Data-OOB."""

import itertools

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

import apportion as ap

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
target = X[:, 0] + rng.normal(size=120) / 5
WRONG = np.arange(120) % 12 == 0
y = np.where((X[:, 0] > 0) ^ WRONG, "yes", "no")


def mean_out_of_bag(bags, y):
    """From each bag's drawn rows, and its predictions for all rows."""
    scores = [[] for _ in y]
    for drawn, predicted in bags:
        for row in set(range(len(y))) - set(drawn):
            right = predicted[row] == y[row]
            scores[row].append(-((predicted[row] - y[row]) ** 2) if y.dtype == float else right)
    return np.array([np.mean(some) if some else np.nan for some in scores])


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(9, random_state=1),
        RandomForestRegressor(3, max_samples=0.5, random_state=1),
        BaggingClassifier(KNeighborsClassifier(), 4, max_features=2, random_state=1),
        BaggingClassifier(n_estimators=3, max_features=2, random_state=1),
        BaggingRegressor(Ridge(), 4, bootstrap=False, max_samples=0.5, random_state=1),
    ],
)
def test_an_ensembles_members_are_the_bags(model):
    labels = y if "Classifier" in type(model).__name__ else target
    fitted = clone(model).fit(X, labels)
    columns = getattr(fitted, "estimators_features_", itertools.repeat(slice(None)))
    answers = [
        one.predict(X[:, some]) for one, some in zip(fitted.estimators_, columns, strict=False)
    ]
    if labels is y:
        answers = fitted.classes_[np.array(answers, int)]
    true = mean_out_of_bag(zip(fitted.estimators_samples_, answers, strict=True), labels)
    for one in model, fitted:
        result = ap.value_data(X, labels, model=one, method="oob")
        assert result.values == pytest.approx(true, nan_ok=True)
        assert result.full_score == pytest.approx(np.nanmean(true))
        assert result.evaluations == model.n_estimators
        assert (one is fitted) == any("as it is" in note for note in result.notes)
        assert np.isnan(true).any() == any("no value" in note for note in result.notes)


@pytest.mark.parametrize("member", [None, Ridge()])
@pytest.mark.parametrize(
    "other", [(X[::-1], target[::-1]), (X, -target), (X[:100], target[:100]), (X[:, :2], target)]
)
def test_bagging_that_saw_other_rows_is_fitted_again(member, other):
    model = BaggingRegressor(member, 2, random_state=0)
    stale, fresh = (
        ap.value_data(X, target, model=one, method="oob", n_jobs=1).values
        for one in (clone(model).fit(*other), model)
    )
    np.testing.assert_array_equal(stale, fresh)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "groups"),
    [
        (Ridge(), None),
        (DecisionTreeRegressor(), None),
        (Ridge(), np.array([0, 1, 2, 2, 2, 3])),
        (KNeighborsClassifier(1), None),
    ],
)
def test_drawn_bags_near_the_mean_over_every_bootstrap_sample(model, groups):
    player = np.arange(4) if groups is None else groups
    rows = np.array([[0.0], [1.1], [3.7], [9.3], [4.9], [-2.0]])[: len(player)]
    labels = np.array([0.5, 0.2, 2.5, 1.1, 3.3, 0.9])[: len(player)]
    if isinstance(model, KNeighborsClassifier):
        labels = np.array([0, 0, 1, 0])
    fits = {}
    for drawn in itertools.combinations_with_replacement(range(4), 4):
        some = np.concatenate([np.flatnonzero(player == one) for one in drawn])
        fits[drawn] = some, clone(model).fit(rows[some], labels[some]).predict(rows)
    bags = (fits[tuple(sorted(drawn))] for drawn in itertools.product(range(4), repeat=4))
    true = np.bincount(player, mean_out_of_bag(bags, labels)) / np.bincount(player)
    found = ap.value_data(rows, labels, model=model, groups=groups, method="oob", budget=400)
    assert (abs(found.values - true) <= 3.5 * found.stderr).all()
    assert (found.stderr < 0.2 * abs(true).max()).all()


class Recalls(RegressorMixin, BaseEstimator):
    """Predicts 0 for a row whose first feature it has seen, and else 1."""

    def fit(self, X, y):
        self.seen_ = X[:, 0]
        return self

    def predict(self, X):
        return 1.0 - np.isin(X[:, 0], self.seen_)


@given(st.integers(0, 10**6), st.booleans())
@settings(max_examples=6)
def test_no_row_is_scored_by_a_model_that_saw_it_its_copy_or_its_group(seed, grouped):
    rows = np.random.default_rng(seed).integers(0, 30, 60)
    features, labels = (X[rows], target[rows]) if not grouped else (X[:60].copy(), target[:60])
    features[:, 0] = X[rows, 0]
    options = {"groups": rows} if grouped else {}
    found = ap.value_data(features, labels, model=Recalls(), method="oob", budget=42, **options)
    true = pd.Series(-((labels - 1) ** 2)).groupby(rows if grouped else np.arange(60), sort=False)
    assert found.values == pytest.approx(true.mean().to_numpy())


def test_a_forests_trees_do_not_let_a_copy_vouch_for_a_wrong_label():
    rows = np.r_[np.arange(120), np.flatnonzero(WRONG)]
    model = RandomForestClassifier(40, max_features=None)
    assert ap.value_data(X[rows], y[rows], model=model, method="oob").values[120:].mean() < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, LogisticRegression()])
def test_tables_workers_and_checkpoints(model, tmp_path):
    table = pd.DataFrame(X).assign(kind=list("abc") * 40)
    options = {"model": model, "method": "oob"}
    whole = ap.value_data(table, y, budget=130, **options)
    assert WRONG[np.argsort(whole.values)[:10]].mean() >= 0.7
    options["checkpoint"] = tmp_path / "run.npz"
    ap.value_data(table, y, budget=50, **options)
    with joblib.parallel_config("threading"):
        ap.value_data(table, y, budget=130, n_jobs=2, **options).save(tmp_path / "values.npz")
    assert np.array_equal(ap.load(tmp_path / "values.npz").values, whole.values)


@pytest.mark.slow
def test_intervals_hold_the_values_of_endless_bags():
    options = {"model": Ridge(), "method": "oob"}
    true = ap.value_data(X, target, budget=4000, rng=99, **options).values
    runs = [ap.value_data(X, target, budget=200, rng=seed, **options) for seed in range(5)]
    low, high = np.moveaxis([run.interval() for run in runs], 1, 0)
    assert np.mean((low <= true) & (true <= high)) > 0.92


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X_test": X, "y_test": y}, "with X_test, because"),
        ({"test_weights": "balanced"}, "with test_weights, because"),
        ({"model": ExtraTreesClassifier()}, "bootstrap=True"),
        ({"model": RandomForestClassifier(), "budget": 50}, "Set its n_estimators"),
        ({"model": ap.KNN(3)}, "scikit-learn's neighbours"),
        ({"groups": np.zeros(120)}, "two or more"),
        ({"groups": np.arange(120) % 3, "after": {1: 0}}, "does not work with after="),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.value_data(X, y, method="oob", **options)
