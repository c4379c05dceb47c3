"""Shapley interaction values: their weights, and their sum over every coalition."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.game import Game
from apportion.core.precedence import Precedence
from apportion.estimators.exact import Codes

_CODES = 2_048  #: coalitions at a time


def order_shares(most: int) -> Floats:
    """At [a, b], the share of orders in which a player follows a given others and precedes b more.

    That is a! b! / (a + b + 1)!, for a and b up to `most`.
    """
    a, b = np.ogrid[: most + 1, : most + 1]
    return np.cumprod(np.where(b, b, 1) / (a + b + 1), axis=1)


@dataclass(frozen=True, eq=False)
class EnumeratedPairs:
    """Values and interactions from every coalition of each tier, with earlier tiers present."""

    game_of: Callable[[Ints], Game]
    precedence: Precedence

    def __call__(self, rows: Ints) -> Floats:
        """(rows, players, players, outputs), with the values on the diagonal."""
        game, rank = self.game_of(rows), self.precedence.rank
        empty = game.coalitions(np.zeros((1, len(rank)), bool))[0]
        found = np.zeros((len(rank), len(rank), *empty.shape))
        for tier in np.flatnonzero(self.precedence.wanted).tolist():
            members = self.precedence.members(tier)
            for start in range(0, 2 ** len(members), _CODES):
                within = Codes(start, min(start + _CODES, 2 ** len(members))).masks(len(members))
                masks = np.tile(rank < tier, (len(within), 1))
                masks[:, members] = within
                gains = game.coalitions(masks) - empty
                found[np.ix_(members, members)] += np.tensordot(_factors(within), gains, (0, 0))
        return np.moveaxis(found, 2, 0)


def _factors(masks: Bools) -> Floats:
    """Of each coalition's worth: in half of each pair's interaction, and in each player's value."""
    players, inside = masks.shape[1], masks.astype(int)
    shares, sizes = order_shares(players), inside.sum(axis=1, keepdims=True)
    signs = 2 * inside - 1
    before = sizes[..., None] - inside[:, :, None] - inside[:, None]
    factors = shares[before, players - 2 - before] * signs[:, :, None] * signs[:, None] / 2
    own = np.arange(players)
    factors[:, own, own] = shares[sizes - inside, players - 1 - sizes + inside] * signs
    return factors
