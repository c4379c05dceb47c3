"""Whether more rows lie very near others than chance explains.

A gap is a row's distance to its nearest, as a part of some wider distance around it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints

_FALSE_ALARM = 1e-6  #: over all groups. Small, as every gap is tried, and an alarm accuses somebody
#: A specialist's rows are each other's nearest too, but their gaps are not this often small.
_NARROWER = 1.5


@dataclass(frozen=True, eq=False)
class Chance:
    """The gaps of independent rows. Of several estimates, that with the most small gaps counts."""

    usual: list[Floats]  #: one gap for each independent row, by each way of measuring
    beside: Ints  #: for each row in question, the nearest of those: gaps differ from place to place
    clusters: Ints  #: rows of one cluster have their gaps for one reason, and are one witness
    #: Whether to allow that a group's rows are of their own kind, as a specialist's are.
    forgiving: bool = True

    def exceeded(
        self, gaps: Floats, group: Ints, times: float, draws: Floats | None = None
    ) -> Bools:
        """In each group, the rows up to the gap at which they most exceed chance, if they do.

        Args:
            gaps: Each row's; 1 stands for none.
            times: How many times chance a group's count of small gaps must be.
            draws: How many rows chance would put in each group. By default, those that it has.
        """
        found, sizes, count = np.zeros(len(gaps), bool), np.bincount(group), len(self.usual[0])
        drawn: Array = sizes if draws is None else draws[: len(sizes)]
        order, starts = np.lexsort((gaps, group)), np.cumsum(sizes) - sizes
        gaps, group = gaps[order], group[order]
        seen = np.arange(len(order)) - starts[group] + 1
        bar = np.maximum(times * drawn, _NARROWER * self.forgiving * sizes)[group]
        rates = _rates(self.usual, gaps)
        suspects = (gaps < 1) & (seen > 1) & (seen > bar * (rates + 1 / count))
        for one in np.unique(group[suspects]):
            span = slice(starts[one], starts[one] + sizes[one])
            nearby = [usual[self.beside[order[span]]] for usual in self.usual]
            rate = np.maximum(rates[span], self.forgiving * _rates(nearby, gaps[span]))
            surplus = np.where(gaps[span] < 1, seen[span] - bar[span] * (rate + 1 / count), 0)
            end = int(surplus.argmax())
            rows = order[span][: end + 1]
            doubt = self._doubt(rows, float(drawn[one]), rate[end]) * np.sum(sizes > 1)
            if surplus[end] > 0 and doubt < _FALSE_ALARM:
                found[rows] = True
        return found

    def _doubt(self, rows: Ints, draws: float, rate: float) -> float:
        """The chance of so many rows from these draws, where independent ones showed this rate."""
        from scipy.special import betainc

        witnesses, count = np.unique(self.clusters[rows], return_counts=True)[1], len(self.usual[0])
        together = (witnesses**2).sum() / len(rows)
        return float(
            betainc(len(rows) / together, rate * count + 1, draws / (draws + count * together))
        )


def _rates(samples: list[Floats], gaps: Floats) -> Floats:
    """The largest part of any sample that is at most each gap."""
    return np.max([np.searchsorted(np.sort(s), gaps, "right") / len(s) for s in samples], axis=0)
