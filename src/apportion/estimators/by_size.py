"""Sampling by size: every evaluation informs every player.

Each round draws sizes with chances that earlier rounds set, then a uniform coalition of each.
It subtracts a surrogate fitted to earlier rounds, a mean per size plus an additive part per band
of sizes, and adds the surrogate's exact values back. So each round is unbiased whatever came
before, and so is their mean, because its weights are fixed in advance.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints
from apportion.core.rules import LeaveOneOut, Rule
from apportion.estimators import moments
from apportion.estimators.base import (
    Coalitions,
    Estimate,
    Estimator,
    State,
    Subproblem,
    round_size,
    size_chances,
    uniform_masks,
)

_GROWTH = 1.4  #: from one band to the next, going inwards
_LEAST_BANDS = 16
_GROWING_BANDS = 16  #: about the most at either end, so that memory stays linear in the players
_SHARPEST = 1e-3  #: the least noise, as a share of a band's variance, so that exact bands divide
_LEAST_ROUND = 32
_BLIND_SHARE = 0.1  #: of the draws ignore the variances seen, which may have missed rare events
_WARM_UP = 200  #: draws, during which the surrogate is poor and rounds count for less
_SMOOTH = 3.0
_DOUBT = 2.0
_PER_BAND = "seen", "size_sums", "gain_sums", "misfits", "misfit_weights", "noise", "fourths"


@dataclass(frozen=True)
class BySize(Estimator):
    """The default sampler, "by_size": unbiased, for any semivalue, in linear memory.

    Parameters
    ----------
    control_variate : bool, default True
        Whether to subtract an additive model of the utility, which removes variance.

    Examples
    --------
    >>> import apportion as ap
    >>> method = ap.estimators.BySize(control_variate=False)
    >>> ap.shapley(ap.games.Airport([3, 5, 9]), method=method).values.round()
    array([1., 2., 6.])
    """

    control_variate: bool = True
    name = "by_size"

    def supports(self, rule: Rule) -> bool:
        return not isinstance(rule, LeaveOneOut)

    def least_budget(self, players: int) -> int:
        return 2**players - 2 if _tiny(players) else 2 * _LEAST_ROUND

    def start(self, problem: Subproblem) -> State:
        bands = sizes_of(problem.players, problem.rule).bands
        return {name: np.zeros(bands) for name in _PER_BAND} | {
            "spent": 0,
            "drawn": 0,
            "weight": 0.0,  # of the rounds so far
            "open": np.ones(bands, dtype=bool),  # not enumerated
            # Each band's part of each value: exact, or a weighted sum over rounds.
            "sums": np.zeros((bands, problem.players)),
            "squares": np.zeros((bands, problem.players)),
        }

    def plan(
        self, problem: Subproblem, state: State, rng: np.random.Generator
    ) -> Coalitions | None:
        n, table = problem.players, sizes_of(problem.players, problem.rule)
        if not state["open"].any():
            return None
        blind = _normalised(table.leverage * table.by_size(state["open"]))
        if (band := _due_for_census(n, table, state, blind)) is not None:
            return Census(_all_of_size(n, int(table.edges[band])), band)
        informed = _normalised(blind * table.by_size(_spreads(state)))
        chances = _normalised(_BLIND_SHARE * blind + (1 - _BLIND_SHARE) * informed)
        count = round_size(state["drawn"], n, _LEAST_ROUND)
        # Evenly spaced marks give each size its expected number of draws, to within one.
        marks, reached = (np.arange(count) + rng.random()) / count, np.cumsum(chances)
        sizes = np.searchsorted(reached / reached[-1], marks, side="right")
        return Sampled(uniform_masks(sizes, n, rng), sizes, count * chances[sizes])

    def foresee(self, problem: Subproblem, state: State, draws: Coalitions) -> State | None:
        state = state | {"spent": state["spent"] + len(draws)}
        if isinstance(draws, Census):
            return state | {"open": state["open"] & (np.arange(len(state["open"])) != draws.band)}
        if _renews_chances(problem.players, state["drawn"], len(draws)):
            return None
        return state | {"drawn": state["drawn"] + len(draws)}

    def fold(self, problem: Subproblem, state: State, draws: Coalitions, utilities: Floats) -> None:
        table, gains = sizes_of(problem.players, problem.rule), utilities - problem.empty
        if isinstance(draws, Sampled):
            self._fold_sample(problem, table, state, draws, gains)
        elif isinstance(draws, Census):
            _fold_census(table, state, draws, gains)
        state["spent"] += len(draws)

    def _fold_sample(
        self, problem: Subproblem, table: Sizes, state: State, draws: Sampled, gains: Floats
    ) -> None:
        # The first round only shapes the surrogate.
        weight = len(draws) * state["drawn"] / (state["drawn"] + _WARM_UP)
        means, slopes = _means(problem, table, state), self._slopes(table, state)
        known = table.slope_worth[:, None] * slopes + table.by_band(table.level * means)[:, None]
        state["sums"] += (weight * state["open"])[:, None] * known
        unheeded = state.pop("unheeded", np.zeros((2, table.bands)))  # misfits, and their weights
        bounds = np.searchsorted(draws.sizes, table.edges)
        for band in np.flatnonzero(np.diff(bounds)).tolist():
            rows = slice(bounds[band], bounds[band + 1])
            sizes, members = draws.sizes[rows], draws.masks[rows].astype(np.float64)
            misfits = gains[rows] - means[sizes] - members @ slopes[band]
            _add_terms(table, state, band, sizes, members, weight * misfits / draws.expected[rows])
            _add_means(state, band, sizes, gains[rows])
            trust = weight / len(draws) + 1e-3
            unheeded[:, band] += trust * misfits @ misfits, trust * len(misfits)
        if _renews_chances(problem.players, state["drawn"], len(draws)):
            state["misfits"] += unheeded[0]
            state["misfit_weights"] += unheeded[1]
        else:
            state["unheeded"] = unheeded
        state["drawn"] += len(draws)
        state["weight"] += weight

    def _slopes(self, table: Sizes, state: State) -> Floats:
        """What each player adds to the surrogate, in each band. A band's slopes sum to 0."""
        if not self.control_variate or not state["weight"]:
            return np.zeros_like(state["sums"])
        doubt = 1 + _DOUBT / np.sqrt(np.maximum(state["seen"], 1))  # few draws make false patterns
        parts = denoised(_parts(state), doubt * state["noise"] / state["weight"] ** 2)
        return parts / np.maximum(table.slope_worth, 1e-100)[:, None]

    def estimate(self, problem: Subproblem, state: State) -> Estimate:
        table = sizes_of(problem.players, problem.rule)
        values = _parts(state).sum(axis=0) + table.level[-1] * (problem.full - problem.empty)
        if not state["fourths"].any():
            return Estimate(values, np.zeros_like(values))
        variances = state["squares"].sum(axis=0) / state["weight"] ** 2
        evidence = 2 * state["noise"].sum() ** 2 / state["fourths"].sum()
        variances = moments.moderated(variances, evidence, variances.mean())
        return Estimate(values, np.sqrt(variances), state["drawn"] - _LEAST_ROUND - 1)


