"""Results: what all of them have in common, and the valuation of players."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints, Keys
from apportion.core.errors import InputError, listing, require_level, shown
from apportion.core.notebooks import as_html
from apportion.core.precedence import Precedence
from apportion.core.storage import Stored

if TYPE_CHECKING:
    import pandas as pd

#: Why a run ends, the weakest claim first.
STOPS = ("interrupted", "time", "budget", "tolerance", "exact")
#: The method whose values share out a fit, and are no Shapley values.
IN_RUN = "trees (in-run)"
#: For each player, where a `Valuation` is given no such array.
_DEFAULTS = {
    "dof": np.inf,
    "test_stderr": np.nan,
    "reweighted_values": np.nan,
    "reweighted_stderr": np.nan,
    "rows": 1,
    "copies": 0,
    "row_hashes": np.uint64(0),
}
_PER_TIER = "gain_stderr", "subsidy"  #: NaN by default
_NOT_PER_PLAYER = "tier_names", "scores", "held_out", *_PER_TIER
_ROWS_SHOWN, _TIERS_SHOWN = 3, 8


class Displayed:
    """A result that notebooks show by its repr, whose first line is a title, and its first rows."""

    def _columns(self) -> dict[str, Array]:
        return {}

    def _repr_html_(self) -> str:
        return as_html(repr(self), self._columns())


class Tabular(Displayed):
    """A result whose `_columns` make a frame. Those named in `_INDEX` become its index."""

    _INDEX: ClassVar[tuple[str, ...]] = ("id",)

    def to_frame(self) -> pd.DataFrame:
        """The result as a pandas frame, in input order."""
        import pandas as pd

        columns = self._columns()
        names = [name for name in self._INDEX if name in columns]
        levels = [pd.Index(columns.pop(name), name=name, tupleize_cols=False) for name in names]
        index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else next(iter(levels), None)
        return pd.DataFrame(columns, index=index)


class Estimated(Tabular, Stored):
    """Values, with their sampling error."""

    values: Floats
    stderr: Floats
    dof: Any

    def __post_init__(self) -> None:
        freeze(self)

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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Valuation(Tiered):
    """What each player is worth. Arrays are read-only and list the players in input order.

    Attributes
    ----------
    values : ndarray
        NaN in tiers that were not asked for, and for rows that were held out.
    stderr, dof : ndarray
        The error from sampling, which is 0 where exact, and its degrees of freedom.
    test_stderr : ndarray
        The error from having a finite test set; NaN where unknown.
    reweighted_values, reweighted_stderr : ndarray
        The values and their test-set error under class-balanced test weights, or under equal ones
        if `values` is balanced already. NaN where unknown; the error is infinite for a class that
        no test row has.
    ids : ndarray
        The players' names.
    tier_names, tier_index : ndarray
        The tiers, earliest first, and each player's position among them.
    scores : ndarray
        The utility of nobody, then with each further tier.
    gain_stderr : ndarray
        For each tier, the error of its gain from having a finite test set; NaN where unknown.
    subsidy : ndarray
        For each tier under the least core, the most by which a coalition's values fall short of
        what it adds; negative if all get more. NaN under other rules.
    rule : str
        The name of the semivalue, or "least_core".
    methods : tuple of str
        How each tier was valued.
    evaluations : int
        How often the utility was evaluated.
    stopped : {"exact", "budget", "tolerance", "time", "interrupted", "heuristic"}
        Why the run ended.
    notes : tuple of str
        What was done, and what to beware of.
    counts : dict
        Events, such as model warnings.
    rows, copies : ndarray
        Each player's rows, and how many of them are identical to a row of an earlier tier.
    held_out : ndarray
        The positions of the rows that were not valued, because tiers of dates had no test set:
        those that served as one, and their copies.
    row_hashes : ndarray
        A hash of each player's features and label; 0 for a player who is not a row.
    origin : dict
        What it takes to find those rows in a table again, such as the names of their columns.
    recall : float or None
        Where the values rest on a neighbour graph, the measured share of true neighbours in it.

    Examples
    --------
    >>> import apportion as ap
    >>> result = ap.shapley(ap.games.Voting([2, 1, 1], 3))
    >>> result.to_frame()[["value", "stderr"]].round(2)
        value  stderr
    id
    0    0.67     0.0
    1    0.17     0.0
    2    0.17     0.0
    """

    FORMAT = "valuation", 2  # 1 lacks `row_hashes` and `origin`

    values: Floats
    stderr: Floats
    ids: Array
    tier_index: Ints
    tier_names: Array
    scores: Floats
    rule: str
    methods: tuple[str, ...]
    evaluations: int = 0
    stopped: str = "exact"
    notes: tuple[str, ...] = ()
    counts: Mapping[str, int] = field(default_factory=dict)
    dof: Floats = field(default_factory=lambda: np.empty(0))
    test_stderr: Floats = field(default_factory=lambda: np.empty(0))
    reweighted_values: Floats = field(default_factory=lambda: np.empty(0))
    reweighted_stderr: Floats = field(default_factory=lambda: np.empty(0))
    rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    copies: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    row_hashes: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    origin: Mapping[str, Any] = field(default_factory=dict)
    gain_stderr: Floats = field(default_factory=lambda: np.empty(0))
    held_out: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    subsidy: Floats = field(default_factory=lambda: np.empty(0))
    recall: float | None = None

    def __post_init__(self) -> None:
        for name, default in _DEFAULTS.items():
            if not getattr(self, name).size:
                object.__setattr__(self, name, sealed(np.full(len(self), default)))
        for name in _PER_TIER:
            if not getattr(self, name).size:
                object.__setattr__(self, name, np.full(len(self.tier_names), np.nan))
        freeze(self)

    @property
    def method(self) -> str:
        """The methods that were used, each named once."""
        return ", ".join(name for name in dict.fromkeys(self.methods) if name != "skipped")

    def gain_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Bounds on what each tier would gain on an endless test set; NaN where unknown."""
        require_level(level)
        gains, reach = np.diff(self.scores), NormalDist().inv_cdf((1 + level) / 2)
        return gains - reach * self.gain_stderr, gains + reach * self.gain_stderr

    def by_tier(self, level: float = 0.95) -> pd.DataFrame:
        """Each tier's players, total value, gain with any `gain_interval`, and score reached."""
        import pandas as pd

        bounds = dict(zip(("gain_low", "gain_high"), self.gain_interval(level), strict=True))
        columns = {
            "players": np.bincount(self.tier_index),
            "value": np.bincount(self.tier_index, np.where(self._absent, 0, self.values)),
            "gain": np.diff(self.scores),
            **({} if np.isnan(self.gain_stderr).all() else bounds),
            **({} if np.isnan(self.subsidy).all() else {"subsidy": self.subsidy}),
            "score": self.scores[1:],
            "method": self.methods,
        }
        return pd.DataFrame(columns, index=pd.Index(self.tier_labels, name="tier"))

    @property
    def _absent(self) -> Bools:
        """Which players have no value because all their rows were held out."""
        skipped = np.array(self.methods)[self.tier_index] == "skipped"
        return np.isnan(self.values) & ~skipped & bool(self.held_out.size)

    def _columns(self) -> dict[str, Array]:
        held = {}
        if self.held_out.size and (self.rows == 1).all():
            held["held_out"] = np.isin(np.arange(len(self)), self.held_out)
        return {
            "id": self.ids,
            "tier": self.tier_labels[self.tier_index],
            "value": self.values,
            "stderr": self.stderr,
            "test_stderr": self.test_stderr,
            **held,
        }

    def __repr__(self) -> str:
        how = f"{self.rule}, {self.method}"
        if self.stopped != "exact" and self.evaluations:
            how += f"; {self.evaluations:,} evaluations, stopped: {self.stopped}"
        lines = [
            f"Valuation of {len(self):,} players ({how})",
            f"  score    {self.empty_score:.4g} with none, {self.full_score:.4g} with all",
        ]
        gains, known = np.diff(self.scores), ~np.isnan(self.gain_stderr)
        reach = self.gain_interval()[1] - gains
        said = [
            f"{gains[tier]:+.4g}{f' ± {reach[tier]:.2g}' * bool(known[tier])}"
            for tier in range(min(len(gains), _TIERS_SHOWN))
        ]
        if len(gains) > 1:
            named = ", ".join(map("{} {}".format, self.tier_names, said))
            more = ", ..." * (len(gains) > _TIERS_SHOWN)
            lines.append(f"  gains    {named}{more}{' (95% intervals)' * bool(known.any())}")
        elif known[0]:
            lines.append(f"  gain     {said[0]} (95% interval)")
        if not np.isnan(self.subsidy).all():
            lines.append(f"  subsidy  {listing(self.subsidy.round(6), _TIERS_SHOWN)}")
        valued = np.flatnonzero(~np.isnan(self.values))
        ranked = valued[np.argsort(self.values[valued], kind="stable")]
        for label, players in ("lowest ", ranked), ("highest", ranked[::-1]):
            entries = (f"{shown(self.ids[i])}: {self.values[i]:.3g}" for i in players[:_ROWS_SHOWN])
            lines.append(f"  {label}  {', '.join(entries)}")
        return summary(lines, self.notes)


