"""Ordinary tables and their faults, through the commands. A remedy works when it is followed."""

import datetime
import os
import re
import uuid
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from apportion.cleaning import pruning

ROWS = 36


def rows(seed=0, **columns):
    x = np.random.default_rng(seed).integers(-900, 900, ROWS)
    cycled = {name: np.resize(cells, ROWS) for name, cells in columns.items()}
    return pd.DataFrame({"x": x, "y": np.where(x > 0, "a", "b"), **cycled})


@pytest.mark.parametrize(
    ("column", "first", "later"),
    [
        ("c", ["1.10", "beta", "rc"], ["1.10"]),
        ("c", ["true", "false", "maybe"], ["true", "false"]),
        ("c", ["007", "12"], ["12"]),
        ("c", ["1 bed", "2 bed", "studio"], ["1 bed", "2 bed"]),
        ("c", ["31/01/2024", "02/03/2024"], ["04/03/2024"]),
        ("c", ["1.234,5", "900,25", "2.000"], ["1.234", "950"]),
        ("c", ["1", "2", "5"], ["NA"]),
        ("y", ["true", "false", "maybe"], ["true", "false"]),
        ("y", ["1.10", "beta", "rc"], ["1.10"]),
    ],
)
def test_a_later_batch_is_read_as_if_it_stood_in_the_first_file(command, column, first, later):
    a, b, test = (rows(seed, **{column: cells}) for seed, cells in enumerate([first, later, first]))
    both = pd.concat([a.assign(batch=0), b.assign(batch=1)])
    command("value both.csv --label y --test t.csv --tier batch --out all.csv", both=both, t=test)
    command("stream s.npz a.csv --label y --test t.csv", a=a)
    later_call = "stream s.npz b.csv --out later.csv" + " --force" * (later == ["NA"])
    command(later_call, b=b.rename(columns=str.upper))
    expected = pd.read_csv("all.csv").value[ROWS:].tolist()
    assert pd.read_csv("later.csv").value.tolist() == pytest.approx(expected, abs=1e-12)


def test_a_later_batch_keeps_its_unit_and_may_ignore_more(command):
    a = rows(c=["3 kg", "4 kg"], note=["old"])
    command("stream s.npz a.csv --label y --test a.csv --ignore note", a=a)
    assert "'kg', 'lb'" in command("stream s.npz b.csv", 1, b=rows(1, c=["3 lb"]))
    command("stream s.npz b.csv", b=rows(1, c=["3 kg"]))
    command("stream s.npz b.csv --ignore more", b=rows(2, c=["3 kg"], note=["n"], more=["m"]))


@pytest.mark.parametrize(
    ("name", "cells", "flag"),
    [
        ("Name, full", [f"n{i}" for i in range(ROWS)], "--ignore"),
        ("Name, full", [f"n{i}" for i in range(ROWS)], "--id"),
        ("Name, full", [f"n{i}" for i in range(ROWS)], "--categories"),
        ("diagnosis", [*map(str, range(400, 420)), "V57"], "--categories"),
    ],
)
def test_remedies_work_as_they_are_printed(command, name, cells, flag):
    refusal = command("value a.csv --label y", 1, a=rows(**{name: cells}))
    remedy = re.search(rf"{flag} ('[^']*'|\w+)", refusal)[0]
    assert ("one-hot" in command(f"value a.csv --label y {remedy}")) == (flag == "--categories")


def test_numbers_declared_as_categories_are_no_quantities(command):
    command("value a.csv --label y --categories C --out a.json", a=rows(c=[1, 2, 90]))
    command("value b.csv --label y --out b.json", b=rows(c=["p", "q", "r"]))
    assert pd.read_json("a.json").value.tolist() == pytest.approx(pd.read_json("b.json").value)
    assert "no feature 'y'" in command("value a.csv --label y --categories y", 1)


@pytest.mark.parametrize("gap", ["?", "NaN", "#N/A"])
def test_a_gap_among_numbered_classes_is_a_missing_label(command, gap):
    refusal = command("value a.csv --label y", 1, a=rows(y=["0", "1"] * 10 + [gap]))
    assert f"{gap!r} in line 22" in refusal
    assert f"{gap!r} counts as a class" in command("value a.csv --label y --task classification")


