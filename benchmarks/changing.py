"""Each dynamic update against recomputing."""

import copy
import time

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import apportion as ap
from benchmarks.harness import run_sections, table

ROWS, START, SEEDS = 200, 20_000, range(3)
BUDGETS = 2_500, 5_000, 10_000, 20_000, 40_000
#: The method of the first valuation, and of the update.
UPDATES = {
    "reuse": ("reuse", "reuse"),
    "delta": ("reuse", "delta"),
    "knn": ("reuse", "knn"),
    "knn+": ("reuse", "knn+"),
    "pivot": ("pivot", "pivot"),
    "pivot_different, yn": ("yn", "yn"),
}
CHANGES = {"add 1": 1, "delete 1": -1, "add 10": 10, "delete 10": -10}


class Subproblem:
    """Breast-cancer rows, a tenth of them with flipped labels, and the accuracy on 200 others."""

    def __init__(self, model):
        X, y = load_breast_cancer(return_X_y=True)
        rng = np.random.default_rng(0)
        order = rng.permutation(len(y))
        self.X, self.y = ((X - X.mean(axis=0)) / X.std(axis=0))[order], y[order]
        self.y[:-200] ^= rng.random(len(y) - 200) < 0.1
        self.test, self.model, self.truths = (self.X[-200:], self.y[-200:]), model, {}

    def dynamic(self, method, seed):
        rows = self.X[:ROWS], self.y[:ROWS], *self.test
        return ap.Dynamic(
            *rows, model=self.model, method=method, budget=START, rng=seed, progress=False
        )

    def change(self, dynamic, count, seed, **keywords):
        """Add or delete so many rows, other ones for each seed."""
        rows = 10 * seed + np.arange(abs(count))
        if count < 0:
            return dynamic.remove(rows, **keywords)
        return dynamic.add(self.X[ROWS + rows], self.y[ROWS + rows], ids=ROWS + rows, **keywords)

    def afresh(self, ids, **keywords):
        rows = self.X[ids], self.y[ids], *self.test
        return ap.value_data(*rows, model=self.model, progress=False, **keywords)

    def error(self, result):
        """The squared error over the variance of the exact values."""
        key = result.ids.tobytes()
        if key not in self.truths:
            self.truths[key] = self.afresh(result.ids).values
        return np.mean((result.values - self.truths[key]) ** 2) / self.truths[key].var()

    def recomputing(self, method):
        """The mean error at each of `BUDGETS`."""
        runs = [
            [self.afresh(np.arange(ROWS), method=method, budget=budget, rng=seed) for seed in SEEDS]
            for budget in BUDGETS
        ]
        return [np.mean([self.error(result) for result in results]) for results in runs]


def _cost_at(error, errors):
    """The evaluations that recomputing needs for this error, by a power law through `errors`."""
    return np.exp(np.polyval(np.polyfit(np.log(errors), np.log(BUDGETS), 1), np.log(error)))


def updates(arguments):
    """Error against evaluations: 200 rows, 5-NN accuracy, first valued with 20,000 evaluations"""
    problem = Subproblem(KNeighborsClassifier(5))
    curves = {method: problem.recomputing(method) for method in ("by_size", "permutation")}
    table(["recomputing", *map("{:,}".format, BUDGETS)], ([name, *curves[name]] for name in curves))
    starts = {m: [problem.dynamic(m, seed) for seed in SEEDS] for m in ("reuse", "pivot", "yn")}

    def line(change, name, **limits):
        first, method = UPDATES[name]
        results = [
            problem.change(copy.copy(start), CHANGES[change], seed, method=method, **limits)
            for seed, start in enumerate(starts[first])
        ]
        error = np.mean([problem.error(result) for result in results])
        spent = np.mean([result.evaluations for result in results])
        shares = [spent / _cost_at(error, curve) for curve in curves.values()]
        return change, name, *(f"{n:,}" for n in limits.values() or [0] if n), spent, error, *shares

    header = ["evaluations", "error", "share of by_size", "share of permutation"]
    print()
    table(["change", "method", *header], (line(c, name) for c in CHANGES for name in UPDATES))
    print()
    sweeps = [(name, b) for name in ("reuse", "delta", "pivot_different, yn") for b in BUDGETS[::2]]
    table(["change", "method", "budget", *header], (line("add 1", n, budget=b) for n, b in sweeps))


def sequence(arguments):
    """Twenty changes in a row, adding and deleting in turn: the same rows, model and start"""
    problem = Subproblem(KNeighborsClassifier(5))

    def line(name):
        first, method = UPDATES[name]
        dynamic = problem.dynamic(first, 0)
        before, start = dynamic.evaluations, problem.error(dynamic.result)
        for step in range(10):
            for count in 1, -1:
                problem.change(dynamic, count, step, method=method)
        return name, (dynamic.evaluations - before) / 20, start, problem.error(dynamic.result)

    table(["method", "evaluations a change", "first error", "last error"], map(line, UPDATES))


def defaults(arguments):
    """`auto` against recomputing, all by default: means of two additions and two deletions"""
    from sklearn.linear_model import LogisticRegression
    from sklearn.tree import DecisionTreeClassifier

    def line(model, rows, scoring=None):
        problem = Subproblem(model)
        given = problem.X[:rows], problem.y[:rows], *problem.test
        dynamic = ap.Dynamic(*given, model=model, scoring=scoring, progress=False)
        began = time.process_time()
        results = [problem.change(dynamic, count, step) for step in (0, 1) for count in (1, -1)]
        middle = time.process_time()
        fresh = problem.afresh(dynamic.result.ids, scoring=scoring)
        spent = np.mean([result.evaluations for result in results])
        noise = np.sqrt(np.mean([result.stderr.mean() ** 2 for result in results]))
        took = (middle - began) / 4 / (time.process_time() - middle)
        name, share = type(model).__name__, spent / fresh.evaluations
        return name, rows, dynamic.result.method, share, took, noise / fresh.stderr.mean()

    cases = [
        (KNeighborsClassifier(5), 200, "f1"),
        (GaussianNB(), 200),
        (LogisticRegression(), 100),
        (DecisionTreeClassifier(random_state=0), 60),
    ]
    header = ["model", "rows", "method", "share of evaluations", "share of time", "stderr ratio"]
    table(header, (line(*case) for case in cases))


if __name__ == "__main__":
    run_sections(__doc__, updates, sequence, defaults)
