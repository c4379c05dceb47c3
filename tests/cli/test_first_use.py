"""Small things that a first user meets."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression

import apportion as ap
from apportion.core.printing import table

ROW = np.arange(24)
LOGS = pd.DataFrame(
    {
        "tag": [f"T-{row}" for row in ROW],
        "girth": ROW**1.5,
        "soil": np.where(ROW % 3, "loam", "clay"),
        "wood": np.where(ROW < 12, "beech", "larch"),
    }
)
FILES = "train.csv --label wood --id tag --test test.csv"


@pytest.mark.parametrize(
    ("tags", "row"), [(["a", "b"], "b"), ([3, 2], "2"), (["a", "a"], "3"), (["a", None], "3")]
)
def test_blame_names_test_rows_by_their_ids_if_those_tell_them_apart(command, tags, row):
    test = LOGS.iloc[[0, 23]].assign(tag=tags)
    said = command(f"blame {FILES} --rows {row}", train=LOGS, test=test)
    assert f"Blame for 1 test row\nTest row {row}, labelled larch" in said


def test_blame_takes_one_row():
    X, y = LOGS[["girth", "soil"]], LOGS.wood
    expected = ap.blame(X, y, X[5:6], y[5:6]).to_frame()
    pd.testing.assert_frame_equal(ap.blame(X, y, X.iloc[5], y[5]).to_frame(), expected)
    numbers = X[["girth"]].to_numpy()
    expected = ap.blame(numbers, y, numbers[5:6], y[5:6]).values
    assert np.array_equal(ap.blame(numbers, y, numbers[5], y[5]).values, expected)


def test_blame_shows_a_text_once_whatever_its_column_is_called():
    texts = [f"a plank of {wood} from lot {row}" for row, wood in enumerate(LOGS.wood)]
    assert repr(ap.blame(texts, LOGS.wood, "some larch", "larch", most=1)).count("plank") == 1


def test_a_column_that_the_test_file_lacks_has_a_remedy(command):
    said = command(f"value {FILES}", 1, train=LOGS.assign(remarks="ok"), test=LOGS)
    assert said.endswith("give --ignore remarks.\n")


@pytest.mark.parametrize("odd", ["LOAM", "loam.", "\uff4coam"])
def test_categories_that_look_alike_are_named(odd):
    X = LOGS[["girth", "soil"]]
    assert "look alike" not in repr(ap.value_data(X, LOGS.wood))
    notes = ap.value_data(X.assign(soil=[odd, *X.soil[1:]]), LOGS.wood).notes
    assert any("'soil', categories that look alike" in note and odd in note for note in notes)


@pytest.mark.parametrize("formulas", [0, 2])
def test_the_copy_of_a_workbook_says_that_it_lacks_the_formulas(command, formulas):
    book = openpyxl.Workbook()
    for row in [list(LOGS), *LOGS.to_numpy().tolist()]:
        book.active.append(row)
    book.create_sheet("sums").append(["<f>", *["=1+1"] * formulas])
    book.save("logs.xlsx")
    queue = LOGS[:1].assign(decision="drop")
    said = command("apply logs.xlsx q.csv --label wood --id tag --out clean.xlsx", q=queue)
    warning = "Warning: logs.xlsx has 2 formulas, of which its copy keeps only results.\n"
    assert said.err == (warning if formulas else "")


def test_arrow_tables_are_explained_by_their_names():
    X = pd.DataFrame({"a": ROW % 5, "b": ROW % 7})
    model, turned = LinearRegression().fit(X, 2 * X.a), pa.table(X[["b", "a"]])
    importance = ap.explain(model, turned, turned).importance.to_dict()
    assert importance == pytest.approx({"a": 2 * (X.a - X.a.mean()).abs().mean(), "b": 0})


def test_columns_line_up_in_any_script():
    lines = table([["木材", 1], ["Che\u0302ne", 22], ["ash", 3]])
    assert lines == ["  木材    1", "  Che\u0302ne  22", "  ash     3"]


def test_too_few_test_rows_are_not_blamed_on_the_data():
    row = np.arange(300)
    days = np.datetime64("2024-01-01") + row // 150
    with pytest.raises(ap.InputError, match="test_rows=4 is too few"):
        ap.value_data(row[:, None] ** 1.5, row % 10, tiers=days, test_rows=4)


def test_explain_says_what_it_cannot_take_and_what_to_do(command):
    said = LOGS.assign(say=[f"a plank of {wood} from lot {n}" for n, wood in enumerate(LOGS.wood)])
    line = "explain train.csv --label wood --id tag"
    assert "Column 'say' holds text" in (refusal := command(line, 1, train=said))
    assert refusal.endswith("add --ignore say\n")
    assert "ap.explain" in command(f"{line} --ignore girth,soil", 1)
