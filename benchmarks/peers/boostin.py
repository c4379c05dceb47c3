"""tree-influence's BoostIn for a LightGBM model, summed over the test rows. Its fit is untimed."""

import time

from lightgbm import LGBMClassifier
from tree_influence.explainers import BoostIn

from benchmarks.peers.exchange import answer


def measure(X, y, X_test, y_test, **settings):
    model = LGBMClassifier(**settings).fit(X, y)
    start = time.perf_counter()
    values = BoostIn().fit(model, X, y).get_local_influence(X_test, y_test, verbose=0).sum(axis=1)
    return {"seconds": time.perf_counter() - start, "values": values}


answer(measure)
