"""The swap formula, and the values it gives for the share of correct neighbours.

A row that joins, and matters, pushes one farther row j out of the K seats. So its value is the sum,
over the rows j farther than it, of the chance that it pushes out j times what that swap gains.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats
from apportion.core.compiled import kernel, lean_kernel, prefetch
from apportion.core.rules import SHAPLEY, Rule, log_rising
from apportion.neighbours.ranking import MATCH, ROW, TIED, Lineups

_AHEAD = 24  # rows whose values are on their way into the cache


class Odds(NamedTuple):
    """A rule's weights, as the tables that `swap_chance` reads."""

    log_factorial: Floats
    present: Floats
    absent: Floats
    both: Floats
    unopposed: Floats  #: `swap_chance` by rank, where no earlier row is nearer


def odds_for(rule: Rule, rows: int, k: int) -> Odds:
    """Tables for tiers of up to `rows` rows."""
    factors = rule.log_factors(rows)
    odds = Odds(factors[0] if rule == SHAPLEY else log_rising(1, rows), *factors, np.empty(rows))
    _tabulate(odds, k)
    return odds


@lean_kernel
def swap_chance(odds: Odds, nearer: int, seats: int, in_tier: bool) -> float:
    """Chance that a given one of `nearer` rows of the tier pushes this row out of `seats` seats.

    For Shapley values it is seats / (nearer (nearer + 1)) within the tier, else 1 / nearer.
    """
    if seats <= 0 or nearer < seats:
        return 0.0
    # Exactly seats - 1 of the other nearer rows came first, and so did this one if it had to come.
    ways = odds.log_factorial[nearer - 1] - odds.log_factorial[seats - 1]
    present, absent = seats - 1 + in_tier, nearer - seats
    weight = odds.present[present] + odds.absent[absent] + odds.both[present + absent]
    return np.exp(ways - odds.log_factorial[absent] + weight)


@lean_kernel
def empty_seats_chance(odds: Odds, rows: int, k: int) -> float:
    """Chance that a given one of a first tier's `rows` takes an empty seat."""
    total = 0.0
    for seats in range(1, k + 1):
        total += swap_chance(odds, rows, seats, False)
    return total


@kernel
def _tabulate(odds: Odds, k: int) -> None:
    for nearer in range(len(odds.unopposed)):
        odds.unopposed[nearer] = swap_chance(odds, nearer, k, True)


@kernel
def chances(lineups: Lineups, odds: Odds, of_rows: Floats) -> Floats:
    """Under a strict order: write each ranked row's swap chance, and return each seat's."""
    count, k = lineups.before.shape
    of_seats = np.empty((count, k))
    for lineup in range(count):
        out, start = of_rows[lineups.starts[lineup] : lineups.starts[lineup + 1]], 0
        for s in range(k + 1):
            stop = lineups.before[lineup, s].place if s < k else len(out)
            for r in range(0 if s else stop):
                out[r] = odds.unopposed[r]
            for r in range(start if s else stop, stop):
                out[r] = swap_chance(odds, r, k - s, True)
            if s < k:
                of_seats[lineup, s] = swap_chance(odds, stop, k - s, False)
            start = stop
    return of_seats


@kernel
def share_gains(lineups: Lineups) -> Floats:
    """What each line-up's tier adds to the share of correct neighbours."""
    gains = np.empty(len(lineups.tests))
    for lineup in range(len(gains)):
        gains[lineup] = _share(lineups.after[lineup]) - _share(lineups.before[lineup])
    return gains


@lean_kernel
def _share(seats: Array) -> float:
    free, matches = len(seats), 0.0
    for seat in seats:
        if free > 0:
            matches += seat.total * min(free, seat.count) / seat.count
            free -= seat.count
    return matches / len(seats)


@kernel
def share_values(lineups: Lineups, odds: Odds, values: Floats, weights: Any = None) -> None:
    """Write the (test rows, rows) values. A swap gains (its match - the other's match) / K.

    A match counts by its ranked row's entry in `weights`. The seats' totals must include theirs.
    """
    k = lineups.before.shape[1]
    reached = np.empty(k + 1)
    for lineup in range(len(lineups.tests)):
        start, stop = lineups.starts[lineup], lineups.starts[lineup + 1]
        _sweep(
            lineups.ranked[start:stop],
            lineups.before[lineup],
            odds,
            reached,
            values[lineups.tests[lineup]],
            weights,
            start,
        )


