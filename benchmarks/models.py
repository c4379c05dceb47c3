"""Refits and incremental models on one core, against pyDVL."""

import time
from functools import partial
from itertools import product, starmap

import numpy as np
from sklearn.datasets import load_digits

import apportion as ap
from apportion.data.prepare import prepare
from apportion.models.adapters import GameOptions, adapt
from benchmarks.harness import peer, run_sections, seconds, table
from benchmarks.model_zoo import MODELS

PARTS = "X", "y", "X_test", "y_test"
SCORING = {"classification": "accuracy", "regression": "neg_mean_squared_error"}
SAMPLERS = "by_size", "permutation"
REGRESSORS = ["ridge", "least squares"]
CLASSIFIERS = [name for name in MODELS if name not in REGRESSORS]


def traffic(folder):
    """July and August: 978 training rows, 27 features, 420 test rows."""
    with np.load(folder / "traffic_split1.npz") as file:
        return [
            np.concatenate([file[f"{kind}_{month}_{part}"] for month in ("jul", "aug")])
            for part in ("train", "test")
            for kind in "Xy"
        ]


def digits():
    X, y = load_digits(return_X_y=True)
    return X[:1000] / 16, y[:1000], X[1000:] / 16, y[1000:]


def _compared(arguments, split, names, incremental, samples=60):
    """For each model: microseconds per utility here and in pyDVL, and the largest score gap.

    pyDVL refits at evenly spread sizes. So do we, or else we walk through every size.
    """
    task, rows = adapt(MODELS[names[0]]).task, len(split[1])
    data = prepare(*split, first_tier=np.arange(rows), task=task, takes="numbers")
    order = np.random.default_rng(0).permutation(rows)
    sizes = np.linspace(12, rows - 12, samples).astype(np.int64)
    arrays = dict(zip(PARTS, split, strict=True), order=order, sizes=sizes)
    settings = {"names": names, "scoring": SCORING[task]}
    theirs = peer(arguments.pydvl, "pydvl_models", settings, **arrays)
    for name in names:
        game = adapt(MODELS[name]).game(data, GameOptions(incremental=incremental))
        asked = np.arange(1, rows + 1) if game.incremental else sizes
        ours = seconds(partial(game.prefixes, order, asked)) / len(asked)
        gap = np.abs(game.prefixes(order, sizes) - theirs[f"{name} worths"]).max()
        yield name, 1e6 * ours, 1e6 * theirs[name], theirs[name] / ours, float(gap)


HEADER = "Model", "apportion (us)", "pyDVL (us)", "Times faster", "Largest score gap"


def refits(arguments):
    """One refit and its score on the Traffic data, with incremental models turned off"""
    table(HEADER, _compared(arguments, traffic(arguments.data), CLASSIFIERS, incremental=False))


def permutations(arguments):
    """One step of a permutation, on the Traffic data unless stated"""

    def rows():
        split = traffic(arguments.data)
        yield from _compared(arguments, split, CLASSIFIERS[:4], incremental=None)
        yield from _compared(arguments, split, REGRESSORS, incremental=None)
        for name, *row in _compared(arguments, digits(), ["logistic regression"], None, 30):
            yield f"{name}, digits", *row

    table(HEADER, rows())


def _effort(value, method):
    """Squared error times seconds, to which the time to reach any given error is proportional."""
    start = time.perf_counter()
    result = value(method=method, budget=10**9, max_seconds=2)
    return (time.perf_counter() - start) * float(np.mean(result.stderr**2))


def auto(arguments):
    """Time to a given error on Traffic rows, as a multiple of the faster sampler's"""
    X, y, *test = traffic(arguments.data)
    order = np.random.default_rng(0).permutation(len(y))
    names = [*CLASSIFIERS[:4], "ridge"]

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
    run_sections(__doc__, refits, permutations, auto)
