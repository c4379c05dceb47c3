"""Pay the owners of rows by a rule that copies, junk and shells do not fool."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from apportion.core.arrays import Array, ColumnLike, Ints, Keys, Seed, TableLike
from apportion.core.columns import column, factorize
from apportion.core.errors import InputError, option, require_level
from apportion.core.lineage import After, ancestors, parse_after
from apportion.core.results import IN_RUN
from apportion.core.storage import PathLike
from apportion.data.encoding import ContentOptions, Embed, Names
from apportion.data.players import Players
from apportion.data.prepare import require_same_order
from apportion.engine.settings import Settings
from apportion.estimators.base import Estimator
from apportion.market.accounts import Accounts
from apportion.market.copies import find_copies
from apportion.market.money import Money
from apportion.market.settlement import Settlement
from apportion.market.shares import require_fair, require_shapley
from apportion.market.statement import Statement, digest
from apportion.market.times import idle_times, shifted_times, without_times
from apportion.market.variants import against_guessing
from apportion.models.adapters import training_features
from apportion.models.scores import Scoring
from apportion.neighbours.nearness import KNN
from apportion.valuation.problem import Problem


def pay(
    X: TableLike,
    y: ColumnLike,
    X_test: TableLike | None = None,
    y_test: ColumnLike | None = None,
    *,
    amount: Decimal | float | str,
    owners: ColumnLike | None = None,
    groups: ColumnLike | None = None,
    tiers: ColumnLike | None = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    only_tiers: Sequence[Any] | None = None,
    after: After | None = None,
    pay_copies: bool = False,
    decimals: int = 2,
    level: float = 0.95,
    model: Any = None,
    scoring: Scoring = None,
    test_weights: ColumnLike | str | None = None,
    test_rows: int | None = None,
    scale: bool | None = None,
    text: Names = None,
    embed: Embed = None,
    task: str | None = None,
    method: str | Estimator = "auto",
    budget: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Statement:
    """Split an amount among the owners of rows, by what their rows add to the buyer's score.

    Copies count once, for their earliest tier, and copies of test rows not at all. Rows earn only
    what they add beyond guessing. An owner who does harm is left out, and the others are paid.

    Parameters
    ----------
    X, y
        The rows that were submitted, and their labels, as for `value_data`.
    X_test, y_test : optional
        The buyer's own rows, which the owners should never see. Without them, the owners' rows
        score each other, which suits only owners whom you trust.
    amount : Decimal, float or str
        What there is to pay.
    owners : array-like, optional
        One for each row. By default each row is paid.
    groups : array-like, optional
        In place of `owners`: each owner's rows act as one player. A model that is refitted then
        takes far fewer fits, but an owner gains by splitting into shells.
    tiers, tier_order, tier_period
        When each row came, as for `value_data`.
    only_tiers : sequence, optional
        Split the whole amount among these tiers, such as the last month.
    after : dict, optional
        ``{"B": ["A"]}`` says that rows which both submitted in one tier are A's. Otherwise their
        pay is held back.
    pay_copies : bool, default False
        Whether copies earn their value, as annotators who label the same items should.
    decimals : int, default 2
        Decimal places of the currency: 2 for cents, 0 for yen.
    level : float, default 0.95
        The confidence of the interval around each amount.
    test_weights : array-like, optional
        One weight for each test row, which counts within its class. Classes weigh the same.
    model, scoring, test_rows, scale, task
        The game, as for `value_data`.
    text, embed
        How text and images are read, as for `value_data`.
    method, budget, tol, max_seconds, rng, n_jobs, checkpoint, progress
        The run, as for `value_data`. Limits hold for each of the few valuations that it takes.

    Returns
    -------
    Statement
        Its amounts and what is `unpaid` sum exactly to `amount`.

    Notes
    -----
    The test rows show how near an independent row comes by chance. An owner's rows are copies where
    they lie far nearer to others, or where their nearest row is too often their owner's, one
    rival's or an earlier tier's. Both are measured by distance and, up to 128 columns, by shared
    cells. Rows with different labels are no copies.

    Harm is a loss that a random draw of the tier's rows would show less often than the owner's part
    of those rows. More owners are left out, the least lucky first, while losses eat over half of
    what the others add. The losses that remain are borne by all in equal parts, except that owners
    of at most a quarter of the usual size (or a 16th, and so on) first bear each other's, as shells
    should. Amounts are rounded down, and the cents left over go to the largest remainders.

    Where the owners in a tier hold different classes, the classes share its gain, and the rows'
    values split each class's part. `KNN` ignores a date in which the test rows differ from the
    owners' rows, unless it clearly improves the neighbours' vote.

    On a continuous target, `KNN` counts a neighbour as right if it is in the same fifth of the test
    targets. ``KNN(weights=...)`` is refused, as junk would earn.

    Examples
    --------
    A reseller submits the first owner's rows a month later.

    >>> import numpy as np, apportion as ap
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> y, rows = X[:, 0] > 0, np.r_[0:200, 0:100]
    >>> owners, month = np.repeat(["ann", "bo", "reseller"], 100), np.repeat([1, 1, 2], 100)
    >>> test = X[200:], y[200:]
    >>> statement = ap.pay(X[rows], y[rows], *test, owners=owners, tiers=month, amount=50)
    >>> statement.amounts[2], statement.copies
    (Decimal('0.00'), array([  0,   0, 100]))
    """
    settings = Settings(
        method=method, budget=budget, tol=tol, max_seconds=max_seconds, rng=rng, n_jobs=n_jobs,
        checkpoint=checkpoint, progress=progress,
    ).seeded()  # fmt: skip
    X = training_features(X, X_test, model)
    players = Players.of(
        X, tiers=tiers, tier_order=tier_order, tier_period=tier_period, only_tiers=only_tiers,
        groups=groups,
    )  # fmt: skip
    problem = Problem.of(
        X, y, X_test, y_test, players, settings, model=model, scoring=scoring, task=task,
        test_weights=test_weights, test_rows=test_rows, scale=scale, text=text, embed=embed,
        trees="named",
    )  # fmt: skip
    terms = Terms.of(
        problem, amount, owners=owners, after=after, pay_copies=pay_copies, decimals=decimals,
        level=level,
    )  # fmt: skip
    return statement_of(problem, settings, terms)


@dataclass(frozen=True, eq=False)
class Terms:
    """What is paid, to whom, and how."""

    money: Money
    owner_of: Ints  #: each row's position in `names`
    names: Array
    parents: dict[Any, list[Any]]  #: see `parse_after`
    pay_copies: bool
    level: float

    @classmethod
    def of(
        cls,
        problem: Problem,
        amount: Any,
        *,
        owners: Any = None,
        after: After | None = None,
        pay_copies: bool = False,
        decimals: int = 2,
        level: float = 0.95,
    ) -> Terms:
        """Check the keywords of `pay`."""
        players, money = problem.players, Money.parse(amount, decimals)
        require_level(level)
        _require_payable(problem)
        owner_of, names = factorize(row_owners(owners, players, problem.given))
        return cls(money, owner_of, names, parse_after(after, names, "owners"), pay_copies, level)

    @property
    def ancestors(self) -> dict[int, set[int]]:
        """Everybody whom each owner comes after, by position."""
        place = {name: at for at, name in enumerate(self.names)} if self.parents else {}
        found = ancestors(self.parents).items()
        return {place[child]: {place[one] for one in some} for child, some in found}


def _require_payable(problem: Problem) -> None:
    """Refuse a problem in which the rule could not tell a cheat."""
    model = problem.model.model
    if problem.model.takes == "pairwise":
        raise InputError(
            "Copies cannot be found from precomputed distances. Give the features; or, for "
            "owners whom you trust, split the values of ap.value_data with ap.payout."
        )
    if problem.data.test is None and len(problem.players.tiers) > 1:
        raise InputError(
            "Paying by tiers needs a test set, since rows that were held out in its place "
            f"would earn nothing. Give rows of your own as {option('X_test')}."
        )
    if isinstance(model, KNN) and model.weights != "uniform":
        raise InputError(
            "Neighbours that are weighted by distance cannot be scored against guessing, so junk "
            "would be paid. Use ap.KNN without weights."
        )


def row_owners(owners: Any, players: Players, X: Any) -> Array:
    """The user's `owners` for the rows of `X`; by default the players."""
    if owners is None:
        return players.ids[players.of_row]
    if players.grouped:
        raise InputError(
            f"{option('owners')} and {option('groups')} both say whom to pay. Keep the first to "
            "value single rows, or the second to value each owner's rows as one."
        )
    require_same_order(owners, "owners", X)
    return column(owners, "owners", len(players.of_row))


