"""Version 1 ordered tied rows by their hashes alone. What was begun that way goes on that way.

`write_files` wrote the files beside this one, and the values that came next, with that release.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import apportion as ap

HERE = Path(__file__).parent
ROW = np.arange(60)
X, Y = np.c_[ROW % 3, ROW // 3 % 2], ROW * 5 % 7 < 3
OLD, NEW, TEST = ((X[rows], Y[rows]) for rows in (slice(24), slice(24, 44), slice(44, 60)))
VOTES = {"model": KNeighborsClassifier()}


def begun():
    stream, rows = ap.Stream(*TEST, **VOTES), ap.Stream(*TEST, **VOTES, scoring="f1", budget=500)
    stream.append(*OLD)
    rows.append(*OLD)
    return {"stream": stream, "held-rows": rows, "dynamic": ap.Dynamic(*OLD, *TEST, **VOTES)}


def continued(stored):
    return stored.append(*NEW) if isinstance(stored, ap.Stream) else stored.add(*NEW)


def write_files(folder):
    for name, stored in begun().items():
        stored.save(folder / f"tied-{name}-1.npz")
        continued(stored).save(folder / f"tied-{name}-next-1.npz")
    ap.value_data(*OLD, *TEST, **VOTES, checkpoint=folder / "tied-checkpoint-1.npz")


@pytest.mark.parametrize("name", ["stream", "held-rows", "dynamic"])
def test_ties_go_on_as_they_began(name, tmp_path):
    ap.load(HERE / f"tied-{name}-1.npz").save(tmp_path / "again.npz")
    expected = ap.load(HERE / f"tied-{name}-next-1.npz").values
    assert continued(ap.load(tmp_path / "again.npz")).values == pytest.approx(expected, abs=1e-12)
    assert continued(begun()[name]).values != pytest.approx(expected, abs=1e-3)


def test_a_checkpoint_of_the_old_ties_is_refused_with_that_reason(tmp_path):
    copy = shutil.copy(HERE / "tied-checkpoint-1.npz", tmp_path)
    with pytest.raises(ap.InputError, match=r"earlier release.*equal distances"):
        ap.value_data(*OLD, *TEST, **VOTES, checkpoint=copy)
