"""Cheap models of different kinds, each of which predicts every row from the other folds.

Each returns class shares or one target, as a column for each. What a model is trained on is
capped, so that time grows in step with the rows. Features may lie in a memory-mapped file, so their
forms are `derived`, and are read a sample or a block at a time.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from apportion.cleaning.boosting import boosted
from apportion.cleaning.network import Network
from apportion.core.arrays import Array, Floats, Ints
from apportion.core.threads import cached_property
from apportion.data.encoding import divisors
from apportion.data.mapped import derived, row_blocks
from apportion.engine.workers import in_threads
from apportion.models.template import contained
from apportion.neighbours.graph import nearest_rows

FOLDS = 5
_NARROW = 256  # the most columns that count as a table, and not as pixels, vectors or words
_MANY_CLASSES, _BOOSTED_CLASSES = 100, 10  # beyond these, some models take too long
_TREES, _TREE_ROWS, _DEALS = 30, 4000, 6
_BOOSTED_ROWS, _BOOSTED_COLUMNS = 100_000, 40
_MANY_ROWS = 10_000  # beyond which fewer folds do as well
_LINEAR_CELLS = 2 * 10**7  # stored features times outputs
_KERNEL_ROWS, _TRIAL_ROWS = 12_000, 4000
_IDLE = 0.03  # the least useful columns, up to this share of all use, count for no distance
_TERM_WEIGHT = 0.1  # in TF-IDF, a term that nearly all texts hold stays below this
_NEIGHBOURS, _KNOTS, _BINS, _BLOCK = 30, 9, 63, 4096


@dataclass(frozen=True, eq=False)
class Members:
    """Rows in a random order, so that the first of them are a sample."""

    X: Any
    y: Array
    classes: int  #: 0 for regression
    units: Ints  #: rows of one unit never predict each other. Units take the folds in turn
    weights: Floats  #: rows of weight 0 are only predicted
    seed: int
    n_jobs: int | None

    @property
    def folds(self) -> Ints:
        """Each row's fold."""
        return self.units % (FOLDS if len(self.y) <= _MANY_ROWS else 4)

    def smooth(self) -> list[Array]:
        """The predictions of the models that a few wrong labels hardly move."""
        if sparse.issparse(self.X):
            return [self._neighbours(), self._ridge()]
        if self.has_network and np.count_nonzero(self.weights) > _MANY_ROWS:
            return [self._neighbours()]  # the network does the kernel's job, and sooner
        return [self._neighbours(), self._kernel()]

    def network(self, likelihood: Array) -> list[Array]:
        """Those of a network, for a table. `likelihood` has each label's chance in each class."""
        table, uses = self.table, self._uses + 1e-6
        stretch = np.sqrt(uses / uses.mean(), dtype=np.float32)
        X = derived(table, lambda rows: table[rows].clip(-5, 5) * stretch)

        def predict(train: Ints, asked: Ints) -> Array:
            rng = np.random.default_rng([self.seed, asked[0]])
            return _blockwise(Network(X, likelihood, train, rng), X, asked)

        return [self._by_fold(predict, self.y, self.weights)]

    def linear(self, y: Array, weights: Floats) -> list[Array]:
        """Those of a linear model, in which each column of a table may bend."""
        if self.classes > _MANY_CLASSES:
            return [self._centres(weights)]
        X, is_narrow = self._bent, self.X.shape[1] <= _NARROW
        model = LogisticRegression(C=0.1, tol=1e-3)
        if not is_narrow:
            model.set_params(C=30, solver="newton-cg", tol=3e-4)
        cells = X.size / len(y) * max(self.classes - 1, 1)
        most = max(int(_LINEAR_CELLS / cells), 2 * _TRIAL_ROWS)
        if not self.classes:
            model = Ridge(1.0) if sparse.issparse(X) else RidgeCV(np.logspace(-3, 2, 6))
        return [self._crossed(model, X, y, weights, most)]

    def trees(self, y: Array, weights: Floats) -> list[Array]:
        """Those of a forest and of boosted trees, which gain most from cleaner labels."""
        if (X := self.table) is None or self.classes > _MANY_CLASSES:
            return []
        found = [self.forest(X, y, weights)]
        return [*found, self.boosted(y, weights)] if self.classes <= _BOOSTED_CLASSES else found

    def forest(self, X: Array, y: Array, weights: Floats, leaf: int = 2) -> Array:
        """The predictions of extremely randomised trees, each on a sample of its own.

        Few rows are dealt into folds several times, so that each hears from all the others.
        """
        deals = _DEALS if len(y) <= _MANY_ROWS else 1

        def predict(train: Ints, asked: Ints) -> Array:
            trees = list(self._grown(X, y, weights, train, leaf, _TREES // deals))

            def total(some: Array) -> Any:
                return sum(self._answer(tree, some, check_input=False) for tree in trees)

            return _blockwise(total, X, asked) / len(trees)

        rng, count = np.random.default_rng(self.seed), self.units.max() + 1
        dealt = [replace(self, units=rng.permutation(count)[self.units]) for _ in range(deals - 1)]
        return np.mean([one._by_fold(predict, y, weights) for one in (self, *dealt)], axis=0)

    @cached_property
    def table(self) -> Any:
        """The columns that trees can use, if any: of a sparse table, numbers and common flags."""
        X = self.X
        if sparse.issparse(X):
            parts = X != 0, X == 1, X.multiply(X)
            filled, ones, squares = (np.asarray(part.mean(axis=0)).ravel() for part in parts)
            is_number = (filled > 0.9) & (squares > _TERM_WEIGHT**2)
            usable = np.flatnonzero(is_number | ((ones == filled) & (ones > 0.01)))
            X = X[:, usable[np.argsort(-filled[usable], kind="stable")[:_NARROW]]].toarray()
        return _standardised(X) if 0 < X.shape[1] <= _NARROW else None

    @property
    def has_network(self) -> bool:
        """Whether the rows are a table of few enough classes."""
        return 0 < self.classes <= _MANY_CLASSES and self.table is not None

    @cached_property
    def _bent(self) -> Any:
        """The features, with a ramp between each two quantiles of a table's columns."""
        if (table := self.table) is None:
            return self._stretched
        knots = np.quantile(table[:_KERNEL_ROWS], np.linspace(0, 1, _KNOTS), axis=0).T
        rising = np.diff(knots) > 0
        bends = (rising.sum(axis=1) > 1) & (table.size * _KNOTS < 10 * _LINEAR_CELLS)
        columns, steps = np.nonzero(rising & bends[:, None])
        starts, widths = knots[columns, steps], np.diff(knots)[columns, steps]

        def read(rows: Ints) -> Array:
            some = table[rows]
            ramps = ((some[:, columns] - starts) / widths).clip(0, 1)
            return np.hstack([some.clip(-4, 4) if self.classes else some, ramps], dtype=np.float32)

        if sparse.issparse(self.X):
            return sparse.hstack([self._stretched, 0.1 * derived(table, read)], format="csr")
        return derived(table, read)

    @cached_property
    def _stretched(self) -> Any:
        """For distances: a table's columns by their use to trees, other rows of about unit size."""
        if sparse.issparse(self.X):
            return self.X / (np.sqrt(self.X.data @ self.X.data / len(self.y)) or 1.0)
        if (table := self.table) is None:
            X, sample = self.X, self.X[:_TRIAL_ROWS].astype(np.float32)
            centre = sample.mean(axis=0)
            size = np.linalg.norm(sample - centre, axis=1).mean() or np.float32(1)
            return derived(X, lambda rows: np.subtract(X[rows], centre, dtype=np.float32) / size)
        if self.classes > _MANY_CLASSES:
            return table
        uses = np.sort(self._uses)
        used = self._uses >= uses[np.argmax(uses.cumsum() >= _IDLE * uses.sum())]
        stretch = np.sqrt(self._uses[used] + 1e-6, dtype=np.float32)
        return derived(table, lambda rows: table[rows].compress(used, axis=1) * stretch)

    @cached_property
    def _uses(self) -> Floats:
        """What trees gain from each column of the table."""
        trees = self._grown(self.table, self.y, self.weights, np.flatnonzero(self.weights), 5)
        return np.mean([tree.feature_importances_ for tree in trees], axis=0)

    def _neighbours(self) -> Array:
        """The nearest rows of other units, weighted by their rank."""
        X, known = self._stretched, np.flatnonzero(self.weights)
        units = self.units.astype(np.uint64)
        searched, queries = (X, None) if len(known) == len(self.y) else (X[known], X)
        near = nearest_rows(
            searched, _NEIGHBOURS, queries, hidden=(units, units[known]), n_jobs=self.n_jobs
        ).rows
        shares = (near >= 0) / np.arange(2, _NEIGHBOURS + 2)
        shares /= shares.sum(axis=1, keepdims=True).clip(min=1e-9)
        starts = np.arange(0, near.size + 1, _NEIGHBOURS)
        graph = sparse.csr_array((shares.ravel(), known[near.ravel()], starts), (len(near),) * 2)
        return (graph.astype(np.float32) @ self._outputs).toarray()

    def _centres(self, weights: Floats) -> Array:
        """The nearness to each class's mean, which costs little however many there are."""
        X = self._stretched

        def predict(train: Ints, asked: Ints) -> Array:
            belonging = self._outputs[train].T * weights[train].astype(np.float32)
            sizes = belonging.sum(axis=1)
            means = (belonging / sizes.clip(min=1e-9)[:, None]).tocsc()
            blocks = row_blocks(X, np.arange(len(train)))
            centres = sum(means[:, some] @ X[train[some]] for some in blocks)
            squares = _blockwise(partial(euclidean_distances, Y=centres, squared=True), X, asked)
            squares[:, sizes == 0] = np.inf
            return softmax(-squares / (squares.min(axis=1).std() or 1.0), axis=1)

        return self._by_fold(predict, self.y, weights)

    def _ridge(self) -> Array:
        """Least squares on sparse features, for every class at once."""
        X, outputs = self._stretched, self._outputs

        def predict(train: Ints, asked: Ints) -> Array:
            rows = train[:_BOOSTED_ROWS]
            model = Ridge(1.0, solver="sparse_cg", tol=1e-3).fit(X[rows], outputs[rows].toarray())
            return model.predict(X[asked]).reshape(len(asked), -1)

        return self._by_fold(predict, self.y, self.weights)

    def _kernel(self) -> Array:
        """Kernel ridge regression, with the width and the penalty that predict best."""
        X, known = self._stretched, np.flatnonzero(self.weights)[:_KERNEL_ROWS]
        folds = self.units % (2 * FOLDS)
        landmarks = X[known[: 1600 if self.table is None else 400 if self.has_network else 800]]

        def fitted(rows: Ints, sharpness: float, n_jobs: int | None = 1) -> _KernelRidge:
            outputs = self._outputs[rows].toarray()
            return _KernelRidge(landmarks, sharpness, X[rows], outputs, folds[rows], n_jobs)

        tried = in_threads(lambda s: fitted(known[:_TRIAL_ROWS], s), (1.0, 3.0), self.n_jobs)
        best = min(tried, key=lambda model: model.error)
        if len(known) > _TRIAL_ROWS:
            best = fitted(known, best.sharpness, self.n_jobs)
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(X), _BLOCK))
        return np.vstack([*in_threads(lambda at: best(X[at], folds[at]), blocks, self.n_jobs)])

    @cached_property
    def _outputs(self) -> Any:
        """What is predicted, as a sparse matrix: a column for each class, or the target."""
        count = len(self.y)
        if not self.classes:
            return sparse.csr_array(self.y[:, None])
        cells = np.ones(count, np.float32), self.y, np.arange(count + 1)
        return sparse.csr_array(cells, (count, self.classes))

    def boosted(self, y: Array, weights: Floats) -> Array:
        """The predictions of boosted trees on the table."""
        columns = np.argsort(-self._uses, kind="stable")[:_BOOSTED_COLUMNS]
        bins, uses = _binned(self.table, columns), self._uses[columns]

        def predict(train: Ints, asked: Ints) -> Array:
            rows, rng = train[:_BOOSTED_ROWS], np.random.default_rng([self.seed, asked[0]])
            both = bins[np.append(rows, asked)]
            return boosted(both, y[rows], self.classes, weights[rows], uses, rng)

        return self._by_fold(predict, y, weights)

    def _grown(
        self, X: Array, y: Array, weights: Floats, rows: Ints, leaf: int, count: int = _TREES
    ) -> Any:
        """Trees on samples of these rows, one at a time."""
        kind = ExtraTreeClassifier if self.classes else ExtraTreeRegressor
        rng = np.random.default_rng([self.seed, rows.sum()])
        tried = math.ceil(min(0.4 * X.shape[1], 2 * math.sqrt(X.shape[1])))
        for seed in rng.integers(2**31, size=count):
            some = rng.choice(rows, min(len(rows), _TREE_ROWS), replace=False, shuffle=False)
            tree = kind(min_samples_leaf=leaf, max_features=tried, random_state=seed)
            with contained(Counter()):
                tree.fit(X[some], y[some], weights[some], check_input=False)
            yield tree

    def _crossed(self, model: Any, X: Any, y: Array, weights: Floats, most: int) -> Array:
        def predict(train: Ints, asked: Ints) -> Array:
            rows = train[:most]
            if not np.ptp(y[rows]):
                return self._guess(y[rows])
            fresh = type(model)(**model.get_params())
            fresh.fit(X[rows], y[rows], sample_weight=weights[rows])
            return _blockwise(partial(self._answer, fresh), X, asked)

        return self._by_fold(predict, y, weights)

    def _by_fold(self, predict: Callable[[Ints, Ints], Array], y: Array, weights: Floats) -> Array:
        found = np.empty((len(y), max(self.classes, 1)), np.float32 if self.classes else float)
        folds = self.folds

        def answer(fold: int) -> tuple[Ints, Array]:
            asked = np.flatnonzero(folds == fold)
            train = np.flatnonzero((folds != fold) & (weights > 0))
            with contained(Counter()), config_context(skip_parameter_validation=True):
                return asked, predict(train, asked) if len(train) else self._guess(y)

        for asked, answers in in_threads(answer, np.unique(folds), self.n_jobs):
            found[asked] = answers
        return found

    def _guess(self, y: Array) -> Array:
        return np.bincount(y, minlength=self.classes) / len(y) if self.classes else y.mean()

    def _answer(self, model: Any, X: Any, **options: Any) -> Array:
        if not self.classes:
            return model.predict(X, **options)[:, None]
        shares = np.zeros((X.shape[0], self.classes), np.float32)
        shares[:, model.classes_] = model.predict_proba(X, **options)
        return shares


