import sys
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import semivalue, weighted_shapley
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import apportion as ap
from apportion.estimators import Kernel

ROWS = np.random.default_rng(0).normal(size=(12, 6))
X, BACKGROUND = ROWS[:3], ROWS[3:]
SAMPLERS = ["paired_orders", "kernel", "unbiased_kernel", Kernel(paired=False)]


def tangled(rows):
    return 2 + np.sin(rows.sum(axis=1)) + np.tanh(rows[:, 0] * rows[:, 1] * rows[:, 4])


def utility(predict, row, background):
    def worth(members):
        mixed = background.copy()
        mixed[:, members] = row[members]
        return predict(mixed).mean()

    return worth


def brute_force(predict, rows, background, tiers=None):
    return np.array([semivalue(utility(predict, r, background), len(r), tiers) for r in rows])


@pytest.mark.parametrize(
    ("background", "expected"),
    [([0, 0, 0], [3, 3, 1]), ([[0, 0, 0], [2, 2, 2]], [1.5, 2.5, 0]), ([1, 1, 1], [2, 3, 0])],
)
def test_worked_example(background, expected):
    result = ap.explain(lambda x: x[:, 0] * x[:, 1] + x[:, 2], [2, 3, 1], background)
    assert result.values == pytest.approx(np.array([expected]))


@given(tiers=st.lists(st.integers(0, 2), min_size=6, max_size=6), batch=st.integers(4, 200))
def test_exact_values_match_brute_force_in_any_batches(tiers, batch):
    def counted(rows):
        assert len(rows) <= batch
        return tangled(rows)

    result = ap.explain(counted, X, BACKGROUND, tiers=tiers, batch_size=batch)
    assert result.values == pytest.approx(brute_force(tangled, X, BACKGROUND, tiers))
    assert (result.method, result.stopped, result.stderr.any()) == ("exact", "exact", False)


@pytest.mark.parametrize("tiers", [None, [1, 0, 1, 1, 1, 1]])
@pytest.mark.parametrize("method", SAMPLERS, ids=repr)
def test_samplers_converge_and_add_up(method, tiers):
    result = ap.explain(tangled, X, BACKGROUND, tiers=tiers, method=method, budget=30_000)
    assert result.values == pytest.approx(brute_force(tangled, X, BACKGROUND, tiers), abs=0.03)
    assert result.base_values == pytest.approx(tangled(BACKGROUND).mean())
    assert result.base_values + result.values.sum(axis=1) == pytest.approx(tangled(X))
    assert result.evaluations <= 30_000


