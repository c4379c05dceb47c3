import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.training import Split, blobs, line, masks_of, shuffled
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    SGDClassifier,
    SGDRegressor,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.svm import SVC

import apportion as ap
from apportion.core.game import Given
from apportion.models.adapters import GameOptions, adapt
from apportion.models.game import ONE_CLASS

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")
TWO, FOUR = blobs(("no", "yes")), blobs(("a", "b", "c", "d"))


def logistic(**settings):
    return LogisticRegression(**{"solver": "newton-cg", "tol": 1e-10} | settings)


def with_columns(split, change):
    return split._replace(X=change(split.X), X_test=change(split.X_test))


def collinear(X):
    """A copy, a constant, and indicators that sum to 1."""
    return np.column_stack([X, X[:, 0], np.full(len(X), 0.1), X[:, 1] > 2, X[:, 1] <= 2])


def assert_answers_as_refits(split, model, method, order, atol):
    """Every prefix with enough classes, as a walk and as coalitions, against scikit-learn."""
    game = split.game(model, incremental=True)
    sizes = np.array([k for k in range(1, len(order) + 1) if game.trains_on(split.y[order[:k]])])
    walked = np.concatenate(list(game.learner.prefixes(order, np.array_split(sizes, 3), method)))
    at_once = game.learner.coalitions(masks_of(order, sizes), method)
    for size, *answers in zip(sizes, walked, at_once, strict=True):
        fitted = split.fitted(model, order[:size])
        expected = getattr(fitted, method)(split.X_test)
        for answer in answers:
            if game.data.classes is not None and method == "predict":
                assert np.array_equal(game.data.classes[answer], expected)
                continue
            if answer.ndim == 2:
                answer = answer[:, np.isin(game.data.classes, fitted.classes_)]
                answer = answer[:, 1] if expected.ndim == 1 else answer
            np.testing.assert_allclose(answer, expected, atol=atol, rtol=atol)


@pytest.mark.parametrize(
    ("split", "model", "method"),
    [
        (TWO, logistic(), "predict"),
        (TWO, logistic(C=50, fit_intercept=False), "decision_function"),
        (TWO, logistic(class_weight="balanced"), "predict_proba"),
        (TWO, logistic(class_weight={"yes": 4}), "predict_proba"),
        (TWO, logistic(solver="liblinear", intercept_scaling=3), "predict_proba"),
        pytest.param(
            blobs(rows=20, features=150), logistic(), "predict_proba", marks=pytest.mark.slow
        ),
        (FOUR, logistic(), "predict"),
        (FOUR, logistic(C=0.1), "decision_function"),
        (FOUR, logistic(C=20, class_weight="balanced"), "predict_proba"),
        (FOUR, logistic(fit_intercept=False), "predict_proba"),
    ],
)
def test_logistic_regression(split, model, method):
    assert_answers_as_refits(split, model, method, shuffled(len(split.y)), atol=1e-4)


@pytest.mark.parametrize(
    ("split", "model", "method"),
    [
        (line(), Ridge(), "predict"),
        (line(), Ridge(1e-3, fit_intercept=False), "predict"),
        (line(12, 30), Ridge(), "predict"),
        (line(12, 30), LinearRegression(), "predict"),
        (line(), LinearRegression(fit_intercept=False), "predict"),
        (with_columns(line(), collinear), LinearRegression(), "predict"),
        (with_columns(line(), lambda X: X * np.logspace(-5, 4, 6)), LinearRegression(), "predict"),
        (with_columns(line(), lambda X: X + 1e6), Ridge(), "predict"),
        (TWO, RidgeClassifier(), "decision_function"),
        (TWO, RidgeClassifier(), "predict"),
        (FOUR, RidgeClassifier(3), "decision_function"),
        (FOUR, RidgeClassifier(), "predict"),
        (TWO, GaussianNB(priors=[0.9, 0.1], var_smoothing=0.01), "predict_proba"),
        (with_columns(FOUR, collinear), GaussianNB(), "predict_proba"),
        (FOUR, GaussianNB(), "predict"),
    ],
)
def test_linear_models_and_naive_bayes(split, model, method):
    assert split.game(model).incremental
    assert_answers_as_refits(split, model, method, shuffled(len(split.y)), atol=1e-5)


@pytest.mark.parametrize("model", [Ridge(), Ridge(fit_intercept=False), LinearRegression()])
def test_large_coalitions_of_wide_rows_are_solved_at_once(model):
    split, order, sizes = line(300, 200), shuffled(300), [150, 290]
    masks = np.vstack([masks_of(order, sizes), masks_of(order[::-1], sizes)])
    expected = [split.fitted(model, np.flatnonzero(mask)).score(*split[2:]) for mask in masks]
    assert split.game(model, "r2").coalitions(masks) == pytest.approx(expected)


