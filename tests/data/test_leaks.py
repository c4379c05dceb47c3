import numpy as np
import pandas as pd

from apportion.data.prepare import prepare


def leaks(X, y):
    notes = prepare(X, y, first_tier=np.arange(len(y))).notes
    return [note.partition(" repeats")[0] for note in notes if "repeats the label" in note]


def test_classes_under_any_names():
    y = np.random.default_rng(0).integers(0, 3, 500)
    X = pd.DataFrame(
        {
            "same": y,
            "words": np.array(["x", "z", None])[y],
            "gapped": np.array([np.nan, 7, 2.5])[y],
            "coarser": y > 0,
            "finer": 2 * y + np.arange(500) % 2,
            "nearly": np.where(np.arange(500) == 3, 9, y),
            "constant": 1,
        }
    )
    assert leaks(X, y) == ["Column 'same', 'words', 'gapped'"]
    assert leaks(X[["finer", "same"]].to_numpy(), y) == ["Column 1"]


def test_a_target_in_any_unit():
    y, noise = np.random.default_rng(0).normal(size=(2, 50))
    X = pd.DataFrame({"noisy": y + noise / 100, "same": y, "fahrenheit": 32 + 1.8 * y, "one": 1})
    assert leaks(X, y) == ["Column 'same', 'fahrenheit'"]


def test_chance_explains_a_tiny_table_or_one_odd_row():
    assert not leaks({"a": list("xxyyxy")}, [0, 0, 1, 1, 0, 1])
    assert not leaks(np.eye(100), np.arange(100) == 4)
    assert leaks({"a": list("xy") * 10}, [0, 1] * 10)


def test_a_number_that_rises_through_rows_sorted_by_class():
    def noted(X, y):
        notes = prepare(X, y, first_tier=np.arange(len(y))).notes
        return [note.partition(" counts up")[0] for note in notes if "sorted by label" in note]

    y, steps = np.repeat(["b", "c", "a"], 30), np.random.default_rng(0).integers(1, 9, 90)
    rising = 1000 + steps.cumsum()
    X = pd.DataFrame({"ticket": rising, "day": rising, "weight": rising / 7, "size": steps})
    assert noted(X, y) == ["Column 'ticket'"]
    assert not noted(X, np.where(np.arange(90) == 4, "a", y))
