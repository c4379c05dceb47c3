"""Files of version 2 open and continue, and those of version 1 gain what it added."""

import shutil

import numpy as np
import pandas as pd
import pytest
from formats.test_formats import HERE, NEW, OLD, RESULTS, TEST, VOTING, X, Y, stream

import apportion as ap
from apportion.core import storage


@pytest.mark.parametrize("file", ["valuation-2", "cells-2"])
def test_results(file):
    stored, fresh = ap.load(HERE / f"{file}.npz"), RESULTS[file.partition("-")[0]]()
    pd.testing.assert_frame_equal(stored.to_frame(), fresh.to_frame(), atol=1e-7)


def test_a_stream_continues():
    stored = ap.load(HERE / "stream-2.npz")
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


def test_dynamic_values_continue():
    stored, fresh = ap.load(HERE / "dynamic-2.npz"), ap.Dynamic(*OLD, *TEST)
    assert stored.add(*NEW).values == pytest.approx(fresh.add(*NEW).values)


def test_a_checkpoint_continues(tmp_path):
    copy = shutil.copy(HERE / "checkpoint-2.npz", tmp_path)
    continued = ap.shapley(VOTING, budget=600, checkpoint=copy)
    assert continued.values == pytest.approx(ap.shapley(VOTING, budget=600).values)


def test_a_file_can_name_only_an_estimator_as_its_method(tmp_path):
    state = storage.load(HERE / "stream-2.npz", "stream", 2)
    storage.save(tmp_path / "stream.npz", "stream", 2, state | {"method": ("Subproblem", {})})
    with pytest.raises(ap.InputError, match="Subproblem"):
        ap.load(tmp_path / "stream.npz")
