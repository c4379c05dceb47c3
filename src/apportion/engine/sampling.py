"""The loop: sweep over the tiers, a round of each at a time, until all have stopped."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from apportion.core.arrays import Floats
from apportion.core.errors import InputError
from apportion.core.game import Game
from apportion.core.precedence import Precedence
from apportion.core.rules import Rule
from apportion.core.threads import one_blas_thread
from apportion.engine.checkpoint import Checkpoint
from apportion.engine.pieces import Cutter, evaluate
from apportion.engine.progress import Progress
from apportion.engine.rounds import ChanceJob, Job, ScoreJob, TierJob, made
from apportion.engine.settings import Settings
from apportion.engine.workers import Workers, worker_pool
from apportion.estimators.base import (
    Subproblem,
    require_finite,
)
from apportion.estimators.planner import Assignment, tier_weights


class _OutOfTimeError(Exception):
    pass


class Run:
    """Evaluates what the estimators ask for. Afterwards its attributes hold what was found."""

    def __init__(
        self,
        game: Game,
        precedence: Precedence,
        rule: Rule,
        settings: Settings,
        checkpoint: Checkpoint,
        seed: int,
    ):
        self.game, self.precedence, self.rule = game, precedence, rule
        self.settings, self.checkpoint = settings, checkpoint
        self.seed = checkpoint.state.get("seed", seed)
        self.score_job = ScoreJob(precedence, checkpoint.state.get("scores"))
        self.stored: dict[str, Any] = checkpoint.state.get("tiers", {})
        self.jobs: list[TierJob] = []
        self.cut_short: str | None = None  #: "time" or "interrupted"
        self._probe()

    def complete(self, work: list[Assignment]) -> None:
        """Run until every job has stopped, time is up, or the user interrupts."""
        with Progress(self.settings.progress, "evaluations", self.settings.max_seconds) as progress:
            self._save()
            try:
                shared = self.game, self.precedence.order
                with worker_pool(
                    evaluate, shared, self.settings.n_jobs, thread_safe=False
                ) as workers:
                    self._work(work, workers, progress)
            except KeyboardInterrupt:
                self.cut_short = "interrupted"
            except _OutOfTimeError:
                self.cut_short = "time"
            finally:
                self.checkpoint.note_scratch()
                self._save()

    def _work(self, work: list[Assignment], workers: Workers, progress: Progress) -> None:
        cutter = Cutter(self.game, workers.count)
        self._finish([self.score_job], sum(w.budget for w in work), cutter, workers, progress)
        scores = self.scores
        size = float(np.abs(scores).max())
        if not (size == 0 or 1e-60 < size < 1e60 or all(w.estimator.exact for w in work)):
            raise InputError(
                f"The utility reaches {size:.1e}, which leaves no room to compute its errors. "
                "Rescale it to between 1e-60 and 1e60."
            )
        jobs = [self._job(item, scores) for item in work]
        if self.is_random:
            for job in jobs:
                job.chance = ChanceJob(job)
            chances = [job.chance for job in jobs if job.chance]
            self._finish(chances, sum(w.budget for w in work), cutter, workers, progress)
        self.jobs = jobs
        samplers_first = sorted(self.jobs, key=lambda job: job.estimator.exact)
        self._finish(samplers_first, 0, cutter, workers, progress)

    def _finish(
        self,
        jobs: Sequence[Job],
        later: float,
        cutter: Cutter,
        workers: Workers,
        progress: Progress,
    ) -> None:
        """Run these jobs to their end. `later` evaluations will follow them."""
        done = self.evaluations + sum(job.received for job in jobs)
        while jobs := [job for job in jobs if job.plan()]:
            total = done + later + sum(job.budget - job.tally.spent - job.received for job in jobs)
            with workers.map(cutter.tasks(jobs)) as tasks:
                for answers in tasks:
                    for answer in answers:
                        jobs[answer.job].receive(answer.utilities, answer.events)
                        done += made(answer.utilities)
                    cutter.time(answers)
                    progress.update(done, total)
                    if self.checkpoint.is_due():
                        self._save()
                    if time.monotonic() >= progress.deadline:
                        raise _OutOfTimeError

    def _probe(self) -> None:
        """Evaluate nobody and everybody here, so that a broken game fails before any sampling."""
        # Where the order matters, no score is taken for known, and the errors cover chance too.
        self.is_random = not self.game.order_matters and self.game.is_random()
        self.game.take_events()
        with one_blas_thread():
            ends = self.game.prefixes(self.precedence.order, np.array([0, self.game.n]))
        self.ends = self.checkpoint.state.get("ends", require_finite(ends, 2))
        self.probe_events = self.game.take_events()
        self.checkpoint.note_scratch()

    @property
    def scores(self) -> Floats:
        """The utility of nobody, then with each further tier."""
        return np.array([self.ends[0], *self.score_job.tally.state["scores"], self.ends[1]])

    @property
    def evaluations(self) -> int:
        """Those that the result rests on."""
        return 2 + sum(job.tally.spent for job in (self.score_job, *self.jobs))

    @property
    def events(self) -> Counter[str]:
        """What happened during those evaluations."""
        events = self.probe_events.copy()
        for job in self.score_job, *self.jobs:
            events.update(job.tally.events)
        return events

    def _job(self, work: Assignment, scores: Floats) -> TierJob:
        start, stop = self.precedence.bounds[[work.first, work.last + 1]].tolist()
        order = self.precedence.order[start:stop]
        problem = Subproblem(
            players=work.players,
            empty=scores[work.first],
            full=scores[work.last + 1],
            rule=self.rule,
            weights=tier_weights(self.precedence, work.first, work.last),
            ranks=self.precedence.rank[order] if self.game.order_matters else None,
        )
        stored = self.stored.get(_key(work))
        return TierJob(work, (start, stop), problem, self.seed, self.settings.tol, stored)

    def _save(self) -> None:
        if self.checkpoint.path is not None:
            tiers = self.stored | {_key(job.work): job.tally.stored() for job in self.jobs}
            scores = self.score_job.tally.stored()
            self.checkpoint.save(
                {"seed": self.seed, "ends": self.ends, "scores": scores, "tiers": tiers}
            )


def _key(work: Assignment) -> str:
    """A larger budget may let `auto` enumerate a tier that it sampled before."""
    return f"{work.first} {work.estimator.name}"
