"""From a queue with decisions to the rows that stay and their new labels."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from apportion.cleaning.recognition import recognised
from apportion.core.arrays import Bools, ColumnLike, Floats, TableLike
from apportion.core.columns import dense, factorize, row_name
from apportion.core.errors import InputError, Refusals, listing, option, require_choice
from apportion.core.storage import PathLike, as_path
from apportion.core.subsets import relabelled, take
from apportion.core.threads import cached_property
from apportion.data.inputs import TRAINING, is_table, read
from apportion.data.labels import CLASSIFICATION, REGRESSION, Labels, decide_task
from apportion.data.prepare import require_same_order, row_ids
from apportion.files.folders import as_queued
from apportion.files.options import fold
from apportion.files.parsing import NumberColumn
from apportion.files.queue_file import (
    ACTIONS,
    DECISION,
    DROP,
    KEEP,
    LABEL,
    SUGGESTED,
    Queue,
    heading,
)
from apportion.files.resaved import as_text, readings, same_date
from apportion.files.spelling import CODE

_AS_LABEL = re.compile(r"(?is)label\s*:\s*(\S.*)")


class _Action(Enum):
    KEEP = KEEP
    DROP = DROP


@dataclass(frozen=True, eq=False)
class Changes:
    """What a queue's decisions come to."""

    keep: Bools  #: for each row of the data
    labels: dict[int, Any]  #: the new ones by position, in the type and spelling of the others
    confirmed: int  #: rows that were decided to stay as they are
    undecided: int


def apply(
    X: TableLike,
    y: ColumnLike,
    queue: PathLike | TableLike,
    *,
    ids: ColumnLike | None = None,
    task: str | None = None,
) -> tuple[Any, Any]:
    """Carry out the decisions in a review's queue.

    Parameters
    ----------
    X, y
        The rows that were reviewed. They are not changed. `X` may have further columns.
    queue : path or data frame
        What `Review.write_queue` or `Review.queue` gave, in any order, with a `decision` for some
        rows: ``keep``, ``drop``, ``relabel`` (to the suggestion), or the right label. A class that
        no row has yet is written ``label: NAME``.
    ids : array-like, optional
        As they were given to `review`.
    task : {"classification", "regression"}, optional
        Where the labels could be either. In regression, any number is a label.

    Returns
    -------
    X, y
        Without the dropped rows and with the new labels, as the same kinds of thing.

    Raises
    ------
    InputError
        If the queue is of other rows, or a decision is unknown or contradicts another.

    Notes
    -----
    Case and padding do not matter. Where a class is itself called keep, drop or relabel, write
    ``drop row`` or ``label: drop``. A decision is about one row, and not about its copies. Any
    column but `decision` may be deleted, as long as some features stay. Hidden rows count.

    Examples
    --------
    >>> import apportion as ap
    >>> X, y = [[0.5], [1.5], [2.5]], ["low", "high", "high"]
    >>> queue = {"id": [1, 2], "x0": [1.5, 2.5], "decision": ["low", "drop"]}
    >>> ap.apply(X, y, queue)
    ([[0.5], [1.5]], ['low', 'low'])
    """
    if isinstance(queue, str | os.PathLike):
        filled = Queue.read(as_path(queue))
    else:
        filled = Queue.of(_as_frame(queue))
    changes = changes_of(X, y, filled, ids=ids, task=task)
    rows = np.flatnonzero(changes.keep)
    return take(X, rows), take(relabelled(y, changes.labels), rows)


def changes_of(
    X: Any,
    y: Any,
    queue: Queue,
    *,
    ids: Any = None,
    task: str | None = None,
    id_name: str = "id",
    data: str = "the data",
    mark: str = "point",
) -> Changes:
    """As `apply`. `data` names the rows in messages, and `mark` is the labels' decimal mark."""
    if task is not None:
        require_choice("task", task, (CLASSIFICATION, REGRESSION))
    decisions = queue.column(DECISION)
    names = row_ids(X, ids)
    require_same_order(y, "y", X)
    labels = Labels.of(y, "y", len(names))
    images, id_name = as_queued(X, names, heading(id_name, ()))
    features, are_named = _features(X, queue, id_name), ids is not None or bool(images)
    if not features and not (are_named and queue.find(id_name) and queue.find(LABEL)):
        raise InputError(
            f"No feature of {data} is in {queue.name}, so its rows cannot be recognised. "
            "Give the data that it was made from, and leave some features in the queue."
        )
    given = pd.Series(labels.values, X.index if hasattr(X, "iloc") else None)
    columns = {id_name: pd.Series(names), **features, **images, LABEL: given}
    found = recognised(queue, columns, id_name, data)

    reader, refusals = _Reader(queue, labels, task, mark), Refusals()
    meant = refusals.each([at for at, typed in enumerate(decisions) if typed], reader.outcome)
    try:
        refusals.refuse()
    except InputError as error:
        raise InputError(f"{error.message.source}\n{reader.choices}") from None
    outcomes: dict[int, Any] = {}
    for rows, entries in found.items():
        if decided := {entry: meant[entry] for entry in entries if entry in meant}:
            outcomes |= dict.fromkeys(rows, _agreed(decided, rows, given, queue))
    keep = np.ones(len(names), dtype=bool)
    keep[[row for row, outcome in outcomes.items() if outcome is _Action.DROP]] = False
    return Changes(
        keep,
        {row: new for row, new in outcomes.items() if not isinstance(new, _Action)},
        confirmed=sum(outcome is _Action.KEEP for outcome in outcomes.values()),
        undecided=sum(map(len, found)) - len(outcomes),
    )


