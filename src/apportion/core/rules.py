"""Semivalues: how much each coalition counts in a player's value."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.core.arrays import Floats
from apportion.core.errors import InputError, option, require_choice


class Rule:
    """The weight P(s, o) of finding s given players present and o given players absent.

    A coalition of k others, among n players, counts P(k, n - 1 - k).
    """

    name: str
    efficient = False  #: whether a tier's values sum to what the tier adds

    def log_factors(self, most: int) -> tuple[Floats, Floats, Floats]:
        """Tables over 0..most with log P(s, o) = present[s] + absent[o] + both[s + o]."""
        raise NotImplementedError

    def log_weights(self, players: int) -> Floats:
        """The log weight of one coalition of k others, for k = 0..players-1."""
        present, absent, both = self.log_factors(players - 1)
        return present + absent[::-1] + both[-1]


@dataclass(frozen=True)
class Beta(Rule):
    """Beta Shapley (Kwon and Zou, 2022), to pass as `rule`.

    Parameters
    ----------
    alpha, beta : float
        Above 0. A larger `alpha` favours small coalitions, and a larger `beta` large ones.
        With both at 1 it is Shapley's rule.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.shapley(ap.games.Gloves(1, 2), rule=ap.Beta(4, 1)).values.round(2)
    array([0.33, 0.13, 0.13])
    """

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        if not (0 < self.alpha < math.inf and 0 < self.beta < math.inf):
            raise InputError(f"{self!r} is undefined. Give two finite numbers above 0.")
        efficient = self.alpha == self.beta == 1
        name = "shapley" if efficient else f"beta({self.alpha:g}, {self.beta:g})"
        object.__setattr__(self, "efficient", efficient)
        object.__setattr__(self, "name", name)

    def log_factors(self, most: int) -> tuple[Floats, Floats, Floats]:
        if self.efficient:
            factorials = log_rising(1, most + 1)
            return factorials[:-1], factorials[:-1], -factorials[1:]
        return (
            log_rising(self.beta, most),
            log_rising(self.alpha, most),
            -log_rising(self.alpha + self.beta, most),
        )


class Banzhaf(Rule):
    """Every coalition counts the same."""

    name = "banzhaf"

    def log_factors(self, most: int) -> tuple[Floats, Floats, Floats]:
        return np.zeros(most + 1), np.zeros(most + 1), -math.log(2) * np.arange(most + 1.0)


class LeaveOneOut(Rule):
    """Only the coalition of all the others counts."""

    name = "loo"

    def log_factors(self, most: int) -> tuple[Floats, Floats, Floats]:
        nobody_absent = np.where(np.arange(most + 1) == 0, 0.0, -np.inf)
        return np.zeros(most + 1), nobody_absent, np.zeros(most + 1)


class LeastCore(Rule):
    """No mean of marginals: whatever needs its weights has no meaning for it."""

    name = "least_core"

    def log_factors(self, most: int) -> tuple[Floats, Floats, Floats]:
        raise InputError(
            f"{option('rule', self.name)} values a fixed set of players, and cannot be used here. "
            f"Use {option('rule', 'shapley')}."
        )


SHAPLEY = Beta(1, 1)
#: Coalitions count in proportion to their size. In small ones, any extreme target does harm.
LARGE_COALITIONS = Beta(1, 2)
RULES = {rule.name: rule for rule in (SHAPLEY, Banzhaf(), LeaveOneOut(), LeastCore())}


def parse_rule(rule: Any) -> Rule:
    """The rule that the user named."""
    if isinstance(rule, Rule):
        return rule
    require_choice("rule", rule, RULES)
    return RULES[rule]


def log_rising(start: float, most: int) -> Floats:
    """log(start (start + 1) ... (start + k - 1)) for k = 0..most; log k! when `start` is 1."""
    factors = np.arange(-1.0, most)
    factors += start
    factors[0] = 1
    return np.cumsum(np.log(factors, out=factors), out=factors)