@lean_kernel
def _sweep(
    rows: Array, seats: Array, odds: Odds, reached: Floats, values: Floats, weights: Any, at: int
) -> None:
    """Walk from the far end, summing the swap chances and what a wrong label loses by them."""
    k, s, per_seat = len(seats), -1, 1 / len(seats)
    earlier = 0  # rows of earlier tiers that are nearer than the current place
    while earlier < k:
        s += 1
        earlier += seats[s].count
    total = wrong = 0.0
    stop = len(rows)
    while stop > 0:
        edge = seats[s].place + seats[s].tied if s >= 0 else 0
        while stop > edge and not rows[np.uint64(stop - 1)] & TIED:
            stop -= 1
            r = np.uint64(stop)
            prefetch(values, np.uint64(rows[np.uint64(max(stop - _AHEAD, 0))] >> ROW))
            chance = swap_chance(odds, stop, k - earlier, True) if earlier else odds.unopposed[r]
            match = np.float64((rows[r] & MATCH) >> 1)
            if weights is not None:
                match *= weights[at + stop]
            values[np.uint64(rows[r] >> ROW)] = (wrong + match * total) * per_seat
            total, wrong = total + chance, wrong - chance * match
        if stop == 0:
            break

        # A block: tied rows of the tier, rows of earlier tiers, or both.
        start, seated, seated_match = stop - 1, 0, 0.0
        if stop == edge:
            start, seated = seats[s].place, seats[s].count
            seated_match = seats[s].total / seated
            earlier, s = earlier - seated, s - 1
        while start < stop and rows[np.uint64(start)] & TIED:
            start -= 1
        block, matches = rows[start:stop], 0
        for entry in block:
            matches += (entry & MATCH) // MATCH
        weight = 1.0
        if weights is not None and len(block):
            weight = weights[at + start]
        mean_match = weight * matches / max(len(block), 1)
        own, other, own_within, other_within = _block_chances(
            odds, start, k - earlier, len(block), seated, earlier == 0, reached
        )
        loss = own_within * mean_match + other_within * seated_match
        if_wrong = (wrong - loss) * per_seat
        if_right = if_wrong + weight * (total + own_within + other_within) * per_seat
        for entry in block:
            values[np.uint64(entry >> ROW)] = if_right if entry & MATCH else if_wrong
        total += own + other
        wrong -= own * mean_match + other * seated_match
        stop = start


@lean_kernel
def _block_chances(
    odds: Odds, nearer: int, seats: int, m: int, u: int, unopposed: bool, reached: Floats
) -> tuple[float, float, float, float]:
    """Swap chances of a block of m rows of the tier and u earlier ones, averaged over its orders.

    Returns the chances of pushing out any of the m and any of the u: first for a nearer row, then
    for one of the m. `reached[q]` is the chance that p of the m and q of the u come first.
    """
    own = other = own_within = other_within = 0.0
    if u == 0:
        for p in range(m):
            r = nearer + p
            chance = (
                odds.unopposed[np.uint64(r)] if unopposed else swap_chance(odds, r, seats, True)
            )
            own, own_within = own + chance, own_within + chance * p
        return own, 0.0, own_within / max(m - 1, 1), 0.0
    depth = max(0, min(u + 1, seats))
    for q in range(depth + 1):
        reached[q] = q == 0
    for p in range(m + 1):
        for q in range(depth):
            each = reached[q] / max(m + u - p - q, 1)
            reached[q] = each * (m - p)
            reached[q + 1] += each * (u - q)
            if p < m:
                chance = reached[q] * swap_chance(odds, nearer + p, seats - q, True)
                own, own_within = own + chance, own_within + chance * p
            chance = each * (u - q) * swap_chance(odds, nearer + p, seats - q, False)
            other, other_within = other + chance, other_within + chance * p
    return own, other, own_within / max(m - 1, 1), other_within / max(m, 1)
