"""Which submitted rows are copies, exact or noisy, of each other or of the buyer's test rows.

No distance is small in itself. The test rows, which no owner wrote, show how near to a row an
independent one comes by chance, and only what exceeds that is called a copy.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints, Keys
from apportion.core.threads import cached_property
from apportion.data.copies import FAR_BEYOND, copied_tests, identical_rows
from apportion.data.dataset import Rows
from apportion.data.keys import matrix_keys
from apportion.data.mapped import selected
from apportion.market.blanks import Blanks, Probes
from apportion.market.chance import Chance
from apportion.market.spaces import YARDSTICK, Space, spaces
from apportion.market.tallies import paired, ratio
from apportion.market.variants import measurable
from apportion.valuation.problem import Problem

_BETWEEN_OWNERS = 2  #: how many times chance a count must be, where it is of one owner's rows
_MEDIAN_ON_A_LINE = 1 - 0.5 ** (1 / (YARDSTICK - 1))  #: of a gap against the yardstick
_MOST_ROUNDS = 8
_HEAP = 50  #: equal rows, from which on only the test rows tell whether they are a common case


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
    of_tests, finders, probes = np.zeros(len(owner), dtype=bool), [], []
    if data.test is not None:  # or nothing shows how near is too near
        plain = measurable(problem)
        blanks = Blanks.of(plain)
        probes = list(blanks.probes(plain.data))
        finders = [
            _Finder(one, owner, tier, blanks, probes) for one in spaces(plain, blanks, n_jobs)
        ]
        of_tests = np.any([finder.of_tests() for finder in finders], axis=0)
    rest = ~of_tests
    if merge and gone is not None:
        rest &= ~_resubmitted(problem, owner, gone)
    if not (merge and rest.any()):
        return Copies(of_tests, np.where(rest, rows, -1))
    same = np.zeros(len(rows), dtype=bool)
    same[rest] = identical_rows(data.train.take(rows[rest], lazily=True), data.test)
    for some in probes:
        same[some.like] = _identical(finders[0].space.train, some, same[some.like])
    equal = rows[same & rest]
    _, first, set_of = np.unique(data.train.keys[equal], return_index=True, return_inverse=True)
    original = _merged(np.array([equal, equal[first][set_of]]), data.train.own_keys, tier)
    for finder in finders:
        original = finder.originals(rest & (original == rows))[original]
    return Copies(of_tests, np.where(rest, original, -1))


def _identical(train: Rows, probes: Probes, found: Bools) -> Bools:
    """Which rows of a kind equal others beyond chance, given those that the table itself shows.

    It cannot show that gaps make rows repeat, nor tell a heap of copies from a common case.
    """
    _, set_of, sizes = np.unique(train.keys[probes.like], return_inverse=True, return_counts=True)
    if sizes.max() == 1:
        return found
    keys, probed = (matrix_keys(X)[0] for X in (selected(train.X, probes.like), probes.rows.X))
    if probes.blanked:
        found = found & (np.mean(sizes[set_of] > 1) > FAR_BEYOND * np.isin(probed, keys).mean())
    probed = np.sort(probed)
    seen = np.searchsorted(probed, keys, "right") - np.searchsorted(probed, keys)
    usual = len(keys) * (seen + 1) / len(probed)
    return found | (sizes[set_of] >= np.maximum(_HEAP, FAR_BEYOND * usual))


def _resubmitted(problem: Problem, owner: Ints, gone: Keys) -> Bools:
    """Which rows to be paid are among those keys, where their owner's are so far beyond chance."""
    data, players = problem.data, problem.players
    paid = players.tiers.wanted[players.row_tiers]
    found = paid & np.isin(data.train.keys, gone)
    usual = FAR_BEYOND * np.isin(data.scored.keys, gone).mean()
    return found & (np.bincount(owner, found) > usual * np.bincount(owner, paid))[owner]


