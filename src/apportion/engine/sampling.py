"""The loop: sweep over the tiers, a round of each at a time, until all have stopped.

Each sweep is cut into tasks for the workers, and their answers go back to the jobs in order.
Workers wait for each other only before a sweep that cannot be planned without the last one.
"""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError
from apportion.core.game import Game, Given
from apportion.core.threads import one_blas_thread
from apportion.engine.checkpoint import Checkpoint
from apportion.engine.progress import Progress
from apportion.engine.rounds import ChanceJob, Job, ScoreJob, TierJob, count_evaluated
from apportion.engine.settings import Settings
from apportion.engine.workers import Answers, Workers, worker_pool
from apportion.estimators.base import Draws, Subproblem, most_draws, one_by_one, require_finite
from apportion.estimators.by_size import BySize
from apportion.estimators.planner import Assignment, Planner, tier_weights

_TASK_SECONDS = 0.2
_TAIL_SECONDS = 0.6  #: for each worker
_SHORTEST_TASK = 0.012  #: seconds; handing a task to a worker takes about a millisecond
_GRAIN_SECONDS = 0.005
_GRAINS_UNSTATED = 8  #: per round, at least, when a game does not state its costs


class Run:
    """Evaluates what the estimators ask for. Afterwards its attributes hold what was found."""

    def __init__(self, planner: Planner, settings: Settings, checkpoint: Checkpoint, seed: int):
        self.game, self.precedence, self.rule = planner.game, planner.precedence, planner.rule
        self.settings, self.checkpoint = settings, checkpoint
        self.seed = checkpoint.state.get("seed", seed)
        self.score_job = ScoreJob(self.precedence, checkpoint.state.get("scores"))
        self.stored: dict[str, Any] = checkpoint.state.get("tiers", {})
        self.jobs: list[TierJob] = []
        self.cut_short: str | None = None  #: "time" or "interrupted"
        self._probe()

    def complete(self, work: list[Assignment]) -> None:
        """Run until every job has stopped, time is up, or the user interrupts."""
        shared, n_jobs = (self.game, self.precedence.order), self.settings.n_jobs
        pool = worker_pool(evaluate, shared, n_jobs, thread_safe=self.game.thread_safe)
        with Progress(self.settings.progress, "evaluations", self.settings.max_seconds) as progress:
            self._save()
            try:
                with pool as workers:
                    self._work(work, Dispatcher(self.game, workers), progress)
            except KeyboardInterrupt:
                self.cut_short = "interrupted"
            except _OutOfTimeError:
                self.cut_short = "time"
            finally:
                self.checkpoint.note_scratch()
                self._save()

    def _work(self, work: list[Assignment], dispatcher: Dispatcher, progress: Progress) -> None:
        budget = sum(item.budget for item in work)
        self._finish([self.score_job], budget, dispatcher, progress)
        scores = self.scores
        size = float(np.abs(scores).max())
        if not (size == 0 or 1e-60 < size < 1e60 or all(w.estimator.exact for w in work)):
            raise InputError(
                f"The utility reaches {size:.1e}, which leaves no room to compute its errors. "
                "Rescale it to between 1e-60 and 1e60."
            )
        jobs = [self._job(self._as_begun(item), scores) for item in work]
        if self.is_random:
            for job in jobs:
                job.chance = ChanceJob(job)
            chances = [job.chance for job in jobs if job.chance]
            self._finish(chances, budget, dispatcher, progress)
        self.jobs = jobs
        samplers_first = sorted(self.jobs, key=lambda job: job.estimator.exact)
        self._finish(samplers_first, 0, dispatcher, progress)

    def _finish(
        self, jobs: Sequence[Job], later: float, dispatcher: Dispatcher, progress: Progress
    ) -> None:
        """Run these jobs to their end. `later` evaluations will follow them."""
        done = self.evaluations + sum(job.received for job in jobs)
        while jobs := [job for job in jobs if job.plan()]:
            total = done + later + sum(job.budget - job.tally.spent - job.received for job in jobs)
            with closing(dispatcher.answers(jobs)) as tasks:
                for answers in tasks:
                    for answer in answers:
                        jobs[answer.job].receive(answer.utilities, answer.events)
                        done += count_evaluated(answer.utilities)
                    dispatcher.time(answers)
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
        if self.ends.ndim > 1 and not self.game.several_outputs:
            raise InputError(
                f"The game returned an array of shape {self.ends.shape[1:]} for a coalition. "
                "Return one number."
            )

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

    def _as_begun(self, work: Assignment) -> Assignment:
        """A tier that a checkpoint began by size goes on so, where `auto` would now take "odd"."""
        by_size = replace(work, estimator=BySize())
        return by_size if work.estimator.name == "odd" and _key(by_size) in self.stored else work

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


