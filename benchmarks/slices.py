"""Sources with and without flipped labels: is the right one named, and do the intervals hold?"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

import apportion as ap
from benchmarks.harness import run_sections, table

_ROWS, _RUNS = 600, 20
#: Each source's rate of flipped labels, and whether sources differ in their mix of classes.
_CASES = {
    "4 clean": ([0, 0, 0, 0], False),
    "4 clean, each with its own mix of classes": ([0, 0, 0, 0], True),
    "12 at 5%": ([0.05] * 12, False),
    "3 at 2%, 1 at 30%": ([0.02, 0.02, 0.02, 0.3], False),
    "1 clean, 1 at 30%": ([0, 0.3], False),
}


def _slices(flips: list[float], mixed: bool, seed: int) -> ap.Slices:
    rng, source = np.random.default_rng(seed), np.arange(_ROWS) % len(flips)
    favoured = mixed & (rng.random(_ROWS) < 0.7)
    truth = np.where(favoured, source % 3, rng.integers(3, size=_ROWS))
    X = rng.normal(size=(_ROWS, 4)) + 2.5 * np.eye(4)[truth]
    wrong = rng.random(_ROWS) < np.array(flips)[source]
    return ap.review(X, (truth + wrong * rng.integers(1, 3, _ROWS)) % 3, holdout=0).by(source)


def coverage(_: argparse.Namespace) -> None:
    """How often 95% intervals hold a source's true rate and mean worth, and who is called bad"""

    def lines() -> Iterator[list[Any]]:
        for name, (flips, mixed) in _CASES.items():
            runs = [_slices(flips, mixed, seed) for seed in range(_RUNS)]
            rate, worth = np.array(flips), np.mean([run.worth for run in runs], axis=0)
            bad = np.array([run.bad for run in runs])
            shares = [
                np.mean([(run.rate_low <= rate + 1e-4) & (rate <= run.rate_high) for run in runs]),
                np.mean([(run.worth_low <= worth) & (worth <= run.worth_high) for run in runs]),
            ]
            found = f"{bad[:, -1].sum()} of {_RUNS}" if rate[-1] > rate[0] else None
            false = f"{bad[:, rate == rate[0]].any(axis=1).sum()} of {_RUNS}"
            yield [name, *(f"{share:.0%}" for share in shares), found, false]

    table(["Sources", "Rate held", "Worth held", "Bad one named", "Another named"], lines())


if __name__ == "__main__":
    run_sections(__doc__, coverage)