@given(st.integers(0, 10**6), st.integers(1, 7), st.sampled_from([LinearRegression(), Ridge(0.1)]))
def test_repeated_rows_of_few_levels_lose_rank(seed, features, model):
    split = with_columns(line(10, features, seed), lambda X: (X > 2) * 0.3)
    assert_answers_as_refits(split, model, "predict", shuffled(10, seed), atol=1e-8)


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(-3, 4), st.integers(-2, 3))
def test_logistic_regression_reaches_one_optimum_from_any_start(seed, classes, penalty, spread):
    scales = np.logspace(0, spread, 4)
    split = with_columns(blobs(range(classes), rows=24, seed=seed), lambda X: X * scales)
    game = split.game(logistic(C=10.0**penalty), "probability", incremental=True)
    order, sizes = shuffled(24, seed), np.arange(25)
    walked = game.prefixes(order, sizes)
    assert walked == pytest.approx(game.coalitions(masks_of(order, sizes)), abs=1e-3)
    assert set(game.take_events()) <= {ONE_CLASS}


WIDE = {
    "plain": lambda X: X,
    "shifted": lambda X: X + 1e6,
    "mixed scales": lambda X: X * np.logspace(-3, 2, X.shape[1]),
    "correlated": lambda X: X.cumsum(axis=1),
    "collinear": collinear,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "classes", "rows", "settings"),
    [
        *((change, 2, 300, {}) for change in WIDE),
        *((change, 2, 60, {"C": 1e3}) for change in WIDE),
        *((change, 3, 140, {"class_weight": "balanced"}) for change in WIDE),
        ("correlated", 16, 140, {}),  # too many coefficients for an inverse Hessian
    ],
)
def test_wide_logistic_regression_reaches_the_optimum(change, classes, rows, settings):
    split = with_columns(blobs(range(classes), rows=rows, features=130), WIDE[change])
    noisy = split._replace(y=np.where(np.arange(rows) % 5, split.y, np.roll(split.y, 1)))
    game = noisy.game(logistic(**settings), "probability", incremental=True)
    sizes = np.arange(rows - 3, rows)
    walked = next(game.learner.prefixes(np.arange(rows), [sizes], "predict_proba"))[-1]
    at_once = game.learner.answer(np.arange(rows - 1), "predict_proba")[0]
    centred = with_columns(noisy, lambda X: X - noisy.X[0])
    refit = centred.fitted(logistic(max_iter=2000, **settings), np.arange(rows - 1))
    for answer in walked, at_once:
        np.testing.assert_allclose(answer, refit.predict_proba(centred.X_test), atol=1e-4)


@pytest.mark.parametrize(
    "model", [GaussianNB(), logistic(), KNeighborsClassifier(weights="distance")]
)
def test_both_paths_play_one_game(model, monkeypatch):
    monkeypatch.setattr("apportion.models.game._CHUNK_NUMBERS", 1000)
    fast, slow = (FOUR.game(model, "probability-square", incremental=way) for way in (None, False))
    order, sizes = shuffled(60, 1), np.r_[0:9, 9, 30, 31, 60]
    assert "updated row by row" in fast.notes[0]
    worths = pickle.loads(pickle.dumps(fast)).prefixes(order, sizes)
    assert worths == pytest.approx(slow.prefixes(order, sizes), abs=1e-6)


def test_identical_rows_of_two_classes_give_naive_bayes_only_their_shares():
    split = TWO._replace(X=np.vstack([TWO.X[:1], TWO.X[:-1]]))
    for way in (None, False):
        assert split.game(GaussianNB(), "probability", incremental=way)([0, 1]) == pytest.approx(
            0.5
        )


def test_sparse_features_are_followed():
    split = with_columns(TWO, sparse.csr_array)
    game = split.game(logistic(), "probability")
    assert game.incremental
    assert game(range(20)) == pytest.approx(TWO.game(logistic(), "probability")(range(20)))


