"""cleanlab's label scores and issues, from the out-of-fold predictions of each named model.

`X` is dense, or given as the `data`, `indices` and `indptr` of a CSR matrix. The answer has a row
for each model: `suspicion` (the higher, the likelier wrong), `flagged` and `seconds`.
"""

import time

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from cleanlab.regression.learn import CleanLearning
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.sparse import csr_matrix
from sklearn.ensemble import (
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict

from benchmarks.peers.exchange import answer

CLASSIFIERS = {
    "logistic": LogisticRegression(max_iter=1000),
    "weak penalty": LogisticRegression(C=10, max_iter=1000),
    "boosting": LGBMClassifier(verbose=-1),
    "forest": RandomForestClassifier(200, oob_score=True, random_state=0),
}
REGRESSORS = {
    "linear": LinearRegression(),
    "boosting": LGBMRegressor(verbose=-1),
    "forest": RandomForestRegressor(30, max_features=0.33, random_state=0),
}


def classes(name, X, y):
    model = CLASSIFIERS[name]
    if name == "forest":
        probabilities = model.fit(X, y).oob_decision_function_
    else:
        probabilities = cross_val_predict(model, X, y, cv=5, method="predict_proba")
    flagged = find_label_issues(y, probabilities, n_jobs=1)
    return -get_label_quality_scores(y, probabilities), flagged


def targets(name, X, y):
    issues = CleanLearning(REGRESSORS[name], seed=0).find_label_issues(X, y)
    return -issues["label_quality"].to_numpy(), issues["is_label_issue"].to_numpy()


def measure(models, y, X=None, data=None, indices=None, indptr=None, threads=1):
    X = csr_matrix((data, indices, indptr)) if X is None else X
    for models_by_name in CLASSIFIERS, REGRESSORS:
        models_by_name["boosting"].set_params(n_jobs=threads)
    found = []
    for name in models:
        start = time.perf_counter()
        judged = (targets if y.dtype.kind == "f" else classes)(name, X, y)
        found.append((*judged, time.perf_counter() - start))
    columns = map(np.array, zip(*found, strict=True))
    return dict(zip(("suspicion", "flagged", "seconds"), columns, strict=True))


answer(measure)
