"""Votes and regression against brute force and scikit-learn."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from knn_oracle import Case, among_twins, cases, random_case, squared_error, vote
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import apportion as ap
from apportion.data.prepare import prepare
from apportion.data.ties import turns, with_tie_keys

RULES = [*oracle.WEIGHTS.items(), (ap.Beta(3, 1), oracle.beta_weight(3, 1))]


def keys(case, task):
    """The stated tie rule: tied rows come in the order of their key plus the test row's."""
    data = prepare(*case.data, first_tier=np.arange(len(case.y)), task=task)
    tiers = np.unique(case.tiers, return_inverse=True)[1]
    train = with_tie_keys(data.train, tiers).tie_keys
    assert len(set(train)) == len(train)
    return train + turns(data.test, data.test_weights)[:, None]


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", range(24))
def test_votes_equal_brute_force(classes, ties, seed):
    case, (rule, weight) = (
        random_case(seed, ties=ties, classes=classes),
        RULES[seed % 8 * (seed % 8 < 4)],
    )
    model = KNeighborsClassifier(case.k)
    result = ap.value_data(*case.data, model=model, tiers=case.tiers, rule=rule)
    utility = vote(case, keys(case, "classification"))
    assert result.method == "knn vote"
    expected = among_twins(case, oracle.semivalue(utility, len(case.y), case.tiers, weight))
    assert result.values == pytest.approx(expected, abs=1e-12)
    assert result.scores[[0, -1]] == pytest.approx([utility([]), utility(np.arange(len(case.y)))])


@pytest.mark.parametrize(("rule", "weight"), RULES)
@given(case=cases(ties=True, classes=None) | cases(ties=False, classes=None))
@settings(max_examples=30)
def test_regression_equals_brute_force(rule, weight, case):
    utility = squared_error(case, keys(case, "regression"))
    expected, by_size = (
        among_twins(case, oracle.semivalue(utility, len(case.y), case.tiers, each))
        for each in (weight, oracle.beta_weight(1, 2))
    )
    for model in ap.KNN(case.k), KNeighborsRegressor(case.k):
        options = {"tiers": case.tiers, "rule": rule, "task": "regression"}
        result = ap.value_data(*case.data, model=model, **options)
        assert result.method == "knn regression"
        assert result.reweighted_values == pytest.approx(by_size, abs=1e-12)
        assert result.values == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(("classes", "k"), [(2, 4), (2, 31), (7, 6), (None, 5)])
def test_tiers_add_what_scikit_learn_scores(metric, classes, k):
    rng = np.random.default_rng(k)
    X, tiers = rng.normal(size=(740, 4)), np.arange(700) % 3
    y = X[:, 0] + rng.normal(size=740)
    y = y if classes is None else np.argsort(np.argsort(y)) * classes // 740
    model = (KNeighborsClassifier if classes else KNeighborsRegressor)(k, metric=metric)
    result = ap.value_data(X[:700], y[:700], X[700:], y[700:], model=model, tiers=tiers)
    for tier in range(3):
        rows = np.flatnonzero(tiers <= tier)
        errors = model.fit(X[rows], y[rows]).predict(X[700:]) - y[700:]
        score = np.mean(errors == 0) if classes else -np.mean(errors**2)
        assert result.scores[tier + 1] == pytest.approx(score, abs=1e-12)
        assert result.empty_score + result.values[rows].sum() == pytest.approx(score, abs=1e-11)


@pytest.mark.parametrize("model", [KNeighborsClassifier(3), KNeighborsRegressor(3)])
def test_tied_rows_ignore_row_order_and_twins_are_equal(model):
    rng = np.random.default_rng(1)
    X, y, shuffle = rng.integers(0, 3, (230, 2)) / 10, rng.integers(0, 3, 230), rng.permutation(200)
    values = ap.value_data(X[:200], y[:200], X[200:], y[200:], model=model).values
    shuffled = ap.value_data(X[shuffle], y[shuffle], X[200:], y[200:], model=model).values
    assert shuffled == pytest.approx(values[shuffle], abs=1e-14)
    twins = (X[:200] == X[0]).all(axis=1) & (y[:200] == y[0])
    assert twins.sum() > 1
    assert np.ptp(values[twins]) < 1e-14


def levels(seed, rows=1200):
    """Two columns of three levels, so that all rows tie, and 8% wrong labels."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (rows, 2))
    return X, X.sum(axis=1) % 2 ^ (rng.random(rows) < 0.08)


@pytest.mark.parametrize("names", [(0, 1), (5, 2), ("no", "yes"), ("b", "a")])
@pytest.mark.parametrize(
    "players", [{}, {"tiers": np.arange(900)}, {"groups": np.arange(900) // 3}]
)
def test_tied_votes_score_as_scikit_learn_does_over_row_orders(names, players):
    X, y = levels(0)
    y, model = np.array(names)[y], KNeighborsClassifier()
    orders = [np.random.default_rng(seed).permutation(900) for seed in range(10)]
    mean = np.mean([model.fit(X[o], y[o]).score(X[900:], y[900:]) for o in orders])
    result = ap.value_data(X[:900], y[:900], X[900:], y[900:], model=model, budget=2000, **players)
    assert result.full_score == pytest.approx(mean, abs=0.03)


def test_tied_ratings_score_as_scikit_learn_does_over_row_orders():
    X, _ = levels(1)
    y = 1.0 + X.sum(axis=1) + np.random.default_rng(0).integers(-1, 2, 1200)
    orders, model = (
        [np.random.default_rng(s).permutation(900) for s in range(20)],
        KNeighborsRegressor(),
    )
    mean = np.mean([model.fit(X[o], y[o]).score(X[900:], y[900:]) for o in orders])
    result = ap.value_data(X[:900], y[:900], X[900:], y[900:], model=model)
    assert 1 - result.full_score / result.empty_score == pytest.approx(mean, abs=0.03)


def test_sampled_votes_play_the_game_of_the_exact_ones():
    X, y = levels(2, 40)
    rows, options = (X[:12] % 2, y[:12], X[12:] % 2, y[12:]), {"model": KNeighborsClassifier(3)}
    enumerated = ap.value_data(*rows, **options, method=ap.estimators.Enumeration())
    assert enumerated.values == pytest.approx(ap.value_data(*rows, **options).values, abs=1e-12)


def test_tied_owners_ignore_their_names_and_order_and_twins_are_equal():
    X, y = levels(3, 90)
    rows, owners = np.r_[:60, :15], np.arange(75) // 15  # the last owner has the first's rows
    test, model = (X[60:], y[60:]), KNeighborsClassifier()
    values = ap.value_data(X[rows], y[rows], *test, groups=owners, model=model).values
    assert values[0] == values[4]
    back = ap.value_data(X[rows[::-1]], y[rows[::-1]], *test, groups=owners * 7, model=model)
    assert back.values[::-1] == pytest.approx(values, abs=1e-14)


def test_auto_samples_where_the_closed_form_costs_more():
    rng = np.random.default_rng(0)
    case = Case(
        rng.normal(size=(600, 2)),
        np.arange(600) % 60,
        rng.normal(size=(20, 2)),
        np.arange(20),
        None,
        150,
    )
    result = ap.value_data(*case.data, model=KNeighborsClassifier(case.k), budget=3000)
    assert result.stopped == "budget"
