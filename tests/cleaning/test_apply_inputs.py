"""Decisions and verdicts apply to folders of images and to Arrow's views."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import apportion as ap

ROW = np.arange(40)
LIGHT = (ROW >= 20) | (ROW == 7)


def save_images(folder, brighter=0):
    for row, name in zip(ROW, np.where(LIGHT, "light", "dark"), strict=True):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        grey = int(row + 100 * (row >= 20) + brighter)
        Image.new("L", (4, 4), grey).save(f"{folder}/{name}/{row}.png")


@pytest.mark.slow
def test_the_commands_queue_of_a_folder_applies_to_its_images_alone(command):
    save_images("shades")
    save_images("others", brighter=1)
    command("review shades --holdout 0 --out queue.csv")
    pd.read_csv("queue.csv").assign(decision="relabel").to_csv("queue.csv", index=False)
    X, y = ap.read_images("shades")
    kept, mended = ap.apply(X, y, "queue.csv")
    assert kept.equals(X)
    assert mended[mended != y].to_dict() == {"light/7.png": "dark"}
    with pytest.raises(ap.InputError, match=r"does not match .* its image is"):
        ap.apply(*ap.read_images("others"), "queue.csv")


@pytest.mark.slow
def test_the_librarys_queue_of_a_folder_is_the_commands(command):
    save_images("shades")
    save_images("others", brighter=1)
    command("review shades --holdout 0 --out theirs.csv")
    ap.review(*ap.read_images("shades"), holdout=0).write_queue("queue.csv")
    queue = pd.read_csv("queue.csv")
    assert queue[["path", "image"]].equals(pd.read_csv("theirs.csv")[["path", "image"]])
    Path("shades").rename("moved")
    assert "1 dropped" in command("apply moved q.csv", q=queue.assign(decision="drop"))
    assert "its image is" in command("apply others q.csv", status=1)


DAYS = pd.Series(pd.date_range("2024-01-01", periods=4))
SERIAL = 45292 + np.arange(4)


def test_dates_that_became_counts_of_days_still_name_their_rows():
    X, y = pd.DataFrame({"x": [1, 1, 1, 1]}), list("aabb")
    queue = {"id": [SERIAL[1]], "x": [1], "decision": ["drop"]}
    assert list(ap.apply(X, y, queue, ids=DAYS)[0].index) == [0, 2, 3]
    for own, saved in (DAYS, SERIAL), (SERIAL, DAYS):
        queue = {"id": [1], "day": [saved[1]], "decision": ["drop"]}
        assert list(ap.apply(X.assign(day=own), y, queue)[0].index) == [0, 2, 3]


def test_a_suggested_date_may_have_become_a_count_of_days():
    queue = {"id": [0], "x0": [0], "suggested_label": [SERIAL[2]], "decision": ["relabel"]}
    assert ap.apply(ROW[:4, None], DAYS.astype(str), queue)[1][0] == "2024-01-03"


def test_pruning_applies_to_views_wherever_pandas_holds_them():
    names = [f"row {row}" for row in ROW]
    views = pd.arrays.ArrowExtensionArray(pa.array(names, pa.string_view()))
    lists = pd.arrays.ArrowExtensionArray(
        pa.array([[n] for n in names], pa.list_(pa.string_view()))
    )
    frame = pd.DataFrame({"name": views, "tags": lists}, pd.Index(views))
    pruning, kept = ap.prune(ROW[:, None] ** 1.1, LIGHT), names[:7] + names[8:]
    frame_kept, array, index = pruning.apply(frame, views, frame.index)
    assert list(frame_kept.name) == list(frame_kept.index) == list(array) == list(index) == kept
    assert list(frame_kept.tags) == [[name] for name in kept]
    assert frame_kept.dtypes.equals(frame.dtypes)