class _Finder:
    """The copies that show in one space. Each kind of rows has a judge with its own probes."""

    def __init__(self, space: Space, owner: Ints, tier: Ints, blanks: Blanks, probes: list[Probes]):
        self.space, self.tier, self.blanks = space, tier, blanks
        account = paired(owner, tier)[2]
        self.judges = [_Judge(space, account, tier, blanks.skip, some) for some in probes]

    def of_tests(self) -> Bools:
        """Which rows are copies of test rows."""
        found = np.zeros(len(self.tier), dtype=bool)
        for judge in self.judges:
            found[judge.judged] = judge.of_tests()
        return found

    def originals(self, present: Bools) -> Ints:
        """Link copies, keep the earliest, fullest and most central of each set, and look again."""
        original, rows = np.arange(len(present)), np.flatnonzero(present)
        for _ in range(_MOST_ROUNDS):
            rows = rows[original[rows] == rows]
            some = self.space.train.take(rows, lazily=True)
            listed, distances = self.space.of_same_label(some, None, self.blanks.skip[rows])
            links = np.hstack([judge.links(rows, some, listed, distances) for judge in self.judges])
            if not links.size:
                break
            # Central among its copies. One that is central in its class would be worth more.
            set_of = _components(len(rows), links)
            own = (listed >= 0) & (set_of[listed] == set_of[:, None])
            remoteness = ratio(np.where(own, distances, 0).sum(axis=1), own.sum(axis=1), np.inf)
            keys = some.own_keys, remoteness.round(9), self.blanks.counts[rows], self.tier[rows]
            step = np.arange(len(present))
            step[rows] = rows[_merged(links, *keys)]
            original = step[original]
        return original


class _Lists(NamedTuple):
    """Some rows' nearest, among the rows that are still `present`."""

    present: Ints
    asked: Ints  #: places among those, as the `listed` are
    listed: Ints
    distances: Floats


