"""Which submitted rows are copies, exact or noisy, of each other or of the buyer's test rows.

No distance is small in itself. The test rows, which no owner wrote, show how near to a row an
independent one comes by chance, and only what exceeds that is called a copy.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints, Keys
from apportion.core.columns import factorize
from apportion.core.threads import cached_property
from apportion.data.copies import FAR_BEYOND, copied_tests, identical_rows
from apportion.data.dataset import Rows
from apportion.market.chance import Chance
from apportion.market.variants import blanks, by_cells, measurable, without
from apportion.neighbours.graph import nearest_rows
from apportion.valuation.problem import Problem

_LISTED = 32  #: neighbours of each row. The farther half shows whose rows lie around it
_YARDSTICK = 3  #: the distance to this many test rows is the spacing that the buyer can resolve
_BETWEEN_OWNERS = 2  #: how many times chance a count must be, where it is of one owner's rows
_MEDIAN_ON_A_LINE = 1 - 0.5 ** (1 / (_YARDSTICK - 1))  #: of a gap against that spacing
_MOST_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Copies:
    """What was found among the training rows."""

    of_tests: Bools  #: which rows are copies of test rows
    #: For each row the one that stands for its copies, which is of their earliest tier. None does,
    #: which is -1, for copies of test rows, and of rows that came before and were taken out.
    original: Ints


def find_copies(
    problem: Problem, owner: Ints, gone: Keys | None, *, merge: bool, n_jobs: int | None
) -> Copies:
    """The copies among the rows of these owners. Without `merge`, only those of test rows.

    `gone` has the keys of any earlier rows that the problem no longer holds.
    """
    data, tier, rows = problem.data, problem.players.row_tiers, np.arange(len(owner))
    of_tests, finders = np.zeros(len(owner), dtype=bool), []
    if data.test is not None:  # or nothing shows how near is too near
        plain = measurable(problem)
        patterns, blank = blanks(plain)
        finders = _finders(plain, owner, blank, n_jobs)
        of_tests = np.any([finder.of_tests() for finder in finders], axis=0)
    rest = ~of_tests
    if merge and gone is not None:
        rest &= ~_resubmitted(problem, owner, gone)
    if not (merge and rest.any()):
        return Copies(of_tests, np.where(rest, rows, -1))
    equal = rows[rest][identical_rows(data.train.take(rows[rest], lazily=True), data.test)]
    _, first, set_of = np.unique(data.train.keys[equal], return_index=True, return_inverse=True)
    original = _merged(np.array([equal, equal[first][set_of]]), data.train.own_keys, tier)
    for finder in finders:
        original = finder.originals(rest & (original == rows))[original]
    for at, columns in enumerate(patterns if finders else ()):
        if (alike := (blank == at) & rest & (original == rows)).any():
            for finder in _finders(without(plain, columns), owner, np.full(len(rows), -1), n_jobs):
                original = finder.originals(alike & (original == rows))[original]
    return Copies(of_tests, np.where(rest, original, -1))


def _finders(plain: Problem, owner: Ints, blank: Ints, n_jobs: int | None) -> list[_Finder]:
    return [_Finder(view, owner, blank, n_jobs) for view in (plain, by_cells(plain)) if view]


def _resubmitted(problem: Problem, owner: Ints, gone: Keys) -> Bools:
    """Which rows to be paid are among those keys, where their owner's are so far beyond chance."""
    data, players = problem.data, problem.players
    paid = players.tiers.wanted[players.row_tiers]
    found = paid & np.isin(data.train.keys, gone)
    usual = FAR_BEYOND * np.isin(data.scored.keys, gone).mean()
    return found & (np.bincount(owner, found) > usual * np.bincount(owner, paid))[owner]


