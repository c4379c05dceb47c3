"""Conjunctions: games worth 1 when certain players are in and certain others are out.

A game over the features of a tree is a sum of a few of them. Each is a row with 1 for a player
who must be in, -1 for one who must be out and 0 for the rest; a coalition is a row of signs.
"""

from __future__ import annotations

import numpy as np
from scipy.special import comb

from apportion.core.arrays import Array, Floats

_PASSES = 7
_POINTS_PER_SPLIT = 64  #: coalitions for each split that one growth may make
_MOST_SPLITS = 24
_MOST_PARENTS = 1_024
_EVIDENCE = 16.0  #: the squared t statistic of a split worth making, or a term worth keeping
_TRIPLE_PLAYERS = 32


def odd_parts(signs: Floats, terms: Array) -> Floats:
    """(coalitions, terms): each term's worth, less its worth for the complement."""
    agreement, length = signs @ terms.T, np.count_nonzero(terms, axis=1)
    return np.subtract(agreement == length, agreement == -length, dtype=np.float64)


def shapley_values(terms: Array) -> Floats:
    """(terms, players): the values of `odd_parts`, which are twice those of the terms."""
    inside, outside = ((side * terms > 0).sum(axis=1, keepdims=True) for side in (1, -1))
    alike = np.maximum(np.where(terms > 0, inside, outside), 1)
    return 2 * terms / (alike * comb(inside + outside, inside))


def strongest_triples(signs: Floats, residuals: Floats, relevance: Floats, count: int) -> Array:
    """The sets of three relevant players whose product goes most with the residuals."""
    players = np.argsort(-relevance, kind="stable")[:_TRIPLE_PLAYERS]
    own, (second, third) = signs[:, players], np.triu_indices(len(players), 1)
    scores = np.abs((own.T * residuals) @ (own[:, second] * own[:, third]))
    first, pair = np.nonzero(np.arange(len(players))[:, None] < second)
    best = np.argsort(-scores[first, pair])[:count]
    terms = np.zeros((len(best), signs.shape[1]), dtype=np.int8)
    for member in first[best], second[pair[best]], third[pair[best]]:
        terms[np.arange(len(best)), players[member]] = 1
    return terms


def grown(signs: Floats, utilities: Floats) -> Array:
    """Terms of three or more players that fit the utilities, grown and pruned as in MARS.

    It is given both halves of every pair: the even part, though it holds nothing of the values,
    shows best who interacts with whom.
    """
    count, players = signs.shape
    signs = signs.astype(np.float32)
    terms = np.eye(players + 1, players, dtype=np.int8)  # main effects and a constant, for good
    residuals = _pruned(signs, utilities, terms)[1]
    for _ in range(_PASSES):
        before = terms
        for last in False, True:
            terms = _distinct(np.vstack([terms, _splits(signs, residuals, terms)]))
            if len(terms) == len(before) or len(terms) > count // 3:
                return before[np.count_nonzero(before, axis=1) > 2]
            terms, residuals = _pruned(signs, utilities, terms, _EVIDENCE * last)
    return terms[np.count_nonzero(terms, axis=1) > 2]


def _holds(signs: Array, terms: Array) -> Array:
    lengths = np.count_nonzero(terms, axis=1).astype(signs.dtype)
    return (signs @ terms.T == lengths).astype(signs.dtype)


def _distinct(terms: Array) -> Array:
    """The first of each, in order."""
    first = np.unique(terms.view(f"V{terms.shape[1]}").ravel(), return_index=True)[1]
    return terms[np.sort(first)]


def _splits(signs: Array, residuals: Floats, terms: Array) -> Array:
    """Both halves of the best splits of the terms, and of those one condition away from them."""
    term, player = np.nonzero(terms[::-1])
    dropped, reversed_ = terms[::-1][term], terms[::-1][term]
    dropped[np.arange(len(term)), player] = 0
    reversed_[np.arange(len(term)), player] *= -1
    near = np.hstack([dropped, reversed_]).reshape(-1, terms.shape[1])
    parents = _distinct(np.vstack([terms, near]))[:_MOST_PARENTS]
    holds, single = _holds(signs, parents), residuals.astype(np.float32)
    sizes, tilts = np.maximum(holds.sum(axis=0), 1)[:, None], holds.T @ signs
    contrasts = holds.T @ (signs * single[:, None]) - tilts * (single @ holds)[:, None] / sizes
    gains = contrasts**2 / np.maximum(sizes - tilts**2 / sizes, 1) * (parents == 0)
    most = np.clip(len(signs) // _POINTS_PER_SPLIT, 4, _MOST_SPLITS)
    best = np.argsort(-gains.max(axis=1), kind="stable")[:most]
    best = best[gains[best].max(axis=1) > _EVIDENCE * _variance(residuals)]
    condition = np.eye(terms.shape[1], dtype=np.int8)[gains[best].argmax(axis=1)]
    return np.vstack([parents[best] + condition, parents[best] - condition])


def _pruned(
    signs: Array, utilities: Floats, terms: Array, evidence: float = 0.0
) -> tuple[Array, Floats]:
    """The terms that least squares needs, the weakest going first, and the residuals."""
    design = _holds(signs, terms)
    inverse = np.linalg.inv(design.T @ design + 1e-6 * np.eye(len(terms)))
    design = design.astype(np.float64)
    weights = inverse @ (utilities @ design)
    bar = evidence * _variance(utilities - design @ weights)
    kept, optional = np.ones(len(terms), dtype=bool), np.arange(signs.shape[1] + 1, len(terms))
    while len(optional):
        losses = weights[optional] ** 2 / inverse.diagonal()[optional]
        if not 0 < bar > losses.min():
            break
        weakest = optional[losses.argmin()]
        pull = inverse[weakest] / inverse[weakest, weakest]
        weights -= weights[weakest] * pull
        inverse -= np.outer(inverse[weakest], pull)
        kept[weakest], optional = False, optional[optional != weakest]
    return terms[kept], utilities - design @ weights


def _variance(residuals: Floats) -> float:
    """No less than the rounding of utilities whose own variance is 1."""
    return float(np.mean(residuals**2)) + 1e-12
