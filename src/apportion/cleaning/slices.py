"""Each source's or period's rate of wrong labels, and its worth to the other rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from apportion.cleaning.verdicts import normal_reach
from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.columns import as_array, title
from apportion.core.errors import InputError, listing, option, require_choice
from apportion.core.precedence import PERIODS, Precedence
from apportion.core.printing import counted, table
from apportion.core.results import Tabular, freeze, summary
from apportion.core.rules import parse_rule
from apportion.data.dataset import Dataset
from apportion.data.encoding import ContentOptions
from apportion.data.inputs import TEST, TRAINING, is_table, read
from apportion.data.prepare import require_same_order
from apportion.data.splits import LEAST_TEST_ROWS
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem
from apportion.valuation.sums import membership

#: The share of wrong labels among some rows, and the ends of its interval.
Rate = Callable[[Ints], tuple[float, float, float]]

MISSING = "(missing)"
MOST_SLICES = 1000
_MOST_MONTHS = 120
_PAIRS = 10**8  #: of test and training rows. A slice's sum needs fewer test rows than a row's value
_WORSE = 1.5  #: times the others' rate, below which a difference is not worth a warning
#: Rows of the usual spread that a slice is lent, as a small one may by luck have no wrong label.
_BORROWED = 50
_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Division:
    """The training rows, divided by one column."""

    name: str
    names: Array  #: of the slices, sorted
    of_row: Ints
    period: str | None  #: if the column holds dates
    features: list[Any]  #: those that hold the same column, unless there is no other
    tiers: Precedence | None  #: of the rows, where a test set lets their worth heed any

    @classmethod
    def of(
        cls, problem: Problem, column: Any, period: str | None = None, name: Any = None
    ) -> Division:
        """Check the user's column, or find a feature by its name. Empty cells make a slice."""
        import pandas as pd

        frame, rows = _frame(problem.given), len(problem.data.train)
        if isinstance(column, str):
            if column not in frame:
                raise InputError(f"No feature is named {column!r}. Give the column itself.")
            column = frame[column]
        what, name = title(column, "by"), name or getattr(column, "name", None) or "source"
        require_same_order(column, "by", problem.given)
        if (cells := as_array(column)).shape != (rows,):
            raise InputError(
                f"{what} has shape {cells.shape}. Give one entry for each of the {rows:,} rows."
            )
        codes, distinct = pd.factorize(cells, sort=True)
        places, names, period = _by_period(distinct, period)
        if (codes < 0).any():
            places, names = np.append(places, len(names)), np.append(names.astype(object), MISSING)
        if len(names) > MOST_SLICES:
            raise InputError(
                f"{what} makes {len(names):,} slices, and the most is {MOST_SLICES:,}. Merge some, "
                f"cut numbers into ranges, or give dates a longer {option('period')}."
            )
        own = pd.Series(cells)
        same = [
            key
            for key in frame
            if key == getattr(column, "name", None) or own.equals(pd.Series(as_array(frame[key])))
        ]
        features, players = same * (len(same) < frame.shape[1]), problem.players
        tiers = None
        if problem.data.test is not None:
            tiers = replace(players.tiers, rank=players.row_tiers, weights=None)
        return cls(str(name), names, places[codes], period, features, tiers)

    def repeats(self, other: Division) -> bool:
        """Whether it has the other's name, or only merges some of the other's slices."""
        pairs = np.unique(other.of_row * len(self.names) + self.of_row)
        return self.name == other.name or len(pairs) == len(other.names)

    def hidden_from(self, problem: Problem) -> Problem:
        """Without the `features`, from which models would learn each slice's errors as rules."""
        from apportion.data.table import as_table  # which loads pandas

        data, contents = problem.data, problem.contents or ContentOptions()
        frame = _frame(problem.given)
        X, y = frame.drop(columns=self.features), data.labels(data.train.y)
        X_test = y_test = None
        if data.test is not None:
            test = as_table(read(problem.given_test, TEST), frame.columns, TEST).frame
            X_test, y_test = test.drop(columns=self.features), data.labels(data.test.y)
        embedder: Any = contents.embedder  # which has the vectors already
        return Problem.of(
            X, y, X_test, y_test, problem.players, Settings(rng=problem.seed),
            model=problem.model, scale=problem.scale, task=data.task, embed=embedder,
            text=[name for name in contents.named if name not in self.features],
        )  # fmt: skip


def _frame(X: Any) -> Any:
    """A table's columns. A matrix has none by name."""
    import pandas as pd

    features: Any = None if X is None else read(X, TRAINING)
    return features.frame if is_table(features) else pd.DataFrame()


