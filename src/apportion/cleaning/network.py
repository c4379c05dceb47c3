"""A small neural network that learns true classes from labels that may be wrong.

Its loss is that of the label after the noise (Patrini et al., 2017), so a label that the network
cannot believe hardly pulls at it. scikit-learn's networks take no such loss.

Its steps are so small that threads would mostly wait for the GIL, so they are compiled.
"""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from apportion.core.arrays import Array, Ints
from apportion.core.compiled import kernel, lean_kernel

_HIDDEN = 64, 64, 64
_PASSES, _MOST_STEPS = 25, 560
_RATE, _WARMING = 0.02, 40  # of AdamW, whose rate rises for some steps, then falls
_DECAY, _MEAN_PACE, _SQUARE_PACE, _TINY = np.array([0.2, 0.1, 0.05, 1e-6], "f4")
_BEND, _HALF = np.array([0.1, 0.5], "f4")  # units are squareplus: max(0, x) with a round corner
_ROWS_READ = 2**12  # at a time, as they may lie in a file

Layers = tuple[Array, ...]  #: each has a row of weights for each input, and last the biases


class Network:
    """Trained on the `rows` of `X`. `likelihood` has each row's label's chance in each class."""

    def __init__(self, X: Array, likelihood: Array, rows: Ints, rng: np.random.Generator):
        widths = X.shape[1], *_HIDDEN, likelihood.shape[1]
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]
        self.layers, means, squares = (
            tuple(np.zeros(shape, np.float32) for shape in shapes) for _ in range(3)
        )
        for weights in (layer[:-1] for layer in self.layers):
            weights[:] = rng.normal(0, 0.7 / math.sqrt(len(weights)), weights.shape)

        batch = min(max(len(rows) // 200, 128), 1024)
        steps = _WARMING + min(_PASSES * len(rows) // batch, _MOST_STEPS)
        passes = [rng.permutation(rows) for _ in range(steps * batch // len(rows) + 1)]
        batches = np.concatenate(passes)[: steps * batch].reshape(steps, batch)
        step = np.arange(steps)
        rates = _single(_RATE * np.minimum((step + 1) / _WARMING, 1) * (1 - step / steps))
        for some in np.array_split(step, math.ceil(batches.size / _ROWS_READ)):
            read, shape = batches[some].ravel(), (len(some), batch, -1)
            features, labels = (_single(one[read]).reshape(shape) for one in (X, likelihood))
            _learn(features, labels, rates[some], self.layers, means, squares)

    def __call__(self, X: Array) -> Array:
        """The shares of the true classes."""
        return softmax(_forward(_single(X), self.layers)[-1], axis=1)


def _single(numbers: Array) -> Array:
    return np.require(numbers, np.float32, ["C", "W"])


@kernel
def _learn(
    batches: Array, likelihoods: Array, rates: Array, layers: Layers, means: Layers, squares: Layers
) -> None:
    for step, rate in enumerate(rates):
        for back, slopes in enumerate(_gradient(batches[step], likelihoods[step], layers)):
            at = len(layers) - 1 - back
            _descend(slopes, rate, layers[at], means[at], squares[at])


@lean_kernel
def _descend(slopes: Array, rate: float, layer: Array, means: Array, squares: Array) -> None:
    for i in range(len(layer)):
        for j in range(layer.shape[1]):
            slope = slopes[i, j]
            means[i, j] = mean = means[i, j] + _MEAN_PACE * (slope - means[i, j])
            squares[i, j] = square = squares[i, j] + _SQUARE_PACE * (slope * slope - squares[i, j])
            layer[i, j] -= rate * (mean / (np.sqrt(square) + _TINY) + _DECAY * layer[i, j])


@kernel
def _forward(X: Array, layers: Layers) -> list[Array]:
    """What each layer takes in, and the logits."""
    seen = [X]
    for layer in layers:
        sums, biases = np.dot(seen[-1], layer[:-1]), layer[-1]
        is_hidden = len(seen) < len(layers)
        for row in range(len(sums)):
            for j in range(len(biases)):
                x = sums[row, j] + biases[j]
                sums[row, j] = (x + np.sqrt(x * x + _BEND)) * _HALF if is_hidden else x
        seen.append(sums)
    return seen


@kernel
def _gradient(X: Array, likelihood: Array, layers: Layers) -> list[Array]:
    """That of the labels' mean negative log likelihood, from the last layer to the first."""
    seen, found = _forward(X, layers), []
    error = seen[-1]
    _logits_to_errors(error, likelihood)
    for at in range(len(layers) - 1, -1, -1):
        inputs, slopes = seen[at], np.zeros_like(layers[at])
        np.dot(inputs.T, error, slopes[:-1])
        for row in range(len(error)):
            for j in range(error.shape[1]):
                slopes[-1, j] += error[row, j]
        found.append(slopes)
        if at:
            error = np.dot(error, layers[at][:-1].T)
            for row in range(len(error)):
                for j in range(error.shape[1]):
                    square = inputs[row, j] * inputs[row, j]
                    error[row, j] *= square / (square + _BEND * _HALF * _HALF)
    return found


@lean_kernel
def _logits_to_errors(logits: Array, likelihood: Array) -> None:
    for row in range(len(logits)):
        own, top = logits[row], logits[row, 0]
        total = joint = 0.0
        for logit in own:
            top = max(top, logit)
        for c in range(len(own)):
            own[c] = math.exp(own[c] - top)
            total, joint = total + own[c], joint + own[c] * likelihood[row, c]
        for c in range(len(own)):
            own[c] *= (1 / total - likelihood[row, c] / (joint + 1e-12 * total)) / len(logits)
