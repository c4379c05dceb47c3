"""Test rows for tiers of dates that came without any.

They come from the earliest tiers, and nothing about a later tier has a say in their choice. So a
tier that is added later moves no earlier value, unless it brings a class that they lack.
"""

from __future__ import annotations

import numpy as np

from apportion.core.arrays import Ints
from apportion.core.errors import InputError, Message, option, require_count
from apportion.data.copies import copied_rows, copied_tests
from apportion.data.dataset import Dataset
from apportion.data.players import Players
from apportion.data.splits import held_out

_SHARE = 1 / 4  #: of a tier, at most
_ENOUGH, _MOST = 500, 2_000  #: test rows, by default
_LEAST = 10
_RARE = 0.01  #: of all rows: a class below that may go without test rows


def split_dated(
    data: Dataset, players: Players, test_rows: int | None, seed: int
) -> tuple[Ints, Ints, tuple[str, ...]]:
    """The test rows, the rows that are left to value, and notes that say which they are."""
    if test_rows is not None:
        require_count("test_rows", test_rows)
    tier_of, names = players.row_tiers, players.tiers.names
    counted = data.test_weights > 0
    reached = np.cumsum(np.bincount(tier_of, counted))
    last = int(np.searchsorted(reached * _SHARE, test_rows or _ENOUGH))
    if data.classes is not None:
        last = _with_late_classes(data.train.y[counted], tier_of[counted], last)
    pool = np.flatnonzero(counted & (tier_of <= last))
    rows, share = data.train.take(pool), min(_SHARE, (test_rows or _MOST) / len(pool))
    rng = np.random.default_rng(seed)
    tests = pool[held_out(rows, data.test_weights[pool], share, rng, copied_rows(rows))]
    if len(tests) < min(_LEAST, test_rows or _LEAST):
        if test_rows and share < _SHARE:  # each class's share was rounded down
            raise InputError(
                f"{option('test_rows', test_rows)} is too few to share among the labels. Give more."
            )
        raise InputError(
            f"Tiers need a test set, and these {len(tier_of):,} rows are too few to hold one out. "
            f"Give other rows as {option('X_test')}."
        )
    kept = _without_copies(data, tier_of, tests)
    if not players.tiers.wanted[tier_of[kept]].any():
        raise InputError(
            f"The chosen tiers have no rows left once test rows are held out. Give others as "
            f"{option('X_test')}."
        )
    source = f"{names[0]} to {names[min(last, len(names) - 1)]}" if last else names[0]
    effect = "With so few rows, another tier would add to them and so move the earlier values."
    if last < len(names):
        effect = (
            "Every tier is judged by what it does for that period, so only a new class would "
            "move earlier values. If the data drifts, later tiers look worse than they are: give "
            f"recent rows as {option('X_test')}. A larger {option('test_rows')} reaches into later "
            "periods."
        )
    notes = [
        f"Without a test set, {len(tests):,} rows of {source} were held out as one, and have no "
        f"value. {effect}"
    ]
    if copies := len(tier_of) - len(tests) - len(kept):
        notes.append(f"{copies:,} copies of those rows were held out too, and not scored on.")
    return tests, kept, tuple(map(Message, notes))


def _with_late_classes(y: Ints, tier_of: Ints, last: int) -> int:
    """The tier that test rows must reach, lest a class that came after `last` seem harmful."""
    sizes = np.bincount(y)
    early = np.bincount(y[tier_of <= last], minlength=len(sizes))
    for label in np.flatnonzero((early * _SHARE < 1) & (sizes >= _RARE * len(y))):
        last = max(last, int(np.sort(tier_of[y == label])[: int(_LEAST / _SHARE)][-1]))
    return last


def _without_copies(data: Dataset, tier_of: Ints, tests: Ints) -> Ints:
    """The other rows, less exact and near copies of the test rows. Each tier is judged alone."""
    test, kept = data.train.take(tests), np.ones(len(tier_of), dtype=bool)
    kept[tests] = False
    order = np.flatnonzero(kept)[np.argsort(tier_of[kept], kind="stable")]
    for rows in np.split(order, np.flatnonzero(np.diff(tier_of[order])) + 1):
        kept[rows] = ~copied_tests(test, data.train.take(rows))
    return np.flatnonzero(kept)
