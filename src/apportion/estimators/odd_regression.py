"""A Gaussian process for the odd part of a game, and the exact Shapley values of its mean.

A coalition is a row s of signs, and the odd part is (U(s) - U(-s)) / 2. It is modelled as a sum:

- Main effects, which are not shrunk.
- Interactions of every order, with the odd part of the kernel exp(sum of a_i s_i t_i) times
  cos(f w.(s - t)), summed over a few frequencies f. `a` says how much each player interacts. The
  cosines learn a curve of the weighted sum w.s, such as a classifier's link.
- A few conjunctions, as trees make them.
- Noise, inverse to each pair's weight in KernelSHAP: what nothing explains is left to that method.

The kernel is a product over the players, so its Shapley values are integrals of polynomials.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from apportion.core.arrays import Array, Floats
from apportion.estimators import conjunctions

_FREQUENCIES = np.pi * np.arange(4)
_FIRST_PAIRS = 256  #: the prior is tuned on these first, as each step costs the cube of the pairs
_FIRST_STEPS = 4
_LATER_STEPS = 96, 128, 256  #: one step on all pairs for each of these counts that they reach
_DAMPING = 0.2
_LONGEST_STEP = 2.0  #: in the logarithm of a parameter
_MOST_RELEVANCE = 1.5
_TOTAL_RELEVANCE = 0.5, 12.0
_LEAST_NOISE = 0.02  #: of a typical prediction's variance, so that it can grow again
_JITTER = 1e-10
#: The squared z score at which a conjunction stays, a grown one joins, and any triple joins.
_TO_STAY, _TO_JOIN, _TO_JOIN_UNSEEN = 4.0, 7.0, 13.0
_OTHER_PARAMETERS, _PARAMETERS_A_TERM = 25, 5  #: as many as made the intervals hold
_POOLED = 0.1  #: of a variance is the players' mean, as a player may interact more than was seen
_MOST_NODES = 24
_ROUNDING = 1e-11


class Pairs(NamedTuple):
    """Coalitions that were evaluated with their complements. The first is everybody."""

    signs: Floats
    weights: Floats  #: in KernelSHAP, which shares each size's weight among its draws
    unseen: Floats  #: the share of the pairs of this size that were not drawn

    @property
    def noise(self) -> Floats:
        """Inverse to the weights, with a mean of 1."""
        return 1 / self.weights / np.mean(1 / self.weights)


class Prior(NamedTuple):
    """The parameters of the process."""

    relevance: Floats  #: a
    direction: Floats  #: w
    spectrum: Floats  #: the variance at each frequency
    noise: float
    terms: Array  #: conjunctions
    variances: Floats  #: of their weights


class Fit(NamedTuple):
    """The mean of the process, and its Shapley values."""

    values: Floats
    variances: Floats
    slopes: Floats
    weights: Floats  #: of the kernel at each pair
    prior: Prior

    def negated(self) -> Fit:
        """The fit for the opposite utilities."""
        return self._replace(values=-self.values, slopes=-self.slopes, weights=-self.weights)

    def predict(self, fitted: Floats, signs: Floats) -> Floats:
        """The odd part at other coalitions than the `fitted` ones."""
        prior = self.prior
        kernel = _Kernel(prior, signs, fitted)
        loadings = prior.variances * (self.weights @ conjunctions.odd_parts(fitted, prior.terms))
        sparse = conjunctions.odd_parts(signs, prior.terms) @ loadings
        return signs @ self.slopes + (kernel.near - kernel.far) @ self.weights + sparse


def regress(pairs: Pairs, utilities: Floats) -> Fit:
    """Fit the (pairs, 2) utilities of the coalitions and their complements."""
    signs, odd = pairs.signs, (utilities[:, 0] - utilities[:, 1]) / 2
    slopes = main_effects(pairs, odd)
    scale = float(np.std(odd - signs @ slopes))
    prior = _first_prior(slopes)
    if scale <= _ROUNDING * np.abs(utilities).max() or not pairs.unseen.any():
        return Fit(2 * slopes, np.zeros_like(slopes), slopes, np.zeros_like(odd), prior)
    targets = (odd - signs @ slopes) / scale
    prior, effort = _learned(prior, pairs, targets, utilities)
    posterior = _Posterior(prior, signs, pairs.noise, targets)
    values, variances = posterior.shapley(pairs.unseen)
    tuned = effort * (len(slopes) + _OTHER_PARAMETERS) + _PARAMETERS_A_TERM * len(prior.terms)
    variances *= 1 + tuned / (len(signs) - len(slopes))  # the prior flatters the pairs it came from
    return Fit(
        2 * slopes + scale * values,
        scale**2 * variances,
        slopes + scale * posterior.slopes,
        scale * posterior.weights,
        prior,
    )


def _learned(prior: Prior, pairs: Pairs, targets: Floats, utilities: Floats) -> tuple[Prior, float]:
    """The prior, tuned as far as these pairs warrant, and that effort as a share of the most."""
    signs, noise = pairs.signs, pairs.noise
    first = max(_FIRST_PAIRS, 3 * signs.shape[1])
    for _ in range(early := _FIRST_STEPS * (len(signs) >= first)):
        prior = _Posterior(prior, signs[:first], noise[:first], targets[:first]).tuned()
    if steps := sum(len(signs) >= count for count in _LATER_STEPS):
        both = utilities.T.ravel()
        grown = conjunctions.grown(np.vstack([signs, -signs]), (both - both.mean()) / both.std())
        for _ in range(steps):
            posterior = _Posterior(prior, signs, noise, targets)
            prior = posterior.extended(posterior.tuned(), grown)
            del posterior  # six square matrices
    return prior, (early + steps) / (_FIRST_STEPS + len(_LATER_STEPS))


def main_effects(pairs: Pairs, odd: Floats) -> Floats:
    """The slopes of the weighted least-squares fit that goes through everybody."""
    signs, share = pairs.signs[1:], odd[0] / pairs.signs.shape[1]
    centred = signs - signs.mean(axis=1, keepdims=True)
    weighted = centred.T * pairs.weights[1:]
    shifts = np.linalg.solve(weighted @ centred + 1, weighted @ (odd[1:] - share * signs.sum(1)))
    return share + shifts


def _first_prior(slopes: Floats) -> Prior:
    """Players with larger main effects tend to interact more."""
    players, sizes = len(slopes), np.abs(slopes) + 1e-300
    relevance = 2 * np.sqrt(sizes) / np.sqrt(sizes).sum() + 0.2 / players
    spectrum = 0.25 * 0.3 ** np.arange(len(_FREQUENCIES))
    no_terms = np.empty((0, players), dtype=np.int8)
    return Prior(relevance, slopes / sizes.sum(), spectrum, 0.1, no_terms, np.empty(0))


class _Kernel:
    """Between the rows and the columns (`near`), and the columns' complements (`far`)."""

    def __init__(self, prior: Prior, rows: Floats, columns: Floats):
        self.agreement = np.exp((rows * prior.relevance) @ columns.T)
        self.disagreement = 1 / self.agreement
        self.waves, self.mirrored = _waves(prior, columns), _waves(prior, -columns)
        own = _waves(prior, rows)
        self.near, self.far = own @ self.waves.T, own @ self.mirrored.T
        self.near *= self.agreement
        self.far *= self.disagreement


