import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import apportion as ap

LIGHT = {"n_estimators": 5, "min_child_samples": 3, "min_data_per_group": 3, "verbose": -1}


@pytest.fixture
def homes(command):
    """The file has its columns in another order than the model, and lacks one of its towns."""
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


@pytest.mark.parametrize("name", ["model.txt", "model.ubj"])
def test_a_saved_model_is_explained_as_in_python(homes, name, command):
    X, y, rows = homes
    if name == "model.txt":
        model = lightgbm.LGBMRegressor(**LIGHT, n_jobs=1).fit(X, y)
        model.booster_.save_model(name)
    else:
        model = xgboost.XGBRegressor(enable_categorical=True, early_stopping_rounds=2, n_jobs=1)
        model.fit(X, y, eval_set=[(X, y / 2)], verbose=False).save_model(name)
    said = command(f"explain rows.csv --model {name} --interactions --out all.npz")
    found, expected = ap.load("all.npz"), ap.explain(model, rows, rows)
    assert found.importance.to_dict() == pytest.approx(expected.importance.to_dict())
    assert found.predictions == pytest.approx(model.predict(rows), abs=1e-4)
    assert found.feature_data[:, 0].tolist() == rows.town.tolist()
    assert "town and floor area" in said
    assert "does not read 'price'" in said


def test_a_saved_classifier_points_to_its_raw_scores(homes, command):
    X, *_ = homes
    model = lightgbm.LGBMClassifier(**LIGHT, n_jobs=1).fit(X.iloc[:, 1:].to_numpy(float), X.town)
    model.booster_.save_model("model.txt")
    X.iloc[:, [1, 2, 0]].to_csv("rows.csv", index=False)
    said = command("explain rows.csv --model model.txt --label town --rows 2")
    assert "--output raw" in " ".join(said.split())
    said = command("explain rows.csv --model model.txt --label town --output raw --out all.npz")
    assert ap.load("all.npz").output_names.tolist() == ["Ayr", "Ely", "Rye"]
    assert "raw scores for 100 rows (trees, exact)" in said


@pytest.mark.parametrize(
    ("prepare", "flags", "message"),
    [
        (lambda X: X, "--ignore zone", "The model reads 'zone'"),
        (lambda X: X.assign(town=X.town.cat.codes), "", "the model reads numbers there"),
        (lambda X: X.to_numpy()[:, 1:], "", "reads 2 features by position"),
        (lambda X: X, "--output odds", "--output odds is unknown"),
    ],
)
def test_refusals(homes, prepare, flags, message, command):
    X, y, _ = homes
    lightgbm.LGBMRegressor(**LIGHT, n_jobs=1).fit(prepare(X), y).booster_.save_model("model.txt")
    said = command(f"explain rows.csv --model model.txt {flags}", 1)
    assert message in " ".join(said.split())


def test_new_rows_need_only_the_columns_that_the_model_reads(homes, command):
    X, y, rows = homes
    lightgbm.LGBMRegressor(**LIGHT, n_jobs=1).fit(X, y).booster_.save_model("model.txt")
    rows.to_csv("new.csv", index=False)
    said = command("explain rows.csv --model model.txt --test new.csv")
    rows.drop(columns="zone").to_csv("new.csv", index=False)
    said = command("explain rows.csv --model model.txt --test new.csv", 1)
    assert "The model reads 'zone'" in said


def test_a_single_score_names_its_class(homes, command):
    said = command("explain rows.csv --model logistic --label town --output raw --interactions")
    assert "Positive values point to class 'Ely'" in said
    assert "No pair interacts" in said
