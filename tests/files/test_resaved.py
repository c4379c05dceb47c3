"""What a spreadsheet may do to a cell, and what it may not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apportion.files.resaved import Lookup, agree, as_text


@pytest.mark.parametrize(
    ("own", "saved"),
    [
        ("0.123456", "0.12"),
        ("1234.5", "1.234,50"),
        ("1,5", "1.5"),
        ("-0.00001234", "-1.23E-05"),
        ("007", "7"),
        ("1234567890123456789", "1.23457E+18"),
        ("1234567890123456789", "1234567890123450000"),
        ("12%", "0.12"),
        ("0.125", "12.50%"),
        ("($1,200)", "-1200"),
        ("-3.5", "\u22123.5"),
        ("-3.5", "3.5-"),
        ("true", "WAHR"),
        ("False", "0"),
        ("2024-01-31", "1/31/24"),
        ("2024-01-31T09:30:15+01:00", "31.01.2024 09:30"),
        ("January 31st, 2024", "January 31st, 2024 "),
        ("31 Jan 2024", "2024-01-31 00:00:00"),
        ("2024-01", "Jan-24"),
        ("2024-01-31", "45322"),
        ("2024-01-31 18:00", "45323"),
        ("Wednesday, January 31, 2024", "45322"),
        ("45322", "2024-01-31"),
        ("1-2", "46389"),
        ("1-2", "2-Jan"),
        ("3/4", "2027-03-04"),
        ("1.5", "01. Mai"),
        ("SEPT2", "2-Sep"),
        ("13:05", "1:05:00 PM"),
        ("NA", ""),
        ("=1+1", "'=1+1"),
        ("two\r\nlines\x07", "two\nlines"),
        ("a" * 40_000, "a" * 32_767),
    ],
    ids=lambda text: text[:20],
)
def test_respellings_agree(own, saved):
    assert agree(saved, own)


@pytest.mark.parametrize(
    ("own", "saved"),
    [
        ("0.123456", "0.13"),
        ("39", "40"),
        ("3.5", "4.5"),
        ("5", "-5"),
        ("123456789", "123456788"),
        ("true", "FALSE"),
        ("cat", "dog"),
        ("cat", ""),
        ("0", ""),
        ("2024-01-31", "1/30/24"),
        ("2024-01-31", "1/31/23"),
        ("2024-01-31", "45323"),
        ("2024-01-31", "1e300"),
        ("room 12", "room 13"),
        ("12 kg", "13 kg"),
        ("12 cats", "12 dogs"),
    ],
)
def test_changes_do_not(own, saved):
    assert not agree(saved, own)


@given(st.floats(-1e9, 1e9), st.sampled_from([".0f", ",.2f", ".2E", ".6g", ".1%"]), st.booleans())
def test_any_number_agrees_with_its_display(number, style, is_german):
    shown = format(number, style)
    shown = shown.translate(str.maketrans(",.", ".,")) if is_german else shown
    assert agree(shown, repr(number))
    assert 1 in Lookup(["word", repr(number)]).rows(shown)


@pytest.mark.parametrize("kind", [np.float64, np.float32, np.int64])
def test_a_column_of_numbers_is_searched_as_its_text_would_be(kind):
    numbers = [0, 1.234, -12.345, 0.052, 1.23, 1234, 52, 1234.567, 1.234e-5, 1e16, 999.999]
    cells = np.array(numbers + [np.nan, np.inf] * (kind is not np.int64)).astype(kind)
    texts = list(map(as_text, cells))
    by_number, by_text = Lookup(cells), Lookup(texts)
    for row, text in enumerate(texts):
        assert row in by_number.rows(text)
        for saved in text, text.replace(".", ","), text.replace(".", ""), text[:3], f"{text}%":
            assert by_number.rows(saved).tolist() == by_text.rows(saved).tolist()
