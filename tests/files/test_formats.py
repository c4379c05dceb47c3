"""Workbooks, Parquet and npz files."""

from datetime import date, timedelta
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from apportion.core.errors import InputError
from apportion.files.options import ReadOptions, Roles
from apportion.files.reading import read_tables

ROWS = [
    ["id", "day", "x", "label"],
    ["007", date(2024, 1, 31), 0.1, 1],
    [8, "13 Feb 2024", "2.5", 0],
]


def read(train, test=None, label="label", named=None, **options):
    return read_tables(train, test, Roles(label, named or {}), ReadOptions(**options))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_title_and_a_cover_sheet(tmp_path):
    rows = [[], [None, "Sales"], [], *([None, *row] for row in ROWS)]
    path = workbook(tmp_path / "t.xlsx", cover=[["Read me"]], data=rows)
    train = read(path, named={"ids": "id"}).train
    assert train.X.index.name == "row"
    assert train.X["x"].to_dict() == {5: 0.1, 6: 2.5}
    assert train.X["day"].dt.day.tolist() == [31, 13]
    assert train.named["ids"].tolist() == ["007", "8"]
    assert train.y.tolist() == [1, 0]


def test_sheets_are_chosen_by_name_or_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Train=ROWS, Test=ROWS[:2])
    contents = read(path, path, sheet="train", test_sheet="Test")
    assert (len(contents.train.X), len(contents.test.X)) == (2, 1)
    with pytest.raises(InputError, match=r"several sheets .*'Train', 'Test'"):
        read(path)
    with pytest.raises(InputError, match="no sheet 'other'"):
        read(path, sheet="other")


def test_an_error_cell_is_not_taken_for_a_missing_value(tmp_path):
    path = workbook(tmp_path / "t.xlsx", data=[["x", "label"], [1, 0], [2, 0], ["#DIV/0!", 1]])
    assert read(path).train.X["x"].tolist() == ["1", "2", "#DIV/0!"]


def test_parquet_keeps_its_types_and_a_text_test_file_follows(tmp_path):
    frame = pd.DataFrame(
        {"code": ["1", "2"], "price": [Decimal("1.5"), Decimal(2)], "label": [0, 1]}, index=[9, 4]
    )
    frame.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "test.csv").write_text("code,price,label\n2,3,1\n")
    contents = read(tmp_path / "t.parquet", tmp_path / "test.csv")
    assert contents.train.X.to_dict() == {"code": {0: "1", 1: "2"}, "price": {0: 1.5, 1: 2}}
    assert contents.test.X.to_dict("list") == {"code": ["2"], "price": [3]}
    assert contents.test.y.tolist() == [1]


def test_parquet_tiers_keep_their_order(tmp_path):
    stage = pd.Categorical(["a", "b"], ["b", "a"], ordered=True)
    frame = pd.DataFrame({"stage": stage, "day": ["2024-02-01", "2024-01-01"], "label": [0, 1]})
    frame.to_parquet(path := tmp_path / "t.parquet")
    assert read(path, named={"tiers": "stage"}).train.named["tiers"].dtype == stage.dtype
    assert read(path, named={"tiers": "day"}).train.named["tiers"].dt.month.tolist() == [2, 1]


def test_npz_arrays_stay_arrays(tmp_path):
    X, y = np.arange(6, dtype=np.uint8).reshape(3, 2), np.arange(3)
    np.savez(tmp_path / "a.npz", x_train=X, y_train=y, X_test=X[:2], y_test=y[:2], t=y, w=y[:2])
    np.savez(tmp_path / "b.npz", X=X[:1], y=y[:1])
    both = read(tmp_path / "a.npz", label=None, named={"tiers": "t", "test_weights": "w"})
    assert both.train.X.dtype == np.uint8
    assert (list(both.train.named), list(both.test.named)) == (["tiers"], ["test_weights"])
    assert len(both.test.y) == 2
    assert len(read(tmp_path / "a.npz", tmp_path / "b.npz", label=None).test.y) == 1
    assert read(tmp_path / "b.npz", label=None).test is None


