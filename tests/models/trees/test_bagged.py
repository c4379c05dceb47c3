"""The tree that Data-OOB grows itself, against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

import apportion as ap
from apportion.models.learner import UnsupportedError
from apportion.models.trees.bagged import BaggedTree

pytestmark = pytest.mark.slow


def rows(rng, count, classes):
    """Columns without ties, with some, and with most rows at either end."""
    X = rng.normal(size=(count, 5))
    X = np.c_[X[:, 0], X[:, 1].round(), X[:, 2] > 1, X[:, 3] > -1, X[:, 4].clip(max=0), X[:, 0] * 0]
    score = X.sum(axis=1) + rng.normal(size=count)
    y = 1e3 + score if classes is None else score.astype(int) % classes
    return X.astype(np.float32), y


@given(
    st.integers(0, 10**6),
    st.sampled_from([None, 2, 5]),
    st.sampled_from([{"max_depth": 3}, {"min_samples_leaf": 25}, {"min_samples_split": 90}]),
)
@settings(max_examples=40, deadline=None)
def test_where_the_seed_decides_nothing_it_predicts_as_scikit_learn_does(seed, classes, limit):
    rng = np.random.default_rng(seed)
    (X, y), counts = rows(rng, 500, classes), rng.integers(1, 1000, 500) * rng.integers(2, size=500)
    model = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(**limit)
    theirs = np.array(
        [
            model.set_params(random_state=s).fit(X, y, counts).predict(X[counts == 0])
            for s in range(12)
        ]
    )
    ours = BaggedTree(model, X, y, classes).predictions(counts, seed)
    assert np.isclose(theirs, ours, rtol=1e-12).any(axis=0).all()


@pytest.mark.parametrize("features", [None, 1, "sqrt"])
def test_whole_trees_predict_as_scikit_learn_does_over_the_seeds(features):
    rng, seeds = np.random.default_rng(0), range(300)
    (X, y), counts = rows(rng, 150, 2), rng.poisson(size=150)
    model = DecisionTreeClassifier(max_features=features).fit(X, y)
    tree = BaggedTree(model, X, y, 2)
    ours = np.mean([tree.predictions(counts, seed) for seed in seeds], axis=0)
    fits = (clone(model).set_params(random_state=seed).fit(X, y, counts) for seed in seeds)
    theirs = np.mean([fit.predict(X[counts == 0]) for fit in fits], axis=0)
    both = (ours + theirs) / 2
    assert (abs(ours - theirs) <= 3.5 * np.sqrt(2 * both * (1 - both) / len(seeds))).all()


@pytest.mark.parametrize(
    "model",
    [
        ExtraTreeRegressor(),
        DecisionTreeRegressor(criterion="absolute_error"),
        DecisionTreeRegressor(min_samples_leaf=0.1),
        DecisionTreeRegressor(ccp_alpha=0.1),
    ],
)
def test_other_trees_are_left_to_scikit_learn(model):
    X, y = rows(np.random.default_rng(0), 40, None)
    with pytest.raises(UnsupportedError):
        BaggedTree(model.fit(X, y), X, y, None)
    assert ap.value_data(X, y, model=model, method="oob", budget=18).evaluations == 16


def test_all_cores_give_the_values_of_one():
    X, y = rows(np.random.default_rng(0), 300, 3)
    one, three = (ap.value_data(X, y, method="oob", budget=200, n_jobs=n).values for n in (1, 3))
    np.testing.assert_array_equal(one, three)
