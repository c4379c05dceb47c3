"""pyDVL's class-wise Shapley from so many orders of each class, or with None from all there are."""

import time

import numpy as np
from pydvl import valuation as dvl

from benchmarks.model_zoo import MODELS
from benchmarks.peers.exchange import answer


def measure(model, orders, X, y, X_test, y_test):
    start = time.process_time()
    scorer = dvl.ClasswiseSupervisedScorer("accuracy", dvl.Dataset(X_test, y_test))
    utility = dvl.ClasswiseModelUtility(MODELS[model], scorer)
    if orders is None:
        others = dvl.DeterministicUniformSampler(index_iteration=dvl.FiniteNoIndexIteration)
        sampler = dvl.ClasswiseSampler(dvl.DeterministicPermutationSampler(), others)
        done = dvl.NoStopping()
    else:
        others = dvl.UniformSampler(index_iteration=dvl.NoIndexIteration, seed=0)
        own = dvl.PermutationSampler(seed=0)
        sampler = dvl.ClasswiseSampler(own, others, max_in_class_samples=1)
        done = dvl.MinUpdates(orders)
    result = dvl.ClasswiseShapleyValuation(utility, sampler, done).fit(dvl.Dataset(X, y)).result
    seconds, values = time.process_time() - start, result.values[np.argsort(result.indices)]
    return {"values": values, "seconds": seconds, "evaluations": result.counts.sum()}


answer(measure)
