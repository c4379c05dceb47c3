"""Frames, groups and images."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import semivalue
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import apportion as ap


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    columns = {
        "age": rng.integers(18, 70, 80),
        "job": pd.Categorical(rng.choice(["cook", "nurse", "pilot"], 80)),
        "town": rng.choice(["Ayr", "Ely"], 80),
        "hours": rng.normal(40, 5, 80).astype(np.float32),
    }
    frame = pd.DataFrame(columns, index=[f"p{i}" for i in range(80)])
    return frame, ((frame.age > 40) ^ (frame.job == "cook")).to_numpy()


def pipeline():
    columns = (OneHotEncoder(), ["job", "town"]), (StandardScaler(), ["age", "hours"])
    return make_pipeline(make_column_transformer(*columns), LogisticRegression())


def test_a_raw_frame_passes_through_a_pipeline(people):
    frame, labels = people
    model = pipeline().fit(frame, labels)

    def worth(members):
        mixed = frame[10:20].assign(**frame.iloc[1, members])
        return model.predict_proba(mixed)[:, 1].mean()

    result = ap.explain(model, frame[:2], frame[10:20][frame.columns[::-1]])
    assert result.output(True).values[1] == pytest.approx(semivalue(worth, 4), abs=1e-6)
    assert result.ids.tolist() == ["p0", "p1"]
    assert result.feature_names.tolist() == list(frame)
    one = ap.explain(model, frame.iloc[1], frame[10:20])
    assert one.values[0] == pytest.approx(result.values[1], abs=1e-6)


def test_polars_gives_what_pandas_gives(people):
    pytest.importorskip("sklearn", minversion="1.9")  # an older pipeline cannot fit on Polars 2
    frame, labels = people
    polar = pl.from_pandas(frame)
    options = {"method": "paired_orders", "budget": 40}
    ours = ap.explain(pipeline().fit(polar, labels), polar[:3], polar[10:20], **options)
    theirs = ap.explain(pipeline().fit(frame, labels), frame[:3], frame[10:20], **options)
    assert ours.values == pytest.approx(theirs.values, abs=1e-6)


def test_the_model_sees_the_types_it_was_given(people):
    frame = people[0].assign(
        seen=pd.date_range("2024-01-01", periods=80, tz="UTC"),
        count=pd.array([None, *range(79)], dtype="Int64"),
        note=pd.Series("x", people[0].index, dtype=object),
        adult=True,
    )

    def model(rows):
        assert rows.dtypes.equals(frame.dtypes)
        return rows["count"].isna()

    values = ap.explain(model, frame[:1], frame[1:5]).to_frame()["value"]["p0"]
    assert values.to_dict() == pytest.approx(dict.fromkeys(frame, 0) | {"count": 1})


def test_categories_that_the_background_lacks_are_kept(people):
    frame = people[0][["age", "job"]]
    model = HistGradientBoostingRegressor(max_iter=5).fit(frame, frame.job == "pilot")
    row, others = frame[frame.job == "pilot"][:1], frame[frame.job != "pilot"]
    others = others.assign(job=others.job.cat.remove_unused_categories())
    assert ap.explain(model, row, others).predictions == pytest.approx(model.predict(row))


def test_groups_and_tiers_by_name(people):
    frame, labels = people
    question = pipeline().fit(frame, labels), frame[:2], frame[10:20]
    named = ap.explain(
        *question,
        groups={"work": ["job", "hours"]},
        tiers={"age": "birth", "town": "life", "work": "life"},
        tier_order=["birth", "life"],
    )
    placed = ap.explain(*question, groups=[0, 1, 2, 1], tiers=[0, 1, 1, 1])
    assert named.feature_names.tolist() == ["age", "work", "town"]
    assert np.array_equal(named.values, placed.values)
    with pytest.raises(ap.InputError, match="leaves out 'job'"):
        ap.explain(*question, tiers={"age": 0})


def test_frames_that_do_not_match_are_refused(people):
    frame = people[0]
    with pytest.raises(ap.InputError, match="background lacks the column 'town'"):
        ap.explain(len, frame, frame.drop(columns="town"))
    with pytest.raises(ap.InputError, match="pandas DataFrame and background a numpy"):
        ap.explain(len, frame, frame.to_numpy())


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, bool, object])
def test_patches_of_an_image_act_as_one(dtype):
    images = np.random.default_rng(0).integers(0, 2, (2, 5, 4, 3)).astype(dtype)

    def brightness(batch):
        assert (batch.shape[1:], batch.dtype) == ((5, 4, 3), dtype)
        return batch.astype(float).sum(axis=(1, 2, 3))

    result = ap.explain(brightness, images, np.zeros_like(images[0]), patch=2)
    patches = [images[1, r : r + 2, c : c + 2].sum() for r in (0, 2, 4) for c in (0, 2)]
    assert result.values[1] == pytest.approx(patches)
    by_map = ap.explain(brightness, images, images * False, groups=result.feature_of[..., 0])
    assert np.array_equal(by_map.values, result.values)


def test_missing_numbers_reach_the_model():
    result = ap.explain(lambda x: np.isnan(x) @ [1, 2], [np.nan, 0.5], [[1, np.nan], [1, 1]])
    assert result.values[0] == pytest.approx([1, -1])


def test_an_explanation_is_stored_with_its_rows(tmp_path):
    rows = pd.DataFrame(
        {"n": pd.array([1, None, 3]), "day": pd.to_datetime(["2020", None, "2021"]), "x": [1, 2, 4]}
    ).set_axis(list("abc"))
    images = np.arange(48.0).reshape(3, 4, 4)
    for result in (
        ap.explain(lambda table: table[["x", "x"]] ** 2, rows, rows),
        ap.explain(lambda some: some.max(axis=(1, 2)), images, images, patch=2),
    ):
        result.save(tmp_path / "shap.npz")
        loaded = ap.load(tmp_path / "shap.npz")
        assert loaded.to_frame().equals(result.to_frame())
        held = np.where(pd.isna(result.data), np.nan, result.data)
        assert loaded.data.astype(str).tolist() == held.astype(str).tolist()
        assert repr(loaded) == repr(result)


def test_dated_features_make_tiers_and_skipped_ones_are_not_listed():
    days = np.array(["2020-01-05", "2020-01-20", "2020-02-01"], dtype="datetime64[D]")
    options = {"tiers": days, "tier_period": "month", "only_tiers": ["2020-01"]}
    result = ap.explain(lambda x: x[:, 0] * x[:, 1], [2, 3, 1], [0, 0, 0], **options)
    assert result.values[0] == pytest.approx([3, 3, np.nan], nan_ok=True)
    assert result.method == "exact"
    assert "nan" not in repr(result)


def test_a_classifier_with_several_targets_is_refused_with_a_remedy():
    rows = np.arange(6.0)[:, None]
    model = DecisionTreeClassifier().fit(rows, np.hstack([rows % 2, rows % 3]))
    with pytest.raises(ap.InputError, match="several targets"):
        ap.explain(model, rows, rows)
