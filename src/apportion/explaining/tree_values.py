"""Exact interventional values of a sum of trees.

Take one leaf, one explained row and one background row. If a player's splits on the way to the
leaf stop both rows, no mix of them gets there. Otherwise a coalition gets there when it holds the
p players that stop only the background row, and none of the q that stop only the explained row.
That game has a formula, `_credit`, and the values are its sum over leaves and background rows.

There are two ways to the sum. `_walk` visits only the leaves that a row's mixes reach, which suits
few rows and deep trees. `_tabulate` works once for all the rows that some splits treat alike.
"""

from __future__ import annotations

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.compiled import kernel, lean_kernel
from apportion.core.precedence import Precedence
from apportion.explaining.interactions import order_shares
from apportion.models.trees.nodes import Ensemble

#: Who supplies a player's columns. A tier's game has two more players, in these seats: all of the
#: earlier tiers, which the explained row supplies, and all of the later ones.
_ROW, _BACKGROUND, _UNDECIDED = 0, 1, 2
_FIXED_SEATS = 2
_WORD = 63  #: background rows that walk together, a bit each
_KEY_BITS = 20  #: the most that tell rows apart in a table
_MOST_ROWS, _LEAST_TABULATED, _CHUNK_NUMBERS = 8_192, 1_024, 2**22
#: Rough seconds: for a step of a walk; for a leaf's table, for each row there, and for a chunk.
_STEP, _LEAF, _LEAF_ROW, _CHUNK = 1e-8, 4e-6, 3e-9, 1.0


