"""Tiers whose owners hold different classes.

Where classes weigh the same, the rows of a common class lose together, as they take seats from the
rare ones. An owner of all classes makes up for that with its rare rows. An owner of one cannot,
though no model could do without its class. So in such a tier the classes share the gain, and rows'
values only tell apart the rows of one class.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.data.dataset import Dataset
from apportion.market.claims import CLEAR
from apportion.market.tallies import net, normalised, paired
from apportion.market.variants import measurable, seated
from apportion.valuation.problem import Problem

#: Two rows of one account must differ in class less than this times as often as any two.
_APART = 0.5


@dataclass(frozen=True, eq=False)
class ClassShares:
    """What each class is due in each tier. The pairs of a tier and a class are cells."""

    cell: Ints  #: each row's
    parts: Floats  #: (tiers, classes) of the tier's gain; all 0 where the values stand

    @classmethod
    def of(
        cls, problem: Problem, account: Ints, values: Floats, n_jobs: int | None
    ) -> ClassShares | None:
        """For a problem whose players are the rows of these accounts; None if all values stand."""
        data, tier = problem.data, problem.players.row_tiers
        if data.classes is None or problem.players.grouped:
            return None
        # How much each row differs in class from another of its tier, and of its account.
        unlike = _apart if problem.coding.classes is None else _unlike  # ranges have an order
        anywhere = unlike(tier, data.train.y, np.zeros(len(tier)))
        alike = _APART * anywhere - unlike(account, data.train.y, anywhere)
        if not (apart := (net(tier, alike) > 0) & problem.players.tiers.wanted).any():
            return None
        cell, shape = tier * len(data.classes) + data.train.y, (len(apart), len(data.classes))
        company = _Company.of(measurable(problem), n_jobs)
        # Junk in shells of one class each is to bring no tier under this rule.
        narrow = net(account, alike)[account] > 0
        skill, error = company.skills(np.where(narrow, cell, -1), shape)
        apart &= (skill > CLEAR * error).any(axis=1)
        parts = _parts(*company.skills(cell, shape)) * apart[:, None]
        # A few rows do not earn a class's part just for being alone in it.
        sizes, sums = (
            net(cell, each, parts.size).reshape(shape) for each in (np.ones(len(cell)), values)
        )
        parts = normalised(np.minimum(parts, np.maximum(normalised(sizes), normalised(sums))))
        return cls(cell, parts) if parts.any() else None

    @property
    def tiers(self) -> Bools:
        """Those in which the classes share the gain."""
        return self.parts.sum(axis=1) > 0

    def shifts(self, sums: Floats) -> Floats:
        """What each cell's rows get on top, from the cells' sums of values along the last axis."""
        each = sums.reshape(*sums.shape[:-1], *self.parts.shape)
        owed = (self.parts * each.sum(axis=-1, keepdims=True) - each) * self.tiers[:, None]
        sizes = np.bincount(self.cell, minlength=self.parts.size)
        return owed.reshape(sums.shape) / np.maximum(sizes, 1)

    def applied(self, values: Floats) -> Floats:
        """The rows' values, moved so that each class has its part."""
        return values + self.shifts(net(self.cell, values, self.parts.size))[self.cell]


def _unlike(group: Ints, y: Ints, alone: Floats) -> Floats:
    """For each row, the part of its group's other rows that are of another class."""
    holding, sizes = paired(group, y)[2], np.bincount(group)[group]
    others = sizes - np.bincount(holding)[holding]
    return np.where(sizes > 1, others / np.maximum(sizes - 1, 1), alone)


def _apart(group: Ints, y: Ints, alone: Floats) -> Floats:
    """For each row, the mean squared difference from its group's other rows."""
    sizes, sums, squares = (np.bincount(group, y**power)[group] for power in range(3))
    return np.where(
        sizes > 1, (sizes * y**2 - 2 * sums * y + squares) / np.maximum(sizes - 1, 1), alone
    )


def _parts(skill: Floats, error: Floats) -> Floats:
    """Equal ones; less for a class clearly under half as good as the best, and none for junk."""
    clear = skill > CLEAR * error
    at = np.where(clear, skill, 0).argmax(axis=1)[:, None]
    best, its_error = (np.take_along_axis(each, at, 1) for each in (skill, error))
    utmost = skill + CLEAR * np.hypot(error, its_error)
    counts = clear.any(axis=1, keepdims=True) & np.isfinite(error) & (clear | (utmost > best))
    return normalised(np.where(counts, np.minimum(2 * utmost, best), 0))


@dataclass(frozen=True, eq=False)
class _Company:
    """The test rows that lie around the training rows."""

    data: Dataset
    listed: Ints  #: each training row's nearest
    usual: Floats  #: how often each is among the nearest of any row, as a part of all

    @classmethod
    def of(cls, problem: Problem, n_jobs: int | None) -> _Company:
        data, test = problem.data, problem.data.scored
        own = seated(problem, test, None, n_jobs)
        listed = own if data.test is None else seated(problem, test, data.train, n_jobs)
        return cls(data, listed, _frequencies(own, len(test)))

    def skills(self, cell: Ints, shape: tuple[int, int]) -> tuple[Floats, Floats]:
        """How well each cell's rows lie among test rows of their class, and the standard error.

        It is 1 at best, and 0 for rows that were labelled blindly, however common their class is.
        """
        skill, error = np.zeros(shape), np.full(shape, np.inf)
        for one in np.unique(cell[cell >= 0]):
            listed, place = self.listed[cell == one], divmod(one, shape[1])
            right = self.data.scored.y == place[1]
            if 1e-9 < (share := self.usual @ right) < 1 - 1e-9:
                # The rows are a sample, and so are the labels of the test rows that they lean on.
                leaning = _frequencies(listed, len(right)) - self.usual
                variance = right[listed].mean(axis=1).var() / len(listed)
                variance += share * (1 - share) * leaning @ leaning
                skill[place] = leaning @ right / (1 - share)
                error[place] = np.sqrt(variance) / (1 - share)
        return skill, error


def _frequencies(listed: Ints, count: int) -> Floats:
    return np.bincount(listed[listed >= 0], minlength=count) / listed.size
