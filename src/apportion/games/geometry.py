"""Compiled geometry. Points are numbered from left to right, and upwards where x is equal.

`grid` and `centred` are (2, points) arrays of the same points: the first decides which side of a
line a point is on, without error, and the second measures edges.
"""

import math

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.compiled import kernel

#: A sort key holds a rounded slope above this many bits of a point's number.
NUMBER_BITS = 24
_NUMBER = 2**NUMBER_BITS - 1
_SLOPE_STEPS = 2.0 ** (62 - NUMBER_BITS)
#: Bounds the rounding of a 2 x 2 determinant of differences, relative to its two terms.
_DOUBT = 2.0**-51


def exact_grid(points: Floats) -> Floats:
    """Each axis times a power of two, so that no product of coordinates overflows or underflows."""
    extent = np.ptp(points, axis=0)
    grid = np.ldexp(points * (extent > 0), 440 - np.frexp(extent)[1])
    grid[np.abs(grid) < 2.0**-480] = 0.0  # under 1e-276 of the extent
    return grid.T


@kernel
def turn(ax: float, ay: float, bx: float, by: float, cx: float, cy: float) -> float:
    """Positive if a, b, c turn left, negative if they turn right, and 0 if they are collinear."""
    left, right = (bx - ax) * (cy - ay), (by - ay) * (cx - ax)
    if abs(left - right) >= _DOUBT * (abs(left) + abs(right)):
        return left - right
    return _exact_turn(ax, ay, bx, by, cx, cy)


@kernel
def _exact_turn(ax: float, ay: float, bx: float, by: float, cx: float, cy: float) -> float:
    """The largest piece of the determinant, held as floats that do not overlap (Shewchuk, 1997)."""
    (p, p_lost), (q, q_lost) = _exact_sum(bx, -ax), _exact_sum(cy, -ay)
    (r, r_lost), (s, s_lost) = _exact_sum(by, -ay), _exact_sum(cx, -ax)
    if p_lost == q_lost == r_lost == s_lost == 0:  # a short cut, as for whole numbers
        (left, left_lost), (right, right_lost) = _exact_product(p, q), _exact_product(r, s)
        return left - right if left != right else left_lost - right_lost
    pieces, count = np.empty(12), 0
    for u, v in (ax, by), (-ay, bx), (bx, cy), (-by, cx), (cx, ay), (-cy, ax):
        for term in _exact_product(u, v):
            kept = 0
            for place in range(count):
                term, error = _exact_sum(term, pieces[place])
                pieces[kept] = error
                kept += int(error != 0)
            pieces[kept] = term
            count = kept + int(term != 0)
    return pieces[count - 1] if count else 0.0


@kernel
def _exact_sum(u: float, v: float) -> tuple[float, float]:
    """The rounded sum, and what the rounding lost."""
    total = u + v
    from_v = total - u
    return total, (u - (total - from_v)) + (v - from_v)


@kernel
def _exact_product(u: float, v: float) -> tuple[float, float]:
    """The rounded product, and what the rounding lost, from factors split into 26-bit halves."""
    u_wide, v_wide = u * (2.0**27 + 1), v * (2.0**27 + 1)
    u_high, v_high = u_wide - (u_wide - u), v_wide - (v_wide - v)
    u_low, v_low = u - u_high, v - v_high
    product = u * v
    return product, u_high * v_high - product + u_low * v_high + u_high * v_low + u_low * v_low


@kernel
def _edge(ax: float, ay: float, bx: float, by: float, by_length: bool) -> float:
    """What the counter-clockwise edge from a to b adds to the perimeter, or to the area."""
    if by_length:
        return math.sqrt((bx - ax) ** 2 + (by - ay) ** 2)
    return (ax * by - ay * bx) / 2


@kernel
def grow_chain(
    grid: Floats, centred: Floats, by_length: bool, arrivals: Ints, side: float
) -> tuple[Floats, Ints]:
    """The lower (side 1) or upper (side -1) chain of the hull, as points arrive.

    Returns the chain's measure before each arrival and after the last, and its final corners.
    """
    x, y, u, v = grid[0], grid[1], centred[0], centred[1]
    chain, size = np.empty(len(arrivals), dtype=np.int64), 0
    measures = np.zeros(len(arrivals) + 1)

    def bends(a: int, b: int, c: int) -> bool:
        return side * turn(x[a], y[a], x[b], y[b], x[c], y[c]) > 0

    def edge(a: int, b: int) -> float:
        return _edge(u[a], side * v[a], u[b], side * v[b], by_length)

    for step in range(len(arrivals)):
        point, change = arrivals[step], 0.0
        start, stop = 0, size
        while start < stop:
            middle = (start + stop) // 2
            start, stop = (middle + 1, stop) if chain[middle] < point else (start, middle)
        if start == 0 or stop == size or bends(chain[start - 1], point, chain[stop]):
            # The point takes the place of chain[start:stop].
            while start > 1 and not bends(chain[start - 2], chain[start - 1], point):
                start -= 1
            while stop < size - 1 and not bends(point, chain[stop], chain[stop + 1]):
                stop += 1
            for place in range(max(start, 1), min(stop + 1, size)):
                change -= edge(chain[place - 1], chain[place])
            if start > 0:
                change += edge(chain[start - 1], point)
            if stop < size:
                change += edge(point, chain[stop])
            size = _splice(chain, size, start, stop, point)
        measures[step + 1] = measures[step] + change
    return measures, chain[:size]


