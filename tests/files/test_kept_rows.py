"""Copies of every format, with rows dropped and labels changed."""

import datetime
import gzip
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apportion import InputError
from apportion.files.kept_rows import Source, digest
from apportion.files.options import ReadOptions, Roles


def copied(path, dropped, labels, out=None, label="y", **options):
    source = Source(path, Roles(label), ReadOptions(**options), digest(path))
    keep = ~np.isin(np.arange(len(source.rows().y)), dropped)
    source.write(out := out or path.with_name(f"out-{path.name}"), keep, labels)
    return out


CELLS = st.sampled_from(["a", " b ", '"c"', '"d{s}e"', '"f""g"', '"h{n}{n}i"', 'j"k', "é", "1.50"])
ROWS = st.tuples(
    CELLS, CELLS, st.sampled_from(["p", '"p"', " p  "]), st.integers(0, 2), st.booleans()
)


@given(
    st.lists(ROWS, min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(0, 2),
    st.booleans(),
)
def test_text_differs_only_where_it_must(tmp_path_factory, rows, separator, end, place, ended):
    def line(cells, label):
        cells = [cell.format(s=separator, n=end) for cell in cells]
        return separator.join([*cells[:place], label, *cells[place:]]) + end

    rows = [*rows, ("z", "z", "p", 0, False)]
    before = after = f"\ufeffA title{end}{end}" + line(["u", "v"], "y")
    for *cells, label, fate, gap in rows:
        before += line(cells, label) + end * gap
        after += [line(cells, label), line(cells, label.replace("p", "new")), ""][fate] + end * gap
    path = tmp_path_factory.mktemp("text") / "t.csv"
    path.write_bytes(before.removesuffix(end * ended).encode())
    dropped = [number for number, row in enumerate(rows) if row[3] == 2]
    labels = {number: "new" for number, row in enumerate(rows) if row[3] == 1}
    assert copied(path, dropped, labels).read_bytes() == after.removesuffix(end * ended).encode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x,y\n1,p\n", 'x,y\n1,"a,""b"\n'),
        ("x,y\n1, p\n", 'x,y\n1,"a,""b"\n'),
        ('w, x, y\n0, "1,2", p\n', 'w, x, y\n0, "1,2", "a,""b"\n'),
        (",x,,y\n,1,,p", ',x,,y\n,1,,"a,""b"'),
    ],
)
def test_a_label_that_needs_quotes(tmp_path, before, after):
    (path := tmp_path / "t.csv").write_text(before)
    assert copied(path, [], {0: 'a,"b'}).read_text() == after


def test_the_first_line_without_a_header_in_another_encoding(tmp_path):
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress("é;1\nb;2\nc;3\n".encode("cp1252")))
    options = {"label": "column1", "header": False, "encoding": "cp1252"}
    out = copied(path, [2], {0: "b", 1: "é"}, **options)
    assert gzip.decompress(out.read_bytes()) == "b;1\né;2\n".encode("cp1252")
    with pytest.raises(InputError, match="cannot hold the label '猫'"):
        copied(path, [], {0: "猫"}, tmp_path / "no.gz", **options)
    assert not (tmp_path / "no.gz").exists()


def test_json_lines(tmp_path):
    lines = [
        '{"t": "\\"y\\": 1", "v":[1.0,2e0] ,"m" : { "y":"a" },"y":1}\r\n',
        "\n",
        '{"y": 0, "m": {"y": "é"}, "t": "", "v": [0, 0]}\n',
        '{"y": 1, "m": {"y": "a"}, "t": "x", "v": [1, 1]}',
    ]
    (path := tmp_path / "t.jsonl").write_bytes("".join(lines).encode())
    expected = lines[0].replace('"y":1}', '"y":0}') + "\n" + lines[3]
    assert copied(path, [1], {0: 0}).read_bytes() == expected.encode()
    out = copied(path, [], {0: "é"}, label="m.y")
    assert out.read_bytes() == "".join(lines).replace('"a"', json.dumps("é"), 1).encode()


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string(), True)], ids=str
)
def test_parquet_keeps_its_types(tmp_path, kind):
    y = pa.array(["b", "a", "b"]).cast(kind)
    pq.write_table(pa.table({"y": y, "v": [[1.0], [2.0], [3.0]]}), path := tmp_path / "t.parquet")
    found = pq.read_table(copied(path, [1], {0: "c"}))
    assert found.schema == pq.read_schema(path)
    assert found.to_pydict() == {"y": ["c", "b"], "v": [[1.0], [3.0]]}


