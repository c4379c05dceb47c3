"""A small neural network that learns true classes from labels that may be wrong.

Its loss is that of the label after the noise (Patrini et al., 2017), so a label that the network
cannot believe hardly pulls at it. scikit-learn's networks take no such loss.
"""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from apportion.core.arrays import Array, Ints

_HIDDEN = 64, 64, 64
_PASSES, _MOST_STEPS = 25, 560
_RATE, _DECAY, _WARMING = 0.02, 0.2, 40  # of AdamW, whose rate rises for some steps, then falls
_BEND = 0.1  # units are squareplus: max(0, x) with a round corner


class Network:
    """Trained on the `rows` of `X`. `likelihood` has each row's label's chance in each class."""

    def __init__(self, X: Array, likelihood: Array, rows: Ints, rng: np.random.Generator):
        widths = X.shape[1], *_HIDDEN, likelihood.shape[1]
        self.shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]
        numbers = np.zeros(sum(map(math.prod, self.shapes)), np.float32)
        self.layers = self._split(numbers)
        for weights, _ in self.layers:
            weights[:] = rng.normal(0, 0.7 / math.sqrt(len(weights)), weights.shape)

        batch = min(max(len(rows) // 200, 128), 1024)
        steps = _WARMING + min(_PASSES * len(rows) // batch, _MOST_STEPS)
        passes = [rng.permutation(rows) for _ in range(steps * batch // len(rows) + 1)]
        batches = np.concatenate(passes)[: steps * batch].reshape(steps, batch)
        gradient, mean, square = np.zeros((3, len(numbers)), np.float32)
        slopes = self._split(gradient)
        for step, some in enumerate(batches):
            self._differentiate(X[some], likelihood[some], slopes)
            rate = _RATE * min((step + 1) / _WARMING, 1) * (1 - step / steps)
            mean += 0.1 * (gradient - mean)
            square += 0.05 * (gradient * gradient - square)
            numbers -= rate * (mean / (np.sqrt(square) + 1e-6) + _DECAY * numbers)

    def __call__(self, X: Array) -> Array:
        """The shares of the true classes."""
        return self._forward(X)[-1]

    def _split(self, numbers: Array) -> list[tuple[Array, Array]]:
        """Views of each layer's weights and biases."""
        parts = np.split(numbers, np.cumsum([math.prod(shape) for shape in self.shapes[:-1]]))
        return [(part[:-1], part[-1]) for part in map(np.reshape, parts, self.shapes)]

    def _forward(self, X: Array) -> list[Array]:
        """What each layer takes in, and the shares."""
        seen = [X]
        for weights, biases in self.layers[:-1]:
            sums = seen[-1] @ weights + biases
            seen.append((sums + np.sqrt(sums * sums + _BEND)) / 2)
        weights, biases = self.layers[-1]
        return [*seen, softmax(seen[-1] @ weights + biases, axis=1)]

    def _differentiate(
        self, X: Array, likelihood: Array, slopes: list[tuple[Array, Array]]
    ) -> None:
        """Write the gradient of the labels' mean negative log likelihood into `slopes`."""
        *seen, shares = self._forward(X)
        joint = shares * likelihood
        error = (shares - joint / (joint.sum(axis=1, keepdims=True) + 1e-12)) / len(X)
        for at in reversed(range(len(seen))):
            np.matmul(seen[at].T, error, out=slopes[at][0])
            error.sum(axis=0, out=slopes[at][1])
            if at:
                squares = seen[at] * seen[at]
                error = error @ self.layers[at][0].T * (squares / (squares + _BEND / 4))
