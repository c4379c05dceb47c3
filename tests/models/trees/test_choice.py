"""When one fit of trees is taken, and what holds for boosters and forests alike."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import apportion as ap

pytestmark = pytest.mark.slow

FEATURES, LABELS = make_classification(2400, 6, n_informative=4, class_sep=1.5, random_state=0)
WRONG = np.arange(600) % 7 == 0
X, y, TEST = FEATURES[:600], LABELS[:600] ^ WRONG, (FEATURES[600:], LABELS[600:])
FEW = X[:5], [0, 1, 0, 1, 1], TEST[0][:20], TEST[1][:20]
FOREST = RandomForestClassifier(8, random_state=0)
BOOSTER = LGBMClassifier(n_estimators=30, num_leaves=15, verbose=-1, n_jobs=1)
both = pytest.mark.parametrize("model", [FOREST, BOOSTER], ids=["forest", "booster"])


@pytest.mark.parametrize(
    "other",
    [
        {"scoring": "accuracy"},
        {"groups": [0, 0, 1, 1, 2]},
        {"order_weights": [1, 2, 1, 1, 1], "budget": 40},
        {"budget": 40},
        {"tol": 0.5},
        {"max_seconds": 100},
        {"rule": "loo"},
        {"method": "by_size", "budget": 40},
        {"model": DecisionTreeClassifier()},
    ],
)
def test_auto_refits_where_another_game_is_asked_for(other):
    model = RandomForestClassifier(2)
    assert ap.value_data(*FEW, model=model).method == "trees (fixed splits)"
    assert "trees" not in ap.value_data(*FEW, **{"model": model} | other).method


def test_auto_says_why_it_refits_a_booster_that_it_cannot_replay():
    result = ap.value_data(
        *FEW, model=GradientBoostingClassifier(loss="exponential", n_estimators=2)
    )
    assert "trees" not in result.method
    assert any("loss='exponential' cannot be replayed" in note for note in result.notes)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"scoring": "accuracy"}, "scoring"),
        ({"rule": "banzhaf"}, "rule"),
        ({"order_weights": [1, 2, 1, 1, 1]}, "order_weights"),
        ({"model": LogisticRegression()}, "LogisticRegression. is no tree"),
        ({"model": None}, "neighbours.* is no tree"),
    ],
)
def test_the_method_is_refused_with_its_reason(keywords, reason):
    with pytest.raises(ap.InputError, match=reason):
        ap.value_data(*FEW, **{"model": FOREST, "method": "trees"} | keywords)


def test_streams_dynamic_values_and_cells_refit():
    model = RandomForestClassifier(2)
    assert "trees" not in ap.Stream(*FEW[2:], model=model).append(*FEW[:2]).method
    assert "trees" not in ap.Dynamic(*FEW, model=model).result.method
    assert "trees" not in ap.value_cells(X[:3, :2], [0, 1, 1], X[:4, :2], y[:4], model=model).method
    with pytest.raises(ap.InputError, match="trees"):
        ap.value_cells(*FEW, model=model, method="trees")


@both
def test_a_later_tier_moves_no_earlier_value(model):
    tiers = np.arange(600) // 200
    found = [
        ap.value_data(X[:n], y[:n], *TEST, model=model, tiers=tiers[:n]) for n in (200, 400, 600)
    ]
    for result in found[:2]:
        np.testing.assert_allclose(found[2].values[: len(result)], result.values, 0, 1e-15)
    np.testing.assert_allclose(np.bincount(tiers, found[2].values), np.diff(found[2].scores))


@both
def test_owners_get_the_sums_of_their_rows(model):
    owners = np.arange(600) % 7
    grouped = ap.value_data(X, y, *TEST, model=model, method="trees", groups=owners)
    single = ap.value_data(X, y, *TEST, model=model)
    np.testing.assert_allclose(grouped.values, np.bincount(owners, single.values))


@both
def test_a_test_weight_counts_as_repeats(model):
    weights, (X_test, y_test) = np.arange(60) % 3, (part[:60] for part in TEST)
    weighted = ap.value_data(X, y, X_test, y_test, model=model, test_weights=weights)
    repeated = ap.value_data(X, y, X_test.repeat(weights, 0), y_test.repeat(weights), model=model)
    np.testing.assert_allclose(weighted.values, repeated.values, 0, 1e-14)


@both
def test_errors_match_the_spread_between_test_sets(model):
    model = type(model)(**model.get_params()).fit(X, y)
    found = [ap.value_data(X, y, TEST[0][at::9], TEST[1][at::9], model=model) for at in range(9)]
    spread = np.var([one.values for one in found], axis=0, ddof=1).mean()
    assert np.mean([one.test_stderr**2 for one in found]) == pytest.approx(spread, rel=0.3)


@both
def test_workers_change_nothing(model):
    one, two = (ap.value_data(X, y, model=model, n_jobs=jobs) for jobs in (1, 2))
    np.testing.assert_array_equal(one.values, two.values)


@pytest.mark.parametrize("rows", [slice(600), slice(500)])
def test_only_a_forest_of_these_rows_is_used_as_it_is(rows):
    model = RandomForestClassifier(4, random_state=np.random.RandomState(0)).fit(X[rows], y[rows])
    used = any("used as it is" in note for note in ap.value_data(X, y, *TEST, model=model).notes)
    assert used == (rows.stop == 600)


def test_in_run_values_are_not_paid_and_a_forests_are(tmp_path):
    owners = np.arange(600) % 3
    ap.value_data(X, y, *TEST, model=BOOSTER).save(tmp_path / "values.npz")
    with pytest.raises(ap.InputError, match="In-run values"):
        ap.payout(ap.load(tmp_path / "values.npz"), 100, owners=owners)
    statement = ap.payout(ap.value_data(X, y, *TEST, model=FOREST), 100, owners=owners)
    assert statement.to_frame()["amount"].sum() == 100


@both
@pytest.mark.parametrize("test", [TEST, ()], ids=["test set", "none"])
def test_prune_drops_wrong_labels_and_names_the_model(model, test):
    pruning = ap.prune(X, y, *test, model=model)
    assert WRONG[~pruning.keep].mean() > 0.6
    assert (~pruning.keep)[WRONG].mean() > 0.3
    assert type(model).__name__ in pruning.conclusion()
    assert len(pruning.harmful(3)["suggested_label"].dropna()) == 3


def test_rows_are_found_with_one_model_and_judged_with_another():
    pruning = ap.prune(X, y, *TEST, evidence_model=BOOSTER, evidence_scoring="roc_auc")
    found, (X_held, y_held) = pruning.evidence, (part[pruning.held_out] for part in TEST)
    np.testing.assert_array_equal(pruning.verdicts, ap.prune(X, y, *TEST).verdicts)
    assert (found.model, found.metric) == ("LGBMClassifier", "roc_auc")
    chances = [
        LGBMClassifier(**BOOSTER.get_params()).fit(X[rows], y[rows]).predict_proba(X_held)[:, 1]
        for rows in (slice(None), pruning.verdicts != "harmful")
    ]
    scores = [roc_auc_score(y_held, each) for each in chances]
    assert [found.before["roc_auc"], found.after["roc_auc"]] == pytest.approx(scores)
    draws = np.random.default_rng(0).integers(len(y_held), size=(100, len(y_held)))
    changes = [np.diff([roc_auc_score(y_held[d], each[d]) for each in chances]) for d in draws]
    assert np.ptp(found.interval) / 4 == pytest.approx(np.std(changes), rel=0.4)


def test_a_scorer_of_ones_own_can_decide():
    def margin(model, X, y):
        return np.mean(model.predict_proba(X)[np.arange(len(y)), y])

    found = ap.prune(X, y, *TEST, model=FOREST, evidence_scoring=margin).evidence
    assert (found.metric, found.finding) == ("score", "helps")


@both
def test_curves_and_the_report_work(model, tmp_path):
    findings = ap.write_report(tmp_path / "page.html", X, y, *TEST, model=model)
    assert "trees" in findings.valuation.method
    assert f"The model is {type(model).__name__}." in (tmp_path / "page.html").read_text()
    curves = ap.curves(findings.valuation, X, y, *TEST, model=model, steps=2, up_to=0.3, repeats=1)
    assert curves.band("remove", "lowest").mean[1] > curves.band("remove", "highest").mean[1]