def _by_period(distinct: Array, period: str | None) -> tuple[Ints, Array, str | None]:
    """Each value's slice, the slices' names, and their period if the values are dates."""
    if period is not None:
        require_choice("period", period, PERIODS)
    as_they_are = np.arange(len(distinct)), distinct, None
    if not len(distinct) or (period is None and hasattr(distinct[0], "start_time")):
        return as_they_are  # such as quarters
    try:
        ways = {one: Precedence.parse(len(distinct), distinct, tier_period=one) for one in PERIODS}
    except InputError:  # they are no dates
        return as_they_are
    if period is None:
        finest_needed = max(("month", "week", "day"), key=lambda one: min(len(ways[one]), 3))
        period = "year" if len(ways["month"]) > _MOST_MONTHS else finest_needed
    return ways[period].rank, np.datetime_as_string(ways[period].names).astype(object), period


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Slices(Tabular):
    """The wrong labels and the worth of each source or period, from `Review.by`.

    Arrays have an entry for each slice, in sorted order. Intervals are for the source or period,
    of which these rows are a sample.

    Attributes
    ----------
    column : str
        The name of the column.
    period : str or None
        If it holds dates: "day", "week", "month" or "year".
    names, rows : ndarray
        Each slice's name, and its number of rows.
    rate, rate_low, rate_high : ndarray
        Its share of labels that look wrong, by the rule that all slices together teach.
    worth, worth_low, worth_high : ndarray
        The sum of its rows' nearest-neighbour values: on the test rows, or without any, on the rows
        of the other slices. NaN if those are too few.
    bad : ndarray of bool
        Whether its rate is at least 1.5 times `usual_rate`, and higher beyond the chance that one
        of so many slices has. Its labels are then wrong, or follow a rule of their own that no
        feature shows.
    usual_rate : float
        The share of wrong labels outside the bad slices.
    metric : str
        The score that `worth` is a part of.
    level : float
        The confidence of the intervals.
    notes : tuple of str
        What to beware of.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> X, row = np.random.default_rng(0).normal(size=(300, 1)), np.arange(300)
    >>> slices = ap.review(X, (X[:, 0] > 0) ^ (row % 9 == 0)).by(row % 3)
    >>> slices.names[slices.bad]
    array([0])
    """

    column: str
    period: str | None
    names: Array
    rows: Ints
    rate: Floats
    rate_low: Floats
    rate_high: Floats
    worth: Floats
    worth_low: Floats
    worth_high: Floats
    bad: Bools
    usual_rate: float
    metric: str
    level: float
    notes: tuple[str, ...]

    _INDEX = ("slice",)

    def __post_init__(self) -> None:
        freeze(self)

    def __len__(self) -> int:
        return len(self.names)

    def leading(self, most: int) -> Ints:
        """The positions of the slices most surely wrong, worst first; periods stay in order."""
        worst = np.lexsort((-self.rate, -self.rate_low, ~self.bad))[:most]
        return np.sort(worst) if self.period else worst

    def _columns(self) -> dict[str, Array]:
        ends = [name + end for name in ("rate", "worth") for end in ("", "_low", "_high")]
        figures = {name: getattr(self, name) for name in ends}
        return {"slice": self.names, "rows": self.rows, **figures, "bad": self.bad}

    def __repr__(self) -> str:
        known = np.isfinite(self.worth).tolist()
        lines = [
            (
                self.names[s],
                "bad" * bool(self.bad[s]),
                f"{self.rows[s]:,}",
                f"{self.rate[s]:.1%}",
                f"{self.rate_low[s]:.1%} to {self.rate_high[s]:.1%}",
                f"{self.worth[s]:+.3g}" * known[s],
                f"{self.worth_low[s]:+.3g} to {self.worth_high[s]:+.3g}" * known[s],
            )
            for s in self.leading(_SHOWN)
        ]
        interval = f"{100 * self.level:g}% interval"
        header = self.period or "", "", "rows", "look wrong", interval, "worth", interval
        more = [f"  ({len(self) - _SHOWN:,} more)"] * (len(self) > _SHOWN)
        count = f"{self.bad.sum() or 'none'} of {counted(len(self), 'slice')}"
        top = f"By {self.column}: {count} with clearly more labels that look wrong"
        return summary([top, *table([header, *lines], 2), *more], self.notes)


