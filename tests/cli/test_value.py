"""`apportion value`, as a user runs it."""

import errno
import json
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

import apportion as ap

FEATURES = ["x", "colour"]
OTHERS = ["name", "source", "day", "vendor", "weight"]


def rows(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count) * 50
    columns = {
        "name": [f"{number:03}" for number in range(count)],
        "x": x,
        "colour": rng.choice(["red", "NA"], count),
        "source": rng.choice(["old", "new"], count),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, count), "D"),
        "vendor": rng.choice(["[bold]a", "=b", "07"], count),
        "weight": rng.integers(1, 4, count),
        "label": np.where(x + rng.normal(size=count) * 30 > 0, "yes", "no"),
    }
    return pd.DataFrame(columns)


TRAIN, TEST = rows(40, 0), rows(20, 1)


def library(**keywords):
    return ap.value_data(TRAIN[FEATURES], TRAIN.label, TEST[FEATURES], TEST.label, **keywords)


@pytest.fixture
def command(command):
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    return command


@pytest.fixture
def value(command):
    def value(flags="", status=0):
        unused = ",".join(name for name in OTHERS if name not in flags.split())
        line = f"value train.csv --label label --test test.csv --ignore {unused} {flags}"
        return command(line, status)

    return value


SAME = {
    "": {},
    "--k 3 --metric manhattan --no-scale": {"model": ap.KNN(3, "manhattan"), "scale": False},
    "--tier source --tier-order old,new --only-tiers new": {
        "tiers": TRAIN.source,
        "tier_order": ["old", "new"],
        "only_tiers": ["new"],
    },
    "--tier day --tier-period month": {"tiers": TRAIN.day, "tier_period": "month"},
    "--tier day": {"tiers": TRAIN.day},
    "--test-weights weight": {"test_weights": TEST.weight},
    "--test-weights balanced": {"test_weights": "balanced"},
    "--order-weights weight --budget 400": {"order_weights": TRAIN.weight, "budget": 400},
    "--rule beta:16,1": {"rule": ap.Beta(16, 1)},
    "--method permutation --budget 200 --seed 3": {
        "method": "permutation",
        "budget": 200,
        "rng": 3,
    },
    "--group vendor --model tree --scoring roc_auc --empty-score 0.4": {
        "groups": TRAIN.vendor,
        "model": DecisionTreeClassifier(),
        "scoring": "roc_auc",
        "empty_score": 0.4,
        "scale": True,
    },
}


@pytest.mark.parametrize("flags", SAME)
def test_flags_mean_what_the_keywords_mean(value, flags):
    value(f"{flags} --out run.npz")
    np.testing.assert_allclose(ap.load("run.npz").values, library(**SAME[flags]).values, atol=1e-12)


def test_a_continuous_label_gets_the_regressor(command):
    ignored = ",".join(OTHERS[:3] + OTHERS[4:])
    flags = f"--test test.csv --ignore {ignored} --group vendor --model tree"
    assert "DecisionTreeRegressor" in command(f"value train.csv --label x {flags}").out


def test_output_has_a_row_per_player_in_input_order(value):
    value("--id name --out v.json")
    written = json.loads(Path("v.json").read_text())
    assert [row["name"] for row in written] == TRAIN.name.tolist()
    assert [row["value"] for row in written] == pytest.approx(library().values, abs=1e-15)
    value("--out v.csv")
    assert pd.read_csv("v.csv")["line"].tolist() == list(range(2, 42))


def test_arrays_are_used_as_given(command):
    X, y = np.random.default_rng(0).normal(size=(30, 2)) * [1, 100], np.arange(30) % 2
    np.savez("a.npz", X_train=X[:20], y_train=y[:20], X_test=X[20:], y_test=y[20:], t=y[:20])
    command("value a.npz --tier t --out v.parquet")
    expected = ap.value_data(X[:20], y[:20], X[20:], y[20:], tiers=y[:20])
    assert pd.read_parquet("v.parquet")["value"].tolist() == expected.values.tolist()