def require_valuation(result: Any) -> None:
    """Refuse any other result."""
    if not isinstance(result, Valuation):
        raise InputError(
            f"result is a {type(result).__name__}. Give what value_data or shapley returned."
        )


def select_players(result: Valuation, players: Array) -> Valuation:
    """The result for some of its players, in this order."""
    arrays = {name: array[players] for name, array in _per_player(result).items()}
    return replace(result, **arrays, held_out=result.held_out[:0])


def with_absent_players(
    result: Valuation, places: Ints, ids: Array, tiers: Precedence
) -> Valuation:
    """A result whose players stand at these `places` among others, who have no values."""
    arrays: dict[str, Any] = {}
    for name, array in _per_player(result).items():
        if name not in ("ids", "tier_index"):
            arrays[name] = np.full(len(ids), _DEFAULTS.get(name, np.nan), array.dtype)
            arrays[name][places] = array
    played = np.bincount(tiers.rank[places], minlength=len(tiers)) > 0
    latest = np.cumsum(played)  # for each tier, how many up to it are in the result
    methods = np.where(played, np.array(result.methods)[latest - 1], "skipped")
    return replace(
        result,
        **arrays,
        ids=ids,
        tier_index=tiers.rank,
        tier_names=tiers.names,
        scores=result.scores[np.append(0, latest)],
        gain_stderr=np.where(played, result.gain_stderr[latest - 1], 0.0),
        subsidy=np.where(played, result.subsidy[latest - 1], np.nan),
        methods=tuple(methods.tolist()),
    )


