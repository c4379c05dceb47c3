"""Owners whose rows are unusual, and no trick."""

import numpy as np
import pandas as pd
import pytest

import apportion as ap

pytestmark = pytest.mark.slow
OWNERS = np.repeat(list("ABCD"), 200)


def rows(count, seed, positive=0.5):
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(count) < positive)
    return pd.DataFrame(rng.normal(size=(count, 5)) + np.outer(y, [2, 2, 0, 0, 0])), y


def paid(X, y, owners):
    return ap.pay(X, y, *rows(600, 1), owners=owners, amount=1000).to_frame().sort_index()


def test_blank_columns_make_no_copies_and_hide_none():
    X, y = rows(800, 0)
    X.iloc[:200, 2:] = np.nan
    honest = paid(X, y, OWNERS)
    assert not honest["copies"].any()

    again = np.tile(np.arange(200), 3)
    noisy = X.iloc[again] + np.random.default_rng(2).normal(0, 0.003, (600, 5))
    cheating = paid(
        pd.concat([X, noisy], ignore_index=True), np.r_[y, y[again]], np.r_[OWNERS, OWNERS[again]]
    )
    assert cheating["copies"].tolist() == pytest.approx([600, 0, 0, 0], abs=10)
    assert float(cheating["amount"]["A"]) < 1.1 * float(honest["amount"]["A"])


def with_more(X, y, more, labels):
    """The frame when A adds rows."""
    owners = np.append(OWNERS, ["A"] * len(labels))
    return paid(pd.concat([X, more], ignore_index=True), np.r_[y, labels], owners)


def scattered(X, rates, seed=3):
    return X.mask(np.random.default_rng(seed).random(X.shape) < np.reshape(rates, (-1, 1)))


@pytest.mark.parametrize("rates", [[0.6, 0, 0, 0], [0.4] * 4], ids=["one owner", "all"])
@pytest.mark.parametrize("form", ["frame", "filled", "sparse"])
def test_scattered_gaps_make_no_copies(rates, form):
    (X, y), (X_test, y_test) = rows(800, 0), rows(600, 1)
    X = scattered(X, np.repeat(rates, 200))
    if form == "filled":
        X, X_test = X.fillna(X.median()).to_numpy(), X_test.to_numpy()
    elif form == "sparse":
        towns = np.random.default_rng(4).integers(300, size=1400).astype(str).astype(object) + "th"
        X, X_test = X.assign(town=towns[:800]), X_test.assign(town=towns[800:])
    statement = ap.pay(X, y, X_test, y_test, owners=OWNERS, amount=1000)
    assert (statement.copies.sum(), statement.unpaid) == (0, 0)


@pytest.mark.parametrize("blanked", ["one cell", "one column", "scattered"])
@pytest.mark.parametrize("noise", [0, 0.005])
def test_blanking_cells_hides_no_copies(blanked, noise):
    (X, y), again, rng = rows(800, 0), np.tile(np.arange(200), 3), np.random.default_rng(2)
    gaps = {
        "one cell": np.arange(5) == rng.integers(2, 5, (600, 1)),
        "one column": np.tile(np.arange(5) == 4, (600, 1)),
        "scattered": rng.random((600, 5)) < 0.3,
    }
    more = (X.iloc[again] + rng.normal(0, noise, (600, 5))).mask(gaps[blanked])
    cheating = with_more(X, y, more, y[again])
    assert cheating["copies"]["A"] > 550
    assert cheating["share"]["A"] < 1.1 * paid(X, y, OWNERS)["share"]["A"]


def test_blanking_cells_hides_no_test_rows():
    (X_test, y_test), rng = rows(600, 1), np.random.default_rng(2)
    more = X_test[:200] + rng.normal(0, 0.005, (200, 5))
    more = more.mask(np.arange(5) == rng.integers(2, 5, (200, 1)))
    assert with_more(*rows(800, 0), more, y_test[:200])["copies"]["A"] == pytest.approx(200, abs=5)


@pytest.mark.parametrize("gap", [False, True])
def test_one_row_many_times_counts_once(gap):
    X, y = rows(800, 0)
    X.iloc[0, 4] = np.nan if gap else X.iloc[0, 4]
    assert with_more(X, y, X.iloc[[0] * 300], y[[0] * 300])["copies"].tolist() == [300, 0, 0, 0]


