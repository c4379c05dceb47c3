"""Exact values for the accuracy of a majority vote. A tied vote goes to the smallest label.

What a swap gains depends on the joining row only through its label, so there is one running sum per
label. The voters that stay are the nearer earlier rows, and a uniform draw from the tier's.
"""

from __future__ import annotations

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import kernel, lean_kernel, reordering_kernel
from apportion.neighbours.ranking import MATCH, ROW, Lineups

NOBODY = -1  #: the label of an empty seat
_LANES = 128  # swaps that are worked out side by side, so that the innermost loops use SIMD


@kernel
def vote_gains(lineups: Lineups, test_targets: Floats, empty: Floats) -> Floats:
    """What each line-up's tier adds to the vote's accuracy."""
    gains = np.empty(len(lineups.tests))
    for lineup, t in enumerate(lineups.tests):
        after = _score(lineups.after[lineup], test_targets[t], empty[t])
        gains[lineup] = after - _score(lineups.before[lineup], test_targets[t], empty[t])
    return gains


@kernel
def _label(seat: np.void) -> int:
    return int(seat["total"]) if seat["distance"] < np.inf else NOBODY


@lean_kernel
def _score(seats: Array, truth: float, empty: float) -> float:
    winner, most = NOBODY, 0
    for seat in seats:
        label, votes = _label(seat), 0
        for other in seats:
            votes += _label(other) == label
        if label != NOBODY and (votes > most or (votes == most and label < winner)):
            winner, most = label, votes
    return empty if winner == NOBODY else 1.0 * (winner == truth)


@lean_kernel
def binary_values(
    lineups: Lineups,
    row_chances: Floats,
    seat_chances: Floats,
    test_targets: Floats,
    empty: Floats,
    log_factorial: Floats,
    values: Floats,
) -> None:
    """Two classes: write the (test rows, rows) values."""
    for lineup, t in enumerate(lineups.tests):
        start, stop = lineups.starts[lineup], lineups.starts[lineup + 1]
        rows, chances = lineups.ranked[start:stop], row_chances[start:stop]
        seats, out = lineups.before[lineup], values[t]
        k, truth, stop = len(seats), int(test_targets[t]), len(rows)
        good = filled = seated = 0  # nearer: matching rows of the tier, earlier rows, matching ones
        for entry in rows:
            good += int(entry & MATCH) // MATCH
        for seat in seats:
            filled, seated = filled + (_label(seat) != NOBODY), seated + (_label(seat) == truth)
        right = wrong = 0.0
        for s in range(k, -1, -1):
            drawn, start = k - s - 1, seats[s - 1].place if s else 0
            if s < k:
                label, chance = _label(seats[s]), seat_chances[lineup, s]
                filled, seated = filled - (label != NOBODY), seated - (label == truth)
                # A right or wrong vote joins. It matters only if the others are one vote short.
                voters = filled + drawn + (label != NOBODY)
                short, had = _majority(filled + drawn + 1, truth) - seated, _majority(voters, truth)
                for x in range(max(short - 2, 0), short + 1 if chance else 0):
                    was = seated + x + (label == truth) >= had if voters else empty[t]
                    if_right = _hypergeometric(log_factorial, x, drawn, good - 1, stop - good)
                    if_wrong = _hypergeometric(log_factorial, x, drawn, good, stop - good - 1)
                    right += chance * if_right * ((x + 1 >= short) - was)
                    wrong += chance * if_wrong * ((x >= short) - was)
            pivot = _majority(k, truth) - 1 - seated
            for r in range(stop - 1, start - 1, -1):
                entry, chance = rows[np.uint64(r)], chances[np.uint64(r)]
                match = int(entry & MATCH) // MATCH
                out[np.uint64(entry >> ROW)] = right if match else wrong
                good -= match
                others = good - 1 + match  # only a row with the other label changes the vote
                chance *= _hypergeometric(log_factorial, pivot, drawn, others, r - 1 - others)
                right, wrong = right + chance * (1 - match), wrong - chance * match
            stop = start