@dataclass(frozen=True, eq=False)
class Sampled(Coalitions):
    """Coalitions of ascending size."""

    sizes: Ints
    expected: Floats  #: per coalition, how many of its size the round was expected to hold


@dataclass(frozen=True, eq=False)
class Census(Coalitions):
    """All the coalitions of a band that has one size."""

    band: int


class Sizes:
    """Tables over the sizes k = 0..n.

    With z = 1 when a player is in a uniform coalition of size k, and 0 otherwise,

        value = sum over k of  contrast[k] * Cov(z, U) + level[k] * mean(U)
    """

    def __init__(self, players: int, rule: Rule):
        n, k = players, np.arange(players + 1)
        chances = size_chances(rule, n)
        joining, waiting = np.append(0.0, chances), np.append(chances, 0.0)
        self.share = k / n
        self.level = joining - waiting
        self.contrast = n * (joining / np.maximum(k, 1) + waiting / np.maximum(n - k, 1))
        self.contrast[[0, n]] = 0.0
        mixing = self.share * (1 - self.share)
        #: The error that one draw brings to a value, per unit of noise in the utility.
        self.leverage = np.sqrt(self.contrast**2 * mixing + self.level**2)
        self.leverage[[0, n]] = 0.0
        #: Band b holds the sizes from `edges[b]` to `edges[b + 1] - 1`.
        self.edges = np.array(_edges(n))
        self.bands = len(self.edges) - 1
        #: The values of an additive game, per unit of centred slope within each band.
        self.slope_worth = self.by_band(self.contrast * mixing * n / (n - 1))
        #: The bands of one size with few enough coalitions to enumerate, fewest first.
        self.countable = sorted(
            (math.comb(n, int(size)), band)
            for band, size in enumerate(self.edges[:-1])
            if self.edges[band + 1] == size + 1 and min(size, n - size) <= _LEAST_BANDS
        )

    def by_band(self, by_size: Floats) -> Floats:
        """Sums over each band's sizes."""
        return np.add.reduceat(by_size[:-1], self.edges[:-1])

    def by_size(self, by_band: Floats) -> Floats:
        """Each band's entry at each of its sizes, and 0 for nobody and everybody."""
        return np.concatenate([[0.0], np.repeat(by_band, np.diff(self.edges)), [0.0]])


@lru_cache(maxsize=32)
def sizes_of(players: int, rule: Rule) -> Sizes:
    """The tables, built once for the many rounds that need them."""
    return Sizes(players, rule)


