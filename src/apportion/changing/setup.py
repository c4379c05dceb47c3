"""What the first rows freeze, so that later rows change no earlier coalition's worth."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.changing.parts import restored_rows, stored_rows
from apportion.core.arrays import Array, Floats, Ints
from apportion.core.errors import InputError, argument, listing, option
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.data.dataset import Dataset, Rows
from apportion.data.labels import Labels, spelling_notes
from apportion.data.prepare import Coding
from apportion.data.ties import with_tie_keys
from apportion.models.adapters import data_game, is_nearest, prepare_for
from apportion.models.game import ModelGame
from apportion.models.nearest import ShareGame
from apportion.neighbours.ranker import KNN
from apportion.valuation.problem import evened


@dataclass(frozen=True, eq=False)
class Setup:
    """The test rows, the encoding, the model and the baseline."""

    coding: Coding
    test: Rows
    test_weights: Floats
    model: Any
    scoring: Any
    empty_score: float | None
    incremental: bool | None = None  #: see `model_game`
    notes: tuple[str, ...] = ()
    #: The format version that it began under. Version 1 has its own ties and log loss.
    version: int = 2

    @classmethod
    def begin(
        cls,
        X: Any,
        y: Any,
        X_test: Any,
        y_test: Any,
        *,
        first_tier: Ints,
        model: Any,
        scoring: Any,
        empty_score: float | None,
        task: str | None,
        **options: Any,
    ) -> tuple[Setup, Rows]:
        """The setup, and the first rows coded by it. The options are those of `prepare`."""
        if X_test is None:
            raise InputError(
                "Data that changes needs test rows, or each new row would change what the old "
                f"ones are worth. Hold some rows out, and give them as {option('X_test')}."
            )
        model = KNN() if model is None else model
        data, coding = prepare_for(
            model, X, y, X_test, y_test, first_tier=first_tier, task=task, complete=False, **options
        )
        assert data.test is not None
        if data.classes is not None and not np.isin(data.test.y, data.train.y).any():
            Labels.of(y_test, "y_test", len(data.test)).require_among(_used(coding, data.train))
        setup = cls(coding, _own(data.test), data.test_weights, model, scoring, empty_score)
        setup._require_same_spelling(data.train)
        frozen = replace(setup, notes=data.notes)._tried_on(data.train, first_tier)
        return frozen, _own(data.train)

    def admit(self, X: Any, y: Any) -> tuple[Setup, Rows]:
        """Later rows, and the setup that knows their classes too."""
        setup = replace(self, coding=self.coding.including(y))
        rows = setup.coding.rows(X, y)
        setup._require_same_spelling(rows)
        if setup.incremental is None and not setup._one_class(rows):
            setup = setup._tried_on(rows)
        return setup, _own(rows)

    def game(self, rows: Rows, probe_rows: Ints | None = None) -> ShareGame | ModelGame:
        """The game of these rows."""
        untried = self.incremental is None and self._one_class(rows)
        game = data_game(
            self.dataset(rows),
            self.model,
            self.scoring,
            empty_score=self.empty_score,
            probe_rows=probe_rows,
            incremental=False if untried else self.incremental,
        )
        if self.version == 1 and isinstance(game, ModelGame):
            game.score.single_precision = False
        return game

    def tied(self, rows: Rows, tiers: Ints | int, *players: Any) -> Rows:
        """The rows with the keys that break their ties. See `with_tie_keys`."""
        return rows if self.version == 1 else with_tie_keys(rows, tiers, *players)

    def evened(
        self, result: Valuation, rows: Rows, players: Precedence, player_of: Ints
    ) -> Valuation:
        """See `repeats.evened`."""
        nearest = is_nearest(self.model, self.dataset(rows))
        return evened(result, rows, players, player_of) if nearest else result

    def dataset(self, rows: Rows) -> Dataset:
        """These rows and the test rows, with the classes sorted as if all had come at once."""
        test, classes = self.test, self.coding.classes
        if classes is not None:
            codes = np.argsort(self.class_order)
            rows, test = replace(rows, y=codes[rows.y]), replace(test, y=codes[test.y])
            classes = classes[self.class_order]
        return Dataset(rows, test, classes, self.test_weights, self.coding.encoding.offset)

    @property
    def class_order(self) -> Ints:
        """The classes' lasting codes, which follow their arrival, in the order of their labels."""
        assert self.coding.classes is not None
        return np.argsort(np.array(self.coding.classes.tolist()), kind="stable")

    def state(self) -> dict[str, Any]:
        """What `core.storage` can save."""
        from apportion.changing.stored import stored_model, stored_scoring

        return vars(self) | {
            "coding": self.coding.state(),
            "test": stored_rows(self.test),
            "model": stored_model(self.model),
            "scoring": stored_scoring(self.scoring),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], model: Any, scoring: Any) -> Setup:
        """The setup that gave this `state`, with any code of the user's handed in again."""
        from apportion.changing.stored import restored_model, restored_scoring

        parts = {
            "coding": Coding.from_state(state["coding"]),
            "test": restored_rows(state["test"]),
            "model": restored_model(state["model"], model),
            "scoring": restored_scoring(state["scoring"], scoring),
        }
        return cls(**state | parts | {"version": state.get("version", 1)})

    def _tried_on(self, rows: Rows, probe_rows: Ints | None = None) -> Setup:
        """The setup with its baseline, and with a way of training once a model can be fitted."""
        game = self.game(rows, probe_rows)
        if self._one_class(rows):
            return replace(self, empty_score=game.empty_score)
        incremental, notes = getattr(game, "incremental", True), (*self.notes, *game.notes)
        return replace(self, empty_score=game.empty_score, incremental=incremental, notes=notes)

    def _one_class(self, rows: Rows) -> bool:
        return self.coding.classes is not None and bool(np.all(rows.y == rows.y[0]))

    def _require_same_spelling(self, rows: Rows) -> None:
        """Refuse a label that misses a test label by a hair, since no later batch can mend that."""
        if self.coding.classes is None:
            return
        tested = _used(self.coding, self.test).tolist()
        for label in _used(self.coding, rows).tolist():
            if label in tested:
                continue
            if alike := [t for t in tested if spelling_notes(np.array([str(t), str(label)]))]:
                raise InputError(
                    f"The label {label!r} is in no test row, and those have {listing(alike)}. "
                    f"Write it as the labels of {argument('X_test')} do."
                )


def _used(coding: Coding, rows: Rows) -> Array:
    assert coding.classes is not None
    return coding.classes[np.unique(rows.y)]


def _own(rows: Rows) -> Rows:
    """Rows that stay as they are when the caller reuses its buffer."""
    return replace(rows, X=rows.X.copy())