def test_a_case_that_the_test_rows_share_is_no_heap_of_copies():
    (X, y), (X_test, y_test) = rows(800, 0), rows(600, 1)
    X.iloc[:150], y[:150], X_test.iloc[:60], y_test[:60] = 0.5, 0, 0.5, 0
    assert not ap.pay(X, y, X_test, y_test, owners=OWNERS, amount=1000).copies.any()


def test_rows_with_gaps_are_paid_alike_in_any_order():
    (X, y), order = rows(800, 0), np.random.default_rng(5).permutation(1000)
    again = np.r_[0:800, 0:200]
    X, y, owners = scattered(X.iloc[again], 0.2).fillna(0).to_numpy(), y[again], OWNERS[again]
    assert paid(X, y, owners).amount.equals(paid(X[order], y[order], owners[order]).amount)


def test_mapped_rows_with_gaps_are_paid_as_those_in_memory(tmp_path):
    (X, y), again = rows(800, 0), np.r_[0:800, 0:200]
    X = scattered(X.iloc[again], 0.2).fillna(0).to_numpy()
    np.save(tmp_path / "rows.npy", np.ascontiguousarray(X))
    mapped = paid(np.load(tmp_path / "rows.npy", mmap_mode="r"), y[again], OWNERS[again])
    assert mapped["copies"]["A"] > 150
    assert mapped.amount.equals(paid(X, y[again], OWNERS[again]).amount)


def dated(days, seed, turn=0.0):
    """Rows of these days. The border between the classes turns by `turn` in 400 days."""
    X, angle = np.random.default_rng(seed).normal(size=(len(days), 4)), turn * days / 400
    y = 1 * (X[:, 0] * np.cos(angle) + X[:, 1] * np.sin(angle) + 0.3 * X[:, 3] > 0)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame(X[:, :3], columns=[*"abc"]).assign(when=when), y


DAYS, LATER = np.arange(800) // 2, 400 + np.arange(600) % 30


@pytest.mark.parametrize("flipped", [0, 0.2, 0.5], ids=["clean", "noisy", "junk"])
def test_a_date_that_says_nothing_favours_nobody(flipped):
    (X, y), (X_test, y_test) = dated(DAYS, 0), dated(LATER, 1)
    y = y ^ (np.random.default_rng(2).random(800) < flipped * (OWNERS == "A"))
    statement = ap.pay(X, y, X_test, y_test, owners=OWNERS, amount=1000)
    without = ap.pay(X[[*"abc"]], y, X_test[[*"abc"]], y_test, owners=OWNERS, amount=1000)
    np.testing.assert_allclose(statement.shares, without.shares)
    assert "Ignored the date in 'when'" in repr(statement)


def test_a_stream_ignores_such_a_date_too():
    (X, y), test = dated(DAYS, 0), dated(LATER, 1)
    stream = ap.Stream(*test)
    stream.append(X, y, owners=OWNERS)
    np.testing.assert_allclose(stream.pay(1000).shares, 0.25, atol=0.07)


def test_a_date_counts_where_the_labels_drift():
    statement = ap.pay(*dated(DAYS, 0, 2), *dated(LATER, 1, 2), owners=OWNERS, amount=1000)
    assert "Ignored" not in repr(statement)
    assert statement.shares[3] > 0.5


