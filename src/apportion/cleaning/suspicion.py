"""From rows to the chance that each label is wrong, in two rounds.

The first round's chances weigh the rows that the second round's models learn from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from apportion.cleaning.class_noise import ClassNoise
from apportion.cleaning.members import Members
from apportion.cleaning.noise import Noise
from apportion.cleaning.target_errors import (
    filled_before,
    noise_about,
    normal_scores,
    running_median,
)
from apportion.cleaning.target_noise import pooled
from apportion.cleaning.warping import Warp
from apportion.core.arrays import Array, Bools, Floats
from apportion.core.threads import one_blas_thread

_FIRST_ROWS = 10_000  # that the first round's linear model learns from
_LEAST_WEIGHT = 0.02  # below which a row teaches nothing


def label_noise(
    members: Members, sure: Bools, own: Sequence[Array], gaps: Sequence[Bools]
) -> Noise:
    """`sure` marks the trusted rows, and `own` has any predictions of the user's.

    `gaps` marks the rows whose cell was filled in, for each column that had any.
    """
    with one_blas_thread():
        if members.classes:
            return _classes(members, sure, own)
        return _targets(members, sure, own, gaps)


def _classes(members: Members, sure: Bools, own: Sequence[Array]) -> Noise:
    def judged(predictions: Sequence[Array]) -> ClassNoise:
        if sure.any():
            return ClassNoise.checked(predictions, members.y, members.classes, sure)
        return ClassNoise.of(predictions, members.y, members.classes)

    y, steady = members.y, [*own, *members.smooth()]
    if sure.any():
        trusting = replace(members, weights=sure.astype(float))
        steady += trusting.smooth() + trusting.linear(y, trusting.weights)
        steady += trusting.trees(y, trusting.weights)[:1]
    # On words, pixels and vectors the linear model is dear, and the others give as good weights.
    sample = members.weights * (np.arange(len(y)) < _FIRST_ROWS)
    plain = [] if members.table is None else members.linear(y, sample)
    first = judged(steady + plain)
    if members.has_network:
        steady += members.network(first.likelihood(sure))
        first = judged(steady + plain)
    weights = _weights(first, sure)
    return judged(steady + members.linear(y, weights) + members.trees(y, weights))


def _targets(members: Members, sure: Bools, own: Sequence[Array], gaps: Sequence[Bools]) -> Noise:
    """The first round learns from ranks, which no wild target can drag."""
    gaps = [*gaps, *filled_before(members.table, gaps)]
    scores = normal_scores(members.y)
    ranked = replace(members, y=scores)
    first = pooled(ranked.smooth() + ranked.linear(scores, ranked.weights), scores, ranked.weights)
    warp = Warp.of(members.y, running_median(first, members.y))
    y, own = warp(members.y), [*map(warp, own)]
    predicted = running_median(first, y)
    weights = _weights(noise_about(members, gaps, y, predicted, members.weights), sure)

    cleaner = replace(members, y=np.where(weights > 0.5, y, predicted))
    second = [*own, predicted[:, None], *cleaner.smooth()]
    tamed = np.where(weights > _LEAST_WEIGHT, y, predicted)
    second += members.linear(tamed, weights) + members.trees(tamed, weights)
    if sure.any():
        trusting = replace(members, y=y, weights=sure.astype(float))
        second += trusting.smooth() + trusting.linear(y, trusting.weights)
    counted = np.where(sure, 1.0, weights * (30 / len(y) if sure.any() else 1))
    predicted = pooled(second, y, counted)
    noise = noise_about(members, gaps, y, predicted, weights)
    return replace(noise, suggested=warp.undone(predicted))


def _weights(noise: Noise, sure: Bools) -> Floats:
    return np.where(sure, 1.0, np.maximum(1 - noise.chance, _LEAST_WEIGHT))
