"""Tiers' gains, owners as players, lineage and the least core: their errors.

python -m benchmarks.owners [gains] [errors] [core --pydvl PYTHON]
"""

import argparse
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge

import apportion as ap
from benchmarks.harness import peer, run_sections, table

_TESTS, _SAMPLES = 300, 200


def _rows(count: int, rng: np.random.Generator, continuous: bool) -> tuple[Any, Any]:
    X = rng.normal(size=(count, 3))
    target = X[:, 0] + X[:, 1] * X[:, 2] / 2 + rng.normal(size=count) / 2
    return X, target if continuous else target > 0.4


def gains(_: argparse.Namespace) -> None:
    """How often a 95% interval from 300 test rows holds the gain on 60,000, in 200 samples"""
    sizes = [150, 150, 60, 3]
    tiers = np.repeat(np.arange(len(sizes)), sizes)
    grouped = {"groups": tiers}  # one player to a tier, as the gains owe nothing to the players
    cases: dict[str, tuple[bool, dict[str, Any]]] = {
        "Neighbours, share": (False, {}),
        "Neighbours, vote": (False, {"scoring": "accuracy"}),
        "Neighbours, squared error": (True, {}),
        "Logistic, accuracy": (False, {"model": LogisticRegression(), **grouped}),
        "Logistic, F1": (False, {"model": LogisticRegression(), "scoring": "f1", **grouped}),
        "Logistic, AUC": (False, {"model": LogisticRegression(), "scoring": "roc_auc", **grouped}),
        "Ridge, R²": (True, {"model": Ridge(), "scoring": "r2", **grouped}),
        "Forest": (False, {"model": RandomForestClassifier(5, random_state=0)}),
        "Boosting": (False, {"model": GradientBoostingClassifier(n_estimators=8, random_state=0)}),
    }

    def lines() -> Iterator[list[str]]:
        for name, (continuous, options) in cases.items():
            rng = np.random.default_rng(0)
            X, y = _rows(len(tiers), rng, continuous)
            y[tiers == 2] = rng.permutation(y[tiers == 2])
            results = [
                ap.value_data(X, y, *_rows(count, rng, continuous), tiers=tiers, **options)
                for count in [60_000, *[_TESTS] * _SAMPLES]
            ]
            truth = np.diff(results[0].scores)
            low, high = np.moveaxis([result.gain_interval() for result in results[1:]], 1, 0)
            yield [name, *map("{:.0%}".format, ((low <= truth) & (truth <= high)).mean(axis=0))]

    table(["Model and score", "First 150 rows", "150 more", "60 of junk", "3 more"], lines())


def errors(_: argparse.Namespace) -> None:
    """How often a sampled value's 95% interval holds the exact one, in 40 runs"""
    rng = np.random.default_rng(0)
    data = *_rows(400, rng, False), *_rows(100, rng, False)
    groups = np.arange(400) % 20
    lineages = {
        "A tree": {owner: int(rng.integers(owner)) for owner in range(1, 20)},
        "Up to three parents": {owner: rng.integers(0, owner, 3) for owner in range(4, 20)},
    }

    def covered(results: Iterable[ap.Valuation], exact: Any) -> str:
        low, high = np.moveaxis([result.interval() for result in results], 1, 0)
        return f"{np.mean((low <= exact) & (exact <= high)):.0%}"

    def lines() -> Iterator[list[str]]:
        for name, after in lineages.items():
            value = partial(ap.value_data, *data, groups=groups, after=after)
            runs = (value(method="permutation", budget=4000, rng=seed) for seed in range(40))
            yield [f"Lineage: {name.lower()}", covered(runs, value(method="exact").values)]
        # Owners who each hold every kind of row once are worth the same.
        kinds = np.array([[0, 0], [0, 0], [0, 1], [1, 1], [1, 0], [2, 1]])
        X, y = np.tile(kinds, (60, 1)).T
        marks = (
            np.arange(360) // 6 * 1e-13
        )  # which tell them apart, and are too small to untie them
        tied = partial(ap.value_data, (X + 1.0 + marks)[:, None], y, groups=np.arange(360) // 6)
        runs = [tied(rng.uniform(0, 4, (10, 1)), rng.integers(0, 2, 10)) for _ in range(40)]
        yield ["60 owners with tied rows", covered(runs, [[run.full_score / 60] for run in runs])]

    table(["Players", "Coverage"], lines())


def core(arguments: argparse.Namespace) -> None:
    """The exact least core of owners under nearest neighbours, from a table of their scores"""
    if arguments.pydvl is None:
        print("This needs --pydvl.")
        return
    rng = np.random.default_rng(0)
    X, y = _rows(300, rng, False)
    to = np.linalg.norm(X[:100, None] - X[100:], axis=2).argsort(axis=1)
    right = y[100:][to] == y[:100, None]

    def line(players: int) -> list[Any]:
        present = (code >> to % players & 1 for code in range(2**players))
        worths = np.array([(right * p * (p.cumsum(axis=1) <= 5)).sum() / 500 for p in present])
        game = ap.Game(lambda members: worths[(1 << members).sum()], players)
        solve = partial(ap.shapley, game, rule="least_core", method="exact", progress=False)
        ours = solve()
        theirs = peer(arguments.pydvl, "pydvl_core", {"players": players}, worths=worths)
        gaps = (abs(getattr(ours, name) - theirs[name]).max() for name in ("values", "subsidy"))
        return [players, *gaps]

    header = ["Players", "Largest gap to pyDVL in a value", "In the subsidy"]
    table(header, map(line, (6, 10, 14)))


if __name__ == "__main__":
    run_sections(__doc__, gains, errors, core)
