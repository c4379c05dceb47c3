"""Ranking takes any source of nearness, and not only features."""

from dataclasses import dataclass

import numpy as np
import oracle
import pytest
from knn_oracle import share_at
from scipy.spatial.distance import cdist

import apportion as ap

rng = np.random.default_rng(0)
X, y = rng.integers(0, 4, (11, 2)), np.arange(11) % 2
DISTANCES, TIERS = cdist(X[8:], X[:8]), np.arange(8) // 5


class Given:
    pair_cost = 1e-9

    def __init__(self, distances):
        self.distances = distances

    def fill(self, out, tests):
        out[:] = self.distances[tests]
        return np.zeros(len(tests))


def valued(distances, **options):
    @dataclass(frozen=True)
    class Precomputed(ap.KNN):
        def nearness(self, data, order):
            return Given(distances[:, order])

    blank = np.arange(11)[:, None]
    return ap.value_data(blank[:8], y[:8], blank[8:], y[8:], model=Precomputed(2), **options)


@pytest.mark.parametrize("options", [{"tiers": TIERS}, {"groups": np.arange(8) // 2}])
def test_given_distances_equal_the_features_behind_them(options):
    plain = ap.value_data(X[:8], y[:8], X[8:], y[8:], model=ap.KNN(2), **options)
    assert valued(DISTANCES, **options).values == pytest.approx(plain.values, abs=1e-14)


def test_a_graph_leaves_out_the_pairs_that_it_lacks():
    graph = np.where(DISTANCES <= 2, DISTANCES, np.inf)

    def utility(rows):
        near = [
            (to, rows[to[rows] < np.inf], label) for to, label in zip(graph, y[8:], strict=True)
        ]
        return np.mean([share_at(to[some], y[some] == label, 2) for to, some, label in near])

    expected = oracle.semivalue(utility, 8, TIERS)
    assert valued(graph, tiers=TIERS).values == pytest.approx(expected, abs=1e-14)
