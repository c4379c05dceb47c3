"""The samplers' errors and error bars, and the engine's memory and use of workers."""

import tracemalloc
from functools import cache

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

import apportion as ap
from apportion.data.prepare import prepare
from apportion.estimators.planner import SAMPLERS
from apportion.models.adapters import GameOptions, adapt
from benchmarks.harness import peer, run_sections, table
from benchmarks.vote_game import vote_accuracy

BUDGET = 10_000
HALVES = np.arange(200) // 100
SHAPIQ = {
    "SVARM": {},
    "RegressionMSR": {"index": "SV"},
    "KernelSHAP": {"pairing_trick": True},
}


@cache
def rows():
    """200 breast-cancer rows with 10% flipped labels, and 200 others to score on."""
    X, y = load_breast_cancer(return_X_y=True)
    rng = np.random.default_rng(0)
    train, test = np.split(rng.permutation(len(y))[:400], 2)
    flipped = y[train]
    flipped[rng.choice(200, 20, replace=False)] ^= 1
    return scale(X)[train], flipped, scale(X)[test], y[test]


def value(model=None, **keywords):
    model = KNeighborsClassifier(5) if model is None else model
    return ap.value_data(*rows(), model=model, progress=False, **keywords)


def repeats(count, **keywords):
    return [value(rng=seed, **keywords) for seed in range(count)]


def covered(results, exact):
    bounds = np.array([result.interval() for result in results])
    return np.mean((bounds[:, 0] - 1e-12 <= exact) & (exact <= bounds[:, 1] + 1e-12))


def compare(found):
    """Print each method's error, from the values of its runs, beside that of the default."""
    exact = value(method="exact").values
    found = found | {"by_size": sampled("by_size")}
    error = {name: np.mean((runs - exact) ** 2) / exact.var() for name, runs in found.items()}
    ranked = sorted(error, key=error.get)
    header = ["Method", "Error", "Times by_size"]
    table(header, ([name, error[name], error[name] / error["by_size"]] for name in ranked))


@cache
def sampled(method):
    return np.array([result.values for result in repeats(5, method=method, budget=BUDGET)])


def errors(arguments):
    """Squared error over the values' variance: 200 rows, 5-NN accuracy, 10,000 evaluations"""
    compare({name: sampled(name) for name in SAMPLERS if name != "stratified"})


def shapiq(arguments):
    """The same for one run of shapiq's estimators (SVARM takes two minutes)"""
    if not arguments.shap:
        print("Needs --shap.")
        return
    X, y, X_test, y_test = rows()
    ranking = np.argsort(((X_test[:, None] - X) ** 2).sum(axis=2))
    arrays = {"ranking": ranking, "y": y, "y_test": y_test}
    masks = np.random.default_rng(0).random(200) < np.array([[0], [0.02], [0.3], [1]])
    ours = adapt(KNeighborsClassifier(5)).game(
        prepare(*rows(), first_tier=np.arange(200)), GameOptions()
    )
    np.testing.assert_allclose(vote_accuracy(**arrays)(masks), ours.coalitions(masks))

    def run(name):
        settings = {"estimator": name, "options": SHAPIQ[name], "budget": BUDGET}
        return peer(arguments.shap, "shapiq_sampling", settings, **arrays)["values"]

    compare({name: run(name) for name in SHAPIQ})


def coverage(arguments):
    """How often 95% intervals hold the exact value, on the same game"""
    exact = value(method="exact").values
    budgets = 200, 2_000, BUDGET, None

    def share(name, budget):
        try:
            return f"{covered(repeats(5 if budget else 2, method=name, budget=budget), exact):.1%}"
        except ap.InputError:
            return "refused"

    header = ["Method", *(f"{budget:,}" if budget else "Default" for budget in budgets)]
    table(header, ([name, *(share(name, budget) for budget in budgets)] for name in SAMPLERS))


def models(arguments):
    """Variance between independent runs, times evaluations, at a budget of 4,000"""

    def variance(model, method, tier):
        tiers = {"tiers": HALVES, "only_tiers": [1]} if tier == "later" else {}
        results = repeats(2, model=model, method=method, budget=4_000, **tiers)
        spread = np.var([result.values for result in results], axis=0, ddof=1)
        return float(np.nanmean(spread) * results[0].evaluations)

    def row(model, tier):
        by_size, permutation = (variance(model, name, tier) for name in ("by_size", "permutation"))
        return type(model).__name__, tier, by_size, permutation, permutation / by_size

    tried = KNeighborsClassifier(5), LogisticRegression(), DecisionTreeClassifier(random_state=0)
    table(
        ["Model", "Tier", "by_size", "permutation", "Ratio"],
        (row(model, tier) for model in tried for tier in ("first", "later")),
    )


def memory(arguments):
    """Peak megabytes on an airport game"""

    def peak(players, method):
        game = ap.games.Airport(np.arange(players))
        tracemalloc.start()
        ap.shapley(game, method=method, budget=1_000 if method == "by_size" else 5 * players)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most / 1e6

    counts = 10_000, 100_000
    table(
        ["Method", *(f"{count:,} players" for count in counts)],
        ([name, *(peak(count, name) for count in counts)] for name in ("by_size", "permutation")),
    )


if __name__ == "__main__":
    run_sections(__doc__, errors, shapiq, coverage, models, memory)
