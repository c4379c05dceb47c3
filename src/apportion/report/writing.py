"""One self-contained web page about what some data is worth."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from apportion.cleaning.evidence import HOLDOUT, Trial
from apportion.core.arrays import ByPlayer, ColumnLike, Seed, TableLike
from apportion.core.lineage import After
from apportion.core.rules import Rule
from apportion.core.storage import PathLike, as_path
from apportion.data.encoding import Embed, Names
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.estimators.base import Estimator
from apportion.files.writing import check_output
from apportion.models.adapters import training_features
from apportion.models.scores import Scoring
from apportion.report.findings import Columns, Findings, Payment, investigate
from apportion.report.page import write_page
from apportion.valuation.problem import Problem

SUFFIXES = (".html", ".htm")


def write_report(
    path: PathLike,
    X: TableLike | None,
    y: ColumnLike,
    X_test: TableLike | None = None,
    y_test: ColumnLike | None = None,
    *,
    title: str = "What the data is worth",
    review: bool = True,
    by: TableLike | ColumnLike | None = None,
    period: str | None = None,
    features: bool = True,
    amount: Decimal | float | str | None = None,
    owners: ColumnLike | None = None,
    after: After | None = None,
    pay_copies: bool = False,
    decimals: int = 2,
    against: TableLike | None = None,
    holdout: float = HOLDOUT,
    level: float = 0.95,
    notes: tuple[str, ...] = (),
    evidence_model: Any = None,
    evidence_scoring: Scoring = None,
    model: Any = None,
    scoring: Scoring = None,
    tiers: ColumnLike | None = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    order_weights: ByPlayer | None = None,
    test_weights: ColumnLike | str | None = None,
    test_rows: int | None = None,
    groups: ColumnLike | None = None,
    ids: ColumnLike | None = None,
    scale: bool | None = None,
    text: Names = None,
    embed: Embed = None,
    task: str | None = None,
    empty_score: float | None = None,
    rule: str | Rule = "shapley",
    method: str | Estimator = "auto",
    budget: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Findings:
    """Value the rows, look for wrong labels and harmful rows, and write it all up as one HTML file.

    Parameters
    ----------
    path : path
        The page to write.
    title : str
        Its title.
    review : bool, default True
        Whether to look for wrong labels, which takes most of the time.
    by : column, mapping or data frame, optional
        Where or when each row came from, as for `Review.by`. Up to 6 columns, by name.
    period : {"day", "week", "month", "year"}, optional
        For dates among those.
    features : bool, default True
        Whether the page shows the features, texts and pictures of the leading suspects.
    amount : number or str, optional
        What there is to pay. Without it, `owners` or `groups` get their shares only.
    owners, after, pay_copies, decimals
        As for `pay`.
    against : mapping or data frame, optional
        Columns by name, to plot the values against.
    holdout, level, evidence_model, evidence_scoring
        As for `prune`.
    notes : tuple of str
        Sentences to add to how the report was computed.
    X, y, X_test, y_test, model, scoring, empty_score, test_weights, test_rows, scale, task
        The rows and the game, as for `value_data`.
    text, embed
        How text and images are read, as for `value_data`.
    tiers, tier_order, tier_period, only_tiers, order_weights, groups, ids
        The players, as for `value_data`.
    rule, method, budget, tol, max_seconds, rng, n_jobs, checkpoint, progress
        The run, as for `shapley`.

    Returns
    -------
    Findings
        The results that the page shows.

    Examples
    --------
    >>> import apportion as ap
    >>> from sklearn.datasets import load_iris
    >>> len(ap.write_report("iris.html", *load_iris(return_X_y=True)).valuation)
    150
    """
    settings = Settings(
        rule=rule, method=method, budget=budget, tol=tol, max_seconds=max_seconds, rng=rng,
        n_jobs=n_jobs, checkpoint=checkpoint, progress=progress,
    ).seeded()  # fmt: skip
    X = training_features(X, X_test, model)
    players = Players.of(
        X, tiers=tiers, tier_order=tier_order, tier_period=tier_period, only_tiers=only_tiers,
        order_weights=order_weights, groups=groups, ids=ids,
    )  # fmt: skip
    payment = Payment(amount, owners, pay_copies, decimals, after)
    trial = Trial(holdout, level, evidence_model, evidence_scoring)
    problem = Problem.of(
        X, y, X_test, y_test, players, settings, model=model, scoring=scoring, task=task,
        empty_score=empty_score, test_weights=test_weights, test_rows=test_rows, scale=scale,
        trees=payment.trees, text=text, embed=embed,
    )  # fmt: skip
    check_output(path := as_path(path), SUFFIXES, [as_path(checkpoint) if checkpoint else None])
    columns = Columns(against, by, period)
    findings = investigate(problem, settings, payment, columns, trial, review, None if task else y)
    write_page(path, findings, title, notes, features=features)
    return findings
