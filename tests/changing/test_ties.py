"""Data that changes breaks its ties as it would if it had all come at once."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import apportion as ap

rng = np.random.default_rng(0)
X, y, TIERS = rng.integers(0, 2, (120, 2)), rng.integers(0, 3, 120), np.arange(90) // 30
TEST = X[90:], y[90:]
each_model = pytest.mark.parametrize("model", [KNeighborsClassifier(), KNeighborsRegressor()])


@each_model
@pytest.mark.parametrize("groups", [None, np.arange(90) % 3])
def test_a_stream(model, groups):
    stream = ap.Stream(*TEST, model=model)
    for rows in np.split(np.arange(90), 3):
        stream.append(X[rows], y[rows], groups=None if groups is None else groups[rows])
    whole = ap.value_data(X[:90], y[:90], *TEST, model=model, tiers=TIERS, groups=groups)
    assert stream.history().values == pytest.approx(whole.values, abs=1e-12)


@each_model
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_dynamic_values(model, scoring):
    rows, options = np.array([0, 0, 0, 1, 1, 2, 3, 0, 1]), {"model": model, "scoring": scoring}
    X_all, y_all = X[rows], np.array([0, 0, 0, 1, 1, 2, 2, 0, 1])
    dynamic = ap.Dynamic(X_all[:7], y_all[:7], *TEST, **options)
    dynamic.remove([0])
    values = dynamic.add(X_all[7:], y_all[7:]).values
    fresh = ap.value_data(X_all[1:], y_all[1:], *TEST, **options)
    assert values == pytest.approx(fresh.values, abs=1e-12)


@each_model
def test_cells_sum_to_their_rows(model):
    cells = ap.value_cells(X[:90], y[:90], *TEST, model=model, tiers=TIERS)
    rows = ap.value_data(X[:90], y[:90], *TEST, model=model, tiers=TIERS)
    assert cells.values.sum(axis=1) == pytest.approx(rows.values, abs=1e-12)
