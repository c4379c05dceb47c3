"""Values for rows of data, or for their owners."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from apportion.core.arrays import ByPlayer, ColumnLike, Seed, TableLike
from apportion.core.lineage import After
from apportion.core.results import Valuation
from apportion.core.rules import Rule
from apportion.core.storage import PathLike
from apportion.data.encoding import Embed, Names
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.estimators.base import Estimator
from apportion.models.adapters import training_features
from apportion.models.scores import Scoring
from apportion.valuation.problem import Problem


def value_data(
    X: TableLike | None,
    y: ColumnLike,
    X_test: TableLike | None = None,
    y_test: ColumnLike | None = None,
    *,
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
    after: After | None = None,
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
) -> Valuation:
    """What each training row, or each group of rows, adds to a model's test score.

    Parameters
    ----------
    X : array, tensor, sparse matrix, data frame or data set
        The training rows. Matrices are used as given. Tables are encoded, and their columns may
        hold text, vectors or images.
    y : array-like
        Their labels, or a continuous target.
    X_test, y_test : optional
        The rows to score on. Without them, neighbours and trees score each row by the others.
    model : estimator, default ``KNN()``
        `KNN`, any scikit-learn-style model, or a `games.IncrementalModel`.
    scoring : str, callable or Probability, optional
        A scikit-learn scorer or its name. By default the share of correct neighbours for `KNN`,
        else accuracy, or the negative squared error of a continuous target.
    tiers : array-like, optional
        One value for each row. A row earns only what it adds to the earlier tiers.
    tier_order, tier_period, only_tiers, order_weights
        The order of the players, as for `shapley`.
    test_weights : array-like or "balanced", optional
        One weight for each test row, or equal weight for each class.
    test_rows : int, optional
        Without a test set, the most rows that serve as test rows.
    groups : array-like, optional
        One value for each row. The rows of one group and tier act as one player.
    after : mapping, optional
        A lineage of the groups, such as ``{"B": ["A"]}``, as for `shapley`. It holds in each tier.
    ids : array-like, optional
        Names for the rows; by default a frame's index, or positions.
    scale : bool, optional
        Whether to standardise numbers; by default, in tables that have to be encoded.
    text : str or list of str, optional
        Columns that are free text, whatever they look like. Sentences are recognised without it.
    embed : str, path or callable, optional
        For text and images, in place of TF-IDF and pixels: a pretrained model's name on the
        Hugging Face hub, which is downloaded; its folder; or a function from a list of texts or
        Pillow images to their vectors.
    task : {"classification", "regression"}, optional
        Needed only where the target could be either.
    empty_score : float, optional
        The worth of no rows; by default that of a guess that ignores the features.
    method : str or Estimator, default "auto"
        As for `shapley`; "trees" for one fit of boosted trees or a forest, which "auto" takes
        where it can; "gradient" for a model with ``partial_fit``; or "oob" or "classwise", which
        the notes describe.
    rule, budget, tol, max_seconds, rng, n_jobs, checkpoint, progress
        The run, as for `shapley`.

    Returns
    -------
    Valuation
        The players' values in input order. Those of a tier sum to what it adds to the score.

    Notes
    -----
    Values under nearest neighbours are exact, and tree ensembles take one fit. Other models are
    enumerated or sampled. The result's notes say which game was valued.

    Without a test set, a row's copies are hidden from its score. Past 10⁹ pairs, neighbours use a
    graph and a sample of test rows, and `test_stderr` does not cover the neighbours that the graph
    missed. `groups`, `order_weights`, a radius, k above 256 and scores with no exact values use the
    sample alone, which is too little to rank a million single rows.

    Tiers of dates with no test set give up a quarter of each class in the earliest tiers: 500 to
    2,000 rows where there are so many, and from later tiers too if a class comes only then. Their
    copies are held out with them. The notes say whether a new tier could still move them.

    Two methods only rank rows. They take no tiers, rule or score, and nobody is paid from them.

    "oob" (Data-OOB) needs no test set. A row's value is the accuracy, or negative squared error,
    on that row of the models whose bootstrap samples lack it; NaN if none does. The members of a
    forest or of scikit-learn's bagging are those models; a copy is fitted unless its first and
    last members show that it saw these rows. Any other model is fitted once for each evaluation of
    the `budget`, and by default it is a random forest's tree. Trees take all cores. Copies of a
    row are left out together. So are groups, which get their rows' mean, and for which a forest
    is fitted whole on each sample.

    "classwise" gives each row its Shapley value within its class, beside a random half of each
    other class, as in pyDVL. The score is ``inside * exp(outside)``, the parts of the accuracy
    in and outside the class. A class's values are scaled to sum to its part with all rows.

    References
    ----------
    Zheng et al. (2024), "Towards Data Valuation via Asymmetric Data Shapley".

    Kwon and Zou (2023), "Data-OOB: Out-of-bag Estimate as a Simple and Efficient Data Value".

    Schoch et al. (2022), "CS-Shapley: Class-wise Shapley Values for Data Valuation in
    Classification".

    Examples
    --------
    The third row has the wrong label, and the only negative value.

    >>> import apportion as ap
    >>> X, y = [[0], [2], [1], [8], [9]], ["low", "low", "high", "high", "high"]
    >>> ap.value_data(X, y, [[0.9]], ["low"], model=ap.KNN(k=1)).values.round(2)
    array([ 0.33,  0.33, -0.67,  0.  ,  0.  ])
    """
    settings = Settings(
        rule=rule, method=method, budget=budget, tol=tol, max_seconds=max_seconds, rng=rng,
        n_jobs=n_jobs, checkpoint=checkpoint, progress=progress,
    ).seeded()  # fmt: skip
    X = training_features(X, X_test, model)
    players = Players.of(
        X, tiers=tiers, tier_order=tier_order, tier_period=tier_period, only_tiers=only_tiers,
        order_weights=order_weights, groups=groups, ids=ids,
    ).with_lineage(after)  # fmt: skip
    problem = Problem.of(
        X, y, X_test, y_test, players, settings, model=model, scoring=scoring, task=task,
        empty_score=empty_score, test_weights=test_weights, test_rows=test_rows, scale=scale,
        trees="auto", baselines=True, text=text, embed=embed,
    )  # fmt: skip
    return problem.estimate(settings)
