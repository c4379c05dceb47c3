"""Generated inputs, as files. Each has a training part and a test part."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

LABEL, ROLES = "label", ("tier", "owner")
WRONG = 0.05  #: the share of training labels that are drawn at random


@dataclass(frozen=True)
class Workload:
    make: Callable
    rows: int
    tests: int
    features: int
    options: dict = field(default_factory=dict)
    model: Callable | None = None  #: makes an estimator, which is fitted before any clock starts

    def __str__(self):
        sizes = self.rows, self.tests, self.features
        return "\N{MULTIPLICATION SIGN}".join(f"{size:,}" for size in sizes if size)

    def tiny(self):
        return replace(self, rows=min(self.rows, 200), tests=min(self.tests, 30))

    def write(self, folder):
        self.make(folder, self.rows, self.tests, self.features, **self.options)
        if self.model:
            data = Data(folder)
            model = self.model().fit(np.asarray(data.X), data.y)
            (folder / "model.pickle").write_bytes(pickle.dumps(model))
            if hasattr(model, "booster_"):
                model.booster_.save_model(folder / "model.txt")


def of(make, rows, tests, features, model=None, **options):
    return Workload(make, rows, tests, features, options, model)


def _clusters(rows, tests, features, classes, dtype=np.float64):
    """Overlapping classes: the features, the labels and the true ones."""
    rng = np.random.default_rng(1)
    truth = rng.permutation(np.arange(rows + tests) % classes)
    X = rng.standard_normal((len(truth), features), dtype=dtype)
    X += (rng.standard_normal((classes, features)) * 2.5 / features**0.5).astype(dtype)[truth]
    y, wrong = truth.copy(), rng.choice(rows, int(WRONG * rows))
    y[wrong] = rng.integers(classes, size=len(wrong))
    return X, y, truth


def _save(folder, rows, **arrays):
    tests = {f"{name}_test": array[rows:] for name, array in arrays.items() if len(array) > rows}
    np.savez(folder / "data.npz", **{name: array[:rows] for name, array in arrays.items()}, **tests)


def _save_tables(folder, rows, columns, suffix="csv", **roles):
    import pyarrow as pa
    from pyarrow import csv, parquet

    write, whole = csv.write_csv if suffix == "csv" else parquet.write_table, pa.table(columns)
    train, rng = whole[:rows], np.random.default_rng(2)
    for role, count in roles.items():
        train = train.append_column(role, [rng.permutation(rows) % min(count, rows // 4)])
    write(train, folder / f"train.{suffix}")
    write(whole[rows:], folder / f"test.{suffix}")


def arrays(folder, rows, tests, features, classes=10, dtype=np.float64):
    X, y, _ = _clusters(rows, tests, features, classes, dtype)
    _save(folder, rows, X=X, y=y)


def many_clusters(folder, rows, *_):
    from benchmarks.millions import clusters

    X, y, flipped = clusters(rows)
    np.savez(folder / "data.npz", X=X, y=y)
    np.save(folder / "flipped.npy", flipped)


def distances(folder, rows, tests, _):
    """From each test row to the training rows."""
    from sklearn.metrics import pairwise_distances

    X, y, _ = _clusters(rows, tests, 20, 10)
    between = pairwise_distances(X[rows:], X[:rows])
    np.savez(folder / "data.npz", y=y[:rows], X_test=between, y_test=y[rows:])


def table(folder, rows, tests, features, levels=(), classes=3, **roles):
    """CSV with a column of categories for each count of `levels`. The others hold numbers."""
    X, y, truth = _clusters(rows, tests, features - len(levels), classes or 3)
    columns, rng = {f"x{at}": x for at, x in enumerate(X.round(4).T)}, np.random.default_rng(3)
    for at, size in enumerate(levels):
        drawn = (size ** rng.random(len(y)) + truth).astype(int) % size
        columns[f"c{at}"] = np.char.add("level ", drawn.astype(str))
    columns[LABEL] = y if classes else (X[:, :3].sum(axis=1) + 3 * y).round(4)
    _save_tables(folder, rows, columns, **roles)


def decided(folder, rows, tests, features):
    """A table, and a queue that decides on a twentieth of its rows."""
    import pandas as pd

    table(folder, rows, tests, features)
    queue = pd.read_csv(folder / "train.csv").sample(rows // 20, random_state=0)
    decisions = np.resize(["drop", "keep", "relabel"], len(queue))
    queue = queue.assign(suggested_label=(queue[LABEL] + 1) % 3, decision=decisions)
    queue = queue.assign(id=queue.index, line=queue.index + 2)  # for the library, and the command
    queue.to_csv(folder / "queue.csv", index=False)


def vectors(folder, rows, tests, features):
    """Parquet with one column of embeddings."""
    X, y, _ = _clusters(rows, tests, features, 10, np.float32)
    _save_tables(folder, rows, {"vector": list(X), LABEL: y}, "parquet")


def text(folder, rows, tests, length, words=20_000):
    """Texts of so many words, which follow Zipf's law in an order that depends on the class."""
    rng, (_, y, truth) = np.random.default_rng(4), _clusters(rows, tests, 1, 5)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabulary = np.array(
        ["".join(rng.choice(letters, size)) for size in rng.integers(2, 9, words)]
    )
    used = (words ** rng.random((len(y), length))).astype(int)
    used = (used + (rng.random(used.shape) < 0.2) * 1000 * truth[:, None]) % words
    _save_tables(folder, rows, {"text": list(map(" ".join, vocabulary[used])), LABEL: y})


def images(folder, rows, tests, pixels):
    """Square PNG files, in a subfolder for each class."""
    from PIL import Image

    X, y, _ = _clusters(rows, tests, pixels, 10)
    squares = (128 + 30 * X).clip(0, 255).astype(np.uint8).reshape(len(y), int(pixels**0.5), -1)
    for row, label in enumerate(y):
        home = folder / ("train" if row < rows else "test") / str(label)
        home.mkdir(parents=True, exist_ok=True)
        Image.fromarray(squares[row]).save(home / f"{row}.png")


def nothing(*_):
    """For a command that reads no file."""


class Data:
    """A workload, read back as a user of pandas or NumPy would."""

    X = X_test = y_test = None

    def __init__(self, folder: Path):
        self.folder = folder
        for path in folder.glob("data.npz"):
            vars(self).update(np.load(path))
        for path in folder.glob("model.pickle"):
            self.model = pickle.loads(path.read_bytes())
        for path in folder.glob("train*"):
            self.X, self.y = _read(path)
            self.X_test, self.y_test = _read(path.with_stem("test"))
            vars(self).update({r: self.X.pop(r).to_numpy() for r in ROLES if r in self.X})

    @property
    def rows(self):
        return self.X, self.y, self.X_test, self.y_test


def _read(path):
    import pandas as pd

    if path.is_dir():
        files = sorted(path.glob("*/*.png"))
        labels = np.array([int(file.parent.name) for file in files])
        return pd.DataFrame({"image": list(map(str, files))}), labels
    X = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    return X, X.pop(LABEL).to_numpy()
