"""`apportion value` with a lineage, and with dates but no test file."""

import numpy as np
import pandas as pd
import pytest

import apportion as ap

VALUE = "value train.csv --label y --out values.csv"


@pytest.fixture
def table(command):
    row, X = np.arange(120), np.random.default_rng(0).normal(size=(120, 2)).round(4)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": X[:, 0] > 0, "owner": 7 + row % 3})
    table.assign(day=np.datetime64("2024-01-01") + row // 2).to_csv("train.csv", index=False)
    return table


def test_after(table, command):
    command(f"{VALUE} --ignore day --group owner --after 9=7,8")
    expected = ap.value_data(table[["a", "b"]], table.y, groups=table.owner, after={9: [7, 8]})
    assert pd.read_csv("values.csv")["value"].to_numpy() == pytest.approx(expected.values)
    screen = command(f"{VALUE} --ignore day,owner --after 9=7", 1)
    assert "--after orders groups of rows. Give --group too" in screen


@pytest.mark.usefixtures("table")
def test_dates_without_a_test_file(command):
    screen = command(f"{VALUE} --ignore owner --tier day --tier-period month")
    values = pd.read_csv("values.csv")
    assert values["line"].tolist() == list(range(2, 122))
    assert values["held_out"].equals(values["value"].isna())
    assert f"Valued {values['value'].count()} rows" in screen
    assert "95% interval of the gain" in screen
