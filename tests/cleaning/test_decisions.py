"""`ap.apply`: what decisions mean, which rows they are about, and what comes back."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import apportion as ap
from apportion.core.subsets import take

X = pd.DataFrame({"size": [1.5, 2.25, 3.125, 4.0], "value": list("pqrs")}, index=[10, 11, 12, 13])
PETS = ["cat", "dog", "cat", "Big fox"]


def queue_of(decisions, y=PETS, suggested=None):
    own = {
        "label": y,
        "suggested_label": suggested or y[::-1],
        "chance": 0.75,
        "decision": decisions,
    }
    features = X.rename(columns={"value": "value_feature"})
    return pd.DataFrame(own, X.index.rename("id")).join(features)


def applied(decisions, y=PETS, suggested=None, **options):
    return ap.apply(X, y, queue_of(decisions, y, suggested), **options)[1]


DECISIONS = st.sampled_from(["keep", " DROP", "Relabel ", "", None, "dog", "big  FOX", "label: ox"])


@given(st.lists(DECISIONS, min_size=4, max_size=4), st.permutations(range(4)), st.integers(1, 4))
def test_any_part_of_a_queue_in_any_order(decisions, order, count):
    typed = {"dog": "dog", "big  FOX": "Big fox", "label: ox": "ox", " DROP": None}
    expected = dict(zip(X.index, PETS, strict=True))
    for row in order[:count]:
        expected[10 + row] = (typed | {"Relabel ": PETS[3 - row]}).get(decisions[row], PETS[row])
    rows, y = ap.apply(X, pd.Series(PETS, X.index), queue_of(decisions).iloc[order[:count], ::-1])
    assert y.to_dict() == {name: label for name, label in expected.items() if label}
    assert rows.equals(X.loc[y.index])


@pytest.mark.parametrize(
    ("y", "decisions", "expected"),
    [
        ([0, 1, 1, 2], ["1.0", 2, "", "label: 7"], [1, 2, 1, 7]),
        ([True, False, True, True], ["FALSE", "WAHR", 0, ""], [False, True, False, True]),
        (["007", "012", "007", "012"], ["12", "007", "", ""], ["012", "007", "007", "012"]),
        (["1 star", "2 star"] * 2, ["2", "", "", ""], ["2 star", "2 star", "1 star", "2 star"]),
        (["+", "=", "+", "="], ["'=", "+", "", ""], ["=", "+", "+", "="]),
        (["keep", "drop"] * 2, ["label: drop", "keep row", "drop row", ""], ["drop"] * 3),
        ([1.5, 20.25, 3.5, 7.0], ["2.5", "1,234", "-1e3", "50%"], [2.5, 1234, -1000, 0.5]),
        ([1.5, 20.25, 3.5, 7.0], ["2,5", "", "", ""], [2.5, 20.25, 3.5, 7.0]),
        (["$1.50", "$2.25", "$3", "$4"], ["7.5", "", "", ""], ["$7.5", "$2.25", "$3", "$4"]),
    ],
)
def test_typed_labels_take_the_type_and_spelling_of_the_others(y, decisions, expected):
    found = applied(decisions, y)
    assert found == expected
    assert set(map(type, found)) == {type(y[0])}


@pytest.mark.parametrize(
    ("y", "decision", "message"),
    [
        (PETS, "dorp", "Position 1 of the queue has the decision 'dorp'.* mean 'drop'"),
        (PETS, "dogs", r"mean 'dog'\?\n.*'label: NAME' for a new class"),
        (PETS, "?", "no class"),
        ([0, 1, 1, 0], "2", "no class.*\n.*task='regression'"),
        ([0, 1, 1, 0], "label: cat", "Convert them to text"),
        (["Keep", "Drop"] * 2, "drop", "also a class. Write 'drop row', or 'label: drop'"),
        (["01", "001"] * 2, "1", "'01' or '001'"),
        (["Cat", "CAT"] * 2, "cat", "'Cat' or 'CAT'"),
        ([1.5, 2.5, 3.5, 4.5], "high", "no number"),
    ],
)
def test_doubtful_decisions_are_refused(y, decision, message):
    with pytest.raises(ap.InputError, match=message):
        applied(["", decision, "", ""], y)


def test_whole_targets_take_any_number_in_regression():
    decisions, y = ["relabel", "9", "", ""], [1, 2, 3, 4]
    assert applied(decisions, y, [2.5, 3, 3, 3]) == [2.5, 9, 3, 4]
    assert applied(decisions, y, task="regression") == [4, 9, 3, 4]


def test_a_row_that_is_queued_twice():
    first, second = queue_of(["drop", "dog", "", ""]), queue_of(["drop", "keep", "dog", ""])
    assert ap.apply(X, PETS, pd.concat([first, second]))[1] == ["dog", "dog", "Big fox"]
    with pytest.raises(ap.InputError, match="says 'drop', and position 4 says 'keep'"):
        ap.apply(X, PETS, pd.concat([first, queue_of(["keep", "", "", ""])]))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda q: q.assign(size=[1.5, 2.25, 3.2, 4]), "row 12 .* size is '3.2', and there it is"),
        (lambda q: q.assign(label="dog"), "its label is 'dog'"),
        (lambda q: q.set_axis(q.index + 1), "does not match row 11"),
        (lambda q: q.set_axis(q.index + 9), r"matches no row of the data \(its id is '19'\)"),
        (lambda q: q.drop(columns="decision"), "no column 'decision'"),
        (lambda q: q[["label", "decision"]], "No feature"),
        (lambda q: q.assign(decision="relabel").drop(columns="suggested_label"), "suggested_label"),
    ],
)
def test_a_queue_of_other_rows_is_refused(edit, message):
    with pytest.raises(ap.InputError, match=message):
        ap.apply(X, PETS, edit(queue_of(["keep", "", "", ""])))


@pytest.mark.parametrize("decision", ["drop", "dog"])
def test_a_queue_is_not_applied_twice(decision):
    queue = queue_of([decision, "", "", ""])
    with pytest.raises(ap.InputError, match="before anything was applied"):
        ap.apply(*ap.apply(X, pd.Series(PETS, X.index), queue), queue)


@pytest.mark.parametrize(
    ("ids", "saved"),
    [
        (["001", "002", "003", "004"], [1, 2, 3, 4]),
        ([10**18 + n for n in range(4)], ["1.00E+18"] * 4),
        (["2024-01-0" + n for n in "1234"], [f"1/{n}/24" for n in "1234"]),
        (["a", "a", "b", "b"], ["a", "a", "b", "b"]),
    ],
)
def test_the_content_settles_ids_that_are_mangled_or_repeated(ids, saved):
    queue = queue_of(["", "drop", "dog", ""]).set_axis(pd.Index(saved, name="id"))
    assert ap.apply(X, PETS, queue[::-1], ids=ids)[1] == ["cat", "dog", "Big fox"]


def test_copies_are_told_apart_by_their_ids_or_decided_together():
    rows, y = np.array([[1.0], [1.0], [2.0]]), ["a", "a", "b"]
    queue = pd.DataFrame({"id": [1, 0], "x0": 1.0, "decision": ["b", ""]})
    assert ap.apply(rows, y, queue)[1] == ["a", "b", "b"]
    with pytest.raises(ap.InputError, match="any of 2 rows, such as row 0 and row 1"):
        ap.apply(rows, y, queue.drop(columns="id"))
    assert ap.apply(rows, y, queue.drop(columns="id").assign(decision="drop"))[1] == ["b"]


VIEW = pd.ArrowDtype(pa.string_view())
NAMES, NUMBERS = ["a", "b", "a"], [1, 2, 1]


@pytest.mark.parametrize(
    "holder",
    [
        np.array,
        lambda y: np.array(y)[:, None],
        pd.Series,
        pd.Index,
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.Series(y).convert_dtypes(),
        lambda y: pd.Series(y).convert_dtypes(dtype_backend="pyarrow"),
        lambda y: pd.DataFrame({"y": y}),
        pl.Series,
        lambda y: pl.DataFrame({"y": y}),
        pa.array,
        lambda y: pa.chunked_array([y]).dictionary_encode(),
    ],
)
@pytest.mark.parametrize(("labels", "new"), [(NAMES, "longer"), (NUMBERS, 2), (NUMBERS, 2.5)])
def test_labels_come_back_as_they_were_held(holder, labels, new):
    y = holder(labels)
    queue = {"id": [0, 1], "x0": [0, 1], "decision": [f"label: {new}", "drop"]}
    found = ap.apply(np.arange(3), y, queue)[1]
    assert isinstance(found, pa.Array if holder is pa.array else type(y))
    assert np.ravel(np.asarray(found)).tolist() == [new, labels[2]]
    assert np.ravel(np.asarray(y)).tolist() == labels
    assert new != 2 or getattr(found, "dtype", None) == getattr(y, "dtype", None)


@pytest.mark.parametrize(
    "holder",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"x1": VIEW}),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        dict,
        lambda columns: sparse.csr_array(np.array(columns["x0"])[:, None]),
    ],
)
def test_features_come_back_as_they_were_held(holder):
    rows = holder({"x0": [0.5, 1.5, 2.5], "x1": NAMES})
    queue = pl.DataFrame({"id": [1], "x0": [1.5], "x1": ["b"], "decision": ["drop"]})
    found, y = ap.apply(rows, pl.Series(NAMES, dtype=pl.Enum(["b", "a"])), queue)
    assert type(found) is type(rows)
    assert y.to_list() == ["a", "a"]
    queue = {"id": [1], "x0": [2.5], "decision": ["keep"]}  # which fits only if row 1 went
    assert ap.apply(found, y, queue, ids=[0, 1])[1].dtype == y.dtype


def test_rows_of_string_views_can_be_taken():
    column = pd.Series(NAMES, name="y").astype(VIEW)
    for table in column, column.to_frame():
        assert take(table, np.array([1])).equals(table[1:2])


def test_dates_as_classes():
    y = pd.Series(pd.to_datetime(["2020-01-01", "2021-02-02 10:30"] * 2, format="ISO8601"), X.index)
    found = applied(["relabel", "2020-01-01", "", ""], y, list(y[::-1]))
    assert list(found) == list(y.iloc[[1, 0, 2, 3]])


def test_a_class_gets_its_commonest_padding():
    assert applied(["", "", "cat", "cat"], ["cat", "cat", "cat ", "dog"]) == ["cat"] * 4


def test_a_refusal_shows_where_long_texts_differ():
    texts = {"text": [f"{'and so on ' * 9}{end}" for end in ("one", "two")]}
    queue = {"id": [0], "text": [texts["text"][0] + "s"], "decision": ["drop"]}
    with pytest.raises(ap.InputError, match=r"on ones', and there it is '\.\.\..* on one'"):
        ap.apply(texts, ["a", "b"], queue)