def test_a_date_is_kept_where_the_test_rows_are_of_the_same_time():
    test = dated(np.arange(600) * 2 // 3, 1)
    assert "Ignored" not in repr(ap.pay(*dated(DAYS, 0), *test, owners=OWNERS, amount=1000))


def test_a_time_of_day_that_says_nothing_favours_nobody():
    """D and the buyer both work in the evening."""
    hours = (np.arange(800) / 800, 0.75 + np.arange(600) / 2400)
    train, test = (dated(np.arange(len(h)) % 200 + h, seed) for seed, h in enumerate(hours))
    statement = ap.pay(*train, *test, owners=OWNERS, amount=1000)
    assert "Ignored the time of day in 'when'" in repr(statement)
    np.testing.assert_allclose(statement.shares, 0.25, atol=0.07)


def test_a_new_date_makes_no_new_row():
    (X, y), rng = dated(DAYS, 0), np.random.default_rng(2)
    more = (X[[*"abc"]][:200] + rng.normal(0, 0.002, (200, 3))).assign(when=X["when"].max())
    again, X = np.r_[0:800, 0:200], pd.concat([X, more], ignore_index=True)
    statement = ap.pay(X, y[again], *dated(LATER, 1), owners=OWNERS[again], amount=1000)
    assert statement.copies.tolist() == pytest.approx([200, 0, 0, 0], abs=5)


def by_class(more=None, labels=(), names="junk", test=None, **options):
    """A tenth of the rows are of one class, and one owner has them all."""
    X, y = rows(800, 0, positive=0.1)
    owners = np.append(np.where(y, "rare", OWNERS), np.resize(names, len(labels)))
    X, y = pd.concat([X, more], ignore_index=True), np.append(y, labels).astype(int)
    test = test or rows(600, 1, positive=0.1)
    return ap.pay(X, y, *test, owners=owners, amount=1000, **options)


def test_owners_of_one_class_each_are_paid():
    statement = by_class()
    shares = statement.to_frame()["share"]
    assert statement.unpaid == 0
    assert shares["rare"] == pytest.approx(0.5)
    assert (shares > 0).all()
    assert "each class got a part of the gain" in repr(statement)


@pytest.mark.parametrize("labels", [[0], [1], [0, 1]], ids=["common", "rare", "any"])
@pytest.mark.parametrize("shells", [1, 30])
def test_among_owners_of_one_class_junk_earns_nothing(labels, shells):
    names = [f"junk {at}" for at in range(shells)]
    frame = by_class(rows(600, 2, positive=0.1)[0], np.resize(labels, 600), names).to_frame()
    assert frame["share"][names].sum() < 0.01
    assert frame["amount"].sum() == 1000


def test_among_owners_of_one_class_shells_gain_nothing():
    (X, y), test = rows(800, 0, positive=0.1), rows(600, 1, positive=0.1)
    owners = np.where(y, "rare", np.where(OWNERS == "A", np.arange(800) % 30, OWNERS))
    shares = ap.pay(X, y, *test, owners=owners, amount=1000).to_frame()["share"]
    assert shares.drop([*"BCD", "rare"]).sum() < 1.2 * by_class().to_frame()["share"]["A"]


def test_junk_earns_nothing_for_being_alone_in_its_class():
    X, y = rows(800, 0, positive=0.1)
    X[y == 1] = rows(y.sum(), 2, positive=0.1)[0].to_numpy()
    test = rows(600, 1, positive=0.1)
    frame = ap.pay(X, y, *test, owners=np.where(y, "junk", OWNERS), amount=1000).to_frame()
    assert frame["amount"]["junk"] == 0


def test_owners_of_one_range_of_a_target_each_are_paid():
    X = np.random.default_rng(0).normal(size=(1300, 4))
    y = X[:, 0] + X[:, 1] + 0.3 * X[::-1, 2]
    owners = y[:900].argsort().argsort() // 300
    assert ap.pay(X[:900], y[:900], X[900:], y[900:], owners=owners, amount=1).shares.min() > 0.2


def test_two_rows_do_not_earn_the_part_of_a_class():
    (X, y), (X_rare, y_rare) = rows(800, 0, positive=0.1), rows(100, 2, positive=1)
    X, y = pd.concat([X, X_rare, rows(2, 3, 0)[0]], ignore_index=True), np.r_[y, y_rare, 0, 0]
    statement = ap.pay(
        X, y, *rows(600, 1, positive=0.1), amount=1000, tiers=np.arange(902) >= 800,
        only_tiers=[True], owners=np.r_[OWNERS, ["rare"] * 100, ["two"] * 2],
    )  # fmt: skip
    assert statement.to_frame()["share"]["rare"] > 0.95


def test_intervals_hold_for_owners_of_one_class():
    due = by_class(test=rows(10_000, 4, positive=0.1)).amounts
    samples = (by_class(test=rows(400, seed, positive=0.1)) for seed in range(5, 35))
    assert np.mean([(one.low <= due) & (due <= one.high) for one in samples]) >= 0.88


def test_owners_of_one_class_each_can_be_groups():
    X, y = rows(800, 0, positive=0.1)
    owners, data = np.where(y, "rare", OWNERS), (X, y, *rows(600, 1, positive=0.1))
    amounts = ap.pay(*data, groups=owners, amount=1000).to_frame()["amount"]
    assert amounts.sum() == 1000
    assert 500 < amounts["rare"] < 900
