import pickle
import warnings

import numpy as np
import oracle
import pandas as pd
import pytest
from models.training import Split, blobs, line, masks_of, shuffled
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier
from threadpoolctl import threadpool_info

import apportion as ap
from apportion.engine.checkpoint import fingerprints
from apportion.models.adapters import GameOptions, adapt
from apportion.models.game import ONE_CLASS, TOO_SMALL

LETTERS = blobs(("a", "b", "c"))
TREE = DecisionTreeClassifier(random_state=0)


@pytest.mark.parametrize(
    ("split", "model"),
    [
        (LETTERS, TREE),
        (LETTERS, ExtraTreeClassifier(random_state=7)),
        (LETTERS, DecisionTreeClassifier(class_weight={"a": 9}, max_depth=2, random_state=0)),
        (LETTERS, DummyClassifier(strategy="constant", constant="c")),
        (LETTERS, make_pipeline(StandardScaler(), SVC())),
        (LETTERS._replace(X=sparse.csr_array(LETTERS.X)), TREE),
        (line(), DecisionTreeRegressor(max_features=2, random_state=1)),
    ],
)
def test_worths_are_those_of_plain_refits(split, model):
    order, sizes = shuffled(len(split.y)), np.array([10, 10, 23, 40])
    game = pickle.loads(
        pickle.dumps(split.game(model, "r2" if adapt(model).task == "regression" else None))
    )
    expected = [split.fitted(model, order[:size]).score(*split[2:]) for size in sizes]
    assert game.prefixes(order, sizes) == pytest.approx(expected)
    assert game.coalitions(masks_of(order, sizes)) == pytest.approx(expected)
    assert "refitted" in game.notes[0]


@pytest.mark.parametrize("model", [TREE, GaussianNB()])
def test_values_with_tiers_match_brute_force(model):
    split, tiers = blobs(rows=7), [0, 0, 0, 0, 1, 1, 1]

    def utility(rows):
        if len(set(split.y[rows])) < 2:
            return np.mean(split.y_test == (split.y[rows[0]] if len(rows) else 0))
        return split.fitted(model, rows).score(*split[2:])

    result = ap.value_data(*split, model=model, tiers=tiers)
    assert result.values == pytest.approx(oracle.semivalue(utility, 7, tiers))


def test_one_class_predicts_itself_and_is_counted():
    game = LETTERS.game(SVC())
    assert game([2, 5, 8]) == pytest.approx(np.mean(LETTERS.y_test == "c"))
    assert game.coalitions(np.eye(60, dtype=bool)[:2]) == pytest.approx([14 / 41, 14 / 41])
    assert game.take_events() == {ONE_CLASS: 3}
    assert not game.take_events()


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), KNeighborsClassifier(7)),
        make_pipeline(PCA(4), SVC()),
        CalibratedClassifierCV(RidgeClassifier(), cv=3),
        GridSearchCV(RidgeClassifier(), {"alpha": [1.0]}, cv=3),
        QuadraticDiscriminantAnalysis(),
    ],
)
def test_too_few_rows_predict_their_majority_and_are_counted(model):
    split = LETTERS._replace(y_test=np.repeat(["a", "b", "c"], [5, 11, 25]))
    game = split.game(model)
    assert game([1, 2, 5]) == pytest.approx(25 / 41)
    assert game([1, 2]) == pytest.approx(11 / 41)  # the tie goes to the smaller label
    assert game.take_events()[TOO_SMALL] == 2


def test_too_few_rows_predict_their_mean():
    split = line()
    game = split.game(make_pipeline(PCA(4), Ridge()))
    assert game([3, 4]) == pytest.approx(-np.mean((split.y_test - split.y[3:5].mean()) ** 2))


class Fussy(RidgeClassifier):
    """Fails on some coalitions for a reason other than their size."""

    def fit(self, X, y):
        if LETTERS.X[0, 0] in X and LETTERS.X[-1, 0] not in X:
            raise ValueError("row 0 needs the last row")
        return super().fit(X, y)


@pytest.mark.parametrize("size", [2, 50])
def test_any_other_error_stops_the_run(size):
    with pytest.raises(ValueError, match="row 0 needs the last row"):
        LETTERS.game(Fussy())(np.arange(size))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(C=-1), "'C' parameter"),
        (LogisticRegression(C=-1), "'C' parameter"),
        (DecisionTreeClassifier(max_depth=0), "'max_depth' parameter"),
        (make_pipeline(PCA(9), SVC()), "n_components=9"),
        (KNeighborsClassifier(99, weights="distance"), "n_neighbors"),
    ],
)
def test_a_model_that_fails_on_all_rows_gives_its_own_error_at_once(model, message):
    with pytest.raises(ValueError, match=message):
        LETTERS.game(model)


@pytest.mark.parametrize("model", [SVC, "svm", StandardScaler()])
def test_what_is_no_model_is_refused(model):
    with pytest.raises(ap.InputError, match="model is"):
        LETTERS.game(model)