@kernel
def _splice(chain: Ints, size: int, start: int, stop: int, point: int) -> int:
    """Put one point in the place of `chain[start:stop]`, and return the new size."""
    if stop < size and stop != start + 1:
        tail, moved = chain[stop:size].copy(), chain[start + 1 :]
        for place in range(len(tail)):
            moved[place] = tail[place]
    chain[start] = point
    return size + 1 - (stop - start)


@kernel
def measure_coalitions(grid: Floats, centred: Floats, by_length: bool, masks: Bools) -> Floats:
    """The area or perimeter of the hull of each row of a (coalitions, points) mask."""
    measures, members = np.zeros(len(masks)), np.empty(masks.shape[1], dtype=np.int64)
    for row in range(len(masks)):
        count = 0
        for point in range(len(members)):
            members[count] = point
            count += masks[row, point]
        for side in 1.0, -1.0:
            measures[row] += grow_chain(grid, centred, by_length, members[:count], side)[0][-1]
    return measures


@kernel
def slope_keys(grid: Floats, pivots: Ints) -> Ints:
    """For each pivot, a row of keys that sort the points by the slope of their line to it."""
    x, y = grid[0], grid[1]
    keys = np.empty((len(pivots), len(x)), dtype=np.int64)
    for row in range(len(pivots)):
        pivot = pivots[row]
        pivot_x, pivot_y = x[pivot], y[pivot]
        for point in range(len(x)):
            run, rise = x[point] - pivot_x, y[point] - pivot_y
            slope = 1.0 if run == 0 else rise / (run + math.copysign(rise, run))
            keys[row, point] = (int(slope * _SLOPE_STEPS) << NUMBER_BITS) | point
    return keys


@kernel
def settle_close_slopes(grid: Floats, pivots: Ints, keys: Ints) -> None:
    """Put in exact order each run of sorted keys whose rounded slopes are too close to trust."""
    spare = np.empty(keys.shape[1], dtype=np.int64)
    for row in range(len(pivots)):
        start, previous = 0, keys[row, 0] >> NUMBER_BITS
        for stop in range(1, len(spare) + 1):
            slope = keys[row, stop] >> NUMBER_BITS if stop < len(spare) else previous + 2
            if slope > previous + 1:
                if stop > start + 1:
                    _merge_sort(grid, pivots[row], keys[row, start:stop], spare)
                start = stop
            previous = slope


@kernel
def _merge_sort(grid: Floats, pivot: int, keys: Ints, spare: Ints) -> None:
    """Sort by exact slope, then by number. Keys that are in order cost one comparison each."""
    x, y = grid[0], grid[1]

    def precedes(first_key: int, second_key: int) -> bool:
        a, b = first_key & _NUMBER, second_key & _NUMBER
        if x[a] == x[pivot] or x[b] == x[pivot]:  # upright lines, and copies, come last
            steeper = abs(x[a] - x[pivot]) - abs(x[b] - x[pivot])
        else:
            steeper = turn(x[pivot], y[pivot], x[a], y[a], x[b], y[b])
            steeper = steeper if (a > pivot) == (b > pivot) else -steeper
        return steeper > 0 or (steeper == 0 and a < b)

    width = 1
    while width < len(keys):
        for middle in range(width, len(keys), 2 * width):
            if precedes(keys[middle - 1], keys[middle]):
                continue
            for offset in range(width):
                spare[offset] = keys[middle - width + offset]
            left, right, stop = 0, middle, min(middle + width, len(keys))
            while left < width:
                if right == stop or precedes(spare[left], keys[right]):
                    keys[left + right - width] = spare[left]
                    left += 1
                else:
                    keys[left + right - width] = keys[right]
                    right += 1
        width *= 2


@kernel
def sweep(
    centred: Floats, by_length: bool, counts: Ints, chances: Floats, pivot: int, keys: Ints
) -> Floats:
    """What each point gains and loses through the edges that start at the pivot.

    A line turns about the pivot from straight down to straight up, and meets the points in the
    order of `keys`. The edge to a point is on the hull when all points to its right are absent.

    `counts` says how many blockers each point counts as: 1 if it is a player. `chances` holds, by
    players among the edge's ends and by blockers, the weight with which an end gains the edge,
    and that with which a blocker loses it.
    """
    u, v = centred[0], centred[1]
    values = np.zeros(len(keys))
    right, others = 0, -counts[pivot]
    for point in range(len(keys)):
        right += counts[point] * (point < pivot)
        others += counts[point]
    gained = lost_ahead = lost_behind = 0.0
    for key in keys:
        point = key & _NUMBER
        if point == pivot:
            continue
        # Arithmetic in place of branches: which end of the line meets a point is a coin toss.
        ahead = int(point > pivot)
        sign = 2 * ahead - 1
        blockers = min(sign * right + (1 - ahead) * others, chances.shape[1] - 1)
        right += sign * counts[point]
        ends = int(counts[pivot] == 1) + int(counts[point] == 1)
        edge = _edge(u[pivot], v[pivot], u[point], v[point], by_length)
        gain, loss = edge * chances[ends, blockers, 0], edge * chances[ends, blockers, 1]
        gained += gain
        lost_ahead += ahead * loss
        lost_behind += (1 - ahead) * loss
        # A point blocks the later edges at its end of the line, and the earlier ones at the other.
        values[point] = gain + sign * (lost_ahead - lost_behind)
    for point in range(len(keys)):
        values[point] -= lost_ahead if point > pivot else lost_behind
    values[pivot] = gained
    return values
