"""What `auto` chooses, the default budget, and the combinations that are refused."""

import numpy as np
import pytest

import apportion as ap
from apportion.core.game import Costs, Exact
from apportion.core.precedence import Precedence
from apportion.core.rules import SHAPLEY
from apportion.estimators.planner import Planner


def priced(players, coalition, step):
    game = ap.Game(len, players)
    game.costs = Costs(coalition, step)
    return game


def plan(game, tiers=None, budget=None, max_seconds=None, **keywords):
    planner = Planner(game, Precedence.parse(game.n, tiers, **keywords), SHAPLEY, "auto")
    return [(w.estimator.name, w.budget) for w in planner.assign(budget, None, max_seconds)]


def test_each_tier_gets_its_own_method_and_the_result_says_so():
    tiers = np.repeat(["few", "many", "other"], [5, 40, 40])
    order = ["few", "many", "other"]
    result = ap.shapley(
        ap.Game(len, 85), tiers=tiers, tier_order=order, only_tiers=order[:2], budget=300
    )
    assert result.methods == ("exact", "by_size", "skipped")
    assert (
        result.notes[0] == "Chose exact enumeration in tier 'few'; sampling by size in tier 'many'."
    )
    np.testing.assert_allclose(result.values, np.repeat([1, np.nan], [45, 40]))
    np.testing.assert_array_equal(result.scores, [0, 5, 45, 85])


def test_it_enumerates_exactly_when_the_budget_covers_that():
    tiers = np.repeat([0, 1], [8, 10])
    assert plan(ap.Game(len, 18), tiers, budget=1_279) == [("exact", 254), ("exact", 1_022)]
    assert plan(ap.Game(len, 18), tiers, budget=1_278) == [("exact", 254), ("by_size", 1_021)]


def test_permutations_win_only_where_steps_are_far_cheaper():
    assert plan(priced(200, 1e-3, 1e-6))[0][0] == "permutation"
    assert plan(priced(200, 1e-3, 2e-4))[0][0] == "by_size"
    assert plan(priced(200, 1e-3, 1e-6), budget=300)[0][0] == "by_size"


def test_only_a_tier_with_unequal_weights_needs_permutations():
    weights = np.append(np.ones(30), np.arange(1, 31))
    chosen = plan(ap.Game(len, 60), np.arange(60) // 30, order_weights=weights)
    assert [name for name, _ in chosen] == ["by_size", "permutation"]


def test_the_default_budget_is_humane():
    assert plan(priced(10_000, 1.0, 1.0)) == [("by_size", 200)]
    assert plan(ap.Game(len, 10_000)) == [("by_size", 100_000)]
    assert plan(priced(5, 60.0, 60.0)) == [("exact", 30)]


def test_by_default_a_later_tier_takes_nothing_from_an_earlier_one():
    assert plan(ap.Game(len, 90), np.arange(90) // 30)[0] == plan(ap.Game(len, 30))[0]


def test_under_a_time_limit_it_starts_no_enumeration_that_might_not_finish():
    assert plan(priced(11, 0.1, 0.1), max_seconds=10) == [("odd", np.inf)]


@pytest.mark.parametrize(("cost", "method"), [(1.0, "formula"), (1e6, "by_size")])
def test_a_closed_form_is_taken_unless_sampling_is_much_cheaper(cost, method):
    class Formula:
        name, parts = "formula", 1

        def part(self, index):
            return np.ones(20)

        def finish(self, total):
            return Exact(total, np.array([0.0, 20.0]))

    Formula.cost = cost
    game = ap.Game(len, 20)
    game.closed_form = lambda precedence, rule: Formula()
    assert ap.shapley(game, budget=100).method == method
    assert ap.shapley(game, method="exact").method == "formula"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "kernal"}, "is unknown"),
        ({"method": "by_size", "rule": "loo"}, "rule loo"),
        ({"method": "kernel", "rule": "banzhaf"}, "rule banzhaf"),
        ({"method": "tmc", "rule": ap.Beta(4, 1)}, "rule beta"),
        ({"method": "by_size", "order_weights": [1, 2, 3]}, "order weights"),
        ({"rule": "banzhaf", "order_weights": [1, 2, 3]}, "weighs orders"),
    ],
)
def test_combinations_without_meaning_are_refused(keywords, message):
    with pytest.raises(ap.InputError, match=message):
        ap.shapley(ap.Game(len, 3), **keywords)
