"""Whose a stream's rows are, so that they can be paid for and withdrawn."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.changing.new_rows import as_names
from apportion.core.arrays import Array, Bools, Ints
from apportion.core.errors import InputError, listing, option
from apportion.core.results import concatenate_names


@dataclass(frozen=True, eq=False)
class Ownership:
    """One entry for each of some rows."""

    ids: Array
    owners: Array  #: or else the groups, or the ids
    batch: Ints  #: from 0; -1 in a stream that was stored without these facts
    player: Ints  #: the row's position in its batch's result

    @classmethod
    def unknown(cls, rows: int) -> Ownership:
        """For rows of which nothing was recorded."""
        nobody = np.full(rows, "", dtype=object)
        return cls(nobody, nobody, *np.full((2, rows), -1))

    def take(self, rows: Ints) -> Ownership:
        """That of some of the rows."""
        return Ownership(*(column[rows] for column in vars(self).values()))

    def followed_by(self, later: Ownership) -> Ownership:
        """That of these rows, then of those."""
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return Ownership(*map(concatenate_names, pairs))

    def named(self, owner: Any, ids: Any) -> Bools:
        """Which rows are this owner's, and have these ids. Names may be typed as text."""
        if owner is None and ids is None:
            raise InputError(f"Name the owner whose rows are withdrawn, or give {option('ids')}.")
        chosen = self.batch >= 0
        for noun, column, typed in ("owner", self.owners, owner), ("id", self.ids, ids):
            if typed is None:
                continue
            texts, wanted = (np.array([*map(str, names)]) for names in (column, as_names(typed)))
            if (absent := wanted[~np.isin(wanted, texts[chosen])]).size:
                known = listing(dict.fromkeys(column[chosen])) or "none that it knows by name"
                raise InputError(
                    f"The stream holds no rows of the {noun} {listing(absent)} to withdraw. "
                    f"It holds {known}."
                )
            chosen &= np.isin(texts, wanted)
        return chosen
