"""pyDVL's exact least core of a game that is given as a table, with a bit for each player."""

import time

import numpy as np
from pydvl.valuation import Dataset, ExactLeastCoreValuation
from pydvl.valuation.utility.base import UtilityBase

from benchmarks.peers.exchange import answer


class Table(UtilityBase):
    def __init__(self, worths):
        self.worths = worths

    def __call__(self, sample):
        return self.worths[sum(1 << int(player) for player in sample.subset)]


def measure(players, worths):
    start = time.perf_counter()
    valuation = ExactLeastCoreValuation(Table(worths), progress=False)
    result = valuation.fit(Dataset(np.zeros((players, 1)), np.zeros(players))).result
    seconds, values = time.perf_counter() - start, result.values[np.argsort(result.indices)]
    return {"values": values, "subsidy": result.subsidy, "seconds": seconds}


answer(measure)
