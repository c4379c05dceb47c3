"""pyDVL's Data-OOB. `seconds` is for the values of a fitted ensemble, and `fit` for fitting it."""

import time

import numpy as np
from pydvl.valuation import DataOOBValuation, Dataset
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier

from benchmarks.model_zoo import MODELS
from benchmarks.peers.exchange import answer


def measure(model, bags, X, y):
    kind = RandomForestClassifier() if model == "forest" else BaggingClassifier(MODELS[model])
    start = time.process_time()
    ensemble = kind.set_params(n_estimators=bags, random_state=0).fit(X, y)
    fitted = time.process_time()
    result = DataOOBValuation(ensemble).fit(Dataset(X, y)).result
    seconds, values = time.process_time() - fitted, result.values[np.argsort(result.indices)]
    return {"values": values, "seconds": seconds, "fit": fitted - start}


answer(measure)
