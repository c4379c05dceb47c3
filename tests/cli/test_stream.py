"""`apportion stream`, as a nightly job runs it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import apportion as ap

pytestmark = pytest.mark.slow

FIRST = "stream s.npz day0.csv --label label --test test.csv --id name"


def rows(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count).round(3)
    label = np.where(x + rng.normal(size=count) > 0, "yes", "no")
    names = [f"{seed}-{number}" for number in range(count)]
    return pd.DataFrame(
        {"name": names, "x": x, "colour": rng.choice(["red", "blue"], count), "label": label}
    )


DAYS, TEST = [rows(6, seed) for seed in range(3)], rows(20, 9)


def at_once(days, **keywords):
    train, features = pd.concat([DAYS[day] for day in days]), ["x", "colour"]
    tiers = np.repeat(range(len(days)), 6)
    return ap.value_data(
        train[features], train.label, TEST[features], TEST.label, tiers=tiers, **keywords
    )


@pytest.fixture
def command(command):
    TEST.to_csv("test.csv", index=False)
    for day, frame in enumerate(DAYS):
        frame.to_csv(f"day{day}.csv", index=False)
    return command


def start(line, prelude=""):
    code = f"{prelude}\nfrom apportion.cli.app import main\nmain({line.split()!r})"
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("flags", ["", "--model tree", "--model knn-vote --k 3 --rule banzhaf"])
def test_later_calls_need_only_the_file(command, flags):
    from apportion.models.named import named_model

    command(f"{FIRST} {flags}")
    command(f"{FIRST} {flags}".replace("day0", "day1"))
    assert "Batch last takes the score" in command("stream s.npz day2.csv --tier last --out v.csv")
    command("stream s.npz --history all.csv")
    name, *more = flags.split()[1:] or ["knn"]
    model = named_model(name, "classification", k=3 if more else 5)
    wanted = at_once([0, 1, 2], model=model, rule="banzhaf" if more else "shapley").values
    np.testing.assert_allclose(pd.read_csv("all.csv").value, wanted, atol=1e-12)
    np.testing.assert_allclose(pd.read_csv("v.csv").value, wanted[12:], atol=1e-12)
    assert pd.read_csv("v.csv").name.tolist() == DAYS[2].name.tolist()


@pytest.mark.parametrize("naming", ["--id", "--ignore"])
def test_a_batch_counts_once_and_a_rerun_gives_its_values(command, naming):
    command(f"{FIRST} --out first.csv".replace("--id", naming))
    command("stream s.npz day1.csv")
    stored = Path("s.npz").read_bytes()
    assert "has this batch already" in command("stream s.npz day0.csv --out again.csv")
    assert Path("again.csv").read_text() == Path("first.csv").read_text()
    DAYS[0][::-1].to_parquet("shuffled.parquet", index=False)
    assert "in another order" in command("stream s.npz shuffled.parquet")
    assert Path("s.npz").read_bytes() == stored


def test_a_forced_batch_is_undone_with_all_that_it_showed(command):
    for name, frame in ("test", TEST), ("day0", DAYS[0]), ("day1", DAYS[1]):
        frame.assign(label=1 * (frame.label == "yes")).to_csv(f"{name}.csv", index=False)
    rows(20, 5).to_csv("words.csv", index=False)
    command(FIRST)
    assert "give --force" in command("stream s.npz words.csv", status=1)
    command("stream s.npz words.csv --force")
    assert "6 rows in 1 batch" in command("stream s.npz --undo")
    command("stream s.npz day1.csv")
    values = ap.load("s.npz").history().values
    np.testing.assert_allclose(values, at_once([0, 1]).values, atol=1e-12)


def test_other_test_weights_are_refused(command):
    weighted = TEST.assign(w=range(20))
    weighted.to_csv("test.csv", index=False)
    weighted[::-1].to_csv("reversed.csv", index=False)
    weighted.assign(w=weighted.w + 1).to_csv("other.csv", index=False)
    DAYS[2].assign(w=1).to_csv("day2.csv", index=False)
    command(f"{FIRST} --test-weights w")
    for flags in "--test other.csv", "--test other.csv --test-weights w":
        assert "test weights are not those" in command(f"stream s.npz day1.csv {flags}", status=1)
    command("stream s.npz day1.csv --test reversed.csv --test-weights w")
    command("stream s.npz day2.csv")
    wanted = at_once([0, 1, 2], test_weights=range(20)).values
    np.testing.assert_allclose(ap.load("s.npz").history().values, wanted, atol=1e-12)


def test_keep(command):
    command(f"{FIRST} --keep 2")
    stream = ap.load("s.npz")
    values = stream.history().values
    assert sorted(values[stream.kept]) == sorted(values)[-2:]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("s.npz day1.csv --model tree", "began with --model knn"),
        ("s.npz day1.csv --test day2.csv", "not those that the stream began with"),
        ("s.npz day1.csv --out s.npz", "would replace"),
        ("s.npz day1.csv --out v.csv --history v.csv", "would replace"),
        ("s.npz overlap.csv", "already has rows with the ids '0-5'"),
        ("s.npz narrow.csv", "colour"),
        ("s.npz day1.csv --undo", "and no file"),
        ("s.npz --undo", "is the first"),
        ("s.npz --out v.csv", "Name the file to append"),
        ("new.npz day1.csv --label label", "a new stream needs --test"),
        ("day0.csv day1.csv", "ending in .npz"),
    ],
)
def test_refusals_leave_the_stream_as_it_was(command, line, message):
    command(FIRST)
    pd.concat([DAYS[0][5:], DAYS[1]]).to_csv("overlap.csv", index=False)
    DAYS[1].drop(columns="colour").to_csv("narrow.csv", index=False)
    stored = Path("s.npz").read_bytes()
    assert message in command(f"stream {line}", status=1)
    assert Path("s.npz").read_bytes() == stored


def test_a_call_that_dies_while_saving_leaves_no_lock_and_no_damage(command):
    command(FIRST)
    dies_before_the_last_rename = (
        "import os, pathlib\nrename = pathlib.Path.replace\n"
        "pathlib.Path.replace = lambda a, b: os._exit(9) if b.name == 's.npz' else rename(a, b)"
    )
    assert start("stream s.npz day1.csv", dies_before_the_last_rename).wait(60) == 9
    assert len(ap.load("s.npz")) == 1
    command("stream s.npz day1.csv")
    np.testing.assert_allclose(
        ap.load("s.npz").history().values, at_once([0, 1]).values, atol=1e-12
    )


def test_calls_at_once_lose_nothing(command):
    command(FIRST)
    slow = (
        "import time\nfrom apportion.core import storage\nsave = storage.save\n"
        "storage.save = lambda *given: (time.sleep(0.3), save(*given))"
    )
    calls = [start(f"stream s.npz day{day}.csv", slow) for day in (1, 2, 1)]
    assert [call.wait(60) for call in calls] == [0, 0, 0]
    history = ap.load("s.npz").history()
    days = [int(name[0]) for name in history.ids[::6]]
    assert sorted(days) == [0, 1, 2]
    np.testing.assert_allclose(history.values, at_once(days).values, atol=1e-12)
