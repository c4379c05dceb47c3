"""The sums behind exact interventional values of one tree.

Take one leaf, one explained row and one background row. If a player's splits on the way to the
leaf stop both rows, no mix of them gets there. Otherwise a coalition gets there when it holds the
p players that stop only the background row, and none of the q that stop only the explained row.
Each of the p gains `shares[p - 1, q]` of the leaf, and each of the q loses `shares[p, q - 1]`.

There are two ways to sum that over leaves and background rows. `walk` visits only the leaves that
a row's mixes reach, which suits few rows. `tabulate` works once for all the rows that a branch
treats alike. Both read `columns` with the background first, and add to `found`, which has a line
for each other row, and there each output of each player, or of each pair of players.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.compiled import kernel, lean_kernel

#: Each column has a seat. The first holds all that the explained row supplies in every coalition,
#: the second all that the background does, and the players follow.
ROW, BACKGROUND, FIXED_SEATS = 0, 1, 2
WORD = 63  #: background rows that walk together, a bit each
KEY_BITS = 20  #: the most that tell rows apart at once
_SPARE_BITS = 4  #: most keys never occur, so there may be more of them than rows
_UNDECIDED = -1


@kernel
def extents(nodes: Array, starts: Ints, player_of: Ints, players: int) -> Ints:
    """For each tree, the most splits and the most players on the way to a leaf."""
    found = np.zeros((len(starts) - 1, 2), np.int64)
    uses, stack = np.zeros(players, np.int64), np.empty(len(nodes) + 1, np.int64)
    for tree in range(len(found)):
        stack[0], waiting, depth, width = 0, 1, 0, 0
        while waiting:
            waiting -= 1
            at = stack[waiting]  # below 0 on the way back up
            node = nodes[starts[tree] + (at if at >= 0 else ~at)]
            if node.left < 0:
                found[tree, 0] = max(found[tree, 0], depth)
                found[tree, 1] = max(found[tree, 1], width)
                continue
            player, step = player_of[node.column], 1 if at >= 0 else -1
            width += (uses[player] + step > 0) - (uses[player] > 0)
            uses[player] += step
            depth += step
            if at >= 0:
                stack[waiting], stack[waiting + 1], stack[waiting + 2] = ~at, node.left, node.right
                waiting += 3
    return found


@lean_kernel
def _goes_left(node: Any, words: Array, number: float) -> bool:
    if number != number:
        return node.gap_left
    if node.words == 0:
        return number <= node.threshold
    if not -1 < number < 32 * node.words:
        return False
    return words[node.first_word + (int(number) >> 5)] >> (int(number) & 31) & 1 == 1


@lean_kernel
def _count_bits(bits: Any) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@lean_kernel
def _cell(one: int, other: int, pairs: bool) -> int:
    """Where a pair of players is summed. A player's own value is its pair with itself."""
    high = max(one, other)
    return high * (high + 1) // 2 + min(one, other) if pairs else one


@lean_kernel
def _credit(sums: Floats, players: Ints, amount: float, leaf: Floats, pairs: bool) -> None:
    for output in range(len(leaf)):
        for player in players:
            sums[np.uint64(_cell(player, player, pairs) * len(leaf) + output)] += (
                amount * leaf[output]
            )


@lean_kernel
def _credit_pairs(
    sums: Floats, needed: Ints, barred: Ints, weight: float, leaf: Floats, shares: Floats
) -> None:
    """Half of the Shapley interaction of each pair of the p `needed` and q `barred` players."""
    p, q = len(needed), len(barred)
    for i in range(p + q):
        for j in range(i):
            both = (i < p) + (j < p)
            half = weight * shares[p - both, q - 2 + both] * (-0.5 if both == 1 else 0.5)
            one, other = (
                needed[i] if i < p else barred[i - p],
                needed[j] if j < p else barred[j - p],
            )
            for output in range(len(leaf)):
                sums[np.uint64(_cell(one, other, True) * len(leaf) + output)] += half * leaf[output]


