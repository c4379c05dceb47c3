"""A review's queue, as a frame and as a file."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import apportion as ap

ROWS = np.arange(60)
TRUTH = ROWS % 2
Y = TRUTH ^ (ROWS % 15 == 0)
X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60) + 12 * TRUTH}, index=ROWS + 100)


@pytest.fixture(scope="module")
def review():
    return ap.review(X, Y, holdout=0)


@pytest.fixture(scope="module")
def showing(review):
    """The same review, as if it had been given other features."""

    def showing(features):
        shown, problem = copy(review), review._problem
        problem = replace(problem, given=features, coding=replace(problem.coding, encoding=None))
        vars(shown).update(values=review.values, _problem=problem)
        return shown

    return showing


def test_the_frame(review):
    queue = review.queue()
    assert sorted(queue.index) == [100, 115, 130, 145]
    assert list(queue) == ["label", "suggested_label", "chance", "value", "decision", "x"]
    assert queue.chance.is_monotonic_decreasing
    assert queue.value.equals(ap.value_data(X, Y).to_frame().value[queue.index])
    assert review.queue(most=2).equals(queue[:2])
    queue.loc[115, "decision"], queue.loc[130, "decision"] = "drop", 0
    rows, y = ap.apply(X, Y, queue)
    assert rows.equals(X.drop(115))
    assert y.tolist() == np.delete(np.where(ROWS == 30, 0, Y), 15).tolist()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_an_empty_queue_changes_nothing(review, tmp_path, suffix):
    replace(review, flagged=ROWS < 0).write_queue(path := tmp_path / f"q{suffix}")
    assert ap.apply(X, Y, path)[1].tolist() == Y.tolist()


def test_only_a_queue_without_decisions_is_replaced(review, tmp_path):
    for _ in range(2):
        review.write_queue(path := tmp_path / "q.xlsx")
    pd.read_excel(path, engine="openpyxl").assign(decision=["drop", None, None, None]).to_excel(
        path
    )
    with pytest.raises(ap.InputError, match="holds 1 decision,"):
        review.write_queue(path)
    assert len(ap.apply(X, Y, path)[1]) == 59


NAMES = st.sampled_from(
    ["id", "Value", "value_feature", "decision", "=a", "b\nc", "", 0, "picture"]
)
TEXTS = st.text(max_size=8) | st.sampled_from(
    ["=A1", "'=A1", "-", "#N/A", "_x0041_", "007", "1e999"]
)
CELLS = st.sampled_from([TEXTS, st.floats(), st.integers(-(2**63), 2**63 - 1), st.datetimes()])


@pytest.mark.slow
@settings(max_examples=100)
@given(
    st.dictionaries(
        NAMES, CELLS.flatmap(lambda c: st.lists(c, min_size=4, max_size=4)), min_size=1, max_size=4
    ),
    st.sampled_from([".csv", ".xlsx"]),
)
def test_any_features_survive_the_file(showing, tmp_path_factory, columns, suffix):
    features = pd.DataFrame(columns).iloc[ROWS // 15].set_axis(X.index)
    showing(features).write_queue(path := tmp_path_factory.mktemp("q") / f"q{suffix}")
    assert ap.apply(features, Y, path)[1].tolist() == Y.tolist()


WIDE = np.zeros((60, 300), dtype=np.float32)
WIDE[:, 250] = X.x


@pytest.mark.parametrize(
    "features",
    [WIDE, sparse.csr_matrix(WIDE), pl.DataFrame(WIDE), pd.DataFrame({"v": list(WIDE[:, 250:])})],
    ids=["array", "sparse", "polars", "vectors"],
)
def test_many_numbers_show_as_few_that_tell_rows_apart(showing, features, tmp_path):
    shown = showing(features)
    assert len(shown.queue().to_csv()) < 1000
    shown.write_queue(path := tmp_path / "q.xlsx")
    queue = pd.read_excel(path, engine="openpyxl").assign(decision="relabel").drop(columns="id")
    assert ap.apply(features, Y, queue)[1].tolist() == TRUTH.tolist()
