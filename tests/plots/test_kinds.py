"""A plot that is given another plot's result says which one to use."""

import pytest

import apportion as ap

VALUES = ap.shapley(ap.games.Airport([1, 2, 4]))
STATEMENT = ap.payout(VALUES, 100)
SECOND = {"against": [1, 2, 3], "extremes": [1, 2, 3], "points": [[0, 0]], "allocation": VALUES}


@pytest.mark.parametrize("name", ap.plots.__all__)
def test_the_wrong_result_is_sent_to_its_own_plot(name):
    plot, rest = getattr(ap.plots, name), [SECOND[name]] if name in SECOND else []
    wrong, own = (VALUES, "distribution") if name == "payouts" else (STATEMENT, "payouts")
    with pytest.raises(ap.InputError, match=f"plots.{name} draws .* with ap.plots.{own}"):
        plot(wrong, *rest)
    with pytest.raises(ap.InputError):
        plot({}, *rest)
