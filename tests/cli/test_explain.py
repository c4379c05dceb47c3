import numpy as np
import pandas as pd
import pytest

from apportion.cli.app import main


@pytest.fixture
def homes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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


def explain(flags):
    with pytest.raises(SystemExit) as stop:
        main(["explain", "train.csv", *flags.split()])
    return stop.value.code


def test_a_linear_model_is_explained_in_the_columns_of_the_file(homes):
    flags = "--label price --id name --test new.csv --model linear --out shap.csv --plot shap.png"
    assert explain(flags) == 0
    found = pd.read_csv("shap.csv")
    assert found.feature[:3].tolist() == ["town", "size", "noise"]
    values = found.pivot(index="name", columns="feature", values="value").loc[homes.name[50:]]
    parts = pd.DataFrame(
        {"size": 2.5 * homes["size"], "town": 30 * (homes.town == "Ely"), "noise": 0}
    )
    expected = parts[50:] - parts[:50].mean()
    assert values[list(parts)].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-8)


@pytest.mark.parametrize("model", ["boosting", "knn", "svm"])
def test_classes_groups_and_tiers(homes, model, capsys):
    flags = f"--label town --ignore name --model {model} --rows 2 --out shap.csv --plot shap.svg"
    assert explain(f"{flags} --together size,noise --first price") == 0
    found = pd.read_csv("shap.csv")
    assert list(found) == ["line", "feature", "output", "value", "stderr"]
    assert set(found.output) == {"Ayr", "Ely", "Rye"}
    assert "size + noise" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--first sise", "--first names 'sise'"),
        ("--rows 0", "--rows 0"),
        ("--out train.csv", "would replace"),
    ],
)
def test_refusals(homes, flags, message, capsys):
    assert explain(f"--label price --id name {flags}") == 1
    assert message in capsys.readouterr().err