def test_npz_never_loads_pickle(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.ones((1, 1)), y=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="pickle"):
        read(tmp_path / "a.npz", label=None)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.npz", "t.pkl"])
def test_what_is_no_table_is_refused(tmp_path, name):
    (tmp_path / name).write_text("x,label\n1,a\n")
    with pytest.raises(InputError, match="Save it"):
        read(tmp_path / name)


def test_a_merged_cell_holds_in_all_its_rows(tmp_path):
    path = workbook(tmp_path / "t.xlsx", data=[["x", "label"], ["a", 0], [None, 1], ["b", 1]])
    book = openpyxl.load_workbook(path)
    book["data"].merge_cells("A2:A3")
    book.save(path)
    assert read(path).train.X["x"].tolist() == ["a", "a", "b"]


def test_stored_numbers_say_nothing_of_numbers_typed_as_text(tmp_path):
    path = workbook(tmp_path / "t.xlsx", data=[["a", "b", "c", "label"], [1.234, 0.5, "1.234", 0]])
    with pytest.raises(InputError, match="Column 'c'"):
        read(path)
    assert read(path, decimal="comma").train.X.iloc[0].tolist() == [1.234, 0.5, 1234]


def test_a_long_decimal_id_keeps_its_digits(tmp_path):
    frame = pd.DataFrame({"id": [Decimal(10**20 + 1)], "x": [1], "label": [0]})
    frame.to_parquet(path := tmp_path / "t.parquet")
    assert read(path, named={"ids": "id"}).train.named["ids"].tolist() == [str(10**20 + 1)]


def test_notes_that_list_the_columns_are_not_the_table(tmp_path):
    notes = [["Column", "Meaning"], ["label", "What to predict"]]
    path = workbook(tmp_path / "t.xlsx", notes=notes, data=ROWS)
    assert read(path).train.y.tolist() == [1, 0]
    with pytest.raises(InputError, match="as in sheet='data'"):
        read(path, label="lable")


def test_a_far_cell_costs_no_rows(tmp_path, monkeypatch):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "t.xlsx", data=ROWS))
    book["data"]["Z50000"] = " "
    book.save(path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**7))
    assert read(path).train.y.to_dict() == {2: 1, 3: 0}


def test_durations_in_a_workbook(tmp_path):
    spans = [timedelta(hours=hours) for hours in (2, 26, 100.5)]
    path = workbook(tmp_path / "t.xlsx", data=[["x", "label"], *([span, 0] for span in spans)])
    assert read(path).train.X["x"].tolist() == spans


@pytest.mark.parametrize("index", [["a", "a"], [["a", "b"], [1, 2]]])
def test_an_index_that_gives_no_ids_is_no_feature_either(tmp_path, index):
    frame = pd.DataFrame({"x": [1, 2], "label": [0, 1]}, index=index)
    frame.rename_axis(["i", "j"][: frame.index.nlevels]).to_parquet(path := tmp_path / "t.parquet")
    train = read(path).train
    assert (list(train.X), train.named) == (["x"], {})


def test_later_files_are_read_as_their_stream_began(tmp_path):
    months = pd.period_range("1970-03", periods=2, freq="M")
    frame = pd.DataFrame({"p": months, "label": [0, 1]}, index=pd.Index([9, 4], name="i"))
    frame.to_parquet(path := tmp_path / "t.parquet")
    later = read(path, schema=read(path).schema).train
    assert later.X.to_dict("list") == {"p": months.to_timestamp().tolist()}
    schema = {"p": {}, "i": {}, "label": {}}
    later = read(path, schema=read(path, schema=schema).schema).train
    assert later.X.to_dict("list") == {"p": [2, 3], "i": [9, 4]}
