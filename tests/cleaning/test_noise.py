"""The noise models, on predictions whose truth is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import f1_score

from apportion.cleaning.class_noise import ClassNoise
from apportion.cleaning.noise import Fit, Profile
from apportion.cleaning.target_noise import TargetNoise


def drawn(rng, shares):
    return (rng.random((len(shares), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)


def world(matrix, rows=3000, sharpness=5.0, seed=0):
    """Each row's true shares of the classes, its class, and its label."""
    rng = np.random.default_rng(seed)
    shares = softmax(sharpness * rng.normal(size=(rows, len(matrix))), axis=1)
    truth = drawn(rng, shares)
    return shares, truth, drawn(rng, matrix[truth])


def uniform(classes, rate):
    return np.where(np.eye(classes), 1 - rate, rate / (classes - 1))


def bayes(shares, matrix, y):
    """The chance of a wrong label, summed case by case."""
    classes = range(len(matrix))
    return [
        sum(p[c] * matrix[c, label] for c in classes if c != label)
        / sum(p[c] * matrix[c, label] for c in classes)
        for p, label in zip(shares, y, strict=True)
    ]


@pytest.mark.parametrize(
    "matrix",
    [uniform(2, 0.1), uniform(5, 0.3), 0.8 * np.eye(8) + 0.2 * np.roll(np.eye(8), 1, axis=1),
     np.array([[1, 0], [0.3, 0.7]])],
    ids=["binary", "heavy", "to the next class", "one way"],
)  # fmt: skip
def test_chances_are_those_of_bayes_rule_under_the_true_noise(matrix):
    shares, truth, y = world(matrix)
    noise = ClassNoise.of([shares], y, len(matrix))
    assert np.abs(noise.chance - bayes(shares, matrix, y)).mean() < 0.025
    _, low, high = noise.share(1.96)
    assert low < np.mean(y != truth) < high < np.mean(y != truth) + 0.05


def test_trusted_rows_show_what_the_members_have_learnt_wrongly():
    shares, truth, _ = world(np.eye(3), sharpness=8)
    sure = np.arange(len(truth)) < 300
    y = np.where((shares[:, 0] > 0.9) & ~sure, 1, truth)
    fooled = np.where(shares[:, :1] > 0.9, [0.0, 1.0, 0.0], shares)
    assert ClassNoise.of([fooled[~sure]], y[~sure], 3).flagged().mean() < 0.03
    assert f1_score(y != truth, ClassNoise.checked([fooled, shares], y, 3, sure).flagged()) > 0.9


def test_a_slice_has_its_own_rate():
    shares, truth, y = world(uniform(3, 0.4))
    y[600:] = truth[600:]
    noise = ClassNoise.of([shares], y, 3)
    _, low, high = noise.among(np.arange(600)).share(1.96)
    assert 0.3 < low < np.mean(y[:600] != truth[:600]) < high
    assert noise.among(np.arange(600, 3000)).share(1.96)[2] < 0.02


def test_a_class_that_nothing_predicts_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    shares = softmax([0, -3] + 0.3 * rng.normal(size=(2000, 2)), axis=1)
    noise = ClassNoise.of([shares], drawn(rng, shares), 2)
    assert noise.protected.all()
    assert not noise.flagged().any()


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(2, 4), st.floats(0, 0.4), st.floats(0, 8))
def test_flags_have_the_highest_expected_f1_among_alike_classes(seed, classes, rate, sharpness):
    shares, _, y = world(uniform(classes, rate), 60, sharpness, seed)
    noise = ClassNoise.of([shares], y, classes)
    share, low, high = noise.share(1.96)
    assert ((noise.chance >= 0) & (noise.chance <= 1)).all()
    assert 0 <= low <= share <= high <= 1
    assert (noise.suggested != y).all()

    chance = 0.1 + 0.9 * noise.chance[:8]
    alike = TargetNoise(chance, chance, odds=chance)
    subsets = (np.arange(256)[:, None] >> np.arange(8)) % 2
    expected = subsets @ chance / (subsets.sum(axis=1) + chance.sum())
    assert expected[alike.flagged() @ 2 ** np.arange(8)] == pytest.approx(expected.max())


def test_a_profile_finds_the_likelihood_interval_of_a_coin():
    def height(rate):
        return 200 * np.log(rate) + 1800 * np.log1p(-rate)

    rates = np.linspace(0.01, 0.3, 10_000)
    within = rates[height(rates) > height(0.1) - 1.92]
    profile = Profile.of(lambda rate: Fit(height(rate), rate), 0.5)
    assert profile.rate == pytest.approx(0.1, abs=0.002)
    assert profile.rates[profile.within(1.92)][[0, -1]] == pytest.approx(within[[0, -1]], abs=0.002)


def test_the_chances_of_targets_are_calibrated():
    rng = np.random.default_rng(0)
    predicted, spreads = 10 * rng.normal(size=5000), rng.uniform(0.3, 1, 5000)
    truth = predicted + spreads * rng.standard_t(4, 5000)
    y = np.where(rng.random(5000) < 0.1, rng.permutation(truth), truth)
    chance = TargetNoise.of(y, predicted, 2 * spreads).chance
    for low, high in (0, 0.1), (0.1, 0.9), (0.9, 1.1):
        some = (chance >= low) & (chance < high)
        assert chance[some].mean() == pytest.approx(np.mean(y[some] != truth[some]), abs=0.06)
