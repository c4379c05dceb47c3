"""Fitted models of many kinds, with rows to explain and their true SHAP values."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import apportion as ap

ROWS, TRAINING = 5, 800
LABELS = {
    "pol": "target",
    "german_credit": "default",
    "telco_churn": "Churn",
    "bank_marketing": "deposit",
    "mushroom": "type",
    "noisy_music_majority": "true_label",
}


class Case(NamedTuple):
    name: str
    model: Any
    predict: Callable
    rows: np.ndarray
    background: np.ndarray
    truth: np.ndarray

    def utilities(self, row, masks):
        mixed = np.where(masks[:, None], self.rows[row], self.background)
        return self.predict(mixed.reshape(-1, masks.shape[1])).reshape(len(masks), -1).mean(axis=1)


def standardised(folder, name, features):
    """Shuffled rows of some random columns, with categories as indicators, and two classes."""
    frame = pd.read_parquet(folder / "benchmark" / f"{name}.parquet").sample(1_000, random_state=0)
    y = pd.factorize(frame.pop(LABELS[name]), sort=True)[0] % 2
    X = pd.get_dummies(frame.drop(columns=["label", "split"], errors="ignore")).astype(float)
    X = X.loc[:, X.std() > 0].sample(features, axis=1, random_state=0).fillna(0)
    return ((X - X.mean()) / X.std()).to_numpy(np.float32).astype(np.float64), y


def product_values(absent, present):
    """The Shapley values of a product with one factor for each player, on the last axis."""
    nodes, weights = np.polynomial.legendre.leggauss(absent.shape[-1] // 2 + 1)
    factors = (absent + (present - absent) * (node + 1) / 2 for node in nodes)
    others = (factor.prod(axis=-1, keepdims=True) / factor for factor in factors)
    return (present - absent) * sum(map(np.multiply, weights / 2, others))


def sigmoid_values(slopes, offset, row, other):
    """A sigmoid of z is 1/2 plus the integral of sin(f z) / sinh(pi f), and a wave is a product."""
    step = 0.02
    frequencies = np.arange(step / 2, 6, step)
    turns = np.exp(1j * np.outer(frequencies, slopes * (row - other)))
    heights = np.exp(1j * frequencies * (other @ slopes + offset)) / np.sinh(np.pi * frequencies)
    return step * (heights @ product_values(np.ones_like(turns), turns)).imag


def logistic_values(model, row, other):
    return sigmoid_values(model.coef_[0], model.intercept_[0], row, other)


def tanh_values(model, row, other):
    units = zip(model.coefs_[0].T, model.intercepts_[0], model.coefs_[1][:, 0], strict=True)
    return sum(2 * out * sigmoid_values(2 * w, 2 * b, row, other) for w, b, out in units)


def svm_values(model, row, other):
    factors = (np.exp(-model.gamma * (model.support_vectors_ - x) ** 2) for x in (other, row))
    return model.dual_coef_[0] @ product_values(*factors)


def probability(model, rows):
    return model.predict_proba(rows)[:, 1]


def case(folder, name, model, table, features, size, *, formula=None, output="probability"):
    """True values come from a formula, from the trees, or from every coalition."""
    X, y = standardised(folder, table, features)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X[:TRAINING], y[:TRAINING])
    rows, background = X[-ROWS:], X[:size]
    predict = partial(probability, model) if output == "probability" else getattr(model, output)
    if formula:
        truth = np.mean([[formula(model, row, other) for row in rows] for other in background], 0)
    else:
        whole = model if output == "probability" else predict
        truth = ap.explain(whole, rows, background, method="exact").output().values
    assert np.allclose(truth.sum(axis=1), predict(rows) - predict(background).mean(), atol=1e-5)
    return Case(f"{name} | {features} | {size}", model, predict, rows, background, truth)


@cache
def cases(folder):
    """None of these tables was used in developing the estimator."""
    fit, music = partial(case, folder), "noisy_music_majority"
    seeded, scores = {"random_state": 0}, {"output": "decision_function"}
    network = MLPClassifier((64, 32), max_iter=100, **seeded)
    tanh = MLPRegressor(hidden_layer_sizes=(16,), activation="tanh", max_iter=100, **seeded)
    lightgbm = LGBMClassifier(n_estimators=50, verbose=-1, n_jobs=1)
    histogram = HistGradientBoostingRegressor(max_iter=50, max_depth=4)
    logistic = LogisticRegression(C=0.1)
    return [
        fit("Nearest neighbours", KNeighborsClassifier(9), "telco_churn", 12, 5),
        fit(
            "XGBoost probability", XGBClassifier(n_estimators=50, n_jobs=1), "german_credit", 14, 5
        ),
        fit("Naive Bayes", GaussianNB(), "telco_churn", 15, 5),
        fit("ReLU network", network, "pol", 16, 5),
        fit("Decision tree", DecisionTreeClassifier(**seeded), "pol", 24, 10),
        fit("Boosted regression", histogram, music, 30, 1, output="predict"),
        fit("Tanh network", tanh, music, 36, 2, formula=tanh_values, output="predict"),
        fit("LightGBM log-odds", lightgbm, "bank_marketing", 40, 20, **scores),
        fit("Random forest", RandomForestClassifier(40, **seeded), "german_credit", 45, 10),
        fit("Logistic probability", logistic, "mushroom", 50, 10, formula=logistic_values),
        fit("Support vectors", SVC(gamma=1 / 60), music, 60, 2, formula=svm_values, **scores),
    ]
