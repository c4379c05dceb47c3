"""The report, as a file and in a browser."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import apportion as ap

MARKUP = '<script>x()</script>$a^$"\x01数'
rng = np.random.default_rng(0)
TRUTH = rng.integers(2, size=900)
ALL = rng.normal(size=(900, 2)) + 2 * TRUTH[:, None]
LABELS = np.array(["<img src=x>", MARKUP])[
    TRUTH ^ ((np.arange(900) < 300) & (rng.random(900) < 0.2))
]
X, y, X_test, y_test = ROWS = ALL[:300], LABELS[:300], ALL[300:], LABELS[300:]
TIERS = {"tiers": np.repeat([MARKUP, "W" * 500], [200, 100]), "tier_order": [MARKUP, "W" * 500]}
OWNERS = [f"{MARKUP}{row % 30}" for row in range(300)]


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    findings = ap.write_report(
        path, *ROWS, **TIERS, title=MARKUP, ids=[f"{MARKUP}{row}" for row in range(300)],
        owners=OWNERS, amount="1000.10", against={MARKUP: OWNERS, "x": X[:, 0]}, notes=(MARKUP,),
    )  # fmt: skip
    return path, findings


def test_the_page_shows_the_librarys_numbers(written):
    page, found = written[0].read_text("utf-8"), written[1].pruning
    assert sections(page) == ["tiers", "values", "evidence", "payouts", "worst", "best", "method"]
    assert found.keep.tolist() == ap.prune(*ROWS, **TIERS).keep.tolist()
    before, after = found.evidence.before["accuracy"], found.evidence.after["accuracy"]
    count = found.count("harmful")
    assert (
        f"<h1>Dropping {count} harmful rows raises accuracy from {before:.1%} to {after:.1%}"
        in page
    )
    statement = ap.payout(ap.value_data(*ROWS, **TIERS), "1000.10", owners=OWNERS)
    amounts = re.findall(r'<td class="n">(\d+\.\d\d)</td>', page)
    assert amounts[0] == str(statement.amounts.max())
    assert sum(map(float, amounts)) == pytest.approx(1000.10)


def test_markup_stays_text_in_the_page_and_its_plots(written):
    page = written[0].read_text("utf-8")
    assert "<script" not in page
    assert "<img src=x" not in page
    assert MARKUP in html.unescape(page)
    sources = re.findall(r'(?:src|href)="(.*?)"', page)
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    plots = [ElementTree.fromstring(base64.b64decode(s.partition(",")[2])) for s in sources]
    assert not any(plot.findall(".//{*}script") for plot in plots)
    assert "<script>x()</script>$a^" in "".join(plots[0].itertext())


def test_the_size_does_not_grow_with_tiers_and_owners(tmp_path):
    rows = rng.normal(size=(10_000, 2))
    labels, each = LABELS[rng.integers(900, size=10_000)], np.arange(10_000)
    against = pd.DataFrame({"x": rows[:, 0], "name": each.astype(str)})
    path = tmp_path / "r.html"
    options = {"tiers": each, "owners": each, "amount": 10**6, "against": against}
    ap.write_report(path, rows, labels, X_test[:60], y_test[:60], **options)
    assert path.stat().st_size < 600_000
    assert "9,980 others" in path.read_text("utf-8")


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ((X, y), {}, "a trial run set 100 rows aside"),
        ((X, y, X_test[:9], y_test[:9]), {}, "cannot be tested"),
        ((X, X[:, 0], X_test, X_test[:, 0]), {}, "negative squared error"),
        (ROWS, {"groups": np.arange(300) % 4, "model": GaussianNB()}, "The credit is split"),
        (ROWS, {"amount": 5, "empty_score": 1}, "adds nothing overall"),
        (ROWS, TIERS | {"only_tiers": [MARKUP], "amount": 5}, "100 not valued"),
    ],
)
@pytest.mark.slow
def test_other_kinds_of_input(tmp_path, rows, options, expected):
    settings = dict(mpl.rcParams)
    ap.write_report(tmp_path / "r.html", *rows, **options)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert expected in page
    assert not re.search(r"\b(nan|None)\b", re.sub(r'src=".*?"', "", page))
    assert dict(mpl.rcParams) == settings


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("r.csv", {}, "ending in .html"),
        ("r.html", {"amount": "much"}, "much"),
        ("r.html", {"amount": 1, "rule": "loo"}, "loo"),
        ("r.html", {"owners": [1, 2]}, "owners"),
        ("r.html", {"against": X[:, 0]}, "by name"),
        ("r.html", {"against": {"x": [1]}}, "300 rows"),
    ],
)
def test_refusals_come_before_the_work(tmp_path, monkeypatch, name, options, message):
    monkeypatch.delattr("apportion.valuation.problem.Problem.value")
    with pytest.raises(ap.InputError, match=message):
        ap.write_report(tmp_path / name, *ROWS, **options)
    assert not list(tmp_path.iterdir())


# The report forbids scripts, so a page around it does the measuring.
PROBE = """<iframe style="width: {width}px; height: 800px" srcdoc="{page}" onload="
  const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({{
    title: all('.title')[0].textContent,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    plots: all('img').map((image) => image.naturalWidth && image.width),
    scripts: all('script').length,
  }})"></iframe>"""


@pytest.mark.parametrize("width", [360, 1200])
def test_in_a_browser_every_plot_shows_and_nothing_overflows(written, tmp_path, width):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    probe, page = tmp_path / "probe.html", html.escape(written[0].read_text("utf-8"))
    probe.write_text('<meta charset="utf-8">' + PROBE.format(width=width, page=page), "utf-8")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --dump-dom"
    )
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags.split(), *root, f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run([*command, probe.as_uri()], capture_output=True, check=True, timeout=120)
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.stdout.decode(), re.S)[1]))
    assert (seen["title"], seen["overflow"], seen["scripts"]) == (MARKUP, 0, 0)
    assert len(seen["plots"]) == 10
    assert min(seen["plots"]) > 300


def test_large_numbers_stay_short_and_ids_may_be_positions_in_another_order(tmp_path):
    table = pd.DataFrame({"size": np.arange(40.0)})
    prices, path = 1e5 * table["size"], tmp_path / "report.html"
    rows = table, prices, table + 0.25, prices
    options = {"ids": np.arange(40)[::-1], "owners": table["size"] < 20, "against": table}
    found = ap.write_report(path, *rows, **options, task="regression", notes="One note.")
    assert found.statement.rows.tolist() == [20, 20]
    page = path.read_text(encoding="utf-8")
    assert "<li>One note.</li>" in page
    assert "against -1,332 billion without data" in page
