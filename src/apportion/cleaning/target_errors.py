"""From the errors of predicted targets to the noise: which errors are usual, and for which rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from apportion.cleaning.members import Members
from apportion.cleaning.noise import Noise
from apportion.cleaning.target_noise import TargetNoise, uncommon, usual_spread
from apportion.core.arrays import Array, Bools, Floats
from apportion.data.mapped import derived, row_blocks

_FAR = 7  # usual spreads from the median, or nearly five standard deviations
_SAMPLE = 10_000


def normal_scores(y: Floats, ties: str = "average") -> Floats:
    """The normal quantile of each target's rank."""
    return stats.norm.ppf(stats.rankdata(y, ties) / (len(y) + 1))


def running_median(scores: Floats, y: Floats) -> Floats:
    """The usual target of rows with about each score."""
    order = np.argsort(scores)
    parts = [order[:3], *np.array_split(order, np.clip(len(y) // 10, 2, 200)), order[-3:]]
    knots = np.array([(np.median(scores[rows]), np.median(y[rows])) for rows in parts])
    return np.interp(scores, knots[:, 0], np.sort(knots[:, 1]))


def noise_about(
    members: Members, gaps: Sequence[Bools], y: Floats, predicted: Floats, weights: Floats
) -> Noise:
    """The noise by the targets' sizes, unless their ranks rule out so much of it.

    Where targets bunch, as ratings, zeros and caps do, a wrong one's density is the only one that
    bunches too, and would claim most rows. Ranks, with ties in the rows' random order, never bunch.
    """
    by_size = _by_errors(members, gaps, y, predicted, weights)
    scores = normal_scores(y, "ordinal")
    by_rank = _by_errors(members, gaps, scores, running_median(predicted, scores), weights)
    leeway = 1.5 if len(uncommon(y)) == len(y) else 1.0
    if by_size.chance.mean() <= leeway * by_rank.share(2)[2]:
        return by_size
    far = _far_out(y) & _far_out(members.y)  # which ranks cannot show
    chance = np.where(far, by_size.chance, by_rank.chance)
    return replace(by_rank, chance=chance, odds=np.where(far, np.nan, by_rank.odds))


def _far_out(y: Floats) -> Bools:
    usual = y[uncommon(y)]
    return np.abs(y - np.median(usual)) > _FAR * usual_spread(usual)


def _by_errors(
    members: Members, gaps: Sequence[Bools], y: Floats, predicted: Floats, weights: Floats
) -> TargetNoise:
    """The noise about these predictions, whose usual errors trees learn, also from the `gaps`."""
    errors = np.abs(y - predicted)
    logs = np.log(errors + max(0.5 * float(np.median(errors[uncommon(y)])), 1e-2))
    own = np.stack([stats.rankdata(predicted), predicted, *gaps], axis=1, dtype="f4")
    table = members.table
    X = own if table is None else derived(table, lambda at: np.hstack([own[at], table[at]]))
    usual = members.forest(X, logs, weights, leaf=15)[:, 0]
    # The forest blurs the edge of a group that is hard to predict, such as the rows with a gap,
    # and the weights have already counted that group out.
    if (edges := replace(members, X=X, y=logs)).table is not None:
        sharp = edges.boosted(logs, members.weights)[:, 0]
        usual = np.maximum(usual, sharp - np.median(sharp - usual))
    return TargetNoise.of(y, predicted, np.exp(usual))


def filled_before(table: Array | None, gaps: Sequence[Bools]) -> list[Bools]:
    """The rows that the user seems to have filled in, column by column, besides the known `gaps`.

    They hold a number that is far commoner than any other, of which no encoding knows.
    """
    if table is None:
        return []
    sample, found = table[np.arange(min(len(table), _SAMPLE))], []
    for column, cells in enumerate(sample.T):
        values, counts = np.unique(cells, return_counts=True)
        if len(values) > 10 and counts.max() > 5 * max(np.sort(counts)[-2], 2):
            found.append((column, values[counts.argmax()]))
    columns, fills = [at for at, _ in found], [fill for _, fill in found]
    marks = np.vstack([table[rows][:, columns] == fills for rows in row_blocks(table)])
    return [one for one in marks.T if not any(np.array_equal(one, known) for known in gaps)]
