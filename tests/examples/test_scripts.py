"""Each example runs to the end on a tiny generated data folder."""

import importlib
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


def blobs(rng, columns, **sizes):
    arrays = {}
    for part, size in sizes.items():
        y = np.arange(size) % 2
        arrays |= {f"X_{part}": rng.normal(y[:, None], 1.5, (size, columns)), f"y_{part}": y}
    return arrays


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    people = {
        "age": rng.uniform(17, 90, 200),
        "sex": rng.choice(["Female", "Male", "Male", "Female", "Male"], 200),
        "income": ["<=50K", ">50K", "<=50K.", ">50K."] * 50,
    }
    pd.DataFrame(people).to_csv(folder / "adult.csv.gz", index=False)
    hours = pd.DataFrame(rng.random((90, 4)), columns=["temp", "rain_1h", "snow_1h", "clouds_all"])
    hours.assign(
        holiday="None",
        weather_main="Clear",
        date_time=pd.date_range("2015-07-01", periods=90, freq="23h"),
        traffic_volume=[1000, 5000] * 45,
    ).to_csv(folder / "traffic.csv.gz", index=False)
    images = blobs(rng, 16, all=200)
    np.savez(folder / "mnist_test10k.npz", X=images["X_all"], y=images["y_all"])
    months = {
        f"{month}_{part}": 12 for month in ("jul", "aug", "sep") for part in ("train", "test")
    }
    for number in 1, 2, 3:
        np.savez(
            folder / f"adult_sample{number}.npz",
            **blobs(rng, 2, train=20, aug=10, test=20),
            feature_names=["sex", "age"],
            rows_train=np.arange(20),
            rows_test=np.arange(20, 40),
        )
        np.savez(
            folder / f"mnist_sample{number}.npz",
            **blobs(rng, 16, train=20, aug=20, test=20),
            aug_params=rng.random((20, 4)),
        )
        np.savez(
            folder / f"omniglot_sample{number}.npz",
            **blobs(rng, 16, train=6, aug=6, test=20, heldout=20),
        )
        np.savez(
            folder / f"traffic_split{number}.npz",
            **blobs(rng, 3, **months),
            feature_names=["temp", "hour", "weather_main_Fog"],
        )
    return folder


def run(monkeypatch, module, *arguments):
    monkeypatch.setattr(sys, "argv", [module, *map(str, arguments)])
    runpy.run_module(module, run_name="__main__")


@pytest.mark.slow
def test_one_command_draws_every_figure_of_the_docs(data, tmp_path, monkeypatch):
    run(monkeypatch, "examples", data, tmp_path, "--effort", 0.06)

    figures = sorted(tmp_path.glob("*.png"))
    shown = sorted((ROOT / "docs/images").glob("paper-*.png"))
    assert [path.name for path in figures] == [path.name for path in shown]
    for path in figures:
        with Image.open(path) as image:
            assert len(image.getcolors()) > 10

    changes = pd.read_csv(tmp_path / "paper-mnist.csv", index_col=[0, 1])
    assert set(changes.index.levels[0]) == {"test", "held-out"}
    assert changes.merit.str.fullmatch(r"-?\d+\.\d\d ± \d+\.\d\d").all()

    paid = pd.read_csv(
        tmp_path / "paper-market-replication.csv", header=[0, 1], index_col=[0, 1, 2, 3]
    )
    creators = paid.xs("creators", level=3).xs("test")
    np.testing.assert_allclose(creators.loc["ordinary"]["share"].T, [[1, 1 / 2, 1 / 3]] * 3)
    np.testing.assert_allclose(creators.loc["asymmetric"]["default share"], 1)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(
    "script", ["augmented", "flipped_labels", "markets", "sequential", "transformations"]
)
def test_each_script_names_a_missing_data_folder(script, tmp_path, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, f"examples.{script}", tmp_path / "absent", tmp_path / "out")
    assert "absent is no folder" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["adult", "mnist", "omniglot"])
def test_heldout_rows_are_new_and_like_the_test_rows(paper_data, name):
    sample = getattr(importlib.import_module("examples.datasets"), name)(paper_data, 2)
    used = np.vstack([sample.train.X, sample.test.X]).round(9)
    assert not set(map(bytes, used)) & set(map(bytes, sample.heldout.X.round(9)))
    assert sample.heldout.y.mean() == pytest.approx(sample.test.y.mean())
    assert sample.heldout.X.mean() == pytest.approx(sample.test.X.mean(), rel=0.05)


def test_heldout_traffic_is_prepared_like_the_papers(paper_data, monkeypatch):
    datasets = importlib.import_module("examples.datasets")
    monkeypatch.setattr(datasets, "HELDOUT_YEAR", 2013)
    for month in datasets.traffic(paper_data, 1):
        theirs, ours = (
            sorted(np.column_stack(rows).round(7).tolist())
            for rows in (datasets.joined(month.train, month.test), month.heldout)
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_rotating_omniglot_changes_no_prediction(paper_data):
    augmented = importlib.import_module("examples.augmented")
    sample = augmented.datasets.omniglot(paper_data, 1)
    plain, rotated = (
        clone(augmented.LOGISTIC).fit(*each.train).predict(each.heldout.X)
        for each in (sample, augmented.rotated(sample))
    )
    np.testing.assert_array_equal(rotated, plain)
