import functools
import tracemalloc

import numpy as np
import oracle
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.neighbors import KNeighborsClassifier

import apportion as ap


@pytest.mark.parametrize(
    ("rule", "weight"),
    [
        ("shapley", oracle.WEIGHTS["shapley"]),
        ("banzhaf", oracle.WEIGHTS["banzhaf"]),
        (ap.Beta(16, 1), oracle.beta_weight(16, 1)),
    ],
)
def test_it_ends_exact_once_every_size_is_enumerated(rule, weight):
    table = oracle.RandomTable(9, 0)
    result = ap.shapley(ap.Game(table, 9), method="by_size", rule=rule)
    assert result.stopped == "exact"
    assert not result.stderr.any()
    np.testing.assert_allclose(result.values, oracle.semivalue(table, 9, weight=weight), atol=1e-12)


@pytest.mark.slow
def test_wide_bands_bring_no_bias():
    needs = np.sort(np.random.default_rng(0).lognormal(size=70))
    exact = np.cumsum(np.diff(needs, prepend=0) / np.arange(70, 0, -1))
    game = ap.games.Airport(needs)
    runs = [ap.shapley(game, method="by_size", budget=300, rng=seed).values for seed in range(100)]
    z = (np.mean(runs, axis=0) - exact) / (np.std(runs, axis=0) / 10)
    assert np.abs(z).max() < 4
    assert np.mean(z**2) < 1.4


@pytest.mark.parametrize("rule", ["shapley", "banzhaf", ap.Beta(16, 1)])
def test_the_control_variate_learns_an_additive_game(rule):
    worth = np.random.default_rng(1).normal(size=40)
    game = ap.Game(lambda members: 1e6 + worth[members].sum(), 40)

    def error(method):
        return np.mean(
            (ap.shapley(game, method=method, rule=rule, budget=3_000).values - worth) ** 2
        )

    assert error("by_size") < error(ap.estimators.BySize(control_variate=False)) / 4


@pytest.mark.parametrize("rule", ["shapley", "banzhaf"])
def test_binomials_do_not_overflow(rule):
    result = ap.shapley(ap.games.Gloves(500, 600), method="by_size", rule=rule, budget=200)
    assert np.isfinite([result.values, result.stderr]).all()


@pytest.mark.parametrize(("method", "budget"), [("by_size", 100), ("permutation", 500_000)])
def test_100_000_players_take_linear_memory(method, budget):
    game = ap.games.Airport(np.arange(100_000))
    tracemalloc.start()
    result = ap.shapley(game, method=method, budget=budget)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000 * game.n
    assert result.values.sum() == pytest.approx(99_999)


@pytest.fixture(scope="module")
def value():
    """Values for 200 rows, some of them mislabelled, under the accuracy of five neighbours."""
    X, y = load_breast_cancer(return_X_y=True)
    order = np.random.default_rng(1).permutation(len(y))
    X, y = (X / X.std(axis=0))[order], y[order] ^ (np.arange(len(y)) < 20)
    data = X[:200], y[:200], X[200:300], y[200:300]
    return functools.partial(ap.value_data, *data, model=KNeighborsClassifier(5))


def test_on_200_rows_it_beats_permutations_15_times(value):
    def error(method):
        return np.mean((value(method=method, budget=10_000).values - value().values) ** 2)

    assert 15 * error("by_size") < error("permutation")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["by_size", "permutation", "kernel"])
def test_on_200_rows_intervals_cover_at_the_default_budget(method, value):
    exact = value(method="exact").values
    low, high = np.moveaxis([value(method=method, rng=seed).interval() for seed in (0, 1)], 1, 0)
    assert 0.92 <= np.mean((low <= exact) & (exact <= high)) <= 0.98
