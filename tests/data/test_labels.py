import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from apportion import InputError
from apportion.core import storage
from apportion.data.prepare import prepare, prepare_with_coding, restore_coding
from apportion.files.options import ReadOptions, Roles
from apportion.files.reading import read_tables


def prepared(y, y_test=None, **options):
    X_test = None if y_test is None else np.ones((len(y_test), 1))
    options = {"first_tier": np.arange(len(y)), **options}
    return prepare(np.ones((len(y), 1)), y, X_test, y_test, **options)


@pytest.fixture
def from_text(tmp_path):
    def from_text(y, y_test=None, task=None):
        paths = [tmp_path / "train.csv", y_test and tmp_path / "test.csv"]
        for path, labels in zip(paths, (y, y_test), strict=True):
            if path:
                pd.DataFrame({"x": 1, "y": labels}).to_csv(path, index=False)
        tables = read_tables(*paths, Roles("y", task=task), ReadOptions())
        return prepared(tables.train.y, tables.test and tables.test.y, task=task)

    return from_text


@pytest.mark.parametrize(
    "y",
    [
        ["NA", "007", "7", "NA"],
        [2, 1, 2],
        [1.0, -1.0],
        [True, False],
        [1, "1", 1],
        [10, 500, 90] * 2,
        np.array([b"b", b"a"]),
        np.array([2**62 + 1, 2**62]),
        pd.Categorical([0.5, 1.5, 2.5]),
        pd.Series([3, 1], dtype="Int8"),
        pd.Series([True, False], dtype="boolean"),
        pd.Series(["b", "a"], dtype="category"),
        pl.Series(["b", "a"]),
        pl.Series(["b", "a"], dtype=pl.Categorical),
    ],
)
def test_classes_stay_as_typed(y):
    data = prepared(y, y[:1])
    assert data.classes[data.train.y].tolist() == list(y)
    assert data.test.y[0] == data.train.y[0]
    assert len(set(data.train.keys)) == len(data.classes) == len(set(y))


def test_classes_that_look_alike_are_pointed_out():
    assert "'Yes' and 'yes'" in prepared(["yes", "no", "Yes"]).notes[0]
    assert not prepared([">50K", "<=50K"]).notes


def test_a_stray_full_stop_makes_no_class_of_its_own():
    data = prepared([">50K", "<=50K", ">50K.", ".", ".."])
    assert data.classes.tolist() == [".", "..", "<=50K", ">50K"]
    assert data.train.y.tolist() == [3, 2, 3, 0, 1]
    assert data.notes == ("Read the label '>50K.' as '>50K'.",)


def test_fractions_are_a_regression_target():
    data = prepared([0.5, 1.25, 3], [2])
    assert data.classes is None
    assert (data.train.y.tolist(), data.test.y.tolist()) == ([0.5, 1.25, 3], [2])
    assert "regression" in data.notes[0]


@pytest.mark.parametrize("y", [np.arange(5000) % 1000, [120, 340, 95], [0.5, 1.0, 1.5] * 4])
def test_a_target_of_either_kind_is_asked_about(y):
    with pytest.raises(InputError, match="task='classification' or task='regression'"):
        prepared(y)
    assert prepared(y, task="regression").classes is None
    assert len(prepared(y, task="classification").classes) == len(set(y))


def test_a_later_tier_cannot_change_the_task():
    with pytest.raises(InputError, match="Say which"):
        prepared([0, 1, 0, 1, *np.linspace(2, 3, 20)], [0], first_tier=np.arange(4))


@pytest.mark.parametrize(
    ("y", "y_test", "options", "message"),
    [
        (["a", None], None, {}, "no value in row 1"),
        (pd.Series([1, None], dtype="Int8", name="k"), None, {}, "'k' has no value in row 1"),
        (pd.DataFrame({"k": [1, None]}), None, {}, "'k' has no value in row 1"),
        (["a", " "], None, {}, "' ' in row 1"),
        ([1.5, np.inf], None, {}, "inf in row 1"),
        (pd.Series([[1], [2, 3]]), None, {}, "single label"),
        (["<=50K", ">50K"], [">50K."], {}, "'>50K.' for '>50K'"),
        (["cat", "dog"], ["dog", "CAT "], {}, "row 1.*'CAT ' for 'cat'"),
        ([f"{i}.5" for i in range(30)], None, {}, "its own class"),
        ([0, 1], ["1"], {}, "'1' for 1"),
        ([0, 1], [2], {}, "Training has 0, 1"),
        (["1", "a"], None, {"task": "regression"}, "'a' in row 1. Regression needs"),
        ([0, 1], None, {"task": "ranking"}, "Choose from"),
        ([0, 1], None, {"scale": "no"}, "True, False or None"),
        ([0, 1], None, {"test_weights": "even"}, "Choose from 'balanced'"),
        ([0.5, 1], None, {"test_weights": "balanced"}, "needs classes"),
        ([0, 1], None, {"test_weights": [0, 0]}, "0 in every row"),
        ([0, 1], [0], {"test_weights": [1, 1]}, "each of the 1 rows"),
    ],
)
def test_refusals(y, y_test, options, message):
    with pytest.raises(InputError, match=message):
        prepared(y, y_test, **options)


