"""Exact explanations of trees against shap and woodelf-explainer. It needs --data and --shap.

Every time is of one core, and includes reading the model. shap's explainers take a fixed time for
each row, so their times for many rows are scaled up from fewer. Compiling is not counted.
"""

from itertools import chain

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import apportion as ap
from benchmarks.harness import peer, run_sections, seconds, table

TREES, BACKGROUND, COMPARED = 300, 100, 200
HEADER = [
    "Model", "Rows", "apportion, s", "shap interventional, s", "Times faster", "shap default, s",
    "Times faster", "woodelf, s", "Times faster", "Gap to shap",
]  # fmt: skip


def adult(folder):
    """In random order, with text as codes. shap's trees work in single precision."""
    rows = pd.read_csv(folder / "adult.csv.gz").drop(columns="split").sample(frac=1, random_state=0)
    y = rows.pop("income").str.startswith(">").to_numpy(int)
    codes = {
        name: pd.factorize(rows[name], sort=True)[0]
        for name in rows.select_dtypes(exclude="number")
    }
    return rows.assign(**codes).to_numpy(float), y


def lines(arguments, kind, model, X, counts, /, *, compared=COMPARED, **given):
    background, rows = X[:BACKGROUND], X[-max(counts) :]
    settings = {"kind": kind, "counts": counts, "compared": compared}
    found = peer(
        arguments.shap, "tree_explainers", settings, rows=rows, background=background, **given
    )

    def explain(count):
        return ap.explain(model, rows[:count], background, output="raw", n_jobs=1).values

    gap = float(np.abs(explain(compared) - found["values"]).max())
    for at, count in enumerate(counts):
        with threadpool_limits(1):
            ours = seconds(lambda count=count: explain(count))
        theirs = [float(found[name][at]) for name in ("interventional", "default", "woodelf")]
        cells = [time / by for time in theirs for by in (1, ours)]
        yield kind, f"{count:,}", ours, *cells, gap


def boosted(arguments):
    """300 boosted trees on Adult, 100 background rows. shap is scaled from 200 rows"""
    X, y = adult(arguments.data)
    light = LGBMClassifier(n_estimators=TREES, verbose=-1, n_jobs=1).fit(X[:28_000], y[:28_000])
    extreme = XGBClassifier(n_estimators=TREES, n_jobs=1).fit(X[:28_000], y[:28_000])
    stored = [
        ("lightgbm", light, light.booster_.model_to_string().encode()),
        ("xgboost", extreme, extreme.get_booster().save_raw("ubj")),
    ]
    parts = (
        lines(arguments, kind, model, X, [1, 1_000, 20_000], saved=np.frombuffer(saved, np.uint8))
        for kind, model, saved in stored
    )
    table(HEADER, chain.from_iterable(parts))


def deep(arguments):
    """100 trees of unlimited depth on Adult. shap is scaled from 10 rows, woodelf from 4 trees"""
    X, y = adult(arguments.data)
    model = RandomForestClassifier(100, random_state=0).fit(X[:10_000], y[:10_000])
    training = {"X": X[:10_000], "y": y[:10_000]}
    table(HEADER, lines(arguments, "forest", model, X, [1, 1_000], compared=10, **training))


if __name__ == "__main__":
    run_sections(__doc__, boosted, deep)
