"""How a game is solved: by its closed form, or by which estimator and budget for each tier.

Only stated costs count, never a clock, so that runs repeat.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from apportion.core.arrays import Floats
from apportion.core.errors import InputError, option, require_choice
from apportion.core.game import ClosedForm, Game
from apportion.core.precedence import Precedence
from apportion.core.rules import LeaveOneOut, Rule
from apportion.core.threads import cached_property
from apportion.estimators.base import Estimator
from apportion.estimators.by_size import BySize
from apportion.estimators.exact import Enumeration, Omissions
from apportion.estimators.kernel import Kernel
from apportion.estimators.odd import FIT_SECONDS, Odd
from apportion.estimators.permutation import Permutation, Truncated
from apportion.estimators.stratified import Complementary, Stratified

#: What `method=` can name. To add an estimator, add a line: it goes by its own `name`.
SAMPLERS: dict[str, Estimator] = {
    sampler.name: sampler
    for sampler in (
        BySize(),
        Permutation(),
        Truncated(),
        Stratified(),
        Complementary("uniform"),
        Complementary("neyman"),
        Complementary("bernstein"),
        Kernel(),
        Kernel(unbiased=True),
        Odd(),
    )
}
#: The methods that only `value_data` takes, as their values are no shares of a score.
BASELINES = ("oob", "classwise")

_PATIENCE = 120.0  #: seconds, by the game's stated costs, that the default budget may take
_LEAST_DEFAULT = 200
_WORTH_ENUMERATING = 2_000  #: evaluations that exact values may take, however slow they are
_UNKNOWN_DEFAULT = 100_000  #: the most, for a game that states no costs
QUICK = 10.0  #: seconds that exact values are always worth
_QUICK_PLAYERS = 16
_EXACT_PREMIUM = 4  #: how many times the cost of sampling a closed form is worth
_FEW_ORDERS = 50
_FEW_PLAYERS, _DEAR = 20, 3
_BOOKKEEPING = (2e-8, 1e-7)  #: the estimators' own seconds: by size per player, and per step
_SECONDS_PER_TIER = 1e-4
TOLERANCE_ROOM = 20  #: times the default budget, when `tol` is the only limit given


@dataclass(frozen=True)
class Assignment:
    """An estimator for the tiers `first` to `last`: one tier, unless the order matters."""

    first: int
    last: int
    players: int
    estimator: Estimator
    budget: float = 0

    @property
    def least(self) -> int:
        """The budget without which there is no estimate."""
        return self.estimator.least_budget(self.players)


@dataclass(frozen=True, eq=False)
class Planner:
    """Chooses the closed form, or assigns estimators and shares out the budget."""

    game: Game
    precedence: Precedence
    rule: Rule
    method: Estimator | str  #: once parsed, the only strings left are "auto" and "exact"
    sampler: Estimator | None = None  #: for `auto` to take where it does not enumerate
    work: list[Assignment] | None = None  #: the caller's own assignments, in place of any choice

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", parse_method(self.method))
        _require_meaning(self.game, self.precedence, self.rule, self.method)

    @cached_property
    def closed_form(self) -> ClosedForm | None:
        """The game's closed form, unless an estimator was named or would be much cheaper."""
        if self.work is not None or not isinstance(self.method, str):
            return None
        form = self.game.closed_form(self.precedence, self.rule)
        if form is None or self.method == "exact" or form.cost <= QUICK:
            return form
        between = len(self.precedence) * (self.game.costs.coalition + _SECONDS_PER_TIER)
        sampling = between + sum(map(self._seconds, self._usual(self._samplers())))
        return form if form.cost <= _EXACT_PREMIUM * sampling else None

    def assign(
        self, budget: int | None, tol: float | None, max_seconds: float | None
    ) -> list[Assignment]:
        """The work for every wanted tier. The scores between the tiers come out of `budget`."""
        if self.work is not None:
            return self.work
        if budget is not None:
            return self._within(budget, max_seconds)
        work = self._by_default(max_seconds)
        room = math.inf if max_seconds else TOLERANCE_ROOM if tol else 1
        return [w if w.estimator.exact else replace(w, budget=w.budget * room) for w in work]

    def _within(self, budget: int, max_seconds: float | None) -> list[Assignment]:
        work = self._require_sizes(self._samplers(budget))
        scores = len(self.precedence) + 1
        least = scores + sum(item.least for item in work)
        if budget < least:
            names = ", ".join(dict.fromkeys(item.estimator.name for item in work))
            raise InputError(
                f"{option('budget', budget)} is too small for this game by the method {names}. "
                f"The least that works is {option('budget', least)}."
            )
        return self._share(work, budget - scores, max_seconds)

    def _by_default(self, max_seconds: float | None) -> list[Assignment]:
        """The usual budgets, or less where they would take too long."""
        samplers = self._require_sizes(self._samplers())
        work = self._usual(samplers, max_seconds)
        total = sum(item.budget for item in work)
        affordable = _PATIENCE * total / (sum(map(self._seconds, work)) or 1)
        cap = max(affordable, _LEAST_DEFAULT) if self._states_costs else _UNKNOWN_DEFAULT
        if total <= max(cap, _WORTH_ENUMERATING * all(item.estimator.exact for item in work)):
            return work
        return self._share(samplers, max(cap, sum(item.least for item in samplers)), max_seconds)

    @property
    def _states_costs(self) -> bool:
        costs = self.game.costs
        return costs.coalition != Game.costs.coalition or costs.step < Game.costs.step

    def _samplers(self, budget: float = math.inf) -> list[Assignment]:
        """The choices before the budget is shared out."""
        wanted, bounds = np.flatnonzero(self.precedence.wanted).tolist(), self.precedence.bounds
        if self.game.order_matters:
            estimator = Permutation() if isinstance(self.method, str) else self.method
            return [Assignment(0, wanted[-1], int(bounds[wanted[-1] + 1]), estimator)]
        counts = np.diff(bounds).tolist()
        orders = (budget - len(bounds)) / sum(counts[t] for t in wanted)
        return [Assignment(t, t, counts[t], self._choose(t, counts[t], orders)) for t in wanted]

    def _choose(self, tier: int, players: int, orders: float) -> Estimator:
        if players == 1:
            return Enumeration()
        if isinstance(self.method, Estimator):
            return self.method
        if isinstance(self.rule, LeaveOneOut):
            return Omissions()
        if self.method == "exact":
            return Enumeration()
        sampler = self.sampler or self._sampler(tier, players, orders)
        tiny = players <= 6 and Enumeration().least_budget(players) <= sampler.least_budget(players)
        return Enumeration() if tiny else sampler

    def _sampler(self, tier: int, players: int, orders: float) -> Estimator:
        """What `auto` takes where it does not enumerate."""
        weighted = tier_weights(self.precedence, tier, tier) is not None
        if weighted or self._steps_win(tier, players, orders):
            return Permutation()
        return Odd() if self._odd_wins(players, orders) else BySize()

    def _odd_wins(self, players: int, orders: float) -> bool:
        """Among few players it needs a fraction of the evaluations, if those outweigh its fits."""
        suits = players <= _FEW_PLAYERS and self.rule.efficient and not self.game.several_outputs
        dear = self.game.costs.coalition >= _DEAR * FIT_SECONDS
        return suits and dear and orders * players >= 2 * Odd().least_budget(players)

    def _steps_win(self, tier: int, players: int, orders: float) -> bool:
        """Whether permutations beat sampling by size, when the budget pays for so many orders."""
        coalition, step = self._unit_seconds(tier, players)
        if orders < 2 or (orders < _FEW_ORDERS and orders * players * coalition < 1):
            return False  # evaluations are scarce, not seconds
        # The steps that match one evaluation by size in error, as measured on common models.
        steps = 4 if tier else max(4, 1.6 * math.sqrt(players))
        return steps * step < coalition and self._states_costs and self.rule.efficient

    def _unit_seconds(self, tier: int, players: int) -> tuple[float, float]:
        """The cost of one evaluation by size, and of one along an order of this tier."""
        costs, earlier = self.game.costs, int(self.precedence.bounds[tier])
        # Each order starts by taking in the earlier tiers, by steps or by one fit.
        step = costs.step + min(costs.step * earlier, costs.coalition) / players
        return costs.coalition + _BOOKKEEPING[0] * players, step + _BOOKKEEPING[1]

    def _seconds(self, item: Assignment) -> float:
        coalition, step = self._unit_seconds(item.first, item.players)
        return item.budget * (step if isinstance(item.estimator, Permutation) else coalition)

    def _usual(self, work: list[Assignment], max_seconds: float | None = None) -> list[Assignment]:
        """Each tier's default, which owes nothing to the other tiers."""
        usual = []
        for item in work:
            budget = item.estimator.usual_budget(item.players)
            quick = min(2**_QUICK_PLAYERS, QUICK / self.game.costs.coalition)
            enumerated = self._enumerated(item, max(budget, quick), max_seconds)
            usual.append(enumerated or replace(item, budget=budget))
        return usual

    def _enumerated(
        self, item: Assignment, budget: float, max_seconds: float | None
    ) -> Assignment | None:
        """The same tier by enumeration, where `auto` can afford that."""
        if self.method != "auto" or self.game.order_matters or item.estimator.exact:
            return None
        if max_seconds:  # half an enumeration is worth nothing
            fitting = max_seconds / (4 * self.game.costs.coalition)
            budget = min(budget, fitting if self._states_costs else min(fitting, 256))
        if (exact := self._enumeration(item, budget)) is None:
            return None
        return replace(item, estimator=exact, budget=exact.least_budget(item.players))

    def _enumeration(self, item: Assignment, budget: float) -> Estimator | None:
        """The estimator that gives the tier exact values within the budget, if there is one."""
        fits = item.players <= Enumeration.most_players and 2**item.players - 2 <= budget
        return Enumeration() if fits else None

    def _share(
        self, work: list[Assignment], budget: float, max_seconds: float | None
    ) -> list[Assignment]:
        """Give each tier its least, and the rest by players. What a small tier leaves moves on."""
        spare = budget - sum(item.least for item in work)
        players = sum(item.players for item in work if not item.estimator.exact)
        shared = []
        for item in sorted(work, key=lambda item: item.players):
            share = item.least
            if not item.estimator.exact:
                share += int(spare) * item.players // players
                players -= item.players
            shared.append(self._enumerated(item, share, max_seconds) or replace(item, budget=share))
            spare -= shared[-1].budget - item.least
        return sorted(shared, key=lambda item: item.first)

    def _require_sizes(self, work: list[Assignment]) -> list[Assignment]:
        for item in work:
            if item.players > (most := item.estimator.most_players):
                where = "the game has" if len(self.precedence) == 1 else "one tier has"
                raise InputError(
                    f"{option('method', item.estimator.name)} takes at most {most:,} players in a "
                    f"tier, and {where} {item.players:,}. Use {option('method', 'auto')}."
                )
        return work


