"""Boosters by name and from their own files, `--evidence-model`, and `apportion blame`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import apportion as ap

pytestmark = pytest.mark.slow

FILES = "train.csv --label label --test test.csv"


def rows(count, seed):
    rng = np.random.default_rng(seed)
    x, colour = rng.normal(size=count).round(3), rng.choice(["red", "blue", "green"], count)
    label = (x + (colour == "red") > 0.3) ^ (rng.random(count) < 0.1 * (not seed))
    x[rng.random(count) < 0.05] = np.nan
    return pd.DataFrame({"x": x, "colour": colour, "label": np.where(label, "yes", "no")})


TRAIN, TEST = rows(400, 0), rows(300, 1)
X, X_TEST = (frame[["x", "colour"]].astype({"colour": "category"}) for frame in (TRAIN, TEST))


@pytest.fixture
def command(command):
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    return command


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "boosting", "forest"])
def test_a_named_ensemble_takes_one_fit(command, name):
    pytest.importorskip("xgboost")
    assert "(shapley, trees (" in command(f"value {FILES} --model {name}")


@pytest.mark.parametrize("file", ["model.txt", "model.json", "model.ubj"])
def test_a_saved_model_is_used_as_it_is(command, file):
    y = TRAIN["label"] == "yes"
    if file.endswith("txt"):
        model = LGBMClassifier(n_estimators=9, learning_rate=0.2, verbose=-1, n_jobs=1).fit(X, y)
        model.booster_.save_model(file)
    else:
        kind = pytest.importorskip("xgboost").XGBClassifier
        model = kind(n_estimators=9, learning_rate=0.2, reg_lambda=3, enable_categorical=True)
        model.set_params(n_jobs=1).fit(X, y).save_model(file)
    assert "used as it is" in command(f"value {FILES} --model {file} --out values.csv")
    expected = ap.value_data(X, y, X_TEST, TEST["label"] == "yes", model=model).values
    np.testing.assert_allclose(pd.read_csv("values.csv")["value"], expected, 1e-6, 1e-12)
    for flag in "--model", "--evidence-model":
        assert f"The model is {type(model).__name__}." in command(f"prune {FILES} {flag} {file}")


def test_a_saved_model_is_never_written_over(command):
    Path("model.json").write_text("{}")
    assert "model.json" in command(f"value {FILES} --model model.json --out model.json", 1)
    assert Path("model.json").read_text() == "{}"


@pytest.mark.parametrize(
    ("file", "reason"), [("model.pkl", "Pickles are never opened"), ("model.txt", "cannot read")]
)
def test_other_files_are_refused(command, file, reason):
    Path(file).write_text("no model")
    assert reason in command(f"value {FILES} --model {file}", 1)


def test_a_missing_library_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert "pip install xgboost" in command(f"value {FILES} --model xgboost", 1)


def test_evidence_comes_from_the_model_and_score_that_are_named(command):
    printed = command(f"prune {FILES} --evidence-model lightgbm --evidence-scoring roc_auc")
    assert "ROC AUC from" in printed
    assert "The model is LGBMClassifier." in printed


def test_pay_refuses_in_run_values(command):
    line = f"pay {FILES} --model lightgbm --method trees --owner colour --amount 5"
    assert "In-run values" in command(line, 1)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_stream_remembers_a_named_booster(command, name):
    pytest.importorskip(name)
    for batch in range(2):
        TRAIN[3 * batch :][:3].to_csv("batch.csv", index=False)
        first = f"--label label --test test.csv --model {name}" * (not batch)
        assert "trees" not in command(f"stream state.npz batch.csv {first}")


@pytest.mark.parametrize("model", ["knn", "forest", "lightgbm"])
def test_blame_names_rows_with_their_labels_and_features(command, model):
    printed = command(f"blame {FILES} --model {model} --rows 2,5 --most 2 --out blame.csv")
    assert "Blame for 2 test rows" in printed
    found = pd.read_csv("blame.csv")
    assert set(found["test"]) == {2, 5}
    own = TRAIN.iloc[found["line"] - 2].reset_index(drop=True)
    pd.testing.assert_frame_equal(found[own.columns], own)


def test_blame_names_a_row_that_is_not_there(command):
    assert "--rows names '1'" in command(f"blame {FILES} --rows 1", 1)
