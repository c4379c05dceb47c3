"""Reviews without features, and with models that read the columns themselves."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import apportion as ap

GIVEN = ap.KNN(metric="precomputed")
TRUTH = np.arange(160) % 2
POINTS = np.random.default_rng(0).normal(size=(160, 3)) + 4 * TRUTH[:, None]
WRONG = np.arange(100) % 13 == 0
Y, TO_TESTS = TRUTH[:100] ^ WRONG, cdist(POINTS[100:], POINTS[:100])


@pytest.mark.slow
@pytest.mark.parametrize("X", [None, cdist(POINTS[:100], POINTS[:100])])
def test_distances_from_a_test_set_find_the_wrong_labels(X):
    review = ap.review(X, Y, TO_TESTS, TRUTH[100:], model=GIVEN)
    np.testing.assert_array_equal(review.flagged, WRONG)
    assert review.evidence.drop.after["accuracy"] == pytest.approx(1)


@pytest.mark.slow
def test_a_report_needs_only_the_distances_from_a_test_set(tmp_path):
    found = ap.write_report(tmp_path / "r.html", None, Y, TO_TESTS, TRUTH[100:], model=GIVEN)
    np.testing.assert_array_equal(found.review.flagged, WRONG)


@pytest.mark.slow
def test_probabilities_alone_find_the_wrong_labels():
    shares = GaussianNB().fit(POINTS[100:] / 2, TRUTH[100:]).predict_proba(POINTS[:100] / 2)
    review = ap.review(None, Y, probabilities=shares)
    np.testing.assert_array_equal(review.flagged, WRONG)
    assert review.evidence is None


def test_too_little_in_place_of_features_is_refused():
    with pytest.raises(ap.InputError, match="Give the training rows"):
        ap.review(None, Y, model=GIVEN)
    with pytest.raises(ap.InputError, match="Give every distance"):
        ap.review(None, Y, csr_array(TO_TESTS * (TO_TESTS < 2)), TRUTH[100:], model=GIVEN)


def headlines():
    rng, words = np.random.default_rng(0), ["rain cloud storm wind snow", "goal match coach team"]
    return pd.DataFrame({"line": [" ".join(rng.choice(words[t].split(), 5)) for t in TRUTH[:100]]})


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps",
    [
        (make_column_transformer((TfidfVectorizer(), "line")), MultinomialNB()),
        (TfidfVectorizer(), MultinomialNB()),
        (StandardScaler(), GaussianNB()),
    ],
)
def test_a_pipeline_gets_text_in_the_form_that_it_reads(steps):
    review = ap.review(headlines(), Y, text="line", model=make_pipeline(*steps), holdout=0)
    np.testing.assert_array_equal(review.flagged, WRONG)


def test_a_vectorizer_is_refused_several_columns():
    X, model = headlines().assign(length=5), make_pipeline(TfidfVectorizer(), MultinomialNB())
    with pytest.raises(ap.InputError, match="reads one column"):
        ap.value_data(X[:8], Y[:8], X[8:], Y[8:], text="line", model=model)