class _Finder:
    """Rows with the same pattern of `blank` cells are not compared: see `variants.blanks`."""

    def __init__(self, problem: Problem, owner: Ints, blank: Ints, n_jobs: int | None):
        data, self.tier = problem.data, problem.players.row_tiers
        self.train, self.test, self.has_classes = data.train, data.scored, data.classes is not None
        self.account = np.unique(owner * (self.tier.max() + 1) + self.tier, return_inverse=True)[1]
        self.metric, self.n_jobs, self.blank = problem.model.knn.metric, n_jobs, blank
        #: Pairs of a copier and its source, which no longer get the benefit of the doubt.
        self.copiers = np.zeros(0, np.int64)

    @cached_property
    def to_tests(self) -> list[tuple[Ints, Floats]]:
        """For the training rows, then for the test rows: their nearest test rows, and how far."""
        count = max(min(_YARDSTICK, len(self.test) - 1), 1)
        return [self._nearest(self.test, count, rows) for rows in (self.train, None)]

    @cached_property
    def test_gaps(self) -> Floats:
        """Those among the test rows, which hold also where they lie apart from the rest."""
        return _gaps(self._of_same_label(self.test, None)[1])

    def of_tests(self) -> Bools:
        """Which rows lie nearer to a test row than test rows do to each other."""
        train, test = self.train, self.test
        gaps, usual = (_gaps(far) for _, far in self.to_tests)
        nearest = self.to_tests[0][0][:, 0]
        chance = Chance([usual], nearest, nearest)
        found = chance.exceeded(gaps, self.account, _BETWEEN_OWNERS)
        others = np.isin(self.account, self.account[found], invert=True)  # may be too small to tell
        found |= others & chance.exceeded(gaps, 1 * others, FAR_BEYOND)
        exact = np.isin(train.feature_keys, test.feature_keys)
        if exact.mean() > FAR_BEYOND * np.mean(self.to_tests[1][1][:, 0] == 0):
            found |= np.isin(train.feature_keys, test.feature_keys[copied_tests(train, test)])
        return found

    def originals(self, present: Bools) -> Ints:
        """Link copies, keep the earliest and most central of each set, and look again."""
        original, rows = np.arange(len(present)), np.flatnonzero(present)
        for _ in range(_MOST_ROUNDS):
            rows = rows[original[rows] == rows]
            listed, distances = self._of_same_label(self.train.take(rows, lazily=True), None)
            if not (links := self._links(rows, listed, distances)).size:
                break
            # Central among its copies. One that is central in its class would be worth more.
            set_of = _components(len(rows), links)
            own = (listed >= 0) & (set_of[listed] == set_of[:, None])
            remoteness = _ratio(np.where(own, distances, 0).sum(axis=1), own.sum(axis=1), np.inf)
            step = np.arange(len(present))
            step[rows] = rows[
                _merged(links, self.train.own_keys[rows], remoteness.round(9), self.tier[rows])
            ]
            original = step[original]
        return original

    def _links(self, rows: Ints, listed: Ints, distances: Floats) -> Ints:
        """The (2, links) places among `rows` of copies and of what they copy, the surest first."""
        some, clusters = self.train.take(rows, lazily=True), _clusters(listed[:, 0])
        from_tests = self._of_same_label(some, self.test)[1]
        chance = Chance([_gaps(from_tests), self.test_gaps], self.to_tests[0][0][rows, 0], clusters)
        links = self._unresolved(rows, listed, distances, from_tests[:, 0], chance)
        return links if links.size else self._between_owners(rows, listed, distances, chance)

    def _unresolved(
        self, rows: Ints, listed: Ints, distances: Floats, from_tests: Floats, chance: Chance
    ) -> Ints:
        """Links between rows that the test rows cannot tell apart, however many and whoever's."""
        (_, to_tests), (_, among_tests) = self.to_tests
        spacing = among_tests[chance.beside, -1]
        # Beyond the test rows' reach all rows look alike to them, which shows nothing.
        gaps = _ratio(distances, np.where(to_tests[rows, 0] < 2 * spacing, spacing, 0)[:, None])
        gaps[self._blank_alike(rows, listed)] = 1
        # Gaps shrink by a root of the rows per test row: that of the dimension, which they show.
        own, crowds = _gaps(among_tests), np.bincount(chance.beside, None, len(among_tests))
        root = min(np.log(max(np.median(own), 1e-9)) / np.log(_MEDIAN_ON_A_LINE), 1)
        usual = [_ratio(from_tests, among_tests[:, -1]), own / np.maximum(crowds, 1) ** root]
        chance, first = replace(chance, usual=usual), np.where(gaps[:, 0] < 0.5, gaps[:, 0], 1)
        for group in self.account[rows], np.zeros_like(rows):  # accounts may be too small to tell
            if (found := chance.exceeded(first, group, FAR_BEYOND)).any():
                break
        widest = np.full(group.max() + 1, -1.0)
        np.maximum.at(widest, group[found], first[found])
        linked, places = np.nonzero(gaps <= widest[group, None])
        return np.array([linked, listed[linked, places]])

    def _between_owners(self, rows: Ints, listed: Ints, distances: Floats, chance: Chance) -> Ints:
        """Links to each row's nearest, where that is too often one owner's or an earlier tier's.

        Among independent rows the nearest is no likelier to be anybody's than the next few are.
        Noise on a copy hides the gap to its original, but not who holds that.
        """
        account, tier = self.account[rows], self.tier[rows]
        earlier, known = tier[listed] < tier[:, None], listed >= 0
        others = np.where(earlier, len(self.account), account[listed])
        pairs = account[:, None] * (len(self.account) + 1) + others
        pair = np.unique(pairs, return_inverse=True)[1].reshape(pairs.shape)
        farther = known & (2 * np.arange(_LISTED) >= known.sum(axis=1, keepdims=True) - 1)
        around = np.bincount(pair.ravel(), _ratio(farther, farther.sum(axis=1)[:, None], 0).ravel())
        # An owner whose rows all lie together, as one patient's or one town's do, has copied none.
        holding = factorize(account * len(self.train) + self._labels(self.train)[rows])[0]
        part = (known & ~earlier) / np.bincount(holding)[holding][listed]
        draws = np.maximum(around, np.bincount(pair.ravel(), part.ravel())) + 1
        gaps = np.where(tier[listed[:, 0]] > tier, 1, _gaps(distances))
        gaps[self._blank_alike(rows, listed)[:, 0]] = 1
        found = chance.exceeded(gaps, pair[:, 0], _BETWEEN_OWNERS, draws)
        self.copiers = np.union1d(self.copiers, pairs[found, 0])
        plain = replace(chance, usual=chance.usual[:1], forgiving=False)
        proven = np.isin(pairs[:, 0], self.copiers)
        found |= proven & plain.exceeded(gaps, pair[:, 0], _BETWEEN_OWNERS, draws)
        return np.array([np.flatnonzero(found), listed[found, 0]])

    def _blank_alike(self, rows: Ints, listed: Ints) -> Bools:
        blank = self.blank[rows]
        return (blank[listed] >= 0) & (blank[listed] == blank[:, None])

    def _of_same_label(self, rows: Rows, queries: Rows | None) -> tuple[Ints, Floats]:
        """`_nearest` among rows of the query's class. Rows with other labels are no copies."""
        labels, asked = self._labels(rows), self._labels(rows if queries is None else queries)
        listed = np.full((len(asked), _LISTED), -1)
        distances = np.full(listed.shape, np.inf)
        for label in np.intersect1d(labels, asked):
            among, some = np.flatnonzero(labels == label), np.flatnonzero(asked == label)
            own = None if queries is None else queries.take(some)
            at, distances[some] = self._nearest(rows.take(among, lazily=True), _LISTED, own)
            listed[some] = np.where(at < 0, -1, among[at])
        return listed, distances

    def _labels(self, rows: Rows) -> Ints:
        return rows.y if self.has_classes else np.zeros(len(rows), np.int64)

    def _nearest(self, rows: Rows, count: int, queries: Rows | None) -> tuple[Ints, Floats]:
        return nearest_rows(
            rows.X, count, queries and queries.X, metric=self.metric, keys=rows.own_keys,
            n_jobs=self.n_jobs,
        )[:2]  # fmt: skip


def _merged(links: Ints, *keys: Array) -> Ints:
    """For each row, the least of those that links lead to. The last of the keys counts most."""
    set_of, order = _components(len(keys[0]), links), np.lexsort(keys)
    return order[np.unique(set_of[order], return_index=True)[1]][set_of]


def _gaps(distances: Floats) -> Floats:
    """Each row's distance to its nearest, as a part of that to the last one listed."""
    return _ratio(distances[:, 0], np.where(np.isfinite(distances), distances, 0).max(axis=1))


def _components(count: int, links: Ints) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], dtype=bool), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _clusters(nearest: Ints) -> Ints:
    """The sets that rows make when each is linked to its nearest."""
    rows = np.flatnonzero(nearest >= 0)
    return _components(len(nearest), np.array([rows, nearest[rows]]))


def _ratio(parts: Floats, wholes: Floats, otherwise: float = 1) -> Floats:
    known = np.isfinite(parts) & (wholes > 0) & np.isfinite(wholes)
    return np.divide(parts, wholes, out=np.full(known.shape, float(otherwise)), where=known)
