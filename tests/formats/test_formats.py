"""Files of every released format version still open, and still continue.

`write_files` wrote the files beside this one. They never change: a new version adds its own.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import apportion as ap
from apportion.core import storage

HERE = Path(__file__).parent
ROW = np.arange(24)
X = pd.DataFrame({"size": ROW * 7 % 11 / 2, "colour": np.array(["red", "blue", "007"])[ROW % 3]})
Y = np.where(ROW * 5 % 7 < 3, "yes", "no")
OLD, NEW, TEST = ((X[rows], Y[rows]) for rows in (slice(12), slice(12, 16), slice(16, 24)))
VOTING = ap.games.Voting(list(range(1, 21)), 100)


def stream():
    made = ap.Stream(*TEST)
    made.append(*OLD)
    return made


RESULTS = {
    "valuation": lambda: ap.value_data(*OLD, *TEST, tiers=ROW[:12] // 6),
    "cells": lambda: ap.value_cells(*OLD, *TEST),
    "explanation": lambda: ap.explain(lambda rows: rows.prod(axis=1), np.eye(3) + 1, np.eye(3)),
}


def write_files(folder, version):
    objects = RESULTS | {"stream": stream, "dynamic": lambda: ap.Dynamic(*OLD, *TEST)}
    for name, make in objects.items():
        make().save(folder / f"{name}-{version}.npz")
    ap.shapley(VOTING, budget=300, checkpoint=folder / f"checkpoint-{version}.npz")


each_version = pytest.mark.parametrize("version", [1, 2])


@pytest.mark.parametrize(
    "file", ["valuation-1", "valuation-2", "cells-1", "cells-2", "explanation-1"]
)
def test_results(file):
    stored, fresh = ap.load(HERE / f"{file}.npz"), RESULTS[file.partition("-")[0]]()
    pd.testing.assert_frame_equal(stored.to_frame(), fresh.to_frame(), atol=1e-7)


@each_version
def test_a_stream_continues(version):
    stored = ap.load(HERE / f"stream-{version}.npz")
    assert stored.find(*OLD) is not None
    assert stored.append(*NEW).values == pytest.approx(stream().append(*NEW).values)


def test_a_stream_of_version_1_screens_and_undoes_later_batches(tmp_path):
    stored = ap.load(HERE / "stream-1.npz")
    with pytest.raises(ap.InputError, match="no value in column 'size'"):
        stored.append(X.assign(size=np.nan), Y)
    values = stored.append(*NEW).values
    stored.save(tmp_path / "stream.npz")
    stored = ap.load(tmp_path / "stream.npz")
    assert stored.history().row_hashes.astype(bool).tolist() == [False] * 12 + [True] * 4
    stored.undo()
    assert np.array_equal(stored.append(*NEW).values, values)


@each_version
def test_dynamic_values_continue(version):
    stored, fresh = ap.load(HERE / f"dynamic-{version}.npz"), ap.Dynamic(*OLD, *TEST)
    assert stored.add(*NEW).values == pytest.approx(fresh.add(*NEW).values)


@each_version
def test_a_checkpoint_continues(tmp_path, version):
    copy = shutil.copy(HERE / f"checkpoint-{version}.npz", tmp_path)
    continued = ap.shapley(VOTING, budget=600, checkpoint=copy)
    assert continued.values == pytest.approx(ap.shapley(VOTING, budget=600).values)


def test_a_file_can_name_only_an_estimator_as_its_method(tmp_path):
    state = storage.load(HERE / "stream-2.npz", "stream", 2)
    storage.save(tmp_path / "stream.npz", "stream", 2, state | {"method": ("Subproblem", {})})
    with pytest.raises(ap.InputError, match="Subproblem"):
        ap.load(tmp_path / "stream.npz")
