"""`review`, as its users meet it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import (
    load_breast_cancer,
    load_diabetes,
    load_digits,
    load_iris,
    load_wine,
    make_friedman1,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score, balanced_accuracy_score, f1_score, recall_score
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import apportion as ap

slow = pytest.mark.slow


def blobs(rows, classes=3, rate=0.1, apart=4.0, columns=3, seed=0):
    """Features, labels of which the share `rate` is wrong, and the true ones."""
    rng = np.random.default_rng(seed)
    truth = np.arange(rows) % classes
    centres = np.eye(columns) if classes <= columns else rng.normal(size=(classes, columns))
    X = apart * centres[truth] + rng.normal(size=(rows, columns))
    wrong = rng.permutation(rows) < rate * rows
    return X, (truth + wrong * rng.integers(1, classes, rows)) % classes, truth


def quick(X, y, *trusted, **keywords):
    return ap.review(X, y, *trusted, holdout=0, n_jobs=1, **keywords)


@pytest.fixture(scope="module")
def pets():
    X, y, truth = blobs(240, apart=5)
    names = np.array(["cat", "dog", "owl"])
    X = pd.DataFrame(X, pd.Index([f"r{n}" for n in range(240)], name="name"), list("abc"))
    return X, names[y], names[truth], ap.review(X, names[y], n_jobs=1)


def test_finds_the_wrong_labels_and_the_right_ones(pets):
    X, y, truth, review = pets
    assert f1_score(y != truth, review.flagged) > 0.95
    assert (review.suggested == truth)[y != truth].all()
    assert review.wrong_interval[0] <= 24 <= review.wrong_interval[1] < 30
    assert review.to_frame().index.tolist() == X.index.tolist()
    assert review.flagged[review.order[: review.flagged.sum()]].all()
    for label, suggested, count in review.confusions:
        assert count == pytest.approx(((y == label) & (truth == suggested)).sum(), abs=1.5)
    assert "follow a pattern" in repr(review)
    np.testing.assert_allclose(review.values, ap.value_data(X, y).values)


def test_neither_order_nor_workers_nor_the_trial_move_a_chance(pets):
    X, y, _, review = pets
    order = np.random.default_rng(1).permutation(len(y))
    again = ap.review(X.iloc[order], y[order], holdout=0, n_jobs=2)
    np.testing.assert_allclose(again.chance, review.chance[order], atol=1e-4)
    assert again.evidence is None


class Spy(LogisticRegression):
    """Remembers what each of its copies was trained on and asked about."""

    calls = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen_ = np.array(X), np.array(y)
        return super().fit(X, y)

    def predict(self, X):
        self.calls.append(("predict", *self.seen_, np.array(X)))
        return super().predict(X)

    def predict_proba(self, X):
        self.calls.append(("predict_proba", *self.seen_, np.array(X)))
        return super().predict_proba(X)


@slow
def test_groups_and_copies_never_meet_across_folds_or_in_the_trial():
    X, y, _ = blobs(150)
    X[100:130], groups = X[:30], np.arange(150) // 2
    X = np.column_stack([X, np.where(np.arange(150) // 10 % 10 < 3, groups % 50, groups)])
    Spy.calls.clear()
    ap.review(X, y, groups=groups, model=Spy(), n_jobs=1)
    assert {call[0] for call in Spy.calls} == {"predict", "predict_proba"}
    for _, seen, _, asked in Spy.calls:
        if len(asked) < len(seen):  # not a check of the model on its own rows
            assert not np.isin(asked[:, -1], seen[:, -1]).any()


@slow
def test_the_evidence_equals_three_fits_by_hand():
    X, y, truth = blobs(500, rate=0.25, apart=2)
    Spy.calls.clear()
    review = ap.review(X[:200], y[:200], X[200:], truth[200:], model=Spy(), scoring="f1_macro")
    frame = review.evidence.to_frame()
    fits = {call[2].tobytes(): call[1:] for call in Spy.calls if call[0] == "predict"}
    assert len(fits) == 3
    for seen, labels, asked in fits.values():
        action = "drop" if len(seen) < 200 else "keep" if (labels == y[:200]).all() else "relabel"
        held = truth[np.isin(X[:, 0], asked[:, 0])]
        said = LogisticRegression().fit(seen, labels).predict(X[np.isin(X[:, 0], asked[:, 0])])
        assert len(held) == review.evidence.drop.rows == 99
        assert frame.loc[action, "f1_macro"] == pytest.approx(f1_score(held, said, average="macro"))
        assert frame.loc[action, "balanced_accuracy"] == pytest.approx(
            balanced_accuracy_score(held, said)
        )
        assert frame.loc[action, "recall of 2"] == pytest.approx(
            recall_score(held, said, average=None)[2]
        )
    assert (frame["change_low"] <= frame["change"]).all()
    assert review.model == "Spy"


@slow
def test_copies_of_a_wrong_row_do_not_vouch_for_it():
    X, y, truth = blobs(300, apart=5)
    alone = quick(X, y)
    found = np.flatnonzero((y != truth) & alone.flagged)
    rows = np.append(np.arange(300), np.repeat(found[:5], 6))
    copied = quick(X[rows], y[rows])
    assert copied.flagged[300:].all()
    np.testing.assert_allclose(copied.chance, alone.chance[rows], atol=1e-6)


@slow
def test_rare_classes_are_spared():
    X, y, truth = blobs(600)
    rng = np.random.default_rng(1)
    X = np.vstack([X, X[:1] + 0.1, rng.normal(size=(4, 3)), -6 + rng.normal(size=(3, 3))])
    review = quick(X, np.append(y, [3, 4, 4, 4, 4, 5, 5, 5]))
    assert not review.flagged[600:].any()
    assert f1_score(y != truth, review.flagged[:600]) > 0.9
    assert any("not judged" in note for note in review.notes)


@slow
@pytest.mark.parametrize("strength", [0, 1])
def test_a_weak_signal_is_not_taken_for_noise(strength):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y = rng.logistic(size=1500) < strength * X[:, 0] - 3.3
    assert quick(X, y).flagged[y].mean() < 0.05


@slow
def test_a_thousand_classes():
    X, y, truth = blobs(5000, classes=1000, apart=1.5, columns=24)
    review = quick(X, y, task="classification")
    assert f1_score(y != truth, review.flagged) > 0.9
    nearest = KNeighborsClassifier(5, weights="distance").fit(X, y).predict(None)
    assert (review.suggested == truth)[y != truth].mean() > (nearest == truth)[y != truth].mean()


@slow
@pytest.mark.parametrize(("load", "least"), [(load_breast_cancer, 0.85), (load_digits, 0.93)])
def test_real_tables_as_raw_arrays(load, least):
    X, truth = load(return_X_y=True)
    X, truth = X[:700], truth[:700]
    y = (truth + (np.random.default_rng(0).random(len(X)) < 0.1)) % (truth.max() + 1)
    assert f1_score(y != truth, quick(X, y).flagged) > least


@slow
def test_trusted_rows_show_a_systematic_error_and_settle_their_twins():
    X, _, truth = blobs(600, classes=2, rate=0)
    y = np.where(X[:, 2] > 0.5, 0, truth)[:450]
    wrong = y != truth[:450]
    assert quick(X[:450], y).flagged[wrong].mean() < 0.2
    review = quick(X[:450], y, X[440:], truth[440:])
    assert f1_score(wrong, review.flagged) > 0.9
    assert (review.chance[440:] == wrong[440:]).all()
    assert "follow a pattern" not in repr(review)


@slow
def test_a_class_that_the_trusted_rows_lack_is_still_a_class():
    X, y, truth = blobs(400, apart=5)
    trusted = np.flatnonzero(truth < 2)[-60:]
    review = quick(X[:300], y[:300], X[trusted], truth[trusted])
    assert f1_score((y != truth)[:300], review.flagged) > 0.9


@slow
def test_the_users_predictions_find_what_the_features_cannot():
    X, y, truth = blobs(300, classes=2, apart=6)
    own = cross_val_predict(LogisticRegression(), X, y, method="predict_proba")
    useless, names = X[:, 2:], np.array(["no", "yes"])
    named = pd.DataFrame(own[:, ::-1], columns=["yes", "no"])
    review = quick(useless, names[y], probabilities=named)
    assert f1_score(y != truth, review.flagged) > 0.9
    np.testing.assert_allclose(
        quick(useless, y, probabilities=own[:, 1]).chance, review.chance, atol=1e-3
    )


@slow
@pytest.mark.parametrize("model", [LinearSVC(), ap.KNN(3)], ids=["no probabilities", "KNN"])
def test_sparse_rows_under_any_model(model):
    X, y, truth = blobs(200, apart=5)
    review = ap.review(sparse.csr_array(X), y, model=model)
    assert f1_score(y != truth, review.flagged) > 0.9
    assert review.evidence.drop.dropped


@slow
def test_wrong_targets_are_found_and_mended():
    X, truth = make_friedman1(600, noise=0.3, random_state=0)
    rng, y = np.random.default_rng(0), truth.copy()
    y[:40], y[40:50] = rng.permutation(truth)[:40], 1000 * truth[40:50]
    review = ap.review(X, y, model=Ridge(), scoring="neg_mean_absolute_error")
    assert review.flagged[np.abs(y - truth) > 6].all()
    assert review.flagged[50:].sum() <= 8
    assert average_precision_score(y != truth, review.chance) > 0.7
    assert np.abs(review.suggested - truth)[:50].mean() < 1
    assert review.evidence.best != "keep"


@slow
@pytest.mark.parametrize("seed", [0, 1])
def test_the_extremes_and_zeros_of_a_clean_target_are_not_flagged(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(800, 3))
    y = np.exp(1.5 * X[:, 0] + 0.2 * rng.normal(size=800))
    assert quick(X, y).flagged[np.argsort(y)[-20:]].sum() <= 1
    assert quick(X, np.maximum(y - 1, 0)).flagged.mean() < 0.02
    assert quick(*load_diabetes(return_X_y=True), task="regression").flagged.mean() < 0.02


@slow
def test_the_sampler_cleans_inside_a_pipeline():
    from imblearn.pipeline import make_pipeline

    X, y, truth = blobs(300, rate=0.2, apart=5)
    halves = [(np.arange(200), np.arange(200, 300))]
    y[200:] = truth[200:]
    for action in "drop", "relabel":
        pipeline = make_pipeline(ap.LabelCleaner(action), KNeighborsClassifier(1))
        assert cross_val_score(pipeline, X, y, cv=halves, error_score="raise")[0] > 0.97
    assert cross_val_score(KNeighborsClassifier(1), X, y, cv=halves)[0] < 0.9


X20, Y20 = np.arange(20.0)[:, None], np.arange(20) % 2


@pytest.mark.parametrize(
    ("X", "y", "keywords", "message"),
    [
        (X20[:6], Y20[:6], {}, "6 rows are too few"),
        (X20, 0 * Y20, {}, "label"),
        (X20, Y20, {"groups": 0 * Y20}, "one group"),
        (
            np.sin([*X20, *X20] * np.arange(1, 7)),
            [*Y20] * 2,
            {"groups": np.arange(40) // 20},
            "share copies",
        ),
        (
            X20,
            Y20,
            {"probabilities": np.ones((19, 2)) / 2},
            r"shape \(19, 2\), and needs \(20, 2\)",
        ),
        (X20, Y20, {"probabilities": np.ones((20, 2))}, "position 0. Give probabilities that sum"),
        (X20, Y20, {"probabilities": ["high"] * 20}, "numbers alone"),
        (X20, Y20 + 1, {"probabilities": pd.DataFrame({1: Y20, 3: 1 - Y20})}, "no column for '2'"),
        (X20, Y20, {"model": LogisticRegression}, "is the class"),
        (X20, Y20, {"holdout": 0.9}, "from 0 to 0.5"),
    ],
)
def test_bad_input_is_refused(X, y, keywords, message):
    with pytest.raises(ap.InputError, match=message):
        ap.review(X, y, **keywords)


@pytest.mark.slow
def test_the_sampler_embeds():
    X = pd.DataFrame({"name": ["x" * (row + 99 * (row % 2)) for row in range(1, 41)]})
    y = (np.arange(40) % 2 == 0) ^ (np.arange(40) == 7)
    cleaner = ap.LabelCleaner(text="name", embed=lambda texts: [[len(text)] for text in texts])
    assert np.flatnonzero(cleaner.fit(X, y).flagged_).tolist() == [7]


@pytest.mark.slow
def test_no_rows_have_no_rate():
    with pytest.raises(ap.InputError, match="No rows"):
        ap.review(X20, Y20, holdout=0).rate([])


@slow
def test_probabilities_that_echo_the_labels_are_called_out():
    X, y, truth = blobs(40)
    for labels, count in (y, 1), (truth, 0):
        notes = quick(X, y, probabilities=0.05 + 0.85 * np.eye(3)[labels]).notes
        assert sum("agrees with every label" in note for note in notes) == count


@slow
def test_few_rows_that_part_cleanly_do_not_make_a_right_label_surely_wrong():
    X, truth = load_wine(return_X_y=True)
    y = truth.copy()
    y[[3, 70, 150]] = 2, 0, 1
    review = quick(X, y, rng=0)
    assert review.flagged[[3, 150]].all()
    assert review.chance[y == truth].max() < 0.8


@slow
@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_labels_that_go_one_way_are_found_among_few_rows(load):
    X, truth = load(return_X_y=True)
    y = truth.copy()
    y[np.flatnonzero(truth == 0)[::5]] = 1
    review = quick(X, y)
    assert f1_score(y != truth, review.flagged) > 0.9
    assert review.wrong == pytest.approx(np.sum(y != truth), rel=0.15)


@slow
def test_the_interval_allows_for_one_way_labels_that_pass_for_overlap():
    X, _, truth = blobs(1500, classes=2, rate=0, apart=1)
    y = np.where(np.arange(1500) % 8 == 1, 0, truth)
    low, high = quick(X, y).wrong_interval
    assert low <= np.sum(y != truth) <= high < 450
