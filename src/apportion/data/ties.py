"""The order of rows at equal distances, for the scores that need one.

It must ignore the order of the input, and must not keep identical rows together: the copies of
one row would take every seat. So each copy gets a key of its own, from its number among the
copies, and players that differ only in those numbers then share their values equally.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.data.dataset import Rows
from apportion.data.keys import labelled_keys


def with_tie_keys(
    rows: Rows, tiers: Ints | int = 0, player_of: Ints | None = None, weights: Floats | None = None
) -> Rows:
    """The rows with `tie_keys`. `tiers` and `weights` are the players', by default the rows."""
    players = _contents(rows, tiers, player_of)
    keys = labelled_keys(players, occurrences(players, weights))
    if player_of is not None and len(keys) < len(rows):
        keys = labelled_keys(rows.keys, keys[player_of])
        keys = labelled_keys(keys, occurrences(keys))
    return replace(rows, tie_keys=keys)


def turns(test: Rows, weights: Floats) -> Keys:
    """What each test row adds to the keys, modulo 2^64, so that ties fall out anew for each.

    Test rows that differ only in their label get the same turns, which cancels much of the luck.
    """
    return labelled_keys(test.feature_keys, occurrences(test.keys, weights))


def twin_players(rows: Rows, tiers: Ints, player_of: Ints, weights: Floats | None) -> Ints | None:
    """A number for each player, equal for those of the same rows, tier and order weight.

    None if no two are alike, or if their tie keys are alike too.
    """
    if rows.tie_keys is None or rows.all_differ:
        return None
    players = _contents(rows, tiers, player_of)
    if weights is not None:
        players = labelled_keys(players, weights.view(np.uint64))
    return np.unique(players, return_inverse=True)[1] if has_repeats(players) else None


def shared_equally(twins: Ints, values: Floats) -> Floats:
    """Each player's row of values, replaced by the mean over its twins."""
    sums = np.zeros((twins.max() + 1, *values.shape[1:]))
    np.add.at(sums, twins, values)
    return (sums.T / np.bincount(twins)).T[twins]


def has_repeats(keys: Keys) -> bool:
    """Whether any key comes twice."""
    ascending = np.sort(keys)
    return bool((ascending[1:] == ascending[:-1]).any())


def _contents(rows: Rows, tiers: Ints | int, player_of: Ints | None) -> Keys:
    """A hash of each player's rows and tier."""
    sums = rows.keys
    if player_of is not None and player_of.max() + 1 < len(rows):
        sums = np.zeros(player_of.max() + 1, np.uint64)
        np.add.at(sums, player_of, rows.keys)
    return labelled_keys(sums, np.atleast_1d(tiers).astype(np.uint64))


def occurrences(keys: Keys, weights: Array | None = None) -> Keys:
    """Each key's number among its equals, the lighter ones first."""
    numbers = np.zeros(len(keys), np.uint64)
    if has_repeats(keys):
        order = np.lexsort((keys,) if weights is None else (weights, keys))
        numbers[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return numbers
