"""Exact values of owners as players, for the share of correct neighbours.

A row holds a seat when its owner is present and the other present owners have fewer nearer rows
than there are seats left. So each row with the right label is a small voting game. A walk from the
nearest row keeps count of the sets of owners by their size and their rows so far, which values all
those games.

Tied rows share seats. Where they mix right and wrong labels, every set of their owners is tried;
or, if those are too many, the walk is repeated with the rows in random orders.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.compiled import kernel, lean_kernel
from apportion.core.game import Exact
from apportion.core.precedence import Precedence
from apportion.core.rules import Rule
from apportion.data.dataset import Dataset
from apportion.data.gains import MeanGains, variance_of_mean
from apportion.data.ties import turns
from apportion.neighbours.nearness import KNN
from apportion.neighbours.ranker import Ranker
from apportion.neighbours.ranking import MATCH, ROW, TIED, Lineups
from apportion.neighbours.swap import share_gains

#: The most owners of tied rows whose sets are all tried; and in a tier that has no others.
_TRIED, _FEW = 10, 16
#: Random orders take about so many pairs of a row and a test row, within these limits.
_DRAWN_PAIRS, _USUAL_TESTS, _DRAWS = 30_000_000, 500, (8, 256)
_SETTLED = 1e-3  #: of a test row's squared values: a variance at which its draws end early
_MOST_SEATS = 20  #: beyond which the alternating sums of `_charge` lose digits
_EARLIER = -1  #: in place of an owner, for a row of an earlier tier
_SUMS = 7  #: per owner: three moments under each of two weightings, and the variance of the draws


def owner_values(
    data: Dataset, knn: KNN, owner_of: Ints, precedence: Precedence, rule: Rule, empty_score: float
) -> OwnerValues | None:
    """The closed form for groups of rows, where they have one."""
    if precedence.weights is not None or knn.k > _MOST_SEATS:
        return None
    return OwnerValues(data, knn, owner_of, precedence, rule, empty_score)


class OwnerValues:
    """A `ClosedForm` with one part per block of test rows."""

    name = "knn owners"

    def __init__(
        self,
        data: Dataset,
        knn: KNN,
        owner_of: Ints,
        precedence: Precedence,
        rule: Rule,
        empty_score: float,
    ):
        self.precedence, self.rule, self.empty_score = precedence, rule, empty_score
        tier_of, tests = precedence.rank[owner_of], len(data.scored)
        self.ranker = Ranker(data, knn, tier_of, strict=False, by_keys=True)
        self.blocks = self.ranker.blocks(np.arange(tests))
        self.gains = MeanGains(data, len(precedence), 1 / knn.k)
        self.weights = np.array(data.weightings())
        #: The weight of each of the rows that a test row stands for.
        self.each = self.weights / (1 if data.test_counts is None else data.test_counts)
        self.seeds = turns(data.scored, data.test_weights)
        pairs = max(tests, _USUAL_TESTS) * np.bincount(tier_of)
        draws = np.clip(_DRAWN_PAIRS // pairs, *_DRAWS)
        self.owners = Owners(
            np.argsort(precedence.order)[owner_of[self.ranker.order]],
            precedence.bounds,
            draws,
            _coalition_weights(rule, int(np.diff(precedence.bounds).max()), knn.k),
        )
        self.parts = len(self.blocks)
        walked = np.minimum(np.bincount(owner_of), knn.k).sum()
        ranked = len(owner_of) * (self.ranker.nearness.pair_cost + 2e-9)
        self.cost = tests * (ranked + walked * (5e-8 + 1e-10 * knn.k**3))

    def part(self, index: int) -> Floats:
        """One block's sums for each owner, its share of each tier's gain, and those errors."""
        block, tiers = self.blocks[index], len(self.precedence)
        values = np.zeros((len(block), len(self.precedence.rank)))
        noise, changes = np.zeros(values.shape[1]), []
        for lineups, tests, *_ in self.ranker.batches(block):
            some = values[tests[0] - block[0] :]
            _add_values(
                lineups, self.owners, self.seeds[tests], self.weights[0, tests], some, noise
            )
            changes.append((tests[lineups.tests], lineups.tiers, share_gains(lineups)))
        tests, tier_of, gains = map(np.concatenate, zip(*changes, strict=True))
        weights = self.weights[:, block]
        squared = weights * self.each[:, block]
        # Unlike a BLAS product, these sums owe nothing to the number of owners or of threads.
        sums = [np.einsum("wt,to->wo", w, values) for w in (weights, squared)]
        sums.append(np.einsum("wt,to,to->wo", squared, values, values))
        gained = np.bincount(tier_of, gains * self.weights[0, tests], tiers)
        return np.concatenate(
            [*sums, noise, gained, self.gains.moments(tests, tier_of, gains)], None
        )

    def finish(self, total: Floats) -> Exact:
        """The owners' values under each weighting, with their errors."""
        precedence = self.precedence
        sums, gained, gain_moments = np.split(
            total, np.cumsum([_SUMS * len(precedence.rank), len(precedence)])
        )
        sums = sums.reshape(_SUMS, -1)[:, np.argsort(precedence.order)]
        values, linear, square = sums[:-1].reshape(3, 2, -1)
        masses = (self.weights * self.each).sum(axis=1, keepdims=True)
        errors = np.sqrt(variance_of_mean(values, linear, square, masses))
        alone = np.exp(self.rule.log_weights(int(precedence.bounds[1]))[0])
        noise, rank = sums[-1], precedence.rank
        if self.rule.efficient and noise.any():  # what the draws missed of a tier's known gain
            shares = np.divide(
                noise, np.bincount(rank, noise)[rank], out=0 * noise, where=noise > 0
            )
            values[0] += shares * (gained - np.bincount(rank, values[0]))[rank]
        values[:, precedence.members(0)] -= self.empty_score * alone
        return Exact(
            values[0],
            np.append(self.empty_score, np.cumsum(gained)),
            test_stderr=errors[0],
            reweighted_values=values[1],
            reweighted_stderr=errors[1],
            gain_stderr=self.gains.stderr(gain_moments),
            stderr=np.sqrt(noise) if noise.any() else None,
        )


