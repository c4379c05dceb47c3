"""Streams: each arriving batch is a new tier, so earlier values never move."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from copy import deepcopy
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, Literal

import numpy as np

from apportion.changing.history import (
    BatchRecord,
    HeldRows,
    History,
    NearestRows,
    digests,
    is_among,
    nothing_before,
)
from apportion.changing.new_rows import (
    as_names,
    as_rows,
    batch_problem,
    emptied_columns,
    filled_cells,
    frozen_problem,
    own_ids,
    positions_of,
    refuse_surprises,
    run_settings,
    with_training_rows,
)
from apportion.changing.ownership import Ownership
from apportion.changing.stored import (
    restore_settings,
    settings_state,
)
from apportion.changing.stream_state import StreamState
from apportion.core import storage
from apportion.core.arrays import Array, Bools, ByPlayer, ColumnLike, Seed, TableLike
from apportion.core.columns import untensored
from apportion.core.errors import InputError, option
from apportion.core.lineage import After
from apportion.core.precedence import Precedence
from apportion.core.results import Displayed, Valuation, concatenate_tiers
from apportion.core.rules import Rule
from apportion.data.encoding import Embed, Names
from apportion.data.players import Players
from apportion.data.prepare import require_same_order
from apportion.engine.settings import Settings
from apportion.estimators.base import Estimator
from apportion.estimators.planner import parse_method
from apportion.market.pay import Terms, row_owners, statement_of
from apportion.market.statement import Statement
from apportion.models.scores import Scoring
from apportion.valuation.problem import Problem

#: 2 knows no owners, text, vectors or images. 1 also lacks `filled` and `previous`, and holds
#: valuations of version 1.
_FORMAT = "stream", 3


class Stream(Displayed):
    """Values each arriving batch of rows for what it adds to the earlier ones.

    The first batch and the test rows fix the encoding, the scaling and the score of no data.

    Parameters
    ----------
    X_test, y_test
        The rows to score on.
    model, scoring, test_weights, scale, task, empty_score
        The game, as for `value_data`.
    text, embed
        How text and images are read, as for `value_data`.
    rule, method, budget, tol, max_seconds, rng, n_jobs, progress
        The run, as for `value_data`. The limits hold for each batch.

    Attributes
    ----------
    memo : dict
        Plain data of your own, which is saved with the stream.

    Notes
    -----
    Exact values equal those of `value_data` with the batches as tiers. Once rows are dropped or
    withdrawn, the values in `history` no longer sum to their tiers' gains. The stream keeps only
    a hash of such a row, so `pay` knows it if it is submitted again, but not if it is also changed.

    A batch may lack a class or bring a new one. Refused are an id or a batch name that came before,
    and a label that differs from a test label only in case, padding or a final full stop. Rows
    under new ids are valued again, so ask `find` if a batch may arrive twice. `undo` reaches back
    one batch, but not past a withdrawal, nor to a loaded stream's first batch.

    Examples
    --------
    >>> import apportion as ap
    >>> stream = ap.Stream([[0], [9]], ["low", "high"], model=ap.KNN(k=1), empty_score=0)
    >>> stream.append([[1]], ["low"], tier="May").values
    array([0.5])
    >>> stream.append([[2], [8]], ["low", "high"], tier="June").values
    array([0. , 0.5])
    >>> stream
    Stream of 3 rows in 2 batches, score 1
    """

    def __init__(
        self,
        X_test: TableLike,
        y_test: ColumnLike,
        *,
        model: Any = None,
        scoring: Scoring = None,
        test_weights: ColumnLike | str | None = None,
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
        progress: bool | None = None,
    ):
        settings = Settings(
            rule=rule, method=parse_method(method), budget=budget, tol=tol,
            max_seconds=max_seconds, rng=rng, n_jobs=n_jobs, progress=progress,
        )  # fmt: skip
        self._settings = settings.seeded()
        X_test, y_test, test_weights = deepcopy([*map(untensored, (X_test, y_test, test_weights))])
        #: Makes the first batch's problem from its rows and players, and only then checks these.
        self._begin: partial[Problem] | None = partial(
            Problem.of, X_test=X_test, y_test=y_test, settings=self._settings, model=model,
            scoring=scoring, test_weights=test_weights, scale=scale, task=task,
            empty_score=empty_score, complete=False, text=text, embed=embed,
        )  # fmt: skip
        self._state: StreamState | None = None
        self.memo: dict[str, Any] = {}

    def append(
        self,
        X: TableLike,
        y: ColumnLike,
        *,
        tier: Hashable = None,
        ids: ColumnLike | Literal[False] | None = None,
        owners: ColumnLike | None = None,
        groups: ColumnLike | None = None,
        order_weights: ByPlayer | None = None,
        force: bool = False,
        budget: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
        n_jobs: int | None = None,
        checkpoint: storage.PathLike | None = None,
        progress: bool | None = None,
    ) -> Valuation:
        """Value one more batch.

        Parameters
        ----------
        X, y
            Its rows and their labels.
        tier : optional
            Its name; by default its number, from 0.
        ids : array-like or False, optional
            Names that no earlier row has; by default a frame's index, or running numbers.
            False gives running numbers whatever the index.
        owners : array-like, optional
            One for each row. A stream that has them from its first batch on holds every row, and
            can `pay` and `withdraw`.
        force : bool
            Take a batch whose labels are all new, or that leaves a filled column empty.
        groups, order_weights, budget, tol, max_seconds, n_jobs, checkpoint, progress
            As for `value_data`, for this batch only.

        Returns
        -------
        Valuation
            Of this batch. Its `empty_score` is the score before it.
        """
        X, y, ids = as_rows(X, y, ids)
        state, history = self._state, self._state.history if self._state else History()
        settings = run_settings(
            self._settings, len(self), budget=budget, tol=tol, max_seconds=max_seconds,
            n_jobs=n_jobs, checkpoint=checkpoint, progress=progress,
        )  # fmt: skip
        named, batch = own_ids(X, ids), self._admit(X, y)
        count = len(batch.data.train)
        row_names = history.rows + np.arange(count) if named is None else named
        alone = _single_tier(count, len(self) if tier is None else tier)
        history.require_new(str(alone.names[0]), row_names)
        for keyword, values in ("groups", groups), ("order_weights", order_weights):
            require_same_order(values, keyword, X)
        if owners is not None and state is not None:
            self._require_rows("know their owners")
        elif groups is None and state is not None and state.has_owners:
            raise InputError(
                "The earlier batches have owners, and this one could not be paid or withdrawn "
                f"without them. Give {option('owners')}, one for each row."
            )
        players = Players.among(alone, row_names, groups, order_weights)
        batch = batch.with_rows(batch.data.train, players, earlier_tiers=len(self))
        rows, filled = batch.data.train, self._screen(X, batch, force)
        owned_by = row_owners(owners, players, X)
        whose = Ownership(row_names, owned_by, np.full(count, len(self)), players.of_row)

        before = state.past if state else nothing_before(batch, settings, owners is not None)
        result, past = before.value(batch, whose, settings)
        copies = np.bincount(
            players.of_row[is_among(rows.keys, history.row_keys)], None, len(players)
        )
        result = replace(batch.annotated(result), tier_names=alone.names, copies=copies)
        entry = BatchRecord(str(alone.names[0]), *digests(rows, named), result, len(result))
        history = history.plus(entry, row_names, rows)
        last = state and replace(state, history=replace(state.history, entries=()), previous=None)
        self._state = StreamState(
            batch, history, past, result.full_score, before, filled, last,
            whose if isinstance(past, HeldRows) else None, players.grouped,
        )  # fmt: skip
        return result

    def pay(
        self,
        amount: Decimal | float | str,
        *,
        after: After | None = None,
        pay_copies: bool = False,
        decimals: int = 2,
        level: float = 0.95,
    ) -> Statement:
        """Split an amount among the last batch's owners, as `apportion.pay` would.

        The batches that the stream held when this one came are the earlier tiers. The parameters
        are those of `apportion.pay`.
        """
        state = self._require_rows("find copies among them")
        problem, owners = state.market()
        terms = Terms.of(
            problem, amount, owners=owners, after=after, pay_copies=pay_copies,
            decimals=decimals, level=level,
        )  # fmt: skip
        gone = state.history.keys_beyond(problem.data.train)
        return statement_of(problem, self._settings, terms, gone)

    def withdraw(self, owner: Hashable = None, *, ids: ColumnLike | None = None) -> int:
        """Take rows out: the values so far stand, and later batches are valued without them.

        Parameters
        ----------
        owner : optional
            Whose rows to take out, as named by `owners` or `groups`.
        ids : array-like, optional
            Only the rows with these ids.

        Returns
        -------
        int
            How many rows were taken out.
        """
        state = self._require_rows("take any out")
        self._state, count = state.without(owner, ids, self._settings)
        return count

    def undo(self) -> None:
        """Take the last batch back, as if it had never come. The one before it then stays."""
        state = self._require_no_withdrawal("undone")
        if state.previous is not None:
            history = replace(state.previous.history, entries=state.history.entries[:-1])
            self._state = replace(state.previous, history=history)
        elif len(self) == 1 and self._begin:
            self._state = None
        else:
            why = (
                "is the first, which fixed how the test rows are stored"
                if len(self) == 1
                else "came before one that was undone, or was stored in format version 1"
            )
            raise InputError(
                f"Batch {state.history.entries[-1].name!r} cannot be undone: it {why}. "
                "Start another stream without it."
            )

    def keep(self, which: ColumnLike | Iterable[Hashable] | Hashable) -> None:
        """Keep only part of the last batch: later batches are valued without the rest.

        Parameters
        ----------
        which : array-like
            Ids of the batch's result, or a mask over it. A second call chooses afresh.
        """
        state = self._require_no_withdrawal("chosen from")
        *earlier, entry = state.history.entries
        result = entry.valuation()
        kept = _chosen(as_names(which), result.ids)
        score, past = result.empty_score, state.before
        if kept.any():
            rows = np.flatnonzero(kept[state.batch.players.of_row])
            some = with_training_rows(state.batch, state.batch.data.train.take(rows))
            whose = state.whose.take(rows) if state.whose else Ownership.unknown(len(rows))
            score, past = past.joined_by(some, whose, self._settings)
        entries = (*earlier, replace(entry, dropped=np.flatnonzero(~kept)))
        history = replace(state.history, entries=entries)
        self._state = replace(state, history=history, past=past, score=score)

    def find(
        self, X: TableLike, y: ColumnLike, *, ids: ColumnLike | Literal[False] | None = None
    ) -> Valuation | None:
        """The values that exactly this batch was given, if it has been appended."""
        if self._state is None:
            return None
        X, y, ids = as_rows(X, y, ids)
        content, order = digests(self._admit(X, y).data.train, own_ids(X, ids))
        entry = next((e for e in self._state.history.entries if e.content == content), None)
        if entry is None:
            return None
        result = entry.valuation()
        note = "These rows first came in another order, and their values are listed in that one."
        return result if entry.order == order else replace(result, notes=(note, *result.notes))

    def history(self) -> Valuation:
        """Every batch as a tier, with the values it got. The scores are those of the kept rows."""
        state = self._require_state()
        result = concatenate_tiers([entry.valuation() for entry in state.history.entries])
        notes = result.notes
        if dropped := np.count_nonzero(~self.kept):
            notes += (
                f"{dropped:,} of these were valued and not kept, or withdrawn, so the tiers' "
                "values need not add up to the gains.",
            )
        whole = np.array([not len(entry.dropped) for entry in state.history.entries])
        errors = np.where(whole, result.gain_stderr, np.nan)  # they belong to whole batches
        scores = np.append(result.scores[:-1], state.score)
        return replace(result, scores=scores, gain_stderr=errors, notes=notes)

    @property
    def kept(self) -> Bools:
        """Which players of `history()` later batches are valued against."""
        entries = self._require_state().history.entries
        return np.concatenate([np.isin(range(e.players), e.dropped, invert=True) for e in entries])

    @property
    def score(self) -> float:
        """The score of all the rows that were kept."""
        return self._require_state().score

    @property
    def problem(self) -> Problem:
        """That of the last batch, with all that the first one froze."""
        return self._require_state().batch

    def __len__(self) -> int:
        return len(self._state.history.entries) if self._state else 0

    def __repr__(self) -> str:
        if self._state is None:
            return "Stream with no batches yet"
        batches = f"{len(self):,} batch{'es' * (len(self) > 1)}"
        return f"Stream of {self._state.history.rows:,} rows in {batches}, score {self.score:.4g}"

    def save(self, path: storage.PathLike, *, apart: bool = False) -> None:
        """Store the stream, for `apportion.load`.

        Parameters
        ----------
        path : path
            The file, which by default holds everything.
        apart : bool
            Write each batch's values once, into the folder ``<path>.batches``, so that saving
            and loading stay quick however long the history.
        """
        state = self._require_state()
        path = storage.as_path(path).resolve()
        if apart:
            state = replace(state, history=state.history.filed_beside(path))
        rule, method, settings = settings_state(self._settings)
        manner = {"rule": rule, "method": method, "settings": settings, "memo": self.memo}
        storage.save(path, *_FORMAT, state.state(apart) | manner)
        self._state = state

    @classmethod
    def load(
        cls,
        path: storage.PathLike,
        *,
        model: Any = None,
        scoring: Scoring = None,
        embed: Embed = None,
    ) -> Stream:
        """A stored stream. Give `model`, `scoring` or `embed` again where it is your own code."""
        state, stream = storage.load(path, *_FORMAT), cls.__new__(cls)
        stream._settings = restore_settings(state["rule"], state["method"], state["settings"])
        stream.memo, stream._begin = state["memo"], None
        stream._state = StreamState.restore(
            state, storage.as_path(path).resolve().parent, model, scoring, embed
        )
        return stream

    def _admit(self, X: Any, y: Any) -> Problem:
        if self._state is not None:
            return batch_problem(self._state.batch, X, y)
        assert self._begin is not None
        return frozen_problem(
            self._begin(X, y, players=Players.of(X)), self._begin.keywords["y_test"]
        )

    def _screen(self, X: Any, batch: Problem, force: bool) -> dict[str, int]:
        """Refuse a surprising batch, or count its filled cells with the earlier ones."""
        rows = batch.data.train
        state, filled = self._state, filled_cells(batch.coding.encoding, X, rows)
        if state is None:
            return filled
        shares = {name: count / state.history.rows for name, count in state.filled.items()}
        emptied = emptied_columns(shares, filled, len(rows))
        if not force:
            refuse_surprises(state.batch.coding, batch.coding, rows, emptied)
        # A column that was emptied on purpose may stay so.
        return {n: 0 if n in emptied else c + state.filled.get(n, 0) for n, c in filled.items()}

    def _require_state(self) -> StreamState:
        if self._state is None:
            raise InputError("The stream has no batch yet. Append one first.")
        return self._state

    def _require_rows(self, purpose: str) -> StreamState:
        if isinstance((state := self._require_state()).past, NearestRows):
            raise InputError(
                f"This stream does not hold its rows, so it cannot {purpose}. Begin another, and "
                f"give {option('owners')} from its first batch on."
            )
        return state

    def _require_no_withdrawal(self, done: str) -> StreamState:
        if (state := self._require_state()).withdrawn:
            raise InputError(
                f"The last batch cannot be {done} after a withdrawal, as that would bring the "
                "rows back. Withdraw any others that should go."
            )
        return state


def _single_tier(rows: int, name: Any) -> Precedence:
    if np.ndim(name):
        raise InputError("tier holds several values, and a batch is one tier. Give one name.")
    names = Precedence.parse(1, [name]).names
    return Precedence(np.zeros(rows, np.int64), names, np.ones(1, bool))


def _chosen(which: Array, ids: Array) -> Bools:
    if which.dtype != bool:
        return np.isin(np.arange(len(ids)), positions_of(which, ids, "The last batch"))
    if which.shape != ids.shape:
        raise InputError(
            f"The mask has {which.size:,} entries. Give one for each of the last batch's "
            f"{len(ids):,} values."
        )
    return which
