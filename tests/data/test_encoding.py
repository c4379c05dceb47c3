import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from apportion import InputError
from apportion.core import storage
from apportion.data.prepare import fit_encoding, prepare, restore_encoding


def raw_frame(rows, seed=0):
    rng = np.random.default_rng(seed)
    hours = pd.to_timedelta(rng.integers(0, 999, rows), "h")
    return pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(50, 9, rows)),
            "colour": rng.choice(np.array(["red", "NA", "007", None]), rows),
            "grade": pd.Categorical(rng.choice(["lo", "hi"], rows), ["lo", "mid", "hi"], True),
            "seen": pd.Timestamp("2024-03-01", tz="Europe/Paris") + hours,
            "waited": hours,
            "member": rng.random(rows) < 0.5,
            "empty": np.nan,
        }
    )


def encoded(X, X_test=None, **options):
    return fit_encoding(X, X_test, **options).transform(X)


def keys(X):
    return fit_encoding(X, takes="frames").keyed(X)[1]


numbers = st.sampled_from([np.nan, -3.0, 0.0, 0.1, 7.0])
records = st.tuples(numbers, st.sampled_from(["a", "b", "c", "d", None]))


@given(*[st.lists(records, min_size=1, max_size=4)] * 3)
def test_distances_are_those_of_standardising_and_true_one_hot(first, later, test):
    test = [*test, (1.0, "a")]
    known = np.array([x for x, _ in first + test if x == x])
    spread = known.std() or 1.0

    def squared_distance(one, other):
        x, z = np.nan_to_num([one[0], other[0]], nan=known.mean())
        return ((x - z) / spread) ** 2 + 2 * (one[1] != other[1])

    X, X_test = (pd.DataFrame(rows, columns=["x", "c"]) for rows in (first + later, test))
    encoding = fit_encoding(X, X_test, first_tier=np.arange(len(first)))
    found = cdist(encoding.transform(X), encoding.transform(X_test), "sqeuclidean")
    np.testing.assert_allclose(
        found, [[squared_distance(a, b) for b in test] for a in first + later], atol=1e-12
    )


@pytest.mark.parametrize("takes", ["encoded", "numbers"])
@pytest.mark.parametrize("names", [["size", "colour", "seen", "empty"], ["member"]])
def test_a_later_tier_moves_no_earlier_row(takes, names):
    first, test = raw_frame(15)[names], raw_frame(6, 1)[names]
    later = raw_frame(4, 2).assign(size=1e6, colour="teal", empty="text", member=None)[names]
    both = fit_encoding(pd.concat([first, later]), test, first_tier=np.arange(15), takes=takes)
    alone = fit_encoding(first, test, takes=takes)
    features, hashes = both.keyed(pd.concat([first, later]))
    np.testing.assert_array_equal(features[:15], alone.transform(first))
    np.testing.assert_array_equal(hashes[:15], alone.keyed(first)[1])
    assert np.isfinite(features).all()


def test_the_order_of_rows_and_columns_does_not_matter():
    X, order = raw_frame(40), np.random.default_rng(0).permutation(40)
    np.testing.assert_allclose(encoded(X.iloc[order, ::-1]), encoded(X)[order], atol=1e-11)
    np.testing.assert_array_equal(keys(X.iloc[order, ::-1]), keys(X)[order])
    np.testing.assert_array_equal(fit_encoding(X).transform(X.iloc[:, ::-1]), encoded(X))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda X: pl.from_pandas(X).lazy(),
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype(object),
        lambda X: X.to_dict("list"),
        lambda X: X.to_dict("records"),
        lambda X: X.astype({"colour": "category", "size": "Sparse[float]"}),
        lambda X: X.assign(size=[Decimal(x) if x == x else None for x in X["size"]]),
        lambda X: X.assign(size=[repr(x) if x == x else " " for x in X["size"]]),
        lambda X: X.assign(seen=X["seen"].dt.as_unit("ns"), member=X["member"].astype(str)),
    ],
)
def test_the_type_that_holds_a_table_does_not_matter(convert):
    X = raw_frame(30).drop(columns="grade")
    np.testing.assert_allclose(encoded(convert(X)), encoded(X), atol=1e-12)
    np.testing.assert_allclose(fit_encoding(X).transform(convert(X)), encoded(X), atol=1e-12)
    np.testing.assert_array_equal(keys(convert(X)), keys(X))


