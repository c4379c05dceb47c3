"""What particular kinds of model need: dense data, two classes, a precision, an honest cost."""

from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from models.training import Split, blobs
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

import apportion as ap
from apportion.core import storage
from apportion.core.precedence import Precedence
from apportion.core.rules import SHAPLEY
from apportion.estimators.planner import Planner
from apportion.models.game import ModelGame
from apportion.models.refit import refit_learner

LETTERS = blobs(("a", "b", "c"))
TOWNS = pd.DataFrame({"town": [f"t{i % 300}" for i in range(1000)], "size": np.arange(1000) % 7})
LARGE = TOWNS["size"] > 3
WIDE = TOWNS[:900], LARGE[:900], TOWNS[900:], LARGE[900:]


def single(split, factor=1):
    X, X_test = ((factor * X).astype(np.float32) for X in (split.X, split.X_test))
    return split._replace(X=X, X_test=X_test)


@pytest.mark.parametrize("model", [GaussianNB(), HistGradientBoostingClassifier(max_iter=9)])
def test_many_categories_reach_a_dense_model_within_the_memory_guard(model, monkeypatch):
    options = {"model": model, "groups": np.arange(900) // 450}
    data = Split(*WIDE).dataset()
    fitted = clone(model).fit(data.train.X.toarray(), data.train.y)
    expected = fitted.score(data.test.X.toarray(), data.test.y)
    assert ap.value_data(*WIDE, scale=False, **options).full_score == pytest.approx(expected)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**6))
    with pytest.raises(ap.InputError, match="takes no sparse features"):
        ap.value_data(*WIDE, **options)


@pytest.mark.parametrize("stated", [{}, {"num_class": 3}])
@pytest.mark.parametrize(
    ("library", "kind", "settings"),
    [
        ("xgboost", "XGBClassifier", {"objective": "multi:softprob"}),
        ("xgboost", "XGBClassifier", {"objective": "multi:softmax"}),
        ("lightgbm", "LGBMClassifier", {"objective": "multiclass", "verbose": -1}),
        ("lightgbm", "LGBMClassifier", {"objective": "ova", "verbose": -1}),
    ],
)
def test_a_multiclass_objective_fits_two_classes(library, kind, settings, stated):
    make = getattr(pytest.importorskip(library), kind)
    model, rows = make(n_estimators=3, n_jobs=1, **settings, **stated), LETTERS.y != "a"
    same = clone(model).set_params(**{"num_class": 2} | stated)
    given = same.fit(LETTERS.X[rows], 1 * (LETTERS.y[rows] == "c")).predict_proba(LETTERS.X_test)
    expected = np.mean(np.array(["b", "c"])[given.argmax(axis=1)] == LETTERS.y_test)
    assert LETTERS.game(model)(np.flatnonzero(rows)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_log_loss",
        make_scorer(
            log_loss, greater_is_better=False, response_method="predict_proba", labels=[0, 1]
        ),
    ],
)
@pytest.mark.parametrize("incremental", [True, False])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_log_loss_is_clipped_by_the_models_precision(scoring, incremental, precision):
    split = single(blobs())
    split = split._replace(X=split.X.astype(precision), X_test=99 * split.X_test.astype(precision))
    model, rows = LogisticRegression(solver="newton-cholesky", tol=1e-6), np.arange(60)
    game = split.game(model, scoring, incremental=incremental)
    expected = get_scorer("neg_log_loss")(split.fitted(model, rows), *split[2:])
    assert game(rows) == pytest.approx(expected, rel=1e-2)
    assert game([0]) == pytest.approx(np.log(np.finfo(precision).eps) * 20 / 41)


@pytest.mark.parametrize("model", [ap.KNN(), SVC()])
@pytest.mark.parametrize(("labels", "positive"), [((0, 1), 1), ((1, 2), 1), ((False, True), True)])
def test_a_note_names_the_positive_label(model, labels, positive):
    result = ap.value_data(*blobs(labels, rows=5), model=model, scoring="f1")
    assert f"The score f1 takes the label {positive} as positive." in result.notes


def test_a_checkpoint_from_before_a_revision_is_refused_with_the_reason(tmp_path):
    def value(split, name):
        options = {"scoring": "neg_log_loss", "checkpoint": tmp_path / name}
        model = LogisticRegression(solver="newton-cholesky")  # keeps float32 in every release
        return ap.value_data(*split, model=model, **options).values

    split = blobs(rows=4)
    for name, rows in {"double": split, "single": single(split)}.items():
        assert np.array_equal(value(rows, name), value(rows, name))
        state = storage.load(tmp_path / name, "checkpoint", 3)
        del state["version"]
        storage.save(tmp_path / name, "checkpoint", 1, state)
    with pytest.raises(ap.InputError, match=r"earlier release.*float32.*Finish the run"):
        value(single(split), "single")
    with pytest.raises(ap.InputError, match=r"earlier release.*training rows.*Finish the run"):
        value(blobs(rows=4, seed=1), "double")
    assert np.array_equal(value(split, "double"), value(split, "new"))


@pytest.mark.parametrize(
    ("model", "classes", "least", "most"),
    [
        (HistGradientBoostingClassifier(), 2, 400, 800),
        (HistGradientBoostingClassifier(max_iter=10), 2, 4_000, 8_000),
        (HistGradientBoostingClassifier(max_iter=10), 5, 800, 1_600),
        (MLPClassifier(), 2, 200, 200),
        (GridSearchCV(SVC(), {"C": [1, 2, 3]}), 2, 1_000, 4_000),
    ],
)
def test_the_default_budget_counts_iterations(model, classes, least, most):
    data = blobs(range(classes), rows=5_000, features=10).dataset()
    game = ModelGame(data, model, refit_learner(model, data), None, None)
    (work,) = Planner(game, Precedence.parse(5_000), SHAPLEY, "auto").assign(None, None, None)
    assert least <= work.budget <= most


def test_few_owners_are_enumerated_however_slow_the_model():
    game = LETTERS.game(MLPClassifier(max_iter=9_999), incremental=False)
    owners = game.grouped(np.arange(60) % 10, np.arange(10))
    (work,) = Planner(owners, Precedence.parse(10), SHAPLEY, "auto").assign(None, None, None)
    assert work.estimator.exact


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_settings_of_scikit_learn_reach_workers(backend):
    game = ap.Game(lambda members: len(members) * get_config()["working_memory"], 4)
    with config_context(working_memory=7), joblib.parallel_config(backend):
        assert ap.shapley(game, n_jobs=2).values == pytest.approx([7] * 4)
