"""Regression on the odd part, against OddSHAP and our other samplers. It needs --data and --shap.

Errors are sums of squares over those of the true values. Times are seconds of one core for a row.
"""

import time
from functools import cache

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import apportion as ap
from benchmarks.feature_games import ROWS, cases, standardised
from benchmarks.harness import peer, run_sections, table

BUDGETS = 512, 2_048
CAP, NEGLIGIBLE = 30, 1e-8
NAMES = ["Model", "Features", "Background"]


def squared_error(values, truth):
    return float(((values - truth) ** 2).sum() / (truth**2).sum())


def covered(result, truth):
    """Leaving out players that make no difference, and values that are right but for rounding."""
    low, high = result.interval()
    rounding = 1e-6 * abs(truth).max()
    uncertain = np.maximum(result.stderr, abs(result.values - truth)) > rounding
    return ((low <= truth) & (truth <= high))[uncertain & (truth != 0)]


def share(hits):
    return f"{np.mean(hits):.1%}" if len(hits) else "exact"


def ours(case, predict=None, **options):
    """The error, the intervals' hits, the seconds and the results, with a seed for each row."""
    start = time.process_time()
    results = [
        ap.explain(predict or case.predict, row, case.background, rng=seed, **options).output()
        for seed, row in enumerate(case.rows)
    ]
    taken = (time.process_time() - start) / ROWS
    error = squared_error(np.vstack([result.values for result in results]), case.truth)
    return error, np.concatenate(list(map(covered, results, case.truth[:, None]))), taken, results


@cache
def oddshap(python, folder, budgets):
    """By case and budget: the error, and the seconds with those of the predictions."""
    runs = {
        f"{place} {budget} {row}": (case.rows.shape[1], budget, row)
        for place, case in enumerate(cases(folder))
        for budget in budgets
        for row in range(ROWS)
    }
    utilities, taken = {}, {}
    for key, masks in peer(python, "oddshap", {"runs": runs}).items():
        start = time.process_time()
        utilities[key] = cases(folder)[int(key.split()[0])].utilities(runs[key][2], masks)
        taken[key] = time.process_time() - start
    found, summary = peer(python, "oddshap", {"runs": runs}, **utilities), {}
    for place, case in enumerate(cases(folder)):
        for budget in budgets:
            keys = [f"{place} {budget} {row}" for row in range(ROWS)]
            seconds = sum(taken[key] + float(found[f"{key} seconds"]) for key in keys) / ROWS
            error = squared_error(np.array([found[key] for key in keys]), case.truth)
            summary[case.name, budget] = error, seconds
    return summary


def errors(arguments):
    """Squared error at equal evaluations, and how often 95% intervals hold the true value"""
    theirs = oddshap(arguments.shap, arguments.data, BUDGETS)
    gains, hits = {budget: [] for budget in BUDGETS}, {budget: [] for budget in BUDGETS}

    def lines():
        for case in cases(arguments.data):
            cells = []
            for budget in BUDGETS:
                error, held, *_ = ours(case, method="odd", budget=budget)
                gain = max(theirs[case.name, budget][0], NEGLIGIBLE) / max(error, NEGLIGIBLE)
                gains[budget].append(min(gain, CAP))
                hits[budget].extend(held)
                cells += [f"{error:.1e}", gain, share(held)]
            yield case.name, *cells
        means = {budget: float(np.exp(np.log(gains[budget]).mean())) for budget in BUDGETS}
        yield "All | | ", *(cell for b in BUDGETS for cell in (None, means[b], share(hits[b])))

    columns = ([f"Error at {budget:,}", "OddSHAP's over it", "Covered"] for budget in BUDGETS)
    table(sum(columns, NAMES), lines())


def speed(arguments):
    """Seconds for a row to reach the error that OddSHAP has after 2,048 evaluations"""
    theirs = oddshap(arguments.shap, arguments.data, BUDGETS[-1:])

    def needed(case, method, budgets):
        for budget in budgets:
            error, _, taken, _ = ours(case, method=method, budget=budget)
            if error <= max(theirs[case.name, BUDGETS[-1]][0], NEGLIGIBLE):
                return budget, taken
        return f"over {budget:,}", f"over {taken:.2g}"

    def line(case):
        odd = needed(case, "odd", [256, 384, 512, 768, 1_024, 1_536, 2_048])
        paired = needed(case, "paired_orders", [1_024, 2_048, 4_096, 8_192, 16_384])
        return case.name, theirs[case.name, BUDGETS[-1]][1], *odd, *paired

    header = ["OddSHAP", "odd: budget", "Seconds", "paired_orders: budget", "Seconds"]
    table(NAMES + header, map(line, cases(arguments.data)))


def defaults(arguments):
    """What `explain` does by default for a model whose values it has to sample"""

    def line(case):
        plain = case.predict if hasattr(case.predict, "__self__") else case.model
        if ap.explain(plain, case.rows[0], case.background, budget=256).stopped == "exact":
            plain = lambda rows: case.predict(rows)  # noqa: E731 (to hide the trees)
        _, held, taken, results = ours(case, plain)
        misses = [squared_error(r.values[0], t) for r, t in zip(results, case.truth, strict=True)]
        spent = int(np.median([result.evaluations for result in results]))
        error = f"{np.median(np.sqrt(misses)):.1%}"
        return case.name, results[0].method, spent, error, share(held), taken

    header = ["Method", "Median coalitions", "Median relative error", "Covered", "Seconds"]
    table(NAMES + header, map(line, cases(arguments.data)))


def data(arguments):
    """Games of owners and of rows: the error of sampling by size over that of odd; five runs"""
    X, y = standardised(arguments.data, "pol", 12)
    owners = np.sort(np.random.default_rng(0).geometric(0.1, 260) % 13)
    y[:260] ^= owners < 2  # two owners label wrongly

    def of_owners(model, target):
        """Each coalition is fitted once, for all runs."""

        @cache
        def utility(members):
            chosen = np.flatnonzero(np.isin(owners, members))
            if len(set(target[chosen])) < 2:
                return 0.5 * (target is y)
            return model.fit(X[chosen], target[chosen]).score(X[-300:], target[-300:])

        game = ap.Game(lambda members: utility(tuple(members)), 13)
        return lambda **options: ap.shapley(game, **options)

    def of_rows(count):
        rows = X[300:][:count], y[300:][:count], X[-300:], y[-300:]
        return lambda **options: ap.value_data(*rows, model=ap.KNN(5), **options)

    def line(name, run):
        truth, cells = run(method="exact").values, []
        for budget in 256, 1_024:
            by_size, odd = (
                [run(method=method, budget=budget, rng=seed) for seed in range(5)]
                for method in ("by_size", "odd")
            )
            theirs, own = (sum(squared_error(r.values, truth) for r in rs) for rs in (by_size, odd))
            cells += [theirs / own, share(np.concatenate([covered(r, truth) for r in odd]))]
        return name, *cells

    games = {
        "13 owners, logistic regression": of_owners(LogisticRegression(solver="liblinear"), y),
        "13 owners, support vectors": of_owners(SVC(), y),
        "13 owners, decision tree": of_owners(DecisionTreeClassifier(random_state=0), y),
        "13 owners, ridge": of_owners(Ridge(10), y + X[:, 0]),
        "24 rows, nearest neighbours": of_rows(24),
        "60 rows, nearest neighbours": of_rows(60),
    }
    header = ["Game", "At 256", "Covered", "At 1,024", "Covered"]
    table(header, (line(*game) for game in games.items()))


if __name__ == "__main__":
    run_sections(__doc__, errors, speed, defaults, data)
