"""Exact values of trees and linear models, against a brute force on the model's own predictions."""

import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from oracle import remembered, semivalue
from sklearn import ensemble, linear_model, preprocessing, tree
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from xgboost import DMatrix, XGBClassifier, XGBRegressor

import apportion as ap
from apportion.explaining import exact, tree_values

pytestmark = pytest.mark.slow

LIGHT = {"n_estimators": 6, "num_leaves": 9, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
LIGHT |= {"min_data_per_group": 3, "cat_smooth": 1}
EXTREME = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1, "enable_categorical": True}
slow = pytest.mark.slow


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1, user_api="openmp"):
        yield


@pytest.fixture(params=["walk", "tables"])
def either_way(request, monkeypatch):
    """Each kernel by itself, whatever the costs."""

    def plan(self, narrow):
        return narrow & (request.param == "tables"), 10_000

    monkeypatch.setattr(tree_values.EnsembleValues, "_plan", plan)
    monkeypatch.setattr(tree_values, "_LEAST_MERGED", 1)


def table(kinds="", classes=0, rows=400):
    """Numbers, with "gaps" or "categories" if `kinds` names them."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 4)).round(1), columns=list("abcd"))
    X["town"], X["kind"] = rng.integers(40, size=rows), rng.integers(3, size=rows)
    y = X.a * X.b + np.sin(X.town) * (X.c > 0) + X.d.abs() * (X.kind == 1)
    if "gaps" in kinds:
        X = X.mask(rng.random(X.shape) < 0.12)
        y += X.a.isna() - 1.0 * X.town.isna()
    if "categories" in kinds:
        X["town"] = X.town.map("town {:.0f}".format, na_action="ignore").astype("category")
        X["kind"] = (10 - X.kind.fillna(0).astype(int)).astype("category")
    return X, np.asarray(pd.qcut(y, classes, labels=False) if classes else y)


def utility(predict, row, background, owners=None):
    """Of one row of a frame. One call of the model serves every coalition."""
    owners = np.arange(row.shape[1]) if owners is None else np.asarray(owners)
    codes, both = np.arange(2 ** (owners.max() + 1)), pd.concat([row, background])
    mixes = {
        name: column.array.take(
            np.where(codes[:, None] >> owner & 1, 0, 1 + np.arange(len(background))).ravel()
        )
        for owner, (name, column) in zip(owners, both.items(), strict=True)
    }
    found = np.asarray(predict(pd.DataFrame(mixes)), float)
    worths = found.reshape(len(codes), len(background), *found.shape[1:]).mean(axis=1)
    return lambda members: worths[sum(1 << int(player) for player in members)]


def pair_values(game, tiers):
    """Half of each pair's Shapley interaction within its tier, and the rest on the diagonal."""
    worth, tiers = remembered(game), np.asarray(tiers)
    values = semivalue(game, len(tiers), tiers)
    found = np.zeros((len(tiers), *values.shape))
    for i, j in itertools.permutations(range(len(tiers)), 2):
        others = [k for k in np.flatnonzero(tiers == tiers[i]) if k not in (i, j)]
        for size in range((len(others) + 1) * (tiers[i] == tiers[j])):
            for some in itertools.combinations(others, size):
                base = [*np.flatnonzero(tiers < tiers[i]), *some]
                both = worth([*base, i, j]) - worth([*base, i]) - worth([*base, j]) + worth(base)
                found[i, j] += both / (2 * (len(others) + 1) * math.comb(len(others), size))
    found[np.diag_indices(len(tiers))] = values - found.sum(axis=1)
    return found


def check(model, predict, X, *, method="trees", atol=1e-9, **options):
    rows, background = X[70:], X[:70]
    found = ap.explain(model, rows, background, **options)
    assert (found.method, found.stopped, found.notes) == (method, "exact", ())
    assert not found.stderr.any()
    np.testing.assert_allclose(found.predictions, predict(rows), atol=atol)
    for row in 0, len(rows) - 1:
        game = utility(predict, rows.iloc[[row]], background)
        expected = semivalue(game, X.shape[1], options.get("tiers"))
        np.testing.assert_allclose(found.values[row], expected, atol=atol)


