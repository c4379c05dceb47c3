import itertools

import numpy as np
import oracle
import pytest

import apportion as ap
from apportion.estimators.base import Subproblem

PATIENTS = {(): 0, (0,): 5, (1,): 6, (2,): 3, (0, 1): 12, (0, 2): 10, (1, 2): 13, (0, 1, 2): 20}


def over_all_orders(estimator, table):
    game = ap.Game(lambda members: table.get(tuple(members), 0), 3)
    problem = Subproblem(3, game([]), game([0, 1, 2]))
    state = estimator.start(problem)
    draws = estimator.plan(problem, state, np.random.default_rng(0))
    draws = type(draws)(**vars(draws) | {"orders": np.array([*itertools.permutations(range(3))])})
    estimator.fold(problem, state, draws, draws.evaluate(game))
    return estimator.estimate(problem, state).values


def test_all_orders_give_the_exact_values():
    found = over_all_orders(ap.estimators.Permutation(), PATIENTS)
    np.testing.assert_allclose(found, [37 / 6, 49 / 6, 17 / 3])


@pytest.mark.parametrize(
    ("table", "tolerance", "expected"),
    [
        (PATIENTS, 7.5, [23 / 6, 49 / 6, 17 / 3]),
        ({(0,): 1, (0, 2): 1, (0, 1, 2): 1}, 0.001, [5 / 6, 0, 1 / 6]),
    ],
)
def test_truncation_on_worked_examples(table, tolerance, expected):
    found = over_all_orders(ap.estimators.Truncated(tolerance, patience=1), table)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_truncation_saves_evaluations_and_reports_its_bias():
    calls = []

    def saturating(members):
        calls.append(len(members))
        return 1 - 0.5 ** len(members)

    result = ap.shapley(ap.Game(saturating, 60), method="tmc", budget=2_000)
    assert 1_800 < result.evaluations == len(calls) <= 2_000
    assert sorted(calls)[-2] == 11  # 7 players come within 1%, and 4 more make five in a row
    assert any("skipped 81%" in note and "biases" in note for note in result.notes)


def test_algorithm_1_orders_follow_tiers_and_weights():
    table, tiers, weights = oracle.RandomTable(6, 0), [1, 0, 1, 0, 1, 1], [1, 9, 4, 1, 0.2, 2]
    result = ap.shapley(
        ap.Game(table, 6), method="permutation", tiers=tiers, order_weights=weights, budget=20_000
    )
    error = np.abs(result.values - oracle.weighted_shapley(table, weights, tiers))
    assert (error < 3.5 * result.stderr).all()
    assert result.stderr.max() < 0.04


class Descent(ap.Game):
    """Each point moves an estimate half way to itself."""

    order_matters = True

    def __init__(self, points):
        super().__init__(len, len(points))
        self.points = points

    def prefixes(self, order, sizes):
        path = itertools.accumulate(order, lambda at, i: (at + self.points[i]) / 2, initial=0)
        return -((np.array([*path])[sizes] - 3) ** 2)


def test_where_order_matters_the_earlier_tiers_are_shuffled_too():
    game = Descent([2, 4, 9])
    result = ap.shapley(game, tiers=[0, 0, 1])
    last = np.mean([np.diff(game.prefixes(o, [2, 3])) for o in ([0, 1, 2], [1, 0, 2])])
    assert result.method == "permutation"
    assert (np.abs(result.values - [5 / 2, 47 / 8, last]) < 3.5 * result.stderr).all()
    np.testing.assert_allclose(np.diff(result.scores), [result.values[:2].sum(), result.values[2]])


@pytest.mark.parametrize("keywords", [{"method": "exact"}, {"method": "tmc"}, {"rule": "banzhaf"}])
def test_where_order_matters_coalitions_are_refused(keywords):
    with pytest.raises(ap.InputError, match="order of arrival"):
        ap.shapley(Descent([2, 4]), **keywords)
