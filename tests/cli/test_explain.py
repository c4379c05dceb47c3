import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def homes(command):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "name": [f"home {i}" for i in range(60)],
            "town": rng.choice(["Ayr", "Ely", "Rye"], 60),
            "size": rng.normal(90, 20, 60).round(1),
            "noise": rng.normal(size=60).round(2),
        }
    )
    frame["price"] = 2.5 * frame["size"] + 30 * (frame.town == "Ely")
    frame[:50].to_csv("train.csv", index=False)
    frame[50:].to_csv("new.csv", index=False)
    return frame


def test_a_linear_model_is_explained_in_the_columns_of_the_file(homes, command):
    flags = "--label price --id name --test new.csv --model linear --out shap.csv --plot shap.png"
    command(f"explain train.csv {flags}")
    found = pd.read_csv("shap.csv")
    assert found.feature[:3].tolist() == ["town", "size", "noise"]
    values = found.pivot(index="name", columns="feature", values="value").loc[homes.name[50:]]
    parts = pd.DataFrame(
        {"size": 2.5 * homes["size"], "town": 30 * (homes.town == "Ely"), "noise": 0}
    )
    expected = parts[50:] - parts[:50].mean()
    assert values[list(parts)].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-8)


@pytest.mark.parametrize("model", ["boosting", "knn", "svm"])
def test_classes_groups_and_tiers(homes, model, command):
    flags = f"--label town --ignore name --model {model} --rows 2 --out shap.csv --plot shap.svg"
    said = command(f"explain train.csv {flags} --together size,noise --first price")
    found = pd.read_csv("shap.csv")
    assert list(found) == ["line", "feature", "output", "value", "stderr"]
    assert set(found.output) == {"Ayr", "Ely", "Rye"}
    assert "size + noise" in said


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--first sise", "--first names 'sise'"),
        ("--rows 0", "--rows 0"),
        ("--out train.csv", "would replace"),
    ],
)
def test_refusals(homes, flags, message, command):
    said = command(f"explain train.csv --label price --id name {flags}", 1)
    assert message in said
