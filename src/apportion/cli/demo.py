"""`apportion demo`: wrong labels and augmented copies among scikit-learn's digits."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import apportion as ap
from apportion.cli.report import may_replace
from apportion.core.printing import printable, table

if TYPE_CHECKING:
    from apportion.core.arrays import Array, Ints
    from apportion.core.results import Valuation

_ORIGINALS = 1000
_FLIPPED = 100
_NOISE = 1.0  #: on pixels from 0 to 16
_TIERS = ("original", "augmented")
_TITLE = "The apportion demo: handwritten digits, some mislabelled, and noisy copies"


@dataclass(frozen=True, eq=False)
class Digits:
    """The originals, then a noisy copy of each; and rows to test on."""

    X: "Array"
    y: "Ints"
    X_test: "Array"
    y_test: "Ints"
    flipped: "Ints"  #: the originals whose label is wrong


def run() -> None:
    """Find wrong labels and price copies in handwritten digits."""
    digits = _spoiled_digits()
    print(
        f"Valuing {_ORIGINALS:,} handwritten digits and a noisy copy of each, "
        f"on {len(digits.y_test):,} test digits.\n"
        f"{_FLIPPED} of the originals were given a wrong label.",
        flush=True,
    )
    rows = digits.X, digits.y, digits.X_test, digits.y_test
    tiers = [tier for tier in _TIERS for _ in range(_ORIGINALS)]
    asymmetric = ap.value_data(*rows, tiers=tiers, tier_order=_TIERS)
    ordinary = ap.value_data(*rows)
    print("", *_wrong_labels(asymmetric, digits), "", *_copies(asymmetric, ordinary), sep="\n")
    print("\nNow your own table:\n  apportion value train.csv --label COLUMN --out values.csv")
    path, owners = _report_path(), _owners(digits)
    ap.write_report(
        path, *rows, tiers=tiers, tier_order=_TIERS, title=_TITLE, owners=owners, amount=10_000
    )
    print(f"\nFor the whole story, open this report in a browser:\n  {printable(path)}")


def _report_path() -> Path:
    """The first name in this folder that is free, or holds an earlier demo's report."""
    names = (f"apportion-demo{f'-{number}' if number > 1 else ''}.html" for number in count(1))
    return next(path for name in names if may_replace(path := Path.cwd() / name, _TITLE))


def _owners(digits: Digits) -> list[str]:
    """Three vendors, of whom one supplied every wrong label, and whoever made the copies."""
    vendors = ["vendor A", "vendor B", "careless vendor"]
    flipped = set(digits.flipped.tolist())
    originals = [vendors[2 if row in flipped else row % 3] for row in range(_ORIGINALS)]
    return [*originals, *["copier"] * _ORIGINALS]


def _spoiled_digits() -> Digits:
    import numpy as np
    from sklearn.datasets import load_digits

    rng = np.random.default_rng(0)
    X, y = load_digits(return_X_y=True)
    train, test = np.split(rng.permutation(len(y)), [_ORIGINALS])
    labels = y[train]
    flipped = rng.choice(_ORIGINALS, _FLIPPED, replace=False)
    labels[flipped] = (labels[flipped] + rng.integers(1, 10, _FLIPPED)) % 10
    copies = X[train] + rng.normal(0, _NOISE, X[train].shape)
    return Digits(np.vstack([X[train], copies]), np.tile(labels, 2), X[test], y[test], flipped)


def _wrong_labels(result: "Valuation", digits: Digits) -> list[str]:
    lowest = result.values[:_ORIGINALS].argsort(kind="stable")[:_FLIPPED]
    found = len(set(lowest) & set(digits.flipped))
    return [
        "Which labels are wrong?",
        f"  Of the {_FLIPPED} originals with the lowest values, {found} have a wrong label.",
        f"  Picking {_FLIPPED} at random would find about {_FLIPPED**2 // _ORIGINALS}.",
    ]


def _copies(asymmetric: "Valuation", ordinary: "Valuation") -> list[str]:
    def totals(result: "Valuation") -> list[str]:
        return [f"{total:+.3f}" for total in result.values.reshape(2, -1).sum(axis=1)]

    before, after = asymmetric.scores[1:]
    share = ordinary.values[_ORIGINALS:].sum() / ordinary.values.sum()
    rows = [
        ["total value", "originals", "copies"],
        ["ordinary Shapley", *totals(ordinary)],
        ["asymmetric Shapley", *totals(asymmetric)],
    ]
    return [
        "What are the copies worth?",
        f"  They move the share of correct neighbours from {before:.3f} to {after:.3f}.",
        "",
        *table(rows),
        "",
        f"  Ordinary Shapley overpays the copies: it hands them {share:.0%} of the credit.",
        "  Asymmetric Shapley puts the originals first, and pays the copies only what they add.",
    ]
