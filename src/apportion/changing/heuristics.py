"""The k-NN and KNN+ heuristics (Zhang et al., 2023b). They carry no guarantee."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from apportion.changing.update import Change
from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.errors import InputError, option
from apportion.data.dataset import Rows
from apportion.neighbours.nearness import FeatureDistances

_LEAST_PROBES = 4
#: For each pair of labels, a quadratic's three factors and the range of similarity that it saw.
Curves = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class TierRows:
    """A tier's rows before a deletion, or after an addition."""

    rows: Rows
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        if hasattr(self.rows.X, "iloc"):
            raise InputError(
                "The heuristics measure distances, and this model reads the frame unencoded. "
                f"Give it an array of numbers, or use {option('method', 'auto')}."
            )

    @property
    def labels(self) -> Ints:
        """All targets of a regression count as one label."""
        return self.rows.y if self.rows.y.dtype.kind == "i" else np.zeros(len(self.rows), np.int64)

    def distances(self, row: int, others: Ints) -> Floats:
        """From one row to some others."""
        found = np.empty((1, len(others)))
        FeatureDistances(self.rows.X, self.rows.X, others, self.metric).fill(found, np.array([row]))
        return found[0]


def by_neighbours(change: Change, points: TierRows, k: int, curves: Curves | None = None) -> Floats:
    """A new row takes its neighbours' mean value, and a deleted one leaves its value to them.

    With `curves` (KNN+), they say instead how each old row's value moves.
    """
    values = np.append(change.old.values, np.zeros(change.added))
    stays = np.append(change.kept, np.zeros(change.added, dtype=bool))
    staying = np.flatnonzero(stays)
    for row in np.flatnonzero(~stays).tolist():
        distances = points.distances(row, staying)
        nearest = staying[np.argsort(distances, kind="stable")[:k]]
        if change.added:
            values[row] = change.old.values[nearest].mean()
        elif curves is None:
            values[nearest] += values[row] / len(nearest)
        if curves is not None:
            moves = _moves(curves, points.labels[row], points.labels[staying], distances)
            values[staying] += moves if change.added else -moves
    return values if change.added else values[staying]


def choose_probes(labels: Ints, rng: np.random.Generator) -> Ints:
    """A few rows of every label."""
    found = np.unique(labels)
    each = max(2, -(-_LEAST_PROBES // len(found)))
    return np.concatenate([rng.permutation(np.flatnonzero(labels == c))[:each] for c in found])


def fit_curves(
    points: TierRows, players: int, probes: Ints, moves_of: Callable[[Bools], Floats]
) -> Curves:
    """Fit how a row's presence moves the values of the other `players`, by their similarity."""
    seen: dict[str, list[Floats]] = {}
    for probe in probes.tolist():
        kept = np.arange(players) != probe
        labels = points.labels[:players][kept]
        pairs = np.stack(
            [_similarity(points.distances(probe, np.flatnonzero(kept))), moves_of(kept)]
        )
        for label in np.unique(labels):
            usable = (labels == label) & np.isfinite(pairs[0])
            seen.setdefault(f"{points.labels[probe]} {label}", []).append(pairs[:, usable])
    pooled = {pair: np.hstack(parts) for pair, parts in seen.items()}
    return {pair: quadratic(*found) for pair, found in pooled.items() if found.size}


def quadratic(similarity: Floats, moves: Floats) -> Floats:
    """One entry of `Curves`, by least squares."""
    top = similarity.max()
    factors = np.linalg.lstsq(np.vander(similarity / top, 3), moves)[0] / top ** np.arange(
        2, -1, -1
    )
    return np.array([*factors, similarity.min(), top])


def _moves(curves: Curves, label: int, labels: Ints, distances: Floats) -> Floats:
    moves = np.zeros(len(labels))
    for other in np.unique(labels):
        if (curve := curves.get(f"{label} {other}")) is not None:
            rows = labels == other
            moves[rows] = np.polyval(curve[:3], _similarity(distances[rows]).clip(*curve[3:]))
    return moves


def _similarity(distances: Floats) -> Floats:
    return np.divide(1, distances, out=np.full(len(distances), np.inf), where=distances > 0)
