"""What dropping rows does to a model, on rows that had no say in the choice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.cleaning.verdicts import normal_reach
from apportion.core.arrays import Array, Bools, Floats
from apportion.data.dataset import Dataset
from apportion.valuation.problem import Problem
from apportion.valuation.retraining import plain_metrics, retrain


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A model's scores on held-out rows: with all training rows, and without the harmful ones."""

    rows: int  #: held out
    dropped: int  #: training rows
    is_trial_run: bool  #: whether the held-out rows are training rows, for want of a test set
    before: Mapping[str, float]
    after: Mapping[str, float]
    recalls: Mapping[Any, tuple[float, float]]  #: before and after, for each class, rarest first
    metric: str  #: accuracy, or R² for a continuous target
    interval: tuple[float, float]  #: for the change in that metric, from the held-out rows' number

    @property
    def change(self) -> float:
        """What dropping the rows adds to `metric`."""
        return self.after[self.metric] - self.before[self.metric]

    @property
    def finding(self) -> str:
        """One of "helps", "hurts" and, if the interval holds 0, "unclear"."""
        low, high = self.interval
        return "helps" if low > 0 else "hurts" if high < 0 else "unclear"

    def telling_recalls(self) -> dict[Any, tuple[float, float]]:
        """Those of the rarest class, and of the classes that lose and gain the most."""
        by_change = sorted(self.recalls, key=lambda c: self.recalls[c][1] - self.recalls[c][0])
        chosen = [*list(self.recalls)[:1], *by_change[:1], *by_change[-1:]]
        return {label: self.recalls[label] for label in chosen}


def evidence(problem: Problem, keep: Bools, level: float, is_trial_run: bool) -> Evidence:
    """Train with and without the dropped rows, and compare the two test row by test row."""
    data = problem.data
    order, sizes = np.argsort(~keep, kind="stable"), np.array([keep.sum(), len(keep)])
    scores, predicted = retrain(problem, [order], [sizes])
    metric = plain_metrics(data)[0]
    after, before = credits = _credits(data, predicted[0], metric)
    weights, gains = data.test_weights, after - before
    change, mass = weights @ gains, weights @ weights
    variance = weights**2 @ (gains - change) ** 2 / max(1 - mass, 1e-12)
    if data.classes is not None and not keep.all():
        variance += 2 * mass**2  # one more row each way, so that a few lucky rows prove nothing
    reach = normal_reach(level) * np.sqrt(variance)
    return Evidence(
        rows=len(weights),
        dropped=int(np.count_nonzero(~keep)),
        is_trial_run=is_trial_run,
        before={name: float(score[0, 1]) for name, score in scores.items()},
        after={name: float(score[0, 0]) for name, score in scores.items()},
        recalls=_recalls(data, credits),
        metric=metric,
        interval=(float(change - reach), float(change + reach)),
    )


def _credits(data: Dataset, predicted: Array, metric: str) -> Floats:
    """What each test row adds to the metric, up to a constant."""
    y, weights = data.scored.y, data.test_weights
    if data.classes is not None:
        return 1.0 * (predicted == y)
    return -((predicted - y) ** 2) / (weights @ (y - weights @ y) ** 2 if metric == "r2" else 1)


def _recalls(data: Dataset, correct: Floats) -> dict[Any, tuple[float, float]]:
    if data.classes is None:
        return {}
    y, weights, labels = data.scored.y, data.test_weights, data.classes.tolist()
    totals, counts = np.bincount(y, weights), np.bincount(y)
    after, before = (np.bincount(y, weights * hits) for hits in correct)
    return {
        labels[c]: (float(before[c] / totals[c]), float(after[c] / totals[c]))
        for c in np.argsort(counts, kind="stable")
        if counts[c]
    }