class _Judge:
    """Holds rows of one kind against independent rows of that kind, the `probes`."""

    def __init__(self, space: Space, account: Ints, tier: Ints, skip: Ints, probes: Probes):
        self.space, self.account, self.tier = space, account, tier
        self.judged, self.skip = probes.like, skip[probes.like]
        self.probes = probes._replace(rows=space.placed(probes.rows))
        #: Pairs of a copier and its source, which no longer get the benefit of the doubt.
        self.copiers = np.zeros(0, np.int64)

    @cached_property
    def to_probes(self) -> tuple[Ints, Floats]:
        """The judged rows' nearest probes, and how far."""
        return self.space.yardstick(self.probes.rows, self._rows(), self.skip)

    @cached_property
    def among_probes(self) -> Floats:
        """How far the probes' nearest are."""
        return self.space.yardstick(self.probes.rows, None, self.probes.skip)[1]

    @cached_property
    def probe_gaps(self) -> Floats:
        """Those among the probes, which hold also where they lie apart from the rest."""
        return _gaps(self.space.of_same_label(self.probes.rows, None, self.probes.skip)[1])

    def of_tests(self) -> Bools:
        """Which of its rows lie nearer to a test row than the probes do."""
        space, probes, account = self.space, self.probes, self.account[self.judged]
        (nearest, far), usual = self.to_probes, self.among_probes
        if probes.blanked:
            nearest, far = space.yardstick(space.test, self._rows(), self.skip)
            usual = space.yardstick(space.test, probes.rows, probes.skip, probes.tests)[1]
        chance = Chance([_gaps(usual)], self.to_probes[0][:, 0], nearest[:, 0])
        found = chance.exceeded(_gaps(far), account, _BETWEEN_OWNERS)
        others = np.isin(account, account[found], invert=True)  # may be too small to tell
        found |= others & chance.exceeded(_gaps(far), 1 * others, FAR_BEYOND)
        keys, test = space.train.feature_keys[self.judged], space.test
        if np.isin(keys, test.feature_keys).mean() > FAR_BEYOND * np.mean(usual[:, 0] == 0):
            found |= np.isin(keys, test.feature_keys[copied_tests(space.train, test)])
        return found

    def links(self, present: Ints, rows: Rows, listed: Ints, distances: Floats) -> Ints:
        """The (2, links) places among the present rows of its copies and of what they copy."""
        _, asked, places = np.intersect1d(present, self.judged, True, True)
        if not asked.size:
            return np.zeros((2, 0), np.int64)
        lists = _Lists(present, asked, listed[asked], distances[asked])
        beside, to_probes = (found[places, 0] for found in self.to_probes)
        from_probes = self.space.of_same_label(rows, self.probes.rows, self.probes.skip)[1]
        usual = [_gaps(from_probes), self.probe_gaps]
        chance = Chance(usual, beside, _clusters(listed[:, 0])[asked])
        links = self._unresolved(lists, to_probes, from_probes[:, 0], chance)
        return links if links.size else self._between_owners(lists, chance)

    def _unresolved(
        self, lists: _Lists, to_probes: Floats, from_probes: Floats, chance: Chance
    ) -> Ints:
        """Links between rows that the probes cannot tell apart, however many and whoever's."""
        (present, asked, listed, distances), among = lists, self.among_probes
        spacing = among[chance.beside, -1]
        # Beyond the probes' reach all rows look alike to them, which shows nothing.
        gaps = ratio(distances, np.where(to_probes < 2 * spacing, spacing, 0)[:, None], 1)
        # Gaps shrink by a root of the rows per probe: that of the dimension, which they show.
        own, crowds = _gaps(among), np.bincount(chance.beside, None, len(among))
        root = min(np.log(max(np.median(own), 1e-9)) / np.log(_MEDIAN_ON_A_LINE), 1)
        usual = [ratio(from_probes, among[:, -1], 1), own / np.maximum(crowds, 1) ** root]
        chance, first = replace(chance, usual=usual), np.where(gaps[:, 0] < 0.5, gaps[:, 0], 1)
        # Accounts may be too small to tell.
        for group in self.account[present[asked]], np.zeros_like(asked):
            if (found := chance.exceeded(first, group, FAR_BEYOND)).any():
                break
        widest = np.full(group.max() + 1, -1.0)
        np.maximum.at(widest, group[found], first[found])
        linked, places = np.nonzero(gaps <= widest[group, None])
        return np.array([asked[linked], listed[linked, places]])

    def _between_owners(self, lists: _Lists, chance: Chance) -> Ints:
        """Links to each row's nearest, where that is too often one owner's or an earlier tier's.

        Among independent rows the nearest is no likelier to be anybody's than the next few are.
        Noise on a copy hides the gap to its original, but not who holds that.
        """
        (present, asked, listed, distances), count = lists, len(self.account)
        account, tier = self.account[present], self.tier[present]
        earlier, known = tier[listed] < tier[asked, None], listed >= 0
        pairs = account[asked, None] * (count + 1) + np.where(earlier, count, account[listed])
        pair = np.unique(pairs, return_inverse=True)[1].reshape(pairs.shape)
        farther = known & (2 * np.arange(listed.shape[1]) >= known.sum(axis=1, keepdims=True) - 1)
        around = np.bincount(pair.ravel(), ratio(farther, farther.sum(axis=1)[:, None]).ravel())
        # An owner whose rows all lie together, as one patient's or one town's do, has copied none.
        holding = paired(account, self.space.labels(self.space.train)[present])[2]
        part = (known & ~earlier) / np.bincount(holding)[holding][listed]
        draws = np.maximum(around, np.bincount(pair.ravel(), part.ravel())) + 1
        gaps = np.where(tier[listed[:, 0]] > tier[asked], 1, _gaps(distances))
        found = chance.exceeded(gaps, pair[:, 0], _BETWEEN_OWNERS, draws)
        self.copiers = np.union1d(self.copiers, pairs[found, 0])
        plain = replace(chance, usual=chance.usual[:1], forgiving=False)
        proven = np.isin(pairs[:, 0], self.copiers)
        found |= proven & plain.exceeded(gaps, pair[:, 0], _BETWEEN_OWNERS, draws)
        return np.array([asked[found], listed[found, 0]])

    def _rows(self) -> Rows:
        train = self.space.train
        return train if len(self.judged) == len(train) else train.take(self.judged, lazily=True)


def _merged(links: Ints, *keys: Array) -> Ints:
    """For each row, the least of those that links lead to. The last of the keys counts most."""
    set_of, order = _components(len(keys[0]), links), np.lexsort(keys)
    return order[np.unique(set_of[order], return_index=True)[1]][set_of]


def _gaps(distances: Floats) -> Floats:
    """Each row's distance to its nearest, as a part of that to the last one listed."""
    return ratio(distances[:, 0], np.where(np.isfinite(distances), distances, 0).max(axis=1), 1)


def _components(count: int, links: Ints) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], dtype=bool), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _clusters(nearest: Ints) -> Ints:
    """The sets that rows make when each is linked to its nearest."""
    rows = np.flatnonzero(nearest >= 0)
    return _components(len(nearest), np.array([rows, nearest[rows]]))
