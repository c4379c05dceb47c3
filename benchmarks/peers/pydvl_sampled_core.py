"""pyDVL's least core from sampled coalitions, each worth the tanh of its summed weights."""

import time

import numpy as np
from pydvl.valuation import Dataset, MonteCarloLeastCoreValuation
from pydvl.valuation.utility.base import UtilityBase

from benchmarks.peers.exchange import answer


class Saturating(UtilityBase):
    def __init__(self, weights):
        self.weights = weights

    def __call__(self, sample):
        return np.tanh(self.weights[np.asarray(sample.subset, int)].sum())


def measure(budget, weights):
    start = time.process_time()
    valuation = MonteCarloLeastCoreValuation(Saturating(weights), budget, progress=False, seed=0)
    valuation.fit(Dataset(weights[:, None], np.zeros(len(weights))))
    return {"seconds": time.process_time() - start}


answer(measure)
