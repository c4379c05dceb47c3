"""The games behind sampling agree with the definitions, and with refits."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from knn_oracle import cases, share, squared_error, vote
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import apportion as ap
from apportion.data.players import Players
from apportion.data.ties import turns
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem


def game_of(data, model, scoring=None, task="classification"):
    options = {"model": model, "scoring": scoring, "task": task}
    return Problem.of(*data, Players.of(data[0]), Settings(), **options).game()


def ties(data):
    return data.train.tie_keys + turns(data.test, data.test_weights)[:, None]


def check_every_route(game, utility, start=0):
    order = np.random.default_rng(0).permutation(game.n)
    sizes = np.arange(start, game.n + 1)
    expected = [utility(np.sort(order[:size])) for size in sizes]
    assert game.prefixes(order, sizes) == pytest.approx(expected, abs=1e-9)
    assert game.prefixes(order, sizes[1::2]) == pytest.approx(expected[1::2], abs=1e-9)
    assert game.coalitions(np.argsort(order) < sizes[:, None]) == pytest.approx(expected, abs=1e-9)


@given(cases(ties=True, most=30))
def test_share(case):
    check_every_route(game_of(case.data, ap.KNN(case.k)), share(case))


@given(cases(ties=True, most=30, classes=3))
def test_votes_break_ties_as_the_closed_form_does(case):
    game = game_of(case.data, KNeighborsClassifier(case.k))
    check_every_route(game, vote(case, ties(game.data)))


@given(cases(ties=True, most=30, classes=None))
def test_regression_breaks_ties_as_the_closed_form_does(case):
    game = game_of(case.data, ap.KNN(case.k), task="regression")
    check_every_route(game, squared_error(case, ties(game.data)))


@given(cases(ties=True, most=40))
def test_owners_as_players(case):
    owners = np.arange(len(case.y)) % 4
    result = ap.value_data(*case.data, model=ap.KNN(case.k), groups=owners, task="classification")
    worth = share(case)
    expected = oracle.semivalue(lambda s: worth(np.flatnonzero(np.isin(owners, s))), len(result))
    assert result.values == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (KNeighborsClassifier(4, weights="distance"), "accuracy"),
        (KNeighborsClassifier(3, weights="distance", metric="cosine"), "neg_brier_score"),
        (KNeighborsClassifier(5, p=1), "f1_macro"),
        (KNeighborsClassifier(5), "roc_auc"),
        (KNeighborsRegressor(3, weights="distance"), "neg_mean_absolute_error"),
        (KNeighborsRegressor(3), "r2"),
    ],
)
def test_any_scorer_equals_refits(model, scoring):
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(70, 3)), np.arange(70) % 2
    regression = isinstance(model, KNeighborsRegressor)
    data = X[:40], y[:40] + regression * X[:40, 0], X[40:], y[40:] + regression * X[40:, 0]
    game = game_of(data, model, scoring, "regression" if regression else "classification")
    assert game.incremental

    def refit(rows):
        return get_scorer(scoring)(clone(model).fit(X[rows], data[1][rows]), *data[2:])

    check_every_route(game, refit, start=8)


def test_an_option_that_updates_cannot_follow_is_refitted():
    X, y = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2
    game = game_of((X[:10], y[:10], X[10:], y[10:]), KNeighborsClassifier(3, p=3))
    assert not game.incremental
    assert "p=3" in game.notes[0]