def select_tier(result: Valuation, tier: int) -> Valuation:
    """One tier's part of a result. Its scores are those before and after the tier."""
    part = select_players(result, np.flatnonzero(result.tier_index == tier))
    return replace(
        part,
        tier_index=np.zeros_like(part.tier_index),
        tier_names=result.tier_names[tier : tier + 1],
        scores=result.scores[tier : tier + 2],
        **{name: getattr(result, name)[tier : tier + 1] for name in _PER_TIER},
        methods=result.methods[tier : tier + 1],
    )


def concatenate_tiers(tiers: Sequence[Valuation]) -> Valuation:
    """One result from those of single tiers, earliest first."""
    arrays: dict[str, Any] = {
        name: concatenate_names([getattr(tier, name) for tier in tiers])
        for name in (*_per_player(tiers[0]), "tier_names", *_PER_TIER)
    }
    arrays["tier_index"] = np.repeat(np.arange(len(tiers)), list(map(len, tiers)))
    counts: Counter[str] = Counter()
    for tier in tiers:
        counts.update(tier.counts)
    return Valuation(
        **arrays,
        scores=np.array([*(tier.empty_score for tier in tiers), tiers[-1].full_score]),
        rule=tiers[0].rule,
        methods=tuple(tier.method for tier in tiers),
        evaluations=sum(tier.evaluations for tier in tiers),
        stopped=min((tier.stopped for tier in tiers), key=STOPS.index),
        notes=tuple(dict.fromkeys(note for tier in tiers for note in tier.notes)),
        counts=dict(counts),
        origin=max((tier.origin for tier in tiers), key=lambda origin: origin.get("weighted", -1)),
    )


def concatenate_names(parts: Sequence[Array]) -> Array:
    """One array, in which numbers do not turn into text."""
    alike = len({part.dtype.kind for part in parts}) == 1
    return np.concatenate(parts, dtype=None if alike else object)


def summary(lines: Iterable[str], notes: Iterable[str]) -> str:
    """A result's repr: these lines, then its notes."""
    return "\n".join([*lines, *(f"  - {note}" for note in notes)])


def freeze(result: Any) -> None:
    """Give a frozen dataclass read-only copies of its arrays, which the caller may still hold."""
    for name, item in vars(result).items():
        object.__setattr__(result, name, _frozen(item))


def sealed(fresh: Array) -> Array:
    """A new array, made read-only, which `freeze` need not copy."""
    fresh.flags.writeable = False
    return fresh


def _per_player(result: Valuation) -> dict[str, Any]:
    return {
        name: item
        for name, item in vars(result).items()
        if isinstance(item, np.ndarray) and name not in _NOT_PER_PLAYER
    }


def _frozen(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(_frozen, item))
    if isinstance(item, np.ndarray) and (item.flags.writeable or item.base is not None):
        return sealed(item.copy())
    return item
