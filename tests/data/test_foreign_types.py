import uuid

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from apportion import value_data
from apportion.core.precedence import Precedence
from apportion.data.prepare import fit_encoding

MONTHS = pd.Series(pd.PeriodIndex(["2024-08", "2023-07", "2023-07", "2024-09"], freq="M"))
UUIDS = [uuid.UUID(int=number << 100) for number in (2, 1, 1, 3)]


def in_pandas(cells):
    return pd.Series(pd.arrays.ArrowExtensionArray(cells))


def in_polars(cells):
    return pl.from_arrow(pa.table({"a": cells}))["a"]


def in_arrow(cells):
    return pa.chunked_array([cells])


def arrow_and_plain(kind):
    if kind == "period":
        return pa.array(MONTHS), MONTHS
    if kind == "string_view":
        return pa.array(list("baac"), pa.string_view()), pd.Series(list("baac"))
    return pa.array([cell.bytes for cell in UUIDS], pa.uuid()), pd.Series(UUIDS)


FRAMES = {in_pandas: pd.DataFrame, in_polars: pl.DataFrame, in_arrow: pa.table}


@pytest.mark.parametrize(
    ("kind", "hold"),
    [
        (kind, hold)
        for kind in ("period", "uuid", "string_view")
        for hold in FRAMES
        if (kind, hold) != ("uuid", in_polars)  # Polars makes them plain bytes
    ],
)
def test_arrow_types_in_every_role(kind, hold):
    cells, plain = arrow_and_plain(kind)
    given, y = hold(cells), [0, 1, 1, 0]
    X, expected = FRAMES[hold]({"a": given}), pd.DataFrame({"a": plain})
    np.testing.assert_array_equal(
        fit_encoding(X).transform(X), fit_encoding(expected).transform(expected)
    )
    assert value_data(X, y, X, y, ids=given).ids.tolist() == plain.tolist()
    assert value_data(X, y, X, y, groups=given).ids.tolist() == plain.unique().tolist()
    order = sorted(map(str, plain.unique()))
    assert Precedence.parse(4, given, tier_order=order).rank.tolist() == [1, 0, 0, 2]


def test_periods_held_as_objects_are_dates():
    assert fit_encoding({"a": MONTHS.astype(object)}).transform({"a": MONTHS}).shape == (4, 1)


@pytest.mark.parametrize("hold", FRAMES)
def test_tiers_follow_the_local_calendar(hold):
    times = pd.to_datetime(["2024-08-01 00:30", "2024-07-31 23:00"]).tz_localize("Asia/Tokyo")
    assert Precedence.parse(2, hold(pa.array(times)), tier_period="month").rank.tolist() == [1, 0]
    years = Precedence.parse(4, hold(pa.array(MONTHS)), tier_period="year")
    assert years.rank.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_narrow_floats_are_used_as_given(dtype):
    X = (np.random.default_rng(0).normal(size=(40, 3)) * [1, 100, 1]).astype(dtype)
    wide = X.astype(np.float32)
    found = value_data(X, X[:, 0], task="regression")
    expected = value_data(wide, wide[:, 0], task="regression")
    np.testing.assert_array_equal(found.values, expected.values)
    assert found.notes == expected.notes
