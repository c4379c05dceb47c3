"""Small whole numbers are reviewed as counts, or as the codes of classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import apportion as ap
from apportion.cleaning.counts import are_counts, possible_counts

pytestmark = pytest.mark.slow

rng = np.random.default_rng(11)
X, draw, noise = rng.normal(size=(600, 4)), rng.random(600), rng.normal(size=600)
signal = 0.8 * X[:, 0] + 0.6 * X[:, 1]
VISITS = np.minimum(rng.poisson(np.exp(1 + 0.5 * signal)), 12)
STARS = 1 + np.digitize(signal + 0.4 * noise, [-1.7, -0.6, 0.6, 1.7])
GRADES = np.digitize(signal + 0.4 * noise, [0.65, 0.9, 1.8, 2.2])  # mostly 0, and more 2 than 1
CODES = np.minimum(rng.geometric(0.35, 600) - 1, 9)
QUICK = {"holdout": 0, "n_jobs": 1}


def test_counts_are_reviewed_as_if_regression_had_been_asked_for():
    found, asked = (ap.review(X, VISITS, task=task, n_jobs=1) for task in (None, "regression"))
    assert found.flagged.mean() < 0.01
    pd.testing.assert_frame_equal(found.to_frame(), asked.to_frame(), check_exact=True)
    assert repr(found.evidence) == repr(asked.evidence)
    assert "task='classification'" in found.notes[-1]


@pytest.mark.parametrize(
    ("features", "y", "expected"),
    [
        (X, rng.poisson(np.exp(0.7 * signal - 1)), True),
        (X, np.where(draw < 0.1, VISITS[::-1], VISITS), True),
        (X, np.where(draw < 0.03, 99, VISITS), True),
        (X, np.where((draw < 0.2) & (signal < -0.5), 10, VISITS), True),
        (X, np.where(draw < 0.04, (GRADES + 2) % 5, GRADES), False),
        (X, STARS, False),
        (X, np.where(draw < 0.3, STARS % 5 + 1, STARS), False),
        (X + 0.5 * rng.normal(size=(10, 4))[CODES], CODES, False),
        (X, CODES, False),
        (X, np.arange(600) % 10, False),
        (X, 100 * VISITS, False),
    ],
)
def test_counts_are_told_from_ratings_and_codes(features, y, expected):
    rows = np.flatnonzero(possible_counts(y))
    assert (len(rows) > 0 and are_counts(features[rows], y[rows], rows, 1)) == expected


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (pd.Series(VISITS, dtype="category"), {}),
        (VISITS, {"scoring": "accuracy"}),
        (VISITS, {"model": LogisticRegression()}),
    ],
)
def test_what_the_user_takes_for_classes_stays_so(y, options):
    assert ap.review(X[:300], y[:300], **QUICK, **options).labels.dtype.kind == "i"


def test_a_cleaner_relabels_counts_with_counts():
    y = np.where(np.arange(600) < 6, 99, VISITS)
    mended = ap.LabelCleaner("relabel", n_jobs=1).fit_resample(X, y)[1]
    assert mended.dtype == y.dtype
    assert mended.max() == 12


def test_a_trusted_count_that_training_lacks_gets_the_remedy():
    with pytest.raises(ap.InputError, match="If they are counts, give task='regression'"):
        ap.review(X, VISITS, X[:2] + 1, [3, 15])


def test_the_commands_queue_and_mend_counts(command):
    table = pd.DataFrame(X, columns=list("abcd")).round(3)
    table["visits"] = np.where(np.arange(600) < 6, 99, VISITS)
    shown = command("review t.csv --label visits --holdout 0 --out q.csv", t=table)
    assert "scatter as counts" in shown
    queue = pd.read_csv("q.csv").assign(decision="relabel")
    assert 6 <= len(queue) <= 9
    command("apply t.csv q.csv --label visits --out clean.csv", q=queue)
    mended = pd.read_csv("clean.csv").visits
    assert (mended.dtype.kind, mended.max()) == ("i", 12)


@pytest.mark.parametrize("task", [None, "classification"])
def test_a_report_reviews_counts_as_a_review_does(task, command, tmp_path):
    y = np.where(np.arange(600) < 6, 99, VISITS)
    found = ap.write_report(tmp_path / "page.html", X, y, task=task, **QUICK).review
    assert np.array_equal(found.chance, ap.review(X, y, task=task, **QUICK).chance)
    table = pd.DataFrame(X, columns=list("abcd")).assign(visits=y)
    command(
        f"report t.csv --label visits --out r.html {'--task classification' * bool(task)}", t=table
    )
    assert ("scatter as counts" in (tmp_path / "r.html").read_text("utf-8")) == (task is None)