@kernel
def walk(
    nodes: Array,
    leaves: Floats,
    words: Array,
    depth: int,
    columns: Floats,
    seats: Ints,
    shares: Floats,
    pairs: bool,
    found: Floats,
) -> int:
    """Row by row. It counts its steps.

    A row descends with a set of background rows. Where some go the other way at a split whose
    player is still undecided, they go on twice: with the player in the coalition, and without.
    """
    background, steps, p, q = columns.shape[1] - len(found), 0, 0, 0
    supplier = np.empty(FIXED_SEATS + found.shape[1], np.int64)
    for seat in range(len(supplier)):
        supplier[seat] = seat if seat < FIXED_SEATS else _UNDECIDED
    needed, barred = np.empty(depth + 1, np.int64), np.empty(depth + 1, np.int64)
    stack, go_left = np.empty((2 * depth + 1, 6), np.int64), np.empty(len(nodes), np.int64)
    for first in range(0, background, WORD):
        size = min(WORD, background - first)
        go_left.fill(-1)
        for row in range(len(found)):
            sums, at, others, waiting = found[row], 0, ~(-1 << size), 0
            while True:
                steps += 1
                node = nodes[at]
                if node.left < 0:
                    weight, others, leaf = _count_bits(others) / background, 0, leaves[at]
                    _credit(sums, needed[:p], weight * shares[p - 1, q], leaf, pairs)
                    _credit(sums, barred[:q], -weight * shares[p, q - 1], leaf, pairs)
                    if pairs:
                        _credit_pairs(sums, needed[:p], barred[:q], weight, leaf, shares)
                else:
                    column, seat = node.column, seats[node.column]
                    if go_left[at] < 0:
                        go_left[at] = 0
                        for k in range(size):
                            go_left[at] |= _goes_left(node, words, columns[column, first + k]) << k
                    left = _goes_left(node, words, columns[column, background + row])
                    apart = others & (~go_left[at] if left else go_left[at])
                    at, far = (node.left, node.right) if left else (node.right, node.left)
                    if apart and supplier[seat] != ROW:
                        others ^= apart
                        for by in range(ROW if supplier[seat] == _UNDECIDED else BACKGROUND, 2):
                            step = stack[waiting]
                            step[0], step[1] = at if by == ROW else far, apart
                            step[2], step[3], step[4], step[5] = p, q, seat, by
                            waiting += 1
                if others:
                    continue
                waiting -= 1
                step = stack[max(waiting, 0)]
                while p > (step[2] if waiting >= 0 else 0):
                    p -= 1
                    supplier[FIXED_SEATS + needed[p]] = _UNDECIDED
                while q > (step[3] if waiting >= 0 else 0):
                    q -= 1
                    supplier[FIXED_SEATS + barred[q]] = _UNDECIDED
                if waiting < 0:
                    break
                at, others, seat, by = step[0], step[1], step[4], step[5]
                if supplier[seat] == _UNDECIDED:
                    supplier[seat], needed[p], barred[q] = (
                        by,
                        seat - FIXED_SEATS,
                        seat - FIXED_SEATS,
                    )
                    p, q = p + (by == ROW), q + (by == BACKGROUND)
    return steps


@kernel
def alike_rows(
    nodes: Array, words: Array, columns: Floats, background: int, classes: Array
) -> tuple[Array, Ints]:
    """Each row's kind, among those that the splits tell apart, and the rows that stand for all.

    Those are the background and one of each kind; none, if more than half of the rows differ.
    """
    keys = np.zeros(columns.shape[1] - background, np.uint32)
    distinct, bit, count = np.empty(len(keys), np.uint32), 0, 1
    for at, node in enumerate(nodes):
        if node.left >= 0:
            _mark(keys, bit, node, words, columns[node.column, background:], True)
            bit += 1
        if bit == KEY_BITS or at == len(nodes) - 1:
            count, bit = _classify(keys, distinct, classes), 0
            if 2 * count > len(keys):
                return keys, np.arange(0)
            while 1 << bit < count:
                bit += 1
    examples = np.arange(background + count)
    for row in range(len(keys)):
        examples[background + keys[row]] = background + row
    return keys, examples


