"""Exact Shapley values of one tree whose splits stay fixed.

A coalition predicts from its rows in the deepest node on a test row's path that holds any. So for
a test row, rows come in blocks: its leaf, then each sibling on the way up. A row counts only while
no row of a nearer block is there, and its value is a polynomial in its own z: whether it has the
test row's label, or its target minus the test row's. Those polynomials are summed on the way down
the tree, and no pair of rows is ever met.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import kernel, lean_kernel

#: Sums over the number j of a block's other rows that came first, of that event's chance times
#: 1, j and j (j - 1), over the rows then present (squared for regression): with the joining row,
#: without it, and, for a nearer row that displaces them all, over all of the block's rows.
_WITH, _WITHOUT, _DISPLACED = 0, 3, 6
_NEGLIGIBLE = 1e-19


class Scored(NamedTuple):
    """The test rows."""

    y: Floats
    empty: Floats  #: the worth of no rows
    hidden: Ints  #: a position in `hidden_counts`: how many of its own copies it does not see
    hidden_counts: Ints
    columns: Ints  #: as in `Tally`
    weights: Floats


class _Work(NamedTuple):
    classes: int  #: 0 for regression
    by_size: bool  #: whether coalitions count in proportion to their size
    farther: Floats  #: for each test row, what its farther blocks are worth to a nearer row
    own: Floats  #: and what its hidden rows would get from it
    sums: Floats  #: (2, ...): the block's and the earlier rows' classes; or their y and y^2
    chances: Floats  #: for each count of hidden rows
    known: Array  #: which of those are up to date


@kernel
def add_tree(
    left: Ints,
    right: Ints,
    leaves: Ints,
    y: Floats,
    tiers: Ints,
    test_leaves: Ints,
    tests: Scored,
    classes: int,
    by_size: bool,
    values: Floats,
    own: Floats,
) -> bool:
    """Add one tree's (rows, columns) values. Rows come tier by tier.

    False if a later tier reaches a leaf that holds a test row and no row of the first.
    """
    first = np.searchsorted(tiers, 1)
    rows, starts, stops = _by_node(left, right, leaves[:first])
    asked, test_starts, test_stops = _by_node(left, right, test_leaves)
    later, later_starts, later_stops = _by_node(left, right, leaves[first:])
    ys, kinds = y[rows], len(tests.hidden_counts)
    seen = first - tests.hidden_counts[tests.hidden]
    farther = tests.empty / seen * (2 / (seen + 1) if by_size else np.ones(len(seen)))
    work = _Work(
        classes, by_size, farther, own, np.zeros((2, max(classes, 2))), np.empty((kinds, 9)),
        np.zeros(kinds, np.bool_),
    )  # fmt: skip
    depths = np.zeros(len(left), np.int64)
    for node in np.flatnonzero(left >= 0):
        depths[left[node]] = depths[right[node]] = depths[node] + 1
    # A table's rows: a constant and one for each class, or the factors of 1, y and y^2.
    tables = np.zeros((depths.max() + 2, max(classes + 1, 3), values.shape[1]))
    stack, top = np.zeros(len(tables), np.int64), 0
    while top >= 0:
        node = stack[top]
        some = asked[test_starts[node] : test_stops[node]]
        if left[node] >= 0 and len(some):
            _copy(tables[top], tables[top + 1])
            children = left[node], right[node]
            for side in range(2):
                block, other = children[side], children[1 - side]
                held, nearer = ys[starts[block] : stops[block]], stops[other] - starts[other]
                some = asked[test_starts[other] : test_stops[other]]
                _add_block(tables[top + side], held, nearer, 0, False, some, tests, work)
                stack[top + side] = block
            top += 1
            continue
        held = ys[starts[node] : stops[node]]
        _add_block(tables[top], held, 0, 0, True, some, tests, work)
        _read(tables[top], rows[starts[node] : stops[node]], held, classes, values)
        if len(some) and first < len(y):
            if not len(held):
                return False
            new = later[later_starts[node] : later_stops[node]] + first
            _add_later(tables[top], held, new, y[new], tiers[new], some, tests, work, values)
        top -= 1
    return True


@kernel
def _by_node(left: Ints, right: Ints, leaves: Ints) -> tuple[Ints, Ints, Ints]:
    """The rows in an order in which each node's are together, and each node's start and stop."""
    sizes, starts = np.zeros(len(left), np.int64), np.zeros(len(left), np.int64)
    for leaf in leaves:
        sizes[leaf] += 1
    for node in range(len(left) - 1, -1, -1):  # children come after their parents
        if left[node] >= 0:
            sizes[node] = sizes[left[node]] + sizes[right[node]]
    for node in range(len(left)):
        if left[node] >= 0:
            starts[left[node]], starts[right[node]] = starts[node], starts[node] + sizes[left[node]]
    order, free = np.empty(len(leaves), np.int64), starts.copy()
    for row, leaf in enumerate(leaves):
        order[free[leaf]] = row
        free[leaf] += 1
    return order, starts, starts + sizes


@lean_kernel
def _copy(source: Floats, target: Floats) -> None:
    for line in range(len(source)):
        for column in range(source.shape[1]):
            target[line, column] = source[line, column]


@lean_kernel
def _add_later(
    table: Floats,
    held: Floats,
    rows: Ints,
    y: Floats,
    tiers: Ints,
    asked: Ints,
    tests: Scored,
    work: _Work,
    values: Floats,
) -> None:
    """The later tiers' rows in one leaf. Earlier rows are there, so no other block counts."""
    _count(held, work.classes, work.sums[1])
    start = 0
    for stop in range(1, len(rows) + 1):
        if stop == len(rows) or tiers[stop] != tiers[start]:
            table[:] = 0.0
            _add_block(table, y[start:stop], 0, len(held) + start, True, asked, tests, work)
            _read(table, rows[start:stop], y[start:stop], work.classes, values)
            _count(y[start:stop], work.classes, work.sums[1])
            start = stop
    work.sums[1][:] = 0.0


