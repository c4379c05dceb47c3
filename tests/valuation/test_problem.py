"""The problem, and the one way in which games are solved."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import apportion as ap
from apportion.data.table_encoding import TableEncoding
from apportion.explaining.game import FeatureGame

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


def test_explanations_take_a_closed_form_where_their_game_has_one(monkeypatch):
    class Additive:
        name, parts, cost = "additive", 1, 0.0

        def __init__(self, game, *_):
            self.game = game

        def part(self, index):
            worths = self.game.coalitions(np.vstack([np.zeros(3), np.eye(3)]).astype(bool))
            return np.concatenate([worths[:1], worths[1:] - worths[0]])

        def finish(self, total):
            return ap.Exact(total[1:], np.array([total[0], total.sum(axis=0)]))

    rows = rng.normal(size=(9, 3))
    enumerated = ap.explain(lambda some: some @ [1, 2, 3], rows[:2], rows)
    monkeypatch.setattr(FeatureGame, "closed_form", lambda *given: Additive(*given))
    found = ap.explain(lambda some: some @ [1, 2, 3], rows[:2], rows)
    assert (found.method, found.stopped) == ("additive", "exact")
    assert repr(replace(found, method="exact")) == repr(enumerated)
    assert found.values == pytest.approx(enumerated.values)