@kernel
def tabulate(
    nodes: Array,
    leaves: Floats,
    words: Array,
    depth: int,
    columns: Floats,
    seats: Ints,
    shares: Floats,
    pairs: bool,
    found: Floats,
    classes: Array,
) -> None:
    """Branch by branch, each small enough for many rows to be alike.

    A row's key has a bit for each seat that stops it on the way to the branch, and one for each
    split within. The branch is solved for the keys that occur, and the rows look theirs up.
    """
    rows, background = columns.shape[1], columns.shape[1] - len(found)
    most_bits = min(int(np.log2(rows)) + _SPARE_BITS, KEY_BITS)
    stopped = np.zeros((depth + 2, rows), np.uint32)  # level by level, down to the branch
    distinct, stops = np.empty(rows, np.uint32), np.empty(rows, np.uint32)
    parents, bit_of = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64)
    branch, stack = np.empty(len(nodes), np.int64), np.zeros((depth + 1, 3), np.int64)
    seated, splits = np.empty(2 * KEY_BITS, np.int64), np.empty(2 * KEY_BITS, np.int64)
    seated[0], seated[1], stack[0, 2], waiting = ROW, BACKGROUND, FIXED_SEATS, 1
    while waiting:
        waiting -= 1
        top, level, on_path = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
        if level:
            node = nodes[parents[top]]
            bit = _place(seated, on_path, seats[node.column])
            on_path = max(on_path, bit + 1)
            _copy(stopped[level], stopped[level - 1])
            _mark(stopped[level], bit, node, words, columns[node.column], node.left != top)
        branch[0], size, seen, width, asked, fits = top, 1, 0, on_path, 0, True
        while seen < size and fits:
            at, seen = branch[seen], seen + 1
            node = nodes[at]
            if node.left >= 0:
                branch[size], branch[size + 1], size = node.left, node.right, size + 2
                parents[node.left] = parents[node.right] = at
                bit_of[at] = on_path + _place_split(splits, asked, at, nodes)
                asked = max(asked, bit_of[at] - on_path + 1)
                width = max(width, _place(seated, width, seats[node.column]) + 1)
                fits = on_path + asked <= most_bits
        if not fits:
            for child in branch[1:3]:
                stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = child, level + 1, on_path
                waiting += 1
        if not fits or width == FIXED_SEATS:
            continue
        keys = stopped[-1]
        _copy(keys, stopped[level])
        for at in splits[:asked]:
            _mark(keys, bit_of[at], nodes[at], words, columns[nodes[at].column], True)
        count = _classify(keys, distinct, classes)
        cells = cells_of(seated[FIXED_SEATS:width], leaves.shape[1], pairs)
        table = np.zeros((count, len(cells)))
        for leaf in branch[:size]:
            if nodes[leaf].left >= 0:
                continue
            for k in range(count):
                stops[k] = distinct[k] & ((1 << on_path) - 1)
            at = leaf
            while at != top:
                node, asks = nodes[parents[at]], bit_of[parents[at]]
                bit, wrong_way = _place(seated, width, seats[node.column]), node.left != at
                for k in range(count):
                    stops[k] |= ((distinct[k] >> asks & 1) == wrong_way) << bit
                at = parents[at]
            _add_leaf(table, stops[:count], keys[:background], leaves[leaf], shares, pairs, classes)
        look_up(found, cells, table, keys[background:])


@lean_kernel
def _copy(target: Array, source: Array) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@lean_kernel
def _place(items: Ints, count: int, item: int) -> int:
    """Where an item is among the first `count`. A new one goes after them."""
    for place in range(count):
        if items[place] == item:
            return place
    items[count] = item
    return count


@lean_kernel
def _place_split(splits: Ints, count: int, at: int, nodes: Array) -> int:
    """Like `_place`, for nodes, which are the same if they ask the same."""
    one = nodes[at]
    for place in range(count):
        other = nodes[splits[place]]
        same_test = one.threshold == other.threshold and one.first_word == other.first_word
        if same_test and one.column == other.column and one.gap_left == other.gap_left:
            return place
    splits[count] = at
    return count


