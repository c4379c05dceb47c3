"""From a game and parsed options to a result: the path that every task takes.

Run a closed form: add up its parts, in index order wherever they were computed.
"""

from typing import Any

import numpy as np

from apportion.core.errors import InputError
from apportion.core.game import ClosedForm, Exact, Game
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.core.rules import Rule
from apportion.engine.checkpoint import Checkpoint
from apportion.engine.outcome import exact_valuation, findings
from apportion.engine.progress import Progress
from apportion.engine.sampling import Run
from apportion.engine.settings import Settings
from apportion.engine.workers import worker_pool
from apportion.estimators.auto import Planner
from apportion.estimators.methods import parse_method, require_meaning


def solve(
    game: Game, precedence: Precedence, rule: Rule, method: Any, settings: Settings
) -> Valuation:
    """Value the wanted tiers by `method`: a name, or an object from `apportion.estimators`."""
    method = parse_method(method)
    require_meaning(game, precedence, rule, method)
    planner = Planner(game, precedence, rule, method)
    form = game.closed_form(precedence, rule) if isinstance(method, str) else None
    if form is None or not planner.prefers(form):
        return Valuation(**sample(planner, settings))
    checkpoint = Checkpoint(settings.checkpoint, lambda: _inputs(planner) | {"method": form.name})
    return exact_valuation(game, precedence, rule, form.name, sum_parts(form, settings, checkpoint))


def sample(
    planner: Planner, settings: Settings, *, several_outputs: bool = False
) -> dict[str, Any]:
    """Evaluate coalitions as the planner assigns them, and give the fields of a `Valuation`."""
    work = planner.assign(settings.budget, settings.tol, settings.max_seconds)
    seed = settings.seed()
    # With `rng=None` any seed will do, so the checkpoint's own is taken.
    draws = {"method": repr(planner.method), "rng": None if settings.rng is None else seed}
    checkpoint = Checkpoint(settings.checkpoint, lambda: _inputs(planner) | draws)
    run = Run(planner.game, planner.precedence, planner.rule, settings, checkpoint, seed)
    if run.ends.ndim > 1 and not several_outputs:
        raise InputError(
            f"The game returned an array of shape {run.ends.shape[1:]} for a coalition. "
            "Return one number."
        )
    run.complete(work)
    return findings(run, chosen=planner.method == "auto")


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


def sum_parts(form: ClosedForm, settings: Settings, checkpoint: Checkpoint) -> Exact:
    """The form's values. Part of the sum means nothing, so no limit stops it early."""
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
