"""One self-contained web page about what some data is worth."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from apportion.cleaning.pruning import HOLDOUT
from apportion.core.storage import PathLike, replacing
from apportion.files.writing import check_output, naming_failure
from apportion.report.findings import Findings, Payment, investigate
from apportion.report.page import render
from apportion.valuation.problem import Study

SUFFIXES = (".html", ".htm")


def write_report(
    path: PathLike,
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    title: str = "What the data is worth",
    amount: Decimal | float | str | None = None,
    owners: Any = None,
    pay_copies: bool = False,
    decimals: int = 2,
    against: Mapping[str, Any] | Any = None,
    holdout: float = HOLDOUT,
    level: float = 0.95,
    notes: tuple[str, ...] = (),
    **keywords: Any,
) -> Findings:
    """Value the rows, look for harmful ones, and write it all up as one HTML file.

    Args:
        amount: What there is to pay. Without it, `owners` or `groups` get their shares only.
        against: Columns by name, or a frame, to plot the values against.
        notes: Sentences to add to how the report was computed.
        keywords: Those of `apportion.value_data`.

    `owners`, `pay_copies` and `decimals` are as for `apportion.payout`, and `holdout` and `level`
    as for `apportion.prune`.

    Returns:
        The results that the page shows.
    """
    path, study = Path(path), Study.of(X, y, X_test, y_test, **keywords)
    check_output(path, SUFFIXES, [study["checkpoint"] and Path(study["checkpoint"])])
    payment = Payment(amount, owners, pay_copies, decimals)
    findings = investigate(study, payment, against, holdout, level)
    page = render(findings, study, title, notes)
    with naming_failure(path), replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
    return findings