class _KernelRidge:
    """Ridge regression on a Matérn kernel to some landmarks, once without each fold."""

    def __init__(
        self,
        landmarks: Array,
        sharpness: float,
        X: Array,
        outputs: Array,
        folds: Ints,
        n_jobs: int | None,
    ):
        self.landmarks, self.sharpness, self.mean = landmarks, sharpness, outputs.mean(axis=0)
        self.width = float(np.median(euclidean_distances(landmarks[:200]))) / sharpness or 1.0

        def part(fold: int) -> tuple[Array, Array, Array]:
            K = self._features(X[folds == fold]).astype(float)
            return K, outputs[folds == fold] - self.mean, K.T @ K

        parts = in_threads(part, range(2 * FOLDS), n_jobs)
        gram, moment = sum(own for *_, own in parts), sum(K.T @ Y for K, Y, _ in parts)
        prior = self._features(landmarks.astype(float)) + 1e-4 * np.eye(len(landmarks))

        def without(fold: int, penalty: float) -> tuple[Array, float]:
            K, Y, own = parts[fold]
            factor = np.linalg.cholesky(gram - own + penalty * prior)
            solved = linalg.cho_solve((factor.T, False), moment - K.T @ Y, check_finite=False)
            return solved.astype(self.mean.dtype), float(((K @ solved - Y) ** 2).sum())

        # A few folds tell the penalties apart.
        penalties = 0.003, 0.03, 0.3, 3, 30
        errors = in_threads(lambda p: without(0, p)[1] + without(1, p)[1], penalties, n_jobs)
        penalty = penalties[np.argmin(errors)]
        fits = in_threads(lambda fold: without(fold, penalty), range(2 * FOLDS), n_jobs)
        self.solutions, self.error = [fit[0] for fit in fits], sum(fit[1] for fit in fits)

    def __call__(self, X: Array, folds: Ints) -> Array:
        found = np.empty((len(X), len(self.mean)), self.mean.dtype)
        for fold, solved in enumerate(self.solutions):
            found[folds == fold] = self._features(X[folds == fold]) @ solved + self.mean
        return found

    def _features(self, X: Array) -> Array:
        """In the precision of `X`."""
        marks = self.landmarks.astype(X.dtype, copy=False)
        squares = (X * X).sum(axis=1)[:, None] + (marks * marks).sum(axis=1) - 2 * X @ marks.T
        reach = np.sqrt(squares.clip(min=0) * (3 / self.width**2))
        return (1 + reach) * np.exp(-reach)


