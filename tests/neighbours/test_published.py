"""The figures of Zheng et al. (2024), from their own samples."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import apportion as ap


def augmented(path):
    sample = dict(np.load(path))
    X, y = (np.concatenate([sample[f"{v}_train"], sample[f"{v}_aug"]]) for v in "Xy")
    return sample, (X, y, sample["X_test"], sample["y_test"]), np.arange(len(y)) >= len(y) / 2


@pytest.mark.parametrize("k", [3, 5])
@pytest.mark.parametrize(("name", "slack"), [("omniglot", 1e-12), ("mnist", 1e-6)])
def test_nearest_neighbour_values(paper_data, name, slack, k):
    sample, data, tiers = augmented(paper_data / f"{name}_sample1.npz")
    for key, given in ("ds", None), ("ads", tiers):
        values = ap.value_data(*data, model=ap.KNN(k), tiers=given).values
        assert values == pytest.approx(sample[f"ref_knn_{key}_k{k}"], abs=slack)


@pytest.mark.parametrize(("copies", "total"), [(1, 0.7632), (2, 0.82), (3, 0.8388)])
def test_replication_totals(paper_data, copies, total):
    _, (X, y, *test), _ = augmented(paper_data / "mnist_sample1.npz")
    result = ap.value_data(np.tile(X[:500], (copies, 1)), np.tile(y[:500], copies), *test)
    assert result.values.sum() == pytest.approx(total, abs=1e-12)


def test_exact_votes_lie_within_the_published_sampling_error(paper_data):
    z = np.concatenate([z_scores(paper_data / f"omniglot_sample{n}.npz") for n in (1, 2, 3)])
    assert np.abs(z).max() < 4
    assert np.sqrt(np.mean(z**2)) < 1.25


def z_scores(path):
    sample, data, tiers = augmented(path)
    model = KNeighborsClassifier(3)
    gaps = (ap.value_data(*data, model=model, tiers=tiers).values - sample["mc_ads_knn3_mean"])[
        tiers
    ]
    errors = sample["mc_ads_knn3_se"][tiers]
    varied = errors > 1e-12  # the other rows had one marginal in every permutation
    assert np.abs(gaps[~varied]).max() < 1e-5
    loo = ap.value_data(*data, model=model, rule="loo").values
    assert loo == pytest.approx(sample["published_loo_knn3"], abs=1e-12)
    return gaps[varied] / errors[varied]
