"""Text files as people save them give the clean file's frame, or a message with the cause."""

import gzip
from types import SimpleNamespace

import pandas as pd
import pyarrow.csv
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apportion.core.errors import InputError
from apportion.files.options import ReadOptions, Roles
from apportion.files.reading import read_tables

CLEAN = """\
day,amount,city,label
2024-01-02,1234.5,Zürich,yes
2024-02-13,-0.25,"Paris, TX",no
2024-03-04,17.125,Rome,yes
"""
EXPECTED = {
    "day": pd.to_datetime(["2024-01-02", "2024-02-13", "2024-03-04"]).tolist(),
    "amount": [1234.5, -0.25, 17.125],
    "city": ["Zürich", "Paris, TX", "Rome"],
}
GERMAN = """\
day;amount;city;label
02.01.2024;1.234,5;Zürich;yes
13.02.2024;-0,25;Paris, TX;no
04.03.2024;17,125;Rome;yes
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")

    def read(train, test=None, *, name="train.csv", named=None, by_period=False, **options):
        for path, content in (folder / name, train), (folder / "test.csv", test or ""):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        roles = Roles("label", named or {}, tiers_by_period=by_period)
        return read_tables(
            folder / name, test and folder / "test.csv", roles, ReadOptions(**options)
        )

    return read


def one_column(cells, separator=";"):
    return f"x{separator}label\n" + "".join(f'"{cell}"{separator}a\n' for cell in cells)


def with_role(cells):
    return "x,role,label\n" + "".join(f"1,{cell},a\n" for cell in cells)


SAVED = {
    "clean": CLEAN,
    "german": GERMAN,
    "french": GERMAN.replace("1.234", "1\u202f234"),
    "tabs": GERMAN.replace(";", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("yes\n", "yes\n\n,,,\n   \n"),
    "title": "Sales,,,\n,,,\n" + CLEAN,
    "comments": "# Exported: today\n# Label: yes or no\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "two header rows": "When,What,,\n" + CLEAN,
    "repeated header": CLEAN.replace("no\n", "no\nday,amount,city,label\n"),
    "padded": GERMAN.replace(";", " ; "),
    "padded quotes": CLEAN.replace(",", ", ").replace(",  TX", ", TX"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "label in capitals": CLEAN.replace("label", " LABEL "),
    "no-break space": CLEAN.replace(" ", "\u00a0"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("way", SAVED)
def test_saved_files_give_the_clean_frame(read, way):
    train = read(SAVED[way]).train
    assert train.X.to_dict("list") == EXPECTED
    assert train.y.tolist() == ["yes", "no", "yes"]


def test_gzip_and_a_stated_encoding(read):
    packed = gzip.compress(CLEAN.encode("cp1252"))
    assert read(packed, name="t.csv.gz", encoding="cp1252").train.X.to_dict("list") == EXPECTED
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").train.X.to_dict("list") == EXPECTED


def test_rows_carry_their_true_line(read):
    contents = read('Title\n\n"x\ny",label\n1,"a\nb\nc"\n\n  \n2,a\n,\n3,b\n')
    assert contents.train.X.index.name == "line"
    assert contents.train.X["x y"].to_dict() == {5: 1, 10: 2, 12: 3}
    assert "Line 3" in contents.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "read as UTF-8 unless encoding="),
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("x,label\n", "no rows"),
        ("x,lable\n1,a\n", "no column 'label'. Did you mean 'lable'"),
        ("x,x,label\n1,2,a\n", "several columns named 'x'"),
        ('x,label\n1,"a\nb"\n1,5,a\n', "has 2 cells between commas, and line 4 has 3"),
        ('x,label\n1,a\n2,"b\n3,a\n', "Line 3 .* quote that never closes"),
        (",x,label\n0,1,a\n", "values under no name, in its column1"),
        ("label\na\nb\n", "no columns left"),
        (one_column(["1.234", "12"]), "'1.234' in line 2 .* decimal='point' or"),
        (one_column(["1,234", "12"], ","), "'1,234' in line 2 .* decimal='point' or"),
        (one_column(["01/02/2024"]), "'dmy' for 01 February 2024 or .*'mdy' for 02 January"),
        (one_column(["13/01/2024", "14/01/2024", "01/15/2024"]), "'01/15/2024' in line 4"),
        (one_column(["2024-01-02", "2024-02-30", "2024-03-01"]), "'2024-02-30' in line 3"),
    ],
)
def test_refusals_name_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_cut_gzip_file_is_refused(read):
    with pytest.raises(InputError, match="no whole gzip"):
        read(gzip.compress(CLEAN.encode())[:-9], name="t.csv.gz")


def test_a_file_beyond_memory_is_refused_as_it_unpacks(read, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100_000))
    with pytest.raises(InputError, match="GB of memory"):
        read(gzip.compress(b"x,label\n" + b"1,a\n" * 100_000), name="t.csv.gz")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "12,000"], [1234.5, 12000]),
        (["1.234.567", "12.000"], [1234567, 12000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["0.123", "1.234"], [0.123, 1.234]),
        (["(2.5)", "3-", "\u22124", "+5", "1e-3"], [-2.5, -3, -4, 5, 0.001]),
        (["$1.5", "-$2", "$-3", "4", "($5)"], [1.5, -2, -3, 4, -5]),
        (["1,5 €", "2 €"], [1.5, 2]),
        (["USD 12.50", "USD 1,300.00", "USD -2"], [12.5, 1300, -2]),
        (["EUR 1,5", "-EUR 2", "(EUR 3)", "4 EUR"], [1.5, -2, -3, 4]),
        (["R$ 1,5", "R$2"], [1.5, 2]),
        (["2 años", "3 años"], [2, 3]),
        (["12%", "7.5%"], [12, 7.5]),
        (["3 kg", "4.5 kg"], [3, 4.5]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
    ],
)
def test_spellings_of_numbers(read, cells, numbers):
    assert read(one_column(cells)).train.X["x"].tolist() == numbers


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_every_float_is_read_exactly(read, numbers, comma):
    cells = [repr(number).replace(".", "," if comma else ".") for number in numbers]
    train = read(one_column(cells), decimal="comma" if comma else "point").train
    assert train.X["x"].tolist() == numbers


def test_a_doubtful_mark_is_settled_by_the_option_the_format_or_other_numbers(read):
    def first(*files, **options):
        return read(*files, **options).train.X["x"].iloc[0]

    assert first(one_column(["1.234"]), decimal="comma") == 1234
    assert first(one_column(["1.234"], ",")) == 1.234
    assert first('x,z,label\n1.234,"0,5",a\n') == 1234
    assert first("x;z;label\n1.234;0,5;a\n") == 1234
    assert first(one_column(["1.234"]), one_column(["2.5"])) == 1.234


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("31/01/2024", "2024-01-31"),
        ("1/31/2024 1:05 PM", "2024-01-31 13:05"),
        ("1/31/99 12:05:01 am", "1999-01-31 00:05:01"),
        ("2024/1/31", "2024-01-31"),
        ("31-Jan-24", "2024-01-31"),
        ("Wed, September 4th, 2024", "2024-09-04"),
        ("20141013T000000", "2014-10-13"),
        ("20141013T233005+0100", "2014-10-13 22:30:05"),
        ("2024-07", "2024-07-01"),
        ("2024-01-31T23:30:00.5-05:00", "2024-02-01 04:30:00.5"),
    ],
)
def test_spellings_of_dates(read, cell, moment):
    assert read(one_column([cell, "NA"])).train.X["x"].tolist() == [pd.Timestamp(moment), pd.NaT]


def test_a_date_order_comes_from_both_files_or_the_option(read):
    train = one_column(["01/02/2024"])
    assert read(train, one_column(["01/13/2024"])).train.X["x"].iloc[0].month == 1
    assert read(train, date_order="dmy").train.X["x"].iloc[0].month == 2


def test_periods_use_the_day_where_a_row_was_recorded(read):
    train = read(with_role(["2024-01-31T23:30-05:00"]), named={"tiers": "role"}, by_period=True)
    assert train.train.named["tiers"].iloc[0].day == 31


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "EU", "?"],
        ["02139", "10001"],
        ["1st", "2nd"],
        ["SKU 12", "SKU 13"],
        ["CAD001", "CAD002"],
        ["5 kg", "3 g"],
        ["1.2.3", "1.2.4"],
    ],
)
def test_text_that_is_no_quantity_stays(read, cells):
    assert read(one_column(cells)).train.X["x"].tolist() == cells


def test_words_for_missing_are_missing_among_numbers(read):
    assert read(one_column(["1", "?", "NA", "", "n/a"])).train.X["x"].isna().sum() == 4


def test_stray_text_stands_out_among_respelled_numbers(read):
    assert read(one_column(["1,5", "2,5", "tbd"])).train.X["x"].tolist() == ["1.5", "2.5", "tbd"]


@pytest.mark.parametrize("keyword", ["ids", "groups", "tiers"])
@pytest.mark.parametrize("cells", [["007", "7", "12"], ["NA", "1", "2"], ["1.1", "1.10", "1e3"]])
def test_names_stay_as_typed(read, keyword, cells):
    assert read(with_role(cells), named={keyword: "ROLE"}).train.named[keyword].tolist() == cells


def test_padded_numbers_order_their_tiers(read):
    tiers = read(with_role(["010", "9", "02"]), named={"tiers": "role"}).train.named["tiers"]
    assert tiers.cat.ordered
    assert tiers.cat.categories.tolist() == ["02", "9", "010"]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["007", "7"], ["007", "7"]),
        (["NA", "1", "2"], ["NA", "1", "2"]),
        (["1", "1.0", "2"], [1, 1, 2]),
        (["1,5", "2,25"], [1.5, 2.25]),
        (["TRUE", "false"], [True, False]),
    ],
)
def test_labels(read, cells, labels):
    assert read("x;label\n" + "".join(f"1;{c}\n" for c in cells)).train.y.tolist() == labels


def test_the_test_file_follows_the_training_file(read):
    contents = read("Code,n,label\nA,1,1\n7,2,x\n", "LABEL; N ;extra;code\n1;2,5;?;7\n")
    assert contents.test.X.to_dict("list") == {"Code": ["7"], "n": [2.5]}
    assert contents.test.y.tolist() == ["1"]
    with pytest.raises(InputError, match=r"test\.csv has no column 'n'"):
        read("x,n,label\n1,2,a\n", "x,label\n1,a\n")
    with pytest.raises(InputError, match="other units"):
        read(one_column(["3 kg"]), one_column(["3 g"]))


def test_levels_with_numbers_stay_as_typed_in_both_files(read):
    sizes = ["512 GB", "256 GB", "1 TB"] * 4
    contents = read(one_column(sizes), one_column(["512 GB", "small", "small"] * 3))
    assert contents.train.X["x"].tolist() == sizes
    assert contents.test.X["x"].iloc[0] == "512 GB"
    assert not contents.notes
    stars = ["1 star", "2 stars", "3 stars"] * 3
    assert read("x;label\n" + "".join(f"1;{c}\n" for c in stars)).train.y.tolist() == stars


def test_times_of_day(read):
    times = read(one_column(["09:30", "1:05 PM", "NA"])).train.X["x"]
    assert times.tolist() == [pd.Timedelta("9.5h"), pd.Timedelta("13h5min"), pd.NaT]
    assert read(one_column(["09:30", "45:10"])).train.X["x"].tolist() == ["09:30", "45:10"]


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1),
    st.sampled_from(["{}", "${}", "€ {}", "{}\u00a0€", "{} kg", "{}%"]),
    st.sampled_from([",.", ".,", "\u202f,", "'."]),
)
def test_dressed_numbers_are_read_exactly(read, cents, dress, marks):
    spelled = (f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents)
    train = read(one_column(map(dress.format, spelled))).train
    assert train.X["x"].tolist() == [cent / 100 for cent in cents]


def reviews(opening, closing, span):
    cells = ["good"] * 120
    cells[9], cells[9 + span] = opening, closing
    return "x,review,label\n" + "".join(f"{n},{cell},a\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("closing", "span"), [('12" pipe', 80), ('12" pipe', 1), ('"Paris, TX"', 3), ('pipe, 12"', 80)]
)
def test_a_stray_quote_swallows_no_rows(read, closing, span):
    with pytest.raises(InputError, match=f"Line 11 .* runs on to line {11 + span},"):
        read(reviews('"Best in town', closing, span))


def test_a_stray_quote_in_the_header_swallows_no_rows(read):
    with pytest.raises(InputError, match=r"Line 1 .* runs on to line 3,"):
        read('label,"note\na,good\nb,12" pipe\na,bad\n')


@pytest.mark.parametrize(
    "cell",
    ['a 12" pipe,\n"new"', "1 Main St, Apt 4\nParis, TX", "one, two, three\n" * 20, "a,b,c\nd,e,f"],
)
def test_quoted_cells_may_hold_lines(read, cell):
    quoted = '"' + cell.replace('"', '""') + '" '
    cells = read(reviews(quoted, '12" pipe', 80)).train.X["review"]
    assert (len(cells), cells.iloc[9], cells.iloc[89]) == (120, cell.strip(), '12" pipe')


@pytest.mark.parametrize("blank", ["\n", " \n", ",\n"])
def test_blank_lines_cost_no_cells(read, monkeypatch, blank):
    parsed, parse = [], pyarrow.csv.read_csv
    monkeypatch.setattr(
        "pyarrow.csv.read_csv", lambda f, *a: parsed.append(f.size()) or parse(f, *a)
    )
    gap = blank * 50_000
    train = read(f'x,label\n{gap}1,"a\nb"\n2,a\n{gap}3,b\n\n4,b\n{gap}').train
    assert train.X["x"].to_dict() == {50_002: 1, 50_004: 2, 100_005: 3, 100_007: 4}
    assert parsed[0] < 100


@pytest.mark.parametrize("rows", ["1.5,7,label\n2.5,8,label\n", "1,1,a\n2,3,a\n", "u,v,a\nu,v,b\n"])
def test_a_missing_header_is_named_as_the_cause(read, rows):
    with pytest.raises(InputError, match=r"Line 1 .* no header.* header=False"):
        read(rows)


def test_names_may_look_like_values(read):
    assert list(read("2019,2020,400.5,label\n1,2,3,a\n").train.X) == ["2019", "2020", "400.5"]
    assert list(read("x,label\n1,label\n2,other\n").train.X) == ["x"]
    assert list(read("1.5,7,label\n2.5,8,label\n", header=True).train.X) == ["1.5", "7"]


def test_a_header_above_rows_that_spill(read):
    text = "label,text,,,\nham,hi,,,\nspam,win,a,big,prize\nham,ok,,,\n"
    with pytest.raises(InputError, match="in its column3, first in line 3"):
        read(text)
    with pytest.raises(InputError, match="Did you mean 'lable'"):
        read(text.replace("label", "lable"))


def test_durations(read):
    cells = ["26:00:00", "1 day, 2:00:00", "2 days 00:30:00", "-1 days +23:00:00", "0:00:00"]
    spans = read(one_column(cells)).train.X["x"]
    assert (spans / pd.Timedelta("1h")).tolist() == [26, 26, 48.5, -1, 0]


def test_ids_keep_their_characters_and_owners_their_looks(read):
    cells = ["Zo\u00eb", "Zoe\u0308", "a\u00a0b"]
    assert read(with_role(cells), named={"ids": "role"}).train.named["ids"].tolist() == cells
    looks = ["Zo\u00eb", "Zo\u00eb", "a b"]
    assert read(with_role(cells), named={"groups": "role"}).train.named["groups"].tolist() == looks


def test_refusals_of_several_columns_come_in_one_message(read):
    with pytest.raises(InputError) as refusal:
        read("n;day;role;label\n1.234;01/02/2024;03/04/2024;1,234\n", named={"tiers": "role"})
    lines = str(refusal.value).splitlines()
    assert [line.split("'")[1] for line in lines] == ["n", "day", "label", "role"]
    with pytest.raises(InputError, match=r"no column 'a'.*\n.*no column 'b'"):
        read("a,b,c,label\n1,2,3,x\n", "c,label\n3,x\n")