@lean_kernel
def _count(y: Floats, classes: int, sums: Floats) -> None:
    for target in y:
        if classes:
            sums[np.uint64(target)] += 1
        else:
            sums[0] += target
            sums[1] += target * target


@lean_kernel
def _add_block(
    table: Floats,
    y: Floats,
    nearer: int,
    earlier: int,
    is_leaf: bool,
    asked: Ints,
    tests: Scored,
    work: _Work,
) -> None:
    """Add what the rows with these labels get from the test rows for which they are one block."""
    if not len(y) or not len(asked):
        return
    sums, before, classes = work.sums[0], work.sums[1], work.classes
    sums[:], work.known[:] = 0.0, False
    _count(y, classes, sums)
    for t in asked:
        kind, truth = tests.hidden[t], tests.y[t]
        hidden, chances = tests.hidden_counts[kind], work.chances[kind]
        m, p = (len(y) - hidden, 0) if is_leaf else (len(y), nearer - hidden)
        if not m:
            continue
        if not work.known[kind]:
            _chances(m, p, earlier, not classes, work.by_size, chances)
            work.known[kind] = True
        if classes:  # the sums of z, of its square, and of the earlier rows' z
            total, squares, rest = sums[int(truth)] - hidden * is_leaf, 0.0, before[int(truth)]
        else:
            total, rest = sums[0] - len(y) * truth, before[0] - earlier * truth
            squares = sums[1] - truth * (sums[0] + total)
        lost = 0.0 if earlier else work.farther[t]
        at_0 = _gain(0.0, m, total, squares, rest, chances, classes) - lost
        at_1 = _gain(1.0, m, total, squares, rest, chances, classes) - lost
        if classes:
            work.own[t] += at_1 * is_leaf
            for j in range(tests.columns.shape[1]):
                table[0, tests.columns[t, j]] += tests.weights[t, j] * at_0
                table[1 + int(truth), tests.columns[t, j]] += tests.weights[t, j] * (at_1 - at_0)
        else:
            work.own[t] += at_0 * is_leaf
            bend = (at_1 + _gain(-1.0, m, total, squares, rest, chances, 0) - lost) / 2 - at_0
            slope = at_1 - at_0 - bend * (1 + 2 * truth)
            constant = at_0 - truth * (slope + bend * truth)
            for j in range(tests.columns.shape[1]):
                table[0, tests.columns[t, j]] += tests.weights[t, j] * constant
                table[1, tests.columns[t, j]] += tests.weights[t, j] * slope
                table[2, tests.columns[t, j]] += tests.weights[t, j] * bend
        if not earlier:
            work.farther[t] += _worth(0.0, m, total, squares, chances[_DISPLACED:], classes)


@lean_kernel
def _chances(m: int, p: int, earlier: int, squared: bool, by_size: bool, out: Floats) -> None:
    """For a block of m rows, behind p nearer ones of the tier or beside `earlier` ones."""
    out[:] = 0.0
    q, ways = m + p, 1.0  # C(m, j) / C(q, j)
    for j in range(m + 1):
        tilt = 2 * (j + 1) / (q + 1) if by_size else 1.0
        displaced = tilt * ways / max(q - j, 1)
        ways *= (m - j) / max(q - j, 1)
        without, joined = 1 / max(earlier + j, 1), 1 / (earlier + j + 1)
        if squared:
            without, joined = without * without, joined * joined
        for at, chance in (
            (_WITH, tilt * ways / m * joined),
            (_WITHOUT, tilt * ways / m * without),
            (_DISPLACED, displaced * without),
        ):
            out[at] += chance
            out[at + 1] += chance * j
            out[at + 2] += chance * j * (j - 1)
        if ways < _NEGLIGIBLE:
            break


@lean_kernel
def _gain(
    z: float, m: int, total: float, squares: float, earlier: float, chances: Floats, classes: int
) -> float:
    """What a row of the block adds, apart from the farther blocks that it displaces."""
    others = m - 1, total - z, squares - z * z
    joined = _worth(earlier + z, *others, chances[_WITH:], classes)
    return joined - _worth(earlier, *others, chances[_WITHOUT:], classes)


@lean_kernel
def _worth(
    fixed: float, count: int, total: float, squares: float, chances: Floats, classes: int
) -> float:
    """The score to expect of rows whose z sum to `fixed`, and j drawn from `count` others."""
    mean = total / max(count, 1)
    if classes:
        return fixed * chances[0] + mean * chances[1]
    pair = (total * total - squares) / max(count * (count - 1), 1)
    single = 2 * fixed * mean + squares / max(count, 1)
    return -(fixed * fixed * chances[0] + single * chances[1] + pair * chances[2])


@lean_kernel
def _read(table: Floats, rows: Ints, y: Floats, classes: int, values: Floats) -> None:
    for row, target in zip(rows, y):  # noqa: B905 (Numba's zip has no `strict`)
        out = values[row]
        if classes:
            line = table[1 + int(target)]
            for column in range(len(out)):
                out[column] += table[0, column] + line[column]
        else:
            for column in range(len(out)):
                out[column] += table[0, column] + target * (
                    table[1, column] + target * table[2, column]
                )
