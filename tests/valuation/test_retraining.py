"""Neighbours' predictions when most rows are left unsorted, against a sort of all rows."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from knn_oracle import distances, random_case

import apportion as ap
from apportion.data.prepare import prepare
from apportion.data.ties import turns, with_tie_keys
from apportion.models.adapters import adapt
from apportion.valuation.retraining import predictions


def check(data, k, orders, sizes):
    data = replace(data, train=with_tie_keys(data.train))
    keys = data.train.tie_keys + turns(data.test, data.test_weights)[:, None]
    found = predictions(data, adapt(ap.KNN(k)), orders, [sizes] * len(orders))
    for order, predicted in zip(orders, found, strict=True):
        for step, test in np.ndindex(predicted.shape):
            rows = order[: sizes[step]]
            to = distances(data.train.X[rows], data.test.X[test])
            nearest = rows[np.lexsort((keys[test, rows], to))[:k]]
            assert predicted[step, test] == pytest.approx(data.train.y[nearest].mean())


def prepared(*rows):
    return prepare(*rows, first_tier=np.arange(len(rows[1])), task="regression")


@given(seed=st.integers(0, 10**6), ties=st.booleans(), walks=st.integers(1, 3))
@settings(max_examples=60)
def test_any_prefixes_predict_by_their_nearest_rows(seed, ties, walks):
    case, rng = random_case(seed, ties=ties, classes=None, most=40), np.random.default_rng(seed)
    orders = [rng.permutation(len(case.y)) for _ in range(walks)]
    check(prepared(*case.data), case.k, orders, np.unique(rng.integers(len(case.y), size=3)) + 1)


@pytest.mark.parametrize("digits", [0, 8])
def test_a_sample_of_many_rows_bounds_the_search(digits):
    rng = np.random.default_rng(digits)
    X, y = rng.normal(size=(3020, 3)).round(digits), rng.normal(size=3020)
    data = prepared(X[:3000], y[:3000], X[3000:], y[3000:])
    check(data, 3, [rng.permutation(3000)], np.array([2500, 3000]))
