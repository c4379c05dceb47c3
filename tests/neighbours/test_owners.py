"""Owners as players under nearest neighbours."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from knn_oracle import Case, random_case, share
from oracle import WEIGHTS, beta_weight, semivalue

import apportion as ap

RULES = {name: (name, weight) for name, weight in WEIGHTS.items()}
RULES["beta"] = ap.Beta(3, 1.5), beta_weight(3, 1.5)


def valued(case, owners, **options):
    return ap.value_data(
        *case.data, model=ap.KNN(case.k), tiers=case.tiers, groups=owners, **options
    )


def brute_force(case, owners, weight=WEIGHTS["shapley"], empty=0.0, test_weights=None):
    pairs = list(zip(owners.tolist(), case.tiers.tolist(), strict=True))
    players, of_rows = list(dict.fromkeys(pairs)), share(case, weights=test_weights)
    player_of = [players.index(pair) for pair in pairs]

    def utility(members):
        return of_rows(np.flatnonzero(np.isin(player_of, members))) if len(members) else empty

    return semivalue(utility, len(players), [tier for _, tier in players], weight)


def on_a_grid(rows, owners, tests, side=2):
    rng = np.random.default_rng(0)
    X = rng.integers(0, side, (rows + tests, 2))
    y = rng.random(len(X)) < 0.3 + 0.4 * X[:, 0] / side
    case = Case(X[:rows], y[:rows], X[rows:], y[rows:], np.zeros(rows, int), 3)
    return case, rng.permutation(rows) % owners


def test_a_worked_example():
    X, y = np.arange(6.0)[:, None], [1, 0, 1, 1, 0, 1]
    result = ap.value_data(X, y, [[-1]], [1], model=ap.KNN(2), groups=[0, 1, 0, 2, 1, 2])
    assert result.values == pytest.approx(np.array([5, -4, 5]) / 12, abs=1e-15)
    assert (result.method, result.stopped, result.evaluations) == ("knn owners", "exact", 0)


@given(
    st.integers(0, 10**6), st.booleans(), st.sampled_from(list(RULES)), st.sampled_from([0, 0.4])
)
def test_it_equals_brute_force(seed, ties, name, empty):
    case, (rule, weight) = random_case(seed, ties=ties, classes=3, most=24), RULES[name]
    owners = np.random.default_rng(seed).integers(0, 1 + seed % 5, len(case.y))
    result = valued(case, owners, rule=rule, empty_score=empty)
    assert result.stopped == "exact"
    assert result.values == pytest.approx(brute_force(case, owners, weight, empty), abs=1e-12)


def test_the_error_from_the_test_rows_and_the_balanced_values():
    case, owners = on_a_grid(30, 4, 12, side=4)
    each = np.array([brute_force(case, owners, test_weights=one) for one in np.eye(12)])
    result = valued(case, owners)
    assert result.test_stderr == pytest.approx(each.std(axis=0, ddof=1) / np.sqrt(12))
    by_class = [each[case.y_test == label].mean(axis=0) for label in (False, True)]
    assert result.reweighted_values == pytest.approx(np.mean(by_class, axis=0))


@pytest.mark.parametrize(("tested", "k"), [(True, 3), (False, 3), (True, 12)])
def test_few_owners_are_exact_whatever_ties(tested, k):
    case, owners = on_a_grid(80, 13, 5)
    data, options = case.data[: 2 + 2 * tested], {"groups": owners, "model": ap.KNN(k)}
    enumerated = ap.value_data(*data, method=ap.estimators.Enumeration(), **options)
    assert ap.value_data(*data, **options).values == pytest.approx(enumerated.values, abs=1e-12)


@pytest.mark.parametrize("k", [5, 20])
def test_many_owners_of_one_row_each_get_the_values_of_rows(k):
    """But for one with two rows, which lie too far away to matter."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1503, 2)), rng.random(1503) < 0.5
    X[-2:], y[-2:], y[:2] = 99, False, True
    data, owners = (X[2:], y[2:], X[:2], y[:2]), np.minimum(np.arange(1501), 1499)
    rows, result = (ap.value_data(*data, model=ap.KNN(k), groups=g) for g in (None, owners))
    assert result.values[:-1] == pytest.approx(rows.values[:-2], abs=1e-12)


@pytest.mark.parametrize("k", [5, 20])
def test_rounding_does_not_build_up(k):
    """Where all labels are right and all owners have K rows, any one owner gains it all."""
    X = np.random.default_rng(0).normal(size=(400 * k + 1, 2))
    X[-1], y = 99, np.arange(len(X)) < 400 * k
    result = ap.value_data(X, y, [[0, 0]], [True], model=ap.KNN(k), groups=np.arange(len(X)) % 400)
    assert result.method == "knn owners"
    assert result.values == pytest.approx(1 / 400, abs=1e-12)


@pytest.mark.slow
def test_large_ties_are_drawn_with_honest_errors_unless_exact_is_asked_for(tmp_path):
    case, owners = on_a_grid(170, 17, 6)
    drawn = valued(case, owners)
    exact = valued(case, owners, method="exact", checkpoint=tmp_path / "run.npz")
    assert (drawn.stopped, exact.stopped, exact.method) == ("budget", "exact", "exact")
    assert "random orders" in repr(drawn)
    assert drawn.values.sum() == pytest.approx(exact.full_score)
    assert 0.6 < np.sqrt(np.mean(((drawn.values - exact.values) / drawn.stderr) ** 2)) < 1.5
    backwards = valued(case._replace(X=case.X[::-1], y=case.y[::-1]), owners[::-1])
    assert backwards.to_frame()["value"][drawn.ids].to_numpy() == pytest.approx(drawn.values)
    again = valued(case, owners, method="exact", checkpoint=tmp_path / "run.npz")
    assert np.array_equal(again.values, exact.values)


def test_workers_and_checkpoints_change_nothing(tmp_path):
    case, owners = on_a_grid(60, 6, 600, side=9)
    alone = valued(case, owners, n_jobs=1)
    for _ in range(2):
        shared = valued(case, owners, n_jobs=2, checkpoint=tmp_path / "run.npz")
        assert np.array_equal(shared.values, alone.values)
