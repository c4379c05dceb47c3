import numpy as np
from scipy.optimize import approx_fprime
from scipy.special import softmax

from apportion.cleaning.network import Network, _gradient


def test_the_gradient_is_that_of_the_noisy_labels_likelihood():
    rng = np.random.default_rng(0)
    X, likelihood = rng.normal(size=(20, 2)), rng.random((20, 3))
    shapes = (3, 9), (10, 8), (9, 7), (8, 3)
    sizes = [rows * columns for rows, columns in shapes]
    start = rng.normal(0, 0.2, sum(sizes))

    def layers(numbers):
        return tuple(map(np.reshape, np.split(numbers, np.cumsum(sizes)[:-1]), shapes))

    def loss(numbers):
        seen = X
        for layer in layers(numbers):
            logits = seen @ layer[:-1] + layer[-1]
            seen = (logits + np.sqrt(logits**2 + 0.1)) / 2
        return -np.log((softmax(logits, axis=1) * likelihood).sum(axis=1)).mean()

    found = np.concatenate(_gradient(X, likelihood, layers(start))[::-1], axis=None)
    np.testing.assert_allclose(found, approx_fprime(start, loss), atol=1e-6)


def test_it_learns_the_true_classes_behind_labels_that_go_one_way():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2)).astype(np.float32)
    truth = X[:, 0] * X[:, 1] > 0
    given = truth & (rng.random(3000) < 0.4)  # so no region has a majority of ones
    likelihood = np.array([[1, 0.6], [0, 0.4]], np.float32)[given.astype(int)]
    shares = Network(X, likelihood, np.arange(2000), rng)(X[2000:])
    assert np.mean(shares.argmax(axis=1) == truth[2000:]) > 0.9
