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
