"""Which training rows are behind a model's answer for a test row."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, ColumnLike, Floats, Ints, TableLike
from apportion.core.errors import InputError, option, require_count
from apportion.core.printing import counted, label_text, printable, table, with_texts
from apportion.core.results import Tabular, summary
from apportion.data.encoding import Embed, Names
from apportion.data.players import Players
from apportion.data.prepare import row_ids
from apportion.data.previews import Previews
from apportion.engine.settings import Settings
from apportion.models.adapters import has_trees, training_features
from apportion.valuation.problem import Problem

_EFFECTS = "hurt", "helped"
_ROUNDING = 1e-12  # of a test row's largest value
_MOST_FEATURES = 200
_TESTS_SHOWN, _FEATURES_SHOWN = 5, 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Blame(Tabular):
    """The training rows that hurt and helped some test rows most.

    Each attribute has an entry for each such pair of rows: by test row, those that hurt before
    those that helped, and the strongest first. `to_frame` has them all.

    Attributes
    ----------
    tests, test_labels : ndarray
        The test row's id and label.
    effects : ndarray
        "hurt" or "helped".
    ids, positions, labels : ndarray
        The training row's id, its position in the input, and its label.
    values : ndarray
        Its value, were that the only test row.
    features : dict
        Its features by name, as they were given: any text first, images as their paths, and no
        vectors. Empty if there are more than 200.
    notes : tuple of str
        Which game was valued.

    Examples
    --------
    >>> import apportion as ap
    >>> X, y = [[0], [2], [1], [8]], ["low", "low", "high", "high"]
    >>> ap.blame(X, y, [[1.1]], ["low"], model=ap.KNN(1), most=1).to_frame()[["effect", "label"]]
             effect label
    test id
    0    2     hurt  high
         0   helped   low
    """

    tests: Array
    test_labels: Array
    effects: Array
    ids: Array
    positions: Ints
    labels: Array
    values: Floats
    features: Mapping[str, Array]
    notes: tuple[str, ...]

    _train: Previews
    _test: Previews
    _test_positions: Ints

    _INDEX = ("test", "id")

    def _columns(self) -> dict[str, Array]:
        columns = {
            "test": self.tests,
            "id": self.ids,
            "test_label": self.test_labels,
            "effect": self.effects,
            "value": self.values,
            "label": self.labels,
        }
        if (texts := self._test.texts(self._test_positions)) is not None:
            columns["test_text"] = np.array(texts, dtype=object)
        for name, cells in self.features.items():
            while name in columns:
                name += "_feature"
            columns[name] = cells
        return columns

    def __repr__(self) -> str:
        tests = list(dict.fromkeys(self.tests.tolist()))
        lines = [f"Blame for {counted(len(tests), 'test row')}"]
        texts = self._train.named("text")
        names = [name for name in self.features if name not in texts][:_FEATURES_SHOWN]
        for test in tests[:_TESTS_SHOWN]:
            pairs = [pair for pair, own in enumerate(self.tests.tolist()) if own == test]
            label = printable(label_text(self.test_labels[pairs[0]]))
            columns = self.effects, self.ids, self.labels, *map(self.features.get, names)
            rows = [
                [*(label_text(column[pair]) for column in columns), f"{self.values[pair]:+.3g}"]  # type: ignore[index]
                for pair in pairs
            ]
            header = ["", "id", "label", *names, "value"]
            title = f"Test row {printable(test)}, labelled {label}"
            heading, *body = table([header, *rows], len(header) - 1)
            lines += with_texts([title], self._test.texts(self._test_positions[pairs[:1]]))
            lines += [heading, *with_texts(body, self._train.texts(self.positions[pairs]))]
        if len(tests) > _TESTS_SHOWN:
            lines.append(f"({len(tests) - _TESTS_SHOWN:,} more)")
        return summary(lines, self.notes)


def blame(
    X: TableLike | None,
    y: ColumnLike,
    X_test: TableLike,
    y_test: ColumnLike,
    *,
    model: Any = None,
    most: int = 5,
    tiers: ColumnLike | None = None,
    tier_order: Sequence[Any] | None = None,
    tier_period: str | None = None,
    ids: ColumnLike | None = None,
    scale: bool | None = None,
    text: Names = None,
    embed: Embed = None,
    task: str | None = None,
) -> Blame:
    """For each test row, the training rows that hurt and helped it most.

    Parameters
    ----------
    X, y
        The training rows.
    X_test, y_test
        The rows to account for, such as those that the model gets wrong; or one row and its label.
    model : estimator, default ``KNN()``
        Boosted trees, a forest, a tree or nearest neighbours.
    most : int, default 5
        How many rows to name on each side.
    tiers, tier_order, tier_period, ids, scale, task
        As for `value_data`.
    text, embed
        How text and images are read, as for `value_data`.

    Returns
    -------
    Blame

    Examples
    --------
    >>> import apportion as ap
    >>> X, y = [[0], [2], [1], [8]], ["low", "low", "high", "high"]
    >>> found = ap.blame(X, y, [[1.1]], ["low"], model=ap.KNN(1))
    >>> found.ids[found.effects == "hurt"]
    array([2])
    """
    if np.isscalar(y_test):
        X_test, y_test = _one_row(X_test), [y_test]
    settings = Settings(method="trees" if has_trees(model) else "auto")
    X = training_features(X, X_test, model)
    players = Players.of(X, tiers=tiers, tier_order=tier_order, tier_period=tier_period, ids=ids)
    problem = Problem.of(
        X, y, X_test, y_test, players, settings, model=model, scale=scale, task=task, trees="named",
        text=text, embed=embed,
    )  # fmt: skip
    return blame_of(problem, settings, row_ids(X_test) if problem.data.test else None, most)


def _one_row(row: Any) -> Any:
    """A table of this row, unless it is one already."""
    if hasattr(row, "iloc") and row.ndim == 1:
        return row.to_frame().T.infer_objects()
    return row if np.shape(row)[:1] == (1,) and np.ndim(row) > 1 else [row]


def blame_of(problem: Problem, settings: Settings, test_ids: Array | None, most: int) -> Blame:
    """As `blame`. No rows guess from the first tier, as the test rows are no sample of anything."""
    require_count("most", most)
    data, players = problem.data, problem.players
    if test_ids is None:
        raise InputError(f"Give the rows to account for as {option('X_test')}.")
    data = replace(data, prior=data.summary(data.train.y[players.first_rows]))
    game = problem.row_game(data) if problem.model.ranks or problem.model.one_fit else None
    form = game and game.closed_form(players.tiers, settings.rule)
    if game is None or not hasattr(form, "by_test_row"):
        raise InputError(
            f"{problem.model.name} has no values for single test rows. Give boosted trees, a "
            f"forest, or nearest neighbours with equal votes as {option('model')}."
        )
    found = [
        pairs
        for tests, values in form.by_test_row()  # type: ignore[union-attr]
        for test, own in zip(tests, values, strict=True)
        for pairs in _strongest(test, own, most)
    ]
    tests, sides, rows, values = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(tests, kind="stable")
    tests, rows = tests[order], rows[order]
    train, test = (
        Previews.of(X, problem.coding.encoding) for X in (problem.given, problem.given_test)
    )
    return Blame(
        tests=test_ids[tests],
        test_labels=data.labels(data.scored.y[tests]),
        effects=np.array(_EFFECTS, dtype=object)[sides[order]],
        ids=players.ids[rows],
        positions=rows,
        labels=data.labels(data.train.y[rows]),
        values=values[order],
        features=_features(train, rows, players.ids[rows]),
        notes=(*data.notes, *game.notes),
        _train=train,
        _test=test,
        _test_positions=np.arange(len(row_ids(problem.given_test)))[problem.tests][tests],
    )


def _strongest(test: int, values: Floats, most: int) -> Iterator[tuple[Array, ...]]:
    """For each effect: the test row, the effect, and the training rows with their values."""
    least = np.nextafter(_ROUNDING * max(values.max(), -values.min()), np.inf)
    for side, sizes in enumerate((-values, values)):
        some = sizes[:: max(math.isqrt(len(sizes) // most), 1)]  # their bar lets few more rows pass
        bar = np.partition(some, -min(most, len(some)))[-min(most, len(some))]
        rows = np.flatnonzero(sizes >= max(bar, least))
        rows = rows[np.argsort(-sizes[rows], kind="stable")[:most]]
        yield np.full(len(rows), test), np.full(len(rows), side), rows, values[rows]


def _features(previews: Previews, rows: Ints, ids: Array) -> dict[str, Array]:
    cells = previews.cells(rows) if previews.width <= _MOST_FEATURES else {}
    for name in previews.named("images"):
        if np.array_equal(cells.get(name, ()), ids):
            del cells[name]
    return cells
