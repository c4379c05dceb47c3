"""cleanlab's data valuation, with its default of ten neighbours."""

import resource
import time

from cleanlab.data_valuation import data_shapley_knn

from benchmarks.peers.exchange import answer


def measure(X, y):
    start = time.perf_counter()
    values = data_shapley_knn(y, features=X)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"values": values, "seconds": seconds, "peak": peak}


answer(measure)
