"""Line-ups too long to enumerate: the sort against NumPy's, and values against whole numbers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import apportion as ap
from apportion.neighbours.radix import sort_spans

seeds = st.integers(0, 10**6)


def clumped_keys(rng, size):
    """A few clumps of any width, anywhere up to both ends of the range, and some outliers."""
    centres = rng.choice(np.append(rng.integers(0, 2**64, 2, np.uint64), np.uint64(0)), 3)
    widths = np.uint64(2) ** rng.integers(0, 64, 3, np.uint64)
    clump = rng.choice(3, size, p=rng.dirichlet([0.3] * 3))
    return centres[clump] + rng.integers(0, widths[clump], dtype=np.uint64) - np.uint64(1)


@given(seeds, st.lists(st.integers(0, 40) | st.integers(0, 3000), max_size=6))
def test_each_span_is_sorted_and_the_rest_is_left_alone(seed, sizes):
    rng = np.random.default_rng(seed)
    spans = [clumped_keys(rng, size) for size in [*sizes, 30]]
    keys = np.concatenate(spans)
    sort_spans(keys, np.cumsum([0, *sizes]), np.empty(max([1, *sizes]), np.uint64))
    assert np.array_equal(keys, np.concatenate([*map(np.sort, spans[:-1]), spans[-1]]))


def recursion(squares, matches, k):
    """The values of Jia et al. (2019) for one test row, averaged over the orders of tied rows."""
    steps = 1 / np.maximum(k, np.arange(len(squares) + 1))
    costs, values, behind = -np.diff(steps), np.empty(len(squares)), 0.0
    for square in np.unique(squares)[::-1]:
        tied, start = squares == square, np.sum(squares < square)
        own, size = matches[tied], tied.sum()
        places = start + np.arange(size)
        within = costs[places] @ np.arange(size) / size / max(size - 1, 1)
        values[tied] = own * steps[places + 1].mean() - within * (own.sum() - own) - behind
        behind += own.mean() * costs[places].sum()
    return values


#: Whole coordinates, so that squared distances are exact, and unequal ones beyond the tolerance.
POINTS = {
    "spread": lambda rng, shape: rng.integers(-3000, 3000, shape),
    "ties": lambda rng, shape: rng.integers(0, 3, shape),
    "near ties": lambda rng, shape: rng.integers(0, 4, shape) * [20_000, 1, 1],
    "mixed scales": lambda rng, shape: (4 * rng.lognormal(0, 3, shape)).clip(0, 3e4).astype(int),
    "outliers": lambda rng, shape: rng.integers(0, 60, shape) + 30_000 * (rng.random(shape) < 0.02),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", POINTS)
@given(seed=seeds, rows=st.integers(20, 300), offset=st.sampled_from([0, 2**26]))
def test_values_equal_those_from_exact_distances(kind, seed, rows, offset):
    rng = np.random.default_rng(seed)
    X, y = POINTS[kind](rng, (rows + 1, 3)), rng.permutation(rows + 1) % 2
    found = ap.value_data(X[1:] + float(offset), y[1:], X[:1] + float(offset), y[:1])
    expected = recursion(((X[1:] - X[0]) ** 2).sum(axis=1), 1.0 * (y[1:] == y[0]), 5)
    np.testing.assert_allclose(found.values, expected, rtol=0, atol=1e-14)
