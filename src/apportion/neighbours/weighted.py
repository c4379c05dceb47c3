"""Exact values under general order weights, for the share of correct neighbours.

Give row j an exponential clock with rate L_j, and let the longest clocks arrive first. At time s,
rows are present independently, each with chance exp(-L_j s), and

    value(i) = integral over s > 0 of  L_i exp(-L_i s) E[marginal of i at s] ds.

The expectation takes two passes with K states: `nearer[c]` is the chance that exactly c nearer rows
are present, and `ahead[c]` the matches that the rows from here on seat, given that.
"""

from __future__ import annotations

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import kernel, reordering_kernel
from apportion.neighbours.ranking import MATCH, ROW, TIED, Lineups

LANES = 16  #: times that are worked out side by side, so that the innermost loops use SIMD
_NEGLIGIBLE = 1e-15


def quadrature(weights: Floats, k: int) -> tuple[Floats, Floats]:
    """Times and their widths, (groups, LANES), for weights of at most 1. Accurate to 1e-10.

    It is the trapezoid rule in u, with s = exp(u - exp(-u)). The integrand turns where the expected
    number of rows present passes K, the more sharply the more rows and seats there are.
    """
    depth = np.log(len(weights) + 1)
    step = 0.5 / ((depth + 1) * max(1.0, np.sqrt(min(k, len(weights)) / 5)))
    first, last = -3.3, np.log((26 + depth) / weights.min())
    nodes = int(np.ceil((last - first) / step / LANES)) * LANES
    u, step = np.linspace(first, last, nodes, retstep=True)
    times = np.exp(u - np.exp(-u))
    return times.reshape(-1, LANES), (step * times * (1 + np.exp(-u))).reshape(-1, LANES)


@kernel
def blocks_of(rows: Array, seats: Array) -> Ints:
    """A line-up as (start, stop, earlier rows, their matches), nearest first.

    Tied rows form one block only where it matters: when some match and some do not.
    """
    blocks = np.zeros((len(rows) + len(seats), 4), np.int64)
    count = start = s = 0
    while start < len(rows) or s < len(seats):
        stop, seated, matches = start + 1, 0, 0
        if s < len(seats) and seats[s].place == start:
            stop, seated, matches = start + seats[s].tied, seats[s].count, int(seats[s].total)
            s += 1
        mixed = seated > 0
        while start < stop < len(rows) and rows[stop] & TIED:
            mixed |= (rows[stop] ^ rows[start]) & MATCH != 0
            stop += 1
        while start < stop or mixed:
            end = stop if mixed else start + 1
            block = blocks[count]
            block[0], block[1], block[2], block[3] = start, end, seated, matches
            count, start, mixed = count + 1, end, False
    return blocks[:count]


@kernel
def tie_work(lineups: Lineups) -> tuple[float, int]:
    """The sum of the squared sizes of blocks of several rows, and the largest size."""
    work, largest = 0.0, 0
    for lineup in range(len(lineups.tests)):
        rows = lineups.ranked[lineups.starts[lineup] : lineups.starts[lineup + 1]]
        for block in blocks_of(rows, lineups.before[lineup]):
            size = block[1] - block[0]
            work, largest = work + size * size * (size > 1), max(largest, size)
    return work, largest


@kernel
def weighted_values(
    lineups: Lineups,
    weights: Floats,
    presence: Floats,
    widths: Floats,
    room: Floats,
    values: Floats,
) -> None:
    """Write the (test rows, rows) values. `presence` is (groups, rows, LANES)."""
    k = lineups.before.shape[1]
    for lineup in range(len(lineups.tests)):
        start, stop = lineups.starts[lineup], lineups.starts[lineup + 1]
        rows, out = lineups.ranked[start:stop], room[start:stop]
        blocks = blocks_of(rows, lineups.before[lineup])
        nearer = np.empty((len(blocks) + 1, k, LANES))
        out[:] = 0.0
        for group in range(len(widths)):
            reached = _count_nearer(rows, blocks, presence[group], nearer)
            _add_marginals(rows, blocks[:reached], presence[group], widths[group], nearer, out)
        for i in range(len(rows)):
            values[lineups.tests[lineup], rows[i] >> ROW] = out[i] * weights[rows[i] >> ROW] / k


