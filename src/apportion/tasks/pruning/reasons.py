"""Why a row does harm, as its nearest neighbours see it, whichever model valued it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.dataset import Dataset
from apportion.core.rules import Rule
from apportion.games.models import is_nearest
from apportion.knn.incremental import nearest_model
from apportion.knn.model import KNN
from apportion.knn.ranker import Ranker
from apportion.knn.utilities import Share, SquaredError
from apportion.tasks.study import Study
from apportion.tasks.trial import predictions

MOST_HURT = 3


def reasons(study: Study, test_ids: Array, keep: Bools, rows: Ints) -> tuple[Array, list[Any]]:
    """For these rows, the label that kept rows near them suggest, and the test rows hurt most."""
    model = study["model"]
    if not isinstance(model, KNN):
        knn = nearest_model(model, study.data).knn if is_nearest(model, study.data) else KNN()
        study = study.but(model=knn, task=study.task)
    data, knn = study.scored, study["model"]
    suggested = _suggestions(study.data, knn, keep, rows)
    if study.data.test is None:
        keys, first = np.unique(data.train.own_keys, return_index=True)
        test_ids = study.ids[first[np.searchsorted(keys, data.scored.own_keys)]]
    tests, losses = _most_hurt(data, knn, study.tiers.rank, study["rule"], rows)
    hurt = [tuple(test_ids[t[loss < 0]].tolist()) for t, loss in zip(tests, losses, strict=True)]
    return suggested if data.classes is None else data.classes[suggested], hurt


def _suggestions(data: Dataset, knn: KNN, keep: Bools, rows: Ints) -> Array:
    asked = replace(
        data, test=data.train.take(rows), test_weights=np.full(len(rows), 1 / len(rows))
    )
    kept = np.flatnonzero(keep)
    return predictions(asked, knn, [kept], [np.array([len(kept)])])[0][0]


def _most_hurt(
    data: Dataset, knn: KNN, tier_of: Ints, rule: Rule, rows: Ints
) -> tuple[Ints, Floats]:
    """For each of the rows, the test rows for which its value is lowest, and those values."""
    kind = SquaredError if data.classes is None else Share
    ranker = Ranker(data, knn, tier_of, strict=kind.strict)
    utility, places = kind(data, ranker, rule), np.argsort(ranker.order)[rows]
    tests, losses = np.zeros((len(rows), MOST_HURT), np.int64), np.zeros((len(rows), MOST_HURT))
    for block in ranker.blocks(np.flatnonzero(data.test_weights)):
        values = np.vstack([utility.evaluate(b)[0][:, places] for b in ranker.batches(block)]).T
        losses = np.hstack([losses, values * data.test_weights[block]])
        tests = np.hstack([tests, np.broadcast_to(block, values.shape)])
        lowest = np.argsort(losses, axis=1, kind="stable")[:, :MOST_HURT]
        tests, losses = np.take_along_axis(tests, lowest, 1), np.take_along_axis(losses, lowest, 1)
    return tests, losses
