"""The interval of each tier's gain."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from knn_oracle import Case, share
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import apportion as ap
from apportion.cli.summary import summary

TIERS = np.repeat([0, 1, 2], [40, 30, 10])


def rows(count, seed, continuous=False):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 2))
    target = X[:, 0] + rng.normal(size=count)
    return X, target if continuous else target > 0.5


DATA = *rows(80, 0), *rows(100, 1)


def from_changes(changes):
    """The textbook error of a mean, with two more changes of the usual size."""
    extra = 2 * (changes**4).sum() / (changes**2).sum() / len(changes) ** 2
    return np.sqrt(changes.var(ddof=1) / len(changes) + extra)


@pytest.mark.parametrize(
    "options", [{}, {"method": "permutation", "budget": 400}, {"groups": np.arange(80) % 3}]
)
def test_neighbours_follow_each_test_rows_change(options):
    X, y, X_test, y_test = DATA
    scores = [
        [utility(np.flatnonzero(tier > TIERS)) for tier in range(4)]
        for utility in (share(Case(X, y, [x], [t], TIERS, 5)) for x, t in zip(X_test, y_test))  # noqa: B905
    ]
    result = ap.value_data(*DATA, tiers=TIERS, **options)
    assert result.gain_stderr == pytest.approx(list(map(from_changes, np.diff(scores).T)))


@pytest.mark.parametrize("empty_score", [None, 0.0])
def test_the_jackknife_agrees_with_the_exact_path(empty_score):
    data = *rows(80, 0, continuous=True), *rows(100, 1, continuous=True)
    exact = ap.value_data(*data, tiers=TIERS, empty_score=empty_score)
    again = ap.value_data(*data, tiers=TIERS, empty_score=empty_score, groups=TIERS)
    assert again.evaluations
    assert again.gain_stderr == pytest.approx(exact.gain_stderr, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("model", [ap.KNN(weights="distance"), ap.KNN(radius=1.0)])
def test_groups_have_the_errors_of_their_rows_where_distances_count(model):
    single, grouped = (
        ap.value_data(*DATA, tiers=TIERS, model=model, groups=groups).gain_stderr
        for groups in (None, np.arange(80) % 3)
    )
    assert (single > 0).all()
    assert grouped == pytest.approx(single)


def test_a_scorer_of_the_users_own():
    def profit(model, X, y):
        return 3 * np.mean(model.predict(X) == y)

    options = {"tiers": TIERS, "groups": TIERS, "model": DecisionTreeClassifier(random_state=0)}
    named, own = (ap.value_data(*DATA, scoring=s, **options) for s in ("accuracy", profit))
    assert own.gain_stderr == pytest.approx(3 * named.gain_stderr, rel=0.4)


@pytest.mark.parametrize(
    "scoring",
    [lambda m, X, y: np.mean(m.predict(X) == DATA[3]), lambda m, X, y: m.score(*DATA[2:])],
)
def test_a_scorer_that_is_tied_to_its_rows_has_no_interval(scoring):
    model = DecisionTreeClassifier(random_state=0)
    result = ap.value_data(*DATA, model=model, scoring=scoring, tiers=TIERS, groups=TIERS)
    assert np.isnan(result.gain_stderr).all()
    assert "gain_low" not in result.by_tier()


def test_a_tier_that_changes_no_test_row_still_has_an_error():
    X, y, *test = DATA
    result = ap.value_data(X + 100 * (TIERS == 2)[:, None], y, *test, tiers=TIERS)
    assert result.gain_stderr[2] == pytest.approx(np.sqrt(2) / 5 / 100)


@pytest.mark.parametrize("model", [None, LogisticRegression()])
def test_a_stream_has_the_errors_of_tiers(model):
    X, y, *test = DATA
    stream = ap.Stream(*test, model=model)
    for tier in range(3):
        batch = tier == TIERS
        stream.append(X[batch], y[batch], groups=None if model is None else TIERS[batch])
    whole = ap.value_data(*DATA, model=model, tiers=TIERS, groups=TIERS)
    assert stream.history().gain_stderr == pytest.approx(whole.gain_stderr)


def test_it_is_shown_and_stored(tmp_path):
    ap.value_data(*DATA, tiers=TIERS).save(tmp_path / "values.npz")
    result = ap.load(tmp_path / "values.npz")
    (low, high), gains = result.gain_interval(), np.diff(result.scores)
    assert (high - low) / result.gain_stderr == pytest.approx(2 * 1.959964)
    assert (
        pytest.approx(np.array([low, high]))
        == result.by_tier()[["gain_low", "gain_high"]].to_numpy().T
    )
    assert f"1 {gains[1]:+.4g} ± {high[1] - gains[1]:.2g}" in repr(result)
    assert f"{low[1]:+.3g} to {high[1]:+.3g}" in summary(result, "row")


def test_a_checkpoint_from_before_these_errors_continues(tmp_path):
    """It holds the first of two parts."""
    stored = Path(__file__).parents[1] / "formats" / "exact-checkpoint-2.npz"
    row = np.arange(320)
    X, y = np.column_stack([row * 7 % 11, row * 5 % 13]), row % 3
    data = X[:20], y[:20], X[20:], y[20:]
    continued = ap.value_data(*data, checkpoint=shutil.copy(stored, tmp_path))
    assert continued.values == pytest.approx(ap.value_data(*data).values, abs=1e-15)
    assert np.isnan(continued.gain_stderr).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("continuous", "options"),
    [
        (False, {}),
        (True, {"model": Ridge(), "scoring": "r2", "groups": TIERS}),
        (False, {"model": RandomForestClassifier(2, random_state=0)}),
    ],
)
def test_intervals_cover_the_gain_on_far_more_test_rows(continuous, options):
    train = rows(80, 0, continuous)
    truth, *results = (
        ap.value_data(*train, *rows(count, seed, continuous), tiers=TIERS, **options)
        for seed, count in enumerate([30_000, *[150] * 60], 1)
    )
    low, high = np.moveaxis([result.gain_interval() for result in results], 1, 0)
    gains = np.diff(truth.scores)
    assert 0.9 <= np.mean((low <= gains) & (gains <= high)) < 0.995
