"""Similarities that are given as distances are refused, and distances never are."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import apportion as ap

GIVEN = ap.KNN(metric="precomputed")
POINTS = np.random.default_rng(0).random((200, 3))
DISTANCES = cdist(POINTS, POINTS)
ALIKE = np.exp(-DISTANCES)


@pytest.mark.parametrize("y", [POINTS[:, 0] > 0.5, POINTS[:, 0]])
@pytest.mark.parametrize(
    ("X", "X_test"),
    [
        (POINTS @ POINTS.T, None),
        (ALIKE - np.eye(200), None),
        (csr_array(ALIKE * (ALIKE > 0.7)), None),
        (None, ALIKE[120:, :120]),
        (DISTANCES[:120, :120], ALIKE[120:, :120]),
    ],
)
def test_similarities_are_refused(X, X_test, y):
    rows = (X, y) if X_test is None else (X, y[:120], X_test, y[120:])
    with pytest.raises(ap.InputError, match="grow as rows differ"):
        ap.value_data(*rows, model=GIVEN)


@pytest.mark.parametrize("seed", range(5))
def test_distances_that_say_nothing_of_the_labels_are_taken(seed):
    y = np.random.default_rng(seed).random(200) < 0.1 * (1 + seed)
    found = ap.value_data(None, y[:120], DISTANCES[120:, :120], y[120:], model=GIVEN)
    expected = ap.value_data(POINTS[:120], y[:120], POINTS[120:], y[120:])
    assert found.values == pytest.approx(expected.values)


@pytest.mark.parametrize("y", [POINTS[:, 0] > 0.5, POINTS[:, 0]])
def test_distances_are_taken_when_the_labels_are_inverted(y):
    found = ap.value_data(None, 1 - y[:120], DISTANCES[120:, :120], 1 * y[120:], model=GIVEN)
    expected = ap.value_data(POINTS[:120], 1 - y[:120], POINTS[120:], 1 * y[120:])
    assert found.values == pytest.approx(expected.values)
