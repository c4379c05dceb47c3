"""`Dynamic`, as a user handles it."""

import numpy as np
import pandas as pd
import pytest
from oracle import RandomTable
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import apportion as ap
from apportion.changing.update import METHODS
from apportion.core.game import Costs

pytestmark = pytest.mark.slow

X, Y = make_classification(90, 4, random_state=0)
TEST = X[60:], Y[60:]


def on_data(rows=30, **keywords):
    return ap.Dynamic(X[:rows], Y[:rows], *TEST, **keywords)


def test_neighbours_are_recomputed_exactly_under_the_first_scaling():
    dynamic = on_data(scale=True)
    dynamic.add(X[30:40] * 9, Y[30:40])
    dynamic.remove((0, 39))
    result = dynamic.add(X[40], Y[40])
    assert result.ids.tolist() == [*range(1, 39), 40]
    first = np.concatenate([X[:30], TEST[0]])
    rows = np.concatenate([X[1:30], X[30:39] * 9, X[40:41]])
    wanted = ap.value_data(rows / first.std(0), Y[result.ids], TEST[0] / first.std(0), TEST[1])
    np.testing.assert_allclose(result.values, wanted.values, atol=1e-12)
    assert (result.method, result.evaluations) == ("knn", 0)


def test_a_model_on_a_frame_with_text_ids_and_a_late_class():
    frame = pd.DataFrame(X, columns=list("abcd"), index=[f"row {i}" for i in range(90)])
    labels = pd.Series(np.where(Y, "yes", "no"), frame.index)
    labels.iloc[6], model = "maybe", DecisionTreeClassifier(random_state=0)
    test = frame[60:], labels[60:]
    dynamic = ap.Dynamic(frame[:6], labels[:6], *test, model=model)
    dynamic.add(frame.iloc[6][::-1], labels.iloc[6])
    result = dynamic.remove("row 2")
    wanted = ap.value_data(frame.loc[result.ids], labels[result.ids], *test, model=model)
    np.testing.assert_allclose(result.values, wanted.values, atol=1e-12)


def test_a_games_closed_form_serves_any_of_its_players():
    points = np.random.default_rng(0).normal(size=(40, 2))
    dynamic = ap.Dynamic(ap.games.HullArea(points), ids=range(30))
    dynamic.add([35, 31])
    result = dynamic.remove(4)
    wanted = ap.shapley(ap.games.HullArea(points[result.ids]))
    np.testing.assert_allclose(
        [*result.values, *result.scores], [*wanted.values, *wanted.scores], atol=1e-12
    )


def test_a_larger_game_brings_new_players():
    table = RandomTable(4, 0)
    dynamic = ap.Dynamic(ap.Game(table, list("abc")))
    with pytest.raises(ap.InputError, match="larger game="):
        dynamic.add("d")
    with pytest.raises(ap.InputError, match="old coalitions"):
        dynamic.add("d", game=ap.Game(RandomTable(4, 1), list("abcd")))
    game = ap.Game(table, list("abcd"))
    np.testing.assert_allclose(dynamic.add("d", game=game).values, ap.shapley(game).values)


@pytest.mark.parametrize("method", METHODS)
def test_saving_and_loading_changes_no_later_update(method, tmp_path):
    rows = 7 if method == "exact" else 30
    dynamic = on_data(rows, model=GaussianNB(), method=method, budget=600)
    dynamic.add(X[30:32], Y[30:32])
    dynamic.save(tmp_path / "d.npz")
    loaded = ap.load(tmp_path / "d.npz")
    for each in dynamic, loaded:
        each.remove(3)
        each.add(X[33], Y[33], ids="new")
    pd.testing.assert_frame_equal(loaded.result.to_frame(), dynamic.result.to_frame())
    pd.testing.assert_frame_equal(loaded.moved(), dynamic.moved())
    assert loaded.evaluations == dynamic.evaluations


def test_a_stored_game_is_needed_again(tmp_path):
    game, path = ap.Game(RandomTable(5, 0), 5), tmp_path / "d.npz"
    ap.Dynamic(game, ids=[3, 1, 0]).save(path)
    assert ap.load(path, game=game).add([2, 4]).ids.tolist() == [3, 1, 0, 2, 4]
    with pytest.raises(ap.InputError, match="need your game"):
        ap.load(path)
    with pytest.raises(ap.InputError, match="old coalitions"):
        ap.load(path, game=ap.Game(RandomTable(5, 1), 5))


@pytest.mark.parametrize("method", ["auto", "pivot", "pivot_different", "delta"])
def test_evaluations_are_counted_and_limited(method):
    calls = []
    game = ap.Game(lambda members: calls.append(1) or np.sqrt(members.sum()), 30)
    dynamic = ap.Dynamic(game, ids=range(29), method=method, budget=1_000)
    assert dynamic.add(29, budget=900).evaluations <= 900
    assert dynamic.remove(3, budget=900).evaluations <= 900
    assert dynamic.evaluations == len(calls)


@pytest.mark.parametrize("method", ["reuse", "pivot", "delta"])
def test_workers_change_nothing(method):
    results = [
        on_data(method=method, budget=600, n_jobs=n_jobs).add(X[30], Y[30]) for n_jobs in (1, 2)
    ]
    assert np.array_equal(results[0].values, results[1].values)


