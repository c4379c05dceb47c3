"""Who is paid what, and the record by which that can be checked."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

import apportion
from apportion.core.arrays import Array, Floats, Ints
from apportion.core.columns import factorize
from apportion.core.errors import listing
from apportion.core.printing import counted, table
from apportion.core.results import Tabular, freeze, summary
from apportion.core.storage import PathLike, as_path
from apportion.data.keys import labelled_keys, text_cells
from apportion.files.writing import check_output, written

if TYPE_CHECKING:
    import pandas as pd

_OWNERS_SHOWN = 20
_FORMAT = {"kind": "statement", "format": 1}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Statement(Tabular):
    """Who is paid what. Arrays are read-only and list the owners in order of first appearance.

    Attributes
    ----------
    total : Decimal
        What there was to pay: the `amounts` and what is `unpaid`.
    owners : ndarray
        Their names, which index `to_frame`.
    rows, copies : ndarray
        Each owner's rows in the tiers that take part, and how many of them are copies.
    values : ndarray
        What the owner's rows add to the score in those tiers.
    shares, amounts : ndarray
        The owner's part of the total before rounding, and as Decimals.
    low, high : ndarray
        An interval for each amount. After `pay` it holds the error of the test sample; after
        `payout` only that of sampled values.
    level : float
        The confidence of that interval.
    held : ndarray or None
        After `pay`, what is held back for rows that the owner and a rival both submitted.
    row_shares : ndarray or None
        After `pay` with `groups`, the shares that the sums of rows' values would give.
    notes : tuple of str
        Why anyone gets less than the values suggest, and what to beware of.
    record : dict
        The version, the rule, the inputs' hashes, the model, the score and the settings.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.payout(ap.shapley(ap.games.Voting([2, 1, 1], 3)), 600).amounts.tolist()
    [Decimal('400.00'), Decimal('100.00'), Decimal('100.00')]
    """

    _INDEX = ("owner",)

    total: Decimal
    owners: Array
    rows: Ints
    copies: Ints
    values: Floats
    shares: Floats
    amounts: Array
    low: Array
    high: Array
    level: float
    held: Array | None = None
    row_shares: Floats | None = None
    notes: tuple[str, ...]
    record: Mapping[str, Any]
    _tiers: Mapping[str, Array]
    _accounts: Mapping[str, Array]
    _disputes: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "record", {"version": apportion.__version__, **self.record})
        freeze(self)

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def unpaid(self) -> Decimal:
        """What goes to nobody: all of it if nothing was gained, else what `disputes` hold back."""
        return self.total - self.amounts.sum()

    def by_tier(self) -> pd.DataFrame:
        """One row per tier that takes part.

        `gain` is what it adds to the score, `charge` what every account bears of the others'
        losses, `claims` the sum of its accounts' claims, and `share` its part of the total.
        """
        return _frame(self._tiers).set_index("tier")

    def accounts(self) -> pd.DataFrame:
        """One row per owner and tier.

        `claim` is `value` less `charge`, and at least 0. The charge is the tier's, and for a small
        owner also its part of the losses of small owners. `share` is the tier's share times the
        claim's part of the tier's `claims`.
        """
        return _frame(self._accounts).set_index(["owner", "tier"])

    def disputes(self) -> pd.DataFrame:
        """One row per set of `owners` who submitted the same rows in one tier."""
        return _frame(self._disputes)

    def write_record(self, path: PathLike) -> None:
        """Write the `record`, all the arithmetic and the notes as one JSON file, for an audit."""
        tables = {
            "owners": self._columns(),
            "tiers": self._tiers,
            "accounts": self._accounts,
            "disputes": self._disputes,
        }
        document = {
            **_FORMAT,
            **self.record,
            "total": self.total,
            "unpaid": self.unpaid,
            "level": self.level,
            **{name: _frame(columns).to_dict("records") for name, columns in tables.items()},
            "notes": self.notes,
        }
        check_output(path := as_path(path), [".json"], [])
        with written(path) as scratch:
            scratch.write_text(json.dumps(document, indent=1, default=str) + "\n", "utf-8")

    def _columns(self) -> dict[str, Array]:
        columns = {
            "owner": self.owners,
            "rows": self.rows,
            "copies": self.copies,
            "value": self.values,
            "share": self.shares,
            "row_share": self.row_shares,
            "amount": self.amounts,
            "amount_low": self.low,
            "amount_high": self.high,
            "held": self.held,
        }
        return {name: column for name, column in columns.items() if column is not None}

    def __repr__(self) -> str:
        largest = np.argsort(-self.shares, kind="stable")[:_OWNERS_SHOWN]

        def spelled(column: Array, form: str) -> list[str]:
            return [format(cell, form) for cell in column[largest]]

        columns = {
            "owner": list(self.owners[largest]),
            "rows": spelled(self.rows, ","),
            "copies": spelled(self.copies, ","),
            "value": spelled(self.values, ".4g"),
            "share": spelled(self.shares, ".2%"),
        }
        if self.row_shares is not None:
            columns["by rows"] = spelled(self.row_shares, ".2%")
        columns["amount"] = spelled(self.amounts, ",f")
        if (self.low != self.high).any():
            ends = zip(spelled(self.low, ",f"), spelled(self.high, ",f"), strict=True)
            columns[f"{100 * self.level:g}% interval"] = list(map(" to ".join, ends))
        if self.held is not None and self.held.any():
            columns["held"] = spelled(self.held, ",f")
        unpaid = f", of which {self.unpaid:,f} is unpaid" if self.unpaid else ""
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        title = f"Payout of {self.total:,f} to {counted(len(self), 'owner')}{unpaid}"
        lines = [title, *table(rows)]
        if hidden := len(self) - len(largest):
            rest = self.amounts.sum() - self.amounts[largest].sum()
            lines.append(f"  and {hidden:,} more, with {rest:,f} in all")
        return summary(lines, self.notes)


def idle_note(tiers: Array) -> str:
    """Why these tiers are not paid."""
    return f"A tier that adds nothing earns nothing: {listing(tiers)}."


def only_note(tiers: Array) -> str:
    """That the whole amount goes to these tiers."""
    return f"Only these tiers take part: {listing(tiers)}."


def digest(*columns: Array) -> str:
    """The SHA-256 of a table's rows, whatever their order. Names count by their text."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if column.dtype not in (np.uint64, np.float64):
            codes, distinct = factorize(column)
            column = text_cells(map(str, distinct))[codes]
        keys = labelled_keys(keys, column.view(np.uint64))
    return hashlib.sha256(np.sort(keys).astype("<u8").tobytes()).hexdigest()


def _frame(columns: Mapping[str, Array]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(dict(columns))
