"""pyDVL's Data-OOB, which takes only a fitted ensemble.

`seconds` is for its values, and `fit` for fitting it: CPU time, or with all cores elapsed time.
"""

import time

import numpy as np
from pydvl.valuation import DataOOBValuation, Dataset
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier

from benchmarks.model_zoo import MODELS
from benchmarks.peers.exchange import answer


def measure(model, bags, X, y, all_cores=False):
    kind = RandomForestClassifier() if model == "forest" else BaggingClassifier(MODELS[model])
    kind.set_params(n_estimators=bags, random_state=0, n_jobs=-1 if all_cores else None)
    clock = time.perf_counter if all_cores else time.process_time
    start = clock()
    ensemble = kind.fit(X, y)
    fitted = clock()
    result = DataOOBValuation(ensemble).fit(Dataset(X, y)).result
    seconds, values = clock() - fitted, result.values[np.argsort(result.indices)]
    return {"values": values, "seconds": seconds, "fit": fitted - start}


answer(measure)
