import functools
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import apportion as ap
from apportion.core.game import Exact
from apportion.engine import checkpoint
from apportion.engine.checkpoint import fingerprints


class Fragile(ap.Game):
    """Counts its calls, and is interrupted at one of them."""

    def __init__(self, fails_at=None):
        super().__init__(self.worth, 30)
        self.calls, self.fails_at, self.events = 0, fails_at, Counter()

    def worth(self, members):
        self.calls += 1
        if self.calls == self.fails_at:
            raise KeyboardInterrupt
        self.events["coalitions were odd"] += len(members) % 2
        return np.sqrt(members.sum())

    def take_events(self):
        events, self.events = self.events, Counter()
        return +events

    def identity(self):
        return {}


@pytest.mark.parametrize("method", ["auto", "permutation", "tmc", "kernel"])
def test_ctrl_c_gives_a_partial_result_and_rerunning_gives_the_whole(method, tmp_path):
    keywords = {"method": method, "budget": 2_000, "tiers": np.arange(30) // 13}
    whole = ap.shapley(Fragile(), **keywords)
    partial = ap.shapley(Fragile(fails_at=1_234), checkpoint=tmp_path / "run", **keywords)
    assert partial.stopped == "interrupted"
    assert np.isfinite(partial.values).all()
    resumed = ap.shapley(game := Fragile(), checkpoint=tmp_path / "run", **keywords)
    np.testing.assert_equal(resumed.state(), whole.state())
    assert game.calls < 900
    assert f"{whole.counts['coalitions were odd']:,} coalitions were odd." in whole.notes


def test_ctrl_c_before_any_estimate_is_passed_on():
    with pytest.raises(KeyboardInterrupt):
        ap.shapley(Fragile(fails_at=10))


SCRIPT = """
import os, sys, numpy as np, apportion as ap
from apportion.engine import checkpoint
checkpoint._LEAST_PAUSE = checkpoint._WORK_PER_SAVE = 0
worth, calls = np.linspace(0, 1, 25), [0]
def utility(members):
    calls[0] += 1
    if calls[0] == int(os.environ["KILL_AT"]):
        os.kill(os.getpid(), 9)
    return np.sqrt(sum(worth[member] for member in members))
ap.shapley(ap.Game(utility, 25), budget=1_000, checkpoint=sys.argv[1]).save("result.npz")
print(calls[0])
"""


def test_rerunning_after_kill_9_gives_the_uninterrupted_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(file, kill_at):
        monkeypatch.setenv("KILL_AT", str(kill_at))
        return subprocess.run([sys.executable, "-c", SCRIPT, file], capture_output=True, text=True)

    run("whole", 0)
    whole = ap.load("result.npz")
    assert run("killed", 700).returncode != 0
    assert int(run("killed", 0).stdout) < 400
    np.testing.assert_equal(ap.load("result.npz").state(), whole.state())


def closing_over(worth, power=1):
    return ap.Game(lambda members: worth[members].sum() ** power, 20)


@pytest.mark.parametrize(
    ("game", "keywords", "named"),
    [
        (closing_over(np.arange(20.0) + 1), {}, r"utility \(worth\)"),
        (closing_over(np.arange(20.0), 2), {}, r"utility \(power\)"),
        (ap.Game(lambda members: 0.0, 20), {}, "utility"),
        (None, {"rng": 1}, "rng"),
        (None, {"rule": "banzhaf"}, "rule"),
        (None, {"method": "permutation"}, "method"),
        (None, {"tiers": np.arange(20) // 18}, "only_tiers, order of the tiers"),
    ],
)
def test_a_change_is_refused_by_name(game, keywords, named, tmp_path):
    same = {"budget": 100, "checkpoint": tmp_path / "run"}
    ap.shapley(closing_over(np.arange(20.0)), **same)
    with pytest.raises(ap.InputError, match=f"Changed since then: {named}\\. "):
        ap.shapley(game or closing_over(np.arange(20.0)), **same | keywords)


def test_a_cache_or_a_refitted_model_is_no_change_but_its_settings_are(tmp_path):
    frame, model, cache = pd.DataFrame({"x": np.arange(4.0), "name": list("abcd")}), Ridge(), {}

    def utility(members):
        rows = frame.iloc[[0, *members]]
        return cache.setdefault(str(members), model.fit(rows[["x"]], rows.x).coef_[0])

    def run():
        return ap.shapley(ap.Game(utility, 4), checkpoint=tmp_path / "run").values

    np.testing.assert_array_equal(run(), run())
    model.set_params(alpha=2)
    with pytest.raises(ap.InputError, match=r"utility \(model.alpha\)"):
        run()


@pytest.mark.parametrize(
    "make",
    [
        lambda n: functools.partial(np.add, n),
        lambda n: functools.cache(lambda: n),
        lambda n: pd.DataFrame({"text": ["a", str(n)]}),
        lambda n: {frozenset({n, "a"}): [object, n]},
        lambda n: np.random.default_rng(n),
        lambda n: np.array([n], dtype="datetime64[D]"),
    ],
)
def test_fingerprints_follow_content(make):
    one, again, other = (fingerprints({"thing": make(n)}) for n in (1, 1, 2))
    assert one == again != other


def test_a_fresh_seed_is_kept_for_the_rest_of_the_run(tmp_path):
    ap.shapley(Fragile(), rng=None, budget=200, checkpoint=tmp_path / "one")
    (tmp_path / "two").write_bytes((tmp_path / "one").read_bytes())
    one, two = (
        ap.shapley(Fragile(), rng=None, budget=400, checkpoint=tmp_path / f) for f in ("one", "two")
    )
    np.testing.assert_array_equal(one.values, two.values)


def test_another_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "data.csv").write_text("x,y\n")
    with pytest.raises(ap.InputError, match="not saved by apportion"):
        ap.shapley(Fragile(), checkpoint=path)
    assert path.read_text() == "x,y\n"


def test_a_closed_form_continues_from_its_last_saved_part(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint.Checkpoint, "is_due", lambda self: True)
    computed = []

    class Formula:
        name, parts, cost = "formula", 9, 0.0

        def part(self, index):
            computed.append(index)
            if len(computed) == 6:
                raise KeyboardInterrupt
            return np.full(30, float(index))

        def finish(self, total):
            return Exact(total, np.zeros(2))

    game = Fragile()
    game.closed_form = lambda precedence, rule: Formula()
    with pytest.raises(KeyboardInterrupt):
        ap.shapley(game, n_jobs=1, checkpoint=tmp_path / "run")
    assert (ap.shapley(game, n_jobs=1, checkpoint=tmp_path / "run").values == 36).all()
    assert computed == [0, 1, 2, 3, 4, 5, 5, 6, 7, 8]
