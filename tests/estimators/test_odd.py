"""Regression on the odd part: its formulas, its errors, and what follows the last fit."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import apportion as ap
from apportion.estimators import conjunctions, odd, odd_regression


class Batched(ap.Game):
    """A function of rows of zeros and ones."""

    costs = ap.Costs(1e-6, 1e-6)

    def __init__(self, worth, players):
        super().__init__(lambda members: worth(np.isin(range(players), members)[None])[0], players)
        self.worth = worth

    def coalitions(self, masks):
        return self.worth(masks)


def network(players, seed=0, unit=np.tanh):
    rng = np.random.default_rng(seed)
    inner, offsets = rng.normal(size=(players, 3)) * 1.5 / np.sqrt(players), rng.normal(size=3)
    return Batched(lambda masks: unit(masks @ inner + offsets).sum(axis=1), players)


def signs_of(members, players):
    return np.where(np.isin(range(players), members), 1.0, -1.0)[None]


def squared_error(result, exact):
    return ((result.values - exact) ** 2).sum() / (exact**2).sum()


@settings(max_examples=15)
@given(st.lists(st.integers(-1, 1), min_size=2, max_size=6).filter(any))
def test_a_conjunction_has_the_values_of_brute_force(conditions):
    terms, players = np.array([conditions], dtype=np.int8), len(conditions)

    def worth(members):
        return conjunctions.odd_parts(signs_of(members, players), terms).item()

    assert conjunctions.shapley_values(terms)[0] == pytest.approx(oracle.semivalue(worth, players))


def test_the_kernel_has_the_values_and_variances_of_brute_force():
    rng, players = np.random.default_rng(0), 5
    prior = odd_regression._first_prior(rng.normal(size=players))
    everybody = 2.0 * (np.arange(2**players)[:, None] >> np.arange(players) & 1) - 1
    kernel = odd_regression._Kernel(prior, everybody, everybody)

    def values(table):
        return oracle.semivalue(lambda members: table[sum(1 << int(i) for i in members)], players)

    expected = np.array([values(column) for column in kernel.near - kernel.far])
    cross, spread = odd_regression._kernel_values(prior, everybody)
    assert cross == pytest.approx(expected)
    assert spread == pytest.approx(np.diag([values(column) for column in expected.T]))


@settings(max_examples=15)
@given(st.integers(2, 7), st.integers(0, 99))
def test_a_small_game_ends_exact(players, seed):
    utility = oracle.RandomTable(players, seed)
    result = ap.shapley(ap.Game(utility, players), method="odd")
    assert (result.stopped, result.evaluations) == ("exact", 2**players)
    assert result.values == pytest.approx(oracle.semivalue(utility, players))
    assert not result.stderr.any()


def test_interactions_of_two_are_exact_at_the_least_budget():
    pairs = np.random.default_rng(0).normal(size=(40, 40))
    game = Batched(lambda masks: ((masks @ pairs) * masks).sum(axis=1), 40)
    result = ap.shapley(game, method="odd", budget=160)
    assert result.values == pytest.approx((pairs + pairs.T).sum(axis=1) / 2)
    assert not result.stderr.any()


def test_a_smooth_game_has_a_fraction_of_the_error_of_kernel_shap():
    game = network(14)
    exact = ap.shapley(game, method="exact").values
    ours, theirs = (ap.shapley(game, method=method, budget=256) for method in ("odd", "kernel"))
    assert ours.evaluations == 256
    assert ours.values.sum() == pytest.approx(exact.sum(), abs=1e-12)
    assert squared_error(ours, exact) < squared_error(theirs, exact) / 5


def test_a_few_rules_are_found_and_the_other_players_get_nothing():
    def rules(masks):
        first, second = masks[:, 0] & masks[:, 1], masks[:, 4] & masks[:, 5] & masks[:, 6]
        return 1.0 * (first & ~masks[:, 2] & ~masks[:, 3]) + 2.0 * second

    exact = np.append(oracle.semivalue(Batched(rules, 7).utility, 7), np.zeros(23))
    result = ap.shapley(Batched(rules, 30), method="odd", budget=512)
    assert squared_error(result, exact) < 1e-8
    assert not result.values[7:].any()


def test_voters_who_decide_nothing_alone_keep_their_values():
    result = ap.shapley(Batched(lambda masks: masks.sum(axis=1) > 10, 21), method="odd", budget=256)
    assert result.values.all()
    assert (abs(result.values - 1 / 21) < 3 * result.stderr).all()


@pytest.mark.parametrize(("factor", "shift"), [(1e-30, 0), (-1e30, 0), (1, 1e3)])
def test_units_make_no_difference(factor, shift):
    game = network(12)
    moved = Batched(lambda masks: factor * game.worth(masks) + shift, 12)
    plain, other = (ap.shapley(each, method="odd", budget=192) for each in (game, moved))
    assert other.values / factor == pytest.approx(plain.values, abs=plain.stderr.min() / 10)


def test_a_tolerance_stops_it():
    result = ap.shapley(network(20), method="odd", tol=0.05)
    assert (result.stopped, result.evaluations <= 512) == ("tolerance", True)


def test_later_pairs_correct_the_last_fit_and_end_exact(monkeypatch, tmp_path):
    monkeypatch.setattr(odd, "FITTED_PAIRS", 64)
    utility, keywords = oracle.RandomTable(10, 0), {"method": "odd", "checkpoint": tmp_path / "run"}
    exact, game = oracle.semivalue(utility, 10), ap.Game(utility, 10)
    early, late, last = (ap.shapley(game, budget=b, **keywords) for b in (160, 768, 1_024))
    assert late.stderr.max() < early.stderr.min() / 2
    assert (abs(late.values - exact) < 4 * late.stderr).all()
    np.testing.assert_equal(late.state(), ap.shapley(game, method="odd", budget=768).state())
    assert last.values == pytest.approx(exact)
    assert (last.stopped, last.stderr.any()) == ("exact", False)


def test_what_is_kept_stops_growing(monkeypatch, tmp_path):
    monkeypatch.setattr(odd, "FITTED_PAIRS", 128)
    game, path, sizes = network(60), tmp_path / "run", []
    game.identity = dict
    for budget in 2_048, 16_384:
        ap.shapley(game, method="odd", budget=budget, checkpoint=path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def test_auto_takes_it_for_few_players_whose_coalitions_are_dear(tmp_path):
    def methods(players, seconds, **keywords):
        game = ap.Game(len, players)
        game.costs = ap.Costs(seconds, seconds)
        return ap.shapley(game, **{"budget": 300} | keywords).method

    assert methods(18, 0.1) == "odd"
    assert {methods(60, 0.1), methods(18, 1e-4), methods(18, 0.1, rule="banzhaf")} == {"by_size"}
    begun = [methods(18, 0.1, budget=budget, checkpoint=tmp_path / "run") for budget in (70, 300)]
    assert begun == ["by_size", "by_size"]


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "fitted"), [(128, 2_048), (512, 2_048), (1_024, 128)])
def test_intervals_cover_92_to_98_percent(budget, fitted, monkeypatch):
    monkeypatch.setattr(odd, "FITTED_PAIRS", fitted)
    covered = []
    for seed in range(24):
        game = network(15, seed, [np.tanh, np.abs, np.sign][seed % 3])
        exact = ap.shapley(game, method="exact").values
        low, high = ap.shapley(game, method="odd", budget=budget, rng=seed).interval()
        covered.append((low <= exact) & (exact <= high))
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.slow
def test_workers_make_no_difference():
    game = ap.Game(lambda members: np.tanh(np.sin(members).sum()), 14)
    one, two = (ap.shapley(game, method="odd", budget=256, n_jobs=n) for n in (1, 2))
    np.testing.assert_equal(one.state(), two.state())
