"""The review's booster, against one that tries every cut on every leaf by hand."""

import numpy as np
import pytest
from scipy.special import softmax

from apportion.cleaning import boosting

pytestmark = pytest.mark.slow


def by_hand(bins, y, classes, weights, uses, rng):
    count, free = len(y), slice(int(classes == 2), None)
    wanted = np.eye(classes)[y] if classes else y[:, None]
    start = np.average(wanted, axis=0, weights=weights)
    scores = np.tile(np.log(start + 1 / count) if classes else start, (len(bins), 1))
    for columns, cuts in zip(*boosting._offers(bins.max(axis=0), uses, rng), strict=True):
        rows = (rng.integers(count) + np.arange(int(np.ceil(0.7 * count)))) % count
        said = softmax(scores[rows], axis=1) if classes else scores[rows]
        slopes = (weights[rows, None] * (wanted[rows] - said))[:, free]
        bends = (weights[rows, None] * (said * (1 - said) if classes else 1))[:, free]
        leaves = np.zeros(len(bins), int)
        for _ in range(6):
            tried = 2 * leaves + (bins[:, columns] > cuts).T
            members = tried[:, None, rows] == np.arange(64)[:, None]
            gains = ((members @ slopes) ** 2).sum(axis=2) / ((members @ bends).sum(axis=2) + 5)
            leaves = tried[gains.sum(axis=1).argmax()]
        together = leaves[:, None] == leaves[rows]
        steps = 0.15 * (together @ slopes) / (together @ bends + 5)
        scores[:, free] += steps.clip(-1, 1) if classes else steps
    return softmax(scores[count:], axis=1) if classes else scores[count:]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_it_equals_a_search_by_hand(classes, monkeypatch):
    monkeypatch.setattr(boosting, "_ROUNDS", 4)
    rng = np.random.default_rng(classes)
    bins, weights = rng.integers(12, size=(700, 7), dtype=np.uint8), rng.uniform(1, 9, 600)
    signal = bins[:600] @ rng.normal(size=7) + rng.normal(size=600)
    y = signal.argsort().argsort() * classes // 600 if classes else signal
    given = bins, y, classes, weights, rng.random(7)
    found, expected = (f(*given, np.random.default_rng(1)) for f in (boosting.boosted, by_hand))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_it_learns_what_no_column_shows_alone():
    rng = np.random.default_rng(0)
    bins = rng.integers(8, size=(1500, 5), dtype=np.uint8) * np.uint8([1, 1, 1, 1, 0])
    y = ((bins[:, 0] > 3) ^ (bins[:, 1] > 3)).astype(int)
    shares = boosting.boosted(bins, y[:1000], 2, np.ones(1000), np.ones(5), rng)
    assert shares[np.arange(500), y[1000:]].min() > 0.9