def test_prices_are_a_regression_target(command):
    assert "regression" in command("value a.csv --label y", a=rows(y=np.arange(ROWS) ** 2 * 500))


def test_rows_to_explain_need_no_label_and_bring_their_own_ids(command):
    new = rows(1, name=["007", "008"]).drop(columns="y")
    line = "explain a.csv --label y --model tree --rows 2 --out o.csv"
    command(f"{line} --test new.csv --id name --first X", a=rows(), new=new)
    assert set(pd.read_csv("o.csv", dtype=str).name) == {"007", "008"}
    np.savez("a.npz", X=rows()[["x"]], y=rows().x > 0, X_test=[[0.5]], name=["new"])
    command("explain a.npz --model tree --id name --out o.csv")
    assert set(pd.read_csv("o.csv").name) == {"new"}
    assert "nothing to explain" in command(line, 1, a=rows(y=["a"]))


@pytest.mark.parametrize(
    ("cells", "flags", "status", "shown"),
    [
        (pa.array([b"\xff", b"\xfe"] * 18), "--group c", 0, "fe"),
        (pa.array(np.resize([0.5, 1], ROWS).astype("f2")), "--group c", 0, "2 groups"),
        (pa.array([[1], [2]] * 18), "--group c", 1, "'c' of a.parquet holds collections"),
        (pa.array(np.resize([1, 2], ROWS).astype("m8[s]")), "--tier c --test t.csv", 0, "Tiers"),
        (pa.array([datetime.time(9, i) for i in range(ROWS)]), "", 0, "Standardised 2"),
    ],
)
def test_rare_parquet_types(command, cells, flags, status, shown):
    pq.write_table(pa.table(rows()).append_column("c", cells), "a.parquet")
    assert shown in command(f"value a.parquet --label y {flags} --out o.csv", status, t=rows(1))


def test_a_pruned_sheet_can_be_read_again(command):
    rows(c=["-1,5", "2,25", "-"]).to_excel("a.xlsx", index=False)
    command("prune a.xlsx --label y --out kept.csv")
    assert "filled gaps in 'c'" in command("value kept.csv --label y")


@pytest.mark.slow
def test_a_report_finds_a_declared_category_whatever_its_case(command):
    assert "Wrote" in command("report a.csv --label y --categories c --against C", a=rows(c=[1, 2]))


@pytest.mark.parametrize(("name", "write"), [("a.csv", "to_csv"), ("a.xlsx", "to_excel")])
def test_a_file_without_a_header_keeps_its_first_row(command, name, write):
    getattr(rows(), write)(name, index=False, header=False)
    for label in "y", "a":
        assert "--no-header" in command(f"value {name} --label {label}", 1)
    command(f"value {name} --no-header --label column2 --out o.csv")
    assert pd.read_csv("o.csv").iloc[:, 0].tolist() == list(range(1, ROWS + 1))
    assert f"of {ROWS} rows" in command(f"prune {name} --no-header --label column2 --out k.csv")


def test_rows_that_spill_are_read_under_their_header(command):
    spill = {name: [""] * 9 + ["more"] for name in "abc"}
    rows(**spill).to_csv("a.csv", index=False, header=["x", "y", "", "", ""])
    remedy = re.search(r"--ignore [\w,]+", command("value a.csv --label y", 1))[0]
    assert f"{ROWS} rows" in command(f"value a.csv --label y {remedy}")


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs paths for pipes")
def test_pruning_a_pipe_leaves_the_output_alone(command):
    reader, writer = os.pipe()
    with os.fdopen(writer, "w") as pipe:
        rows().to_csv(pipe, index=False)
    Path("kept.csv").write_text("old")
    with os.fdopen(reader):
        assert "read twice" in command(f"prune /dev/fd/{reader} --label y --out kept.csv", 1)
    assert Path("kept.csv").read_text() == "old"