def test_a_model_must_suit_the_task_and_have_test_rows():
    with pytest.raises(ap.InputError, match="Ridge does regression"):
        adapt(Ridge()).game(LETTERS.dataset(), GameOptions())
    with pytest.raises(ap.InputError, match="hold some rows out"):
        ap.value_data(LETTERS.X, LETTERS.y, model=TREE)


class Noisy(RidgeClassifier):
    def fit(self, X, y):
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        warnings.warn(f"Only {len(y)} rows.", stacklevel=1)
        return super().fit(X, y)


@pytest.mark.filterwarnings("error")
def test_warnings_are_scored_and_reported_once():
    worths = (game := LETTERS.game(Noisy())).prefixes(np.arange(60), np.arange(5, 9))
    assert worths == pytest.approx(
        LETTERS.game(RidgeClassifier()).prefixes(np.arange(60), np.arange(5, 9))
    )
    ((phrase, count),) = game.take_events().items()
    assert 'UserWarning "Only # rows"' in phrase
    assert count == 4


@pytest.mark.parametrize("seed", [None, np.random.RandomState(1)])
def test_seeds_are_fixed_and_the_users_model_is_left_alone(seed):
    model = make_pipeline(RandomForestClassifier(3, n_jobs=-1, warm_start=True, random_state=seed))
    before = pickle.dumps(model)
    game = LETTERS.game(model, "probability")
    first = game(np.arange(20))
    game(np.arange(30))
    assert game(np.arange(20)) == first == LETTERS.game(model, "probability")(np.arange(20))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("library", "kind", "settings"),
    [
        ("xgboost", "XGBClassifier", {"min_child_weight": 0}),
        ("lightgbm", "LGBMClassifier", {"min_child_samples": 2, "verbose": -1}),
    ],
)
def test_boosting_libraries_fit_coalitions_that_lack_a_class(library, kind, settings):
    model = getattr(pytest.importorskip(library), kind)(n_estimators=3, n_jobs=1, **settings)
    rows = np.flatnonzero(LETTERS.y != "a")
    fitted = clone(model).fit(LETTERS.X[rows], LETTERS.y[rows] == "c")
    given = np.column_stack([np.zeros(41), fitted.predict_proba(LETTERS.X_test)])
    expected = given[np.arange(41), np.arange(41) % 3].mean()
    for wrapped in (model, make_pipeline(model)):
        assert LETTERS.game(wrapped, "probability")(rows) == pytest.approx(expected)


def test_settings_by_class_follow_the_classes_present():
    rows = np.flatnonzero(LETTERS.y != "a")
    for model, same in [
        (GaussianNB(priors=[0.5, 0.1, 0.4]), GaussianNB(priors=[0.2, 0.8])),
        (SVC(class_weight={"a": 2, "b": 0.1}), SVC(class_weight={"b": 0.1})),
    ]:
        expected = LETTERS.fitted(same, rows).score(*LETTERS[2:])
        assert LETTERS.game(model, incremental=False)(rows) == pytest.approx(expected)


def test_a_class_that_came_late_keeps_its_label():
    early, model = np.flatnonzero(LETTERS.y != "a"), SVC(class_weight={"b": 0.1})
    stream = ap.Stream(*LETTERS[2:], model=model, rule="loo")
    expected = LETTERS.fitted(model, early).score(*LETTERS[2:])
    assert stream.append(LETTERS.X[early], LETTERS.y[early]).full_score == pytest.approx(expected)


def test_a_pipeline_that_selects_by_name_is_handed_frames():
    frames = (
        pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down")})
        for X in (LETTERS.X, LETTERS.X_test)
    )
    split = Split(next(frames), LETTERS.y, next(frames), LETTERS.y_test)
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    game = split.game(model := make_pipeline(encode, SVC()))
    assert game(np.arange(60)) == pytest.approx(clone(model).fit(*split[:2]).score(*split[2:]))
    with pytest.raises(ValueError, match="handle_unknown"):
        game(np.flatnonzero(split.X["kind"] == "down"))


def test_what_a_model_takes_and_does():
    by_name = HistGradientBoostingClassifier(categorical_features=["kind"])
    assert {adapt(m).takes for m in (by_name, GridSearchCV(make_pipeline(SVC()), {}), Fussy())} == {
        "frames"
    }
    assert adapt(ap.KNN()).takes == "encoded"
    assert [adapt(m).takes for m in (SVC(), HistGradientBoostingClassifier())] == [
        "distances",
        "numbers",
    ]
    assert [adapt(m).task for m in (ap.KNN(), SVC(), Ridge())] == [
        None,
        "classification",
        "regression",
    ]


def test_identity_changes_with_the_game_and_not_with_use():
    used = LETTERS.game(TREE)
    used(np.arange(9))
    others = [
        LETTERS.game(clone(TREE).set_params(max_depth=2)),
        LETTERS.game(TREE, "f1_macro"),
        LETTERS.game(TREE, empty_score=0),
        LETTERS.game(TREE, test_weights="balanced"),
        LETTERS._replace(X=LETTERS.X + 1).game(TREE),
    ]
    digest = fingerprints(used.identity())
    assert digest == fingerprints(LETTERS.game(TREE).identity())
    assert all(digest != fingerprints(other.identity()) for other in others)
