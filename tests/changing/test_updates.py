"""The update methods, against worked examples and brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import WEIGHTS, RandomTable, semivalue

import apportion as ap
from apportion.changing import direct, pivot
from apportion.changing.update import Change
from apportion.data.dataset import Rows
from apportion.estimators.base import Estimate

#: The three patients of Zhang et al. (2023b), by the set bits of a coalition.
PATIENTS = np.array([0.0, 5, 6, 12, 3, 10, 13, 20])


def patients(members):
    return PATIENTS[sum(1 << int(member) for member in members)]


def every_order(utility, players):
    orders = np.array(list(itertools.permutations(range(players))))
    return orders, np.array([[utility(order[:k]) for k in range(players + 1)] for order in orders])


def new_layer(utility, players):
    """All orders, from the last player's place on."""
    orders, scores = every_order(utility, players)
    return pivot.layer_of(orders, scores, (orders == players - 1).argmax(axis=1))


def truth(utility, ids, tiers=None, **keywords):
    return semivalue(lambda members: utility(np.asarray(ids)[members]), len(ids), tiers, **keywords)


def test_pivot_splits_the_patients_values():
    left = pivot.with_added(pivot.layer_of(*every_order(patients, 2)), 1)
    assert left.terms.mean(axis=0) == pytest.approx([8 / 3, 19 / 6, 0])
    assert new_layer(patients, 3).terms.mean(axis=0) == pytest.approx([7 / 2, 5, 17 / 3])


def test_pivot_stays_right_where_a_constant_factor_gives_two_ninths():
    def anybody(members):
        return float(len(members) > 0)

    stored = [pivot.layer_of(*every_order(anybody, 2))]
    for players in 3, 4:
        stored = [*(pivot.with_added(layer, 1) for layer in stored), new_layer(anybody, players)]
    assert pivot.estimate_of(stored).values == pytest.approx([1 / 4] * 4)


@pytest.mark.parametrize(
    ("order", "gains", "wanted"),
    [([2, 0, 1], [3, 5, 8], [2 / 3, 2, 16 / 3]), ([2, 1, 0], [3, 7, 8], [2 / 3, 4 / 3, 6])],
)
def test_delta_on_the_patients(order, gains, wanted):
    moves = np.zeros(3)
    direct.add_moves(moves, np.array(order), np.array(gains))
    assert moves == pytest.approx(wanted)


def test_sampled_deletion_on_the_patients():
    layer = pivot.layer_of(*every_order(patients, 3))
    terms = pivot.with_deleted(layer, Change(np.array([True, True, False]))).terms
    np.testing.assert_allclose(terms, [[7.5, 21], [7.5, 0], [18, 9], [0, 9], [0, 0], [0, 0]])


def test_exact_deletion_on_the_patients_evaluates_nothing():
    calls = []
    dynamic = ap.Dynamic(ap.Game(lambda members: calls.append(1) or patients(members), [1, 2, 3]))
    assert dynamic.result.values == pytest.approx([37 / 6, 49 / 6, 17 / 3])
    calls.clear()
    result = dynamic.remove(3)
    assert result.values == pytest.approx([11 / 2, 13 / 2])
    assert (result.full_score, result.evaluations, calls) == (12, 0, [])


def points(*places):
    return direct.TierRows(Rows(np.array(places)[:, None], *[np.zeros(len(places), int)] * 3))


def test_the_heuristics_worked_examples():
    old = Estimate(np.array([1.0, 2, 100]), np.zeros(3))
    adding, deleting = Change(np.ones(3, bool), 1, old), Change(np.arange(3) < 2, 0, old)
    assert direct.by_neighbours(adding, points(0, 1, 2, 0.4), 2).tolist() == [1, 2, 100, 1.5]
    assert direct.by_neighbours(deleting, points(0, 1, 2), 2).tolist() == [51, 52]

    moves = np.array([-1, -1 / 4, -1 / 16])
    curves = direct.fit_curves(points(0, 1, 2, 4), 4, np.array([0]), lambda kept: moves)
    assert curves["0 0"][:3] == pytest.approx([-1, 0, 0], abs=1e-12)
    found = direct.by_neighbours(adding, points(0, 1, 2, 2), 1, curves)
    assert found == pytest.approx([1 - 1 / 4, 2 - 1, 100 - 1, 100])
    assert direct.by_neighbours(deleting, points(0, 1, 2), 1, curves) == pytest.approx([1.25, 3])


