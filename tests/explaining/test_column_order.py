"""X may hold its columns in another order than the model was fitted on."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import apportion as ap

X = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 3)), columns=["floor area", "b", "c"])
Y, MIXED = 3 * X["floor area"], ["c", "floor area", "b"]


def boosted(library):
    module = pytest.importorskip(library)
    if library == "xgboost":
        return module.XGBRegressor(n_estimators=5, n_jobs=1).fit(X, Y)
    return module.LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1).fit(X, Y)


MODELS = {
    "scikit-learn": lambda: Ridge().fit(X, Y),
    "lightgbm": lambda: boosted("lightgbm"),
    "method": lambda: boosted("lightgbm").predict,
    "partial": lambda: partial(boosted("lightgbm").predict, raw_score=True),
    "lightgbm's booster": lambda: boosted("lightgbm").booster_,
    "xgboost": lambda: boosted("xgboost"),
    "xgboost's booster": lambda: boosted("xgboost").get_booster().inplace_predict,
}


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("name", MODELS)
def test_columns_are_matched_to_the_models_names(name, library):
    model, frame = MODELS[name](), pytest.importorskip(library).DataFrame(X[MIXED].to_dict("list"))
    found, expected = ap.explain(model, frame[:3], frame[:9]), ap.explain(model, X[:3], X[:9])
    assert found.feature_names.tolist() == MIXED
    assert found.importance.argmax() == 1
    assert found.values == pytest.approx(expected.values[:, [2, 0, 1]], abs=1e-6)
    assert np.array_equal(found.data, X[MIXED][:3])


def test_columns_that_neither_names_nor_positions_match_are_refused():
    frame = X[MIXED].rename(columns={"b": "other"})
    with pytest.raises(ap.InputError, match="lacks the model's column 'b'"):
        ap.explain(boosted("lightgbm"), frame[:3], frame[:9])
