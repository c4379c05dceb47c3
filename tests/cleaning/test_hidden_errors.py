"""Columns that follow the wrong labels are named, and strong honest ones are not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import apportion as ap
from apportion.cleaning.evidence import Trial
from apportion.cleaning.review import review_of
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem

pytestmark = pytest.mark.slow

rng = np.random.default_rng(5)
TRUTH, draw, noise = rng.integers(3, size=400), rng.random(400), rng.normal(size=400)
X = pd.DataFrame(rng.normal(size=(400, 3)) + 3.5 * np.eye(3)[TRUTH], columns=list("abc"))
Y = (TRUTH + (draw < 0.1) * rng.integers(1, 3, 400)) % 3
PLACE = np.argsort(np.argsort(Y, kind="stable"))  # of each row, in a file sorted by label


def named(features, y):
    notes = ap.review(features, y, holdout=0, n_jobs=1).notes
    return [note.split()[1] for note in notes if "Unless it is known before" in note]


@pytest.mark.parametrize(
    "leak",
    [
        Y + 0.15 * noise,
        np.array(["open", "won", "lost", None])[np.where(noise > 2, 3, Y)],
        5000 + 3 * PLACE,
        pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * PLACE, "h"),
        Y,
    ],
    ids=["number", "category", "ticket", "time", "exact"],
)
def test_a_column_that_follows_the_wrong_labels_is_named_once(leak):
    assert named(X.assign(leak=leak), Y) == ["'leak'"]


def test_an_honest_feature_beside_a_leak_is_not_named():
    y = np.where(draw < 0.05, Y, TRUTH)
    both = X.assign(honest=TRUTH + 0.1 * noise, leak=y + 0.1 * noise[::-1])
    assert named(both.to_numpy(), y) == ["4"]


@pytest.mark.parametrize("share", [0, 0.03])
def test_a_strong_honest_feature_is_not_named(share):
    assert not named(X.assign(honest=TRUTH + 0.1 * noise), np.where(draw < share, Y, TRUTH))


def test_a_column_that_follows_swapped_targets_is_named():
    truth = (X.a - X.b).to_numpy() + 0.2 * noise
    y, blur = np.where(draw < 0.1, truth[::-1], truth), 0.1 * noise[::-1]
    assert named(X.assign(taxed=1.2 * y + blur), y) == ["'taxed'"]
    assert not named(X.assign(taxed=1.2 * truth + blur), truth)


def test_a_problem_that_was_encoded_for_another_model_is_searched_alike():
    frame = X.assign(town=pd.Categorical(np.arange(400) % 4), leak=Y + 0.15 * noise)
    settings, model = Settings(rng=0, n_jobs=1), HistGradientBoostingClassifier()
    problem = Problem.of(frame, Y, None, None, Players.of(frame), settings, model=model)
    notes = review_of(problem, settings, Trial(0)).notes
    assert any(note.startswith("Column 'leak' nearly") for note in notes)
