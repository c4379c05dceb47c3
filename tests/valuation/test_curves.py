"""Curves, against scikit-learn's models refitted by hand."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import apportion as ap

rng = np.random.default_rng(0)
ALL = rng.normal(size=(130, 3))
LABELS = (ALL[:, 0] + rng.normal(size=130) > 0.4).astype(int)
X, y, X_test, y_test = ROWS = ALL[:80], LABELS[:80], ALL[80:], LABELS[80:]
TIERS, VALUES = np.arange(80) % 2, rng.normal(size=80)


@pytest.mark.parametrize(
    ("model", "scoring", "target"),
    [
        (KNeighborsClassifier(), "roc_auc", LABELS),
        (GaussianNB(), None, LABELS),
        (DecisionTreeClassifier(max_depth=1, random_state=0), "f1", LABELS),
        (Ridge(), None, ALL[:, 1] + LABELS),
    ],
)
def test_one_tier_moves_while_the_other_stays(model, scoring, target):
    found = ap.curves(
        VALUES, X, target[:80], X_test, target[80:], model=model, scoring=scoring, tiers=TIERS,
        only_tiers=[1], steps=3, up_to=0.75, repeats=1,
    )  # fmt: skip
    assert found.counts.tolist() == [0, 10, 20, 30]
    assert len(found.metrics) == 2 + bool(scoring)
    rising = np.array(sorted(np.flatnonzero(TIERS), key=VALUES.__getitem__))
    for order, ranked in ("lowest", rising), ("highest", rising[::-1]):
        for step, count in enumerate([0, 10, 20, 30]):
            for action, present in ("remove", ranked[count:]), ("add", ranked[:count]):
                rows = np.sort([*np.flatnonzero(TIERS == 0), *present])
                fitted = clone(model).fit(X[rows], target[rows])
                for metric in found.metrics:
                    expected = get_scorer(metric)(fitted, X_test, target[80:])
                    assert found.band(action, order, metric).mean[step] == pytest.approx(expected)


def test_groups_move_whole_and_no_rows_is_a_guess():
    groups = np.arange(80) % 4
    found = ap.curves([3, 0, 2, 1], *ROWS, groups=groups, steps=4).band("remove", "lowest").mean
    kept = groups != 1
    assert found[1] == pytest.approx(KNeighborsClassifier().fit(X[kept], y[kept]).score(*ROWS[2:]))
    assert found[-1] == pytest.approx(np.bincount(y_test).max() / 50)


def test_tiers_come_from_the_result_and_unvalued_rows_stay():
    result = ap.value_data(*ROWS, tiers=TIERS)
    named = ap.curves(result, *ROWS, only_tiers=[1]).to_frame()
    assert named.equals(ap.curves(np.where(TIERS, result.values, np.nan), *ROWS).to_frame())


def test_test_rows_in_blocks_give_the_same_curves(monkeypatch):
    whole = ap.curves(VALUES, *ROWS, test_weights=np.arange(50) // 20).to_frame()
    monkeypatch.setattr("apportion.valuation.retraining._RANKED_PAIRS", 500)
    assert ap.curves(VALUES, *ROWS, test_weights=np.arange(50) // 20).to_frame().equals(whole)


def test_bands_are_students_and_ties_are_broken_at_random():
    found = ap.curves(np.zeros(80), *ROWS, steps=2, repeats=6, level=0.9)
    runs, band = found.scores["accuracy"][0, 0, :, 1], found.band()
    assert np.ptp(runs) > 0
    expected = stats.t.interval(0.9, 5, runs.mean(), stats.sem(runs))
    assert (band.low[1], band.high[1]) == pytest.approx(expected)


def test_each_combined_sample_counts_once():
    samples = [ap.curves(VALUES[::s], *ROWS, repeats=r).relative() for s, r in [(1, 2), (-1, 5)]]
    means = np.array([sample.band("add", "random").mean for sample in samples])
    band = ap.Curves.combine(samples, level=0.5).band("add", "random")
    assert band.mean[0] == 1
    assert [band.low, band.high] == pytest.approx(np.sort(means, axis=0))
    with pytest.raises(ap.InputError, match="same steps"):
        ap.Curves.combine([samples[0], ap.curves(VALUES, *ROWS, steps=3).relative()])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (VALUES[:5], {}, "5 values for 80"),
        (VALUES * np.nan, {}, "No chosen row"),
        (VALUES, {"steps": 0}, "steps=0"),
        (VALUES, {"up_to": 50}, "up_to=50"),
        (VALUES, {"level": 90}, "level=90 cannot"),
    ],
)
def test_refusals(values, options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.curves(values, *ROWS, **options)


def test_rows_in_another_order_than_they_were_valued_in_are_refused():
    frame = pd.DataFrame(X)
    result = ap.value_data(frame, y, pd.DataFrame(X_test), y_test)
    with pytest.raises(ap.InputError, match="another order"):
        ap.curves(result, frame[::-1], y[::-1], pd.DataFrame(X_test), y_test)
    with pytest.raises(ap.InputError, match="another order"):
        ap.plots.against(result, frame[0][::-1])


def test_workers_change_no_curve_and_progress_counts_them(capsys):
    options = {"model": DecisionTreeClassifier(), "steps": 3, "repeats": 2}
    alone = ap.curves(VALUES, *ROWS, **options)
    with joblib.parallel_config(backend="threading"):
        shared = ap.curves(VALUES, *ROWS, **options, n_jobs=2, progress=True)
    assert shared.to_frame().equals(alone.to_frame())
    assert "4 curves in" in capsys.readouterr().err


def test_rounding_error_breaks_no_tie():
    rng = np.random.default_rng(0)
    points, labels, values = rng.normal(size=(90, 2)), rng.integers(0, 2, 90), np.arange(60) % 3 / 7
    rows = points[:60], labels[:60], points[60:], labels[60:]
    plain, noisy = (ap.curves(v, *rows) for v in (values, values + 1e-16 * rng.normal(size=60)))
    assert np.array_equal(plain.scores["accuracy"], noisy.scores["accuracy"])
