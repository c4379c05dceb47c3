"""pyDVL's time for one utility, on the first rows. Its sampler's own time is left out."""

import time
import warnings

import numpy as np
from pydvl.valuation import Dataset, ModelUtility, SupervisedScorer
from pydvl.valuation.types import Sample
from threadpoolctl import threadpool_limits

from benchmarks.model_zoo import MODELS
from benchmarks.peers.exchange import answer


def measure(model, scoring, X, y, X_test, y_test, sizes):
    warnings.simplefilter("ignore")
    scorer = SupervisedScorer(scoring, Dataset(X_test, y_test), default=0.0)
    utility = ModelUtility(MODELS[model], scorer, catch_errors=False, show_warnings=False)
    utility, times = utility.with_dataset(Dataset(X, y)), []
    with threadpool_limits(1):
        for _ in range(2):
            start = time.perf_counter()
            for size in sizes:
                utility(Sample(None, np.arange(size)))
            times.append(time.perf_counter() - start)
    return {"seconds": min(times) / len(sizes)}


answer(measure)