@pytest.mark.parametrize(
    ("model", "kinds", "classes", "scores"),
    [
        (tree.DecisionTreeRegressor(), "gaps", 0, "predict"),
        (ensemble.RandomForestClassifier(3), "gaps", 3, "predict_proba"),
        (ensemble.ExtraTreesRegressor(2), "", 0, "predict"),
        (ensemble.GradientBoostingClassifier(n_estimators=3), "", 3, "decision_function"),
        (
            ensemble.HistGradientBoostingClassifier(max_iter=3),
            "gaps categories",
            3,
            "decision_function",
        ),
        (ensemble.HistGradientBoostingRegressor(max_iter=3), "gaps", 0, "predict"),
    ],
)
def test_scikit_learn(either_way, model, kinds, classes, scores):
    X, y = table(kinds, classes)
    model.set_params(random_state=0).fit(X, y)
    output = "raw" if scores == "decision_function" else "prediction"
    check(model, getattr(model, scores), X, output=output, tiers=[0, 1, 1, 2, 1, 0])


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_lightgbm(either_way, classes):
    X, y = table("gaps categories", classes)
    model = (LGBMClassifier if classes else LGBMRegressor)(**LIGHT).fit(X, y)
    X["town"] = X.town.cat.reorder_categories(X.town.cat.categories[::-1])
    X["town"] = X.town.cat.rename_categories({"town 3": "new"})
    given = model.booster_ if classes == 2 else model
    check(given, lambda rows: model.predict(rows, raw_score=True), X, output="raw")


@pytest.mark.parametrize(
    "options",
    [
        {"zero_as_missing": True},
        {"use_missing": False},
        {"boosting_type": "dart"},
        {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1},
        {"min_child_samples": 1000},
    ],
)
def test_lightgbm_settings(options):
    X, y = table("gaps")
    model = LGBMRegressor(**LIGHT | options).fit(X, y)
    check(model, model.predict, X)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_xgboost(either_way, classes):
    X, y = table("gaps categories", classes)
    model = (XGBClassifier if classes else XGBRegressor)(**EXTREME).fit(X, y)
    given = model.get_booster() if classes == 2 else model
    check(given, lambda rows: model.predict(rows, output_margin=True), X, output="raw", atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"missing": 0.0},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 2, "subsample": 0.5},
        {"tree_method": "exact", "gamma": 5, "enable_categorical": False},
        {"early_stopping_rounds": 2},
    ],
)
def test_xgboost_settings(options):
    X, y = table()
    model = XGBRegressor(**EXTREME | options).fit(X, y, eval_set=[(X, -y)], verbose=False)
    check(model, model.predict, X, atol=1e-5)
    if "early_stopping_rounds" in options:
        booster = model.get_booster()
        check(booster, lambda rows: booster.predict(DMatrix(rows)), X, atol=1e-5)


@pytest.mark.parametrize(
    ("kinds", "classes", "options"),
    [
        ("gaps", 3, {"nan_mode": "Max"}),
        ("gaps", 0, {"grow_policy": "Lossguide"}),
        ("categories", 2, {"cat_features": ["town", "kind"], "one_hot_max_size": 3}),
    ],
)
@slow
def test_catboost(either_way, kinds, classes, options):
    catboost = pytest.importorskip("catboost")
    X, y = table(kinds, classes)
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    model = kind(8, depth=4, verbose=0, allow_writing_files=False, thread_count=1, **options)
    model.fit(X, y)
    check(
        model,
        lambda rows: model.predict(rows[X.columns], "RawFormulaVal"),
        X.iloc[:, ::-1],
        output="raw",
    )


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    owners=st.lists(st.integers(0, 4), min_size=6, max_size=6),
    tiers=st.lists(st.integers(0, 2), min_size=6, max_size=6),
    background=st.integers(1, 130),
    rows=st.sampled_from([1, 250]),
)
def test_groups_tiers_and_interactions(owners, tiers, background, rows):
    X, y = table("gaps")
    model = ensemble.RandomForestRegressor(2, max_depth=6, random_state=0).fit(X, np.c_[y, y**2])
    owners, tiers = pd.factorize(np.array(owners))[0], np.array(tiers)
    found = ap.explain(
        model, X[-rows:], X[:background], groups=owners, tiers=tiers[owners], interactions=True
    )
    game = utility(model.predict, X[-1:], X[:background], owners)
    expected = pair_values(game, tiers[: owners.max() + 1])
    assert found.method == "trees"
    np.testing.assert_allclose(found.interactions[-1], expected, atol=1e-10)
    np.testing.assert_allclose(found.interactions.sum(axis=2), found.values, atol=1e-10)