class Owners(NamedTuple):
    """What the kernels know of the owners, who are numbered tier by tier."""

    of_row: Ints  #: for the rows as the ranker numbers them
    bounds: Ints  #: where each tier's owners start
    draws: Ints  #: for each tier, the most random orders that large ties get
    #: [n, s] is the rule's weight for finding s given owners present, and n - s others absent.
    weights: Floats


def _coalition_weights(rule: Rule, owners: int, k: int) -> Floats:
    present, absent, both = rule.log_factors(owners)
    n, s = np.ogrid[: owners + 1, : k + _FEW + 1]
    logs = present[np.minimum(s, n)] + absent[np.maximum(n - s, 0)] + both[n]
    return np.exp(np.where(s <= n, logs, -np.inf))


class Walk(NamedTuple):
    """One tier's owners, as far as a test row's ranking has been walked."""

    values: Floats
    seen: Ints  #: each owner's rows so far, up to K
    #: [c] counts the owners who have c rows so far; [0] counts all who have any.
    census: Ints
    #: [t, s] counts the sets of s of those owners who have t < K rows between them.
    sets: Floats
    #: [c] is what having c rows has cost an owner, by keeping farther rows out of the seats.
    losses: Floats
    entered: Floats  #: for each owner, `losses` of its count when it reached that count
    terms: Floats  #: room for `_charge`


@kernel
def _add_values(
    lineups: Lineups, owners: Owners, seeds: Keys, weights: Floats, values: Floats, noise: Floats
) -> None:
    """Write the (test rows, owners) values, and add the variance of any draws to `noise`."""
    k, count = lineups.before.shape[1], len(noise)
    walk = Walk(
        np.zeros(count), np.zeros(count, np.int64), np.zeros(k + 1, np.int64), np.zeros((k, k)),
        np.zeros(k + 1), np.zeros(count), np.zeros((k, k)),
    )  # fmt: skip
    for lineup, t in enumerate(lineups.tests):
        rows = lineups.ranked[lineups.starts[lineup] : lineups.starts[lineup + 1]]
        tier, seats = lineups.tiers[lineup], lineups.before[lineup]
        first, stop = owners.bounds[tier], owners.bounds[tier + 1]
        tried = _FEW if stop - first <= _FEW else _TRIED
        seed, mean, squares = seeds[t : t + 1].copy(), values[t], np.zeros(stop - first)
        for draw in range(1, owners.draws[tier] + 1):
            drew, size, spread = _walk(walk, rows, seats, owners, tried, seed), 0.0, 0.0
            for owner in range(first, stop):
                _leave(walk, owner)
                value, walk.values[owner], walk.seen[owner] = walk.values[owner] / k, 0.0, 0
                shift = value - mean[owner]
                mean[owner] += shift / draw
                squares[owner - first] += shift * (value - mean[owner])
                size, spread = size + mean[owner] ** 2, spread + squares[owner - first]
            if not drew or spread < _SETTLED * size * draw * (draw - 1):
                break
        for owner in range(first, stop if draw > 1 else first):
            noise[owner] += weights[t] ** 2 * squares[owner - first] / (draw * (draw - 1))


