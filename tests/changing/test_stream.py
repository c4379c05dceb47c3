"""A stream gives what one tiered valuation of all its batches gives."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import semivalue
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import apportion as ap
from apportion.changing.stored import problem_state
from apportion.engine.checkpoint import Checkpoint
from apportion.neighbours.exact import ExactValues

pytestmark = pytest.mark.slow

FIELDS = "values", "scores", "test_stderr", "reweighted_values", "tier_index", "ids", "copies"


def data(rows, seed=0, regression=False):
    """Whole-number features, so that distances tie. The first rows lack the first class."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (rows + 12, 2)).astype(float)
    y = rng.normal(size=len(X)) if regression else rng.choice(["a", "b", "c"], len(X))
    if not regression:
        y[:4], y[rows - 1], y[-3:] = ["c", "b", "c", "b"], "a", ["a", "b", "c"]
    return X[:rows], y[:rows], X[rows:], y[rows:]


def streamed(split, sizes, path=None, missing=None, **keywords):
    X, y, X_test, y_test = split
    stream = ap.Stream(X_test, y_test, **keywords)
    for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
        stream.append(X[stop - size : stop], y[stop - size : stop])
        if path:
            stream.save(path)
            stream = ap.load(path, **missing or {})
    return stream


def at_once(split, sizes, **keywords):
    return ap.value_data(*split, tiers=np.repeat(range(len(sizes)), sizes), **keywords)


def assert_same(found, wanted, fields=FIELDS):
    for name in fields:
        np.testing.assert_allclose(
            getattr(found, name), getattr(wanted, name), 0, 1e-12, True, name
        )


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"model": ap.KNN(3, "manhattan"), "scale": True},
        {"model": ap.KNN(7, "cosine"), "empty_score": -0.25},
        {"rule": ap.Beta(4, 1), "test_weights": np.arange(12)},
        {"rule": "loo"},
    ],
)
def test_neighbours_equal_one_shot_across_save_and_load(keywords, regression, tmp_path):
    split, sizes = data(90, regression=regression), [4, 1, 40, 15, 30]
    stream = streamed(split, sizes, tmp_path / "s.npz", **keywords)
    assert_same(stream.history(), at_once(split, sizes, **keywords))


@pytest.mark.parametrize("model", [ap.KNN(4), KNeighborsClassifier(4)])
def test_votes_follow_classes_that_sort_first_and_come_late(model):
    X, y, X_test, y_test = data(40)
    split, sizes = (X, y, X_test, np.where(y_test == "a", "b", y_test)), [4, 16, 20]
    keywords = {"model": model, "scoring": "accuracy"}
    assert_same(streamed(split, sizes, **keywords).history(), at_once(split, sizes, **keywords))


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 4), st.integers(0, 99))
def test_neighbours_match_brute_force(sizes, k, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(sum(sizes) + 3, 2)), rng.integers(0, 2, sum(sizes) + 3)
    y[-2:] = 0, 1
    nearest = np.linalg.norm(X[-3:, None] - X[:-3], axis=2).argsort(axis=1)

    def share(members):
        seated = [row[np.isin(row, members)][:k] for row in nearest]
        return np.mean([np.sum(y[rows] == y[t - 3]) / k for t, rows in enumerate(seated)])

    stream = streamed((X[:-3], y[:-3], X[-3:], y[-3:]), sizes, model=ap.KNN(k))
    wanted = semivalue(share, sum(sizes), np.repeat(range(len(sizes)), sizes))
    np.testing.assert_allclose(stream.history().values, wanted, atol=1e-12)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(random_state=0), LogisticRegression(C=3), Ridge()], ids=str
)
def test_named_models_equal_one_shot_and_load_by_themselves(model, tmp_path):
    split, sizes = data(13, regression=isinstance(model, Ridge)), [4, 4, 5]
    stream = streamed(split, sizes, tmp_path / "s.npz", model=model)
    assert_same(stream.history(), at_once(split, sizes, model=model))


def test_a_first_batch_may_hold_one_class():
    split, sizes = data(9), [1, 3, 5]
    for model in LogisticRegression(), DecisionTreeClassifier(random_state=0):
        assert_same(
            streamed(split, sizes, model=model).history(), at_once(split, sizes, model=model)
        )