def test_both_kernels_give_interactions(either_way):
    X, y = table("gaps categories", 3)
    model = LGBMClassifier(**LIGHT).fit(X, y)
    found = ap.explain(model, X[9:], X[:9], output="raw", interactions=True)
    game = utility(lambda rows: model.predict(rows, raw_score=True), X[9:10], X[:9])
    np.testing.assert_allclose(found.interactions[0], pair_values(game, [0] * 6), atol=1e-12)


def test_a_path_through_very_many_features():
    X = np.eye(90)
    model = tree.DecisionTreeRegressor().fit(X, np.arange(90.0) ** 2)
    found = ap.explain(model, np.tile(X, (9, 1)), np.zeros((1, 90)))
    gains = model.predict(X) - model.predict(np.zeros((1, 90)))
    assert found.method == "trees"
    np.testing.assert_allclose(found.values[:90], np.diag(gains), atol=1e-9)


@pytest.mark.parametrize("container", [pl.from_pandas, lambda X: X[X.columns[::-1]]])
@pytest.mark.parametrize("model", [LGBMRegressor(**LIGHT), XGBRegressor(**EXTREME)])
def test_other_frames(model, container):
    X, y = table("gaps")
    expected = ap.explain(model.fit(X, y), X[:20], X[20:40]).importance
    found = ap.explain(model, container(X[:20]), container(X[20:40]))
    assert found.method == "trees"
    assert found.importance.to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("last", "method"),
    [(linear_model.Ridge(), "linear"), (XGBRegressor(**EXTREME), "trees")],
)
def test_pipelines_that_treat_columns_apart(last, method):
    X, y = table("gaps categories")
    steps = make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["kind", "town"]),
        (
            make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler()),
            list("dab"),
        ),
    )
    model = make_pipeline(steps, last).fit(X, y)
    check(model, model.predict, X, method=method, atol=1e-5)


def test_linear_models():
    X, y = table(classes=3)
    model = linear_model.LogisticRegression(max_iter=500).fit(X, y)
    check(model, model.decision_function, X, method="linear", output="raw", tiers=[0, 1] * 3)
    counts = linear_model.PoissonRegressor().fit(X, y)
    check(counts, lambda rows: np.log(counts.predict(rows)), X, method="linear", output="raw")
    found = ap.explain(model.decision_function, X[:2], X, interactions=True).output(1)
    assert found.method == "linear"
    assert found.interactions[0] == pytest.approx(np.diag(found.values[0]))


@pytest.mark.parametrize(
    ("model", "note"),
    [
        (LGBMClassifier(**LIGHT), "output='raw' explains the raw scores"),
        (LGBMRegressor(**LIGHT, objective="poisson"), "output='raw' explains the raw scores"),
        (LGBMRegressor(**LIGHT, linear_tree=True), "its leaves hold linear models"),
        (make_pipeline(PCA(3), linear_model.Ridge()), "its step PCA may combine columns"),
    ],
)
def test_other_outputs_come_from_coalitions_with_a_note(model, note):
    X, y = table(classes=2)
    found = ap.explain(model.fit(X, y), X[:1], X[1:4])
    game = utility(getattr(model, "predict_proba", model.predict), X[:1], X[1:4])
    assert found.method == "exact"
    assert note in found.notes[0]
    np.testing.assert_allclose(found.values[0], semivalue(game, 6), atol=1e-12)


def test_trees_that_miss_the_predictions_are_not_used():
    X, y = table()
    model = tree.DecisionTreeRegressor(max_depth=3).fit(X, y)
    model.predict = lambda rows, own=model.predict: own(rows) ** 2
    found = ap.explain(model, X[:50], X[5:9])
    assert "misses its own predictions" in found.notes[0]
    assert found.base_values + found.values.sum(axis=1) == pytest.approx(model.predict(X[:50]))


def test_unwanted_tiers_and_a_time_limit(monkeypatch):
    X, y = table()
    model, tiers = linear_model.Ridge().fit(X, y), [0, 0, 1, 1, 1, 1]
    monkeypatch.setattr(exact, "_CHUNK_NUMBERS", 60)
    found = ap.explain(model, X, X, tiers=tiers, only_tiers=[1], max_seconds=1e-9)
    assert (len(found), found.stopped) == (10, "time")
    assert np.isnan(found.values).all(axis=0).tolist() == [tier == 0 for tier in tiers]
    assert found.predictions == pytest.approx(model.predict(X[:10]))


