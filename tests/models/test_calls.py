"""Whole calls of `value_data` and `shapley`, as users make them."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pandas as pd
import pytest
from models.training import blobs
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_info, threadpool_limits

import apportion as ap
from apportion.data.players import Players

SPLIT = blobs(rows=12)
OWNERS = np.array(["zoe", "bob", "ann"]).repeat(4)
WEIGHTS = {"ann": 100.0, "bob": 3.0, "zoe": 1.0}


def anyone(members):
    return float(len(members) > 0)


@pytest.mark.parametrize("named", [dict, pd.Series])
def test_named_tiers_and_weights_reach_their_players(named):
    game = ap.Game(anyone, ["zoe", "bob", "ann"])
    weighted = ap.shapley(game, order_weights=named(WEIGHTS))
    assert np.allclose(weighted.values, oracle.weighted_shapley(anyone, np.array([1, 3, 100])))
    tiered = ap.shapley(game, tiers=named({"ann": 0, "bob": 1, "zoe": 1}))
    assert tiered.values.tolist() == [0, 0, 1]


@pytest.mark.parametrize("named", [dict, pd.Series])
@pytest.mark.parametrize("tiers", [None, np.arange(12) % 2])
def test_named_weights_reach_their_owners(named, tiers):
    per_row = [WEIGHTS[owner] for owner in OWNERS]
    found, expected = (
        ap.value_data(*SPLIT, groups=OWNERS, tiers=tiers, order_weights=weights).values
        for weights in (named(WEIGHTS), per_row)
    )
    assert np.array_equal(found, expected)


def test_named_weights_reach_owners_of_one_row_each():
    players = Players.of(SPLIT.X[:3], groups=OWNERS[::4], order_weights=pd.Series(WEIGHTS))
    assert players.tiers.weights.tolist() == [1, 3, 100]
    assert players.take(np.array([0, 2])).tiers.weights.tolist() == [1, 100]


def test_names_that_are_missing_or_could_be_positions_are_refused():
    with pytest.raises(ap.InputError, match="leaves out 'eve'"):
        ap.shapley(ap.Game(anyone, ["ann", "eve"]), order_weights=WEIGHTS)
    with pytest.raises(ap.InputError, match="in another order"):
        ap.value_data(*SPLIT, groups=np.repeat([2, 0, 1], 4), order_weights=pd.Series([1, 2, 3]))


def test_a_new_class_in_a_later_tier_does_not_rescale_the_brier_score():
    y, options = np.r_[SPLIT.y[:6], 2, 2], {"model": GaussianNB(), "scoring": "neg_brier_score"}
    alone = ap.value_data(SPLIT.X[:6], y[:6], *SPLIT[2:], **options)
    both = ap.value_data(SPLIT.X[:8], y, *SPLIT[2:], tiers=y == 2, **options)
    assert np.allclose(both.values[:6], alone.values, rtol=0, atol=1e-12)


def test_runs_in_two_threads_count_their_own_warnings_and_restore_the_process():
    together = threading.Barrier(2, timeout=30)

    def run(name):
        def scorer(model, X, y):
            together.wait()
            warnings.warn(name, stacklevel=1)
            together.wait()
            return 0.0

        few = SPLIT.X[:3], SPLIT.y[:3], *SPLIT[2:]
        return " ".join(ap.value_data(*few, model=DummyClassifier(), scoring=scorer).notes)

    def state():
        return list(warnings.filters), warnings.showwarning, threadpool_info()

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = state()
        left, right = pool.map(run, ["left", "right"])
        assert state() == before
    assert 'UserWarning "left"' in left
    assert left.replace('"left"', '"right"') == right


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (lambda true, predicted: 0.0, "make_scorer"),
        (lambda model, X, y: None, "returned None"),
        (lambda model, X, y: {"f1": 1}, "Return one number"),
    ],
)
def test_a_function_that_is_no_scorer_is_refused(scorer, message):
    with pytest.raises(ap.InputError, match=message):
        ap.value_data(*SPLIT, model=GaussianNB(), scoring=scorer)


def test_any_error_of_a_model_says_how_large_the_coalition_was():
    class Fragile(DummyClassifier):
        def fit(self, X, y):
            assert len(y) != 8
            return super().fit(X, y)

    with pytest.raises(AssertionError, match="coalition of 8 of the rows"):
        ap.value_data(*SPLIT, model=Fragile(), groups=OWNERS)


def test_no_training_rows_are_refused():
    with pytest.raises(ap.InputError, match="no rows"):
        ap.value_data(SPLIT.X[:0], SPLIT.y[:0], *SPLIT[2:])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model", [GaussianNB(), RidgeClassifier(), LogisticRegression(solver="newton-cholesky")]
)
@pytest.mark.slow
def test_row_order_does_not_break_ties_between_classes(model, classes):
    rng = np.random.default_rng(0)
    for _ in range(10):
        X, y, order = rng.integers(0, 2, (28, 3)), np.arange(28) % classes, rng.permutation(8)
        plain, mixed = (
            ap.value_data(X[rows], y[rows], X[8:], y[8:], model=model)
            for rows in (np.arange(8), order)
        )
        assert "updated row by row" in " ".join(plain.notes)
        assert np.allclose(plain.values[order], mixed.values, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [RidgeClassifier(1e14), LogisticRegression(C=1e-7, solver="newton-cholesky", tol=1e-14)],
)
def test_small_scores_under_a_strong_penalty_are_no_ties(model):
    game, rows = SPLIT.game(model), np.arange(12)
    assert game.incremental
    assert game(rows) == pytest.approx(SPLIT.fitted(model, rows).score(*SPLIT[2:]))
    assert game(rows) > game.empty_score  # which a tie in every test row would score
