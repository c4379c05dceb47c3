"""The least core."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import RandomTable
from scipy.optimize import linprog

import apportion as ap


def constraints(utility, players):
    masks = np.array(list(itertools.product([0, 1], repeat=players)))
    worths = np.array([utility(np.flatnonzero(mask)) for mask in masks])
    return masks[1:-1], worths[1:-1] - worths[0], worths[-1] - worths[0]


def least_subsidy(masks, worths, gain):
    n, rows = masks.shape[1], -np.column_stack([masks, np.ones(len(masks))])
    return linprog([0] * n + [1], rows, -worths, [[1] * n + [0]], [gain], bounds=(None, None)).fun


@given(st.integers(0, 10**6), st.integers(2, 7), st.sampled_from([0, 8]))
def test_it_is_the_most_equal_solution_of_the_linear_program(seed, players, decimals):
    table = RandomTable(players, seed)
    table.table = table.table.round(decimals)  # whole numbers leave many solutions
    result = ap.shapley(ap.Game(table, players), rule="least_core")
    masks, worths, gain = constraints(table, players)
    subsidy, values = least_subsidy(masks, worths, gain), result.values
    assert result.subsidy == pytest.approx([subsidy], abs=1e-8)
    assert values.sum() == pytest.approx(gain)
    assert (masks @ values + subsidy >= worths - 1e-8).all()
    # It is the shortest if no other solution lies on the origin's side of it.
    ones, bounds = np.ones((1, players)), (None, None)
    other = linprog(values, -masks, subsidy + 1e-9 - worths, ones, [gain], bounds)
    assert other.fun == pytest.approx(values @ values, abs=1e-6)


def test_known_games():
    gloves = ap.shapley(ap.games.Gloves(1, 2), rule="least_core")
    assert [*gloves.values, *gloves.subsidy] == pytest.approx([1, 0, 0, 0], abs=1e-9)
    majority = ap.shapley(ap.games.Voting([1, 1, 1], 2), rule="least_core")
    assert [*majority.values, *majority.subsidy] == pytest.approx([1 / 3] * 4)
    assert "subsidy  0.333333" in repr(majority)


def test_each_tier_has_its_own(tmp_path):
    table = RandomTable(6, 0)
    ap.shapley(ap.Game(table, 6), rule="least_core", tiers=[0, 1, 1, 2, 2, 2]).save(tmp_path / "a")
    result = ap.load(tmp_path / "a")
    last = ap.shapley(ap.Game(lambda some: table([0, 1, 2, *some + 3]), 3), rule="least_core")
    assert result.values[3:] == pytest.approx(last.values)
    assert result.by_tier()["subsidy"][[0, 2]].tolist() == pytest.approx([0, *last.subsidy])


def test_sampled_coalitions_near_the_subsidy_from_below(tmp_path):
    game = ap.games.Voting(list(range(1, 13)), 45)
    exact = ap.shapley(game, rule="least_core")
    options = {"rule": "least_core", "checkpoint": tmp_path / "run.npz"}
    few, many = (ap.shapley(game, budget=budget, **options) for budget in (60, 3000))
    assert (exact.method, many.method) == ("exact", "sampled coalitions")
    assert few.subsidy < many.subsidy <= exact.subsidy + 1e-9
    assert many.values == pytest.approx(exact.values, abs=0.01)
    assert np.array_equal(many.values, ap.shapley(game, rule="least_core", budget=3000).values)


def test_owners_of_rows_have_one_and_are_not_paid_from_it():
    X = np.random.default_rng(0).normal(size=(60, 2))
    data = X[:40], X[:40, 0] > 0, X[40:], X[40:, 0] > 0
    options = {"groups": np.arange(40) % 4, "rule": "least_core"}
    result = ap.value_data(*data, **options)
    assert result.values.sum() == pytest.approx(result.full_score)
    assert result.subsidy > 0
    with pytest.raises(ap.InputError, match="least_core"):
        ap.payout(result, 100)
    with pytest.raises(ap.InputError, match="least_core"):
        ap.value_cells(*data, **options)


@pytest.mark.parametrize(
    ("players", "options", "message"),
    [
        (5, {"method": "permutation"}, "does not work with the rule least_core"),
        (5, {"tol": 0.1}, "no standard errors"),
        (5, {"after": {1: 0}}, "the rule least_core has none"),
        (2, {"order_weights": [1, 2]}, "the rule least_core has none"),
        (23, {"method": "exact"}, "at most 22 players"),
        (301, {}, "at most 300 players"),
    ],
)
def test_refusals(players, options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.shapley(ap.Game(len, players), rule="least_core", **options)
