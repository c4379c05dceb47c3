"""Exact values for the squared error of the nearest rows' mean.

Write z for a row's target minus the test row's. What a swap gains is a quadratic in the z of the
row that joins, so three running sums value every row.
"""

from __future__ import annotations

import numpy as np

from apportion.core.arrays import Array, Floats
from apportion.core.compiled import kernel, lean_kernel
from apportion.neighbours.ranking import ROW, Lineups


@kernel
def regression_values(
    lineups: Lineups,
    row_chances: Floats,
    seat_chances: Floats,
    targets: Floats,
    test_targets: Floats,
    empty: Floats,
    values: Floats,
) -> Floats:
    """Write the (test rows, rows) values, and return each line-up's gain."""
    gains = np.empty(len(lineups.tests))
    residuals = np.empty(len(targets))
    for lineup in range(len(gains)):
        start, stop = lineups.starts[lineup], lineups.starts[lineup + 1]
        t, rows, z = lineups.tests[lineup], lineups.ranked[start:stop], residuals[: stop - start]
        truth, before = test_targets[t], lineups.before[lineup]
        for i in range(len(rows)):
            z[i] = targets[np.uint64(rows[i] >> ROW)] - truth
        chances = row_chances[start:stop], seat_chances[lineup]
        _sweep(rows, z, before, *chances, truth, empty[t], values[t])
        after = _score(lineups.after[lineup], truth, empty[t])
        gains[lineup] = after - _score(before, truth, empty[t])
    return gains


@lean_kernel
def _seated(seats: Array, truth: float) -> tuple[int, float]:
    """How many of these seats are filled, and the sum of their z."""
    filled, total = 0, 0.0
    for seat in seats:
        if seat.distance < np.inf:
            filled, total = filled + 1, total + (seat.total - truth)
    return filled, total


@lean_kernel
def _score(seats: Array, truth: float, empty: float) -> float:
    filled, total = _seated(seats, truth)
    return -((total / filled) ** 2) if filled else empty


@lean_kernel
def _sweep(
    rows: Array,
    z: Floats,
    seats: Array,
    row_chances: Floats,
    seat_chances: Floats,
    truth: float,
    empty: float,
    values: Floats,
) -> None:
    k = len(seats)
    nearer = squares = 0.0  # sums of z, and of its square, over the tier's nearer rows
    for i in range(len(z)):
        nearer, squares = nearer + z[i], squares + z[i] ** 2
    c0 = c1 = c2 = 0.0
    stop = len(z)
    for s in range(k, -1, -1):
        # Here s earlier seats are nearer, and the other k - s - 1 go to rows of the tier.
        filled, seated = _seated(seats[:s], truth)
        drawn, start = k - s - 1, seats[s - 1].place if s else 0
        if s < k and seats[s].distance < np.inf:
            pushed = seats[s].total - truth
            a, b, c = _swap(seat_chances[s], pushed, seated, nearer, drawn, stop, k)
            c0, c1, c2 = c0 + a, c1 + b, c2 + c
        elif s < k:
            a, b, c = _fill(filled + drawn, seated, nearer, squares, drawn, stop, empty)
            c0, c1, c2 = (
                c0 + seat_chances[s] * a,
                c1 + seat_chances[s] * b,
                c2 + seat_chances[s] * c,
            )
        for r in range(stop - 1, start - 1, -1):
            own, chance = z[np.uint64(r)], row_chances[np.uint64(r)]
            values[np.uint64(rows[np.uint64(r)] >> ROW)] = c0 + own * (c1 + own * c2)
            nearer -= own
            a, b, c = _swap(chance, own, seated, nearer, drawn, r, k)
            c0, c1, c2 = c0 + a, c1 + b, c2 + c
        stop = start


@kernel
def _swap(
    chance: float, pushed: float, seated: float, nearer: float, drawn: int, r: int, k: int
) -> tuple[float, float, float]:
    """`chance` times the gain of replacing `pushed` by z, as coefficients of 1, z and z^2.

    The rows that stay sum to S, with mean `seated + share (nearer - z)`. The gain is
    ((S + pushed)^2 - (S + z)^2) / k^2.
    """
    share, scale = drawn / max(r - 1, 1), chance / (k * k)
    rest = seated + share * nearer
    return (
        scale * pushed * (pushed + 2 * rest),
        scale * -2 * (rest + share * pushed),
        scale * (2 * share - 1),
    )


@kernel
def _fill(
    filled: int, seated: float, nearer: float, squares: float, drawn: int, r: int, empty: float
) -> tuple[float, float, float]:
    """The gain of z taking an empty seat beside f rows: (S / f)^2 - ((S + z) / (f + 1))^2."""
    if filled == 0:
        return -empty, 0.0, -1.0
    # The chances that one, and that two, given other rows of the tier are among those drawn.
    one = drawn / max(r - 1, 1)
    two = one * (drawn - 1) / max(r - 2, 1)
    s0 = seated**2 + 2 * seated * one * nearer + two * nearer**2 + (one - two) * squares
    s1, s2 = -2 * (seated * one + two * nearer), 2 * two - one  # E[S^2] = s0 + s1 z + s2 z^2
    joined = 1 / (filled + 1) ** 2
    lost = 1 / filled**2 - joined
    return (
        lost * s0,
        lost * s1 - joined * 2 * (seated + one * nearer),
        lost * s2 - joined * (1 - 2 * one),
    )
