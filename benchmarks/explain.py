"""`explain` against shap: agreement, error and coverage. It needs --shap."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingClassifier

import apportion as ap
from benchmarks.harness import peer, run_sections, table

BUDGET, BACKGROUND, TRAINING = 2_048, 40, 400
PAIRED = "paired_orders"
ROUNDING = 1e-6  #: shap's tree explainer works in single precision


def cancer(features=30):
    X, y = load_breast_cancer(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order, :features].astype(np.float32).astype(np.float64), y[order]


def boosted(arguments, job, *, depth, features=30, rows=20):
    """The log-odds of 100 boosted trees, the rows and background, and what shap makes of them."""
    X, y = cancer(features)
    model = GradientBoostingClassifier(max_depth=depth, random_state=0)
    trees = [tree.tree_ for tree in model.fit(X[:TRAINING], y[:TRAINING]).estimators_[:, 0]]
    inputs = {"rows": X[TRAINING:][:rows], "background": X[:BACKGROUND]}
    found = peer(
        arguments.shap,
        "shap_explain",
        {"job": job, "budget": BUDGET},
        **inputs,
        bounds=np.cumsum([0, *(tree.node_count for tree in trees)]),
        children_left=np.concatenate([tree.children_left for tree in trees]),
        children_right=np.concatenate([tree.children_right for tree in trees]),
        features=np.concatenate([tree.feature for tree in trees]),
        thresholds=single_floor(np.concatenate([tree.threshold for tree in trees])),
        values=np.concatenate([tree.value[:, 0] for tree in trees]) * model.learning_rate,
    )
    return (model.decision_function, *inputs.values()), found


def single_floor(thresholds):
    """Rounded down to single precision, where each splits the rows as it did before."""
    single = thresholds.astype(np.float32)
    return np.where(single > thresholds, np.nextafter(single, -np.inf), single).astype(np.float64)


def agreement(arguments):
    """Largest gap between exact values and shap's, on boosted trees with 10 features"""
    question, found = boosted(arguments, "exact", depth=3, features=10)
    predict, *tables = question  # behind a function, so that every coalition is evaluated
    values = ap.explain(lambda rows: predict(rows), *tables, method="exact").values
    names = {"exact": "ExactExplainer", "tree": "TreeExplainer, interventional"}
    table(["shap", "Gap"], ([names[key], float(abs(values - found[key]).max())] for key in names))


def error(arguments):
    """Squared error per row on boosted trees: 30 features, 2,048 coalitions, 40 background rows"""

    def line(depth):
        question, found = boosted(arguments, "kernel", depth=depth)
        ours = [ap.explain(*question, budget=BUDGET, method=m).values for m in ("kernel", PAIRED)]
        theirs, kernel, paired = (
            float(((values - found["tree"]) ** 2).sum(axis=1).mean())
            for values in (found["kernel"], *ours)
        )
        return depth, theirs, kernel, paired, paired / theirs

    header = ["Depth", "shap KernelExplainer", "kernel", PAIRED, "Over shap"]
    table(header, map(line, (3, 6)))


def coverage(arguments):
    """Share of 95% intervals that hold the exact value, among values that have any error"""

    def share(question, exact, **options):
        covered = []
        for seed in range(5):
            result = ap.explain(*question, rng=seed, **options)
            low, high = result.interval()
            uncertain = (result.stderr > ROUNDING) | (abs(result.values - exact) > ROUNDING)
            covered.extend(((low <= exact) & (exact <= high))[uncertain])
        return f"{np.mean(covered):.1%}"

    def line(depth):
        question, found = boosted(arguments, "tree", depth=depth, rows=8)
        runs = [(PAIRED, 120), (PAIRED, 512), (PAIRED, BUDGET), ("kernel", BUDGET)]
        return depth, *(share(question, found["tree"], method=m, budget=b) for m, b in runs)

    table(["Depth", f"{PAIRED}, 120", "512", "2,048", "kernel, 2,048"], map(line, (3, 6)))


if __name__ == "__main__":
    run_sections(__doc__, agreement, error, coverage)
