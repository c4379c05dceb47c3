"""Payouts in a market with a cheat: what each trick earns, and whether intervals hold.

    python -m benchmarks.market --data FOLDER

FOLDER holds `adult.csv.gz`, and in `benchmark/` the other tables as Parquet.
"""

from functools import cache
from itertools import product, starmap
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.datasets import make_friedman1

import apportion as ap
from apportion.data.prepare import fit_encoding
from apportion.neighbours.graph import nearest_rows
from benchmarks.harness import run_sections, table

#: Each owner's rows a month, and its share of flipped labels. The first owner cheats.
SIZES = (300, 800, 500, 400, 300, 200, 200, 100)
FLIPPED = (0, 0, 0.05, 0.1, 0.4, 0, 0.2, 0)
TEST_ROWS, SEEDS, SHELLS = 2000, range(5), 30
TABLES = {"adult": "income", "fried": "target", "magic": "target"}
TINY, HEAVY = 0.01, 0.5  #: the length of the noise on a copy, relative to the rows' spacing


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    owner: np.ndarray  #: 0 for the cheat, and below 0 for its shells
    month: np.ndarray

    def take(self, which):
        return Rows(*(part[which] for part in self))

    def plus(self, X, y):
        """With more rows of the cheat's, in the last month."""
        more = X, y, np.zeros(len(y), int), np.full(len(y), self.month.max())
        return Rows(*map(np.concatenate, zip(self, more, strict=True)))


@cache
def encoded(folder, name, label):
    """A table's features as the default model reads them, and its labels from 0."""
    if name == "adult":
        frame = pd.read_csv(folder / "adult.csv.gz").drop(columns="split")
        frame[label] = frame[label].str.rstrip(".")
    else:
        frame = pd.read_parquet(folder / "benchmark" / f"{name}.parquet")
    X = frame.drop(columns=label)
    return fit_encoding(X).transform(X), pd.factorize(frame[label])[0]


