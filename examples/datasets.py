"""The paper's three samples of each data set, and held-out rows that it never used.

docs/paper.md credits the data. The folder must hold these files, for N = 1, 2 and 3. Each `X_*`
has integer labels `y_*`, and what is drawn has the seed N - 1.

adult.csv.gz
    UCI's training rows, then its test rows, with a header, the label in `income`, `?` for unknowns
    and no blanks after commas.
adult_sampleN.npz
    `X_train` (1000, 14), `X_aug` (600, 14), `X_test` (500, 14), `feature_names`, and `rows_train`
    and `rows_test`, which are row numbers in the CSV from 0. Rows with `?` and duplicates are
    dropped, and text is coded alphabetically. 800 + 200 training and 400 + 100 test rows are each
    scaled to run from 0 to 1. Borderline-SMOTE has 3 neighbours.
mnist_test10k.npz
    MNIST's test set: `X` (10000, 784) as uint8, and `y`.
mnist_sampleN.npz
    `X_train`, `X_aug` and `X_test` (500, 784) as uint8, and `aug_params` (500, 4). The authors'
    augmented files are empty, so each of their training images is transformed anew: by up to 45
    degrees, a scale of 0.9 to 1.1, and horizontal and vertical shifts of up to 0.0625 of the width.
omniglot_sampleN.npz
    The authors' `X_train`, `X_aug`, `X_test` (their validation set) and `X_heldout`, all
    (100, 784), from 0 to 1.
traffic.csv.gz
    The UCI file as it is.
traffic_splitN.npz
    `X_jul_train`, `X_jul_test` and the same for `aug` and `sep`, with 27 columns, and
    `feature_names`. Each month of 2013 is split 70/30 within each class; the label is a volume of
    3,500 or more. Temperature, rain, snow, cloud and hour are scaled from 0 to 1 within each month;
    holiday and weather are one-hot.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

SAMPLES = (1, 2, 3)
MONTHS = {"jul": "July", "aug": "August", "sep": "September"}
HELDOUT_YEAR = 2015  # the paper uses every row of its months of 2013; 2014 has no September


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray

    def take(self, which) -> Rows:
        return Rows(self.X[which], self.y[which])


def joined(*parts: Rows) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


class Sample(NamedTuple):
    """Training rows in two tiers, the test rows that value them, and rows that play no part."""

    earlier: Rows
    later: Rows
    test: Rows
    heldout: Rows

    @property
    def train(self) -> Rows:
        return joined(self.earlier, self.later)

    @property
    def tiers(self) -> np.ndarray:
        return np.repeat([0, 1], [len(self.earlier.y), len(self.later.y)])

    @property
    def scored_on(self) -> dict[str, Rows]:
        return {"test": self.test, "held-out": self.heldout}


class Month(NamedTuple):
    train: Rows
    test: Rows
    heldout: Rows


def adult(folder: Path, number: int) -> Sample:
    """Held out: 2,000 unused people, with the test rows' class shares, coding and scale."""
    stored = _arrays(folder / f"adult_sample{number}.npz")
    people = pd.read_csv(folder / "adult.csv.gz", na_values="?").dropna().drop_duplicates()
    people["income"] = people.income.str.startswith(">").astype(int)
    features = people[stored["feature_names"]].copy()
    for name in features.select_dtypes(exclude="number"):
        features[name] = pd.factorize(features[name], sort=True)[0]
    features = _scaled(features, like=features.loc[stored["rows_test"]])
    unused = ~people.index.isin([*stored["rows_train"], *stored["rows_test"]])
    pool = Rows(features.to_numpy(), people.income.to_numpy()).take(unused)
    test = _rows(stored, "test")
    return Sample(_rows(stored, "train"), _rows(stored, "aug"), test, _draw(pool, test, number))


def mnist(folder: Path, number: int) -> Sample:
    """Held out: 2,000 images of MNIST's test set that are not among the sample's."""
    stored = _arrays(folder / f"mnist_sample{number}.npz")
    everything = _arrays(folder / "mnist_test10k.npz")
    used = {image.tobytes() for image in stored["X_test"]}
    unused = np.array([image.tobytes() not in used for image in everything["X"]])
    pool = Rows(everything["X"].astype(float), everything["y"]).take(unused)
    test = _rows(stored, "test")
    return Sample(_rows(stored, "train"), _rows(stored, "aug"), test, _draw(pool, test, number))


def mnist_transformations(folder: Path, number: int) -> pd.DataFrame:
    """How each augmented image was made."""
    settings = _arrays(folder / f"mnist_sample{number}.npz")["aug_params"]
    return pd.DataFrame(settings, columns=["angle", "scale", "horizontal shift", "vertical shift"])


def omniglot(folder: Path, number: int) -> Sample:
    """Held out: 100 further images that the paper's authors set aside."""
    stored = _arrays(folder / f"omniglot_sample{number}.npz")
    return Sample(*(_rows(stored, part) for part in ("train", "aug", "test", "heldout")))


def traffic(folder: Path, number: int) -> list[Month]:
    """July to September. Held out: the same months of another year, prepared in the same way."""
    stored = _arrays(folder / f"traffic_split{number}.npz")
    hours = pd.read_csv(folder / "traffic.csv.gz", keep_default_na=False, parse_dates=["date_time"])
    hours = hours[hours.date_time.dt.year == HELDOUT_YEAR]
    months = []
    for key, name in MONTHS.items():
        month = hours[hours.date_time.dt.month_name() == name]
        numbers = month[["temp", "rain_1h", "snow_1h", "clouds_all"]]
        numbers = numbers.assign(hour=month.date_time.dt.hour)
        features = _scaled(numbers, like=numbers).join(
            pd.get_dummies(month[["holiday", "weather_main"]])
        )
        X = features.reindex(columns=stored["feature_names"], fill_value=0).to_numpy(float)
        heldout = Rows(X, (month.traffic_volume >= 3500).to_numpy(int))
        months.append(Month(_rows(stored, f"{key}_train"), _rows(stored, f"{key}_test"), heldout))
    return months


def _arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as stored:
        return dict(stored)


def _rows(stored: dict[str, np.ndarray], part: str) -> Rows:
    return Rows(stored[f"X_{part}"].astype(float), stored[f"y_{part}"])


def _scaled(table: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    return (table - like.min()) / (like.max() - like.min()).replace(0, 1)


def _draw(pool: Rows, test: Rows, seed: int) -> Rows:
    """Four rows of the pool for each test row, of the same class."""
    rng = np.random.default_rng(seed)
    chosen = [
        rng.choice(np.flatnonzero(pool.y == label), 4 * count, replace=False)
        for label, count in zip(*np.unique(test.y, return_counts=True), strict=True)
    ]
    return pool.take(np.concatenate(chosen))
