"""Reviews of numeric targets, in the shapes that real ones have."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import apportion as ap
from apportion.cleaning.warping import Warp

rng = np.random.default_rng(3)
X, noise, draw = rng.normal(size=(600, 3)), rng.normal(size=600), rng.random(600)
signal = X[:, 0] + 0.5 * X[:, 1]
SHAPES = {
    "amounts": np.exp(2 * signal + 0.3 * noise),
    "debts": -np.exp(2 * signal + 0.3 * noise),
    "stars": np.clip(np.round(3.5 + signal + 0.7 * noise), 1, 5),
    "zeros": np.maximum(signal + noise, 0),
    "capped": np.clip(signal + 0.5 * noise, -0.7, 0.7),
    "shares": rng.beta(0.3, 0.3, 600),
    "unpredictable": 50 + 5 * noise,
}


def reviewed(y):
    return ap.review(X, y, task="regression", holdout=0, n_jobs=1)


def flagged(y):
    return reviewed(y).flagged


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_clean_target_is_left_alone(shape):
    assert flagged(SHAPES[shape]).mean() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["stars", "zeros", "unpredictable"])
def test_slips_of_the_unit_are_found(shape):
    y = SHAPES[shape]
    slipped = (draw < 0.04) & (y != 0)
    assert f1_score(slipped, flagged(np.where(slipped, 1000 * y, y))) > 0.9


@pytest.mark.slow
def test_placeholders_among_stars_are_counted_once_and_get_whole_stars():
    review = reviewed(np.where(np.arange(600) < 20, 999, SHAPES["stars"]))
    assert review.rate(np.arange(200))[0] == pytest.approx(0.1, abs=0.01)
    assert set(review.suggested[:20]) <= {1, 2, 3, 4, 5}


@pytest.mark.slow
def test_rows_that_are_plainly_harder_to_predict_are_left_alone():
    gapped = pd.DataFrame(X).mask((draw < 0.15)[:, None] & [True, False, False])
    for features, y in (
        (gapped, 10 * X[:, 0] + 0.3 * noise),
        (X, 3 * X[:, 0] + np.where(X[:, 1] > 1, 5, 0.3) * noise),
    ):
        assert ap.review(features, y, holdout=0, n_jobs=1).flagged.mean() < 0.025


@pytest.mark.slow
@pytest.mark.parametrize("form", ["steps with gaps", "filled by the user"])
def test_rows_with_a_gap_are_left_alone(form):
    steps = form == "steps with gaps"
    whole = pd.DataFrame(X.round().clip(-2, 2) if steps else X)
    gapped = whole.mask((draw < 0.15)[:, None] & [True, False, False])
    features = gapped if steps else gapped.fillna(gapped.median()).to_numpy()
    y = 10 * whole[0] + 0.3 * noise
    assert ap.review(features, y, holdout=0, n_jobs=1).flagged.mean() < 0.01


@pytest.mark.slow
def test_counts_that_were_taken_for_classes_get_the_remedy():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1200, 4))
    counts = rng.poisson(np.exp(0.2 + 0.6 * features[:, 0]))
    review = ap.review(features, counts, task="classification", holdout=0)
    assert "task='regression'" in str(review)


@pytest.mark.slow
def test_swapped_amounts_are_found_whatever_their_size():
    y, swapped = SHAPES["amounts"], draw < 0.1
    assert f1_score(swapped, flagged(np.where(swapped, y[::-1], y))) > 0.7


@pytest.mark.slow
def test_the_largest_float_is_only_a_wrong_target():
    y = signal + 0.1 * noise
    y[7] = 1e300
    assert np.flatnonzero(flagged(y)).tolist() == [7]


def test_only_errors_that_grow_with_the_target_bend_the_scale():
    assert Warp.of(signal + 0.3 * noise, signal).width is None
    y = SHAPES["amounts"]
    assert np.corrcoef(Warp.of(y, np.exp(2 * signal))(y), np.log(y))[0, 1] > 0.99


@given(st.floats(-100, 100), st.none() | st.floats(0.01, 100), st.floats(0.01, 100))
def test_a_warp_can_be_undone(origin, width, unit):
    warp = Warp(origin, width, centre=1.0, unit=unit)
    np.testing.assert_allclose(warp.undone(warp(signal)), signal, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("count", [20, 40])
def test_a_few_unpredictable_targets_are_not_half_wrong(count):
    for seed in range(4):
        feature, y = np.random.default_rng(seed).normal(size=(2, count))
        assert ap.review(feature[:, None], y, holdout=0, n_jobs=1).flagged.sum() <= 2
