"""The result of pruning.

Why a row does harm, as its nearest neighbours see it, whichever model valued it.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.cleaning.evidence import Evidence
from apportion.cleaning.verdicts import HARMFUL, HELPFUL, UNSURE, worst_first
from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError
from apportion.core.results import Valuation
from apportion.core.rules import Rule
from apportion.data.dataset import Dataset
from apportion.data.prepare import require_same_order, row_ids
from apportion.models.adapters import is_nearest
from apportion.models.learner import objects
from apportion.models.nearest import nearest_model
from apportion.neighbours.exact import Share, SquaredError
from apportion.neighbours.ranker import KNN, Ranker
from apportion.valuation.curves import Curves, trace
from apportion.valuation.problem import Study, take
from apportion.valuation.retraining import metric_name, predictions

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Holdout:
    """Training rows with their values, and test rows that had no part in those values."""

    data: Dataset
    values: Floats  #: the kindest of each player's
    player_of: Ints


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pruning:
    """Which rows to drop, why, and whether that helps."""

    valuation: Valuation  #: what the verdicts rest on
    verdicts: Array  #: "harmful", "unsure", "helpful" or "not valued", for each player
    keep: Bools  #: for each training row; all stay if the evidence shows that pruning hurts
    #: The positions of the rows that were set aside: test rows, or without any, training rows.
    held_out: Ints
    evidence: Evidence | None  #: None if no rows were set aside
    level: float
    notes: tuple[str, ...]  #: what was done besides valuing, as sentences

    _study: Study
    _holdout: Holdout | None
    _test_ids: Array

    def apply(self, *tables: Any) -> Any:
        """The kept rows of each frame, matrix or column: `X, y = pruning.apply(X, y)`."""
        for table in tables:
            if (count := len(row_ids(table))) != len(self.keep):
                raise InputError(
                    f"A table has {count:,} rows. Give the {len(self.keep):,} that were valued."
                )
            require_same_order(table, "table", self._study["X"])
        kept = tuple(take(table, np.flatnonzero(self.keep)) for table in tables)
        return kept[0] if len(kept) == 1 else kept

    def count(self, verdict: str) -> int:
        """How many players have this verdict."""
        return int(np.count_nonzero(self.verdicts == verdict))

    def to_frame(self) -> pd.DataFrame:
        """The valuation's frame, with each player's reweighted value and verdict."""
        other = self.valuation.reweighted_values
        return self.valuation.to_frame().assign(reweighted_value=other, verdict=self.verdicts)

    def harmful(self, most: int | None = None) -> pd.DataFrame:
        """The harmful players, worst first, each with its `position` in the input.

        Single rows also get their `label`, the `suggested_label` of the kept rows nearest to them,
        and the ids of the test rows that they hurt most. That takes a neighbour search for each.
        """
        worst = worst_first(self.valuation, self.verdicts)[: self.count(HARMFUL)][:most]
        frame = self.to_frame().iloc[worst].drop(columns="verdict").assign(position=worst)
        if self._study["groups"] is not None:
            return frame
        data = self._study.data
        labels = data.train.y[worst] if data.classes is None else data.classes[data.train.y[worst]]
        suggested: Any = None
        hurts: Any = [()] * len(worst)
        if len(worst):
            # A model may read columns, such as free text, between which there is no distance.
            with suppress(InputError):
                sound = self.verdicts != HARMFUL
                suggested, hurts = reasons(self._study, self._test_ids, sound, worst)
        return frame.assign(label=labels, suggested_label=suggested, hurts=objects(hurts))

    def curves(self, *, steps: int = 20, up_to: float = 1.0, repeats: int = 5) -> Curves:
        """Removal and addition curves on the held-out rows. See `apportion.curves`."""
        if (held := self._holdout) is None:
            raise InputError("No rows were held out, so give ap.curves some rows to score on.")
        return trace(
            self._study, held.data, held.values, held.player_of,
            steps=steps, up_to=up_to, repeats=repeats, level=self.level,
        )  # fmt: skip

    @property
    def unit(self) -> str:
        """What the players are: "row" or "group"."""
        return "row" if self._study["groups"] is None else "group"

    @property
    def has_classes(self) -> bool:
        """Whether the labels are classes, and not quantities."""
        return self._study.data.classes is not None

    def conclusion(self) -> str:
        """The evidence, in a sentence."""
        found = self.evidence
        if not self.count(HARMFUL):
            return f"No {self.unit} is clearly harmful, so all are kept."
        if found is None:
            return "No rows were held out, so there is no evidence that dropping them helps."
        if not found.dropped:
            return "A trial run on part of the rows dropped none, so there is no evidence."
        verb = {"helps": "raises", "hurts": "lowers", "unclear": "moves"}[found.finding]
        advice = {"hurts": ", so all rows are kept", "unclear": ", which could be chance"}
        before, after = found.before[found.metric], found.after[found.metric]
        return (
            f"On {found.rows:,} held-out rows, pruning {verb} {metric_name(found.metric)} from "
            f"{before:.3f} to {after:.3f} ({100 * self.level:g}% interval of the change: "
            f"{found.interval[0]:+.3f} to {found.interval[1]:+.3f})"
            f"{advice.get(found.finding, '')}."
        )

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.count(one):,} {one}" for one in (HARMFUL, UNSURE, HELPFUL))
        title = f"Pruning that keeps {self.keep.sum():,} of {len(self.keep):,} rows ({counts})"
        notes = (f"  - {note}" for note in (*self.notes, *self.valuation.notes))
        return "\n".join([title, f"  {self.conclusion()}", *notes])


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
