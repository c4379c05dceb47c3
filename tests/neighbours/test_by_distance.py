"""Neighbours that are weighted by their distance, or lie within a radius."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from knn_oracle import cases, distances, random_case, share_at

import apportion as ap
from apportion.data import splits

pytestmark = pytest.mark.slow

MODELS = [
    {"weights": "distance"},
    {"weights": lambda d: np.exp(-d), "metric": "cosine"},
    {"radius": 1},
    {"radius": 0.3, "metric": "cosine"},
]


def share(case, weights=None, radius=None, metric="euclidean"):
    weigh = weights if callable(weights) else lambda d: 1 / (1 + d)

    def score(rows, point, label):
        to, right = distances(case.X, point, metric)[rows], case.y[rows] == label
        if radius is None:
            return share_at(to, right * weigh(to), case.k)
        return right[to <= radius].mean() if (to <= radius).any() else 1 / len(set(case.y_test))

    def utility(rows):
        return np.mean([score(rows, *test) for test in zip(case.X_test, case.y_test, strict=True)])

    return utility


@pytest.mark.parametrize("model", MODELS)
@given(cases(ties=True, classes=3, most=7))
@settings(max_examples=12)
def test_values_equal_enumeration(model, case):
    utility = share(case, **model)
    for rule in "shapley", "banzhaf":
        options = {"tiers": case.tiers, "rule": rule}
        found = ap.value_data(*case.data, model=ap.KNN(case.k, **model), **options)
        true = oracle.semivalue(utility, len(case.y), case.tiers, oracle.WEIGHTS[rule])
        assert found.evaluations == 0
        assert found.values == pytest.approx(true, abs=1e-10)
        assert found.full_score == pytest.approx(utility(np.arange(len(case.y))))


@pytest.mark.parametrize("model", MODELS[::2])
@pytest.mark.parametrize("seed", range(4))
def test_groups_are_enumerated(model, seed):
    case = random_case(seed, ties=True)
    groups = np.arange(len(case.y)) // 2
    found = ap.value_data(*case.data, model=ap.KNN(case.k, **model), groups=groups)
    utility = share(case, **model)
    true = oracle.semivalue(lambda some: utility(np.isin(groups, some)), groups[-1] + 1)
    assert found.values == pytest.approx(true, abs=1e-10)


rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2))
y = 1 * ((X[:, 0] > 0) ^ (np.arange(300) % 10 == 0))


@pytest.mark.parametrize("model", MODELS[::2])
def test_a_stream_equals_tiers_also_after_saving(model, tmp_path):
    model, tests = ap.KNN(**model), (X[200:], y[200:])
    whole = ap.value_data(X[:200], y[:200], *tests, model=model, tiers=np.arange(200) // 100)
    stream = ap.Stream(*tests, model=model)
    stream.append(X[:100], y[:100])
    stream.save(tmp_path / "stream")
    later = ap.load(tmp_path / "stream").append(X[100:200], y[100:200])
    assert later.values == pytest.approx(whole.values[100:], abs=1e-14)


@pytest.mark.parametrize("model", MODELS[::2])
def test_pruning_without_a_test_set(model):
    pruning = ap.prune(X, y, model=ap.KNN(**model))
    assert len(dropped := np.flatnonzero(~pruning.keep)) >= 10
    assert np.mean(dropped % 10 == 0) > 0.8


def test_weights_on_a_graph(monkeypatch):
    options = {"model": ap.KNN(weights="distance"), "rule": "banzhaf"}
    exact = ap.value_data(X, y, **options)
    monkeypatch.setattr(splits, "MOST_PAIRS", 1)
    found = ap.value_data(X, y, test_rows=30, **options)
    assert found.values == pytest.approx(exact.values, abs=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ap.KNN(weights="inverse"), "weights='inverse'"),
        (lambda: ap.KNN(radius=-1), "no distance"),
        (lambda: ap.KNN(radius=1, weights="distance"), "all count alike"),
        (lambda: ap.value_data(X, y, model=ap.KNN(radius=1), scoring="f1"), "its own score"),
        (lambda: ap.value_data(X, X[:, 0], model=ap.KNN(radius=1)), "continuous target"),
        (lambda: ap.value_data(X, y, model=ap.KNN(weights=np.mean)), "as many finite numbers"),
        (lambda: ap.value_data(X, y, model=ap.KNN(weights=lambda d: d / d.sum())), "two weights"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ap.InputError, match=message):
        call()


@pytest.mark.parametrize(("radius", "noted"), [(1e-6, True), (100, False)])
def test_a_radius_that_holds_no_rows_is_noted(radius, noted):
    notes = ap.value_data(X, y, model=ap.KNN(radius=radius)).notes
    assert any("no row within" in note for note in notes) == noted