def tier_weights(precedence: Precedence, first: int, last: int) -> Floats | None:
    """The order weights of these tiers' players, unless they are all equal."""
    if precedence.weights is None:
        return None
    players = precedence.order[precedence.bounds[first] : precedence.bounds[last + 1]]
    weights = precedence.weights[players]
    return None if (weights == weights[0]).all() else weights / weights.max()


def parse_method(method: Any) -> Estimator | Literal["auto", "exact"]:
    """The estimator that the user named; "auto" and "exact" stay, as they depend on the tier."""
    if isinstance(method, type) and issubclass(method, Estimator):
        return method()
    if isinstance(method, Estimator):
        return method
    refuse_baselines(method)
    require_choice("method", method, ("auto", "exact", *SAMPLERS))
    return method if method in ("auto", "exact") else SAMPLERS[method]


def refuse_baselines(method: Any) -> None:
    """For every task but the ranking of a fixed set of rows."""
    if method in BASELINES:
        raise InputError(
            f"{option('method', method)} only ranks a fixed set of rows, for ap.value_data or "
            "`apportion value`: its values are no shares of a score. "
            f"Use {option('method', 'auto')}."
        )


def _require_meaning(
    game: Game, precedence: Precedence, rule: Rule, method: Estimator | str
) -> None:
    """Refuse a rule or method that does not go with the rest."""
    if precedence.weights is not None and not rule.efficient:
        raise InputError(
            f"{option('order_weights')} weighs orders, and the rule {rule.name} has none. "
            f"Leave the weights out, or use {option('rule', 'shapley')}."
        )
    if game.order_matters and not rule.efficient:
        raise InputError(
            f"This game's score depends on the order of arrival, so the rule {rule.name}, which "
            f"weighs coalitions, has no meaning for it. Use {option('rule', 'shapley')}."
        )
    if method == "auto":
        return
    name = method if isinstance(method, str) else method.name
    if game.order_matters and (isinstance(method, str) or not method.follows_orders):
        obstacle = "a game whose score depends on the order of arrival"
    elif isinstance(method, str):
        return
    elif not method.supports(rule):
        obstacle = f"the rule {rule.name}"
    elif precedence.weights is not None and not method.takes_weights:
        obstacle = "order weights"
    else:
        return
    raise InputError(
        f"{option('method', name)} does not work with {obstacle}. Use {option('method', 'auto')}."
    )
