"""shapiq's values for neighbours within a radius."""

import time

import numpy as np
from shapiq.explainer.nn import ThresholdNNExplainer
from sklearn.neighbors import RadiusNeighborsClassifier

from benchmarks.peers.exchange import answer


def measure(radius, X, y, X_test, y_test):
    start, values = time.process_time(), np.zeros(len(y))
    model = RadiusNeighborsClassifier(radius).fit(X, y)
    explainers = [ThresholdNNExplainer(model, class_index=label) for label in range(y.max() + 1)]
    for row, label in zip(X_test, y_test, strict=True):
        values += explainers[label].explain(row).get_n_order_values(1)
    return {"values": values / len(y_test), "seconds": time.process_time() - start}


answer(measure)
