"""`apportion demo`: a careless vendor and a reseller among scikit-learn's digits."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import apportion as ap
from apportion.cli.report import may_replace
from apportion.core.printing import printable, table

if TYPE_CHECKING:
    from apportion.cleaning.reviewed import Review
    from apportion.core.arrays import Array, Ints
    from apportion.report.findings import Findings

_VENDORS, _RESELLER = ("Ash", "Birch", "Cedar"), "Reseller"
_DIGITS, _EACH = 5, 200  #: classes, and rows from a vendor
_FLIPPED = 50  #: of the last vendor's labels
_NOISE = 1.0  #: on pixels from 0 to 16
_TIERS = ("original", "resold")
_QUEUED = 5
_TITLE = "The apportion demo: handwritten digits, some mislabelled, and noisy copies"


@dataclass(frozen=True, eq=False)
class Digits:
    """The vendors' pictures, then a noisy copy of each of the first's; and rows to test on."""

    X: "Array"
    y: "Ints"
    X_test: "Array"
    y_test: "Ints"
    truth: "Ints"
    vendors: "Array"


def run() -> None:
    """Find wrong labels, their source and overpaid copies in handwritten digits."""
    digits, path = _spoiled_digits(), _report_path()
    print(
        f"Three vendors each sent {_EACH} handwritten digits. One got {_FLIPPED} labels wrong.\n"
        f"A reseller then sent noisy copies of {_VENDORS[0]}'s. Checking them all...",
        flush=True,
    )
    findings = ap.write_report(
        path, digits.X, digits.y, digits.X_test, digits.y_test, title=_TITLE,
        by={"vendor": digits.vendors}, owners=digits.vendors, amount=10_000, tier_order=_TIERS,
        tiers=[_TIERS[vendor == _RESELLER] for vendor in digits.vendors.tolist()],
        evidence_model=ap.KNN(1),
    )  # fmt: skip
    assert findings.review is not None
    for lines in _wrong_labels(findings.review, digits), _vendors(findings), _copies(findings):
        print("", *lines, sep="\n")
    print(
        "\nNow your own table: decide on the queue in a spreadsheet, and get a cleaner file.\n"
        "  apportion review train.csv --label COLUMN --out queue.xlsx\n"
        "  apportion apply train.csv queue.xlsx --label COLUMN --out clean.csv\n"
        f"\nTo see the digits, open this report in a browser:\n  {printable(path)}"
    )


def _report_path() -> Path:
    """The first name in this folder that is free, or holds an earlier demo's report."""
    names = (f"apportion-demo{f'-{number}' if number > 1 else ''}.html" for number in count(1))
    return next(path for name in names if may_replace(path := Path.cwd() / name, _TITLE))


def _spoiled_digits() -> Digits:
    import numpy as np
    from sklearn.datasets import load_digits

    rng = np.random.default_rng(0)
    X, y = load_digits(n_class=_DIGITS, return_X_y=True)
    X = 16 - X.reshape(-1, 8, 8)  # dark on light
    train, test = np.split(rng.permutation(len(y)), [len(_VENDORS) * _EACH])
    rows = np.append(train, train[:_EACH])
    pictures, labels = X[rows], y[rows]
    pictures[len(train) :] += rng.normal(0, _NOISE, (_EACH, 8, 8))
    flipped = len(train) - 1 - rng.choice(_EACH, _FLIPPED, replace=False)
    labels[flipped] = (labels[flipped] + rng.integers(1, _DIGITS, _FLIPPED)) % _DIGITS
    vendors = np.repeat([*_VENDORS, _RESELLER], _EACH)
    return Digits(pictures.clip(0, 16), labels, X[test], y[test], y[rows], vendors)


def _wrong_labels(review: "Review", digits: Digits) -> list[str]:
    found = review.flagged & (digits.y != digits.truth)
    mended = found & (review.suggested == digits.truth)
    queue = [
        [row, digits.y[row], review.suggested[row], f"{review.chance[row]:.2f}", digits.truth[row]]
        for row in review.order[:_QUEUED]
    ]
    return [
        "Which labels are wrong?",
        f"  Of the {review.flagged.sum()} flagged rows, {found.sum()} have a wrong label, and "
        f"{mended.sum()} of those get the right one suggested.",
        "  The queue begins:",
        "",
        *table([["row", "label", "suggested", "chance", "in truth"], *queue], 0),
    ]


def _vendors(findings: "Findings") -> list[str]:
    slices, statement = findings.slices["vendor"], findings.statement
    assert statement is not None
    paid = dict(zip(statement.owners, statement.amounts, strict=True))
    rows = [
        [name, f"{rate:.0%}", f"{paid[name]:,f}"]
        for name, rate in zip(slices.names, slices.rate, strict=True)
    ]
    return [
        f"Whose are they, and who earns what of {statement.total:,f}?",
        *table([["vendor", "wrong labels", "amount"], *rows]),
    ]


def _copies(findings: "Findings") -> list[str]:
    asymmetric, ordinary = findings.valuation, findings.ordinary
    assert ordinary is not None

    def totals(values: "Array") -> list[str]:
        return [f"{total:+.3f}" for total in (values[:-_EACH].sum(), values[-_EACH:].sum())]

    before, after = asymmetric.scores[1:]
    rows = [
        ["total value", "originals", "copies"],
        ["ordinary Shapley", *totals(ordinary.values)],
        ["asymmetric Shapley", *totals(asymmetric.values)],
    ]
    return [
        "What are the copies worth?",
        f"  They move the share of correct neighbours from {before:.3f} to {after:.3f}.",
        "  Ordinary Shapley values overpay them. Asymmetric ones credit only what they add.",
        "",
        *table(rows),
    ]
