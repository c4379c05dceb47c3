"""The rows in the report and in the gallery, and the headline about their source."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

import apportion as ap
from apportion.cli.app import main
from apportion.report.page import write_page
from apportion.report.suspects import Suspects
from apportion.report.wording import headlines

rng = np.random.default_rng(0)
TRUTH = rng.integers(2, size=240)
DAYS = pd.Series(pd.date_range("2024-01-01", periods=240), name="day")
WRONG = (DAYS.dt.month == 3).to_numpy() & (np.arange(240) % 2 == 0)
y = np.array(["cat", "dog"])[TRUTH ^ WRONG]
X = pd.DataFrame({"weight": (rng.normal(size=240) + 6 * TRUTH).round(4), "home": "Secret St"})
WORDS = np.array([["purrs", "naps", "climbs", "hisses"], ["barks", "digs", "wags", "fetches"]])
TEXTS = [
    f"<i>it {' and '.join(rng.choice(WORDS[kind], 4))} for $5 or ${row}"
    for row, kind in enumerate(TRUTH)
]
PICTURES = (rng.integers(100, size=(240, 6, 9)) + 150 * TRUTH[:, None, None]).astype(np.uint8)


def axes():
    return Figure().subplots()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    findings = ap.write_report(path, X, y, by=DAYS, holdout=0)
    return path.read_text("utf-8"), findings


def test_the_top_names_the_bad_month_the_model_and_the_data(written):
    top = written[0].partition("<main>")[0]
    assert re.search(r"<h1>About [45]\d% of the labels from the month 2024-03 look wrong", top)
    assert "the model <b>5 nearest neighbours" in top
    assert "This page holds data:</b> the features" in top


def test_the_headline_names_up_to_three_sources_and_none_if_none_is_bad(written):
    findings = written[1]
    months = findings.slices["day"]

    def headline(bad):
        rate, names = np.arange(8) / 10, np.array(list("abcdefgh"))
        slices = replace(months, period=None, column="firm", names=names, rate=rate, bad=bad)
        return headlines(replace(findings, slices={"firm": slices}))[0]

    assert "firm “h” and “g” look" in headline(np.arange(8) > 5)
    assert "firm “h”, “g”, “f” and 2 more look" in headline(np.arange(8) > 2)
    assert headline(np.zeros(8, bool)) == "A review flags 16 of the 240 labels as likely wrong."


def test_suspects_come_with_their_features_and_true_neighbours(written):
    page, findings = written
    suspects = Suspects.of(findings.review, findings.valuation.values, (), features=True)
    assert {line.row.id for line in suspects.lines} == set(np.flatnonzero(WRONG))
    for line in suspects.lines:
        row = line.row.id
        nearest = np.argsort(abs(X.weight - X.weight[row]).to_numpy())[1:4]
        assert [other.id for other in line.neighbours] == nearest.tolist()
        assert line.suggested == ["cat", "dog"][TRUTH[row]]
        assert f">{X.weight[row]}</td>" in page


def test_without_features_none_is_in_the_file(written, tmp_path):
    write_page(path := tmp_path / "r.html", written[1], "", (), features=False)
    page = path.read_text("utf-8")
    assert "Secret St" in written[0]
    assert "Secret St" not in page
    assert not [weight for weight in X.weight[WRONG] if f'"{weight}"' in page]
    assert "but no features" in page
    assert page.count("<tbody data") == WRONG.sum()


def test_the_plot_of_slices_has_each_periods_interval(written):
    months = written[1].slices["day"]
    for show, scale in ("rate", 1), ("worth", 100 / months.rows):
        bars = ap.plots.slices(months, show, ax=axes()).collections[0].get_segments()
        ends = [getattr(months, f"{show}_{end}") * scale for end in ("low", "high")]
        np.testing.assert_allclose(np.array(bars)[:, :, 1].T, ends)


def test_the_gallery_shows_the_lowest_pictures_or_texts():
    result = ap.value_data(X, y)
    lowest = np.argsort(result.values)[:4]
    ax = ap.plots.gallery(result, PICTURES, y, most=4, ax=axes())
    shown = [image.get_array()[:, :, 0] for image in ax.images]
    np.testing.assert_array_equal(shown, PICTURES[lowest])
    assert [text.get_text() for text in ax.texts[::2]] == y[lowest].tolist()
    ax = ap.plots.gallery(result, TEXTS, most=1, best=True, ax=axes())
    assert ax.texts[-1].get_text() == TEXTS[result.values.argmax()].replace("$", r"\$")


@pytest.mark.parametrize(
    ("rows", "most", "message"),
    [
        (None, 1, "holds no rows"),
        (X, 1, "no pictures and no free text"),
        (PICTURES[1:], 1, "239 rows"),
        (PICTURES, 101, "holds 100"),
    ],
)
def test_the_gallerys_refusals(written, rows, most, message):
    with pytest.raises(ap.InputError, match=message):
        ap.plots.gallery(written[1].valuation, rows, most=most)


@pytest.mark.slow
def test_large_pictures_become_thumbnails(tmp_path):
    pictures = [Image.fromarray(one).resize((600, 400)) for one in PICTURES]

    def embed(images):
        return np.array([np.ravel(image.resize((2, 2)).convert("L")) for image in images], float)

    rows, path = pd.DataFrame({"image": pictures}), tmp_path / "r.html"
    review = ap.write_report(path, rows, y, embed=embed, holdout=0).review
    found = re.findall(r'src="data:image/(?:png|jpeg);base64,(.*?)"', path.read_text("utf-8"))
    shown = [Image.open(io.BytesIO(base64.b64decode(one))) for one in found]
    assert [image.size for image in shown] == [(96, 64)] * (4 * WRONG.sum())
    assert np.mean(shown[0]) == pytest.approx(PICTURES[review.order[0]].mean(), abs=5)
    assert len(ap.plots.gallery(review, ax=axes()).images) == 12


@pytest.mark.slow
def test_the_command_shows_texts_and_sums_up_by_columns_that_are_no_features(tmp_path, capsys):
    table, page = tmp_path / "t.csv", tmp_path / "r.html"
    days = DAYS.dt.strftime("%d/%m/%Y")
    pd.DataFrame({"text": TEXTS, "day": days, "firm": ["a", ""] * 120, "y": y}).to_csv(
        table, index=False
    )
    line = ["report", str(table), "--out", str(page), "--label", "y", "--by", "day,firm"]
    for flags in [], ["--no-features"]:
        with pytest.raises(SystemExit, match=r"^0$"):
            main(line + flags)
        assert "from the month 2024-03 look wrong" in capsys.readouterr().out
        text = page.read_text("utf-8")
        assert (TEXTS[WRONG.argmax()].replace("<i>", "&lt;i&gt;") in text) == (not flags)
        assert "(missing)" in text
        assert "reviewed again" not in text
