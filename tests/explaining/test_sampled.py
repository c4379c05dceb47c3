"""Which sampler `explain` takes, and when each row stops."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import apportion as ap

ROWS = np.random.default_rng(0).normal(size=(60, 14))
SLOPES = np.linspace(-1, 1, 14)
X, BACKGROUND = ROWS[:4] * [[0.1], [0.3], [1], [2]], ROWS[20:] / 5


def curved(rows):
    return np.tanh(rows @ SLOPES)


def test_by_default_each_row_ends_near_two_percent():
    result = ap.explain(curved, X, BACKGROUND)
    exact = ap.explain(curved, X, BACKGROUND, method="exact").values
    errors = np.linalg.norm(result.values - exact, axis=1) / np.linalg.norm(exact, axis=1)
    assert (result.method, result.stopped, result.notes) == ("paired_orders", "tolerance", ())
    assert 0.005 < errors.mean() < errors.max() < 0.04


@pytest.mark.parametrize("tiers", [None, [0] + [1] * 13])
@pytest.mark.parametrize("method", ["paired_orders", "kernel", "odd"])
def test_a_row_stops_as_it_would_alone_and_then_costs_nothing(method, tiers):
    asked = []

    def counted(rows):
        asked.append(len(rows))
        return curved(rows)

    options = {"method": method, "tiers": tiers, "tol": 0.03, "budget": 400}
    alone = [ap.explain(curved, row, BACKGROUND, **options) for row in X]
    together = ap.explain(counted, X, BACKGROUND, **options)
    spent = [result.evaluations for result in alone]
    assert together.values == pytest.approx(np.vstack([result.values for result in alone]))
    assert together.stderr == pytest.approx(np.vstack([result.stderr for result in alone]))
    assert min(spent) < max(spent) == together.evaluations
    assert sum(asked) / len(BACKGROUND) == pytest.approx(sum(spent), abs=20)


def test_a_budget_alone_is_spent():
    assert ap.explain(curved, X[0], BACKGROUND, budget=200).stopped == "budget"


def test_auto_takes_odd_for_few_background_rows_and_a_model_that_may_be_slow():
    def method(model=curved, background=BACKGROUND[:2], **options):
        return ap.explain(model, X[0], background, tol=0.5, **options).method

    quick = LogisticRegression().fit(ROWS, ROWS[:, 0] > 0)
    assert method() == method(background=BACKGROUND, budget=2_048) == "odd"
    others = {
        method(quick),
        method(background=BACKGROUND),
        method(max_seconds=60),
        method(order_weights=np.arange(1, 15)),
        method(lambda rows: np.tanh(rows)),
    }
    assert others == {"paired_orders"}


def test_odd_explains_each_output():
    def classes(rows):
        first = 1 / (1 + np.exp(rows @ SLOPES))
        return np.column_stack([first, 1 - first])

    for model in classes, lambda rows: np.column_stack([curved(rows), np.sin(rows @ SLOPES)]):
        exact = ap.explain(model, X[2], BACKGROUND[:2], method="exact")
        result = ap.explain(model, X[2], BACKGROUND[:2], method="odd", budget=160)
        assert (abs(result.values - exact.values) < 4 * result.stderr).all()
        assert result.stderr.max() < 0.05 * abs(exact.values).max()
        assert result.base_values + result.values.sum(axis=1) == pytest.approx(exact.predictions)


@pytest.mark.slow
def test_workers_take_whole_rows():
    options = {"X": ROWS[:9], "background": BACKGROUND[:2], "method": "odd", "budget": 128}
    slopes = SLOPES
    one, two = (ap.explain(lambda x: np.tanh(x @ slopes), n_jobs=n, **options) for n in (1, 2))
    assert np.array_equal(one.values, two.values)