def _as_frame(queue: Any) -> pd.DataFrame:
    if isinstance(queue, pd.DataFrame):
        return queue
    if not is_table(table := read(queue, "queue")):
        raise InputError("The queue has no named columns. Give its path, or a data frame.")
    return table.frame


def _features(X: Any, queue: Queue, id_name: str) -> dict[str, pd.Series]:
    """The columns of `X` that the queue shows, by their headings."""
    features = read(X, TRAINING)
    if is_table(features):
        frame = features.frame
        headed = {heading(name, [id_name, frame.index.name]): frame[name] for name in frame}
        return {name: column for name, column in headed.items() if queue.find(name)}
    places = (int(name[1:]) for name in queue.cells if re.fullmatch(r"[xX]\d+", name))
    columns = {f"x{at}": features[:, at : at + 1] for at in places if at < features.shape[1]}
    return {name: pd.Series(dense(cells)[:, 0], copy=False) for name, cells in columns.items()}


def _agreed(decided: Mapping[int, Any], rows: Sequence[int], y: pd.Series, queue: Queue) -> Any:
    """The one outcome of all the entries that may be about these rows, which are alike."""
    entries = {
        _Action.KEEP if not isinstance(one, _Action) and one == y.array[rows[0]] else one: entry
        for entry, one in decided.items()
    }
    first, *others = sorted(entries.values())
    if len(rows) > len(decided) or (len(rows) > 1 and others):
        raise InputError(
            f"{queue.place(first)} could be any of {len(rows):,} rows, such as "
            f"{row_name(y, rows[0])} and {row_name(y, rows[1])}, and not all have that decision. "
            "Give each row an id of its own, and keep it in the queue."
        )
    if others:
        typed = queue.column(DECISION)
        raise InputError(
            f"{queue.place(first)} says {typed[first]!r}, and {row_name(queue, others[0])} says "
            f"{typed[others[0]]!r} of the same row. Leave one decision."
        )
    return next(iter(entries))


