"""Tiers that go through the engine, each with the estimator that its method and memory allow."""

from __future__ import annotations

import copy
import math
from dataclasses import replace

import numpy as np

from apportion.core.errors import InputError, option
from apportion.core.game import Game
from apportion.core.precedence import Precedence
from apportion.core.rules import Rule
from apportion.core.valuation import Valuation
from apportion.engine.checkpoint import Checkpoint
from apportion.engine.outcome import findings
from apportion.engine.sampling import Run
from apportion.engine.settings import Settings
from apportion.estimators.auto import Assignment, Planner
from apportion.estimators.base import Estimator
from apportion.estimators.by_size import BySize
from apportion.estimators.exact import Enumeration
from apportion.estimators.methods import require_meaning
from apportion.estimators.permutation import Permutation
from apportion.tasks.dynamic.layers import PivotDifferent, stored_layers
from apportion.tasks.dynamic.pivot import Pivot
from apportion.tasks.dynamic.plan import BY_ORDERS, Plan
from apportion.tasks.dynamic.reuse import Reuse
from apportion.tasks.dynamic.table import Table
from apportion.tasks.dynamic.update import Change, Memory, Updater
from apportion.tasks.solve import completed, solve

#: How each method values a tier afresh, where that is not "auto".
_FRESH: dict[str, Estimator | str] = {"reuse": BySize(), "exact": "exact"}
_FRESH |= dict.fromkeys(BY_ORDERS, Permutation())
_REUSE_SPEEDUP = 3  #: in time, over sampling by size afresh, as measured on common models
_ORDERS = 1_000  #: the most that are stored, unless a budget pays for more


def value_tiers(
    game: Game, precedence: Precedence, change: Change | None, plan: Plan
) -> tuple[Valuation, list[Memory]]:
    """The wanted tiers' values and memories. `change` is that of the first of them."""
    fresh, rule, settings = _FRESH.get(plan.method, "auto"), plan.rule, plan.settings
    require_meaning(game, precedence, rule, fresh)
    planner = Planner(game, precedence, rule, fresh)
    form = game.closed_form(precedence, rule) if isinstance(fresh, str) else None
    if form is not None and planner.prefers(form):
        return solve(game, precedence, rule, fresh, settings), [{}] * int(precedence.wanted.sum())

    rng = np.random.default_rng([settings.seed(), 1])
    work = _assigned(planner, settings)
    changes = [Change.afresh(item.players) for item in work]
    if change is not None and plan.method != "recompute":
        changes[0] = change
    work = [_with_memory(*both, plan, rng) for both in zip(work, changes, strict=True)]
    result = run(game, precedence, rule, work, settings)
    if change and isinstance(fresh, Estimator) and work[0].estimator.name == fresh.name:
        note = f"Nothing that {plan.method!r} can use was stored, so it sampled afresh."
        result = replace(result, notes=(note, *result.notes))
    # What a table holds is later taken for exact.
    estimators = (
        None if isinstance(w.estimator, Table) and game.is_random() else w.estimator for w in work
    )
    return result, [each.memory() if isinstance(each, Updater) else {} for each in estimators]


def run(
    game: Game, precedence: Precedence, rule: Rule, work: list[Assignment], settings: Settings
) -> Valuation:
    """Do this work on the engine."""
    ongoing = Run(game, precedence, rule, settings, Checkpoint(None, dict), settings.seed())
    ongoing.complete(work)
    result = completed(Valuation(**findings(ongoing, chosen=False)))
    if np.isnan(result.values[precedence.wanted[precedence.rank]]).any():
        raise InputError(
            f"{option('max_seconds', settings.max_seconds)} ran out before every tier had values. "
            "Allow more time."
        )
    ran_out = result.stopped == "exact" and not all(item.estimator.exact for item in work)
    return replace(result, stopped="budget") if ran_out else result


def _assigned(planner: Planner, settings: Settings) -> list[Assignment]:
    """The usual choices, except that permutations, which `auto` cannot reuse, must win by more."""
    limits = settings.budget, settings.tol, settings.max_seconds
    if planner.method == "auto":
        game = copy.copy(planner.game)
        game.costs = replace(game.costs, step=game.costs.step * _REUSE_SPEEDUP)
        choices = replace(planner, game=game).assign(*limits)
        if not any(isinstance(item.estimator, Permutation) for item in choices):
            planner = replace(planner, sampler=BySize())
    return planner.assign(*limits)


def _with_memory(
    item: Assignment, change: Change, plan: Plan, rng: np.random.Generator
) -> Assignment:
    """The planner's choice, in the form that starts from a memory and leaves one."""
    if isinstance(item.estimator, Enumeration):
        return replace(item, estimator=Table(change))
    if isinstance(item.estimator, BySize):
        return replace(item, estimator=Reuse(change, math.inf if plan.limited else item.budget))
    if plan.method not in BY_ORDERS:
        return item
    # The count is fixed beforehand: to stop at the budget would favour orders that cost little.
    count = item.budget / (item.players - 1)
    pivot = _pivot(change, plan, int(count if plan.settings.budget else min(count, _ORDERS)), rng)
    if plan.limited and plan.settings.budget and pivot.needed > item.budget:
        raise InputError(
            f"{option('budget', plan.settings.budget)} is too small: the stored orders need "
            f"{pivot.needed:,} evaluations. Leave it out, or use {option('method', 'delta')}."
        )
    return replace(item, estimator=pivot, budget=math.inf)


def _pivot(change: Change, plan: Plan, count: int, rng: np.random.Generator) -> Pivot:
    if plan.method == "pivot" and "orders" in change.memory:
        return Pivot.after(change, rng)
    if plan.method != "pivot" and stored_layers(change.memory):
        return PivotDifferent(change, count, rng)
    return Pivot.afresh(change.players, count, rng)