def _waves(prior: Prior, signs: Floats) -> Floats:
    """The cosines and then the sines, whose inner products are the kernel's second factor."""
    angles, heights = np.outer(signs @ prior.direction, _FREQUENCIES), np.sqrt(prior.spectrum)
    return np.hstack([heights * np.cos(angles), heights * np.sin(angles)])


class _Posterior:
    """The process, given the targets."""

    def __init__(self, prior: Prior, signs: Floats, noise: Floats, targets: Floats):
        self.prior, self.signs, self.noise = prior, signs, prior.noise * noise
        self.kernel = _Kernel(prior, signs, signs)
        self.features = conjunctions.odd_parts(signs, prior.terms)
        self.covariance = (self.features * prior.variances) @ self.features.T
        self.covariance += self.kernel.near
        self.covariance -= self.kernel.far
        self.jitter = _JITTER * self.covariance.diagonal().max()
        inverse = _inverse(self.covariance, self.noise + self.jitter)
        whitened = inverse @ signs
        self.to_slopes = np.linalg.solve(signs.T @ whitened, whitened.T)
        inverse -= whitened @ self.to_slopes
        self.precision = inverse  #: of what main effects cannot explain
        self.slopes, self.weights = self.to_slopes @ targets, inverse @ targets
        #: The factor on all variances that is likeliest.
        self.scale = max(self.weights @ targets / (len(signs) - signs.shape[1]), 1e-4)

    def tuned(self) -> Prior:
        """One damped Newton step up the restricted likelihood, by the average information."""
        prior, players = self.prior, self.signs.shape[1]
        effects, traces = self._derivatives()
        fits = self.weights @ effects / self.scale
        damping = _DAMPING * (np.abs(fits) + np.abs(traces)) + 1e-9
        # More relevance is more variance too. Offset that, so that it changes shape alone.
        own, waves = slice(players), slice(players, players + len(_FREQUENCIES))
        offsets = traces[own] / traces[waves].sum()
        effects[:, own] -= np.outer(effects[:, waves].sum(axis=1), offsets)
        gradient = fits - traces
        gradient[own] -= gradient[waves].sum() * offsets
        curvature = effects.T @ self.precision @ effects / self.scale + np.diag(damping)
        shared = damping[own] / np.sqrt(damping[own].sum())  # their common step is hardly damped
        curvature[own, own] -= 0.9 * np.outer(shared, shared)
        # A normal prior holds the logarithms of the relevances near their first proportions.
        drift = np.log(prior.relevance / _first_prior(prior.direction).relevance)
        gradient[own] -= drift - drift.mean()
        curvature[own, own] += np.eye(players) - 1 / players
        step = np.clip(np.linalg.solve(curvature, gradient), -_LONGEST_STEP, _LONGEST_STEP)
        relevance = np.minimum(prior.relevance * np.exp(step[own]), _MOST_RELEVANCE)
        relevance *= np.clip(relevance.sum(), *_TOTAL_RELEVANCE) / relevance.sum()
        step[waves] -= np.log(relevance / prior.relevance) @ offsets
        factors = self.scale * np.exp(step)
        typical = self.scale / np.median(self.precision.diagonal())
        loadings, seen = self.weights @ self.features, traces[waves.stop + 1 :]
        stay = prior.variances * loadings**2 > _TO_STAY * self.scale * seen * (1 - seen)
        return Prior(
            relevance,
            prior.direction,
            prior.spectrum * factors[waves],
            max(prior.noise * factors[waves.stop], _LEAST_NOISE * typical, _JITTER),
            prior.terms[stay],
            (prior.variances * factors[waves.stop + 1 :])[stay],
        )

    def _derivatives(self) -> tuple[Floats, Floats]:
        """For the logarithm of each parameter: dK times the weights, and the trace of P dK."""
        prior, kernel, signs, precision = self.prior, self.kernel, self.signs, self.precision
        weights, change = self.weights[:, None], kernel.near + kernel.far
        near, far = kernel.agreement, kernel.disagreement
        waves, mirrored = kernel.waves, kernel.mirrored
        wave_effects = waves * (near @ (weights * waves) - far @ (weights * mirrored))
        wave_traces = waves * ((near * precision) @ waves - (far * precision) @ mirrored)
        effects = (
            prior.relevance * signs * (change @ (weights * signs)),
            np.add(*np.hsplit(wave_effects, 2)),
            self.noise[:, None] * weights,
            prior.variances * self.features * (self.weights @ self.features),
        )
        traces = (
            prior.relevance * _quadratic(change * precision, signs),
            np.add(*np.split(wave_traces.sum(axis=0), 2)),
            self.noise @ precision.diagonal(),
            prior.variances * _quadratic(precision, self.features),
        )
        return np.hstack(effects), np.hstack(traces)

    def extended(self, prior: Prior, grown: Array) -> Prior:
        """The prior with the conjunctions that explain most of what is left, chosen one by one."""
        count = len(self.signs)
        triples = conjunctions.strongest_triples(
            self.signs, self.weights, prior.relevance, count // 4
        )
        terms = np.vstack([grown, triples])
        bars = self.scale * np.repeat([_TO_JOIN, _TO_JOIN_UNSEEN], [len(grown), len(triples)])
        features = conjunctions.odd_parts(self.signs, terms)
        gram, loadings = features.T @ (self.precision @ features), self.weights @ features
        sizes = gram.diagonal().copy()
        floor = 1e-6 * sizes + 1e-9 * self.precision.diagonal().mean()
        most = max(min(count // 8, count // 3 - len(prior.terms)), 0) if len(terms) else 0
        chosen, variances, basis = [], [], np.zeros((most, len(terms)))
        for direction in basis:
            merits = np.where(sizes > floor, loadings**2 / np.maximum(sizes, floor) - bars, 0)
            if merits[best := merits.argmax()] <= 0:
                break
            chosen.append(best)
            variances.append((loadings[best] / sizes[best]) ** 2)
            direction[:] = (gram[best] - basis[:, best] @ basis) / np.sqrt(sizes[best])
            loadings -= direction * loadings[best] / np.sqrt(sizes[best])
            sizes -= direction**2
        return prior._replace(
            terms=np.vstack([prior.terms, terms[chosen]]),
            variances=np.append(prior.variances, variances),
        )

    def shapley(self, unseen: Floats) -> tuple[Floats, Floats]:
        """The values of the mean, and their variances."""
        prior = self.prior
        cross, spread = _kernel_values(prior, self.signs)
        sparse = conjunctions.shapley_values(prior.terms)
        cross += (self.features * prior.variances) @ sparse
        spread += prior.variances @ sparse**2
        influence = self.precision @ cross + 2 * self.to_slopes.T  # of each target on each value
        spread += _quadratic(self.covariance, influence) - 2 * (influence * cross).sum(axis=0)
        exposure = unseen[:, None] * influence**2
        variances = np.maximum(spread, 0) + (self.noise + self.jitter) @ exposure
        return self.weights @ cross + 2 * self.slopes, self._widened(variances, exposure)

    def _widened(self, variances: Floats, exposure: Floats) -> Floats:
        """The process is only a model: a variance grows if its pairs, left out, surprise it."""
        expected = 1 / np.maximum(self.precision.diagonal(), 1e-300)
        surprise = (self.weights * expected) ** 2 @ exposure / (expected @ exposure)
        # Chosen conjunctions fit well by design, so success with them narrows nothing.
        variances = variances * np.maximum(surprise, max(self.scale, min(len(self.prior.terms), 1)))
        return (1 - _POOLED) * variances + _POOLED * variances.mean()


def _inverse(covariance: Floats, noise: Floats) -> Floats:
    matrix = covariance.copy()
    matrix.flat[:: len(noise) + 1] += noise
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    assert not failed
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = lower + lower.T
    inverse.flat[:: len(noise) + 1] /= 2
    return inverse.T if inverse.flags.f_contiguous else inverse


def _quadratic(matrix: Floats, columns: Floats) -> Floats:
    return np.einsum("ij,ij->j", matrix @ columns, columns)


def _kernel_values(prior: Prior, signs: Floats) -> tuple[Floats, Floats]:
    """The covariance of each Shapley value with the odd part at each pair, and its variance.

    A value is the integral, over the mean u of every other sign, of half the mean marginal
    (Owen, 1972). With signs drawn independently, a product's mean is the product of the means.
    """
    means, widths = _quadrature(min(signs.shape[1] // 2 + 1, _MOST_NODES))
    slant, height = np.tanh(prior.relevance), 2 * np.cosh(prior.relevance).prod()
    cross, spread = np.zeros(signs.shape), np.zeros(signs.shape[1])
    for frequency, variance in zip(_FREQUENCIES, height * prior.spectrum, strict=True):
        angles = frequency * prior.direction
        cosine, sine = np.cos(angles), 1j * np.sin(angles)
        # (nodes, players): the means of exp(i angle s), and of s times that.
        plain, signed = cosine + means[:, None] * sine, sine + means[:, None] * cosine
        factors = np.array([plain + slant * signed, plain - slant * signed])  # for t = 1 and -1
        slopes = np.array([sine + slant * cosine, sine - slant * cosine])[:, None] / factors
        logs = np.log(factors)
        exponent = signs @ ((logs[0] - logs[1]) / 2 - 1j * angles).T
        products = variance * widths * np.exp(logs.sum(axis=(0, 2)) / 2 + exponent)
        cross += np.where(signs > 0, (products @ slopes[0]).real, (products @ slopes[1]).real)
        both = plain[:, None] * plain.conj() + slant * signed[:, None] * signed.conj()
        others = np.tensordot(np.outer(widths, widths), both.prod(axis=2)[..., None] / both)
        spread += variance * others.real * (np.abs(sine) ** 2 + slant * cosine**2)
    return cross, spread


_quadrature = lru_cache(np.polynomial.legendre.leggauss)
