"""The result of a review."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.cleaning.evidence import Choices
from apportion.cleaning.slices import Division, Slices, slices_of
from apportion.cleaning.verdicts import normal_reach
from apportion.core.arrays import Array, Bools, ColumnLike, Floats, Ints
from apportion.core.errors import InputError, Message, listing, option
from apportion.core.printing import printable
from apportion.core.results import Tabular, freeze, sealed, summary
from apportion.core.storage import PathLike, as_path
from apportion.core.threads import cached_property, one_blas_thread
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

    from apportion.cleaning.noise import Noise

_MOST_DECIMALS = 6
_LEAST_ORDERED = 5
_DWINDLED = 0.1  # the rows of the highest number, for each of the commonest
_CONFUSIONS_SHOWN = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Review(Tabular):
    """Which labels are wrong, what they should be, and whether mending them helps.

    Arrays have an entry for each row, in input order. So has `to_frame`.

    Attributes
    ----------
    ids, labels : ndarray
        Each row's name, and the label that it came with.
    chance : ndarray
        That the label is wrong.
    flagged : ndarray of bool
        The rows that are worth acting on.
    suggested : ndarray
        The likeliest other label, or the predicted target, with the targets' decimals.
    wrong : float
        The expected number of wrong labels, flagged or not.
    wrong_interval : tuple of float
        Its bounds. They start at 0 where overlapping classes could explain the same labels.
    confusions : tuple
        (label, suggested label, expected rows) for each that is half a row or more, most first.
    evidence : Choices or None
        Keeping, dropping and relabelling on held-out rows. None if no rows were held out.
    model : str
        The one that the evidence is about.
    level : float
        The confidence of the intervals.
    notes : tuple of str
        What was done, and what cannot be seen.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> row = np.arange(60)
    >>> ap.review((row + 99 * (row >= 30))[:, None], (row >= 30) | (row == 7), holdout=0)
    Review that flags 1 of 60 labels...
    """

    ids: Array
    labels: Array
    chance: Floats
    flagged: Bools
    suggested: Array
    wrong: float
    wrong_interval: tuple[float, float]
    confusions: tuple[tuple[Any, Any, float], ...]
    evidence: Choices | None
    model: str
    level: float
    notes: tuple[str, ...]

    _problem: Problem  # of single rows in one tier, under nearest neighbours
    _settings: Settings
    _noise: Noise
    _blind_to: Callable[[Division], Review]  # reviews again, without a column among the features

    def __post_init__(self) -> None:
        freeze(self)

    @classmethod
    def of(
        cls,
        problem: Problem,
        settings: Settings,
        noise: Noise,
        evidence: Choices | None,
        model: str,
        level: float,
        notes: Sequence[str],
        blind_to: Callable[[Division], Review],
    ) -> Review:
        """Put what is believed in the user's own terms."""
        classes, y, suggested = problem.data.classes, problem.data.train.y, noise.suggested
        share, low, high = (len(y) * part for part in noise.share(normal_reach(level)))
        return cls(
            ids=problem.players.ids,
            labels=y if classes is None else classes[y],
            chance=noise.chance,
            flagged=noise.flagged(),
            suggested=_rounded_like(y, suggested) if classes is None else classes[suggested],
            wrong=share,
            wrong_interval=(low, high),
            confusions=() if classes is None else _confusions(noise, y, classes.tolist()),
            evidence=evidence,
            model=model,
            level=level,
            notes=(*_limits(problem, noise), *notes, *problem.data.notes),
            _problem=problem,
            _settings=settings,
            _noise=noise,
            _blind_to=blind_to,
        )

    @cached_property
    def values(self) -> Floats:
        """Each row's value to nearest neighbours, as from `value_data`. Worked out on first use."""
        return self._problem.value(self._settings).values

    @cached_property
    def order(self) -> Ints:
        """The rows' positions, worst first: the flagged ones, then the others, each by chance."""
        return sealed(np.lexsort((-self.chance, ~self.flagged)))

    def rate(self, rows: Ints) -> tuple[float, float, float]:
        """The share of wrong labels among the rows at these positions, and its bounds."""
        if not len(some := np.arange(len(self))[rows]):
            raise InputError("No rows were given, so they have no rate. Give at least one.")
        with one_blas_thread():
            return self._noise.among(some).share(normal_reach(self.level))

    def queue(self, most: int | None = None) -> pd.DataFrame:
        """The flagged rows by id, worst first, with their features and a `decision` to fill in.

        `most` limits them. `apportion.apply` carries the decisions out.
        """
        from apportion.cleaning.queue import queue_of  # which loads pandas

        return queue_of(self, most)

    def write_queue(self, path: PathLike, most: int | None = None) -> None:
        """Write the `queue` as .xlsx or .csv. A file that holds decisions is never replaced."""
        from apportion.cleaning.queue import write_queue

        write_queue(self, self.queue(most), as_path(path))

    def by(self, column: ColumnLike | str, *, period: str | None = None) -> Slices:
        """Each source's or period's rate of wrong labels and its worth, with intervals.

        `column` has an entry for each row, or names a feature. Dates go by the `period` "day",
        "week", "month" or "year"; by default, by months if they span 3 to 120 of them.
        """
        return self._sliced(Division.of(self._problem, column, period))

    def _sliced(self, division: Division) -> Slices:
        review = self._blind_to(division) if division.features else self
        return slices_of(review._problem, review.rate, division, self.level)

    def __len__(self) -> int:
        return len(self.chance)

    def _columns(self) -> dict[str, Array]:
        return {
            "id": self.ids,
            "label": self.labels,
            "suggested_label": self.suggested,
            "chance": self.chance,
            "flagged": self.flagged,
        }

    def _estimate(self) -> str:
        """How many labels are wrong, as a sentence."""
        low, high = self.wrong_interval
        return (
            f"About {self.wrong:,.0f} {'is' if round(self.wrong) == 1 else 'are'} wrong, or "
            f"{self.wrong / len(self):.1%} ({100 * self.level:g}% interval: {low:,.0f} to "
            f"{high:,.0f})."
        )

    def __repr__(self) -> str:
        lines = [
            f"Review that flags {self.flagged.sum():,} of {len(self):,} labels",
            f"  {self._estimate()}",
            *(
                printable(f"  About {count:,.0f} labelled {label} should be {suggested}.")
                for label, suggested, count in self.confusions[:_CONFUSIONS_SHOWN]
            ),
        ]
        if self.evidence is not None:
            lines.append(f"  {self.evidence.conclusion()}")
        return summary(lines, self.notes)