@reordering_kernel
def _count_nearer(rows: Array, blocks: Ints, presence: Floats, nearer: Floats) -> int:
    """Fill `nearer` before each block, and return how many blocks can still get a seat."""
    k = nearer.shape[1]
    nearer[0] = 0.0
    nearer[0, 0] = 1.0
    for b in range(len(blocks)):
        last, this, seated, free = nearer[b], nearer[b + 1], blocks[b, 2], 0.0
        for c in range(k):
            for j in range(LANES):
                this[c, j] = last[c - seated, j] if c >= seated else 0.0
                free += last[c, j]
        if free < _NEGLIGIBLE:
            return b
        for i in range(blocks[b, 0], blocks[b, 1]):
            p = presence[rows[i] >> ROW]
            for c in range(k - 1, 0, -1):
                for j in range(LANES):
                    this[c, j] += p[j] * (this[c - 1, j] - this[c, j])
            for j in range(LANES):
                this[0, j] *= 1 - p[j]
    return len(blocks)


@reordering_kernel
def _add_marginals(
    rows: Array, blocks: Ints, presence: Floats, widths: Floats, nearer: Floats, out: Floats
) -> None:
    k = nearer.shape[1]
    ahead = np.zeros((k + 1, LANES))
    for b in range(len(blocks) - 1, -1, -1):
        start, stop = blocks[b, 0], blocks[b, 1]
        if stop - start > 1 or blocks[b, 2]:
            some, seated, matches = rows[start:stop], blocks[b, 2], blocks[b, 3]
            _share_seats(some, seated, matches, presence, widths, nearer[b], ahead, out[start:stop])
            continue
        p, match, total = presence[rows[start] >> ROW], (rows[start] & MATCH) // MATCH, 0.0
        for c in range(k):
            for j in range(LANES):
                gain = p[j] * (match + ahead[c + 1, j] - ahead[c, j])
                total += widths[j] * nearer[b, c, j] * gain
                ahead[c, j] += gain
        out[start] += total


@kernel
def _share_seats(
    rows: Array,
    seated: int,
    seated_matches: int,
    presence: Floats,
    widths: Floats,
    nearer: Floats,
    ahead: Floats,
    out: Floats,
) -> None:
    """The backward step for a block whose present rows share the free seats equally.

    Among the block's first i rows, `size[i, x]` is the chance that x are present, and `hits[i, x]`
    that chance times the matches to expect then. The score is linear in the last row of each, with
    coefficients `per_size` and `per_hit`, which are carried back row by row.
    """
    k, m = len(nearer), len(rows)
    size, hits = np.zeros((m + 1, m + 2)), np.zeros((m + 1, m + 2))
    per_size, per_hit = np.empty(m + 1), np.empty(m + 1)
    size[0, 0], hits[0, 0] = 1.0, seated_matches
    for j in range(LANES):
        for i in range(m):
            p, match = presence[rows[i] >> ROW, j], (rows[i] & MATCH) // MATCH
            for x in range(i + 2):  # x - 1 wraps around to a column of zeros
                size[i + 1, x] = (1 - p) * size[i, x] + p * size[i, x - 1]
                hits[i + 1, x] = (1 - p) * hits[i, x] + p * (
                    hits[i, x - 1] + match * size[i, x - 1]
                )
        per_size[:], per_hit[:] = 0.0, 0.0
        for c in range(k):
            total = 0.0
            for x in range(m + 1):
                later = ahead[min(k, c + seated + x), j]
                share = min(1.0, (k - c) / max(seated + x, 1))
                per_size[x] += nearer[c, j] * later
                per_hit[x] += nearer[c, j] * share
                total += size[m, x] * later + hits[m, x] * share
            ahead[c, j] = total
        for i in range(m - 1, -1, -1):
            p, match = presence[rows[i] >> ROW, j], (rows[i] & MATCH) // MATCH
            for x in range(i + 1):
                by_size = per_size[x + 1] + match * per_hit[x + 1] - per_size[x]
                by_hit = per_hit[x + 1] - per_hit[x]
                out[i] += widths[j] * p * (size[i, x] * by_size + hits[i, x] * by_hit)
                per_size[x] += p * by_size
                per_hit[x] += p * by_hit