def _edges(players: int) -> list[int]:
    """Single sizes at both ends, where the utility changes fastest, and wider bands between."""
    widest = max(players // _LEAST_BANDS, 1)
    growth = max(_GROWTH, widest ** (1 / _GROWING_BANDS))
    lower, edge = [], 1
    while 2 * edge <= players + 1:
        lower.append(edge)
        edge += min(max(int(edge * (growth - 1)), 1), widest)
    return sorted({*lower, *(players + 1 - edge for edge in lower)})


def _tiny(players: int) -> bool:
    return players <= 6


def _normalised(weights: Floats) -> Floats:
    return weights / (weights.sum() or 1.0)


def _parts(state: State) -> Floats:
    return state["sums"] / np.where(state["open"], state["weight"] or 1.0, 1.0)[:, None]


def _due_for_census(players: int, table: Sizes, state: State, blind: Floats) -> int | None:
    """A size whose share of the draws so far would have paid for all its coalitions.

    The choice ignores the utilities: dropping a size's draws because of what they showed would
    bias the estimate.
    """
    if state["drawn"] < 2 * _LEAST_ROUND and not _tiny(players):
        return None
    for coalitions, band in table.countable:
        size = table.edges[band]
        share = blind[size]
        if 2 * size < players:  # in data, small coalitions vary most
            share = max(share, min(8 * share, 1 / 8))
        if state["open"][band] and (_tiny(players) or coalitions <= share * state["spent"]):
            return band
    return None


def _renews_chances(players: int, drawn: int, more: int) -> bool:
    """Whether so many more draws change the chances of the sizes, for which workers must wait.

    They do whenever the draws have doubled, or grown by one for each player.
    """
    stride = min(players, 1 << max(drawn.bit_length() - 1, 0))
    return drawn // stride != (drawn + more) // stride


def _all_of_size(players: int, size: int) -> Bools:
    members = np.array(list(itertools.combinations(range(players), min(size, players - size))))
    masks = np.zeros((len(members), players), dtype=bool)
    np.put_along_axis(masks, members, True, axis=1)
    return ~masks if 2 * size > players else masks


def _spreads(state: State) -> Floats:
    """Each band's standard deviation around the surrogate, helped by its neighbours'."""
    sums, weights = state["misfits"], state["misfit_weights"]
    if not weights.any():
        return np.ones(len(sums))
    bands = np.arange(len(sums))
    nearness = 0.3 ** np.abs(bands - bands[:, None])
    around = nearness @ sums / (nearness @ weights)
    return np.sqrt((sums + _SMOOTH * around) / (weights + _SMOOTH))


def _means(problem: Subproblem, table: Sizes, state: State) -> Floats:
    """The mean gain at every size, along straight lines between the bands' centres."""
    seen = state["seen"] > 0
    sizes, gains = (state[name][seen] / state["seen"][seen] for name in ("size_sums", "gain_sums"))
    n, total = problem.players, problem.full - problem.empty
    return np.interp(np.arange(n + 1), [0, *sizes, n], [0, *gains, total])


def denoised(rows: Floats, noise: Floats) -> Floats:
    """Shrink noisy (bands, players) estimates to the patterns that stand out from the noise.

    A player that helps at one size mostly helps at its neighbours too, so the signal has low rank.
    This is the optimal shrinkage of singular values (Gavish and Donoho, 2017).
    `noise` is the variance of one entry of each row.
    """
    players = rows.shape[1]
    rows = rows - rows.mean(axis=1, keepdims=True)
    gram = rows @ rows.T / players
    scale = np.sqrt(np.maximum(noise, _SHARPEST * np.diag(gram)))
    aspect = np.count_nonzero(noise) / players
    scale[scale == 0] = 1.0
    strengths, patterns = np.linalg.eigh(gram / np.outer(scale, scale))
    clear = strengths > (1 + math.sqrt(aspect)) ** 2
    strengths, patterns = strengths[clear], patterns[:, clear]
    kept = np.sqrt(np.maximum((strengths - aspect - 1) ** 2 - 4 * aspect, 0)) / strengths
    return (scale[:, None] * patterns * kept) @ ((patterns.T / scale) @ rows)


def _add_means(state: State, band: int, sizes: Ints, gains: Floats) -> None:
    state["seen"][band] += len(sizes)
    state["size_sums"][band] += sizes.sum()
    state["gain_sums"][band] += gains.sum()


def _add_terms(
    table: Sizes, state: State, band: int, sizes: Ints, members: Floats, misfits: Floats
) -> None:
    """Each draw gives one term to its members and another to everybody else."""
    share, contrast = table.share[sizes], table.contrast[sizes]
    outside = (table.level[sizes] - contrast * share) * misfits
    inside = outside + contrast * misfits
    state["sums"][band] += (inside - outside) @ members + outside.sum()
    state["squares"][band] += (inside**2 - outside**2) @ members + outside @ outside
    state["noise"][band] += share @ inside**2 + (1 - share) @ outside**2
    state["fourths"][band] += share @ inside**4 + (1 - share) @ outside**4


def _fold_census(table: Sizes, state: State, draws: Census, gains: Floats) -> None:
    band, size = draws.band, table.edges[draws.band]
    covariances = np.einsum("i,ij->j", gains - gains.mean(), draws.masks) / len(gains)
    state["sums"][band] = table.contrast[size] * covariances + table.level[size] * gains.mean()
    for name in ("open", "squares", "noise", "fourths", "seen", "size_sums", "gain_sums"):
        state[name][band] = 0
    _add_means(state, band, np.full(len(gains), size), gains)
