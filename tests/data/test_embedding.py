"""`embed=` with a function, in every task. `test_pretrained` has the models."""

import numpy as np
import pandas as pd
import pytest
from data.test_free_text import news
from sklearn.naive_bayes import GaussianNB

import apportion as ap
from apportion.data import pretrained

(X, Y), (X_TEST, Y_TEST) = news(30), news(12, 1)


def letters(texts):
    """With a little noise from the text itself, so that no distances tie."""
    noise = [np.random.default_rng(list(text.encode())).random(7) for text in texts]
    return np.add([[text.count(letter) for letter in "aeiount"] for text in texts], noise)


TASKS = {
    "value_data": lambda *rows, **given: ap.value_data(*rows, **given).values,
    "prune": lambda *rows, **given: ap.prune(*rows, holdout=0, **given).valuation.values,
    "review": lambda *rows, **given: ap.review(*rows, holdout=0, **given).values,
    "pay": lambda *rows, **given: (
        ap.pay(*rows, owners=np.arange(30) % 3, amount=99, **given)
        .to_frame()["amount"]
        .to_numpy(float)
    ),
    "blame": lambda *rows, **given: ap.blame(*rows, **given).values,
    "stream": lambda X, y, *test, **given: ap.Stream(*test, **given).append(X, y).values,
    "dynamic": lambda *rows, **given: ap.Dynamic(*rows, **given).result.values,
}


SLOW = {"review": pytest.mark.slow, "pay": pytest.mark.slow}


@pytest.mark.parametrize("task", [pytest.param(task, marks=SLOW.get(task, ())) for task in TASKS])
def test_values_are_those_of_the_vectors(task):
    vectors = {"body": letters(X["body"])}, Y, {"body": letters(X_TEST["body"])}, Y_TEST
    embedded = TASKS[task](X, Y, X_TEST, Y_TEST, embed=letters)
    assert embedded == pytest.approx(TASKS[task](*vectors))


def test_each_text_is_embedded_once():
    asked = []
    twice = pd.concat([X, X]), [*Y, *Y]
    ap.value_data(*twice, X_TEST, Y_TEST, embed=lambda texts: asked.extend(texts) or letters(texts))
    assert sorted(asked) == sorted([*set(X["body"]), *set(X_TEST["body"])])


@pytest.mark.slow
def test_other_models_and_slices_embed_nothing_again():
    asked = []
    review = ap.review(
        X.assign(shop=np.resize(list("abc"), 30)), Y, model=GaussianNB(), holdout=0,
        embed=lambda texts: asked.extend(texts) or letters(texts),
    )  # fmt: skip
    review.by("shop")
    assert sorted(asked) == sorted(set(X["body"]))


def test_a_stored_stream_needs_the_function_again(tmp_path):
    stream = ap.Stream(X_TEST, Y_TEST, embed=letters)
    stream.append(X[:20], Y[:20])
    stream.save(path := tmp_path / "stream.npz")
    stored = ap.load(path, embed=letters).append(X[20:], Y[20:])
    assert np.array_equal(stored.values, stream.append(X[20:], Y[20:]).values)
    with pytest.raises(ap.InputError, match="need your function letters"):
        ap.load(path)
    with pytest.raises(ap.InputError, match="come from letters"):
        ap.load(path, embed=len)


@pytest.mark.parametrize(
    ("embed", "message"),
    [
        (lambda texts: [1.0] * len(texts), r"shape \(30,\)"),
        (lambda texts: letters(texts)[1:], r"shape \(29, 7\) for a list of 30"),
        (lambda texts: [[1.0] * len(text) for text in texts], "different lengths"),
        (lambda texts: letters(texts) * np.nan, "finite"),
        (lambda texts: np.eye(len(texts)), "12 numbers, and earlier of 30"),
        (np.ones((30, 2)), "embed is a ndarray"),
    ],
)
def test_a_bad_function_is_refused(embed, message):
    with pytest.raises(ap.InputError, match=message):
        ap.value_data(X, Y, X_TEST, Y_TEST, embed=embed)


def test_nothing_is_fetched_for_a_table_without_text():
    with pytest.raises(ap.InputError, match="needs text or images"):
        ap.value_data({"x": Y / 2}, Y, embed="some/model")


def test_a_model_needs_the_extra(monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda name: None)
    with pytest.raises(ap.InputError, match="extra `embed`"):
        ap.value_data(X, Y, embed="some/model")