@kernel
def _majority(voters: int, label: int) -> int:
    """The votes that label 0 or 1 needs."""
    return (voters + 1 + label) // 2


@lean_kernel
def _hypergeometric(log_factorial: Floats, x: int, drawn: int, good: int, bad: int) -> float:
    """Chance of exactly x good rows among those drawn."""
    y = drawn - x
    if x < 0 or y < 0 or x > good or y > bad:
        return 0.0
    return np.exp(
        _log_choose(log_factorial, good, x)
        + _log_choose(log_factorial, bad, y)
        - _log_choose(log_factorial, good + bad, drawn)
    )


@lean_kernel
def _log_choose(log_factorial: Floats, n: int, k: int) -> float:
    rest = log_factorial[np.uint64(n - k)]
    return log_factorial[np.uint64(n)] - rest - log_factorial[np.uint64(k)]


@kernel
def plurality_values(
    lineups: Lineups,
    row_chances: Floats,
    seat_chances: Floats,
    targets: Floats,
    test_targets: Floats,
    empty: Floats,
    classes: int,
    values: Floats,
) -> None:
    """Any number of classes: write the (test rows, rows) values."""
    k = lineups.before.shape[1]
    work = np.empty((4, classes + 1, k, _LANES))
    counts, gains = np.empty((classes, _LANES)), np.empty((classes, _LANES))
    pushed = np.empty(_LANES, np.int64)
    for lineup, t in enumerate(lineups.tests):
        start, stop = lineups.starts[lineup], lineups.starts[lineup + 1]
        rows, chances = lineups.ranked[start:stop], row_chances[start:stop]
        seats, out = lineups.before[lineup], values[t]
        truth, stop = int(test_targets[t]), len(rows)
        nearer, sums = np.zeros(classes), np.zeros(classes)
        seated = np.zeros(classes + 1, np.int64)  # NOBODY lands in the spare last place
        for entry in rows:
            nearer[int(targets[entry >> ROW])] += 1
        for seat in seats:
            seated[_label(seat)] += 1
        for s in range(k, -1, -1):
            drawn, start = k - s - 1, seats[s - 1].place if s else 0
            if s < k:
                pushed[0], chance = _label(seats[s]), seat_chances[lineup, s]
                seated[pushed[0]] -= 1
                for c in range(classes):
                    counts[c, 0] = nearer[c]
                if chance:
                    _swap_gains(counts, pushed[:1], seated, drawn, truth, work, gains)
                    was_empty = drawn == 0 and _label(seats[0]) == NOBODY
                    for c in range(classes):
                        sums[c] += chance * (gains[c, 0] - was_empty * empty[t])
            while stop > start:
                lanes = min(_LANES, stop - start)
                for j in range(lanes):
                    pushed[j] = int(targets[rows[stop - 1 - j] >> ROW])
                    nearer[pushed[j]] -= 1
                    for c in range(classes):
                        counts[c, j] = nearer[c]
                if s < k:
                    _swap_gains(counts, pushed[:lanes], seated, drawn, truth, work, gains)
                for j in range(lanes):
                    stop -= 1
                    chance, out[rows[stop] >> ROW] = chances[stop], sums[pushed[j]]
                    for c in range(classes if chance else 0):
                        sums[c] += chance * gains[c, j]


