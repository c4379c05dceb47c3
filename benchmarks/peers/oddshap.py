"""shapiq's OddSHAP in two passes, so that the models stay in their own environment.

Without utilities it answers with the coalitions that each run asks for.
"""

import time

import numpy as np
from shapiq.approximator import OddSHAP

from benchmarks.peers.exchange import answer


class AskedError(Exception):
    pass


def ask(masks):
    raise AskedError(masks)


def measure(runs, **utilities):
    found = {}
    for key, (players, budget, seed) in runs.items():
        game = (lambda masks, key=key: utilities[key]) if utilities else ask
        start = time.process_time()
        try:
            values = OddSHAP(players, random_state=seed).approximate(budget, game)
        except AskedError as asked:
            found[key] = asked.args[0].astype(bool)
        else:
            found[key] = np.array([values[(player,)] for player in range(players)])
            found[f"{key} seconds"] = time.process_time() - start
    return found


answer(measure)
