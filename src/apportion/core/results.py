"""Results: what all that hold values have in common, and the valuation of players."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.core import storage
from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.errors import require_level, shown

if TYPE_CHECKING:
    import pandas as pd

#: Why a run ends, the weakest claim first.
STOPS = ("interrupted", "time", "budget", "tolerance", "exact")


class Estimated:
    """Values, with their sampling error."""

    values: Floats
    stderr: Floats
    dof: Any

    def __len__(self) -> int:
        return len(self.values)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Bounds on each value's sampling error, from Student's t."""
        from scipy.special import stdtrit

        require_level(level)
        reach = stdtrit(self.dof, (1 + level) / 2) * self.stderr
        return self.values - reach, self.values + reach


class Tiered(Estimated):
    """Values of players in tiers."""

    tier_index: Ints
    tier_names: Array
    scores: Floats

    @property
    def tiers(self) -> Array:
        """The name of each player's tier."""
        return self.tier_names[self.tier_index]

    @property
    def tier_labels(self) -> Array:
        """`tier_names`, with days and months as text, which pandas would turn into midnights."""
        names = self.tier_names
        if names.dtype.kind == "M" and np.datetime_data(names.dtype)[0] in "DMY":
            return np.datetime_as_string(names)
        return names

    @property
    def empty_score(self) -> float:
        """The utility of nobody."""
        return float(self.scores[0])

    @property
    def full_score(self) -> float:
        """The utility of everybody."""
        return float(self.scores[-1])


def freeze(result: Any) -> None:
    """Give a frozen dataclass read-only copies of its arrays, which the caller may still hold."""
    for name, item in vars(result).items():
        object.__setattr__(result, name, _frozen(item))


def sealed(fresh: Array) -> Array:
    """A new array, made read-only, which `freeze` need not copy."""
    fresh.flags.writeable = False
    return fresh


def _frozen(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(_frozen, item))
    if isinstance(item, np.ndarray) and (item.flags.writeable or item.base is not None):
        return sealed(item.copy())
    return item


FORMAT_VERSION = 2  #: 1 lacks `row_hashes` and `origin`, which then take their defaults
_ROWS_SHOWN = 3
_TIERS_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Valuation(Tiered):
    """What each player is worth. Arrays are read-only and list the players in input order."""

    values: Floats  #: NaN in tiers that were not asked for
    stderr: Floats  #: the error from sampling; 0 where exact
    ids: Array
    tier_index: Ints  #: each player's position in `tier_names`
    tier_names: Array  #: earliest first
    scores: Floats  #: the utility of nobody, then with each further tier
    rule: str
    methods: tuple[str, ...]  #: how each tier was valued
    evaluations: int = 0  #: of the utility
    stopped: str = "exact"  #: or "budget", "tolerance", "time", "interrupted", "heuristic"
    notes: tuple[str, ...] = ()  #: what was done, and what to beware of, as sentences
    counts: Mapping[str, int] = field(default_factory=dict)  #: events, such as model warnings

    # An array below that is left out takes its value from `_DEFAULTS`.
    dof: Floats = field(default_factory=lambda: np.empty(0))  #: degrees of freedom of `stderr`
    #: The error from having a finite test set; NaN where unknown.
    test_stderr: Floats = field(default_factory=lambda: np.empty(0))
    #: The values, and their test-set error, under class-balanced test weights (under equal ones
    #: if `values` is balanced already); NaN where unknown. The error is infinite for a class
    #: that no test row has.
    reweighted_values: Floats = field(default_factory=lambda: np.empty(0))
    reweighted_stderr: Floats = field(default_factory=lambda: np.empty(0))
    rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))  #: rows of each player
    #: How many of those rows are identical to a row of an earlier tier.
    copies: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    #: A hash of each player's features and label; 0 for a player who is not a row.
    row_hashes: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    #: What it takes to find those rows in a table again, such as the names of their columns.
    origin: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, default in _DEFAULTS.items():
            if not getattr(self, name).size:
                object.__setattr__(self, name, sealed(np.full(len(self), default)))
        freeze(self)

    @property
    def method(self) -> str:
        """The methods that were used, each named once."""
        return ", ".join(name for name in dict.fromkeys(self.methods) if name != "skipped")

    def to_frame(self) -> pd.DataFrame:
        """One row per player, in input order, indexed by the caller's ids."""
        import pandas as pd

        columns = {
            "tier": self.tier_labels[self.tier_index],
            "value": self.values,
            "stderr": self.stderr,
            "test_stderr": self.test_stderr,
        }
        return pd.DataFrame(columns, index=pd.Index(self.ids, name="id", tupleize_cols=False))

    def by_tier(self) -> pd.DataFrame:
        """One row per tier: its players, their total value, its gain and the score it reaches."""
        import pandas as pd

        columns = {
            "players": np.bincount(self.tier_index),
            "value": np.bincount(self.tier_index, self.values),
            "gain": np.diff(self.scores),
            "score": self.scores[1:],
            "method": self.methods,
        }
        return pd.DataFrame(columns, index=pd.Index(self.tier_labels, name="tier"))

    def state(self) -> dict[str, Any]:
        """The fields by name; `Valuation(**state)` is this result again."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def save(self, path: storage.PathLike) -> None:
        """Store the result, for `apportion.load`."""
        storage.save(path, "valuation", FORMAT_VERSION, self.state())

    @classmethod
    def load(cls, path: storage.PathLike) -> Valuation:
        """A stored result."""
        return cls(**storage.load(path, "valuation", FORMAT_VERSION))

    def __repr__(self) -> str:
        how = f"{self.rule}, {self.method}"
        if self.stopped != "exact":
            how += f"; {self.evaluations:,} evaluations, stopped: {self.stopped}"
        lines = [
            f"Valuation of {len(self):,} players ({how})",
            f"  score    {self.empty_score:.4g} with none, {self.full_score:.4g} with all",
        ]
        if len(self.tier_names) > 1:
            gains = zip(self.tier_names[:_TIERS_SHOWN], np.diff(self.scores), strict=False)
            more = ", ..." if len(self.tier_names) > _TIERS_SHOWN else ""
            lines.append(f"  gains    {', '.join(f'{t} {g:+.4g}' for t, g in gains)}{more}")
        valued = np.flatnonzero(~np.isnan(self.values))
        ranked = valued[np.argsort(self.values[valued], kind="stable")]
        for label, players in ("lowest ", ranked), ("highest", ranked[::-1]):
            entries = (f"{shown(self.ids[i])}: {self.values[i]:.3g}" for i in players[:_ROWS_SHOWN])
            lines.append(f"  {label}  {', '.join(entries)}")
        return "\n".join([*lines, *(f"  - {note}" for note in self.notes)])


_DEFAULTS = {
    "dof": np.inf,
    "test_stderr": np.nan,
    "reweighted_values": np.nan,
    "reweighted_stderr": np.nan,
    "rows": 1,
    "copies": 0,
    "row_hashes": np.uint64(0),
}