def _blockwise(predict: Callable[[Any], Array], X: Any, rows: Ints) -> Array:
    return np.vstack([predict(X[some]) for some in row_blocks(X, rows)])


def _binned(X: Any, columns: Ints) -> Array:
    """These columns' bins, each with about as many rows."""
    found, every = np.empty((len(X), len(columns)), np.uint8), []
    for sample in X[:_KERNEL_ROWS][:, columns].T:
        edges = np.unique(sample)[:-1]
        if len(edges) >= _BINS:
            # Without the lowest value, which in a column of amounts may be most of the rows.
            edges = np.quantile(sample[sample > edges[0]], np.linspace(0, 1, _BINS)[:-1])
        every.append(edges)
    for rows in row_blocks(X):
        found[rows] = np.column_stack([*map(np.searchsorted, every, X[rows][:, columns].T)])
    return found


def _standardised(X: Any) -> Any:
    """In single precision. Flags stay 0 and 1."""

    def blocks() -> Iterator[Floats]:
        return (X[rows].astype(float) for rows in row_blocks(X))

    flags = np.all([((some == 0) | (some == 1)).all(axis=0) for some in blocks()], axis=0)
    centres = sum(some.sum(axis=0) for some in blocks()) / len(X) * ~flags
    peaks = divisors(np.max([np.abs(some - centres).max(axis=0) for some in blocks()], axis=0))
    squares = sum((((some - centres) / peaks) ** 2).sum(axis=0) for some in blocks())
    spreads = np.where(flags, 1, divisors(peaks * np.sqrt(squares / len(X))))
    return derived(X, lambda rows: ((X[rows] - centres) / spreads).astype(np.float32))
