"""The problem, and the one way in which games are solved."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import apportion as ap
from apportion.data.table_encoding import TableEncoding

rng = np.random.default_rng(0)
X = pd.DataFrame({"size": rng.normal(size=160), "kind": rng.choice(list("abc"), 160)})
y = (X["size"] > 0) ^ (np.arange(160) % 9 == 0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"groups": np.arange(100) % 4},
        {"X_test": X[100:], "y_test": y[100:], "model": GaussianNB(), "budget": 1000},
    ],
)
def test_pruning_encodes_each_table_once(options, monkeypatch):
    lengths, keyed = [], TableEncoding.keyed

    def counted(self, table, *part):
        lengths.append(table.shape[0])
        return keyed(self, table, *part)

    monkeypatch.setattr(TableEncoding, "keyed", counted)
    assert ap.prune(X[:100], y[:100], **options).evidence is not None
    assert lengths == [100, 60][: 1 + ("X_test" in options)]
