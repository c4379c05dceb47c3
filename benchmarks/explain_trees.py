"""Exact explanations of trees against shap's. It needs --data and --shap."""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

import apportion as ap
from benchmarks.harness import peer, run_sections, table

TREES, BACKGROUND = 300, 100


def adult(folder):
    """In random order, with text as codes. shap's trees work in single precision."""
    rows = pd.read_csv(folder / "adult.csv.gz").drop(columns="split").sample(frac=1, random_state=0)
    y = rows.pop("income").str.startswith(">").to_numpy(int)
    codes = {
        name: pd.factorize(rows[name], sort=True)[0]
        for name in rows.select_dtypes(exclude="number")
    }
    return rows.assign(**codes).to_numpy(float), y


def agreement(arguments):
    """The largest gap to shap's interventional values on Adult, with 100 background rows"""
    X, y = adult(arguments.data)

    def line(kind, model, count, **given):
        tables = {"rows": X[-20_000:][:count], "background": X[:BACKGROUND]}
        settings = {"kind": kind, "compared": count}
        theirs = peer(arguments.shap, "tree_explainers", settings, **tables, **given)["values"]
        ours = ap.explain(model, *tables.values(), output="raw").values
        return kind, count, float(abs(ours - theirs).max())

    def lines():
        light = LGBMClassifier(n_estimators=TREES, verbose=-1).fit(X[:28_000], y[:28_000])
        saved = light.booster_.model_to_string().encode()
        yield line("lightgbm", light, 200, saved=np.frombuffer(saved, np.uint8))
        extreme = XGBClassifier(n_estimators=TREES).fit(X[:28_000], y[:28_000])
        saved = extreme.get_booster().save_raw("ubj")
        yield line("xgboost", extreme, 200, saved=np.frombuffer(saved, np.uint8))
        training = {"X": X[:10_000], "y": y[:10_000]}
        yield line("forest", RandomForestClassifier(random_state=0).fit(**training), 10, **training)

    table(["Model", "Rows", "Largest gap"], lines())


if __name__ == "__main__":
    run_sections(__doc__, agreement)
