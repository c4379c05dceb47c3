"""How often labels are wrong, and so the chance that each one is.

The members' predictions are pooled into a belief about each row's true class. A noise matrix turns
that into the likelihood of the given label, and Bayes' rule gives the chance.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from scipy.interpolate import Akima1DInterpolator
from scipy.optimize import minimize
from scipy.special import gammaln, softmax

from apportion.core.arrays import Array, Bools, Floats, Ints

#: Log likelihood that the rate may give up. Where classes overlap, noise and doubt look alike, and
#: the likelihood is flat from 0 to about the truth. So the estimate is the upper end of the flat.
_FLAT = 2.0
_STEP = 0.03  # between the roots of the rates that are tried
_FIT_CELLS, _FIT_ROWS = 2 * 10**6, 20_000
_SHRINKAGE = 3.0  # of the members' weights towards each other
_PER_RECOGNISED = 4.0  # wrong labels that a class may hold for each row that shows it to be real
_LEAST_CHANCE = 0.1  # of a flagged row
_FEW_TRUSTED = 30  # beside so many trusted rows, all others count as much. Beside more, less


@dataclass(frozen=True, eq=False)
class Profile:
    """The log likelihood of each rate of wrong labels, at its best over all else."""

    rates: Floats
    heights: Floats

    @classmethod
    def of(cls, height: Callable[[float], float], highest: float) -> Profile:
        """Climb from almost 0 until the likelihood has clearly fallen."""
        roots, heights = [], []
        for root in (0.003, *np.arange(_STEP, np.sqrt(highest), _STEP), np.sqrt(highest)):
            roots.append(root)
            heights.append(height(root**2))
            if len(roots) > 3 and max(heights[-2:]) < max(heights) - 4:
                break
        fine = np.linspace(roots[0], roots[-1], 2000)
        return cls(fine**2, Akima1DInterpolator(roots, heights, method="makima")(fine))

    def ends(self, drop: float) -> tuple[float, float]:
        """The lowest and the highest rate within this of the best."""
        near = self.rates[self.heights >= self.heights.max() - drop]
        return float(near[0]), float(near[-1])


@dataclass(frozen=True, eq=False)
class Noise:
    """What is believed about a set of labels."""

    chance: Floats
    suggested: Array  #: the likeliest other class, or a target
    rate: float  #: at which `chance` is taken
    rates: Profile
    flat: float = 0.0  #: the log likelihood that `rate` gave up
    trusted: int = 0  #: the rows that the belief was checked on
    #: The classes that are too little recognised to be judged.
    protected: Bools = field(default_factory=lambda: np.zeros(0, dtype=bool))
    BY_ROW: ClassVar[tuple[str, ...]]

    def share(self, reach: float) -> tuple[float, float, float]:
        """The share of wrong labels, and its bounds at this many standard errors."""
        count, share = len(self.chance), float(self.chance.mean())
        bounds = []
        ends = self.rates.ends(reach**2 / 2)[0], self.rates.ends(self.flat + reach**2 / 2)[1]
        for side, rate in zip((-1, 1), ends, strict=True):
            odds = rate / (1 - rate) * (1 - self.rate) / self.rate
            chance = odds * self.chance / (1 - self.chance + odds * self.chance)
            variance = chance @ (1 - chance) / count**2
            if self.trusted:
                variance += share * (1 - share) / self.trusted
            bounds.append(float(chance.mean() + side * reach * np.sqrt(variance)))
        return share, max(min(bounds[0], share), 0.0), min(max(bounds[1], share), 1.0)

    def flagged(self) -> Bools:
        """The most urgent rows, as many as make the expected F1 highest."""
        urgency = self.chance / (1 - self.chance + 1e-12) * self._harmlessness()
        urgency[self.chance < _LEAST_CHANCE] = 0
        order = np.argsort(-urgency)
        found = np.cumsum(self.chance[order])
        last = order[np.argmax(found / (np.arange(1, len(order) + 1) + found[-1]))]
        return (urgency >= urgency[last]) & (urgency > 0)

    def _harmlessness(self) -> Floats | float:
        """How little is lost if each row is flagged by mistake, in proportion."""
        return 1.0

    def take(self, rows: Ints) -> Self:
        """For some of the rows, as it stands."""
        return replace(self, **{name: getattr(self, name)[rows] for name in self.BY_ROW})

    def among(self, rows: Ints) -> Noise:
        """For some of the rows, under a rate of their own."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassNoise(Noise):
    """Labels that are classes."""

    y: Ints
    belief: Array  #: (rows, classes): about the true class, from the features alone
    matrix: Floats  #: (true, given): the chance of each label for a row of each class
    BY_ROW = "chance", "suggested", "y", "belief"

    @classmethod
    def of(cls, predictions: Sequence[Array], y: Ints, classes: int) -> ClassNoise:
        """From the doubtful labels alone, which are taken to be wrong at random."""
        pool, sizes = _Pool(predictions, y), np.bincount(y, minlength=classes)
        pool.fit(np.eye(classes))
        belief = pool.belief(predictions)
        caps, ways = _caps(belief.argmax(axis=1), y, classes), _destinations(belief, y)

        def spread(rate: float) -> Floats:
            return _capped(rate * ways, sizes, caps)

        def profile(own: Bools) -> Profile:
            return Profile.of(lambda rate: pool.fit(spread(rate), ways, own), 0.9 - 0.9 / classes)

        rates = profile(own := np.zeros(classes, dtype=bool))
        if (own := pool.noisier(spread(rates.ends(0)[0]), ways, caps > 0)).any():
            rates = profile(own)
        pool.fit(spread(rate := rates.ends(_FLAT)[1]), ways, own)
        noise = cls._given(pool.belief(predictions), y, pool.matrix, caps == 0)
        # The profile's rates leave out the caps, and what noisier classes add.
        extra = sizes @ (spread(rate) - pool.matrix).diagonal()
        knots = np.linspace(0, np.sqrt(rates.rates[-1]), 20) ** 2
        real = [1 + (extra - sizes @ spread(knot).diagonal()) / len(y) for knot in knots]
        rates = replace(rates, rates=np.interp(rates.rates, knots, real).clip(1e-9, 0.99))
        return replace(noise, rate=rates.ends(_FLAT)[1], rates=rates, flat=_FLAT)

    @classmethod
    def checked(
        cls, predictions: Sequence[Array], y: Ints, classes: int, sure: Bools
    ) -> ClassNoise:
        """The `sure` rows have true labels. They weigh the members, and any error can show."""
        pool, given = _Pool(predictions, y, sure), y[~sure]
        pool.fit(_completed(np.full((classes, classes), 0.1 / classes)))
        belief = pool.belief(predictions)
        tested = np.bincount(y[sure], minlength=classes) > 0
        protected = ~tested & (_caps(belief[~sure].argmax(axis=1), given, classes) == 0)
        matrix = _noise_matrix(belief[~sure], given, protected)

        # A label that the features foretell, as a rule's is, says nothing more about the truth.
        guesses = [belief @ matrix.astype(belief.dtype), *predictions]
        labeller = _Pool([one[~sure] for one in guesses], given)
        labeller.fit(np.eye(classes))
        adjusted = _reconciled(belief, labeller.belief(guesses), matrix)
        noise = cls._given(adjusted, y, matrix, protected)
        return replace(noise, belief=belief, trusted=int(sure.sum()))

    @classmethod
    def _given(cls, belief: Array, y: Ints, matrix: Floats, protected: Bools) -> ClassNoise:
        rows = np.arange(len(y))
        joint = belief * matrix.T.astype(belief.dtype)[y]
        right = joint[rows, y].astype(float)
        joint[rows, y] = 0
        wrong = joint.sum(axis=1, dtype=float)
        chance = wrong / np.maximum(wrong + right, 1e-300)
        joint += 1e-9 * belief
        joint[rows, y] = -1
        rate = float(np.clip(chance.mean(), 1e-9, 0.99))
        return cls(
            chance, joint.argmax(axis=1), rate, Profile(np.array([rate]), np.zeros(1)), y=y,
            belief=belief, matrix=matrix, protected=protected,
        )  # fmt: skip

    def _harmlessness(self) -> Floats:
        """A rare class misses a row more than a common one does."""
        sizes = 1 + self.belief.sum(axis=0, dtype=float)
        return np.sqrt(sizes[self.y] / sizes[self.suggested])

    def among(self, rows: Ints) -> ClassNoise:
        """The rows may have their own mix of classes, too."""
        belief, y, classes = self.belief[rows], self.y[rows], len(self.matrix)
        pool, judged = _Pool([belief], y, fixed=True), ~self.protected
        shape = self.matrix + 1e-6 * np.outer(judged, judged)
        np.fill_diagonal(shape, 0)
        shape /= max(np.bincount(self.y, minlength=classes) @ shape.sum(axis=1) / len(self.y), 1e-9)
        rates = Profile.of(lambda rate: pool.fit(_completed(rate * shape)), 0.98)
        pool.fit(_completed((rate := rates.ends(0)[0]) * shape))
        noise = self._given(pool.belief([belief]), y, pool.matrix, self.protected)
        return replace(noise, rate=rate, rates=rates, trusted=self.trusted)


