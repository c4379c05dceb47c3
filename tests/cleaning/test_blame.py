"""The training rows behind single test rows."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import apportion as ap

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 2)), [f"r{n}" for n in range(200)], ["value", "b"])
y = np.where(X["value"] > 0, "high", "low")
X.iloc[7], y[7] = [1.5, 0.0], "low"
TEST = pd.DataFrame({"value": [-1.0, 1.5], "b": [0.5, 0.001]}, ["left", "right"]), ["low", "high"]
BOOSTER = LGBMClassifier(n_estimators=20, min_child_samples=3, verbose=-1, n_jobs=1)


@pytest.mark.parametrize(
    "model", [None, KNeighborsClassifier(1), RandomForestClassifier(20), BOOSTER], ids=repr
)
def test_a_wrong_label_is_blamed_for_the_test_row_beside_it(model):
    frame = ap.blame(X, y, *TEST, model=model, most=3).to_frame().loc["right"]
    assert frame.index[0] == "r7"
    assert frame.iloc[0][["effect", "label", "value_feature"]].tolist() == ["hurt", "low", 1.5]
    assert frame.loc[frame["effect"] == "helped", "label"].tolist() == ["high"] * 3


@pytest.mark.parametrize("model", [None, BOOSTER], ids=repr)
@pytest.mark.parametrize("tiers", [None, np.arange(200) % 2])
def test_the_pairs_are_the_ends_of_the_values_for_that_test_row_alone(model, tiers):
    arrays, test = (X.to_numpy(), y), (TEST[0].to_numpy(), TEST[1])
    found = ap.blame(*arrays, *test, model=model, most=2, tiers=tiers)
    values = ap.value_data(*arrays, *test, model=model, test_weights=[0, 1], tiers=tiers).values
    own = found.tests == 1
    np.testing.assert_allclose(found.values[own], values[found.positions[own]])
    assert [found.values[own].min(), found.values[own].max()] == pytest.approx(
        [values.min(), values.max()]
    )


def test_other_test_rows_change_nothing():
    target, model = X["value"] * 2, ap.KNN(3)
    alone = ap.blame(X.to_numpy(), target, [[1.5, 0]], [3.1], model=model)
    beside = ap.blame(X.to_numpy(), target, [[1.5, 0], [0, 0]], [3.1, 0.2], model=model)
    np.testing.assert_allclose(alone.values, beside.values[beside.tests == 0])


def test_a_model_without_such_values_is_refused():
    with pytest.raises(ap.InputError, match="LogisticRegression has no values for single test"):
        ap.blame(X, y, *TEST, model=LogisticRegression())
