"""Files of every released format version still open, and still continue.

`write_files` wrote the files beside this one. They never change: a new version adds its own.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import apportion as ap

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


@pytest.mark.parametrize("name", RESULTS)
def test_results(name):
    stored, fresh = ap.load(HERE / f"{name}-1.npz"), RESULTS[name]()
    pd.testing.assert_frame_equal(stored.to_frame(), fresh.to_frame(), atol=1e-7)


def test_a_stream_continues():
    stored = ap.load(HERE / "stream-1.npz")
    assert stored.find(*OLD) is not None
    assert stored.append(*NEW).values == pytest.approx(stream().append(*NEW).values)


def test_dynamic_values_continue():
    stored, fresh = ap.load(HERE / "dynamic-1.npz"), ap.Dynamic(*OLD, *TEST)
    assert stored.add(*NEW).values == pytest.approx(fresh.add(*NEW).values)


def test_a_checkpoint_continues(tmp_path):
    copy = shutil.copy(HERE / "checkpoint-1.npz", tmp_path)
    continued = ap.shapley(VOTING, budget=600, checkpoint=copy)
    assert continued.values == pytest.approx(ap.shapley(VOTING, budget=600).values)
