from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from apportion import InputError
from apportion.cli.remedies import with_flags
from apportion.data.prepare import fit_encoding

RNG = np.random.default_rng(0)
SCATTERED = RNG.choice(10**6, 60, replace=False)


def encoded(X, X_test=None, **options):
    return fit_encoding(X, X_test, **options).transform(X)


@pytest.mark.parametrize(
    "text", ["?", "n/a", "NA", "-", "1,234", "12 kg", "$5", "1O", "\u0661", "#DIV/0!"]
)
def test_text_among_numbers(text):
    X = pd.DataFrame({"w": ["1", "2.5", text, "4"]}, index=pd.RangeIndex(2, 6, name="line"))
    with pytest.raises(InputError, match="column of numbers") as refusal:
        encoded(X)
    assert f"Column 'w' has {text!r} in line 4 of the training data" in str(refusal.value)


@pytest.mark.parametrize(
    "cells",
    [
        ["12 kg", "15 kg", "900 g"],
        ["1,5", "2,25", "3"],
        ["5%", "12%", "7.5%"],
        ["?"] * 9 + ["3"],
        ["0", "1", "?"] * 9,
        [1, 2.5, "two"],
        ["31/01/2024", "01/02/2024"],
        ["2024-01-31", "2024-02-01", "soon"],
        ["2024-01-31", "2024-02-30"],
    ],
)
def test_numbers_and_dates_that_cannot_be_read(cells):
    with pytest.raises(InputError, match="does not belong in a column of"):
        encoded({"w": cells})


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"] * 5,
        ["36 months", "60 months"] * 5,
        ["1st", "2nd", "3rd"],
        ["10-19", "20-29"],
        ["a", "b", "?", "1"],
        ["True", "False", "maybe"],
        ["12A", "14B", "3C", "7D", "9E", "1F"],
    ],
)
def test_categories_that_resemble_numbers(cells):
    assert encoded({"c": cells}).shape[1] == len(set(cells)) + 1


def test_text_in_the_test_rows_or_a_later_tier():
    with pytest.raises(InputError, match=r"'\?' in row 1 of the test data"):
        encoded({"w": [1, 2, 3]}, {"w": ["1", "?"]})
    with pytest.raises(InputError, match="'a' in row 2 of the training data"):
        encoded({"w": ["1", "2", "a", "b", "c"]}, first_tier=np.arange(2))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("name", [f"person {i}" for i in SCATTERED]),
        ("code", [f"{i:03}" for i in range(60)]),
        ("Unnamed: 0", range(6)),
        ("Unnamed: 0", SCATTERED),
        ("PassengerId", SCATTERED),
        ("customer_id", SCATTERED),
        ("userid", SCATTERED),
        ("ID", SCATTERED.astype(float)),
        ("row", RNG.permutation(30) + 100),
        ("entry", range(1, 61)),
    ],
)
def test_ids(name, cells):
    with pytest.raises(InputError, match=f"{name}' looks like an id.*ids="):
        encoded({name: cells})


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("price", SCATTERED),
        ("amount_paid", SCATTERED),
        ("reynolds_number", SCATTERED),
        ("index", SCATTERED / 7),
        ("year", range(1950, 2020)),
        ("day", range(1, 366)),
        ("x", range(100)),
        ("store_id", [1, 2, 3] * 20),
        ("town", list("abcdefgh")),
        ("town", pd.Categorical([f"t{i}" for i in range(30)])),
        ("when", pd.date_range("2024", periods=60).astype(str)),
    ],
)
def test_features_that_resemble_ids(name, cells):
    assert len(encoded({name: cells})) == len(cells)


def test_ids_that_copies_repeat_but_not_a_panels_categories():
    names, first = [f"n{i}" for i in range(30)], np.arange(30)
    with pytest.raises(InputError, match="looks like an id"):
        encoded({"name": names * 2}, {"name": ["other"]}, first_tier=first)
    assert len(encoded({"shop": names * 2}, {"shop": names}, first_tier=first)) == 60


def test_the_command_is_given_flags():
    with pytest.raises(InputError, match="pass it as ids=") as caught:
        encoded({"id": range(30)})
    assert "--ignore id, or name the rows by it with --id id." in with_flags(caught.value.message)


@pytest.mark.parametrize("place", [0, 7, 20])
def test_a_totals_row_anywhere(place):
    numbers = np.random.default_rng(0).normal(5, 9, (20, 2)).round(2)
    X = pd.DataFrame(np.insert(numbers, place, numbers.sum(axis=0), axis=0), columns=["a", "b"])
    with pytest.raises(InputError, match=f"row {place} looks like a totals row.*'a', 'b'"):
        encoded(X)
    with pytest.raises(InputError, match=f"test data, row {place} looks like a totals row"):
        fit_encoding(X.drop(place)).transform(X, "test data")


def test_a_named_total_needs_only_one_sum():
    with pytest.raises(InputError, match="row 3 looks like a totals row"):
        encoded({"year": [2020, 2021, 2022, "Total"], "sales": [5, 6, 7, 18]})
    assert len(encoded({"kind": ["a", "b", "b", "total"], "sales": [5, 6, 7, 8]})) == 4


def test_ordinary_tables_raise_no_alarm():
    rng = np.random.default_rng(0)
    for rows in (3, 5, 8, 12, 30) * 20:
        for cells in (rng.poisson(0.7, (rows, 4)), rng.integers(-3, 4, (rows, 4))):
            assert len(encoded(pd.DataFrame(cells))) == rows
    for load in (datasets.load_wine, datasets.load_digits, datasets.load_diabetes):
        assert np.isfinite(encoded(load(as_frame=True).data)).all()


@pytest.mark.parametrize(
    ("X", "X_test", "message"),
    [
        ({"a": [1, np.inf]}, None, "'a' has inf in row 1"),
        ({"a": [1, 2]}, {"a": ["-inf"]}, "'-inf' in row 0 of the test data"),
        ({"a": [["p"], ["q"]]}, None, "no single value"),
        ({"a": [1j, 2j]}, None, "no single value"),
        ({"a": [None, None]}, None, "No feature column has any value"),
        ({"a": [1, 2], "b": [1]}, None, "one value per row"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), None, "more than one column named 'a'"),
        ({"a": [1], "b": [1]}, {"a": [1], "B": [1]}, "lacks .* column 'b'. It has 'B'"),
        ({"a": [1]}, {"a": [1], "b": [1]}, "column 'b', which the training data lacks"),
        ({"a": pd.to_datetime(["2024"])}, {"a": [5]}, "column of dates"),
    ],
)
def test_other_refusals(X, X_test, message):
    with pytest.raises(InputError, match=message):
        encoded(X, X_test)


def test_a_table_too_large_for_memory(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100_000))
    with pytest.raises(InputError, match=r"1,000 rows .* memory"):
        encoded({"town": [f"t{i % 100}" for i in range(1000)]})
