import datetime
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import apportion as ap
from apportion.core import storage


def valued(**options):
    X, y = np.arange(12.0).reshape(6, 2) ** 2, [0, 1, 0, 1, 1, 0]
    return ap.value_data(X[:4], y[:4], X[3:], y[3:], **options)


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "NA", "=1+1", "é\0"],
        [10, 20, 2**60, 40],
        [1, "1", 2.5, ("a", 1)],
        pd.date_range("2024-01-01", periods=4, tz="UTC"),
        [datetime.date(2024, 1, day) for day in range(1, 5)],
    ],
)
def test_a_saved_result_opens_whole(tmp_path, ids):
    result = valued(ids=ids, tiers=["b", "b", "a", "a"], tier_order=["b", "a"])
    result.save(tmp_path / "run.npz")
    again = ap.load(tmp_path / "run.npz")
    np.testing.assert_equal(again.state(), result.state())
    assert again.to_frame().index.tolist() == list(ids)
    assert [path.name for path in tmp_path.iterdir()] == ["run.npz"]


DAYS = pd.Series(pd.date_range("2024-02-01", periods=8, freq="11D", unit="ns"))


@pytest.mark.parametrize(
    "tiers",
    [
        pd.qcut(np.arange(8) / 3, 3),
        pd.cut(range(8), [0, 4, 8], right=False),
        pd.cut(range(8), [-np.inf, 4, np.inf]),
        pd.qcut(DAYS, 3),
        pd.qcut(DAYS.dt.tz_localize("Europe/Paris"), 3),
        pd.qcut(DAYS - DAYS[0], 3),
        DAYS.dt.to_period("M"),
        DAYS.dt.to_period("Q-NOV"),
        DAYS.dt.to_period("W"),
    ],
)
def test_intervals_and_periods_are_stored_as_tiers(tmp_path, tiers):
    rows = np.arange(16.0).reshape(8, 2) ** 2, np.arange(8) % 2
    names, path = list(dict.fromkeys(tiers)), tmp_path / "stored.npz"

    def again(made):
        made.save(path)
        return ap.load(path)

    stream = ap.Stream(*rows)
    for name in names:
        stream.append(*rows, tier=name)
    dynamic = again(ap.Dynamic(*rows, *rows, tiers=tiers))
    for result in (
        again(ap.value_data(*rows, *rows, tiers=tiers)),
        again(ap.value_cells(*rows, *rows, tiers=tiers, budget=400)),
        again(stream).history(),
        dynamic.add(rows[0][0], 1, tiers=names[0]),
    ):
        assert result.tier_names.tolist() == names
        assert list(map(str, result.tier_names)) == list(map(str, names))


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    path = tmp_path / "run.npz"
    storage.save(path, "valuation", 99, {})
    with pytest.raises(ap.InputError, match="format version 99"):
        ap.load(path)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(ap.InputError, match="damaged"):
        ap.load(path)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write_half():
        with storage.replacing(tmp_path / "old") as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "old").write_text("whole")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_a_result_is_frozen_and_readable():
    result = valued(ids=list("abcd"), tiers=[1, 1, 2, 2])
    with pytest.raises(ValueError, match="read-only"):
        result.values[0] = 1
    assert "Valuation of 4 players (shapley, knn)" in repr(result)
    assert "1 of the 3 test rows also appear in training" in repr(result)
    assert result.counts["test rows in training"] == 1


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import apportion", {"numpy"}),
        (
            "import apportion as ap; ap.value_data([[0], [1], [3]], [0, 1, 1])",
            {"pandas", "sklearn"},
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, unwanted):
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not unwanted & set(loaded)


def test_code_is_refused_where_the_file_takes_none(tmp_path):
    valued().save(tmp_path / "run.npz")
    with pytest.raises(ap.InputError, match="takes no model"):
        ap.load(tmp_path / "run.npz", model=ap.KNN())


@dataclass
class Circle:
    TAG = "round"
    radius: float


@dataclass
class Square:
    TAG = "angular"
    radius: float


@dataclass
class Drawing:
    shapes: Sequence[Circle | Square]
    by_layer: Mapping[int, Circle | Square]
    table: Any = None
    width: range = range(3)


def test_a_dataclass_is_rebuilt_from_its_annotations(tmp_path):
    def again(drawing):
        storage.save(tmp_path / "d.npz", "drawing", 1, storage.to_state(drawing))
        return storage.from_state(Drawing, storage.load(tmp_path / "d.npz", "drawing", 1))

    drawing = Drawing((Square(1), Circle(2)), {7: Circle(3)}, width=range(9))
    assert again(drawing) == drawing
    frame = pd.DataFrame({("a", 1): pd.Categorical(["x", "y"]), 2: DAYS[:2]})
    pd.testing.assert_frame_equal(again(replace(drawing, table=frame)).table, frame)
    assert (again(replace(drawing, table=csr_array(np.eye(3)))).table == np.eye(3)).all()
    older = storage.to_state(drawing, "width")
    assert storage.from_state(Drawing, older) == replace(drawing, width=range(3))
