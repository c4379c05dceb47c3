"""Exact interventional values of a sum of trees: tier by tier, each tree the cheaper way."""

from __future__ import annotations

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.precedence import Precedence
from apportion.explaining import tree_kernels as kernels
from apportion.explaining.interactions import order_shares
from apportion.explaining.tree_kernels import BACKGROUND, FIXED_SEATS, KEY_BITS, ROW, WORD
from apportion.models.trees.nodes import Ensemble

#: A chunk has as many rows as these allow; but fewer than the last would not repay their tables.
_CHUNK_NUMBERS, _CHUNK_SECONDS, _MOST_ROWS, _LEAST_TABULATED = 2**22, 1.0, 2**15, 2**11
_LEAST_MERGED = 2**11  #: among fewer rows, too few are alike
_TRIAL_ROWS = 4
_ALWAYS_WALKED = 1_000  #: pairs of a row and a background row
#: Rough seconds for a step of a walk, for a leaf's table, and for each row and level above a leaf.
_STEP, _LEAF, _LEAF_ROW = 1e-8, 4e-6, 4e-10
_TABLE_WALKS = 20  #: filling a tree's tables costs about as much as walking with so many rows


class EnsembleValues:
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
        self.trees, self.background, self.pairs = trees, background, bool(pairs)
        self.columns, self.rounding = trees.columns, trees.rounding
        self.magnitude = float(np.abs(trees.leaves).max())
        self.player_of, self.rank = player_of, precedence.rank[player_of]
        self.players, self.tiers = len(precedence.rank), len(precedence)
        self.cells = self.players * (self.players + 1) // 2 if pairs else self.players
        self.targets, self.width = int(trees.targets.max()) + 1, trees.leaves.shape[1]
        self.depths, widths = kernels.extents(trees.nodes, trees.starts, player_of, self.players).T
        self.shares = order_shares(int(widths.max()))
        self.tabulated, self.chunk = self._plan(widths + FIXED_SEATS <= KEY_BITS)

    def __call__(self, rows: Ints) -> Floats:
        """(rows, players, outputs), or with pairs (rows, players, players, outputs)."""
        columns = self._columns_of(self.background, rows)
        found = np.zeros((self.targets, len(rows), self.cells * self.width))
        classes = np.zeros(2**KEY_BITS, np.uint32)
        for tier in np.unique(self.rank):
            fixed = np.where(self.rank < tier, ROW, BACKGROUND)
            seats = np.where(self.rank == tier, self.player_of + FIXED_SEATS, fixed)
            nodes, starts = self.trees.nodes, self.trees.starts[:-1]
            asks = (self.rank == tier)[nodes["column"]] & (nodes["left"] >= 0)
            for tree in np.flatnonzero(np.logical_or.reduceat(asks, starts)).tolist():
                sums = found[self.trees.targets[tree]]
                if self.tabulated[tree]:
                    self._tabulate(tree, columns, seats, sums, classes)
                else:
                    self._walk(tree, columns, seats, sums)
        found = found.reshape(self.targets, len(rows), self.cells, -1).transpose(1, 2, 0, 3)
        found = found.reshape(len(rows), self.cells, -1)
        if not self.pairs:
            return found
        low, high = np.sort(np.indices((self.players, self.players)), axis=0)
        return found[:, high * (high + 1) // 2 + low]

    def extremes(self, rows: Ints) -> Ints:
        """The places among these rows of each column's first gap, or else its least and most."""
        held = self.columns[:, self.background + rows]
        return np.r_[held.argmin(axis=1), held.argmax(axis=1)]

    def _columns_of(self, background: int, rows: Ints) -> Floats:
        """Of so many background rows, and then of these rows."""
        kept: Ints = np.r_[:background, self.background + rows]
        return self.columns.take(kept, axis=1)

    def _tree(self, tree: int) -> tuple[Array, Floats, Array, int]:
        trees, own = self.trees, slice(self.trees.starts[tree], self.trees.starts[tree + 1])
        return trees.nodes[own], trees.leaves[own], trees.words, self.depths[tree]

    def _walk(self, tree: int, columns: Floats, seats: Ints, found: Floats) -> int:
        return kernels.walk(*self._tree(tree), columns, seats, self.shares, self.pairs, found)

    def _tabulate(
        self, tree: int, columns: Floats, seats: Ints, found: Floats, classes: Array
    ) -> None:
        """Where many rows are alike to the whole tree, one of each kind stands for the others."""
        nodes, leaves, words, depth = self._tree(tree)
        sums, count = found, 0
        if len(found) >= _LEAST_MERGED:
            kinds, examples = kernels.alike_rows(nodes, words, columns, self.background, classes)
            count = len(examples) - self.background
        if count > 0:
            nodes = nodes.copy()
            used, nodes["column"] = np.unique(nodes["column"], return_inverse=True)
            seated = np.union1d(seats[used], [ROW, BACKGROUND])
            columns = np.array([columns[column].take(examples) for column in used])
            seats = np.searchsorted(seated, seats[used])
            cells = kernels.cells_of(seated[FIXED_SEATS:], self.width, self.pairs)
            sums = np.zeros((count, len(cells)))
        kernels.tabulate(
            nodes, leaves, words, depth, columns, seats, self.shares, self.pairs, sums, classes
        )
        if count > 0:
            kernels.look_up(found, cells, sums, kinds)

    def _plan(self, narrow: Bools) -> tuple[Bools, int]:
        """Which trees to tabulate, and how many rows at a time. A trial walk shows the costs."""
        fitting = _CHUNK_NUMBERS // (self.cells * self.targets * self.width)
        rows = min(self.columns.shape[1] - self.background, _MOST_ROWS, max(fitting, 1))
        if rows * self.background <= _ALWAYS_WALKED:
            return np.zeros_like(narrow), rows
        few, tried = min(self.background, WORD), min(rows, _TRIAL_ROWS)
        columns = self._columns_of(few, np.arange(tried))
        seats = self.player_of + FIXED_SEATS
        found = np.zeros((tried, self.cells * self.width))
        steps = np.array([self._walk(t, columns, seats, found) for t in range(len(narrow))]) / tried
        walking, leaves = _STEP * steps * self.background / few, np.diff(self.trees.starts) / 2
        filling = leaves * _LEAF + _TABLE_WALKS * _STEP * steps
        passing = leaves * self.depths * _LEAF_ROW * (rows + self.background)
        tabulating = (filling + passing) / rows
        tabulated = narrow & (tabulating < walking)
        seconds = np.where(tabulated, tabulating, walking).sum() * self.tiers
        least = _LEAST_TABULATED if tabulated.mean() > 0.5 else 1
        return tabulated, min(rows, max(int(_CHUNK_SECONDS / seconds), least))
