import dataclasses

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import apportion as ap


@pytest.fixture
def homes():
    rng = np.random.default_rng(0)
    dear = np.arange(80) % 2
    frame = pd.DataFrame(
        {
            "name": [f"home {i}" for i in range(80)],
            "size": (60 + 40 * dear + rng.normal(0, 5, 80)).round(1),
            "town": np.where(dear, "$Ely$", "Ayr"),
            "built": pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(0, 999, 80), "D"),
            "dear": dear,
        }
    )
    frame.loc[7, "town"] = "Ayr"
    return frame


def valued(homes, **options):
    X, y = homes.set_index("name").drop(columns="dear"), homes.dear.to_numpy()
    return ap.value_cells(X[:60], y[:60], X[60:], y[60:], **options)


def test_the_wrong_cell_is_listed_with_its_content(homes):
    result = valued(homes)
    worst = result.suspicious(3).iloc[0]
    assert (worst.id, worst.column, worst.content) == ("home 7", "town", "Ayr")
    assert result.to_frame().value["home 7", "town"] == worst.value == result.values[7, 1]
    assert "['home 7', 'town'] = 'Ayr'" in repr(result)


def test_skipped_tiers_are_never_suspicious(homes):
    result = valued(homes, tiers=np.arange(60) // 50, only_tiers=[1])
    assert np.isnan(result.values[:50]).all()
    assert result.suspicious(1_000).tier.tolist() == [1] * 30
    assert ap.plots.heatmap(result, ax=Figure().subplots()).images[0].get_array().shape == (10, 3)


@pytest.mark.parametrize("options", [{}, {"column_groups": {"where": ["town", "built"]}}])
def test_a_result_is_frozen_and_survives_a_file(homes, tmp_path, options):
    result = valued(homes, **options)
    result.save(tmp_path / "cells.npz")
    loaded = ap.load(tmp_path / "cells.npz")
    assert repr(loaded) == repr(result)
    pd.testing.assert_frame_equal(loaded.suspicious(180), result.suspicious(180))
    with pytest.raises(ValueError, match="read-only"):
        loaded.values[0, 0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        loaded.values = None


def test_a_heat_map_of_a_large_table_shows_its_lowest_cells(homes):
    result = valued(homes)
    ax = ap.plots.heatmap(result, rows=5, columns=2, ax=Figure().subplots())
    assert ax.images[0].get_array()[0, 0] == result.values.min()
    assert (ax.get_yticklabels()[0].get_text(), ax.get_xticklabels()[0].get_text()) == (
        "home 7",
        "town",
    )
    assert ax.get_title().startswith("The 5 of 60 rows and 2 of 3 columns")


CELLS = "cells train.csv --label dear --id name"


@pytest.fixture
def folder(homes, tmp_path, command):
    homes[:60].to_csv("train.csv", index=False)
    homes[60:].to_csv("test.csv", index=False)
    return tmp_path


def test_the_command_writes_the_librarys_values(homes, folder, command):
    shown = command(f"{CELLS} --test test.csv --out cells.csv --plot cells.png --show 1")
    written = pd.read_csv("cells.csv")
    assert list(written) == ["name", "column", "value", "stderr"]
    assert written.value.to_numpy() == pytest.approx(valued(homes).values.ravel())
    assert (folder / "cells.png").read_bytes().startswith(b"\x89PNG")
    assert "home 7  town    Ayr" in shown


def test_the_command_joins_columns_and_needs_no_test_set(folder, command):
    command(f"{CELLS} --together town,built --out cells.npz")
    assert ap.load("cells.npz").columns.tolist() == ["size", "town + built"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--out train.csv", "would replace"), ("--together town,x", "'x'"), ("--show 0", "--show 0")],
)
def test_the_command_refuses(folder, command, flags, message):
    assert message in command(f"{CELLS} {flags}", 1)
