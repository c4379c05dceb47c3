"""From a planner to a result: the one way in which any game is solved."""

from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Array
from apportion.core.errors import InputError
from apportion.core.game import ClosedForm, Exact
from apportion.core.results import Valuation
from apportion.engine.checkpoint import Checkpoint
from apportion.engine.outcome import exact_valuation, sampled_valuation
from apportion.engine.progress import Progress
from apportion.engine.sampling import Run
from apportion.engine.settings import Settings
from apportion.engine.workers import worker_pool
from apportion.estimators.planner import Planner


class Solution(NamedTuple):
    """What `solve` found. For a game of several outputs, its values have their trailing axes."""

    valuation: Valuation  #: after Ctrl-C, the estimates so far
    carried: Array | None = None  #: see `Exact`

    def completed(self) -> Valuation:
        """The valuation, unless Ctrl-C cut it short."""
        return completed(self.valuation)


def solve(planner: Planner, settings: Settings) -> Solution:
    """Value the planner's game, within the limits and on the workers of the settings."""
    if (form := planner.closed_form) is not None:
        checkpoint = Checkpoint(
            settings.checkpoint, lambda: _inputs(planner) | {"method": form.name}
        )
        exact = _sum_parts(form, settings, checkpoint)
        return Solution(exact_valuation(planner, form.name, exact), exact.carried)
    work = planner.assign(settings.budget, settings.tol, settings.max_seconds)
    seed = settings.seed()
    # With `rng=None` any seed will do, so the checkpoint's own is taken.
    draws = {"method": repr(planner.method), "rng": None if settings.rng is None else seed}
    checkpoint = Checkpoint(settings.checkpoint, lambda: _inputs(planner) | draws)
    run = Run(planner.game, planner.precedence, planner.rule, settings, checkpoint, seed)
    if run.ends.ndim > 1 and not planner.game.several_outputs:
        raise InputError(
            f"The game returned an array of shape {run.ends.shape[1:]} for a coalition. "
            "Return one number."
        )
    run.complete(work)
    return Solution(sampled_valuation(run, planner.method == "auto" and planner.work is None))


def completed(result: Valuation) -> Valuation:
    """The result, unless Ctrl-C cut it short: nothing may be built on half a run."""
    if result.stopped == "interrupted":
        raise KeyboardInterrupt
    return result


def _inputs(planner: Planner) -> dict[str, Any]:
    """What a checkpoint must agree with, by the names that its refusal uses."""
    return {
        **planner.game.identity(),
        "order of the tiers": planner.precedence.rank,
        "only_tiers": planner.precedence.wanted,
        "order_weights": planner.precedence.weights,
        "rule": planner.rule,
    }


def _sum_parts(form: ClosedForm, settings: Settings, checkpoint: Checkpoint) -> Exact:
    """Add the parts in index order. Part of the sum means nothing, so no limit stops it early."""
    layout = [form.name, form.parts]
    stored = checkpoint.state if checkpoint.state.get("layout") == layout else {}
    done: int = stored.get("done", 0)
    total: Any = stored.get("total")

    def save() -> None:
        checkpoint.save({"layout": layout, "done": done, "total": total})

    save()
    n_jobs = settings.n_jobs if form.parts - done > 1 else 1
    with (
        Progress(settings.progress, "parts") as progress,
        worker_pool(_part, form, n_jobs, thread_safe=True) as workers,
        workers.map(range(done, form.parts)) as parts,
    ):
        for part in parts:
            total = (
                np.require(part, requirements=["O", "W"])
                if total is None
                else np.add(total, part, out=total)
            )
            done += 1
            progress.update(done, form.parts)
            if checkpoint.is_due():
                save()
    save()
    return form.finish(total)


def _part(form: ClosedForm, index: int) -> Any:
    return form.part(index)
