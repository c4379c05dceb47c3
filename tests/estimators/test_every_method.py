"""What every sampler must do, by the name that a user gives it."""

from dataclasses import replace

import numpy as np
import oracle
import pytest

import apportion as ap
from apportion.core.precedence import Precedence
from apportion.engine.settings import Settings
from apportion.estimators.planner import SAMPLERS, parse_method

pytestmark = pytest.mark.slow

UNBIASED = ["by_size", "permutation", "stratified", "cc", "ccn", "unbiased_kernel"]
EFFICIENT = ["by_size", "permutation", "cc", "ccn", "ccb", "kernel", "unbiased_kernel"]
TIERS = np.array([1, 0, 1, 1, 2, 1, 0, 1, 1, 1])


class Table(ap.Game):
    """A random utility table that answers in batches."""

    costs = type(ap.Game.costs)(1e-6, 1e-6)

    def __init__(self, players, seed):
        super().__init__(oracle.RandomTable(players, seed), players)

    def coalitions(self, masks):
        return self.utility.table[masks @ (1 << np.arange(self.n))]

    def prefixes(self, order, sizes):
        return self.utility.table[np.append(0, np.cumsum(1 << order))[sizes]]


def z_scores(results, exact):
    values = np.array([result.values for result in results])
    return (values.mean(axis=0) - exact) / (values.std(axis=0, ddof=1) / np.sqrt(len(values)))


@pytest.mark.parametrize("tiers", [None, TIERS], ids=["flat", "tiers"])
@pytest.mark.parametrize("method", SAMPLERS)
def test_converges_to_brute_force(method, tiers):
    game = Table(10, seed=1)
    result = ap.shapley(game, method=method, tiers=tiers, budget=30_000)
    error = np.abs(result.values - oracle.semivalue(game.utility, 10, tiers))
    assert result.empty_score == game([]) != 0
    assert result.evaluations <= 30_000
    assert result.stderr.max() < 0.04
    assert (error <= 4 * result.stderr + 1e-12).all()


@pytest.mark.parametrize("method", UNBIASED)
def test_has_no_bias_on_a_small_budget(method):
    game = Table(9, seed=2)
    budget = parse_method(method).least_budget(9) + 90
    results = [ap.shapley(game, method=method, budget=budget, rng=seed) for seed in range(200)]
    assert np.abs(z_scores(results, oracle.semivalue(game.utility, 9))).max() < 3.5


@pytest.mark.parametrize("method", ["by_size", "permutation", "kernel", "unbiased_kernel"])
def test_intervals_cover_92_to_98_percent(method):
    game = Table(12, seed=3)
    exact = ap.shapley(game, method="exact").values
    results = [ap.shapley(game, method=method, budget=700, rng=seed) for seed in range(60)]
    low, high = np.moveaxis([result.interval() for result in results], 1, 0)
    assert 0.92 <= np.mean((low <= exact) & (exact <= high)) <= 0.98


@pytest.mark.parametrize("method", EFFICIENT)
def test_each_tier_sums_to_what_it_adds(method):
    result = ap.shapley(Table(10, seed=4), method=method, tiers=TIERS, budget=300)
    np.testing.assert_allclose(np.bincount(TIERS, result.values), np.diff(result.scores))


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize("players", [1, 2, 3, 4, 12])
def test_the_least_budget_that_a_refusal_names_works(method, players):
    game = Table(players, seed=5)
    with pytest.raises(ap.InputError, match="least that works") as refusal:
        ap.shapley(game, method=method, budget=1)
    least = int(str(refusal.value).rpartition("=")[2].rstrip("."))
    result = ap.shapley(game, method=method, budget=least)
    assert result.evaluations <= least
    assert np.isfinite([result.values, *result.interval()]).all()


@pytest.mark.parametrize("method", SAMPLERS)
def test_a_larger_budget_continues_to_the_same_result(method, tmp_path):
    game, keywords = Table(12, seed=6), {"method": method, "checkpoint": tmp_path / "run.npz"}
    ap.shapley(game, budget=600, **keywords)
    continued = ap.shapley(game, budget=1_000, **keywords)
    np.testing.assert_equal(
        continued.state(), ap.shapley(game, method=method, budget=1_000).state()
    )


@pytest.mark.parametrize("method", SAMPLERS)
def test_a_later_tier_leaves_an_earlier_one_as_it_was(method):
    table = oracle.RandomTable(13, seed=7)
    alone = ap.shapley(ap.Game(table, 10), method=method, budget=500)
    tiers = np.arange(13) >= 10
    followed = ap.shapley(
        ap.Game(table, 13), method=method, budget=501, tiers=tiers * 1, only_tiers=[0]
    )
    np.testing.assert_array_equal(followed.values, [*alone.values, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("method", ["by_size", "permutation"])
@pytest.mark.parametrize(
    ("rule", "weight"),
    [("banzhaf", oracle.WEIGHTS["banzhaf"]), (ap.Beta(4, 1), oracle.beta_weight(4, 1))],
)
def test_semivalues_have_no_bias(method, rule, weight):
    game = Table(9, seed=8)
    results = [ap.shapley(game, method=method, rule=rule, budget=200, rng=s) for s in range(100)]
    assert np.abs(z_scores(results, oracle.semivalue(game.utility, 9, weight=weight))).max() < 3.5


@pytest.mark.parametrize("method", ["stratified", "cc", "kernel", "exact"])
def test_too_many_players_are_refused_at_once(method):
    with pytest.raises(ap.InputError, match=r"takes at most .* players"):
        ap.shapley(ap.Game(len, 100_000), method=method)


@pytest.mark.parametrize("method", SAMPLERS)
def test_a_name_runs_the_estimator_of_that_name(method):
    assert ap.shapley(Table(10, seed=9), method=method, budget=500).methods == (method,)


def test_an_entry_in_the_table_is_all_that_a_new_name_needs(monkeypatch):
    class Patient(ap.estimators.Truncated):
        name = "patient"

    game, patient = Table(10, seed=9), Patient(patience=9)
    monkeypatch.setitem(SAMPLERS, patient.name, patient)
    named, given = (ap.shapley(game, method=m, budget=500) for m in ("patient", patient))
    assert named.methods == ("patient",)
    np.testing.assert_array_equal(named.values, given.values)
    with pytest.raises(ap.InputError, match=r"Choose from .*patient"):
        ap.shapley(game, method="impatient")


@pytest.mark.parametrize("method", ["flips", "BySize", "Auto", "", None])
@pytest.mark.parametrize(
    "game", [ap.Game(len, 30), ap.games.HullArea(np.eye(2))], ids=["sampled", "closed form"]
)
def test_no_planner_holds_an_unknown_name(game, method):
    with pytest.raises(ap.InputError, match="is unknown"):
        ap.shapley(game, method=method)
    planner = Settings().planner(game, Precedence.parse(game.n))
    with pytest.raises(ap.InputError, match="is unknown"):
        replace(planner, method=method)