@reordering_kernel
def _swap_gains(
    counts: Floats, pushed: Ints, seated: Ints, drawn: int, truth: int, work: Floats, gains: Floats
) -> None:
    """gains[c, j]: what a row of class c gains by pushing out one of class `pushed[j]`.

    ways[c, x, j] counts the draws of x rows of class c, and fewer[c, x, j] the same without the row
    that joins. Both are scaled by step^x, so that they stay finite.
    """
    ways, fewer, classes, lanes = work[0], work[1], len(counts), len(pushed)
    rows, step, draws = ways[classes, 0], fewer[classes, 0], work[2, classes, 0]
    for j in range(lanes):
        rows[j], draws[j] = 0.0, 1.0
    for c in range(classes):
        for j in range(lanes):
            rows[j] += counts[c, j]
            ways[c, 0, j], fewer[c, 0, j], gains[c, j] = 1.0, 1.0, 0.0
    for j in range(lanes):
        step[j] = (drawn + 1) / max(rows[j], 1.0)
    for x in range(drawn):
        share = 1 / (x + 1)
        for j in range(lanes):
            draws[j] *= max(rows[j] - 1 - x, 1.0) * step[j] * share
        for c in range(classes):
            for j in range(lanes):
                ways[c, x + 1, j] = ways[c, x, j] * (counts[c, j] - x) * step[j] * share
            for j in range(lanes):
                fewer[c, x + 1, j] = fewer[c, x, j] * (counts[c, j] - 1 - x) * step[j] * share
    for j in range(lanes):
        step[j] = 1 / draws[j]
    for votes in range(max(1, seated[truth]), seated[truth] + drawn + 2):
        for joined in (True, False):
            _add_wins(pushed, joined, seated, drawn, truth, votes, work, gains)
    for c in range(classes):
        for j in range(lanes):
            gains[c, j] = gains[c, j] * step[j] if counts[c, j] else 0.0


@reordering_kernel
def _add_wins(
    pushed: Ints,
    joined: bool,
    seated: Ints,
    drawn: int,
    truth: int,
    votes: int,
    work: Floats,
    gains: Floats,
) -> None:
    """Count the draws that the truth wins with exactly `votes`: plus after a swap, minus before.

    That is a coefficient in a product of one polynomial per class. With the products of the classes
    before c (`head`) and after it (`tail`), each c takes its turn as the class of the joining row.
    """
    ways, fewer, head, tail, lanes = work[0], work[1], work[2], work[3], len(pushed)
    classes, sign, stays = len(gains), 1.0 if joined else -1.0, not joined
    needed = votes - seated[truth]
    top = min(drawn, drawn - needed + 1)  # the most rows that the other classes can draw
    for d in range(top + 1):
        x = drawn - d
        for j in range(lanes):
            head[0, d, j] = d == 0
        for j in range(lanes):
            fits = x + (stays & (pushed[j] == truth)) == needed
            tail[0, d, j] = ways[truth, x, j] * fits
    for i in range(classes - 1):
        c = i + (i >= truth)
        room = votes - (c < truth) - seated[c]
        for d in range(top + 1):
            for j in range(lanes):
                head[i + 1, d, j] = 0.0
            for x in range(min(d, room) + 1):
                barred = c if stays and x == room else -2
                for j in range(lanes):
                    head[i + 1, d, j] += head[i, d - x, j] * ways[c, x, j] * (pushed[j] != barred)
    for d in range(top + 1):
        x = drawn - d
        for j in range(lanes):
            fits = x + (joined | (pushed[j] == truth)) == needed
            gains[truth, j] += sign * head[classes - 1, d, j] * fewer[truth, x, j] * fits
    for i in range(classes - 2, -1, -1):
        c, last, this = i + (i >= truth), tail[(classes - i) % 2], tail[(classes - i + 1) % 2]
        room = votes - (c < truth) - seated[c]
        for d in range(top + 1):
            for j in range(lanes):
                this[d, j] = 0.0
            for x in range(min(top - d, room) + 1):
                barred = c if stays and x == room else -2
                own = 0.0 if joined and x == room else sign
                for j in range(lanes):
                    rest = last[d + x, j] * (pushed[j] != barred)
                    this[d, j] += rest * ways[c, x, j]
                    gains[c, j] += own * rest * head[i, d, j] * fewer[c, x, j]
