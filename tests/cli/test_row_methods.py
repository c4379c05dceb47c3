"""Data-OOB, class-wise Shapley, and neighbours by weights or a radius, from files."""

import numpy as np
import pandas as pd
import pytest

import apportion as ap

pytestmark = pytest.mark.slow

x = np.random.default_rng(0).normal(size=150).round(3)
ROWS = pd.DataFrame({"x": x, "colour": ["red", "blue"] * 75, "label": np.where(x > 0, "yes", "no")})
TRAIN, TEST = ROWS[:100], ROWS[100:]
VALUE = "value train.csv --label label"


def test_data_oob(command):
    said = command(f"{VALUE} --method oob --budget 40 --out oob.npz", train=TRAIN, test=TEST)
    assert "(oob, bootstrap; stopped at the budget after 32 evaluations)" in said
    assert "only ranks" in command("pay oob.npz --amount 10", status=1)
    assert "with --test, because" in command(f"{VALUE} --test test.csv --method oob", status=1)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--method classwise --budget 900", {"method": "classwise", "budget": 900}),
        ("--weights distance", {"model": ap.KNN(weights="distance")}),
        ("--radius 0.5", {"model": ap.KNN(radius=0.5)}),
    ],
)
def test_the_command_equals_the_library(command, flags, options):
    command(f"{VALUE} --test test.csv {flags} --out values.csv", train=TRAIN, test=TEST)
    data = (part for rows in (TRAIN, TEST) for part in (rows[["x", "colour"]], rows["label"]))
    true = ap.value_data(*data, **options).values
    assert pd.read_csv("values.csv")["value"].to_numpy() == pytest.approx(true)


def test_only_neighbours_have_a_radius(command):
    assert "Only --model knn" in command(f"{VALUE} --radius 1 --model tree", 1, train=TRAIN)
