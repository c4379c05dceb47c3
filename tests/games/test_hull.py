import math
from fractions import Fraction

import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

import apportion as ap
from apportion.games import geometry
from apportion.games.hull import HullArea, HullPerimeter

GAMES = [HullArea, HullPerimeter]
RULES = [*oracle.WEIGHTS.items(), (ap.Beta(4, 1), oracle.beta_weight(4, 1))]


def cross(a, b, c):
    ax, ay, bx, by, cx, cy = map(Fraction, (*a, *b, *c))
    return (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)


def measure(game, points):
    """The hull's area or perimeter, by a monotone chain in rational numbers."""
    distinct, ring = sorted({tuple(point) for point in points.tolist()}), []
    for side in distinct, distinct[::-1]:
        chain = []
        for point in side:
            while len(chain) > 1 and cross(*chain[-2:], point) <= 0:
                chain.pop()
            chain.append(point)
        ring += chain[:-1]
    edges = list(zip(ring, ring[1:] + ring[:1], strict=True))
    if game is HullArea:
        return float(sum(cross((0, 0), a, b) for a, b in edges) / 2)
    return sum(math.dist(a, b) for a, b in edges)


def brute_force(game, points, tiers=None, weight=oracle.WEIGHTS["shapley"]):
    return oracle.semivalue(lambda some: measure(game, points[some]), len(points), tiers, weight)


def solve(game, **options):
    result = ap.shapley(game, **options)
    assert result.evaluations == 0  # so the closed form ran
    return result


def point_lists(coordinate):
    return st.lists(st.tuples(coordinate, coordinate), min_size=1, max_size=7).map(np.array)


@pytest.mark.parametrize(
    ("points", "areas", "perimeters"),
    [
        ([(0, 0), (4, 0), (0, 3)], [2, 2, 2], [3, 5, 4]),
        ([(0, 0), (4, 0), (0, 3), (0, 0)], [0.5, 2.5, 2.5, 0.5], [4 / 3, 16 / 3, 4, 4 / 3]),
        ([(0, 0), (1, 0), (3, 0)], [0, 0, 0], [2, 1, 3]),
        ([(2, 5)] * 3, [0, 0, 0], [0, 0, 0]),
        ([(2, 5)], [0], [0]),
    ],
)
def test_known_values(points, areas, perimeters):
    assert solve(HullArea(points)).values == pytest.approx(areas)
    assert solve(HullPerimeter(points)).values == pytest.approx(perimeters)


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize(("rule", "weight"), RULES)
def test_crowded_grids_match_brute_force(game, rule, weight):
    rng = np.random.default_rng(0)
    for side, tier_count in [(2, 1), (3, 1), (4, 1), (2, 2), (3, 2), (4, 2), (3, 3), (9, 4)]:
        points, tiers = rng.integers(side, size=(8, 2)), rng.integers(tier_count, size=8)
        result = solve(game(points), tiers=tiers, rule=rule)
        assert result.values == pytest.approx(brute_force(game, points, tiers, weight), abs=1e-12)
        reached = [measure(game, points[tiers <= tier]) for tier in result.tier_names]
        assert result.scores == pytest.approx([0, *reached])


@given(st.sampled_from(GAMES), point_lists(st.floats(-9, 9) | st.sampled_from([0.1, 0.2, 0.3])))
def test_any_floats_match_brute_force(game, points):
    assert solve(game(points)).values == pytest.approx(brute_force(game, points), abs=1e-11)


def test_turns_are_exact_where_floats_err():
    rng = np.random.default_rng(1)
    x = np.concatenate([rng.normal(size=(300, 3)), rng.integers(2**50, size=(300, 3))])
    triples = np.stack([x, np.where(x > 9, np.round(0.3 * x), 0.3 * x + 0.1)], axis=2)
    triples = np.concatenate([triples, [[(0.1, 0.1), (1e9, 1e9), (3e-9, 3e-9)]]])
    truth = [np.sign(cross(*triple.tolist())) for triple in triples]
    assert [np.sign(geometry.turn(*triple.ravel())) for triple in triples] == truth
    (ax, ay), (bx, by), (cx, cy) = triples.transpose(1, 2, 0)
    assert np.sign((bx - ax) * (cy - ay) - (by - ay) * (cx - ax)).tolist() != truth


