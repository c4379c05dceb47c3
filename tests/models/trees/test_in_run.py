"""In-run values, against each library's own predictions and a replay by hand."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import apportion as ap

pytestmark = pytest.mark.slow

AS_IS = "The model was fitted on these rows, and was used as it is."


def booster(library, classes, **settings):
    if library == "xgboost":
        xgboost = pytest.importorskip("xgboost")
        kinds, own = (xgboost.XGBRegressor, xgboost.XGBClassifier), {"n_estimators": 12}
        own |= {"max_depth": 3, "enable_categorical": True, "n_jobs": 1}
    elif library == "catboost":
        catboost = pytest.importorskip("catboost")
        kinds, own = (catboost.CatBoostRegressor, catboost.CatBoostClassifier), {"iterations": 12}
        own |= {"depth": 3, "verbose": False, "allow_writing_files": False, "thread_count": 1}
    else:
        kinds, own = {
            "lightgbm": (
                (LGBMRegressor, LGBMClassifier),
                {"n_estimators": 12, "verbose": -1, "n_jobs": 1},
            ),
            "plain": (
                (GradientBoostingRegressor, GradientBoostingClassifier),
                {"n_estimators": 12},
            ),
            "histogram": (
                (HistGradientBoostingRegressor, HistGradientBoostingClassifier),
                {"max_iter": 12},
            ),
        }[library]
    return kinds[classes > 0](**own | settings, random_state=0)


def rows(count, classes, seed=0, messy=False):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, 3)), columns=["a", "b", "c d"])
    target = (X["a"] + X["b"] * X["c d"] / 2 + rng.normal(size=count) / 5).to_numpy()
    if messy:
        kind = rng.integers(6, size=count)
        target = target + kind % 2 - 0.5
        X["kind"] = pd.Categorical.from_codes(kind, list("uvwxyz"))
        X.loc[rng.random(count) < 0.1, "b"] = np.nan
    return X, np.digitize(target, [0.3, -0.5][: classes - 1]) if classes else target


def own_score(model, X, y, classes):
    if classes:
        return -log_loss(y, model.predict_proba(X).astype(float), labels=range(classes))
    return -np.mean((model.predict(X) - y) ** 2)


CASES = [
    *[(name, {}) for name in ("lightgbm", "xgboost", "plain", "histogram", "catboost")],
    ("lightgbm", {"subsample": 0.6, "subsample_freq": 1, "reg_alpha": 0.5, "reg_lambda": 3}),
    ("xgboost", {"subsample": 0.6, "learning_rate": 0.1, "reg_lambda": 2}),
    ("plain", {"subsample": 0.8}),
    ("histogram", {"early_stopping": True, "l2_regularization": 2}),
]


@pytest.mark.filterwarnings("ignore:.*do not sum to one")
@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(("library", "settings"), CASES)
def test_values_sum_to_the_fitted_models_own_gain(library, settings, classes):
    messy = library not in ("plain", "catboost")
    (X, y), test = rows(600, classes, 0, messy), rows(200, classes, 1, messy)
    model = booster(library, classes, **settings).fit(X, y)
    result = ap.value_data(X, y, *test, model=model)
    gain = own_score(model, *test, classes) - result.empty_score
    assert result.method == "trees (in-run)"
    # CatBoost's leaves for many classes do not show their rows, so its seed has to repeat the fit.
    assert (AS_IS in result.notes) == ((library, classes) != ("catboost", 3))
    assert result.values.sum() == pytest.approx(gain, rel=1e-6)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(("library", "settings"), CASES)
def test_a_model_of_other_rows_or_labels_is_fitted_again(library, settings, classes):
    (X, y), test = rows(600, classes), rows(200, classes, 1)
    model = booster(library, classes, **settings)
    fresh = ap.value_data(X, y, *test, model=model)
    changed = np.where(np.arange(600) % 4, y, np.roll(y, 1))
    for other in rows(600, classes, 2), (X, changed):
        result = ap.value_data(X, y, *test, model=clone(model).fit(*other))
        assert AS_IS not in result.notes
        np.testing.assert_allclose(result.values, fresh.values, 0, 1e-12)


@pytest.mark.parametrize(
    ("library", "settings"),
    [
        ("lightgbm", {"class_weight": "balanced"}),
        ("lightgbm", {"is_unbalance": True}),
        ("xgboost", {"scale_pos_weight": 3}),
        ("xgboost", {"reg_alpha": 1}),
        ("histogram", {"class_weight": {0: 1, 1: 4}}),
    ],
)
def test_class_weights_and_penalties_are_replayed(library, settings):
    (X, y), test = rows(600, 2), rows(200, 2, 1)
    assert (
        AS_IS in ap.value_data(X, y, *test, model=booster(library, 2, **settings).fit(X, y)).notes
    )


@pytest.mark.parametrize("classes", [0, 2])
def test_each_row_gets_its_gradients_part_of_each_leafs_gain(classes):
    (X, y), (X_test, y_test) = (map(np.asarray, rows(n, classes, n)) for n in (80, 30))
    model = booster("plain", classes).fit(X, y)

    def predicted(raw):
        return 1 / (1 + np.exp(-raw)) if classes else raw

    def score(raw, y):
        return np.log(np.abs(1 - y - predicted(raw))) if classes else -((raw - y) ** 2)

    start = np.log(y.mean() / (1 - y.mean())) if classes else y.mean()
    raw, raw_test, expected = np.full(80, start), np.full(30, start), np.zeros(80)
    for tree in model.estimators_[:, 0]:
        gradients, step = y - predicted(raw), 0.1 * tree.predict(X_test)
        gains = (score(raw_test + step, y_test) - score(raw_test, y_test)) / 30
        leaves, reached = tree.apply(X), tree.apply(X_test)
        for row, leaf in enumerate(leaves):
            share = gradients[row] / gradients[leaves == leaf].sum()
            expected[row] += share * gains[reached == leaf].sum()
        raw, raw_test = raw + 0.1 * tree.predict(X), raw_test + step
    result = ap.value_data(X, y, X_test, y_test, model=model)
    np.testing.assert_allclose(result.values, expected, 0, 1e-12)
    assert result.empty_score == pytest.approx(score(np.full(30, start), y_test).mean())


@pytest.mark.parametrize("tested", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("library", "settings"), CASES[:6])
def test_wrong_labels_get_low_values(library, settings, classes, tested):
    (X, y), test = rows(900, classes), rows(400, classes, 1) if tested else ()
    wrong = np.arange(900) % 10 == 0
    model = booster(library, classes, **settings)
    result = ap.value_data(X, (y + wrong) % classes, *test, model=model)
    assert roc_auc_score(wrong, -result.values) > 0.85


def test_a_pipeline_is_used_as_it_is_whatever_the_order_of_the_columns():
    (X, y), (X_test, y_test) = rows(500, 2, 0, True), rows(100, 2, 1, True)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    names = np.array(["no", "yes"])
    model = make_pipeline(encoder, booster("histogram", 2)).fit(X, names[y])
    result = ap.value_data(X.iloc[:, ::-1], names[y], X_test, names[y_test], model=model)
    assert AS_IS in result.notes
    assert result.full_score == pytest.approx(own_score(model, X_test, y_test, 2))


def test_a_tier_sums_to_its_measured_gain_even_if_it_brings_a_class():
    (X, y), test = rows(600, 3), rows(200, 3, 1)
    tiers, model = np.where(y == 2, 2, np.arange(600) % 2), booster("lightgbm", 3)
    result = ap.value_data(X, y, *test, model=model, tiers=tiers)
    chances = np.zeros((200, 3))
    chances[:, :2] = clone(model).fit(X[tiers < 2], y[tiers < 2]).predict_proba(test[0])
    gain = own_score(clone(model).fit(X, y), *test, 3) + log_loss(test[1], chances)
    assert result.values[tiers == 2].sum() == pytest.approx(gain, rel=1e-6)
    assert any("Tiers need fits of their own" in note for note in result.notes)


@pytest.mark.parametrize(
    ("library", "setting"),
    [
        ("lightgbm", {"boosting_type": "dart"}),
        ("lightgbm", {"objective": "huber"}),
        ("lightgbm", {"linear_tree": True}),
        ("xgboost", {"booster": "gblinear"}),
        ("plain", {"loss": "absolute_error"}),
        ("histogram", {"loss": "poisson"}),
    ],
)
def test_what_cannot_be_replayed_is_refused(library, setting):
    model = booster(library, 0, **setting)
    with pytest.raises(ap.InputError, match=f"{next(iter(setting))}=.* cannot be replayed"):
        ap.value_data(*rows(50, 0), *rows(20, 0, 1), model=model, method="trees")


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize(
    "respelt", [lambda c: c.cat.reorder_categories(list("zyxwvu")), lambda c: c.astype(str)]
)
def test_the_test_rows_categories_count_by_name(library, respelt):
    (X, y), (X_test, y_test) = rows(400, 2, 0, True), rows(100, 2, 1, True)
    model, other = booster(library, 2).fit(X, y), X_test.assign(kind=respelt(X_test["kind"]))
    found = [ap.value_data(X, y, test, y_test, model=model).values for test in (X_test, other)]
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
@pytest.mark.parametrize("more", [{}, {"note": ["p", "q"] * 100}])
def test_any_headers_gaps_and_text_will_do(library, more):
    X, y = rows(200, 2, 0, True)
    X = X.drop(columns="kind").rename(columns={"a": "size [cm], dry"}).assign(**more)
    assert ap.value_data(X, y, model=booster(library, 2)).values.sum() > 0


def test_catboost_reads_its_own_categories():
    (X, y), test = rows(300, 2, 0, True), rows(100, 2, 1, True)
    result = ap.value_data(X, y, *test, model=booster("catboost", 2, cat_features=["kind"]))
    own = booster("catboost", 2, cat_features=["kind"]).fit(X, y)
    assert result.full_score == pytest.approx(own_score(own, *test, 2))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_further_fits_take_the_rounds_at_which_the_model_stopped(library):
    (X, y), test = rows(300, 2), rows(100, 2, 1)
    settings = {"n_estimators": 300, "learning_rate": 0.5}
    model = booster(library, 2, **settings, early_stopping_rounds=3).fit(X, y, eval_set=[test])
    result = ap.value_data(X, y, *test, model=model, tiers=np.arange(300) // 200)
    rounds = model.best_iteration_ if library == "lightgbm" else model.best_iteration + 1
    first = booster(library, 2, **settings | {"n_estimators": rounds}).fit(X[:200], y[:200])
    assert result.scores[1:] == pytest.approx(
        [own_score(m, *test, 2) for m in (first, model)], 1e-5
    )


def test_further_fits_take_the_categories_that_the_fit_was_told():
    codes = np.random.default_rng(0).integers(20, size=(900, 1))
    X, y = codes[:600], codes[:600, 0] % 2
    model = booster("lightgbm", 2, num_leaves=2, min_data_per_group=5)
    model.fit(X, y, categorical_feature=[0])
    found = ap.curves(np.arange(600), X, y, codes[600:], codes[600:, 0] % 2, model=model, steps=1)
    assert found.band().mean[0] == pytest.approx(1)


def test_a_booster_that_went_on_to_other_rows_is_fitted_again():
    (X, y), test, model = rows(400, 2), rows(200, 2, 1), booster("xgboost", 2)
    continued = clone(model).fit(*test, xgb_model=clone(model).fit(X, y).get_booster())
    result = ap.value_data(X, y, *test, model=continued)
    assert AS_IS not in result.notes
    np.testing.assert_array_equal(result.values, ap.value_data(X, y, *test, model=model).values)


def test_a_native_booster_of_other_columns_is_refused():
    X, y = rows(100, 2)
    with pytest.raises(ap.InputError, match="reads 3 features, and the training rows have 2"):
        ap.value_data(X[["a", "b"]], y, model=booster("lightgbm", 2).fit(X, y).booster_)