@kernel
def _walk(walk: Walk, rows: Array, seats: Array, owners: Owners, tried: int, seed: Keys) -> bool:
    """Credit each row of one line-up, nearest first. True if a random order was drawn."""
    for t in range(len(seats)):
        walk.losses[t + 1] = 0.0
        for s in range(len(seats)):
            walk.sets[t, s] = t + s == 0
    free, start, drew = len(seats), 0, False
    for seat in seats:
        while start < seat.place:
            start = _take_untied(walk, rows, start, seat.place, owners, free)
            if start < seat.place:
                stop = start + 1
                while stop < len(rows) and rows[stop] & TIED:
                    stop += 1
                drew |= _take_tied(walk, rows[start:stop], 0, 0, owners, free, tried, seed)
                start = stop
        if seat.distance == np.inf:
            break
        tied, matches = rows[start : start + seat.tied], int(seat.total)
        drew |= _take_tied(walk, tied, seat.count, matches, owners, free, tried, seed)
        free, start = free - seat.count, start + seat.tied
        if free <= 0:
            break
    return drew


@lean_kernel
def _take_untied(walk: Walk, rows: Array, start: int, stop: int, owners: Owners, free: int) -> int:
    """Take rows up to `stop`, or to the first of some that tie, and return where that is."""
    for i in range(start, stop):
        if i + 1 < len(rows) and rows[np.uint64(i + 1)] & TIED:
            return i
        entry = rows[np.uint64(i)]
        owner = owners.of_row[np.uint64(entry >> ROW)]
        if walk.seen[np.uint64(owner)] < free:
            _take(walk, owner, (entry & MATCH) > 0, free, owners.weights)
    return stop


@lean_kernel
def _take(walk: Walk, owner: int, match: bool, free: int, weights: Floats) -> None:
    """Credit one row, which has `free` seats that nearer rows of earlier tiers have left."""
    if owner == _EARLIER:
        if match and walk.census[0]:
            _charge(walk, free, 1.0, weights[walk.census[0] - 1])
        return
    _leave(walk, owner)
    seen = walk.seen[owner]
    if match:
        weight, gain = weights[walk.census[0]], 0.0
        for t in range(free - seen):
            for s in range(t + 1):
                gain += walk.sets[t, s] * weight[s]
        walk.values[owner] += gain
        _charge(walk, free - seen, 1.0, weight[1:])
    _enter(walk, owner, seen + 1)


@lean_kernel
def _charge(walk: Walk, room: int, worth: float, weight: Floats) -> None:
    """Charge the counted owners for a prize that is won while under `room` of their rows are in.

    One with c rows loses it beside the sets of the others that have from room - c to room - 1 rows.
    Dividing that owner's factor (1 + y x^c) out of `sets` gives an alternating sum for them.
    """
    for t in range(room):
        for i in range(room - t):
            term = 0.0
            for s in range(t > 0, t + 1):
                term += walk.sets[t, s] * weight[s + i]
            walk.terms[t, i] = -term if i % 2 else term
    for c in range(1, len(walk.census)):
        if walk.census[c]:
            loss, i, left = 0.0, 0, c
            for t in range(room - 1, -1, -1):
                loss, left = loss + walk.terms[t, i], left - 1
                if left == 0:
                    i, left = i + 1, c
            walk.losses[c] += worth * loss


@lean_kernel
def _leave(walk: Walk, owner: int) -> None:
    """Settle with an owner, and take it out of the counts."""
    c = walk.seen[owner]
    if c:
        walk.values[owner] -= walk.losses[c] - walk.entered[owner]
        walk.census[c], walk.census[0] = walk.census[c] - 1, walk.census[0] - 1
        for t in range(c, len(walk.sets)):
            for s in range(t - c + 1):
                walk.sets[t, s + 1] -= walk.sets[t - c, s]


@lean_kernel
def _enter(walk: Walk, owner: int, rows: int) -> None:
    """Put an owner into the counts, with so many rows."""
    c = walk.seen[owner] = min(rows, len(walk.sets))
    walk.entered[owner] = walk.losses[c]
    walk.census[c], walk.census[0] = walk.census[c] + 1, walk.census[0] + 1
    for t in range(len(walk.sets) - 1, c - 1, -1):
        for s in range(t - c + 1):
            walk.sets[t, s + 1] += walk.sets[t - c, s]