def statement_of(
    problem: Problem, settings: Settings, terms: Terms, gone: Keys | None = None
) -> Statement:
    """What `pay` returns for a problem. For `gone`, see `find_copies`."""
    require_shapley(settings.rule.name)
    require_fair([IN_RUN] * getattr(problem.model, "is_boosted", False))
    record, settings = _record(problem, settings, terms), settings.seeded()
    # Later tiers have no say in what earlier ones are paid.
    wanted, tier = problem.players.tiers.wanted, problem.players.row_tiers
    rows = np.flatnonzero(tier <= np.flatnonzero(wanted)[-1])
    problem = problem if len(rows) == len(tier) else problem.trained_on(rows)
    owner, tier = terms.owner_of[rows], tier[rows]
    shifted = shifted_times(problem)
    timeless = without_times(problem, shifted)
    copies = find_copies(timeless, owner, gone, merge=not terms.pay_copies, n_jobs=settings.n_jobs)
    accounts = Accounts.of(owner, tier, copies, terms.ancestors, len(terms.names))
    settlement = Settlement.of(timeless, accounts, settings)
    if shifted:  # judged by the rows that count, or junk from another time would make a date help
        counted = accounts.earning(settlement.worth.left_out)
        judged = problem.trained_on(counted) if counted.size else problem
        if (idle := idle_times(judged, shifted, settings.n_jobs)) != shifted:
            again = replace(settings, checkpoint=None)
            settlement = Settlement.of(without_times(problem, idle), accounts, again)
    return settlement.statement(terms.names, terms.money, terms.level, record)


