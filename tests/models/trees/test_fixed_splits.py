"""The forest game, against enumeration of its definition."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import apportion as ap

MODELS = [
    RandomForestClassifier(3, random_state=0),
    ExtraTreesClassifier(3, min_samples_leaf=2, random_state=0),
    DecisionTreeClassifier(max_depth=2, random_state=0),
    RandomForestRegressor(3, random_state=0),
    ExtraTreesRegressor(3, max_depth=2, random_state=0),
    DecisionTreeRegressor(min_samples_leaf=3, random_state=0),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def rows(model, count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    return X, np.arange(count) % 3 if is_classifier(model) else X[:, 0] + rng.normal(size=count) + 7


def worth_of(fitted, X, y, X_test, y_test, weights=None, hidden=None, prior=None):
    """The game, as the manual states it."""
    classifies, weights = (
        is_classifier(fitted),
        np.ones(len(y_test)) if weights is None else weights,
    )
    trees = getattr(fitted, "estimators_", [fitted])
    paths = [[t.decision_path(part).toarray() > 0 for part in (X, X_test)] for t in trees]

    def score(labels, truth, weights=None):
        if classifies:
            return np.average(labels == truth, weights=weights)
        return -((np.average(labels, weights=weights) - truth) ** 2)

    def of_test(members, t, own, test):
        members = members if hidden is None else members[~hidden[t, members]]
        if not len(members):
            return score(y_test, y_test[t], weights) if prior is None else score(prior, y_test[t])
        depths = (own[members] & test[t]).sum(axis=1)
        return score(y[members[depths == depths.max()]], y_test[t])

    def worth(members):
        each = [[of_test(members, t, *path) for t in range(len(y_test))] for path in paths]
        return np.average(np.mean(each, axis=0), weights=weights)

    return worth


@each_model
@pytest.mark.parametrize("tiers", [None, [0, 0, 1, 0, 2, 0, 1, 0, 1, 2]])
def test_values_equal_enumeration(model, tiers):
    (X, y), test, weights = rows(model, 10 if tiers else 8), rows(model, 5, 1), np.arange(1.0, 6)
    first = np.zeros(len(y)) == (tiers or 0)
    worth = worth_of(clone(model).fit(X[first], y[first]), X, y, *test, weights)
    result = ap.value_data(
        X, y, *test, model=model, method="trees", tiers=tiers, test_weights=weights
    )
    np.testing.assert_allclose(result.values, oracle.semivalue(worth, len(y), tiers), 0, 1e-12)
    ends = worth(np.arange(0)), worth(np.arange(len(y)))
    np.testing.assert_allclose(result.scores[[0, -1]], ends, 0, 1e-12)


@each_model
@pytest.mark.parametrize("copies", [0, 3])
def test_without_a_test_set_each_row_is_hidden_from_itself_and_its_copies(model, copies):
    X, y = (np.concatenate([part, part[[0] * copies]]) for part in rows(model, 8 - copies))
    hidden = (X[:, None] == X).all(axis=2)
    worth = worth_of(clone(model).fit(X, y), X, y, X, y, hidden=hidden)
    result = ap.value_data(X, y, model=model, method="trees")
    np.testing.assert_allclose(result.values, oracle.semivalue(worth, 8), 0, 1e-12)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from(MODELS), st.integers(0, 999), st.lists(st.integers(0, 2), max_size=4))
def test_any_small_table_equals_enumeration(model, seed, later):
    tiers = np.array([0, 0, 0, *later])
    (X, y), test = rows(model, len(tiers), seed), rows(model, 3, seed + 1)
    X = X.round()
    worth = worth_of(clone(model).fit(X[tiers == 0], y[tiers == 0]), X, y, *test)
    result = ap.value_data(X, y, *test, model=model, method="trees", tiers=tiers)
    np.testing.assert_allclose(result.values, oracle.semivalue(worth, len(y), tiers), 0, 1e-12)


def test_the_second_view_of_a_target_is_that_of_large_coalitions():
    model = MODELS[3]
    (X, y), test = rows(model, 7), rows(model, 4, 1)
    worth = worth_of(clone(model).fit(X, y), X, y, *test)
    expected = oracle.semivalue(worth, 7, weight=oracle.beta_weight(1, 2))
    found = ap.value_data(X, y, *test, model=model).reweighted_values
    np.testing.assert_allclose(found, expected, 0, 1e-12)


@each_model
def test_blame_gives_the_values_for_one_test_row(model):
    (X, y), (X_test, y_test) = rows(model, 7), rows(model, 2, 1)
    found = ap.blame(X, y, X_test, y_test, model=model, most=7)
    for t in range(2):
        worth = worth_of(clone(model).fit(X, y), X, y, X_test[[t]], y_test[[t]], prior=y)
        values = np.zeros(7)
        values[found.positions[found.tests == t]] = found.values[found.tests == t]
        np.testing.assert_allclose(values, oracle.semivalue(worth, 7), 0, 1e-11)


def test_without_a_bootstrap_all_rows_are_worth_the_forests_own_probability():
    model = ExtraTreesClassifier(5, min_samples_leaf=20, random_state=0)
    (X, y), (X_test, y_test) = rows(model, 3000), rows(model, 200, 1)
    result = ap.value_data(X, y, X_test, y_test, model=model.fit(X, y))
    own = model.predict_proba(X_test)[np.arange(200), y_test].mean()
    assert result.values.sum() + result.empty_score == pytest.approx(own, abs=1e-14 * len(y))