@kernel
def _take_tied(
    walk: Walk,
    rows: Array,
    earlier: int,
    earlier_matches: int,
    owners: Owners,
    free: int,
    tried: int,
    seed: Keys,
) -> bool:
    """Credit rows at one distance, with some `earlier` ones. True if their order was drawn."""
    block, size, matches = np.empty((len(rows) + earlier, 2), np.int64), earlier, earlier_matches
    for i in range(earlier):
        block[i, 0], block[i, 1] = _EARLIER, i < earlier_matches
    for entry in rows:
        owner, match = owners.of_row[entry >> ROW], (entry & MATCH) // MATCH
        if walk.seen[owner] < free:  # else these rows are never seated, whoever is present
            block[size, 0], block[size, 1] = owner, match
            size, matches = size + 1, matches + match
    is_mixed = 0 < matches < size  # else any order seats as many right labels
    if is_mixed and _share(walk, block[:size], free, owners.weights, tried):
        return False
    for i in range(size):
        j = i + _draw(seed, size - i) if is_mixed else i
        owner, match = block[j, 0], block[j, 1]
        block[j, 0], block[j, 1] = block[i, 0], block[i, 1]
        if free > (0 if owner == _EARLIER else walk.seen[owner]):
            _take(walk, owner, match > 0, free, owners.weights)
            free -= owner == _EARLIER
    return is_mixed


@lean_kernel
def _draw(state: Keys, choices: int) -> np.int64:
    """A number below `choices`, by SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ state[0] >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ bits >> np.uint64(31)) % np.uint64(choices))


@kernel
def _share(walk: Walk, block: Ints, free: int, weights: Floats, most: int) -> bool:
    """Credit tied (owner, match) rows by trying each set of their owners, if `most` allows."""
    # For the earlier tiers, then for each owner: its name, its tied rows, and their matches.
    parties, count = np.zeros((most + 2, 3), np.int64), 0
    parties[0, 0] = _EARLIER
    for row in block:
        place = 0
        while place <= count and parties[place, 0] != row[0]:
            place += 1
        if place > most:
            return False
        count, parties[place, 0] = max(count, place), row[0]
        parties[place, 1], parties[place, 2] = parties[place, 1] + 1, parties[place, 2] + row[1]

    # For each set, with a bit for each owner: its size, nearer rows, tied rows and matches.
    sets = np.zeros((1 << count, 4), np.int64)
    sets[0, 2], sets[0, 3] = parties[0, 1], parties[0, 2]
    for bit in range(count):
        owner, tied, matches = parties[bit + 1, 0], parties[bit + 1, 1], parties[bit + 1, 2]
        _leave(walk, owner)
        for code in range(1 << bit):
            for field, more in enumerate((1, walk.seen[owner], tied, matches)):
                sets[code | 1 << bit, field] = sets[code, field] + more

    # [size, t] weighs all sets of the other owners that have t rows, beside so many of these.
    weight, beside = weights[max(walk.census[0] + count - 1, 0)], np.zeros((count + 1, free))
    for size in range(count):
        for t in range(free):
            for s in range(t + 1):
                beside[size, t] += walk.sets[t, s] * weight[size + s]
    prizes, joined, missed = (
        np.zeros((count + 1, free + 1)),
        np.zeros(len(sets)),
        np.zeros(len(sets)),
    )
    for code in range(len(sets)):
        size, room, tied = sets[code, 0], free - sets[code, 1], sets[code, 2]
        for t in range(room if tied else 0):
            prize = sets[code, 3] * min(room - t, tied) / tied
            prizes[size, t] += prize
            joined[code] += prize * beside[size - 1, t]
            missed[code] += prize * beside[size, t]
    for size in range(count + 1):
        for t in range(free):
            _charge(walk, t + 1, prizes[size, t] - prizes[size, t + 1], weight[size:])
    for bit in range(count - 1, -1, -1):  # each pass sums out the highest bit
        owner = parties[bit + 1, 0]
        for code in range(1 << bit):
            walk.values[owner] += joined[code | 1 << bit] - missed[code]
            joined[code] += joined[code | 1 << bit]
            missed[code] += missed[code | 1 << bit]
        _enter(walk, owner, walk.seen[owner] + parties[bit + 1, 1])
    return True