def test_sources_name_the_column_behind_each_feature():
    X = raw_frame(30)
    encoding = fit_encoding(X)
    widths = pd.Series(np.array(encoding.columns)[encoding.sources]).value_counts().to_dict()
    assert widths == {"colour": 5, "seen": 5, "size": 1, "grade": 1, "waited": 1, "member": 1}
    changed = encoding.transform(X.assign(colour="red")) != encoding.transform(X)
    assert set(encoding.sources[changed.any(axis=0)]) == {1}


@pytest.mark.parametrize("takes", ["encoded", "frames"])
@pytest.mark.parametrize("scale", [True, False])
def test_an_encoding_survives_storage(tmp_path, takes, scale):
    encoding, batch = fit_encoding(raw_frame(30), takes=takes, scale=scale), raw_frame(5, 1)
    storage.save(tmp_path / "e.npz", "encoding", 1, storage.to_state(encoding))
    again = restore_encoding(storage.load(tmp_path / "e.npz", "encoding", 1))
    assert pd.DataFrame(again.transform(batch)).equals(pd.DataFrame(encoding.transform(batch)))
    assert (again.notes, again.offset) == (encoding.notes, encoding.offset)


def test_what_each_kind_of_model_gets():
    X = pd.DataFrame({"b": [1, 3], "a": [10.0, 30.0]})
    standard = [[-1, -1], [1, 1]]
    assert encoded(X).tolist() == standard
    assert encoded(X, scale=False).tolist() == [[10, 1], [30, 3]]
    assert encoded(X, takes="numbers").tolist() == [[1, 10], [3, 30]]
    assert encoded(X, takes="numbers", scale=True).tolist() == standard
    assert encoded(X.assign(c=[5, None]), takes="numbers").tolist() == [[-1, -1, 0], [1, 1, 0]]
    assert encoded(X, takes="frames") is X
    scaled = encoded(X.assign(c="x"), takes="frames", scale=True)
    assert scaled.to_dict("list") == {"b": [-1, 1], "a": [-1, 1], "c": ["x", "x"]}
    assert fit_encoding(X).offset == pytest.approx(8**0.5)


def test_pipelines_get_whatever_the_frame_holds():
    X = pd.DataFrame({"id": range(30), "x": np.inf, "v": [np.arange(i) for i in range(30)]})
    data = prepare(
        X, [0, 1] * 15, X.iloc[:2, ::-1], [0, 1], first_tier=np.arange(30), takes="frames"
    )
    assert data.train.X is X
    assert list(data.test.X) == list(X)
    assert encoded(["one text", "another"], takes="frames").tolist() == ["one text", "another"]


def test_constant_columns_and_rounding_noise_add_no_distance():
    X = pd.DataFrame({"a": [0.1] * 3, "b": [0.1 + 0.2, 0.3, 0.3], "c": 1e12})
    assert np.abs(encoded(X)).max() < 1e-15
    assert fit_encoding(X).offset == 0


def test_ordered_categories_become_ranks():
    order = ["lo", "mid", "hi"]
    for X in (
        pd.DataFrame({"g": pd.Categorical(["hi", "lo"], order, ordered=True)}),
        pl.DataFrame({"g": pl.Series(["hi", "lo"], dtype=pl.Enum(order))}),
    ):
        encoding = fit_encoding(X, scale=False)
        assert encoding.transform({"g": ["mid", "hi", None]}).ravel().tolist() == [1, 2, 1]
        with pytest.raises(InputError, match=r"'top' in row 0 .* ordered categories"):
            encoding.transform({"g": ["top"]})