@lean_kernel
def _mark(keys: Array, bit: int, node: Any, words: Array, column: Floats, left: bool) -> None:
    """Set a bit for the rows that go left, or for the others. The last two loops vectorise."""
    flag, threshold = np.uint32(1 << bit), node.threshold
    if_left, if_right = (flag, np.uint32(0)) if left else (np.uint32(0), flag)
    if node.words == 1:  # without a branch on the row, which would be guessed wrongly
        chosen, gap = np.int64(words[node.first_word]), np.int64(node.gap_left)
        for row in range(len(keys)):
            code = np.int32(column[row] if -1 < column[row] < 32 else 32.0)
            goes = gap if column[row] != column[row] else chosen >> code & 1
            keys[row] |= if_left if goes else if_right
    elif node.words:
        for row in range(len(keys)):
            keys[row] |= if_left if _goes_left(node, words, column[row]) else if_right
    elif node.gap_left:
        for row in range(len(keys)):
            keys[row] |= if_right if column[row] > threshold else if_left
    else:
        for row in range(len(keys)):
            keys[row] |= if_left if column[row] <= threshold else if_right


@lean_kernel
def _classify(keys: Array, distinct: Array, classes: Array) -> int:
    """Number the keys in place, in the order they first occur, and list and count the distinct.

    `classes` is all zeros, before and after.
    """
    count = 0
    for row in range(len(keys)):
        if not classes[keys[row]]:
            distinct[count] = keys[row]
            classes[keys[row]] = count = count + 1
        keys[row] = classes[keys[row]] - 1
    for k in range(count):
        classes[distinct[k]] = 0
    return count


@kernel
def cells_of(seats: Ints, outputs: int, pairs: bool) -> Array:
    """Where each sum among the players in these seats alone belongs among all."""
    cells = np.empty((_cell(len(seats) - 1, len(seats) - 1, pairs) + 1) * outputs, np.uint32)
    for i in range(len(seats)):
        for j in range(0 if pairs else i, i + 1):
            among_all = _cell(seats[i] - FIXED_SEATS, seats[j] - FIXED_SEATS, pairs)
            for output in range(outputs):
                cells[_cell(i, j, pairs) * outputs + output] = among_all * outputs + output
    return cells


@kernel
def _add_leaf(
    table: Floats,
    stops: Array,
    background: Array,
    leaf: Floats,
    shares: Floats,
    pairs: bool,
    classes: Array,
) -> None:
    """`stops` has, for each line of the table, a bit for each seat that keeps it from the leaf.

    `background` has the line of each background row.
    """
    patterns = np.empty(len(stops), np.uint32)
    count, others = _classify(stops, patterns, classes), 0
    weights, sums = np.zeros(count), np.zeros((count, table.shape[1]))
    for line in background:
        weights[stops[line]] += 1 / len(background)
        others = max(others, stops[line] + 1)
    players, sizes = np.empty((count, KEY_BITS), np.int64), np.zeros(count, np.int64)
    for k in range(count):
        rest = np.int64(patterns[k]) >> FIXED_SEATS
        while rest:
            players[k, sizes[k]] = _count_bits((rest & -rest) - 1)
            sizes[k], rest = sizes[k] + 1, rest & (rest - 1)
    partners = np.empty(others, np.int64)
    for k in range(count):
        met, q, loss, line = 0, sizes[k], 0.0, sums[k]
        for other in range(0 if patterns[k] >> ROW & 1 else others):
            partners[met] = other
            met += not patterns[other] & (patterns[k] | 1 << BACKGROUND)
        for other in partners[:met]:
            p, weight = sizes[other], weights[other]
            loss += weight * shares[p, q - 1]
            _credit(line, players[other, :p], weight * shares[p - 1, q], leaf, pairs)
            if pairs:
                _credit_pairs(line, players[other, :p], players[k, :q], weight, leaf, shares)
        _credit(line, players[k, :q], -loss, leaf, pairs)
    for row in range(len(stops)):
        for cell in range(table.shape[1]):
            table[row, cell] += sums[stops[row], cell]


@lean_kernel
def look_up(found: Floats, cells: Array, table: Floats, lines: Array) -> None:
    """Add to each row its line of the table."""
    for row in range(len(lines)):
        line = lines[row]
        for k in range(len(cells)):
            found[row, cells[k]] += table[line, k]