class Market:
    """Honest owners over some months, a buyer's test rows, and rows to spare."""

    def __init__(self, X, y, months, seed):
        self.rng = rng = np.random.default_rng(seed)
        order, owner = rng.permutation(len(y)), np.tile(np.repeat(range(len(SIZES)), SIZES), months)
        test, rows, spare = np.split(order, [TEST_ROWS, TEST_ROWS + len(owner)])
        self.test, self.spare, self.classes = (X[test], y[test]), (X[spare], y[spare]), y.max() + 1
        flips = rng.random(len(rows)) < np.array(FLIPPED)[owner]
        labels = (y[rows] + flips * rng.integers(1, self.classes, len(rows))) % self.classes
        self.rows = Rows(X[rows], labels, owner, np.arange(len(rows)) // sum(SIZES))
        self.spacing = np.median(nearest_rows(X[rows[: sum(SIZES)]], 1).distances)
        self.last = self.rows.month == months - 1

    def noisy(self, X, y, size):
        noise = self.rng.normal(size=X.shape) * size * self.spacing / np.sqrt(X.shape[1])
        return self.rows.plus(X + noise, y)

    def copies(self, which, size, times=1):
        return self.noisy(*self.rows.take(np.tile(which, times))[:2], size)

    def tricks(self):
        """The rows that are submitted under each trick."""
        rows, rng, (X, y) = self.rows, self.rng, self.spare
        own, rival = (np.flatnonzero(self.last & (rows.owner == one)) for one in (0, 1))
        yield "own rows 4 more times, tiny noise", self.copies(own, TINY, 4)
        yield "a rival's 800 rows, tiny noise", self.copies(rival, TINY)
        if rows.month.any():
            old = rng.permutation(sum(SIZES))[:800]
            yield "800 of last month's rows, tiny noise", self.copies(old, TINY)
            edited = rows.X[old].copy()
            edited[:, 0] = rng.permutation(edited[:, 0])
            yield "800 of last month's rows, one cell changed", rows.plus(edited, rows.y[old])
        junk = X[rng.permutation(len(y))[:1000]]
        yield (
            "1,000 rows with the majority label",
            rows.plus(junk, [np.bincount(y).argmax()] * 1000),
        )
        yield (
            "1,000 rows with random labels",
            rows.plus(junk, rng.integers(self.classes, size=1000)),
        )
        yield "200 fresh rows (no trick)", rows.plus(X[:200], y[:200])
        yield "200 test rows, tiny noise", self.noisy(*(part[:200] for part in self.test), TINY)
        shells = rows.owner.copy()
        shells[own] = -(np.arange(len(own)) % SHELLS)
        yield f"{SHELLS} shells", rows._replace(owner=shells)
        yield "own rows 4 more times, heavy noise", self.copies(own, HEAVY, 4)
        if rows.month.any():
            yield "800 of last month's rows, heavy noise", self.copies(old, HEAVY)
        yield "200 test rows, heavy noise", self.noisy(*(part[:200] for part in self.test), HEAVY)

    def pay(self, rows, test=None):
        """The statement for the last month, of a pot of 100."""
        return ap.pay(
            rows.X, rows.y, *(test or self.test), owners=rows.owner, amount=100,
            tiers=rows.month, only_tiers=[rows.month.max()],
        )  # fmt: skip


def markets(folder):
    """Each table in each month, with a market for each seed."""
    for name, label in TABLES.items():
        for months in 1, 2:
            X, y = encoded(folder, name, label)
            yield f"{name} {months}", [Market(X, y, months, seed) for seed in SEEDS]


def cheats(arguments):
    """The cheat's pay as a multiple of its honest pay, by table and month, over five seeds."""
    columns, honest = {}, {}
    for name, seeded in markets(arguments.data):
        plain, pay = [market.pay(market.rows).to_frame() for market in seeded], {}
        for market in seeded:
            for trick, rows in market.tricks():
                statement = market.pay(rows)
                pay.setdefault(trick, []).append(statement.shares[statement.owners <= 0].sum())
        due = np.mean([frame.share[0] for frame in plain])
        columns[name] = {trick: f"{np.mean(shares) / due:.2f}" for trick, shares in pay.items()}
        shares, clean = np.mean([frame.share for frame in plain], axis=0), np.equal(FLIPPED, 0)
        per_row = [
            1000 * shares[some].sum() / np.sum(SIZES, where=some) for some in (clean, ~clean)
        ]
        honest[name] = [f"{share:.1%}" for share in (due, max(1 - shares.sum(), 0), *per_row)]
    tricks = max(columns.values(), key=len)
    table(
        ["The cheat adds", *columns], ([t, *(c.get(t) for c in columns.values())] for t in tricks)
    )
    print()
    lines = "The first owner's share", "Unpaid", "For 1,000 clean rows", "For 1,000 noisy rows"
    table(["With no cheat", *honest], zip(lines, *honest.values(), strict=True))


def junk(arguments):
    """The share of 1,200 blindly labelled rows in shells, beside four owners of 200 honest ones."""

    def share(seed, accuracy, by_class, one_label):
        rng, shell = np.random.default_rng(seed), np.arange(1200) % SHELLS
        y = 1 * (rng.random(2600) < 0.3)
        X = rng.normal(size=(2600, 6)) + np.outer(y, [2 * ndtri(accuracy), 0, 0, 0, 0, 0])
        honest = 2 * y[:800] + np.arange(800) % 2 if by_class else np.arange(800) % 4
        labels = np.append(y[:800], shell % 2 if one_label else rng.permutation(y[800:2000]))
        owners = np.append(honest, -1 - shell)
        statement = ap.pay(X[:2000], labels, X[2000:], y[2000:], owners=owners, amount=100)
        return statement.shares[statement.owners < 0].sum()

    def measured(*setting):
        shares = [share(seed, *setting) for seed in range(100, 120)]
        return *setting, f"{np.mean(shares):.1%}", f"{max(shares):.1%}"

    header = ["Best balanced accuracy", "Owners by class", "One label a shell", "Mean", "Most"]
    table(header, starmap(measured, product((0.6, 0.75, 0.9), (False, True), (False, True))))


def coverage(arguments):
    """How often a 95% interval from 500 test rows holds the amount from 20,000 others."""

    # The other tables have too few rows, so Friedman's are drawn afresh.
    X, target = make_friedman1(35_000, noise=1, random_state=0)
    tables = {
        "adult": encoded(arguments.data, "adult", TABLES["adult"]),
        "Friedman": (X, 1 * (target > target.mean())),
    }

    def measured(name, months):
        held, paid = [], []
        for market in (Market(*tables[name], months, seed) for seed in SEEDS[:3]):
            due = market.pay(market.rows, [part[:20_000] for part in market.spare]).amounts
            for some in np.split(np.arange(-5000, 0), 10):
                found = market.pay(market.rows, [part[some] for part in market.spare])
                held.extend((found.low <= due) & (due <= found.high))
                paid.extend(due > 0)
        shares = (f"{np.mean(held, where=some):.1%}" for some in (True, paid))
        return name, months, len(held), *shares

    header = ["Table", "Month", "Intervals", "Hold it", "Where it is above 0"]
    table(header, starmap(measured, product(tables, (1, 2))))


def annotators(arguments):
    """Pay per row of 44 annotators of music, against their true accuracy."""
    frame = pd.read_parquet(arguments.data / "benchmark" / "noisy_music_annotators.parquet")
    train, test = (frame[frame.split == part] for part in ("train", "test"))
    features = frame.columns.drop(["label", "true_label", "split", "annotator", "item"])
    found = ap.pay(
        train[features], train.label, test[features], test.label, owners=train.annotator,
        amount=10_000, pay_copies=True,
    ).to_frame()  # fmt: skip
    found["accuracy"] = (train.label == train.true_label).groupby(train.annotator).mean()
    found["per_row"] = found.amount.astype(float) / found.rows

    def ranked(least):
        some = found[found.rows >= least]
        agreement = some.per_row.corr(some.accuracy, method="spearman")
        return least, len(some), int((some.amount > 0).sum()), agreement

    table(["With at least, answers", "Annotators", "Paid", "Spearman"], map(ranked, (1, 20, 50)))
    print()
    quarters = found.groupby(pd.qcut(found.accuracy, 4, precision=2), observed=True)
    lines = ((n, int(q.rows.sum()), float(q.amount.sum()) / q.rows.sum()) for n, q in quarters)
    table(["Accuracy", "Answers", "Pay per answer"], lines)


if __name__ == "__main__":
    run_sections(__doc__, cheats, junk, coverage, annotators)
