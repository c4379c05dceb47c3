"""`apportion review` and `apply`: the round trip through a queue, for each kind of file."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

import apportion as ap
from apportion.models.named import named_model

pytestmark = pytest.mark.slow

ROWS = np.arange(120)
TRUTH, WRONG = ROWS % 2, ROWS % 15 == 0
NAMES = np.array(["cat", "dog"])
TABLE = pd.DataFrame(
    {
        "name": [f"{row:04}" for row in ROWS],
        "value": (np.random.default_rng(0).normal(size=120) + 12 * TRUTH).round(3),
        "note": np.array(["=1+é", "né; «x»"])[TRUTH],
        "day": np.array(["31.01.2024", "29.02.2024"])[TRUTH],
        "kind": NAMES[TRUTH ^ WRONG],
    }
)
FLAGS = "--label kind --id name"
QUICK = "--holdout 0"


@pytest.fixture
def command(command):
    TABLE.to_csv("t.csv", index=False, sep=";", decimal=",")
    return command


@pytest.fixture(scope="module")
def judged():
    """One real review of the rows that are `WRONG`."""
    return ap.review(TABLE[["value"]], TRUTH ^ WRONG, holdout=0)


@pytest.fixture
def _judged_already(judged, monkeypatch):
    """Tests of files borrow its verdicts, and fit no models of their own."""

    def review_of(problem, *_):
        classes = problem.data.classes
        return replace(
            judged, ids=problem.players.ids, labels=classes[problem.data.train.y],
            suggested=classes[judged.suggested], _problem=problem,
        )  # fmt: skip

    monkeypatch.setattr("apportion.cleaning.review.review_of", review_of)


def decide(path, decision="relabel"):
    queue = pd.read_csv(path, dtype=str, keep_default_na=False)
    queue.assign(decision=decision)[::-1].to_csv(path, index=False)
    return queue


@pytest.mark.usefixtures("_judged_already")
def test_a_round_trip_through_a_workbook_that_is_saved_as_csv(command):
    shown = command(f"review t.csv {FLAGS} --out q.xlsx")
    assert shown.startswith("Flagged 8 of 120 labels.\nAbout 8 are wrong")
    assert all(part in shown for part in ("0015", "Commonest errors", "--test"))
    sheet = openpyxl.load_workbook("q.xlsx").active
    assert "f" not in {cell.data_type for row in sheet for cell in row}
    assert sheet.data_validations.dataValidation[0].formula1 == '"keep,drop,relabel,cat,dog"'
    queue = pd.read_excel("q.xlsx", engine="openpyxl")  # which loses the ids' zeros
    own = ["name", "label", "suggested_label", "chance", "value", "decision"]
    assert list(queue) == [*own, "value_feature", "note", "day"]
    assert queue.chance.is_monotonic_decreasing

    queue = queue.sort_values("name").assign(day=pd.to_datetime(queue.day, dayfirst=True))
    queue["decision"] = ["Relabel", " drop", "cat", "keep", None, None, None, None]
    saved = {"sep": ";", "decimal": ",", "float_format": "%.1f", "date_format": "%m/%d/%y"}
    queue.to_csv("q.csv", index=False, encoding="cp1252", **saved)
    line = f"apply t.csv q.csv {FLAGS} --out clean.csv"
    assert "--queue-encoding cp1252" in command(line, status=1)
    shown = command(f"{line} --queue-encoding cp1252")
    assert "2 relabelled, 1 dropped, 1 kept, 4 blank" in shown
    lines = Path("t.csv").read_bytes().splitlines(keepends=True)
    lines[1], lines[16], lines[31] = (
        lines[1].replace(b"dog", b"cat"), b"", lines[31].replace(b"dog", b"cat"),
    )  # fmt: skip
    assert Path("clean.csv").read_bytes() == b"".join(lines)
    again = command(f"apply clean.csv q.csv {FLAGS} --queue-encoding cp1252 --out x.csv", status=1)
    assert "before anything was applied" in again
    assert not Path("x.csv").exists()


@pytest.mark.usefixtures("_judged_already")
def test_a_queue_by_lines_fits_only_its_file_and_keeps_its_decisions(command):
    line = f"review t.csv --label kind --ignore name {QUICK} --most 3 --out q.csv"
    assert "Wrote 3 of 8 flagged rows" in command(line)
    assert Path("q.csv").read_text("utf-8").startswith('\ufeff"line",')
    command("apply t.csv q.csv --label kind --out same.csv")
    assert Path("same.csv").read_bytes() == Path("t.csv").read_bytes()

    rows = decide("q.csv", "drop").line.astype(int) - 2
    assert WRONG[rows].all()
    assert "holds 3 decisions" in command(line, status=1)
    assert "Nothing was written" in command("apply t.csv q.csv --label kind")
    assert ap.apply(TABLE, TABLE.kind, "q.csv")[0].equals(TABLE.drop(rows))
    TABLE[2:].to_csv("other.csv", index=False)
    assert "of other.csv" in command("apply other.csv q.csv --label kind", status=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("review t.csv --out t.csv", "would replace t.csv"),
        ("review t.csv --out q.parquet", "ending in .csv, .xlsx"),
        ("review t.csv --out q.csv --most 0", "--most 0"),
        ("review t.csv --out unread.csv", "may hold decisions"),
        ("review t.csv --probabilities backwards.csv", "'0119' in the place of '0000'"),
        ("apply t.csv q.csv", "q.csv is no file"),
        ("apply t.csv t.csv", "no column 'decision'"),
        ("apply t.csv unread.csv --out unread.csv", "would replace"),
        ("apply t.csv unread.csv --out t.csv", "would replace"),
    ],
)
def test_refusals(command, line, message):
    Path("unread.csv").write_bytes("decision,é\ndrop,1\n".encode("cp1252"))
    TABLE[["name"]].assign(cat=0.5, dog=0.5)[::-1].to_csv("backwards.csv", index=False)
    assert message in command(f"{line} {FLAGS}", status=1)


def test_trusted_rows_a_model_probabilities_groups_and_slices(command):
    table = TABLE.assign(patient=ROWS // 4, source=np.where(WRONG | (ROWS < 9), "web", "lab"))
    table.to_csv("t.csv", index=False)
    trusted = table.assign(kind=NAMES[TRUTH], value=TABLE.value + 0.0005)[:30]
    trusted.to_csv("trusted.csv", index=False)
    dog = 0.1 + 0.8 * np.append(TRUTH, TRUTH[:30])
    pd.DataFrame({"dog": dog, "cat": 1 - dog}).to_csv("p.csv", sep=";", decimal=",")
    shown = command(
        f"review t.csv {FLAGS} --test trusted.csv --model logistic --probabilities p.csv "
        "--ignore day "
        "--group patient --by source --scoring balanced_accuracy --level 0.9 --out q.csv"
    )
    assert all(part in shown for part in ("LogisticRegression", "web", "90% interval", "relabel"))
    features = ["value", "note"]
    expected = ap.review(
        table[features], table.kind, trusted[features], trusted.kind, ids=table.name,
        model=named_model("logistic", "classification"), groups=table.patient, holdout=0,
        probabilities=np.column_stack([1 - dog, dog]),
    ).queue()  # fmt: skip
    queue = decide("q.csv")
    assert queue.name.tolist() == expected.index.tolist() != []
    np.testing.assert_allclose(queue.chance.astype(float), expected.chance)


def test_targets_are_written_as_the_file_spells_them(command):
    price = 2000 + 10 * ROWS + np.random.default_rng(0).normal(size=120) + 900 * (ROWS == 40)
    spelled = [f"{p:,.2f} €".translate(str.maketrans(",.", ".,")) for p in price]
    pd.DataFrame({"size": ROWS / 2, "price": spelled}).to_csv("t.csv", index=False, sep=";")
    command(f"review t.csv --label price {QUICK} --most 1 --out q.csv")
    suggested = decide("q.csv").suggested_label[0]
    assert float(suggested) == pytest.approx(2400, abs=30)
    command("apply t.csv q.csv --label price --out clean.csv")
    spelled[40] = f"{suggested.replace('.', ',')} €"
    assert pd.read_csv("clean.csv", sep=";").price.tolist() == spelled


VECTORS = np.random.default_rng(0).normal(size=(120, 110)) + 3 * TRUTH[:, None]
WORDS = np.array(["the cat purrs on a soft warm mat", "a dog barks at the loud red truck"])[TRUTH]
MIXED = pd.DataFrame(
    {
        "text": [f"{words} and {row} more" for row, words in enumerate(WORDS)],
        "vector": VECTORS.tolist(),
        "y": TRUTH ^ WRONG,
    }
)


def _lines(path):
    return [json.loads(line)["y"] for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("t.jsonl", lambda p: MIXED.to_json(p, orient="records", lines=True), _lines),
        ("t.tsv", lambda p: MIXED.to_csv(p, sep="\t", index=False), lambda p: pd.read_table(p).y),
        (
            "t.xlsx",
            lambda p: MIXED.to_excel(p, index=False),
            lambda p: pd.read_excel(p, engine="openpyxl").y,
        ),
        ("t.npz", lambda p: np.savez(p, X=VECTORS, y=MIXED.y), lambda p: np.load(p)["y"]),
        (
            "parts",
            lambda p: MIXED.assign(half=ROWS // 60).to_parquet(p, partition_cols=["half"]),
            lambda p: pd.read_parquet(p).y,
        ),
    ],
)
@pytest.mark.usefixtures("_judged_already")
def test_text_and_vectors_in_every_format(command, name, write, read):
    write(name)
    shown = command(f"review {name} --label y {QUICK} --out q.csv")
    queue = decide("q.csv")
    assert name == "t.npz" or (queue.text[0] in shown and queue.text[0] in set(MIXED.text))
    assert len(Path("q.csv").read_text()) < 600 * len(queue)
    command(f"apply {name} q.csv --label y --out new-{name}")
    assert list(read(f"new-{name}")) == TRUTH.tolist()


def test_a_folder_of_images(command):
    def shades(folder):
        return {
            (p.parent.name, Image.open(p).getpixel((0, 0)) > 99) for p in Path(folder).glob("*/*")
        }

    pixels = np.random.default_rng(0).integers(0, 50, (120, 4, 4)) + 200 * TRUTH[:, None, None]
    for row, label in enumerate(TABLE.kind):
        Path("pets", label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[row].astype(np.uint8)).save(f"pets/{label}/{row}.png")
    command(f"review pets {QUICK} --out q.xlsx")
    book = openpyxl.load_workbook("q.xlsx")
    for row, picture in enumerate(book.active._images, 2):
        own = Image.open(Path("pets", book.active.cell(row, 1).value))
        assert Image.open(picture.ref).convert("L").tobytes() == own.tobytes()
        book.active.cell(row, 6).value = "relabel"
    pd.DataFrame(book.active.values).to_csv("q.csv", header=False, index=False)
    assert "would change pets" in command("apply pets q.csv --out pets/new", status=1)
    command("apply pets q.csv --out clean")
    assert shades("clean") == {("cat", False), ("dog", True)}
    assert len(shades("pets")) == 4
    assert "clean exists" in command("apply pets q.csv --out clean", status=1)
    shutil.copytree("pets", "others")
    Image.new("L", (4, 4)).save(Path("others", book.active["A2"].value))
    assert "its image is" in command("apply others q.csv", status=1)

    command("prune pets --holdout 0 --out pruned")
    assert 112 <= len(list(Path("pruned").glob("*/*"))) < 120
    command("blame pets --test clean --rows cat/0.png --most 1 --out b.xlsx")
    assert len(openpyxl.load_workbook("b.xlsx").active._images) == 4


def test_blame_shows_text_and_no_vectors():
    X, y = MIXED.drop(columns="y"), MIXED.y
    found = ap.blame(X[2:], y[2:], X[:2], y[:2], most=1)
    assert all(text in repr(found) for text in [*X.text[:2], *X.text[found.ids]])
    assert list(found.to_frame())[-2:] == ["test_text", "text"]


def test_slices_are_checked_before_the_review(command, monkeypatch):
    monkeypatch.delattr("apportion.cleaning.review._noise")
    assert "--period" in command(f"review t.csv {FLAGS} --by day --period yr", status=1)
