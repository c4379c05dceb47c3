import subprocess
import sys

import numpy as np
import pytest
from models.training import blobs, line, shuffled
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, get_scorer, make_scorer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import apportion as ap
from apportion.models import scores
from apportion.models.named import (
    MODEL_NAMES,
    named_model,
    named_task,
)
from apportion.models.scores import named_scoring

SHALLOW = DecisionTreeClassifier(max_depth=2, random_state=0)  # its probabilities tie
EXACT = LogisticRegression(solver="newton-cholesky", tol=1e-10)
CASES = [
    *((name, blobs(), SHALLOW) for name in scores.CLASSIFICATION | scores.BINARY),
    *((name, blobs(), SHALLOW) for name in scores.ZERO_ONE),
    *((name, blobs(("a", "b", "c")), SHALLOW) for name in scores.CLASSIFICATION),
    *((name, line(), Ridge()) for name in scores.REGRESSION | scores.VARYING),
    ("neg_median_absolute_error", line(), Ridge()),
    ("f1", blobs((1, 2)), SHALLOW),
    ("roc_auc", blobs(("no", "yes")), EXACT),
    ("average_precision", blobs(), EXACT),
    ("roc_auc_ovr", blobs((3, 5, 8)), EXACT),
    ("top_k_accuracy", blobs((3, 5, 8)), EXACT),
    ("matthews_corrcoef", blobs((3, 5, 8)), SHALLOW),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "split", "model"), CASES, ids=[case[0] for case in CASES])
@pytest.mark.slow
def test_named_scores_equal_scikit_learns(name, split, model, weighted):
    if name == "neg_brier_score" and len(set(split.y)) > 2:
        pytest.importorskip("sklearn", minversion="1.7")  # the first with a score to compare with
    weights = np.random.default_rng(0).integers(0, 4, len(split.y_test)) if weighted else None
    order, sizes = shuffled(len(split.y)), np.array([15, 40])
    expected = [
        get_scorer(name)(
            split.fitted(model, order[:size]), split.X_test, split.y_test, sample_weight=weights
        )
        for size in sizes
    ]
    game = split.game(model, name, test_weights=weights)
    assert game.prefixes(order, sizes) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("calibration", "on_point", "on_mean"),
    [
        ("identity", 0.6, 0.6),
        ("square", 0.42, 0.36),
        ("mish", 0.478448, 0.466136),
        ("swish", 0.399860, 0.387394),
    ],
)
def test_probability_calibrations(calibration, on_point, on_mean):
    asked = np.array([[[0.9, 0.1], [0.4, 0.6], [0.3, 0.7]]]), np.array([0, 1, 0]), np.ones(3) / 3
    assert ap.Probability(calibration).of(*asked) == pytest.approx(on_point, abs=1e-6)
    assert ap.Probability(calibration, "mean").of(*asked) == pytest.approx(on_mean, abs=1e-6)


@pytest.mark.parametrize("model", [SHALLOW, EXACT])
def test_a_class_that_the_coalition_lacks_has_no_probability(model):
    split = blobs(("a", "b", "c"))
    rows = np.flatnonzero(split.y != "b")
    given = split.fitted(model, rows).predict_proba(split.X_test)
    expected = (given[split.y_test == "a", 0].sum() + given[split.y_test == "c", 1].sum()) / 41
    assert split.game(model, ap.Probability())(rows) == pytest.approx(expected)


def test_the_empty_coalition_guesses_from_the_test_labels_alone():
    split = blobs()._replace(y=(np.arange(60) > 3).astype(int))  # the test's majority is 0
    assert split.game(SHALLOW)([]) == pytest.approx(21 / 41)
    assert split.game(SHALLOW, "probability")([]) == pytest.approx((21**2 + 20**2) / 41**2)
    assert split.game(SHALLOW, "roc_auc")([]) == pytest.approx(0.5)
    assert split.game(SHALLOW, test_weights=1 + split.y_test)([]) == pytest.approx(40 / 61)
    assert split.game(SHALLOW, empty_score=-2)([]) == -2
    assert line().game(Ridge())([]) == pytest.approx(-line().y_test.var())


