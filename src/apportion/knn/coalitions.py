"""The neighbours within many coalitions. One walk down a ranking serves 64 of them.

A small coalition alone would walk most of the ranking to find its few rows.
"""

from __future__ import annotations

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.compiled import kernel, lean_kernel
from apportion.knn.candidates import Candidates
from apportion.knn.ranking import MATCH, ROW, TIED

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