@pytest.mark.parametrize("tiers", [[0] * 6, [1, 0, 1, 2, 1, 0]])
def test_interactions_of_any_function(tiers):
    def predict(rows):
        return np.c_[np.tanh(rows.a * rows.b + rows.c) * rows.kind, rows.town * rows.d]

    X, _ = table()
    found = ap.explain(predict, X[:3], X[3:9], tiers=tiers, interactions=True)
    expected = pair_values(utility(predict, X[2:3], X[3:9]), tiers)
    np.testing.assert_allclose(found.interactions[2], expected, atol=1e-12)
    np.testing.assert_allclose(found.values[2], expected.sum(axis=1), atol=1e-12)
    assert found.predictions == pytest.approx(predict(X[:3]))


@pytest.mark.parametrize(
    ("width", "options", "message"),
    [
        (12, {}, "try them all with method='exact'"),
        (30, {"method": "exact"}, r"2\^30. Make fewer of them with groups=\."),
        (5, {"budget": 20}, "budget=32"),
        (5, {"method": "kernel"}, "method='kernel' samples"),
        (2, {"order_weights": [1, 2]}, "not defined under order_weights"),
    ],
)
def test_interactions_are_refused_where_they_would_be_sampled(width, options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.explain(np.tanh, np.ones(width), np.eye(width), interactions=True, **options)


def test_raw_output_is_refused_without_raw_scores():
    logged = TransformedTargetRegressor(func=np.log, inverse_func=np.exp).fit(np.eye(2), [1, 2])
    for model in np.tanh, KNeighborsClassifier(1).fit(np.eye(2), [0, 1]), logged:
        with pytest.raises(ap.InputError, match="shows none"):
            ap.explain(model, np.eye(2), np.eye(2), output="raw")


def test_rows_are_picked_and_stored_with_their_interactions(tmp_path):
    X, y = table(classes=3)
    model = ensemble.RandomForestClassifier(2, max_depth=3).fit(X, y)
    whole = ap.explain(model, X[10:15], X[:5], interactions=True)
    whole[1:4].save(tmp_path / "some.npz")
    some = ap.load(tmp_path / "some.npz")
    assert some.ids.tolist() == [11, 12, 13]
    assert np.array_equal(some.output(2).interactions, whole.interactions[1:4, ..., 2])
    assert np.array_equal(whole[-1].data, X[14:15])
    assert whole[whole.ids > 12].ids.tolist() == whole[[3, 4]].ids.tolist() == [13, 14]
    assert [len(one) for one in whole] == [1] * 5
    assert whole.importance["b"] == pytest.approx(np.abs(whole.values[:, 1]).mean())
    with pytest.raises(ap.InputError, match="names no rows"):
        whole["b"]


def test_a_linear_model_of_flags_and_nullable_numbers():
    X, y = table(rows=40)
    X = X.assign(a=X.a > 0, town=X.town.astype("Int64"))
    model = linear_model.Ridge().fit(X, y)
    found = ap.explain(model, X[:3], X)
    assert found.method == "linear"
    assert found.predictions == pytest.approx(model.predict(X[:3]))


def test_raw_scores_are_found_within_searches_and_frozen_models():
    X, y = table(rows=40)
    search = GridSearchCV(linear_model.PoissonRegressor(), {}, cv=2)
    model = FrozenEstimator(make_pipeline(preprocessing.StandardScaler(), search).fit(X, abs(y)))
    found = ap.explain(model, X[:3], X, output="raw")
    assert found.method == "linear"
    assert found.predictions == pytest.approx(np.log(model.predict(X[:3])))


def test_a_booster_that_predicts_class_numbers_is_explained_by_its_probabilities():
    X, y = table(classes=3, rows=40)
    model = XGBClassifier(**EXTREME, objective="multi:softmax").fit(X, y)
    found = ap.explain(model.get_booster(), X[:2], X[2:4])
    assert found.predictions == pytest.approx(model.predict_proba(X[:2]), abs=1e-6)


@slow
def test_a_catboost_ranker():
    from catboost import CatBoostRanker

    X, y = table(classes=2, rows=40)
    model = CatBoostRanker(iterations=3, verbose=0, allow_writing_files=False, thread_count=1)
    found = ap.explain(model.fit(X, y, group_id=np.arange(40) // 10), X[:3], X)
    assert found.method == "trees"
    assert found.predictions == pytest.approx(model.predict(X[:3]))