class _Pool:
    """Belief = softmax(a weighted sum of the members' log shares + a bias for each class)."""

    def __init__(
        self,
        predictions: Sequence[Array],
        y: Ints,
        sure: Bools | None = None,
        *,
        fixed: bool = False,
    ):
        """It is fitted to the first rows, and mainly to any `sure`. A `fixed` one only shifts."""
        classes, sure = predictions[0].shape[1], np.zeros(len(y), bool) if sure is None else sure
        rows = np.argsort(~sure, kind="stable")[: min(_FIT_ROWS, max(_FIT_CELLS // classes, 500))]
        self.floor = 1e-12 if fixed else 0.05 / classes
        self.logs = np.stack([self._log(one[rows]) for one in predictions], dtype=float)
        self.y, self.sure, self.counts = y[rows], sure[rows], np.ones(len(rows))
        if sure.any():
            self.counts[~self.sure] = min(_FEW_TRUSTED**2 / sure.sum() / (~sure).sum(), 1)
        self.weights, self.biases = np.full(len(self.logs), 1 / len(self.logs)), np.zeros(classes)
        self.limits, self.matrix = (1, 1) if fixed else (0, None), np.eye(classes)

    def belief(self, predictions: Sequence[Array]) -> Array:
        """For any rows that the members predicted."""
        logits = np.zeros(predictions[0].shape, np.float32) + self.biases.astype(np.float32)
        for weight, one in zip(self.weights.tolist(), predictions, strict=True):
            logits += weight * self._log(one)
        return softmax(logits, axis=1)

    def fit(self, base: Floats, ways: Floats | None = None, own: Bools | None = None) -> float:
        """The best log likelihood under this noise. The classes `own` may add more, along `ways`."""
        members, classes = len(self.weights), len(self.biases)
        free, identity = np.flatnonzero([] if own is None else own), np.eye(classes)
        steps = np.zeros((0, classes)) if ways is None else (ways[free] - identity[free]) / 10

        def loss(numbers: Floats) -> tuple[float, Floats]:
            self.weights, self.biases, extras = np.split(numbers, [members, members + classes])
            self.matrix = base.copy()
            self.matrix[free] += extras[:, None] * steps
            belief = softmax(np.tensordot(self.weights, self.logs, 1) + self.biases, axis=1)
            joint = belief * np.vstack([self.matrix.T, identity])[self.y + classes * self.sure]
            likelihood = joint.sum(axis=1).clip(min=1e-12)
            scaled = self.counts / likelihood
            slopes = joint * scaled[:, None] - belief * self.counts[:, None]
            apart = self.weights - self.weights.mean()
            gradient = (
                np.tensordot(self.logs, slopes, 2) - 2 * _SHRINKAGE * apart,
                slopes.sum(axis=0) - self.biases,
                scaled @ (belief[:, free] * steps.T[self.y]),
            )
            penalty = _SHRINKAGE * apart @ apart + self.biases @ self.biases / 2
            return penalty - self.counts @ np.log(likelihood), -np.concatenate(gradient)

        room = 10 * (base[free, free] - 0.5).clip(min=0)
        bounds = [self.limits] * members + [(None, None)] * classes + [(0, top) for top in room]
        best = minimize(
            loss, np.concatenate([self.weights, self.biases, room / 2]), jac=True, bounds=bounds,
            method="L-BFGS-B", options={"ftol": 0.005 / len(self.y), "maxiter": 60},
        )  # fmt: skip
        return -float(loss(best.x)[0])

    def noisier(self, base: Floats, ways: Floats, eligible: Bools) -> Bools:
        """The classes whose labels are clearly wrong more often than this noise allows.

        The bar is high, since a class that is seldom certain looks much the same.
        """
        plain = self.fit(base)
        gain = self.fit(base, ways, eligible) - plain
        found = (base - self.matrix).diagonal() > 0.05
        return found & (gain > max(8, 0.005 * len(self.y)) + 4 * (found.sum() - 1))

    def _log(self, shares: Array) -> Array:
        return np.log(shares.clip(min=0) + np.float32(self.floor))


def _caps(predicted: Ints, y: Ints, classes: int) -> Floats:
    """The most rows that may pass into each class, and out of it.

    Noise could explain away all of a class that the features do not show. So what it may claim
    goes by the class's rows that were predicted, beyond those that guessing would get.
    """
    hits = np.bincount(y[predicted == y], minlength=classes)
    said, given = (np.bincount(one, minlength=classes) / len(y) for one in (predicted, y))
    guessed = len(y) * said * given
    luck = 1 + np.sqrt(guessed * (1 - said) * (1 - given))
    return _PER_RECOGNISED * (hits - guessed - luck).clip(min=0)


def _capped(errors: Floats, sizes: Ints, caps: Floats) -> Floats:
    """The noise matrix within the caps. A trace stays, which still puts a class's rows in order."""
    passing = np.maximum(sizes @ errors, sizes * errors.sum(axis=1))
    allowed = (caps / passing).clip(1e-3, 1)
    return _completed(errors * np.minimum.outer(allowed, allowed))


def _destinations(belief: Array, y: Ints) -> Floats:
    """(true, given): where each class's wrong labels go, by the clearer half of its rows.

    They are spread as evenly as the counts allow, by a Dirichlet prior of the likeliest strength.
    """
    classes, predicted = belief.shape[1], belief.argmax(axis=1)
    order = np.lexsort((belief.max(axis=1), predicted))
    sizes = np.bincount(predicted, minlength=classes)
    clear = order[np.arange(len(y)) >= (np.cumsum(sizes) - sizes / 2)[predicted[order]]]
    others = 1 - np.eye(classes)
    counts = np.bincount(predicted[clear] * classes + y[clear], minlength=classes**2)
    counts = counts.reshape(classes, classes) * others

    def evidence(each: float) -> float:
        whole = each * (classes - 1)
        cells = gammaln(counts[counts > 0] + each) - gammaln(each)
        return cells.sum() - (gammaln(counts.sum(axis=1) + whole) - gammaln(whole)).sum()

    each = max((1e4, 10, 3, 1, 0.3, 0.1, 0.03, 0.01), key=lambda a: evidence(a) + 2 * (a == 1e4))
    ways = counts + max(each, 1 / classes) * others
    return ways / ways.sum(axis=1, keepdims=True)


def _completed(errors: Floats) -> Floats:
    """The noise matrix with these entries off its diagonal, as far as each row has room."""
    matrix = errors.copy()
    np.fill_diagonal(matrix, 0)
    matrix /= np.maximum(matrix.sum(axis=1, keepdims=True) / 0.99, 1)
    np.fill_diagonal(matrix, 1 - matrix.sum(axis=1))
    return matrix


def _noise_matrix(belief: Array, y: Ints, protected: Bools) -> Floats:
    """The likeliest whole matrix for a fixed belief, drawn a little towards uniform noise."""
    classes = belief.shape[1]
    rows = min(5 * _FIT_ROWS, max(_FIT_CELLS // classes, 500))
    belief, y, others = belief[:rows], y[:rows], 1 - np.eye(classes)
    matrix = _completed(others * 0.2 / (classes - 1))
    for _ in range(100):
        joint = belief * matrix.T[y]
        counts = np.zeros((classes, classes))
        np.add.at(counts, y, joint / joint.sum(axis=1, keepdims=True).clip(min=1e-300))
        rate = 1 - counts.trace() / len(y)
        counts = counts.T + classes * _completed(others * rate / (classes - 1))
        matrix = _completed(counts / counts.sum(axis=1, keepdims=True) * ~protected)
    return matrix


def _reconciled(belief: Array, labelled: Array, matrix: Floats) -> Array:
    """The belief reweighted so that each row's joint table of true and given class has both margins.

    `labelled` is what the features say of the given label. Iterative scaling keeps the odds ratios
    of the matrix.
    """
    kernel, columns = (matrix + 1e-9).astype(belief.dtype), np.ones_like(belief)
    for _ in range(20):
        columns = labelled / (belief / (columns @ kernel.T) @ kernel)
        columns /= columns.max(axis=1, keepdims=True)
        columns += 1e-12
    return belief / (columns @ kernel.T)