def slices_of(problem: Problem, rate: Rate, division: Division, level: float) -> Slices:
    """Sum up a review, from its problem and its `rate`, whose intervals have this `level`."""
    of_row, sizes = division.of_row, np.bincount(division.of_row)
    members = np.split(np.argsort(of_row, kind="stable"), np.cumsum(sizes)[:-1])

    @cache  # each is a fit, and the usual slices are asked for twice
    def rate_of(*slices: int) -> tuple[float, float, float]:
        return rate(np.sort(np.concatenate([members[one] for one in slices])))

    def of_source(*slices: int) -> tuple[float, float, float]:
        return _with_luck(*rate_of(*slices), int(sizes[list(slices)].sum()), level)

    rates, low, high = np.transpose([of_source(one) for one in range(len(sizes))])
    # One of many slices is far out by chance, so each must pass a stricter test.
    stricter = normal_reach(1 - (1 - level) / len(sizes)) / normal_reach(level)
    least = rates - stricter * (rates - low)
    bad = least > np.average(rates, weights=sizes)
    usual, _, most = of_source(*np.flatnonzero(~bad).tolist())
    bad = (least > most) & (rates >= _WORSE * usual)

    if division.tiers is not None:
        problem = replace(problem, players=replace(problem.players, tiers=division.tiers))
    worth, stderr = _worth(_with_few_tests(problem), of_row)
    reach = normal_reach(level) * stderr
    return Slices(
        column=division.name,
        period=division.period,
        names=division.names,
        rows=sizes,
        rate=rates,
        rate_low=low,
        rate_high=high,
        worth=worth,
        worth_low=worth - reach,
        worth_high=worth + reach,
        bad=bad,
        usual_rate=rate_of(*np.flatnonzero(~bad).tolist())[0],
        metric=problem.model.score_name(problem.data, None),
        level=level,
        notes=_notes(problem.data, division, bad),
    )


def _with_luck(
    share: float, low: float, high: float, rows: int, level: float
) -> tuple[float, float, float]:
    """From the wrong labels among some rows to their source's rate, by Wilson's interval."""
    extra = normal_reach(level) ** 2 / rows
    middle = (share + extra / 2) / (1 + extra)
    reach = np.sqrt(extra * share * (1 - share) + extra**2 / 4) / (1 + extra)
    below, above = np.hypot(
        [share - low, high - share], [share - middle + reach, middle + reach - share]
    )
    return share, max(share - below, 0.0), min(share + above, 1.0)


def _with_few_tests(problem: Problem) -> Problem:
    data = problem.data
    most = max(LEAST_TEST_ROWS, _PAIRS // len(data.train))
    if data.test is None:
        return replace(problem, test_rows=most)
    some = np.random.default_rng(problem.seed).permutation(np.flatnonzero(data.test_weights))
    return problem.tested_on(some[:most])


def _worth(problem: Problem, slice_of: Ints) -> tuple[Floats, Floats]:
    """Each slice's total value on the test rows that are not its own, and its standard error.

    The error has two parts: from the test rows, and from which rows the slices happened to send.
    """
    data, members = problem.scored, membership(slice_of)
    weights = data.test_weights
    own = slice_of[data.drawn_from()] if problem.data.test is None else np.full(len(weights), -1)
    form: Any = problem.row_game().closed_form(problem.players.tiers, parse_rule("shapley"))
    sums = np.empty((len(weights), members.shape[0]))
    values, squares = np.zeros((2, len(slice_of)))
    for tests, each in form.by_test_row():
        if problem.data.test is None:
            np.putmask(each, own[tests, None] == slice_of, 0)
        sums[tests] = [np.bincount(slice_of, one) for one in each]
        values += weights[tests] @ each
        squares += weights[tests] ** 2 @ np.square(each, out=each)

    shares = weights[:, None] * (own[:, None] != np.arange(members.shape[0]))
    totals = np.where(np.count_nonzero(shares, axis=0) > 1, shares.sum(axis=0), np.nan)
    shares, values = shares / totals, values / totals[slice_of]
    worth, mass = (shares * sums).sum(axis=0), (shares**2).sum(axis=0)
    from_tests = ((shares * (sums - worth)) ** 2).sum(axis=0) / (1 - mass)

    sizes = np.bincount(slice_of)
    noise = squares / totals[slice_of] ** 2 - mass[slice_of] * values**2  # counted above
    spread = np.nan_to_num(members @ ((values - (worth / sizes)[slice_of]) ** 2 - noise)).clip(0)
    usual = spread.sum() / len(slice_of)
    spread = np.maximum(spread, sizes * (spread + _BORROWED * usual) / (sizes + _BORROWED))
    # What one row gains, the rows around it lose, and some of those are of its own slice.
    return worth, np.sqrt(from_tests + spread * (1 - sizes / len(slice_of)))


def _notes(data: Dataset, division: Division, bad: Bools) -> tuple[str, ...]:
    notes = []
    if division.features:
        notes.append(
            f"The rows were reviewed again without the feature {listing(division.features)}, from "
            "which models would learn each slice's errors as if they were right."
        )
    if bad.any():
        notes.append(
            f"The labels of {listing(division.names[bad])} often contradict what the features "
            "predict. Either they are wrong, or they follow a rule of their own that no feature "
            "shows. These rows cannot tell which, so check some before you change them."
        )
    if data.test is not None:
        return tuple(notes)
    notes.append("Without a test set, a slice's worth is what it does for the other slices' rows.")
    if data.classes is not None:
        pairs = np.unique(np.column_stack([data.train.y, division.of_row]), axis=0)
        if (lone := np.bincount(pairs[:, 0]) == 1).any():
            notes.append(
                f"Only one slice has the label {listing(data.classes[np.flatnonzero(lone)])}, so "
                "those rows earn nothing here."
            )
    return tuple(notes)
