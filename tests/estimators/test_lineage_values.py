"""Values under `after=`."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from knn_oracle import Case, share
from oracle import RandomTable, remembered
from scipy.stats import chisquare
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import SGDClassifier

import apportion as ap
from apportion.core.lineage import parse_after
from apportion.estimators.linear_extensions import ArrivalTimes

FAMILIES = {
    "branching": {0: [4], 1: [4], 2: [0, 4]},
    "merging": {1: [0, 3], 2: [1, 4]},
    "tangled": {2: [0, 1], 3: [1], 4: [2, 3]},
}


def allowed_orders(players, after, tiers=None):
    tiers = np.zeros(players) if tiers is None else np.asarray(tiers)
    return [
        order
        for order in itertools.permutations(range(players))
        if (np.diff(tiers[list(order)]) >= 0).all()
        and all(order.index(parent) < order.index(c) for c in after for parent in after[c])
    ]


def brute_force(utility, players, after, tiers=None):
    worth, orders = remembered(utility), allowed_orders(players, after, tiers)
    values = np.zeros(players)
    for order in orders:
        values[list(order)] += np.diff([worth(order[:size]) for size in range(players + 1)])
    return values / len(orders)


@given(st.integers(0, 10**6))
def test_it_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(rng.integers(2, 7)).tolist()
    after = {p: [q for q in order[:at] if rng.random() < 0.35] for at, p in enumerate(order)}
    tiers = np.sort(rng.integers(0, 1 + seed % 3, len(order)))[np.argsort(order)]
    utility = RandomTable(len(order), seed)
    result = ap.shapley(ap.Game(utility, len(order)), after=after, tiers=tiers)
    assert result.stopped == "exact"
    assert result.values == pytest.approx(brute_force(utility, len(order), after, tiers), abs=1e-12)


def test_only_coalitions_that_can_form_are_evaluated():
    def utility(members):
        assert members.tolist() == list(range(len(members)))
        return len(members) ** 2

    result = ap.shapley(ap.Game(utility, 50), after={p: p - 1 for p in range(1, 50)})
    assert (result.stopped, result.evaluations) == ("exact", 51)
    assert result.values == pytest.approx(2 * np.arange(50) + 1)


def test_a_closed_form_steps_aside():
    game = ap.games.HullArea([[0, 0], [1, 0], [0, 1], [2, 2]])
    expected = brute_force(game, 4, {0: [3]})
    assert ap.shapley(game, after={0: [3]}).values == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_drawn_orders_are_equally_likely(family):
    after = FAMILIES[family]
    times = ArrivalTimes(6, parse_after(after, range(6), "players"))
    drawn = Counter(map(tuple, np.argsort(times.draw(6000, np.random.default_rng(0))).tolist()))
    assert set(drawn) == set(allowed_orders(6, after))
    assert chisquare(list(drawn.values())).pvalue > 0.01


@pytest.mark.slow
def test_sampled_errors_are_honest():
    after = {
        c + 5 * n: [p + 5 * n for p in ps]
        for n, f in enumerate(FAMILIES.values())
        for c, ps in f.items()
    }
    game, tiers = ap.games.Voting(list(range(1, 17)), 70), [1] * 15 + [0]
    exact = ap.shapley(game, after=after, tiers=tiers, method="exact").values
    options = {"after": after, "tiers": tiers, "method": "permutation", "budget": 2000}
    runs = [ap.shapley(game, rng=seed, **options) for seed in range(40)]
    assert runs[0].methods == ("exact", "permutation")
    low, high = np.moveaxis([run.interval() for run in runs], 1, 0)
    assert 0.92 < np.mean((low <= exact) & (exact <= high)) < 0.99


@pytest.mark.slow
def test_workers_and_checkpoints_change_nothing(tmp_path):
    game, file = ap.games.Voting(list(range(1, 31)), 200), tmp_path / "run.npz"
    after = FAMILIES["tangled"]
    whole = ap.shapley(game, after=after, budget=3000)
    ap.shapley(game, after=after, budget=500, checkpoint=file)
    reordered = dict(reversed(after.items()))
    continued = ap.shapley(game, after=reordered, budget=3000, checkpoint=file, n_jobs=2)
    assert np.array_equal(continued.values, whole.values)
    for other in {2: [0]}, None:
        with pytest.raises(ap.InputError, match="Changed since then: after"):
            ap.shapley(game, after=other, budget=3000, checkpoint=file)


def market():
    X = np.random.default_rng(0).normal(size=(50, 2))
    return X[:30], X[:30, 0] > 0, X[30:], X[30:, 0] > 0


def test_a_copy_of_a_group_earns_less_than_its_original():
    X, y, *test = market()
    X[10:20], y[10:20], group_of = X[:10], y[:10], np.arange(30) // 10
    result = ap.value_data(X, y, *test, groups=np.array(list("ABC"))[group_of], after={"B": "A"})
    of_rows = share(Case(X, y, *test, None, 5))
    expected = brute_force(lambda s: of_rows(np.flatnonzero(np.isin(group_of, s))), 3, {1: [0]})
    assert result.values == pytest.approx(expected, abs=1e-12)


def test_groups_keep_their_lineage_in_each_tier_and_through_absent_groups():
    groups, tiers = np.repeat(list("ABCAC"), 6), np.repeat([0, 0, 0, 1, 1], 6)
    result = ap.value_data(*market(), groups=groups, tiers=tiers, after={"C": "B", "B": "A"})
    in_turn = ap.value_data(*market(), tiers=np.arange(30) // 6)
    assert result.values == pytest.approx(np.diff(in_turn.scores), abs=1e-12)


def test_gradient_steps_follow_the_lineage():
    options = {"model": SGDClassifier(random_state=0), "method": "gradient", "budget": 12}
    groups = np.arange(30) // 15
    by_lineage = ap.value_data(*market(), groups=groups, after={0: 1}, **options)
    by_tiers = ap.value_data(*market(), groups=groups, tiers=-groups, **options)
    assert by_lineage.values == pytest.approx(by_tiers.values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "banzhaf"}, "the rule banzhaf has none"),
        ({"rule": "loo"}, "the rule loo has none"),
        ({"method": "by_size"}, "method='by_size' does not work with after="),
        ({"method": "tmc"}, "method='tmc' does not work with after="),
        ({"method": "exact"}, "at most 64 players"),
        ({"order_weights": np.arange(1, 71)}, "Leave one of them out"),
        ({"tiers": -np.arange(70)}, "puts 1 after 0, whose tier"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.shapley(ap.Game(len, 70), after={1: [0]}, **options)


def test_refusals_for_data():
    with pytest.raises(ap.InputError, match="orders groups of rows"):
        ap.value_data(*market(), after={1: [0]})
    trees = {"model": RandomForestClassifier(2), "method": "trees"}
    with pytest.raises(ap.InputError, match="method='trees' does not work with after="):
        ap.value_data(*market(), groups=np.arange(30) % 2, after={1: [0]}, **trees)


@pytest.mark.slow
def test_a_long_entangled_lineage_is_refused():
    ladder = {p: [p - 2, p - 3] for p in range(3, 2000)}
    with pytest.raises(ap.InputError, match="too long and too entangled"):
        ap.shapley(ap.Game(len, 2000), after=ladder)