@pytest.mark.parametrize(("step", "method"), [(1e-4, "reuse"), (1e-7, "permutation")])
def test_auto_recomputes_only_where_steps_are_far_cheaper(step, method):
    game = ap.Game(lambda members: np.sqrt(members.sum()), 21)
    game.costs = Costs(coalition=1e-3, step=step)
    assert ap.Dynamic(game, ids=range(20), budget=2_000).add(20).method == method


def test_what_moved():
    dynamic = on_data()
    before = dynamic.result.values
    after, moved = dynamic.remove(7).values, dynamic.moved()
    assert moved.change.abs().is_monotonic_decreasing
    assert moved.change[7] == -before[7]
    assert np.isnan(moved.after[7])
    assert moved.change[8] == after[7] - before[8]


@pytest.mark.parametrize("method", ["knn", "knn+"])
def test_heuristics_stay_marked_until_recomputed(method):
    dynamic = on_data()
    result = dynamic.add(X[30], Y[30], method=method)
    assert (result.evaluations > 0) == (method == "knn+")
    assert dynamic.remove(0, method=method).evaluations == 0
    for marked in result, dynamic.remove(1, method="delta"):
        assert "heuristic" in marked.method
        assert "no guarantee" in marked.notes[0]
        assert np.isnan(marked.stderr[:5]).all()
    assert dynamic.remove(2).stopped == "exact"


def test_a_method_without_its_memory_says_so():
    result = on_data().remove(0, method="yn", budget=300)
    assert result.method == "permutation"
    assert "sampled afresh" in result.notes[0]


def test_text_and_dated_tiers():
    dynamic = on_data(tiers=["old"] * 30)
    result = dynamic.add(X[30:34], Y[30:34], tiers="new", tier_order=["old", "new"])
    assert result.tier_names.tolist() == ["old", "new"]
    with pytest.raises(ap.InputError, match="changes the order"):
        dynamic.add(X[35], Y[35], tiers="new", tier_order=["new", "old"])
    days = np.datetime64("2024-01-20") + np.arange(31)
    result = on_data(tiers=days[:30], tier_period="month").add(X[30], Y[30], tiers=days[0])
    wanted = ap.value_data(X[:31], Y[:31], *TEST, tiers=days[[*range(30), 0]], tier_period="month")
    np.testing.assert_allclose(result.values, wanted.values, atol=1e-12)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda d: d.remove(99), "no id 99"),
        (lambda d: d.remove([1, 1]), "repeat 1"),
        (lambda d: d.remove([]), "nothing would change"),
        (lambda d: d.remove(range(30)), "every player"),
        (lambda d: d.remove(np.arange(30) == 4), "mask"),
        (lambda d: d.remove(1, method="pivots"), "unknown"),
        (lambda d: d.remove(1, budget=70), "stored orders need"),
        (lambda d: d.remove(1, budget=70, method="delta"), "too small"),
        (lambda d: d.add(X[30], Y[30], ids=5), "present already"),
        (lambda d: d.add(X[30:32, :3], Y[30:32]), "3 columns"),
        (lambda d: d.add(X[30:32]), "no labels"),
        (lambda d: d.add(X[30], Y[30], tiers=2), "no tiers"),
    ],
)
def test_a_refused_update_changes_nothing(update, message):
    dynamic, twin = (on_data(method="pivot", budget=600) for _ in range(2))
    with pytest.raises(ap.InputError, match=message):
        update(dynamic)
    assert np.array_equal(dynamic.add(X[30], Y[30]).values, twin.add(X[30], Y[30]).values)


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("method", ["reuse", "pivot", "pivot_different", "delta"])
def test_an_update_that_fails_midway_changes_nothing(method, failure):
    fuse = []

    def utility(members):
        if fuse and fuse.pop():
            raise failure
        return np.sqrt(members.sum())

    game = ap.Game(utility, 21)
    dynamic, twin = (ap.Dynamic(game, ids=range(20), method=method, budget=2_000) for _ in range(2))
    fuse += [True, *[False] * 200]
    with pytest.raises(failure):
        dynamic.add(20)
    assert np.array_equal(dynamic.add(20).values, twin.add(20).values)


@pytest.mark.parametrize("method", ["auto", "delta"])
def test_copies_are_counted_as_rows_come_and_go_and_earn_nothing(method):
    values = on_data(10, tiers=0, method=method)
    result = values.add(X[:10], Y[:10], tiers=1)
    assert result.copies.tolist() == [0] * 10 + [1] * 10
    assert ap.payout(result, 100, owners=result.tiers).amounts.tolist() == [100, 0]
    assert values.add(X[3], Y[3], tiers=1).copies.tolist() == [0] * 10 + [1] * 11
    assert values.remove(3).copies.sum() == 9


def test_a_class_that_no_test_row_has_gets_no_verdict():
    labels = np.where(np.arange(60) < 40, Y[:60], 2)
    expected = ap.verdicts(ap.value_data(X[:60], labels, *TEST))
    assert set(expected[40:]) == {"unsure"}
    assert ap.verdicts(on_data(40).add(X[40:60], labels[40:])).tolist() == expected.tolist()


@pytest.mark.parametrize("method", ["oob", "classwise"])
def test_methods_that_only_rank_cannot_be_updated(method):
    with pytest.raises(ap.InputError, match=f"'{method}' cannot be updated"):
        ap.Dynamic([[0], [1]], [0, 1], [[0], [1]], [0, 1], method=method)
