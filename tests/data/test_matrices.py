import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from apportion import InputError, value_data
from apportion.core import storage
from apportion.data.prepare import fit_encoding, prepare, restore_encoding, row_ids


def prepared(X, X_test=None, y=None, **options):
    rows = np.shape(X)[0]
    y = np.arange(rows) % 2 if y is None else y
    y_test = None if X_test is None else np.zeros(np.shape(X_test)[0], dtype=int)
    return prepare(X, y, X_test, y_test, **{"first_tier": np.arange(rows), **options})


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", "g", "u1", "i8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_are_used_as_given(dtype, order):
    X = np.eye(4, 3).astype(dtype, order=order)
    rows = prepared(X).train
    assert rows.X is X
    np.testing.assert_array_equal(rows.keys, prepared(np.eye(4, 3)).train.keys)


def test_checks_need_no_temporary_of_the_inputs_size():
    X = np.ones((4000, 2000), dtype=np.uint8)
    prepared(X[:2])
    tracemalloc.start()
    prepared(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_arrays_load_neither_pandas_nor_scikit_learn():
    script = (
        "import sys; from apportion.data.prepare import prepare\n"
        "prepare([[1.], [2.]], ['a', 'b'], [[1.]], ['a'], first_tier=[0, 1], scale=True)\n"
        "sys.exit('pandas' in sys.modules or 'sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_number_that_is_not_finite_is_located(kind, bad):
    X = np.ones((30_000, 5))
    X[29_000, 3] = bad
    with pytest.raises(InputError, match=f"test data has {bad} in row 29000, column 3"):
        prepared(kind(X[:4]), kind(X))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "no rows"),
        (np.ones((2, 0)), "no feature columns"),
        (pd.DataFrame({"a": []}), "no rows"),
        ([[1, 2], [3]], "differ in length"),
        (np.ones((2, 3, 3, 2, 2)), "reshape"),
        (np.ones((2, 2), complex), "real numbers"),
        ("train.csv", "is a str"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "row 1, column 0"),
        (np.ones((3, 2)), "each of the 3 rows"),
    ],
)
def test_unusable_features(X, message):
    with pytest.raises(InputError, match=message):
        prepare(X, [0, 1], first_tier=np.arange(2))


def test_the_test_set_must_match():
    with pytest.raises(InputError, match="3 columns, and the training data has 2"):
        prepared(np.eye(2), np.eye(3))
    with pytest.raises(InputError, match="both X_test and y_test"):
        prepare(np.eye(2), [0, 1], np.eye(2), None, first_tier=np.arange(2))


def test_test_rows_take_the_training_rows_format():
    X = np.eye(3)
    assert sparse.issparse(prepared(sparse.csr_array(X), X).test.X)
    np.testing.assert_array_equal(prepared(X, sparse.csr_array(X)).test.X, X)
    np.testing.assert_array_equal(prepared(X, pd.DataFrame(X, columns=[*"cba"])).test.X, X)


def test_repeated_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2.0, 0.0], [1, 1, 0], [0, 2, 3]), shape=(2, 2))
    np.testing.assert_array_equal(prepared(X).train.keys, prepared([[0, 3], [0, 0]]).train.keys)
    assert X.data.tolist() == [1, 2, 0]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_scaling_is_fitted_on_the_first_tier_and_the_test_rows(kind):
    rng = np.random.default_rng(0)
    X, test = rng.poisson(1, (20, 3)), rng.poisson(2, (6, 3))
    dense = kind is np.asarray
    scaler = StandardScaler(with_mean=dense).fit(np.vstack([X[:8], test]))
    data = prepared(kind(X), kind(test), first_tier=np.arange(8), scale=True)
    np.testing.assert_allclose(sparse.csr_array(data.train.X).toarray(), scaler.transform(X))
    assert data.offset == pytest.approx(dense * np.linalg.norm(scaler.mean_ / scaler.scale_))
    again = restore_encoding(storage.to_state(fit_encoding(kind(X), scale=True)))
    assert again.transform(kind(test)).shape == test.shape


@given(arrays(np.int8, (12, 3), elements=st.integers(-1, 1)))
def test_keys_are_equal_exactly_for_equal_rows(X):
    keys = prepared(X).train.feature_keys
    np.testing.assert_array_equal(keys[:, None] == keys, (X[:, None] == X).all(axis=2))
    for same in (-(-X.astype(float) + 0.0), sparse.csc_array(X), pd.DataFrame(X), X.tolist()):
        np.testing.assert_array_equal(prepared(same).train.feature_keys, keys)


def test_keys_of_a_grid_are_distinct_and_evenly_spread():
    bits = (np.arange(1 << 17)[:, None] >> np.arange(17)) & 1
    keys = prepared(bits).train.keys
    assert len(np.unique(keys >> np.uint64(16))) == len(keys)
    shares = ((keys[:, None] >> np.arange(64, dtype=np.uint64)) & np.uint64(1)).mean(axis=0)
    assert np.abs(shares - 0.5).max() < 0.006


def test_keys_hash_the_label_and_not_its_code():
    X = np.zeros((3, 1))
    few, more = prepared(X, y=["b", "c", "c"]), prepared(X, y=["b", "c", "a"])
    np.testing.assert_array_equal(few.train.keys[:2], more.train.keys[:2])
    assert len(set(more.train.keys)) == 3
    np.testing.assert_array_equal(
        prepared(X, y=[0, 1, 2]).train.keys,
        prepared(X, y=[-0.0, 1, 2], task="regression").train.keys,
    )


def test_keys_never_change():
    frame = pd.DataFrame({"a": [1.5], "b": "x", "c": pd.Timestamp("2024-01-31"), "d": np.nan})
    assert prepared([[1.5, -2]], y=[3]).train.keys[0] == 3944394684029572024
    assert prepared(frame, y=["yes"]).train.keys[0] == 7413707277627935865


def test_row_ids():
    frame = pd.DataFrame({"a": [1, 2]}, index=["007", "NA"])
    assert row_ids(frame, None).tolist() == ["007", "NA"]
    assert row_ids(frame, ["1", 1]).tolist() == ["1", 1]
    assert row_ids([[1], [2]], None).tolist() == [0, 1]
    with pytest.raises(InputError, match="each of the 2 rows"):
        row_ids(frame, [1])


def test_a_pipeline_fills_the_gaps_of_an_array_itself():
    X, y = np.array([[0], [np.nan], [3], [4], [np.nan]], dtype=np.float32), [0, 1, 1, 0, 1]
    tree, filled = DecisionTreeClassifier(random_state=0), np.nan_to_num(X, nan=9)
    pipeline = make_pipeline(SimpleImputer(strategy="constant", fill_value=9), tree)
    expected = value_data(filled, y, filled, y, model=tree).values
    assert value_data(X, y, X, y, model=pipeline).values == pytest.approx(expected)
    with pytest.raises(InputError, match="inf in row 2"):
        value_data(np.where(X == 3, np.inf, X), y, X, y, model=pipeline)


def test_a_single_number_has_no_ids():
    with pytest.raises(InputError, match="Give an array"):
        row_ids(np.float64(1))