def test_scorers_see_the_users_labels():
    split, scorer = blobs(("fraud", "ok")), make_scorer(f1_score, pos_label="fraud")
    expected = scorer(split.fitted(EXACT, np.arange(9)), split.X_test, split.y_test)
    game = split.game(EXACT, scorer)
    assert game.incremental
    assert game(np.arange(9)) == pytest.approx(expected)


def test_a_scorer_object_is_as_fast_as_its_name():
    assert blobs().game(SHALLOW, make_scorer(accuracy_score)).score.scoring == "accuracy"


@pytest.mark.parametrize(
    ("scorer", "incremental"),
    [
        (lambda model, X, y: model.score(X, y), True),
        (lambda model, X, y: model.score(X[:9], y[:9]), False),
        (lambda model, X, y: model.score(X, y) - np.abs(model.coef_).sum(), False),
    ],
)
def test_a_function_gets_refits_if_it_needs_more_than_test_predictions(scorer, incremental):
    split, rows = line(), np.arange(12)
    game = split.game(Ridge(), scorer, empty_score=0)
    assert game.incremental == incremental
    assert game(rows) == pytest.approx(scorer(split.fitted(Ridge(), rows), *split[2:]))


@pytest.mark.parametrize(
    ("split", "model", "scoring", "options", "message"),
    [
        (blobs(), SHALLOW, "acuracy", {}, "such as 'accuracy'"),
        (blobs(), SHALLOW, 3, {}, "Give a scorer's name"),
        (blobs(), SHALLOW, accuracy_score, {}, r"make_scorer\(accuracy_score\)"),
        (blobs(), SVC(), ap.Probability(), {}, "needs a classifier with predict_proba"),
        (blobs(("a", "b")), SHALLOW, "f1", {}, "does not suit the test labels"),
        (line(), Ridge(), "accuracy", {}, "the target is continuous"),
        (blobs(), SHALLOW, lambda model, X, y: np.nan, {}, "gave nan"),
        (blobs(), SHALLOW, lambda m, X, y: 0, {"test_weights": "balanced"}, "no sample_weight"),
        (blobs(), SHALLOW, None, {"empty_score": np.inf}, "no finite number"),
    ],
)
def test_scores_that_cannot_work_are_refused(split, model, scoring, options, message):
    with pytest.raises(ap.InputError, match=message):
        split.game(model, scoring, **options)


def test_a_scorer_of_other_rows_is_refused_where_nothing_can_be_refitted():
    with pytest.raises(ap.InputError, match="Predict for X itself"):
        ap.value_data(*blobs(rows=6), scoring=lambda model, X, y: model.score(X[:9], y[:9]))


@pytest.mark.parametrize("settings", [{"calibration": "cube"}, {"on": "row"}, {"beta": np.nan}])
def test_probability_checks_its_settings(settings):
    with pytest.raises(ap.InputError, match=next(iter(settings))):
        ap.Probability(**settings)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_each_named_model_does_its_tasks_and_refuses_the_other(name):
    for task, split in {"classification": blobs(rows=12), "regression": line(12)}.items():
        if named_task(name) in (None, task):
            game = split.game(named_model(name, task), incremental=False)
            assert np.isfinite(game(np.arange(12)))
        else:
            with pytest.raises(ap.InputError, match=f"cannot do {task}"):
                named_model(name, task)


def test_probability_names_are_all_different():
    names = [f"probability-{c}{on}" for c in ("square", "mish", "swish") for on in ("", "-of-mean")]
    assert len(set(map(named_scoring, ["probability", *names]))) == 7
    assert named_scoring("probability-mish-of-mean") == ap.Probability("mish", "mean")


def test_names_load_no_library():
    code = "import sys, apportion.models.named; assert not {'numpy', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
