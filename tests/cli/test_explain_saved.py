import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import apportion as ap
from apportion.cli.app import main

LIGHT = {"n_estimators": 5, "min_child_samples": 3, "min_data_per_group": 3, "verbose": -1}


@pytest.fixture
def homes(tmp_path, monkeypatch):
    """The file has its columns in another order than the model, and lacks one of its towns."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "town": pd.Categorical(rng.choice(["Ayr", "Ely", "Rye"], 120), ["Rye", "Ayr", "Ely"]),
            "floor area": rng.normal(90, 20, 120).round(1),
            "zone": pd.Categorical(rng.choice([30, 10, 20], 120)),
        }
    )
    y = X["floor area"] * (X.town == "Ely") + 30 * (X.zone == 20)
    X.assign(price=y)[X.town != "Rye"][:40].iloc[:, ::-1].to_csv("rows.csv", index=False)
    return X, y, X[X.town != "Rye"][:40]


def explain(flags):
    with pytest.raises(SystemExit) as stop:
        main(["explain", "rows.csv", *flags.split()])
    return stop.value.code


@pytest.mark.parametrize("name", ["model.txt", "model.ubj"])
def test_a_saved_model_is_explained_as_in_python(homes, name, capsys):
    X, y, rows = homes
    if name == "model.txt":
        model = lightgbm.LGBMRegressor(**LIGHT, n_jobs=1).fit(X, y)
        model.booster_.save_model(name)
    else:
        model = xgboost.XGBRegressor(enable_categorical=True, early_stopping_rounds=2, n_jobs=1)
        model.fit(X, y, eval_set=[(X, y / 2)], verbose=False).save_model(name)
    assert explain(f"--model {name} --interactions --out all.npz") == 0
    found, expected = ap.load("all.npz"), ap.explain(model, rows, rows)
    assert found.importance.to_dict() == pytest.approx(expected.importance.to_dict())
    assert found.predictions == pytest.approx(model.predict(rows), abs=1e-4)
    assert found.feature_data[:, 0].tolist() == rows.town.tolist()
    said = capsys.readouterr().out
    assert "town and floor area" in said
    assert "does not read 'price'" in said


def test_a_saved_classifier_points_to_its_raw_scores(homes, capsys):
    X, *_ = homes
    model = lightgbm.LGBMClassifier(**LIGHT, n_jobs=1).fit(X.iloc[:, 1:].to_numpy(float), X.town)
    model.booster_.save_model("model.txt")
    X.iloc[:, [1, 2, 0]].to_csv("rows.csv", index=False)
    assert explain("--model model.txt --label town --rows 2") == 0
    assert "--output raw" in " ".join(capsys.readouterr().out.split())
    assert explain("--model model.txt --label town --output raw --out all.npz") == 0
    assert ap.load("all.npz").output_names.tolist() == ["Ayr", "Ely", "Rye"]
    assert "raw scores for 100 rows (trees, exact)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("prepare", "flags", "message"),
    [
        (lambda X: X, "--ignore zone", "The model reads 'zone'"),
        (lambda X: X.assign(town=X.town.cat.codes), "", "the model reads numbers there"),
        (lambda X: X.to_numpy()[:, 1:], "", "reads 2 features by position"),
        (lambda X: X, "--output odds", "--output odds is unknown"),
    ],
)
def test_refusals(homes, prepare, flags, message, capsys):
    X, y, _ = homes
    lightgbm.LGBMRegressor(**LIGHT, n_jobs=1).fit(prepare(X), y).booster_.save_model("model.txt")
    assert explain(f"--model model.txt {flags}") == 1
    assert message in " ".join(capsys.readouterr().err.split())


def test_new_rows_need_only_the_columns_that_the_model_reads(homes, capsys):
    X, y, rows = homes
    lightgbm.LGBMRegressor(**LIGHT, n_jobs=1).fit(X, y).booster_.save_model("model.txt")
    rows.to_csv("new.csv", index=False)
    assert explain("--model model.txt --test new.csv") == 0
    rows.drop(columns="zone").to_csv("new.csv", index=False)
    assert explain("--model model.txt --test new.csv") == 1
    assert "The model reads 'zone'" in capsys.readouterr().err


def test_a_single_score_names_its_class(homes, capsys):
    assert explain("--model logistic --label town --output raw --interactions") == 0
    said = capsys.readouterr().out
    assert "Positive values point to class 'Ely'" in said
    assert "No pair interacts" in said
