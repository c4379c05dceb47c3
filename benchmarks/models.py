"""Whether `auto` chooses the faster sampler for a model."""

import time
from functools import partial
from itertools import product, starmap

import numpy as np

import apportion as ap
from benchmarks.harness import run_sections, table
from benchmarks.model_zoo import MODELS

SAMPLERS = "by_size", "permutation"


def traffic(folder):
    """July and August: 978 training rows, 27 features, 420 test rows."""
    with np.load(folder / "traffic_split1.npz") as file:
        return [
            np.concatenate([file[f"{kind}_{month}_{part}"] for month in ("jul", "aug")])
            for part in ("train", "test")
            for kind in "Xy"
        ]


def _effort(value, method):
    """Squared error times seconds, to which the time to reach any given error is proportional."""
    start = time.perf_counter()
    result = value(method=method, budget=10**9, max_seconds=2)
    return (time.perf_counter() - start) * float(np.mean(result.stderr**2))


def auto(arguments):
    """Time to a given error on Traffic rows, as a multiple of the faster sampler's"""
    X, y, *test = traffic(arguments.data)
    order = np.random.default_rng(0).permutation(len(y))
    names = ["5-NN", "logistic regression", "naive Bayes", "ridge classifier", "ridge"]

    def row(name, rows):
        scoring = "f1" if name == "5-NN" else None  # its accuracy has a closed form
        split = X[order[:rows]], y[order[:rows]], *test
        value = partial(ap.value_data, *split, model=MODELS[name], scoring=scoring, progress=False)
        chosen = value(budget=8 * rows).methods[0]
        efforts = {method: _effort(value, method) for method in SAMPLERS}
        best = min(efforts.values())
        return name, rows, chosen, *(efforts[method] / best for method in (chosen, *SAMPLERS))

    cases = [*product([*names, "tree"], [200]), *product(names, [len(y)])]
    table(["Model", "Rows", "auto chose", "auto", *SAMPLERS], starmap(row, cases))


if __name__ == "__main__":
    run_sections(__doc__, auto)