@dataclass(frozen=True, eq=False)
class _Reader:
    """Reads decisions. A typing error must never become a class."""

    queue: Queue
    labels: Labels
    task: str | None
    mark: str  #: of the labels, where they are text
    _known: dict[tuple[str, ...], Any] = field(default_factory=dict)

    def outcome(self, entry: int) -> Any:
        """An `_Action` or a label. Entries that say the same are read once."""
        said = self._decisions[entry], *self._suggestions[entry : entry + 1]
        if said not in self._known:
            self._known[said] = self._read(entry)
        return self._known[said]

    def _read(self, entry: int) -> Any:
        typed = self._decisions[entry]
        where = f"{self.queue.place(entry)} has the decision {typed!r}"
        word = fold(typed)
        if word in ACTIONS and word in self._by_fold:
            raise InputError(
                f"{where}, which is also a class. Write '{word} row', or 'label: {typed}'."
            )
        if (word := word.removesuffix(" row")) in (KEEP, DROP):
            return _Action(word)
        if word in ACTIONS:
            typed = self.queue.column(SUGGESTED)[entry]
            if not self._is_regression and fold(typed) not in self._by_fold:
                dated = [label for label in self._classes if same_date(typed, label)]
                typed = dated[0] if len(dated) == 1 else typed
            return self._label(typed, f"{where}, with the suggestion {typed!r}")
        if typed not in self._classes and (named := _AS_LABEL.fullmatch(typed)):
            return self._label(named[1], where, may_be_new=True)
        return self._label(typed, where)

    def _label(self, typed: str, where: str, *, may_be_new: bool = False) -> Any:
        number = self.queue.number(typed)
        if self._is_regression:
            if number is None:
                raise InputError(f"{where}, which is no number.")
            return self._spelled(number / 100 if "%" in typed and self._unit != "%" else number)
        if typed in self._classes:
            return self._classes[typed]
        alike = self._by_fold.get(fold(typed), []) or self._by_number.get(number, [])
        if len(alike) == 1 or (alike and all(map(_is_plain, alike))):
            return self._classes[alike[0]]
        if may_be_new:
            return self._new_class(typed, number, where)
        near = alike or get_close_matches(typed.lower(), [*ACTIONS, *self._classes], 1)
        guess = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        raise InputError(f"{where}, which is no class.{guess}")

    @property
    def choices(self) -> str:
        """What a decision may be."""
        if self._is_regression:
            return "A decision is keep, drop, relabel, or a number."
        regress = f" If any number is a label, give {option('task', REGRESSION)}."
        return (
            f"A decision is keep, drop, relabel, a class ({listing(self._classes)}), or "
            "'label: NAME' for a new class."
        ) + regress * (self._numbers is not None and self.task is None)

    def _new_class(self, typed: str, number: float | None, where: str) -> Any:
        if self._are_text:
            return typed
        if number is None or self._numbers is None or self.labels.values.dtype == bool:
            raise InputError(
                f"{where}, which labels such as {listing(self._classes.values(), 2)} cannot hold. "
                "Convert them to text first."
            )
        return self._spelled(number)

    def _spelled(self, number: float) -> Any:
        """The number as the labels hold theirs. In text, that is with their mark and unit."""
        if not self._are_text:
            whole = number.is_integer() and not isinstance(self.labels.values[0], float)
            return int(number) if whole else number
        text = as_text(number).replace(".", "," if self.mark == "comma" else ".")
        if not (unit := self._unit):
            return text
        if any(label.startswith(unit) for label in self._classes):
            return f"{unit}{' ' * unit.isalpha()}{text}"
        return f"{text}{' ' * (unit != '%')}{unit}"

    @cached_property
    def _decisions(self) -> Sequence[str]:
        return self.queue.column(DECISION)

    @cached_property
    def _suggestions(self) -> Sequence[str]:
        return self.queue.column(SUGGESTED) if self.queue.find(SUGGESTED) else []

    @cached_property
    def _classes(self) -> dict[str, Any]:
        """The labels by their text, the commonest first. It also stands for its padded twins."""
        codes, distinct = factorize(self.labels.values)
        ranked = distinct[np.argsort(-np.bincount(codes), kind="stable")]
        classes: dict[str, Any] = {}
        for label in ranked:
            plain = label.item() if ranked.dtype.kind not in "MmO" else label
            classes.setdefault(as_text(label).strip(), plain)
        return classes

    @cached_property
    def _are_text(self) -> bool:
        return any(isinstance(label, str | bytes) for label in self._classes.values())

    @cached_property
    def _column(self) -> NumberColumn | None:
        return NumberColumn.find(pa.array(list(self._classes), pa.large_string()))

    @property
    def _unit(self) -> str:
        return self._column.unit if self._column else ""

    @cached_property
    def _numbers(self) -> Floats | None:
        """What each of the `_classes` spells, if all are numbers."""
        numbers = self._column.read(self.mark) if self._column else None
        return None if numbers is None or numbers.null_count else np.asarray(numbers, dtype=float)

    @cached_property
    def _by_fold(self) -> dict[str, list[str]]:
        return _grouped(map(fold, self._classes), self._classes)

    @cached_property
    def _by_number(self) -> dict[float | None, list[str]]:
        numbers = map(self.queue.number, self._classes) if self._numbers is None else self._numbers
        found = _grouped(numbers, self._classes)
        found.pop(None, None)
        return found

    @cached_property
    def _is_regression(self) -> bool:
        """As the labels show; failing that, as the suggestions do."""
        if self.task is not None or self._numbers is None:
            return self.task == REGRESSION
        if self._are_text and any(re.fullmatch(CODE, label) for label in self._classes):
            return False
        counts = Counter(self.labels.values.tolist())
        numbers = np.repeat(self._numbers, [counts[label] for label in self._classes.values()])
        with suppress(InputError):
            labels = Labels(numbers, None, "y")
            if decide_task(labels, None, np.arange(len(numbers)), None) == REGRESSION:
                return True
        novel = set(map(self.queue.number, set(self._suggestions))) - {None, *self._by_number}
        return len(novel) > 1 or any(number % 1 for number in novel if number)


def _grouped(keys: Iterable[Any], texts: Iterable[str]) -> dict[Any, list[str]]:
    groups = defaultdict(list)
    for key, text in zip(keys, texts, strict=True):
        groups[key].append(text)
    return dict(groups)


def _is_plain(label: str) -> bool:
    """Whether its spelling means nothing: 1 and 1.0 are one class, while 01 and 001 are two."""
    return bool(readings(label)) and not re.fullmatch(CODE, label)
