"""From rows to the chance that each label is wrong, in two rounds.

The first round's chances weigh the rows that the second round's models learn from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from apportion.cleaning.class_noise import ClassNoise
from apportion.cleaning.members import Members
from apportion.cleaning.noise import Noise
from apportion.cleaning.target_noise import TargetNoise, pooled, uncommon, usual_spread
from apportion.cleaning.warping import Warp
from apportion.core.arrays import Array, Bools, Floats
from apportion.core.threads import one_blas_thread
from apportion.data.mapped import derived

_FIRST_ROWS = 10_000  # that the first round's linear model learns from
_FAR = 7  # usual spreads from the median, or nearly five standard deviations
_LEAST_WEIGHT = 0.02  # below which a row teaches nothing


def label_noise(members: Members, sure: Bools, own: Sequence[Array]) -> Noise:
    """`sure` marks the trusted rows, and `own` has any predictions of the user's."""
    with one_blas_thread():
        return (_classes if members.classes else _targets)(members, sure, own)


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


def _targets(members: Members, sure: Bools, own: Sequence[Array]) -> Noise:
    """The first round learns from ranks, which no wild target can drag."""
    scores = stats.norm.ppf(stats.rankdata(members.y) / (len(members.y) + 1))
    ranked = replace(members, y=scores)
    first = pooled(ranked.smooth() + ranked.linear(scores, ranked.weights), scores, ranked.weights)
    warp = Warp.of(members.y, _running_median(first, members.y))
    y, own = warp(members.y), [*map(warp, own)]
    predicted = _running_median(first, y)
    weights = _weights(_about(members, y, predicted, members.weights), sure)

    cleaner = replace(members, y=np.where(weights > 0.5, y, predicted))
    second = [*own, predicted[:, None], *cleaner.smooth()]
    tamed = np.where(weights > _LEAST_WEIGHT, y, predicted)
    second += members.linear(tamed, weights) + members.trees(tamed, weights)
    if sure.any():
        trusting = replace(members, y=y, weights=sure.astype(float))
        second += trusting.smooth() + trusting.linear(y, trusting.weights)
    counted = np.where(sure, 1.0, weights * (30 / len(y) if sure.any() else 1))
    predicted = pooled(second, y, counted)
    noise = _about(members, y, predicted, weights)
    return replace(noise, suggested=warp.undone(predicted))


def _running_median(scores: Floats, y: Floats) -> Floats:
    """The usual target of rows with about each score."""
    order = np.argsort(scores)
    parts = [order[:3], *np.array_split(order, np.clip(len(y) // 10, 2, 200)), order[-3:]]
    knots = np.array([(np.median(scores[rows]), np.median(y[rows])) for rows in parts])
    return np.interp(scores, knots[:, 0], np.sort(knots[:, 1]))


def _about(members: Members, y: Floats, predicted: Floats, weights: Floats) -> Noise:
    """The noise by the targets' sizes, unless their ranks rule out so much of it.

    Where targets bunch, as ratings, zeros and caps do, a wrong one's density is the only one that
    bunches too, and would claim most rows. Ranks, with ties in the rows' random order, never bunch.
    """
    by_size = _by_errors(members, y, predicted, weights)
    scores = stats.norm.ppf(stats.rankdata(y, "ordinal") / (len(y) + 1))
    by_rank = _by_errors(members, scores, _running_median(predicted, scores), weights)
    if by_size.chance.mean() <= 1.5 * by_rank.share(2)[2]:
        return by_size
    far = _far_out(y) & _far_out(members.y)  # which ranks cannot show
    chance = np.where(far, by_size.chance, by_rank.chance)
    return replace(by_rank, chance=chance, odds=np.where(far, np.nan, by_rank.odds))


def _far_out(y: Floats) -> Bools:
    usual = y[uncommon(y)]
    return np.abs(y - np.median(usual)) > _FAR * usual_spread(usual)


def _by_errors(members: Members, y: Floats, predicted: Floats, weights: Floats) -> TargetNoise:
    """The noise about these predictions, whose usual errors a forest learns."""
    errors = np.abs(y - predicted)
    logs = np.log(errors + max(0.5 * float(np.median(errors[uncommon(y)])), 1e-2))
    own, table = np.column_stack([stats.rankdata(predicted), predicted]).astype("f4"), members.table
    X = own if table is None else derived(table, lambda at: np.hstack([own[at], table[at]]))
    return TargetNoise.of(y, predicted, np.exp(members.forest(X, logs, weights, leaf=15)[:, 0]))


def _weights(noise: Noise, sure: Bools) -> Floats:
    return np.where(sure, 1.0, np.maximum(1 - noise.chance, _LEAST_WEIGHT))
