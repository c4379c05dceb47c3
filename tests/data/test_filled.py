"""The encoding tells which cells it filled."""

import numpy as np
import pandas as pd
import pytest

from apportion.data.prepare import fit_encoding


@pytest.mark.parametrize("takes", ["encoded", "numbers"])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("towns", [3, 300])  # the second makes the rows sparse
def test_filled_cells_are_the_gaps(takes, scale, towns):
    rng, count = np.random.default_rng(0), 900
    whole = pd.DataFrame(
        {
            "town": [f"town {at % towns}" for at in range(count)],
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 999, count), "h"),
            "constant": 1.0,
            "mostly zero": rng.normal(size=count) * (rng.random(count) < 0.3),
            "size": pd.Categorical(rng.choice(list("sml"), count), list("sml"), ordered=True),
            "age": rng.normal(size=count),
        }
    )
    gaps = (rng.random(whole.shape) < 0.1) & [True, True, False, True, True, False]
    encoding = fit_encoding(whole.mask(gaps), scale=scale, takes=takes)
    assert encoding.filled(encoding.transform(whole)) == {}

    gaps[:3, 5] = True  # later rows may have gaps where the first had none
    found = encoding.filled(encoding.transform(whole.mask(gaps)))
    assert sorted(found) == [0, 1, 3, 4, 5]
    assert all(np.array_equal(rows, gaps[:, column]) for column, rows in found.items())
