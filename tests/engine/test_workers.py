"""The same result from one worker, from processes, from threads and from a Dask cluster."""

import os
import threading
from collections import Counter

import joblib
import numpy as np
import pytest

import apportion as ap
from apportion.core.game import Exact
from apportion.engine.rounds import Job, Tally
from apportion.engine.sampling import Dispatcher, evaluate
from apportion.engine.workers import Workers, worker_pool
from apportion.estimators import Coalitions

RUN = {"budget": 600, "tiers": np.arange(40) // 18}


def logged_game(folder=None, fatal_call=None):
    """A game that leaves a line for each process it reaches, and can kill one of them once."""
    home = os.getpid()

    class Logged(ap.Game):
        def __init__(self):
            super().__init__(self.worth, 40)
            self.worths, self.calls, self.events = np.linspace(0, 1, 20_000), 0, Counter()

        def __setstate__(self, state):
            vars(self).update(state)
            if folder:
                with (folder / "arrivals").open("a") as file:
                    print(os.getpid(), file=file)

        def worth(self, members):
            self.calls += 1
            if self.calls == fatal_call and os.getpid() != home:
                try:
                    (folder / "killed").touch(exist_ok=False)
                    os.kill(os.getpid(), 9)
                except FileExistsError:
                    pass
            self.events["coalitions were seen"] += 1
            return np.sqrt(self.worths[members].sum())

        def take_events(self):
            events, self.events = self.events, Counter()
            return events

    return Logged()


def summed_game():
    class Formula:
        name, parts, cost = "formula", 40, 0.0

        def part(self, index):
            return np.random.default_rng(index).lognormal(sigma=9, size=5)

        def finish(self, total):
            return Exact(total, np.zeros(2))

    game = ap.Game(len, 5)
    game.closed_form = lambda precedence, rule: Formula()
    return game


def arrivals(folder):
    return Counter((folder / "arrivals").read_text().split())


@pytest.mark.parametrize("backend", ["loky", "threading"])
@pytest.mark.parametrize("method", ["auto", "permutation"])
def test_two_workers_give_the_result_of_one(method, backend, tmp_path):
    with joblib.parallel_config(backend=backend):
        two = ap.shapley(logged_game(tmp_path), method=method, n_jobs=2, **RUN)
    np.testing.assert_equal(two.state(), ap.shapley(logged_game(), method=method, **RUN).state())
    assert two.counts == {"coalitions were seen": two.evaluations}
    assert backend == "threading" or set(arrivals(tmp_path).values()) == {1}


@pytest.mark.parametrize("pace", [1e-4, 1e-2])
def test_workers_end_a_round_on_its_smallest_tasks_and_answers_keep_their_order(pace):
    handed_out, game = [], ap.Game(len, 200)

    def answer(tasks):
        for task in tasks:
            handed_out.append(task[0].draws.masks.sum(axis=1))
            yield evaluate((game, np.arange(200)), task)

    job, dispatcher = Job(), Dispatcher(game, Workers(2, answer))
    job.draws, job.tally, dispatcher.pace = Coalitions(np.tri(200, dtype=bool)), Tally({}), pace
    found = [one.utilities for some in dispatcher.answers([job]) for one in some]
    assert np.array_equal(np.concatenate(found), np.arange(1, 201))
    assert handed_out[-1].max() < handed_out[-2].min()
    assert len(handed_out[-1]) * pace <= 0.012


def airport(players):
    return ap.games.Airport(np.random.default_rng(0).random(players))


@pytest.mark.parametrize("players", [7, 33, 150])
@pytest.mark.parametrize("method", ["by_size", "permutation", "tmc"])
def test_rounds_planned_ahead_are_those_of_one_worker(method, players):
    def run(n_jobs):
        tiers = np.arange(2 * players + 9) // (players + 9)
        with joblib.parallel_config(backend="threading"):
            game = airport(len(tiers))
            return ap.shapley(game, method=method, tiers=tiers, budget=1500, n_jobs=n_jobs, rng=0)

    alone, together = run(1), run(3)
    assert alone.evaluations == together.evaluations
    assert np.array_equal(alone.values, together.values)
    assert np.array_equal(alone.stderr, together.stderr)


@pytest.mark.parametrize(("method", "most"), [("by_size", 8), ("permutation", 1)])
def test_workers_seldom_wait_for_each_other(method, most, monkeypatch):
    waits, answers = [], Dispatcher.answers
    monkeypatch.setattr(Dispatcher, "answers", lambda *call: waits.append(1) or answers(*call))
    with joblib.parallel_config(backend="threading"):
        for n_jobs in 1, 2:
            waits.clear()
            players = {"by_size": 500, "permutation": 20}[method]
            ap.shapley(airport(players), method=method, budget=2000, n_jobs=n_jobs)
            assert len(waits) > 30 if n_jobs == 1 else len(waits) <= most


def test_a_subclass_with_its_own_plan_sees_every_round():
    class Watchful(ap.estimators.Permutation):
        def plan(self, problem, state, rng):
            return super().plan(problem, state, np.random.default_rng(state["mean"].argmax()))

    with joblib.parallel_config(backend="threading"):
        run = {"method": Watchful(), "budget": 400}
        alone, together = (ap.shapley(airport(20), n_jobs=n, **run).values for n in (1, 2))
    assert np.array_equal(alone, together)


def test_a_run_that_planned_ahead_continues_as_a_longer_one(tmp_path):
    run = {"method": "by_size", "rng": 0}
    with joblib.parallel_config(backend="threading"):
        for budget in 200, 400, 900:
            continued = ap.shapley(
                airport(300), budget=budget, n_jobs=2, checkpoint=tmp_path / "run.npz", **run
            )
    assert np.array_equal(continued.values, ap.shapley(airport(300), budget=900, **run).values)


def test_by_default_the_utility_stays_in_the_calling_thread():
    threads = set()
    ap.shapley(ap.Game(lambda members: threads.add(threading.get_ident()) or 0, 8))
    assert threads == {threading.get_ident()}


def test_a_game_that_cannot_travel_is_refused():
    lock = threading.Lock()
    with pytest.raises(ap.InputError, match="n_jobs=1"):
        ap.shapley(ap.Game(lambda members: lock.locked(), 8), n_jobs=2)


def test_a_worker_s_error_is_raised_as_it_is():
    with pytest.raises(ZeroDivisionError):
        ap.shapley(ap.Game(lambda members: 1 / (len(members) - 3), 8), n_jobs=2)


def test_parts_are_summed_in_index_order():
    one, three = (ap.shapley(summed_game(), n_jobs=n_jobs).values for n_jobs in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_few_parts_are_in_flight():
    begun = []
    with (
        worker_pool(lambda _, index: begun.append(index), None, 2, thread_safe=True) as workers,
        workers.map(range(100)) as answers,
    ):
        assert max(len(begun) - taken for taken, _ in enumerate(answers)) <= 4


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as local,
        distributed.Client(local) as client,
    ):
        yield client


def tasks_done(cluster):
    return sum(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.slow
def test_dask_gives_exact_nearest_neighbour_values(cluster):
    rng = np.random.default_rng(0)
    X, y = rng.random((8_000, 3)), rng.integers(2, size=8_000)
    data, before = (X[:6_000], y[:6_000], X[6_000:], y[6_000:]), tasks_done(cluster)
    with joblib.parallel_config(backend="dask"):
        found = ap.value_data(*data)
    assert tasks_done(cluster) - before > 1
    np.testing.assert_array_equal(found.values, ap.value_data(*data).values)


@pytest.mark.slow
def test_dask_ships_the_game_once_a_worker_and_survives_the_loss_of_one(cluster, tmp_path):
    with joblib.parallel_config(backend="dask"):
        found = ap.shapley(logged_game(tmp_path, fatal_call=150), **RUN)
    assert (tmp_path / "killed").exists()
    assert set(arrivals(tmp_path).values()) == {1}
    np.testing.assert_equal(found.state(), ap.shapley(logged_game(), **RUN).state())