def test_sampled_batches_are_within_their_errors():
    split, sizes = data(60), [30, 30]
    found = streamed(split, sizes, method=ap.estimators.BySize(), budget=3_000).history()
    assert found.evaluations <= 6_000
    gaps = found.values - at_once(split, sizes).values
    assert 0.5 < np.sqrt(np.sum(gaps**2) / np.sum(found.stderr**2)) < 1.5


def test_frames_and_sparse_rows(tmp_path):
    X, y, X_test, y_test = data(40)
    sparse = csr_array(X), y, csr_array(X_test), y_test
    frames = [
        pd.DataFrame({"x": A[:, 0], "kind": list(map("k{}".format, A[:, 1]))}) for A in (X, X_test)
    ]
    for split in sparse, (frames[0], y, frames[1], y_test):
        assert_same(
            streamed(split, [20, 20], tmp_path / "s.npz").history(), at_once(split, [20, 20])
        )


def test_a_pipeline_is_handed_frames_and_is_needed_again(tmp_path):
    X, y, X_test, y_test = data(7)
    X, X_test = (pd.DataFrame({"x": A[:, 0], "kind": A[:, 1].astype(str)}) for A in (X, X_test))
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]))
    model = make_pipeline(encoder, DecisionTreeClassifier(random_state=0))
    split, path = (X, y, X_test, y_test), tmp_path / "s.npz"
    stream = streamed(split, [4, 3], path, {"model": model}, model=model)
    assert_same(stream.history(), at_once(split, [4, 3], model=model))
    with pytest.raises(ap.InputError, match="need your model, Pipeline"):
        ap.load(path)
    with pytest.raises(ap.InputError, match="random_state=0"):
        ap.load(path, model=make_pipeline(encoder, DecisionTreeClassifier(random_state=1)))


@pytest.mark.parametrize("model", [ap.KNN(3), DecisionTreeClassifier(random_state=0)], ids=str)
@pytest.mark.parametrize("kept", [[4, 7], []])
def test_later_batches_are_valued_against_the_kept_rows(model, kept, tmp_path):
    X, y, X_test, y_test = data(13)
    stream = streamed((X, y, X_test, y_test), [4, 5], tmp_path / "s.npz", model=model)
    before = stream.history().values
    stream.keep(np.arange(5) < 1)
    stream.keep(kept)
    score, last = stream.score, stream.append(X[9:], y[9:])
    rows = [0, 1, 2, 3, *kept, 9, 10, 11, 12]
    wanted = at_once((X[rows], y[rows], X_test, y_test), [4 + len(kept), 4], model=model)
    np.testing.assert_allclose(last.values, wanted.values[-4:], atol=1e-12)
    np.testing.assert_allclose([score, *last.scores], wanted.scores[[1, 1, 2]], atol=1e-12)
    assert np.flatnonzero(stream.kept).tolist() == rows
    assert np.array_equal(stream.history().values[:9], before)


def test_groups_and_order_weights():
    X, y, X_test, y_test = split = data(30)
    owners, weights = np.tile(["ash", "oak", "elm"], 10), np.tile([1.0, 2.0, 5.0], 10)
    for given_ in (
        {"groups": owners},
        {"order_weights": weights},
        {"groups": owners, "order_weights": weights},
    ):
        stream = ap.Stream(X_test, y_test)
        for rows in slice(12), slice(12, None):
            stream.append(X[rows], y[rows], **{name: item[rows] for name, item in given_.items()})
        wanted = at_once(split, [12, 18], **given_)
        assert_same(stream.history(), wanted, ("values", "scores", "rows", "copies"))
        assert stream.history().ids.tolist() == wanted.ids.tolist()


def test_the_working_state_does_not_grow():
    X, y, X_test, y_test = data(2_000)
    stream = streamed((X, y, X_test, y_test), [100] * 20)
    assert stream._state.past.seats.shape == (12, 5)
    assert len(stream._state.history.id_keys) <= 4


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ids": [100, 3]}, "already has rows with the ids 3"),
        ({"ids": ["x", "x"]}, "repeat 'x'"),
        ({"tier": 0}, "already has a batch named '0'"),
        ({"tier": [1, 2]}, "one tier"),
        ({"X": np.ones((2, 3))}, "3 columns"),
        ({"y": ["A.", "b"]}, "'A.' is in no test row"),
        ({"groups": [1, 2]}, "from the first batch on"),
    ],
)
def test_a_refused_batch_changes_nothing(keywords, message):
    X, y, *_ = split = data(12)
    stream = streamed(split, [10])
    with pytest.raises(ap.InputError, match=message):
        stream.append(**{"X": X[10:], "y": y[10:]} | keywords)
    stream.append(X[10:], y[10:])
    assert_same(stream.history(), at_once(split, [10, 2]))


