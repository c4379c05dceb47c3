"""Regression on the odd part of a game, which alone decides its Shapley values.

The idea is that of OddSHAP (Fumagalli et al., 2026). Distinct coalitions are drawn with their
complements, and `odd_regression` fits them. That costs the cube of their number, so the fit ends
at `FITTED_PAIRS`. Later pairs estimate what it missed, size by size, and only their sums are kept.

A pair goes by its smaller coalition, or of two equal ones by that with the first player.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.threads import one_blas_thread
from apportion.estimators.base import (
    Coalitions,
    Estimate,
    Estimator,
    State,
    Subproblem,
    uniform_masks,
    with_complements,
)

if TYPE_CHECKING:
    from apportion.estimators.odd_regression import Fit, Pairs

FITTED_PAIRS = 2_048  #: counts of pairs include nobody and everybody, so budgets of 2^k are filled
FIT_SECONDS = 3e-4  #: for each evaluation, roughly, in the manner of `Costs`
_LISTED = 2**15  #: pairs of a size with no more than this are never drawn twice
_LEAST_ROUND, _LARGEST_ROUND = 16, 1_024
_FIRST_CHECK = 64  #: pairs, before errors are trusted to stop a run
_PRIOR_PAIRS = 4  #: before the misfit at one size is believed
_DOF = 12.0  #: the errors rest on a model, and their tails are about this heavy
_SILENT_WITHIN = 3.0  #: standard errors
_SLIGHT = 0.02  #: of the largest value


@dataclass(frozen=True)
class Odd(Estimator):
    """Regression on the odd part, "odd": least error for each evaluation in a game with structure.

    It suits games whose players interact smoothly or in small sets, as a model's features do.

    Notes
    -----
    Values sum to the gain, and are exact if players interact only in pairs. A player who adds
    nothing to nobody or to all the others, and whose value is slight and within three standard
    errors of 0, gets 0. The fit costs the cube of the evaluations, so it takes the first 4,096, and
    later ones correct it. `tol` is tested at 128 evaluations and at each doubling, and
    `max_seconds` can be overrun by one fit.

    Examples
    --------
    >>> import apportion as ap
    >>> ap.shapley(ap.games.Airport([3, 5, 9]), method=ap.estimators.Odd()).values.round()
    array([1., 2., 6.])
    """

    name = "odd"
    most_players = 256

    def least_budget(self, players: int) -> int:
        return 2 * min(_round_end(2 * players - 1), 2 ** (players - 1)) - 2

    def usual_budget(self, players: int) -> int:
        return 2 * FITTED_PAIRS

    def can_stop(self, players: int, spent: int) -> bool:
        """Each estimate is a new fit, so only when the pairs have doubled."""
        pairs = spent // 2 + 1
        return pairs >= FITTED_PAIRS or (pairs >= _FIRST_CHECK and pairs.bit_count() == 1)

    def start(self, problem: Subproblem) -> State:
        return {
            "counts": np.zeros(problem.players // 2, dtype=np.int64),  # of sizes 1, 2, ...
            "masks": np.empty((0, math.ceil(problem.players / 8)), dtype=np.uint8),
            "utilities": np.empty((0, 2, np.size(problem.empty))),
        }

    def plan(
        self, problem: Subproblem, state: State, rng: np.random.Generator
    ) -> Coalitions | None:
        n, counts = problem.players, state["counts"]
        if not (room := _pairs_by_size(n) - counts).any():
            return None
        done = 1 + int(counts.sum())
        wanted = _round_end(max(done, 2 * n - 1)) - done
        if "fits" in state:
            sizes = _next_sizes(counts - state["fitted"], np.ones(len(counts)), room, wanted)
        else:
            sizes = _next_sizes(counts, _shares(problem, state), room, wanted)
        return Coalitions(with_complements(_new_pairs(sizes, n, state["masks"], room, rng)))

    def fold(self, problem: Subproblem, state: State, draws: Coalitions, utilities: Floats) -> None:
        masks = draws.masks[: len(draws) // 2]
        sizes, pairs = masks.sum(axis=1), utilities.reshape(2, len(masks), -1).swapaxes(0, 1)
        state["counts"] += np.bincount(sizes - 1, minlength=len(state["counts"]))
        if "fits" in state:
            terms = _missed(problem, state, masks, pairs)
            np.add.at(state["sums"], sizes - 1, terms)
            np.add.at(state["squares"], sizes - 1, terms**2)
            masks = masks[np.isfinite(_pairs_by_size(problem.players))[sizes - 1]]
        else:
            state["utilities"] = np.concatenate([state["utilities"], pairs])
        state["masks"] = np.concatenate([state["masks"], np.packbits(masks, axis=1)])
        if 1 + state["counts"].sum() == FITTED_PAIRS:
            _end_fitting(problem, state)

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        fits = _stored_fits(state) if "fits" in state else _fits(problem, state)
        values = np.column_stack([fit.values for fit in fits])
        variances = np.column_stack([fit.variances for fit in fits])
        if "fits" in state and (state["counts"] > state["fitted"]).any():
            values, variances = _corrected(problem.players, state, values, variances)
        values = _settled(problem, state, values, variances)
        shape = problem.players, *np.shape(problem.empty)
        return Estimate(values.reshape(shape), np.sqrt(variances).reshape(shape), _DOF)


def _round_end(pairs: int) -> int:
    """The next count of pairs above this one. There are eight to each doubling."""
    step = min(max(1 << max(pairs.bit_length() - 4, 0), _LEAST_ROUND), _LARGEST_ROUND)
    return max((pairs // step + 1) * step, 2 * _LEAST_ROUND)


def _pairs_by_size(players: int, most: float = _LISTED) -> Floats:
    """How many pairs there are of sizes 1, 2, ...; infinity for more than `most`."""
    sizes = range(1, players // 2 + 1)
    counts = np.array([math.comb(players, k) / (1 + (2 * k == players)) for k in sizes])
    return np.where(counts <= most, counts, np.inf)


def _size_weights(players: int) -> Floats:
    """The weight of each size's pairs together, in the Shapley values and in KernelSHAP."""
    sizes = np.arange(1, players // 2 + 1)
    return 2 * players / (sizes * (players - sizes) * (1 + (2 * sizes == players)))


def _shares(problem: Subproblem, state: State) -> Floats:
    """How to share the fitted pairs among the sizes. Single players come first.

    The middle sizes show most of an interaction. But a size gets more where main effects fail, as
    they do for the smallest training sets.
    """
    from apportion.estimators.odd_regression import main_effects

    n, counts = problem.players, state["counts"]
    sizes = np.arange(1, len(counts) + 1)
    shares = widths = sizes * (n - sizes) / n**2
    if counts.any():
        pairs, outputs = _observed(problem, state)
        odd = (outputs[..., 0] - outputs[..., 1]) / 2
        fitted = np.array([main_effects(pairs, part) for part in odd]) @ pairs.signs.T
        misfits = ((odd - fitted)[:, 1:] ** 2).sum(axis=0)
        drawn = _fitted_masks(n, state).sum(axis=1) - 1
        misfits *= widths[drawn].mean() / (misfits.mean() or 1)  # they follow these if it is smooth
        sums = np.bincount(drawn, misfits, len(sizes))
        seen = (sums + _PRIOR_PAIRS * widths) / (counts + _PRIOR_PAIRS)
        shares = np.maximum(widths, seen * np.sqrt(widths[-1] / widths))
    return np.where(sizes == 1, np.inf, shares / (1 + (2 * sizes == n)))


def _next_sizes(counts: Ints, shares: Floats, room: Floats, wanted: int) -> Ints:
    """The sizes that keep the counts nearest to their shares, after one pair of each."""
    later = np.arange(wanted)
    turns = np.where(later < room[:, None], (counts[:, None] + later) / shares[:, None], np.inf)
    first = np.argsort(turns, axis=None, kind="stable")[: int(min(wanted, room.sum()))]
    return np.sort(first // wanted + 1)


def _new_pairs(
    sizes: Ints, players: int, known: Array, room: Floats, rng: np.random.Generator
) -> Bools:
    """One uniformly drawn pair of each given size, none of them known or drawn twice."""
    seen, found = set(map(bytes, known)), []
    missing, total = np.bincount(sizes - 1, minlength=len(room)), _pairs_by_size(players)
    with np.errstate(invalid="ignore", divide="ignore"):
        tries = np.nan_to_num(total / room, nan=1, posinf=0)  # for each pair that is new
    while missing.any():
        sizes = np.repeat(np.arange(1, len(room) + 1), np.ceil(missing * tries).astype(np.int64))
        masks = uniform_masks(sizes, players, rng)
        masks[(2 * sizes == players) & ~masks[:, 0]] ^= True
        keys = map(bytes, np.packbits(masks, axis=1))
        for size, mask, key in zip(sizes.tolist(), masks, keys, strict=True):
            if missing[size - 1] and key not in seen:
                missing[size - 1] -= 1
                seen.add(key)
                found.append(mask)
    return np.array(found)


def _fitted_masks(players: int, state: State) -> Bools:
    packed = state["masks"][: len(state["utilities"])]
    return np.unpackbits(packed, axis=1, count=players).view(bool)


def _signs(masks: Bools) -> Floats:
    """Everybody, and then these coalitions."""
    return np.vstack([np.ones(masks.shape[1]), 2.0 * masks - 1])


def _observed(problem: Subproblem, state: State) -> tuple[Pairs, Floats]:
    """The pairs to fit, and their utilities as (outputs, pairs, 2)."""
    from apportion.estimators.odd_regression import Pairs

    n, counts = problem.players, state["counts"]
    masks = _fitted_masks(n, state)
    sizes = masks.sum(axis=1) - 1
    weights = _size_weights(n)[sizes] / counts[sizes]
    unseen = 1 - counts[sizes] / _pairs_by_size(n, np.inf)[sizes]
    pairs = Pairs(_signs(masks), np.append(np.inf, weights), np.append(0, unseen))
    ends = np.reshape([problem.full, problem.empty], (1, 2, -1))
    return pairs, np.moveaxis(np.concatenate([ends, state["utilities"]]), 2, 0)


def _fits(problem: Subproblem, state: State) -> list[Fit]:
    """One for each output. The second of two probabilities only mirrors the first."""
    from apportion.estimators.odd_regression import regress

    pairs, outputs = _observed(problem, state)
    with one_blas_thread():
        if len(outputs) == 2 and np.ptp(outputs.sum(axis=0)) <= 1e-5 * np.ptp(outputs[1]):
            second = regress(pairs, outputs[1])
            return [second.negated(), second]
        return [regress(pairs, utilities) for utilities in outputs]


def _stored_fits(state: State) -> list[Fit]:
    from apportion.estimators.odd_regression import Fit, Prior

    return [Fit._make([*fields, Prior(*prior)]) for *fields, prior in state["fits"]]


def _end_fitting(problem: Subproblem, state: State) -> None:
    n = problem.players
    state["fits"] = [(*fit[:-1], tuple(fit.prior)) for fit in _fits(problem, state)]
    state["fitted"], masks = state["counts"].copy(), _fitted_masks(n, state)
    each = _size_weights(n) / _pairs_by_size(n, np.inf)
    terms = _missed(problem, state, masks, state["utilities"])
    state["known"] = np.tensordot(each[masks.sum(axis=1) - 1], terms, 1)
    state["sums"], state["squares"] = np.zeros((2, n // 2, *state["known"].shape))


def _missed(problem: Subproblem, state: State, masks: Bools, utilities: Floats) -> Floats:
    """(pairs, players, outputs): terms whose means by size make the values that the fits missed."""
    fitted, signs = _signs(_fitted_masks(problem.players, state)), 2.0 * masks - 1
    predicted = np.column_stack([fit.predict(fitted, signs) for fit in _stored_fits(state)])
    residuals = (utilities[:, 0] - utilities[:, 1]) / 2 - predicted
    return (masks - masks.mean(axis=1, keepdims=True))[:, :, None] * residuals[:, None]


def _corrected(
    players: int, state: State, values: Floats, variances: Floats
) -> tuple[Floats, Floats]:
    """The fit's values and those corrected by later pairs, weighed by their precision."""
    later = np.maximum(state["counts"] - state["fitted"], 1)[:, None, None]
    total = _pairs_by_size(players, np.inf)
    weights = _size_weights(players) * (1 - state["fitted"] / total)
    means = state["sums"] / later
    spreads = np.maximum(state["squares"] / later - means**2, 0) / np.maximum(later - 1, 1)
    undrawn = 1 - later[:, 0, 0] / np.maximum(_pairs_by_size(players) - state["fitted"], 1)
    noise = np.tensordot(weights**2 * undrawn, spreads, 1)
    both = (variances + noise).sum(axis=0)
    trust = np.divide(variances.sum(axis=0), both, out=np.ones_like(both), where=both > 0)
    shifts = state["known"] + np.tensordot(weights, means, 1)
    return values + trust * shifts, (1 - trust) ** 2 * variances + trust**2 * noise


def _settled(problem: Subproblem, state: State, values: Floats, variances: Floats) -> Floats:
    """With 0 for players who seem to make no difference, and the right sum.

    Such a player adds nothing to nobody or to all the others. That is true of most voters too, so
    its value must also be slight and within noise of 0, as must the sum of such values.
    """
    masks = _fitted_masks(problem.players, state)
    single = np.flatnonzero(masks.sum(axis=1) == 1)
    ends = np.reshape([problem.empty, problem.full], (2, -1))
    rounding = 1e-12 * np.abs(state["utilities"]).max(axis=(0, 1))
    silent = np.zeros(values.shape, dtype=bool)
    unchanged = np.abs(state["utilities"][single] - ends) <= rounding
    silent[masks[single].argmax(axis=1)] = unchanged.all(axis=1)
    silent &= ~silent.all(axis=0)  # then the ends tell nobody apart
    reach = np.minimum(_SILENT_WITHIN * np.sqrt(variances), _SLIGHT * np.abs(values).max(axis=0))
    silent &= np.abs(values) <= reach + rounding
    others = np.sqrt((variances * ~silent).sum(axis=0))
    silent &= np.abs((values * silent).sum(axis=0)) <= _SILENT_WITHIN * others + rounding
    values, shares = np.where(silent, 0, values), np.where(silent, 0, variances + 1e-200)
    return values + (ends[1] - ends[0] - values.sum(axis=0)) * (shares / shares.sum(axis=0))