@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()])
def test_a_later_tier_does_not_depend_on_earlier_calls(model):
    def later():
        return Given(TWO.game(model, "roc_auc"), np.arange(40, 60), np.arange(40))

    used = later()
    for seed in range(6):
        asked = shuffled(20, seed // 2), np.arange(seed % 3, 21)
        assert np.array_equal(used.prefixes(*asked), later().prefixes(*asked))
        masks = masks_of(*asked)
        assert np.array_equal(used.coalitions(masks), later().coalitions(masks))
        assert used.coalitions(masks) == pytest.approx(used.prefixes(*asked))


@pytest.mark.parametrize(
    ("split", "model", "reason"),
    [
        (TWO, LogisticRegression(l1_ratio=0.5, solver="saga"), "l1_ratio=0.5"),
        (TWO, LogisticRegression(C=np.inf), "without a penalty"),
        (TWO, LogisticRegression(max_iter=1), "disagreed"),
        (TWO, RidgeClassifier(class_weight="balanced"), "class_weight='balanced'"),
        (TWO, type("Subclass", (GaussianNB,), {})(), "no incremental form"),
        (line(), Ridge(positive=True), "positive=True"),
        (line(), Ridge(solver="sag"), "solver='sag'"),
        (with_columns(line(), sparse.csr_array), Ridge(), "sparse"),
    ],
)
def test_updates_step_aside_and_say_why(split, model, reason):
    game = split.game(model)
    assert not game.incremental
    assert reason in game.notes[0]


def test_a_solver_that_stops_early_on_unscaled_data_plays_another_game():
    X, y = load_breast_cancer(return_X_y=True)
    split = Split(X[:400:2], y[:400:2], X[1:400:2], y[1:400:2])
    assert not split.game(LogisticRegression()).incremental
    assert split.game(logistic(solver="newton-cholesky")).incremental


def test_a_later_tier_does_not_change_the_path():
    split = TWO._replace(X=np.vstack([TWO.X[:40], TWO.X[40:] * np.logspace(0, 8, 4)]))
    assert not split.game(LogisticRegression()).incremental
    assert split.game(LogisticRegression(), probe_rows=np.arange(40)).incremental


class Centroids:
    added = 0

    def __init__(self):
        self.rows = {}

    def add_row(self, x, y):
        Centroids.added += 1
        self.rows.setdefault(y, []).append(x)

    def predict_proba(self, X):
        means = np.array([np.mean(self.rows[label], axis=0) for label in sorted(self.rows)])
        return np.eye(len(means))[((X[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)]

    def predict(self, X):
        return np.array(sorted(self.rows))[self.predict_proba(X).argmax(axis=1)]


@pytest.mark.parametrize("scoring", [None, "probability"])
def test_a_users_own_incremental_model(scoring):
    model, order, sizes = Centroids(), shuffled(60), np.r_[0:8, 40]
    expected = FOUR.game(NearestCentroid()).prefixes(order, sizes)
    assert FOUR.game(model, scoring).prefixes(order, sizes)[1:] == pytest.approx(expected[1:])
    assert not model.rows


def test_earlier_tiers_are_not_absorbed_for_every_order():
    game = Given(TWO.game(Centroids(), incremental=True), np.arange(57, 60), np.arange(57))
    Centroids.added = 0
    for seed in range(10):
        game.prefixes(shuffled(3, seed), np.arange(4))
    assert Centroids.added == 2 * 57 + 10 * 3


class Halfway:
    """Gradient steps of rate 1/2 on (theta - y)^2 / 2."""

    theta = 0.0

    def partial_fit(self, X, y):
        self.theta += (y[0] - self.theta) / 2

    def predict(self, X):
        return np.full(len(X), self.theta)


def test_gradient_steps_credit_each_row_in_each_order():
    split = Split([[0.0], [1.0]], [2.0, 4.0], [[0.5]], [3.0])
    game = adapt(Halfway(), gradient=True).game(
        split.dataset(task="regression"), GameOptions(empty_score=-9)
    )
    assert game.order_matters
    assert np.diff(game.prefixes([0, 1], np.arange(3))) == pytest.approx([5, 15 / 4])
    assert np.diff(game.prefixes([1, 0], np.arange(3))) == pytest.approx([8, 0])


def test_gradient_steps_are_the_models_own():
    model, order = SGDClassifier(random_state=0), shuffled(60)[:6]
    worths = FOUR.game(model, gradient=True).prefixes(order, np.arange(1, 7))
    for row, worth in zip(order, worths, strict=True):
        model.partial_fit(FOUR.X[[row]], FOUR.y[[row]], classes=np.unique(FOUR.y))
        assert worth == pytest.approx(model.score(*FOUR[2:]))


def test_gradient_shapley_through_the_front_door():
    split = line(6)
    result = ap.value_data(*split, model=SGDRegressor(), method="gradient", budget=60)
    assert np.all(np.isfinite(result.values))
    assert np.all(result.stderr > 0)
    with pytest.raises(ap.InputError, match="partial_fit"):
        ap.value_data(*TWO, model=SVC(), method="gradient")
