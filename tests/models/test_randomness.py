"""Models that draw numbers which no seed of ours reaches."""

import numpy as np
import pytest
from models.training import line
from sklearn.linear_model import Ridge

import apportion as ap

SPLIT, OWNERS = line(), np.arange(40) % 4


@pytest.fixture
def draws():
    """Seeded for the test, and out of the package's reach."""
    return np.random.default_rng(0)


def shaky(draws, when):
    class Shaky:
        def fit(self, X, y):
            self.ridge = Ridge().fit(X, y + (when == "fit") * draws.normal(size=len(y)))

        def predict(self, X):
            return self.ridge.predict(X) + (when == "predict") * draws.normal(size=len(X))

    return Shaky()


def require_honesty(result):
    assert result.stopped != "exact"
    assert "exact" not in repr(result).splitlines()[0]
    assert (result.stderr > 0).all()
    assert "randomness of its own" in " ".join(result.notes)
    assert "exact enumeration" not in " ".join(result.notes)


@pytest.mark.parametrize("when", ["fit", "predict"])
@pytest.mark.parametrize(
    "options", [{}, {"rule": "loo"}, {"method": "by_size"}, {"tiers": OWNERS // 3}]
)
def test_no_value_is_called_exact(draws, when, options):
    require_honesty(ap.value_data(*SPLIT, model=shaky(draws, when), groups=OWNERS, **options))


def test_a_steady_model_of_ones_own_stays_exact(draws):
    result = ap.value_data(*SPLIT, model=shaky(draws, "never"), groups=OWNERS)
    assert result.stopped == result.method == "exact"
    assert not result.stderr.any()


@pytest.mark.parametrize("rule", ["shapley", "banzhaf", "loo"])
def test_errors_match_the_spread_between_runs(draws, rule):
    class Noisy(ap.Game):
        def is_random(self):
            return True

    game = Noisy(lambda members: len(members) + draws.normal(), 5)
    runs = [ap.shapley(game, rule=rule, rng=seed) for seed in range(100)]
    ratio = np.std([run.values for run in runs]) / np.mean([run.stderr for run in runs])
    assert 0.85 < ratio < 1.15


def test_explanations_notice_it_too(draws):
    model = shaky(draws, "predict")
    model.fit(*SPLIT[:2])
    require_honesty(ap.explain(model, SPLIT.X_test[:2], SPLIT.X[:9]))


def test_cells_notice_it_too(draws):
    require_honesty(ap.value_cells(*line(features=2), model=shaky(draws, "fit"), groups=OWNERS % 2))


def test_dynamic_values_notice_it_too(draws):
    dynamic = ap.Dynamic(*line(rows=4), model=shaky(draws, "fit"))
    require_honesty(dynamic.remove([0]))