@pytest.mark.parametrize("method", ["exact", "paired_orders"])
def test_order_weights(method):
    weights, tiers = [1, 5, 2, 9, 1, 3], [0, 0, 1, 1, 0, 0]
    options = {"order_weights": weights, "tiers": tiers, "method": method, "budget": 20_000}
    expected = weighted_shapley(utility(tangled, X[0], BACKGROUND), weights, tiers)
    result = ap.explain(tangled, X[0], BACKGROUND, **options)
    assert result.values[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_paired_orders_have_no_bias_at_the_least_budget():
    options = {"method": "paired_orders", "budget": 24}
    values = [ap.explain(tangled, X, BACKGROUND, rng=s, **options).values for s in range(400)]
    gap = np.mean(values, axis=0) - brute_force(tangled, X, BACKGROUND)
    assert (abs(gap) < 3.5 * np.std(values, axis=0) / 20).all()


@pytest.mark.slow
def test_thirty_features_of_boosted_trees():
    rows, labels = load_breast_cancer(return_X_y=True)
    model = GradientBoostingClassifier(n_estimators=25, max_features=8, random_state=0)
    model.fit(rows, labels)
    explained, background = rows[100:104], rows[::15]
    exact = np.zeros(explained.shape)
    for tree in model.estimators_[:, 0]:  # each reads seven features at most
        used = np.unique(tree.tree_.feature[tree.tree_.feature >= 0])

        def predict(narrow, tree=tree, used=used):
            wide = np.zeros((len(narrow), 30), dtype=np.float32)
            wide[:, used] = narrow
            return model.learning_rate * tree.predict(wide, check_input=False)

        exact[:, used] += brute_force(predict, explained[:, used], background[:, used])

    question = model.decision_function, explained, background
    options = {"method": "paired_orders", "budget": 2_048}
    results = [ap.explain(*question, rng=seed, **options) for seed in range(10)]
    sampled = results[0].stderr > 1e-9
    covered = [
        ((low <= exact) & (exact <= high))[sampled]
        for low, high in map(ap.Explanation.interval, results)
    ]
    assert 0.92 <= np.mean(covered) <= 0.98
    kernel = ap.explain(*question, method="kernel", budget=2_048)
    assert ((results[0].values - exact) ** 2).sum() < ((kernel.values - exact) ** 2).sum() / 2
    assert not results[0].values[:, model.feature_importances_ == 0].any()


def test_no_feature_of_a_linear_model_is_dropped():
    rows, slopes = np.random.default_rng(1).normal(size=(9, 300)), np.linspace(1, 2, 300)
    result = ap.explain(lambda x: x @ slopes, rows[:2], rows[2:])
    assert result.values == pytest.approx((rows[:2] - rows[2:].mean(axis=0)) * slopes)


@pytest.mark.parametrize("method", ["exact", "paired_orders", "kernel"])
def test_each_class_is_explained_as_if_alone(method):
    rows, labels = load_iris(return_X_y=True)
    model = LogisticRegression(max_iter=500).fit(rows, np.array(["a", "b", "c"])[labels])
    options = {"X": rows[::40], "background": rows[::11], "method": method, "budget": 2_048}
    result = ap.explain(model, **options)
    alone = ap.explain(lambda x: model.predict_proba(x)[:, 1], **options)
    assert result.values.shape == (4, 4, 3)
    assert result.predictions == pytest.approx(model.predict_proba(rows[::40]))
    assert result.output("b").values == pytest.approx(alone.values)
    assert result.output("b").stderr == pytest.approx(alone.stderr)
    assert result.to_frame().loc[(2, 3, "b"), "value"] == result.values[2, 3, 1]
    with pytest.raises(ap.InputError, match="'a', 'b', 'c'"):
        result.output()


@pytest.mark.slow
def test_a_row_is_the_same_alone_among_many_and_with_workers():
    many = np.random.default_rng(2).normal(size=(150, 6))
    options = {"method": "paired_orders", "budget": 100}
    result = ap.explain(tangled, many, BACKGROUND, rng=np.random.default_rng(5), **options)
    alone = ap.explain(tangled, many[-1], BACKGROUND, rng=np.random.default_rng(5), **options)
    assert result.values[-1] == pytest.approx(alone.values[0], abs=1e-12)
    one, two = (
        ap.explain(lambda x: np.sin(x.sum(axis=1)), many, BACKGROUND, n_jobs=n, **options)
        for n in (1, 2)
    )
    assert np.array_equal(one.values, two.values)


def test_ctrl_c_keeps_the_finished_rows():
    many = np.random.default_rng(2).normal(size=(150, 6))

    def impatient(rows):
        if many[-1, 0] in rows:
            raise KeyboardInterrupt
        return tangled(rows)

    result = ap.explain(impatient, many, BACKGROUND, method="paired_orders", budget=100)
    assert result.stopped == "interrupted"
    assert 0 < len(result) == len(result.ids) == len(result.data) < 150
    assert result.predictions == pytest.approx(tangled(many[: len(result)]))


def test_too_little_time_gives_the_first_rows_and_says_so():
    many = np.random.default_rng(2).normal(size=(150, 6))
    result = ap.explain(tangled, many, BACKGROUND, method="paired_orders", max_seconds=1e-9)
    assert result.stopped == "time"
    assert f"first {len(result)} of the 150 rows" in result.notes[-1]
    assert result.base_values + result.values.sum(axis=1) == pytest.approx(result.predictions)


def test_a_tolerance_stops_early_or_goes_past_the_default_budget():
    loose, tight = (
        ap.explain(tangled, X, BACKGROUND, method="paired_orders", tol=tol) for tol in (0.5, 0.02)
    )
    assert loose.stopped == tight.stopped == "tolerance"
    assert loose.evaluations < 2_048 < tight.evaluations


def test_only_some_tiers():
    result = ap.explain(tangled, X, BACKGROUND, tiers=[0, 0, 1, 1, 1, 1], only_tiers=[1])
    expected = brute_force(tangled, X, BACKGROUND, [0, 0, 1, 1, 1, 1])
    assert np.isnan(result.values[:, :2]).all()
    assert result.values[:, 2:] == pytest.approx(expected[:, 2:])


def test_the_result_reads_well_and_is_frozen():
    result = ap.explain(lambda x: x @ [1, 10], [1, 2], [0, 0])
    assert repr(result).splitlines() == [
        "Explanation of 1 row, 2 features (exact)",
        "  base value 0, prediction 21",
        "    1  +20",
        "    0  +1",
    ]
    with pytest.raises(ValueError, match="read-only"):
        result.values[0] = 0


def test_conversion_to_shap(monkeypatch):
    stand_in = types.SimpleNamespace(
        Explanation=lambda values, **named: {"values": values, **named}
    )
    monkeypatch.setitem(sys.modules, "shap", stand_in)
    result = ap.explain(tangled, X, BACKGROUND)
    converted = result.to_shap()
    assert converted["base_values"] + converted["values"].sum(axis=1) == pytest.approx(tangled(X))
    assert np.array_equal(converted["data"], X)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "forest"}, "fitted model or a function"),
        ({"model": lambda x: x.sum()}, r"shape \(\) for 1 rows"),
        ({"model": lambda x: ["yes"] * len(x)}, "'yes'.*probabilities"),
        ({"model": lambda x: np.where(x[:, 0] == X[0, 0], 1, np.nan)}, "returned nan"),
        ({"background": BACKGROUND[:, :5]}, r"\(6,\).*\(5,\)"),
        ({"background": BACKGROUND[:0]}, "background 0"),
        ({"tiers": [0, 1]}, r"tiers= has shape \(2,\)"),
        ({"tiers": list("aaabbb")}, "tier_order"),
        ({"groups": {"g": [0, 9]}}, "9, in the group 'g', is no column"),
        ({"groups": {"g": [0, 1], "h": [1]}}, "two groups"),
        ({"patch": 2}, "images"),
        ({"method": "tmc"}, "Choose from 'auto'"),
        ({"budget": 5}, "least that works is budget=24"),
        ({"budget": 5, "method": "kernel"}, "least that works is budget=30"),
        ({"batch_size": 0}, "batch_size=0"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(ap.InputError, match=message):
        ap.explain(**{"model": tangled, "X": X, "background": BACKGROUND} | changes)


def test_intervals_hold_at_a_small_budget_with_one_background_row():
    rows = np.random.default_rng(0).normal(size=(9, 10))

    def steep(x):
        return np.tanh(x @ np.linspace(-2, 2, 10))

    exact = brute_force(steep, rows[1:], rows[:1])
    runs = (ap.explain(steep, rows[1:], rows[:1], budget=120, rng=seed) for seed in range(10))
    covered = [(low <= exact) & (exact <= high) for low, high in map(ap.Explanation.interval, runs)]
    assert 0.92 <= np.mean(covered) <= 0.98


def test_only_noisy_values_have_a_note():
    noisy = ap.explain(lambda x: np.sin(99 * x.prod(axis=1)), X, BACKGROUND[:1], budget=24)
    (note,) = noisy.notes
    assert "too large to rank the features" in note
    assert ap.explain(tangled, X, BACKGROUND).notes == ()
