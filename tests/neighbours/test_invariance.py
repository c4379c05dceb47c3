"""What must not change a value."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import apportion as ap


def grid(seed, rows=300, tests=40):
    """Whole-number features, so that ties and duplicates abound."""
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 5, (rows + tests, 3)).astype(float), rng.integers(0, 3, rows + tests)
    return X[:rows], y[:rows], X[rows:], y[rows:], rng.integers(0, 3, rows)


@given(st.integers(0, 1000))
def test_shuffling_rows_and_renaming_labels(seed):
    X, y, X_test, y_test, tiers = grid(seed)
    order, names = np.random.default_rng(seed).permutation(len(y)), np.array(["z", "007", "a"])
    plain = ap.value_data(X, y, X_test, y_test, tiers=tiers).values
    other = ap.value_data(X[order], names[y[order]], X_test, names[y_test], tiers=tiers[order])
    assert other.values == pytest.approx(plain[order], abs=1e-15)


def test_identical_rows_of_one_tier_get_the_same_value():
    X, y, X_test, y_test, tiers = grid(0, rows=2000)
    values = pd.Series(ap.value_data(X, y, X_test, y_test, tiers=tiers).values)
    assert (values.groupby([*X.T, y, tiers]).nunique() == 1).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("shift", "unit"), [(0.3, 0.1), (1e6, 0.1), (-1e9, 1 / 3), (0, 1e-30)])
def test_shifting_and_scaling_split_no_ties(metric, container, shift, unit):
    X, y, X_test, y_test, tiers = grid(1)
    options = {"tiers": tiers, "model": ap.KNN(metric=metric)}
    plain = ap.value_data(container(X), y, container(X_test), y_test, **options)
    moved = [container(rows * unit + [shift, 0, 0]) for rows in (X, X_test)]
    result = ap.value_data(moved[0], y, moved[1], y_test, **options)
    assert result.values == pytest.approx(plain.values, abs=1e-15)


@pytest.mark.parametrize("gap", [1e-3, 1e-7, 1e-10])
def test_near_misses_keep_their_order(gap):
    rng = np.random.default_rng(0)
    rank, y = rng.permutation(70_000), rng.integers(0, 2, 70_000)
    apart = ap.value_data(rank[:, None], y, [[-1]], [1]).values
    close = ap.value_data(1 + gap * rank[:, None], y, [[0]], [1]).values
    assert np.array_equal(close, apart)


def test_tight_clusters_far_apart():
    X, y, X_test, y_test, _ = grid(2)
    side, test_side = (np.arange(len(rows)) % 2 for rows in (X, X_test))

    def values(gap):
        return ap.value_data(
            np.c_[X / 7, gap * side], y, np.c_[X_test / 7, gap * test_side], y_test, rule="loo"
        ).values

    assert values(1e8) == pytest.approx(values(10), abs=1e-15)


@given(st.integers(0, 1000))
def test_a_later_tier_changes_no_earlier_value(seed):
    X, y, X_test, y_test, tiers = grid(seed)
    early, X = tiers < 2, pd.DataFrame(X * (1 + 9 * (tiers == 2))[:, None])
    test = pd.DataFrame(X_test)[[2, 0, 1]], y_test
    whole = ap.value_data(X, y, *test, tiers=tiers).values
    assert np.array_equal(
        whole[early], ap.value_data(X[early], y[early], *test, tiers=tiers[early]).values
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, bool, ">f8"])
def test_the_type_that_holds_the_numbers(dtype):
    X, y, X_test, y_test, _ = grid(3)
    X, X_test = (X * 60).astype(dtype), (X_test * 60).astype(dtype)
    wide = ap.value_data(X.astype(float), y, X_test.astype(float), y_test).values
    assert np.array_equal(ap.value_data(np.asfortranarray(X), y, X_test, y_test).values, wide)


def test_the_number_of_workers():
    X, y, X_test, y_test, tiers = grid(4, tests=900)
    one, two = (ap.value_data(X, y, X_test, y_test, tiers=tiers, n_jobs=n) for n in (1, 2))
    assert np.array_equal(one.values, two.values)


def test_many_tiers_each_earn_what_they_add():
    X, y, X_test, y_test, _ = grid(5, rows=4000)
    tiers = ap.value_data(X, y, X_test, y_test, tiers=np.arange(4000) // 3).by_tier()
    assert tiers["value"].to_numpy() == pytest.approx(tiers["gain"].to_numpy(), abs=1e-13)


def test_the_case_of_column_names_changes_no_sample_and_no_tie():
    X, y, *_ = grid(6)
    options = {"model": ap.KNN(), "task": "regression", "test_rows": 20}
    plain, shouted = (pd.DataFrame(X, columns=list(names)) for names in ("abc", "aBC"))
    values = ap.value_data(plain, y, **options).values
    assert np.array_equal(ap.value_data(shouted, y, **options).values, values)
