"""`apportion prune`, `report` and `demo`, and the verdicts in `value`'s summary."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import apportion as ap

pytestmark = pytest.mark.slow

rng = np.random.default_rng(0)
TRUTH = rng.random(400) < 0.15
TABLE = pd.DataFrame(
    {
        "name": [f"{row:04}" for row in range(400)],
        "x": (rng.normal(size=400) + 2 * TRUTH).round(3),
        "note": rng.choice(["two\r\nlines", " né ", "=1+1"], 400),
        "label": np.where(TRUTH ^ (np.arange(400) % 19 == 0), "rare", "common"),
    }
)
FLAGS = "--label label --id name --ignore note"


@pytest.fixture(scope="module")
def expected():
    return ap.prune(TABLE[["x"]], TABLE.label, ids=TABLE.name, scale=True)


@pytest.fixture
def command(command):
    TABLE.to_csv("t.csv", index=False)
    return command


@pytest.mark.parametrize(("suffix", "encoding"), [("csv", "utf-8"), ("csv.gz", "cp1252")])
def test_kept_rows_stay_byte_for_byte(command, expected, suffix, encoding):
    top = "Exported today\r\n\r\nname;x;note;label\r\n"
    lines = np.array(
        [f'{n};{x:.4f};"{t}";{y}\r\n'.replace(".", ",") for n, x, t, y in TABLE.values]
    )
    opener = gzip.open if "gz" in suffix else open
    with opener(f"in.{suffix}", "wb") as file:
        file.write("".join([top, *lines]).encode(encoding))
    shown = command(f"prune in.{suffix} {FLAGS} --encoding {encoding} --out out.{suffix}")
    with opener(f"out.{suffix}", "rb") as file:
        assert file.read() == "".join([top, *lines[expected.keep]]).encode(encoding)
    assert expected.count("harmful") > 5
    assert f"{expected.count('harmful')} harmful" in shown


def test_parquet_and_workbooks(command, expected):
    TABLE.astype({"label": "category"}).to_parquet("t.parquet")
    command(f"prune t.parquet {FLAGS} --out out.parquet")
    kept = pd.read_parquet("t.parquet")[expected.keep].reset_index(drop=True)
    assert pd.read_parquet("out.parquet").equals(kept)
    TABLE.assign(note="a").to_excel("t.xlsx", index=False)
    command(f"prune t.xlsx {FLAGS} --out out.csv")
    assert pd.read_csv("out.csv", dtype=str).name.tolist() == kept.name.tolist()


def test_arrays_of_test_rows_stay_whole(command):
    X, y = TABLE[["x"]].to_numpy(), TABLE.label.to_numpy(str)
    arrays = {"X": X[:200], "y": y[:200], "X_test": X[200:], "y_test": y[200:]}
    np.savez("t.npz", **arrays, extra=np.arange(200))
    command("prune t.npz --out out.npz")
    kept = np.flatnonzero(ap.prune(**arrays).keep)
    with np.load("out.npz") as found:
        assert found["extra"].tolist() == kept.tolist()
        assert len(found["X"]) < len(found["X_test"]) == len(found["y_test"]) == 200


def test_the_file_of_verdicts(command, expected):
    command(f"prune t.csv {FLAGS} --verdicts v.csv")
    found, worst = pd.read_csv("v.csv", dtype=str).set_index("name"), expected.harmful().iloc[0]
    assert found.verdict.tolist() == expected.verdicts.tolist()
    assert found.suggested_label.notna().tolist() == (~expected.keep).tolist()
    assert found.hurts[worst.name] == " ".join(worst.hurts)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("prune t.csv --out t.csv", "would replace"),
        ("prune t.csv --out a.csv --verdicts a.csv", "would replace"),
        ("prune t.csv --out a.parquet", "ending in .csv"),
        ("prune t.csv --holdout 2", "--holdout 2"),
        ("report t.csv --out t.csv", "would replace"),
        ("report t.csv --against colour", "colour"),
    ],
)
def test_refusals(command, line, message):
    assert message in command(f"{line} {FLAGS}", status=1)
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_the_summarys_lowest_rows_are_the_harmful_ones(command, expected):
    listed = re.findall(r"^  (\d{4}) +(\w+)", command(f"value t.csv {FLAGS}"), re.M)[:5]
    assert listed == [(name, "harmful") for name in expected.harmful(5).index]


def test_report(command):
    shown = command(
        "report t.csv --label label --id name --owner note --amount 90 --against x,note"
    )
    page = Path("report.html").read_text("utf-8")
    assert f"<h1>{shown.splitlines()[0]}</h1>" in page
    assert all(text in page for text in ("90.00 is split", "value by x", "value by note", "t.csv"))


def test_the_default_name_replaces_only_a_report(command):
    Path("report.html").write_text("mine")
    assert "no earlier report" in command(f"report t.csv {FLAGS}", status=1)
    command(f"report t.csv {FLAGS} --no-review --out report.html")
    command(f"report t.csv {FLAGS} --no-review")
    assert "<th>name</th>" in Path("report.html").read_text("utf-8")


def test_the_demo_replaces_only_its_own_report(command):
    Path("apportion-demo.html").write_text("mine")
    for _ in range(2):
        assert command("demo").endswith("apportion-demo-2.html\n")
    assert Path("apportion-demo.html").read_text() == "mine"
    assert len(list(Path().glob("*.html"))) == 2


def test_ids_that_are_the_line_numbers_in_another_order(command):
    lines = np.arange(2, len(TABLE) + 2)
    table = TABLE.assign(note=np.where(TRUTH, "a", "b"))
    for name, ids in ("own", lines + 1000), ("lines", lines[::-1]):
        table.assign(name=ids).to_csv("t.csv", index=False)
        flags = "--label label --id name --owner note --amount 100"
        command(f"pay t.csv {flags} --out {name}.csv")
        command(f"report t.csv {flags} --against x --no-review")
    pd.testing.assert_frame_equal(pd.read_csv("lines.csv"), pd.read_csv("own.csv"))


def test_notes_name_flags_and_saved_results_keywords(command):
    assert "--test-rows" in command(f"value t.csv {FLAGS} --test-rows 200 --out run.npz")
    assert any("test_rows= sets" in note for note in ap.load("run.npz").notes)
    command(f"report t.csv {FLAGS} --test-rows 200 --no-review")
    assert "--test-rows sets" in Path("report.html").read_text(encoding="utf-8")
