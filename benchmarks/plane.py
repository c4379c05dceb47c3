"""Exact Shapley values of the convex hull: their sums."""

import argparse

import numpy as np
from scipy.spatial import ConvexHull

import apportion as ap
from benchmarks.harness import run_sections, table

SHAPES = ("normal", "circle", "grid")


def scatter(shape: str, count: int) -> np.ndarray:
    """Points in general position, all on the hull, or with many collinear and repeated."""
    rng = np.random.default_rng(0)
    if shape == "grid":
        return rng.integers(int(count**0.5), size=(count, 2))
    points = rng.normal(size=(count, 2))
    return points if shape == "normal" else points / np.hypot(*points.T)[:, None]


def solve(game: type, points: np.ndarray) -> ap.Valuation:
    return ap.shapley(game(points), n_jobs=1, progress=False)


def sums(_: argparse.Namespace) -> None:
    """Sums of 10,000 values, against SciPy's hull"""

    def rows():
        for shape in SHAPES:
            points = scatter(shape, 10_000)
            hull = ConvexHull(points)
            for game, whole in (
                (ap.games.HullArea, hull.volume),
                (ap.games.HullPerimeter, hull.area),
            ):
                total = solve(game, points).values.sum()
                yield shape, game.__name__, f"{whole:.6f}", abs(total / whole - 1)

    table(["points", "game", "hull", "relative error of the sum"], rows())


if __name__ == "__main__":
    run_sections(__doc__, sums)
