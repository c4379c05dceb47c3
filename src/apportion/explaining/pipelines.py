"""Which player each input of a model's last step comes from."""

from __future__ import annotations

from typing import Any

import numpy as np

from apportion.core.arrays import Ints
from apportion.explaining.mixing import Mixer
from apportion.explaining.predictor import Predictor
from apportion.models.trees.kinds import features_for

#: scikit-learn's steps that make each of their columns from a single one.
_COLUMNWISE = {
    "Binarizer", "KBinsDiscretizer", "MaxAbsScaler", "MinMaxScaler", "MissingIndicator",
    "OneHotEncoder", "OrdinalEncoder", "PowerTransformer", "QuantileTransformer", "RobustScaler",
    "SimpleImputer", "SplineTransformer", "StandardScaler", "TargetEncoder",
}  # fmt: skip


def mixing_step(model: Any) -> Any:
    """The first step before a model's last that may combine columns, or None."""
    if not hasattr(model, "steps"):
        return None
    *steps, last = (step for _, step in model.steps)
    return next((step for step in _flattened(steps) if not _columnwise(step)), mixing_step(last))


def _flattened(steps: list[Any]) -> list[Any]:
    found = []
    for step in steps:
        parts = (getattr(step, name, ()) for name in ("steps", "transformers_", "transformer_list"))
        inner = [entry[1] for part in parts for entry in part]
        found += _flattened(inner) if inner else [step]
    return found


def _columnwise(step: Any) -> bool:
    if step is None or isinstance(step, str):  # "drop" or "passthrough"
        return True
    home, name = type(step).__module__, type(step).__name__
    if name == "FunctionTransformer":
        return step.func is None or isinstance(step.func, np.ufunc)
    return home.startswith("sklearn.") and (name in _COLUMNWISE or "feature_selection" in home)


def last_inputs(predict: Predictor, rows: Mixer, player_of: Ints) -> tuple[Any, Ints]:
    """What the last step gets for the background and then the rows, and each column's player.

    No step before it may combine columns.
    """
    table = predict.ordered(rows.table)
    if not hasattr(predict.model, "steps"):
        place = {name: at for at, name in enumerate(rows.names.tolist())}
        return table, player_of[[place[name] for name in getattr(table, "columns", place)]]
    inputs = features_for(predict.model, table)
    # For each column, a row that differs there from the first. Mixes of those two rows then spell
    # out the column's player, a binary digit each.
    witnesses, witness_of = np.unique(
        np.ravel(_changes(inputs).argmax(axis=0)), return_inverse=True
    )
    players, first = np.zeros(inputs.shape[1], int), np.zeros(1, int)
    for digit in range(int(player_of.max()).bit_length()):
        mask = (player_of >> digit & 1 > 0)[None, None]
        mixes = rows.mix(mask, np.append(0, witnesses) - rows.background, first)
        changed = _changes(features_for(predict.model, predict.ordered(mixes)))
        players |= np.ravel(changed[1 + witness_of, np.arange(len(players))]) << digit
    return inputs, players


def _changes(inputs: Any) -> Any:
    """Which cells differ from those of the first row."""
    import pandas as pd

    if hasattr(inputs, "nnz"):
        cells = inputs.tocsr().astype(float)
        cells.data[np.isnan(cells.data)] = np.inf
        return cells != cells[np.zeros(cells.shape[0], int)]
    gaps = pd.isna(cells := np.asarray(inputs))
    cells = np.where(gaps, 0, cells)
    return (cells != cells[0]) | (gaps != gaps[0])
