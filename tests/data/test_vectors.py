"""Columns of vectors, in every container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import apportion as ap
from apportion.data.prepare import fit_encoding

V = (np.random.default_rng(0).normal(size=(30, 4)) * [1, 10, 0.1, 1]).astype(np.float32)
Y = V[:, 1] > 0
FORMS = {
    "arrays": lambda: pd.DataFrame({"v": list(V)}),
    "lists": lambda: pd.DataFrame({"v": V.tolist()}),
    "series": lambda: pd.Series(list(V)),
    "matrix": lambda: {"v": V},
    "batches of one": lambda: {"v": V[:, None]},
    "spelt": lambda: {"v": list(map(str, V.tolist()))},
    "polars lists": lambda: pl.DataFrame({"v": V.tolist()}),
    "polars arrays": lambda: pl.DataFrame({"v": V}),
    "arrow": lambda: pa.table({"v": pa.FixedSizeListArray.from_arrays(V.ravel(), 4)}),
    "arrow in pandas": lambda: pa.table({"v": list(V)}).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", FORMS)
def test_vectors_are_used_as_given(form):
    encoding = fit_encoding(FORMS[form]())
    matrix, keys = encoding.keyed(FORMS[form]())
    assert np.array_equal(matrix, V)
    if form != "series":
        assert np.array_equal(keys, encoding.keyed(FORMS["arrays"]())[1])


def test_values_are_those_of_the_matrix():
    assert ap.value_data({"v": V}, Y).values == pytest.approx(ap.value_data(V, Y).values)


def test_beside_other_columns_one_factor_sets_the_weight():
    X = pd.DataFrame({"a": V[:, 0], "b": V[:, 2], "v": list(V)})
    vectors = fit_encoding(X).transform(X)[:, 2:]
    assert vectors.var(axis=0).sum() == pytest.approx(2)
    assert vectors == pytest.approx(V * vectors[0, 0] / V[0, 0], rel=1e-6)
    assert np.array_equal(fit_encoding(X, scale=False).transform(X)[:, 2:], V)


def test_constant_vectors_are_not_blown_up():
    X = pd.DataFrame({"a": V[:, 0], "v": [[0.1, 0.7]] * 30})
    assert fit_encoding(X).transform(X)[0, 1:].tolist() == [0.1, 0.7]


def test_a_later_tier_does_not_change_the_weight():
    X = pd.DataFrame({"a": V[:, 0], "v": [*V[:20], *100 * V[20:]]})
    first = ap.value_data(X[10:20], Y[10:20], X[:10], Y[:10]).values
    both = ap.value_data(X[10:], Y[10:], X[:10], Y[:10], tiers=[0] * 10 + [1] * 10).values
    assert np.array_equal(both[:10], first)


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        (None, "is missing"),
        (np.ones(700), "is no vector of 4 numbers"),
        ("soon", "is no vector of 4 numbers"),
        ([1, np.nan, 2, 3], "holds a gap"),
        ([1, np.inf, 2, 3], "infinite"),
    ],
)
@pytest.mark.parametrize("row", [0, 25])
def test_a_bad_cell_is_named_in_a_line(cell, fault, row):
    cells = [*V[:row], cell, *V[row + 1 :]]
    with pytest.raises(ap.InputError, match=f"'v' .* row {row} .*{fault}") as refusal:
        ap.value_data(pd.DataFrame({"v": cells}), Y)
    assert len(str(refusal.value)) < 250


def test_ranges_are_categories():
    assert not fit_encoding({"age": ["[0, 10]", "[10, 20]", "[20, 30]"]}).kinds
