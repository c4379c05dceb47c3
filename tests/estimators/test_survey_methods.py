"""Stratified sampling, complementary contributions and KernelSHAP."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import RandomTable, semivalue
from scipy import stats
from sklearn.datasets import load_breast_cancer

import apportion as ap
from apportion.estimators import Complementary, Kernel, Stratified
from apportion.estimators.base import Subproblem

UNBIASED = [
    Stratified(),
    Complementary(),
    Complementary("neyman"),
    Kernel(unbiased=True),
    Kernel(unbiased=True, paired=False),
]
EFFICIENT = [*UNBIASED[1:], Complementary("bernstein"), Kernel(), Kernel(paired=False)]
EVERY = [Stratified(), *EFFICIENT]
PATIENTS = np.array([0, 5, 6, 12, 3, 10, 13, 20.0])
VOTES = np.array([7, 5, 3, 2, 1, 1, 1])
VOTING_VALUES = np.array([171, 87, 73, 38, 17, 17, 17]) / 420


class MaskGame(ap.Game):
    def __init__(self, worth, players):
        super().__init__(lambda members: worth(np.isin(range(players), members)[None])[0], players)
        self.coalitions = worth


def table_game(table):
    players = len(table).bit_length() - 1
    return MaskGame(lambda masks: table[masks @ (1 << np.arange(players))], players)


def voting_game():
    return MaskGame(lambda masks: (masks @ VOTES >= 11) * 1.0, 7)


def sample(estimator, game, budget, seed=0):
    """The estimate and the state after the rounds that fit the budget, and their cost."""
    problem = Subproblem(game.n, game([]), game(range(game.n)))
    state, rng, spent = estimator.start(problem), np.random.default_rng(seed), 0
    while (draws := estimator.plan(problem, state, rng)) and spent + len(draws) <= budget:
        estimator.fold(problem, state, draws, draws.evaluate(game))
        spent += len(draws)
    return estimator.estimate(problem, state), state, spent


def coverage(estimates, exact):
    return np.mean(
        [abs(e.values - exact) <= stats.t.ppf(0.975, e.dof) * e.stderr for e in estimates]
    )


@pytest.mark.parametrize("estimator", EFFICIENT, ids=repr)
def test_three_patients_are_solved_exactly(estimator):
    estimate, _, spent = sample(estimator, table_game(PATIENTS), 100)
    assert estimate.values == pytest.approx([37 / 6, 49 / 6, 17 / 3])
    assert spent == 6
    assert not estimate.stderr.any()


def test_stratum_means_of_the_three_patients():
    _, state, _ = sample(Stratified(), table_game(PATIENTS), 20_000)
    means = (state["sums"] / state["counts"]).T
    assert means == pytest.approx(np.array([[5, 6.5, 7], [6, 8.5, 10], [3, 6, 8]]), abs=0.1)


def test_complementary_means_of_the_three_patients():
    _, state, _ = sample(Complementary(), table_game(PATIENTS), 6)
    means = (state["sums"] / state["counts"]).T
    assert means == pytest.approx(np.array([[-8, 6.5, 20], [-4, 8.5, 20], [-9, 6, 20]]))


@pytest.mark.parametrize("estimator", EVERY, ids=repr)
@given(players=st.integers(2, 9), seed=st.integers(0, 99))
def test_the_least_budget_is_spent_whole_and_suffices(estimator, players, seed):
    table = RandomTable(players, seed).table
    least = estimator.least_budget(players)
    estimate, _, spent = sample(estimator, table_game(table), least, seed)
    assert spent == least
    assert np.isfinite([estimate.values, estimate.stderr]).all()
    if estimator in EFFICIENT:
        assert estimate.values.sum() == pytest.approx(table[-1] - table[0])
    shifted, _, _ = sample(estimator, table_game(table + 1_000), least, seed)
    assert shifted.values == pytest.approx(estimate.values)


@pytest.mark.parametrize("estimator", EVERY, ids=repr)
def test_estimates_converge_to_brute_force(estimator):
    table = RandomTable(7, seed=1)
    estimate, _, _ = sample(estimator, table_game(table.table), 200_000)
    assert estimate.values == pytest.approx(semivalue(table, 7), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", UNBIASED, ids=repr)
def test_no_bias_at_a_small_budget(estimator):
    game, budget = voting_game(), estimator.least_budget(7) + 16
    values = np.array([sample(estimator, game, budget, seed)[0].values for seed in range(400)])
    assert (abs(values.mean(axis=0) - VOTING_VALUES) < 3.5 * values.std(axis=0) / 20).all()


@pytest.mark.parametrize("allocation", ["neyman", "bernstein"])
def test_adaptive_allocation_converges_on_the_voting_game(allocation):
    for seed in range(5):
        estimate, _, _ = sample(Complementary(allocation), voting_game(), 20_000, seed)
        assert estimate.values == pytest.approx(VOTING_VALUES, abs=0.015)


# Bernstein's bound has a term for the range too, which is the same at every size.
@pytest.mark.parametrize(("allocation", "lead"), [("neyman", 10), ("bernstein", 1.5)])
def test_adaptive_allocation_goes_where_the_variance_is(allocation, lead):
    table = RandomTable(12, seed=2).table
    table[np.bitwise_count(np.arange(len(table))) != 4] = 0
    _, state, _ = sample(Complementary(allocation), table_game(table), 10_000)
    draws = (state["counts"].sum(axis=1) / np.arange(1, 13))[1:5]
    assert draws[2] > lead * np.delete(draws, 2).max()


def test_paired_kernel_is_exact_for_pairwise_interactions():
    pairs = np.random.default_rng(0).normal(size=(9, 9))
    game = MaskGame(lambda masks: 3 + ((masks @ pairs) * masks).sum(axis=1), 9)
    estimate, _, _ = sample(Kernel(), game, Kernel().least_budget(9))
    assert estimate.values == pytest.approx((pairs + pairs.T).sum(axis=1) / 2)
    assert estimate.stderr == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", EVERY, ids=repr)
def test_intervals_cover_on_a_random_table(estimator):
    table = RandomTable(8, seed=3)
    estimates = [sample(estimator, table_game(table.table), 400, seed)[0] for seed in range(60)]
    assert 0.92 <= coverage(estimates, semivalue(table, 8)) <= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [Kernel(), Kernel(unbiased=True)], ids=repr)
def test_kernel_intervals_cover_on_two_hundred_rows(estimator):
    X, y = load_breast_cancer(return_X_y=True)
    rows = np.random.default_rng(0).permutation(len(y))[:230]
    X, y = (X / X.std(axis=0))[rows], y[rows] ^ (np.arange(230) < 20)
    nearest = ((X[200:, None] - X[:200]) ** 2).sum(axis=2).argsort(axis=1)
    right = y[nearest] == y[200:, None]

    def accuracy(masks):
        hits = [right[t, masks[:, order].argmax(axis=1)] for t, order in enumerate(nearest)]
        return np.mean(hits, axis=0) * masks.any(axis=1)

    # The recursion of Jia et al. (2019) for one neighbour.
    steps = -np.diff(right * 1.0, append=0.0) / np.arange(1, 201)
    exact = np.bincount(nearest.ravel(), steps[:, ::-1].cumsum(axis=1)[:, ::-1].ravel()) / 30
    results = [ap.shapley(MaskGame(accuracy, 200), method=estimator, rng=s) for s in range(3)]
    assert 0.92 <= coverage(results, exact) <= 0.98


def test_an_unknown_allocation_is_refused():
    with pytest.raises(ap.InputError, match="'neyman'"):
        Complementary("best")


def test_kernel_stops_once_its_largest_error_is_small_against_the_range():
    result = ap.shapley(voting_game(), method="kernel", tol=0.01)
    assert result.stopped == "tolerance"
    assert 0.009 < result.stderr.max() / np.ptp(result.values) <= 0.01
    assert ap.shapley(ap.Game(len, 9), method="kernel", tol=0.01).stopped == "tolerance"


@pytest.mark.parametrize("estimator", EVERY, ids=repr)
def test_limits_are_stated_and_refused_past(estimator):
    with pytest.raises(ap.InputError, match=f"at most {estimator.most_players:,} players"):
        ap.shapley(ap.Game(len, estimator.most_players + 1), method=estimator)
    with pytest.raises(ap.InputError, match=f"budget={estimator.least_budget(30) + 2}"):
        ap.shapley(ap.Game(len, 30), method=estimator, budget=29)
