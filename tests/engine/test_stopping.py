"""Limits, seeds, notes and progress."""

import itertools
import time
from collections import Counter

import numpy as np
import pytest

import apportion as ap
from apportion.engine import progress

GAME = ap.games.Airport(np.arange(30.0) ** 2)


@pytest.fixture
def fast_clock(monkeypatch):
    """A second passes at each look at the clock."""
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: float(next(ticks)))


@pytest.mark.parametrize("method", ["by_size", "permutation"])
def test_the_budget_is_nearly_used_and_never_passed(method):
    calls = Counter()
    game = ap.Game(lambda members: calls.update("n") or GAME(members), 30)
    result = ap.shapley(game, method=method, budget=3_000, tiers=np.arange(30) % 2)
    assert 2_700 < result.evaluations == calls["n"] <= 3_000
    assert result.stopped == "budget"


def test_a_tolerance_stops_the_run_when_it_is_met():
    result = ap.shapley(GAME, method="by_size", tol=0.05)
    assert result.stopped == "tolerance"
    assert 0.04 < np.sqrt(np.mean(result.stderr**2)) / result.values.std() <= 0.05


def test_equal_values_cannot_keep_a_tolerance_waiting_for_ever():
    result = ap.shapley(
        ap.games.Voting(np.ones(30), 15), method="permutation", tol=0.1, budget=9_000
    )
    assert result.stopped == "budget"
    assert any("not to the tolerance" in note for note in result.notes)


def test_a_time_limit_stops_the_run(fast_clock):
    result = ap.shapley(GAME, max_seconds=200, progress=False)
    assert result.stopped == "time"
    assert result.values.sum() == pytest.approx(29**2)


def test_a_time_limit_too_short_for_any_estimate_says_so(fast_clock):
    with pytest.raises(ap.InputError, match="ran out before"):
        ap.shapley(GAME, max_seconds=1)


def test_it_says_when_noise_is_too_large_to_rank():
    def warns(budget):
        notes = ap.shapley(GAME, method="by_size", budget=budget).notes
        return any("too large to rank" in note for note in notes)

    assert warns(70)
    assert not warns(5_000)


def test_seeds():
    def values(rng):
        return ap.shapley(GAME, method="by_size", budget=100, rng=rng).values.tolist()

    assert values(0) == values(0) != values(1)
    assert values(None) != values(None)
    assert values(np.random.default_rng(3)) == values(np.random.default_rng(3))
    assert values(np.random.RandomState(3)) == values(np.random.RandomState(3))


@pytest.mark.parametrize(("show", "forecasts"), [(None, 1), (True, 1), (False, 0)])
def test_a_long_run_is_forecast_once_even_in_a_log(show, forecasts, fast_clock, capsys):
    ap.shapley(GAME, method="by_size", budget=2_000, progress=show)
    written = capsys.readouterr()
    assert written.err.count(" left.\n") == forecasts
    assert not written.out


def test_a_terminal_gets_a_bar(fast_clock, monkeypatch):
    monkeypatch.setattr(progress, "is_interactive", lambda: True)
    with progress.Progress(None, "parts") as shown:
        shown.update(1, 10)
        shown.update(2, 10)
        assert shown.bar.desc == "2 of 10 parts, about 8.0 s left"


def test_thousands_of_small_tiers_take_a_few_evaluations_each():
    needs = np.arange(4_000.0)
    result = ap.shapley(ap.games.Airport(needs), tiers=needs // 2)
    assert result.evaluations == 2_001 + 2 * 2_000
    np.testing.assert_allclose(result.values[2:], np.tile([0.5, 1.5], 1_999))


def test_the_utility_s_own_error_stops_the_run():
    with pytest.raises(ZeroDivisionError):
        ap.shapley(ap.Game(lambda members: 1 / (len(members) - 3), 5))


def test_a_batch_with_nan_is_refused():
    game = ap.games.Gloves(2, 2)
    game.coalitions = lambda masks: np.full(len(masks), np.nan)
    with pytest.raises(ap.InputError, match="returned nan"):
        ap.shapley(game)


@pytest.mark.parametrize(
    "keywords",
    [
        {"budget": 0},
        {"budget": 2.5},
        {"budget": np.inf},
        {"tol": -1},
        {"max_seconds": "5"},
        {"rng": -1},
        {"n_jobs": 0},
        {"checkpoint": True},
        {"checkpoint": "."},
        {"progress": "yes"},
    ],
)
def test_bad_settings_are_named(keywords):
    with pytest.raises(ap.InputError, match=f"^{next(iter(keywords))}="):
        ap.shapley(GAME, **keywords)