def test_slopes_too_close_for_floats_are_sorted_exactly():
    x = np.sort(np.random.default_rng(9).random(60)).repeat(2)
    grid, pivots = np.array([x, 0.3 * x + 0.1]), np.array([0, 51, 119])
    keys = np.sort(geometry.slope_keys(grid, pivots))
    geometry.settle_close_slopes(grid, pivots, keys)
    exact = np.vectorize(Fraction)(grid)
    for pivot, row in zip(pivots, keys, strict=True):
        slopes = [rise / run if run else math.inf for run, rise in exact.T - exact[:, pivot]]
        assert (row % 2**geometry.NUMBER_BITS).tolist() == sorted(
            range(120), key=slopes.__getitem__
        )


def test_points_within_rounding_of_a_line_are_valued_as_on_it():
    x = np.random.default_rng(2).random(150).repeat(2)
    slanted = solve(HullPerimeter(np.c_[x, 0.3 * x + 0.1])).values
    level = solve(HullPerimeter(np.c_[x, 0 * x])).values
    assert slanted == pytest.approx(level * math.hypot(1, 0.3), abs=1e-12)


@pytest.mark.parametrize(("stretch", "shift"), [((1, 1), 1e12), ((1e140, 1e-140), 0)])
def test_areas_ignore_the_origin_and_the_aspect(stretch, shift):
    points = np.random.default_rng(3).integers(20, size=(200, 2))
    moved = solve(HullArea(points * np.array(stretch) + shift)).values
    assert moved == pytest.approx(solve(HullArea(points)).values, abs=1e-10)


@pytest.mark.parametrize(("game", "name"), [(HullArea, "volume"), (HullPerimeter, "area")])
@pytest.mark.slow
def test_ten_thousand_values_sum_to_the_hull(game, name):
    points = np.random.default_rng(4).normal(size=(10_000, 2))
    whole = getattr(ConvexHull(points), name)
    assert solve(game(points)).values.sum() == pytest.approx(whole, rel=1e-9)


def test_threads_change_no_bit():
    game = HullArea(np.random.default_rng(5).normal(size=(4_000, 2)))
    assert np.array_equal(solve(game, n_jobs=1).values, solve(game, n_jobs=2).values)


def test_tiers_not_asked_for_have_no_values():
    points, tiers = np.random.default_rng(6).normal(size=(7, 2)), np.array([0, 1, 0, 1, 0, 1, 2])
    expected = np.where(tiers == 1, brute_force(HullArea, points, tiers), np.nan)
    found = solve(HullArea(points), tiers=tiers, only_tiers=[1]).values
    assert found == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("side", [2, 5, 1_000])
def test_every_way_to_evaluate_agrees(game, side):
    rng = np.random.default_rng(side)
    points, order = rng.integers(side, size=(40, 2)), rng.permutation(40)
    sizes, hull = np.arange(36), game(points)
    expected = pytest.approx([measure(game, points[order[:size]]) for size in sizes])
    assert [hull(order[:size]) for size in sizes] == expected
    assert hull.prefixes(order, sizes) == expected
    assert hull.coalitions(np.argsort(order) < sizes[:, None]) == expected


@pytest.mark.parametrize("method", ["by_size", "permutation", "tmc", "stratified", "cc", "kernel"])
def test_samplers_approach_the_closed_form(method):
    game, tiers = HullArea(np.random.default_rng(7).normal(size=(32, 2))), np.arange(32) % 2
    exact = solve(game, tiers=tiers).values
    sampled = ap.shapley(game, tiers=tiers, method=method, budget=30_000)
    assert sampled.evaluations > 0
    assert np.abs(sampled.values - exact).max() < 0.1 * exact.max()


def test_order_weights_take_the_general_path():
    points, weights = np.random.default_rng(8).normal(size=(5, 2)), [1, 2, 3, 4, 5]
    expected = oracle.weighted_shapley(lambda some: measure(HullArea, points[some]), weights)
    assert ap.shapley(HullArea(points), order_weights=weights).values == pytest.approx(expected)


def test_frames_and_names():
    towns = pd.DataFrame({"east": [0, 4, 0], "north": [0, 0, 3]}, index=["a", "b", "c"])
    values = solve(HullPerimeter(towns, ids=towns.index)).to_frame()["value"]
    assert values.to_dict() == pytest.approx({"a": 3, "b": 5, "c": 4})


@pytest.mark.parametrize(
    ("points", "ids", "words"),
    [
        ([(0, 0, 0)], None, r"shape \(1, 3\)"),
        ([], None, "shape"),
        (np.empty((0, 2)), None, "no players"),
        ([(0, 0), (1, np.nan)], None, "row 1"),
        ([(0, 1e200)], None, "at most"),
        ([("a", 1)], None, "two numbers"),
        ([(0, 0)], ["a", "b"], "2 names"),
    ],
)
def test_bad_points_are_refused(points, ids, words):
    with pytest.raises(ap.InputError, match=words):
        HullArea(points, ids=ids)
