"""Verdicts, their reasons, and the evidence for dropping rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import apportion as ap
from apportion.data.dataset import Rows
from apportion.data.splits import held_out

rng = np.random.default_rng(0)
TRUTH = (rng.random(800) < 0.2).astype(int)
ALL = rng.normal(size=(800, 2)) + 2 * TRUTH[:, None]
FLIPPED = np.arange(200) % 10 == 0
X, y, X_test, y_test = ROWS = ALL[:200], TRUTH[:200] ^ FLIPPED, ALL[200:], TRUTH[200:]


@pytest.fixture(scope="module")
def pruning():
    return ap.prune(*ROWS)


def test_a_verdict_needs_both_weightings_and_both_errors():
    cases = {
        # value, sampling error, test error, reweighted value, its error
        (-3, 1, 1, -3, 1): "harmful",
        (-3, 1, 1, 1, 0): "unsure",
        (-3, 2, 0, -3, 1): "unsure",
        (-3, 0, 2, -3, 1): "unsure",
        (-3, 1.2, 1.2, -3, 1): "unsure",
        (-3, 0, 0, -3, 2): "unsure",
        (-1e-17, 0, 0, -1e-17, 0): "unsure",
        (3, 1, 1, 3, 1): "helpful",
        (3, 0, 0, -1, 0): "unsure",
        (np.nan,) * 5: "not valued",
    }
    names = "values", "stderr", "test_stderr", "reweighted_values", "reweighted_stderr"
    fields = dict(zip(names, np.array(list(cases)).T, strict=True))
    result = replace(ap.value_data(X[:10], y[:10]), **fields)
    assert ap.verdicts(result).tolist() == list(cases.values())


def test_sampled_values_alone_allow_no_verdict():
    with pytest.raises(ap.InputError, match=r"ap\.prune"):
        ap.verdicts(ap.value_data(*ROWS, method="permutation", budget=500))


def test_held_out_rows_have_no_part_in_the_values(pruning):
    rest = np.delete(np.arange(600), pruning.held_out)
    assert np.bincount(y_test[pruning.held_out]) == pytest.approx(np.bincount(y_test) / 3, abs=1)
    alone = ap.value_data(X, y, X_test[rest], y_test[rest])
    assert pruning.valuation.values.tolist() == alone.values.tolist()
    assert pruning.keep.tolist() == (ap.verdicts(alone) != "harmful").tolist()
    assert FLIPPED[~pruning.keep].mean() > 0.8


def test_the_evidence_is_a_refit_on_the_held_out_rows(pruning):
    found, held = pruning.evidence, pruning.held_out
    models = [KNeighborsClassifier().fit(*rows) for rows in ((X, y), pruning.apply(X, y))]
    before, after = predicted = [model.predict(X_test[held]) for model in models]
    gains = 1.0 * (after == y_test[held]) - (before == y_test[held])
    assert found.change == pytest.approx(gains.mean())
    assert found.recalls[1] == pytest.approx([recall_score(y_test[held], p) for p in predicted])
    error = np.sqrt(gains.var(ddof=1) / len(held) + 2 / len(held) ** 2)
    assert found.interval == pytest.approx(gains.mean() + np.array([-1.96, 1.96]) * error, abs=1e-5)
    assert pruning.curves().band().mean[0] == pytest.approx(found.before["accuracy"])


@pytest.mark.parametrize("tiers", [None, np.arange(200) // 120])
def test_reasons_match_neighbours_and_single_test_rows(tiers):
    pruning = ap.prune(X, y, X_test[:90], y_test[:90], tiers=tiers, level=0.5)
    harmful = pruning.harmful()
    neighbours = KNeighborsClassifier().fit(*pruning.apply(X, y))
    assert harmful.suggested_label.tolist() == neighbours.predict(X[harmful.index]).tolist()
    tests = np.delete(np.arange(90), pruning.held_out)
    each = np.array(
        [ap.value_data(X, y, X_test[[t]], y_test[[t]], tiers=tiers).values for t in tests]
    )
    assert len(harmful) > 5
    for row, hurts in harmful.hurts.items():
        lowest = np.sort(each[:, row])[:3]
        assert each[np.searchsorted(tests, hurts), row] == pytest.approx(lowest[lowest < 0])


def test_the_order_of_the_rows_changes_nothing(pruning):
    backwards = ap.prune(*(part[::-1] for part in ROWS))
    assert backwards.verdicts[::-1].tolist() == pruning.verdicts.tolist()
    assert sorted(599 - backwards.held_out) == pruning.held_out.tolist()
    assert ap.prune(*ROWS, rng=1).held_out.tolist() != pruning.held_out.tolist()


@given(st.lists(st.integers(0, 30), min_size=1, max_size=80), st.integers(0, 9))
def test_twins_stay_together_and_no_class_is_held_out_whole(points, seed):
    keys = np.array(points, dtype=np.uint64)
    rows = Rows(None, np.array(points) % 4, keys, keys)
    held = held_out(rows, np.ones(len(keys)), 0.5, np.random.default_rng(seed))
    assert set(rows.y[~held]) == set(rows.y)
    assert all(points.count(key) > 5 for key in set(keys[held]) & set(keys[~held]))


def test_without_a_test_set_all_rows_are_judged_and_a_trial_run_gives_the_evidence():
    pruning = ap.prune(X, y, ids=np.arange(200) + 1000)
    assert pruning.verdicts.tolist() == ap.verdicts(ap.value_data(X, y)).tolist()
    held, rest = pruning.held_out, np.delete(np.arange(200), pruning.held_out)
    kept = ap.prune(X[rest], y[rest], holdout=0).apply(X[rest], y[rest])
    expected = KNeighborsClassifier().fit(*kept).score(X[held], y[held])
    assert pruning.evidence.is_trial_run
    assert pruning.evidence.after["accuracy"] == pytest.approx(expected)
    for row, hurts in pruning.harmful().hurts.items():
        assert (y[np.array(hurts) - 1000] != y[row - 1000]).all()


@pytest.mark.parametrize("model", [None, GaussianNB()])
@pytest.mark.parametrize("tests", [1, 20])
def test_a_tiny_test_set_gives_no_evidence(model, tests):
    pruning = ap.prune(X, y, X_test[:tests], y_test[:tests], model=model, budget=500)
    assert pruning.evidence is None
    assert "prove nothing" in repr(pruning)
    assert pruning.keep.all() or tests > 1


def test_a_class_that_the_test_rows_lack_is_kept():
    rows = X, y, X_test[y_test == 0], y_test[y_test == 0]
    result = ap.value_data(*rows)
    assert (result.values[y == 1] < 0).mean() > 0.9
    assert (ap.verdicts(result)[y == 1] == "unsure").all()
    pruning = ap.prune(*rows)
    assert pruning.keep[y == 1].all()
    assert "too few test rows" in pruning.notes[-1]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"test_weights": "balanced"}])
def test_folds_recover_the_errors_that_the_closed_form_knows(options):
    exact = ap.prune(*ROWS, **options).valuation
    sampled = ap.prune(*ROWS, **options, method="permutation", budget=200_000).valuation
    gaps = (sampled.reweighted_values - exact.reweighted_values) / sampled.reweighted_stderr
    assert np.abs(gaps).mean() < 1
    assert 0.8 < np.median(sampled.test_stderr / exact.test_stderr) < 2


@pytest.mark.slow
def test_a_sampled_model_spares_the_rare_class():
    pruning = ap.prune(*ROWS, model=GaussianNB(), budget=20_000)
    assert (~pruning.keep).sum() >= 3
    assert FLIPPED[~pruning.keep].all()


@pytest.mark.parametrize("model", [None, Ridge()])
def test_wild_targets_are_harmful(model):
    target = 3.0 * ALL[:, 0]
    pruning = ap.prune(
        X, target[:200] + 30 * FLIPPED, X_test, target[200:], model=model, budget=9000
    )
    assert (~pruning.keep)[FLIPPED].mean() > 0.7
    assert (pruning.evidence.metric, pruning.evidence.finding) == ("r2", "helps")
    harmful = pruning.harmful(5)
    assert harmful.suggested_label.tolist() == pytest.approx(target[harmful.index], abs=2)


def test_a_harmful_group_goes_whole():
    pruning = ap.prune(*ROWS, groups=np.where(FLIPPED, "bad", (np.arange(200) % 3).astype(str)))
    assert pruning.harmful().index.tolist() == ["bad"]
    assert pruning.keep.tolist() == (~FLIPPED).tolist()


@pytest.mark.parametrize("flips", [0.35, 0.5])
@pytest.mark.parametrize("tested", [False, True])
def test_a_source_that_the_model_is_better_without_is_not_helpful(flips, tested):
    rng = np.random.default_rng(0)
    X, source = rng.normal(size=(1500, 4)), np.arange(1000) % 4
    y = X[:, 0] > X[:, 1]
    y[:1000] ^= (source == 0) & (rng.random(1000) < flips)
    pruning = ap.prune(X[:1000], y[:1000], *(X[1000:], y[1000:]) * tested, groups=source)
    assert pruning.valuation.values[0] > 0
    assert (pruning.verdicts == "helpful").tolist() == [False, True, True, True]
    assert "0 lowers the score" in pruning.notes[-1]


def test_agreeing_twins_are_evidence():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.choice(list("xyz"), 600), "b": rng.choice(list("uv"), 600)})
    assert ap.prune(table, (table.a == "x") ^ (table.b == "u")).keep.all()


def test_the_evidence_on_tied_rows_starts_from_the_true_accuracy():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (900, 2))
    found = ap.prune(X, X.sum(axis=1) % 2 ^ (rng.random(900) < 0.08)).evidence
    assert found.before["accuracy"] == pytest.approx(0.92, abs=0.04)
    assert abs(found.change) < 0.03


def clusters(classes, size, wrong_share):
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(classes), size)
    X = rng.normal(size=(classes, 16))[truth] + 0.05 * rng.normal(size=(len(truth), 16))
    wrong = rng.permutation(len(truth)) < wrong_share * len(truth)
    return X, (truth + wrong * rng.integers(1, classes, len(truth))) % classes, wrong


def test_a_trace_of_value_from_far_test_rows_is_no_help():
    X, y, wrong = clusters(500, 6, 0.05)
    found = ap.verdicts(ap.value_data(X, y, task="classification"))
    assert (found[wrong] == "helpful").mean() <= 0.05
    assert (found[~wrong] == "helpful").mean() > 0.9


def test_a_trace_of_harm_to_far_test_rows_is_no_harm():
    X, y, wrong = clusters(1000, 20, 0.1)
    harmful = ap.verdicts(ap.value_data(X, y, task="classification", test_rows=2000)) == "harmful"
    assert harmful[wrong].any()
    assert not harmful[~wrong].any()


@pytest.mark.parametrize("seed", range(3))
def test_the_largest_targets_of_a_long_tail_stay(seed):
    X = np.random.default_rng(seed).normal(size=(1000, 4))
    y = np.exp(X[:, 0] + 0.5 * X[:, 1])
    largest = np.argsort(-y)[:10]
    assert (ap.verdicts(ap.value_data(X, y))[largest] == "harmful").sum() <= 2
    assert (~ap.prune(X, y).keep[largest]).sum() <= 2


def test_pruning_that_hurts_drops_nothing():
    found = []
    for seed in range(40):
        pruning = ap.prune(
            X, y, X_test[:60], np.random.default_rng(seed).permutation(y_test[:60]), level=0.3
        )
        found.append(pruning.evidence.finding)
        assert pruning.keep.all() == (found[-1] == "hurts" or not pruning.count("harmful"))
        assert len(pruning.harmful()) == pruning.count("harmful")
    assert {"hurts", "helps"} <= set(found)


@pytest.mark.parametrize("decimals", [2, 20])
def test_copies_of_training_rows_give_no_evidence(decimals):
    X = np.random.default_rng(0).normal(size=(600, 5))
    y, tests = X[:, 0] > 0, np.r_[:100, 400:600]
    pruning = ap.prune(X[:400], y[:400], X[tests].round(decimals), y[tests])
    assert pruning.held_out.min() >= 100
    assert "100 copies of training rows give no evidence" in repr(pruning)


def test_a_part_of_the_rows_is_not_checked_again():
    towns = np.r_[:106, :14]
    table = pd.DataFrame({"town": [f"town {town}" for town in towns], "size": ALL[:120, 0]})
    assert ap.prune(table, TRUTH[:120]).evidence.is_trial_run


def test_apply_keeps_the_kind_of_table(pruning):
    kinds = pd.DataFrame(X), pl.DataFrame(X), sparse.csr_array(X), X.tolist(), pd.Series(y)
    for table, kept in zip(kinds, pruning.apply(*kinds), strict=True):
        assert type(kept) is type(table)
        assert np.shape(kept)[0] == pruning.keep.sum()
    assert pruning.apply(pd.Series(y)).index.tolist() == np.flatnonzero(pruning.keep).tolist()
    with pytest.raises(ap.InputError, match="600 rows"):
        pruning.apply(X_test)


@pytest.mark.parametrize("options", [{"holdout": 0.9}, {"holdout": None}, {"level": 95}])
def test_refusals(options):
    with pytest.raises(ap.InputError, match=next(iter(options))):
        ap.prune(*ROWS, **options)


@pytest.mark.parametrize("minority", [None, 0.05])
@pytest.mark.slow
def test_adult_gains_accuracy_and_keeps_its_minority(paper_data, monkeypatch, minority):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.pruning import adult_outcomes

    found = adult_outcomes(paper_data, minority, seed=0)
    *_, accuracy, recall = np.subtract(found["harmful"], found["none"])
    assert accuracy > 0
    assert recall >= -0.02
    assert found["negative value"][-1] < found["none"][-1] - 0.05