@pytest.mark.parametrize("partition", ["y", "month"])
def test_a_folder_of_parquet_files(tmp_path, partition):
    frame = pd.DataFrame({"x": range(4), "month": [1, 1, 2, 2], "y": ["a b", "a b", "c", "c"]})
    frame.to_parquet(tmp_path / "in", partition_cols=[partition], basename_template="{i}.parquet")
    found = pd.read_parquet(copied(tmp_path / "in", [1], {2: "a b"})).sort_values("x")
    assert found[["x", "month", "y"]].values.tolist() == [[0, 1, "a b"], [2, 2, "a b"], [3, 2, "c"]]


def test_a_folder_of_images(tmp_path):
    def contents(folder):
        return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*.png")}

    names = ["cat/1.png", "cat/2.png", "cat/old/3.png", "dog/1.png"]
    for name in names:
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    out = copied(tmp_path / "in", [1], {0: "dog", 2: "fox"}, label=None)
    moved = {"dog/1-2.png": names[0], "fox/old/3.png": names[2], "dog/1.png": names[3]}
    assert contents(out) == moved
    with pytest.raises(InputError, match="cannot name a subfolder"):
        copied(tmp_path / "in", [], {0: "../in/dog"}, tmp_path / "other", label=None)
    assert contents(tmp_path / "in") == dict(zip(names, names, strict=True))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out-in"]


def test_arrays(tmp_path):
    np.savez(path := tmp_path / "t.npz", X_train=np.eye(3), y_train=list("aba"), y=[1])
    with np.load(copied(path, [1], {0: "longer"}, label=None)) as found:
        assert found["y_train"].tolist() == ["longer", "a"]
        assert found["X_train"].tolist() == [[1, 0, 0], [0, 0, 1]]


def test_a_workbook_keeps_its_other_cells(tmp_path):
    book, day = openpyxl.Workbook(), datetime.datetime(2024, 1, 31)
    book.create_sheet("notes")["A1"] = "mine"
    sheet = book.active
    rows = [["Title"], ["code", "day", "y"], ["a", day, 1], [None, day, 2], [], ["007", day, 1]]
    for row in [*rows, ["=x", day, 2], ["e", day, 2]]:
        sheet.append([None, *row])
    sheet["B7"].data_type, sheet["C6"].number_format, sheet["B6"].hyperlink = "s", "d mmm", "a.txt"
    sheet.merge_cells("B3:B4")
    book.save(path := tmp_path / "t.xlsx")

    found = openpyxl.load_workbook(copied(path, [0, 4], {1: "1", 2: "3"}))
    assert [row[1:] for row in found.active.values] == [
        ("Title", None, None),
        ("code", "day", "y"),
        ("a", day, 1),
        (None, None, None),
        ("007", day, 3),
        ("=x", day, 2),
    ]
    assert (found.active["C5"].number_format, found.active["B6"].data_type) == ("d mmm", "s")
    assert found.active["B5"].hyperlink.target == "a.txt"
    assert found["notes"]["A1"].value == "mine"
    assert pd.read_csv(copied(path, [0], {1: "1"}, tmp_path / "t.csv")).y.tolist() == [1, 1, 2, 2]


def test_a_file_that_changed_is_not_copied(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n1,a\n2,b\n")
    source = Source(path, Roles("y"), ReadOptions(), digest(path))
    path.write_text("x,y\n2,b\n1,a\n")
    with pytest.raises(InputError, match="changed"):
        source.write(tmp_path / "out.csv", np.array([True, False]), {})
    assert list(Path(tmp_path).iterdir()) == [path]
