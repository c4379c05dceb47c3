"""Which rows of a table are the players of a saved result."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from apportion.core.arrays import Array, Ints, Keys
from apportion.core.columns import factorize, row_name
from apportion.core.errors import InputError, argument, listing, option
from apportion.core.precedence import Precedence
from apportion.core.results import Valuation
from apportion.data.contents import content_keys
from apportion.data.inputs import TRAINING, gapped_keys, read
from apportion.data.keys import labelled_keys, value_cells
from apportion.data.labels import Labels
from apportion.data.prepare import row_ids
from apportion.data.table import Column, Table
from apportion.files.options import find_name

_BY_ID = (
    "If you are sure that the ids, or else the positions, are the same, give "
    f"{option('by_id', True)}."
)


@dataclass(frozen=True, eq=False)
class OwnedRows:
    """A table as it is now, and each row's owner. What it lacks is None."""

    X: Any
    y: Any
    owners: Any
    ids: Any
    tiers: Any
    tier_period: str | None


def needed_columns(result: Valuation) -> list[str]:
    """The names of the columns that tell the result's rows apart."""
    features = result.origin.get("features")
    names = features if isinstance(features, list) else ()
    return [*map(str, names), result.origin.get("tiers", "")]


def owners_by_id(result: Valuation, path: Path, table: OwnedRows) -> Any:
    """Each player's owner, by the table's ids, or by position if the result has no others."""
    ids = row_ids(table.X, table.ids)
    rows = np.arange(len(ids))
    if result.ids.tolist() != ids.tolist():
        found = _pairs(_cells(ids), _cells(result.ids)) if table.ids is not None else None
        if found is not None and len(factorize(ids)[1]) == len(ids):
            rows = found
        elif result.ids.tolist() != rows.tolist():
            raise InputError(
                f"The ids in {path} ({listing(result.ids, 3)}) are not the table's. Name the "
                f"table that was valued, with the same {argument('ids')}."
            )
    warnings.warn(
        f"The rows were matched with {path} by id or position, not by content. If they have "
        "changed since, the wrong owners are paid: value the table again to be sure.",
        stacklevel=1,
    )
    return None if table.owners is None else np.asarray(table.owners)[rows]


def owners_by_content(result: Valuation, path: Path, table: OwnedRows) -> Any:
    """Each player's owner, wherever its row is now."""
    X, owners, origin, valued = table.X, table.owners, result.origin, result.row_hashes
    roles = table.ids, table.tiers, owners
    columns = dict(X.items()) if hasattr(X, "iloc") else {}
    columns |= {role.name: role for role in roles if hasattr(role, "iloc")}
    readings = _hashes(X, columns, table.y, origin)
    hashes = next((found for found in readings if _pairs(found, valued) is not None), None)
    if hashes is None:
        named = f" ({listing(origin['features'])})" if isinstance(origin["features"], list) else ""
        raise InputError(
            f"The table's labels or features{named} are not those that {path} valued. Name the "
            f"table that was valued, read as it was then, or value this one. {_BY_ID}"
        )
    in_order = np.array_equal(hashes, valued)
    if owners is None:
        if in_order:
            return None
        owners = row_ids(X, table.ids)

    if (tiers := table.tiers) is None:
        tiers = columns.get(find_name(origin["tiers"], columns) or "")
    if tiers is not None and (period := origin["tier_period"] or table.tier_period):
        periods = Precedence.parse(len(tiers), tiers, tier_period=period)
        tiers = periods.names[periods.rank]
    # Tiers and ids tell identical rows apart, if they are the ones that were valued.
    for now, then in (tiers, result.tiers), (table.ids, result.ids):
        if now is not None:
            finer = labelled_keys(hashes, _cells(now)), labelled_keys(valued, _cells(then))
            if _pairs(*finer) is not None:
                hashes, valued = finer
    rows = _pairs(hashes, valued)
    assert rows is not None
    owners = np.asarray(owners)[rows]

    # Without order weights, identical rows of one tier differ by chance alone.
    worths = [result.tier_index] + [result.values] * (origin["weighted"] or not in_order)
    twins = factorize(valued)[0]
    unequal = np.any([_varies(worth, twins) for worth in worths], axis=0)
    if (doubtful := unequal & _varies(factorize(owners)[0], twins)).any():
        first = rows[twins == twins[doubtful.argmax()]]
        raise InputError(
            f"Identical rows ({', '.join(row_name(table.y, row) for row in first[:3])}) have "
            f"different owners, and different tiers or values in {path}. Tell them apart with the "
            f"{argument('tiers')} or {argument('ids')} that they were valued with, or pay without "
            f"{argument('result')}. {_BY_ID}"
        )
    return owners


def _hashes(X: Any, columns: dict[str, Any], y: Any, origin: Mapping[str, Any]) -> Iterator[Keys]:
    """The rows' hashes, under each way in which they may have been read for valuing."""
    labels = [
        Labels.of(form, "y", len(y)).respelled(origin["stops"]).values
        for form in (y, y.astype(str))
    ]
    words = [value_cells(distinct)[codes] for codes, distinct in map(factorize, labels)]
    words.append(_cells(y))
    for features in _feature_hashes(X, columns, origin["features"]):
        yield from (labelled_keys(features, cells) for cells in words)


def _feature_hashes(X: Any, columns: dict[str, Any], features: list[Any] | int) -> Iterator[Keys]:
    if not hasattr(X, "iloc"):
        yield gapped_keys(read(X, TRAINING), TRAINING)
        return
    names = range(features) if isinstance(features, int) else features
    found = [find_name(str(name), columns) for name in names]
    chosen: Any = list(X)[: len(names)] if None in found else found  # an array's go by position
    frame = pd.DataFrame({name: columns[at] for name, at in zip(names, chosen, strict=False)})
    frame.attrs = X.attrs
    yield content_keys(Table(frame, TRAINING))
    yield Table(frame, TRAINING).keys()
    # A program may have read the file with pandas, to which "None" is a gap, or in float32.
    again = pd.read_csv(io.StringIO(frame.to_csv(index=False)), skip_blank_lines=False)
    yield Table(again.set_axis(frame.columns, axis=1), TRAINING).keys()
    single = dict.fromkeys(frame.select_dtypes("float"), "float32")
    yield Table(frame.astype(single), TRAINING).keys()


def _cells(values: Any) -> Keys:
    """A word for each value, the same for a number or a date as for its text."""
    return Column.of(None, pd.Series(values), TRAINING).cells()


def _pairs(rows: Keys, players: Keys) -> Ints | None:
    """For each player a row of its own with the same key, if there is one for all."""
    by_row, by_player = np.argsort(rows, kind="stable"), np.argsort(players, kind="stable")
    same = np.array_equal(rows[by_row], players[by_player])
    return by_row[np.argsort(by_player)] if same else None


def _varies(numbers: Array, twins: Ints) -> Array:
    """For each player, whether the numbers differ among it and its twins."""
    first = np.unique(twins, return_index=True)[1][twins]
    odd = ~np.isclose(numbers, numbers[first], rtol=1e-10, atol=1e-15, equal_nan=True)
    return np.isin(twins, twins[odd])