def _confusions(noise: Noise, y: Ints, labels: list[Any]) -> tuple[tuple[Any, Any, float], ...]:
    pairs, pair_of = np.unique(
        np.column_stack([y, noise.suggested]) @ [len(labels), 1], return_inverse=True
    )
    counts = np.bincount(pair_of, noise.chance)
    return tuple(
        (labels[pairs[at] // len(labels)], labels[pairs[at] % len(labels)], float(counts[at]))
        for at in np.argsort(-counts, kind="stable")
        if counts[at] >= 0.5
    )


def _rounded_like(targets: Floats, suggested: Floats) -> Floats:
    """To as many decimals as the targets have."""
    for decimals in range(_MOST_DECIMALS + 1):
        if np.array_equal(targets.round(decimals), targets):
            return suggested.round(decimals)
    return suggested


def _are_ordered(classes: Array, y: Ints, noise: Noise) -> bool:
    """Whether the classes are numbers that thin out as counts do, or are confused with the next."""
    from apportion.cleaning.counts import possible_counts

    if classes.dtype.kind not in "iuf" or len(classes) < _LEAST_ORDERED:
        return False
    near = np.abs(classes[y].astype(float) - classes[noise.suggested]) <= 1
    wrong, sizes = noise.chance.sum(), np.bincount(y)
    if wrong > 10 and sizes[-1] < _DWINDLED * sizes.max() and possible_counts(classes[y]).any():
        return True
    return bool(noise.chance @ near > max(0.6 * wrong, 10))


def _limits(problem: Problem, noise: Noise) -> list[str]:
    """What this review cannot see."""
    data, notes = problem.data, list[str]()
    if data.test is None:
        notes.append(
            Message(
                "Errors that follow a pattern, as a rule's or one person's do, look like the truth "
                f"and cannot be seen. To find them, give trusted rows as {option('X_test')}."
            )
        )
    if data.classes is not None and _are_ordered(data.classes, data.train.y, noise):
        notes.append(
            Message(
                "The labels were taken for classes without an order. If they are counts or "
                f"ratings, give {option('task', 'regression')}, which forgives near misses."
            )
        )
    if data.classes is not None and (spared := noise.protected[data.train.y]).any():
        notes.append(
            f"The {spared.sum():,} rows labelled {listing(data.classes[noise.protected])} were not "
            "judged: the features show too little of their class to tell it from noise."
        )
    return notes
