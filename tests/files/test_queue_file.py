"""Decisions as people type them into a queue."""

import pandas as pd
import pytest

import apportion as ap

X, Y = pd.DataFrame({"x": [5, 6, 7]}), [1000.5, 2000.25, 3000.75]


@pytest.fixture
def applied(tmp_path):
    def apply(text, y=Y, name="queue.csv", task=None):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return ap.apply(X, y, tmp_path / name, task=task)[1]

    return apply


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("id;x;decision\n0;5;2.400\n1;6;1.250,5\n", 2400),
        ("id;x;decision\n0;5;2,400\n1;6;12,5\n", 2.4),
        ("id;x;decision\n0;5;2.400\n1;6;12.5\n", 2.4),
        ("id;x;chance;decision\n0;5;0,98;2.400\n", 2400),
        ("id,x,decision\n0,5,2.400\n", 2.4),
        ("id;x;chance;suggested_label;decision\n0;5;0.98;2.400;relabel\n1;6;0.9;3;12,5\n", 2.4),
    ],
)
def test_other_numbers_settle_the_decimal_mark(applied, text, first):
    assert applied(text)[0] == first


@pytest.mark.parametrize(
    "text",
    [
        "id;x;decision\n0;5;2.400\n",
        "id;x;suggested_label;decision\n0;5;2.400;relabel\n",
        "id;x;chance;decision\n0;5;0.98;2.400\n1;6;0.97;1.250,5\n",
    ],
)
def test_a_number_that_reads_both_ways_is_refused(applied, text):
    with pytest.raises(ap.InputError, match=r"Line 2 .* '2\.400', which could be 2\.4 or 2400"):
        applied(text)


def test_classes_with_a_decimal_comma_are_taken_as_typed(applied):
    text = "id;x;label;chance;decision\n0;5;1,125;0.98;2,5\n1;6;2,5;0.97;1,125\n"
    found = applied(text, ["1,125", "2,5", "2,5"], task="classification")
    assert found == ["2,5", "1,125", "2,5"]


def test_full_width_letters_and_digits_are_read(applied):
    def wide(text):
        return "".join(chr(ord(sign) + 0xFEE0) for sign in text)

    text = f"id,x,decision\n0,{wide('5')},{wide('12.5')}\n1,6,{wide('Drop')}\n"
    assert applied(text) == [12.5, Y[2]]


def test_an_empty_workbook_is_called_empty(applied):
    with pytest.raises(ap.InputError, match="is empty"):
        applied("", name="queue.xlsx")
