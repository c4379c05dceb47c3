import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import apportion as ap


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())


@pytest.fixture
def result():
    frame = pd.DataFrame({"a": [1.0, 2, 3], r"$\b$": [5.0, 0, 1], "c": list("xyy"), "d": 1})
    return ap.explain(lambda x: 7 + x.a - 3 * x.iloc[:, 1] + (x.c == "x") / 2, frame, frame[1:])


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_a_waterfall_runs_from_the_base_value_to_the_prediction(result, ax):
    bars = ap.plots.waterfall(result, 0, most=2, ax=ax).patches
    assert labels(ax) == [r"\$\b\$ = 5", "a = 1", "2 other features"]
    assert bars[-1].get_x() == pytest.approx(result.base_values[0])
    assert bars[0].get_x() + bars[0].get_width() == pytest.approx(result.predictions[0])


def test_bars_are_mean_absolute_values(result, ax):
    widths = [bar.get_width() for bar in ap.plots.bar(result, ax=ax).patches]
    assert widths == pytest.approx(sorted(abs(result.values).mean(axis=0), reverse=True))


def test_a_beeswarm_has_every_value_on_its_line(result, ax):
    across, down = ap.plots.beeswarm(result, ax=ax).collections[0].get_offsets().T
    assert across[np.round(down) == labels(ax).index("a")].tolist() == result.values[:, 0].tolist()
    assert len(across) == result.values.size


@pytest.mark.parametrize("patch", [None, 1])
def test_an_overlay_sums_each_pixel_once(ax, patch):
    image = np.arange(12.0).reshape(1, 2, 2, 3)
    result = ap.explain(lambda x: x.sum(axis=(1, 2, 3)), image, 0 * image, patch=patch)
    heat = ap.plots.overlay(result, ax=ax).images[1].get_array()
    assert np.asarray(heat) == pytest.approx(image[0].sum(axis=2))


def test_refusals(result, ax):
    with pytest.raises(ap.InputError, match="needs images"):
        ap.plots.overlay(result, ax=ax)
    with pytest.raises(ap.InputError, match="from 0 to 2"):
        ap.plots.waterfall(result, 3, ax=ax)
    with pytest.raises(ap.InputError, match="'e' is no single column"):
        ap.plots.dependence(result, "e", ax=ax)


def test_a_beeswarm_colours_categories(result, ax):
    dots = ap.plots.beeswarm(result, ax=ax).collections[0]
    x, y, also_y = dots.get_facecolors()[
        np.round(dots.get_offsets()[:, 1]) == labels(ax).index("c")
    ]
    assert y.tolist() == also_y.tolist() != x.tolist()
    assert [text.get_text() for text in ax.artists[0].get_texts()] == ["x", "y"]


def test_bars_are_split_by_output(ax):
    result = ap.explain(lambda x: x @ np.array([[3, 6, 0], [0, 3, 0]]), [[1, 1]], [[0, 0]])
    bars = ap.plots.bar(result, ax=ax).patches
    assert [bar.get_width() for bar in bars] == pytest.approx([1, 0, 2, 1, 0, 0])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0", "1", "2"]


def test_a_dependence_plot_orders_categories_by_value(result, ax):
    across, up = ap.plots.dependence(result, "c", colour="a", ax=ax).collections[0].get_offsets().T
    assert [text.get_text() for text in ax.get_xticklabels()] == ["y", "x"]
    assert (across.round().tolist(), up.tolist()) == ([1, 0, 0], result.values[:, 2].tolist())


def test_a_dependence_plot_shows_gaps_and_the_strongest_interaction(ax):
    rows = np.array([[1, 1, 2], [np.nan, 0, 3], [4, 2, 1]])
    result = ap.explain(
        lambda x: np.nan_to_num(x[:, 0]) * x[:, 2] + x[:, 1], rows, rows, interactions=True
    )
    across = ap.plots.dependence(result, 0, ax=ax).collections[0].get_offsets()[:, 0]
    assert across[1] < across[0] == 1
    assert ax.get_xticklabels()[0].get_text() == "gap"
    assert ax.figure.axes[1].get_ylabel() == "2"


@pytest.fixture
def visits():
    days = pd.to_datetime(["2020-01-01", "2020-01-11", None, "2020-01-04"])
    rows = pd.DataFrame({"day": days, "paid": [True, False, True, False]})
    return ap.explain(lambda x: x.day.dt.day.fillna(0) + x.paid, rows, rows)


def test_dates_keep_their_distances(visits, ax):
    across = ap.plots.dependence(visits, "day", ax=ax).collections[0].get_offsets()[:, 0]
    assert (across[[1, 3]] - across[0]).tolist() == [10, 3]
    assert ax.get_xticklabels()[1].get_text().startswith("2020-01-0")


def test_flags_are_named_and_dates_colour_them(visits, ax):
    ap.plots.dependence(visits, "paid", colour="day", ax=ax)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["False", "True"]
    assert labels(ax.figure.axes[1]) == ["2020-01-01", "2020-01-04", "2020-01-11"]


def test_a_waterfall_names_a_gap(visits, ax):
    assert labels(ap.plots.waterfall(visits, 2, ax=ax)) == ["day = gap", "paid = True"]
