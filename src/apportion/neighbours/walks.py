"""The neighbours within any coalition or prefix, from a short walk down each kept ranking.

One walk serves 64 coalitions, since a small one alone would walk most of the way to find its rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.compiled import kernel, lean_kernel
from apportion.core.errors import option
from apportion.core.memory import require_memory
from apportion.data.dataset import Dataset
from apportion.neighbours.nearness import KNN
from apportion.neighbours.ranker import Ranker
from apportion.neighbours.ranking import MATCH, ROW, TIED, Lineups

_PROBES = 200  #: rows for each seat, which leave about one row in so many to be sorted


class Candidates(NamedTuple):
    """The rows that can ever be seated: test row t's are `ranked[starts[t]:starts[t + 1]]`."""

    ranked: Array  #: as in `Lineups`, with each row's player in place of the row
    starts: Ints
    distances: Floats  #: of each, if they were asked for


def candidates(
    data: Dataset,
    knn: KNN,
    player_of: Ints,
    *,
    strict: bool,
    with_distances: bool = False,
    always: Ints | None = None,
) -> Candidates:
    """Rank the rows once. A row behind K of its own player's is left out.

    So are most rows behind K of those that are `always` there, without being sorted.
    """
    ranker = Ranker(data, knn, np.zeros(len(player_of), np.int64), strict=strict)
    tests, sizes = len(ranker.test), np.bincount(player_of)
    require_memory(
        2 * tests * np.minimum(sizes, knn.k).sum() * (4 + 8 * with_distances),
        f"Sampling {len(sizes):,} players against {tests:,} test rows",
        f"Use fewer test rows, or {option('groups')}.",
    )
    players, counts = player_of[ranker.order].astype(np.int32), np.zeros(tests + 1, np.int64)
    ranked, distances = [], [np.empty(0)]
    probes = np.flatnonzero(np.isin(ranker.order, [] if always is None else always))
    probes = probes[: _PROBES * knn.k]
    for block in ranker.blocks(np.arange(tests)):
        for measured in ranker.measured(block):
            if len(probes) >= knn.k:  # as if an earlier tier held the seats
                near = np.partition(measured.distances[:, probes], knn.k - 1)
                measured.seats["distance"] = near[:, knn.k - 1, None]
            lineups, some, to, kept_distances, _ = ranker.ranked(measured)
            kept = counts[some[0] + 1 :]
            size = _keep(
                lineups, to, players, sizes, kept, kept_distances[: to.size * with_distances]
            )
            ranked.append(lineups.ranked[:size].copy())
            distances.append(kept_distances[: size * with_distances].copy())
    return Candidates(np.concatenate(ranked), np.cumsum(counts), np.concatenate(distances))


@kernel
def _keep(
    lineups: Lineups, to: Floats, players: Array, sizes: Ints, kept: Ints, distances: Floats
) -> int:
    """Move the candidates to the front of `lineups.ranked`, and return how many there are."""
    k, size = lineups.before.shape[1], 0
    for lineup, t in enumerate(lineups.tests):
        crowded = len(sizes) if sizes.max() > k else 0
        seen, last_block = np.zeros(crowded, np.int64), np.zeros(crowded, np.int64)
        first, block, kept_block = size, 0, 0
        for i in range(lineups.starts[lineup], lineups.starts[lineup + 1]):
            entry = lineups.ranked[i]
            player, block = players[entry >> ROW], block + (not entry & TIED)
            if crowded:
                if seen[player] >= k and last_block[player] != block:
                    continue
                seen[player], last_block[player] = seen[player] + 1, block
            lineups.ranked[size] = player << ROW | entry & MATCH | (block == kept_block)
            if len(distances):
                distances[size] = to[t, entry >> ROW]
            size, kept_block = size + 1, block
        kept[t] = size - first
    return size


WORD = 64
#: A coalition's rows so far, and the same before the latest tied block that it has a row in.
_TALLY = np.dtype(
    (
        np.record,
        [(name, np.int64) for name in ("rows", "matches", "block", "nearer", "nearer_matches")],
    )
)


