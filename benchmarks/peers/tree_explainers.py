"""shap's two tree explainers and woodelf's, each timed from the model to the values."""

import copy
import time

import pandas as pd
import shap
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits
from woodelf import WoodelfExplainer

from benchmarks.peers.exchange import answer

DEEP_TREES = 4  #: of a forest, from which woodelf's time is scaled


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def scaled(make, rows, counts):
    """The values of `rows`, and the seconds for each count: measured for one row, else scaled."""
    explainer, reading = timed(make)
    first = timed(lambda: explainer.shap_values(rows[:1], check_additivity=False))[1]
    values, all_rows = timed(lambda: explainer.shap_values(rows, check_additivity=False))
    each = (all_rows - first) / (len(rows) - 1)
    return values, [reading + first + each * (count - 1) for count in counts]


def rebuilt(kind, saved=None, X=None, y=None):
    if kind == "lightgbm":
        import lightgbm

        return lightgbm.Booster(model_str=saved.tobytes().decode())
    if kind == "xgboost":
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(saved))
    return RandomForestClassifier(100, random_state=0).fit(X, y)


def measure(kind, counts, compared, rows, background, **given):
    model, some = rebuilt(kind, **given), rows[:compared]
    masker = shap.maskers.Independent(background, max_samples=len(background))
    rows, background = (pd.DataFrame(part).add_prefix("Column_") for part in (rows, background))

    def woodelf(count):
        part = copy.copy(model) if kind == "forest" else model
        if kind == "forest":
            part.estimators_, part.n_estimators = model.estimators_[:DEEP_TREES], DEEP_TREES
        explainer, reading = timed(lambda: WoodelfExplainer(part, background))
        rest = timed(lambda: explainer.shap_values(rows[:count], verbose=False))[1]
        return (reading + rest) * (len(model) / DEEP_TREES if kind == "forest" else 1)

    with threadpool_limits(1):
        values, interventional = scaled(lambda: shap.TreeExplainer(model, masker), some, counts)
        default = scaled(lambda: shap.TreeExplainer(model), some, counts)[1]
        others = list(map(woodelf, counts))
    return {
        "values": values,
        "interventional": interventional,
        "default": default,
        "woodelf": others,
    }


if __name__ == "__main__":
    answer(measure)
