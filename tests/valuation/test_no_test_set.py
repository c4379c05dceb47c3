"""Rows scored against each other."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import apportion as ap


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    flipped = np.random.default_rng(0).random(len(y)) < 0.1
    return X, np.where(flipped, (y + 1 + np.arange(len(y)) % 9) % 10, y), flipped


def test_flipped_labels_are_lowest(digits):
    X, y, flipped = digits
    assert roc_auc_score(flipped, -ap.value_data(X, y).values) > 0.99


def test_copies_of_a_wrong_row_do_not_vouch_for_each_other(digits):
    X, y, flipped = digits
    rows = np.concatenate([np.arange(len(y)), [np.argmax(flipped)] * 30])
    assert (ap.value_data(X[rows], y[rows]).values[-30:] < 0).all()


def test_a_sample_of_test_rows_is_seeded_stated_and_blind_to_order_and_names(digits):
    X, y, flipped = digits
    result = ap.value_data(X, y, test_rows=400)
    assert "sample of 400 of the 1,797 rows" in result.notes[-1]
    assert roc_auc_score(flipped, -result.values) > 0.97
    backwards = ap.value_data(X[::-1], np.array(list("zyxwvutsrq"))[y[::-1]], test_rows=400)
    assert backwards.values[::-1] == pytest.approx(result.values, abs=1e-15)
    assert not np.allclose(ap.value_data(X, y, test_rows=400, rng=1).values, result.values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tiers": [0, 0, 1, 1]}, "Tiers need a test set"),
        ({"model": DecisionTreeClassifier()}, "Only nearest neighbours"),
        ({"test_rows": 0}, "test_rows=0 is no count"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.value_data([[0], [1], [2], [4]], [0, 1, 0, 1], **options)


@pytest.mark.parametrize("test_rows", [None, 20])
def test_rows_that_repeat_by_chance_score_each_other(test_rows):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (60, 2))
    y = X.sum(axis=1) % 2 ^ (rng.random(60) < 0.1)
    each = np.zeros((60, 60))
    for row in range(60):
        rest = np.arange(60) != row
        each[row, rest] = ap.value_data(X[rest], y[rest], X[[row]], y[[row]]).values
    result = ap.value_data(X, y, test_rows=test_rows)
    assert result.values == pytest.approx(each.mean(axis=0), abs=1e-14)
