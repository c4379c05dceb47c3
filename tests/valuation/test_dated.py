"""Tiers of dates with no test set."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import apportion as ap


def months(sizes, seed=0):
    """Rows, their labels and their dates. A longer list of sizes begins with the same rows."""
    X = np.random.default_rng(seed).normal(size=(sum(sizes), 4))
    dates = np.datetime64("2024-01") + np.repeat(np.arange(len(sizes)), sizes)
    return X, X[:, 0] + X[:, 1] > 0, dates


@pytest.mark.parametrize("model", [None, LogisticRegression()])
def test_it_equals_holding_the_rows_out_by_hand(model):
    X, y, dates = months([80, 60, 60])
    order = np.random.default_rng(0).permutation(200)
    X, y, dates = X[order], y[order], dates[order]
    groups = None if model is None else np.arange(200) % 2
    result = ap.value_data(X, y, tiers=dates, model=model, groups=groups)
    held = np.isin(np.arange(200), result.held_out)
    rest = {
        "tiers": dates[~held],
        "model": model,
        "groups": groups if model is None else groups[~held],
    }
    by_hand = ap.value_data(X[~held], y[~held], X[held], y[held], **rest)
    found, expected = (
        r.to_frame().dropna(subset="value").sort_values(["tier", "value"])
        for r in (result, by_hand)
    )
    assert found["value"].to_numpy() == pytest.approx(expected["value"].to_numpy())
    assert result.gain_stderr == pytest.approx(by_hand.gain_stderr)
    assert result.by_tier()["value"].to_numpy() == pytest.approx(np.diff(by_hand.scores))
    assert "50 rows of 2024-01 to 2024-03 were held out" in repr(result)
    if model is None:
        assert result.values[~held] == pytest.approx(by_hand.values)
        assert result.to_frame()["held_out"].tolist() == np.isnan(result.values).tolist()


def test_a_later_tier_moves_no_earlier_value_though_it_copies_the_test_rows():
    X, y, dates = months([400, 100])
    before = ap.value_data(X, y, tiers=dates, test_rows=80)
    held = before.held_out
    assert len(held) == 80
    assert held.max() < 400
    near = X[held[40:]] + 1e-4 * np.random.default_rng(1).normal(size=(40, 4))
    X, y = np.vstack([X, X[held[:40]], near]), np.append(y, y[held])
    after = ap.value_data(X, y, tiers=np.append(dates, [dates[-1] + 1] * 80), test_rows=80)
    np.testing.assert_allclose(after.values[:500], before.values, atol=1e-15)
    assert np.isnan(after.values[500:]).all()
    assert np.diff(after.scores)[-1] == 0
    assert "80 copies of those rows" in repr(after)


def test_rows_that_repeat_by_chance_are_no_copies():
    X, y, dates = months([200, 200])
    assert len(ap.value_data(X > 0, y, tiers=dates).held_out) == 100


def test_the_choice_ignores_the_order_of_the_rows():
    X, y, dates = months([60, 60])
    forwards, backwards = (ap.value_data(X[s], y[s], tiers=dates[s]) for s in np.s_[:, ::-1])
    np.testing.assert_allclose(forwards.values, backwards.values[::-1], atol=1e-15)


@pytest.mark.parametrize("kind", ["date", "period", "zoned"])
def test_kinds_of_dates(kind, tmp_path):
    X, y, dates = months([60, 60])
    dates = pd.Series(dates.astype("datetime64[s]")).dt
    tiers = {"date": dates.date, "period": dates.to_period("M"), "zoned": dates.tz_localize("UTC")}
    ap.value_data(X, y, tiers=tiers[kind]).save(tmp_path / "values.npz")
    assert len(ap.load(tmp_path / "values.npz").held_out) == pytest.approx(30, abs=1)


def test_a_class_that_comes_late_is_tested_too():
    X, y, dates = months([400, 400, 400])
    y = np.where((dates > dates[0]) & (X[:, 2] > 0), 2, y)
    result = ap.value_data(X, y, tiers=dates, test_rows=100)
    assert set(y[result.held_out]) == {0, 1, 2}
    assert result.held_out.max() < 800
    assert np.nanmean(result.values[400:800][y[400:800] == 2]) > 0


def test_rows_without_weight_are_passed_over():
    X, y, dates = months([400, 100])
    recent = 1.0 * (dates > dates[0])
    result = ap.value_data(X, y, tiers=dates, test_rows=20, test_weights=recent)
    assert result.held_out.min() >= 400
    assert len(result.held_out) == 20


def test_too_few_rows():
    X, y, dates = months([10, 10])
    with pytest.raises(ap.InputError, match="too few to hold one out"):
        ap.value_data(X, y, tiers=dates)


def test_pruning_is_aligned_with_the_input():
    X, y, dates = months([600, 600])
    wrong = np.arange(1200) % 10 == 0
    frame = pd.DataFrame(X, index=np.arange(1200) + 5000).add_prefix("x")
    pruning = ap.prune(frame, y ^ wrong, tiers=dates, evidence_model=LogisticRegression())
    held = pruning.valuation.held_out
    assert pruning.keep[held].all()
    assert set(pruning.verdicts[held]) == {"not valued"}
    assert set(pruning.held_out) < set(held)
    harmful = pruning.harmful()
    assert wrong[harmful["position"]].mean() > 0.7
    assert harmful["label"].tolist() == (y ^ wrong)[harmful["position"]].tolist()
    assert {row for rows in harmful["hurts"] for row in rows} <= set(held + 5000)
    assert len(pruning.apply(frame)) == pruning.keep.sum()
