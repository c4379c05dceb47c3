"""Text, vectors and images through the commands: in JSON Lines, Parquet folders and folders."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from data.test_free_text import news
from PIL import Image

import apportion as ap

pytestmark = pytest.mark.usefixtures("command")


@pytest.fixture
def valued(command):
    def valued(line):
        command(f"value {line} --out values.npz")
        return ap.load("values.npz")

    return valued


def table(rows=24, seed=0):
    (X, y), rng = news(rows, seed), np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, rows), "D")
    vectors = rng.integers(0, 999, (rows, 3)) / 8
    return X.assign(size=rng.integers(0, 9999, rows) / 1000, day=days.astype(str), y=y).assign(
        v=vectors.tolist(), shop=np.resize([3, 11, 20], rows)
    )


def write_lines(name, objects):
    Path(name).write_text("".join(f"{json.dumps(one)}\n" for one in objects))


def pictures(folder, count=12, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 128, (count, 5, 5), dtype=np.uint8)
    for number, one in enumerate(pixels):
        Path(folder, label := ["01", "light"][2 * number >= count]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(one + 99 * (label != "01") * np.uint8(1)).save(
            Path(folder, label, f"{seed}-{number:02}.PNG")
        )


@pytest.mark.parametrize("dates", [True, False])
def test_every_format_gives_the_frames_values(valued, dates):
    frame = table() if dates else table().drop(columns="day")
    frame.to_csv("t.csv", index=False)
    write_lines("t.jsonl", frame.to_dict("records"))
    Path("t.jsonl.gz").write_bytes(
        gzip.compress(b"\xef\xbb\xbf\r\n" + Path("t.jsonl").read_bytes())
    )
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for start in 0, 12:
        frame[start : start + 12].to_parquet(f"parts/part-{start}.parquet")
    frame.to_parquet("shops", partition_cols=["shop"])
    expected = ap.value_data(frame.drop(columns="y"), frame["y"]).values
    for name in "t.csv", "t.jsonl", "t.jsonl.gz", "parts":
        assert valued(f"{name} --label y").values == pytest.approx(expected)
    assert sorted(valued("shops --label y").values) == pytest.approx(sorted(expected))
    assert valued("t.jsonl.gz --label y").ids[0] == 2


def test_json_lines_as_people_write_them(valued):
    write_lines(
        "t.jsonl",
        [
            {"id": 2**64 + 1, "meta": {"size": 1.5}, "say": "\ud83d hi", "y": 1},
            {"id": 2**64 + 2, "meta": {"size": "2"}, "y": "1"},
            {"id": 2**64 + 3, "meta": {"size": None}, "say": "no", "y": 0},
        ],
    )
    result = valued("t.jsonl --label y --id id --text SAY")
    assert result.ids.tolist() == [str(2**64 + n) for n in (1, 2, 3)]
    assert result.origin["features"] == ["meta.size", "say"]


@pytest.mark.parametrize("line", ['{"x": 1, "y": ', "[1, 2]", '{"x": 1, "y": 0} {"x": 2, "y": 0}'])
def test_a_broken_line_is_named(command, line):
    Path("t.jsonl").write_text(f'{{"x": 1, "y": 0}}\n\n{line}\n')
    assert "Line 3 of t.jsonl" in command("value t.jsonl --label y", 1)


def test_a_folder_of_different_tables_is_refused(command):
    Path("parts").mkdir()
    assert "without images or Parquet" in command("value parts --label y", 1)
    table().to_parquet("parts/train.parquet")
    table().drop(columns="v").to_parquet("parts/z.parquet")
    assert "has the column 'v'" in command("value parts --label y", 1)
    table().to_parquet("parts/test.parquet")
    assert "training and test files" in command("value parts --label y", 1)


def test_the_remedy_for_short_text_works(command):
    frame = pd.DataFrame({"word": [f"w{n}{'ab'[n % 2] * 3}" for n in range(30)], "y": [0, 1] * 15})
    assert "--text word" in command("value t.csv --label y", 1, t=frame)
    assert "free text" in command("value t.csv --label y --text word")


def test_a_folder_of_images(command, valued):
    pictures("set/train")
    for stray in "notes.txt", "01/.DS_Store", "01/._0-00.PNG":
        Path("set/train", stray).write_text("no image")
    Path("set/train/01/loop").symlink_to("..")
    assert "Skipped 3 files" in command("value set/train")
    with pytest.warns(UserWarning, match="Skipped 3 files"):
        X, y = ap.read_images("set/train")
    result = valued("set/train")
    assert result.ids.tolist() == X.index.tolist()
    assert set(y) == {"01", "light"}
    assert np.array_equal(result.values, ap.value_data(X, y).values)
    assert "no classes" in command("value set", 1)
    Path("set/train/light/x.jpg").write_text("no image")
    assert "'light/x.jpg'" in command("value set/train", 1)


def test_paths_start_at_the_table_and_stay_as_typed(valued):
    pictures("set")
    Path("set/01/0-00.PNG").rename("set/01/0 at 9\N{NARROW NO-BREAK SPACE}AM.png")
    X, y = ap.read_images("set")
    pd.DataFrame({"image": X.index, "y": y}).to_csv("set/list.csv", index=False)
    assert np.array_equal(valued("set/list.csv --label y").values, ap.value_data(X, y).values)


def test_a_stream_of_folders(command):
    for seed, name in enumerate(["test", "monday", "tuesday"]):
        pictures(name, seed=seed)
    command("stream s.npz monday --test test")
    command("stream s.npz tuesday")
    test, *batches = map(ap.read_images, ["test", "monday", "tuesday"])
    X, y = map(pd.concat, zip(*batches, strict=True))
    tiered = ap.value_data(X, y, *test, tiers=np.arange(24) // 12)
    assert ap.load("s.npz").history().values == pytest.approx(tiered.values)


def test_a_stream_remembers_its_text(command):
    def words(start):
        return pd.DataFrame({"code": range(start, start + 8), "y": [0, 1] * 4})

    command("stream s.npz a.csv --label y --test t.csv --text code", a=words(100), t=words(200))
    command("stream s.npz b.csv --text code", b=words(300))
    command("stream s.npz c.csv", c=words(400))
    assert ap.load("s.npz").problem.coding.encoding.kinds == {"code": "text"}
    assert "would change every value" in command("stream s.npz c.csv --embed other", 1)


def test_an_object_that_is_sometimes_null_is_no_column(valued):
    write_lines("a.jsonl", [{"m": {"x": n * n / 7} if n else None, "y": n % 2} for n in range(12)])
    assert valued("a.jsonl --label y").origin["features"] == ["m.x"]
