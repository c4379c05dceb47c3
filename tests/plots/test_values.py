"""What the plots of values draw."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import apportion as ap

rng = np.random.default_rng(0)
X, y = rng.normal(size=(300, 2)), rng.integers(2, size=300)
ROWS = X[:200], y[:200], X[200:], y[200:]
MARKUP = r"_$\frac{$ <b>"


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="svg")  # fails on a label that is taken for a formula


def widths(ax):
    return np.array([bar.get_width() for bar in ax.patches])


@pytest.mark.parametrize("tiers", [1, 2, 12, 200])
def test_tiers_become_few_bars_that_sum_to_the_gain(ax, tiers):
    result = ap.value_data(*ROWS, tiers=np.arange(200) % tiers)
    bars = widths(ap.plots.gains(result, ax=ax))
    assert len(bars) == min(tiers, 12)
    assert (bars[0], bars.sum()) == pytest.approx((result.scores[1], result.full_score))


def test_allocation_and_payouts(ax):
    names = np.repeat(["old", MARKUP], 100)
    tiered, plain = (
        ap.value_data(*ROWS, tiers=names, tier_order=names[99:101]),
        ap.value_data(*ROWS),
    )
    totals = [result.values.reshape(2, -1).sum(axis=1) for result in (tiered, plain)]
    assert widths(ap.plots.allocation(tiered, plain, ax=ax)) == pytest.approx(np.ravel(totals))
    statement = ap.payout(plain, 100, owners=names, pay_copies=True)
    bars = widths(ap.plots.payouts(statement, ax=ax))[4:]
    assert bars == pytest.approx(sorted(statement.shares, reverse=True))


@pytest.mark.parametrize("values", [[*X[:, 0], 1e9, np.nan], [0.0] * 5, [-1.0]])
def test_a_histogram_counts_every_value_on_its_side_of_zero(ax, values):
    bars = ap.plots.distribution(values, ax=ax).patches
    assert sum(bar.get_height() for bar in bars) == np.isfinite(values).sum()
    assert sum(bar.get_height() for bar in bars if bar.get_x() < 0) == np.less(values, 0).sum()
    assert len(bars) > 10 or len(values) < 10


@pytest.mark.parametrize("column", [np.arange(300), pd.date_range("2024", periods=300, tz="UTC")])
def test_means_follow_numbers_and_dates(ax, column):
    x, means = ap.plots.against(np.arange(300.0), pd.Series(column), ax=ax).lines[-1].get_data()
    assert means == pytest.approx(np.arange(12, 300, 25))
    assert np.diff(x) == pytest.approx(25)


def test_categories_leave_out_unvalued_rows_and_keep_missing_entries(ax):
    column = pd.Series([MARKUP, MARKUP, None, "gone"], name=MARKUP)
    assert widths(ap.plots.against([1, 3, 5, np.nan], column, ax=ax)).tolist() == [2, 5]
    with pytest.raises(ap.InputError, match="each of the 2 values"):
        ap.plots.against([1, 2], column, ax=ax)


def test_extremes_split_a_column_that_decides_the_value(ax):
    ap.plots.extremes(X[:, 0], X[:, 0], ax=ax)
    lowest, highest = (steps.get_data().values for steps in ax.patches[1::2])
    assert lowest.sum() == highest.sum() == 60
    assert np.flatnonzero(lowest).max() < np.flatnonzero(highest).min()


def test_curves_by_name(ax):
    found = ap.curves(X[:200, 0], *ROWS)
    ap.plots.curves({MARKUP: found}, "add", "highest", metric="balanced_accuracy", ax=ax)
    expected = found.band("add", "highest", "balanced_accuracy").mean
    assert ax.lines[0].get_ydata().tolist() == expected.tolist()
    assert len(ax.get_legend().get_texts()) == 2