def as_words(masks: Array) -> Keys:
    """(groups of coalitions, players): bit c says whether coalition c has the player."""
    words = np.zeros((-(-len(masks) // WORD), masks.shape[1]), dtype=np.uint64)
    _set_bits(np.ascontiguousarray(masks), words)
    return words


@lean_kernel
def _set_bits(masks: Array, words: Keys) -> None:
    for c in range(len(masks)):
        mask, word, bit = masks[c], words[c // WORD], np.uint64(c % WORD)
        for player in range(len(mask)):
            word[player] |= np.uint64(mask[player]) << bit


@kernel
def _lowest(bits: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The lowest set bit, and its position, which its exponent as a float gives."""
    bit = bits & (~bits + np.uint64(1))
    return bit, np.uint64((np.float64(bit).view(np.int64) >> 52) - 1023)


@kernel
def _anyone(word: Keys) -> np.uint64:
    bits = np.uint64(0)
    for held in word:
        bits |= held
    return bits


@kernel
def share_of_coalitions(near: Candidates, words: Keys, weights: Floats, k: int) -> Floats:
    """The share of correct neighbours of each coalition."""
    scores, tallies = np.zeros((len(words), WORD)), np.empty(WORD, _TALLY)
    for group, word in enumerate(words):
        anyone = _anyone(word)
        for t in range(len(weights)):
            _tally(near.ranked[near.starts[t] : near.starts[t + 1]], word, anyone, k, tallies)
            for c in range(WORD):
                seen = tallies[c]
                share = (k - seen.nearer) / (seen.rows - seen.nearer) if seen.rows > k else 1.0
                tied = share * (seen.matches - seen.nearer_matches)
                scores[group, c] += weights[t] * (seen.nearer_matches + tied)
    return scores.ravel() / k


@lean_kernel
def _tally(rows: Array, word: Keys, seeking: np.uint64, k: int, tallies: Array) -> None:
    """Count each coalition's rows up to the end of the block that fills its K seats."""
    for seen in tallies:
        seen.rows = seen.matches = seen.block = seen.nearer = seen.nearer_matches = 0
    block, full = 0, np.uint64(0)
    for entry in rows:
        if not entry & TIED:
            block, seeking = block + 1, seeking & ~full
            if not seeking:
                break
        bits = word[np.uint64(entry >> ROW)] & seeking
        while bits:
            bit, c = _lowest(bits)
            seen = tallies[c]
            if seen.block != block:
                seen.block, seen.nearer, seen.nearer_matches = block, seen.rows, seen.matches
            seen.rows += 1
            seen.matches += (entry & MATCH) // MATCH
            bits, full = bits ^ bit, full | bit * np.uint64(seen.rows >= k)


@kernel
def seated_in(near: Candidates, word: Keys, k: int) -> tuple[Ints, Ints]:
    """Under a strict order: the (test rows, 64, K) candidates seated, and how many there are."""
    tests, anyone = len(near.starts) - 1, _anyone(word)
    seated, counts = np.empty((tests, WORD, k), np.int64), np.zeros((tests, WORD), np.int64)
    for t in range(tests):
        seeking, start = anyone, near.starts[t]
        rows, seats, count = near.ranked[start : near.starts[t + 1]], seated[t], counts[t]
        for i in range(len(rows)):
            bits = word[np.uint64(rows[i] >> ROW)] & seeking
            while bits:
                bit, c = _lowest(bits)
                seats[c, np.uint64(count[c])] = start + i
                count[c] += 1
                bits, seeking = bits ^ bit, seeking ^ bit * np.uint64(count[c] == k)
            if not seeking:
                break
    return seated, counts


NEVER = 2**31 - 1  #: when an absent player arrives


def arrivals(order: Ints, players: int) -> Array:
    """For each player, the size of the first prefix that holds it."""
    arrival = np.full(players, NEVER, dtype=np.int32)
    arrival[order] = np.arange(1, len(order) + 1)
    return arrival


@kernel
def share_changes(
    near: Candidates, arrival: Array, first: int, last: int, weights: Floats, k: int
) -> Floats:
    """The share of correct neighbours at prefix size `first`, then each change up to `last`.

    A row is seated from its arrival until K nearer rows have arrived.
    """
    changes = np.zeros(last - first + 2)
    earliest, waiting = (
        np.empty(k, np.int64),
        np.empty(len(near.ranked[: _longest(near)]), np.int64),
    )
    for t in range(len(weights)):
        rows, weight = near.ranked[near.starts[t] : near.starts[t + 1]], weights[t] / k
        earliest[:], kth, count = last + 1, last + 1, 0
        for i in range(len(rows)):
            time = max(arrival[np.uint64(rows[i] >> ROW)], first)
            if time < kth:
                waiting[count] = 2 * time + (rows[i] & MATCH) // MATCH
                count += 1
            if count and (i + 1 == len(rows) or not rows[i + 1] & TIED):
                _seat_block(waiting[:count], earliest, first, weight, changes)
                kth, count = earliest[-1], 0
                if kth == first:
                    break
    return changes[:-1]


@kernel
def _longest(near: Candidates) -> int:
    longest = 0
    for t in range(len(near.starts) - 1):
        longest = max(longest, near.starts[t + 1] - near.starts[t])
    return longest


@kernel
def _seat_block(waiting: Ints, earliest: Ints, first: int, weight: float, changes: Floats) -> None:
    """Follow tied rows (twice the arrival, plus the match) as they and the nearer rows arrive."""
    if len(waiting) > 1:
        waiting.sort()
    k, present, matches, nearer, held = len(earliest), 0, 0, 0, 0.0
    while nearer < k:
        if present < len(waiting) and waiting[present] // 2 < earliest[nearer]:
            time, matches = waiting[present] // 2, matches + waiting[present] % 2
            present += 1
        else:
            time, nearer = earliest[nearer], nearer + 1
        now = matches * min(1.0, (k - nearer) / max(present, 1))
        changes[time - first] += weight * (now - held)
        held = now
    for row in waiting[:k]:
        _admit(earliest, row // 2)


@kernel
def _admit(earliest: Ints, time: int) -> None:
    for i in range(len(earliest)):
        earliest[i], time = min(earliest[i], time), max(earliest[i], time)


@kernel
def ever_seated(near: Candidates, arrival: Array, first: int, k: int) -> Candidates:
    """Under a strict order, the few candidates that some prefix of at least `first` rows seats."""
    picks, starts, earliest = [0][:0], np.zeros_like(near.starts), np.empty(k, np.int64)
    for t in range(len(starts) - 1):
        rows, kth = near.ranked[near.starts[t] : near.starts[t + 1]], NEVER
        earliest[:] = kth
        for i in range(len(rows)):
            if arrival[np.uint64(rows[i] >> ROW)] < kth:
                picks.append(near.starts[t] + i)
                _admit(earliest, arrival[rows[i] >> ROW])
                kth = earliest[-1]
                if kth <= first:
                    break
        starts[t + 1] = len(picks)
    ranked = np.empty(len(picks), np.uint32)
    distances = np.empty(len(picks) if len(near.distances) else 0)
    for i, pick in enumerate(picks):
        ranked[i] = near.ranked[pick]
        if len(distances):
            distances[i] = near.distances[pick]
    return Candidates(ranked, starts, distances)
