"""shapiq's values for neighbours within a radius or, without one, for its weighted vote."""

import time

import numpy as np
from shapiq.explainer.nn import ThresholdNNExplainer, WeightedKNNExplainer
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier

from benchmarks.peers.exchange import answer


def measure(radius, X, y, X_test, y_test):
    start, values = time.process_time(), np.zeros(len(y))
    if radius is None:
        kind, model = WeightedKNNExplainer, KNeighborsClassifier(weights="distance").fit(X, y)
    else:
        kind, model = ThresholdNNExplainer, RadiusNeighborsClassifier(radius).fit(X, y)
    explainers = [kind(model, class_index=label) for label in range(y.max() + 1)]
    for row, label in zip(X_test, y_test, strict=True):
        values += explainers[label].explain(row).get_n_order_values(1)
    return {"values": values / len(y_test), "seconds": time.process_time() - start}


answer(measure)