CHANGES = {
    "additions": (4, [("add", 4), ("add", [5, 6]), ("add", 7)]),
    "deletions": (8, [("remove", 2), ("remove", [0, 7]), ("remove", 4)]),
    "mixed": (7, [("remove", 1), ("add", [7, 1]), ("remove", 7)]),
}


@pytest.mark.slow
@pytest.mark.parametrize("changes", CHANGES)
@pytest.mark.parametrize("method", ["pivot", "pivot_different", "yn", "delta"])
def test_three_changes_average_to_brute_force_with_honest_errors(method, changes):
    table, (start, steps) = RandomTable(8, 1), CHANGES[changes]

    def utility(members):
        return table(members) + len(members) ** 1.5

    results = []
    for seed in range(40):
        first = "pivot" if method == "delta" else method  # so that there is error to inherit
        dynamic = ap.Dynamic(
            ap.Game(utility, 8), ids=range(start), method=first, budget=300, rng=seed
        )
        for verb, ids in steps:
            getattr(dynamic, verb)(ids, method=method)
        results.append(dynamic.result)
    assert_unbiased(results, truth(utility, results[0].ids))


def assert_unbiased(results, wanted):
    gaps = np.array([result.values for result in results]) - wanted
    assert np.abs(gaps.mean(axis=0) / gaps.std(axis=0)).max() * len(gaps) ** 0.5 < 3.5
    stated = np.mean([result.stderr**2 for result in results])
    assert 0.75 < np.sqrt(np.mean(gaps**2) / stated) < 1.3


@pytest.mark.slow
def test_reuse_has_the_error_of_a_fresh_run_for_fewer_evaluations():
    table, results, fresh = RandomTable(12, 2), [], []
    game = ap.Game(table, 12)
    for seed in range(100):
        dynamic = ap.Dynamic(game, ids=range(10), method="reuse", budget=300, rng=seed)
        dynamic.add([10, 11])
        dynamic.remove(3)
        results.append(dynamic.remove(10))
        fresh.append(
            ap.Dynamic(game, ids=results[0].ids, method="reuse", budget=300, rng=seed).result
        )
    assert_unbiased(results, truth(table, results[0].ids))
    errors, costs = (
        [np.mean([getattr(result, name) for result in runs]) for runs in (results, fresh)]
        for name in ("stderr", "evaluations")
    )
    assert errors[0] == pytest.approx(errors[1], rel=0.05)
    assert costs[0] < 0.65 * costs[1]


@given(
    st.lists(st.sets(st.integers(0, 6), min_size=1), min_size=2, max_size=5),
    st.lists(st.integers(0, 2), min_size=7, max_size=7),
    st.sampled_from(list(WEIGHTS)),
)
def test_any_sequence_of_exact_updates_respects_tiers(stages, tiers, rule):
    table, tiers, ids = RandomTable(7, 3), np.array(tiers), sorted(stages[0])
    dynamic = ap.Dynamic(ap.Game(table, 7), ids=ids, tiers=tiers[ids], rule=rule)
    for stage in stages[1:]:
        if new := sorted(stage - set(dynamic.result.ids)):
            dynamic.add(new, tiers=tiers[new])
        if gone := set(dynamic.result.ids) - stage:
            dynamic.remove(gone)
        result = dynamic.result
        wanted = truth(table, result.ids, tiers[result.ids], weight=WEIGHTS[rule])
        assert set(result.ids) == stage
        np.testing.assert_allclose(result.values, wanted, atol=1e-12)
        assert result.tiers.tolist() == tiers[result.ids].tolist()
        assert result.full_score == pytest.approx(table(result.ids))


@pytest.mark.parametrize("method", ["pivot", "pivot_different", "yn", "delta", "reuse"])
def test_a_change_in_a_middle_tier(method):
    table, tiers = RandomTable(12, 4), np.array([1, 0, 2, 1, 1, 1, 0, 1, 1, 2, 1, 1])
    dynamic = ap.Dynamic(
        ap.Game(table, 12), ids=range(11), tiers=tiers[:11], method=method, budget=2_000
    )
    first = dynamic.result.values[[1, 6]]
    dynamic.add(11, tiers=1)
    result = dynamic.remove(0)
    assert np.array_equal(result.values[[0, 5]], first)
    gaps = result.values - truth(table, result.ids, tiers[1:])
    assert np.all(np.abs(gaps)[tiers[1:] > 0] <= 4 * result.stderr[tiers[1:] > 0] + 1e-12)