def test_labels_that_no_test_row_shares_are_refused():
    X, y, X_test, y_test = data(12)
    with pytest.raises(ap.InputError, match="which no training row has"):
        ap.Stream(X_test, np.char.add(y_test, "x")).append(X, y)


def test_an_interrupted_batch_changes_nothing():
    calls = []

    def scoring(model, X, y):
        calls.append(None)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return model.score(X, y)

    X, y, *_ = split = data(40)
    stop = 0
    stream = streamed(split, [4], model=DecisionTreeClassifier(), scoring=scoring, budget=200)
    stop = len(calls) + 120
    with pytest.raises(KeyboardInterrupt):
        stream.append(X[4:], y[4:])
    assert len(stream) == 1


def test_the_caller_may_reuse_its_buffer():
    X, y, X_test, y_test = split = data(9)
    stream, buffer = ap.Stream(X_test, y_test, model=LogisticRegression()), np.empty((3, 2))
    for start in 0, 3, 6:
        buffer[:] = X[start : start + 3]
        stream.append(buffer, y[start : start + 3])
    assert_same(stream.history(), at_once(split, [3, 3, 3], model=LogisticRegression()))


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, csr_array, np.ndarray.tolist])
def test_the_test_rows_are_copied(kind):
    X, y, X_test, y_test = split = data(20)
    features, labels, weights = kind(X_test.copy()), y_test.copy(), np.arange(12.0)
    stream = ap.Stream(features, labels, test_weights=weights)
    for rows in slice(10), slice(10, 20):
        if isinstance(features, list):
            features[-1][0] += 9
        else:
            features *= 3
        labels[:], weights[:] = np.roll(labels, 1), np.roll(weights, 1)
        stream.append(X[rows], y[rows])
    assert_same(stream.history(), at_once(split, [10, 10], test_weights=np.arange(12.0)))


@pytest.mark.parametrize("keywords", [{}, {"scoring": "accuracy"}, {"empty_score": 0.3}])
def test_an_interrupted_batch_continues_from_its_checkpoint(keywords, tmp_path, monkeypatch):
    X, y, *_ = data(1_060)
    path, part, asked = tmp_path / "checkpoint.npz", ExactValues.part, []
    wanted = streamed((X[:60], y[:60], X[60:], y[60:]), [20] * 3, **keywords).history()

    def failing_once(form, index):
        asked.append(index)
        total = part(form, index)  # which moves seats that the checkpoint must not count
        if asked == [0, 1, 2]:
            raise KeyboardInterrupt
        return total

    monkeypatch.setattr(ExactValues, "part", failing_once)
    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    stream = ap.Stream(X[60:], y[60:], n_jobs=1, **keywords)
    for rows in slice(20), slice(20, 40), slice(40, 60):
        asked.clear()
        with pytest.raises(KeyboardInterrupt):
            stream.append(X[rows], y[rows], checkpoint=path)
        with pytest.raises(ap.InputError, match="belongs to another run"):
            stream.append(X[rows] + 1, y[rows], checkpoint=path)
        stream.append(X[rows], y[rows], checkpoint=path)
        assert asked == [0, 1, 2, 2, 3]
    assert_same(stream.history(), wanted)


def test_values_kept_apart_are_written_once_and_gathered_again(tmp_path):
    X, y, *_ = split = data(30)
    stream = streamed(split, [10, 10])
    stream.save(tmp_path / "s.npz", apart=True)
    stream.append(X[20:], y[20:])
    stream.save(tmp_path / "s.npz", apart=True)
    files = list((tmp_path / "s.npz.batches").iterdir())
    assert len(files) == 3
    ap.load(tmp_path / "s.npz").save(tmp_path / "whole.npz")
    files[0].unlink()
    assert_same(ap.load(tmp_path / "whole.npz").history(), at_once(split, [10] * 3))
    with pytest.raises(ap.InputError, match="Keep that folder"):
        ap.load(tmp_path / "s.npz").history()