class Dispatcher:
    """Sizes tasks by the clock, but the calls of the game by its stated costs alone.

    A vectorised game may round differently in another batch, so its batches must be the same
    for any number of workers and after any interruption.
    """

    def __init__(self, game: Game, workers: Workers):
        self.game, self.workers = game, workers
        self.pace = _TASK_SECONDS  #: seconds per evaluation, lately

    def answers(self, jobs: list[Job]) -> Answers:
        """The answers to what remains of the jobs' rounds, some at a time, in order."""
        # Taken now, as another thread may draw the tasks while the jobs receive answers.
        rounds = deque(
            Round(at, job.span, job.draws, job.received) for at, job in enumerate(jobs) if job.draws
        )
        if self.workers.count > 1:
            rounds += self._ahead(jobs)
        tail: list[Answer] = []
        with self.workers.map(self._tasks(rounds)) as found:
            for answers in found:
                if answers[0].in_tail:
                    tail[:0] = answers
                else:
                    yield answers
        if tail:
            yield tail

    def _ahead(self, jobs: list[Job]) -> Iterator[Round]:
        """Give the jobs further rounds: as many to each, so that none starves if time runs out."""
        room = most_draws(self.game.n)
        for sweep in zip(*(job.foreseen() for job in jobs), strict=False):
            if (room := room - sum(map(len, sweep))) < 0:
                return
            for at, (job, draws) in enumerate(zip(jobs, sweep, strict=True)):
                job.later = [*job.later, draws]
                yield Round(at, job.span, draws, 0)

    def time(self, answers: list[Answer]) -> None:
        """Learn the pace. It falls only by steps, as small coalitions can be far quicker."""
        pace = sum(a.seconds for a in answers) / sum(len(a.utilities) for a in answers)
        self.pace = max(pace, self.pace / 4, 1e-9)

    def _tasks(self, rounds: deque[Round]) -> Iterator[list[Piece]]:
        """Tasks of equal length, and then the tail, which is cut into growing ones and reversed.

        So the workers finish together, on the shortest tasks and the smallest coalitions.
        """
        left, count = sum(len(draws) - start for _, _, draws, start in rounds), self.workers.count
        while rounds and (count == 1 or left * self.pace > count * _TAIL_SECONDS):
            yield (task := self._cut(rounds, _TASK_SECONDS / self.pace, in_tail=False))
            left -= sum(len(piece.draws) for piece in task)
        tail, done = [], 0
        while rounds:
            # Half a worker's share, as the last coalitions can cost twice the mean.
            room = max(_SHORTEST_TASK / self.pace, done / (2 * count))
            tail.append(task := self._cut(rounds, room, in_tail=True))
            done += sum(len(piece.draws) for piece in task)
        yield from reversed(tail)

    def _cut(self, rounds: deque[Round], room: float, in_tail: bool) -> list[Piece]:
        """Take about `room` evaluations off the front."""
        task: list[Piece] = []
        while rounds:
            job, span, draws, start = first = rounds.popleft()
            unit, grain = self._grains(draws)
            stop = min(start + max(int(room / unit), 1) * unit, len(draws))
            task.append(Piece(job, span, draws.cut(start, stop), grain, in_tail))
            if stop < len(draws):
                rounds.appendleft(first._replace(start=stop))
            if (room := room - (stop - start)) < unit:
                break
        return task

    def _grains(self, draws: Draws) -> tuple[int, int]:
        """What cuts must be multiples of, and the evaluations per call."""
        together, most = draws.together(self.game), most_draws(self.game.n)
        if one_by_one(self.game):
            return together, max(most // together, 1) * together
        most = min(most, int(_GRAIN_SECONDS / self.game.costs.coalition))
        if self.game.costs == Game.costs:
            most = min(most, len(draws) // _GRAINS_UNSTATED)
        grain = max(most // together, 1) * together
        return grain, grain


class Round(NamedTuple):
    """What remains of one job's round."""

    job: int
    span: tuple[int, int] | None
    draws: Draws
    start: int


@dataclass(frozen=True, eq=False)
class Piece:
    """Part of one job's round."""

    job: int
    span: tuple[int, int] | None
    draws: Draws
    grain: int  #: evaluations per call of the game
    in_tail: bool  #: whether it is handed out before the pieces that precede it


@dataclass(frozen=True, eq=False)
class Answer:
    """What a worker found for one piece."""

    job: int
    utilities: Floats
    events: Counter[str]
    seconds: float
    in_tail: bool


def evaluate(shared: tuple[Game, Ints], task: list[Piece]) -> list[Answer]:
    """Do one task. `shared` holds the game, and its players tier by tier."""
    game, order = shared
    answers = []
    for piece in task:
        started, draws, played = time.perf_counter(), piece.draws, game
        if piece.span is not None and (piece.span != (0, game.n) or (np.diff(order) < 0).any()):
            played = Given(game, order[slice(*piece.span)], order[: piece.span[0]])
        calls = range(0, len(draws), piece.grain)
        cuts = (draws.cut(start, min(start + piece.grain, len(draws))) for start in calls)
        utilities = np.concatenate([_utilities(cut, played) for cut in cuts])
        seconds = time.perf_counter() - started
        answers.append(Answer(piece.job, utilities, game.take_events(), seconds, piece.in_tail))
    return answers


def _utilities(draws: Draws, game: Game) -> Floats:
    utilities = draws.evaluate(game)
    return utilities if draws.may_skip else require_finite(utilities, len(draws))


def _key(work: Assignment) -> str:
    """A larger budget may let `auto` enumerate a tier that it sampled before."""
    return f"{work.first} {work.estimator.name}"


class _OutOfTimeError(Exception):
    pass
