"""The chance that a class label is wrong.

The members' predictions are pooled into a belief about each row's true class. A noise matrix turns
that into the likelihood of the given label, and Bayes' rule gives the chance.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln, softmax, xlogy

from apportion.cleaning.noise import LEAST_CHANCE, Fit, Noise, Profile
from apportion.core.arrays import Array, Bools, Floats, Ints

#: Log likelihood that the rate may give up. Where classes overlap, noise and doubt look alike, and
#: the likelihood is flat from 0 to about the truth. So the estimate is the upper end of the flat.
_FLAT = 2.0
#: The same for each row and the interval's upper end. Members that are never quite sure take a part
#: of the noise for doubt, and more rows do not mend that.
_MISFIT = 5e-4
_FIT_CELLS, _FIT_ROWS = 500_000, 20_000
_SHRINKAGE = 10.0  # of the members' weights towards each other
#: The sum of those weights, give or take. Without it, few rows that part cleanly make it endless.
_USUAL_SUM = _SUM_SPREAD = 2.0
_PER_RECOGNISED = 4.0  # wrong labels that a class may hold for each row that shows it to be real
#: For a class to have its own rate: by how much it is higher, the log likelihood that it gains,
#: and the share of the doubt about its rows that the features must then remove.
_NOISIER, _SURPRISE, _SETTLED = 0.05, 3.0, 0.7
_BALANCE = 0.8  # 0 would count every row alike, and 1 every class
_LEAST_TRUSTED = 3  # rows of a class
_FEW_TRUSTED = 30  # beside so many trusted rows, all others count as much. Beside more, less


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassNoise(Noise):
    """Labels that are classes."""

    y: Ints
    belief: Array  #: (rows, classes): about the true class, from the features alone
    matrix: Floats  #: (true, given): the chance of each label for a row of each class
    is_unchecked: bool = False  #: whether the labels alone gave the belief
    BY_ROW = "chance", "suggested", "y", "belief"

    @classmethod
    def of(cls, predictions: Sequence[Array], y: Ints, classes: int) -> ClassNoise:
        """From the doubtful labels alone, which are taken to be wrong at random."""
        pool, sizes = _Pool(predictions, y), np.bincount(y, minlength=classes)
        pool.fit(np.eye(classes))
        belief = pool.belief(predictions)
        caps = _caps(belief.argmax(axis=1), y, classes)
        ways = _destinations(belief, y, np.ones(len(y)))

        def profile(shape: Floats) -> Profile:
            highest = (0.9 - 0.9 / classes) / shape.sum(axis=1).max()
            slack = _FLAT, _MISFIT * len(pool.y)
            return Profile.of(lambda r: pool.fit(_capped(r * shape, sizes, caps)), highest, *slack)

        def judged(rate: float, shape: Floats) -> ClassNoise:
            pool.fit(_capped(rate * shape, sizes, caps))
            return cls._given(pool.belief(predictions), y, pool.matrix, caps == 0, shape)

        rates, leaving = profile(ways), np.ones((classes, 1))
        likeliest = _capped(rates.likeliest * ways, sizes, caps)
        if (own := pool.rates_by_class(likeliest, ways, caps > 0)) is not None:
            leaving = own[:, None] / own.max()
            rates = profile(leaving * ways)
        if ways.max() > 1.1 / (classes - 1):  # once more, without the errors that overlap explains
            ways = _destinations(belief, y, judged(rates.rate, leaving * ways).chance)
            rates = profile(leaving * ways)
        return replace(judged(rates.rate, leaving * ways), profile=rates, is_unchecked=True)

    @classmethod
    def checked(
        cls, predictions: Sequence[Array], y: Ints, classes: int, sure: Bools
    ) -> ClassNoise:
        """The `sure` rows have true labels. They weigh the members, and any error can show."""
        pool, given = _Pool(predictions, y, sure), y[~sure]
        pool.fit(_completed(np.full((classes, classes), 0.1 / classes)))
        belief = pool.belief(predictions)
        matrix = _noise_matrix(belief[~sure], given)

        # A label that the features foretell, as a rule's is, says nothing more about the truth.
        guesses = [belief @ matrix.astype(belief.dtype), *predictions]
        labeller = _Pool([one[~sure] for one in guesses], given)
        labeller.fit(np.eye(classes))
        adjusted = _reconciled(belief, labeller.belief(guesses), matrix)
        noise = cls._given(adjusted, y, matrix, np.zeros(classes, dtype=bool))

        # A class that the trusted rows hardly show would seem to be all noise.
        if (untested := np.bincount(y[sure], minlength=classes) < _LEAST_TRUSTED).any():
            alone, rows = cls.of([one[~sure] for one in predictions], given, classes), untested[y]
            noise.chance[rows & ~sure] = alone.chance[untested[given]]
            noise.suggested[rows & ~sure] = alone.suggested[untested[given]]
            noise.protected[untested] = alone.protected[untested]
        return replace(noise, belief=belief, trusted=int(sure.sum()))

    @classmethod
    def _given(
        cls, belief: Array, y: Ints, matrix: Floats, protected: Bools, ways: Floats | None = None
    ) -> ClassNoise:
        """Bayes' rule. Suggestions follow the `ways` of the noise, which no cap has bent."""
        rows = np.arange(len(y))
        joint = belief * matrix.T.astype(belief.dtype)[y]
        right = joint[rows, y].astype(float)
        joint[rows, y] = 0
        wrong = joint.sum(axis=1, dtype=float)
        chance = wrong / np.maximum(wrong + right, 1e-300)
        chance[protected[y]] *= LEAST_CHANCE / 2
        joint = belief * ((matrix if ways is None else ways).T + 1e-9).astype(belief.dtype)[y]
        joint[rows, y] = -1
        suggested = joint.argmax(axis=1)
        return cls(chance, suggested, protected=protected, y=y, belief=belief, matrix=matrix)

    def likelihood(self, sure: Bools) -> Array:
        """(rows, classes): the chance of each row's label, were it truly of each class."""
        ways = np.stack([self.matrix.T, np.eye(len(self.matrix))]).astype(np.float32)
        return ways[sure.astype(int), self.y]

    def _hidden(self, reach: float) -> float:
        """One class may lose more labels than the others, up to its clearest rows' doubt."""
        if not self.is_unchecked:
            return 0.0
        sizes = self.belief.sum(axis=0, dtype=float)
        counts = (sizes // 4 + 1).astype(int)
        clearest = [np.partition(self.belief[:, at], -n)[-n:].mean() for at, n in enumerate(counts)]
        doubt = 1 - np.minimum(clearest, 1, dtype=float)
        doubt = (doubt + reach * np.sqrt(doubt * (1 - doubt) / counts)).clip(max=0.5)
        return float(np.max(sizes * self.matrix.diagonal() * doubt / (1 - doubt))) / len(self.y)

    def _harmlessness(self) -> Floats:
        """A rare class misses a row more than a common one does.

        It does not miss a row whose features speak for the other class, sizes aside: to spare that
        one would cost accuracy, and win no recall.
        """
        sizes, rows = 1 + self.belief.sum(axis=0, dtype=float), np.arange(len(self.y))
        ratios = sizes[self.y] / sizes[self.suggested]
        is_typical = self.belief[rows, self.y] > ratios * self.belief[rows, self.suggested]
        return np.where(is_typical, ratios, np.maximum(ratios, 1)) ** _BALANCE

    def among(self, rows: Ints) -> ClassNoise:
        """The rows may have their own mix of classes, too."""
        rows = np.random.default_rng(0).permutation(rows)  # as the first of them are fitted
        belief, y, classes = self.belief[rows], self.y[rows], len(self.matrix)
        pool, judged = _Pool([belief], y, fixed=True), ~self.protected
        shape = self.matrix + 1e-6 * np.outer(judged, judged)
        np.fill_diagonal(shape, 0)
        shape /= max(np.bincount(self.y, minlength=classes) @ shape.sum(axis=1) / len(self.y), 1e-9)
        rates = Profile.of(lambda rate: pool.fit(_completed(rate * shape)), 0.98)
        pool.fit(_completed(rates.rate * shape))
        noise = self._given(pool.belief([belief]), y, pool.matrix, self.protected)
        return replace(noise, profile=rates, trusted=self.trusted)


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
        self.floor = 1e-12 if fixed else 0.015 / classes
        #: For each member: its log shares of one class in all the rows, then of the next.
        self.logs = np.array([self._log(one[rows].T).ravel() for one in predictions], float)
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

    def fit(self, matrix: Floats) -> Fit:
        """The best fit under this noise."""
        members, classes, rows = len(self.weights), len(self.biases), np.arange(len(self.y))
        # For each true class, the chance of each row's label.
        given = np.where(self.sure, np.arange(classes)[:, None] == self.y, matrix[:, self.y])
        given, self.matrix = np.ascontiguousarray(given), matrix

        def loss(numbers: Floats) -> tuple[float, Floats]:
            self.weights, self.biases = numbers[:members], numbers[members:]
            belief = self._belief()
            joint = belief * given
            likelihood = joint.sum(axis=0).clip(min=1e-12)
            self.share = 1 - (joint[self.y, rows] / likelihood).mean()
            slopes = joint * (self.counts / likelihood) - belief * self.counts
            apart, total = self.weights - self.weights.mean(), self.weights.sum()
            uneven = _SHRINKAGE * apart @ apart / (1 + total**2)
            evening = 2 * (_SHRINKAGE * apart - uneven * total) / (1 + total**2)
            unusual = (total - _USUAL_SUM) / _SUM_SPREAD
            gradient = (
                self.logs @ slopes.ravel() - evening - unusual / _SUM_SPREAD,
                slopes.sum(axis=1) - self.biases,
            )
            penalty = uneven + (unusual**2 + self.biases @ self.biases) / 2
            return penalty - self.counts @ np.log(likelihood), -np.concatenate(gradient)

        best = minimize(
            loss, np.concatenate([self.weights, self.biases]), jac=True, method="L-BFGS-B",
            bounds=[self.limits] * members + [(None, None)] * classes,
            options={"ftol": 0.005 / len(rows), "maxiter": 60},
        ).x  # fmt: skip
        return Fit(-float(loss(best)[0]), self.share)

    def rates_by_class(self, base: Floats, ways: Floats, eligible: Bools) -> Floats | None:
        """Each class's own rate, if some clearly have more wrong labels than this noise allows.

        Their clearer rows are disputed more often than the others'. So are those of a class that
        the features do not settle, but there the higher rate still leaves its rows in doubt.
        """
        classes, usual = len(base), 1 - base.diagonal()
        if len(self.y) < 10 * classes:
            return None
        self.fit(base)
        clear = _clearer_half(belief := self._belief().T)
        predicted = belief[clear].argmax(axis=1)
        sizes = np.bincount(predicted, minlength=classes)
        disputed = np.bincount(predicted[predicted != self.y[clear]], minlength=classes)
        own = disputed / (sizes + 1)
        noisier = eligible & (own > usual + _NOISIER)
        noisier &= _standing_out(disputed, sizes) > _SURPRISE + np.log(classes)
        if not noisier.any():
            return None
        self.fit(_completed(np.where(noisier, own, usual)[:, None] * ways))
        shares = (belief := self._belief()).mean(axis=1)
        noisier &= belief.var(axis=1) > _SETTLED * shares * (1 - shares)
        return np.where(noisier, own, usual) if noisier.any() else None

    def _belief(self) -> Floats:
        """(classes, rows), for those that it is fitted to."""
        logits = np.dot(self.weights, self.logs).reshape(len(self.biases), -1)
        return softmax(logits + self.biases[:, None], axis=0)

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
    allowed = (caps / passing.clip(min=1e-12)).clip(1e-3, 1)
    return _completed(errors * np.minimum.outer(allowed, allowed))


def _clearer_half(belief: Array) -> Ints:
    """Of the rows that are believed to be of each class."""
    predicted = belief.argmax(axis=1)
    order, sizes = np.lexsort((belief.max(axis=1), predicted)), np.bincount(predicted)
    return order[np.arange(len(order)) >= (np.cumsum(sizes) - sizes / 2)[predicted[order]]]


def _standing_out(hits: Ints, sizes: Ints) -> Floats:
    """The log likelihood that each group gains by a rate of its own, apart from all the others."""

    def height(hits: Ints, sizes: Ints) -> Floats:
        return xlogy(hits, hits) + xlogy(sizes - hits, sizes - hits) - xlogy(sizes, sizes)

    whole = hits.sum(keepdims=True), sizes.sum(keepdims=True)
    return height(hits, sizes) + height(whole[0] - hits, whole[1] - sizes) - height(*whole)


def _destinations(belief: Array, y: Ints, weights: Floats) -> Floats:
    """(true, given): where each class's wrong labels go, by the clearer half of its rows.

    They are spread as evenly as the counts allow, by a Dirichlet prior of the likeliest strength.
    """
    classes, predicted = belief.shape[1], belief.argmax(axis=1)
    clear, others = _clearer_half(belief), 1 - np.eye(classes)
    pairs = np.bincount(predicted[clear] * classes + y[clear], weights[clear], classes**2)
    counts = pairs.reshape(classes, classes) * others

    def evidence(each: float) -> float:
        whole = each * (classes - 1)
        cells = gammaln(counts[counts > 0] + each) - gammaln(each)
        return cells.sum() - (gammaln(counts.sum(axis=1) + whole) - gammaln(whole)).sum()

    each = max((1e4, 10, 3, 1, 0.3, 0.1, 0.03, 0.01), key=lambda a: evidence(a) + 2 * (a == 1e4))
    ways = counts + max(each, 0.3 / classes) * others
    return ways / ways.sum(axis=1, keepdims=True)


def _completed(errors: Floats) -> Floats:
    """The noise matrix with these entries off its diagonal, as far as each row has room."""
    matrix = errors.copy()
    np.fill_diagonal(matrix, 0)
    matrix /= np.maximum(matrix.sum(axis=1, keepdims=True) / 0.99, 1)
    np.fill_diagonal(matrix, 1 - matrix.sum(axis=1))
    return matrix


def _noise_matrix(belief: Array, y: Ints) -> Floats:
    """The likeliest whole matrix for a fixed belief, drawn a little towards uniform noise."""
    classes = belief.shape[1]
    rows = min(5 * _FIT_ROWS, max(4 * _FIT_CELLS // classes, 500))
    belief, y, others = belief[:rows].astype(float), y[:rows], 1 - np.eye(classes)
    by_label = [belief[y == label] for label in range(classes)]
    matrix = _completed(others * 0.2 / (classes - 1))
    for _ in range(100):
        pairs = zip(by_label, matrix.T, strict=True)
        counts = matrix * np.array([1 / (own @ way).clip(min=1e-300) @ own for own, way in pairs]).T
        rate = 1 - counts.trace() / len(y)
        counts += classes * _completed(others * rate / (classes - 1))
        matrix = _completed(counts / counts.sum(axis=1, keepdims=True))
    return matrix


def _reconciled(belief: Array, labelled: Array, matrix: Floats) -> Array:
    """The belief, reweighted so that each row's table of true and given class has both margins.

    `labelled` is what the features say of the given label. Iterative scaling keeps the odds ratios
    of the matrix.
    """
    kernel, columns = (matrix + 1e-9).astype(belief.dtype), np.ones_like(belief)
    for _ in range(20):
        columns = labelled / (belief / (columns @ kernel.T) @ kernel)
        columns /= columns.max(axis=1, keepdims=True)
        columns += 1e-12
    return belief / (columns @ kernel.T)