def test_a_copy_under_another_name_owes_nothing_to_the_first_folder(tmp_path):
    stream = streamed(split := data(20), [10, 10])
    stream.save(tmp_path / "s.npz", apart=True)
    stream.save(tmp_path / "backup.npz", apart=True)
    shutil.rmtree(tmp_path / "s.npz.batches")
    assert_same(ap.load(tmp_path / "backup.npz").history(), at_once(split, [10, 10]))


def test_a_class_that_no_test_row_has_gets_no_verdict():
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = 1 * (X[:, 0] > 0)
    stream = ap.Stream(X[100:], y[100:])
    stream.append(X[:20], y[:20])
    late = stream.append(X[20:30], [2] * 10)
    assert (late.values < -2 * late.test_stderr).any()
    assert set(ap.verdicts(late)) == {"unsure"}


def test_paying_a_history_with_dropped_rows_names_the_remedy():
    stream = streamed(data(20), [20])
    stream.keep([0])
    with pytest.raises(ap.InputError, match="each batch's own result"):
        ap.payout(stream.history(), 100)


def table(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=rows), "kind": rng.choice(["u", "v"], rows)})
    return X.assign(rare=np.where(np.arange(rows) == 30, 1.0, np.nan)), 1 * (X.x > 0)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, y.map({0: "no", 1: "yes"})), "new labels 'no', 'yes', where .* 0, 1"),
        (lambda X, y: (X.assign(x=np.nan), y), "no value in column 'x', unlike"),
        (lambda X, y: (X.assign(kind=" "), y + 2), "column 'kind', unlike .* new labels 2, 3"),
    ],
)
def test_a_surprising_batch_needs_force(spoil, message):
    stream = ap.Stream(*table(40, 0))
    stream.append(*table(40, 1))
    with pytest.raises(ap.InputError, match=f"{message}.*force=True"):
        stream.append(*spoil(*table(20, 2)))
    stream.append(*spoil(*table(19, 2)))
    stream.undo()
    stream.append(*spoil(*table(20, 2)), force=True)
    stream.append(*spoil(*table(20, 3)))
    assert len(stream) == 3


def test_one_new_class_or_a_column_that_is_seldom_filled_is_no_surprise():
    stream, (X, y) = ap.Stream(*table(40, 0)), table(20, 2)
    stream.append(*table(40, 1))
    stream.append(X, [7] * 20)
    stream.append(X, y + 1)
    assert len(stream) == 3


@pytest.mark.parametrize("model", [ap.KNN(3), DecisionTreeClassifier(random_state=0)], ids=str)
@pytest.mark.parametrize("apart", [False, True])
def test_an_undone_batch_leaves_no_trace(model, apart, tmp_path):
    X, y, *_ = split = data(12)
    stream, wanted = (streamed(split, [4, 4], model=model) for _ in range(2))
    stream.append(X[8:], ["0", *y[9:]], tier="late")
    stream.keep([8, 9])
    for _ in "append", "undo":
        stream.save(tmp_path / "s.npz", apart=apart)
        stream = ap.load(tmp_path / "s.npz")
        if len(stream) == 3:
            stream.undo()
    np.testing.assert_equal(problem_state(stream.problem), problem_state(wanted.problem))
    assert repr(stream) == repr(wanted)
    with pytest.raises(ap.InputError, match="before one that was undone"):
        stream.undo()
    for each in stream, wanted:
        each.keep([4, 6])
        each.append(X[8:], y[8:], tier="late")
    np.testing.assert_equal(stream.history().state(), wanted.history().state())


def test_the_first_batch_can_be_undone_until_it_is_loaded(tmp_path):
    X, y, *_ = split = data(20)
    stream = ap.Stream(*split[2:], scale=True)
    stream.append(X * 9, y)
    stream.save(tmp_path / "s.npz")
    stream.undo()
    assert_same(stream.append(X, y), at_once(split, [20], scale=True))
    with pytest.raises(ap.InputError, match="is the first"):
        ap.load(tmp_path / "s.npz").undo()
