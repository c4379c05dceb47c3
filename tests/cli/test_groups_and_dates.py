"""`apportion value` with a lineage, and with dates but no test file."""

import numpy as np
import pandas as pd
import pytest

import apportion as ap
from apportion.cli.app import main


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    row, X = np.arange(120), np.random.default_rng(0).normal(size=(120, 2)).round(4)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": X[:, 0] > 0, "owner": 7 + row % 3})
    table.assign(day=np.datetime64("2024-01-01") + row // 2).to_csv("train.csv", index=False)
    return table


def run(flags):
    with pytest.raises(SystemExit) as ended:
        main(f"value train.csv --label y --out values.csv {flags}".split())
    return ended.value.code


def test_after(table, capsys):
    assert run("--ignore day --group owner --after 9=7,8") == 0
    expected = ap.value_data(table[["a", "b"]], table.y, groups=table.owner, after={9: [7, 8]})
    assert pd.read_csv("values.csv")["value"].to_numpy() == pytest.approx(expected.values)
    assert run("--ignore day,owner --after 9=7") != 0
    assert "--after orders groups of rows. Give --group too" in capsys.readouterr().err


@pytest.mark.usefixtures("table")
def test_dates_without_a_test_file(capsys):
    assert run("--ignore owner --tier day --tier-period month") == 0
    values = pd.read_csv("values.csv")
    assert values["line"].tolist() == list(range(2, 122))
    assert values["held_out"].equals(values["value"].isna())
    screen = capsys.readouterr().out
    assert f"Valued {values['value'].count()} rows" in screen
    assert "95% interval of the gain" in screen