def test_codes_and_declared_categories_are_not_measured():
    assert encoded({"zip": ["007", "7", "007"]}).tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]
    encoding = fit_encoding({"zone": pd.Categorical([1, 2])})
    assert encoding.transform({"zone": [2.0, np.nan]}).tolist() == [[0, 1, 0], [0, 0, 1]]


def test_dates_in_any_form():
    texts = ["2024-01-01", None, "2024-01-05"]
    dates = [text and datetime.date.fromisoformat(text) for text in texts]
    periods = pd.PeriodIndex(texts, freq="D")
    for cells in (texts, dates, pd.to_datetime(texts), periods, pd.array(dates, "date32[pyarrow]")):
        assert encoded({"day": cells}).ravel().tolist() == [-1, 0, 1]


def test_timestamps_follow_the_training_clock():
    times = pd.to_datetime(["2024-03-25 09:00", "2024-04-01 09:00", "2024-04-02 21:00"])
    X = pd.DataFrame({"t": times.tz_localize("Europe/Paris")})
    encoding, features = fit_encoding(X), encoded(X)
    np.testing.assert_array_equal(features[0, 1:], features[1, 1:])  # across a change of clocks
    np.testing.assert_array_equal(encoding.transform({"t": X.t.dt.tz_convert("UTC")}), features)
    np.testing.assert_array_equal(encoding.transform({"t": X.t.astype(str)}), features)
    assert np.isfinite(encoding.transform({"t": [None]})).all()
    with pytest.raises(InputError, match="'t' lacks a time zone in the new data"):
        encoding.transform({"t": times})


def test_many_categories_give_a_sparse_matrix():
    X = pd.DataFrame({"town": [f"t{i % 300:03}" for i in range(900)], "x": np.arange(900) % 7})
    matrix = encoded(X, scale=False)
    assert sparse.issparse(matrix)
    assert matrix.has_canonical_format
    expected = np.column_stack([X.x, pd.get_dummies(X.town), np.zeros(900)])
    np.testing.assert_array_equal(matrix.toarray(), expected)


def test_unnamed_columns_match_by_position():
    X = pd.DataFrame({"x": [1, 2], "c": ["a", "b"]})
    np.testing.assert_array_equal(fit_encoding(X).transform([[1, "a"], [2, "b"]]), encoded(X))
    assert encoded([[1, "a"], [2, "b"]]).tolist() == encoded(X).tolist()
    assert fit_encoding(X[["x"]]).transform(np.array([[2]])).tolist() == [[1]]


def test_the_notes_say_what_was_done():
    (note,) = fit_encoding(raw_frame(30)[["size", "colour", "empty"]]).notes
    assert note == (
        "Standardised 1 column; one-hot encoded 1 column as categories ('colour'); "
        "filled gaps in 'size' with the mean; left out 'empty' for lack of values."
    )


@pytest.mark.parametrize(
    ("name", "label", "width"), [("adult", "income", 116), ("traffic", "traffic_volume", 73)]
)
def test_the_papers_raw_tables(paper_data, name, label, width):
    X = pd.read_csv(paper_data / f"{name}.csv.gz").drop(columns=label)
    features = encoded(X.drop(columns="split", errors="ignore"))
    assert features.shape == (len(X), width)
    assert np.isfinite(features).all()


def test_features_are_stored_under_their_released_tags():
    X = pd.DataFrame(
        {
            "when": pd.to_datetime(["2024-01-01 08:00", "2024-01-02 09:00"]),
            "size": pd.Categorical(["s", "l"], ["s", "l"], ordered=True),
            "town": ["a", "b"],
            "empty": np.nan,
        }
    )
    encoding = fit_encoding(X, takes="numbers")
    tags = {tag for tag, _ in storage.to_state(encoding)["features"]}
    assert tags == {"Measure", "Cycle", "Rank", "OneHot", "Blank"}
    restored = restore_encoding(storage.to_state(encoding))
    np.testing.assert_array_equal(restored.transform(X), encoding.transform(X))
