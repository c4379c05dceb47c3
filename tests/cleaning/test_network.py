import numpy as np
from scipy.optimize import approx_fprime

from apportion.cleaning.network import Network


def test_the_gradient_is_that_of_the_noisy_labels_likelihood():
    rng = np.random.default_rng(0)
    X, likelihood = rng.normal(size=(20, 2)), rng.random((20, 3))
    network = Network(X, likelihood, np.arange(20), rng)
    start = rng.normal(0, 0.2, sum(rows * columns for rows, columns in network.shapes))
    some = rng.choice(len(start), 200, replace=False)

    def loss(chosen):
        numbers = start.copy()
        numbers[some] = chosen
        network.layers = network._split(numbers)
        return -np.log((network(X) * likelihood).sum(axis=1)).mean()

    expected, gradient = approx_fprime(start[some], loss), np.empty_like(start)
    network.layers = network._split(start)
    network._differentiate(X, likelihood, network._split(gradient))
    np.testing.assert_allclose(gradient[some], expected, atol=1e-6)


def test_it_learns_the_true_classes_behind_labels_that_go_one_way():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2)).astype(np.float32)
    truth = X[:, 0] * X[:, 1] > 0
    given = truth & (rng.random(3000) < 0.4)  # so no region has a majority of ones
    likelihood = np.array([[1, 0.6], [0, 0.4]], np.float32)[given.astype(int)]
    shares = Network(X, likelihood, np.arange(2000), rng)(X[2000:])
    assert np.mean(shares.argmax(axis=1) == truth[2000:]) > 0.9
