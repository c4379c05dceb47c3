"""The result of pruning, and why a row does harm as its nearest neighbours see it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.cleaning.evidence import Evidence
from apportion.cleaning.verdicts import HARMFUL, HELPFUL, UNSURE, worst_first
from apportion.core.arrays import Array, Bools, Floats, Ints, TableLike
from apportion.core.errors import InputError
from apportion.core.results import Tabular, Valuation, summary
from apportion.core.rules import Rule
from apportion.core.subsets import take
from apportion.data.dataset import Dataset
from apportion.data.prepare import require_same_order, row_ids
from apportion.data.splits import MOST_PAIRS
from apportion.engine.settings import Settings
from apportion.models.adapters import adapt
from apportion.models.learner import objects
from apportion.neighbours.exact import ExactValues, Share, SquaredError
from apportion.neighbours.graph import nearest_rows
from apportion.neighbours.nearness import KNN
from apportion.neighbours.ranker import Ranker
from apportion.valuation.curves import Curves, curves_of
from apportion.valuation.problem import Problem
from apportion.valuation.retraining import metric_name, predictions

if TYPE_CHECKING:
    import pandas as pd

_MOST_HURT = 3  #: test rows that are named for a harmful row


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pruning(Tabular):
    """Which rows to drop, why, and whether that helps.

    `to_frame` is that of the valuation, with each player's reweighted value and verdict.

    Attributes
    ----------
    valuation : Valuation
        What the verdicts rest on.
    verdicts : ndarray
        "harmful", "unsure", "helpful" or "not valued", for each player.
    keep : ndarray of bool
        For each training row. All stay if the evidence shows that pruning hurts.
    held_out : ndarray
        The positions of the rows that were set aside: test rows, or without any, training rows.
    evidence : Evidence or None
        None if no rows were set aside.
    level : float
        The confidence of the verdicts and of the evidence.
    notes : tuple of str
        What was done besides valuing.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> row = np.arange(40)
    >>> ap.prune(row[:, None] ** 1.1, (row >= 20) | (row == 7))
    Pruning that keeps 39 of 40 rows (1 harmful, ...
    """

    valuation: Valuation
    verdicts: Array
    keep: Bools
    held_out: Ints
    evidence: Evidence | None
    level: float
    notes: tuple[str, ...]

    _problem: Problem  # behind the verdicts
    _settings: Settings
    # The problem on the held-out rows, and the kindest values that those rows had no part in.
    _trial: tuple[Problem, Floats] | None

    def apply(self, *tables: TableLike) -> Any:
        """The kept rows of each frame, matrix or column: `X, y = pruning.apply(X, y)`."""
        for table in tables:
            if (count := len(row_ids(table))) != len(self.keep):
                raise InputError(
                    f"A table has {count:,} rows. Give the {len(self.keep):,} that were valued."
                )
            require_same_order(table, "table", self._problem.given)
        kept = tuple(take(table, np.flatnonzero(self.keep)) for table in tables)
        return kept[0] if len(kept) == 1 else kept

    def count(self, verdict: str) -> int:
        """How many players have this verdict."""
        return int(np.count_nonzero(self.verdicts == verdict))

    def harmful(self, most: int | None = None) -> pd.DataFrame:
        """The harmful players, worst first, each with its `position` in the input.

        Single rows also get their `label`, the `suggested_label` of the kept rows nearest to them,
        and the ids of the test rows that they hurt most. That takes a neighbour search for each.
        """
        worst = worst_first(self.valuation, self.verdicts)[: self.count(HARMFUL)][:most]
        frame = self.to_frame().iloc[worst].drop(columns="verdict").assign(position=worst)
        if self._problem.players.grouped:
            return frame
        data = self._problem.data
        valued = np.arange(len(self.verdicts))[self._problem.trains]
        rows = np.searchsorted(valued, worst)
        labels = data.labels(data.train.y[rows])
        suggested: Any = None
        hurts: Any = [()] * len(worst)
        if len(worst):
            # A model may read columns, such as free text, between which there is no distance.
            with suppress(InputError):
                sound = self.verdicts[valued] != HARMFUL
                suggested, hurts = _reasons(self._problem, self._settings.rule, sound, rows)
        return frame.assign(label=labels, suggested_label=suggested, hurts=objects(hurts))

    def curves(self, *, steps: int = 20, up_to: float = 1.0, repeats: int = 5) -> Curves:
        """Removal and addition curves on the held-out rows. See `apportion.curves`."""
        if self._trial is None:
            raise InputError("No rows were held out, so give ap.curves some rows to score on.")
        problem, values = self._trial
        return curves_of(problem, self._settings, values, steps, up_to, repeats, self.level)

    @property
    def unit(self) -> str:
        """What the players are: "row" or "group"."""
        return "group" if self._problem.players.grouped else "row"

    @property
    def has_classes(self) -> bool:
        """Whether the labels are classes, and not quantities."""
        return self._problem.data.classes is not None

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
            f"{advice.get(found.finding, '')}. The model is {found.model}."
        )

    def _columns(self) -> dict[str, Array]:
        added = {"reweighted_value": self.valuation.reweighted_values, "verdict": self.verdicts}
        return self.valuation._columns() | added

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.count(one):,} {one}" for one in (HARMFUL, UNSURE, HELPFUL))
        title = f"Pruning that keeps {self.keep.sum():,} of {len(self.keep):,} rows ({counts})"
        return summary([title, f"  {self.conclusion()}"], (*self.notes, *self.valuation.notes))


def _reasons(problem: Problem, rule: Rule, keep: Bools, rows: Ints) -> tuple[Array, list[Any]]:
    """For these rows, the label that kept rows near them suggest, and the test rows hurt most."""
    problem = problem.with_model(adapt(problem.model.knn))
    data = problem.scored
    suggested = _suggested(problem, keep, rows)
    if problem.data.test is not None:
        ids = row_ids(problem.given_test)[problem.tests]
    else:
        ids = problem.players.ids[data.drawn_from()]
    tests, losses = _most_hurt(data, problem.model.knn, problem.players.row_tiers, rule, rows)
    hurt = [tuple(ids[t[loss < 0]].tolist()) for t, loss in zip(tests, losses, strict=True)]
    return data.labels(suggested), hurt


def _suggested(problem: Problem, keep: Bools, rows: Ints) -> Array:
    """What the kept rows predict for these. Too many to rank are looked up in a graph."""
    train, knn, kept = problem.data.train, problem.model.knn, np.flatnonzero(keep)
    if len(rows) * len(kept) <= MOST_PAIRS:
        equal = np.full(len(rows), 1 / len(rows))
        asked = replace(problem.data, test=train.take(rows), test_weights=equal)
        return predictions(asked, problem.model, [kept], [np.array([len(kept)])])[0][0]
    from scipy.stats import mode

    near = nearest_rows(
        train.X, knn.k, train.X[rows], metric=knn.metric, keys=train.own_keys,
        hidden=(np.zeros(len(rows), np.uint64), keep.astype(np.uint64)), positions=train.positions,
    ).rows  # fmt: skip
    if problem.data.classes is None:
        return train.y[near].mean(axis=1)
    return mode(train.y[near], axis=1).mode


def _most_hurt(
    data: Dataset, knn: KNN, tier_of: Ints, rule: Rule, rows: Ints
) -> tuple[Ints, Floats]:
    """For each of the rows, the test rows for which its value is lowest, and those values."""
    kind = SquaredError if data.classes is None else Share
    ranker = Ranker(data, knn, tier_of, strict=kind.strict)
    form = ExactValues(kind(data, ranker, rule), rule, None, None)
    tests, losses = np.zeros((len(rows), _MOST_HURT), np.int64), np.zeros((len(rows), _MOST_HURT))
    for block, values in form.by_test_row(rows):
        losses = np.hstack([losses, values.T * data.test_weights[block]])
        tests = np.hstack([tests, np.broadcast_to(block, values.T.shape)])
        lowest = np.argsort(losses, axis=1, kind="stable")[:, :_MOST_HURT]
        tests, losses = np.take_along_axis(tests, lowest, 1), np.take_along_axis(losses, lowest, 1)
    return tests, losses
