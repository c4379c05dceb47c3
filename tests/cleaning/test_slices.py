"""Wrong labels and worth, by source and period."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import semivalue

import apportion as ap
from apportion.cleaning.slices import Division, slices_of
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem

pytestmark = pytest.mark.slow


def sources(seed, flips, rows=400):
    """Three classes from equal sources, each of which changes some labels."""
    rng = np.random.default_rng(seed)
    source, truth = np.arange(rows) % len(flips), rng.integers(3, size=rows)
    X = pd.DataFrame(rng.normal(size=(rows, 3)) + 3 * np.eye(3)[truth], columns=list("abc"))
    wrong = rng.random(rows) < np.array(flips)[source]
    return X, (truth + wrong * rng.integers(1, 3, rows)) % 3, source, wrong


def posed(X, y, *test, **options):
    return Problem.of(X, y, *(test or (None, None)), Players.of(X), Settings(), **options)


def summed(problem, column, rate=lambda rows: (0.0, 0.0, 1.0)):
    return slices_of(problem, rate, Division.of(problem, column), 0.95)


X, y, SOURCE, WRONG = sources(0, [0, 0, 0.4, 0])
PROBLEM = posed(X, y)


@pytest.fixture(scope="module")
def review():
    return ap.review(X, y, holdout=0)


def test_only_the_source_with_flipped_labels_is_bad(review):
    found = review.by(pd.Series(np.array(["ash", "birch", "\x1b[2J", "fir"])[SOURCE], name="firm"))
    frame = found.to_frame()
    assert frame.index[frame.bad].tolist() == ["\x1b[2J"]
    bad, clean = frame[frame.bad].iloc[0], frame[~frame.bad]
    assert bad.rate_low < WRONG[SOURCE == 2].mean() < bad.rate_high
    assert bad.worth_high < clean.worth_low.min()
    assert found.usual_rate < 0.02
    assert "By firm: 1 of 4" in repr(found)
    assert "\x1b" not in repr(found)


def test_a_verdict_allows_that_the_slice_follows_its_own_rule():
    truth = np.argmax(X.to_numpy(), axis=1)
    review = ap.review(X, np.where(SOURCE == 2, (truth + 1) % 3, truth), holdout=0)
    found = review.by(SOURCE)
    assert repr(found).startswith("By source: 1 of 4 slices with clearly more labels that look")
    assert found.notes[0].startswith("The labels of 2 often contradict")
    assert "a rule of their own" in found.notes[0]
    assert "a rule of their own" not in repr(review.by(np.arange(400) // 200))


def test_no_rows_are_fitted_twice():
    asked = []
    summed(PROBLEM, SOURCE, lambda rows: asked.append(len(rows)) or (0.0, 0.0, 1.0))
    assert asked == [100, 100, 100, 100, 400]


def test_a_source_among_the_features_is_hidden_from_the_models(review):
    again = ap.review(X.assign(firm=SOURCE), y, holdout=0)
    found = again.by("firm")
    pd.testing.assert_frame_equal(found.to_frame(), review.by(SOURCE).to_frame())
    assert "without the feature 'firm'" in found.notes[0]
    assert Division.of(again._problem, SOURCE.tolist()).features == ["firm"]


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans())
def test_worth_is_the_shapley_value_on_other_slices_rows(seed, tested):
    rng = np.random.default_rng(seed)
    x, labels, source = rng.normal(size=9), rng.permutation(9) % 2, np.arange(6) % 3

    def values(test):
        others = [row for row in np.argsort(abs(x[:6] - x[test])) if row != test]

        def share(members):
            return (
                sum(labels[row] == labels[test] for row in [r for r in others if r in members][:2])
                / 2
            )

        return np.bincount(source, semivalue(share, 6))

    each = np.array([values(test) for test in (range(6, 9) if tested else range(6))])
    expected = [each[:, s].mean() if tested else each[source != s, s].mean() for s in range(3)]
    test = (x[6:], labels[6:]) * tested
    found = summed(posed(x[:6], labels[:6], *test, model=ap.KNN(2)), source)
    np.testing.assert_allclose(found.worth, expected, atol=1e-12)


def test_a_slice_is_not_paid_for_predicting_itself():
    island = SOURCE == 0
    rows, labels = X.to_numpy() + 50 * island[:, None], np.where(island, 3, y)
    assert ap.value_data(rows, labels).values[island].sum() > 0.2
    found = summed(posed(rows, labels), SOURCE)
    assert abs(found.worth[0]) < 0.01
    assert "Only one slice has the label 3" in found.notes[-1]


def test_a_slice_that_is_high_by_luck_is_not_bad():
    def bad(wrong, column):
        return summed(PROBLEM, column, lambda rows: (wrong[rows].mean(),) * 3).bad

    row = np.arange(400)
    wrong = (row % 20 == 0) | (row < 4)  # 4 of the first 20, and 1 of any other 20
    assert not bad(wrong, row // 20).any()
    assert np.flatnonzero(bad(wrong | (row < 10), row // 20)).tolist() == [0]


DAYS = pd.Series(pd.date_range("2024-01-01", periods=400))


@pytest.mark.parametrize(
    ("column", "period", "expected", "first", "count"),
    [
        (DAYS, None, "month", "2024-01", 14),
        (DAYS.astype(str), None, "month", "2024-01", 14),
        (DAYS.dt.tz_localize("Asia/Tokyo"), "year", "year", "2024", 2),
        (DAYS.where(DAYS.index > 30), None, "month", "2024-02", 14),
        (DAYS[np.arange(400) % 21].to_numpy(), None, "week", "2024-01-01", 3),
        (DAYS[np.arange(400) % 4].to_numpy(), None, "day", "2024-01-01", 4),
        (pd.date_range("1900", periods=400, freq="MS"), None, "year", "1900", 34),
        (DAYS.dt.to_period("Q"), None, None, pd.Period("2024Q1"), 5),
        (["a", 1, None, "a"] * 100, "week", None, 1, 3),
    ],
)
def test_dates_go_by_period_and_gaps_make_a_slice(column, period, expected, first, count):
    found = Division.of(PROBLEM, column, period)
    assert (found.period, found.names[0], len(found.names)) == (expected, first, count)
    gaps = pd.isna(np.asarray(column, dtype=object))
    assert (found.names[found.of_row] == "(missing)").tolist() == gaps.tolist()


def test_one_slice_has_no_worth_and_is_not_bad(review):
    found = review.by(["all"] * 400)
    assert np.isnan(found.worth[0])
    assert not found.bad[0]


@pytest.mark.parametrize(
    ("column", "period", "message"),
    [
        ("firm", None, "No feature is named 'firm'"),
        (SOURCE[1:], None, "each of the 400 rows"),
        (pd.Series(SOURCE)[::-1], None, "another order"),
        (DAYS, "hour", "period='hour' is unknown"),
    ],
)
def test_refusals(review, column, period, message):
    with pytest.raises(ap.InputError, match=message):
        review.by(column, period=period)


def test_too_many_slices_are_refused():
    rows = np.arange(1001.0)
    with pytest.raises(ap.InputError, match="1,001 slices"):
        Division.of(posed(rows, rows > 9), rows)


@pytest.mark.parametrize("flips", [[0, 0.3], [0.05] * 12])
def test_intervals_cover_a_sources_mean_worth(flips):
    tables = (sources(seed, flips) for seed in range(60))
    runs = [summed(posed(X.to_numpy(), y), source) for X, y, source, _ in tables]
    mean = np.mean([run.worth for run in runs], axis=0)
    covered = np.array([(run.worth_low < mean) & (mean < run.worth_high) for run in runs])
    assert covered.mean() > 0.92
    assert covered.mean(axis=0).min() > 0.85
    widths = np.mean([run.worth_high - run.worth for run in runs], axis=0)
    assert (widths < 4 * np.std([run.worth for run in runs], axis=0)).all()


def test_a_column_of_text_can_be_hidden():
    table = X.assign(source=np.array(["old shop", "new shop"])[SOURCE % 2])
    problem = posed(table, y, text="source")
    hidden = Division.of(problem, "source").hidden_from(problem)
    assert np.array_equal(hidden.data.train.X, PROBLEM.data.train.X)


def test_an_unknown_worth_is_left_blank():
    assert "nan" not in repr(summed(PROBLEM, 0 * SOURCE))
