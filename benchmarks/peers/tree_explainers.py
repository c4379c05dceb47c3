"""shap's two tree explainers and woodelf's, each timed from the model to the values.

shap takes a fixed time for each row, so its times are scaled from the first `compared` rows.
"""

import time
from functools import partial

import pandas as pd
import shap
from sklearn.ensemble import RandomForestClassifier

from benchmarks.peers.exchange import answer


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def scaled(make, explain, rows, count):
    """The values of `rows`, and the seconds for `count` rows. Short work is repeated."""
    times = []
    while len(times) < 5 and sum(times) < 2:
        explainer, reading = timed(make)
        values, explaining = timed(partial(explain, explainer, rows))
        times.append(reading + explaining * count / len(rows))
    return values, min(times)


def rebuilt(kind, saved=None, X=None, y=None):
    if kind == "lightgbm":
        import lightgbm

        return lightgbm.Booster(model_str=saved.tobytes().decode())
    if kind == "xgboost":
        import xgboost

        return xgboost.Booster(model_file=bytearray(saved))
    return RandomForestClassifier(random_state=0, n_jobs=-1).fit(X, y)


def measure(kind, compared, rows, background, woodelf=False, interactions=False, **given):
    model, some, found = rebuilt(kind, **given), rows[:compared], {}
    method = "shap_interaction_values" if interactions else "shap_values"

    def explain(explainer, rows, **options):
        return getattr(explainer, method)(rows, **options)

    by_shap = explain if interactions else partial(explain, check_additivity=False)
    found["shap default"] = scaled(partial(shap.TreeExplainer, model), by_shap, some, len(rows))[1]
    if not interactions:  # which shap finds only without a background
        masker = shap.maskers.Independent(background, max_samples=len(background))
        make = partial(shap.TreeExplainer, model, masker)
        found["values"], found["shap interventional"] = scaled(make, by_shap, some, len(rows))
    if woodelf:
        from woodelf import WoodelfExplainer

        rows, background = (pd.DataFrame(part).add_prefix("Column_") for part in (rows, background))
        make = partial(WoodelfExplainer, model, background)
        found["woodelf"] = scaled(make, partial(explain, verbose=False), rows, len(rows))[1]
    return found


if __name__ == "__main__":
    answer(measure)
