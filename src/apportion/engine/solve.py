"""The one way in which a game is solved: from a planner to a result that says how it came about."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array, Floats
from apportion.core.errors import InputError, Message, listing, option, shown
from apportion.core.game import ClosedForm, Exact
from apportion.core.results import STOPS, Valuation, sealed
from apportion.engine.checkpoint import Checkpoint, holds_sampling
from apportion.engine.progress import Progress
from apportion.engine.rounds import TierJob
from apportion.engine.sampling import Run
from apportion.engine.settings import Settings
from apportion.engine.workers import streamed
from apportion.estimators.base import Estimate, noise_ratio
from apportion.estimators.planner import Planner

_TOO_NOISY = 0.5
_CLEAR_ENOUGH = 0.3
_MOST_TIER_NOTES = 5
_RANDOM = (
    "The model has randomness of its own, so no value is exact and another run gives others. The "
    "errors include it, and no budget removes it all. Seed the model, or give it a random_state."
)
_LINEAGE = (
    "A player with descendants comes early in more orders, so even worthless ones raise its value. "
    "Do not pay by these values: ap.pay uses a lineage only to settle overlaps."
)
_DRAWN = (
    "Rows of many players lie at equal distances, so these values are a mean over random orders "
    "of the tied rows. The standard errors say how far they may be from the exact ones."
)
_WAYS = {
    "exact": "exact enumeration",
    "by_size": "sampling by size",
    "permutation": "permutation sampling",
    "odd": "regression on the odd part",
}


def solve(planner: Planner, settings: Settings) -> Solution:
    """Value the planner's game, within the limits and on the workers of the settings."""
    # A run that estimators began is theirs to finish, though the game may have a closed form now.
    if (form := planner.closed_form) is not None and not holds_sampling(settings.checkpoint):
        exact = _sum_parts(form, settings, _checkpoint(planner, settings, {"method": form.name}))
        if exact.stderr is None or planner.method != "exact":
            return Solution(_exact_valuation(planner, form.name, exact), exact.carried)
        if settings.checkpoint is not None:  # enumeration takes its place
            Path(settings.checkpoint).unlink()
    seed = settings.seed()
    # With `rng=None` any seed will do, so the checkpoint's own is taken.
    draws = {"method": repr(planner.method), "rng": None if settings.rng is None else seed}
    checkpoint = _checkpoint(planner, settings, draws)
    work = planner.assign(settings.budget, settings.tol, settings.max_seconds)
    run = Run(planner, settings, checkpoint, seed)
    run.complete(work)
    return Solution(_sampled_valuation(planner, run))


class Solution(NamedTuple):
    """What `solve` found. For a game of several outputs, its values have their trailing axes."""

    valuation: Valuation  #: after Ctrl-C, the estimates so far
    carried: Array | None = None  #: see `Exact`

    def completed(self) -> Valuation:
        """The valuation, unless Ctrl-C cut it short."""
        return completed(self.valuation)


def completed(result: Valuation) -> Valuation:
    """The result, unless Ctrl-C cut it short: nothing may be built on half a run."""
    if result.stopped == "interrupted":
        raise KeyboardInterrupt
    return result


def noise_notes(values: Floats, stderr: Floats, noun: str) -> tuple[str, ...]:
    """A sentence, if the errors are too large to rank what `noun` names."""
    valued = ~np.isnan(values)
    ratio = noise_ratio(values[valued], stderr[valued])
    remedy = f"Raise {option('budget')}, or value groups of them."
    return (Message(f"{_too_noisy(noun, ratio)} {remedy}"),) if ratio > _TOO_NOISY else ()


def _checkpoint(planner: Planner, settings: Settings, method: dict[str, Any]) -> Checkpoint:
    """It must agree with the game and these inputs, whose names its refusal uses."""
    inputs: dict[str, Any] = {
        "order of the tiers": planner.precedence.rank,
        "only_tiers": planner.precedence.wanted,
        "order_weights": planner.precedence.weights,
        "rule": planner.rule,
    }
    if parents := planner.precedence.parents:
        inputs["after"] = list(parents.items())
    return Checkpoint(settings.checkpoint, lambda: planner.game.identity() | inputs | method)