def _record(problem: Problem, settings: Settings, terms: Terms) -> dict[str, Any]:
    """See `Statement.record`."""
    data, players, options = problem.data, problem.players, problem.options
    owners, tiers = terms.names[terms.owner_of], players.tiers.names[players.row_tiers]
    hashes = {
        "rows": digest(data.train.keys),
        "owners and tiers": digest(data.train.keys, owners, tiers),
    }
    if data.test is not None:
        hashes["test rows"] = digest(data.test.keys, data.test_weights.round(12))
    if players.tiers.weights is not None:
        hashes["order weights"] = digest(data.train.keys, players.tiers.weights[players.of_row])
    contents, wanted = problem.contents or ContentOptions(), players.tiers.wanted
    chosen = {
        "players": "owners" if players.grouped else "rows",
        "tier_order": list(map(str, players.tiers.names)),
        "only_tiers": None if wanted.all() else list(map(str, players.tiers.names[wanted])),
        "tier_period": players.tier_period,
        "after": {str(child): list(map(str, some)) for child, some in terms.parents.items()},
        "pay_copies": terms.pay_copies,
        "task": data.task,
        "scale": problem.scale,
        "test_rows": problem.test_rows,
        "empty_score": options.empty_score,
        "method": str(settings.method),
        "text": contents.text and str(contents.text),
        "embed": contents.embed and _described(contents.embed),
        **{name: getattr(settings, name) for name in ("budget", "tol", "max_seconds", "rng")},
    }
    score = problem.model.score_name(against_guessing(problem).data, options.scoring)
    return {
        "rule": "pay",
        "hashes": hashes,
        "model": _described(problem.model.model),
        "score": _described(options.scoring) if score == "score" else score,
        "settings": {name: item for name, item in chosen.items() if item is not None},
    }


def _described(code: Any) -> str:
    """On one line, and the same in every run: without addresses in memory."""
    words = str(getattr(code, "__name__", code)).split()
    return re.sub(r" at 0x\w+", "", " ".join(words))
