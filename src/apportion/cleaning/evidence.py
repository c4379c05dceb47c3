"""What dropping rows does to a model, on rows that had no say in the choice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.cleaning.verdicts import normal_reach
from apportion.core.arrays import Array, Bools, Floats
from apportion.core.printing import table
from apportion.core.results import Displayed
from apportion.data.dataset import Dataset
from apportion.valuation.problem import Problem
from apportion.valuation.retraining import plain_metrics, retrain


@dataclass(frozen=True, repr=False, kw_only=True)
class Evidence(Displayed):
    """A model's scores on held-out rows: with all training rows, and without the harmful ones.

    Attributes
    ----------
    rows, dropped : int
        How many rows were held out, and how many training rows were dropped.
    is_trial_run : bool
        Whether the held-out rows are training rows, for want of a test set.
    before, after : dict
        The scores by metric.
    recalls : dict
        Each class's recall before and after, rarest first.
    metric : str
        The one that decides: accuracy, or R² for a continuous target.
    interval : tuple of float
        For the change in that metric, from the number of held-out rows.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> X = np.random.default_rng(0).normal(size=(900, 2))
    >>> y, wrong = X[:, 0] > 0, np.arange(300) % 4 == 0
    >>> ap.prune(X[:300], y[:300] ^ wrong, X[300:], y[300:]).evidence.finding
    'helps'
    """

    rows: int
    dropped: int
    is_trial_run: bool
    before: Mapping[str, float]
    after: Mapping[str, float]
    recalls: Mapping[Any, tuple[float, float]]
    metric: str
    interval: tuple[float, float]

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

    def __repr__(self) -> str:
        scores = {name: (score, self.after[name]) for name, score in self.before.items()}
        scores |= {f"recall of {label}": both for label, both in self.telling_recalls().items()}
        rows = [(name, f"{before:.3f}", f"{after:.3f}") for name, (before, after) in scores.items()]
        low, high = self.interval
        title = f"Evidence on dropping {self.dropped:,} rows, from {self.rows:,} held out"
        change = f"  {self.metric} {self.change:+.3f} ({low:+.3f} to {high:+.3f}): {self.finding}"
        return "\n".join([title, change, *table([("", "before", "after"), *rows])])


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