def _sum_parts(form: ClosedForm, settings: Settings, checkpoint: Checkpoint) -> Exact:
    """Add the parts in index order. Part of the sum means nothing, so no limit stops it early."""
    layout = [form.name, form.parts]
    stored = checkpoint.state if checkpoint.state.get("layout") == layout else {}
    done: int = stored.get("done", 0)
    total: Any = stored.get("total")
    if total is not None and hasattr(form, "size"):  # format 2 lacks the sums for gains' errors
        total = np.append(total, np.full(form.size - len(total), np.nan))

    def save() -> None:
        checkpoint.save({"layout": layout, "done": done, "total": total})

    save()
    n_jobs = settings.n_jobs if form.parts - done > 1 else 1
    with (
        Progress(settings.progress, "parts") as progress,
        closing(streamed(form.part, range(done, form.parts), n_jobs)) as parts,
    ):
        for part in parts:
            if total is None:
                total = np.require(part, requirements=["O", "W"])
            else:
                total += part
            done += 1
            progress.update(done, form.parts)
            if checkpoint.is_due():
                save()
    save()
    return form.finish(total)


def _exact_valuation(planner: Planner, name: str, exact: Exact) -> Valuation:
    """The result of a closed form."""
    precedence = planner.precedence
    stderr = np.zeros_like(exact.values) if exact.stderr is None else exact.stderr
    wanted = precedence.wanted[precedence.rank]
    arrays: dict[str, Any] = {
        field: sealed(np.where(wanted.reshape(-1, *[1] * (array.ndim - 1)), array, np.nan))
        for field, array in (vars(exact) | {"stderr": stderr}).items()
        if array is not None and field not in ("scores", "carried", "gain_stderr")
    }
    if exact.gain_stderr is not None:
        arrays["gain_stderr"] = exact.gain_stderr
    methods = tuple(name if asked else "skipped" for asked in precedence.wanted.tolist())
    result = Valuation(**arrays, **_setting(planner), scores=exact.scores, methods=methods)
    return replace(result, stopped="budget", notes=(_DRAWN,)) if stderr[wanted].any() else result


def _sampled_valuation(planner: Planner, run: Run) -> Valuation:
    """The result of a run. With several outputs the caller, who knows them, notes the noise."""
    found = {job: estimate for job in run.jobs if (estimate := job.estimate()) is not None}
    if not found:
        raise _nothing_yet(run)
    precedence, scores = run.precedence, run.scores
    values, stderr = np.full((2, run.game.n, *scores.shape[1:]), np.nan)
    dof = np.full(run.game.n, np.inf)
    methods = np.full(len(precedence), "skipped", dtype=object)
    subsidy = np.full(len(precedence), np.nan)
    for job, estimate in found.items():
        subsidy[job.work.first] = getattr(estimate, "subsidy", np.nan)
        players = precedence.order[job.span[0] : job.span[1]]
        values[players], stderr[players] = estimate.values, estimate.stderr
        dof[players] = estimate.dof
        methods[job.work.first : job.work.last + 1] = job.method
        if job.problem.ranks is not None:  # the scores vary with the order, so give their means
            gains = np.bincount(job.problem.ranks, estimate.values)
            scores[1 : len(gains) + 1] = scores[0] + np.cumsum(gains)
    unwanted = ~precedence.wanted
    values[unwanted[precedence.rank]] = stderr[unwanted[precedence.rank]] = np.nan
    methods[unwanted] = "skipped"
    counts, stops = dict(sorted(run.events.items())), {job.stopped for job in run.jobs}
    chosen = planner.method == "auto" and planner.work is None
    notes = [
        *(_choices(run) if chosen and scores.ndim == 1 else ()),
        *[_RANDOM] * run.is_random,
        *[_LINEAGE] * bool(precedence.parents),
        *_shortfalls(run, found),
        *(_noise(run, found) if scores.ndim == 1 else ()),
        *_estimators_notes(run, found),
        *(f"{count:,} {event}." for event, count in counts.items()),
    ]
    return Valuation(
        **_setting(planner),
        values=values,
        stderr=stderr,
        dof=dof,
        scores=scores,
        subsidy=subsidy,
        methods=tuple(methods),
        evaluations=run.evaluations,
        stopped=run.cut_short or next(reason for reason in STOPS if reason in stops),
        notes=tuple(notes),
        counts=counts,
    )


