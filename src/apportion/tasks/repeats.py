"""Rows that come twice: in training and test, or in two tiers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from apportion.core.arrays import Bools, Ints
from apportion.core.dataset import Dataset, Rows
from apportion.core.precedence import Precedence
from apportion.core.valuation import Valuation
from apportion.tables.copies import copied_tests
from apportion.tables.ties import shared_equally, twin_players


def with_overlap(result: Valuation, data: Dataset) -> Valuation:
    """The result, saying how many test rows are also training rows."""
    count = overlap(data)
    counts = {**result.counts, "test rows in training": count}
    return replace(result, notes=(*result.notes, *overlap_notes(count, data)), counts=counts)


def overlap_notes(count: int, data: Dataset) -> tuple[str, ...]:
    """A sentence about the `overlap`, if there is any."""
    note = (
        f"{count:,} of the {len(data.test_weights):,} test rows also appear in training, exactly "
        "or nearly and beyond chance, which flatters those training rows."
    )
    return (note,) if count else ()


def overlap(data: Dataset) -> int:
    """How many test rows are copies of training rows."""
    return 0 if data.test is None else int(copied_tests(data.train, data.test).sum())


def evened(result: Valuation, rows: Rows, players: Precedence, player_of: Ints) -> Valuation:
    """The result of nearest neighbours, with the same value for players of identical rows."""
    if (twins := twin_players(rows, players.rank, player_of, players.weights)) is None:
        return result
    names = "values", "stderr", "test_stderr", "reweighted_values", "reweighted_stderr"
    means: dict[str, Any] = {name: shared_equally(twins, getattr(result, name)) for name in names}
    return replace(result, **means)


def copies_in(data: Dataset, rows: Precedence) -> Bools:
    """Which rows are identical to a row of an earlier tier."""
    copies = np.zeros(len(rows.rank), dtype=bool)
    if len(rows) > 1:
        order = np.argsort(data.train.keys)
        keys, ranks = data.train.keys[order], rows.rank[order]
        new = np.concatenate([[True], keys[1:] != keys[:-1]])
        copies[order] = ranks > np.minimum.reduceat(ranks, np.flatnonzero(new))[np.cumsum(new) - 1]
    return copies
