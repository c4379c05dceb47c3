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
    assert sections(page) == [
        "labels", "sources", "tiers", "values", "evidence", "payouts", "worst", "best", "method",
    ]  # fmt: skip
    assert found.keep.tolist() == ap.prune(*ROWS, **TIERS).keep.tolist()
    before, after = found.evidence.before["accuracy"], found.evidence.after["accuracy"]
    count = found.count("harmful")
    assert (
        f"<h1>Dropping {count} harmful rows raises accuracy from {before:.1%} to {after:.1%}"
        in page
    )
    statement = ap.pay(*ROWS, **TIERS, amount="1000.10", owners=OWNERS)
    amounts = re.findall(r'<td class="n">(\d+\.\d\d)<', page)
    top = statement.shares.argmax()
    assert f"{statement.amounts[top]}<small>{statement.low[top]} to {statement.high[top]}<" in page
    assert sum(map(float, amounts)) == pytest.approx(1000.10)
    low, high = (100 * ends[1] for ends in written[1].valuation.gain_interval())
    assert f"<small>{low:+.1f} to {high:+.1f} points</small>" in page


def test_markup_stays_text_in_the_page_and_its_plots(written):
    page = written[0].read_text("utf-8")
    assert page.count("<script") == 1
    assert "<img src=x" not in page
    assert MARKUP in html.unescape(page)
    sources = re.findall(r'(?:src|href)="(.*?)"', page)
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    plots = [ElementTree.fromstring(base64.b64decode(s.partition(",")[2])) for s in sources]
    assert not any(plot.findall(".//{*}script") for plot in plots)
    assert "<script>x()</script>$a^" in "".join(text for plot in plots for text in plot.itertext())


@pytest.mark.slow
@pytest.mark.parametrize("many", ["tiers", "owners"])
def test_the_size_does_not_grow_with_tiers_and_owners(tmp_path, many):
    rows = rng.normal(size=(10_000, 2))
    labels, each = LABELS[rng.integers(900, size=10_000)], np.arange(10_000)
    against = pd.DataFrame({"x": rows[:, 0], "name": each.astype(str)})
    path = tmp_path / "r.html"
    options = {many: each, "against": against, "review": many == "tiers"}
    ap.write_report(path, rows, labels, X_test[:60], y_test[:60], **options)
    assert path.stat().st_size < 600_000
    assert {"tiers": "10,000 tiers", "owners": "9,980 others"}[many] in path.read_text("utf-8")


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ((X, y), {}, "a trial run set 100 rows aside"),
        ((X, y, X_test[:9], y_test[:9]), {}, "cannot be tested"),
        ((X, X[:, 0], X_test, X_test[:, 0]), {}, "negative squared error"),
        (ROWS, {"groups": np.arange(300) % 4, "model": GaussianNB()}, "The credit is split"),
        (ROWS, {"groups": np.arange(300) % 4, "owners": list("aabb")}, "among\n  2 owners"),
        (ROWS, {"amount": 5, "empty_score": 1}, "5.00 stays unpaid"),
        ((X[:9], y[:9], X_test, y_test), {}, "The labels were not reviewed. 9 rows"),
        ((X, y), {"tiers": np.datetime64("2024-01") + np.arange(300) // 100}, "held out as test"),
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
        ("r.html", {"by": y, "review": False}, "Leave out review=False"),
        ("r.html", {"by": [1, 2]}, "300 rows"),
        ("r.html", {"by": y, "period": "hour"}, "hour"),
        ("r.html", {"against": X[:, 0]}, "by name"),
        ("r.html", {"against": {"x": [1]}}, "300 rows"),
    ],
)
def test_refusals_come_before_the_work(tmp_path, monkeypatch, name, options, message):
    monkeypatch.delattr("apportion.valuation.problem.Problem.value")
    with pytest.raises(ap.InputError, match=message):
        ap.write_report(tmp_path / name, *ROWS, **options)
    assert not list(tmp_path.iterdir())


# The report runs no script but its own, so a page around it does the measuring.
PROBE = """<iframe {sandbox} style="width: {width}px; height: 800px" srcdoc="{page}" onload="
  const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({{
    title: all('.title')[0].textContent,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    plots: all('img').map((image) => image.naturalWidth && image.width),
    scripts: all('script').length,
    buttons: all('th button').length,
    steps: {steps},
  }})"></iframe>"""


STEPS = """(() => {
    const shown = () => all('#suspects tbody').filter((one) => one.offsetHeight);
    const column = (at) => shown().map((one) => one.rows[0].cells[at].textContent);
    const near = () => all('.near').filter((row) => row.offsetHeight).length;
    const set = (field, text) => {
      field.value = text;
      field.dispatchEvent(new Event('input', {bubbles: true}));
    };
    const steps = {closed: near(), controls: all('.controls')[0].offsetHeight > 0};
    all('summary')[0].click();
    steps.opened = near();
    steps.ids = column(0);
    const last = all('th button').pop(), at = all('#suspects th').length - 1;
    if (!last) return steps;
    last.click(); steps.rising = column(at);
    last.click(); steps.falling = column(at);
    set(all('input')[0], steps.falling[3] + ' SCRIPT'); steps.searched = column(at);
    set(all('input')[0], '');
    set(all('select')[0], all('option')[1].value); steps.labels = column(1);
    steps.count = all('output')[0].value;
    return steps;
  })()"""


def in_browser(path, tmp_path, width, scripts=True):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    probe, page = tmp_path / "probe.html", html.escape(path.read_text("utf-8"))
    sandbox = "" if scripts else 'sandbox="allow-same-origin"'
    frame = PROBE.format(width=width, page=page, steps=STEPS, sandbox=sandbox)
    probe.write_text(f'<meta charset="utf-8">{frame}', "utf-8")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --dump-dom"
    )
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags.split(), *root, f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run([*command, probe.as_uri()], capture_output=True, check=True, timeout=120)
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.stdout.decode(), re.S)[1]))


@pytest.mark.parametrize(("width", "scripts"), [(360, False), (1200, True)])
@pytest.mark.slow
def test_in_a_browser_all_shows_and_with_scripts_the_suspects_sort_and_filter(
    written, tmp_path, width, scripts
):
    seen, review = in_browser(written[0], tmp_path, width, scripts), written[1].review
    assert (seen["title"], seen["overflow"], seen["scripts"]) == (MARKUP, 0, 1)
    assert len(seen["plots"]) == 14
    assert min(seen["plots"]) > 300
    steps, worst = seen["steps"], review.order[: min(review.flagged.sum(), 50)]
    assert (steps["closed"], steps["opened"], steps["controls"]) == (0, 3, scripts)
    assert [name.partition("数")[2] for name in steps["ids"]] == list(map(str, worst))
    assert bool(seen["buttons"]) == scripts
    if scripts:
        assert list(map(float, steps["rising"])) == pytest.approx(sorted(X[worst, 1]), rel=1e-5)
        assert steps["falling"] == steps["rising"][::-1]
        assert steps["searched"] == steps["falling"][3:4]
        assert steps["labels"] == ["<img src=x>"] * (y[worst] == "<img src=x>").sum()
        assert steps["count"] == f"{len(steps['labels'])} of {len(worst)} shown"


@pytest.mark.slow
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