SAVE = {
    "a.csv": lambda frame: frame.to_csv("a.csv", index=False),
    "a.xlsx": lambda frame: frame.to_excel("a.xlsx", index=False),
    "a.parquet": lambda frame: frame.to_parquet("a.parquet"),
    "a.npz": lambda frame: np.savez("a.npz", X=frame[["x"]], y=frame.x > 0),
}


@pytest.mark.parametrize("name", SAVE)
@pytest.mark.parametrize("saved", [slice(None, None, -1), slice(5)])
def test_a_file_saved_again_during_pruning_is_not_copied(command, monkeypatch, name, saved):
    prune, out = pruning.pruning_of, Path(f"kept{Path(name).suffix}".replace("xlsx", "csv"))
    monkeypatch.setattr(
        pruning, "pruning_of", lambda *given: SAVE[name](rows()[saved]) or prune(*given)
    )
    SAVE[name](rows())
    out.write_text("old")
    assert f"{name} changed" in command(f"prune {name} --label y --out {out}", 1)
    assert out.read_text() == "old"


@pytest.fixture
def keep(monkeypatch):
    """What pruning keeps, since so few rows show no harm."""
    keep, prune = np.arange(ROWS) % 5 > 0, pruning.pruning_of
    monkeypatch.setattr(pruning, "pruning_of", lambda *given: replace(prune(*given), keep=keep))
    return keep


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_accented_ids_and_groups_come_back_as_typed(command, name):
    frame = rows(id=[f"Zoë {n}" for n in range(ROWS)], town=["Zürich", "São Paulo", "서울"])
    SAVE[name](frame)
    command(f"value {name} --label y --id id --out rows.csv")
    assert pd.read_csv("rows.csv").id.tolist() == frame.id.tolist()
    command(f"value {name} --label y --ignore id --group town --out towns.csv")
    assert set(pd.read_csv("towns.csv").town) == set(frame.town)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(100, 100 + 2 * ROWS, 2),
        pd.Index([f"n{n}" for n in range(ROWS)]),
        pd.period_range("2020-01", periods=ROWS, freq="M"),
    ],
)
def test_a_named_index_names_the_rows_and_survives_pruning(command, keep, index):
    frame = rows().set_axis(index.rename("key"))
    frame.to_parquet("a.parquet")
    command("value a.parquet --label y --out o.csv")
    command("value b.csv --label y --out plain.csv", b=frame)
    assert pd.read_csv("o.csv", dtype=str).key.tolist() == list(map(str, index))
    assert pd.read_csv("o.csv").value.equals(pd.read_csv("plain.csv").value)
    command("prune a.parquet --label y --out kept.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet("kept.parquet"), pd.read_parquet("a.parquet")[keep]
    )


QUARTERS = pd.period_range("2023Q4", periods=3, freq="Q")
UUIDS = [uuid.UUID(int=n << 100) for n in range(3)]


@pytest.mark.parametrize(
    ("names", "stored"),
    [
        (QUARTERS, lambda: pa.array(QUARTERS.array)),
        (UUIDS, lambda: pa.array([u.bytes for u in UUIDS], pa.uuid())),
        (list("pqr"), lambda: pa.array(list("pqr"), pa.string_view())),
    ],
)
def test_periods_uuids_and_views_in_every_role(command, keep, names, stored):
    names = list(map(str, names))
    table = pa.table(rows())
    pq.write_table(table.append_column("c", pa.concat_arrays([stored()] * 12)), "a.parquet")
    order = "" if "Q" in names[0] else f"--tier-order {','.join(names)}"
    for flags in "--id c", "--group c", f"--test a.parquet --tier c {order}":
        command(f"value a.parquet --label y {flags} --out o.json")
        written = pd.read_json("o.json", dtype=False)
        assert written["c" if "c" in written else "tier"][:3].tolist() == names
        command(f"value a.parquet --label y {flags} --out o.npz")
    command("value a.parquet --label y")
    command("value a.parquet --label y --categories c")
    command("value a.parquet --label c")
    command("prune a.parquet --label y --ignore c --out kept.parquet")
    whole, kept = pq.read_table("a.parquet"), pq.read_table("kept.parquet")
    assert kept.schema == whole.schema
    assert kept.to_pylist() == list(compress(whole.to_pylist(), keep))