def test_the_summary_shows_gains_and_users_text_as_it_is(value):
    shown = value("--group vendor --tier source --tier-order old,new").out
    gain = library(tiers=TRAIN.source, tier_order=["old", "new"]).by_tier().gain["new"]
    assert f"{gain:+.4g}" in shown
    assert "[bold]a" in shown


def test_the_summary_stays_short_with_many_tiers(command):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10_000, 2)), rng.integers(0, 2, 10_000)
    np.savez("a.npz", X=X, y=y, X_test=X[:5] + 1, y_test=y[:5], t=np.arange(10_000))
    shown = command("value a.npz --tier t").out
    assert "(9,988 more)" in shown
    assert len(shown.splitlines()) < 45


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tier source", "--tier-order"),
        ("--id nmae", "Did you mean 'name'"),
        ("--test nowhere.csv", "nowhere.csv does not exist"),
        ("--out test.csv", "would replace test.csv"),
        ("--out a.npz --checkpoint a.npz", "would replace a.npz"),
        ("--checkpoint train.csv", "train.csv"),
        ("--rule beta:1", "beta:16,1"),
        ("--model tre", "'tree'"),
        ("--model tree --k 3", "Leave out --k"),
        ("--encoding klingon", "--encoding klingon is unknown"),
    ],
)
def test_a_mistake_is_one_message(value, flags, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = value(flags, status=1)
    assert printed.err.startswith("Error: ")
    assert message in printed.err
    assert not printed.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_disk_keeps_the_summary(value, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    printed = value("--out v.csv", status=1)
    assert "v.csv" in printed.err
    assert "No space left on device" in printed.err
    assert "Lowest and highest" in printed.out
    assert sorted(path.name for path in Path().iterdir()) == ["test.csv", "train.csv"]


def failing(monkeypatch, error, after):
    fits = iter(range(after))

    class Failing(DummyClassifier):
        def fit(self, X, y):
            if next(fits, None) is None:
                raise error
            return super().fit(X, y)

    monkeypatch.setattr("apportion.cli.arguments.named_model", lambda *_: Failing())


def test_a_models_own_error_is_one_message(value, monkeypatch):
    failing(monkeypatch, RuntimeError("out of luck"), after=0)
    message = value("--model tree", status=1).err
    assert "out of luck" in message
    assert "Traceback" not in message


def test_ctrl_c_writes_the_partial_result(value, monkeypatch):
    failing(monkeypatch, KeyboardInterrupt(), after=0)
    assert value("--model tree --out v.csv", status=130).err == "Interrupted.\n"
    assert not Path("v.csv").exists()
    failing(monkeypatch, KeyboardInterrupt(), after=1000)
    assert "interrupted" in value("--model tree --budget 5000 --out v.csv", status=130).out
    assert pd.read_csv("v.csv")["value"].notna().sum() == len(TRAIN)


def test_a_scheduler_does_the_work(value):
    distributed = pytest.importorskip("distributed")
    flags = "--method permutation --budget 400"
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        value(f"--scheduler {cluster.scheduler_address} {flags} --out run.npz")
        assert cluster.workers[0].state.executed_count > 0
    alone = library(method="permutation", budget=400)
    np.testing.assert_array_equal(ap.load("run.npz").values, alone.values)


def test_a_scheduler_that_does_not_answer(value, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("apportion.cli.arguments._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        printed = value(f"--scheduler 127.0.0.1:{deaf.getsockname()[1]}", status=1)
    assert "No Dask scheduler answers" in printed.err


@pytest.mark.slow
def test_raw_adult(command, paper_data):
    Path("adult.csv.gz").symlink_to(paper_data / "adult.csv.gz")
    flags = "--label income --ignore split --test-rows 200 --out v.csv"
    assert "'>50K.'" in command(f"value adult.csv.gz {flags}").out
    assert len(pd.read_csv("v.csv")) == 48_842
