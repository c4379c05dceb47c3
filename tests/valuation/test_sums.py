import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB

from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.valuation.problem import Problem
from apportion.valuation.sums import membership, sum_errors

SETTINGS = Settings()


def rows(count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 2))
    return X, (X[:, 0] + rng.normal(size=count) > 0.7).astype(int)


X, Y = rows(120, 0)
SIDES = membership((X[:, 0] > 0).astype(int))


def problem_of(test, groups=None, **keywords):
    return Problem.of(X, Y, *test, Players.of(X, groups=groups), SETTINGS, trees="auto", **keywords)


@pytest.mark.parametrize("weights", [None, "balanced"])
def test_errors_match_the_spread_over_test_sets(weights):
    problems = [problem_of(rows(200, seed), test_weights=weights) for seed in range(1, 41)]
    spread = np.std([SIDES @ one.value(SETTINGS).values for one in problems], axis=0, ddof=1)
    stated = np.mean([sum_errors(one, SETTINGS, SIDES).stderr for one in problems[:3]], axis=0)
    np.testing.assert_allclose(stated, spread, rtol=0.3)


@pytest.mark.parametrize("test", [rows(300, 1), (None, None)], ids=["test set", "themselves"])
@pytest.mark.parametrize("model", [None, RandomForestClassifier(3, random_state=0)], ids=repr)
def test_single_rows_get_the_errors_that_their_valuation_states(test, model):
    problem = problem_of(test, model=model)
    found = sum_errors(problem, SETTINGS, np.eye(len(X))).stderr
    assert found.mean() == pytest.approx(problem.value(SETTINGS).test_stderr.mean(), rel=0.15)


def test_a_refitted_model_is_valued_on_a_few_folds():
    problem = problem_of(rows(200, 1), groups=np.arange(120) % 3, model=GaussianNB())
    errors = sum_errors(problem, SETTINGS, np.eye(3))
    assert errors.dof == 7
    assert ((errors.reach() > 0) & (errors.reach() < 0.2)).all()


def test_one_test_row_tells_nothing():
    assert np.isinf(sum_errors(problem_of((X[:1] + 0.3, Y[:1])), SETTINGS, SIDES).reach()).all()