class TreeValues:
    """The values of an ensemble's rows, of which the first are the background."""

    method = "trees"

    def __init__(
        self,
        trees: Ensemble,
        player_of: Ints,
        precedence: Precedence,
        background: int,
        *,
        pairs: bool,
    ):
        self.trees, self.background, self.pairs = trees, background, pairs
        self.columns, self.rounding = trees.columns, trees.rounding
        self.magnitude = float(np.abs(trees.leaves[trees.nodes["left"] < 0]).max())
        self.players, self.targets = len(precedence.rank), int(trees.targets.max()) + 1
        self.cells = self.players * (self.players + 1) // 2 if pairs else self.players
        self.outputs = self.targets * trees.leaves.shape[1]
        self.player_of, self.rank = player_of, precedence.rank[player_of]
        self.tiers = len(precedence)
        self.depths, widths = _extents(trees.nodes, trees.starts, player_of, self.players).T
        self.shares = order_shares(int(widths.max()))
        self.tabulated, self.chunk = self._plan(widths + _FIXED_SEATS <= _KEY_BITS)

    def __call__(self, rows: Ints) -> Floats:
        """(rows, players, outputs), or with pairs (rows, players, players, outputs)."""
        columns = self.columns.take(np.r_[: self.background, self.background + rows], axis=1)
        found = np.zeros((self.targets, len(rows), self.cells * self.trees.leaves.shape[1]))
        classes = np.zeros(2**_KEY_BITS, np.uint32)
        for tier in np.unique(self.rank):
            fixed = np.where(self.rank < tier, _ROW, _BACKGROUND)
            seats = np.where(self.rank == tier, self.player_of + _FIXED_SEATS, fixed)
            for tree, target in enumerate(self.trees.targets):
                work = self._arguments(tree, columns, self.background, seats, found[target])
                if self.tabulated[tree]:
                    _tabulate(*work, classes)
                else:
                    _walk(*work)
        found = found.reshape(self.targets, len(rows), self.cells, -1).transpose(1, 2, 0, 3)
        found = found.reshape(len(rows), self.cells, self.outputs)
        if not self.pairs:
            return found
        low, high = np.sort(np.indices((self.players, self.players)), axis=0)
        return found[:, high * (high + 1) // 2 + low]

    def _arguments(
        self, tree: int, columns: Floats, background: int, seats: Ints, found: Floats
    ) -> tuple:
        trees, own = self.trees, slice(*self.trees.starts[tree : tree + 2])
        structure = trees.nodes[own], trees.leaves[own], trees.words, self.depths[tree]
        return *structure, columns, background, seats, self.shares, self.pairs, found

    def _plan(self, narrow: Bools) -> tuple[Bools, int]:
        """Which trees to tabulate, and how many rows at a time. A trial walk shows the costs."""
        rows, few = self.columns.shape[1] - self.background, min(self.background, _WORD)
        rows = min(rows, _MOST_ROWS, max(_CHUNK_NUMBERS // (self.cells * self.outputs), 1))
        if rows == 1:
            return np.zeros_like(narrow), 1
        columns = self.columns.take(np.r_[:few, self.background], axis=1)
        found = np.zeros((1, self.cells * self.trees.leaves.shape[1]))
        seats, trees = self.player_of + _FIXED_SEATS, range(len(narrow))
        steps = [_walk(*self._arguments(tree, columns, few, seats, found)) for tree in trees]
        walking = _STEP * np.array(steps) * self.background / few
        leaves = (np.diff(self.trees.starts) + 1) // 2
        tabulating = leaves * (_LEAF / rows + _LEAF_ROW * (1 + self.background / rows))
        tabulated = narrow & (tabulating < walking)
        seconds = np.where(tabulated, tabulating, walking).sum() * self.tiers
        least = _LEAST_TABULATED if 2 * tabulated.sum() > len(tabulated) else 1
        return tabulated, min(rows, max(int(_CHUNK / seconds), least))


@kernel
def _extents(nodes: Array, starts: Ints, player_of: Ints, players: int) -> Ints:
    """For each tree, the most splits and the most players on the way to a leaf."""
    found = np.zeros((len(starts) - 1, 2), np.int64)
    uses, stack = np.zeros(players, np.int64), np.empty(np.diff(starts).max() + 1, np.int64)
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
def _goes_left(node: np.record, words: Array, number: float) -> bool:
    if np.isnan(number):
        return node.gap_left
    if node.words == 0:
        return number <= node.threshold
    if not -1 < number < 32 * node.words:
        return False
    return words[node.first_word + (int(number) >> 5)] >> (int(number) & 31) & 1 == 1


@lean_kernel
def _cell(one: int, other: int, pairs: bool) -> int:
    """Where a pair of players is summed. A player's own value is its pair with itself."""
    high = max(one, other)
    return high * (high + 1) // 2 + min(one, other) if pairs else one


@lean_kernel
def _credit(
    sums: Floats,
    players: Ints,
    needed: Ints,
    count: int,
    leaf: Floats,
    weight: float,
    shares: Floats,
    pairs: bool,
) -> None:
    """Add the game worth `weight * leaf` if, of `count` players, just the `needed` ones are in."""
    p, outputs = 0, len(leaf)
    for i in range(count):
        p += needed[i]
    q = count - p
    gain, loss = weight * shares[p - 1, q], -weight * shares[p, q - 1]
    for output in range(outputs):
        for i in range(count):
            cell = np.uint64(_cell(players[i], players[i], pairs) * outputs + output)
            sums[cell] += leaf[output] * (gain if needed[i] else loss)
    for i in range(count if pairs else 0):
        for j in range(i):
            both = needed[i] + needed[j]
            half = weight * shares[p - both, q - 2 + both] * (-0.5 if both == 1 else 0.5)
            cell = np.uint64(_cell(players[i], players[j], True) * outputs)
            for output in range(outputs):
                sums[cell + np.uint64(output)] += leaf[output] * half


@lean_kernel
def _count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@kernel
def _walk(
    nodes: Array,
    leaves: Floats,
    words: Array,
    depth: int,
    columns: Floats,
    background: int,
    seats: Ints,
    shares: Floats,
    pairs: bool,
    found: Floats,
) -> int:
    """Add one tree to `found`, row by row, and count the steps.

    A row descends with a set of background rows. Where some go the other way at a split, and its
    player is still undecided, they go on twice: with the player in the coalition, and without.
    """
    supplier = np.full(max(seats.max() + 1 if len(seats) else 0, _FIXED_SEATS), _UNDECIDED)
    supplier[_ROW], supplier[_BACKGROUND] = _ROW, _BACKGROUND
    players, needed = np.empty(depth + 1, np.int64), np.empty(depth + 1, np.int64)
    stack = np.empty((2 * depth + 1, 5), np.int64)
    go_left = np.empty(len(nodes), np.int64)
    steps = decided = 0
    for first in range(0, background, _WORD):
        size = min(_WORD, background - first)
        go_left[:] = -1
        for row in range(len(found)):
            sums, at, others, waiting = found[row], 0, -1 ^ (-1 << size), 0
            while True:
                steps += 1
                node = nodes[at]
                if node.left < 0:
                    weight, others = _count_bits(others) / background, 0
                    _credit(sums, players, needed, decided, leaves[at], weight, shares, pairs)
                else:
                    column, seat = node.column, seats[node.column]
                    if go_left[at] < 0:
                        bits = 0
                        for k in range(size):
                            bits |= _goes_left(node, words, columns[column, first + k]) << k
                        go_left[at] = bits
                    left = _goes_left(node, words, columns[column, background + row])
                    apart = others & (~go_left[at] if left else go_left[at])
                    at, far = (node.left, node.right) if left else (node.right, node.left)
                    if apart and supplier[seat] != _ROW:
                        others ^= apart
                        if supplier[seat] == _BACKGROUND:
                            waiting = _push(stack, waiting, far, apart, decided, -1, 0)
                        else:
                            waiting = _push(stack, waiting, far, apart, decided, seat, _BACKGROUND)
                            waiting = _push(stack, waiting, at, apart, decided, seat, _ROW)
                if others:
                    continue
                waiting -= 1
                while decided > (stack[waiting, 2] if waiting >= 0 else 0):
                    decided -= 1
                    supplier[players[decided] + _FIXED_SEATS] = _UNDECIDED
                if waiting < 0:
                    break
                at, others, seat = stack[waiting, 0], stack[waiting, 1], stack[waiting, 3]
                if seat >= 0:
                    supplier[seat] = stack[waiting, 4]
                    players[decided], needed[decided] = seat - _FIXED_SEATS, supplier[seat] == _ROW
                    decided += 1
    return steps


@lean_kernel
def _push(stack: Ints, top: int, node: int, others: int, decided: int, seat: int, by: int) -> int:
    stack[top, 0], stack[top, 1], stack[top, 2] = node, others, decided
    stack[top, 3], stack[top, 4] = seat, by
    return top + 1


@kernel
def _tabulate(
    nodes: Array,
    leaves: Floats,
    words: Array,
    depth: int,
    columns: Floats,
    background: int,
    seats: Ints,
    shares: Floats,
    pairs: bool,
    found: Floats,
    classes: Array,
) -> None:
    """Add one tree to `found`, by branches that are small enough for many rows to be alike.

    A row's key has a bit for each player that stops it on the way to the branch, and one for each
    split within. The branch is solved for the keys that occur, and the rows look theirs up.
    """
    most_bits = min(int(np.log2(len(found))) + 1, _KEY_BITS)
    keys = np.empty(columns.shape[1], np.uint32)
    parents, bit_of = np.zeros(len(nodes), np.int64), np.zeros(len(nodes), np.int64)
    below, stack = np.empty(len(nodes), np.int64), [0]
    while stack:
        top = stack.pop()
        seated, splits, at = [_ROW, _BACKGROUND], [0][:0], top
        while at:
            at = parents[at]
            _place(seated, seats[nodes[at].column])
        path_bits, below[0], size, seen = len(seated), top, 1, 0
        while seen < size and (not splits or path_bits + len(splits) <= most_bits):
            at, seen = below[seen], seen + 1
            if nodes[at].left >= 0:
                below[size], below[size + 1], size = nodes[at].left, nodes[at].right, size + 2
                parents[nodes[at].left] = parents[nodes[at].right] = at
                bit_of[at] = path_bits + _place_split(splits, at, nodes)
                _place(seated, seats[nodes[at].column])
        if splits and path_bits + len(splits) > most_bits:
            stack.extend((below[1], below[2]))
            continue
        if len(seated) == _FIXED_SEATS:
            continue
        keys[:], at = 0, top
        while at:
            node, bit = nodes[parents[at]], seated.index(seats[nodes[parents[at]].column])
            _mark(keys, bit, node, words, columns[node.column], node.left != at)
            at = parents[at]
        for at in splits:
            _mark(keys, bit_of[at], nodes[at], words, columns[nodes[at].column], True)
        distinct, weights = _classify(keys, np.full(background, 1 / background), classes)
        players = np.array(seated[_FIXED_SEATS:]) - _FIXED_SEATS
        cells = _cells(players, leaves.shape[1], pairs)
        table = np.zeros((len(distinct), len(cells)))
        for leaf in below[:size]:
            if nodes[leaf].left >= 0:
                continue
            stops, at = distinct & np.uint32((1 << path_bits) - 1), leaf
            while at != top:
                node = nodes[parents[at]]
                bit, wrong_way = seated.index(seats[node.column]), node.left != at
                for k in range(len(stops)):
                    stops[k] |= ((distinct[k] >> bit_of[parents[at]] & 1) == wrong_way) << bit
                at = parents[at]
            _add_leaf(table, stops, weights, leaves[leaf], shares, pairs, classes)
        _look_up(found, cells, table, keys[background:])


@kernel
def _place(items: list[int], item: int) -> None:
    if item not in items:
        items.append(item)


@kernel
def _place_split(splits: list[int], at: int, nodes: Array) -> int:
    """The place among `splits` of a node that asks the same as this one, which is added if new."""
    one = nodes[at]
    for place in range(len(splits)):
        other = nodes[splits[place]]
        same_test = one.threshold == other.threshold and one.first_word == other.first_word
        if same_test and one.column == other.column and one.gap_left == other.gap_left:
            return place
    splits.append(at)
    return len(splits) - 1


@lean_kernel
def _mark(keys: Array, bit: int, node: np.record, words: Array, column: Floats, left: bool) -> None:
    """Set a bit for the rows that go left, or for the others. The last two loops vectorise."""
    flag, threshold = np.uint32(1 << bit), node.threshold
    if_left, if_right = (flag, np.uint32(0)) if left else (np.uint32(0), flag)
    if node.words:
        for row in range(len(keys)):
            keys[row] |= if_left if _goes_left(node, words, column[row]) else if_right
    elif node.gap_left:
        for row in range(len(keys)):
            keys[row] |= if_right if column[row] > threshold else if_left
    else:
        for row in range(len(keys)):
            keys[row] |= if_left if column[row] <= threshold else if_right


@kernel
def _classify(keys: Array, weights: Floats, classes: Array) -> tuple[Array, Floats]:
    """Number the keys in place. Gives the distinct ones, and for the first their summed weights.

    `classes` is all zeros, before and after.
    """
    distinct, count = np.empty(len(keys), np.uint32), 0
    for row in range(len(keys)):
        if not classes[keys[row]]:
            distinct[count] = keys[row]
            classes[keys[row]] = count = count + 1
        keys[row] = classes[keys[row]] - 1
    for key in distinct[:count]:
        classes[key] = 0
    sums, weighed = np.zeros(len(weights)), 0
    for row in range(len(weights)):
        sums[keys[row]] += weights[row]
        weighed = max(weighed, keys[row] + 1)
    return distinct[:count], sums[:weighed]


@kernel
def _cells(players: Ints, outputs: int, pairs: bool) -> Array:
    """Where each sum among these players alone belongs among all."""
    cells = np.empty((_cell(len(players) - 1, len(players) - 1, pairs) + 1) * outputs, np.uint32)
    for i in range(len(players)):
        for j in range(0 if pairs else i, i + 1):
            for output in range(outputs):
                among_all = _cell(players[i], players[j], pairs) * outputs + output
                cells[_cell(i, j, pairs) * outputs + output] = among_all
    return cells


@kernel
def _add_leaf(
    table: Floats,
    stops: Array,
    weights: Floats,
    leaf: Floats,
    shares: Floats,
    pairs: bool,
    classes: Array,
) -> None:
    """`stops` has, for each line of the table, a bit for each seat that keeps it from the leaf."""
    patterns, weights = _classify(stops, weights, classes)
    sums = np.zeros((len(patterns), table.shape[1]))
    players, needed = np.empty(_KEY_BITS, np.int64), np.empty(_KEY_BITS, np.int64)
    for k, own in enumerate(patterns):
        if own >> _ROW & 1:
            continue
        for other in range(len(weights)):
            theirs = patterns[other]
            if theirs & (own | 1 << _BACKGROUND):
                continue
            count, rest = 0, np.int64(own | theirs) >> _FIXED_SEATS
            while rest:
                players[count] = _count_bits((rest & -rest) - 1)
                needed[count] = theirs >> (players[count] + _FIXED_SEATS) & 1
                count, rest = count + 1, rest & (rest - 1)
            _credit(sums[k], players, needed, count, leaf, weights[other], shares, pairs)
    _look_up(table, np.arange(table.shape[1]).astype(np.uint32), sums, stops)


@lean_kernel
def _look_up(found: Floats, cells: Array, table: Floats, lines: Array) -> None:
    for row in range(len(lines)):
        line = lines[row]
        for k in range(len(cells)):
            found[row, cells[k]] += table[line, k]
