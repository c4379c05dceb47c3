import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from apportion import value_data
from apportion.core import storage
from apportion.data.prepare import fit_encoding, restore_encoding


def with_cells(column, *cells):
    column = column.copy()
    column[: len(cells)] = cells
    return column


def as_days(z):
    return np.datetime64("2020-01-01", "s") + (300 * z).astype("m8[D]")


SPOILT = {
    "placeholder": lambda z: with_cells(z, 99999999),
    "placeholders": lambda z: with_cells(z, 99999999, -9999, 99999999, 999999),
    "outliers": lambda z: with_cells(z, 123456 * z[0], 654321 * z[1]),
    "date": lambda z: with_cells(as_days(z), np.datetime64("9999-12-31T23:59:59")),
    "log-normal": lambda z: np.exp(2.5 * z),
    "both": lambda z: with_cells(-np.exp(2.5 * z), 1e12),
}


def flips_found(spoil, rows, seed, convert=lambda X: X, **options):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows + 100, 3)), columns=["a", "b", "c"])
    flipped = np.arange(len(X)) % 10 == 9
    flipped[rows:] = False
    y = (X["a"] > 0).to_numpy() ^ flipped
    X = convert(X.assign(a=spoil(X["a"].to_numpy())))
    result = value_data(X[:rows], y[:rows], X[rows:], y[rows:], **options)
    return roc_auc_score(flipped[:rows], -result.values), " ".join(result.notes)


@pytest.mark.parametrize("kind", SPOILT)
@pytest.mark.parametrize(("rows", "seeds"), [(50, 8), (600, 1)])
def test_flipped_labels_are_found_as_in_the_clean_table(kind, rows, seeds):
    clean = [flips_found(lambda z: z, rows, seed)[0] for seed in range(seeds)]
    found, notes = zip(*(flips_found(SPOILT[kind], rows, s) for s in range(seeds)), strict=True)
    assert np.mean(found) > np.mean(clean) - 0.02
    assert all("column 'a'" in note for note in notes)


@pytest.mark.parametrize("kind", ["placeholders", "log-normal"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_matrices_that_are_scaled(kind, convert):
    found, notes = flips_found(SPOILT[kind], 600, 0, convert, scale=True)
    assert found > flips_found(lambda z: z, 600, 0)[0] - 0.02
    assert "column 0" in notes


@pytest.mark.parametrize("rows", [50, 3000])
def test_other_columns_are_only_standardised(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a normal": rng.normal(size=rows),
            "b waits": rng.exponential(size=rows),
            "c rare": np.arange(rows) == 7,
            "d mostly zero": (np.arange(rows) % 12 == 0) * rng.normal(1000, 10, rows),
            "e counts": rng.poisson(0.2, rows),
            "f rounded": with_cells(np.resize([0.3, 0.1 + 0.2], rows), 1, 1),
            "g spoilt": with_cells(rng.normal(size=rows), 99999999, 12345),
        }
    )
    found = fit_encoding(X).transform(X)
    np.testing.assert_allclose(found[:, :-1], StandardScaler().fit_transform(X)[:, :-1], atol=1e-9)
    assert found[2:, -1].std() > 0.7


@pytest.mark.parametrize("ordinary", [[0, 1], [0] * 19 + [1], [1, 2, 3, 4, 5]])
@pytest.mark.parametrize("placeholders", [1, 30])
def test_a_placeholder_among_few_values(ordinary, placeholders):
    X = {"a": with_cells(np.resize(ordinary, 200), *[99999999] * placeholders), "b": np.ones(200)}
    X["a"][0] = -9999
    levels = np.unique(fit_encoding(X).transform(X)[placeholders:, 0])
    assert len(levels) == len(set(ordinary))
    assert np.diff(levels).min() > 0.5


def test_a_far_cell_stays_the_largest_unless_it_is_a_placeholder():
    X = {"a": with_cells(np.linspace(-1, 1, 52), 99999999, 12345)}
    found = fit_encoding(X).transform(X).ravel()
    assert found[0] == pytest.approx(np.median(found[2:]))
    assert found[2:].max() < found[1] < 4


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray, sparse.csr_array])
def test_later_tiers_and_storage_change_nothing(tmp_path, convert):
    z = np.random.default_rng(0).normal(size=(3, 300))
    X = np.column_stack([SPOILT["placeholders"](z[0]), SPOILT["log-normal"](z[1]), z[2]])
    X[200:] *= 1e9
    alone = fit_encoding(convert(X[:200]), scale=True)
    both = fit_encoding(convert(X), first_tier=np.arange(200), scale=True)
    storage.save(tmp_path / "e.npz", "encoding", 1, storage.to_state(both))
    again = restore_encoding(storage.load(tmp_path / "e.npz", "encoding", 1))
    assert len(again.notes) == 3
    assert not (again.transform(convert(X))[:200] != alone.transform(convert(X[:200]))).sum()


def test_an_encoding_stored_without_caps_has_none():
    measure = {"name": "a", "kind": "numbers", "centre": 1.0, "spread": 2.0}
    features = [("Measure", measure), ("Measure", measure | {"name": "b"})]
    table = {"columns": ("b", "a"), "features": features, "scale": True, "notes": ()}
    assert restore_encoding(table).transform({"a": [2e9 + 1], "b": [3]}).tolist() == [[1e9, 1]]
    matrix = {"columns": 1, "sparse": False, "centres": np.ones(1), "spreads": np.full(1, 2.0)}
    assert restore_encoding(matrix).transform([[2e9 + 1]]).tolist() == [[1e9]]


def test_a_linear_model_keeps_its_line_and_loses_only_placeholders():
    z = np.random.default_rng(0).normal(size=(2, 300))
    X = pd.DataFrame({"a": np.exp(2.5 * z[0]), "b": with_cells(z[1], 99999999, np.nan)})
    y, features = X["a"] + z[1], fit_encoding(X, takes="numbers").transform(X)
    assert LinearRegression().fit(features[2:], y[2:]).score(features[2:], y[2:]) > 1 - 1e-12
    assert features[2:, 1].std() > 0.9
    assert "logarithmic" in fit_encoding(X, takes="distances").notes[-1]
    assert fit_encoding(X, scale=False).transform(X).max() == 99999999