def test_labels_whose_index_is_in_another_order():
    X, y = pd.DataFrame({"a": [1, 2, 4]}), pd.Series([0, 1, 1])
    with pytest.raises(InputError, match="another order"):
        prepare(X, y[::-1], first_tier=np.arange(3))
    assert prepare(X.set_axis([7, 8, 9]), y, first_tier=np.arange(3)).train.y.tolist() == [0, 1, 1]


def test_weights():
    assert prepared([0, 1], [0, 0, 1], test_weights="balanced").test_weights.tolist() == [
        0.25,
        0.25,
        0.5,
    ]
    assert prepared([0, 1], test_weights=[1, 3]).test_weights == pytest.approx([0.25, 0.75])


def test_labels_read_as_text(from_text):
    data = from_text(["1", "2"], ["2.0"])
    assert (data.classes.tolist(), data.test.y.tolist()) == ([1, 2], [1])
    assert from_text(["007", "7"]).classes.tolist() == ["007", "7"]
    assert from_text(["NA", "1"]).classes.tolist() == ["1", "NA"]
    assert from_text(["0.5", "1e3", "-2"]).train.y.tolist() == [0.5, 1000, -2]
    assert from_text(["007", "9"], task="regression").train.y.tolist() == [7, 9]
    with pytest.raises(InputError, match="Say which"):
        from_text([str(price) for price in range(100, 200)])
    with pytest.raises(InputError, match="'n/a' in line 32"):
        from_text([*(f"{price}.5" for price in range(30)), "n/a"])
    with pytest.raises(InputError, match="no value in line 3"):
        from_text(["1", None])


def test_later_batches_may_bring_new_classes(tmp_path):
    X = pd.DataFrame({"a": [1.0, 3.0]})
    data, coding = prepare_with_coding(
        X, ["m", "m"], X, ["m", "z"], first_tier=np.arange(2), complete=False
    )
    storage.save(tmp_path / "c.npz", "coding", 1, storage.to_state(coding.including(["a", "z"])))
    coding = restore_coding(storage.load(tmp_path / "c.npz", "coding", 1))
    rows = coding.rows(X, ["a", "z"])
    assert (coding.classes.tolist(), rows.y.tolist()) == (["m", "z", "a"], [2, 1])
    assert rows.keys[1] == data.test.keys[1]
    np.testing.assert_array_equal(rows.X, data.train.X)


@pytest.mark.parametrize(
    "y",
    [
        np.eye(3, dtype=int),
        sparse.csr_matrix(np.eye(3)),
        [[0, 1], [1, 1], [1, 0]],
        [["a"], ["a", "b"], []],
        [{"a"}, {"b"}, {"a"}],
        pd.Series([frozenset("a"), frozenset("ab"), frozenset("a")]),
        pd.Series([("a",), ("a", "b"), ("a",)]),
        pd.Series([["a"], ["a", "b"], None]),
        pl.Series([["a"], ["a", "b"], ["b"]]),
        pl.Series([[1, 2], [1, 3], [1, 2]]),
        pl.Series([[1, 2], [1, 3], [1, 2]], dtype=pl.Array(pl.Int64, 2)),
        pd.DataFrame({"a": [0, 1, 0], "b": [1, 1, 0]}),
        pl.DataFrame({"a": [0, 1, 0], "b": [1, 1, 0]}),
    ],
)
def test_multi_label_targets_are_called_so(y):
    with pytest.raises(InputError, match="multi-label"):
        prepare(np.eye(3), y, first_tier=np.arange(3))
    with pytest.raises(InputError, match="multi-label"):
        prepare_with_coding(np.eye(3), [0, 1, 0], first_tier=np.arange(3))[1].including(y)
