import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor

from apportion import value_data
from apportion.core import storage
from apportion.data.prepare import fit_encoding, restore_encoding


def test_constraints_meet_the_columns_that_the_user_meant():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["size", "age"])
    y = X["size"] - X["age"]
    X.loc[0, "age"] = np.nan
    model = HistGradientBoostingRegressor(monotonic_cst=[1, -1], max_iter=30)
    rows = X[:300], y[:300], X[300:], y[300:]
    result = value_data(*rows, model=model, groups=np.arange(300) % 2, scoring="r2", empty_score=0)
    assert result.values.sum() > 0.85


@pytest.mark.parametrize("towns", [3, 300])
def test_every_column_keeps_its_position(towns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "town": [f"t{i % towns:03}" for i in range(900)],
            "seen": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 999, 900), "h"),
            "empty": np.nan,
            "age": rng.normal(size=900),
        }
    )
    encoding = restore_encoding(storage.to_state(fit_encoding(X, takes="numbers", scale=False)))
    matrix = encoding.transform(X.iloc[:, ::-1])
    if towns > 3:
        assert matrix.has_canonical_format
        assert matrix.indices.dtype == np.int32
    matrix = sparse.csr_array(matrix).toarray()
    days = (X["seen"] - pd.Timestamp("1970")) / pd.Timedelta("1D")
    expected = np.column_stack([X["town"] == "t000", days, np.zeros(900), X["age"]])
    np.testing.assert_allclose(matrix[:, :4], expected)
    assert encoding.sources.tolist() == [0, 1, 2, 3] + [1] * 4 + [0] * towns
    assert (matrix[:, encoding.sources == 0].sum(axis=1) == 1).all()