def _setting(planner: Planner) -> dict[str, Any]:
    tiers = {"tier_index": planner.precedence.rank, "tier_names": planner.precedence.names}
    return {"ids": planner.game.ids, "rule": planner.rule.name, **tiers}


def _nothing_yet(run: Run) -> BaseException:
    if run.cut_short == "interrupted":
        return KeyboardInterrupt()
    return InputError(
        f"{option('max_seconds', run.settings.max_seconds)} ran out before there was any estimate. "
        f"Allow more time; with {option('checkpoint')}, several runs add up."
    )


def _where(run: Run, jobs: list[TierJob]) -> str:
    if len(run.jobs) == 1 and (len(run.precedence) == 1 or run.game.order_matters):
        return ""
    names = listing(run.precedence.names[job.work.first] for job in jobs)
    return f" in tier {names}" if len(jobs) == 1 else f" in {len(jobs):,} tiers ({names})"


def _choices(run: Run) -> Iterator[str]:
    by_name: dict[str, list[TierJob]] = {}
    for job in run.jobs:
        by_name.setdefault(job.method, []).append(job)
    ways = _WAYS | ({"exact": "one evaluation a player"} if run.rule.name == "loo" else {})
    choices = (ways.get(name, name) + _where(run, jobs) for name, jobs in by_name.items())
    yield f"Chose {'; '.join(choices)}."


def _shortfalls(run: Run, found: dict[TierJob, Estimate]) -> Iterator[str]:
    if run.cut_short == "interrupted":
        more = " The same call continues from the checkpoint." if run.settings.checkpoint else ""
        yield f"Interrupted: these are the estimates so far.{more}"
    if missing := [job for job in run.jobs if job not in found]:
        yield f"The run stopped before it had any values{_where(run, missing)}."
    unmet = [job for job in found if job.stopped in ("budget", None)]
    if run.settings.tol is not None and unmet:
        worst = max(job.estimator.error_ratio(found[job]) for job in unmet)
        if worst > run.settings.tol:
            yield (
                f"The error{_where(run, unmet)} fell to {worst:.2g}, "
                f"not to the tolerance of {run.settings.tol:g}."
            )


def _noise(run: Run, found: dict[TierJob, Estimate]) -> Iterator[str]:
    ratios = {
        job: noise_ratio(e.values, e.stderr) for job, e in found.items() if not job.estimator.exact
    }
    if not (noisy := [job for job, ratio in ratios.items() if ratio > _TOO_NOISY]):
        return
    worst = min(max(ratios.values()), 1.0)
    remedy = "Either their values are nearly equal, or it takes a far larger budget."
    if worst < 0.9:  # the spread that is seen includes the noise
        growth = (_CLEAR_ENOUGH**-2 - 1) / (worst**-2 - 1)
        budget = int(float(f"{growth * run.evaluations:.2g}"))
        remedy = f"About {option('budget', budget)} would make that {_CLEAR_ENOUGH:.0%}."
    players = f"players{_where(run, noisy)}"
    yield Message(f"{_too_noisy(players, worst)} {remedy}")


def _estimators_notes(run: Run, found: dict[TierJob, Estimate]) -> Iterator[str]:
    notes = [(job, note) for job, estimate in found.items() for note in estimate.notes]
    for job, note in notes[:_MOST_TIER_NOTES]:
        name = shown(run.precedence.names[job.work.first])
        yield note if len(run.precedence) == 1 else f"Tier {name}: {note}"
    if len(notes) > _MOST_TIER_NOTES:
        yield f"The like holds{_where(run, [job for job, _ in notes[_MOST_TIER_NOTES:]])}."


def _too_noisy(noun: str, ratio: float) -> str:
    return (
        f"The noise is still too large to rank the {noun}: standard errors reach "
        f"{min(ratio, 1):.0%} of the spread of the values."
    )
